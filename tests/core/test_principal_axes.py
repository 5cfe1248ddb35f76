import numpy as np
import pytest
from numpy.testing import assert_allclose

from clustering._core.stats import principal_axes


@pytest.mark.parametrize("shape", [(40, 6), (6, 40)])
def test_the_axes_are_the_singular_vectors_of_the_repeated_rows(shape):
    rng = np.random.default_rng(0)
    points, weights = rng.normal(size=shape), rng.integers(1, 4, shape[0])
    repeated = points.repeat(weights, axis=0)
    expected = np.linalg.svd(repeated - repeated.mean(axis=0))[2][:3]
    assert_allclose(abs(expected @ principal_axes(points, weights, 3)), np.eye(3), atol=1e-9)


@pytest.mark.parametrize("count", [1, 2, 5])
def test_tied_variances_give_as_many_axes_as_were_asked_for(count):
    for side in range(8, 70):
        points = np.tile(np.eye(side), (5, 1))
        axes = principal_axes(points / points.std(axis=0), np.ones(len(points)), count)
        assert_allclose(axes.T @ axes, np.eye(count), atol=1e-9)


def test_directions_without_variance_are_left_out():
    line = np.outer(np.arange(5.0), [1, 2, 3])
    assert principal_axes(line, np.ones(5), 2).shape == (3, 1)
    assert principal_axes(np.ones((5, 3)), np.ones(5), 2).shape == (3, 0)
