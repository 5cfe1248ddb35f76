"""The named seeders. Each returns the positions of k rows, none of them of weight 0.

If fewer than k distinct rows have weight, positions repeat.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from clustering._core.blocks import PerBlock, RowBlocks
from clustering._core.rows import Rows
from clustering._core.search import rough_distances
from clustering._core.types import Floats, Ints

Seeder = Callable[[RowBlocks, int, Generator], Ints]

# A round of spins adds this share to the seeds.
ROUND_SHARE = 0.3


def forgy(rows: RowBlocks, k: int, rng: Generator) -> Ints:
    """Draw k different rows, in proportion to weight."""
    weights = _weights(rows)
    size = min(k, int(np.count_nonzero(weights)))
    chosen = rng.choice(len(weights), size, replace=False, p=weights / weights.sum())
    return np.resize(chosen, k)


def roulette(rows: RowBlocks, k: int, rng: Generator, n_trials: int | None = None) -> Ints:
    """k-means++: draw each next row in proportion to weight × squared distance to the nearest.

    With several trials it is greedy, and keeps the draw that lowers the sum of squares most.
    """
    n_trials = n_trials or 2 + int(np.log(k))
    first = spin(_weights(rows), rng.random(1))
    chosen = first.tolist()
    tables, _ = rows.advance(_try, rows.take(first), None, 0)
    best = 0
    while len(chosen) < k:
        # Each block spins its own wheel for every trial, and a wheel of blocks picks among them.
        draws = rows.sweep(_spin_block, tables, best, rng.random(n_trials))
        if not draws:  # Every row is a center already.
            break
        block_masses = np.array([draw.mass for draw in draws])
        winners = [draws[block] for block in spin(block_masses, rng.random(n_trials))]
        candidates = np.array([winner.rows[trial] for trial, winner in enumerate(winners)])
        tables, sums_of_squares = rows.advance(_try, candidates, tables, best)
        best = int(sums_of_squares.argmin())
        chosen.append(winners[best].positions[best])
    return np.resize(chosen, k)


def roulette_in_rounds(rows: RowBlocks, k: int, rng: Generator) -> Floats:
    """k-means++ that spins for many rows at once, and so makes about log k passes, not k.

    Rows of one round may land in the same cluster, which matters little if there are spares.
    Returns the rows themselves.
    """
    weights = _weights(rows)
    seeds = new = rows.take(spin(weights, rng.random(1)))
    errors = np.full(len(weights), np.inf)
    while len(seeds) < k:
        errors = np.minimum(errors, rows.join(_to_nearest, new, dtype=np.float64))
        mass = weights * errors
        if not mass.any():  # Every row is a seed already.
            break
        count = min(math.ceil(ROUND_SHARE * len(seeds)), k - len(seeds))
        new = rows.take(np.unique(spin(mass, rng.random(count))))
        seeds = np.vstack([seeds, new])
    return seeds[np.arange(k) % len(seeds)]


def tournament(rows: RowBlocks, k: int, rng: Generator, size: float = 0.8) -> Ints:
    """Take, each time, the row farthest from its nearest center among some random entrants.

    `size` is their number if an integer, and otherwise their share of the rows.
    """
    weights = _weights(rows)
    eligible = np.flatnonzero(weights)
    count = size if isinstance(size, int) else int(size * len(eligible))
    count = min(max(count, 1), len(eligible))
    chosen = spin(weights, rng.random(1)).tolist()
    tables: PerBlock | None = None
    while len(chosen) < k:
        tables, _ = rows.advance(_try, rows.take(np.array(chosen[-1:])), tables, 0)
        distances = rows.join(lambda _, table: table[0], tables, dtype=np.float64)
        entrants = rng.choice(eligible, count, replace=False, shuffle=False)
        if not distances[entrants].any():  # They are all centers already.
            entrants = eligible
        chosen.append(entrants[distances[entrants].argmax()])
    return np.array(chosen)


def spin(mass: Floats, uniforms: Floats) -> Ints:
    """Where a roulette wheel stops for each uniform draw; never on an entry of zero mass."""
    wheel = np.cumsum(mass)
    return wheel.searchsorted((1 - uniforms) * wheel[-1])


class Draws(NamedTuple):
    """What one block's own wheel gave. A wheel over the blocks' masses picks among them."""

    mass: float
    positions: Ints
    rows: Floats


def _spin_block(block: Rows, table: Floats, best: int, uniforms: Floats) -> list[Draws]:
    mass = table[best] if block.weights is None else table[best] * block.weights
    total = mass.sum()
    if not total:
        return []
    drawn = spin(mass, uniforms)
    return [Draws(total, block.start + drawn, block.read(drawn))]


def _try(
    block: Rows, candidates: Floats, before: Floats | None, best: int
) -> tuple[Floats, Floats]:
    """Each row's squared distance to its nearest center, were each candidate added; and the sums.

    `before` is the last round's table, in which candidate `best` won.
    """
    table = rough_distances(block, candidates)
    if before is not None:
        np.minimum(table, before[best], out=table)
    if block.weights is None:
        return table, table.sum(axis=1)
    return table, np.einsum("ij,j->i", table, block.weights)  # BLAS's sum varies with its threads.


def _to_nearest(block: Rows, centers: Floats) -> Floats:
    return block.errors(centers, block.nearest(centers))


def _weights(rows: RowBlocks) -> Floats:
    return rows.join(Rows.weights_of, dtype=np.float64)
