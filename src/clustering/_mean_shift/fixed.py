"""Mean shift over every row, at one bandwidth."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from clustering._core.blocks import RowBlocks, gather_rows
from clustering._core.distances import squared_distances, squared_norms, tiles
from clustering._core.model import PrototypeModel, numbered_by_size
from clustering._core.rows import Rows, group_duplicates
from clustering._core.summaries import mean_and_scatter, summation_origin
from clustering._core.threads import parallel_map
from clustering._core.types import Bools, Floats, Ints, Progress
from clustering._mean_shift.kernels import Fit, Flat, Kernel, Settings, Space
from clustering._mean_shift.summary import Leaves, distinct

# One step over this many pairs takes minutes, and a climb takes dozens of steps. A pair costs
# more past this many columns.
MAX_PAIRS, CHEAP_COLUMNS = 10**11, 32
# For more seeds than this, it pays to index a block even if it is read anew for each step.
FEW_SEEDS = 128


class OutOfReachError(ValueError):
    """No seed has a row in its window."""


class Modes(NamedTuple):
    """Where the seeds ended, highest first, and how the climb went."""

    centers: Floats
    n_iter: int
    converged: bool


def at_bandwidth(rows: RowBlocks, kernel: Kernel, seeding: Seeding, settings: Settings) -> Fit:
    """Climb from the seeds, and give each row to its nearest mode."""
    kernel = settings.space.on_chords(kernel)
    modes = find_modes(rows, kernel, seeding, settings)
    model, centers, labels = PrototypeModel.at_centers(modes.centers), modes.centers, None
    if not isinstance(kernel, Flat):  # That one keeps scikit-learn's order.
        model, centers, labels = numbered_by_size(rows, model, centers)
    if not settings.cluster_all:
        model, labels = replace(model, reach=kernel.bandwidth), None
    return Fit(replace(model, centers=centers), labels, modes.n_iter, modes.converged)


def find_modes(rows: RowBlocks, kernel: Kernel, seeding: Seeding, settings: Settings) -> Modes:
    """Climb from the seeds, and return one center for each mode."""
    seeds, spares = seeding.start(rows, kernel.bandwidth)
    terrain_of = _gathered if rows.n_rows <= rows.max_gathered else _swept
    terrain, seeds = terrain_of(rows, kernel, settings.space, seeds)
    centers, n_iter, converged = _climb_from(seeds, terrain, kernel, settings)

    if spares and (strays := _out_of_reach(spares, centers, kernel)):
        more = _climb_from(strays, terrain, kernel, settings)
        centers = _first_on_each_hilltop(np.vstack([centers, more.centers]), kernel)
        n_iter, converged = max(n_iter, more.n_iter), converged and more.converged
    if not len(centers):
        raise OutOfReachError
    return Modes(centers, n_iter, converged)


def norm_bandwidth(rows: RowBlocks) -> float:
    """The length of the mean row."""
    mean, scatter, weight = mean_and_scatter(rows, summation_origin(rows))
    length = float(np.sqrt(squared_norms(mean)))
    if length <= 1e-6 * np.sqrt(scatter / weight):
        raise ValueError(
            "bandwidth='norm' is the length of the mean row, which is 0 because X is centered. "
            "Use bandwidth=None to choose one from the data, or give a number."
        )
    return length


def _climb_from(seeds: Seeds, terrain: Terrain, kernel: Kernel, settings: Settings) -> Modes:
    """The ends of the climbs that found rows, less any that stalled near a higher one."""
    uncounted = int(isinstance(kernel, Flat))  # scikit-learn does not count the last step.
    max_steps = max(settings.max_iter + uncounted, 1)
    climbers = Climbers.at(terrain.space.snapped(seeds.points), seeds.weights)
    climbers, n_steps = climb(climbers, terrain, kernel, max_steps, settings.progress)

    # By height, and then by coordinates, as scikit-learn breaks ties.
    falling = np.lexsort([*climbers.positions.T[::-1], climbers.heights])[::-1]
    ends = climbers.positions[falling[climbers.heights[falling] > 0]]
    centers = _first_on_each_hilltop(ends, kernel)
    return Modes(centers, n_steps - uncounted, not climbers.moving.any())


def _first_on_each_hilltop(ends: Floats, kernel: Kernel) -> Floats:
    kept, _ = absorb(ends, -np.arange(len(ends), dtype=np.float64), kernel.resolution)
    return ends[kept]


def _out_of_reach(seeds: Seeds, centers: Floats, kernel: Kernel) -> Seeds | None:
    """Seeds for those that no center reaches. One serves all that it reaches itself."""
    is_far = cKDTree(centers).query(seeds.points)[0] > kernel.bandwidth
    if not is_far.any():
        return None
    points, weights = seeds.points[is_far], seeds.weights[is_far]
    kept, into = absorb(points, weights, kernel.bandwidth)
    return Seeds(points[kept], np.bincount(into, weights).astype(float))


def _gathered(
    rows: RowBlocks, kernel: Kernel, space: Space, seeds: Seeds | None
) -> tuple[Terrain, Seeds]:
    """A terrain that holds all rows in one index, and the seeds, which are the rows by default."""
    points, weights = distinct(*gather_rows(rows))
    seeds = seeds or Seeds(points, weights)
    anchor = np.clip(0, points.min(axis=0), points.max(axis=0))
    windows = Windows(points, weights, anchor)

    budget = MAX_PAIRS / max(1, points.shape[1] / CHEAP_COLUMNS)
    if len(seeds.points) * len(points) > budget and windows.cost(kernel, seeds.points) > budget:
        raise ValueError(
            f"Climbing from {len(seeds.points):,} seeds over {len(points):,} rows is past the "
            f"limit of {budget:.0e} distances in a step. Set bin_seeding=True, pass fewer seeds, "
            "or use MeanShift() with no kernel and no bandwidth."
        )
    return Terrain(windows.totals, anchor, space), seeds


def _swept(
    rows: RowBlocks, kernel: Kernel, space: Space, seeds: Seeds | None
) -> tuple[Terrain, Seeds]:
    """A terrain that visits every block for every step, and the seeds."""
    if seeds is None:
        raise ValueError(
            f"Mean shift from each of more than {rows.max_gathered:,} rows cannot scale on Dask. "
            "Set bin_seeding=True, pass seeds, or use MeanShift() with no kernel and no bandwidth."
        )
    anchor = summation_origin(rows)
    return Terrain(partial(rows.map_reduce, _block_totals, anchor), anchor, space), seeds


def _block_totals(block: Rows, anchor: Floats, kernel: Kernel, seeds: Floats) -> Floats:
    windows = Windows(block.read(), block.weights_of(), anchor)
    if len(seeds) <= FEW_SEEDS:
        return windows.unpruned_totals(kernel, seeds)
    return windows.totals(kernel, seeds)


# --- The climbing loop: seeds move to the means of their windows, and merge where they meet.


# A seed has arrived when a step is this share of the bandwidth, as in scikit-learn.
ARRIVAL = 1e-3


@dataclass(frozen=True)
class Terrain:
    """What seeds climb on."""

    # For each seed, Σ pull·weight·[1, row − anchor].
    totals: Callable[[Kernel, Floats], Floats]
    anchor: Floats
    space: Space

    def shift(self, kernel: Kernel, seeds: Floats) -> tuple[Floats, Floats]:
        """The pull of each seed's window, and its mean; or the seed, if the window is empty."""
        totals = self.totals(kernel, seeds)
        heights, sums = totals[:, :1], totals[:, 1:]
        has_rows = heights > 0
        means = self.space.snapped(self.anchor + sums / np.where(has_rows, heights, 1))
        # Rounding alone must not carry a seed out of a very small window.
        rounding = 2.0**-50 * (np.abs(seeds) + np.abs(self.anchor))
        moves = has_rows & (np.abs(means - seeds) > rounding)
        return heights[:, 0], np.where(moves, means, seeds)


@dataclass(frozen=True)
class Climbers:
    """Seeds on their way up."""

    positions: Floats
    # The weight of the first seeds that have merged into each.
    weights: Floats
    # The whole pull of each one's last window.
    heights: Floats
    moving: Bools

    @classmethod
    def at(cls, seeds: Floats, weights: Floats) -> Climbers:
        n = len(seeds)
        return cls(seeds.copy(), weights, np.zeros(n), np.ones(n, bool))

    def merged(self, radius: float) -> Climbers:
        """Let the heavier climber absorb those within `radius`.

        At radius 0 only climbers with the same future merge, which changes no result.
        """
        if radius:
            kept, into = absorb(self.positions, self.weights, radius)
        else:
            final_heights = np.where(self.moving, -1, self.heights)
            kept, into = group_duplicates(np.column_stack([final_heights, self.positions]))
        weights = np.bincount(into, self.weights).astype(float)
        return Climbers(self.positions[kept], weights, self.heights[kept], self.moving[kept])


def climb(
    climbers: Climbers, terrain: Terrain, kernel: Kernel, max_steps: int, progress: Progress
) -> tuple[Climbers, int]:
    """Move the climbers until all have arrived. Return what is left of them, and the steps."""
    step = 0
    while step < max_steps and climbers.moving.any():
        step += 1
        active = climbers.moving.nonzero()[0]
        before = climbers.positions[active]
        climbers.heights[active], after = terrain.shift(kernel, before)
        lengths = np.sqrt(squared_norms(after - before))
        climbers.moving[active] = lengths > ARRIVAL * kernel.bandwidth
        climbers.positions[active] = after
        climbers = climbers.merged(kernel.merge_radius)
        progress()
    return climbers, step


def absorb(points: Floats, priority: Floats, radius: float) -> tuple[Ints, Ints]:
    """By falling priority, each point that is still free takes the free ones within `radius`.

    Returns the positions of the points that are kept, and each point's place among those.
    """
    tree = cKDTree(points)
    owner = np.arange(len(points))
    free = np.ones(len(points), bool)
    if len(points) > 16:  # Lone points need no turn. Any neighbor will do, and eps finds one soon.
        to_neighbor, _ = tree.query(points, [2], eps=1, distance_upper_bound=4 * radius)
        free = to_neighbor[:, 0] <= 2 * radius
    order = np.argsort(-priority, kind="stable")
    crowded = order[free[order]]
    for point in crowded.tolist():
        if free[point]:
            close = np.array(tree.query_ball_point(points[point], radius))
            close = close[free[close]]
            owner[close], free[close] = point, False
    kept, into = np.unique(owner, return_inverse=True)
    return kept, into


# --- Where climbs start: at given seeds, on a grid, or at every row.


class Seeds(NamedTuple):
    """Starting points, and the weight of the rows that each stands for."""

    points: Floats
    weights: Floats


@dataclass(frozen=True)
class Seeding:
    """What the caller asked for: the given seeds, else a grid, else every row."""

    seeds: Floats | None = None
    on_grid: bool = False
    min_bin_weight: float = 0

    def start(self, rows: RowBlocks, pitch: float) -> tuple[Seeds | None, Seeds | None]:
        """The seeds, or None for every row; and spare ones, for rows that those may not reach."""
        if self.seeds is not None:
            return Seeds(self.seeds, np.ones(len(self.seeds))), None
        if not self.on_grid:
            return None, None
        bins = rows.map_reduce(Bins.of, pitch, rows.max_gathered)
        is_full = bins.weights >= self.min_bin_weight
        if not is_full.any():
            raise ValueError("No bin holds min_bin_freq rows. Lower it, or raise the bandwidth.")
        if is_full.sum() == bins.n_rows and rows.n_rows <= rows.max_gathered:
            return None, None  # No two rows share a bin, so the rows are the better seeds.
        points, members = _grid_points(bins.cells[is_full], pitch), bins.members[is_full]
        weights = bins.weights[is_full]
        # A row may be √d/2 pitches from its grid point, which is out of reach past 4 columns.
        is_far = squared_norms(members - points) > pitch**2
        return Seeds(points, weights), Seeds(members[is_far], weights[is_far])


@dataclass(frozen=True)
class Bins:
    """The grid points that rows are nearest to, in units of the pitch."""

    cells: Floats
    # One row in each bin, and the weight of them all.
    members: Floats
    weights: Floats
    n_rows: int
    max_bins: float

    @classmethod
    def of(cls, block: Rows, pitch: float, max_bins: float) -> Bins:
        present = np.flatnonzero(block.weights_of())
        points, weights = block.read(present), block.weights_of(present)
        return cls(np.round(points / pitch), points, weights, len(present), max_bins)._merged()

    def __add__(self, other: Bins) -> Bins:
        cells = np.vstack([self.cells, other.cells])
        members = np.vstack([self.members, other.members])
        weights = np.append(self.weights, other.weights)
        return Bins(cells, members, weights, self.n_rows + other.n_rows, self.max_bins)._merged()

    def _merged(self) -> Bins:
        first, groups = group_duplicates(self.cells)
        if len(first) > self.max_bins:
            raise ValueError(
                f"bin_seeding gives more than {self.max_bins:,} seeds, the limit on Dask. Raise "
                "the bandwidth, pass seeds, or use MeanShift() with no kernel and no bandwidth."
            )
        weights = np.bincount(groups, self.weights).astype(float)
        return Bins(self.cells[first], self.members[first], weights, self.n_rows, self.max_bins)


def _grid_points(cells: Floats, pitch: float) -> Floats:
    """scikit-learn's seeds are float32. Follow it wherever that is only a matter of rounding."""
    fits_float32 = 1e-30 < pitch < 1e30 and np.abs(cells).max() < 2**13
    if not fits_float32:
        return cells * pitch
    return (cells.astype(np.float32) * np.float32(pitch)).astype(np.float64)


# --- The weighted sum of the rows around each seed, without a seeds × rows table.
#
# Rows and seeds are both cut into k-d leaves. Where a kernel gives the same pull at the least and
# at the greatest distance between two leaves, the rows' stored sum serves; that pull is usually 0.
# Only the other leaves are opened.


# Up to this many pairs, one table costs less than pruning.
SMALL_JOB = 2**16
# Leaves of seeds are pruned, and handed to a thread, this many at a time.
BATCH = 16
# Threads only pay for tables of at least about this many pairs.
THREADED_TABLE = 2**15
# The cost of a step is judged from about this many groups of seeds.
N_PROBES = 32


class Index(NamedTuple):
    """Rows and their moments in leaf order, and each leaf's summed moments."""

    leaves: Leaves
    rows: Floats
    moments: Floats
    sums: Floats


class Windows:
    """Weighted rows, ready to be summed around any seeds."""

    def __init__(self, rows: Floats, weights: Floats, anchor: Floats) -> None:
        self.rows = rows
        self.moments = np.column_stack([weights, weights[:, None] * (rows - anchor)])
        # In many columns few leaves are ruled out, so larger ones cost less.
        self.leaf_size = 32 if rows.shape[1] <= 4 else 128

    @cached_property
    def index(self) -> Index:
        leaves = Leaves.of(self.rows, self.leaf_size)
        moments = self.moments[leaves.order]
        sums = np.add.reduceat(moments, leaves.starts)
        return Index(leaves, self.rows[leaves.order], moments, sums)

    def totals(self, kernel: Kernel, seeds: Floats) -> Floats:
        """For each seed, Σ pull·weight·[1, row − anchor]."""
        if len(seeds) * len(self.rows) <= SMALL_JOB:
            return self.unpruned_totals(kernel, seeds)
        groups = self._groups(seeds)
        batches = np.array_split(np.arange(len(groups.sizes)), 1 + len(groups.sizes) // BATCH)
        work = partial(self._batch_totals, kernel, seeds[groups.order], groups)
        first, n_pairs = work(batches[0])
        threads_pay = n_pairs > THREADED_TABLE * len(batches[0])
        others = (parallel_map if threads_pay else map)(work, batches[1:])
        totals = np.empty((len(seeds), self.moments.shape[1]))
        totals[groups.order] = np.vstack([first, *(part for part, _ in others)])
        return totals

    def unpruned_totals(self, kernel: Kernel, seeds: Floats) -> Floats:
        """`totals` from every pair, which spares building the index."""
        return _pulled(kernel, seeds, self.rows, self.moments)

    def cost(self, kernel: Kernel, seeds: Floats) -> float:
        """About how many distances `totals` would compute."""
        groups = self._groups(seeds)
        probes = np.arange(0, len(groups.sizes), 1 + len(groups.sizes) // N_PROBES)
        near, _, must_open = self._prune(kernel, groups, probes)
        rows_opened = must_open @ self.index.leaves.sizes[near]
        return len(seeds) * float(np.average(rows_opened, weights=groups.sizes[probes]))

    def _groups(self, seeds: Floats) -> Leaves:
        # Sparser seeds go in smaller groups, or each group would reach most of the rows.
        seeds_per_row = min(len(seeds) / len(self.rows), 1)
        return Leaves.of(seeds, 1 + int(2 * self.leaf_size * seeds_per_row**0.4))

    def _prune(self, kernel: Kernel, groups: Leaves, batch: Ints) -> tuple[Ints, Floats, Bools]:
        """The leaves in reach; and by group and such leaf, the one pull or the need to look."""
        leaves, centers, radii = self.index.leaves, groups.centers[batch], groups.radii[batch]
        # One ball around the whole batch rules out most leaves at once.
        from_first = np.sqrt(squared_norms(centers - centers[0]))
        batch_radius = (from_first + radii).max()
        least, _ = _distance_range(centers[:1], leaves.centers, leaves.radii + batch_radius)
        near = np.flatnonzero(kernel.at(least[0]))

        both_radii = leaves.radii[near] + radii[:, None]
        least, most = _distance_range(centers, leaves.centers[near], both_radii)
        strongest, weakest = kernel.at(least), kernel.at(most)
        must_open = strongest != weakest
        return near, np.where(must_open, 0, weakest), must_open

    def _batch_totals(
        self, kernel: Kernel, seeds: Floats, groups: Leaves, batch: Ints
    ) -> tuple[Floats, int]:
        """The totals for the seeds in some groups, and the number of distances computed."""
        leaves, rows, moments, sums = self.index
        near, pulls, must_open = self._prune(kernel, groups, batch)
        from_closed_leaves = pulls @ sums[near]
        parts, n_pairs = [], 0
        for group, from_closed, opens in zip(batch, from_closed_leaves, must_open, strict=True):
            start = groups.starts[group]
            own_seeds = seeds[start : start + groups.sizes[group]]
            opened = leaves.span(near[opens])
            from_opened = _pulled(kernel, own_seeds, rows.take(opened, 0), moments.take(opened, 0))
            parts.append(from_closed + from_opened)
            n_pairs += len(own_seeds) * len(opened)
        return np.vstack(parts), n_pairs


def _distance_range(a: Floats, b: Floats, radii: Floats) -> tuple[Floats, Floats]:
    """The least and the greatest distance between balls at a and b whose radii add up to these."""
    apart = np.sqrt(squared_distances(a, b))
    slack = radii + 1e-12 * (apart + radii)
    return np.maximum(apart - slack, 0), apart + slack


def _pulled(kernel: Kernel, seeds: Floats, rows: Floats, moments: Floats) -> Floats:
    totals = np.zeros((len(seeds), moments.shape[1]))
    if len(rows):
        for tile in tiles(len(rows), 8 * len(seeds)):
            totals += kernel.between(seeds, rows[tile]) @ moments[tile]
    return totals
