"""Constrained k-means: KMeans with size_min and size_max."""

import pickle

import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs

from clustering import KMeans
from tests.support import (
    B_LABELS,
    B,
    assert_same_partition,
    degenerate,
    means_of,
    seeds,
    small_blocks,
    tables,
)

UNEVEN, UNEVEN_LABELS = make_blobs([300, 150, 100, 50], 3, random_state=1)


def equal_sizes(k=4, **options):
    return KMeans(k, size_min=600 // k, size_max=600 // k, random_state=0, **options)


@degenerate
@settings(max_examples=25)
@given(tables(max_rows=150), st.integers(1, 7), st.integers(0, 3), seeds)
def test_counts_are_met_exactly_also_by_repeated_rows(X, k, room, seed):
    low, high = max(len(X) // k - room, 0), -(-len(X) // k) + room
    model = KMeans(k, size_min=low, size_max=high, random_state=seed).fit(X)
    sizes = np.bincount(model.labels_, minlength=k)
    assert low <= sizes[-1] <= sizes[0] <= high
    assert (np.diff(sizes) <= 0).all()
    errors = X - model.cluster_centers_[model.labels_]
    assert model.inertia_ == pytest.approx((errors**2).sum())


@pytest.mark.parametrize("distinct", [1, 3])
def test_identical_rows_are_divided_among_clusters(distinct):
    X = np.arange(distinct).repeat(6000 // distinct)[:, None] * np.ones(2)
    labels = KMeans(8, size_min=750, random_state=0).fit_predict(X)
    assert np.bincount(labels).tolist() == [750] * 8


@pytest.mark.parametrize(
    ("limits", "largest", "smallest"),
    [
        ({"size_max": 0.45}, 270, None),
        ({"size_min": 0.101}, None, 61),
        ({"size_max": 280.9}, 280, None),
    ],
)
def test_one_limit_as_a_share_or_a_count(limits, largest, smallest):
    start = means_of(UNEVEN, UNEVEN_LABELS)
    sizes = np.bincount(KMeans(4, init=start, **limits).fit_predict(UNEVEN))
    assert sizes[0] == largest if largest else sizes[3] == smallest


def test_limits_that_do_not_bind_change_nothing():
    model = KMeans(3, size_min=50, size_max=200, random_state=0).fit(B)
    assert_same_partition(model.labels_, B_LABELS)
    assert_array_equal(model.predict(B), model.labels_)


def test_the_centers_are_the_means_and_predict_takes_the_nearest():
    model = equal_sizes(tol=0).fit(UNEVEN)
    assert_allclose(model.cluster_centers_, means_of(UNEVEN, model.labels_))
    nearest = cdist(UNEVEN, model.cluster_centers_).argmin(axis=1)
    assert_array_equal(model.predict(UNEVEN), nearest)
    assert (nearest != model.labels_).any()
    assert_array_equal(pickle.loads(pickle.dumps(model)).labels_, model.labels_)


def test_the_default_start_moves_centers_to_where_the_rows_are():
    """Plain k-means spends a center on each of the small groups, which must then share one."""
    places = [[0, 0], [100, 0], [100, 30], [100, 60]]
    X, y = make_blobs([450, 50, 50, 50], centers=places, random_state=0)
    labels = equal_sizes().fit_predict(X)
    assert_same_partition(labels == labels[y == 1][0], y > 0)


def test_swaps_find_what_annealing_from_the_plain_centers_misses():
    X, _ = make_blobs(600, centers=15, cluster_std=0.3, random_state=3)
    restarted = equal_sizes(6, init="k-means++", n_init=20).fit(X)
    inertias = [equal_sizes(6).set_params(random_state=s).fit(X).inertia_ for s in range(3)]
    assert np.mean(inertias) < 1.02 * restarted.inertia_


@pytest.mark.parametrize("room", [0.1, 0.002])
@pytest.mark.parametrize("scale", [1, 1e200])
def test_limits_are_on_weight_if_there_are_weights(room, scale):
    weights = np.random.default_rng(0).lognormal(size=600) * scale
    model = KMeans(5, size_min=(1 - room) / 5, size_max=(1 + room) / 5, random_state=0)
    shares = np.bincount(model.fit_predict(UNEVEN, sample_weight=weights), weights) / weights.sum()
    assert np.abs(5 * shares - 1).max() <= room + 1e-12
    assert_allclose(model.cluster_centers_, means_of(UNEVEN, model.labels_, weights), atol=0.1)


@pytest.mark.parametrize("seed", [1, 4, 6])
def test_rounding_sends_no_weighted_row_far_from_its_neighbors(seed):
    rng = np.random.default_rng(seed)
    X, weights = rng.random((500, 2)) ** 2, rng.uniform(3, 6, 500)
    model = KMeans(16, size_max=1.06 / 16, random_state=0).fit(X, sample_weight=weights)
    distances = cdist(X, model.cluster_centers_)
    n_nearer = (distances < distances[np.arange(500), model.labels_, None]).sum(axis=1)
    assert n_nearer.max() <= 4


def test_whole_weights_can_be_made_exactly_equal():
    weights = np.tile([2, 3, 7], 200)
    labels = KMeans(6, size_max=400, random_state=0).fit_predict(UNEVEN, sample_weight=weights)
    assert np.bincount(labels, weights).tolist() == [400] * 6


@pytest.mark.parametrize("limit", ["size_min", "size_max"])
@pytest.mark.parametrize(("k", "load", "n_parcels"), [(3, 100, 4), (5, 60, 3), (6, 1000, 9)])
def test_parcels_cut_from_equal_loads_are_packed_again(limit, k, load, n_parcels):
    for rng in map(np.random.default_rng, range(3)):
        shares = rng.dirichlet(np.ones(n_parcels), k)
        tenths = (1 + rng.multinomial(load - n_parcels, shares)).ravel()
        model = KMeans(k, random_state=0, **{limit: load / 10})
        model.fit(rng.random((len(tenths), 2)), sample_weight=tenths / 10)
        assert np.bincount(model.labels_, tenths).tolist() == [load] * k


@pytest.mark.parametrize("limit", ["size_min", "size_max"])
def test_identical_rows_of_many_weights_are_divided_equally(limit):
    weights = np.random.default_rng(0).integers(1, 4, 1500)
    weights[0] += -weights.sum() % 20
    model = KMeans(20, **{limit: weights.sum() // 20}).fit(
        np.ones((1500, 2)), sample_weight=weights
    )
    assert np.ptp(np.bincount(model.labels_, weights)) == 0


def test_a_row_of_no_weight_takes_no_room_and_goes_to_the_nearest_center():
    X, weights = np.vstack([UNEVEN, UNEVEN + 0.1]), np.repeat([1, 0], 600)
    model = equal_sizes().fit(X, sample_weight=weights)
    assert np.bincount(model.labels_[:600]).tolist() == [150] * 4
    assert_array_equal(model.labels_[600:], model.predict(X[600:]))


@pytest.mark.parametrize(
    "change",
    [sparse.csr_matrix, np.float32, lambda X: X + 1e9, lambda X: X * 1e-200, lambda X: X * 1e200],
)
def test_other_forms_of_the_table_are_cut_as_well(change):
    labels = equal_sizes().fit_predict(change(UNEVEN))
    assert np.bincount(labels).tolist() == [150] * 4
    errors = UNEVEN - means_of(UNEVEN, labels)[labels]
    assert (errors**2).sum() < 1.02 * equal_sizes().fit(UNEVEN).inertia_


def test_dask_gives_lazy_labels_that_meet_the_limits():
    options = {"init": means_of(UNEVEN, UNEVEN_LABELS), "tol": 0.1}
    model = equal_sizes(**options).fit(da.from_array(UNEVEN, (250, 3)))
    assert isinstance(model.labels_, da.Array)
    assert_array_equal(model.labels_.compute(), equal_sizes(**options).fit_predict(UNEVEN))


def test_a_large_table_gives_the_same_bits_on_any_number_of_threads():
    X, _ = make_blobs([5000, 2000, 500], random_state=0)
    fits = []
    for n_threads in 1, 2:
        with small_blocks(n_threads):
            fits.append(KMeans(3, size_min=2400, tol=0.01, random_state=0).fit(X))
    assert np.bincount(fits[0].labels_).min() == 2400
    assert_array_equal(fits[0].cluster_centers_, fits[1].cluster_centers_)


@pytest.mark.parametrize(
    ("options", "weights", "message"),
    [
        ({"size_min": 101}, None, "need 3 × 101 = 303, but X has 300 rows. Lower size_min to 100"),
        ({"size_max": 0.33}, None, "hold 3 × 99 = 297, but X has 300 rows. Raise size_max to 100"),
        ({"size_max": 100}, np.full(300, 1.5), "but X has 450 of weight. Raise size_max to 150"),
        ({"size_max": 400}, np.r_[500, np.ones(299)], "one row weighs 500"),
        ({"size_min": 3}, np.r_[5, 5, np.zeros(298)], "a cluster 3 under size_min"),
        ({"size_max": 7}, np.r_[5, 5, 5, 5, np.zeros(296)], "a cluster 3 over size_max"),
        ({"size_min": -1}, None, "size_min must be None or a count"),
        ({"size_max": np.nan}, None, "size_max must be"),
        ({"size_max": True}, None, "size_max must be"),
        ({"size_max": [100, 100, 100]}, None, "size_max must be"),
        ({"size_max": 200, "n_clusters": "auto"}, None, "do not work with n_clusters='auto'"),
    ],
)
def test_limits_that_cannot_be_met_are_refused_and_leave_the_model(options, weights, message):
    model = KMeans(3, random_state=0).fit(B)
    before = model.labels_
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit(B, sample_weight=weights)
    assert_array_equal(model.predict(B), before)


def test_too_many_clusters_are_refused():
    with pytest.raises(ValueError, match=r"With size_min or size_max, .* past the limit"):
        KMeans(5000, size_max=3).fit(np.arange(10_000)[:, None])


@pytest.mark.parametrize("size_max", [1000, 2000])
def test_a_far_row_that_the_sample_misses_keeps_its_center(size_max):
    X, _ = make_blobs([1100, 950, 950], cluster_std=0.3, random_state=0)
    model = KMeans(4, size_max=size_max, random_state=0).fit(np.vstack([X, [1e9, 0]]))
    assert np.bincount(model.labels_)[-1] == 1
    assert model.inertia_ < 1.01 * KMeans(3, size_max=size_max, random_state=0).fit(X).inertia_
