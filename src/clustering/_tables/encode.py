"""From cells to the floats that the algorithms see, as a schema says."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from clustering._core.types import Floats
from clustering._tables.cells import EMPTY, TEXT, Cells
from clustering._tables.messages import column_title, listed, warn_caller
from clustering._tables.quirks import refuse_unsplit_lines
from clustering._tables.schema import OTHER_LEVEL, Column, Kind, Level, Schema

# Columns of these kinds may stand in for one another.
NUMERIC = (Kind.NUMBER, Kind.BOOLEAN)

# Dask turns a column of booleans with gaps into text.
TRUTH_VALUES = {"true": 1.0, "false": 0.0}

NUMERIC_ONLY_CURE = (
    "Use IHSK with its default method, which takes the table as it is. Or drop those columns, or "
    "encode them first: make_pipeline(make_column_transformer((make_pipeline(SimpleImputer(), "
    "StandardScaler()), make_column_selector(dtype_include='number')), (OneHotEncoder("
    "handle_unknown='ignore', sparse_output=False), make_column_selector(dtype_exclude='number'))"
    "), {user}())"
)


def numbers_only(cells: Cells, names: Sequence[Any] | None, user: str) -> Floats:
    """The floats of a table that may hold nothing but numbers."""
    others = [j for j in sorted(cells.arrivals) if cells.kind(j) not in (*NUMERIC, EMPTY)]
    if others:
        refuse_unsplit_lines(names, is_text=cells.kind(0) == TEXT)
        titles = [f"{column_title(names, j)} ({cells.kind(j)})" for j in others]
        cure = NUMERIC_ONLY_CURE.format(user=user)
        raise ValueError(f"X has columns that are not numbers: {listed(titles)}. {cure}")
    return cells.values


def encode(cells: Cells, schema: Schema, user: str) -> Floats:
    """One float column for each of the caller's. Numbers alone are not copied."""
    if not schema.is_mixed:
        return numbers_only(cells, schema.names, user)
    values, is_copy = cells.values, cells.is_copy
    for position in sorted({*schema.special, *cells.arrivals}):
        floats = _encoded_column(cells, position, schema)
        if floats is not None:
            if not is_copy:
                values, is_copy = values.copy(order="F"), True
            values[:, position] = floats
    return values


def _encoded_column(cells: Cells, position: int, schema: Schema) -> Floats | float | None:
    """A column's floats; None if the cells hold them already."""
    column, arrived = schema.column(position), cells.kind(position)
    title = column_title(schema.names, position)
    if column.kind == Kind.SET_ASIDE:
        return np.nan
    if column.kind in (Kind.CATEGORY, Kind.ORDERED):
        return _codes(cells, position, column, title)
    if arrived == column.kind or (arrived in NUMERIC and column.kind in NUMERIC):
        return None

    def as_number(level: Level) -> float:
        if column.kind == Kind.BOOLEAN and str(level).casefold() in TRUTH_VALUES:
            return TRUTH_VALUES[str(level).casefold()]
        is_number = arrived in (TEXT, Kind.CATEGORY, Kind.ORDERED) and not isinstance(level, str)
        if not (is_number and column.kind in NUMERIC):
            raise _other_kind(title, column.kind, arrived, level)
        return float(level)

    # A column of nothing but gaps has no level to object to, whatever type it has taken.
    return cells.labels(position).mapped(as_number)


def _codes(cells: Cells, position: int, column: Column, title: str) -> Floats:
    """Match levels by their text, which a file keeps when it loses the type."""
    code_of = {str(level): code for code, level in enumerate(column.levels)}
    unseen: list[Level] = []

    def code(level: Level) -> float:
        if str(level) not in code_of:
            unseen.append(level)
        return code_of.get(str(level), OTHER_LEVEL)

    codes = cells.labels(position).mapped(code)
    arrived = cells.kind(position)
    was_text = all(isinstance(level, str) for level in column.levels)
    is_labels = arrived in (TEXT, Kind.CATEGORY, Kind.ORDERED)
    if unseen and was_text and not is_labels and not (codes >= 0).any():
        raise _other_kind(title, TEXT, arrived, unseen[0])
    _warn_of_other_spelling(unseen, column, title)
    if column.kind == Kind.ORDERED:
        codes[codes == OTHER_LEVEL] = np.nan  # It has no rank.
    return codes


def _warn_of_other_spelling(unseen: list[Level], column: Column, title: str) -> None:
    if not unseen:
        return
    known = {_gist(level): level for level in column.levels}
    for level in unseen:
        if _gist(level) in known:
            warn_caller(
                f"{title} has the level {level!r}, which counts as unknown, though it differs from "
                f"{known[_gist(level)]!r} only in letter case or type. If they are the same, spell "
                "or read them alike."
            )
            return


def _gist(level: Level) -> str | float:
    """What "Red" and "red" share; or "01234" and 1234, True and 1, or 0.1 in two precisions."""
    text = str(level).casefold()
    if text in TRUTH_VALUES:
        return TRUTH_VALUES[text]
    try:
        number = float(text)
    except ValueError:
        return text
    return number if number.is_integer() else f"{number:.6g}"


def _other_kind(title: str, expected: str, arrived: str, example: Level) -> ValueError:
    return ValueError(
        f"{title} held {expected} values at fit, but now holds {arrived} values, such as "
        f"{example!r}. Read or convert it as it was then."
    )
