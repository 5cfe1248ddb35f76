"""K-means: the seeding of Arthur and Vassilvitskii (2007), and Lloyd's iteration (1982)."""

from __future__ import annotations

import numpy as np
from numpy.random import Generator

from clustering._core.types import Floats, Ints


def squared_distances(X: Floats, centers: Floats) -> Floats:
    """The (rows, centers) table."""
    return np.column_stack([((X - center) ** 2).sum(axis=1) for center in centers])


def kmeans_plus_plus(X: Floats, weights: Floats, k: int, rng: Generator) -> Floats:
    """Draw k rows, each in proportion to its squared distance from those drawn before."""
    chosen = [rng.choice(len(X), p=weights / weights.sum())]
    while len(chosen) < k:
        to_nearest = squared_distances(X, X[chosen]).min(axis=1)
        mass = weights * to_nearest
        chosen.append(rng.choice(len(X), p=mass / mass.sum()))
    return X[chosen]


def lloyd(X: Floats, weights: Floats, centers: Floats, max_iter: int) -> tuple[Ints, Floats]:
    """Move each center to the mean of its rows and reassign the rows, until none changes."""
    centers = centers.copy()
    labels = squared_distances(X, centers).argmin(axis=1)
    for _ in range(max_iter):
        for cluster in range(len(centers)):
            own = labels == cluster
            if weights[own].any():
                centers[cluster] = np.average(X[own], axis=0, weights=weights[own])
        before = labels
        labels = squared_distances(X, centers).argmin(axis=1)
        if (labels == before).all():
            break
    return labels, centers
