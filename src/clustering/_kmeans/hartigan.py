"""The default start for many centers, in which a row is compared with few of them.

It over-seeds and merges, as `init` does. But to compare every row with every center would take
nearly all of the time, and in many columns no bound can skip a row. So similar rows are grouped
into *cells*, and a row's *rivals* are only the centers that have a row in its cell.

1. Place a few times √k *pivots* by k-means. A cell is the rows that have the same nearest pivot. A
   second partition into cells goes by the second nearest pivot, and so on. The steps take turns in
   the partitions, so a center that one of them hides from a row shows in another.
2. Seed too many centers by k-means++.
3. Let the rows move by Hartigan's rule, merge the clusters down to k by Ward's criterion, and let
   the rows move again.
4. Add k spare centers where the error is, and go back to step 3, for as long as that helps. On a
   continuum in many dimensions it helps little, so there the number of rounds is fixed.

A row's *error* is its squared distance to its own center. The constants are heuristics.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.sparse import csr_array

from clustering._core.blocks import ArrayBlocks, PerBlock, RowBlocks, sample_blocks, sample_rows
from clustering._core.distances import accurate_distances, locate_minimum, squared_norms, tiles
from clustering._core.rows import Rows, sums_by_label
from clustering._core.summaries import ClusterTotals, cluster_totals
from clustering._core.threads import parallel_map
from clustering._core.types import Floats, Ints
from clustering._kmeans.init import ROWS_PER_CENTER, coreset, roulette, sample_size, spin
from clustering._kmeans.lloyd import PAIR_COLUMNS, Assignment, CenterSpace, lloyd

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
# make clusters too small to judge. Then it gets two, from 2k seeds.
FEW_ROWS_PER_CENTER = 30
# A continuum is told from this many rows, by two limits on their margins: see `is_wide_continuum`.
MARGIN_ROWS, MAX_RELATIVE_MARGIN, MAX_QUARTILE_RATIO = 500, 0.3, 0.45
# A spare center starts this share of the way from a center to a row.
SPARE_STEP = 0.3
# A float32 distance serves if it is this many times its bound of error, which is seldom approached.
ROUGH_MARGIN = 2


def has_many_centers(rows: RowBlocks, k: int) -> bool:
    """Whether `hartigan_start` suits a table. For sparse rows, it would copy too many centers."""
    least = MANY_WIDE_CENTERS if rows.n_columns >= WIDE_COLUMNS else MANY_CENTERS
    work = rows.n_rows * k * (rows.n_columns + PAIR_COLUMNS)
    return k >= least and work >= MIN_WORK and not rows.is_sparse


def hartigan_start(rows: RowBlocks, space: CenterSpace, k: int, rng: Generator) -> Floats:
    """k centers that are near a good optimum. If too few rows are distinct, centers repeat."""
    block, partitions = _sample_in_cells(rows, space, k, rng)
    n_rounds, n_seeds = (2, 2 * k) if len(block) < FEW_ROWS_PER_CENTER * k else (1, 3 * k)
    present, least = _overseed(block, space, partitions, n_seeds, rng), np.inf
    while True:
        for _ in range(N_STEPS):
            present = present.stepped()
        present = present.merged(k)
        while len(present.centers) > k:  # Too few clusters were known to be neighbors.
            present = present.stepped().merged(k)
        for _ in range(N_STEPS):
            present = present.stepped()
        inertia, n_rounds = present.inertia_at_means(), n_rounds - 1
        if inertia < least:  # The plain update gives a far row to each cluster that has emptied.
            best = np.resize(Assignment.means(present), (k, rows.n_columns))
        is_gaining = 0 < inertia < (1 - MIN_GAIN) * least
        if not is_gaining or (n_rounds <= 0 and is_wide_continuum(present.rows, best, rng)):
            return best
        present, least = present.with_spares(k, rng), inertia


def is_wide_continuum(rows: RowBlocks, centers: Floats, rng: Generator) -> bool:
    """Whether the clusters are mere slices of rows that spread in many dimensions.

    A row's *margin* is by how much its second nearest center is farther than its nearest. In many
    dimensions most margins are small beside the distances. In a continuum, rows lie right up to the
    borders, so the lower quartile of the margins is also small beside the upper one.
    """
    if rows.n_columns < WIDE_COLUMNS:
        return False
    table = accurate_distances(sample_rows(rows, MARGIN_ROWS, rng)[0].astype(float), centers)
    nearest, second = np.sqrt(np.partition(table, 1, axis=1)[:, :2].T)
    lower, upper = np.quantile(second - nearest, [0.25, 0.75])
    are_small = np.mean(second - nearest < MAX_RELATIVE_MARGIN * nearest) > 0.5
    return bool(are_small and lower < MAX_QUARTILE_RATIO * upper)


def _overseed(
    block: Rows, space: CenterSpace, partitions: list[list[Ints]], n_seeds: int, rng: Generator
) -> HartiganAssignment:
    """k-means++ in a few draws of many rows each, from a first seed in each cell.

    A small, far cluster that one draw misses has more of the remaining error in the next.
    """
    weights = block.weights_of()
    cells = partitions[0]
    labels: Ints = np.zeros(len(block), np.intp)
    for number, cell in enumerate(cells):
        labels[cell] = number
    seeds, mass = np.array([cell[0] for cell in cells]), weights
    for share in DRAW_SHARES:
        uniforms = rng.random(int(share * n_seeds))
        drawn = np.setdiff1d(spin(mass, uniforms), seeds) if mass.any() else seeds[:0]
        labels[drawn] = len(seeds) + np.arange(len(drawn))
        seeds = np.append(seeds, drawn)
        centers = block.read(seeds)
        labels, runners_up, errors = _best_rivals(block, cells, labels, centers)
        mass = weights * errors
    totals = cluster_totals(block, labels, len(centers), space.anchor)
    shared = ArrayBlocks([block]), space, centers, PerBlock([labels]), totals
    return HartiganAssignment(*shared, block, partitions, errors, [np.array([labels, runners_up])])


# --- Cells ---

# There are this many pivots for each unit of √k, or of √n if that gives more.
PIVOTS_PER_ROOT_K, PIVOTS_PER_ROOT_N = 6, 0.8
# They take a few Lloyd steps, on a few rows each.
PIVOT_ITERATIONS, ROWS_PER_PIVOT = 2, 16
# A coreset is drawn by the errors from this many centers, which is enough to tell the far rows.
CORESET_CENTERS = 16
N_PARTITIONS = 4
# A cell of over this many times the mean size would have too many rivals, and is cut.
MAX_CELL_RATIO = 4
# Cells are far more even if the sum of their squared sizes falls to this share.
MAX_CROWDING_SHARE = 0.6


def _sample_in_cells(
    rows: RowBlocks, space: CenterSpace, k: int, rng: Generator
) -> tuple[Rows, list[list[Ints]]]:
    """All rows or a coreset, as one block; and its partitions into cells."""
    size = min(ROWS_PER_CENTER * k, max(rows.max_gathered, sample_size(k)))
    by_rows = PIVOTS_PER_ROOT_N * math.sqrt(min(size, rows.n_rows))
    n_pivots = int(min(max(PIVOTS_PER_ROOT_K * math.sqrt(k), by_rows), k / 2))
    pilot = sample_blocks(rows, ROWS_PER_PIVOT * n_pivots, rng).prepared()

    def place(count: int) -> Floats:
        seeds = pilot.take(roulette(pilot, count, rng, n_trials=1, doubling=True))
        return lloyd(pilot, space, seeds, PIVOT_ITERATIONS).assignment.centers

    is_long, pivots = rows.n_rows > 2 * size, place(n_pivots)
    sample = coreset(rows, pilot, place(CORESET_CENTERS), size, rng) if is_long else rows.gathered()
    if rows.n_columns >= WIDE_COLUMNS:
        pivots = _without_hubs(pilot, pivots)
    block = sample.joined().prepared()
    return block, _partitions(block, pivots)


def _without_hubs(pilot: RowBlocks, pivots: Floats) -> Floats:
    """The pivots, all at one distance from their middle if that makes the cells far more even.

    In many dimensions, a pivot near the middle may be a *hub*: the nearest to most rows.
    """

    def crowding(points: Floats) -> float:
        return np.square(np.bincount(pilot.map_concat(Rows.nearest, points, dtype=np.intp))).sum()

    middle = np.median(pivots, axis=0)
    radius = np.median(np.sqrt(squared_norms(pivots - middle)))
    on_sphere = middle + radius * CenterSpace(middle, spherical=True).project(pivots - middle)
    return on_sphere if crowding(on_sphere) < MAX_CROWDING_SHARE * crowding(pivots) else pivots


def _partitions(block: Rows, pivots: Floats) -> list[list[Ints]]:
    """For the nearest pivot, the second nearest, and so on: the cells of the rows with weight."""
    nearest = np.empty((N_PARTITIONS, len(block)), np.min_scalar_type(len(pivots)))

    def search(tile: slice) -> None:
        table = block.rough_distances(pivots, tile, ROUGH_MARGIN)
        for places in nearest[:, tile]:
            places[:] = locate_minimum(table)
            table[places, np.arange(len(places))] = np.inf

    parallel_map(search, tiles(len(block), 4 * len(pivots)))
    kept = np.flatnonzero(block.weights_of())
    partitions: list[list[Ints]] = []
    most_rows = MAX_CELL_RATIO * math.ceil(len(kept) / len(pivots))
    for turn in range(N_PARTITIONS):
        keys = np.roll(nearest[:, kept], -turn, axis=0)
        order = np.lexsort(keys[::-1])  # So a large cell is cut by its rows' other pivots.
        cells = np.split(kept[order], np.flatnonzero(np.diff(keys[0, order])) + 1)
        parts = (np.array_split(cell, math.ceil(len(cell) / most_rows)) for cell in cells)
        partitions.append(list(chain.from_iterable(parts)))
    return partitions


# --- The assignment step ---


@dataclass(frozen=True)
class HartiganAssignment(Assignment):
    """Each row is with the rival at which it adds least to the inertia (Hartigan, 1975).

    A row at a squared distance e adds e · n / (n + 1) to a cluster of n rows that it joins, and its
    own cluster loses e · n / (n − 1) if it leaves. Lloyd's rule ignores both factors, so in many
    columns a row clings to a small cluster whose center it has pulled toward itself.

    Hartigan moves one row at a time, and here all move at once. So the factors leave out the rows'
    weights, by which several heavy rows would each count on having one light cluster to itself.
    """

    # All of the `rows`, as a cell may have any of them.
    block: Rows
    # The first is that of the last step.
    partitions: list[list[Ints]]
    errors: Floats
    # For each of the latest steps, the (2, n) best and second best rival of every row.
    neighbors: list[Ints]

    def stepped(self) -> HartiganAssignment:
        """The assignment after an update and an assignment step."""
        return self.moved_to(self.means())

    def means(self) -> Floats:
        """An empty cluster is nobody's rival, so it is left for the next merge to drop."""
        return self.space.project(self.totals.means(self.space.anchor, self.centers), self.centers)

    def moved_to(self, centers: Floats) -> HartiganAssignment:
        return self._reassigned(centers, self.labels[0], self.totals.count)

    def with_spares(self, count: int, rng: Generator) -> HartiganAssignment:
        """More centers, each a little way from an old one toward a row, and a Lloyd step.

        In many columns all rows have much the same error, so the rows are drawn by its square.
        """
        mass = self.block.weights_of() * np.square(self.errors / self.errors.max())
        drawn, guess = np.unique(spin(mass, rng.random(count))), self.labels[0].copy()
        k = len(self.centers)
        centers = self.means()[np.append(np.arange(k), guess[drawn])]
        centers[k:] += SPARE_STEP * (self.block.read(drawn) - centers[k:])
        guess[drawn] = k + np.arange(len(drawn))
        return self._reassigned(self.space.project(centers), guess, None)

    def merged(self, k: int) -> HartiganAssignment:
        """The clusters after Ward's merging of neighbors, down to k if that is possible."""
        weights = np.where(self.totals.count > 0, self.totals.weight, 0)
        centers, groups = _merge_neighbors(self.means(), weights, np.hstack(self.neighbors), k)
        labels, totals = PerBlock([groups[self.labels[0]]]), self.totals
        parts = totals.sums, totals.weight[:, None], totals.count[:, None]
        sums, weight, count = (sums_by_label(part, groups, len(centers)) for part in parts)
        totals = ClusterTotals(sums, weight[:, 0], count[:, 0])
        return replace(self, centers=centers, labels=labels, totals=totals, neighbors=[])

    def inertia_at_means(self) -> float:
        """The inertia after the next update, which lowers it by Σⱼ Wⱼ ‖meanⱼ − cⱼ‖²."""
        gain = self.totals.weight @ squared_norms(self.means() - self.centers)
        return float((self.block.weights_of() * self.errors).sum() - gain)

    def _reassigned(self, centers: Floats, guess: Ints, sizes: Floats | None) -> HartiganAssignment:
        """A step in the next partition, whose rivals are the centers of the guessed labels."""
        partitions = [*self.partitions[1:], self.partitions[0]]
        best, runners_up, errors = _best_rivals(self.block, partitions[0], guess, centers, sizes)
        return replace(
            self,
            centers=centers,
            labels=PerBlock([best]),
            totals=cluster_totals(self.block, best, len(centers), self.space.anchor),
            partitions=partitions,
            errors=errors,
            neighbors=[np.array([best, runners_up]), *self.neighbors][:N_PARTITIONS],
        )


class BestRivals(NamedTuple):
    """Each row's best rival, its second best, and its squared distance to the best."""

    labels: Ints
    runners_up: Ints
    errors: Floats


def _best_rivals(
    block: Rows, cells: list[Ints], labels: Ints, centers: Floats, sizes: Floats | None = None
) -> BestRivals:
    """Compare each row with its cell's centers: by Hartigan's rule if there are `sizes`."""
    found = BestRivals(labels.copy(), labels.copy(), np.zeros(len(labels)))

    def search(cell: Ints) -> None:
        rivals, own = np.unique(labels[cell], return_inverse=True)
        points = centers.take(rivals, axis=0)
        for tile in tiles(len(cell), len(rivals)):
            index, places = cell[tile], np.arange(tile.stop - tile.start)
            costs = distances = block.rough_distances(points, index, ROUGH_MARGIN).T
            if sizes is not None:
                costs = _hartigan_costs(distances, sizes[rivals], own[tile])
            best = costs.argmin(axis=1)
            found.labels[index], found.errors[index] = rivals[best], distances[places, best]
            costs[places, best] = np.inf
            found.runners_up[index] = rivals[costs.argmin(axis=1)]

    parallel_map(search, cells)
    return found


def _hartigan_costs(distances: Floats, sizes: Floats, own: Ints) -> Floats:
    """The (rows, rivals) costs. The last row of a cluster stays, at no cost."""
    costs = np.multiply(distances, sizes / (sizes + 1), order="C")
    leaving, at_own = sizes / np.where(sizes > 1, sizes - 1, np.inf), (np.arange(len(own)), own)
    costs[at_own] = distances[at_own] * leaving[own]
    return costs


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
