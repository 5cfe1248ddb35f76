"""Rules as a SQL CASE expression, built from sqlglot's nodes. Importing this needs the `sql` extra.

The database holds the raw table, so the SQL must read each cell as `Column.encode` does, or say why
it cannot. `column_sql` gives the translator of a column, and there is a class for each kind:

    ColumnSQL            stored(), text(), and test(condition)
      LevelSQL           categories, ordered or not: has_level(codes), is_observed()
      ScalarSQL          value(), to compare with literal(threshold)
        NumberSQL, BooleanSQL, DurationSQL, DateSQL, TimeSQL

A node can have only one parent, so every call makes new nodes.
"""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NoReturn

import numpy as np

from clustering._explain.rule_tree import Condition, LevelSubset, Range, Rule
from clustering._tables.cells import MAX_EXACT_INTEGER
from clustering._tables.columns import (
    BooleanColumn,
    CategoryColumn,
    Column,
    DateColumn,
    DurationColumn,
    LevelColumn,
    NumberColumn,
    OrderedColumn,
    ScalarColumn,
    TagColumn,
    TimeColumn,
)
from clustering._tables.disclosure import is_pseudonym
from clustering._tables.schema import Schema
from clustering._tables.text import CURRENCY, DAY, EPOCH, MAX_STRAY_WORDS

try:
    from sqlglot import exp
    from sqlglot.dialects.dialect import Dialect, Dialects
except ImportError as error:
    raise ImportError('to_sql needs sqlglot. Run: pip install "clustering[sql]"') from error

# Many databases hold NaN to be greater than any number, so a range of numbers needs an upper end.
# This is the largest power of ten in a float64.
LARGEST = 1e308
# Besides spaces, what may pad a text: tabs, no-break spaces and the ends of lines.
PADDING = "\t\xa0\r\n"
# What a number may have around or between its digits, and what a cast wants in its place.
NUMBER_MARKS = {"−": "-", "(": "-"} | dict.fromkeys(")'’ \xa0\u202f", "")


def case_expression(
    rules: Sequence[Rule], labels: Sequence[Any], schema: Schema, dialect: Any
) -> str:
    """Return the SQL that gives each row of the raw table the label of its rule's cluster.

    No comparison with NULL is true, so a missing value meets no WHEN that tests its column. The
    order of `Tree.rules` makes use of that: wherever two rules part, the one that takes no missing
    values is first. Conditions that do take them need then not be written, as they hold for
    whatever is left.
    """
    try:
        dialect = Dialect.get_or_raise(dialect.lower() if isinstance(dialect, str) else dialect)
    except ValueError:
        known = ", ".join(sorted(each.value for each in Dialects if each.value))
        raise ValueError(f"dialect must be None or one of {known}; got {dialect!r}.") from None

    def test(condition: Condition) -> Any:
        translator = column_sql(schema, condition.column, dialect)
        return exp.false() if condition.takes_no_value else translator.test(condition)

    *earlier, last = rules
    whens = []
    for rule in earlier or [last]:  # A CASE needs at least one WHEN.
        tests = [test(condition) for condition in rule.conditions if not condition.takes_missing]
        label = exp.convert(labels[rule.cluster])
        whens.append(exp.If(this=exp.and_(*tests) if tests else exp.true(), true=label))
    case = exp.Case(ifs=whens, default=exp.convert(labels[last.cluster]))
    # At this width each WHEN begins a line, and no function's arguments are spread over many.
    width = max(len(when.this.sql(dialect)) for when in whens)
    return case.sql(dialect, pretty=True, max_text_width=width)


def column_sql(schema: Schema, position: int, dialect: Dialect) -> ColumnSQL:
    """Return the translator of an encoded column, which reads the input column behind it."""
    source = schema.column(schema.sources(position)[0])
    na_values = frozenset(map(str.casefold, ("", *schema.na_values, *source.na_values)))
    if isinstance(schema.column(position), TagColumn):
        _refuse(source, "holds lists")
    return TRANSLATORS[type(source)](source, na_values, dialect)


@dataclass(frozen=True)
class ColumnSQL:
    """The translator of one input column into one dialect."""

    column: Column
    # In lower case, the words that mean a missing value unless they are a level.
    na_values: frozenset[str]
    dialect: Dialect

    @property
    def is_sqlite(self) -> bool:
        return self.dialect == "sqlite"

    @property
    def is_generic(self) -> bool:
        """Whether no dialect was named. The SQL should then suit SQLite and typed databases too."""
        return self.dialect == Dialect()

    def test(self, condition: Any) -> Any:
        """True where the cell is observed and meets the condition; false or NULL elsewhere."""
        raise NotImplementedError

    def stored(self) -> Any:
        """The cell as the database holds it."""
        return exp.column(str(self.column.name), quoted=True)

    def text(self) -> Any:
        """The cell's text without its padding."""
        # Dask makes text of dates and truth values, which the database may hold as they are.
        text = self.stored() if self.column.levels else exp.cast(self.stored(), "TEXT")
        if self.is_generic:
            return exp.Trim(this=text, expression=exp.convert(" " + PADDING))
        if not any(self.dialect == name for name in ("sqlite", "duckdb", "postgres")):
            return exp.Trim(this=text)  # Some trim a whole string, not any of its characters.
        characters = [_call("CHAR" if self.is_sqlite else "CHR", ord(each)) for each in PADDING]
        return exp.Trim(this=text, expression=reduce(_concat, characters, exp.convert(" ")))


# --- Columns with levels ---


class LevelSQL(ColumnSQL):
    """Categories, ordered or not. A cell has a level under any spelling that `fit` saw."""

    column: LevelColumn

    @property
    def holds_text(self) -> bool:
        return any(isinstance(level, str) for level in self.column.levels)

    def test(self, condition: Condition) -> Any:
        if isinstance(condition, LevelSubset) and condition.is_negated:
            return exp.and_(exp.not_(self.has_level(condition.codes)), self.is_observed())
        codes = np.arange(len(self.column.levels), dtype=float)
        return self.has_level(np.flatnonzero(condition.holds(codes)).tolist())

    def has_level(self, codes: Collection[int]) -> Any:
        """True where the cell is the level of one of these codes."""
        levels: list[Any] = [self.column.levels[code] for code in sorted(codes)]
        if not self.holds_text:
            if any(isinstance(level, bool) or abs(level) > MAX_EXACT_INTEGER for level in levels):
                return _is_in(self.stored(), levels)
            # pandas stores a category in SQLite as text, whatever its levels are.
            return _is_in(exp.cast(self.stored(), "DOUBLE"), [_number(float(x)) for x in levels])

        others = [spelling for spelling, code in self.column.spellings.items() if code in codes]
        text, spellings = self.text(), [*map(str, levels), *others]
        if not self.column.ignores_case:
            return _is_in(text, spellings)
        if any(" " in spelling for spelling in spellings):
            text = _call("REPLACE", text, "  ", " ")
            spellings = [spelling.replace("  ", " ") for spelling in spellings]
        # Databases differ on the case of letters beyond ASCII, which SQLite leaves as they are. So
        # the database lowers such text on both sides, and is given each usual way to write it.
        cases = str, str.lower, str.upper, str.title, str.capitalize
        variants = sorted({case(spelling) for spelling in spellings for case in cases})
        plain = sorted({each.lower() for each in variants if each.isascii()})
        lowered = [exp.Lower(this=exp.convert(each)) for each in variants if not each.isascii()]
        return _is_in(exp.Lower(this=text), [*plain, *lowered])

    def is_observed(self) -> Any:
        """True where the cell is not missing."""
        if self.holds_text:
            words = self.na_values - {str(level).casefold() for level in self.column.levels}
            return exp.not_(_is_in(exp.Lower(this=self.text()), sorted(words)))
        if all(isinstance(level, bool) for level in self.column.levels):
            return exp.not_(self.stored().is_(exp.null()))
        return exp.cast(self.stored(), "DOUBLE") <= _number(LARGEST)


# --- Numbers, booleans and times ---


class ScalarSQL(ColumnSQL):
    """A column whose values lie on a scale, so that a condition on it is a range."""

    column: ScalarColumn

    def holds_numbers(self) -> bool:
        """Whether `value` is a number, which could be NaN."""
        return False

    def value(self) -> Any:
        """The cell's value, parsed if it is text, in a form that compares with a `literal`."""
        if self.column.is_parsed:
            _refuse(self.column, f"is text that this dialect cannot cast to a {self.column.kind}")
        return self.stored()

    def literal(self, threshold: float) -> Any:
        """The constant that one of the column's floats stands for."""
        return _number(threshold)

    def test(self, condition: Range) -> Any:
        low, high = condition.low, condition.high
        tests: list[Any] = []
        if high == np.inf and self.holds_numbers() and not self.is_sqlite:  # SQLite has no NaN.
            least = self.literal(low) if low > -np.inf else _number(-LARGEST)
            tests.append(self.value().between(least, _number(LARGEST)))
        elif low > -np.inf:
            tests.append(self.value() >= self.literal(low))
        if high < np.inf:
            tests.append(self.value() < self.literal(high))
        if codes := self.column.missing_codes:
            rounded = np.array(codes, np.float32).tolist()  # The database may hold float32.
            literals = [_number(code) for code in sorted({*codes, *rounded})]
            tests.append(exp.not_(_is_in(self.value(), literals)))
        return exp.and_(*tests) if tests else exp.not_(self.value().is_(exp.null()))

    def _typed(self, text: str, sql_type: str) -> Any:
        """A date or a time. SQLite has no such types, but ISO text sorts as the dates do."""
        is_text = self.is_sqlite or self.is_generic
        return exp.convert(text) if is_text else exp.cast(exp.convert(text), sql_type)

    def _is_no_stray(self, value: Any, characters: str, words: Collection[str] = ()) -> list[Any]:
        """The tests that keep from a cast the texts that `fit` could not parse, and these words.

        Text that a cast might take, such as "1,5" among "2,250", is named. A remark is known only
        by its pseudonym, so `value` must then consist of these characters.
        """
        strays = self.column.na_values
        # The schema keeps only a few, and none for a column that the model does not use.
        if len(strays) >= MAX_STRAY_WORDS or self.column.ignores_strays:
            _refuse(self.column, "is text, not all of which is written in one way")
        with_digits = [word.lower() for word in strays if re.search(r"\d", word)]
        named = sorted(word for word in {*words, *with_digits} if not is_pseudonym(word))
        tests: list[Any] = [exp.not_(exp.Lower(this=self.text()).isin(*named))] if named else []
        if any(map(is_pseudonym, strays)) and (self.is_generic or self.is_sqlite):
            tests.append(exp.Trim(this=value, expression=exp.convert(characters)).eq(""))
        elif any(map(is_pseudonym, strays)):
            tests.append(exp.RegexpLike(this=value, expression=exp.convert(f"^[{characters}]+$")))
        return tests


class NumberSQL(ScalarSQL):
    """Numbers, which may be text such as "$41,250". Text that is no number gives NULL."""

    column: NumberColumn

    def holds_numbers(self) -> bool:
        return True

    def value(self) -> Any:
        if not self.column.is_parsed:
            return self.stored()
        digits, na_words = self._digits(), frozenset[str]()
        cast = exp.cast(digits, "DOUBLE")
        try_cast = exp.TryCast(this=digits, to=exp.DataType.build("DOUBLE"))
        tests = []
        if self.is_sqlite:  # Its cast makes 0 of any word, but a word does not equal 0.
            tests.append(cast.eq(digits))
        elif self.is_generic or try_cast.sql(self.dialect) == cast.sql(self.dialect):
            na_words = self.na_values  # There is no cast that gives NULL for them.
        else:
            cast = try_cast
        tests += self._is_no_stray(self._digits(), "0123456789.eE+-", na_words)
        return exp.case().when(exp.and_(*tests), cast) if tests else cast

    def _digits(self) -> Any:
        """The text without its unit and its thousands separators, and with a decimal point."""
        unit, decimal = self.column.unit, self.column.decimal
        if re.match(CURRENCY, unit) and not re.fullmatch(CURRENCY, unit):
            _refuse(self.column, f"is text, with {unit!r} on both sides of its numbers")
        plural = [f"{unit}s"] if unit[-1:].isalpha() else []
        changes = dict.fromkeys([*plural, unit] if unit else [], "") | NUMBER_MARKS
        changes |= {",": ""} if decimal == "." else {".": "", ",": "."}
        return reduce(lambda sql, pair: _call("REPLACE", sql, *pair), changes.items(), self.text())


class BooleanSQL(ScalarSQL):
    """Truth values, which may be text. They are tested by name, and need no `value`."""

    def test(self, condition: Range) -> Any:
        truths = [truth for truth in (False, True) if condition.low <= truth < condition.high]
        if not self.column.is_parsed:
            return _is_in(self.stored(), truths)
        words = [word for truth in truths for word in (str(truth).lower(), str(int(truth)))]
        return _is_in(exp.Lower(this=self.text()), words)


class DurationSQL(ScalarSQL):
    """Durations, as intervals."""

    def value(self) -> Any:
        if self.is_sqlite:
            _refuse(self.column, "holds durations, which SQLite stores in no fixed unit")
        return super().value()

    def literal(self, threshold: float) -> Any:
        size, unit = (1e6, "MICROSECOND") if threshold % 1 else (1, "SECOND")
        return exp.Interval(this=exp.convert(str(round(threshold * size))), unit=exp.var(unit))


class DateSQL(ScalarSQL):
    """Dates: in their own type, as ISO text, or as whole numbers such as 20220314."""

    column: DateColumn

    def holds_numbers(self) -> bool:
        return bool(self.column.date_format) and not self.column.is_parsed

    def value(self) -> Any:
        column, zone = self.column, self.column.zone
        lacks_zones = zone and (self.is_sqlite or self.is_generic)
        if column.is_parsed and not column.date_format and not lacks_zones:
            text = self.text()
            date = exp.cast(text, "TIMESTAMPTZ") if zone else _call("REPLACE", text, "T", " ")
            is_no_stray = self._is_no_stray(self.text(), "0123456789:.,TZUC +-")
            is_date = exp.and_(self.text().like("____-__-__%"), *is_no_stray)
            return exp.case().when(is_date, date)
        date = super().value()
        if not (self.is_sqlite and zone):
            return date
        # From "2021-03-04 05:06:07.5+01:00" to text that sorts as UTC does. DATETIME would round
        # the last instant of a day up, so the fraction of a second is taken off and put back.
        whole_seconds, rest = _call("SUBSTR", date, 1, 19), _call("SUBSTR", date, 20)
        offset = _call("LTRIM", rest, ".0123456789")
        return _concat(_call("DATETIME", _concat(whole_seconds, offset)), rest)

    def literal(self, threshold: float) -> Any:
        column = self.column
        if self.holds_numbers():
            # The first day that is not before the threshold, in the column's own digits.
            day_before = column.decode(np.ceil(threshold / DAY) * DAY - DAY)
            return exp.convert(int(day_before.strftime(column.date_format)) + 1)
        if self.is_sqlite and column.zone:
            return exp.convert(str(EPOCH + dt.timedelta(seconds=threshold)))
        date = column.decode(threshold)
        if column.zone:
            return self._typed(str(date), "TIMESTAMPTZ")
        if threshold % DAY == 0:
            text, sql_type = str(date).removesuffix(" 00:00:00"), "DATE"
        else:
            # As text, "10:30" would be less than "10:30:00".
            is_short = column.is_parsed and threshold % 60 == 0
            text, sql_type = date.isoformat(" ", "minutes" if is_short else "auto"), "TIMESTAMP"
        return exp.convert(text) if column.is_parsed else self._typed(text, sql_type)


class TimeSQL(ScalarSQL):
    """Times of day, a range of which may span midnight."""

    column: TimeColumn

    def literal(self, threshold: float) -> Any:
        return self._typed(self.column.decode(threshold).isoformat(), "TIME")

    def test(self, condition: Range) -> Any:
        start, end = condition.times_of_day(self.column.cut)
        tests = self.value() >= self.literal(start), self.value() < self.literal(end)
        return exp.and_(*tests) if start < end else exp.or_(*tests)


TRANSLATORS: dict[type[Column], type[ColumnSQL]] = {
    CategoryColumn: LevelSQL,
    OrderedColumn: LevelSQL,
    NumberColumn: NumberSQL,
    BooleanColumn: BooleanSQL,
    DurationColumn: DurationSQL,
    DateColumn: DateSQL,
    TimeColumn: TimeSQL,
}


# --- Small pieces of SQL ---


def _number(value: float) -> Any:
    """A literal that compares with any numeric column as a float64 would.

    Without an exponent, 0.7 is a decimal, which DuckDB rounds to the precision of a FLOAT column.
    """
    text = repr(float(value)).removesuffix(".0")
    is_exact_in_float32 = abs(value) < 2**20 and (4 * value) % 1 == 0
    return exp.Literal.number(text if is_exact_in_float32 or "e" in text else f"{text}e0")


def _is_in(value: Any, options: Sequence[Any]) -> Any:
    """`value IN (options)`, for any number of nodes, or of builtins to make literals of."""
    if len(options) == 1:
        return value.eq(options[0])
    return value.isin(*options) if options else exp.false()


def _call(function: str, *arguments: Any) -> Any:
    """A call that sqlglot writes as it is, in any dialect."""
    return exp.Anonymous(this=function, expressions=[exp.convert(each, True) for each in arguments])


def _concat(first: Any, second: Any) -> Any:
    return exp.DPipe(this=first, expression=second)


def _refuse(column: Column, reason: str) -> NoReturn:
    raise ValueError(
        f"to_sql cannot read the column {column.name!r} as the rules do: it {reason}. "
        "Convert it, in X and in the database, and fit again. Or make rules without it, as "
        "rules(model.predict(X), X.drop(columns=[...]))."
    )
