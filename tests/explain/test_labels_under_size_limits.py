"""Explaining a model whose labels obey size limits, which `predict` does not know."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline

from clustering import KMeans, profile
from clustering.metrics import stability


def sorted_blobs(seed):
    centers = [[0, 1], [5, 0], [0, 5]]
    return make_blobs([200, 50, 50], centers=centers, shuffle=False, random_state=seed)[0]


X = sorted_blobs(0)


def test_other_rows_in_a_like_order_get_their_own_labels():
    model, other = KMeans(3, size_max=100, random_state=0).fit(X), sorted_blobs(1)
    assert_array_equal(profile(model, other).sizes, np.bincount(model.predict(other)))


def test_a_few_rows_keep_their_limits():
    few = np.array([[0.0], [0.1], [0.2], [0.3], [0.4], [9.0]])
    assert profile(KMeans(2, size_min=3).fit(few), few).sizes.tolist() == [3, 3]


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("rows", [X * 1e200, sparse.csr_array(X), da.from_array(X, (70, 2))])
def test_the_fitted_rows_are_recognized_in_any_form(rows, metric):
    model = KMeans(3, size_max=100, metric=metric, random_state=0).fit(rows)
    assert profile(model, rows).sizes.tolist() == [100, 100, 100]


def test_the_fitted_rows_are_recognized_through_a_saved_pipeline():
    rows = X.astype(np.float32)
    model = make_pipeline(PCA(), KMeans(3, size_max=100, random_state=0)).fit(rows)
    assert profile(pickle.loads(pickle.dumps(model)), rows).sizes.tolist() == [100, 100, 100]


def test_a_pickle_of_a_few_rows_tells_no_more_of_them_than_the_inertia():
    model = KMeans(2, size_min=5, random_state=0).fit(X[:10])
    opened = pickle.loads(pickle.dumps(model))
    assert opened._constrained_rows.sums == pytest.approx([model.inertia_])


def test_a_refit_without_limits_forgets_them():
    model = KMeans(3, size_max=100).fit(X, sample_weight=1).set_params(size_max=None).fit(X)
    assert stability(model, X, n_resamples=1).sizes.max() > 100


def test_a_count_given_as_a_float_shrinks_with_the_resample():
    as_int, as_float = (
        stability(KMeans(3, size_min=count), X, n_resamples=1, random_state=0)
        for count in (90, 90.0)
    )
    assert_array_equal(as_int.jaccard, as_float.jaccard)


def test_stability_keeps_limits_in_the_units_of_the_fit():
    weights = np.where(np.arange(300) % 2, 5, 15)
    model = KMeans(3, size_max=1050, random_state=0).fit(X, sample_weight=weights)
    result = stability(model, X, sample_weight=weights, n_resamples=2, random_state=0)
    assert_array_equal(result.sizes, np.bincount(model.labels_))
    assert result.jaccard.min() > 0.6  # Without limits, one cluster would take in two.
    with pytest.raises(ValueError, match="Pass the same sample_weight"):
        stability(model, X)
    with pytest.raises(ValueError, match="Pass no sample_weight"):
        stability(KMeans(3, size_max=100).fit(X), X, sample_weight=weights)


def test_a_table_without_the_names_warns_once():
    model = KMeans(3, size_max=100).fit(pd.DataFrame(X, columns=["a", "b"]))
    with pytest.warns(UserWarning, match="feature names") as caught:
        profile(model, sorted_blobs(1))
    assert len(caught) == 1
