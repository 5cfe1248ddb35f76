"""The names of a table's columns, and the columns that the caller has named."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from clustering._tables.labels import as_level
from clustering._tables.messages import counted, listed
from clustering._tables.schema import Level, Schema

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
