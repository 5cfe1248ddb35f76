"""Reduce the rows to a few thousand weighted points in a few columns, for the adaptive kernel.

A *point* stands for one or more rows. It has a *weight*, which is what it adds to the density, and
a *count* of independent observations, which is what the valley test needs for a standard error.

1. Draw a sample, and merge its duplicates.
2. The empty space between two discrete values looks like a density valley, and would cut every
   cluster. So drop the categorical columns that are independent of all others, and dequantize the
   rounded ones. A category whose step dwarfs the spread of the measurements stays as it is.
3. Project many columns onto their leading principal components.
4. Pool many points into the leaves of a k-d tree.
5. Count the observations at each point.

The constants of this module are heuristics, except where they are called resource limits.
"""

from __future__ import annotations

import numpy as np
from numpy.random import Generator
from scipy.spatial import cKDTree
from scipy.special import chdtrc

from clustering._core.blocks import RowBlocks, sample_rows
from clustering._core.distances import squared_norms
from clustering._core.model import Projection
from clustering._core.stats import (
    MIN_SCALE_VALUES,
    Resolution,
    column_resolution,
    dequantized,
    principal_axes,
)
from clustering._core.types import Bools, Floats, Frozen, Ints
from clustering._mean_shift.partition import KDLeaves, cell_means, squared_residuals, unique_points

# Resource limits. The sample has about MAX_SAMPLE rows, and fewer, down to MIN_SAMPLE, if that
# would make more than MAX_ENTRIES entries.
MAX_SAMPLE, MIN_SAMPLE, MAX_ENTRIES = 50_000, 1_000, 2**23
# Rows have no near neighbors in many columns, so this many principal components stand for them.
MAX_COMPONENTS = 16
# Resource limits. More points than MAX_POINTS are pooled into about that many leaves, which are
# filled to about two thirds of their capacity. Hundreds of modes get MOST_POINTS.
MAX_POINTS, MOST_POINTS, LEAF_FILL = 4_000, 20_000, 2 / 3


class PointSummary(Frozen):
    """Distinct (n, d) points in the coordinates of `projection`."""

    points: Floats
    weights: Floats
    counts: Floats
    # The side of the cell that each point pools, or 0 for a single row.
    cell_widths: Floats
    # One of the rows that each point stands for, without the noise of dequantization.
    members: Floats
    projection: Projection
    # The mean row, in all columns.
    mean: Floats
    # The total variance of the rows in the directions that the projection leaves out.
    residual_variance: float


def summarize(rows: RowBlocks, rng: Generator, max_points: int) -> PointSummary:
    """Sample the rows, keep what tells them apart, and pool those that are close."""
    # 1. Sample.
    sample_size = int(np.clip(MAX_ENTRIES // rows.n_columns, MIN_SAMPLE, MAX_SAMPLE))
    points, weights = sample_rows(rows, sample_size, rng)
    if (weights % 1).any():  # Only whole weights are numbers of copies.
        weights = weights / weights.mean()
    points, weights = unique_points(points.astype(np.float64, copy=False), weights)
    mean = np.average(points, axis=0, weights=weights)

    # 2. Drop or dequantize discrete columns.
    columns = select_columns(points, weights)
    residual = _total_variance(np.delete(points, columns, axis=1), weights)
    origin = np.median(points[:, columns], axis=0)
    members, weights = unique_points(points[:, columns] - origin, weights)
    points, members, weights = dequantize_points(members, weights, sample_size)

    # 3. Project.
    axes = None
    if len(columns) > MAX_COMPONENTS and len(points) > 1:
        axes = _leading_axes(points, weights)
        residual += _total_variance(points - points @ axes @ axes.T, weights)
        points, members = points @ axes, members @ axes
    projection = Projection(columns=columns, origin=origin, axes=axes)

    # 4. Pool, and 5. count.
    n_pooled: Floats = np.ones(len(points))
    widths: Floats = np.zeros(len(points))
    if len(points) > max_points:
        leaves = KDLeaves.build(points, round(len(points) / max_points / LEAF_FILL)).cells
        is_heavy = weights > HEAVY_RATIO * weights.sum() / max_points
        leaves[is_heavy] = -1 - np.arange(is_heavy.sum())  # A likely point mass stays alone.
        _, first, cells = np.unique(leaves, return_index=True, return_inverse=True)
        points, weights, n_pooled, widths = _pool(points, weights, cells)
        members = members[first]
    counts = count_observations(points, weights, n_pooled)
    return PointSummary(points, weights, counts, widths, members, projection, mean, residual)


def affine_dimension(points: Floats) -> int:
    """The number of directions in which the points vary, or 1 if there is none."""
    return max(int(np.linalg.matrix_rank(points - points[0])), 1)


def _total_variance(points: Floats, weights: Floats) -> float:
    """Σ wᵢ ‖xᵢ − μ‖² / Σ wᵢ, which is 0 if there are no columns."""
    shares = weights / weights.sum()
    return float(shares @ squared_norms(points - shares @ points))


# --- Discrete columns ---

# In a wider table, no one pair of columns need show the clusters that all of them show together.
MAX_TESTED_COLUMNS = 100
# More evenly spaced values than this are a measurement, and not the levels of a category.
MAX_LEVELS = 10
# For a test of independence, a column is cut into at most this many bins.
N_BINS = 8
# The significance level: the share of independent categories that are kept by mistake.
INDEPENDENCE_ALPHA = 0.001
# A category dominates if its least step is this many times the spread of all the measurements.
DOMINANT_STEP = 10
# Up to this many distinct points are taken as they stand, and not as a sample of some density.
FEW_POINTS = 50
# About this many points are probed to tell whether a table is a grid.
N_GRID_PROBES = 100


def select_columns(points: Floats, weights: Floats) -> Ints:
    """All columns but the categories that are independent of the others, unless none would be left.

    One that dominates the table stays.
    """
    if points.shape[1] > MAX_TESTED_COLUMNS:
        return np.arange(points.shape[1])
    is_category, dominates = _categories(points, weights, column_resolution(points))
    is_category &= ~dominates
    is_dropped = np.zeros_like(is_category)
    if is_category.any():
        bins = np.column_stack([_discretize(column) for column in points.T])
        counts = weights / weights.mean()  # Copies of a row are no new evidence.
        for category in np.flatnonzero(is_category):
            others = np.delete(bins, category, axis=1)
            is_dropped[category] = not _depends_on_any(bins[:, category], others, counts)
    return np.flatnonzero(~is_dropped | is_dropped.all())


def _categories(points: Floats, weights: Floats, resolution: Resolution) -> tuple[Bools, Bools]:
    """Which columns are categories, and which of those dominate the other columns.

    A column is a category if it has at most √n/2 values, and is not constant or a measurement.
    """
    _, n_values, is_even = resolution
    is_measurement = is_even & (n_values > MAX_LEVELS)
    is_category = (n_values > 1) & (n_values <= np.sqrt(len(points)) / 2) & ~is_measurement
    dominates = is_category.copy()
    if is_category.any():
        spread = np.sqrt(_total_variance(points[:, ~is_category], weights))
        steps = np.array([np.diff(np.unique(column)).min() for column in points.T[is_category]])
        dominates[is_category] = (spread > 0) & (steps > DOMINANT_STEP * spread)
    return is_category, dominates


def _discretize(column: Floats) -> Ints:
    """Codes from 0 up: one for each value if they are few, or else for bins of equally many."""
    values, codes = np.unique(column, return_inverse=True)
    return codes * min(N_BINS, len(values)) // len(values)


def _depends_on_any(category: Ints, others: Ints, counts: Floats) -> bool:
    """Pearson's χ² test of independence against each other column, with Bonferroni's correction.

    χ² = Σ (O − E)² / max(E, 1). The floor under E keeps nearly empty cells from deciding the test.
    """
    for other in others.T:
        shape = category.max() + 1, other.max() + 1
        observed = np.bincount(category * shape[1] + other, counts, np.prod(shape)).reshape(shape)
        if shape == (2, 2) and not observed[1, 1]:
            continue  # Two flags that are never on together are dummies of one category.
        expected = np.outer(observed.sum(axis=1), observed.sum(axis=0)) / observed.sum()
        statistic = np.sum((observed - expected) ** 2 / np.maximum(expected, 1))
        dof = max((shape[0] - 1) * (shape[1] - 1), 1)
        if chdtrc(dof, statistic) < INDEPENDENCE_ALPHA / others.shape[1]:
            return True
    return False


def dequantize_points(points: Floats, weights: Floats, max_rows: int) -> tuple[Floats, ...]:
    """Undo the rounding of distinct points: add uniform noise of the width of each column's step.

    On a grid, equal rows are separate observations that were rounded alike, so each gets noise of
    its own, up to about `max_rows` in all. A grid without repeats is an image, and is exact.

    Returns the points with noise, the same points without it, and their weights.
    """
    resolution = column_resolution(points)
    _, dominates = _categories(points, weights, resolution)
    is_grid = _is_grid(points, resolution)
    is_exact = np.ptp(weights) == 0 if is_grid else len(points) <= FEW_POINTS
    if is_grid and not is_exact:
        copies = np.ceil(weights * min(max_rows / weights.sum(), 1)).astype(np.intp)
        points, weights = points.repeat(copies, axis=0), (weights / copies).repeat(copies)
    noisy = dequantized(points, resolution, min_values=2)
    return np.where(dominates | is_exact, points, noisy), points, weights


def _is_grid(points: Floats, resolution: Resolution) -> bool:
    """Whether all columns are rounded, and most points are one step from another in one column."""
    varies = resolution.n_values > 1
    if len(points) < MIN_SCALE_VALUES or not resolution.is_even[varies].all():
        return False
    in_steps = points[:, varies] / resolution.sizes[varies]
    probes = in_steps[:: 1 + len(points) // N_GRID_PROBES]
    to_nearest, _ = cKDTree(in_steps).query(probes, [2], p=1)
    return bool(np.median(to_nearest) < 1.5)


# --- Projection and pooling ---


def _leading_axes(points: Floats, weights: Floats) -> Floats:
    """Up to MAX_COMPONENTS principal axes, as orthonormal columns."""
    axes = principal_axes(points, weights, MAX_COMPONENTS)
    n_missing = min(MAX_COMPONENTS, len(points) - 1) - axes.shape[1]
    if n_missing <= 0:
        return axes
    # Beside groups that are very far apart, all other variance was lost in rounding. It shows once
    # the axes so far are deflated.
    more = principal_axes(points - points @ axes @ axes.T, weights, n_missing)
    return np.linalg.qr(np.hstack([axes, more]))[0]


def _pool(points: Floats, weights: Floats, cells: Ints) -> tuple[Floats, Floats, Floats, Floats]:
    """Replace the points by their cells.

    Returns each cell's mean; its weight; Kish's effective sample size, (Σ w)² / Σ w²; and its
    width, √(12·variance per column), which is the side of an evenly filled cube of that variance.
    """
    totals = np.bincount(cells, weights).astype(float)
    shares = weights / totals[cells]
    effective_sizes = 1 / np.bincount(cells, shares**2)
    variances = np.bincount(cells, shares * squared_residuals(points, weights, cells))
    widths = np.sqrt(12 * (variances / points.shape[1]))
    return cell_means(points, weights, cells), totals, effective_sizes, widths


# --- Observations and point masses ---

# One observation has at most this share of the weight, unless the median point has more.
MAX_OBSERVATION_SHARE = 0.03
# A point mass counts as this many observations, which leave no doubt about the valley around it.
# Other modules take any point with such a count for a point mass.
POINT_MASS_COUNT = 100
# Among other rows, a point mass has HEAVY_RATIO times their weight, and 1 + ISOLATION/d times their
# spacing in d dimensions. Spacings vary less in more dimensions.
HEAVY_RATIO, ISOLATION = 10, 20
# m points that are scattered at random lie about 1.2·m^(−1/d) of their spread apart. Half of that
# tells them from points that lie in groups.
MIN_RANDOM_SPACING = 0.6
# Beside rows that occur once, fewer copies than this may be chance, as in a bootstrap sample.
MANY_COPIES = 5


def count_observations(points: Floats, weights: Floats, n_pooled: Floats) -> Floats:
    """The number of independent observations at each point, which pools `n_pooled` distinct rows.

    Copies of a row raise the density, but they were observed together or not at all. So they are
    one observation, and one large town among villages is no sure sign of a mode. The exception is a
    *point mass*: many copies far from all other rows, which is no accident.
    """
    max_weight = max(MAX_OBSERVATION_SHARE * weights.sum(), np.median(weights))
    counts = np.maximum(n_pooled, weights / max_weight)
    is_point_mass = _isolated_masses(points, weights) | _dominant_masses(points, weights)
    return np.where(is_point_mass, POINT_MASS_COUNT, counts)


def _isolated_masses(points: Floats, weights: Floats) -> Bools:
    """Which points are much heavier than the others, and far from them."""
    is_heavy = weights >= HEAVY_RATIO * np.median(weights)
    if not is_heavy.any():
        return is_heavy
    spacings = _nearest_neighbor_distances(points)
    return is_heavy & (spacings > (1 + ISOLATION / affine_dimension(points)) * np.median(spacings))


def _dominant_masses(points: Floats, weights: Floats) -> Bools:
    """The repeated points, if they hold most of the rows, are few, and do not lie in groups."""
    is_repeated = weights > 2
    points, copies = points[is_repeated], weights[is_repeated]
    if copies.sum() <= weights.sum() / 2:
        return np.zeros_like(is_repeated)
    may_be_chance = np.median(copies) < MANY_COPIES and weights.min() < 2
    # Very uneven weights, such as the populations of towns, measure importance and not repeats.
    evenness = 1 / np.mean((copies / copies.mean()) ** 2)
    if may_be_chance or len(points) > min(FEW_POINTS * evenness, 4 * np.median(copies)):
        return np.zeros_like(is_repeated)
    spread = np.sqrt(points.var(axis=0).sum())
    unit_spacing = spread * len(points) ** (-1 / affine_dimension(points))
    are_apart = np.median(_nearest_neighbor_distances(points)) >= MIN_RANDOM_SPACING * unit_spacing
    # Two copies may be chance, but they count as a point mass if the other masses are as small.
    return are_apart & (is_repeated | (weights >= np.median(copies) / 2))


def _nearest_neighbor_distances(points: Floats) -> Floats:
    return np.ravel(cKDTree(points).query(points, [2])[0])
