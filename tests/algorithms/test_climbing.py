import math

import numpy as np
import pytest
import sklearn.cluster
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs

from clustering import MeanShift
from clustering._algorithms.mean_shift.climb import absorb
from clustering._algorithms.mean_shift.kernels import Density, Flat, Gaussian, Weighted
from clustering._algorithms.mean_shift.summary import as_evidence, summarize
from clustering._algorithms.mean_shift.windows import Windows
from tests import oracles
from tests.support import degenerate, seeds, tables

KERNELS = {"flat": Flat, "weighted": Weighted, "gaussian": Gaussian}


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("d", "h"), [(1, 0.05), (2, 0.4), (2, 2.5), (7, 2.5)])
def test_pruned_windows_equal_a_sum_over_every_row(kernel, d, h):
    rng = np.random.default_rng(0)
    X, weights, points = rng.normal(size=(700, d)), rng.random(700), rng.normal(size=(120, d))
    table = np.vectorize(oracles.kernel_weight, [float])(kernel, cdist(points, X), h) * weights
    totals = Windows(X, weights, np.zeros(d)).totals(KERNELS[kernel](h), points)
    assert_allclose(totals, np.c_[table.sum(axis=1), table @ X], atol=1e-8)


@pytest.mark.parametrize("kernel", KERNELS)
@given(X=tables(max_rows=40, max_columns=4, ties=False), h=st.floats(0.5, 4))
def test_one_seed_ends_where_the_plain_loop_does(kernel, X, h):
    model = MeanShift(bandwidth=h, kernel=kernel, seeds=X[:1] + 0.01).fit(X)
    assert_allclose(model.cluster_centers_[0], oracles.climb(X, X[0] + 0.01, kernel, h), atol=1e-9)


@pytest.mark.parametrize(("kernel", "h"), [("flat", 1.5), ("weighted", 3), ("gaussian", 0.8)])
def test_all_seeds_find_the_plain_loops_modes(kernel, h):
    X, _ = make_blobs(90, centers=5, cluster_std=0.5, random_state=3)
    ends = np.array([oracles.climb(X, row, kernel, h) for row in X])
    model = MeanShift(bandwidth=h, kernel=kernel).fit(X)
    apart = cdist(ends, model.cluster_centers_)
    assert apart.min(axis=0).max() < 0.01 * h
    assert apart.min(axis=1).max() < 0.25 * h
    assert_array_equal(model.labels_, oracles.nearest(X, model.cluster_centers_))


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


def test_a_summary_keeps_the_weight_the_mean_and_a_lone_row():
    X = np.vstack([np.random.default_rng(0).normal(size=(3000, 3)), [50, 0, 0]])
    points, weights = summarize(X, np.ones(len(X)), 100)
    assert (len(points), weights.sum(), points[:, 0].max()) == (100, 3001, 50)
    assert_allclose(np.average(points, 0, weights), X.mean(axis=0))


def test_counts_are_observations_and_other_weights_count_for_their_effective_size():
    assert_allclose(as_evidence(np.array([1.0, 5, 2])), [1, 5, 2])
    assert_allclose(as_evidence(np.array([0.25, 0.25])), [1, 1])
    assert as_evidence(np.array([0.2, 0.3])).sum() == pytest.approx(0.25 / 0.13)


def test_the_ring_weights_follow_the_slope_of_the_density():
    u = np.linspace(0.05, 0.95, 19)
    slope = (Density(1).at(u + 1e-6) - Density(1).at(u - 1e-6)) / 2e-6
    assert_allclose(-slope / u, 12 * Weighted(1, 10**6).at(u.copy()) / 1e12, rtol=1e-3)
