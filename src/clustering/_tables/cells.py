"""A table's cells as they arrived, whatever held them, before any schema is applied."""

from __future__ import annotations

import datetime as dt
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from narwhals import dependencies
from sklearn.utils.validation import check_array

from clustering._core.types import ALL, Bools, Floats, Index, Ints
from clustering._tables.frames import converts_whole, is_frame
from clustering._tables.schema import Kind, Level
from clustering._tables.text import SECOND, since_epoch, since_midnight, zone_of

# Besides the kinds of a schema, a column may arrive as one of these.
TEXT = "text"
LISTS = "lists"
EMPTY = "empty"
NESTED = "nested or complex"
# A column of nothing but gaps arrives as one of these.
BLANK_KINDS = (Kind.NUMBER, EMPTY)


class SourceType(NamedTuple):
    """How a column arrived."""

    kind: str = Kind.NUMBER
    # Its values, unless they are floats. A series is not looked into until that is needed.
    content: Labels | nw.Series[Any] | None = None
    # The levels of an ordered category, from the lowest.
    order: tuple[Level, ...] = ()
    zone: str = ""


@dataclass(frozen=True)
class Cells:
    """A table in memory, or one partition of a table."""

    # (rows, columns), with NaN for a gap. A column that has `content` is all NaN.
    values: Floats
    # The columns that are not plain numbers.
    arrivals: dict[int, SourceType] = field(default_factory=dict)
    # Whether `values` is our own copy. Otherwise it may be the caller's memory.
    is_copy: bool = False
    # The frame or array that `values` was made from, which still has every digit of an integer.
    origin: Any = None

    def arrival(self, position: int) -> SourceType:
        return self.arrivals.get(position, SourceType())

    def kind(self, position: int) -> str:
        return self.arrival(position).kind

    def labels(self, position: int) -> Labels:
        """A column as labels, even if it arrived as numbers."""
        arrival = self.arrival(position)
        if isinstance(arrival.content, Labels):
            return arrival.content
        if arrival.content is not None:
            labels = Labels.of_series(arrival.content)
            self.arrivals[position] = arrival._replace(content=labels)  # A fit asks twice.
            return labels
        numbers = self.values[:, position]
        if self.has_lost_digits(position):
            column = self.origin[:, position]
            exact = column.tolist() if isinstance(column, np.ndarray) else column.to_list()
            pairs = zip(exact, np.isnan(numbers).tolist(), strict=True)
            return Labels.of_objects(None if is_gap else value for value, is_gap in pairs)
        return Labels.of_numbers(numbers, bool if arrival.kind == Kind.BOOLEAN else as_level)

    def has_lost_digits(self, position: int) -> bool:
        """Whether a column arrived as integers, too long for a float to tell apart."""
        if self.origin is None or self.kind(position) != Kind.NUMBER:
            return False
        dtype = self.origin[:, position].dtype
        is_float = dtype.kind == "f" if isinstance(dtype, np.dtype) else dtype.is_float()
        return not is_float and bool((np.abs(self.values[:, position]) >= MAX_EXACT_INTEGER).any())

    def take(self, rows: Ints) -> Cells:
        """The rows at these rising positions, with no tie to the frame that they came from."""
        arrivals = self.arrivals.copy()
        for position, arrival in self.arrivals.items():
            if isinstance(arrival.content, Labels):
                arrivals[position] = arrival._replace(content=arrival.content.take(rows))
            elif arrival.content is not None:
                labels = Labels.of_series(arrival.content[rows])
                arrivals[position] = arrival._replace(content=labels)
        return Cells(self.values if len(rows) == len(self.values) else self.values[rows], arrivals)

    @classmethod
    def stacked(cls, parts: Sequence[Cells]) -> Cells:
        """The rows of several partitions, one after the other."""
        if len(parts) == 1:
            return parts[0]
        arrivals = {}
        for position in {position for part in parts for position in part.arrivals}:
            found = [part.arrival(position) for part in parts]
            arrival = max(found, key=lambda a: (a.content is not None, a.kind not in BLANK_KINDS))
            if arrival.content is not None:
                labels = Labels.stacked([part.labels(position) for part in parts])
                order = tuple(dict.fromkeys(level for each in found for level in each.order))
                arrival = arrival._replace(content=labels, order=order)
            if arrival.kind not in BLANK_KINDS:
                arrivals[position] = arrival
        return cls(np.concatenate([part.values for part in parts]), arrivals)


# --- From each type of column that a frame or an array can have, to floats or labels.


FLOATS = [np.float64, np.float32]
# For each side on which an interval may be closed.
BRACKETS = {"right": "(]", "left": "[)", "both": "[]", "neither": "()"}

# A column's floats, if it has any, and how it arrived.
Reading = tuple[Floats | None, SourceType]

# Each kind that is a number, the Python types that make it, and the way to a float.
MEASURES: tuple[tuple[str, Any, Any], ...] = (
    (Kind.BOOLEAN, bool | np.bool_, float),
    (Kind.DURATION, dt.timedelta | np.timedelta64, lambda span: np.timedelta64(span) / SECOND),
    (Kind.NUMBER, Real | Decimal | np.bool_, float),
    (Kind.DATE, dt.date | np.datetime64, since_epoch),
    (Kind.TIME, dt.time, since_midnight),
)


def cells_of(X: Any, user: str) -> Cells:
    """Read a dense array, a list of rows, or an eager frame."""
    if is_frame(X):
        return _frame_cells(nw.from_native(X, eager_only=True), user)
    array = np.asanyarray(X)
    if array.dtype.kind in "US" and not isinstance(X, np.ndarray):
        array = np.asarray(X, dtype=object)  # Beside text, NumPy has made text of the numbers too.
    if array.dtype.kind in "OUSTMmV":
        return _object_cells(array)
    numbers = array
    if np.ma.isMaskedArray(array):
        numbers = np.ma.filled(array.astype(np.result_type(array.dtype, np.float32)), np.nan)
    booleans = range(array.shape[1]) if array.dtype == bool and array.ndim == 2 else ()
    return _numeric_cells(numbers, booleans, array, user)


def _object_cells(array: Any) -> Cells:
    if array.ndim != 2:
        raise ValueError(
            f"X must be a table of rows and columns, but is {array.ndim}D. Reshape your data: one "
            "row is frame.iloc[[i]] or [row], and one column is series.to_frame(). Records and "
            "dicts become a table with pandas.DataFrame(X), and a file with pandas.read_csv."
        )
    cells = _by_column(array, map(_read_array, array.T))
    for position, arrival in cells.arrivals.items():
        if arrival.kind == NESTED:
            raise TypeError(
                f"X has {NESTED} values in column {position}. Each cell of the argument must be a "
                "string, a date or a real number: drop that column, or unpack it."
            )
    return cells


def _frame_cells(frame: nw.DataFrame[Any], user: str) -> Cells:
    dtypes = frame.schema.dtypes()
    if dtypes and all(map(converts_whole, set(dtypes))):
        booleans = [position for position, dtype in enumerate(dtypes) if dtype == nw.Boolean]
        native = frame.to_native()
        # scikit-learn's conversion knows every type, but takes longer than labeling a few rows.
        X = frame.to_numpy() if len(frame) == 1 and set(dtypes) == {nw.Float64()} else native
        return _numeric_cells(X, booleans, frame, user)
    # Typed loosely, as narwhals names the series of another of its namespaces here.
    columns: Iterable[Any] = frame.iter_columns()
    return _by_column(frame, map(_read_series, columns))


def _numeric_cells(X: Any, booleans: Iterable[int], origin: Any, user: str) -> Cells:
    is_ready = type(X) is np.ndarray and X.ndim == 2 and X.dtype in FLOATS
    if not is_ready:
        X = check_array(
            X, dtype=FLOATS, ensure_all_finite=False, ensure_min_samples=0, estimator=user
        )
    return Cells(X, dict.fromkeys(booleans, SourceType(Kind.BOOLEAN)), origin=origin)


def _by_column(origin: Any, readings: Iterable[Reading]) -> Cells:
    values = np.empty(origin.shape, order="F")
    arrivals = {}
    for position, (floats, arrival) in enumerate(readings):
        values[:, position] = np.nan if floats is None else floats
        if arrival.kind != Kind.NUMBER:
            arrivals[position] = arrival
    return Cells(values, arrivals, is_copy=True, origin=origin)


def _read_series(series: nw.Series[Any]) -> Reading:
    series = _workable(series)
    dtype: Any = series.dtype
    if dtype.is_numeric() or dtype == nw.Boolean:
        kind = Kind.BOOLEAN if dtype == nw.Boolean else Kind.NUMBER
        return _as_floats(series), SourceType(kind)
    if dtype in (nw.Categorical, nw.Enum):
        return None, _read_category(series)
    if dtype == nw.String and not len(series):
        return None, SourceType(TEXT, series)
    is_gap = series.is_null().to_numpy()
    if is_gap.all():
        return None, SourceType(EMPTY)
    if dtype == nw.String and _is_all_text(series):
        return None, SourceType(TEXT, series)
    if dtype == nw.Datetime and dtype.time_zone:
        seconds, _ = _read_series(series.dt.convert_time_zone("UTC").dt.replace_time_zone(None))
        return seconds, SourceType(Kind.DATE, zone=zone_of(series.drop_nulls()[:1].to_list()[0]))
    if dtype == nw.List and not dtype.inner.is_float():
        return _read_objects([None if _is_gap(value) else value for value in series.to_list()])
    if dtype.is_nested() or (array := series.to_numpy()).ndim > 1:
        return None, SourceType(NESTED)
    return _read_array(np.ma.masked_array(array, is_gap))


def _as_floats(series: nw.Series[Any]) -> Floats:
    if series.implementation.is_pyarrow():  # Arrow refuses to round long integers unless told to.
        return series.to_native().cast("float64", safe=False).to_numpy()
    return series.cast(nw.Float64).to_numpy()


def _workable(series: nw.Series[Any]) -> nw.Series[Any]:
    """The same values, out of the forms that a library can hold but cannot count or look up."""
    pa, column = dependencies.get_pyarrow(), series.to_native()
    if hasattr(getattr(column, "dtype", None), "pyarrow_dtype"):  # Arrow, inside pandas.
        column = pa.table({"values": pa.array(column)})["values"]
    elif not series.implementation.is_pyarrow():
        return series
    if str(column.type) == "string_view":
        column = column.cast(pa.large_string())
    return nw.from_native(column, series_only=True)


def _read_category(series: nw.Series[Any]) -> SourceType:
    if series.implementation.is_pyarrow():
        return _read_dictionary(series.to_native())
    # A polars Enum has an order whether or not its author means one.
    if series.implementation.is_polars() or not nw.is_ordered_categorical(series):
        return SourceType(Kind.CATEGORY, series)
    order = tuple(map(as_level, series.cat.get_categories().to_list()))
    return SourceType(Kind.ORDERED, series, order)


def _read_dictionary(column: Any) -> SourceType:
    """Arrow has no functions for some types of level, such as intervals, but has the codes."""
    closed = getattr(column.type.value_type, "closed", None)
    parts = []
    for chunk in column.chunks:
        levels = chunk.dictionary.to_pylist()
        if closed:  # The bands of `pandas.cut`, worded as pandas has them.
            opening, closing = BRACKETS[closed][0], BRACKETS[closed][1]
            levels = [f"{opening}{band['left']}, {band['right']}{closing}" for band in levels]
        places = chunk.indices.cast("int64").fill_null(-1).to_numpy()
        parts.append(Labels(["" if level is None else as_level(level) for level in levels], places))
    labels = Labels.stacked(parts)
    if column.type.ordered:
        return SourceType(Kind.ORDERED, labels, tuple(dict.fromkeys(labels.values)))
    return SourceType(Kind.CATEGORY, labels.take(ALL))


def _is_all_text(series: nw.Series[Any]) -> bool:
    """narwhals takes a pandas column of Python objects for text by its first rows alone."""
    if not series.implementation.is_pandas():
        return True
    return bool(dependencies.get_pandas().api.types.infer_dtype(series.to_native()) == "string")


def _read_array(column: Any) -> Reading:
    """One column as a NumPy array, perhaps masked."""
    match column.dtype.kind:
        case "M":
            seconds = (np.ma.getdata(column) - np.datetime64(0, "s")) / SECOND
            return np.where(np.ma.getmask(column), np.nan, seconds), SourceType(Kind.DATE)
        case "m":
            seconds = np.ma.getdata(column) / SECOND
            return np.where(np.ma.getmask(column), np.nan, seconds), SourceType(Kind.DURATION)
        case "b" | "i" | "u" | "f":
            kind = Kind.BOOLEAN if column.dtype == bool else Kind.NUMBER
            return np.ma.filled(column.astype(float), np.nan), SourceType(kind)
    return _read_objects([None if _is_gap(value) else value for value in column.tolist()])


def _read_objects(objects: list[Any]) -> Reading:
    """Python objects, with None for a gap."""
    known = [value for value in objects if value is not None]
    if not known:
        return None, SourceType(EMPTY)
    types = set(map(type, known))
    for kind, allowed, to_float in MEASURES:
        if all(issubclass(found, allowed) for found in types):
            floats = [np.nan if value is None else to_float(value) for value in objects]
            return np.array(floats), SourceType(kind, zone=zone_of(known[0]))
    if all(hasattr(found, "to_timestamp") for found in types):  # Months and quarters, in pandas.
        return _read_objects([None if value is None else value.to_timestamp() for value in objects])
    if all(map(_holds_tags, known)):
        return None, SourceType(LISTS, Labels.of_objects(objects, _tags_in))
    scalars = (found for found in types if not issubclass(found, str | bytes))
    if any(issubclass(found, Collection | complex) for found in scalars):
        return None, SourceType(NESTED)
    return None, SourceType(TEXT, Labels.of_objects(objects))


def _holds_tags(value: Any) -> bool:
    """Whether a value is a list of names. One of floats is more likely a vector."""
    is_list = isinstance(value, list | tuple | set | frozenset | np.ndarray)
    return is_list and all(isinstance(item, str | Integral | None) for item in value)


def _tags_in(items: Iterable[Any]) -> tuple[Level, ...]:
    return tuple(sorted({as_level(item) for item in items if item is not None} - {""}, key=str))


def _is_gap(value: Any) -> bool:
    """Whether a value is None, or does not equal itself, as NaN, NaT and pandas' NA do not."""
    if value is None or isinstance(value, Collection):
        return value is None
    is_itself = value == value
    return is_itself is not True and is_itself is not np.True_


# --- A column as its distinct values, so that each is looked at only once.


# Past this, a float no longer stands for one whole number.
MAX_EXACT_INTEGER = 2**53


def as_level(value: Any) -> Level:
    """A value as a builtin. Outer spaces, and the ".0" of a whole number, are no part of it."""
    if isinstance(value, str):
        return value.strip() if type(value) is str else str(value).strip()
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if isinstance(value, Decimal):
        value = int(value) if value.is_finite() and value == int(value) else float(value)
    if isinstance(value, float) and value.is_integer() and abs(value) <= MAX_EXACT_INTEGER:
        return int(value)
    if type(value) in (bool, int, float):
        return value
    return str(value).strip()


@dataclass(frozen=True)
class Labels:
    """Values, and each row's place among them. The place -1 is a gap, and so is empty text."""

    # Levels; or for a column of lists, tuples of levels.
    values: list[Any]
    places: Ints

    @classmethod
    def of_series(cls, series: nw.Series[Any]) -> Labels:
        """From text or categories, which their own library tells apart."""
        if series.implementation.is_pandas():
            places, distinct = series.to_native().factorize()
            return cls(list(map(as_level, distinct.tolist())), places)
        values = series.drop_nulls().unique().to_list()
        places = np.full(len(series), -1)
        if values:
            found = series.replace_strict(values, range(len(values)), default=-1)
            places[:] = found.fill_null(-1).to_numpy()
        return cls(list(map(as_level, values)), places)

    @classmethod
    def of_objects(cls, objects: Iterable[Any], tidy: Callable[[Any], Any] = as_level) -> Labels:
        """From Python objects, with None for a gap."""
        place_of: dict[Any, int] = {}
        places = [
            -1 if value is None else place_of.setdefault(tidy(value), len(place_of))
            for value in objects
        ]
        return cls(list(place_of), np.array(places, np.intp))

    @classmethod
    def of_numbers(cls, numbers: Floats, tidy: Callable[[Any], Any] = as_level) -> Labels:
        """From floats, with NaN for a gap."""
        is_known = ~np.isnan(numbers)
        places = np.full(len(numbers), -1)
        values, places[is_known] = np.unique(numbers[is_known], return_inverse=True)
        return cls(list(map(tidy, values.tolist())), places)

    @classmethod
    def stacked(cls, parts: Sequence[Labels]) -> Labels:
        """The rows of several parts, one after the other."""
        values: list[Any] = []
        places = [np.empty(0, np.intp)]
        for part in parts:
            places.append(np.where(part.places < 0, -1, part.places + len(values)))
            values += part.values
        return cls(values, np.concatenate(places))

    def take(self, rows: Index) -> Labels:
        """Some rows, with no more values than they have."""
        used, places = np.unique(self.places[rows], return_inverse=True)
        return Labels(["" if place < 0 else self.values[place] for place in used.tolist()], places)

    def at(self, row: int) -> Any:
        """The value of one row; None for a gap."""
        place = self.places[row]
        return None if place < 0 or self.values[place] == "" else self.values[place]

    def counts(self) -> Counter[Any]:
        """The number of rows that have each value."""
        frequencies = np.bincount(self.places[self.places >= 0], minlength=len(self.values))
        counts: Counter[Any] = Counter()
        for value, frequency in zip(self.values, frequencies.tolist(), strict=True):
            counts[value] += frequency
        del counts[""]
        return +counts  # Without the values that no row has.

    def mapped(self, to_float: Callable[[Any], float]) -> Floats:
        """A float for each row: NaN for a gap, and otherwise `to_float` of its value."""
        floats = [np.nan if value == "" else to_float(value) for value in self.values]
        return np.array([*floats, np.nan], float)[self.places]


# --- One look at a table: a sample of its rows, and a count of its levels.


# Columns are judged on this many rows, or on fewer where that makes too many cells.
SAMPLE_ROWS = 10_000
SAMPLE_CELLS = 2**21
MIN_SAMPLE_ROWS = 1_000
# Titles, units and totals stand among the first or last few rows, so those are always sampled.
END_ROWS = 8
# A column is counted by at most this many of its most frequent values.
MAX_COUNTED = 4_096
# Labels that differ in this share of a sample are no category, so the other rows are not counted.
NEARLY_ALL = 0.9


@dataclass(frozen=True)
class Counts:
    """How often the most frequent values of a column occur. Those of two parts can be added."""

    of_value: Counter[Any]
    # The rows that have a value.
    n_known: int
    # The values that were too rare to count. One that is rare in two parts is here twice.
    n_rare: int

    @classmethod
    def of(cls, counts: Counter[Any]) -> Counts:
        kept = Counter(dict(counts.most_common(MAX_COUNTED)))
        return cls(kept, counts.total(), len(counts) - len(kept))

    def __add__(self, other: Counts) -> Counts:
        both = Counts.of(self.of_value + other.of_value)
        n_rare = self.n_rare + other.n_rare + both.n_rare
        return Counts(both.of_value, self.n_known + other.n_known, n_rare)


@dataclass(frozen=True)
class TableSample:
    """All that a schema is learned from."""

    n_rows: int
    sample: Cells
    # Where the sample's rows stand in the table, rising.
    rows: Ints
    # For each column that may be a category.
    counts: dict[int, Counts]
    # Whether each column has a number in any row.
    has_numbers: Bools

    @classmethod
    def of(cls, cells: Cells, categories: Collection[int], n_parts: int = 1) -> TableSample:
        """Look at a table, or at one of its parts. The `categories` are counted in any case."""
        n, d = cells.values.shape
        size = np.clip(SAMPLE_CELLS // d, MIN_SAMPLE_ROWS, SAMPLE_ROWS)
        # Parts are uneven, so each gives twice its share.
        rows = _rows_to_sample(n, min(size, 2 * size // n_parts))
        sample = cells.take(rows)

        magnitudes = np.fmax.reduce(np.abs(sample.values), axis=0, initial=np.nan)
        labeled = {j for j, arrival in sample.arrivals.items() if arrival.content is not None}
        huge = np.flatnonzero(magnitudes >= MAX_EXACT_INTEGER).tolist()
        counts = {}
        for position in {*categories, *labeled, *filter(cells.has_lost_digits, huge)}:
            if cells.kind(position) == LISTS:
                continue
            found = sample.labels(position).counts()
            is_varied = len(found) > max(NEARLY_ALL * found.total(), MIN_SAMPLE_ROWS)
            if position in categories or not is_varied:
                found = cells.labels(position).counts()
            counts[position] = Counts.of(found)

        has_numbers = ~np.isnan(magnitudes)
        for position in set(np.flatnonzero(~has_numbers).tolist()) - labeled:
            has_numbers[position] = not np.isnan(cells.values[:, position]).all()
        return cls(n, sample, rows, counts, has_numbers)

    @classmethod
    def joined(cls, parts: Sequence[TableSample]) -> TableSample:
        """The census of a table, from those of its partitions."""
        starts = np.cumsum([0] + [part.n_rows for part in parts])
        rows = [start + part.rows for start, part in zip(starts, parts, strict=False)]
        counts: dict[int, Counts] = {}
        for part in parts:
            for position, found in part.counts.items():
                counts[position] = counts[position] + found if position in counts else found
        sample = Cells.stacked([part.sample for part in parts])
        has_numbers = np.any([part.has_numbers for part in parts], axis=0)
        return cls(int(starts[-1]), sample, np.concatenate(rows), counts, has_numbers)


def _rows_to_sample(n: int, size: int) -> Ints:
    if n <= size + 2 * END_ROWS:
        return np.arange(n)
    # Evenly spaced rows could fall in step with a pattern. The seed is fixed, as how a table is
    # read must not depend on `random_state`.
    drawn = END_ROWS + np.random.default_rng(0).choice(n - 2 * END_ROWS, size, replace=False)
    return np.r_[:END_ROWS, np.sort(drawn), n - END_ROWS : n]
