"""From cells to the floats that the algorithms see, as a schema says. Nothing is guessed here."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from narwhals import dependencies

from clustering._core.types import Floats
from clustering._formatting import column_title, counted, listed, warn_caller
from clustering._tables.cells import EMPTY, END_ROWS, LISTS, MAX_EXACT_INTEGER, TEXT, Cells
from clustering._tables.schema import DAY, OTHER_LEVEL, Column, Kind, Level, Schema
from clustering._tables.text import MAX_STRAY_SHARE, TRUTH_VALUES, parse

# Columns of these kinds may stand in for one another.
NUMERIC = (Kind.NUMBER, Kind.BOOLEAN)
LABELED = (TEXT, Kind.CATEGORY, Kind.ORDERED)
# New levels get a warning if they are in this many rows, and this share beyond what was expected.
MANY_ROWS, MANY_SHARE = 10, 0.1

NUMERIC_ONLY_CURE = (
    "Use IHSK with its default method, which takes the table as it is. Or drop those columns, or "
    "encode them first: make_pipeline(make_column_transformer((make_pipeline(SimpleImputer(), "
    "StandardScaler()), make_column_selector(dtype_include='number')), (OneHotEncoder("
    "handle_unknown='ignore', sparse_output=False), make_column_selector(dtype_exclude='number'))"
    "), {user}())"
)
CONVERT_STRING = (
    "Dask makes text of decimals and other Python objects. If it did so here, convert them with "
    "astype(float), or make the frame after dask.config.set({'dataframe.convert-string': False}). "
)


def numbers_only(cells: Cells, names: Sequence[Any] | None, user: str, is_dask: bool) -> Floats:
    """The floats of a table that may hold nothing but numbers."""
    others = [j for j in sorted(cells.arrivals) if cells.kind(j) not in (*NUMERIC, EMPTY)]
    if others:
        refuse_lost_header(names, cells)
        titles = [f"{column_title(names, j)} ({cells.kind(j)})" for j in others]
        cause = CONVERT_STRING if is_dask and TEXT in map(cells.kind, others) else ""
        cure = NUMERIC_ONLY_CURE.format(user=user)
        raise ValueError(f"X has columns that are not numbers: {listed(titles)}. {cause}{cure}")
    return cells.values


def encode(cells: Cells, schema: Schema, warns: bool = True) -> Floats:
    """A float column for each of the caller's, and then the made ones.

    Cells that are their own copy are used up. Plain numbers alone are not copied.
    """
    values, is_copy = cells.values, cells.is_copy
    if schema.made:
        values, is_copy = np.empty((len(values), schema.n_encoded), values.dtype, order="F"), True
        values[:, : schema.n_columns] = cells.values
    for position in sorted({*schema.special, *cells.arrivals}):
        floats = _Reading(cells, schema, position, warns).floats()
        if floats is not None:
            if not is_copy:
                values, is_copy = values.copy(order="F"), True
            values[:, position] = floats
    for position, column in enumerate(schema.made, schema.n_columns):
        if column.is_forgotten:
            values[:, position] = np.nan
        elif column.tag is not None:
            values[:, position] = _Reading(cells, schema, column.sources[0], warns).has(column.tag)
        else:
            codes = codes_of(values[:, list(column.sources)])
            values[:, position] = np.where(codes == len(column.levels), OTHER_LEVEL, codes)
    return values


@dataclass
class _Reading:
    """One of the caller's columns on its way through a schema."""

    cells: Cells
    schema: Schema
    position: int
    warns: bool

    def __post_init__(self) -> None:
        self.column = self.schema.column(self.position)
        self.title = column_title(self.schema.names, self.position)
        self.arrived = self.cells.kind(self.position)
        self.gap_words = {*self.schema.gap_words, *map(str.casefold, self.column.gap_words)}

    def floats(self) -> Floats | float | None:
        """The column's floats; None if the cells hold them already."""
        column = self.column
        if column.kind == Kind.SET_ASIDE or column.is_forgotten:
            return np.nan
        if column.kind in (Kind.CATEGORY, Kind.ORDERED):
            return self._codes()
        floats = own = self.cells.values[:, self.position]
        if self.arrived == column.kind == Kind.DATE:
            self._refuse_other_zone()
        elif self.arrived != column.kind and not {self.arrived, column.kind} <= {*NUMERIC}:
            floats = self._parsed()
        if column.missing_codes and column.kind == Kind.NUMBER:
            is_code = np.isin(floats, np.array(column.missing_codes, floats.dtype))
            floats = np.where(is_code, np.nan, floats)
        if column.cut:
            floats = np.where(floats < column.cut, floats + DAY, floats)
        return None if floats is own else floats

    def has(self, tag: Level) -> Floats:
        """Whether each row's list has a tag."""
        labels = self.cells.labels(self.position)
        if self.arrived != LISTS and (found := labels.counts()):
            raise self._other_kind(LISTS, next(iter(found)))
        spellings = {item for tags in labels.values for item in tags}
        spellings = {item for item in spellings if key_of(item) == key_of(tag)}
        return labels.mapped(lambda tags: not spellings.isdisjoint(tags))

    def _parsed(self) -> Floats:
        """A column of nothing but gaps has no value to object to, whatever type it has taken."""
        column, labels = self.column, self.cells.labels(self.position)
        holds_digits = self.arrived == Kind.NUMBER and column.date_format
        gap_words = self.gap_words | {f"{code:.15g}" for code in column.missing_codes}
        strays: set[Level] = set()

        def to_float(value: Level) -> float:
            if self.arrived not in LABELED and not holds_digits:
                raise self._other_kind(column.kind, value)
            try:
                return np.nan if str(value).casefold() in gap_words else parse(value, column)
            except ValueError:
                strays.add(value)
                return np.nan

        floats = labels.mapped(to_float)
        if strays and not column.ignores_strays:
            n_strays = sum(count for value, count in labels.counts().items() if value in strays)
            example = min(strays, key=str)
            if n_strays > MAX_STRAY_SHARE * len(floats):
                raise self._other_kind(column.kind, example)
            self._warn(
                f"{self.title} has text that is no {column.kind}, such as {example!r}, in "
                f"{counted(n_strays, 'row')}. It counts as a gap. Correct it, or make it NaN."
            )
        return floats

    def _codes(self) -> Floats:
        column, labels = self.column, self.cells.labels(self.position)
        code_of = codes_by_key(column)
        unseen: list[Level] = []

        def to_code(value: Level) -> float:
            key = key_of(value, column.ignores_case)
            if key not in code_of and isinstance(value, int) and abs(value) > MAX_EXACT_INTEGER:
                key = str(float(value))  # The level may have been rounded before `fit` saw it.
            if key in code_of:
                return code_of[key]
            if str(value).casefold() in self.gap_words:
                return np.nan
            unseen.append(value)
            return OTHER_LEVEL

        codes = labels.mapped(to_code)
        if unseen:
            was_text = all(isinstance(level, str) for level in column.levels)
            is_misfit = was_text and self.arrived not in LABELED and not (codes >= 0).any()
            if is_misfit or self.arrived == LISTS:
                raise self._other_kind(TEXT, unseen[0])
            self._warn_of_unseen(unseen, int(np.sum(codes == OTHER_LEVEL)), len(codes))
        if column.kind == Kind.ORDERED:
            codes[codes == OTHER_LEVEL] = np.nan  # It has no rank.
        return codes

    def _warn_of_unseen(self, unseen: list[Level], n_unseen: int, n_rows: int) -> None:
        known = {_gist(level): level for level in self.column.levels}
        twin = next((level for level in unseen if _gist(level) in known), None)
        if twin is not None:
            self._warn(
                f"{self.title} has the level {twin!r}, which counts as unknown, though it differs "
                f"from {known[_gist(twin)]!r} only in letter case or type. If they are the same, "
                "spell or read them alike."
            )
        elif n_unseen >= max(MANY_ROWS, (self.column.unseen_share + MANY_SHARE) * n_rows):
            self._warn(
                f"{self.title} has levels that fit never saw, such as {unseen[0]!r}, in "
                f"{n_unseen:,} of {n_rows:,} rows. They say nothing of a row's cluster. If they "
                "are old levels under new names, rename them; otherwise fit again."
            )

    def _refuse_other_zone(self) -> None:
        fitted, zone = self.column.zone, self.cells.arrival(self.position).zone
        if fitted is not None and bool(fitted) != bool(zone):
            change = f"had the time zone {fitted} at fit, but now has none"
            if zone:
                change = f"had no time zone at fit, but now has {zone}"
            raise ValueError(
                f"{self.title} {change}, which would shift its times. Make it as it was then, as "
                "with .dt.tz_localize."
            )

    def _other_kind(self, expected: str, example: Level) -> ValueError:
        return ValueError(
            f"{self.title} held {expected} values at fit, but now holds {self.arrived} values, "
            f"such as {example!r}. Read or convert it as it was then."
        )

    def _warn(self, message: str) -> None:
        if self.warns:
            warn_caller(message)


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


# --- Signs that a file's header was lost, under a title or to a wrong separator.


# What pandas and polars call a column whose heading is blank, or repeats another's.
MADE_UP_NAME = re.compile(r"|Unnamed: \d+|.*_duplicated_\d+|(?P<repeated>.+)\.\d+")
# With this share of its columns headed from a row below, a table has lost its header.
MIN_HEADLESS_SHARE = 1 / 4


def refuse_lost_header(names: Sequence[Any] | None, cells: Cells) -> None:
    """Refuse a table whose column names are not the ones that its file has."""
    if names is None:
        return
    # With decimal commas, the last piece of a whole line is a number.
    _refuse_whole_lines(names, ";\t|," if cells.kind(0) == TEXT else ";\t")
    headings = [
        heading
        for position in range(1, len(names))  # A saved index has no name.
        if cells.kind(position) == TEXT and _is_made_up(names[position], names)
        if (heading := _heading_in(cells, position))
    ]
    if headings and len(headings) >= MIN_HEADLESS_SHARE * len(names):
        raise ValueError(
            f"X seems to have the names of its columns in a row, such as {listed(headings)}. If "
            "the file has a title above its header, read it with skiprows. If it has a header of "
            "two rows, read it with header=1. In polars, both take skip_rows."
        )


def refuse_columns_in_index(X: Any, names: Sequence[Any] | None) -> None:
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


def _is_made_up(name: Any, names: Sequence[Any]) -> bool:
    found = MADE_UP_NAME.fullmatch(str(name))
    return found is not None and (found["repeated"] is None or found["repeated"] in names)


def _heading_in(cells: Cells, position: int) -> str:
    """A column's first value, if it stands near the top of a full column and never comes again."""
    labels = cells.labels(position)
    counts = labels.counts()
    first = next(filter(None, map(labels.at, range(min(END_ROWS, len(labels.places))))), None)
    is_full = 2 * counts.total() > len(labels.places)
    return repr(first) if is_full and counts[first] == 1 else ""


def key_of(level: Level, ignores_case: bool = True) -> str:
    """What all spellings of a level share: text, which a file keeps when it loses the type."""
    if not ignores_case:
        return str(level)
    text = unicodedata.normalize("NFKC", str(level)).casefold()
    return " ".join(text.split()).removesuffix(".")


def codes_by_key(column: Column) -> dict[str, int]:
    return {key_of(level, column.ignores_case): code for code, level in enumerate(column.levels)}


def codes_of(dummies: Floats) -> Floats:
    """For each row, which dummy is on; one past the last if none is, and NaN if that is unknown."""
    is_on = dummies == 1
    none_is = np.where(np.isnan(dummies).any(axis=1), np.nan, dummies.shape[1])
    return np.where(is_on.any(axis=1), is_on.argmax(axis=1), none_is)
