"""Mean shift with a fixed kernel: the climb, and its seeds."""

import math
from unittest import mock

import numpy as np
import pytest
import sklearn.cluster
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs

from clustering import MeanShift
from clustering._core.blocks import ArrayBlocks
from clustering._mean_shift import fixed
from clustering._mean_shift.fixed import merge_within
from tests.mean_shift.support import KERNELS
from tests.support import assert_same_partition, degenerate, seeds, tables


@pytest.mark.parametrize("bin_seeding", [False, True])
@pytest.mark.parametrize(("d", "h"), [(1, 0.4), (2, 0.9), (2, 2.0), (6, 3.0)])
def test_the_flat_kernel_gives_scikit_learns_result(bin_seeding, d, h):
    X, _ = make_blobs(330, d, centers=6, random_state=d)
    settings = {"bandwidth": h, "bin_seeding": bin_seeding, "min_bin_freq": 2, "cluster_all": d > 1}
    ours, theirs = MeanShift(**settings).fit(X), sklearn.cluster.MeanShift(**settings).fit(X)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-9)
    assert_array_equal(ours.labels_, theirs.labels_)
    assert ours.n_iter_ == theirs.n_iter_


def test_a_flat_window_includes_its_boundary():
    assert MeanShift(bandwidth=5).fit([[0, 0], [3, 4]]).cluster_centers_.tolist() == [[1.5, 2]]


@degenerate
@pytest.mark.parametrize("kernel", KERNELS)
@given(X=tables(max_rows=80, max_columns=4, ties=False), h=st.floats(0.5, 4), seed=seeds)
def test_weights_equal_repeats(kernel, X, h, seed):
    counts = np.random.default_rng(seed).integers(4, size=len(X)) + (np.arange(len(X)) == 0)
    weighted = MeanShift(bandwidth=h, kernel=kernel).fit(X, sample_weight=counts)
    repeated = MeanShift(bandwidth=h, kernel=kernel).fit(X.repeat(counts, axis=0))
    assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_)


@given(tables(max_rows=60, max_columns=3, ties=False), st.floats(0.01, 3))
def test_merging_keeps_the_heavier_of_close_points(X, radius):
    priority, kept = np.sin(np.arange(len(X))), []
    for i in np.argsort(-priority):
        if all(math.dist(X[i], X[j]) > radius for j in kept):
            kept.append(i)
    assert merge_within(X, priority, radius)[0].tolist() == sorted(kept)


def blobs_of_which_one_is_on_the_grid():
    X, y = make_blobs(200, 60, centers=4, cluster_std=0.05, random_state=0)
    X[y == 0] -= X[y == 0].mean(axis=0)
    return X, y


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("max_gathered", [np.inf, 150])
def test_rows_that_no_bin_reaches_get_seeds_of_their_own(kernel, max_gathered):
    X, y = blobs_of_which_one_is_on_the_grid()
    with mock.patch.object(ArrayBlocks, "max_gathered", max_gathered):
        model = MeanShift(bandwidth=1.5, kernel=kernel, bin_seeding=True).fit(X)
    assert_same_partition(model.labels_, y)


def test_bins_that_are_all_out_of_reach_get_seeds_where_rows_cannot_be_gathered():
    X, y = make_blobs(200, 60, centers=3, cluster_std=0.05, random_state=0)
    with mock.patch.object(ArrayBlocks, "max_gathered", 150):
        assert_same_partition(MeanShift(bandwidth=1.5, bin_seeding=True).fit_predict(X), y)


def test_a_stray_row_gets_a_seed_only_if_its_bin_is_full_enough():
    X, _ = blobs_of_which_one_is_on_the_grid()
    X = np.vstack([X, np.full(60, 30.7)])
    found = [MeanShift(bandwidth=1.5, bin_seeding=True, min_bin_freq=m).fit(X) for m in (1, 2)]
    assert [model.n_clusters_ for model in found] == [5, 4]


def test_too_many_pairs_are_refused_unless_rows_repeat_or_windows_are_narrow():
    X = np.random.default_rng(0).normal(size=(2000, 10))
    with mock.patch.object(fixed, "MAX_PAIRS", 10**6):
        assert MeanShift(bandwidth=9).fit(X[:20].repeat(100, axis=0)).n_clusters_ == 1
        line = np.linspace(0, 1, 2000)[:, None] ** 2
        assert MeanShift(bandwidth=1e-9).fit(line).n_clusters_ == 2000
        with pytest.raises(ValueError, match="limit"):
            MeanShift(bandwidth=4).fit(X)
