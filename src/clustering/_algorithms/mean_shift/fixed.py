"""Mean shift over every row, at one bandwidth."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.spatial import cKDTree

from clustering._algorithms.mean_shift.climb import Climbers, Terrain, absorb, climb
from clustering._algorithms.mean_shift.kernels import Flat, Gaussian, Kernel
from clustering._algorithms.mean_shift.seeds import Grid, Seeding, Seeds
from clustering._algorithms.mean_shift.spaces import Space
from clustering._algorithms.mean_shift.windows import Windows, share_opened
from clustering._core.blocks import RowBlocks
from clustering._core.distances import squared_norms
from clustering._core.duplicates import distinct_rows, group_duplicates
from clustering._core.rows import Rows
from clustering._core.sampling import gather
from clustering._core.statistics import anchor_of, mean_and_scatter
from clustering._core.types import Floats, Tick

# One step over this many pairs takes minutes, and a climb takes dozens of steps. A pair costs
# more past this many columns.
MAX_PAIRS, CHEAP_COLUMNS = 10**11, 32
# For more seeds than this, it pays to index a block even if it is read anew for each step.
FEW_SEEDS = 128


class OutOfReachError(ValueError):
    """No seed has a row in its window."""


@dataclass(frozen=True)
class Modes:
    """Where the seeds ended, highest first."""

    centers: Floats
    heights: Floats
    n_iter: int
    converged: bool

    def beside(self, more: "Modes", resolution: float) -> "Modes":
        """These modes, and those of `more` that are new."""
        centers = np.vstack([self.centers, more.centers])
        heights = np.append(self.heights, more.heights)
        kept, _ = absorb(centers, _first_is_highest(len(centers)), resolution)
        kept = kept[np.argsort(-heights[kept], kind="stable")]
        n_iter, converged = max(self.n_iter, more.n_iter), self.converged and more.converged
        return Modes(centers[kept], heights[kept], n_iter, converged)


def find_modes(
    rows: RowBlocks, kernel: Kernel, space: Space, seeding: Seeding, max_iter: int, tick: Tick
) -> Modes:
    """Climb from the seeds, and return one center for each mode."""
    can_gather = rows.n_rows <= rows.max_gathered
    grid, seeds = None, None
    if seeding.seeds is not None:
        seeds = Seeds(seeding.seeds, np.ones(len(seeding.seeds)))
    elif seeding.on_grid:
        grid = Grid.of(rows, kernel.bandwidth, seeding.min_bin_weight)
        if len(grid.cells) == grid.n_rows and can_gather:
            grid = None  # No two rows share a cell, so the rows are the better seeds.
        else:
            points, weights = grid.seeds()
            seeds = Seeds(space.snapped(points), weights)

    terrain, seeds = (_gathered if can_gather else _swept)(rows, kernel, space, seeds)
    modes = _climb_from(seeds, terrain, kernel, max_iter, tick)

    # In many columns, a grid is far from some rows, or from all.
    if grid and not len(modes.centers) and can_gather:
        return find_modes(rows, kernel, space, Seeding(), max_iter, tick)
    if grid and (strays := grid.stray_seeds(rows, modes.centers)):
        strays = _bound_elsewhere(strays, modes.centers, terrain, kernel)
        if len(strays.points):
            more = _climb_from(strays, terrain, kernel, max_iter, tick)
            modes = modes.beside(more, kernel.resolution)
    if not len(modes.centers):
        raise OutOfReachError
    return modes


def norm_bandwidth(rows: RowBlocks) -> float:
    """The length of the mean row."""
    mean, scatter, weight = mean_and_scatter(rows, anchor_of(rows))
    length = float(np.sqrt(squared_norms(mean)))
    if length <= 1e-6 * np.sqrt(scatter / weight):
        raise ValueError(
            "bandwidth='norm' is the length of the mean row, which is 0 because X is centered. "
            "Use bandwidth=None to choose one from the data, or give a number."
        )
    return length


def _climb_from(seeds: Seeds, terrain: Terrain, kernel: Kernel, max_iter: int, tick: Tick) -> Modes:
    """The ends of the climbs that found rows, less any that stalled near a higher one."""
    uncounted = int(isinstance(kernel, Flat))  # scikit-learn does not count the last step.
    max_steps = max(max_iter + uncounted, 1)
    climbers, n_steps = climb(Climbers.at(*seeds), terrain, kernel, max_steps, tick)

    # By height, and then by coordinates, as scikit-learn breaks ties.
    ends = np.column_stack([climbers.heights, climbers.positions])
    rising, _, _ = distinct_rows(ends, climbers.weights)
    falling = rising[rising[:, 0] > 0][::-1]
    heights, centers = falling[:, 0], falling[:, 1:]
    kept, _ = absorb(centers, _first_is_highest(len(centers)), kernel.resolution)
    return Modes(centers[kept], heights[kept], n_steps - uncounted, not climbers.moving.any())


def _bound_elsewhere(seeds: Seeds, centers: Floats, terrain: Terrain, kernel: Kernel) -> Seeds:
    """The seeds that a first step does not take to the hilltop of one of the centers."""
    _, stepped = terrain.shift(kernel, seeds.points)
    to_center, _ = cKDTree(centers).query(stepped)
    is_far = to_center > kernel.resolution
    return Seeds(seeds.points[is_far], seeds.weights[is_far])


def _first_is_highest(count: int) -> Floats:
    return -np.arange(count, dtype=np.float64)


def _gathered(
    rows: RowBlocks, kernel: Kernel, space: Space, seeds: Seeds | None
) -> tuple[Terrain, Seeds]:
    """A terrain that holds all rows in one index, and the seeds, which are the rows by default."""
    points, weights = gather(rows)
    if seeds is None and isinstance(kernel, Gaussian):
        seeds = _one_seed_if_enough(points, kernel.bandwidth)
    _refuse_too_many_pairs(points, kernel, seeds)
    points, weights, _ = distinct_rows(points, weights)
    anchor = np.clip(0, points.min(axis=0), points.max(axis=0))
    windows = Windows(points, weights, anchor)
    return Terrain(windows.totals, anchor, space), seeds or Seeds(points, weights)


def _one_seed_if_enough(points: Floats, sigma: float) -> Seeds | None:
    """If the rows fit in a ball of diameter σ, their density is log-concave, and has one mode."""
    middle = points.min(axis=0) / 2 + points.max(axis=0) / 2  # Repeats and order cannot move it.
    radius = np.sqrt(squared_norms(points - middle).max())
    return Seeds(middle[None], np.ones(1)) if radius < sigma / 2 else None


def _refuse_too_many_pairs(points: Floats, kernel: Kernel, seeds: Seeds | None) -> None:
    budget = MAX_PAIRS / max(1, points.shape[1] / CHEAP_COLUMNS)
    if len(seeds.points if seeds else points) * len(points) <= budget:
        return
    one_of_each, _ = group_duplicates(points)
    points = points[one_of_each]
    starts = seeds.points if seeds else points
    if len(starts) * len(points) * share_opened(kernel, starts, points) > budget:
        raise ValueError(
            f"Climbing from {len(starts):,} seeds over {len(points):,} rows is past the limit of "
            f"{budget:.0e} distances in a step. Set bin_seeding=True, pass fewer seeds, or let "
            "MeanShift() choose the bandwidth."
        )


def _swept(
    rows: RowBlocks, kernel: Kernel, space: Space, seeds: Seeds | None
) -> tuple[Terrain, Seeds]:
    """A terrain that visits every block for every step, and the seeds."""
    if seeds is None:
        raise ValueError(
            f"Mean shift from each of more than {rows.max_gathered:,} rows cannot scale on Dask. "
            "Set bin_seeding=True, pass seeds, or let MeanShift() choose the bandwidth."
        )
    anchor = anchor_of(rows)
    return Terrain(partial(rows.sweep, _block_totals, anchor), anchor, space), seeds


def _block_totals(block: Rows, anchor: Floats, kernel: Kernel, seeds: Floats) -> Floats:
    windows = Windows(block.read(), block.weights_of(), anchor)
    if len(seeds) <= FEW_SEEDS:
        return windows.unpruned_totals(kernel, seeds)
    return windows.totals(kernel, seeds)
