"""The parameters `size_min` and `size_max`, and the arithmetic of limits that cannot be met."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from clustering._algorithms.choosing import Candidates
from clustering._algorithms.kmeans.limited.limits import ROUNDING, Limits
from clustering._core.blocks import RowBlocks
from clustering._core.model import Record
from clustering._core.rows import Rows
from clustering._core.types import Floats, Ints
from clustering._core.units import in_units, unit_for_points
from clustering._estimators.parameters import ParameterError, is_number
from clustering._tables.read import Table

# Each step solves a system over the clusters, and at worst holds a table of rows × clusters.
MAX_CLUSTERS = 500
MAX_PAIRS = 5 * 10**8
# A table is known again by up to this many sums, each over enough rows to tell nothing of one.
MAX_SUMS = 16
ROWS_PER_SUM = 100
# A sum must match to this share, as a pipeline's `transform` may not round as its `fit` did.
SAME_SUM = 1e-4


@dataclass(frozen=True)
class Load:
    """What some rows have to share out."""

    total: float
    heaviest: float
    # Whether every weight is a whole number, as it is when rows are counted.
    is_whole: bool
    is_weighted: bool

    @classmethod
    def of(cls, block: Rows) -> "Load":
        weights = block.weights_of()
        is_whole = bool((weights == np.floor(weights)).all())
        return cls(weights.sum(), weights.max(initial=0), is_whole, block.weights is not None)

    def __add__(self, other: "Load") -> "Load":
        return Load(
            total=self.total + other.total,
            heaviest=max(self.heaviest, other.heaviest),
            is_whole=self.is_whole and other.is_whole,
            is_weighted=self.is_weighted or other.is_weighted,
        )


@dataclass(frozen=True, eq=False)
class LimitedRows(Record, tag="limited rows"):
    """What a model remembers of the rows that it shared out, whose labels `predict` cannot give."""

    # Each adds up, over evenly spaced rows, the squared distance to the center of its label.
    sums: Floats
    is_weighted: bool

    @classmethod
    def of(cls, rows: RowBlocks, labels: Any, centers: Floats, is_weighted: bool) -> "LimitedRows":
        n_sums = min(max(rows.n_rows // ROWS_PER_SUM, 1), MAX_SUMS)
        return cls(_error_sums(rows, labels, centers, n_sums), is_weighted)

    def are(self, rows: RowBlocks, labels: Any, centers: Floats) -> bool:
        """Whether these are the same rows, in an order that the same labels fit."""
        if rows.n_rows != len(labels):
            return False
        sums = _error_sums(rows, labels, centers, len(self.sums))
        return np.allclose(sums, self.sums, rtol=SAME_SUM, atol=0)


def read_limits(
    size_min: Any, size_max: Any, table: Table, candidates: Candidates
) -> Limits | None:
    """The limits in the table's unit of weight, or None if there are none."""
    if size_min is None and size_max is None:
        return None
    k = _one_count(candidates, table.rows.n_rows)
    load = table.rows.sweep(Load.of)
    total = load.total
    low = 0.0 if size_min is None else _amount("size_min", size_min, total)
    high = total if size_max is None else _amount("size_max", size_max, total)
    if load.is_whole:
        low, high = np.ceil(low * (1 - ROUNDING)), np.floor(high * (1 + ROUNDING))

    noun = "of weight" if load.is_weighted else "rows"
    at_least = f"at least {_shown(low)} {noun} (size_min={size_min!r})"
    at_most = f"at most {_shown(high)} {noun} (size_max={size_max!r})"
    has = f"but X has {_shown(total)} {noun}"
    if k * low > total * (1 + ROUNDING):
        most = np.floor(total / k) if load.is_whole else total / k
        raise ValueError(
            f"{k} clusters of {at_least} need {k} × {_shown(low)} = {_shown(k * low)}, {has}. "
            f"Lower size_min to {_shown(most)} or less, or ask for fewer clusters."
        )
    if k * high < total * (1 - ROUNDING):
        least = np.ceil(total / k) if load.is_whole else total / k
        raise ValueError(
            f"{k} clusters of {at_most} hold {k} × {_shown(high)} = {_shown(k * high)}, {has}. "
            f"Raise size_max to {_shown(least)} or more, or ask for more clusters."
        )
    if load.heaviest > high * (1 + ROUNDING):
        raise ValueError(
            f"A cluster holds {at_most}, but one row weighs {_shown(load.heaviest)}. "
            "Raise size_max, or split that row into lighter ones."
        )
    return Limits(np.full(k, low), np.full(k, min(high, total))).scaled(1 / table.weight_unit)


def refuse_breaches(limits: Limits, sizes: Floats, weight_unit: float) -> None:
    """Insist that whole rows were found that meet the limits."""
    breaches = limits.breaches(sizes) * weight_unit
    misses = []
    if breaches.max() > 0:
        misses.append(f"a cluster {_shown(breaches.max())} over size_max")
    if breaches.min() < 0:
        misses.append(f"a cluster {_shown(-breaches.min())} under size_min")
    if misses:
        raise ValueError(
            "No way was found to share out these weighted rows, whole, within the limits: the "
            f"nearest leaves {' and '.join(misses)}. Widen the limits by that much."
        )


def _one_count(candidates: Candidates, n_rows: int) -> int:
    k = candidates.limit
    if candidates.counts[0] != k:
        raise ValueError(
            "size_min and size_max do not work with n_clusters='auto' or a sequence, since limits "
            "cut through clusters that are apart. Give one number of clusters."
        )
    if k > MAX_CLUSTERS or k * n_rows > MAX_PAIRS:
        raise ValueError(
            f"{k:,} clusters of {n_rows:,} rows are past the limit for size_min and size_max, of "
            f"{MAX_CLUSTERS:,} clusters and {MAX_PAIRS:.0e} rows × clusters. Cut X into regions "
            "with fewer clusters first, and then cut each region."
        )
    return k


def _amount(name: str, value: Any, total: float) -> float:
    """A count or weight; a fraction is that share of the total."""
    if not (is_number(value) and value >= 0):
        allowed = "None, a count or weight >= 1, or a share of the total in [0, 1)"
        raise ParameterError(name, value, allowed)
    return float(value) * total if value < 1 else float(value)


def _error_sums(rows: RowBlocks, labels: Any, centers: Floats, n_sums: int) -> Floats:
    points = np.asarray(centers, np.float64)
    unit = unit_for_points(points)
    return in_units(rows, unit).sweep(_block_error_sums, rows.split(labels), points / unit, n_sums)


def _block_error_sums(block: Rows, labels: Ints, centers: Floats, n_sums: int) -> Floats:
    positions = block.start + np.arange(len(block))
    return np.bincount(positions % n_sums, block.errors(centers, labels), n_sums).astype(np.float64)


def _shown(amount: float) -> str:
    return f"{amount:,.10g}"
