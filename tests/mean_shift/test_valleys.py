"""The steps of the adaptive kernel, one at a time."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs, make_moons

from clustering._core.model import Projection
from clustering._core.rows import DenseRows
from clustering._core.types import no_progress
from clustering._mean_shift.adaptive import along_borders, cluster_peaks, find_thin
from clustering._mean_shift.knn_density import Graph, climb_to_peaks
from clustering._mean_shift.mode_merging import (
    BINS,
    chance_variances,
    cross_section,
    deepest_dip,
    evidence_between,
    find_borders,
    merge_basins,
    needed_evidence,
)
from clustering._mean_shift.summary import (
    Leaves,
    count_observations,
    distinct,
    halved,
    spread_over_steps,
    telling_columns,
)
from tests.support import assert_same_partition


def graph_of(X, weights=None):
    ones = np.ones(len(X))
    return Graph.of(X, ones if weights is None else weights, ones, 0 * ones)


def evidence_of(X, is_second, links=1e3):
    sides = np.flatnonzero(~is_second), np.flatnonzero(is_second)
    apart = cdist(X[sides[0]], X[sides[1]])
    one, other = np.unravel_index(apart.argmin(), apart.shape)
    ends = np.array([sides[0][one], sides[1][other]])
    return evidence_between(graph_of(X), np.ones(len(X)), sides, ends, links)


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
    def dip(counts, grain=0):
        return deepest_dip(BINS, counts, counts, grain)

    notch = np.where(abs(BINS - 0.5) < 0.2, 2.0, 10)
    assert dip(4 * notch) == pytest.approx(2 * dip(notch), rel=1e-3)
    assert dip(notch) > 3
    assert dip(notch, grain=1) < 1
    assert dip(np.where(BINS < 0.5, 100.0, 1)) <= 0
    assert dip(1e9 + 1e6 * notch) <= 0  # A ripple, however sure.


@pytest.mark.parametrize("d", [1, 2, 10])
def test_two_gaussians_have_a_valley_and_two_halves_of_one_have_none(d):
    for apart, is_real in (4, True), (0, False):
        X = two_gaussians(400, apart, d)
        evidence = evidence_of(X, X[:, 0] > apart / 2)
        assert (evidence > needed_evidence(len(X))) == is_real


def test_the_halves_of_a_ring_have_no_valley_though_its_shadow_has():
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 2 * np.pi, 3000)
    X = np.c_[np.cos(angles), np.sin(angles)] + rng.normal(0, 0.05, (3000, 2))
    assert evidence_of(X, X[:, 0] > 0) < needed_evidence(3000)


def test_a_section_finds_the_way_between_staggered_bands():
    X = two_gaussians(300, 4.5) * [1, 15]
    X[300:, 1] += 15
    positions = cross_section(X, np.ones(len(X)), 300, 300).positions
    assert np.mean((positions > 0.5) == (np.arange(600) >= 300)) > 0.97


def test_the_tube_is_as_wide_as_a_bending_ridge_and_not_as_its_bend():
    angles = np.outer([1, -1], np.linspace(0.001, 2, 1500)).ravel()
    radii = np.random.default_rng(0).normal(1, 0.02, 3000)
    X = radii[:, None] * np.c_[np.cos(angles), np.sin(angles)]
    pulls = cross_section(X, np.ones(len(X)), 1500, 1500).pulls
    assert pulls[abs(angles) > 0.6].max() < 0.1


def test_each_row_on_a_grid_gets_a_place_of_its_own_within_its_step():
    points, weights = np.arange(0.0, 80, 10)[:, None], np.arange(100.0, 900, 100)
    spread, ones = spread_over_steps(points, weights, most_rows=10**6)
    assert (ones == 1).all()
    assert_array_equal(np.histogram(spread, np.arange(-5, 80, 10))[0], weights)
    assert np.diff(np.sort(spread[:, 0])).max() < 1
    fewer, heavier = spread_over_steps(points, weights, most_rows=360)
    assert (len(fewer), heavier.sum()) == (pytest.approx(360, abs=8), pytest.approx(3600))


def test_only_categories_that_go_with_another_column_are_kept():
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 500))
    dummies = np.eye(3)[rng.integers(3, size=500)]
    X = np.c_[x, noise, abs(x) > 1, rng.integers(5, size=500), dummies]
    assert telling_columns(X, np.ones(500)).tolist() == [0, 1, 2]
    assert telling_columns(X[:, 3:], np.ones(500)).tolist() == [0, 1, 2, 3]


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
    linked, cut_off = (evidence_of(X, X[:, 0] > 2, links) for links in (1e3, 0))
    assert cut_off > linked + 1


def test_a_finer_level_parts_the_likeliest_pair_and_a_coarser_one_joins_the_nearest():
    X, y = make_blobs(
        [60, 60, 150, 150], centers=[[0, 0], [3.6, 0], [0, 20], [0, 60]], random_state=1
    )
    graph = graph_of(X)
    peaks, basins = climb_to_peaks(graph)
    merged = merge_basins(graph, basins, find_borders(graph, peaks, basins), no_progress)
    assert_same_partition(merged.clusters(3), np.maximum(y, 1))
    assert_same_partition(merged.clusters(2), y == 3)
    for count in range(1, peaks.size):  # Each level joins two clusters of the next.
        pairs = set(zip(merged.clusters(count), merged.clusters(count + 1), strict=True))
        assert len(pairs) == count + 1
    finer = merged.clusters(4)
    assert np.bincount(finer[y == 0]).argmax() != np.bincount(finer[y == 1]).argmax()


def test_a_center_is_the_peak_of_its_own_cluster_and_not_the_mean():
    X = np.random.default_rng(0).exponential(size=(4000, 1))
    X[2000:] += 50
    peaks, _, converged = cluster_peaks(X, np.ones(4000), np.arange(2).repeat(2000), 300)
    assert converged
    assert (peaks[:, 0] - [0, 50] < 0.8).all()  # The means are 1 above the edges.


def test_a_ragged_border_between_round_clusters_becomes_straight():
    X = two_gaussians(500, 4)
    ragged = (X[:, 0] > 2 + 0.7 * np.sin(4 * X[:, 1])).astype(int)
    assert len(along_borders(graph_of(X), ragged, Projection()).points) == 2


def test_few_landmarks_follow_a_border_that_bends():
    X, y = make_moons(2000, noise=0.07, random_state=0)
    landmarks = along_borders(graph_of(X), y, Projection())
    assert len(landmarks.points) < 50
    assert_array_equal(landmarks.label(DenseRows(X)), y)


def test_a_cell_is_halved_across_its_widest_column():
    X = np.random.default_rng(0).normal(size=(200, 2)) * [1, 9]
    cells = halved(X, np.arange(2).repeat(100), np.array([False, True]))
    assert_same_partition(cells, np.r_[[2] * 100, X[100:, 1] > np.median(X[100:, 1])])


def test_leaves_are_small_and_a_lone_row_has_its_own():
    X = np.vstack([np.random.default_rng(0).normal(size=(3000, 3)), [50, 0, 0]])
    cells = Leaves.of(X, 20).cells
    assert (np.bincount(cells).max(), np.bincount(cells)[cells[-1]]) == (20, 1)


def test_distinct_points_are_numpys():
    X = np.random.default_rng(0).integers(4, size=(100, 3)).astype(float)
    expected = np.unique(X, axis=0, return_counts=True)
    for ours, theirs in zip(distinct(X, np.ones(100)), expected, strict=True):
        assert_array_equal(ours, theirs)


def test_copies_are_one_observation_unless_they_are_very_heavy_or_stand_apart():
    X = np.random.default_rng(0).random((400, 2))
    X[-1] = 9
    weights = np.r_[np.full(397, 2.0), 6, 180, 20]
    assert_allclose(count_observations(X, weights, np.ones(400))[-4:], [1, 1, 6, 100])


def test_counts_of_evenly_spaced_rows_vary_less():
    grid = np.mgrid[:20, :20].reshape(2, -1).T.astype(float)
    assert chance_variances(graph_of(grid)).max() < 0.4
    assert chance_variances(graph_of(np.random.default_rng(0).random((400, 2)))).min() == 1
