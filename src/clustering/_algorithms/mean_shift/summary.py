"""A few thousand weighted landmarks, in a few columns, that stand for all the rows."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import sparse

from clustering._algorithms.mean_shift.repeats import as_observations
from clustering._core.blocks import RowBlocks
from clustering._core.distances import squared_norms
from clustering._core.duplicates import distinct_rows
from clustering._core.sampling import sample
from clustering._core.types import Floats, Ints
from clustering._core.views import View, principal_axes

# The sample has at most this many rows, and fewer if that makes too many entries.
MAX_ROWS, MAX_ENTRIES = 50_000, 2**23
MAX_LANDMARKS = 4_000
# Rows have no near neighbors in many columns, so this many principal components stand for them.
MAX_COLUMNS = 16
FEW_POINTS = 8


@dataclass(frozen=True)
class Summary:
    """Distinct points in the coordinates of `view`, and how many sampled rows each stands for."""

    points: Floats
    weights: Floats
    # How much each weight would vary by chance.
    variances: Floats
    view: View
    # The mean squared distance from the rows to the landmarks that stand for them.
    unseen_variance: float
    # Whether the rows only repeat a few points, which are then the clusters.
    are_clusters: bool


def summarize(rows: RowBlocks, rng: Generator) -> Summary:
    """Sample the rows, keep their leading components, and pool those that are close."""
    size = np.clip(MAX_ENTRIES // rows.n_columns, MAX_LANDMARKS // 4, MAX_ROWS)
    points, weights = sample(rows, size, rng)
    points = points.astype(np.float64, copy=False)
    origin = np.median(points, axis=0)
    points, weights, _ = distinct_rows(points - origin, weights)

    axes, unseen_variance = None, 0.0
    if rows.n_columns > MAX_COLUMNS and len(points) > 1:
        axes = _leading_axes(points, weights)
        unseen = points - points @ axes @ axes.T
        unseen -= np.average(unseen, axis=0, weights=weights)
        unseen_variance = float(np.average(squared_norms(unseen), weights=weights))
        points, weights, _ = distinct_rows(points @ axes, weights)

    view = View(origin=origin, axes=axes)
    are_clusters = len(points) == 1 or (len(points) <= FEW_POINTS and weights.mean() > 2)
    if are_clusters:
        return Summary(points, weights, weights, view, unseen_variance, are_clusters)
    points, weights, variances = as_observations(points, weights)
    if len(points) > MAX_LANDMARKS:
        cells = cut_into_cells(points, weights, MAX_LANDMARKS)
        means, cell_weights = means_by_label(points, weights, cells)
        unseen_variance += float(np.average(squared_norms(points - means[cells]), weights=weights))
        points, weights = means, cell_weights
        variances = np.bincount(cells, variances).astype(float)
    return Summary(points, weights, variances, view, unseen_variance, are_clusters)


def cut_into_cells(points: Floats, weights: Floats, size: int) -> Ints:
    """The cell of each point, among at most `size` cells.

    In each round, the half of the cells with the largest squared error are cut at the mean of
    their widest column. So sparse regions keep more detail than a sample would leave them.
    """
    cells = np.zeros(len(points), np.intp)
    while True:
        means, _ = means_by_label(points, weights, cells)
        n_cells = len(means)
        offsets = points - means[cells]
        errors = _sums_by_label(offsets**2, weights, cells)

        n_cuts = min(n_cells // 2 + 1, size - n_cells)
        is_cut = np.zeros(n_cells, bool)
        is_cut[np.argsort(-errors.sum(axis=1), kind="stable")[:n_cuts]] = True
        widest = errors.argmax(axis=1)
        is_above = offsets[np.arange(len(points)), widest[cells]] > 0
        halves = 2 * cells + (is_cut[cells] & is_above)

        is_filled = np.bincount(halves) > 0
        if np.count_nonzero(is_filled) == n_cells:
            return cells
        cells = (np.cumsum(is_filled) - 1)[halves]


def means_by_label(points: Floats, weights: Floats, labels: Ints) -> tuple[Floats, Floats]:
    """The mean and the weight of the points of each label. With no weight, the mean is 0."""
    totals = np.bincount(labels, weights).astype(float)
    divisors = np.where(totals > 0, totals, 1)[:, None]
    return _sums_by_label(points, weights, labels) / divisors, totals


def _sums_by_label(points: Floats, weights: Floats, labels: Ints) -> Floats:
    one_entry_each = np.arange(len(points) + 1)
    membership = sparse.csc_array((weights, labels, one_entry_each))
    return membership @ points


def _leading_axes(points: Floats, weights: Floats) -> Floats:
    axes = principal_axes(points, weights, MAX_COLUMNS)
    n_missing = min(MAX_COLUMNS, len(points) - 1) - axes.shape[1]
    if n_missing <= 0:
        return axes
    # Beside groups that are very far apart, all other variance was lost in rounding.
    rest = points - points @ axes @ axes.T
    more = principal_axes(rest, weights, n_missing)
    return np.linalg.qr(np.hstack([axes, more]))[0]
