"""Mean shift over every row, at one bandwidth."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from clustering._algorithms.mean_shift.climb import Climbers, Terrain, absorb, climb
from clustering._algorithms.mean_shift.kernels import Flat, Gaussian, Kernel
from clustering._algorithms.mean_shift.seeds import bin_seeds
from clustering._algorithms.mean_shift.windows import Windows
from clustering._core.blocks import RowBlocks
from clustering._core.distances import squared_norms
from clustering._core.duplicates import distinct_rows
from clustering._core.rows import Rows
from clustering._core.sampling import gather
from clustering._core.statistics import anchor_of, mean_and_scatter
from clustering._core.types import Floats, Tick

# One step over this many pairs takes minutes, and a climb takes dozens of steps.
MAX_PAIRS = 10**11
# For more seeds than this, it pays to index a block even if it is read anew for each step.
FEW_SEEDS = 128


class OutOfReachError(ValueError):
    """No seed has a row in its window."""


@dataclass(frozen=True)
class Seeding:
    """Where to start: at the given seeds, else on a grid, else at every row."""

    seeds: Floats | None = None
    on_grid: bool = False
    min_bin_weight: float = 0


@dataclass(frozen=True)
class Modes:
    """Where the seeds ended."""

    centers: Floats
    n_iter: int
    converged: bool


def mean_shift(
    rows: RowBlocks, kernel: Kernel, seeding: Seeding, max_iter: int, tick: Tick
) -> Modes:
    """Climb from the seeds, and return one center for each mode."""
    seeds: tuple[Floats, Floats] | None = None
    if seeding.seeds is not None:
        seeds = seeding.seeds, np.ones(len(seeding.seeds))
    elif seeding.on_grid:
        seeds = bin_seeds(rows, kernel.bandwidth, seeding.min_bin_weight)
    terrain, climbers = (_in_memory if rows.in_memory else _in_blocks)(rows, kernel, seeds)
    # scikit-learn does not count the flat kernel's last step.
    uncounted = int(isinstance(kernel, Flat))
    steps = max(max_iter + uncounted, 1)
    climbers, steps = climb(climbers, terrain, kernel, steps, kernel.merge_radius, tick=tick)
    if climbers.heights.any():
        return Modes(_one_per_mode(climbers, kernel), steps - uncounted, not climbers.moving.any())
    if seeding.seeds is None and rows.in_memory:  # In many columns, a grid is far from all rows.
        return mean_shift(rows, kernel, Seeding(), max_iter, tick)
    raise OutOfReachError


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


def _one_per_mode(climbers: Climbers, kernel: Kernel) -> Floats:
    """The climbers that found rows, highest first, less any that stalled near a higher one."""
    found = climbers.heights > 0
    ranked = np.column_stack([climbers.heights, climbers.positions])[found]
    ranked = distinct_rows(ranked, climbers.mass[found])[0][::-1, 1:]
    return ranked[absorb(ranked, -np.arange(len(ranked), dtype=np.float64), kernel.resolution)[0]]


def _in_memory(
    rows: RowBlocks, kernel: Kernel, seeds: tuple[Floats, Floats] | None
) -> tuple[Terrain, Climbers]:
    points, weights, _ = distinct_rows(*gather(rows))
    anchor = np.clip(0, points.min(axis=0), points.max(axis=0))
    windows = Windows(points, weights, anchor)
    if seeds is None:
        seeds = points, weights
        if isinstance(kernel, Gaussian) and _fit_in_ball(points, kernel.bandwidth):
            seeds = points[:1], weights[:1]  # The density is log-concave, so it has one mode.
    budget = MAX_PAIRS / max(1, rows.n_columns / 32)
    if len(seeds[0]) * len(points) > budget and windows.estimated_pairs(kernel, seeds[0]) > budget:
        raise ValueError(
            f"Climbing from {len(seeds[0]):,} seeds over {len(points):,} rows is past the limit of "
            f"{budget:.0e} distances in a step. Set bin_seeding=True, pass fewer seeds, or let "
            "MeanShift() choose the bandwidth."
        )
    return Terrain(windows.totals, anchor), Climbers.at(*seeds)


def _fit_in_ball(points: Floats, radius: float) -> bool:
    return bool(np.sqrt(squared_norms(points - points.mean(axis=0)).max()) < radius / 2)


def _in_blocks(
    rows: RowBlocks, kernel: Kernel, seeds: tuple[Floats, Floats] | None
) -> tuple[Terrain, Climbers]:
    if seeds is None:
        raise ValueError(
            "Mean shift from every row cannot scale on Dask. Set bin_seeding=True, pass seeds, or "
            "let MeanShift() choose the bandwidth."
        )
    anchor = anchor_of(rows)
    return Terrain(partial(rows.sweep, _block_totals, anchor), anchor), Climbers.at(*seeds)


def _block_totals(block: Rows, anchor: Floats, kernel: Kernel, seeds: Floats) -> Floats:
    windows = Windows(block.read(), block.weights_of(), anchor)
    return (windows.totals if len(seeds) > FEW_SEEDS else windows.unpruned_totals)(kernel, seeds)
