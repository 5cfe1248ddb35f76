"""Summaries of rows and clusters that add up across blocks, and the scaling of extreme data.

A summary has `+`, so `RowBlocks.map_reduce` can combine those of the blocks. Sums are taken about
an *anchor*, a point near the rows, so that a large offset in a column costs no digits.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from clustering._core.blocks import PerBlock, RowBlocks
from clustering._core.distances import squared_norms, tiles
from clustering._core.rows import Rows, SparseSums, sums_by_label
from clustering._core.types import ALL, Floats, Frozen, Index, Ints

# Plain sums lose few digits while the rows lie within this many times their spread of zero.
HARMLESS_OFFSET = 100
# No more columns than this break a tie in size, as a sort takes kilobytes for each.
TIE_COLUMNS = 1000


class ClusterTotals(Frozen):
    """k-means' sufficient statistics: Σ w (x − anchor), Σ w and the number of rows with w > 0.

    Each is summed over the rows of one cluster: `sums` is (k, d), and the others are (k,).
    """

    sums: Any
    weight: Floats
    count: Floats

    def __add__(self, other: ClusterTotals) -> ClusterTotals:
        sums = self.sums + other.sums
        return ClusterTotals(sums, self.weight + other.weight, self.count + other.count)

    def __getitem__(self, clusters: Ints) -> ClusterTotals:
        return ClusterTotals(self.sums[clusters], self.weight[clusters], self.count[clusters])

    @property
    def has_empty(self) -> bool:
        return bool(np.count_nonzero(self.count) < len(self.count))

    def dense(self) -> ClusterTotals:
        """The same, with `sums` as an array."""
        if isinstance(self.sums, SparseSums):
            return ClusterTotals(self.sums.added_to(), self.weight, self.count)
        return self

    def means(self, anchor: Floats, fallback: Floats) -> Floats:
        """Each cluster's mean, or its row of `fallback` if it is empty."""
        has_empty = self.has_empty
        weight = np.where(self.count, self.weight, 1) if has_empty else self.weight
        means = self.dense().sums / weight[:, None]
        if np.count_nonzero(anchor):
            means += anchor
        if has_empty:
            means[self.count == 0] = fallback[self.count == 0]
        return means


def cluster_totals(
    block: Rows, labels: Ints, k: int, anchor: Floats, before: Ints | None = None
) -> ClusterTotals:
    """The totals of the block's rows under these labels, less those under the labels `before`."""
    index: Index
    if before is None:
        index, weights = ALL, block.weights_of()
    else:  # Only the rows that moved matter. Each counts twice, once negatively.
        moved = (before != labels).nonzero()[0]
        weights = block.weights_of(moved)
        index, weights = np.concatenate([moved, moved]), np.concatenate([weights, -weights])
        labels = np.concatenate([labels[moved], before[moved]])
    weight: Any = np.bincount(labels, weights, k)
    count: Any = weight if block.weights is None else np.bincount(labels, np.sign(weights), k)
    return ClusterTotals(block.sums(index, labels, weights, k, anchor), weight, count)


def cluster_means(rows: RowBlocks, labels: PerBlock, near: Floats) -> tuple[Floats, ClusterTotals]:
    """Each cluster's mean to the last digit, summed about a point `near` it, and its totals."""
    anchor = np.zeros(1) if rows.is_sparse else near
    totals = rows.map_reduce(cluster_totals, labels, len(near), anchor).dense()
    return totals.means(anchor, near), totals


def means_and_shares(points: Floats, labels: Ints, k: int) -> tuple[Floats, Floats]:
    """Each cluster's mean, or 0 if it is empty, and its share of these unweighted points."""
    sizes = np.bincount(labels, minlength=k)
    return sums_by_label(points, labels, k) / np.maximum(sizes, 1)[:, None], sizes / len(points)


def observed_sums(points: Floats, labels: Ints, k: int, weights: Floats) -> tuple[Floats, Floats]:
    """Σ w and Σ w·x over the observed values of each cluster and column. Both broadcast to (k, d).

    The missing values in the (n, d) points are overwritten with 0.
    """
    is_missing = np.isnan(points)
    counts: Any = np.bincount(labels, weights, k)[:, None]
    if is_missing.any():
        points[is_missing] = 0
        counts = sums_by_label(1.0 - is_missing, labels, k, weights)
    return counts, sums_by_label(points, labels, k, weights)


def histograms(bins: Floats, weights: Sequence[Floats], n_bins: int) -> Floats:
    """The (len(weights), n_bins) sums by nearest bin. Values beyond the bins are left out."""
    places = np.clip(np.rint(bins), -1, n_bins).astype(np.intp) + 1
    return np.array([np.bincount(places, each, n_bins + 2)[1:-1] for each in weights], float)


def weighted_errors(block: Rows, labels: Ints, centers: Floats) -> Floats:
    """Each row's term of `inertia`, wᵢ ‖xᵢ − c(xᵢ)‖²."""
    errors = block.squared_errors(centers, labels)
    return errors if block.weights is None else errors * block.weights


def inertia(block: Rows, labels: Ints, centers: Floats) -> float:
    """The k-means objective, Σ wᵢ ‖xᵢ − c(xᵢ)‖², where c(x) is the center of the cluster of x."""
    return float(weighted_errors(block, labels, centers).sum())


def mean_and_scatter(rows: RowBlocks, anchor: Floats) -> tuple[Floats, float, float]:
    """The mean μ, the total sum of squares Σ wᵢ ‖xᵢ − μ‖², and the total weight."""
    offsets, scatters, weights = map(np.array, zip(*rows.map_reduce(_scatter, anchor), strict=True))
    offset = weights @ offsets / (weights.sum() or 1)
    between_blocks = weights @ squared_norms(offsets - offset)
    return anchor + offset, float(scatters.sum() + between_blocks), float(weights.sum())


def _scatter(block: Rows, anchor: Floats) -> list[tuple[Floats, float, float]]:
    """The block's mean less the anchor, its weighted squares about that mean, and its weight."""
    labels = np.zeros(len(block), np.intp)
    totals = cluster_totals(block, labels, 1, anchor).dense()
    offset = totals.sums / (totals.weight[0] or 1)
    return [(offset[0], inertia(block, labels, anchor + offset), totals.weight[0])]


def order_by_size(sizes: Floats, centers: Floats) -> Ints:
    """The order in which clusters are numbered: by descending size, with ties broken by center."""
    order = np.argsort(-sizes, kind="stable")
    if np.diff(sizes[order]).all():
        return order
    varying = np.flatnonzero((centers != centers[0]).any(axis=0))[:TIE_COLUMNS]
    return np.lexsort([*centers.T[varying[::-1]], -sizes])


# --- Bounding boxes ---


class BoundingBox(Frozen):
    """The least and greatest value in each column."""

    low: Floats
    high: Floats

    @classmethod
    def around_observed(cls, points: Floats) -> BoundingBox:
        """The box of some points, in float64 and with NaN left out. That of none adds nothing."""
        if points.shape[1] < 16:  # Narrow tables reduce much faster along contiguous columns.
            points = np.asfortranarray(points)
        low = np.fmin.reduce(points, axis=0, initial=np.inf)
        high = np.fmax.reduce(points, axis=0, initial=-np.inf)
        return cls(low.astype(np.float64), high.astype(np.float64))

    def __add__(self, other: BoundingBox) -> BoundingBox:
        return BoundingBox(np.minimum(self.low, other.low), np.maximum(self.high, other.high))

    @property
    def radius(self) -> float:
        """Half the longest side."""
        return float((self.high / 2 - self.low / 2).max())

    @property
    def anchor(self) -> Floats:
        """The point of the box nearest to zero.

        Sums of differences from it lose no digits to a column's offset, and are never less
        accurate than plain sums.
        """
        return np.clip(0, self.low, self.high)


def rough_box(block: Rows) -> BoundingBox:
    """The box of a few evenly spaced rows."""
    return exact_box(block, slice(0, None, 1 + len(block) // 32))


def exact_box(block: Rows, index: Index) -> BoundingBox:
    """The box of the indexed rows."""
    X = block.subset(index)
    if not block.is_sparse:
        return BoundingBox.around_observed(X)
    low, high = np.full(block.n_columns, np.inf), np.full(block.n_columns, -np.inf)
    has_zero = np.bincount(X.indices, minlength=block.n_columns) < X.shape[0]
    low[has_zero] = high[has_zero] = 0
    np.fmin.at(low, X.indices, X.data)
    np.fmax.at(high, X.indices, X.data)
    return BoundingBox(low, high)


def summation_origin(rows: RowBlocks) -> Floats:
    """The anchor for sums: zero, unless dense rows lie so far from it as to lose digits."""
    if rows.is_sparse:  # About zero, they stay sparse.
        return np.zeros(1)
    box = rows.map_reduce(rough_box)
    is_far = np.abs(box.low).max() / HARMLESS_OFFSET > box.radius
    return box.anchor if is_far else np.zeros(1)


# --- Scaling by powers of two, so that squares neither overflow nor underflow ---


# Squares of values within 2**±SAFE_EXPONENT leave room for weights and for sums over all rows.
SAFE_EXPONENT = 400
# Spreads this near to 1 leave room for differences that are very much smaller than the spread.
PLAIN_EXPONENT = 100
# A squared length this near to 1 is 1, but for the rounding of its sum.
UNIT_ERROR, FLOAT32_UNIT_ERROR = 1e-14, 1e-6
# Derived: this factor brings a row whose squares overflow or underflow, in float32 or in float64,
# into the range in which those in float64 do not.
RESCALING = 2.0**560


def unit_for(box: BoundingBox, magnitude: float) -> float:
    """A power of two to divide by, which is exact; 1 for all but extreme data.

    `box` surrounds typical rows, and `magnitude` is the largest absolute value in any row.
    """
    spread = box.radius or magnitude
    exponent = int(np.frexp(spread)[1])
    exponent = exponent if exponent < -PLAIN_EXPONENT else 0
    return 2.0 ** max(exponent, int(np.frexp(magnitude)[1]) - SAFE_EXPONENT)


def unit_for_points(points: Floats) -> float:
    """The unit for distances to a fitted model's points."""
    # Most models show at a glance that they are plain, which keeps `predict` quick.
    values = points.ravel(order="K")
    with np.errstate(over="ignore"):
        is_moderate = values @ values < 4.0**SAFE_EXPONENT
    if is_moderate and np.abs(points[0] - points[-1]).max() > 2.0**-PLAIN_EXPONENT:
        return 1.0
    return unit_for(BoundingBox.around_observed(points), max(points.max(), -points.min()))


def in_unit(block: Rows, unit: float) -> Rows:
    """One block's rows, divided by a power of two."""
    return block if unit == 1 else block.divided(unit)


def in_units(rows: RowBlocks, unit: float, weight_unit: float = 1.0) -> RowBlocks:
    """The rows and their weights, divided by powers of two."""
    if unit != 1:
        rows = rows.map(in_unit, unit)
    if weight_unit != 1:
        rows = rows.map(lambda block: replace(block, weights=block.weights_of() / weight_unit))
    return rows


def normalized(block: Rows) -> Rows:
    """x / ‖x‖ for each row but those that are zero."""
    with np.errstate(over="ignore"):
        if block.is_sparse:
            squares, is_empty = block.X.power(2).sum(axis=1), np.diff(block.X.indptr) == 0
        else:
            parts = map(block.subset, tiles(len(block), block.n_columns))
            squares, is_empty = np.concatenate([squared_norms(part) for part in parts]), False
    error = FLOAT32_UNIT_ERROR if squares.dtype == np.float32 else UNIT_ERROR
    if (is_empty | (np.abs(squares - 1) < error)).all():
        return block  # TF-IDF vectors and most embeddings have length 1. That spares a copy.
    is_tiny, is_huge = squares <= 4.0**-SAFE_EXPONENT, np.isinf(squares)
    moderate = block.divided(np.select([is_tiny, is_huge], [1 / RESCALING, RESCALING], 1))
    squares = moderate.squared_errors(np.zeros((1, block.n_columns)), np.zeros(len(block), int))
    return moderate.divided(np.where(squares > 0, np.sqrt(squares), 1))
