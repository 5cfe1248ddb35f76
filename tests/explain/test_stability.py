"""Clusterwise Jaccard stability: the index, the resamples, and the models that it refits."""

import pickle
import sys
import time

import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn.cluster
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from clustering import IHSK, KMeans
from clustering._explain.stability import best_jaccard, verdict
from clustering.metrics import stability
from tests.explain.customers import CUSTOMERS
from tests.support import B_LABELS, QUICK, B, seeds

FEW = {"n_resamples": 3, "random_state": 0}
FRAME = pd.DataFrame(B, columns=["a", "b"], index=np.arange(300)[::-1])
# A round cloud, which any cut divides as well as any other, and a small blob far from it.
CLOUD = np.random.default_rng(0).normal(size=(300, 6)) + np.repeat([0, 30], [260, 40])[:, None]


class Spy(ClusterMixin, BaseEstimator):
    """Puts even and odd values apart, and keeps what each fit was given."""

    fits = []  # noqa: RUF012

    def __init__(self, size_min=None, size_max=None, verbose=0, random_state=None):
        self.size_min, self.size_max = size_min, size_max
        self.verbose, self.random_state = verbose, random_state

    def fit(self, X, y=None):
        self.fits.append((X[:, 0], self.get_params()))
        self.labels_ = X[:, 0] % 2
        return self


class SlowSpy(Spy):
    """Three of its fits take over a second."""

    def fit(self, X, y=None):
        time.sleep(0.4)
        return super().fit(X)


def spied(**parameters):
    Spy.fits.clear()
    stability(Spy(**parameters), np.arange(100)[:, None], **FEW)
    return zip(*Spy.fits[1:], strict=True)


@given(seeds)
def test_the_jaccard_index_is_that_of_the_most_similar_set(seed):
    rng = np.random.default_rng(seed)
    codes, labels = rng.integers(6, size=14), rng.integers(-1, 3, size=14)
    others = [set(np.flatnonzero(labels == label)) for label in range(3)]
    expected = [
        max(len(own & other) / len(own | other) for other in others) if own else np.nan
        for own in (set(np.flatnonzero(codes == code)) for code in range(6))
    ]
    assert_allclose(best_jaccard(codes, labels, 6), expected)


def test_a_real_cluster_is_stable_and_slices_of_a_cloud_are_not():
    result = stability(KMeans(4), CLOUD, n_resamples=8, random_state=0)
    assert result.sizes[3] == 40
    assert result.jaccard[3] == 1
    assert (result.jaccard[:3] < 0.7).all()
    assert_allclose(result.jaccard, result.by_resample.mean(axis=0))
    frame = result.to_frame()
    assert frame.verdict.tolist() == [verdict(jaccard) for jaccard in result.jaccard]
    assert_allclose(frame.dissolved, (result.by_resample <= 0.5).mean(axis=0))
    assert str(result).splitlines()[4].split() == ["3", "40", "1.00", "0%", "highly", "stable"]
    assert "highly stable</td>" in result._repr_html_()
    assert str(pickle.loads(pickle.dumps(result))) == str(result)


def test_a_verdict_agrees_with_the_printed_number():
    words = [verdict(jaccard) for jaccard in (0.59, 0.597, 0.75, 0.849, np.nan)]
    assert words == ["unstable", "doubtful", "stable", "highly stable", "never drawn"]


def test_resamples_differ_and_repeat_no_row():
    rows, _ = spied()
    assert [len(set(each)) for each in rows] == [len(each) for each in rows] == [64] * 3
    assert len({tuple(each) for each in rows}) == 3


def test_refits_are_silent_and_seeded_with_size_limits_scaled_to_the_resample():
    _, parameters = spied(size_min=40, size_max=60, verbose=1)
    assert {(p["size_min"], p["size_max"], p["verbose"]) for p in parameters} == {(25, 39, 0)}
    assert len({p["random_state"] for p in parameters}) == 3
    _, parameters = spied(size_min=0.4, random_state=7)
    assert {(p["size_min"], p["random_state"]) for p in parameters} == {(0.4, 7)}


def test_clusters_under_size_limits_are_assessed_as_they_were_fitted():
    model = KMeans(2, size_min=150, size_max=150, random_state=0).fit(CLOUD)
    assert stability(model, CLOUD, n_resamples=1, random_state=0).sizes.tolist() == [150, 150]


def test_a_fitted_model_keeps_its_clusters_and_their_numbers():
    model = sklearn.cluster.KMeans(4, n_init=1, random_state=np.random.RandomState(1)).fit(CLOUD)
    before = pickle.dumps(model)
    result = stability(model, CLOUD, **FEW)
    assert_array_equal(result.sizes, np.bincount(model.labels_))
    assert result.jaccard.argmax() == model.labels_[-1]
    assert pickle.dumps(model) == before


def test_an_unfitted_model_stays_unfitted():
    model = KMeans(3)
    stability(model, B, **FEW)
    assert vars(model) == vars(KMeans(3))


@pytest.mark.parametrize(
    "wrap",
    [
        FrozenEstimator,
        lambda model: make_pipeline(FrozenEstimator(model)),
        lambda model: FrozenEstimator(make_pipeline(make_pipeline(model))),
    ],
)
def test_a_frozen_clusterer_is_really_refitted(wrap):
    model = KMeans(4, random_state=0).fit(CLOUD)
    expected = stability(model, CLOUD, **FEW).jaccard
    assert_array_equal(stability(wrap(model), CLOUD, **FEW).jaccard, expected)


@pytest.mark.parametrize(
    "model",
    [
        GaussianMixture(3),
        sklearn.cluster.AgglomerativeClustering(3),
        make_pipeline(StandardScaler(), sklearn.cluster.DBSCAN(0.5)),
    ],
    ids=["no labels_", "no predict", "pipeline"],
)
def test_any_clusterer_fitted_or_not(model):
    assert stability(model, B, **FEW).jaccard.tolist() == [1, 1, 1]
    assert stability(sklearn.clone(model).fit(B), B, **FEW).jaccard.tolist() == [1, 1, 1]


def test_noise_is_no_cluster():
    result = stability(sklearn.cluster.DBSCAN(1), np.vstack([B, [[50, 50], [90, 0]]]), **FEW)
    assert (result.clusters.tolist(), result.jaccard.tolist()) == ([0, 1, 2], [1, 1, 1])
    assert "noise, in no cluster: 2" in str(result)


def test_distances_are_resampled_on_both_sides():
    model = sklearn.cluster.DBSCAN(1, metric="precomputed")
    assert stability(model, cdist(B, B), **FEW).jaccard.tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    "X",
    [
        FRAME,
        pl.from_pandas(FRAME),
        pa.table({"a": B[:, 0], "b": B[:, 1]}),
        B.tolist(),
        sparse.coo_matrix(B),
        da.from_array(B, 170),
        dd.from_pandas(FRAME, 2, sort=False),
    ],
    ids=lambda X: type(X).__module__,
)
def test_any_table(X):
    model = KMeans(3, init=B[[B_LABELS.tolist().index(j) for j in range(3)]])
    assert stability(model, X, n_resamples=1).jaccard.tolist() == [1, 1, 1]


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_a_raw_frame(convert):
    result = stability(IHSK(3, **QUICK), convert(CUSTOMERS.iloc[:, :6]), **FEW)
    assert result.sizes.tolist() == [120, 80, 40]
    assert (result.jaccard > 0.9).all()


@pytest.mark.parametrize("container", [list, pd.Series, np.array])
def test_text(container):
    texts = container(["red wine", "dry red wine", "fast car", "old fast car"] * 10)
    result = stability(make_pipeline(TfidfVectorizer(), KMeans(2)), texts, **FEW)
    assert result.jaccard.tolist() == [1, 1]


@pytest.mark.parametrize("backend", ["threading", pytest.param("loky", marks=pytest.mark.thorough)])
def test_one_seed_gives_one_result_on_any_number_of_jobs(backend):
    expected = stability(KMeans(4), CLOUD, **FEW).by_resample
    with joblib.parallel_config(backend):
        assert_array_equal(stability(KMeans(4), CLOUD, n_jobs=2, **FEW).by_resample, expected)


def test_the_refits_warnings_are_counted_and_not_repeated():
    with pytest.warns(ConvergenceWarning) as caught:
        result = stability(KMeans(4), np.eye(3).repeat(20, axis=0), **FEW)
    assert len(caught) == 1
    assert "3 of 3 refits gave ConvergenceWarning: Number of distinct" in str(result)


def test_progress_shows_for_a_slow_run_or_a_verbose_model(capsys, monkeypatch):
    spied()
    assert not capsys.readouterr().err
    spied(verbose=1)
    assert "0/3" in capsys.readouterr().err
    X = np.arange(100)[:, None]
    stability(SlowSpy().fit(X), X, **FEW)
    assert "stability" in capsys.readouterr().err
    monkeypatch.setattr(sys, "stderr", None)
    assert stability(KMeans(3), B, **FEW).jaccard.tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("model", "X", "options", "message"),
    [
        (B, KMeans(3), {}, "Swap the arguments"),
        (B_LABELS, B, {}, "must be a clusterer"),
        (KMeans, B, {}, "must be a clusterer"),
        (StandardScaler(), B, {}, "must be a clusterer"),
        (KMeans(3), B, {"n_resamples": 0}, "n_resamples must be an integer >= 1"),
        (KMeans(3), B, {"n_jobs": 0}, "n_jobs must be"),
        (KMeans(3), B, {"random_state": "a"}, "random_state must be"),
        (KMeans(9), B[:10], {}, "refit on 7 of the 10 rows failed"),
        (sklearn.cluster.DBSCAN(1e-9), B, {}, "every row noise"),
        (sklearn.cluster.DBSCAN(1).fit(B), B[1:], {}, "300 values, but X has 299 rows"),
    ],
)
def test_refusals(model, X, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        stability(model, X, **options)
