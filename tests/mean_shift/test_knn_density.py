"""Modes, basins, saddles and background on the neighbor graph."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.datasets import make_blobs, make_moons

from clustering._mean_shift.knn_density import (
    background_clusters,
    denoised,
    find_saddles,
    hill_climb,
)
from tests.mean_shift.support import graph_of


def test_a_mode_is_the_highest_of_its_basin_and_no_basin_crosses_empty_space():
    X, y = make_moons(500, noise=0.05, random_state=0)
    graph = graph_of(X)
    modes, basins = hill_climb(graph)
    assert 2 < len(modes) < 40
    assert (graph.log_density <= graph.log_density[modes[basins]]).all()
    assert_array_equal(y[modes[basins]], y)


def test_weights_make_modes_on_an_even_grid():
    X = np.mgrid[:21, :21].reshape(2, -1).T.astype(float)
    modes, _ = hill_climb(graph_of(X, np.exp(-((X - [14, 6]) ** 2).sum(axis=1) / 18)))
    assert_allclose(X[modes], [[14, 6]], atol=1)


def test_saddles_connect_all_basins_and_bridges_come_last_and_shortest_first():
    X, y = make_blobs(300, centers=[[0, 0], [100, 0], [30, 0]], random_state=0)
    graph = graph_of(X)
    modes, basins = hill_climb(graph)
    saddles = find_saddles(graph, modes, basins)
    touches = coo_array((np.ones(len(saddles.ends)), basins[saddles.ends].T), [len(modes)] * 2)
    assert connected_components(touches, directed=False)[0] == 1
    assert np.sort(y[saddles.ends[-2:]]).tolist() == [[0, 2], [1, 2]]
    assert not saddles.cut_sizes[y[modes][:, None] != y[modes]].any()


def test_edges_that_cross_empty_space_count_for_little():
    X = np.random.default_rng(0).normal(size=(400, 2))
    X[:6] += 30
    graph = graph_of(X)
    modes, basins = hill_climb(graph)
    is_far = modes < 6
    assert 0 < find_saddles(graph, modes, basins).cut_sizes[is_far][:, ~is_far].sum() < 0.1


def test_a_sparse_cluster_is_background_only_if_it_touches_a_dense_one():
    rng = np.random.default_rng(0)
    dense, sparse = rng.normal(0, 0.3, (400, 2)), rng.uniform(-8, 8, (100, 2))
    clusters = np.repeat([0, 1], [400, 100])
    around, afar = (graph_of(np.vstack([dense, sparse + x])) for x in (0, 50))
    assert background_clusters(around, clusters).tolist() == [False, True]
    assert not background_clusters(afar, clusters).any()


def test_denoising_leaves_fewer_edges_between_clusters_in_many_dimensions():
    X, y = make_blobs(600, centers=3 * np.eye(10)[:3], random_state=0)
    graph = graph_of(X)
    before, after = (np.mean(y[g.neighbors] != y[:, None]) for g in (graph, denoised(graph)))
    assert after < 0.9 * before


def test_a_thin_line_is_not_denoised_in_however_many_columns():
    rng = np.random.default_rng(0)
    graph = graph_of(rng.normal(rng.normal(size=(300, 1)) * np.arange(1, 9), 0.01))
    assert graph.dimension == 8
    assert graph.intrinsic_dimension < 1.5
    assert denoised(graph) is graph
