"""The tuned code against the textbook forms."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score

from clustering import MeanShift
from clustering._mean_shift import textbook
from clustering._mean_shift.kernels import make_kernel
from clustering._mean_shift.knn_density import hill_climb
from tests.mean_shift.support import KERNELS, graph_of
from tests.support import assert_same_partition, tables


@pytest.mark.parametrize("kernel", KERNELS)
@given(X=tables(max_rows=40, max_columns=4, ties=False), h=st.floats(0.5, 4))
def test_one_seed_ends_where_the_plain_loop_does(kernel, X, h):
    model = MeanShift(bandwidth=h, kernel=kernel, seeds=X[:1] + 0.01).fit(X)
    end, _ = textbook.climb(X, X[0] + 0.01, kernel, h)
    assert_allclose(model.cluster_centers_[0], end, atol=1e-9)


@pytest.mark.parametrize(("kernel", "h"), [("flat", 1.5), ("weighted", 3), ("gaussian", 0.8)])
def test_all_seeds_find_the_plain_loops_modes(kernel, h):
    X, _ = make_blobs(90, centers=5, cluster_std=0.5, random_state=3)
    labels, modes = textbook.mean_shift(X, kernel, h, make_kernel(kernel, h, 100).mode_radius)
    model = MeanShift(bandwidth=h, kernel=kernel).fit(X)
    assert_same_partition(model.labels_, labels)
    assert cdist(modes, model.cluster_centers_).min(axis=1).max() < 0.01 * h


SHAPES = {
    "blobs": (partial(make_blobs, centers=[[0, 0], [12, 0], [0, 12], [15, 15]]), 4),
    "moons": (partial(make_moons, noise=0.06), 2),
    "rings": (partial(make_circles, noise=0.05, factor=0.5), 2),
    "one Gaussian": (partial(make_blobs, centers=1), 1),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("n", "d"), [(40, 2), (300, 1), (300, 3), (900, 2)])
def test_the_densities_and_basins_are_the_textbooks(n, d, seed):
    X = np.random.default_rng(seed).standard_t(3, (n, d))  # Outliers have no mutual neighbors.
    graph = graph_of(X)
    neighbors, log_density = textbook.knn_density(X, k=graph.neighbors.shape[1])
    assert_array_equal(graph.neighbors, neighbors)
    assert_allclose(d * graph.log_density, log_density, atol=1e-12)
    modes, basins = hill_climb(graph)
    assert_array_equal(modes[basins], textbook.hill_climb(X, neighbors, log_density))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("shape", SHAPES)
def test_the_default_finds_the_textbooks_clusters(shape, seed):
    make, n_clusters = SHAPES[shape]
    X, _ = make(800, random_state=seed)
    labels = textbook.adaptive_mean_shift(X)
    assert labels.max() + 1 == n_clusters
    assert_same_partition(MeanShift().fit_predict(X), labels)


@pytest.mark.parametrize("seed", range(5))
def test_blobs_that_touch_are_the_textbooks_but_for_rows_in_the_valleys(seed):
    X, _ = make_blobs(800, centers=[[0, 0], [5, 0], [2.5, 4.5]], random_state=seed)
    labels, model = textbook.adaptive_mean_shift(X), MeanShift().fit(X)
    assert labels.max() + 1 == model.n_clusters_ == 3
    assert adjusted_rand_score(labels, model.labels_) > 0.95
