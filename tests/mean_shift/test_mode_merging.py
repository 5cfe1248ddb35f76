"""The valley test, and the levels that merging gives."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs

from clustering._core.types import no_progress
from clustering._mean_shift.knn_density import find_saddles, hill_climb
from clustering._mean_shift.mode_merging import (
    BIN_CENTERS,
    CRITICAL_VALUE,
    SELECTION_BIAS,
    LocalTest,
    fit_valley_axis,
    histogram_test,
    local_tests,
    merge_modes,
    multiscale_statistic,
    null_variances,
    spacing_test,
)
from tests.mean_shift.support import graph_of, two_gaussians
from tests.support import assert_same_partition


def statistic_of(X, is_second, cut_size=1e3):
    sides = np.flatnonzero(~is_second), np.flatnonzero(is_second)
    apart = cdist(X[sides[0]], X[sides[1]])
    one, other = np.unravel_index(apart.argmin(), apart.shape)
    ends = np.array([sides[0][one], sides[1][other]])
    tests = local_tests(graph_of(X), np.ones(len(X)), sides, ends, cut_size)
    return multiscale_statistic(tests, len(X))


def test_the_statistic_asks_more_of_a_test_that_sees_less_of_the_table():
    whole, tenth = LocalTest(2, 1000), LocalTest(2, 100)
    assert multiscale_statistic([tenth, whole], 1000) == pytest.approx(2 - np.sqrt(2))
    assert multiscale_statistic([tenth], 1000) == pytest.approx(2 - np.sqrt(2 + 2 * np.log(10)))


def test_no_test_is_read_after_a_significant_one():
    tests = iter([LocalTest(9, 10), LocalTest(99, 10)])
    assert CRITICAL_VALUE < multiscale_statistic(tests, 10) < 9
    assert next(tests).z == 99


def test_an_empty_interval_is_as_unlikely_as_even_rows_would_miss_it():
    def z(positions, cell_width=0):
        return spacing_test(positions, np.ones(10), (slice(5), slice(5, 10)), cell_width).z

    side = np.linspace(0, 1, 5)
    assert z(np.r_[side, side + 4]) == pytest.approx(np.sqrt(-2 * np.log((1 / 4) ** 5)))
    assert z(np.r_[side, side + 0.9]) == z(np.r_[side, side + 4], cell_width=3) == 0


def test_an_axis_does_not_separate_noise_just_because_it_was_fitted_to_it():
    rng = np.random.default_rng(0)
    shares = []
    for _ in range(30):
        positions = fit_valley_axis(rng.normal(size=(32, 14)), np.ones(32), 16, 16).positions
        shares.append(np.mean((positions > 0.5) == (np.arange(32) >= 16)))
    assert np.mean(shares) < 0.6


def test_a_dip_needs_a_rise_on_both_sides_and_grows_with_the_root_of_the_count():
    def dip(counts, cell_width=0):
        return histogram_test(BIN_CENTERS, counts, counts, cell_width).z + SELECTION_BIAS

    notch = np.where(abs(BIN_CENTERS - 0.5) < 0.2, 2.0, 10)
    assert dip(4 * notch) == pytest.approx(2 * dip(notch), rel=1e-3)
    assert dip(notch) > 3
    assert dip(notch, cell_width=1) < 1
    assert dip(np.where(BIN_CENTERS < 0.5, 100.0, 1)) <= 0
    assert dip(1e9 + 1e6 * notch) <= 0  # A ripple, however sure.


@pytest.mark.parametrize("d", [1, 2, 10])
def test_two_gaussians_have_a_valley_and_two_halves_of_one_have_none(d):
    for apart, is_real in (4, True), (0, False):
        X = two_gaussians(400, apart, d)
        assert (statistic_of(X, X[:, 0] > apart / 2) > CRITICAL_VALUE) == is_real


def test_the_halves_of_a_ring_have_no_valley_though_its_projection_has():
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 2 * np.pi, 3000)
    X = np.c_[np.cos(angles), np.sin(angles)] + rng.normal(0, 0.05, (3000, 2))
    assert statistic_of(X, X[:, 0] > 0) < CRITICAL_VALUE


def test_the_valley_axis_separates_staggered_bands():
    X = two_gaussians(300, 4.5) * [1, 15]
    X[300:, 1] += 15
    positions = fit_valley_axis(X, np.ones(len(X)), 300, 300).positions
    assert np.mean((positions > 0.5) == (np.arange(600) >= 300)) > 0.97


def test_the_transverse_sigma_follows_the_width_of_a_ridge_and_not_its_bend():
    angles = np.outer([1, -1], np.linspace(0.001, 2, 1500)).ravel()
    radii = np.random.default_rng(0).normal(1, 0.02, 3000)
    X = radii[:, None] * np.c_[np.cos(angles), np.sin(angles)]
    closeness = fit_valley_axis(X, np.ones(len(X)), 1500, 1500).closeness
    assert np.median(closeness[abs(angles) < 0.1]) > 0.9
    assert closeness[abs(angles) > 0.6].max() < 0.1


@pytest.mark.parametrize("d", [1, 2])
def test_a_border_that_no_edge_crosses_is_a_valley_but_not_in_one_column(d):
    X = two_gaussians(100, 0, d)
    linked, cut_off = (statistic_of(X, X[:, 0] > 0, cut_size) for cut_size in (1e3, 0))
    assert linked < CRITICAL_VALUE
    assert (cut_off > CRITICAL_VALUE) == (d > 1)


def test_a_finer_level_splits_the_likeliest_pair_and_a_coarser_one_merges_the_nearest():
    X, y = make_blobs(
        [60, 60, 150, 150], centers=[[0, 0], [3.6, 0], [0, 20], [0, 60]], random_state=1
    )
    graph = graph_of(X)
    modes, basins = hill_climb(graph)
    dendrogram = merge_modes(graph, basins, find_saddles(graph, modes, basins), no_progress)
    assert_same_partition(dendrogram.cut(3), np.maximum(y, 1))
    assert_same_partition(dendrogram.cut(2), y == 3)
    for count in range(1, modes.size):  # Each level merges two clusters of the next.
        pairs = set(zip(dendrogram.cut(count), dendrogram.cut(count + 1), strict=True))
        assert len(pairs) == count + 1
    finer = dendrogram.cut(4)
    assert np.bincount(finer[y == 0]).argmax() != np.bincount(finer[y == 1]).argmax()


def test_counts_of_evenly_spaced_rows_vary_less():
    grid = np.mgrid[:20, :20].reshape(2, -1).T.astype(float)
    assert null_variances(graph_of(grid)).max() < 0.4
    assert null_variances(graph_of(np.random.default_rng(0).random((400, 2)))).min() == 1
