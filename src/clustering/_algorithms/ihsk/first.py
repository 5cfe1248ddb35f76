"""First masks and centers for the robust method."""

import numpy as np
from numpy.random import Generator

from clustering._algorithms.ihsk.screening.modality import flatness
from clustering._core.distances import distances_in_batch
from clustering._core.types import Bools, Floats

# The most columns in a mask that is built around one column.
MAX_NEIGHBORS = 20


def screened_masks(points: Floats, dependence: Floats, count: int, rng: Generator) -> Bools:
    """Masks of promising columns, since random masks would miss a few among hundreds.

    Columns are ranked by dependence and by flatness in turn. Half the masks take the top of a
    ranking, and half take one column with those that depend on it most.
    """
    d = points.shape[1]
    rankings = np.argsort([-np.square(dependence).sum(axis=1), -flatness(points)], kind="stable")
    masks = np.zeros((count, d), bool)
    for i, mask in enumerate(masks):
        ranking = rankings[i % 2]
        if i % 4 < 2:
            mask[ranking[: 1 + _small_count(d, rng)]] = True
        else:
            anchor = ranking[_small_count(d, rng) - 1]
            neighbors = np.argsort(-dependence[anchor], kind="stable")
            mask[[anchor, *neighbors[: _small_count(min(d, MAX_NEIGHBORS), rng)]]] = True
    return masks


def _small_count(most: int, rng: Generator) -> int:
    """From 1 to `most`, uniform in its logarithm."""
    return int((most + 1) ** rng.random())


def spread_centers(points: Floats, k: int, weights: Floats, rng: Generator) -> Floats:
    """k-means++ centers, (batch, k, d), under each row of column weights."""
    chosen = [rng.integers(len(points), size=len(weights))]
    nearest = np.full((len(weights), len(points)), np.inf)
    distances_to = distances_in_batch(points, weights)
    while len(chosen) < k:
        wheels = np.minimum(nearest, distances_to(chosen[-1]), out=nearest).cumsum(axis=1)
        chosen.append((wheels < rng.random((len(weights), 1)) * wheels[:, -1:]).sum(axis=1))
    return points[np.transpose(chosen)]
