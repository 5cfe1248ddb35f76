"""The default start: over-seed, then merge. One good start in place of many restarts.

Lloyd's iteration cannot carry a center from a crowded region to a starved one. Spare centers,
merged away afterwards where they matter least, can. Fritzke's breathing k-means is a relative.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from clustering._core.blocks import ArrayBlocks, RowBlocks, poisson_sample, sample_blocks
from clustering._core.distances import accurate_distances, tiles
from clustering._core.rows import DenseRows, Rows
from clustering._core.summaries import inertia, weighted_errors
from clustering._core.types import Floats, Ints
from clustering._kmeans.lloyd import CenterSpace, lloyd, tolerance_for

# A sample has this many rows for each center, within these limits; but never under MIN_ROWS_EACH.
ROWS_EACH = 200
MIN_ROWS, MAX_ROWS = 2048, 20_000
MIN_ROWS_EACH = 40
# Lloyd iterations after a merge. With fewer, a better trial can still look worse.
SETTLE_ITERATIONS = 10
# A spare center starts this share of the way from a center to a row. In many columns the row's own
# noise is most of that way, and a spare that went farther would attract no other row.
SPARE_STEP = 0.1
# Rounds end with one that gains less than this share of the sum of squares. With many centers,
# rounds are costly and always find a little in the sample's noise, so each center adds a demand.
MIN_GAIN = 1e-3
MIN_GAIN_EACH = 1e-5
# In many columns all rows have much the same error, so a few draws would miss a small cluster.
# A round draws a spare center for each column up to this many, even if k is less.
WIDE_SPARES = 16
# Centers are dense even where rows are sparse, so spares shrink to fit in this many entries.
SPARE_ENTRIES = 2**19
# When Lloyd's iteration leaves one of the growing samples for the next.
SAMPLE_ITERATIONS = 100
SAMPLE_TOL = 1e-5


class Trial(NamedTuple):
    """Centers, and each sampled row's weighted squared distance to its own."""

    centers: Floats
    errors: Floats


def sample_size(k: int) -> int:
    """Enough rows to place k centers."""
    usual = min(max(ROWS_EACH * k, MIN_ROWS), MAX_ROWS)
    return max(usual, MIN_ROWS_EACH * k)


def overseed_then_merge(rows: RowBlocks, space: CenterSpace, k: int, rng: Generator) -> Floats:
    """Return k centers that are near a good optimum."""
    sample = sample_blocks(rows, sample_size(k), rng).prepared()
    n_seeds = k + _affordable(2 * k, k, rows.n_columns)
    seeds = roulette(sample, n_seeds, rng, n_trials=1, doubling=True)
    best = _squeeze(sample, space, sample.take(seeds), k)
    if sample.n_rows == rows.n_rows:
        return _improve(sample, space, best, rng)

    # That sample may have missed rare clusters. These are drawn so as to have them.
    samples = growing_samples(rows, sample, best.centers, sample_size(k), rng)
    sample = samples.pop(0).prepared()
    centers = _improve(sample, space, _settle(sample, space, best.centers), rng)
    for larger in samples:
        centers = _converge(larger.prepared(), space, centers)
    return centers


def _improve(sample: RowBlocks, space: CenterSpace, best: Trial, rng: Generator) -> Floats:
    """Add spare centers where the error is and merge them away, for as long as that helps."""
    k = len(best.centers)
    least_gain = max(MIN_GAIN, MIN_GAIN_EACH * k)
    while error := best.errors.sum():
        trial = _squeeze(sample, space, _with_spares(sample, space, best, rng), k)
        gain = 1 - trial.errors.sum() / error
        if gain > 0:
            best = trial
        if gain < least_gain:
            break
    return best.centers


def _with_spares(sample: RowBlocks, space: CenterSpace, best: Trial, rng: Generator) -> Floats:
    """The centers, and spare ones a little way from them toward rows drawn by their errors."""
    k, d = best.centers.shape
    n_spares = _affordable(max(k, min(d, WIDE_SPARES)), k, d)
    drawn = sample.take(spin(best.errors, rng.random(n_spares)))
    own = best.centers[DenseRows(drawn).nearest(best.centers)]
    spares = space.project(own + SPARE_STEP * (drawn - own), drawn)
    return np.concatenate([best.centers, spares])


def _affordable(n_spares: int, k: int, n_columns: int) -> int:
    """The spares that fit in memory, but no fewer than half of k."""
    return max(min(n_spares, SPARE_ENTRIES // n_columns), k // 2, 2)


def _squeeze(sample: RowBlocks, space: CenterSpace, centers: Floats, k: int) -> Trial:
    """Let too many centers take one step, merge their clusters down to k, and let those settle."""
    totals = lloyd(sample, space, centers, max_iter=1).assignment.totals
    centers, weights = totals.means(space.anchor, centers), totals.weight
    del totals  # Beside sparse rows, each table of centers is much of the memory.
    centers = ward_merge(centers, weights, k)
    centers = space.project(centers, centers)
    return _settle(sample, space, centers)


def _settle(sample: RowBlocks, space: CenterSpace, centers: Floats) -> Trial:
    settled = lloyd(sample, space, centers, SETTLE_ITERATIONS).assignment
    errors = sample.map_concat(weighted_errors, settled.labels, settled.centers, dtype=np.float64)
    return Trial(settled.centers, errors)


def _converge(sample: RowBlocks, space: CenterSpace, centers: Floats) -> Floats:
    tolerance = tolerance_for(sample, space, SAMPLE_TOL)
    run = lloyd(sample, space, centers, SAMPLE_ITERATIONS, tolerance, with_momentum=True)
    return run.assignment.centers


# --- The named seeders. Each returns the positions of k rows, none of them of weight 0.
#
# If fewer than k distinct rows have weight, positions repeat.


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
    return np.concatenate(rows.map_reduce(_to_nearest_in_block, seeds, len(trials)), axis=1)


def _to_nearest_in_block(block: Rows, seeds: Floats, n_trials: int) -> list[Floats]:
    tables = (block.rough_distances(seeds, tile) for tile in tiles(len(block), 4 * len(seeds)))
    return [table.reshape(n_trials, -1, table.shape[1]).min(axis=1) for table in tables]


def _repeated(chosen: list[int], k: int) -> Ints:
    return np.array(chosen * math.ceil(k / len(chosen)))[:k]


def _weights(rows: RowBlocks) -> Floats:
    return rows.map_concat(Rows.weights_of, dtype=np.float64)


# --- Weighted samples that stand for all the rows, rare clusters included.
#
# A uniform sample misses rare clusters. These are drawn half by error, which finds the clusters
# that have no center yet, and half evenly over the centers, which keeps those that have one.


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
    summary = pilot.map_reduce(_weights_and_error, centers)
    cluster_weights, error = summary[:-1], summary[-1]
    # A cluster that the pilot missed weighs about as much as one of its rows, at most.
    cluster_weights[cluster_weights == 0] = cluster_weights.sum() / pilot.n_rows
    return ArrayBlocks.of(
        *poisson_sample(rows, rng, _chances, centers, cluster_weights, error, size)
    )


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


# --- Ward's merging of weighted centers.


def ward_merge(centers: Floats, weights: Floats, k: int) -> Floats:
    """Merge the pair that raises the sum of squares least, until k centers are left.

    A merge never makes another one cheaper. So many can be made in one round, and afterwards only
    the centers that took part, or whose best partner did, need look for a new one.
    """
    n_kept = max(k, int(np.count_nonzero(weights > 0)))
    kept = np.argsort(-weights, kind="stable")[:n_kept]
    centers, weights = centers[kept], weights[kept]
    partner, cost = np.empty(n_kept, np.intp), np.empty(n_kept)
    is_stale = np.ones(n_kept, bool)
    while len(centers) > k:
        stale = np.flatnonzero(is_stale)
        partner[stale], cost[stale] = _best_partners(centers, weights, stale)
        first = _pairs_to_merge(partner, cost, len(centers) - k)
        second = partner[first]

        weights[first] += weights[second]
        share = weights[second] / weights[first]
        centers[first] += share[:, None] * (centers[second] - centers[first])

        took_part, is_left = np.zeros(len(centers), bool), np.ones(len(centers), bool)
        took_part[first] = took_part[second] = True
        is_left[second] = False
        is_stale = (took_part | took_part[partner])[is_left]
        new_position = np.cumsum(is_left) - 1
        partner, cost = new_position[partner[is_left]], cost[is_left]
        centers, weights = centers[is_left], weights[is_left]
    return centers


def _pairs_to_merge(partner: Ints, cost: Floats, n_merges: int) -> Ints:
    """One of each pair of mutual best partners that is among the cheapest merges left to make."""
    cheapest = np.argsort(cost, kind="stable")[:n_merges]
    is_mutual = partner[partner[cheapest]] == cheapest
    first = cheapest[is_mutual & (cheapest < partner[cheapest])]
    return first if len(first) else cheapest[:1]  # Rounding can hide that a pair is mutual.


def _best_partners(centers: Floats, weights: Floats, index: Ints) -> tuple[Ints, Floats]:
    """Each indexed center's cheapest partner, at the cost wᵢ·wⱼ/(wᵢ + wⱼ)·|cᵢ − cⱼ|²."""
    partner, cost = np.empty(len(index), np.intp), np.empty(len(index))
    for tile in tiles(len(index), 4 * len(centers)):
        own = index[tile]
        table = accurate_distances(centers[own], centers)
        table /= 1 / weights[own, None] + 1 / weights
        table[np.arange(len(own)), own] = np.inf
        partner[tile], cost[tile] = table.argmin(axis=1), table.min(axis=1)
    return partner, cost


# --- k-means++ and Lloyd's iteration on plain arrays, for algorithms that use them as a step.


def kmeans_plusplus(
    points: Floats, weights: Floats | None, k: int, rng: Generator, n_trials: int | None = 1
) -> Ints:
    """The positions of the k points that k-means++ draws. See `roulette` for `n_trials`."""
    return roulette(ArrayBlocks.of(points, weights), k, rng, n_trials)


def lloyd_steps(
    points: Floats, weights: Floats | None, centers: Floats, max_iter: int
) -> tuple[Floats, Ints]:
    """The centers after up to `max_iter` of Lloyd's steps, and each point's nearest one."""
    rows = ArrayBlocks.of(points, weights)
    space = CenterSpace.of(rows)
    end = lloyd(rows.prepared(), space, centers, max_iter).assignment
    return end.centers, np.concatenate(end.labels)
