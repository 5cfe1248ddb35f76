"""KMeans on a stream of batches."""

import pickle
from unittest import mock

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError

from clustering import KMeans
from tests.frozen import ARRAY
from tests.support import B_LABELS, ROOT, B, assert_same_partition, means_of

MANY, MANY_LABELS = make_blobs(6000, 3, centers=20, cluster_std=0.5, random_state=0)
SORTED = MANY[MANY_LABELS.argsort(kind="stable")]


def streamed(X, k, size, weights=None, model=None, **options):
    model = model or KMeans(k, random_state=0, **options)
    for start in range(0, X.shape[0], size):
        batch = slice(start, start + size)
        model.partial_fit(X[batch], sample_weight=None if weights is None else weights[batch])
    return model


@pytest.mark.parametrize("X", [MANY, SORTED], ids=["shuffled", "sorted"])
@pytest.mark.parametrize("size", [150, 6000])
def test_one_pass_is_as_good_as_a_fit(X, size):
    assert -streamed(X, 20, size).score(X) < 1.01 * KMeans(20, random_state=0).fit(X).inertia_


def test_the_summary_does_not_grow_and_loses_no_weight():
    rng = np.random.default_rng(0)
    drifting = rng.normal(size=(30_000, 2)) + 1.0003 ** np.arange(30_000)[:, None]
    weights = rng.random(30_000)
    stream = streamed(drifting, 4, 500, weights)._stream
    assert len(stream.points) <= 182
    assert stream.weights.sum() == pytest.approx(weights.sum())
    assert_allclose(stream.weights @ stream.points, weights @ drifting)


def test_rows_may_come_one_at_a_time_and_predict_says_what_is_lacking():
    model = streamed(B[[0, 0, 1]], 3, 1)
    assert not hasattr(model, "cluster_centers_")
    for method in model.predict, model.transform, model.score:
        with pytest.raises(NotFittedError, match="2 distinct rows, and needs n_clusters=3"):
            method(B)
    model = streamed(B[2:60], 3, 1, model=pickle.loads(pickle.dumps(model)))
    assert_same_partition(model.predict(B), B_LABELS)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_k_distinct_rows_are_enough_among_many_copies(container):
    X = np.array([[0.1, 0.7], [1e6, 0], [0.1, 0.701], [0.3, 0]])[
        np.repeat([0, 1, 2, 3], [900, 99, 1, 1])
    ]
    model = streamed(container(X[:-1]), 4, 400)
    assert not hasattr(model, "cluster_centers_")
    assert model.partial_fit(container(X[-1:])).score(X) == pytest.approx(0)


def test_the_attributes_describe_the_last_batch():
    X, y = make_blobs([50, 300, 150], cluster_std=0.2, shuffle=False, random_state=0)
    model = streamed(X, 3, 200)
    assert_allclose(model.cluster_centers_, means_of(X, y)[[1, 2, 0]])
    assert_array_equal(model.labels_, model.predict(X[400:]))
    assert model.inertia_ == pytest.approx(-model.score(X[400:]))
    assert (model.n_clusters_, model.n_clusters_scores_) == (3, {})


def test_given_centers_keep_their_order():
    X, y = make_blobs([50, 300, 150], cluster_std=0.2, random_state=0)
    model = streamed(X, 3, 100, init=means_of(X, y) + 0.3)
    assert_array_equal(model.predict(X), y)


@pytest.mark.parametrize("init", ["k-means++", "random", "tournament"])
def test_a_named_seeder_starts_a_stream(init):
    assert_same_partition(streamed(B, 3, 100, init=init).predict(B), B_LABELS)


@pytest.mark.parametrize("scale", [1, 1e-250, 1e250])
def test_weights_count_as_repeats(scale):
    weights = np.random.default_rng(0).integers(4, size=300)
    model = streamed(B, 3, 70, weights * scale)
    assert_allclose(model.cluster_centers_, means_of(B, model.predict(B), weights))


@pytest.mark.parametrize(
    "change",
    [sparse.csr_matrix, np.float32, lambda X: X + 1e9, lambda X: X * 1e-200, lambda X: X * 1e200],
)
def test_other_forms_of_the_table_give_the_same_clusters(change):
    X = change(B[B_LABELS.argsort()])
    model = streamed(X, 3, 50)
    assert_same_partition(model.predict(X), np.sort(B_LABELS))
    assert model.cluster_centers_.dtype == X.dtype


def test_a_batch_may_be_a_dask_array():
    model = KMeans(3, random_state=0).partial_fit(da.from_array(B, 150))
    assert_same_partition(model.labels_.compute(), B_LABELS)


def test_the_cosine_metric_streams_directions():
    rng = np.random.default_rng(0)
    topics = np.arange(4).repeat(100)
    X = (np.eye(4)[topics] + 0.1 * rng.random((400, 4))) * rng.lognormal(0, 2, (400, 1))
    model, whole = streamed(sparse.csr_array(X), 4, 60, metric="cosine"), KMeans(4, metric="cosine")
    assert_same_partition(model.predict(X), topics)
    assert model.score(X) == pytest.approx(-whole.fit(X).inertia_)


def test_a_stream_goes_on_from_a_weighted_fit_and_a_fit_starts_afresh():
    weights = np.repeat([5.0, 1.0], 150)
    model = KMeans("auto", random_state=0).fit(B[:150], sample_weight=weights[:150])
    model.partial_fit(B[150:])
    assert_allclose(model.cluster_centers_, means_of(B, model.predict(B), weights))
    model.fit(B[:150] + 50).partial_fit(B[150:] + 50)
    assert_allclose(model.cluster_centers_, means_of(B + 50, model.predict(B + 50)))


@pytest.mark.parametrize("name", ["kmeans-roulette", "kmeans-dask"])
def test_a_stream_goes_on_from_a_model_of_release_1(name):
    model = pickle.loads((ROOT / "tests" / "pickles" / f"1-{name}.pickle").read_bytes())
    centers, sizes = model.cluster_centers_, np.bincount(getattr(model, "labels_", [0, 1, 2]))
    model.partial_fit(centers + 0.5)
    moves = model.cluster_centers_[model.labels_] - centers
    assert_allclose(moves[:, 0], 0.5 / (sizes + 1))


def test_a_pickle_in_mid_stream_goes_on_to_the_same_bits_and_names_no_private_class():
    model = streamed(SORTED[:3000], 20, 1000)
    stored = pickle.dumps(model)
    assert b"clustering._" not in stored
    ends = [streamed(SORTED[3000:], 20, 1000, model=m) for m in (model, pickle.loads(stored))]
    assert_array_equal(ends[0].cluster_centers_, ends[1].cluster_centers_)


def stored_points(model):
    return pickle.loads(pickle.dumps(model))._stream.points


@pytest.mark.parametrize("size", [1, 30, 300])
@pytest.mark.parametrize("repeats", [1, 5])
def test_a_pickle_holds_no_row_and_no_mean_of_two(size, repeats):
    rows = np.random.default_rng(0).standard_t(5, (120, 3))
    points = stored_points(streamed(np.tile(rows, (repeats, 1)), 2, size))
    assert len(points) > 10
    assert cdist(points, rows).min() > 1e-6
    if repeats == 1:
        assert cdist(points, ((rows + rows[:, None]) / 2).reshape(-1, 3)).min() > 1e-6


@pytest.mark.parametrize("scale", [1, 1e-250, 1e250])
def test_pickling_keeps_each_clusters_mean_and_a_far_rows_own_cluster(scale):
    X = np.vstack([[1e3, 0], B])
    model = streamed(X * scale, 4, 20)
    live = model._stream
    stored = pickle.loads(pickle.dumps(model))._stream
    assert model._stream is live
    assert len(stored.points) < len(live.points)
    means = means_of(stored.points / scale, model.predict(stored.points), stored.weights)
    assert_allclose(means, means_of(X, model.predict(X * scale)))


def test_a_released_stream_sheds_its_rows_when_it_is_saved_again():
    model = pickle.loads((ROOT / "tests" / "pickles" / "2-kmeans-stream.pickle").read_bytes())
    assert (
        cdist(model._stream.points, ARRAY).min() < 1e-6 < cdist(stored_points(model), ARRAY).min()
    )


def test_a_failed_or_interrupted_batch_leaves_the_model_as_it_was():
    frame = pd.DataFrame(B, columns=["a", "b"])
    model = streamed(frame[:200], 3, 100).set_params(verbose=1)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="NaN"):
        model.partial_fit(frame.mask(frame > 4))
    with pytest.raises(ValueError, match="feature names"):
        model.partial_fit(frame[["b", "a"]])
    # The progress bar advances once the batch is in, so Ctrl-C comes at the last moment.
    with (
        mock.patch("tqdm.std.tqdm.update", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        model.partial_fit(frame[200:])
    assert pickle.dumps(model) == before


def test_the_number_of_clusters_may_change_in_mid_stream():
    model = streamed(B[:250], 2, 125).set_params(n_clusters=3).partial_fit(B[250:])
    assert_same_partition(model.predict(B), B_LABELS)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_clusters": "auto"}, "partial_fit cannot choose"),
        ({"n_clusters": 10**6}, "past the limit of 4,096"),
        ({"n_clusters": 0}, "n_clusters must be"),
    ],
)
def test_what_a_stream_cannot_do_is_refused_by_name(options, message):
    with pytest.raises(ValueError, match=message):
        KMeans(**options).partial_fit(B)


def test_the_metric_cannot_change_in_mid_stream():
    with pytest.raises(ValueError, match="another metric"):
        streamed(B, 3, 300).set_params(metric="cosine").partial_fit(B)


def test_a_sorted_stream_is_clustered_where_noise_is_far_larger_than_the_separation():
    rng = np.random.default_rng(0)
    topics = np.arange(10).repeat(300)
    X = rng.normal(size=(10, 300))[topics] + 2.5 * rng.normal(size=(3000, 300))
    assert_same_partition(streamed(X, 10, 450).predict(X), topics)


def test_a_cluster_that_first_appears_late_in_a_steady_stream_gets_a_center():
    rng = np.random.default_rng(0)
    places = np.array([[0, 0], [30, 0], [0, 30]])
    steady = places[rng.integers(2, size=20_000)] + rng.normal(size=(20_000, 2))
    model = streamed(steady, 3, 500).partial_fit(places[2] + rng.normal(size=(30, 2)))
    assert_allclose(model.cluster_centers_[2], places[2], atol=1)


def test_after_a_heavy_past_a_batch_of_new_clusters_still_gets_micro_clusters():
    rng = np.random.default_rng(0)
    topics = rng.normal(size=(4, 200))
    old, new = (
        pair.repeat(300, axis=0) + 2.5 * rng.normal(size=(600, 200)) for pair in np.split(topics, 2)
    )
    model = KMeans(4, random_state=0).partial_fit(old, sample_weight=1000).partial_fit(new)
    assert cdist(topics[2:], model._stream.points).min(axis=1).max() < 8


def test_size_limits_hide_partial_fit():
    assert hasattr(KMeans(), "partial_fit")
    assert not hasattr(KMeans(size_max=200), "partial_fit")
    assert not hasattr(KMeans(size_min=0.1), "partial_fit")


def test_a_cluster_keeps_its_number_when_others_outgrow_it_or_merge():
    rng = np.random.default_rng(0)
    model = KMeans(3, random_state=0).partial_fit(
        rng.normal(np.repeat([[0], [3], [20]], [99, 99, 150], 0), 0.1)
    )
    number = model.predict([[20]])[0]
    for center in (
        0,
        100,
    ):  # The second makes the first two clusters merge, and lies beside the third.
        assert model.partial_fit(rng.normal(center, 0.1, (900, 1))).predict([[20]])[0] == number
    assert sorted(model.cluster_centers_[:, 0].round()) == [0, 20, 100]
