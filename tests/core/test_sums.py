import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from clustering._core.rows import sums_by_label
from clustering._core.summaries import order_by_size


@pytest.mark.parametrize("shape", [(0, 3), (40, 0), (40, 3), (4000, 30)])
@pytest.mark.parametrize("dtype", [np.uint8, np.intp])
def test_sums_by_label_are_those_of_a_loop(shape, dtype):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=shape), rng.random(shape[0])
    labels = rng.integers(200, size=shape[0]).astype(dtype)
    expected = [weights[labels == j] @ X[labels == j] for j in range(201)]
    assert_allclose(sums_by_label(X, labels, 201, weights), expected, atol=1e-12)
    sparse_sums = sums_by_label(sparse.csr_array(X), labels, 201, weights)
    assert_allclose(sparse_sums.added_to(), expected, atol=1e-12)


def test_a_tie_in_size_goes_by_the_first_column_that_differs_however_late():
    centers = np.zeros((3, 5000))
    centers[:, 4000], centers[:, 4500] = [1, 0, 1], [5, 9, 4]
    assert_array_equal(order_by_size(np.ones(3), centers), [1, 2, 0])
