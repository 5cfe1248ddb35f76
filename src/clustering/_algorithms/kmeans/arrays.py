"""k-means++ and Lloyd's iteration on plain arrays, for algorithms that use them as a step."""

import numpy as np
from numpy.random import Generator

from clustering._algorithms.kmeans.assignment import Space
from clustering._algorithms.kmeans.lloyd import lloyd
from clustering._algorithms.kmeans.seeding import roulette
from clustering._core.blocks import ArrayBlocks
from clustering._core.types import Floats, Ints


def seed_rows(
    points: Floats, weights: Floats | None, k: int, rng: Generator, n_trials: int | None = 1
) -> Ints:
    """The positions of the k points that k-means++ draws. See `roulette` for `n_trials`."""
    return roulette(ArrayBlocks.of(points, weights), k, rng, n_trials)


def lloyd_steps(
    points: Floats, weights: Floats | None, centers: Floats, max_iter: int
) -> tuple[Floats, Ints]:
    """The centers after up to `max_iter` of Lloyd's steps, and each point's nearest one."""
    rows = ArrayBlocks.of(points, weights)
    space = Space.of(rows)
    end = lloyd(rows.prepared(), space, centers, max_iter).assignment
    return end.centers, np.concatenate(end.labels)
