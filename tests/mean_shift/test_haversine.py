import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import haversine_distances

from clustering import MeanShift
from clustering._mean_shift.haversine import EARTH_RADIUS, degrees_to_points, points_to_degrees
from clustering._mean_shift.textbook import kernel_weights
from tests.support import assert_same_partition

TOWNS = np.array([[90, 0], [-90, 0], [10, 180], [48, 2], [48, 12]])
SETTINGS = [
    {},
    {"bandwidth": 200},
    {"bandwidth": 200, "bin_seeding": True},
    {"bandwidth": 200, "seeds": TOWNS},
    {"bandwidth": 300, "kernel": "weighted"},
    {"bandwidth": 100, "kernel": "gaussian"},
    {"kernel": "flat"},
    {"kernel": "gaussian"},
]


def kilometers(a, b):
    return EARTH_RADIUS * haversine_distances(np.radians(a), np.radians(b))


def chord(arc):
    return 2 * EARTH_RADIUS * np.sin(arc / (2 * EARTH_RADIUS))


LABELS = np.arange(5).repeat(80)
X = points_to_degrees(
    degrees_to_points(TOWNS)[LABELS] + np.random.default_rng(0).normal(0, 50, (400, 3))
)


def on_earth(**settings):
    return MeanShift(metric="haversine", **settings)


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_towns_at_the_poles_and_on_the_date_line_are_found(settings):
    model = on_earth(**settings).fit(X)
    assert adjusted_rand_score(LABELS, model.labels_) > 0.99  # A stray may be its own cluster.
    assert kilometers(TOWNS, model.cluster_centers_).min(axis=1).max() < 25
    assert 30 < model.bandwidth_ <= 300
    from_greenwich = np.c_[X[:, 0], X[:, 1] % 360]
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(from_greenwich), model.labels_)


def test_turning_the_globe_changes_nothing():
    turned = points_to_degrees(Rotation.from_rotvec([1, 2, 3]).apply(degrees_to_points(X)))
    plain, other = on_earth().fit(X), on_earth().fit(turned)
    assert_same_partition(other.labels_, plain.labels_)
    assert other.bandwidth_ == pytest.approx(plain.bandwidth_)


@pytest.mark.parametrize(("kernel", "h"), [("flat", 6000), ("weighted", 9000), ("gaussian", 3000)])
def test_a_seed_weighs_rows_by_their_chords_and_stays_on_the_sphere(kernel, h):
    rng = np.random.default_rng(0)
    places = np.c_[rng.uniform(0, 80, 300), rng.uniform(100, 260, 300)]
    seed = start = np.array([[20.0, 130.0]])
    for _ in range(300):
        window = kernel_weights(chord(kilometers(seed, places)), kernel, chord(h))
        before, seed = seed, points_to_degrees(window @ degrees_to_points(places))
        if kilometers(before, seed) < h / 1000:
            break
    model = on_earth(bandwidth=h, kernel=kernel, seeds=start).fit(places)
    assert kilometers(model.cluster_centers_, seed) < h / 500


@pytest.mark.parametrize("places", [[[0, 179.5], [0, -179.5]], [[50, 0], [50, 180]]])
def test_a_window_ends_at_the_bandwidth_in_kilometers(places):
    apart = kilometers(places, places)[0, 1]
    counts = [on_earth(bandwidth=apart * by).fit(places).n_clusters_ for by in (0.999, 1.001, 1e9)]
    assert counts == [2, 1, 1]


@pytest.mark.parametrize("kernel", ["auto", "weighted", "gaussian"])
def test_one_place_by_many_names_and_opposite_places(kernel):
    assert on_earth(kernel=kernel).fit([[90, 0], [90, 77], [90, -180]]).n_clusters_ == 1
    model = on_earth(kernel=kernel, bandwidth=1e9).fit([[0, 0], [0, 180]])
    assert np.isfinite(model.cluster_centers_).all()


def test_orphans_and_the_score_are_in_kilometers():
    model = on_earth(bandwidth=120, cluster_all=False, seeds=TOWNS).fit(X)
    apart = kilometers(X, model.cluster_centers_).min(axis=1)
    assert_array_equal(model.labels_ == -1, apart > 120)
    assert model.score(X) == pytest.approx(-(apart**2).sum())
    assert on_earth(cluster_all=False).fit(X).predict([[0, 0]]).tolist() == [-1]


def test_dask_gives_the_same_places():
    lazy, plain = on_earth().fit(da.from_array(X, 150)), on_earth().fit(X)
    assert_allclose(lazy.cluster_centers_, plain.cluster_centers_)
    assert_array_equal(lazy.labels_.compute(), plain.labels_)


def test_what_is_not_a_place_is_refused_by_name():
    frame = pd.DataFrame(X, columns=["lat", "lon"])
    model = on_earth().fit(frame)
    for method in on_earth().fit, model.predict, model.score:
        with pytest.raises(ValueError, match="latitude 91 in column 'lat'"):
            method(frame.assign(lat=91))
    with pytest.raises(ValueError, match="longitude 5000 in column 'lon'"):
        model.predict(frame.assign(lon=5000))
    with pytest.raises(ValueError, match=r"first column is 'lon'.*Swap"):
        on_earth().fit(frame[["lon", "lat"]])
    with pytest.raises(ValueError, match="3 columns"):
        on_earth().fit(np.zeros((5, 3)))
    with pytest.raises(ValueError, match="seeds has the latitude -100"):
        on_earth(bandwidth=5, seeds=[[-100, 0]]).fit(X)
    with pytest.raises(ValueError, match="kilometers"):
        on_earth(bandwidth="norm").fit(X)
