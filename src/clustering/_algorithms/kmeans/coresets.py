"""Weighted samples that stand for all the rows, rare clusters included.

A uniform sample misses rare clusters. These are drawn half by error, which finds the clusters
that have no center yet, and half evenly over the centers, which keeps those that have one.
"""

import numpy as np
from numpy.random import Generator

from clustering._core.blocks import ArrayBlocks, RowBlocks
from clustering._core.rows import Rows
from clustering._core.sampling import draw
from clustering._core.statistics import inertia, weighted_errors
from clustering._core.types import Floats

# Each sample is this many times as large as the one before, and all rows as the last.
GROWTH = 6
# A sample that is less than this many times the first is not worth its passes.
MIN_GROWTH = 4


def growing_samples(
    rows: RowBlocks, pilot: RowBlocks, centers: Floats, size: int, rng: Generator
) -> list[RowBlocks]:
    """Samples from `size` rows upward. Each is drawn from the next, so one pass sees all rows.

    `pilot` is a fair sample, which tells how weight and error are spread among the centers.
    """
    samples: list[RowBlocks] = []
    wanted = min(rows.n_rows / GROWTH, rows.max_gathered)
    while wanted > MIN_GROWTH * size:
        rows = pilot = _coreset(rows, pilot, centers, wanted, rng)
        samples.append(rows)
        wanted /= GROWTH
    samples.append(_coreset(rows, pilot, centers, size, rng))
    return samples[::-1]


def _coreset(
    rows: RowBlocks, pilot: RowBlocks, centers: Floats, size: float, rng: Generator
) -> RowBlocks:
    summary = pilot.sweep(_weights_and_error, centers)
    cluster_weights, error = summary[:-1], summary[-1]
    # A cluster that the pilot missed weighs about as much as one of its rows, at most.
    cluster_weights[cluster_weights == 0] = cluster_weights.sum() / pilot.n_rows
    return ArrayBlocks.of(*draw(rows, rng, _chances, centers, cluster_weights, error, size))


def _weights_and_error(block: Rows, centers: Floats) -> Floats:
    """Each cluster's weight, followed by the sum of squares."""
    labels = block.nearest(centers)
    weights = np.bincount(labels, block.weights, len(centers))
    return np.append(weights, inertia(block, labels, centers))


def _chances(
    block: Rows, centers: Floats, cluster_weights: Floats, error: float, size: float
) -> Floats:
    labels = block.nearest(centers)
    even_share = 1 / (len(centers) * cluster_weights)
    by_cluster = block.weights_of() * even_share.take(labels)
    errors = weighted_errors(block, labels, centers)
    by_error = errors / error if error else np.sign(errors)  # If the pilot saw none, it is rare.
    return size * (by_cluster + by_error) / 2
