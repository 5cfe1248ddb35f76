"""Some of the caller's columns, handed back as scikit-learn's selectors do."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from clustering._core.rows import Rows
from clustering._core.types import Floats, Ints
from clustering._tables.frames import converts_whole, is_frame, is_lazy, take_columns
from clustering._tables.messages import warn_caller
from clustering._tables.schema import Column, Kind
from clustering._tables.table import Table


def selected_columns(X: Any, table: Table, positions: Ints, library: str) -> Any:
    """Some columns of X. `table` is X as read, and `library` is what `set_output` asks for."""
    if not len(positions) and not is_lazy(X):
        warn_caller("No features were selected, as no column varies.")
        return np.empty((table.rows.n_rows, 0), table.dtype)
    are_numbers = all(_is_read_as_it_is(table.schema.column(j)) for j in positions)

    def as_floats() -> Any:
        return table.rows.join(_floats, positions, dtype=table.dtype, width=len(positions))

    if is_lazy(X):
        return as_floats() if are_numbers else take_columns(X, positions)
    columns = take_columns(X, positions)
    if is_frame(columns) and library != "default":
        frame = nw.from_native(columns, eager_only=True)
        return frame.to_pandas() if library == "pandas" else frame.to_polars()
    if _is_plain(columns):  # Integers stay integers.
        return np.asarray(columns)
    if are_numbers:  # Decimals, objects and gaps become floats.
        return as_floats()
    return _as_objects(columns) if is_frame(columns) else np.asanyarray(columns)


def _is_read_as_it_is(column: Column) -> bool:
    """Whether a column's floats are the caller's own numbers."""
    is_number = column.kind in (Kind.NUMBER, Kind.BOOLEAN)
    return is_number and not column.is_parsed and not column.missing_codes


def _is_plain(X: Any) -> bool:
    """Whether `np.asarray` makes numbers of an array or a frame, and loses no gap."""
    if is_frame(X):
        dtypes = nw.from_native(X, eager_only=True).schema.dtypes()
        if not all(map(converts_whole, set(dtypes))):
            return False
    return not np.ma.isMaskedArray(X) and np.asarray(X).dtype.kind in "biuf"


def _as_objects(frame: Any) -> Any:
    """A frame as an array of Python objects. A list stays one cell."""
    columns: Any = nw.from_native(frame, eager_only=True).iter_columns()
    return np.column_stack([np.fromiter(series.to_list(), object) for series in columns])


def _floats(block: Rows, positions: Ints) -> Floats:
    return block.X[:, positions]
