"""A few thousand weighted points, in a few columns, that stand for all the rows."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from clustering._algorithms.mean_shift.adaptive.discrete import spread_over_steps, telling_columns
from clustering._algorithms.mean_shift.adaptive.repeats import HEAVY, count_observations
from clustering._algorithms.mean_shift.cells import Leaves, cell_means, distinct, scatter
from clustering._core.blocks import RowBlocks
from clustering._core.distances import squared_norms
from clustering._core.sampling import sample
from clustering._core.types import Floats
from clustering._core.views import View, principal_axes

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
    view: View
    # The mean row, in all columns.
    mean: Floats
    # The variance of the rows in the directions that the view leaves out.
    unseen_variance: float


def summarize(rows: RowBlocks, rng: Generator) -> Summary:
    """Sample the rows, keep what tells them apart, and pool those that are close."""
    # 1. Draw a sample, and make weights of its copies.
    size = int(np.clip(MAX_ENTRIES // rows.n_columns, MIN_ROWS, MAX_ROWS))
    points, weights = sample(rows, size, rng)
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
    view = View(columns=columns, origin=origin, axes=axes)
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
