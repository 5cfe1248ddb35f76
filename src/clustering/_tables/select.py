"""Some of the caller's columns, handed back as scikit-learn's selectors do."""

from typing import Any

import numpy as np

from clustering._core.rows import Rows
from clustering._core.types import Floats, Ints
from clustering._tables.frames import (
    as_objects,
    in_library,
    is_frame,
    is_lazy,
    is_plain,
    take_columns,
)
from clustering._tables.messages import warn_caller
from clustering._tables.read import Table
from clustering._tables.schema import Column, Kind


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
        return in_library(columns, library)
    if is_plain(columns):  # Integers stay integers.
        return np.asarray(columns)
    if are_numbers:  # Decimals, objects and gaps become floats.
        return as_floats()
    return as_objects(columns) if is_frame(columns) else np.asanyarray(columns)


def _is_read_as_it_is(column: Column) -> bool:
    """Whether a column's floats are the caller's own numbers."""
    is_number = column.kind in (Kind.NUMBER, Kind.BOOLEAN)
    return is_number and not column.is_parsed and not column.missing_codes


def _floats(block: Rows, positions: Ints) -> Floats:
    return block.X[:, positions]
