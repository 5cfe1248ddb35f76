"""From each type of column that a frame or an array can have, to floats or labels."""

import datetime as dt
from collections.abc import Collection, Iterable
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals import dependencies
from sklearn.utils.validation import check_array

from clustering._core.types import ALL, Floats
from clustering._tables.cells import EMPTY, LISTS, NESTED, TEXT, Arrival, Cells
from clustering._tables.frames import converts_whole, is_frame
from clustering._tables.labels import Labels, as_level
from clustering._tables.schema import Kind, Level
from clustering._tables.times import SECOND, since_epoch, since_midnight, zone_of

FLOATS = [np.float64, np.float32]
# For each side on which an interval may be closed.
BRACKETS = {"right": "(]", "left": "[)", "both": "[]", "neither": "()"}

# A column's floats, if it has any, and how it arrived.
Reading = tuple[Floats | None, Arrival]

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
    return Cells(X, dict.fromkeys(booleans, Arrival(Kind.BOOLEAN)), origin=origin)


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
        return _as_floats(series), Arrival(kind)
    if dtype in (nw.Categorical, nw.Enum):
        return None, _read_category(series)
    if dtype == nw.String and not len(series):
        return None, Arrival(TEXT, series)
    is_gap = series.is_null().to_numpy()
    if is_gap.all():
        return None, Arrival(EMPTY)
    if dtype == nw.String and _is_all_text(series):
        return None, Arrival(TEXT, series)
    if dtype == nw.Datetime and dtype.time_zone:
        seconds, _ = _read_series(series.dt.convert_time_zone("UTC").dt.replace_time_zone(None))
        return seconds, Arrival(Kind.DATE, zone=zone_of(series.drop_nulls()[:1].to_list()[0]))
    if dtype == nw.List and not dtype.inner.is_float():
        return _read_objects([None if _is_gap(value) else value for value in series.to_list()])
    if dtype.is_nested() or (array := series.to_numpy()).ndim > 1:
        return None, Arrival(NESTED)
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


def _read_category(series: nw.Series[Any]) -> Arrival:
    if series.implementation.is_pyarrow():
        return _read_dictionary(series.to_native())
    # A polars Enum has an order whether or not its author means one.
    if series.implementation.is_polars() or not nw.is_ordered_categorical(series):
        return Arrival(Kind.CATEGORY, series)
    order = tuple(map(as_level, series.cat.get_categories().to_list()))
    return Arrival(Kind.ORDERED, series, order)


def _read_dictionary(column: Any) -> Arrival:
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
        return Arrival(Kind.ORDERED, labels, tuple(dict.fromkeys(labels.values)))
    return Arrival(Kind.CATEGORY, labels.take(ALL))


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
    known = [value for value in objects if value is not None]
    if not known:
        return None, Arrival(EMPTY)
    types = set(map(type, known))
    for kind, allowed, to_float in MEASURES:
        if all(issubclass(found, allowed) for found in types):
            floats = [np.nan if value is None else to_float(value) for value in objects]
            return np.array(floats), Arrival(kind, zone=zone_of(known[0]))
    if all(hasattr(found, "to_timestamp") for found in types):  # Months and quarters, in pandas.
        return _read_objects([None if value is None else value.to_timestamp() for value in objects])
    if all(map(_holds_tags, known)):
        return None, Arrival(LISTS, Labels.of_objects(objects, _tags_in))
    scalars = (found for found in types if not issubclass(found, str | bytes))
    if any(issubclass(found, Collection | complex) for found in scalars):
        return None, Arrival(NESTED)
    return None, Arrival(TEXT, Labels.of_objects(objects))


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
