"""The default start for many centers, in which a row is compared with few of them.

It over-seeds and merges, as `init` does. But to compare every row with every center would take
nearly all of the time, and in many columns no bound can skip a row. So the rows are put into an
inverted file (Sivic and Zisserman, 2003; Jégou, Douze and Schmid, 2011), and a row's *candidates*
are only the centers that have a row in its cell.

1. Place a few times √k *coarse centroids* by k-means. A *cell* is the rows that have the same
   nearest one. A second partition into cells goes by the second nearest, and so on. The steps take
   turns in the partitions, so a center that one of them hides from a row shows in another.
2. Seed too many centers by k-means++.
3. Let the rows move by Hartigan's rule, merge the clusters down to k by Ward's criterion, and let
   the rows move again.
4. Add k spare centers where the error is, and go back to step 3, for as long as that helps. On a
   continuum in many dimensions it helps little, so there the number of rounds is fixed.

A row's *error* is its squared distance to its own center. The constants are heuristics.
"""

from __future__ import annotations

import math
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.sparse import csr_array

from clustering._core.blocks import ArrayBlocks, PerBlock, RowBlocks, sample_blocks, sample_rows
from clustering._core.distances import (
    FLOAT32_LIMIT,
    UNDERFLOW,
    squared_norms,
    tiles,
    two_smallest_by_row,
)
from clustering._core.rows import DenseRows, Rows
from clustering._core.summaries import ClusterTotals
from clustering._core.threads import parallel_map
from clustering._core.types import ALL, Floats, Ints
from clustering._kmeans.init import ROWS_PER_CENTER, coreset, roulette, sample_size, spin
from clustering._kmeans.lloyd import PAIR_COLUMNS, Assignment, CenterSpace, iterate, lloyd

# Cells pay from this many centers, or from fewer if the rows are *wide*; and only if a pass over
# all pairs takes this many multiplications.
MANY_CENTERS, MANY_WIDE_CENTERS, WIDE_COLUMNS, MIN_WORK = 256, 64, 64, 2**27
# The shares of the seeds that each draw takes.
DRAW_SHARES = 0.1, 0.3, 0.3, 0.3
# The steps before a merge, and after it. With fewer, a spare has not yet gathered its cluster.
N_STEPS = 2
# Rounds end with one that gains less than this share of the inertia.
MIN_GAIN = 0.015
# A continuum gets one round, from 3k seeds. With fewer rows than this for each center, those would
# make clusters too small to judge. Then it gets three, from 2k seeds.
FEW_ROWS_PER_CENTER = 30
# A continuum is told from this many rows, by two limits on their margins: see `is_wide_continuum`.
MARGIN_ROWS, MAX_RELATIVE_MARGIN, MAX_QUARTILE_RATIO = 500, 0.3, 0.45
# A spare center starts this share of the way to a row, which is drawn by this power of its error.
SPARE_STEP, SPARE_POWER = 0.3, 4
# A float32 distance serves if it is this many times its bound of error, which is seldom approached.
ROUGH_MARGIN = 2
# The means are taken in this many runs of clusters, on threads.
N_RUNS = 16


def has_many_centers(rows: RowBlocks, k: int) -> bool:
    """Whether `hartigan_start` suits a table. For sparse rows, it would copy too many centers."""
    least = MANY_WIDE_CENTERS if rows.n_columns >= WIDE_COLUMNS else MANY_CENTERS
    work = rows.n_rows * k * (rows.n_columns + PAIR_COLUMNS)
    return k >= least and work >= MIN_WORK and not rows.is_sparse


def hartigan_start(rows: RowBlocks, space: CenterSpace, k: int, rng: Generator) -> Floats:
    """k centers that are near a good optimum. If too few rows are distinct, centers repeat."""
    file = _inverted_file(rows, space, k, rng)
    n_rounds, n_seeds = (3, 2 * k) if len(file.block) < FEW_ROWS_PER_CENTER * k else (1, 3 * k)
    present, least = _overseed(file, n_seeds, rng), np.inf
    while True:
        present = present.after_steps(N_STEPS).merged(k)
        while len(present.centers) > k:  # Too few clusters were known to be neighbors.
            present = present.merged(k)
        present = present.after_steps(N_STEPS - 1)
        means, n_rounds = present.means(), n_rounds - 1
        inertia = present.inertia_at(means)
        if inertia < least:
            best = present.filled(means, k)
        is_gaining = 0 < inertia < (1 - MIN_GAIN) * least
        if not is_gaining or (n_rounds <= 0 and is_wide_continuum(present.rows, best, rng)):
            return best.astype(np.float64)
        present, least = present.with_spares(means, rng), inertia
        del means  # With few rows for each center, this table is much of the memory.


def is_wide_continuum(rows: RowBlocks, centers: Floats, rng: Generator) -> bool:
    """Whether the rows form a *continuum*: spread over many dimensions, with no separate clusters.

    A row's *margin* is by how much its second nearest center is farther than its nearest. In many
    dimensions most margins are small beside the distances. In a continuum, rows lie right up to the
    borders, so the lower quartile of the margins is also small beside the upper one.
    """
    if rows.n_columns < WIDE_COLUMNS:
        return False
    sample = DenseRows(sample_rows(rows, MARGIN_ROWS, rng)[0]).prepared()
    table = sample.rough_distances(centers, by_row=True).T
    nearest, second = np.sqrt(two_smallest_by_row(table)[2:])
    lower, upper = np.quantile(second - nearest, [0.25, 0.75])
    are_small = np.mean(second - nearest < MAX_RELATIVE_MARGIN * nearest) > 0.5
    return bool(are_small and lower < MAX_QUARTILE_RATIO * upper)


def _overseed(file: InvertedFile, n_seeds: int, rng: Generator) -> HartiganAssignment:
    """k-means++ in a few draws of many rows each, from a first seed in each cell.

    A small, far cluster that one draw misses has more of the remaining error in the next.
    """
    block, cells = file.block, file.partitions[0]
    weights, dtype = block.weights_of(), _center_type(block)
    labels: Ints = np.zeros(len(block), np.intp)
    for number, cell in enumerate(cells):
        labels[cell] = number
    seeds, mass, staying = np.array([cell[0] for cell in cells]), weights, np.ones(len(block))
    for share in DRAW_SHARES:
        uniforms = rng.random(int(share * n_seeds))
        drawn = np.setdiff1d(spin(mass, uniforms), seeds) if mass.any() else seeds[:0]
        labels[drawn] = len(seeds) + np.arange(len(drawn))
        seeds = np.append(seeds, drawn)
        centers, staying[seeds] = block.subset(seeds).astype(dtype, copy=False), 0
        found = assign_in_cells(file, centers, labels, np.ones(len(seeds)), staying)
        labels, mass = found.labels[0], weights * found.errors
    return found


def _center_type(block: Rows) -> type:
    """Float32 rows get float32 centers, at half the memory, if their squares are in range."""
    is_moderate = UNDERFLOW**0.5 < block.to_float32(ALL).norms.max() < FLOAT32_LIMIT
    return np.float32 if block.X.dtype == np.float32 and is_moderate else np.float64


# --- Cells ---

# There are this many coarse centroids for each unit of √k, or of √n if that gives more.
CELLS_PER_ROOT_K, CELLS_PER_ROOT_N = 4, 0.55
# They take a few Lloyd steps, on a few rows each.
COARSE_ITERATIONS, COARSE_ROWS = 2, 16
# A coreset is drawn by the errors from this many centers, which is enough to tell the far rows.
CORESET_CENTERS = 16
N_PARTITIONS = 4
# A cell of over this many times the mean size would have too many candidates, and is cut.
MAX_CELL_RATIO = 4
# Cells are far more even if the sum of their squared sizes falls to this share.
MAX_CROWDING_SHARE = 0.6


class InvertedFile(NamedTuple):
    """The rows of the start as one block, and several partitions of them into cells."""

    block: Rows
    space: CenterSpace
    # Each cell is the positions of its rows. A step works in the first, and moves it to the end.
    partitions: list[list[Ints]]


def _inverted_file(rows: RowBlocks, space: CenterSpace, k: int, rng: Generator) -> InvertedFile:
    """Put all rows into cells; or a coreset of them, if the table is long."""
    size = min(ROWS_PER_CENTER * k, max(rows.max_gathered, sample_size(k)))
    by_rows = CELLS_PER_ROOT_N * math.sqrt(min(size, rows.n_rows))
    n_cells = int(min(max(CELLS_PER_ROOT_K * math.sqrt(k), by_rows), k / 2))
    pilot = sample_blocks(rows, COARSE_ROWS * n_cells, rng).prepared()

    def place(count: int) -> Assignment:
        seeds = pilot.take(roulette(pilot, count, rng, n_trials=1, doubling=True))
        return lloyd(pilot, space, seeds, COARSE_ITERATIONS).assignment

    is_long, centroids = rows.n_rows > 2 * size, place(n_cells).centers
    sample = coreset(rows, place(CORESET_CENTERS), size, rng) if is_long else rows.gathered()
    if rows.n_columns >= WIDE_COLUMNS:
        centroids = _without_hubs(pilot, centroids)
    block = sample.joined().with_float32()
    return InvertedFile(block, space, _partitions(block, centroids))


def _without_hubs(pilot: RowBlocks, centroids: Floats) -> Floats:
    """The centroids, all at one distance from their middle if that makes the cells far more even.

    In many dimensions, a centroid near the middle may be a *hub*: the nearest to most rows.
    """

    def crowding(points: Floats) -> float:
        return np.square(np.bincount(pilot.map_concat(Rows.nearest, points, dtype=np.intp))).sum()

    middle = np.median(centroids, axis=0)
    radius = np.median(np.sqrt(squared_norms(centroids - middle)))
    on_sphere = middle + radius * CenterSpace(middle, spherical=True).project(centroids - middle)
    is_more_even = crowding(on_sphere) < MAX_CROWDING_SHARE * crowding(centroids)
    return on_sphere if is_more_even else centroids


def _partitions(block: Rows, centroids: Floats) -> list[list[Ints]]:
    """The cells of the rows with weight: by the nearest centroid, by the second, and so on.

    Two close rows may rank the same centroids in different orders, and so never meet. That is why
    the last partition goes by the lowest number among a row's nearest centroids.
    """
    nearest = np.empty((N_PARTITIONS, len(block)), np.min_scalar_type(len(centroids)))

    def search(tile: slice) -> None:
        table = block.rough_distances(centroids, tile, ROUGH_MARGIN, by_row=True).T
        for places in nearest[:, tile]:
            places[:] = table.argmin(axis=1)
            table[np.arange(len(places)), places] = np.inf

    parallel_map(search, tiles(len(block), 2 * len(centroids)))
    kept = np.flatnonzero(block.weights_of())
    most_rows = MAX_CELL_RATIO * math.ceil(len(kept) / len(centroids))

    def partition(keys: Ints) -> list[Ints]:
        order = np.lexsort(keys[::-1])  # So a large cell is cut by its rows' other centroids.
        sizes = np.bincount(keys[0])
        n_parts = np.ceil(sizes / most_rows).astype(int)
        part_sizes = (sizes / np.maximum(n_parts, 1)).repeat(n_parts)
        return np.split(kept[order], np.rint(part_sizes.cumsum()[:-1]).astype(int))

    nearest = nearest.take(kept, axis=1)
    by_rank = [np.roll(nearest, -rank, axis=0) for rank in range(N_PARTITIONS - 1)]
    return parallel_map(partition, [*by_rank, np.sort(nearest, axis=0)])


# --- The assignment step ---


class HartiganAssignment(Assignment):
    """Each row is with the candidate at which it adds least to the inertia (Hartigan, 1975).

    A row at a squared distance e adds e · n / (n + 1) to a cluster of n rows that it joins, and its
    own cluster loses e · n / (n − 1) if it leaves. Lloyd's rule ignores both factors, so in many
    columns a row clings to a small cluster whose center it has pulled toward itself.

    Hartigan moves one row at a time, and here all move at once. So the factors count rows and not
    weights. Otherwise several heavy rows would all join one light cluster, each as if alone.

    With thousands of centers, each table of them is much of the memory. So the totals have no sums.
    """

    file: InvertedFile
    errors: Floats
    # For each of the latest steps, the (2, n) best and second best candidate of every row.
    neighbors: list[Ints]

    def after_steps(self, n_steps: int) -> Any:
        """The assignment after so many more turns of Lloyd's loop."""
        return iterate(lambda: self, n_steps).assignment

    def means(self) -> Floats:
        """The means. An empty cluster is no row's candidate, so it stays until a merge drops it."""
        block, labels, anchor = self.file.block, self.labels[0], self.space.anchor
        order, means = labels.argsort(kind="stable"), self.centers.copy()
        starts = np.append(0, np.bincount(labels, minlength=len(means)).cumsum())

        def average(run: slice) -> None:
            index = order[starts[run.start] : starts[run.stop]]
            own, weights = labels[index] - run.start, block.weights_of(index)
            sums = block.sums(index, own, weights, run.stop - run.start, anchor)
            totals = ClusterTotals(sums, self.totals.weight[run], self.totals.count[run])
            means[run] = self.space.project(totals.means(anchor, means[run]), means[run])

        edges = np.linspace(0, len(means), N_RUNS + 1).astype(int)
        parallel_map(average, [slice(*pair) for pair in pairwise(edges) if pair[0] < pair[1]])
        return means

    def moved_to(self, centers: Floats) -> HartiganAssignment:
        return self._then(hartigan_step(self.file, centers, self.labels[0], self.totals.count))

    def merged(self, k: int) -> HartiganAssignment:
        """Ward's merging of neighbors, down to k clusters if that is possible, and then a step."""
        edges = np.hstack(self.neighbors)
        centers, groups = _merge_neighbors(self.means(), self.totals.weight.copy(), edges, k)
        sizes: Any = np.bincount(groups, self.totals.count)
        return hartigan_step(self.file, self.space.project(centers), groups[self.labels[0]], sizes)

    def with_spares(self, means: Floats, rng: Generator) -> HartiganAssignment:
        """As many spare centers again, each a little way from a mean toward a row; and a step.

        In many columns all rows have much the same error, so the rows are drawn by a power of it.
        """
        k, guess = len(means), self.labels[0].copy()
        mass = self.file.block.weights_of() * (self.errors / self.errors.max()) ** SPARE_POWER
        # Sampling without replacement, as by Efraimidis and Spirakis (2006).
        drawn = np.argsort(-mass / rng.exponential(size=len(mass)))[:k]
        drawn = drawn[mass[drawn] > 0]
        centers = means[np.append(np.arange(k), guess[drawn])]
        centers[k:] += SPARE_STEP * (self.file.block.subset(drawn) - centers[k:])
        guess[drawn] = k + np.arange(len(drawn))
        ones = np.ones(len(centers)), np.ones(len(guess))
        return self._then(assign_in_cells(self.file, self.space.project(centers), guess, *ones))

    def inertia_at(self, means: Floats) -> float:
        """The inertia after an update, which lowers it by Σⱼ Wⱼ ‖meanⱼ − cⱼ‖²."""
        gain = self.totals.weight @ squared_norms(means - self.centers)
        return float((self.file.block.weights_of() * self.errors).sum() - gain)

    def filled(self, means: Floats, k: int) -> Floats:
        """k centers: the means, with the farthest rows for the clusters that are empty or lost."""
        means = means[self.totals.count > 0]
        farthest = np.argsort(-self.errors, kind="stable")[: k - len(means)]
        farthest = farthest[self.errors[farthest] > 0]
        centers = np.concatenate([means, self.file.block.subset(farthest)], dtype=means.dtype)
        return np.resize(centers, (k, means.shape[1]))

    def _then(self, step: HartiganAssignment) -> HartiganAssignment:
        """The next step, which remembers the `neighbors` of the latest ones too."""
        return replace(step, neighbors=[*step.neighbors, *self.neighbors][:N_PARTITIONS])


def hartigan_step(
    file: InvertedFile, centers: Floats, labels: Ints, sizes: Floats
) -> HartiganAssignment:
    """Hartigan's rule, for clusters of so many rows. The last row of one stays, at no cost."""
    joining, staying = sizes / (sizes + 1), sizes / np.where(sizes > 1, sizes - 1, np.inf)
    return assign_in_cells(file, centers, labels, joining, staying[labels])


def assign_in_cells(
    file: InvertedFile, centers: Floats, labels: Ints, joining: Floats, staying: Floats
) -> HartiganAssignment:
    """Compare each row with the centers that have a row in its cell, under these labels.

    A cost is a squared distance times a factor: the center's in `joining`, (k,), or for the row's
    own center, the row's in `staying`, (n,). That is 0 if the row is the center.
    """
    block, space, (cells, *later) = file
    best, runners_up, costs = labels.copy(), labels.copy(), np.zeros(len(labels))
    rows, rough_joining = block.to_float32(ALL), joining.astype(np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        encoded, least_trusted = rows.encode(centers), ROUGH_MARGIN * rows.small_errors()

    def choose(table: Floats, index: Ints, candidates: Ints, own: Ints) -> Floats:
        """Fill in the results, and return each row's least cost that was measured."""
        at_own, factors = (np.arange(len(own)), own), staying[index]
        own_costs = table[at_own] * factors
        table *= rough_joining[candidates]
        table[at_own] = own_costs
        first, second, least, next_least = two_smallest_by_row(table)
        best[index], runners_up[index], costs[index] = candidates[first], candidates[second], least
        return np.where(factors > 0, least, next_least)

    def search(cell: Ints) -> None:
        candidates, places = np.unique(labels[cell], return_inverse=True)
        near = encoded.take(candidates, axis=0)
        for tile in tiles(len(cell), len(candidates)):
            index, own = cell[tile], places[tile]
            if not block.is_tiny(index, len(candidates)):
                with np.errstate(over="ignore", invalid="ignore"):
                    table = rows.subset(index).rough_distances(near, by_row=True).T
                    is_unsure = ~(choose(table, index, candidates, own) > least_trusted[index])
                index, own = index[is_unsure], own[is_unsure]
            if len(index):
                table = block.distances(centers[candidates].astype(float), index).T
                choose(np.ascontiguousarray(table), index, candidates, own)

    parallel_map(search, cells)
    factors, weights = np.where(best == labels, staying, joining[best]), block.weights_of()
    errors = costs / np.where(factors > 0, factors, np.inf)
    sizes: Any = [np.bincount(best, each, len(centers)) for each in (weights, np.sign(weights))]
    shared = ArrayBlocks([block]), space, centers, PerBlock([best]), ClusterTotals(None, *sizes)
    file = file._replace(partitions=[*later, cells])
    return HartiganAssignment(*shared, file, errors, [np.array([best, runners_up])])


# --- Ward's merging among neighbors ---

# Only the cheapest edges are kept: one for each center, and this many for each merge to come.
EDGES_PER_MERGE = 8


def _merge_neighbors(centers: Floats, weights: Floats, edges: Ints, k: int) -> tuple[Floats, Ints]:
    """`init.ward_merge` along the (2, n) edges of a graph, in place of a table of all pairs.

    Returns the centers that are left, and where each old one went. Those without weight are
    dropped. More than k are left if the edges run out. `centers` and `weights` are overwritten.
    """
    m, is_left = len(centers), weights > 0
    edges = np.array(csr_array((np.ones(edges.shape[1], bool), edges), (m, m)).nonzero(), np.intp)
    groups, edges = np.arange(m), edges[:, is_left[edges].all(axis=0)]
    costs, has_changed = np.empty(edges.shape[1]), is_left

    def measure(stale: Ints) -> None:
        i, j = edges[:, stale]
        differences = centers.take(i, axis=0)
        differences -= centers.take(j, axis=0)
        costs[stale] = squared_norms(differences) / (1 / weights[i] + 1 / weights[j])

    while (n_merges := np.count_nonzero(is_left) - k) > 0 and (edges[0] != edges[1]).any():
        _, distinct = np.unique(edges.min(axis=0) * m + edges.max(axis=0), return_index=True)
        distinct = distinct[edges[0, distinct] != edges[1, distinct]]
        edges, costs = edges[:, distinct], costs[distinct]
        stale = np.flatnonzero(has_changed[edges].any(axis=0))
        parallel_map(measure, [stale[tile] for tile in tiles(len(stale), 8 * centers.shape[1])])

        # An edge merges if it is the cheapest at both its ends, and among the cheapest of all.
        order = costs.argsort(kind="stable")[: m + EDGES_PER_MERGE * n_merges]
        edges, costs, cheapest = edges[:, order], costs[order], np.full(m, len(order))
        np.minimum.at(cheapest, edges.ravel(), np.tile(np.arange(len(costs)), 2))
        ranks = np.sort(cheapest[cheapest < len(costs)])[: n_merges + 1]
        i, j = edges[:, ranks[1:][np.diff(ranks) == 0]]
        weights[i] += weights[j]
        centers[i] += (weights[j] / weights[i])[:, None] * (centers[j] - centers[i])

        into = np.arange(m)
        into[j], is_left[j] = i, False
        groups, edges, has_changed = into[groups], into[edges], np.isin(into, i)
    return centers[is_left], np.maximum(is_left.cumsum() - 1, 0)[groups]
