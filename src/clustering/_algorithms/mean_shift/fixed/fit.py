"""Mean shift over every row, at one bandwidth."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from clustering._algorithms.mean_shift.cells import distinct
from clustering._algorithms.mean_shift.fixed.climb import Climbers, Terrain, absorb, climb
from clustering._algorithms.mean_shift.fixed.seeds import Seeding, Seeds
from clustering._algorithms.mean_shift.fixed.windows import Windows
from clustering._algorithms.mean_shift.kernels import Flat, Kernel
from clustering._algorithms.mean_shift.settings import Fit, Settings
from clustering._algorithms.mean_shift.spaces import Space
from clustering._core.blocks import RowBlocks
from clustering._core.distances import squared_norms
from clustering._core.labeling import Landmarks, numbered_by_size
from clustering._core.rows import Rows
from clustering._core.sampling import gather
from clustering._core.statistics import anchor_of, mean_and_scatter
from clustering._core.types import Floats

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
    model, centers, labels = Landmarks.at_centers(modes.centers), modes.centers, None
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
    mean, scatter, weight = mean_and_scatter(rows, anchor_of(rows))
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
    climbers, n_steps = climb(climbers, terrain, kernel, max_steps, settings.tick)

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
    points, weights = distinct(*gather(rows))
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
    anchor = anchor_of(rows)
    return Terrain(partial(rows.sweep, _block_totals, anchor), anchor, space), seeds


def _block_totals(block: Rows, anchor: Floats, kernel: Kernel, seeds: Floats) -> Floats:
    windows = Windows(block.read(), block.weights_of(), anchor)
    if len(seeds) <= FEW_SEEDS:
        return windows.unpruned_totals(kernel, seeds)
    return windows.totals(kernel, seeds)
