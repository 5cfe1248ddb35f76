"""What reading a table gives."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from clustering._core.blocks import RowBlocks
from clustering._core.distances import tiles
from clustering._core.rows import Rows
from clustering._core.summaries import SAFE_EXPONENT, BoundingBox, rough_box, unit_for
from clustering._core.types import Floats, Ints
from clustering._formatting import column_title, counted, listed
from clustering._tables.cells import as_level
from clustering._tables.schema import Level, Schema


@dataclass(frozen=True)
class Table:
    """The caller's X, as checked float columns: one for each of its own, then the made ones."""

    rows: RowBlocks
    schema: Schema
    # float32 if X is, and otherwise float64.
    dtype: np.dtype[Any]
    # The columns' names as the caller has them, if they have any.
    names: list[Any] | None
    # What learning the schema has left in doubt.
    note: str = ""
    # A power of two to divide the weights by.
    weight_unit: float = 1.0
    first_survey: ValueRange | None = None
    # The rows of units and of totals, whose weight is 0.
    left_out: tuple[int, ...] = ()

    @cached_property
    def survey(self) -> ValueRange:
        """The size of the values."""
        return self.first_survey or self.rows.map_reduce(ValueRange.of)

    @cached_property
    def unit(self) -> float:
        """A power of two to divide the values by, so that their squares stay in range."""
        return distance_unit(self.rows, self.survey)

    def gap_shares(self) -> Floats:
        """For each column, the share of gaps among the rows that have weight."""
        if not self.survey.has_gaps:
            return np.zeros(self.rows.n_columns)
        n_rows, *n_gaps = self.rows.map_reduce(_count_rows_and_gaps)
        return np.array(n_gaps) / n_rows


def _count_rows_and_gaps(block: Rows) -> Ints:
    has_weight = block.weights_of() > 0
    return np.r_[has_weight.sum(), np.isnan(block.X).sum(axis=0, where=has_weight[:, None])]


# --- Checks of the values, and the unit that extreme ones call for.


# So few distinct huge values are marks, not measurements.
MAX_MARKS = 8


@dataclass(frozen=True)
class ValueRange:
    """What one pass shows of the size of the values."""

    # Around a few of the rows.
    box: BoundingBox
    # The largest absolute value, gaps aside.
    magnitude: float
    has_gaps: bool

    @classmethod
    def of(cls, block: Rows) -> ValueRange:
        ends = [(part.max(initial=0), -part.min(initial=0)) for part in _parts(block)]
        magnitude = float(np.max(ends))
        has_gaps = bool(np.isnan(magnitude))
        if has_gaps:
            largest = (np.fmax.reduce(np.abs(part), None, initial=0) for part in _parts(block))
            magnitude = float(max(largest))
        return cls(rough_box(block), magnitude, has_gaps)

    def __add__(self, other: ValueRange) -> ValueRange:
        magnitude = max(self.magnitude, other.magnitude)
        return ValueRange(self.box + other.box, magnitude, self.has_gaps or other.has_gaps)


@dataclass(frozen=True)
class ValueCheck:
    """What is allowed of a table's values, and the words to refuse them in."""

    names: Sequence[Any] | None
    user: str
    allows_gaps: bool

    def enforce(self, rows: RowBlocks, survey: ValueRange) -> None:
        """Refuse infinity, and gaps where they are not allowed."""
        if np.isinf(survey.magnitude) or (survey.has_gaps and not self.allows_gaps):
            self._refuse(rows.map_reduce(_count_not_finite), rows.n_rows)

    def enforce_quickly(self, rows: RowBlocks) -> None:
        """`enforce`, where no survey is wanted. A sum is finite only if every term is."""
        if not np.isfinite(rows.map_reduce(_sum)):
            self.enforce(rows, rows.map_reduce(ValueRange.of))

    def passed(self, block: Rows) -> Rows:
        """The block, if it passes. For rows that are checked only when they are computed."""
        if not np.isfinite(_sum(block)):
            self._refuse(_count_not_finite(block), n_rows=0)
        return block

    def _refuse(self, counts: Floats, n_rows: int) -> None:
        n_gaps, n_infinite = counts.astype(int)
        if n_infinite.any():
            raise ValueError(
                f"X has infinity in {self._columns(n_infinite)}. Drop those rows, or replace the "
                "values with finite ones."
            )
        if self.allows_gaps or not n_gaps.any():
            return
        empty = np.flatnonzero(n_gaps == n_rows) if n_rows > 1 else np.empty(0, int)
        if len(empty):
            titles = listed([column_title(self.names, j) for j in empty.tolist()])
            raise ValueError(
                f"X has {counted(len(empty), 'empty column')}, with nothing but NaN: {titles}. "
                "Drop such columns; a file whose lines end in a separator makes one."
            )
        raise ValueError(
            f"X has NaN in {self._columns(n_gaps)}. Missing and masked entries count as NaN. Use "
            "IHSK with its default method, which takes them as unknown; or drop those rows; or "
            f"fill them first: make_pipeline(SimpleImputer(), {self.user}())"
        )

    def _columns(self, counts: Any) -> str:
        titles = [
            f"{column_title(self.names, j)} ({counted(counts[j], 'row')})"
            for j in np.flatnonzero(counts).tolist()
        ]
        return f"{counted(len(titles), 'column')}: {listed(titles)}"


def _parts(block: Rows) -> list[Floats]:
    """All stored values, in pieces that stay in cache."""
    if sparse.issparse(block.X):
        return [block.X.data]
    return [block.X[tile] for tile in tiles(len(block), 4 * block.n_columns)]


def _sum(block: Rows) -> float:
    values = block.X.data if sparse.issparse(block.X) else block.X
    with np.errstate(over="ignore", invalid="ignore"):
        # BLAS adds up squares twice as fast as NumPy does values, but would copy strided ones.
        return float(np.vdot(values, values) if values.flags.c_contiguous else values.sum())


def _count_not_finite(block: Rows) -> Floats:
    """The (2, columns) counts of NaN and of infinity."""
    counts = np.zeros((2, block.n_columns))
    for count, test in zip(counts, (np.isnan, np.isinf), strict=True):
        if sparse.issparse(block.X):
            count += np.bincount(block.X.indices[test(block.X.data)], minlength=len(count))
        else:
            count += sum(test(part).sum(axis=0) for part in _parts(block))
    return counts


@dataclass(frozen=True)
class Extremes:
    """The values on either side of a threshold: the range of the small, and the huge."""

    small: BoundingBox
    n_small: int
    # Some of the distinct huge values: enough to know whether there are over MAX_MARKS.
    huge: Floats
    n_huge: int

    @classmethod
    def of(cls, block: Rows, threshold: float) -> Extremes:
        first, *rest = (cls._of_values(part, threshold) for part in _parts(block))
        return sum(rest, first)

    @classmethod
    def _of_values(cls, values: Floats, threshold: float) -> Extremes:
        is_small = np.abs(values) < threshold
        low = values.min(axis=0, where=is_small, initial=np.inf)
        high = values.max(axis=0, where=is_small, initial=-np.inf)
        huge = values[~is_small]
        return cls(
            BoundingBox(low, high), int(is_small.sum()), np.unique(huge)[: MAX_MARKS + 1], len(huge)
        )

    def __add__(self, other: Extremes) -> Extremes:
        huge = np.union1d(self.huge, other.huge)[: MAX_MARKS + 1]
        n_small, n_huge = self.n_small + other.n_small, self.n_huge + other.n_huge
        return Extremes(self.small + other.small, n_small, huge, n_huge)


def distance_unit(rows: RowBlocks, survey: ValueRange) -> float:
    """The unit to compute distances in. Refuses huge values beside which the others vanish."""
    unit = unit_for(survey.box, survey.magnitude)
    least_spread = unit * 2.0**-SAFE_EXPONENT
    spread = survey.box.radius
    if unit > 1:
        # A huge value among the surveyed rows would pass for their spread.
        extremes = rows.map_reduce(Extremes.of, unit)
        are_strays = len(extremes.huge) <= MAX_MARKS or extremes.n_huge < extremes.n_small
        if are_strays and extremes.small.radius > 0:
            spread = extremes.small.radius
    if 0 < spread < least_spread:
        raise ValueError(
            f"X has a value of size {survey.magnitude:.3g}, while others differ by about "
            f"{spread:.3g}, and float64 cannot hold the squares of both. If it marks missing "
            "data, drop or impute those rows."
        )
    return unit


# --- The rows' weights: their checks, and the unit that extreme ones call for.


# Weights within 2**±PLAIN_WEIGHT_EXPONENT are used as they are.
PLAIN_WEIGHT_EXPONENT = 64


def weights_for(sample_weight: Any, n_rows: int) -> Floats | None:
    """One float for each row, from weights in memory."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        return np.full(n_rows, float(sample_weight))
    weights = np.ma.filled(np.ma.asarray(sample_weight, dtype=np.float64), np.nan)
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}, but X has {n_rows} rows. "
            "Give one weight for each row of X."
        )
    return np.ascontiguousarray(weights)


def survey_weights(weights: Any) -> tuple[int, float]:
    """The number of some weights that are not allowed, and the heaviest."""
    weights = np.ma.filled(np.ma.asarray(weights, dtype=np.float64), np.nan)
    is_allowed = np.isfinite(weights) & (weights >= 0)
    return int(np.count_nonzero(~is_allowed)), float(weights.max(initial=0))


def weight_unit(surveys: Sequence[tuple[int, float]]) -> float:
    """The unit to compute with weights in. Refuses bad ones."""
    n_bad = sum(count for count, _ in surveys)
    if n_bad:
        raise ValueError(
            f"sample_weight has {n_bad} negative, NaN or infinite values. "
            "Weights must be finite and >= 0; a weight of 0 leaves a row out."
        )
    heaviest = max(weight for _, weight in surveys)
    if not heaviest:
        raise ValueError("Every sample_weight is zero. Give some row a positive weight.")
    exponent = int(np.frexp(heaviest)[1]) - 1
    return 2.0**exponent if abs(exponent) > PLAIN_WEIGHT_EXPONENT else 1.0


def leaving_out(block: Rows, rows: Sequence[int]) -> Rows:
    """The block, with a weight of 0 for these rows of the table."""
    is_left_out = np.isin(block.start + np.arange(len(block)), rows)
    return replace(block, weights=np.where(is_left_out, 0.0, block.weights_of()))


# --- The names of a table's columns, and the columns that the caller has named.


FROM_DTYPE = "from_dtype"


def named_categories(value: Any, names: Sequence[Any] | None, n_columns: int) -> set[int] | None:
    """The positions that `categorical_features` names; None if it leaves that to the types."""
    if isinstance(value, str) and value == FROM_DTYPE:
        return None
    if value is None:
        return set()
    items: list[Any] = list(value) if np.ndim(value) == 1 else [None]
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != n_columns:
            raise ValueError(
                f"categorical_features is a mask of {len(items)} entries, but X has "
                f"{counted(n_columns, 'column')}. Give one for each."
            )
        return set(np.flatnonzero(items).tolist())
    if all(isinstance(item, int | np.integer) and 0 <= item < n_columns for item in items):
        return {int(item) for item in items}
    if all(isinstance(item, str) for item in items):
        absent = [repr(str(item)) for item in items if item not in (names or ())]
        if absent:
            raise ValueError(
                f"categorical_features names columns that X does not have: {listed(absent)}. "
                "Give names of the frame's columns, or positions."
            )
        return {list(names or ()).index(item) for item in items}
    raise ValueError(
        f"categorical_features must be {FROM_DTYPE!r}, None, a mask, or a list of column names or "
        f"of positions from 0 to {n_columns - 1}; got {value!r}."
    )


def plain_names(names: Sequence[Any] | None) -> tuple[Level, ...] | None:
    """Column names as builtins."""
    if names is None:
        return None
    return tuple(str(name) if isinstance(name, str) else as_level(name) for name in names)


def refuse_other_order(names: list[Any] | None, schema: Schema) -> None:
    """scikit-learn compares only names that are text, so it lets years change places."""
    given, fitted = plain_names(names) or (), schema.names or ()
    if given != fitted and set(given) == set(fitted):
        raise ValueError(
            "X has the columns that fit saw, but in another order. Put them in the order "
            f"{listed([repr(name) for name in fitted])}."
        )
