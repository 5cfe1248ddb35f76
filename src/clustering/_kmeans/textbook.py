"""K-means in plain NumPy: the default start, and the three published algorithms that it joins.

The manual shows this code, and the tests hold the tuned code to it. X is (n, d), its weights are
(n,), and centers are (k, d). The aim is the least inertia, Σᵢ wᵢ minⱼ ‖xᵢ − cⱼ‖².
"""

from __future__ import annotations

import numpy as np
from numpy.random import Generator

from clustering._core.types import Floats, Ints


def overseed_then_merge(
    X: Floats, weights: Floats, k: int, rng: Generator, max_iter: int
) -> tuple[Ints, Floats]:
    """The labels and centers of k-means from the default start. X needs 3k distinct rows."""
    # With three times too many seeds, a cluster is rarely left without one.
    seeds = kmeans_plusplus(X, weights, 3 * k, rng)
    labels, _ = lloyd(X, weights, seeds, max_iter=1)

    # The pieces of one true cluster are cheap to merge, so the spare centers vanish there.
    pieces = [labels == cluster for cluster in np.unique(labels[weights > 0])]
    means = np.array([np.average(X[own], axis=0, weights=weights[own]) for own in pieces])
    sizes = np.array([weights[own].sum() for own in pieces])
    return lloyd(X, weights, ward_merge(means, sizes, k), max_iter)


def kmeans_plusplus(X: Floats, weights: Floats, k: int, rng: Generator) -> Floats:
    """Draw k rows, each in proportion to weight × squared distance from those drawn before."""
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


def squared_distances(X: Floats, centers: Floats) -> Floats:
    """The (n, k) table of ‖xᵢ − cⱼ‖²."""
    return np.column_stack([((X - center) ** 2).sum(axis=1) for center in centers])


def ward_merge(means: Floats, sizes: Floats, k: int) -> Floats:
    """Merge the two clusters whose union raises the inertia least, until k are left."""
    while len(means) > k:
        # Ward's criterion: to merge i and j costs nᵢ·nⱼ / (nᵢ + nⱼ) · ‖μᵢ − μⱼ‖².
        costs = np.outer(sizes, sizes) / np.add.outer(sizes, sizes)
        costs *= squared_distances(means, means)
        np.fill_diagonal(costs, np.inf)
        pair = np.array(np.unravel_index(costs.argmin(), costs.shape))
        merged = np.average(means[pair], axis=0, weights=sizes[pair])
        means = np.vstack([np.delete(means, pair, axis=0), merged])
        sizes = np.append(np.delete(sizes, pair), sizes[pair].sum())
    return means
