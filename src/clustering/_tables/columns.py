"""The kinds of column: for each, a small class that turns cells into floats, and floats back.

The algorithms see one float for each cell, and NaN for a missing value.

    Column                        the float is
      SetAsideColumn              NaN
      ScalarColumn
        NumberColumn              the number
        BooleanColumn             0 or 1
          TagColumn               1 if the row's list has the tag
        DurationColumn            seconds
        InstantColumn
          DateColumn              seconds since 1970, in UTC
          TimeColumn              seconds since midnight, and a day more before the column's cut
      LevelColumn
        OrderedColumn             the level's rank
        CategoryColumn            the level's code, or OTHER_LEVEL
          DummyCategoryColumn     the code of the dummy that is 1

A column holds what `fit` decided, and guesses nothing. To add a kind, follow `TimeColumn`:

1. Write its class here. Override `encode` unless it arrives under its own `kind`, or as text.
2. Choose it in `infer`: in `read_column`, or if it arrives as plain numbers, in `read_numbers`.
3. Give it a translator in `_explain.sql_columns`, as `TimeSQL` is one.

That is all for a kind whose floats lie on a line. One that wraps around must also be handled
wherever `TimeColumn` is named. IHSK models a `CategoryColumn` by its levels, and any other as a
number: `_ihsk.mixture.Mixture` says what a new distribution takes.
"""

from __future__ import annotations

import datetime as dt
import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, cast
from zoneinfo import ZoneInfo

import numpy as np

from clustering._core.model import Record
from clustering._core.types import Floats
from clustering._formatting import (
    LEAST_DIGITS,
    counted,
    format_number,
    format_percent,
    listed,
    warn_caller,
)
from clustering._tables.cells import (
    BOOLEAN,
    CATEGORY,
    DATE,
    DURATION,
    LISTS,
    MAX_EXACT_INTEGER,
    NUMBER,
    NUMERIC_KINDS,
    ORDERED,
    TEXT,
    TIME,
    Cells,
    Level,
)
from clustering._tables.text import (
    DAY,
    EPOCH,
    HOUR,
    MAX_STRAY_SHARE,
    TRUTH_VALUES,
    parse_date,
    parse_number,
    parse_time,
    since_epoch,
    since_midnight,
)

# The source types whose values are labels, and may be text.
LABEL_KINDS = (TEXT, CATEGORY, ORDERED)


class Column(Record, kw_only=True):
    """How one column is read."""

    # What `IHSK.columns_` and messages call this kind of column. A `ScalarColumn` takes cells whose
    # `SourceType.kind` is the same as they are, parses text, and refuses other cells.
    kind: ClassVar[str]
    # How a report says that values are less, or more.
    comparatives: ClassVar[tuple[str, str]] = "lower", "higher"

    name: Any = None
    # The words that mean a missing value in this column, besides those of the schema.
    na_values: tuple[str, ...] = ()

    # These three are fields of some subclasses. Without an annotation they are no fields here, so
    # any column can be asked for them, but does not pickle them.
    levels = cast("tuple[Level, ...]", ())
    # For a derived column, the positions of the input columns that it comes from.
    sources = cast("tuple[int, ...]", ())
    tag = cast("Level | None", None)

    def encode(self, source: SourceColumn) -> Floats | float:
        """The float of each cell, or one float for all. It may be `source.floats` itself."""
        raise NotImplementedError

    def decode(self, number: float) -> Any:
        """The value that a float stands for; None if it is missing, or a rare level."""
        return None if np.isnan(number) else self._decode(float(number))

    def format(self, number: float, spread: float, digits: int = LEAST_DIGITS) -> str:
        """A value or a mean as text, as precise as suits a column of standard deviation `spread`.

        A date is shown as a date, and the mean of a boolean as a percentage. NaN is empty text.
        """
        return "" if np.isnan(number) else self._format(number, spread, digits)

    def remarks(self) -> list[str]:
        """What reading does to the column, for `IHSK.columns_`. They quote none of its text."""
        return [counted(len(self.levels), "level")] if self.levels else []

    def without_spellings(self) -> Column:
        """The column without the other spellings of its levels, which only SQL needs."""
        return replace(self, spellings={}) if isinstance(self, LevelColumn) else self

    def _decode(self, number: float) -> Any:
        return number

    def _format(self, number: float, spread: float, digits: int) -> str:
        return format_number(number, digits)


@dataclass
class SourceColumn:
    """What `Column.encode` is given: an input column, and the means to warn or raise about it."""

    # By the time that a derived column is encoded, the `values` of all input columns are.
    cells: Cells
    position: int
    # The column as a message names it.
    title: str
    # In lower case, the words of the schema and of the column that mean a missing value.
    na_values: Collection[str]
    warns: bool

    def __post_init__(self) -> None:
        self.kind = self.cells.kind(self.position)
        self.floats = self.cells.values[:, self.position]

    def warn(self, predicate: str) -> None:
        """Warn in a sentence whose subject is this column."""
        if self.warns:
            warn_caller(f"{self.title} {predicate}")

    def kind_error(self, expected: str, example: Level) -> ValueError:
        """The error for a column that holds another kind of value than it did at `fit`."""
        return ValueError(
            f"{self.title} held {expected} values at fit, but now holds {self.kind} values, "
            f"such as {example!r}. Convert it to the type and format that it had at fit."
        )


class SetAsideColumn(Column, tag="column.set_aside"):
    """A column that cannot form clusters, such as an ID. It is missing in every row."""

    kind = "set aside"

    reason: str = ""

    def encode(self, source: SourceColumn) -> float:
        return np.nan

    def remarks(self) -> list[str]:
        return [self.reason]


# --- Numbers, booleans and times ---

# Units of time, falling, with their seconds: for durations, and by NumPy's codes for dates.
DURATION_UNITS = {"days": DAY, "h": HOUR, "min": 60, "s": 1}
DATE_UNITS = {"D": DAY, "m": 60, "s": 1, "ms": 1e-3}
# A matter of style: a span is given in the largest unit of which it, or its column's spread, has
# this many. So it is "90 min", and not "1.5 h".
MIN_UNITS = 2


class ScalarColumn(Column, kw_only=True):
    """A column whose values lie on a scale. They may arrive in their own type, or as text."""

    # Whether `fit` was given text.
    is_parsed: bool = False
    # The numbers that mean a missing value, such as -999.
    missing_codes: tuple[float, ...] = ()
    # Whether text that cannot be parsed is missing without a warning, as `na_values` were redacted.
    ignores_strays: bool = False

    def encode(self, source: SourceColumn) -> Floats:
        """Text is parsed, each distinct value once. A few that cannot be parsed become missing."""
        if source.kind == self.kind or {source.kind, self.kind} <= NUMERIC_KINDS:
            return source.floats
        factor = source.cells.factorize(source.position)
        na_values = {*source.na_values, *(f"{code:.15g}" for code in self.missing_codes)}
        are_digit_dates = source.kind == NUMBER and getattr(self, "date_format", "") != ""
        strays: set[Level] = set()

        def to_float(value: Level) -> float:
            # Only a value can be refused: a column that is all missing may have taken any type.
            if source.kind not in LABEL_KINDS and not are_digit_dates:
                raise source.kind_error(self.kind, value)
            try:
                return np.nan if str(value).casefold() in na_values else self.parse(value)
            except ValueError:
                strays.add(value)
                return np.nan

        floats = factor.mapped(to_float)
        if strays and not self.ignores_strays:
            n_strays = sum(count for value, count in factor.counts().items() if value in strays)
            example = min(strays, key=str)
            if n_strays > MAX_STRAY_SHARE * len(floats):
                raise source.kind_error(self.kind, example)
            source.warn(
                f"has text that is not a {self.kind}, such as {example!r}, in "
                f"{counted(n_strays, 'row')}. It was read as missing. Correct it, or make it NaN."
            )
        return floats

    def parse(self, value: Level) -> float:
        """The float that one value stands for. Raises ValueError if there is none."""
        raise ValueError(value)

    def remarks(self) -> list[str]:
        notation, origin = self._notation(), "text" if self.is_parsed else "whole numbers"
        remarks = [f"from {origin}{notation}"] if notation or self.is_parsed else []
        if self.missing_codes:
            remarks.append(f"{listed([f'{x:.15g}' for x in self.missing_codes])} read as missing")
        if self.na_values:
            remarks.append(f"{counted(len(self.na_values), 'word')} read as missing")
        return remarks

    def _notation(self) -> str:
        """How the values are written, as the end of a remark."""
        return ""


class NumberColumn(ScalarColumn, tag="column.number"):
    """Real numbers. With every field at its default, the column is *plain*."""

    kind = NUMBER

    # In text: the decimal mark, and what stands beside a number, such as "$" or "mm".
    decimal: str = "."
    unit: str = ""

    def encode(self, source: SourceColumn) -> Floats:
        floats = super().encode(source)
        if not self.missing_codes:
            return floats
        return np.where(np.isin(floats, np.array(self.missing_codes, floats.dtype)), np.nan, floats)

    def parse(self, value: Level) -> float:
        is_text = isinstance(value, str)
        return parse_number(str(value), self.decimal, self.unit) if is_text else float(value)

    def _notation(self) -> str:
        unit = self.unit and f" in {self.unit}"
        return f"{unit}; decimal comma" if self.decimal == "," else unit


class BooleanColumn(ScalarColumn, tag="column.boolean"):
    """True or false."""

    kind = BOOLEAN

    def parse(self, value: Level) -> float:
        if (text := str(value).casefold()) in TRUTH_VALUES:
            return TRUTH_VALUES[text]
        return super().parse(value) if isinstance(value, str) else float(value)

    def _decode(self, number: float) -> bool:
        return bool(round(number))

    def _format(self, number: float, spread: float, digits: int) -> str:
        return format_percent(number)


class DurationColumn(ScalarColumn, tag="column.duration"):
    """Spans of time. They are never parsed from text."""

    kind = DURATION
    comparatives = "shorter", "longer"

    def _decode(self, number: float) -> dt.timedelta:
        return dt.timedelta(seconds=number)

    def _format(self, number: float, spread: float, digits: int) -> str:
        unit = time_unit(abs(number), DURATION_UNITS)
        return f"{format_number(number / DURATION_UNITS[unit], digits)} {unit}"


class InstantColumn(ScalarColumn):
    """Points in time, whose differences are durations."""

    comparatives = "earlier", "later"

    # For `strptime`; empty for ISO 8601. A column that has a format but is not parsed holds whole
    # numbers, such as 20220314.
    date_format: str = ""

    def _notation(self) -> str:
        return self.date_format and f" as {self.date_format}"


class DateColumn(InstantColumn, tag="column.date"):
    """Dates, with or without a time of day."""

    kind = DATE

    # The time zone, by name or as in "+0900". Empty if there is none, and None if an older pickle
    # did not record it.
    zone: str | None = None
    # A year of two digits is among the hundred that begin with this. The default is POSIX's.
    first_year: int = 1969

    @property
    def tzinfo(self) -> dt.tzinfo | None:
        """The time zone, if the column has one."""
        if self.zone and self.zone[0] in "+-":
            return dt.datetime.strptime(self.zone, "%z").tzinfo
        return ZoneInfo(self.zone) if self.zone else None

    def utc_offset(self, seconds: float) -> float:
        """By how many seconds the clocks of the column's zone were ahead of UTC at that moment."""
        moment = self.decode(seconds)
        offset = moment.utcoffset() if isinstance(moment, dt.datetime) else None
        return offset.total_seconds() if offset else 0

    def encode(self, source: SourceColumn) -> Floats:
        zone = source.cells.source_type(source.position).zone
        if source.kind == DATE and self._conflicts_with(zone):
            had = f"the time zone {self.zone}" if self.zone else "no time zone"
            raise ValueError(
                f"{source.title} had {had} at fit, but now has {zone or 'none'}, which would shift "
                "its times. Add or remove the time zone with .dt.tz_localize."
            )
        return super().encode(source)

    def parse(self, value: Level) -> float:
        date = parse_date(str(value), self.date_format)
        if self._conflicts_with(date.tzinfo):
            raise ValueError(value)
        if "%y" in self.date_format:
            date = date.replace(year=self.first_year + (date.year - self.first_year) % 100)
        return since_epoch(date)

    def remarks(self) -> list[str]:
        return super().remarks() + ([f"time zone {self.zone}"] if self.zone else [])

    def _conflicts_with(self, zone: object) -> bool:
        """Two zones convert into one another, but dates without a zone compare with neither."""
        return self.zone is not None and bool(self.zone) != bool(zone)

    def _decode(self, number: float) -> dt.datetime | np.datetime64:
        try:
            utc = EPOCH + dt.timedelta(seconds=number)
            return utc.replace(tzinfo=dt.timezone.utc).astimezone(self.tzinfo) if self.zone else utc
        except OverflowError:  # Python's years end at 9999, and `datetime.max` rounds to beyond.
            return np.datetime64(round(number), "s")

    def _format(self, number: float, spread: float, digits: int) -> str:
        return _format_date(number + self.utc_offset(number), spread, "D")


class TimeColumn(InstantColumn, tag="column.time"):
    """Times of day. They lie on a circle, which is cut open at a quiet hour to make a line."""

    kind = TIME

    # The second of the day at which the line begins.
    cut: float = 0.0

    def encode(self, source: SourceColumn) -> Floats:
        floats = super().encode(source)
        return np.where(floats < self.cut, floats + DAY, floats) if self.cut else floats

    def parse(self, value: Level) -> float:
        return since_midnight(parse_time(str(value), self.date_format))

    def remarks(self) -> list[str]:
        start = f"the day begins at {dt.time(int(self.cut) // HOUR):%H:%M}"
        return super().remarks() + ([start] if self.cut else [])

    def _decode(self, number: float) -> dt.time:
        return (EPOCH + dt.timedelta(seconds=number)).time()

    def _format(self, number: float, spread: float, digits: int) -> str:
        return _format_date(number, spread, "m").partition(" ")[2]


def time_unit(seconds: float, units: Mapping[str, float]) -> str:
    """The largest of the falling units that is fine enough for a span of time; or else the last."""
    fine_enough = [name for name, length in units.items() if seconds >= MIN_UNITS * length]
    return fine_enough[0] if fine_enough else list(units)[-1]


def _format_date(seconds: float, spread: float, coarsest: str) -> str:
    """In a unit that is fine enough for the column's spread; if it has none, for the value."""
    unit = time_unit(spread, DATE_UNITS) if spread > 0 else "s" if seconds % DAY else "D"
    moment = np.datetime64(round(seconds * 1000), "ms")
    return str(moment.astype(f"datetime64[{coarsest if unit == 'D' else unit}]")).replace("T", " ")


# --- Columns with levels ---

# The code of a level that was rare or absent at `fit`.
OTHER_LEVEL = -1
# Unseen levels get a warning if they are in this many rows, and in this share of the rows beyond
# the share that `fit` expected. Both are heuristics.
MIN_UNSEEN_ROWS, MIN_UNSEEN_SHARE = 10, 0.1


class LevelColumn(Column):
    """A column whose values are among some levels, and are encoded by their position in those."""

    levels: tuple[Level, ...] = ()
    # Whether values are matched to levels by `level_key`. Outer spaces never count.
    ignores_case: bool = False
    # The code of each other spelling that `fit` saw, or that a rating scale allows.
    spellings: dict[str, int] = field(default_factory=dict)
    # The share of new rows that may well have none of the levels; 1 if rare ones were left out.
    unseen_share: float = 0.0

    def codes_by_key(self) -> dict[str, int]:
        """The code of each level, under its `level_key`."""
        return {level_key(level, self.ignores_case): code for code, level in enumerate(self.levels)}

    def encode(self, source: SourceColumn) -> Floats:
        code_of, factor = self.codes_by_key(), source.cells.factorize(source.position)

        def to_code(value: Level) -> float:
            key = level_key(value, self.ignores_case)
            if key not in code_of and isinstance(value, int) and abs(value) > MAX_EXACT_INTEGER:
                key = str(float(value))  # The level may have been rounded before `fit` saw it.
            is_missing = str(value).casefold() in source.na_values
            return code_of.get(key, np.nan if is_missing else OTHER_LEVEL)

        codes = factor.mapped(to_code)
        if OTHER_LEVEL in codes:
            unseen = factor.counts(where=codes == OTHER_LEVEL)
            was_text = all(isinstance(level, str) for level in self.levels)
            changed_kind = was_text and source.kind not in LABEL_KINDS and not (codes >= 0).any()
            if changed_kind or source.kind == LISTS:
                raise source.kind_error(TEXT, next(iter(unseen)))
            self._warn_of_unseen(source, list(unseen), unseen.total())
        return codes

    def _decode(self, number: float) -> Level | None:
        return None if number == OTHER_LEVEL else self.levels[round(number)]

    def _warn_of_unseen(self, source: SourceColumn, unseen: list[Level], n_unseen: int) -> None:
        """Warn of an unseen level that is nearly a known one, or else of many unseen levels."""
        similar = {_loose_key(level): level for level in self.levels}
        twin = next((level for level in unseen if _loose_key(level) in similar), None)
        n_rows = len(source.floats)
        if twin is not None:
            source.warn(
                f"has the level {twin!r}, which is ignored as unseen, though it differs from "
                f"{similar[_loose_key(twin)]!r} only in letter case or type. If they mean the "
                "same, give them the same spelling and type."
            )
        elif n_unseen >= max(MIN_UNSEEN_ROWS, (self.unseen_share + MIN_UNSEEN_SHARE) * n_rows):
            source.warn(
                f"has levels that fit never saw, such as {unseen[0]!r}, in {n_unseen:,} of "
                f"{n_rows:,} rows. They are treated as missing values. If they are old levels "
                "under new names, rename them; otherwise fit again."
            )


class OrderedColumn(LevelColumn, tag="column.ordered"):
    """An ordinal variable, with its levels from the lowest. An unseen level has no rank."""

    kind = ORDERED

    def codes_by_key(self) -> dict[str, int]:
        return self.spellings | super().codes_by_key()

    def encode(self, source: SourceColumn) -> Floats:
        ranks = super().encode(source)
        return np.where(ranks == OTHER_LEVEL, np.nan, ranks)


class CategoryColumn(LevelColumn, tag="column.category"):
    """A nominal variable, with its levels by falling frequency, each in its usual spelling."""

    kind = CATEGORY

    # Whether its levels were dropped after the fit. It is then missing in every row.
    is_redacted: bool = False
    # Whether the caller named it in `categorical_features`.
    is_declared: bool = False

    def encode(self, source: SourceColumn) -> Floats:
        return np.full(len(source.floats), np.nan) if self.is_redacted else super().encode(source)

    def remarks(self) -> list[str]:
        merged = f"{counted(len(self.spellings), 'other spelling')} merged"
        return super().remarks() + ([merged] if self.spellings else [])


def level_key(level: Level, ignores_case: bool = True) -> str:
    """What all spellings of a level share. It is text, which a file keeps when it loses the type.

    With `ignores_case`, Unicode's variant forms, repeated spaces and a final period go too.
    """
    if not ignores_case:
        return str(level)
    text = unicodedata.normalize("NFKC", str(level)).casefold()
    return " ".join(text.split()).removesuffix(".")


def _loose_key(level: Level) -> str | float:
    """A key that "Red" shares with "red", "01234" with 1234, True with 1, or 0.1 as a float32."""
    text = str(level).casefold()
    try:
        number = float(TRUTH_VALUES.get(text, text))
    except ValueError:
        return text
    return number if number.is_integer() else f"{number:.6g}"


# --- Columns that are derived from the input columns ---


class DummyCategoryColumn(CategoryColumn, tag="column.dummy_category"):
    """The category behind a one-hot encoding.

    It has a level for each dummy, and perhaps a last one for the rows in which no dummy is 1.
    """

    sources: tuple[int, ...] = ()

    def encode(self, source: SourceColumn) -> Floats:
        codes = dummy_codes(source.cells.values[:, list(self.sources)])
        return np.where(codes == len(self.levels), OTHER_LEVEL, codes)


def dummy_codes(dummies: Floats) -> Floats:
    """For each row of (n, m) dummies, which is 1. If none is: m, or NaN if any is missing."""
    is_on = dummies == 1
    if_none = np.where(np.isnan(dummies).any(axis=1), np.nan, dummies.shape[1])
    return np.where(is_on.any(axis=1), is_on.argmax(axis=1), if_none)


class TagColumn(BooleanColumn, tag="column.tag"):
    """Whether each row's list has a tag: one column of a multi-hot encoding."""

    # The position of the column of lists, alone.
    sources: tuple[int, ...] = ()
    # None if it was redacted. The column is then missing in every row.
    tag: Level | None = None

    def encode(self, source: SourceColumn) -> Floats:
        if self.tag is None:
            return np.full(len(source.floats), np.nan)
        factor = source.cells.factorize(source.position)
        if source.kind != LISTS and (counts := factor.counts()):
            raise source.kind_error(LISTS, next(iter(counts)))
        all_tags = {tag for tags in factor.values for tag in tags}
        spellings = {tag for tag in all_tags if level_key(tag) == level_key(self.tag)}
        return factor.mapped(lambda tags: not spellings.isdisjoint(tags))
