"""Rows of zeros under the cosine metric."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics.pairwise import cosine_distances

from clustering import KMeans

RNG = np.random.default_rng(0)
FULL = np.eye(3).repeat([30, 20, 10], axis=0) + 0.2 * RNG.random((60, 3))
EMPTY = np.isin(np.arange(64), [0, 17, 62, 63])
X = np.zeros((64, 3))
X[~EMPTY] = FULL
containers = pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])


def cosine(**options):
    return KMeans(3, metric="cosine", random_state=0, **options)


def warning_once(call, *arguments):
    with pytest.warns(UserWarning, match="4 rows of nothing but zeros") as caught:
        result = call(*arguments)
    assert [warning.filename for warning in caught] == [__file__]
    return result


@containers
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_they_have_no_part_in_the_centers_and_get_cluster_0(container, method):
    model, clean = warning_once(getattr(cosine(), method), container(X)), cosine().fit(FULL)
    assert_allclose(model.cluster_centers_, clean.cluster_centers_)
    assert model.inertia_ == pytest.approx(clean.inertia_)
    assert_array_equal(model.labels_[~EMPTY], clean.labels_)
    assert not model.labels_[EMPTY].any()
    assert_array_equal(warning_once(model.predict, container(X)), model.labels_)
    assert warning_once(model.score, container(X)) == pytest.approx(-clean.inertia_)


@containers
def test_their_distance_to_every_center_is_1(container):
    model = cosine()
    distances = warning_once(model.fit_transform, container(X))
    assert_allclose(distances, cosine_distances(X, model.cluster_centers_))
    assert_array_equal(warning_once(model.transform, container(X)), distances)


def test_a_stored_zero_is_still_zero():
    stored = sparse.csr_array(X + 1)
    stored.data[:] = X.ravel()
    assert not warning_once(cosine().fit_predict, stored)[EMPTY].any()


def test_on_dask_a_fit_counts_them_and_predict_stays_lazy():
    lazy = da.from_array(X, (31, 3))
    model = warning_once(cosine().fit, lazy)
    assert_array_equal(model.predict(lazy).compute(), warning_once(model.predict, X))


def test_under_size_limits_they_fill_the_room_that_is_left():
    model = warning_once(cosine(size_min=14).fit, X)
    assert np.bincount(model.labels_).tolist() == [30, 20, 14]
    clean = cosine().fit(FULL)
    assert_allclose(model.cluster_centers_, clean.cluster_centers_)
    assert model.inertia_ == pytest.approx(clean.inertia_)


def test_a_batch_of_nothing_else_changes_nothing_but_a_fit_needs_more():
    model = warning_once(cosine().partial_fit, X[EMPTY]).partial_fit(FULL)
    centers = model.cluster_centers_
    assert_allclose(warning_once(model.partial_fit, X[EMPTY]).cluster_centers_, centers)
    with pytest.raises(ValueError, match="Every row of X that has weight is all zero"):
        model.fit(X[EMPTY])
