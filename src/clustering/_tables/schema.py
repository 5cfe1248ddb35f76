"""How each column of a table is read, as `fit` decided it.

A table is *encoded* as one float column for each of the caller's, in order, and then the columns
that a reading has *made*: the category behind some dummies, and a yes-or-no for each tag.
"""

from __future__ import annotations

import datetime as dt
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias
from zoneinfo import ZoneInfo

import numpy as np

from clustering._core.model import Record
from clustering._core.types import Bools, Floats, Ints
from clustering._formatting import Printable, Printout, counted, format_percent, listed

Level: TypeAlias = str | int | float | bool


class Kind:
    """The kinds of column, and the float that stands for a value. A gap is always NaN."""

    NUMBER = "number"
    BOOLEAN = "boolean"  # 0 or 1
    DATE = "date"  # seconds since 1970, in UTC
    TIME = "time"  # seconds since midnight, and a day more before the column's cut
    DURATION = "duration"  # seconds
    ORDERED = "ordered"  # the level's rank
    CATEGORY = "category"  # the level's code, or OTHER_LEVEL
    SET_ASIDE = "set aside"  # NaN


# The code of a level that was rare or absent at `fit`.
OTHER_LEVEL = -1
EPOCH = dt.datetime(1970, 1, 1)
DAY = 86_400
# What people and programs write for a missing value, in lower case. Words that may be a real
# answer, such as "none" and "unknown", are not here.
GAP_WORDS = (
    *("?", "??", "???", "-", "--", "---", "–", "—", ".", "..", "...", "\\n"),
    *("na", "n/a", "n.a.", "n.a", "<na>", "nan", "nat", "null", "(null)", "missing", "(blank)"),
    *("#n/a", "#null!", "#div/0!", "#value!", "#ref!", "#num!", "#name?"),
)


@dataclass(frozen=True, eq=False)
class Column(Record, tag="column"):
    """How one column is read."""

    kind: str = Kind.NUMBER
    # By falling frequency, each in its most frequent spelling; or from the lowest, if ordered.
    levels: tuple[Level, ...] = ()
    name: Any = None
    # Why it is set aside.
    reason: str = ""

    # Levels. Outer spaces never count, and `ignores_case` matches them by `levels.key_of`.
    ignores_case: bool = False
    # The code of each further spelling that `fit` saw.
    spellings: dict[str, int] = field(default_factory=dict)
    # The share of new rows that may well have none of the levels; 1 if rare ones were left out.
    unseen_share: float = 0.0
    # Whether its levels or its tag were dropped after the fit. It then reads as gaps.
    is_forgotten: bool = False

    # Gaps, besides the schema's `gap_words`: this column's own words, and numbers such as -999.
    gap_words: tuple[str, ...] = ()
    missing_codes: tuple[float, ...] = ()
    # Whether all text that cannot be parsed is a gap, as its own words were dropped after the fit.
    ignores_strays: bool = False

    # Whether `fit` was given text, and parsed it.
    is_parsed: bool = False
    # How a number is written: its decimal mark, and what stands beside it, such as "$" or "mm".
    decimal: str = "."
    unit: str = ""
    # How a date or a time is written, for `strptime`; empty for ISO 8601. A column that has this
    # but was not parsed holds whole numbers, such as 20220314.
    date_format: str = ""
    # A date's time zone, by name or as in "+0900". Empty if it has none, and None if not known.
    zone: str | None = None
    # The second of the day at which the circle of times is cut open.
    cut: float = 0.0

    # For a made column, the caller's columns that it comes from. The levels of a category begin
    # with one for each of these dummies, and may end with one for the rows that have none of them.
    sources: tuple[int, ...] = ()
    # For a yes-or-no that is made from lists, what they must hold.
    tag: Level | None = None

    def value(self, number: float) -> Any:
        """The caller's form of one of this column's floats; None for a gap or a rare level."""
        if np.isnan(number):
            return None
        match self.kind:
            case Kind.BOOLEAN:
                return bool(round(number))
            case Kind.DATE:
                return self._date(float(number))
            case Kind.TIME:
                return (EPOCH + dt.timedelta(seconds=float(number))).time()
            case Kind.DURATION:
                return dt.timedelta(seconds=float(number))
            case Kind.ORDERED | Kind.CATEGORY:
                return None if number == OTHER_LEVEL else self.levels[round(number)]
        return float(number)

    @property
    def tzinfo(self) -> dt.tzinfo | None:
        """The time zone, if the column has one."""
        if not self.zone:
            return None
        is_offset = self.zone[0] in "+-"
        return dt.datetime.strptime(self.zone, "%z").tzinfo if is_offset else ZoneInfo(self.zone)

    def _date(self, seconds: float) -> dt.datetime | np.datetime64:
        try:
            date = EPOCH + dt.timedelta(seconds=seconds)
            if self.zone:
                return date.replace(tzinfo=dt.timezone.utc).astimezone(self.tzinfo)
        except OverflowError:  # Python's years end at 9999, and `datetime.max` rounds to beyond.
            return np.datetime64(round(seconds), "s")
        return date


@dataclass(frozen=True, eq=False)
class Schema(Record, tag="schema"):
    """The reading of every column. Each later table is read through it."""

    # The number and the names of the caller's columns.
    n_columns: int
    names: tuple[Level, ...] | None = None
    # Whether gaps, and columns that are not numbers, are allowed.
    is_mixed: bool = False
    # The caller's columns that are not plain numbers, by position. A wide table has few, or none.
    special: dict[int, Column] = field(default_factory=dict)
    # The columns that follow the caller's. A column of lists is itself set aside for its tags.
    made: tuple[Column, ...] = ()
    # The words that are a gap, in any case, wherever they are not a level.
    gap_words: tuple[str, ...] = GAP_WORDS
    # Whether the first row gave the units, and the last the totals. Such rows get a weight of 0.
    has_units_row: bool = False
    has_totals_row: bool = False

    @property
    def n_encoded(self) -> int:
        return self.n_columns + len(self.made)

    @property
    def readings(self) -> dict[int, Column]:
        """The encoded columns that are not plain numbers, by position."""
        return self.special | dict(enumerate(self.made, self.n_columns))

    def column(self, position: int) -> Column:
        """An encoded column, with its name. Without names, columns are called "x0", "x1", ..."""
        if position >= self.n_columns:
            return self.made[position - self.n_columns]
        name = f"x{position}" if self.names is None else self.names[position]
        return replace(self.special.get(position, Column()), name=name)

    def positions(self, *kinds: str) -> Ints:
        """The encoded columns that are of any of these kinds."""
        is_wanted = np.full(self.n_encoded, Kind.NUMBER in kinds)
        for position, column in self.readings.items():
            is_wanted[position] = column.kind in kinds
        return np.flatnonzero(is_wanted)

    @property
    def n_levels(self) -> Ints:
        """For each encoded column, the number of its levels if it is a category, or else 0."""
        counts = np.zeros(self.n_encoded, np.intp)
        for position, column in self.readings.items():
            if column.kind == Kind.CATEGORY:
                counts[position] = len(column.levels)
        return counts

    @property
    def may_cluster(self) -> Bools:
        """The encoded columns that may form clusters. Dummies leave that to their category."""
        is_allowed = np.ones(self.n_encoded, bool)
        is_allowed[self.positions(Kind.SET_ASIDE)] = False
        for column in self.made:
            is_allowed[list(column.sources)] = False
        return is_allowed

    def sources(self, position: int) -> tuple[int, ...]:
        """The caller's columns that an encoded column stands for."""
        return (position,) if position < self.n_columns else self.column(position).sources

    def folded(self, values: Floats | Bools) -> Any:
        """From a mask or an amount for each encoded column, to one for each of the caller's.

        The sources of a made column are in a mask if it is, and share its amount evenly.
        """
        own = np.where(self.may_cluster, values, False)[: self.n_columns]
        for column, value in zip(self.made, values[self.n_columns :], strict=True):
            own[list(column.sources)] += value if own.dtype == bool else value / len(column.sources)
        return own

    def unfolded(self, values: Floats | Bools) -> Any:
        """From a value for each of the caller's columns: a made one gets its sources' largest."""
        of_made = [np.fmax.reduce(values[list(column.sources)]) for column in self.made]
        return np.append(values, np.array(of_made, values.dtype))

    def folded_centers(self, centers: Floats) -> Floats:
        """From centers in the encoded columns to the caller's, with times back within one day."""
        own = centers[:, : self.n_columns].copy()
        own[:, self.positions(Kind.TIME)] %= DAY
        return own

    def with_columns(self, changed: dict[int, Column]) -> Schema:
        """The schema with other readings for some encoded columns."""
        own = {j: column for j, column in changed.items() if j < self.n_columns}
        made = (changed.get(j, column) for j, column in enumerate(self.made, self.n_columns))
        return replace(self, special=dict(sorted((self.special | own).items())), made=tuple(made))

    def forgetting(self, is_needed: Bools) -> Schema:
        """The schema without the caller's text from the encoded columns that are not needed."""
        changed = {}
        for position, column in self.readings.items():
            if is_needed[position]:
                continue
            if column.tag is not None:
                name = self.column(column.sources[0]).name
                changed[position] = replace(column, name=name, tag=None, is_forgotten=True)
            elif column.kind == Kind.CATEGORY and not column.sources:
                blank = Column(Kind.CATEGORY, ignores_case=column.ignores_case)
                changed[position] = replace(blank, is_forgotten=True)
            elif column.gap_words:
                changed[position] = replace(column, gap_words=(), ignores_strays=True)
        return self.with_columns(changed)

    def narrowed(self, wanted: Ints) -> tuple[Schema, Ints, Ints]:
        """A schema for no more of the caller's columns than some encoded ones need.

        Also returns those columns of the caller's, and where it encodes each of the wanted.
        """
        needed = sorted({source for j in wanted.tolist() for source in self.sources(j)})
        wanted_made = sorted({j for j in wanted.tolist() if j >= self.n_columns})
        place_of = {j: place for place, j in enumerate(needed + wanted_made)}
        narrow = replace(
            self,
            n_columns=len(needed),
            names=self.names and tuple(self.names[j] for j in needed),
            special={place_of[j]: self.special[j] for j in needed if j in self.special},
            made=tuple(
                replace(column, sources=tuple(place_of[j] for j in column.sources))
                for column in map(self.column, wanted_made)
            ),
            has_units_row=False,
            has_totals_row=False,
        )
        places = [place_of[j] for j in wanted.tolist()]
        return narrow, np.array(needed, np.intp), np.array(places, np.intp)


# --- Every decision about a table's columns, as `IHSK.columns_` shows them.


# A printout stops after this many columns. `to_frame` has them all.
MAX_LISTED_COLUMNS = 60
SELECTED, NOT_SELECTED, SET_ASIDE = "selected", "not selected", "set aside"


@dataclass(frozen=True, eq=False, repr=False)
class Overview(Printable, Record, tag="overview"):
    """A line for each of the caller's columns. It quotes no level, as it is pickled."""

    names: tuple[Level, ...] | None
    # NaN where that is not known.
    gap_shares: Floats
    # By position. A column that is in none of these is plain numbers, and is not selected.
    kinds: dict[int, str]
    uses: dict[int, str]
    remarks: dict[int, str]
    notes: tuple[str, ...]

    @classmethod
    def of(
        cls,
        schema: Schema,
        support: Bools,
        restates: Ints,
        gap_shares: Floats,
        left_out: tuple[int, ...] = (),
    ) -> Overview:
        """The arrays are by encoded column. One that restates no other has its own position."""
        kinds = {j: column.kind for j, column in schema.special.items()}
        remarks = {j: "; ".join(_what_was_done(column)) for j, column in schema.special.items()}
        shares = gap_shares[: schema.n_columns].copy()
        unread = [j for j, c in schema.special.items() if c.reason and c.reason != "empty"]
        shares[unread] = np.nan
        uses = dict.fromkeys(schema.positions(Kind.SET_ASIDE).tolist(), SET_ASIDE)
        for position, column in enumerate(schema.made, schema.n_columns):
            for source in column.sources:
                kinds[source], remarks[source] = _as_a_source(column, schema, support)
                uses.pop(source, None)
            if column.tag is not None:
                shares[column.sources[0]] = gap_shares[position]
        for position in np.flatnonzero(restates != np.arange(len(restates))).tolist():
            original = schema.column(int(restates[position]))
            if schema.may_cluster[position] and schema.column(position).tag is None:
                name = original.name if original.tag is None else "a tag"
                uses |= dict.fromkeys(schema.sources(position), f"restates {name}")
        for position in np.flatnonzero(schema.folded(support)).tolist():
            uses[position] = f"{SELECTED}, {uses[position]}" if position in uses else SELECTED
        notes = tuple(
            f"the {'last row (totals)' if row else 'first row (units)'} was left out of the fit"
            for row in left_out
        )
        return cls(schema.names, shares, kinds, uses, remarks, notes)

    def _frame_columns(self) -> dict[str, Any]:
        positions = range(len(self.gap_shares))
        return {
            "column": list(self.names or (f"x{j}" for j in positions)),
            "read_as": [self.kinds.get(j, Kind.NUMBER) for j in positions],
            "gaps": self.gap_shares,
            "use": [self.uses.get(j, NOT_SELECTED) for j in positions],
            "remarks": [self.remarks.get(j, "") for j in positions],
        }

    def _printouts(self) -> list[Printout]:
        lines = [
            [str(name), kind, format_percent(share), use, remarks]
            for name, kind, share, use, remarks in zip(*self._frame_columns().values(), strict=True)
        ]
        notes = list(self.notes)
        if len(lines) > MAX_LISTED_COLUMNS:
            # Columns of which there is something to say go first for a place.
            ranked = sorted(range(len(lines)), key=lambda j: (j not in self.uses, not lines[j][-1]))
            n_hidden = len(lines) - MAX_LISTED_COLUMNS
            notes.append(f"see to_frame() for {counted(n_hidden, 'more column')}")
            lines = [lines[j] for j in sorted(ranked[:MAX_LISTED_COLUMNS])]
        headings = ["column", "read as", "gaps", "use", "remarks"]
        return [Printout(headings, lines, notes, words=set(headings) - {"gaps"})]


def _what_was_done(column: Column) -> list[str]:
    remarks = [column.reason] if column.reason else []
    if column.levels:
        remarks.append(counted(len(column.levels), "level"))
    if column.spellings:
        remarks.append(f"{counted(len(column.spellings), 'other spelling')} merged")
    if column.is_parsed or column.date_format:
        source = "text" if column.is_parsed else "whole numbers"
        writing = f" as {column.date_format}" if column.date_format else ""
        remarks.append(f"from {source}{writing}{column.unit and f' in {column.unit}'}")
    if column.decimal == ",":
        remarks.append("decimal comma")
    if column.missing_codes:
        remarks.append(f"gaps for {listed([f'{code:.15g}' for code in column.missing_codes])}")
    if column.is_parsed and column.gap_words:
        remarks.append(f"gaps for {counted(len(column.gap_words), 'word')}")
    if column.zone:
        remarks.append(f"time zone {column.zone}")
    if column.cut:
        remarks.append(f"the day begins at {dt.time(int(column.cut) // 3_600):%H:%M}")
    return remarks


def _as_a_source(made: Column, schema: Schema, support: Bools) -> tuple[str, str]:
    """The kind and the remark of a column that another is made from."""
    if made.tag is None:
        return "dummy", f"one of {counted(len(made.levels), 'level')} of {made.name}"
    is_own = np.array([column.sources == made.sources for column in schema.made])
    n_selected = support[schema.n_columns :][is_own].sum()
    return "tags", f"{counted(int(is_own.sum()), 'common tag')}, {n_selected} selected"
