"""Rules as SQL, built from sqlglot's nodes. Importing this needs the `sql` extra."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NoReturn

import numpy as np

from clustering._explain.rule_tree import Among, Condition, Range, Rule, on_the_clock
from clustering._tables.cells import MAX_EXACT_INTEGER
from clustering._tables.schema import DAY, EPOCH, Column, Kind, Schema
from clustering._tables.text import CURRENCY, MAX_STRAY_WORDS

try:
    from sqlglot import exp
    from sqlglot.dialects.dialect import Dialect, Dialects
except ImportError as error:
    raise ImportError('to_sql needs sqlglot. Run: pip install "clustering[sql]"') from error


# --- Rules as one CASE expression.
#
# No comparison with NULL is true, so a gap never meets a WHEN that asks about its column. The rules
# come in an order that makes use of that: wherever two of them part, the one that takes no gaps is
# first. Conditions that take gaps need then not be written, as they hold for whatever is left.


def case_expression(
    rules: Sequence[Rule], labels: Sequence[Any], schema: Schema, dialect: Any
) -> str:
    """The SQL that gives each row of the raw table the label of its rule's cluster."""
    dialect = _known_dialect(dialect)
    *earlier, last = rules
    whens = []
    for rule in earlier or [last]:
        asked = [condition for condition in rule.conditions if not condition.takes_gaps]
        tests = [_test(each, RawColumn.of(schema, each.column, dialect)) for each in asked]
        whens.append(exp.If(this=_all(tests), true=exp.convert(labels[rule.cluster])))
    case = exp.Case(ifs=whens, default=exp.convert(labels[last.cluster]))
    # At this width each WHEN begins a line, and no function's arguments are spread over many.
    width = max(len(when.this.sql(dialect)) for when in whens)
    return case.sql(dialect, pretty=True, max_text_width=width)


def _known_dialect(dialect: Any) -> Dialect:
    try:
        return Dialect.get_or_raise(dialect.lower() if isinstance(dialect, str) else dialect)
    except ValueError:
        known = ", ".join(sorted(each.value for each in Dialects if each.value))
        raise ValueError(f"dialect must be None or one of {known}; got {dialect!r}.") from None


def _test(condition: Condition, raw: RawColumn) -> Any:
    """A condition that takes no gaps."""
    column = raw.column
    if not condition.has_values:
        return exp.false()
    if isinstance(condition, Among):
        return (has_other_level if condition.is_negated else has_level)(raw, condition.codes)
    if column.kind == Kind.ORDERED:
        ranks = np.arange(len(column.levels), dtype=float)
        return has_level(raw, np.flatnonzero(condition.holds(ranks)).tolist())
    if column.kind == Kind.BOOLEAN:
        flags = [flag for flag in (False, True) if condition.low <= flag < condition.high]
        if column.is_parsed:
            words = [word for flag in flags for word in (str(flag).lower(), str(int(flag)))]
            return is_among(exp.Lower(this=raw.text()), words)
        return is_among(raw.stored(), flags)
    if column.kind == Kind.TIME:
        return _in_part_of_day(condition, raw)
    return _in_range(condition, raw)


def _in_range(condition: Range, raw: RawColumn) -> Any:
    low, high = condition.low, condition.high
    tests: list[Any] = []
    if high == np.inf and raw.holds_numbers and not raw.is_sqlite:  # SQLite stores NaN as NULL.
        least = raw.literal(low) if low > -np.inf else number(-LARGEST)
        tests.append(raw.value().between(least, number(LARGEST)))
    elif low > -np.inf:
        tests.append(raw.value() >= raw.literal(low))
    if high < np.inf:
        tests.append(raw.value() < raw.literal(high))
    if raw.column.missing_codes:
        tests.append(exp.not_(is_among(raw.value(), [number(code) for code in raw.codes()])))
    return _all(tests) if tests else exp.not_(raw.value().is_(exp.null()))


def _in_part_of_day(condition: Range, raw: RawColumn) -> Any:
    start, end = on_the_clock(condition, raw.column.cut)
    tests = raw.value() >= raw.literal(start), raw.value() < raw.literal(end)
    return exp.and_(*tests) if start < end else exp.or_(*tests)


def _all(tests: list[Any]) -> Any:
    return exp.and_(*tests) if tests else exp.true()


# --- How a database reads a raw column as its schema does, or why it cannot.


# Many databases hold NaN to be greater than any number, so a range of numbers needs an upper end.
LARGEST = 1e308
# Besides spaces, what may pad a text: tabs, no-break spaces and the ends of lines.
PADDING = "\t\xa0\r\n"
# What a number may have around or between its digits, and what a cast wants in its place.
NUMBER_MARKS = {"−": "-", "(": "-"} | dict.fromkeys(")'’ \xa0\u202f", "")


def number(value: float) -> Any:
    """A literal that compares with any numeric column as a float64 would.

    Without an exponent, 0.7 is a decimal, which DuckDB rounds to the precision of a FLOAT column.
    """
    text = repr(float(value))
    is_exact_in_float32 = abs(value) < 2**20 and (4 * value) % 1 == 0
    if is_exact_in_float32:
        return exp.Literal.number(text.removesuffix(".0"))
    return exp.Literal.number(text if "e" in text else f"{text.removesuffix('.0')}e0")


@dataclass(frozen=True)
class RawColumn:
    """One of the caller's columns, in one kind of database. Each call makes new nodes."""

    column: Column
    # In lower case, the words that are a gap unless they are a level.
    gap_words: frozenset[str]
    dialect: Dialect

    @classmethod
    def of(cls, schema: Schema, position: int, dialect: Dialect) -> RawColumn:
        source = schema.column(schema.sources(position)[0])
        words = frozenset(map(str.casefold, ("", *schema.gap_words, *source.gap_words)))
        raw = cls(source, words, dialect)
        if schema.column(position).tag is not None:
            raw.refuse("holds lists")
        return raw

    @property
    def is_sqlite(self) -> bool:
        return self.dialect == "sqlite"

    @property
    def is_generic(self) -> bool:
        """Whether no dialect was named. The SQL should then suit SQLite and typed databases too."""
        return self.dialect == Dialect()

    @property
    def holds_numbers(self) -> bool:
        """Whether `value` is a number, as it also is for dates such as 20220314."""
        column = self.column
        return column.kind == Kind.NUMBER or bool(column.date_format and not column.is_parsed)

    def stored(self) -> Any:
        return exp.column(str(self.column.name), quoted=True)

    def text(self) -> Any:
        """The text without its padding."""
        # Dask makes text of dates and truth values, which the database may hold as they are.
        stored = exp.cast(self.stored(), "TEXT") if self.column.is_parsed else self.stored()
        if self.is_generic:
            return exp.Trim(this=stored, expression=exp.convert(" " + PADDING))
        if not any(self.dialect == name for name in ("sqlite", "duckdb", "postgres")):
            return exp.Trim(this=stored)  # Some trim a whole string, not any of its characters.
        characters = [_call("CHAR" if self.is_sqlite else "CHR", ord(each)) for each in PADDING]
        return exp.Trim(this=stored, expression=reduce(_joined, characters, exp.convert(" ")))

    def value(self) -> Any:
        """The number, date, time or duration, to compare with a `literal`."""
        column = self.column
        if column.is_parsed:
            return self._parsed_number() if column.kind == Kind.NUMBER else self._parsed_date()
        if self.is_sqlite and column.kind == Kind.DURATION:
            self.refuse("holds durations, which SQLite stores in no fixed unit")
        return _in_utc(self.stored()) if self.is_sqlite and column.zone else self.stored()

    def literal(self, threshold: float) -> Any:
        """One of the column's floats."""
        column = self.column
        if column.kind == Kind.NUMBER:
            return number(threshold)
        if column.kind == Kind.DURATION:
            size, unit = (1e6, "MICROSECOND") if threshold % 1 else (1, "SECOND")
            return exp.Interval(this=exp.convert(str(round(threshold * size))), unit=exp.var(unit))
        value = column.value(threshold)
        if column.kind == Kind.TIME:
            return self._typed(value.isoformat(), "TIME")
        if self.holds_numbers:
            # The first day that is not before the threshold, in the column's own digits.
            day_before = column.value(np.ceil(threshold / DAY) * DAY - DAY)
            return exp.convert(int(day_before.strftime(column.date_format)) + 1)
        if self.is_sqlite and column.zone:
            return exp.convert(str(EPOCH + dt.timedelta(seconds=threshold)))
        if column.zone:
            return self._typed(str(value), "TIMESTAMPTZ")
        if threshold % DAY == 0:
            return self._typed(str(value).removesuffix(" 00:00:00"), "DATE")
        # As text, "10:30" would be less than "10:30:00".
        is_short = column.is_parsed and threshold % 60 == 0
        return self._typed(value.isoformat(" ", "minutes" if is_short else "auto"), "TIMESTAMP")

    def codes(self) -> list[float]:
        """The numbers that stand for a gap, also as a float32 holds them."""
        codes = self.column.missing_codes
        return sorted({*codes, *np.array(codes, np.float32).tolist()})

    def refuse(self, reason: str) -> NoReturn:
        raise ValueError(
            f"to_sql cannot read the column {self.column.name!r} as the rules do: it {reason}. "
            "Convert it, in X and in the database, and fit again. Or make rules without it, as "
            "rules(model.predict(X), X.drop(columns=[...]))."
        )

    def _typed(self, text: str, sql_type: str) -> Any:
        """SQLite has no such types. Its dates are ISO text, which sorts as the dates do."""
        is_text = self.column.is_parsed and not self.column.zone
        is_plain = is_text or self.is_sqlite or self.is_generic
        return exp.convert(text) if is_plain else exp.cast(exp.convert(text), sql_type)

    def _parsed_date(self) -> Any:
        """ISO text, made fit to compare; NULL where it is no date."""
        column = self.column
        lacks_zones = column.zone and (self.is_sqlite or self.is_generic)
        if column.kind != Kind.DATE or column.date_format or lacks_zones:
            self.refuse(f"is text, in a form that this dialect cannot cast to a {column.kind}")
        text = self.text()
        date = exp.cast(text, "TIMESTAMPTZ") if column.zone else replaced(text, "T", " ")
        is_date = exp.and_(self.text().like("____-__-__%"), *self._is_none_of(self._strays()))
        return exp.case().when(is_date, date)

    def _parsed_number(self) -> Any:
        """The number that a text stands for; NULL where it is none."""
        digits, gap_words = self._digits(), self._strays()
        cast = exp.cast(digits, "DOUBLE")
        attempt = exp.TryCast(this=digits, to=exp.DataType.build("DOUBLE"))
        tests = []
        if self.is_sqlite:  # Its cast makes 0 of any word, but a word does not equal 0.
            tests.append(cast.eq(digits))
        elif self.is_generic or attempt.sql(self.dialect) == cast.sql(self.dialect):
            gap_words = sorted(self.gap_words)  # There is no cast that gives NULL for them.
        else:
            cast = attempt
        tests += self._is_none_of(gap_words)
        return exp.case().when(exp.and_(*tests), cast) if tests else cast

    def _strays(self) -> list[str]:
        """What the schema could not read, but a cast might, such as "1,5" among "2,250"."""
        # The schema keeps only a few, and none for a column that the model does not use.
        if len(self.column.gap_words) >= MAX_STRAY_WORDS or self.column.ignores_strays:
            self.refuse("is text, not all of which is written in one way")
        return [word.lower() for word in self.column.gap_words if re.search(r"\d", word)]

    def _is_none_of(self, words: list[str]) -> list[Any]:
        return [exp.not_(exp.Lower(this=self.text()).isin(*words))] if words else []

    def _digits(self) -> Any:
        """A number's text without its unit and its marks for thousands."""
        unit, decimal = self.column.unit, self.column.decimal
        if re.match(CURRENCY, unit) and not re.fullmatch(CURRENCY, unit):
            self.refuse(f"is text, with {unit!r} on both sides of its numbers")
        plural = [f"{unit}s"] if unit[-1:].isalpha() else []
        changes = dict.fromkeys([*plural, unit] if unit else [], "") | NUMBER_MARKS
        changes |= {",": ""} if decimal == "." else {".": "", ",": "."}
        return reduce(lambda text, change: replaced(text, *change), changes.items(), self.text())


def replaced(text: Any, old: str, new: str) -> Any:
    return _call("REPLACE", text, old, new)


def _in_utc(date: Any) -> Any:
    """In SQLite, text such as "2021-03-04 05:06:07.5+01:00" as text that sorts by the moment.

    DATETIME would round the last instant of a day up, so the fraction is taken off and put back.
    """
    whole_seconds, rest = _call("SUBSTR", date, 1, 19), _call("SUBSTR", date, 20)
    offset = _call("LTRIM", rest, ".0123456789")
    return _joined(_call("DATETIME", _joined(whole_seconds, offset)), rest)


def _call(function: str, *arguments: Any) -> Any:
    return exp.Anonymous(this=function, expressions=[exp.convert(each, True) for each in arguments])


def _joined(first: Any, second: Any) -> Any:
    return exp.DPipe(this=first, expression=second)


# --- Whether a raw cell has one of some levels, however it is spelled.


def has_level(raw: RawColumn, codes: Collection[int]) -> Any:
    """The cell is the level of one of these codes."""
    column = raw.column
    levels: list[Any] = [column.levels[code] for code in sorted(codes)]
    if not _is_text(raw):
        if any(isinstance(each, bool) or abs(each) > MAX_EXACT_INTEGER for each in levels):
            return is_among(raw.stored(), levels)
        # pandas stores a category in SQLite as text, whatever its levels are.
        return is_among(exp.cast(raw.stored(), "DOUBLE"), [number(float(each)) for each in levels])

    others = [text for text, code in column.spellings.items() if code in codes]
    spellings = [*map(str, levels), *others]
    if not column.ignores_case:
        return is_among(raw.text(), spellings)
    text = raw.text()
    if any(" " in each for each in spellings):
        text = replaced(text, "  ", " ")
        spellings = [each.replace("  ", " ") for each in spellings]
    return is_among(exp.Lower(this=text), _in_lower_case(spellings))


def has_other_level(raw: RawColumn, codes: Collection[int]) -> Any:
    """The cell is no gap, and none of these levels."""
    if _is_text(raw):
        gap_words = raw.gap_words - {str(level).casefold() for level in raw.column.levels}
        is_known = exp.not_(is_among(exp.Lower(this=raw.text()), sorted(gap_words)))
    elif all(isinstance(level, bool) for level in raw.column.levels):
        is_known = exp.not_(raw.stored().is_(exp.null()))
    else:
        is_known = exp.cast(raw.stored(), "DOUBLE") <= number(LARGEST)
    return exp.and_(exp.not_(has_level(raw, codes)), is_known)


def is_among(value: Any, options: Sequence[Any]) -> Any:
    """Options are nodes, or builtins to make literals of."""
    if len(options) == 1:
        return value.eq(options[0])
    return value.isin(*options) if options else exp.false()


def _is_text(raw: RawColumn) -> bool:
    return any(isinstance(level, str) for level in raw.column.levels)


def _in_lower_case(spellings: list[str]) -> list[Any]:
    """Databases differ on the case of letters beyond ASCII. SQLite leaves them as they are.

    So the database lowers such text on both sides, and is given each usual way to write it.
    """
    ways = str, str.lower, str.upper, str.title, str.capitalize
    texts = {way(text) for text in spellings for way in ways}
    plain = sorted({text.lower() for text in texts if text.isascii()})
    return [
        *plain,
        *(exp.Lower(this=exp.convert(text)) for text in sorted(texts) if not text.isascii()),
    ]
