"""Where k-means starts: the default start, and the published seeders.

Lloyd's iteration cannot carry a center from a region that has too many to one that has too few.
Spare centers, merged away afterward where they matter least, can. So the default start over-seeds
and merges, in place of many restarts. Fritzke's breathing k-means is a relative.

1. On a sample, seed 3k centers by k-means++, take one Lloyd step, merge the clusters down to k by
   Ward's criterion, and take a few more steps. `textbook.overseed_then_merge` is this step alone.
2. If there are more rows, replace the sample by a coreset of them all, which has the rare clusters.
3. Add spare centers where the error is, and merge down again, for as long as that helps.
4. On a long table, iterate on ever larger coresets, so that few passes need see every row.

In one column the default is `natural_breaks`, and for many centers it is in `hartigan`.

A row's *error* is its squared distance to its nearest center. Centers are (k, d). The constants
are heuristics, unless they say otherwise.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from clustering._core.blocks import ArrayBlocks, RowBlocks, poisson_sample, sample_blocks
from clustering._core.distances import accurate_distances, tiles
from clustering._core.rows import DenseRows, Rows
from clustering._core.summaries import cluster_means, weighted_errors
from clustering._core.types import Floats, Ints
from clustering._kmeans.lloyd import Assignment, CenterSpace, assign_nearest, lloyd, tolerance_rule

# A sample has this many rows for each center, within these limits; but in any case, it has
# MIN_ROWS_PER_CENTER.
ROWS_PER_CENTER = 200
MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS = 2048, 20_000
MIN_ROWS_PER_CENTER = 40
# Lloyd iterations after a merge. With fewer, a better trial can still look worse.
REFINE_ITERATIONS = 10
# A spare center starts this share of the way from a center to a row. In many columns the row's own
# noise is most of that way, and a spare that went farther would attract no other row.
SPARE_STEP = 0.1
# Rounds of spares end with one that gains less than this share of the inertia. With many centers,
# rounds are costly and always find a little in the sample's noise, so the demand grows with k.
MIN_GAIN = 1e-3
MIN_GAIN_PER_CENTER = 1e-5
# In many columns all rows have much the same error, so a few draws would miss a small cluster.
# A round draws a spare center for each column up to this many, even if k is less.
WIDE_SPARES = 16
# A resource limit: centers are dense even for sparse rows, so the spares get this many entries.
MAX_SPARE_ENTRIES = 2**19
# When Lloyd's iteration leaves one coreset for the next.
CORESET_ITERATIONS = 100
CORESET_TOL = 1e-5


def overseed_then_merge(rows: RowBlocks, space: CenterSpace, k: int, rng: Generator) -> Floats:
    """The usual default start: k centers that are near a good optimum."""
    sample = sample_blocks(rows, sample_size(k), rng).prepared()
    n_seeds = k + _affordable_spares(2 * k, k, rows.n_columns)
    seeds = roulette(sample, n_seeds, rng, n_trials=1, doubling=True)
    centers = merge_down(sample, space, sample.take(seeds), k)
    if sample.n_rows == rows.n_rows:
        return improve_with_spares(sample, space, centers, rng)

    # That sample may have missed rare clusters. Coresets are drawn so as to have them.
    pilot = lloyd(sample, space, centers, REFINE_ITERATIONS).assignment
    centers, coresets = pilot.centers, nested_coresets(rows, pilot, sample_size(k), rng)
    del pilot, sample  # This frees their memory.
    centers = improve_with_spares(coresets.pop(0).prepared(), space, centers, rng)
    for larger in map(RowBlocks.prepared, coresets):
        stop = tolerance_rule(larger, space, CORESET_TOL)
        run = lloyd(larger, space, centers, CORESET_ITERATIONS, stop=stop, with_momentum=True)
        centers = run.assignment.centers
    return centers


def sample_size(k: int) -> int:
    """Enough rows to place k centers."""
    usual = min(max(ROWS_PER_CENTER * k, MIN_SAMPLE_ROWS), MAX_SAMPLE_ROWS)
    return max(usual, MIN_ROWS_PER_CENTER * k)


def _affordable_spares(n_wanted: int, k: int, n_columns: int) -> int:
    """As many of the wanted spares as fit in memory, but no fewer than half of k, or than 2."""
    return max(min(n_wanted, MAX_SPARE_ENTRIES // n_columns), k // 2, 2)


def merge_down(rows: RowBlocks, space: CenterSpace, centers: Floats, k: int) -> Floats:
    """Let too many centers take one Lloyd step, and merge their clusters down to k."""
    totals = lloyd(rows, space, centers, max_iter=1).assignment.totals
    centers, weights = totals.means(space.anchor, centers), totals.weight
    del totals  # With sparse rows, each table of centers is a large part of the memory.
    return space.project(ward_merge(centers, weights, k))


def improve_with_spares(
    sample: RowBlocks, space: CenterSpace, centers: Floats, rng: Generator
) -> Floats:
    """Refine the centers, add spares where the error is, and merge down, while that helps."""
    k, d = centers.shape
    n_spares = _affordable_spares(max(k, min(d, WIDE_SPARES)), k, d)
    min_gain, least = max(MIN_GAIN, MIN_GAIN_PER_CENTER * k), np.inf
    while True:
        end = lloyd(sample, space, centers, REFINE_ITERATIONS).assignment
        errors = sample.map_concat(weighted_errors, end.labels, end.centers, dtype=np.float64)
        if errors.sum() < least:
            best = end.centers
        if not 0 < errors.sum() <= (1 - min_gain) * least:
            return best
        least = errors.sum()
        del end, centers  # With sparse rows, tables of centers are most of the memory.
        drawn = spin(errors, rng.random(n_spares))
        centers = merge_down(sample, space, _with_spares(best, space, sample.take(drawn)), k)


def _with_spares(centers: Floats, space: CenterSpace, drawn: Floats) -> Floats:
    """The centers, and a spare for each drawn row, a little way toward it from its own center."""
    own = centers[DenseRows(drawn).nearest(centers)]
    return np.concatenate([centers, space.project(own + SPARE_STEP * (drawn - own), drawn)])


# --- One column ---

# The column is cut into this many bins, and this many more for each of up to so many clusters.
N_BINS, BINS_PER_CLUSTER, MAX_BREAKS = 100, 5, 32


def natural_breaks(rows: RowBlocks, space: CenterSpace, k: int, rng: Generator) -> Floats:
    """The best k centers for one column, if a cluster is a run of whole bins (Fisher, 1958).

    The bins lie about seeds of k-means++, so few distinct values each get their own. The least
    inertia of the first j bins in c clusters is found by dynamic programming:

        least(c, j) = minᵢ least(c − 1, i) + the inertia of bins i to j − 1 as one cluster.
    """
    sample = sample_blocks(rows, sample_size(k), rng)
    if sample.n_rows < rows.n_rows:
        rough = sample.take(roulette(sample, k, rng, n_trials=1, doubling=True))
        sample = coreset(rows, assign_nearest(sample, space, rough), sample_size(k), rng)
    n_bins = N_BINS + BINS_PER_CLUSTER * k
    seeds = np.unique(sample.take(roulette(sample, n_bins, rng, n_trials=1, doubling=True)))
    means, totals = cluster_means(rows, rows.map_reduce_with_state(_bin, seeds)[0], seeds[:, None])
    x, weights = means[totals.count > 0, 0], totals.weight[totals.count > 0]
    if len(x) <= k:
        return np.resize(x, (k, 1))

    # Entry (i, j) is of bins i to j. It is summed about bin i, so that an offset costs no digits.
    offsets, included = x - x[:, None], np.triu(np.tile(weights, (len(x), 1)))
    sizes, sums, squares = ((included * offsets**power).cumsum(axis=1) for power in range(3))
    shifts = np.divide(sums, sizes, out=np.zeros_like(sums), where=sizes > 0)
    inertias = np.where(sizes > 0, squares - shifts * sums, np.inf)
    least, first_bins = inertias[0], [np.zeros(len(x), np.intp)]
    for _ in range(k - 1):
        options = np.append(np.inf, least[:-1])[:, None] + inertias
        least = options.min(axis=0)
        first_bins.append(options.argmin(axis=0))

    centers, last = [], len(x) - 1
    for first in reversed(first_bins):
        centers.append([x[first[last]] + shifts[first[last], last]])
        last = first[last] - 1
    return np.array(centers)


def _bin(block: Rows, seeds: Floats) -> tuple[Ints, int]:
    """The nearest of the sorted seeds to each row of one column."""
    return np.searchsorted(seeds[:-1] / 2 + seeds[1:] / 2, block.read()[:, 0]), 0


# --- Seeders ---

# A seeder returns the positions of k rows, none of them of weight 0. If fewer than k distinct rows
# have weight, positions repeat.
Seeder = Callable[[RowBlocks, int, Generator], Ints]


def roulette(
    rows: RowBlocks, k: int, rng: Generator, n_trials: int | None = None, doubling: bool = False
) -> Ints:
    """k-means++ (Arthur and Vassilvitskii, 2007): draw each next row with probability ∝ wᵢ·D(xᵢ)².

    D is the distance to the nearest seed so far. With several trials it is greedy k-means++, which
    keeps the draw that lowers the inertia most. None means 2 + ⌊ln k⌋ trials, as in scikit-learn.

    With `doubling`, each draw is of as many rows as there are seeds, so that it makes log k passes
    and not k. Rows of one draw may land in one cluster, which matters little if there are spares.
    """
    n_trials = n_trials or 2 + int(math.log(k))
    weights = rows.map_concat(Rows.weights_of, dtype=np.float64)
    chosen: list[int] = []
    errors = np.full(len(weights), np.inf)
    trials = spin(weights, rng.random((1, 1)))
    while True:
        outcomes = np.minimum(errors, _errors_of_trials(rows, trials))
        # This is no matrix product, as BLAS's rounding would vary with its threads.
        best = np.einsum("ij,j->i", outcomes, weights).argmin() if len(trials) > 1 else 0
        chosen += dict.fromkeys(trials[best].tolist())
        errors = outcomes[best]
        mass = weights * errors
        if len(chosen) == k or not mass.any():
            return np.resize(chosen, k)
        n_draws = min(len(chosen), k - len(chosen)) if doubling else 1
        trials = spin(mass, rng.random((n_trials, n_draws)))


def forgy(rows: RowBlocks, k: int, rng: Generator) -> Ints:
    """Forgy's seeding: k different rows, drawn in proportion to weight."""
    weights = rows.map_concat(Rows.weights_of, dtype=np.float64)
    size = min(k, int(np.count_nonzero(weights)))
    return np.resize(rng.choice(len(weights), size, replace=False, p=weights / weights.sum()), k)


def tournament(rows: RowBlocks, k: int, rng: Generator, size: float = 0.8) -> Ints:
    """Tournament seeding: each next seed is the row of greatest error among some random entrants.

    `size` is their number if it is an integer, and otherwise their share of the rows. The first
    seed is drawn by weight. With all rows as entrants, this is the farthest-first traversal.
    """
    weights = rows.map_concat(Rows.weights_of, dtype=np.float64)
    eligible = np.flatnonzero(weights)
    n_entrants = size if isinstance(size, int) else int(size * len(eligible))
    n_entrants = min(max(n_entrants, 1), len(eligible))
    chosen = spin(weights, rng.random(1)).tolist()
    errors = np.full(len(weights), np.inf)
    while len(chosen) < k:
        errors = np.minimum(errors, _errors_of_trials(rows, np.array([chosen[-1:]]))[0])
        entrants = rng.choice(eligible, n_entrants, replace=False, shuffle=False)
        if not errors[entrants].any():  # They are all seeds already.
            entrants = eligible
        chosen.append(entrants[errors[entrants].argmax()])
    return np.array(chosen)


def spin(mass: Floats, uniforms: Floats) -> Ints:
    """Roulette-wheel selection: for each uniform draw in [0, 1), an index with probability ∝ mass.

    It inverts the cumulative sum, and never stops on an entry of zero mass.
    """
    wheel = mass.cumsum()
    return wheel.searchsorted((1 - uniforms) * wheel[-1])


def _errors_of_trials(rows: RowBlocks, trials: Ints) -> Floats:
    """The (trials, n) squared distances from each row to the nearest seed of each trial.

    `trials` is (trials, seeds in each), and holds positions of rows.
    """
    seeds = rows.take(trials.ravel())
    return np.concatenate(rows.map_reduce(_block_errors_of_trials, seeds, len(trials)), axis=1)


def _block_errors_of_trials(block: Rows, seeds: Floats, n_trials: int) -> list[Floats]:
    tables = (block.rough_distances(seeds, tile) for tile in tiles(len(block), 4 * len(seeds)))
    return [table.reshape(n_trials, -1, table.shape[1]).min(axis=1) for table in tables]


# --- Ward's merging ---


def ward_merge(centers: Floats, weights: Floats, k: int) -> Floats:
    """Ward's (1963) agglomeration of m weighted centers, (m, d) and (m,), down to (k, d).

    Each merge is the one that raises the inertia least, by wᵢ·wⱼ / (wᵢ + wⱼ) · ‖cᵢ − cⱼ‖². Centers
    of no weight are dropped first, as long as k are left.

    The criterion is reducible: a merge never makes another one cheaper. So many pairs of reciprocal
    nearest neighbors can merge in one round. Afterward, only the centers that took part, or whose
    partner did, need look for a new one.
    """
    n_kept = max(k, int(np.count_nonzero(weights > 0)))
    kept = np.argsort(-weights, kind="stable")[:n_kept]
    centers, weights = centers[kept], weights[kept]
    partner, cost = np.empty(n_kept, np.intp), np.empty(n_kept)
    is_stale = np.ones(n_kept, bool)
    while len(centers) > k:
        stale = np.flatnonzero(is_stale)  # These look for their cheapest partner.
        for tile in tiles(len(stale), 4 * len(centers)):
            own = stale[tile]
            table = accurate_distances(centers[own], centers)
            table /= 1 / weights[own, None] + 1 / weights
            table[np.arange(len(own)), own] = np.inf
            partner[own], cost[own] = table.argmin(axis=1), table.min(axis=1)
        first = _reciprocal_pairs(partner, cost, len(centers) - k)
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


def _reciprocal_pairs(partner: Ints, cost: Floats, n_merges: int) -> Ints:
    """The first of each pair of mutual partners that is among the cheapest merges left to make."""
    cheapest = np.argsort(cost, kind="stable")[:n_merges]
    is_mutual = partner[partner[cheapest]] == cheapest
    first = cheapest[is_mutual & (cheapest < partner[cheapest])]
    return first if len(first) else cheapest[:1]  # Rounding can hide that a pair is mutual.


# --- Coresets ---

# Each coreset is this many times as large as the one before, and the table as the last.
CORESET_GROWTH = 6
# A coreset that is less than this many times the smallest is not worth its passes.
MIN_CORESET_GROWTH = 4


def nested_coresets(
    rows: RowBlocks, pilot: Assignment, size: int, rng: Generator
) -> list[RowBlocks]:
    """Coresets from `size` rows upward. Each is drawn from the next, so one pass sees all rows."""
    coresets: list[RowBlocks] = []
    n_wanted = min(rows.n_rows / CORESET_GROWTH, rows.max_gathered)
    while n_wanted > MIN_CORESET_GROWTH * size:
        rows = coreset(rows, pilot, n_wanted, rng)
        coresets.append(rows)
        pilot = assign_nearest(rows, pilot.space, pilot.centers)  # It knows rare clusters better.
        n_wanted /= CORESET_GROWTH
    return [coreset(rows, pilot, size, rng), *reversed(coresets)]


def coreset(rows: RowBlocks, pilot: Assignment, size: float, rng: Generator) -> ArrayBlocks:
    """A weighted sample that stands for all the rows, by sensitivity sampling.

    Row i is kept with probability pᵢ = size · (wᵢ / (k·W) + wᵢ·errorᵢ / inertia) / 2, and gets the
    weight wᵢ / pᵢ. W is the weight of the row's cluster. A uniform sample misses rare clusters.
    Here the first term keeps those that have a center, and the second finds those that have none.

    The centers, and the estimates of W and the inertia, come from `pilot`: a clustered sample.
    """
    # A cluster that the pilot missed weighs about as much as one of its rows, at most.
    totals = pilot.totals
    weights = np.where(totals.count, totals.weight, totals.weight.sum() / pilot.rows.n_rows)
    estimates = pilot.centers, weights, pilot.inertia
    return ArrayBlocks.of(*poisson_sample(rows, rng, _inclusion_probabilities, *estimates, size))


def _inclusion_probabilities(
    block: Rows, centers: Floats, cluster_weights: Floats, total_error: float, size: float
) -> Floats:
    labels = block.nearest(centers)
    even_share = 1 / (len(centers) * cluster_weights)
    by_cluster = block.weights_of() * even_share.take(labels)
    errors = weighted_errors(block, labels, centers)
    # If the pilot saw no error at all, then a row that has some is rare, and is kept.
    by_error = errors / total_error if total_error else np.sign(errors)
    return size * (by_cluster + by_error) / 2


# --- On plain arrays, for algorithms that use k-means as a step ---


def kmeans_plusplus(points: Floats, weights: Floats | None, k: int, rng: Generator) -> Ints:
    """Greedy `roulette` on an array: the positions of the k seeds."""
    return roulette(ArrayBlocks.of(points, weights), k, rng)


def lloyd_steps(
    points: Floats, weights: Floats | None, centers: Floats, max_iter: int
) -> tuple[Floats, Ints]:
    """The centers after up to `max_iter` of Lloyd's steps, and each point's nearest one."""
    rows = ArrayBlocks.of(points, weights)
    end = lloyd(rows.prepared(), CenterSpace.of(rows), centers, max_iter).assignment
    return end.centers, np.concatenate(end.labels)
