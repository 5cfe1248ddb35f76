"""Weighted samples that stand for all the rows, rare clusters included.

A uniform sample misses rare clusters. These are drawn half by error, which finds the clusters
that have no center yet, and half evenly over the centers, which keeps those that have one.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from clustering._core.blocks import ArrayBlocks, RowBlocks
from clustering._core.rows import Rows
from clustering._core.sampling import draw
from clustering._core.statistics import weighted_errors
from clustering._core.types import Floats

# Each sample is this many times as large as the one before, and all rows as the last.
GROWTH = 6
# A sample that is less than this many times the first is not worth its passes.
MIN_GROWTH = 4


class Pilot(NamedTuple):
    """What a fair sample tells of how weight and error are spread among some centers."""

    centers: Floats
    cluster_weights: Floats
    error: float

    @classmethod
    def of(cls, sample: RowBlocks, centers: Floats) -> "Pilot":
        summary = sample.sweep(_weights_and_error, centers)
        weights, error = summary[:-1], summary[-1]
        # A cluster that the sample missed weighs about as much as one of its rows, at most.
        weights[weights == 0] = weights.sum() / sample.n_rows
        return cls(centers, weights, error)


def growing_samples(rows: RowBlocks, pilot: Pilot, size: int, rng: Generator) -> list[RowBlocks]:
    """Samples from `size` rows upward. Each is drawn from the next, so one pass sees all rows."""
    samples: list[RowBlocks] = []
    wanted = min(rows.n_rows / GROWTH, rows.max_gathered)
    while wanted > MIN_GROWTH * size:
        rows = ArrayBlocks.of(*draw(rows, rng, _chances, pilot, wanted))
        samples.append(rows)
        pilot = Pilot.of(rows, pilot.centers)
        wanted /= GROWTH
    samples.append(ArrayBlocks.of(*draw(rows, rng, _chances, pilot, size)))
    return samples[::-1]


def _weights_and_error(block: Rows, centers: Floats) -> Floats:
    """Each cluster's weight, followed by the sum of squares."""
    labels = block.nearest(centers)
    weights = np.bincount(labels, block.weights, len(centers))
    return np.append(weights, weighted_errors(block, labels, centers).sum())


def _chances(block: Rows, pilot: Pilot, size: float) -> Floats:
    centers, cluster_weights, error = pilot
    labels = block.nearest(centers)
    even_share = 1 / (len(centers) * cluster_weights)
    by_cluster = block.weights_of() * even_share.take(labels)
    errors = weighted_errors(block, labels, centers)
    by_error = errors / error if error else np.sign(errors)  # If the pilot saw none, it is rare.
    return size * (by_cluster + by_error) / 2
