"""First masks and partitions: varied, cheap, and mostly sensible."""

import numpy as np
from numpy.random import Generator

from clustering._algorithms.ihsk.cycle import assign, cycle
from clustering._core.types import Bools, Floats, Ints

# The most columns in a mask that is built around one column.
MAX_NEIGHBORS = 20
# A first partition has had this many cycles of k-means.
CYCLES = 2


def promising_masks(dependence: Floats, groups: list[Ints], count: int, rng: Generator) -> Bools:
    """Masks that are likely to hold clusters, since random ones would miss a few among hundreds.

    They take turns: a group from the screen; the columns that depend most on others; and one
    column with those that depend most on it.
    """
    d = len(dependence)
    ranking = np.argsort(-np.square(dependence).sum(axis=1), kind="stable")
    neighbors = np.argsort(-dependence, axis=1, kind="stable")
    groups = [*groups, ranking]
    masks = np.zeros((count, d), bool)
    for i, mask in enumerate(masks):
        if i % 3 == 0:
            mask[groups[_small_count(len(groups), rng) - 1]] = True
        elif i % 3 == 1:
            mask[ranking[: 1 + _small_count(d, rng)]] = True
        else:
            anchor = rng.integers(d)
            mask[anchor] = True
            mask[neighbors[anchor, : _small_count(min(d, MAX_NEIGHBORS), rng)]] = True
    return masks


def _small_count(most: int, rng: Generator) -> int:
    """From 1 to `most`, uniform in its logarithm."""
    return int((most + 1) ** rng.random())


def principal_scales(principal: Floats, k: int, count: int, rng: Generator) -> Floats:
    """Scales that keep from k − 1 to 2k + 1 principal components, every other time whitened.

    Whitening shows clusters that lie side by side along a stretched cloud.
    """
    ranks = rng.integers(k - 1, 2 * k + 2, size=(count, 1))
    is_whitened = np.arange(count)[:, None] % 2 == 1
    scales = np.where(is_whitened, 1 / principal.var(axis=0), 1)
    return scales * (np.arange(principal.shape[1]) < ranks)


def rough_labels(points: Floats, k: int, scales: Floats, rng: Generator) -> Ints:
    """For each row of scales, labels from k-means++ and a few cycles: (batch, n).

    `KMeans` runs one start at a time on many rows. This runs hundreds at once on few rows, each in
    columns of its own.
    """
    used = np.flatnonzero(scales.any(axis=0))
    points, scales = points[:, used], scales[:, used].astype(points.dtype)
    centers = points[_spread_rows(points, k, scales, rng)]
    for _ in range(CYCLES):
        centers, _ = cycle(points, centers, scales)
    return assign(points, centers, scales)


def _spread_rows(points: Floats, k: int, scales: Floats, rng: Generator) -> Ints:
    """k-means++: each next row is drawn by its squared distance to those drawn so far."""
    batch, n = len(scales), len(points)
    norms = scales @ np.square(points).T
    nearest = np.full((batch, n), np.inf, points.dtype)
    chosen = [rng.integers(n, size=batch)]
    while len(chosen) < k:
        last = chosen[-1]
        distances = norms + norms[np.arange(batch), last, None]
        distances -= 2 * (points[last] * scales) @ points.T
        np.minimum(nearest, distances, out=nearest)
        wheels = np.maximum(nearest, 0).cumsum(axis=1)
        spins = rng.random((batch, 1), np.float32) * wheels[:, -1:]
        chosen.append(np.count_nonzero(wheels < spins, axis=1))
    return np.transpose(chosen)
