"""Cells of points."""

import numpy as np
from numpy.testing import assert_array_equal

from clustering._mean_shift.partition import KDLeaves, split_at_median, unique_points
from tests.support import assert_same_partition


def test_a_cell_is_halved_across_its_widest_column():
    X = np.random.default_rng(0).normal(size=(200, 2)) * [1, 9]
    cells = split_at_median(X, np.arange(2).repeat(100), np.array([False, True]))
    assert_same_partition(cells, np.r_[[2] * 100, X[100:, 1] > np.median(X[100:, 1])])


def test_leaves_are_small_and_a_lone_row_has_its_own():
    X = np.vstack([np.random.default_rng(0).normal(size=(3000, 3)), [50, 0, 0]])
    cells = KDLeaves.build(X, 20).cells
    assert (np.bincount(cells).max(), np.bincount(cells)[cells[-1]]) == (20, 1)


def test_distinct_points_are_numpys():
    X = np.random.default_rng(0).integers(4, size=(100, 3)).astype(float)
    expected = np.unique(X, axis=0, return_counts=True)
    for ours, theirs in zip(unique_points(X, np.ones(100)), expected, strict=True):
        assert_array_equal(ours, theirs)
