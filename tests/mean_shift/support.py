"""What the tests of mean shift share."""

import numpy as np

from clustering._mean_shift.knn_density import knn_graph

KERNELS = ["flat", "weighted", "gaussian"]


def graph_of(X, weights=None):
    ones = np.ones(len(X))
    return knn_graph(X, ones if weights is None else weights, ones, 0 * ones)


def two_gaussians(n, apart, d=2):
    X = np.random.default_rng(0).normal(size=(2 * n, d))
    X[n:, 0] += apart
    return X
