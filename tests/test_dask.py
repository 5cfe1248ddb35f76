"""The estimators on Dask: its local threads, and a cluster of worker processes on loopback."""

import gc
import os
import pickle
import time

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs

from clustering import IHSK, KMeans, MeanShift, metrics, profile
from tests.support import B_LABELS, ONE_OF_EACH, QUICK, B, assert_same_partition, each, planted

SCALABLE = "kmeans kmeans++ automatic binned robust original"
FRAME = pd.DataFrame(B, columns=["a", "b"])
OVERLAPPING = make_blobs(3000, 3, centers=6, cluster_std=3, random_state=0)[0] + 1e9
START = OVERLAPPING[:6]


@pytest.fixture(scope="module")
def cluster():
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    with LocalCluster(**settings, dashboard_address="127.0.0.1:0", silence_logs=50) as started:
        yield started


@pytest.fixture
def client(cluster):
    with Client(cluster) as connected:
        # The scheduler may keep tasks that Dask has fused in one graph, and not in the one before.
        connected.earlier_tasks = set(scheduled_tasks(connected))
        yield connected


@pytest.fixture(params=["threads", "cluster"])
def scheduler(request):
    if request.param == "cluster":
        request.getfixturevalue("client")


def scheduled_tasks(client):
    return client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.tasks))


def assert_nothing_is_left(client):
    for _ in range(30):
        gc.collect()
        left = [key for key in scheduled_tasks(client) if key not in client.earlier_tasks]
        if not left:
            break
        time.sleep(0.1)
    assert left == []


def never_compute(*_, **__):
    raise AssertionError("something was computed")


@given(st.lists(st.integers(0, 3000), max_size=5), st.integers(1, 3))
def test_lloyd_gives_the_in_memory_result_however_the_rows_are_cut(cuts, width):
    chunks = tuple(np.diff([0, *sorted(cuts), 3000]).tolist())
    expected = KMeans(6, init=START, tol=1e-2).fit(OVERLAPPING)
    model = KMeans(6, init=START, tol=1e-2).fit(da.from_array(OVERLAPPING, (chunks, width)))
    assert_array_equal(model.labels_, expected.labels_)
    assert_allclose(model.cluster_centers_, expected.cluster_centers_, rtol=1e-15)
    assert (model.n_iter_, model.inertia_) == pytest.approx((expected.n_iter_, expected.inertia_))


@each(SCALABLE)
@pytest.mark.usefixtures("scheduler")
def test_a_sorted_table_gives_the_in_memory_model(make):
    X = B[np.argsort(B_LABELS)] + 1e9
    lazy, expected = da.from_array(X, 70), make().fit(X)
    model = make().fit(lazy)
    assert isinstance(model.labels_, da.Array)
    assert_array_equal(model.labels_, expected.labels_)
    assert_allclose(model.cluster_centers_, expected.cluster_centers_, rtol=1e-15)
    assert model.score(lazy) == pytest.approx(expected.score(X))
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), expected.labels_)
    assert b"dask" not in pickle.dumps(model)


@each(ONE_OF_EACH)
def test_a_long_sorted_table_is_sampled_from_every_partition(make):
    X, y = make_blobs(120_000, centers=[[0, 0], [9, 0], [0, 9]], shuffle=False, random_state=0)
    X = (X + 9 * np.eye(3)[y, 1:]).astype(np.float32)
    model = make().fit(da.from_array(X, 15_000))
    assert_same_partition(model.labels_.compute(), y)
    assert model.cluster_centers_.dtype == np.float32


@each(ONE_OF_EACH)
@pytest.mark.usefixtures("scheduler")
def test_a_filtered_parquet_frame_with_empty_partitions(make, tmp_path):
    dd.from_pandas(FRAME.assign(row=range(300)).astype({"a": "Float64"}), 6).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    X = frame[frame.row >= 70][["a", "b"]]
    model = make().fit(X)
    assert model.feature_names_in_.tolist() == ["a", "b"]
    assert_same_partition(model.predict(X).compute(), B_LABELS[70:])
    assert_array_equal(model.labels_.compute(), model.predict(FRAME[70:]))
    assert_allclose(profile(model, X).means, profile(model, FRAME[70:]).means)


@each(ONE_OF_EACH)
def test_an_array_of_unknown_length(make):
    X = da.from_array(B, 50)
    X, kept = X[X[:, 1] > 2], B[:, 1] > 2
    model = make(k=2).fit(X)
    assert_array_equal(model.predict(X).compute(), model.predict(B[kept]))


@each("kmeans automatic binned")
@pytest.mark.parametrize(
    "wrap", [list, lambda w: da.from_array(w, 111), lambda w: dd.from_pandas(pd.Series(w), 4)]
)
def test_weights_may_be_cut_anywhere(make, wrap):
    weights = np.arange(300) % 4
    X, expected = da.from_array(B, 70), make().fit(B, sample_weight=weights)
    model = make().fit(X, sample_weight=wrap(weights))
    assert_allclose(model.cluster_centers_, expected.cluster_centers_)
    score = expected.score(B, sample_weight=weights)
    assert model.score(X, sample_weight=wrap(weights)) == pytest.approx(score)


def test_one_number_weighs_every_row():
    model = KMeans(3, random_state=0).fit(da.from_array(B, 70), sample_weight=2)
    assert model.inertia_ == pytest.approx(2 * KMeans(3, random_state=0).fit(B).inertia_)


@pytest.mark.parametrize("as_frame", [False, True])
def test_predict_and_transform_are_lazy(as_frame):
    X = planted(200, 3, 2, 3)[0]
    X = pd.DataFrame(X).add_prefix("c") if as_frame else X
    lazy = dd.from_pandas(X, 3) if as_frame else da.from_array(X, 70)
    kmeans, ihsk = KMeans(3, metric="cosine").fit(X), IHSK(3, **QUICK).fit(X)
    methods = [kmeans.predict, kmeans.transform, ihsk.predict, ihsk.transform]
    for method in *methods, MeanShift(cluster_all=False).fit(X).predict:
        with dask.config.set(scheduler=never_compute):
            result = method(lazy)
        assert_allclose(result.compute(), method(X))


def test_labels_can_become_a_column_of_the_frame():
    X = dd.from_pandas(FRAME, 4)
    model = KMeans(3, random_state=0).fit(X)
    assert_array_equal(X.assign(cluster=model.predict(X)).compute().cluster, model.predict(FRAME))


@pytest.mark.parametrize("wrap", [np.asarray, lambda y: dd.from_pandas(pd.Series(y), 2)])
def test_metrics_take_labels_that_are_cut_elsewhere(wrap):
    names = np.array(["x", "yy", "z"])[B_LABELS]
    for measure in metrics.relevance, metrics.trace_criterion:
        assert_allclose(measure(da.from_array(B, 70), wrap(names)), measure(B, names))


def test_what_cannot_work_on_dask_is_refused():
    X = da.from_array(B, 70)
    with pytest.raises(ValueError, match=r"cannot scale.*bin_seeding=True"):
        MeanShift(bandwidth=1).fit(da.arange(110_000.0)[:, None])
    with pytest.raises(ValueError, match=r"On Dask, .* past the limit"):
        MeanShift(bandwidth=1e-9, bin_seeding=True).fit(da.arange(110_000.0)[:, None])
    with pytest.raises(ValueError, match="299 values, but X has 300 rows"):
        KMeans().fit(X, sample_weight=da.ones(299))
    with pytest.raises(ValueError, match="negative"):
        KMeans().fit(X, sample_weight=-da.ones(300))
    with pytest.raises(ValueError, match="not numbers: 'b'"):
        KMeans().fit(dd.from_pandas(FRAME.assign(b="text"), 2))
    with pytest.raises(ValueError, match="no rows"):
        KMeans().fit(X[X[:, 0] > 99])
    with pytest.raises(ValueError, match="2 dimensions"):
        KMeans().fit(X[:, 0])
    with pytest.raises(ValueError, match="to_frame"):
        KMeans().fit(dd.from_pandas(FRAME, 2).a)


@each("kmeans automatic original")
def test_nan_in_a_late_partition_names_the_column_and_leaves_nothing(make, client):
    X = dd.from_pandas(FRAME.assign(b=[*B[:-1, 1], np.nan]), 5)
    model = make().fit(FRAME)
    with pytest.raises(ValueError, match=r"NaN in 1 column: 'b' \(1 row\)"):
        model.fit(X)
    with pytest.raises(ValueError, match="'b'"):
        model.predict(X).compute()
    if hasattr(model, "transform"):
        with pytest.raises(ValueError, match="'b'"):
            model.transform(X).compute()
    assert_nothing_is_left(client)


def at_the_third_step(monkeypatch, act):
    steps = iter(range(1, 1000))
    monkeypatch.setattr("tqdm.std.tqdm.update", lambda _: next(steps) == 3 and act())


def test_an_interrupt_leaves_nothing_even_while_its_traceback_is_kept(client, monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    at_the_third_step(monkeypatch, interrupt)
    with pytest.raises(KeyboardInterrupt) as kept:  # As a notebook keeps it.
        KMeans(6, init=START, verbose=1).fit(da.from_array(OVERLAPPING, 500))
    assert_nothing_is_left(client)
    assert kept.traceback


def test_a_finished_fit_leaves_nothing(client):
    model = KMeans(3).fit(da.from_array(B, 70))
    assert_nothing_is_left(client)
    assert_same_partition(model.labels_.compute(), B_LABELS)


@each("kmeans robust")
def test_an_explanation_of_lazy_labels_leaves_nothing(make, client, tmp_path):
    dd.from_pandas(FRAME, 3).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    model = make().fit(FRAME)
    for X in frame[frame.b > 0.5], frame:
        profile(model, X)
        metrics.cluster_scorer(model, X)
    assert_nothing_is_left(client)


def test_a_killed_worker_costs_time_and_not_the_result(client, monkeypatch):
    pids = client.run(os.getpid)
    busiest = lambda: max(client.has_what().items(), key=lambda item: len(item[1]))[0]  # noqa: E731
    at_the_third_step(monkeypatch, lambda: os.kill(pids[busiest()], 9))
    model = KMeans(6, init=START, verbose=1).fit(da.from_array(OVERLAPPING, 500))
    assert_array_equal(model.labels_, KMeans(6, init=START).fit_predict(OVERLAPPING))
    client.wait_for_workers(2)
    assert set(client.run(os.getpid).values()) != set(pids.values())


@each(ONE_OF_EACH)
def test_rows_that_change_order_between_passes_are_refused(make):
    shuffled = da.from_array(B, 100).map_blocks(
        lambda part: np.random.default_rng().permutation(part)
    )
    with pytest.raises(ValueError, match=r"another order.*persist"):
        make().fit(shuffled)
    with pytest.raises(ValueError, match=r"another order.*persist"):
        profile(make().fit(B), shuffled)
    assert make().fit(shuffled.persist()).n_clusters_ == 3
