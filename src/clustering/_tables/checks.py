"""The table as read, and the checks of its values, its weights and the names of its columns.

Each check raises an error that names the cause and the cure. Extreme values and weights also get
a *unit*: a power of two to divide them by, which is exact, and keeps their squares in range.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from narwhals import dependencies
from scipy import sparse

from clustering._core.blocks import RowBlocks
from clustering._core.distances import tiles
from clustering._core.rows import Rows
from clustering._core.summaries import SAFE_EXPONENT, BoundingBox, rough_box, unit_for
from clustering._core.types import Floats, Frozen, Ints
from clustering._formatting import Names, column_title, counted, listed
from clustering._tables.cells import END_ROWS, NUMERIC_KINDS, TEXT, Cells, Level, as_level
from clustering._tables.schema import Schema


class Table(Frozen):
    """The caller's X, as checked columns of floats: the input columns, then the derived ones."""

    rows: RowBlocks
    schema: Schema
    # float32 if X is, and otherwise float64.
    dtype: np.dtype[Any]
    # The columns' names as the caller has them, if they have any.
    names: list[Any] | None
    # A power of two to divide the weights by.
    weight_unit: float = 1.0
    # A table that is read with `lazy` has none. Its rows are only labeled, so nothing asks for it.
    value_range: ValueRange = None  # type: ignore[assignment]
    # The warning about ambiguous columns, from inferring the schema.
    warning: str = ""
    # The rows of units and of totals, whose weight is 0.
    summary_rows: tuple[int, ...] = ()

    def missing_shares(self) -> Floats:
        """For each column, the share of missing values among the rows that have weight."""
        if not self.value_range.has_missing:
            return np.zeros(self.rows.n_columns)
        n_rows, *n_missing = self.rows.map_reduce(_count_rows_and_missing)
        return np.array(n_missing) / n_rows


def _count_rows_and_missing(block: Rows) -> Ints:
    has_weight = block.weights_of() > 0
    return np.r_[has_weight.sum(), np.isnan(block.X).sum(axis=0, where=has_weight[:, None])]


# --- Values ---

ONLY_NUMBERS_CURE = (
    "Use IHSK with its default method, which takes the table as it is. Or drop those columns, or "
    "encode them first: make_pipeline(make_column_transformer((make_pipeline(SimpleImputer(), "
    "StandardScaler()), make_column_selector(dtype_include='number')), (OneHotEncoder("
    "handle_unknown='ignore', sparse_output=False), make_column_selector(dtype_exclude='number'))"
    "), {user}())"
)
DASK_MADE_TEXT = (
    "Dask converts decimals and other Python objects to text. If it did so here, use "
    "astype(float), or build the frame after dask.config.set({'dataframe.convert-string': False}). "
)
# So few distinct huge values are sentinels, such as 1e308 for "missing", and not measurements. The
# number is a heuristic.
MAX_SENTINELS = 8


def refuse_non_numbers(cells: Cells, names: Names, user: str, is_dask: bool) -> None:
    """Refuse columns that are not numbers or booleans."""
    others = [j for j in sorted(cells.source_types) if cells.kind(j) not in NUMERIC_KINDS]
    if others:
        refuse_lost_header(names, cells)
        titles = [f"{column_title(names, j)} ({cells.kind(j)})" for j in others]
        cause = DASK_MADE_TEXT if is_dask and TEXT in map(cells.kind, others) else ""
        cure = ONLY_NUMBERS_CURE.format(user=user)
        raise ValueError(f"X has columns that are not numbers: {listed(titles)}. {cause}{cure}")


class ValueRange(Frozen):
    """What one pass shows of the size of the values. Those of two blocks can be added."""

    # Around a few of the rows.
    box: BoundingBox
    # The largest absolute value among those that are observed.
    magnitude: float
    has_missing: bool

    @classmethod
    def of(cls, block: Rows) -> ValueRange:
        values = _stored_values(block)
        # Each tile stays in cache from its maximum to its minimum.
        parts = [values[tile] for tile in tiles(len(values), 4 * math.prod(values.shape[1:]))]
        magnitude = np.max([(part.max(initial=0), -part.min(initial=0)) for part in parts])
        if has_missing := bool(np.isnan(magnitude)):
            magnitude = max(np.fmax.reduce(np.abs(part), None, initial=0) for part in parts)
        return cls(rough_box(block), float(magnitude), has_missing)

    def __add__(self, other: ValueRange) -> ValueRange:
        magnitude = max(self.magnitude, other.magnitude)
        return ValueRange(self.box + other.box, magnitude, self.has_missing or other.has_missing)


def check_values(rows: RowBlocks, found: ValueRange | None, schema: Schema, user: str) -> None:
    """Refuse infinity, and missing values if the schema allows none.

    `found` is the value range of the rows, if it has been measured.
    """
    if found is None and np.isfinite(rows.map_reduce(_checksum)):
        return
    found = found or rows.map_reduce(ValueRange.of)
    if np.isinf(found.magnitude) or (found.has_missing and not schema.is_mixed):
        _refuse_not_finite(rows.map_reduce(_count_not_finite), rows.n_rows, schema, user)


def checked_block(block: Rows, schema: Schema, user: str) -> Rows:
    """`check_values` as a task, for rows that are checked only when they are computed."""
    if not np.isfinite(_checksum(block)):
        _refuse_not_finite(_count_not_finite(block), 0, schema, user)
    return block


def _refuse_not_finite(counts: Floats, n_rows: int, schema: Schema, user: str) -> None:
    """`counts` are those of `_count_not_finite`. `n_rows` is 0 if they are of only some rows."""
    n_missing, n_infinite = counts.astype(int)
    if n_infinite.any():
        raise ValueError(
            f"X has infinity in {_list_columns(n_infinite, schema.names)}. Drop those rows, or "
            "replace the values with finite ones."
        )
    if schema.is_mixed or not n_missing.any():
        return
    empty = [column_title(schema.names, j) for j in np.flatnonzero(n_missing == n_rows).tolist()]
    if empty and n_rows > 1:
        raise ValueError(
            f"X has {counted(len(empty), 'empty column')}, with nothing but NaN: {listed(empty)}. "
            "Drop such columns. A file whose lines end in a separator is read with one."
        )
    raise ValueError(
        f"X has NaN in {_list_columns(n_missing, schema.names)}. Nulls and masked entries count "
        "as NaN. Use IHSK with its default method, which handles missing values; or drop those "
        f"rows; or impute them first: make_pipeline(SimpleImputer(), {user}())"
    )


def _list_columns(counts: Any, names: Names) -> str:
    positions = np.flatnonzero(counts).tolist()
    titles = [f"{column_title(names, j)} ({counted(counts[j], 'row')})" for j in positions]
    return f"{counted(len(titles), 'column')}: {listed(titles)}"


def _stored_values(block: Rows) -> Floats:
    return block.X.data if sparse.issparse(block.X) else block.X


def _checksum(block: Rows) -> float:
    """A quick test: this sum is finite only if every value is. It may also overflow."""
    values = _stored_values(block)
    with np.errstate(over="ignore", invalid="ignore"):
        # BLAS adds up squares twice as fast as NumPy does values, but would copy strided ones.
        return float(np.vdot(values, values) if values.flags.c_contiguous else values.sum())


def _count_not_finite(block: Rows) -> Floats:
    """The (2, columns) counts of NaN and of infinity."""
    X, tests = block.X, (np.isnan, np.isinf)
    if sparse.issparse(X):
        return np.array([np.bincount(X.indices, test(X.data), X.shape[1]) for test in tests])
    return np.array([test(X).sum(axis=0) for test in tests])


def distance_unit(table: Table) -> float:
    """A power of two to divide the values by, so that their squares stay in range.

    It refuses huge values beside which the others vanish.
    """
    rows, box, magnitude = table.rows, table.value_range.box, table.value_range.magnitude
    unit, spread = unit_for(box, magnitude), box.radius
    if unit > 1:
        # A huge value among the few rows in the box would pass for their spread.
        boxes, n_small, n_huge, huge = zip(*rows.map_reduce(_split_by_size, unit), strict=True)
        are_sentinels = len(np.unique(np.concatenate(huge))) <= MAX_SENTINELS
        small_spread = sum(boxes[1:], boxes[0]).radius
        if (are_sentinels or sum(n_huge) < sum(n_small)) and small_spread > 0:
            spread = small_spread
    if 0 < spread < unit * 2.0**-SAFE_EXPONENT:
        raise ValueError(
            f"X has a value of size {magnitude:.3g}, while others differ by about "
            f"{spread:.3g}, and float64 cannot hold the squares of both. If the value is a code "
            "for missing data, drop or impute those rows."
        )
    return unit


def _split_by_size(block: Rows, threshold: float) -> list[tuple[BoundingBox, int, int, Floats]]:
    """Split a block's values into the small ones, below the threshold, and the huge ones.

    Returns the box around the small values, the number of each, and enough of the distinct huge
    values to know whether there are over MAX_SENTINELS.
    """
    values = _stored_values(block)
    is_small = (-threshold < values) & (values < threshold)
    low = values.min(axis=0, where=is_small, initial=np.inf)
    high = values.max(axis=0, where=is_small, initial=-np.inf)
    huge = values[~is_small]
    distinct = np.unique(huge)[: MAX_SENTINELS + 1].copy()  # A view would keep them all.
    return [(BoundingBox(low, high), values.size - huge.size, huge.size, distinct)]


# --- Weights ---

# Weights whose largest is within 2**±64 are far from overflow and underflow, and need no unit.
PLAIN_WEIGHT_EXPONENT = 64
NO_WEIGHT = "Every sample_weight is zero. Give some row a positive weight."


def as_weights(sample_weight: Any, n_rows: int) -> Floats | None:
    """One float for each row, from weights in memory."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        return np.full(n_rows, float(sample_weight))
    weights = np.ma.filled(np.ma.asarray(sample_weight, dtype=np.float64), np.nan)
    if weights.shape != (n_rows,):
        cause = f"sample_weight has shape {weights.shape}, but X has {n_rows} rows."
        raise ValueError(f"{cause} Give one weight for each row of X.")
    return np.ascontiguousarray(weights)


def summarize_weights(weights: Any) -> tuple[int, float]:
    """Of one block's weights: how many are not allowed, and the largest."""
    weights = np.ma.filled(np.ma.asarray(weights, dtype=np.float64), np.nan)
    is_allowed = np.isfinite(weights) & (weights >= 0)
    return int(np.count_nonzero(~is_allowed)), float(weights.max(initial=0))


def weight_unit(summaries: Sequence[tuple[int, float]]) -> float:
    """The unit to compute with weights in, from each block's summary. Refuses bad weights."""
    if n_bad := sum(count for count, _ in summaries):
        raise ValueError(
            f"sample_weight has {n_bad} negative, NaN or infinite values. "
            "Weights must be finite and >= 0; a weight of 0 leaves a row out."
        )
    largest = max(weight for _, weight in summaries)
    if not largest:
        raise ValueError(NO_WEIGHT)
    exponent = int(np.frexp(largest)[1]) - 1
    return 2.0**exponent if abs(exponent) > PLAIN_WEIGHT_EXPONENT else 1.0


# --- The names of columns ---

FROM_DTYPE = "from_dtype"


def plain_names(names: Names) -> tuple[Level, ...] | None:
    """Column names as builtins."""
    if names is None:
        return None
    return tuple(str(name) if isinstance(name, str) else as_level(name) for name in names)


class Declared(NamedTuple):
    """The positions of the columns whose kind the caller has declared."""

    # None leaves the categories to the types.
    categories: set[int] | None
    numbers: set[int]

    @classmethod
    def of(cls, categorical: Any, numeric: Any, names: Names, n: int) -> Declared:
        """From `categorical_features` and `numeric_features`, for a table of n columns."""
        categories = named_columns("categorical_features", categorical, names, n)
        numbers = named_columns("numeric_features", numeric, names, n) or set()
        if both := [column_title(names, j) for j in sorted(numbers & (categories or set()))]:
            raise ValueError(
                f"categorical_features and numeric_features both name {listed(both)}. Take each "
                "such column out of one of them."
            )
        return cls(categories, numbers)


def named_columns(parameter: str, value: Any, names: Names, n_columns: int) -> set[int] | None:
    """The positions that a parameter names; None if it leaves that to the types."""
    if isinstance(value, str) and value == FROM_DTYPE:
        return None
    value = () if value is None else value
    if np.ndim(value) != 1:
        raise ValueError(f"{parameter} must be a list of columns, or a mask; got {value!r}.")
    if not len(value) or not all(isinstance(item, bool | np.bool_) for item in value):
        return {column_position(parameter, key, names, n_columns) for key in value}
    if len(value) != n_columns:
        raise ValueError(
            f"{parameter} is a mask of {len(value)} entries, but X has "
            f"{counted(n_columns, 'column')}. Give one for each."
        )
    return set(np.flatnonzero(value).tolist())


def column_position(parameter: str, key: Any, names: Names, n_columns: int) -> int:
    """The position of a column that a parameter gives by its name, as text, or by that position."""
    if isinstance(key, str) and names and key in names:
        return names.index(key)
    if isinstance(key, Integral) and not isinstance(key, bool) and 0 <= int(key) < n_columns:
        return int(key)
    raise ValueError(
        f"{parameter} names a column that X does not have: {key!r}. Give one of its names, or a "
        f"position from 0 to {n_columns - 1}."
    )


def refuse_other_order(names: Names, schema: Schema) -> None:
    """Refuse reordered columns whose names are numbers. scikit-learn compares only text names."""
    given, fitted = plain_names(names) or (), schema.names or ()
    if given != fitted and set(given) == set(fitted):
        raise ValueError(
            "X has the columns that fit saw, but in another order. Put them in the order "
            f"{listed([repr(name) for name in fitted])}."
        )


# --- Signs that a file's header was lost, under a title or to a wrong separator ---

# What pandas and polars call a column whose heading is blank, or repeats another's.
MADE_UP_NAME = re.compile(r"|Unnamed: \d+|.*_duplicated_\d+|(?P<repeated>.+)\.\d+")
# A table has lost its header if this share of its columns have their name in a row (a heuristic).
MIN_HEADLESS_SHARE = 1 / 4


def refuse_lost_header(names: Names, cells: Cells) -> None:
    """Refuse a table whose column names are not the ones that its file has."""
    if names is None:
        return
    # With decimal commas, the last piece of a whole line is a number.
    _refuse_whole_lines(names, ";\t|," if cells.kind(0) == TEXT else ";\t")
    # The first column is exempt, as a saved index has no name.
    nameless = [j for j in range(1, len(names)) if cells.kind(j) == TEXT and _is_made_up(j, names)]
    headings = [heading for j in nameless if (heading := _heading_in(cells, j))]
    if headings and len(headings) >= MIN_HEADLESS_SHARE * len(names):
        raise ValueError(
            f"X seems to have the names of its columns in a row, such as {listed(headings)}. If "
            "the file has a title above its header, read it with skiprows. If it has a header of "
            "two rows, read it with header=1. In polars, both take skip_rows."
        )


def refuse_columns_in_index(X: Any, names: Names) -> None:
    """Under a title of one cell, pandas makes an index of all columns but the last."""
    if names is None or len(names) != 1 or not dependencies.is_pandas_dataframe(X) or len(X) < 2:
        return
    _refuse_whole_lines(names, ";\t")
    heading = X.iloc[0, 0]
    has_headings = isinstance(X.index[0], str | tuple) and isinstance(heading, str)
    if has_headings and not any(X.index.names) and (X.iloc[:, 0] == heading).sum() == 1:
        raise ValueError(
            f"X has one column, {names[0]!r}, and seems to have the others in its index. If that "
            "is a title above the file's header, read the file with skiprows."
        )


def _refuse_whole_lines(names: Sequence[Any], separators: str) -> None:
    first = str(names[0])
    if hint := re.fullmatch(r"sep=(.?)", first):
        raise ValueError(
            f"X has a column named {first!r}, which is a hint for Excel and no header. Read the "
            f"file with skiprows=1 and sep={hint[1] or ','!r}."
        )
    for separator in separators:
        if len(names) == 1 and separator in first:
            raise ValueError(
                f"X has one column, {first!r}, which seems to hold whole lines of a file. Read "
                f"the file with sep={separator!r}; or if that is a title, with skiprows."
            )


def _is_made_up(position: int, names: Sequence[Any]) -> bool:
    found = MADE_UP_NAME.fullmatch(str(names[position]))
    return found is not None and (found["repeated"] is None or found["repeated"] in names)


def _heading_in(cells: Cells, position: int) -> str:
    """A column's first value, if it is near the top and unique, and most rows have a value."""
    factor, n_rows = cells.factorize(position), len(cells.values)
    counts = factor.counts()
    first = next(filter(None, map(factor.at, range(min(END_ROWS, n_rows)))), None)
    return repr(first) if 2 * counts.total() > n_rows and counts[first] == 1 else ""
