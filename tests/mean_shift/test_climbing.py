import math
from unittest import mock

import numpy as np
import pytest
import sklearn.cluster
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs

from clustering import MeanShift
from clustering._core.blocks import ArrayBlocks
from clustering._mean_shift import fixed as fixed
from clustering._mean_shift import textbook as textbook
from clustering._mean_shift.fixed import Windows, absorb
from clustering._mean_shift.kernels import Flat, Gaussian, Weighted
from tests.support import assert_same_partition, degenerate, seeds, tables

KERNELS = {"flat": Flat, "weighted": Weighted, "gaussian": Gaussian}


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("d", "h"), [(1, 0.05), (2, 0.4), (2, 2.5), (7, 2.5)])
def test_pruned_windows_equal_a_sum_over_every_row(kernel, d, h):
    rng = np.random.default_rng(0)
    X, weights, points = rng.normal(size=(700, d)), rng.random(700), rng.normal(size=(120, d))
    table = textbook.pulls(cdist(points, X), kernel, h) * weights
    totals = Windows(X, weights, np.zeros(d)).totals(KERNELS[kernel](h), points)
    assert_allclose(totals, np.c_[table.sum(axis=1), table @ X], atol=1e-8)


@pytest.mark.parametrize("kernel", KERNELS)
@given(X=tables(max_rows=40, max_columns=4, ties=False), h=st.floats(0.5, 4))
def test_one_seed_ends_where_the_plain_loop_does(kernel, X, h):
    model = MeanShift(bandwidth=h, kernel=kernel, seeds=X[:1] + 0.01).fit(X)
    end, _ = textbook.climb(X, X[0] + 0.01, kernel, h)
    assert_allclose(model.cluster_centers_[0], end, atol=1e-9)


@pytest.mark.parametrize(("kernel", "h"), [("flat", 1.5), ("weighted", 3), ("gaussian", 0.8)])
def test_all_seeds_find_the_plain_loops_modes(kernel, h):
    X, _ = make_blobs(90, centers=5, cluster_std=0.5, random_state=3)
    labels, peaks = textbook.mean_shift(X, kernel, h, KERNELS[kernel](h).resolution)
    model = MeanShift(bandwidth=h, kernel=kernel).fit(X)
    assert_same_partition(model.labels_, labels)
    assert cdist(peaks, model.cluster_centers_).min(axis=1).max() < 0.01 * h


@pytest.mark.parametrize("bin_seeding", [False, True])
@pytest.mark.parametrize(("d", "h"), [(1, 0.4), (2, 0.9), (2, 2.0), (6, 3.0)])
def test_the_flat_kernel_gives_scikit_learns_result(bin_seeding, d, h):
    X, _ = make_blobs(330, d, centers=6, random_state=d)
    settings = {"bandwidth": h, "bin_seeding": bin_seeding, "min_bin_freq": 2, "cluster_all": d > 1}
    ours, theirs = MeanShift(**settings).fit(X), sklearn.cluster.MeanShift(**settings).fit(X)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-9)
    assert_array_equal(ours.labels_, theirs.labels_)
    assert ours.n_iter_ == theirs.n_iter_


def test_a_flat_window_includes_its_rim():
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
    assert absorb(X, priority, radius)[0].tolist() == sorted(kept)


@pytest.mark.parametrize(("d", "h"), [(2, 0.5), (10, 4)])
def test_the_cost_of_a_step_is_foreseen_within_a_small_factor(d, h):
    X, _ = make_blobs(6000, d, centers=10, random_state=0)
    counted = []

    class Counting(Flat):
        def between(self, seeds, rows):
            counted.append(len(seeds) * len(rows))
            return super().between(seeds, rows)

    windows = Windows(X, np.ones(len(X)), np.zeros(d))
    windows.totals(Counting(h), X)
    assert 2 / 3 < windows.cost(Flat(h), X) / sum(counted) < 3 / 2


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


def test_too_many_pairs_are_refused_before_any_step_unless_rows_repeat():
    X = np.random.default_rng(0).normal(size=(2000, 10))
    with mock.patch.object(fixed, "MAX_PAIRS", 10**5):
        assert MeanShift(bandwidth=9).fit(X[:20].repeat(100, axis=0)).n_clusters_ == 1
        with mock.patch.object(fixed, "climb", None), pytest.raises(ValueError, match="limit"):
            MeanShift(bandwidth=4).fit(X)
