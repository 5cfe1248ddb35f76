"""From each type of column that a frame or an array can have, to floats or labels."""

import datetime as dt
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from narwhals import dependencies
from sklearn.utils.validation import check_array

from clustering._core.types import Floats
from clustering._tables.frames import converts_whole, is_frame
from clustering._tables.labels import CodedLabels, Labels, SeriesLabels, as_level
from clustering._tables.schema import EPOCH, Kind, Level

# Besides the kinds of a schema, a column may arrive as one of these.
TEXT = "text"
EMPTY = "empty"
NESTED = "nested or complex"

SECOND = np.timedelta64(1, "s")
FLOATS = [np.float64, np.float32]


class Arrival(NamedTuple):
    """How a column arrived, if not as plain numbers."""

    kind: str
    labels: Labels | None = None
    # The levels of an ordered category, from the lowest.
    order: tuple[Level, ...] = ()


@dataclass(frozen=True)
class Cells:
    """A table in memory, or one partition of a table, before any schema is applied."""

    # (rows, columns), with NaN for a gap. A column of labels is all NaN.
    values: Floats
    arrivals: dict[int, Arrival] = field(default_factory=dict)
    # Whether `values` is our own copy. Otherwise it may be the caller's memory.
    is_copy: bool = False

    def kind(self, position: int) -> str:
        return self.arrivals[position].kind if position in self.arrivals else Kind.NUMBER

    def labels(self, position: int) -> Labels:
        """A column as labels, even if it arrived as numbers."""
        arrival = self.arrivals.get(position, Arrival(Kind.NUMBER))
        if arrival.labels is not None:
            return arrival.labels
        coded = CodedLabels.of_numbers(self.values[:, position])
        if arrival.kind == Kind.BOOLEAN:
            return CodedLabels([bool(value) for value in coded.values], coded.places)
        return coded


def cells_of(X: Any, user: str) -> Cells:
    """Read a dense array, a list of rows, or an eager frame."""
    if is_frame(X):
        return _frame_cells(nw.from_native(X, eager_only=True), user)
    array = np.asanyarray(X)
    if array.dtype.kind in "US" and not isinstance(X, np.ndarray):
        array = np.asarray(X, dtype=object)  # Beside text, NumPy has made text of the numbers too.
    if array.dtype.kind in "OUSTMmV":
        return _object_cells(array)
    if np.ma.isMaskedArray(array):
        array = np.ma.filled(array.astype(np.result_type(array.dtype, np.float32)), np.nan)
    booleans = range(array.shape[1]) if array.dtype == bool and array.ndim == 2 else ()
    return _numeric_cells(array, booleans, user)


def _object_cells(array: Any) -> Cells:
    if array.ndim != 2:
        raise ValueError(
            f"X must be a table of rows and columns, but is {array.ndim}D. Reshape your data: one "
            "row is frame.iloc[[i]] or [row], and one column is series.to_frame(). Records and "
            "dicts become a table with pandas.DataFrame(X), and a file with pandas.read_csv."
        )
    cells = _by_column(array.shape, map(_read_array, array.T))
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
        return _numeric_cells(X, booleans, user)
    # Typed loosely, as narwhals names the series of another of its namespaces here.
    columns: Iterable[Any] = frame.iter_columns()
    return _by_column(frame.shape, map(_read_series, columns))


def _numeric_cells(X: Any, booleans: Iterable[int], user: str) -> Cells:
    is_ready = type(X) is np.ndarray and X.ndim == 2 and X.dtype in FLOATS
    if not is_ready:
        X = check_array(
            X, dtype=FLOATS, ensure_all_finite=False, ensure_min_samples=0, estimator=user
        )
    return Cells(X, dict.fromkeys(booleans, Arrival(Kind.BOOLEAN)))


# A column's floats, if it has any, and how it arrived.
Reading = tuple[Floats | None, Arrival]


def _by_column(shape: Sequence[int], readings: Iterable[Reading]) -> Cells:
    values = np.empty(shape, order="F")
    arrivals = {}
    for position, (floats, arrival) in enumerate(readings):
        values[:, position] = np.nan if floats is None else floats
        if arrival.kind != Kind.NUMBER:
            arrivals[position] = arrival
    return Cells(values, arrivals, is_copy=True)


def _read_series(series: nw.Series[Any]) -> Reading:
    series = _workable(series)
    dtype = series.dtype
    if dtype.is_numeric() or dtype == nw.Boolean:
        kind = Kind.BOOLEAN if dtype == nw.Boolean else Kind.NUMBER
        return series.cast(nw.Float64).to_numpy(), Arrival(kind)
    if dtype in (nw.Categorical, nw.Enum):
        return None, _read_category(series)
    if dtype == nw.String and not len(series):
        return None, Arrival(TEXT, SeriesLabels(series))
    is_gap = series.is_null().to_numpy()
    if is_gap.all():
        return None, Arrival(EMPTY)
    if dtype == nw.String and _is_all_text(series):
        return None, Arrival(TEXT, SeriesLabels(series))
    if dtype.is_nested():
        return None, Arrival(NESTED)
    return _read_array(np.ma.masked_array(series.to_numpy(), is_gap))


def _workable(series: nw.Series[Any]) -> nw.Series[Any]:
    """The same values, out of the forms that a library can hold but cannot count or look up."""
    library, dtype = series.implementation, series.dtype
    if library.is_pandas() and dtype == nw.Categorical:
        is_arrow_dictionary = hasattr(series.to_native().dtype, "pyarrow_dtype")
        if is_arrow_dictionary:
            return _workable(nw.from_native(series.alias("value").to_frame().to_arrow())["value"])
    if library.is_pyarrow() and "string_view" in str(series.to_native().type):
        pa, column = dependencies.get_pyarrow(), series.to_native()
        if dtype == nw.String:
            column = column.cast(pa.large_string())
        elif dtype == nw.Categorical:
            column = column.cast(pa.dictionary(pa.int32(), pa.large_string(), column.type.ordered))
        series = nw.from_native(column, series_only=True)
    return series


def _read_category(series: nw.Series[Any]) -> Arrival:
    # A polars Enum has an order whether or not its author means one.
    if series.implementation.is_polars() or not nw.is_ordered_categorical(series):
        return Arrival(Kind.CATEGORY, SeriesLabels(series))
    order = tuple(map(as_level, series.cat.get_categories().to_list()))
    return Arrival(Kind.ORDERED, SeriesLabels(series), order)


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
            return np.where(np.ma.getmask(column), np.nan, seconds), Arrival(Kind.DATE)
        case "m":
            seconds = np.ma.getdata(column) / SECOND
            return np.where(np.ma.getmask(column), np.nan, seconds), Arrival(Kind.DURATION)
        case "b" | "i" | "u" | "f":
            kind = Kind.BOOLEAN if column.dtype == bool else Kind.NUMBER
            return np.ma.filled(column.astype(float), np.nan), Arrival(kind)
    return _read_objects([None if _is_gap(value) else value for value in column.tolist()])


def _read_objects(objects: list[Any]) -> Reading:
    """Python objects, with None for a gap."""
    types = set(map(type, objects)) - {type(None)}
    if not types:
        return None, Arrival(EMPTY)
    for kind, allowed, to_float in MEASURES:
        if all(issubclass(found, allowed) for found in types):
            floats = [np.nan if value is None else to_float(value) for value in objects]
            return np.array(floats), Arrival(kind)
    if all(hasattr(found, "to_timestamp") for found in types):  # Months and quarters, in pandas.
        return _read_objects([None if value is None else value.to_timestamp() for value in objects])
    scalars = (found for found in types if not issubclass(found, str | bytes))
    if any(issubclass(found, Collection | complex) for found in scalars):
        return None, Arrival(NESTED)
    return None, Arrival(TEXT, CodedLabels.of_objects(objects))


def _is_gap(value: Any) -> bool:
    """Whether a value is None, or does not equal itself, as NaN, NaT and pandas' NA do not."""
    if value is None or isinstance(value, Collection):
        return value is None
    is_itself = value == value
    return is_itself is not True and is_itself is not np.True_


def _since_epoch(date: dt.date | np.datetime64) -> float:
    if isinstance(date, np.datetime64):
        return float((date - np.datetime64(0, "s")) / SECOND)
    if not isinstance(date, dt.datetime):
        date = dt.datetime.combine(date, dt.time())
    return date.timestamp() if date.tzinfo else (date - EPOCH).total_seconds()


def _since_midnight(time: dt.time) -> float:
    return _since_epoch(dt.datetime.combine(EPOCH, time, tzinfo=None))


# Each kind that is a number, the Python types that make it, and the way to a float.
MEASURES: tuple[tuple[str, Any, Any], ...] = (
    (Kind.BOOLEAN, bool | np.bool_, float),
    (Kind.DURATION, dt.timedelta | np.timedelta64, lambda span: np.timedelta64(span) / SECOND),
    (Kind.NUMBER, Real | Decimal | np.bool_, float),
    (Kind.DATE, dt.date | np.datetime64, _since_epoch),
    (Kind.TIME, dt.time, _since_midnight),
)
