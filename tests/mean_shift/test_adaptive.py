"""The centers and prototypes of a level."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_moons

from clustering._core.model import Projection
from clustering._core.rows import DenseRows
from clustering._mean_shift.adaptive import border_prototypes, cluster_modes
from tests.mean_shift.support import graph_of, two_gaussians


def test_a_center_is_the_mode_of_its_own_cluster_and_not_the_mean():
    X = np.random.default_rng(0).exponential(size=(4000, 1))
    X[2000:] += 50
    modes, _, converged = cluster_modes(X, np.ones(4000), np.arange(2).repeat(2000), 300)
    assert converged
    assert_allclose(modes[:, 0], [0.4, 50.4], atol=0.4)  # The means are 1 above the edges.


def test_a_ragged_border_between_round_clusters_becomes_straight():
    X = two_gaussians(500, 4)
    ragged = (X[:, 0] > 2 + 0.7 * np.sin(4 * X[:, 1])).astype(int)
    assert len(border_prototypes(graph_of(X), ragged, Projection()).points) == 2


def test_few_prototypes_follow_a_border_that_bends():
    X, y = make_moons(2000, noise=0.07, random_state=0)
    prototypes = border_prototypes(graph_of(X), y, Projection())
    assert len(prototypes.points) < 50
    assert_array_equal(prototypes.label(DenseRows(X)), y)
