"""Mean shift with a fixed kernel (Fukunaga and Hostetler, 1975), over every row.

Each seed x repeats the step

    x ← Σᵢ wᵢ K(‖xᵢ − x‖) xᵢ / Σᵢ wᵢ K(‖xᵢ − x‖),

which moves it to the mean of its window, and so toward a mode of the density. The denominator is
the kernel density estimate at x, up to a constant, and is called the seed's density here.

1. Start from the given seeds, from a grid, or from every row.
2. Step until no seed moves. Seeds that meet go on as one.
3. Of the ends that are close together, keep the densest. These are the modes.
4. Give each row to its nearest mode.

The flat kernel follows scikit-learn in its tolerance, its grid, its ties and its count of steps,
so as to give the same result.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.spatial import cKDTree

from clustering._core.blocks import RowBlocks, count_and_weight, gather_rows
from clustering._core.distances import squared_norms
from clustering._core.model import PrototypeModel, numbered_by_size
from clustering._core.rows import Rows, group_duplicates
from clustering._core.summaries import BoundingBox, mean_and_scatter, summation_origin
from clustering._core.types import Floats, Frozen, Ints, Progress
from clustering._formatting import check_limit
from clustering._mean_shift.haversine import arc_to_chord, nearest_on_sphere
from clustering._mean_shift.kernels import (
    FlatKernel,
    Kernel,
    KernelSums,
    direct_sums,
    make_kernel,
    row_moments,
)
from clustering._mean_shift.partition import unique_points

# A seed has converged when its step is at most this share of the bandwidth, as in scikit-learn.
STEP_TOLERANCE = 1e-3
FEWER_SEEDS = "Set bin_seeding=True, pass fewer seeds, or use MeanShift() with its defaults."


class MeanShiftSettings(NamedTuple):
    """The caller's choices, checked, and in the units of the rows."""

    # Whether the rows are places on Earth, as points of a sphere in three dimensions.
    on_sphere: bool
    # What the caller's rows were divided by.
    unit: float
    kernel_name: str
    n_rings: int
    # Without seeds, the climbs start from a grid if `bin_seeding`, and otherwise from every row.
    seeds: Floats | None
    bin_seeding: bool
    min_bin_weight: float
    cluster_all: bool
    max_iter: int
    progress: Progress

    def kernel(self, bandwidth: float) -> Kernel:
        """The fixed kernel at a bandwidth in the caller's units, as it applies to the rows."""
        # Beyond these limits, h² would overflow or underflow, and no window would change.
        h = min(max(bandwidth / self.unit, 1e-150), 1e150)
        return make_kernel(self.kernel_name, arc_to_chord(h) if self.on_sphere else h, self.n_rings)

    def project(self, points: Floats) -> Floats:
        """The nearest points of the space in which the rows lie."""
        return nearest_on_sphere(points) if self.on_sphere else points


class Seeds(NamedTuple):
    """Starting points, and the weight of the rows that each stands for."""

    points: Floats
    weights: Floats


# From some points to the density at each, and the mean of its window.
Step: TypeAlias = Callable[[Floats], tuple[Floats, Floats]]
# The (k, d) modes that some climbs found, the steps of the longest, and whether all converged.
Modes: TypeAlias = tuple[Floats, int, bool]
# The model, whose `centers` are set; the rows' labels, or None if they are still to be computed
# from the model; the steps of the longest climb; and whether all climbs converged.
MeanShiftResult: TypeAlias = tuple[PrototypeModel, Ints | None, int, bool]


def fit_fixed(rows: RowBlocks, bandwidth: float, settings: MeanShiftSettings) -> MeanShiftResult:
    """Find the modes, and give each row to the nearest. The bandwidth is in the caller's units."""
    kernel = settings.kernel(bandwidth)
    centers, n_iter, converged = find_modes(rows, kernel, settings)
    if not len(centers):
        raise ValueError(
            f"No point was within bandwidth={bandwidth:.6g} of any seed. "
            "Raise the bandwidth, or pass seeds that are nearer to the rows."
        )
    model, labels = PrototypeModel.at_centers(centers), None
    if not isinstance(kernel, FlatKernel):  # That one keeps scikit-learn's order, densest first.
        model, centers, labels = numbered_by_size(rows, model, centers)
    if not settings.cluster_all:
        model, labels = replace(model, max_distance=kernel.bandwidth), None
    return replace(model, centers=centers), labels, n_iter, converged


def find_modes(rows: RowBlocks, kernel: Kernel, settings: MeanShiftSettings) -> Modes:
    """Climb from the seeds, and then from any spare seeds that the modes so far leave uncovered."""
    seeds, spares = _choose_seeds(rows, kernel.bandwidth, settings)
    if rows.n_rows <= rows.max_gathered:  # Gather the rows, to index them once.
        distinct = Seeds(*unique_points(*gather_rows(rows)))
        origin = BoundingBox.around_observed(distinct.points).anchor
        seeds, index = seeds or distinct, KernelSums(kernel, *distinct, origin)
        _refuse_too_many_pairs(index, seeds.points)
        step = partial(_mean_shift_step, index.pruned, origin, settings)
    elif seeds:  # Each step visits every block.
        origin = summation_origin(rows)
        sum_blocks = partial(rows.map_reduce, _block_sums, origin, kernel)
        step = partial(_mean_shift_step, sum_blocks, origin, settings)
    else:
        cause = f"Mean shift from each of more than {rows.max_gathered:,} rows cannot scale on Dask"
        raise ValueError(f"{cause}. {FEWER_SEEDS}")

    centers, n_iter, converged = _climb(seeds, step, kernel, settings)
    if spares:
        uncovered = _uncovered_seeds(spares, centers, kernel.bandwidth)
        more, more_steps, more_converged = _climb(uncovered, step, kernel, settings)
        centers = _distinct_modes(np.vstack([centers, more]), kernel)
        n_iter, converged = max(n_iter, more_steps), converged and more_converged
    return centers, n_iter, converged


def norm_bandwidth(rows: RowBlocks) -> float:
    """h = ‖mean row‖, the rule of the weighted kernel's tutorial. It fails on centered data."""
    mean, scatter, weight = mean_and_scatter(rows, summation_origin(rows))
    norm = float(np.sqrt(squared_norms(mean)))
    if norm <= 1e-6 * np.sqrt(scatter / weight):
        raise ValueError(
            "bandwidth='norm' is the length of the mean row, which is 0 because X is centered. "
            "Use bandwidth=None to choose one from the data, or give a number."
        )
    return norm


# --- The climb ---


def _climb(seeds: Seeds, step: Step, kernel: Kernel, settings: MeanShiftSettings) -> Modes:
    """Step until all seeds have converged. Return the modes, densest first."""
    points, weights = settings.project(seeds.points).copy(), seeds.weights
    densities, is_moving = np.zeros(len(points)), np.ones(len(points), bool)
    n_steps, uncounted = 0, int(isinstance(kernel, FlatKernel))  # scikit-learn omits the last step.
    while n_steps < max(settings.max_iter + uncounted, 1) and is_moving.any():
        n_steps += 1
        active = is_moving.nonzero()[0]
        before = points[active]
        densities[active], after = step(before)
        step_lengths = np.sqrt(squared_norms(after - before))
        points[active], is_moving[active] = after, step_lengths > STEP_TOLERANCE * kernel.bandwidth

        # Of seeds that meet, the heavier goes on, with the weight of them all.
        if kernel.merge_radius:
            kept, into = merge_within(points, weights, kernel.merge_radius)
        else:  # Only seeds that coincide exactly are merged, which changes no result.
            final_densities = np.where(is_moving, -1, densities)
            kept, into = group_duplicates(np.column_stack([final_densities, points]))
        points, densities, is_moving = points[kept], densities[kept], is_moving[kept]
        weights = np.bincount(into, weights).astype(float)
        settings.progress()

    # Ties in density are broken by the coordinates, as in scikit-learn.
    densest_first = np.lexsort([*points.T[::-1], densities])[::-1]
    ends = points[densest_first[densities[densest_first] > 0]]
    return _distinct_modes(ends, kernel), n_steps - uncounted, not is_moving.any()


def _mean_shift_step(
    sum_at: Callable[[Floats], Floats], origin: Floats, settings: MeanShiftSettings, points: Floats
) -> tuple[Floats, Floats]:
    """The density at each point, and the mean of its window. With an empty window, it stays."""
    sums = sum_at(points)
    densities, offsets = sums[:, :1], sums[:, 1:]
    has_rows = densities > 0
    means = settings.project(origin + offsets / np.where(has_rows, densities, 1))
    # Rounding alone must not carry a seed out of a very small window.
    rounding = 2.0**-50 * (np.abs(points) + np.abs(origin))
    moves = has_rows & (np.abs(means - points) > rounding)
    return densities[:, 0], np.where(moves, means, points)


def _distinct_modes(ends: Floats, kernel: Kernel) -> Floats:
    """Drop each end of a climb that is within `mode_radius` of an earlier one that is kept."""
    kept, _ = merge_within(ends, -np.arange(len(ends), dtype=np.float64), kernel.mode_radius)
    return ends[kept]


def merge_within(points: Floats, priority: Floats, radius: float) -> tuple[Ints, Ints]:
    """Greedy non-maximum suppression of (n, d) points.

    By falling priority, each point that is still free absorbs the free ones within `radius`.
    Returns the indices of the points that are kept, and for each point, which of those absorbed it.
    """
    tree = cKDTree(points)
    owner, is_free = np.arange(len(points)), np.ones(len(points), bool)
    # A point with no neighbor in range needs no turn in the loop. With eps=1, a quick search
    # overstates the distance to the nearest by a factor of at most 2.
    if len(points) > 16:
        to_neighbor, _ = tree.query(points, [2], eps=1, distance_upper_bound=4 * radius)
        is_free = to_neighbor[:, 0] <= 2 * radius
    order = np.argsort(-priority, kind="stable")
    for point in order[is_free[order]].tolist():
        if is_free[point]:
            close = np.array(tree.query_ball_point(points[point], radius))
            close = close[is_free[close]]
            owner[close], is_free[close] = point, False
    return np.unique(owner, return_inverse=True)


# --- Kernel sums over all rows ---

# A resource limit: one step over this many pairs takes minutes, and a climb takes dozens of steps.
# Past CHEAP_COLUMNS columns, a pair costs more in proportion.
MAX_PAIRS, CHEAP_COLUMNS = 10**11, 32
# A heuristic: for more seeds than this, it pays to index a block even for a single step.
MAX_DIRECT_SEEDS = 128


def _refuse_too_many_pairs(index: KernelSums, seeds: Floats) -> None:
    budget = MAX_PAIRS / max(1, seeds.shape[1] / CHEAP_COLUMNS)
    if len(seeds) * len(index.rows) > budget:  # Otherwise no estimate is needed.
        n_pairs = round(index.estimate_pairs(seeds))
        check_limit("The number of distances in a step", n_pairs, round(budget), FEWER_SEEDS)


def _block_sums(block: Rows, origin: Floats, kernel: Kernel, seeds: Floats) -> Floats:
    rows, weights = block.read(), block.weights_of()
    if len(seeds) <= MAX_DIRECT_SEEDS or not len(rows):
        return direct_sums(kernel, seeds, rows, row_moments(rows, weights, origin))
    return KernelSums(kernel, rows, weights, origin).pruned(seeds)


# --- Seeds ---


def _choose_seeds(
    rows: RowBlocks, bandwidth: float, settings: MeanShiftSettings
) -> tuple[Seeds | None, Seeds | None]:
    """The seeds, or None for every row; and any spare seeds.

    Bin seeding rounds the rows to a grid whose spacing is the bandwidth h. A row may be h·√d/2
    from its grid point, which past 4 columns is outside the window. So if the row that represents
    a bin is that far, it becomes a spare seed. scikit-learn has none of those.
    """
    if settings.seeds is not None:
        return Seeds(settings.seeds, np.ones(len(settings.seeds))), None
    if not settings.bin_seeding:
        return None, None
    bins = rows.map_reduce(_block_bins, bandwidth, rows.max_gathered)
    is_full = bins.weights >= settings.min_bin_weight
    if not is_full.any():
        raise ValueError("No bin holds min_bin_freq rows. Lower it, or raise the bandwidth.")
    members, weights = bins.members[is_full], bins.weights[is_full]
    if rows.n_rows <= rows.max_gathered and len(members) == rows.map_reduce(count_and_weight)[0]:
        return None, None  # No two rows share a bin, so the rows are the better seeds.
    points = _grid_points(np.round(members / bandwidth), bandwidth)
    is_far = squared_norms(members - points) > bandwidth**2
    return Seeds(points, weights), Seeds(members[is_far], weights[is_far])


class GridBins(Frozen):
    """The occupied bins of a grid. Those of two blocks can be added."""

    # One row of each bin, and the weight of all its rows.
    members: Floats
    weights: Floats
    spacing: float
    max_bins: float

    def __add__(self, other: GridBins) -> GridBins:
        members = np.vstack([self.members, other.members])
        return _binned(members, np.append(self.weights, other.weights), self.spacing, self.max_bins)


def _block_bins(block: Rows, spacing: float, max_bins: float) -> GridBins:
    present = np.flatnonzero(block.weights_of())
    return _binned(block.read(present), block.weights_of(present), spacing, max_bins)


def _binned(points: Floats, weights: Floats, spacing: float, max_bins: float) -> GridBins:
    """Make one bin of the points that round to the same grid point."""
    first, bins = group_duplicates(np.round(points / spacing))
    cure = "Raise the bandwidth, pass seeds, or use MeanShift() with its defaults."
    check_limit("On Dask, the number of seeds from bin_seeding", len(first), max_bins, cure)
    return GridBins(points[first], np.bincount(bins, weights).astype(float), spacing, max_bins)


def _grid_points(coordinates: Floats, spacing: float) -> Floats:
    """coordinates × spacing; in float32 like scikit-learn's, wherever that only rounds them."""
    if 1e-30 < spacing < 1e30 and np.abs(coordinates).max() < 2**13:
        return (coordinates.astype(np.float32) * np.float32(spacing)).astype(np.float64)
    return coordinates * spacing


def _uncovered_seeds(spares: Seeds, centers: Floats, bandwidth: float) -> Seeds:
    """The spare seeds that are beyond the bandwidth of every center, thinned to one in a window."""
    is_far = cKDTree(centers).query(spares.points)[0] > bandwidth
    points, weights = spares.points[is_far], spares.weights[is_far]
    kept, into = merge_within(points, weights, bandwidth)
    return Seeds(points[kept], np.bincount(into, weights).astype(float))
