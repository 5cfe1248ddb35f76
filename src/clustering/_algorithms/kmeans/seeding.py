"""The named seeders. Each returns the positions of k rows, none of them of weight 0.

If fewer than k distinct rows have weight, positions repeat.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from clustering._core.blocks import RowBlocks
from clustering._core.distances import tiles
from clustering._core.rows import Rows
from clustering._core.types import Floats, Ints

Seeder = Callable[[RowBlocks, int, Generator], Ints]


def forgy(rows: RowBlocks, k: int, rng: Generator) -> Ints:
    """Draw k different rows, in proportion to weight."""
    weights = _weights(rows)
    size = min(k, int(np.count_nonzero(weights)))
    chosen = rng.choice(len(weights), size, replace=False, p=weights / weights.sum())
    return _repeated(chosen.tolist(), k)


def roulette(
    rows: RowBlocks, k: int, rng: Generator, n_trials: int | None = None, doubling: bool = False
) -> Ints:
    """k-means++: draw each next row in proportion to weight × squared distance to the nearest.

    With several trials it is greedy, and keeps the draw that lowers the sum of squares most.
    With `doubling`, each draw is of as many rows as there are seeds, so that it makes log k passes
    and not k. Rows of one draw may land in one cluster, which matters little if there are spares.
    """
    n_trials = n_trials or 2 + int(math.log(k))
    weights = _weights(rows)
    chosen: list[int] = []
    errors = np.full(len(weights), np.inf)
    trials = spin(weights, rng.random((1, 1)))
    while True:
        outcomes = np.minimum(errors, _to_nearest(rows, trials))
        # BLAS's product would vary with its threads.
        best = np.einsum("ij,j->i", outcomes, weights).argmin() if len(trials) > 1 else 0
        chosen += dict.fromkeys(trials[best].tolist())
        errors = outcomes[best]
        mass = weights * errors
        if len(chosen) == k or not mass.any():
            return _repeated(chosen, k)
        count = min(len(chosen), k - len(chosen)) if doubling else 1
        trials = spin(mass, rng.random((n_trials, count)))


def tournament(rows: RowBlocks, k: int, rng: Generator, size: float = 0.8) -> Ints:
    """Take, each time, the row farthest from its nearest center among some random entrants.

    `size` is their number if an integer, and otherwise their share of the rows.
    """
    weights = _weights(rows)
    eligible = np.flatnonzero(weights)
    count = size if isinstance(size, int) else int(size * len(eligible))
    count = min(max(count, 1), len(eligible))
    chosen = spin(weights, rng.random(1)).tolist()
    errors = np.full(len(weights), np.inf)
    while len(chosen) < k:
        errors = np.minimum(errors, _to_nearest(rows, np.array([chosen[-1:]]))[0])
        entrants = rng.choice(eligible, count, replace=False, shuffle=False)
        if not errors[entrants].any():  # They are all centers already.
            entrants = eligible
        chosen.append(entrants[errors[entrants].argmax()])
    return np.array(chosen)


def spin(mass: Floats, uniforms: Floats) -> Ints:
    """Where a roulette wheel stops for each uniform draw; never on an entry of zero mass."""
    wheel = mass.cumsum()
    return wheel.searchsorted((1 - uniforms) * wheel[-1])


def _to_nearest(rows: RowBlocks, trials: Ints) -> Floats:
    """For each trial, which is some positions: every row's squared distance to the nearest."""
    seeds = rows.take(trials.ravel())
    return np.concatenate(rows.sweep(_to_nearest_in_block, seeds, len(trials)), axis=1)


def _to_nearest_in_block(block: Rows, seeds: Floats, n_trials: int) -> list[Floats]:
    tables = (block.rough_distances(seeds, tile) for tile in tiles(len(block), 4 * len(seeds)))
    return [table.reshape(n_trials, -1, table.shape[1]).min(axis=1) for table in tables]


def _repeated(chosen: list[int], k: int) -> Ints:
    return np.array(chosen * math.ceil(k / len(chosen)))[:k]


def _weights(rows: RowBlocks) -> Floats:
    return rows.join(Rows.weights_of, dtype=np.float64)
