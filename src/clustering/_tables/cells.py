"""A table's cells as they arrived, whatever held them, before any schema is applied.

Each column becomes either floats (numbers, booleans and times) or a `Factor` (text, categories and
lists), and its `SourceType` says what it was. Nothing is guessed from the values here. A
`TableSample` is the part of the cells that a schema is inferred from.
"""

from __future__ import annotations

import datetime as dt
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import field
from decimal import Decimal
from functools import partial, reduce
from numbers import Integral, Real
from operator import add
from typing import Any, NamedTuple, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
from narwhals import dependencies
from sklearn.utils.validation import check_array

from clustering._core.types import ALL, Bools, Floats, Frozen, Index, Ints
from clustering._tables.text import SECOND, since_epoch, since_midnight, zone_of

Level: TypeAlias = str | int | float | bool

# The kinds of source type, as messages name them: those that become floats, those that become a
# factor, and those that become nothing. A column that has no values counts as numbers.
NUMBER, BOOLEAN, DATE, TIME, DURATION = "number", "boolean", "date", "time", "duration"
TEXT, CATEGORY, ORDERED, LISTS = "text", "category", "ordered", "lists"
NESTED = "nested or complex"
# These may stand in for one another.
NUMERIC_KINDS = {NUMBER, BOOLEAN}

FLOAT_DTYPES = [np.float64, np.float32]
# scikit-learn's conversion. Infinity and NaN are checked later, where the columns can be named.
as_floats = partial(check_array, dtype=FLOAT_DTYPES, ensure_all_finite=False)
# Past this, a float64 no longer stands for one whole number.
MAX_EXACT_INTEGER = 2**53


def cells_of(X: Any, user: str) -> Cells:
    """The cells of a dense array, a list of rows, or a frame in memory."""
    if is_frame(X):
        return _frame_cells(nw.from_native(X, eager_only=True), user)
    array = numbers = as_array(X)
    if array.dtype.kind in "OUSTMmV":
        return _object_cells(array)
    if np.ma.isMaskedArray(array):
        numbers = np.ma.filled(array.astype(np.result_type(array.dtype, np.float32)), np.nan)
    booleans = range(array.shape[1]) if array.dtype == bool and array.ndim == 2 else ()
    return _numeric_cells(numbers, booleans, array, user)


class SourceType(NamedTuple):
    """How a column arrived."""

    kind: str = NUMBER
    # Its values, unless they are floats. A series is not factorized until that is needed.
    content: Factor | nw.Series[Any] | None = None
    # The levels of an ordered category, from the lowest.
    order: tuple[Level, ...] = ()
    # The time zone of dates.
    zone: str = ""


class Cells(Frozen):
    """A table in memory, or one partition of a table."""

    # (rows, columns), with NaN for a missing value. A column that has `content` is all NaN.
    values: Floats
    # The columns that are not plain numbers, by position.
    source_types: dict[int, SourceType] = field(default_factory=dict)
    # Whether `values` is our own copy. Otherwise it may be the caller's memory.
    is_copy: bool = False
    # The frame or array that `values` was made from, which still has every digit of an integer.
    origin: Any = None

    def source_type(self, position: int) -> SourceType:
        return self.source_types.get(position, SourceType())

    def kind(self, position: int) -> str:
        return self.source_type(position).kind

    def factorize(self, position: int) -> Factor:
        """A column as a factor, even if it arrived as numbers."""
        source = self.source_type(position)
        if source.content is not None:
            factor = Factor.of(source.content)  # It is kept, as a fit counts and then encodes it.
            self.source_types[position] = source._replace(content=factor)
            return factor
        numbers = self.values[:, position]
        observed = ~np.isnan(numbers)
        if self.has_lost_digits(position):
            column = self.origin[:, position]
            exact = column.tolist() if isinstance(column, np.ndarray) else column.to_list()
            return Factor.of_objects(np.ma.masked_array(exact, ~observed, object).tolist())
        indices = np.full(len(numbers), -1)
        values, indices[observed] = np.unique(numbers[observed], return_inverse=True)
        convert = bool if source.kind == BOOLEAN else as_level
        return Factor([convert(value) for value in values.tolist()], indices)

    def has_lost_digits(self, position: int) -> bool:
        """Whether a column arrived as integers that are too long for floats to tell apart."""
        if self.origin is None or self.kind(position) != NUMBER:
            return False
        dtype = self.origin[:, position].dtype
        is_float = dtype.kind == "f" if isinstance(dtype, np.dtype) else dtype.is_float()
        return not is_float and bool((np.abs(self.values[:, position]) >= MAX_EXACT_INTEGER).any())

    def take(self, rows: Ints) -> Cells:
        """The rows at these rising positions, with no tie to the frame that they came from."""
        types = self.source_types.copy()
        for position, source in self.source_types.items():
            if source.content is not None:
                types[position] = source._replace(content=Factor.of(source.content[rows]))
        return Cells(self.values if len(rows) == len(self.values) else self.values[rows], types)

    @classmethod
    def concatenate(cls, parts: Sequence[Cells]) -> Cells:
        """The rows of several partitions. Where their types differ, labels win and numbers lose."""
        types = {}
        for j in {position for part in parts for position in part.source_types}:
            found = [part.source_type(j) for part in parts]
            types[j] = max(found, key=lambda each: (each.content is not None, each.kind != NUMBER))
            if types[j].content is not None:
                factor = Factor.concatenate([part.factorize(j) for part in parts])
                order = tuple(dict.fromkeys(level for each in found for level in each.order))
                types[j] = types[j]._replace(content=factor, order=order)
        return cls(np.concatenate([part.values for part in parts]), types)


# --- Factors ---


def as_level(value: Any) -> Level:
    """A value as a builtin. Outer spaces, and the ".0" of a whole number, are no part of it."""
    if isinstance(value, (np.number, np.bool_)):
        value = value.item()
    if isinstance(value, Decimal):
        value = int(value) if value.is_finite() and value == int(value) else float(value)
    if isinstance(value, float) and value.is_integer() and abs(value) <= MAX_EXACT_INTEGER:
        return int(value)
    return value if type(value) in (bool, int, float) else str(value).strip()


class Factor(Frozen):
    """A column as its values and each row's index among them, so that each is looked at only once.

    This is what `pandas.factorize` gives, except that a value may be listed twice. The index -1 is
    a missing value, and so is empty text.
    """

    # Levels; or for a column of lists, tuples of levels.
    values: list[Any]
    indices: Ints

    @classmethod
    def of(cls, series: Factor | nw.Series[Any]) -> Factor:
        """From text or categories, which their own library tells apart. A factor stays as it is."""
        if isinstance(series, Factor):
            return series
        if series.implementation.is_pandas():
            indices, distinct = series.to_native().factorize()
            return cls(list(map(as_level, distinct.tolist())), indices)
        values = series.drop_nulls().unique().to_list()
        indices = np.full(len(series), -1)
        if values:
            found = series.replace_strict(values, range(len(values)), default=-1)
            indices[:] = found.fill_null(-1).to_numpy()
        return cls(list(map(as_level, values)), indices)

    @classmethod
    def of_objects(cls, objects: Iterable[Any], convert: Callable[[Any], Any] = as_level) -> Factor:
        """From Python objects, with None for a missing value."""
        index_of: dict[Any, int] = {}
        values = ("" if value is None else convert(value) for value in objects)
        indices = [index_of.setdefault(value, len(index_of)) for value in values]
        return cls(list(index_of), np.array(indices, np.intp))

    @classmethod
    def concatenate(cls, parts: Sequence[Factor]) -> Factor:
        """The rows of several parts, one after the other."""
        starts = np.cumsum([0] + [len(part.values) for part in parts])
        shifted = [np.where(p.indices < 0, -1, p.indices + starts[i]) for i, p in enumerate(parts)]
        values = [value for part in parts for value in part.values]
        return cls(values, np.concatenate([np.empty(0, np.intp), *shifted]))

    def __getitem__(self, rows: Index) -> Factor:
        """Some rows, with no more values than they have."""
        used, indices = np.unique(self.indices[rows], return_inverse=True)
        return Factor(["" if index < 0 else self.values[index] for index in used.tolist()], indices)

    def at(self, row: int) -> Any:
        """The value of one row; None if it is missing."""
        index = self.indices[row]
        return None if index < 0 or self.values[index] == "" else self.values[index]

    def counts(self, where: Bools | bool = True) -> Counter[Any]:
        """The number of rows that have each value, among all rows or those of a mask."""
        indices = self.indices[(self.indices >= 0) & where]
        frequencies = np.bincount(indices, minlength=len(self.values))
        counts: Counter[Any] = Counter()
        for value, frequency in zip(self.values, frequencies.tolist(), strict=True):
            counts[value] += frequency
        del counts[""]
        return +counts  # This drops the values that no row has.

    def mapped(self, to_float: Callable[[Any], float]) -> Floats:
        """A float for each row: NaN if its value is missing, and otherwise `to_float` of it."""
        floats = [np.nan if value == "" else to_float(value) for value in self.values]
        return np.array([*floats, np.nan], float)[self.indices]


# --- From each type that a frame or an array can have, to floats or a factor ---

# A column's floats, if it has any, and how it arrived.
Converted = tuple[Floats | None, SourceType]

# Each kind that becomes floats, the Python types that make it, and the way to a float.
SCALAR_TYPES: tuple[tuple[str, Any, Any], ...] = (
    (BOOLEAN, bool | np.bool_, float),
    (DURATION, dt.timedelta | np.timedelta64, lambda span: np.timedelta64(span) / SECOND),
    (NUMBER, Real | Decimal | np.bool_, float),
    (DATE, dt.date | np.datetime64, since_epoch),
    (TIME, dt.time, since_midnight),
)


def is_frame(X: object) -> bool:
    """Whether X is a frame in memory, of pandas, polars, Arrow or the like."""
    return not isinstance(X, np.ndarray) and dependencies.is_into_dataframe(X)


def as_array(X: Any) -> Any:
    """X as an array. Rows with text become objects, or NumPy would make text of their numbers."""
    array = np.asanyarray(X)
    is_mixed_list = array.dtype.kind in "US" and not isinstance(X, np.ndarray)
    return np.asarray(X, dtype=object) if is_mixed_list else array


def is_numpy_number(dtype: Any) -> bool:
    """Whether NumPy has this narwhals type, so that a frame of such becomes an array at once."""
    is_real = dtype.is_integer() or dtype.is_float() or dtype == nw.Boolean
    return is_real and dtype not in (nw.Int128, nw.UInt128)


def _frame_cells(frame: Any, user: str) -> Cells:
    dtypes = frame.schema.dtypes()
    if dtypes and all(map(is_numpy_number, set(dtypes))):
        booleans = [position for position, dtype in enumerate(dtypes) if dtype == nw.Boolean]
        # scikit-learn's conversion knows every type, but takes longer than labeling a few rows.
        is_simple = len(frame) == 1 and set(dtypes) == {nw.Float64()}
        X = frame.to_numpy() if is_simple else frame.to_native()
        return _numeric_cells(X, booleans, frame, user)
    return _cells_by_column(frame, map(_convert_series, frame.iter_columns()))


def _object_cells(array: Any) -> Cells:
    if array.ndim != 2:
        raise ValueError(
            f"X must be a table of rows and columns, but is {array.ndim}D. Reshape your data: one "
            "row is frame.iloc[[i]] or [row], and one column is series.to_frame(). Records and "
            "dicts become a table with pandas.DataFrame(X), and a file with pandas.read_csv."
        )
    cells = _cells_by_column(array, map(_convert_array, array.T))
    if nested := [j for j in cells.source_types if cells.kind(j) == NESTED]:
        raise TypeError(
            f"X has {NESTED} values in column {nested[0]}. Each cell of the argument must be a "
            "string, a date or a real number: drop that column, or unpack it."
        )
    return cells


def _numeric_cells(X: Any, booleans: Iterable[int], origin: Any, user: str) -> Cells:
    if not (type(X) is np.ndarray and X.ndim == 2 and X.dtype in FLOAT_DTYPES):
        X = as_floats(X, ensure_min_samples=0, estimator=user)
    return Cells(X, dict.fromkeys(booleans, SourceType(BOOLEAN)), origin=origin)


def _cells_by_column(origin: Any, columns: Iterable[Converted]) -> Cells:
    values, types = np.empty(origin.shape, order="F"), {}
    for position, (floats, source) in enumerate(columns):
        values[:, position] = np.nan if floats is None else floats
        if source.kind != NUMBER:
            types[position] = source
    return Cells(values, types, is_copy=True, origin=origin)


def _convert_series(series: nw.Series[Any]) -> Converted:
    series = _unwrap_arrow(series)
    dtype: Any = series.dtype
    if dtype.is_numeric() or dtype == nw.Boolean:
        source = SourceType(BOOLEAN if dtype == nw.Boolean else NUMBER)
        if series.implementation.is_pyarrow():  # Arrow rounds long integers only if told to.
            return series.to_native().cast("float64", safe=False).to_numpy(), source
        return series.cast(nw.Float64).to_numpy(), source
    if dtype in (nw.Categorical, nw.Enum):
        return None, _category_type(series)
    if dtype == nw.String and not len(series):  # Dask's header, by which text is refused early.
        return None, SourceType(TEXT, series)
    is_missing = series.is_null().to_numpy()
    if is_missing.all():
        return None, SourceType()
    if dtype == nw.String and _is_all_text(series):
        return None, SourceType(TEXT, series)
    if dtype == nw.Datetime and dtype.time_zone:
        seconds, _ = _convert_series(series.dt.convert_time_zone("UTC").dt.replace_time_zone(None))
        return seconds, SourceType(DATE, zone=zone_of(series.drop_nulls()[:1].to_list()[0]))
    if dtype == nw.List and not dtype.inner.is_float():
        return _convert_objects(series.to_list())
    if dtype.is_nested() or (array := series.to_numpy()).ndim > 1:
        return None, SourceType(NESTED)
    return _convert_array(np.ma.masked_array(array, is_missing))


def _unwrap_arrow(series: nw.Series[Any]) -> nw.Series[Any]:
    """The same values, converted from the Arrow types that cannot be counted or looked up."""
    pa, column = dependencies.get_pyarrow(), series.to_native()
    if hasattr(getattr(column, "dtype", None), "pyarrow_dtype"):  # Arrow, inside pandas.
        column = pa.table({"values": pa.array(column)})["values"]
    elif not series.implementation.is_pyarrow():
        return series
    if str(column.type) == "string_view":
        column = column.cast(pa.large_string())
    elif str(column.type) == "time64[ns]":  # Python's times end at microseconds.
        column = column.cast(pa.time64("us"), safe=False)
    return nw.from_native(column, series_only=True)


def _category_type(series: nw.Series[Any]) -> SourceType:
    if series.implementation.is_pyarrow():
        return _dictionary_type(series.to_native())
    # A polars Enum has an order whether or not its author means one.
    if series.implementation.is_polars() or not nw.is_ordered_categorical(series):
        return SourceType(CATEGORY, series)
    return SourceType(ORDERED, series, tuple(map(as_level, series.cat.get_categories().to_list())))


def _dictionary_type(column: Any) -> SourceType:
    """Arrow has no functions for some types of level, such as intervals, but has the indices."""
    closed = getattr(column.type.value_type, "closed", None)
    parts = []
    for chunk in column.chunks:
        levels = chunk.dictionary.to_pylist()
        if closed:  # The bins of `pandas.cut`. Their Arrow type exists only with pandas.
            levels = [dependencies.get_pandas().Interval(**ends, closed=closed) for ends in levels]
        values = ["" if level is None else as_level(level) for level in levels]
        parts.append(Factor(values, chunk.indices.cast("int64").fill_null(-1).to_numpy()))
    factor = Factor.concatenate(parts)
    if column.type.ordered:
        return SourceType(ORDERED, factor, tuple(dict.fromkeys(factor.values)))
    return SourceType(CATEGORY, factor[ALL])


def _is_all_text(series: nw.Series[Any]) -> bool:
    """narwhals takes a pandas column of Python objects for text by its first rows alone."""
    pd, is_pandas = dependencies.get_pandas(), series.implementation.is_pandas()
    return not is_pandas or pd.api.types.infer_dtype(series.to_native()) == "string"


def _convert_array(column: Any) -> Converted:
    """One column as a NumPy array, perhaps masked."""
    if column.dtype.kind in "biuf":
        kind = BOOLEAN if column.dtype == bool else NUMBER
        return np.ma.filled(column.astype(float), np.nan), SourceType(kind)
    if column.dtype.kind in "Mm":
        kind, times = DATE if column.dtype.kind == "M" else DURATION, np.ma.getdata(column)
        spans = times - np.datetime64(0, "s") if kind == DATE else times
        return np.where(np.ma.getmask(column), np.nan, spans / SECOND), SourceType(kind)
    return _convert_objects(column.tolist())


def _convert_objects(objects: list[Any]) -> Converted:
    """Python objects, by the narrowest kind that all of them are."""
    objects = [None if _is_missing(value) else value for value in objects]
    observed = [value for value in objects if value is not None]
    if not observed:
        return None, SourceType()
    types = set(map(type, observed))
    for kind, allowed, to_float in SCALAR_TYPES:
        if all(issubclass(found, allowed) for found in types):
            floats = [np.nan if value is None else to_float(value) for value in objects]
            return np.array(floats), SourceType(kind, zone=zone_of(observed[0]))
    if all(hasattr(found, "to_timestamp") for found in types):  # Months and quarters, in pandas.
        return _convert_objects([None if each is None else each.to_timestamp() for each in objects])
    if all(map(_holds_tags, observed)):
        return None, SourceType(LISTS, Factor.of_objects(objects, _sorted_tags))
    not_text = (found for found in types if not issubclass(found, str | bytes))
    if any(issubclass(found, Collection | complex) for found in not_text):
        return None, SourceType(NESTED)
    return None, SourceType(TEXT, Factor.of_objects(objects))


def _is_missing(value: Any) -> bool:
    """Whether a value is None, or does not equal itself, as NaN, NaT and pandas' NA do not."""
    is_itself = isinstance(value, Collection) or value == value
    return value is None or (is_itself is not True and is_itself is not np.True_)


def _holds_tags(value: Any) -> bool:
    """Whether a value is a list of names. One of floats is more likely a vector."""
    is_list = isinstance(value, list | tuple | set | frozenset | np.ndarray)
    return is_list and all(isinstance(item, str | Integral | None) for item in value)


def _sorted_tags(items: Iterable[Any]) -> tuple[Level, ...]:
    return tuple(sorted({as_level(item) for item in items if item is not None} - {""}, key=str))


# --- The table sample: some of the rows, and a count of the levels in all of them ---

# Resource limits: columns are judged on this many rows, or on fewer if that makes too many cells.
SAMPLE_ROWS, MIN_SAMPLE_ROWS = 10_000, 1_000
SAMPLE_CELLS = 2**21
# A resource limit: a column is counted by at most this many of its most frequent values.
MAX_COUNTED = 4_096
# The next two are heuristics.
# Titles, units and totals stand among the first or last few rows, so those are always sampled.
END_ROWS = 8
# If this share of a sample's labels are distinct, they are no category, and the other rows are not
# counted.
NEARLY_ALL = 0.9


class ValueCounts(Frozen):
    """How often the most frequent values of a column occur. Those of two parts can be added."""

    of_value: Counter[Any]
    # The rows that have a value.
    n_observed: int
    # The values that were too rare to count. One that is rare in two parts is here twice.
    n_rare: int

    @classmethod
    def of(cls, counts: Counter[Any]) -> ValueCounts:
        kept = Counter(dict(counts.most_common(MAX_COUNTED)))
        return cls(kept, counts.total(), len(counts) - len(kept))

    def __add__(self, other: ValueCounts) -> ValueCounts:
        both = ValueCounts.of(self.of_value + other.of_value)
        n_rare = self.n_rare + other.n_rare + both.n_rare
        return ValueCounts(both.of_value, self.n_observed + other.n_observed, n_rare)


class TableSample(Frozen):
    """All that a schema is inferred from. It takes one pass over the table.

    Columns are judged on a sample of the rows, but levels are counted in all of them. Rows of
    weight 0 are neither sampled nor counted, so they play no part in any reading.
    """

    # Of the whole table, and of those that have weight.
    n_rows: int
    n_weighted: int
    # The sampled rows, and where they stand in the table, rising.
    cells: Cells
    rows: Ints
    # For each column that may be a category.
    counts: dict[int, ValueCounts]
    # Whether each column has a number in any row.
    has_numbers: Bools
    # (2, d): the sums of the columns that arrived as floats, in the rows with and without weight.
    sums: Floats

    @classmethod
    def of(
        cls, cells: Cells, categories: Collection[int], n_parts: int = 1, weights: Any = None
    ) -> TableSample:
        """Sample a table, or one of its parts. The `categories` are counted in any case."""
        n, d = cells.values.shape
        has_weight = np.ones(n, bool) if weights is None else np.asarray(weights, float) != 0
        weighted = np.flatnonzero(has_weight)
        size = np.clip(SAMPLE_CELLS // d, MIN_SAMPLE_ROWS, SAMPLE_ROWS)
        # Parts are uneven, so each gives twice its share.
        rows = weighted[_rows_to_sample(len(weighted), min(size, 2 * size // n_parts))]
        sample = cells.take(rows)

        magnitudes = np.fmax.reduce(np.abs(sample.values), axis=0, initial=np.nan)
        factors = {j for j, source in sample.source_types.items() if source.content is not None}
        huge = np.flatnonzero(magnitudes >= MAX_EXACT_INTEGER).tolist()
        labels = {*categories, *factors, *filter(cells.has_lost_digits, huge)}
        counts = {}
        for position in (j for j in labels if cells.kind(j) != LISTS):
            found = sample.factorize(position).counts()
            is_varied = len(found) > max(NEARLY_ALL * found.total(), MIN_SAMPLE_ROWS)
            if position in categories or not is_varied:
                found = cells.factorize(position).counts(has_weight)
            counts[position] = ValueCounts.of(found)

        is_number = cells.values == cells.values  # NaN alone differs from itself.
        is_number[~has_weight] = False
        with np.errstate(over="ignore", invalid="ignore"):
            weighted_sums = cells.values.sum(axis=0, dtype=float, where=is_number)
            sums = np.stack([weighted_sums, np.nansum(cells.values[~has_weight], 0, float)])
        return cls(n, len(weighted), sample, rows, counts, is_number.any(axis=0), sums)

    @classmethod
    def concatenate(cls, parts: Sequence[TableSample]) -> TableSample:
        """The sample of a table, from those of its partitions."""
        starts = np.cumsum([0] + [part.n_rows for part in parts])
        rows = [start + part.rows for start, part in zip(starts, parts, strict=False)]
        counted = {position for part in parts for position in part.counts}
        counts = {j: reduce(add, (p.counts[j] for p in parts if j in p.counts)) for j in counted}
        cells = Cells.concatenate([part.cells for part in parts])
        has_numbers = np.any([part.has_numbers for part in parts], axis=0)
        n, n_weighted = int(starts[-1]), sum(part.n_weighted for part in parts)
        with np.errstate(over="ignore", invalid="ignore"):
            sums = np.sum([part.sums for part in parts], axis=0)
        return cls(n, n_weighted, cells, np.concatenate(rows), counts, has_numbers, sums)


def _rows_to_sample(n: int, size: int) -> Ints:
    if n <= size + 2 * END_ROWS:
        return np.arange(n)
    # Evenly spaced rows could fall in step with a pattern. The seed is fixed, as how a table is
    # read must not depend on `random_state`.
    drawn = END_ROWS + np.random.default_rng(0).choice(n - 2 * END_ROWS, size, replace=False)
    return np.r_[:END_ROWS, np.sort(drawn), n - END_ROWS : n]
