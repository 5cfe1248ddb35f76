from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from clustering import IHSK, KMeans, MeanShift, metrics
from tests import oracles
from tests.support import B_LABELS, QUICK, B, degenerate, planted, seeds, tables


@given(tables(min_rows=12, max_rows=80, ties=False))
def test_trace_and_relevance_are_the_plain_loops(X):
    labels = X[:, 0].argsort().argsort() * 3 // len(X)
    assert_allclose(metrics.trace_criterion(X, labels), oracles.trace_criterion(X, labels), 1e-6)
    assert_allclose(metrics.relevance(X, labels), oracles.relevance(X, labels), atol=1e-9)


def test_units_and_constant_columns_do_not_matter():
    X = np.c_[B[:, 0] * 1e200, B[:, 1] + 1e9, np.full(300, 0.1)]
    assert_allclose(
        metrics.trace_criterion(X, B_LABELS), metrics.trace_criterion(B, B_LABELS), 1e-6
    )
    assert_allclose(metrics.relevance(X, B_LABELS), [*metrics.relevance(B, B_LABELS), 0], 1e-6)


def test_relevance_leaves_out_clusters_of_one_row():
    assert metrics.relevance([[0], [2], [7]], [0, 0, 1]) == pytest.approx([1 - 2 / 13])
    with pytest.raises(ValueError, match="Every cluster has one row"):
        metrics.relevance([[0], [2]], [0, 1])


@given(seeds)
def test_the_error_is_that_of_the_best_pairing(seed):
    classes, labels = np.random.default_rng(seed).integers([[3], [4]], size=(2, 30))
    best = min(np.mean(np.array(pairing)[classes] != labels) for pairing in permutations(range(4)))
    assert metrics.error_percentage(classes, labels) == pytest.approx(100 * best)


@degenerate
@pytest.mark.parametrize(
    ("model", "grid", "best"),
    [
        (KMeans(random_state=0), {"n_clusters": range(1, 9)}, 4),
        (MeanShift(), {"bandwidth": [0.2, 1.5, 30]}, 1.5),
    ],
)
def test_the_scorer_finds_four_blobs(model, grid, best):
    X, _ = make_blobs(400, centers=4, cluster_std=0.4, random_state=0)
    search = GridSearchCV(model, grid, scoring=metrics.cluster_scorer, cv=2).fit(X)
    assert list(search.best_params_.values()) == [best]


@degenerate
def test_the_scorer_chooses_for_ihsk_among_clutter():
    X, _ = planted(300, 3, 3, 60)
    X[:, 3:] = X[:, 3:] > 0
    grid = {"n_clusters": [2, 3, 5], "selectivity": [0, 0.3]}
    search = GridSearchCV(IHSK(**QUICK), grid, scoring=metrics.cluster_scorer, cv=2).fit(X)
    assert search.best_params_ == {"n_clusters": 3, "selectivity": 0.3}


def test_sparse_input_with_offset_and_constant_columns_gives_the_dense_result():
    X = np.c_[B[:, 0] + 1e9, np.maximum(B[:, 1], 0.8) - 0.8, np.full(300, 0.1), np.zeros(300)]
    for measure in metrics.relevance, metrics.trace_criterion:
        assert_allclose(measure(sparse.csr_array(X), B_LABELS), measure(X, B_LABELS))


@pytest.mark.parametrize("classes", [[0, 1, np.nan], ["a", "b", np.nan], ["a", "b", None]])
def test_the_error_refuses_missing_labels(classes):
    with pytest.raises(ValueError, match="missing values"):
        metrics.error_percentage(classes, [0, 1, 1])


def test_the_scorer_sees_what_a_pipeline_has_imputed():
    X = np.vstack([B, [np.nan, 1]])
    pipeline = make_pipeline(SimpleImputer(), KMeans(3, random_state=0)).fit(X)
    expected = metrics.cluster_scorer(pipeline[-1], pipeline[0].transform(X))
    assert metrics.cluster_scorer(pipeline, X) == expected > 0
