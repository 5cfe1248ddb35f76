"""The steps of the adaptive kernel, one at a time."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs, make_moons

from clustering._algorithms.mean_shift.background import find_thin
from clustering._algorithms.mean_shift.basins import Graph, climb_to_peaks
from clustering._algorithms.mean_shift.borders import find_borders
from clustering._algorithms.mean_shift.floors import settle_borders
from clustering._algorithms.mean_shift.landmarks import cluster_peaks, condensed, straightened
from clustering._algorithms.mean_shift.merging import merge_basins, needed_evidence
from clustering._algorithms.mean_shift.repeats import as_counts
from clustering._algorithms.mean_shift.sections import BIN_CENTERS, cross_section
from clustering._algorithms.mean_shift.summary import cut_into_cells, means_by_label
from clustering._algorithms.mean_shift.valleys import deepest_dip, find_valley
from clustering._core.dense_rows import DenseRows
from clustering._core.labeling import Landmarks
from clustering._core.types import silent
from tests.support import assert_same_partition


def graph_of(X, weights=None):
    weights = np.ones(len(X)) if weights is None else weights
    return Graph.of(X, weights, weights)


def valley_between(X, is_second, links=1e3):
    sides = np.flatnonzero(~is_second), np.flatnonzero(is_second)
    apart = cdist(X[sides[0]], X[sides[1]])
    one, other = np.unravel_index(apart.argmin(), apart.shape)
    return find_valley(graph_of(X), sides, np.array([sides[0][one], sides[1][other]]), links)


def two_gaussians(n, apart, d=2):
    X = np.random.default_rng(0).normal(size=(2 * n, d))
    X[n:, 0] += apart
    return X


def test_a_peak_is_the_highest_of_its_basin_and_no_basin_crosses_a_gap():
    X, y = make_moons(500, noise=0.05, random_state=0)
    graph = graph_of(X)
    peaks, basins = climb_to_peaks(graph)
    assert 2 < len(peaks) < 40
    assert (graph.heights <= graph.heights[peaks[basins]]).all()
    assert_array_equal(y[peaks[basins]], y)


def test_weights_make_peaks_on_an_even_grid():
    X = np.mgrid[:21, :21].reshape(2, -1).T.astype(float)
    peaks, _ = climb_to_peaks(graph_of(X, np.exp(-((X - [14, 6]) ** 2).sum(axis=1) / 18)))
    assert_allclose(X[peaks], [[14, 6]], atol=1)


def test_passes_connect_all_basins_and_bridges_come_last_and_shortest_first():
    X, y = make_blobs(300, centers=[[0, 0], [100, 0], [30, 0]], random_state=0)
    graph = graph_of(X)
    peaks, basins = climb_to_peaks(graph)
    borders = find_borders(graph, peaks, basins)
    touches = coo_array((np.ones(len(borders.passes)), basins[borders.passes].T), [len(peaks)] * 2)
    assert connected_components(touches, directed=False)[0] == 1
    assert np.sort(y[borders.passes[-2:]]).tolist() == [[0, 2], [1, 2]]
    assert not borders.links[y[peaks][:, None] != y[peaks]].any()


def test_a_dip_needs_a_rise_on_both_sides_and_grows_with_the_root_of_the_count():
    def dip(counts, least_smoothing=0):
        return deepest_dip(np.array([counts] * 2), np.array([counts] * 2), least_smoothing)

    notch = np.where(abs(BIN_CENTERS - 0.5) < 0.2, 2.0, 10)
    assert dip(4 * notch) == pytest.approx(2 * dip(notch), rel=1e-3)
    assert dip(notch) > 3
    assert dip(notch, least_smoothing=0.5) == 0
    assert dip(np.where(BIN_CENTERS < 0.5, 100.0, 1)) <= 0
    assert dip(1e9 + 1e6 * notch) <= 0  # A ripple, however sure.


@pytest.mark.parametrize("d", [1, 2, 10])
def test_two_gaussians_have_a_valley_and_two_halves_of_one_have_none(d):
    for apart, is_real in (4, True), (0, False):
        X = two_gaussians(400, apart, d)
        evidence = valley_between(X, X[:, 0] > apart / 2).evidence
        assert (evidence > needed_evidence(len(X))) == is_real


def test_the_halves_of_a_ring_have_no_valley_though_its_shadow_has():
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 2 * np.pi, 3000)
    X = np.c_[np.cos(angles), np.sin(angles)] + rng.normal(0, 0.05, (3000, 2))
    assert valley_between(X, X[:, 0] > 0).evidence < needed_evidence(3000)


def test_a_section_finds_the_way_between_staggered_bands():
    X = two_gaussians(300, 4.5) * [1, 15]
    X[300:, 1] += 15
    positions = cross_section(X, np.ones(600), 300, 300).positions
    assert np.mean((positions > 0.5) == (np.arange(600) >= 300)) > 0.97


def test_the_narrow_tube_is_as_wide_as_a_bending_ridge_and_not_as_its_bend():
    angles = np.outer([1, -1], np.linspace(0.001, 2, 1500)).ravel()
    radii = np.random.default_rng(0).normal(1, 0.02, 3000)
    X = radii[:, None] * np.c_[np.cos(angles), np.sin(angles)]
    pulls = cross_section(X, np.ones(3000), 1500, 1500).pulls[0]
    assert pulls[abs(angles) > 0.6].max() < 0.1


def test_the_gaps_between_rounded_values_are_no_valley():
    X = np.arange(6.0)[:, None]
    sides, ends = (np.arange(3), np.arange(3, 6)), np.array([2, 3])
    assert find_valley(graph_of(X, np.full(6, 500.0)), sides, ends, 1e9).evidence < 1


def test_links_that_reach_across_a_gap_count_for_little():
    X = np.random.default_rng(0).normal(size=(400, 2))
    X[:6] += 30
    graph = graph_of(X)
    peaks, basins = climb_to_peaks(graph)
    is_far = peaks < 6
    assert 0 < find_borders(graph, peaks, basins).links[is_far][:, ~is_far].sum() < 0.1


def test_a_sparse_cluster_is_background_only_if_it_leans_on_a_dense_one():
    rng = np.random.default_rng(0)
    dense, sparse = rng.normal(0, 0.3, (400, 2)), rng.uniform(-8, 8, (100, 2))
    clusters = np.repeat([0, 1], [400, 100])
    around, afar = (graph_of(np.vstack([dense, sparse + x])) for x in (0, 50))
    assert find_thin(around, clusters)[400:].all()
    assert not find_thin(afar, clusters)[400:].any()


def test_an_empty_border_adds_evidence():
    X = two_gaussians(100, 4)
    linked, cut_off = (valley_between(X, X[:, 0] > 2, links).evidence for links in (1e3, 0))
    assert cut_off > linked + 1


def test_a_border_on_a_slope_moves_to_the_floor():
    X = two_gaussians(600, 4.5)
    basins = (X[:, 0] > 1.6).astype(int)
    settled = settle_borders(graph_of(X), basins, np.arange(2), [valley_between(X, basins > 0)])
    right = X[:, 0] > 2.25
    assert np.count_nonzero(settled != right) < np.count_nonzero(basins != right) / 2


def test_a_finer_level_parts_the_likeliest_pair_and_a_coarser_one_joins_the_nearest():
    X, y = make_blobs(
        [60, 60, 150, 150], centers=[[0, 0], [3.6, 0], [0, 20], [0, 60]], random_state=1
    )
    graph = graph_of(X)
    peaks, basins = climb_to_peaks(graph)
    merged = merge_basins(graph, basins, find_borders(graph, peaks, basins), silent)
    assert_same_partition(merged.clusters(3), np.maximum(y, 1))
    assert_same_partition(merged.clusters(2), y == 3)
    finer = merged.clusters(4)
    assert np.bincount(finer[y == 0]).argmax() != np.bincount(finer[y == 1]).argmax()


def test_a_center_is_the_peak_of_its_own_cluster_and_not_the_mean():
    X = np.random.default_rng(0).exponential(size=(4000, 1))
    X[2000:] += 50
    peaks, _, converged = cluster_peaks(X, np.ones(4000), np.arange(2).repeat(2000), 300)
    assert converged
    assert (peaks[:, 0] - [0, 50] < 0.8).all()  # The means are 1 above the edges.


def test_borders_are_straightened_between_round_clusters_only():
    X = two_gaussians(500, 4)
    ragged = (X[:, 0] > 2 + 0.7 * np.sin(4 * X[:, 1])).astype(int)
    assert len(straightened(Landmarks(X, ragged), graph_of(X)).points) == 2
    X, y = make_blobs(1000, centers=[[0, 0], [7, 0]], cluster_std=[2, 0.3], random_state=0)
    assert len(straightened(Landmarks(X, y), graph_of(X)).points) == 1000


def test_few_landmarks_label_them_all():
    X, y = make_moons(2000, noise=0.1, random_state=0)
    few = condensed(Landmarks(X, y))
    assert len(few.points) < 100
    assert_array_equal(few.label(DenseRows(X)), y)


def test_cells_keep_the_weight_the_mean_and_a_lone_row():
    X = np.vstack([np.random.default_rng(0).normal(size=(3000, 3)), [50, 0, 0]])
    ones = np.ones(len(X))
    points, weights = means_by_label(X, ones, cut_into_cells(X, ones, 100))
    assert (len(points), weights.sum(), points[:, 0].max()) == (100, 3001, 50)
    assert_allclose(np.average(points, 0, weights), X.mean(axis=0))


def test_rounded_rows_count_in_full_and_other_points_once_unless_they_are_very_heavy():
    assert_allclose(as_counts(np.array([1.0, 5, 2]), is_lattice=True), [[1, 5, 2]] * 2)
    for weights in np.tile([1.0, 3], 100), np.tile([0.1, 0.3], 100):
        counts, variances = as_counts(weights, is_lattice=False)
        assert_allclose([counts[:2], variances[:2]], [[0.5, 1.5], [0.25, 2.25]])
    counts, variances = as_counts(np.append(np.ones(750), 250), is_lattice=False)
    assert_allclose((counts**2 / variances)[[0, -1]], [1, 25])


def test_a_dip_pools_both_falls_and_two_smoothings():
    def dip(before, after, least_smoothing=0):
        counts = np.select([BIN_CENTERS < 0.4, BIN_CENTERS > 0.6], [before, after], 10.0)
        return deepest_dip(np.array([counts] * 2), np.array([counts] * 2), least_smoothing)

    assert dip(40, 80) > 1.05 * dip(40, 40)
    assert dip(40, 8000) < 1.6 * dip(40, 40)
    # Without the finest smoothing, the coarsest one, which hardly sees the notch, has a say.
    assert 0 < dip(40, 40, least_smoothing=0.1) < 0.75 * dip(40, 40)


def test_counts_of_evenly_spaced_rows_vary_less():
    grid = np.mgrid[:20, :20].reshape(2, -1).T.astype(float)
    assert graph_of(grid).dispersion < 0.4
    assert graph_of(np.random.default_rng(0).random((400, 2))).dispersion == 1
