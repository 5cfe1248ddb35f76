"""A few thousand weighted points, in a few columns, that stand for all the rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.spatial import cKDTree
from scipy.special import chdtrc

from clustering._core.blocks import RowBlocks, sample_rows
from clustering._core.distances import squared_norms
from clustering._core.model import Projection
from clustering._core.rows import group_duplicates, sums_by_label
from clustering._core.stats import (
    MIN_SCALE_VALUES,
    Resolution,
    column_resolution,
    dequantized,
    principal_axes,
)
from clustering._core.types import Bools, Floats, Ints

# The sample has at most this many rows, and fewer, down to a floor, if that makes too many entries.
MAX_ROWS, MIN_ROWS, MAX_ENTRIES = 50_000, 1_000, 2**23
# More points than this are pooled into leaves, whose mean fill is about two thirds.
MAX_POINTS, LEAF_FILL = 4_000, 2 / 3
# Rows have no near neighbors in many columns, so this many principal components stand for them.
MAX_COLUMNS = 16


@dataclass(frozen=True)
class Summary:
    """Distinct points in the coordinates of `view`."""

    points: Floats
    weights: Floats
    # The number of independent observations at each point.
    counts: Floats
    # The side of the cell that each point pools, or 0 for a single row.
    grains: Floats
    view: Projection
    # The mean row, in all columns.
    mean: Floats
    # The variance of the rows in the directions that the view leaves out.
    unseen_variance: float


def summarize(rows: RowBlocks, rng: Generator) -> Summary:
    """Sample the rows, keep what tells them apart, and pool those that are close."""
    # 1. Draw a sample, and make weights of its copies.
    size = int(np.clip(MAX_ENTRIES // rows.n_columns, MIN_ROWS, MAX_ROWS))
    points, weights = sample_rows(rows, size, rng)
    if (weights % 1).any():  # Only whole weights are numbers of copies.
        weights = weights / weights.mean()
    points, weights = distinct(points.astype(np.float64, copy=False), weights)
    mean = np.average(points, axis=0, weights=weights)

    # 2. Keep discrete values from making valleys: drop chance categories, and undo rounding.
    columns = telling_columns(points, weights)
    unseen_variance = _variance(np.delete(points, columns, axis=1), weights)
    origin = np.median(points[:, columns], axis=0)
    points, weights = distinct(points[:, columns] - origin, weights)
    points, weights = spread_over_steps(points, weights, size)

    # 3. Project many columns onto a few.
    axes = None
    if len(columns) > MAX_COLUMNS and len(points) > 1:
        axes = _leading_axes(points, weights)
        unseen_variance += _variance(points - points @ axes @ axes.T, weights)
        points, weights = distinct(points @ axes, weights)

    # 4. Pool many points into fewer.
    n_pooled: Floats = np.ones(len(points))
    grains: Floats = np.zeros(len(points))
    if len(points) > MAX_POINTS:
        points, weights, n_pooled, grains = _pooled(points, weights)
    counts = count_observations(points, weights, n_pooled)
    view = Projection(columns=columns, origin=origin, axes=axes)
    return Summary(points, weights, counts, grains, view, mean, unseen_variance)


def _pooled(points: Floats, weights: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """The mean, the weight, the effective number of rows and the grain of each k-d leaf."""
    leaves = Leaves.of(points, round(len(points) / MAX_POINTS / LEAF_FILL)).cells
    is_heavy = weights > HEAVY * weights.sum() / MAX_POINTS
    leaves[is_heavy] = -1 - np.arange(is_heavy.sum())  # It may be a pile, so it stays alone.
    _, cells = np.unique(leaves, return_inverse=True)

    totals = np.bincount(cells, weights).astype(float)
    shares = weights / totals[cells]
    n_rows = 1 / np.bincount(cells, shares**2)  # Kish's formula.
    variances = np.bincount(cells, shares * scatter(points, weights, cells)) / points.shape[1]
    sides = np.sqrt(12 * variances)  # Those of a cube that is evenly filled.
    return cell_means(points, weights, cells), totals, n_rows, sides


def _variance(points: Floats, weights: Floats) -> float:
    """The mean squared distance from the mean."""
    if not points.size:
        return 0.0
    mean = np.average(points, axis=0, weights=weights)
    return float(np.average(squared_norms(points - mean), weights=weights))


def _leading_axes(points: Floats, weights: Floats) -> Floats:
    axes = principal_axes(points, weights, MAX_COLUMNS)
    n_missing = min(MAX_COLUMNS, len(points) - 1) - axes.shape[1]
    if n_missing <= 0:
        return axes
    # Beside groups that are very far apart, all other variance was lost in rounding.
    rest = points - points @ axes @ axes.T
    more = principal_axes(rest, weights, n_missing)
    return np.linalg.qr(np.hstack([axes, more]))[0]


# --- Columns of few values. The gaps between those are no valleys, or each would cut every cluster.


# Evenly spaced values are a measurement, and no category, if they are more than this.
MOST_LEVELS = 10
# A category is compared with this many bins of another column.
N_BINS = 8
# The share of chance categories that are taken to go with some other column.
FALSE_ALARMS = 0.001
# In a wider table no one pair of columns need show the clusters that all of them show together.
MOST_COLUMNS = 100
# A table of no more distinct rows than this is taken as it stands.
FEW_POINTS = 50
# So many points tell whether a table is a grid.
N_PROBES = 100


def telling_columns(points: Floats, weights: Floats) -> Ints:
    """All columns but the categories that go with no other column, unless none would be left."""
    if points.shape[1] > MOST_COLUMNS:
        return np.arange(points.shape[1])
    is_category = _are_categories(column_resolution(points), len(points))
    is_chance = is_category.copy()
    if is_category.any():
        bins = np.column_stack([_binned(column) for column in points.T])
        counts = weights / weights.mean()  # Copies of a row are no new evidence.
        for category in np.flatnonzero(is_category):
            others = np.delete(bins, category, axis=1)
            is_chance[category] = not _goes_with_any(bins[:, category], others, counts)
    return np.flatnonzero(~is_chance | is_chance.all())


def spread_over_steps(points: Floats, weights: Floats, most_rows: int) -> tuple[Floats, Floats]:
    """Undo the rounding of distinct points: move each to a random place within its step.

    On a grid, equal rows are separate observations that were rounded alike, so each gets a place
    of its own, up to about `most_rows` in all. A grid without repeats is a picture, and is exact.
    """
    steps = column_resolution(points)
    if _is_grid(points, steps):
        if np.ptp(weights) == 0:
            return points, weights
        copies = np.ceil(weights * min(most_rows / weights.sum(), 1)).astype(np.intp)
        points, weights = points.repeat(copies, axis=0), (weights / copies).repeat(copies)
    elif len(points) <= FEW_POINTS:
        return points, weights
    return dequantized(points, steps, fewest_values=2), weights


def _are_categories(steps: Resolution, n_points: int) -> Bools:
    is_measured = steps.is_even & (steps.n_values > MOST_LEVELS)
    has_many_rows_each = steps.n_values <= np.sqrt(n_points) / 2
    return (steps.n_values > 1) & has_many_rows_each & ~is_measured


def _binned(column: Floats) -> Ints:
    """Numbers from 0 up: for the values if they are few, or else for bins of equally many."""
    values, codes = np.unique(column, return_inverse=True)
    return codes * min(N_BINS, len(values)) // len(values)


def _goes_with_any(category: Ints, others: Ints, counts: Floats) -> bool:
    """Pearson's χ² test against each other column."""
    for other in others.T:
        shape = category.max() + 1, other.max() + 1
        seen = np.bincount(category * shape[1] + other, counts, np.prod(shape)).reshape(shape)
        if shape == (2, 2) and not seen[1, 1]:
            continue  # Two flags that are never on together are dummies of one category.
        expected = np.outer(seen.sum(axis=1), seen.sum(axis=0)) / seen.sum()
        statistic = np.sum((seen - expected) ** 2 / np.maximum(expected, 1))
        freedom = max((shape[0] - 1) * (shape[1] - 1), 1)
        if chdtrc(freedom, statistic) < FALSE_ALARMS / others.shape[1]:
            return True
    return False


def _is_grid(points: Floats, steps: Resolution) -> bool:
    """Whether all columns are rounded, and most points are one step from another in one column."""
    varies = steps.n_values > 1
    if len(points) < MIN_SCALE_VALUES or not steps.is_even[varies].all():
        return False
    in_steps = points[:, varies] / steps.sizes[varies]
    probes = in_steps[:: 1 + len(points) // N_PROBES]
    to_nearest, _ = cKDTree(in_steps).query(probes, [2], p=1)
    return bool(np.median(to_nearest) < 1.5)


# --- How many independent observations a point stands for, which is what a valley test must know.
#
# Copies of a row raise the density, but they came or not together. So they are one observation, and
# one large town among villages is no sure sign of a peak. But a *pile* of copies, far from all
# other rows, is no accident.


# One observation has at most this share of the weight, unless the typical point has more.
MOST_FOR_ONE = 0.03
# A pile counts as this many observations, which leave no doubt about the valley around it.
PILE = 100
# Among other rows, a pile has this many times their weight, and 1 + FAR/d times their spacing in d
# dimensions. Gaps vary less in more dimensions.
HEAVY, FAR = 10, 20
# m points that are strewn at random lie about 1.2·m^(−1/d) of their spread apart. Half of that
# tells them from points that lie in groups.
STREWN = 0.6


def count_observations(points: Floats, weights: Floats, n_pooled: Floats) -> Floats:
    """The observations at each point, which pools `n_pooled` distinct rows."""
    heaviest = max(MOST_FOR_ONE * weights.sum(), np.median(weights))
    counts = np.maximum(n_pooled, weights / heaviest)
    is_pile = _stand_apart(points, weights) | _make_up_the_table(points, weights)
    return np.where(is_pile, PILE, counts)


def _stand_apart(points: Floats, weights: Floats) -> Bools:
    """Which points are much heavier than the others, and far from them."""
    is_heavy = weights >= HEAVY * np.median(weights)
    if not is_heavy.any():
        return is_heavy
    gaps = _gaps(points)
    return is_heavy & (gaps > (1 + FAR / n_dimensions(points)) * np.median(gaps))


def _make_up_the_table(points: Floats, weights: Floats) -> Bools:
    """The repeated points, if they are few, hold most of the rows, and do not lie in groups."""
    is_repeated = weights > 2
    points, copies, n_points = points[is_repeated], weights[is_repeated], is_repeated.sum()
    if copies.sum() <= weights.sum() / 2:
        return np.zeros_like(is_repeated)
    # Weights as uneven as the sizes of towns say how much rows matter, not how often they came.
    evenness = 1 / np.mean((copies / copies.mean()) ** 2)
    are_few = n_points <= min(FEW_POINTS * evenness, 4 * np.median(copies))
    if not are_few:
        return np.zeros_like(is_repeated)
    spread = np.sqrt(points.var(axis=0).sum())
    gap_at_random = spread * n_points ** (-1 / n_dimensions(points))
    are_strewn = np.median(_gaps(points)) >= STREWN * gap_at_random
    # Pairs prove nothing by themselves, but a pair is a pile like the others if those are small.
    is_like_them = weights >= np.median(copies) / 2
    return are_strewn & (is_repeated | is_like_them)


def _gaps(points: Floats) -> Floats:
    """The distance from each point to the nearest other."""
    return np.ravel(cKDTree(points).query(points, [2])[0])


# --- Cells: groups of points that lie close together, and the means that stand for them.


def distinct(points: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """One of each point, with the weight of all its copies.

    They are sorted, so that neither the order of the rows nor their unit can decide a tie.
    """
    first, groups = group_duplicates(points)
    order = np.lexsort(points[first].T[::-1])
    return points[first[order]], np.bincount(groups, weights).astype(float)[order]


def cell_means(points: Floats, weights: Floats, cells: Ints) -> Floats:
    """The weighted mean of each cell's points. With no weight, it is 0."""
    totals = np.bincount(cells, weights)
    sums: Floats = sums_by_label(points, cells, len(totals), weights)
    return sums / np.where(totals > 0, totals, 1)[:, None]


def scatter(points: Floats, weights: Floats, cells: Ints) -> Floats:
    """Each point's squared distance from the mean of its cell."""
    return squared_norms(points - cell_means(points, weights, cells)[cells])


def n_dimensions(points: Floats) -> int:
    """The number of directions in which the points vary, or 1 if there is none."""
    return max(int(np.linalg.matrix_rank(points - points[0])), 1)


def halved(points: Floats, cells: Ints, is_cut: Bools) -> Ints:
    """The cell of each point, once some cells are cut at the median of their widest column."""
    sizes = np.bincount(cells)
    offsets = points - cell_means(points, np.ones(len(points)), cells)[cells]
    widest = sums_by_label(offsets**2, cells, len(sizes)).argmax(axis=1)
    along_widest = offsets[np.arange(len(points)), widest[cells]]
    ranks = np.lexsort([along_widest, cells]).argsort()
    median_ranks = sizes.cumsum() - sizes // 2
    is_upper_half = is_cut[cells] & (ranks >= median_ranks[cells])
    return np.unique(2 * cells + is_upper_half, return_inverse=True)[1]


class Leaves(NamedTuple):
    """The leaves of a k-d tree, as cells, and a ball around each."""

    # The points' positions, leaf after leaf.
    order: Ints
    starts: Ints
    sizes: Ints
    centers: Floats
    radii: Floats

    @classmethod
    def of(cls, points: Floats, size: int) -> Leaves:
        """Leaves of at most `size` points."""
        # Cuts at the middle of a box fall between clusters, where cuts at the median mix them.
        tree = cKDTree(points, leafsize=size, balanced_tree=False)
        edges, nodes = [], [tree.tree]
        while nodes:
            node = nodes.pop()
            if node.split_dim < 0:
                edges.append(node.start_idx)
            else:
                nodes += [node.greater, node.lesser]
        starts = np.unique(edges)
        sizes = np.diff(starts, append=len(points))
        points = points[tree.indices]
        centers = (np.minimum.reduceat(points, starts) + np.maximum.reduceat(points, starts)) / 2
        squares = squared_norms(points - centers.repeat(sizes, axis=0))
        radii = np.sqrt(np.maximum.reduceat(squares, starts))
        return cls(tree.indices, starts, sizes, centers, radii)

    @property
    def cells(self) -> Ints:
        """The leaf of each point."""
        return np.arange(len(self.sizes)).repeat(self.sizes)[self.order.argsort()]

    def span(self, which: Ints) -> Ints:
        """The places in `order` that these leaves cover."""
        sizes = self.sizes[which]
        starts_in_result = sizes.cumsum() - sizes
        shifts = self.starts[which] - starts_in_result
        return np.arange(sizes.sum()) + shifts.repeat(sizes)
