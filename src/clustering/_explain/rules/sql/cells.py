"""How a database reads a raw column as its schema does, or why it cannot."""

import datetime as dt
import re
from dataclasses import dataclass
from functools import reduce
from typing import Any, NoReturn

import numpy as np
from sqlglot import exp
from sqlglot.dialects.dialect import Dialect

from clustering._tables.schema import DAY, EPOCH, Column, Kind, Schema
from clustering._tables.text import CURRENCY, MAX_STRAY_WORDS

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
    def of(cls, schema: Schema, position: int, dialect: Dialect) -> "RawColumn":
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
