"""The SQL that reads a raw column as `Column.encode` does, and the SQL of rules on top of it.

`column_sql` gives the translator of an encoded column. There is a class for each kind:

    ColumnSQL        encoded(), the column's float; and test(condition), for rules
      LevelSQL       categories, ordered or not
      DummySQL       the category behind some dummies
      ScalarSQL      NumberSQL, BooleanSQL, DurationSQL, DateSQL and TimeSQL

A missing value is NULL. Where a dialect cannot read a column exactly, its translator refuses.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any, ClassVar, NoReturn

import numpy as np

from clustering._core.types import Frozen
from clustering._explain.rule_tree import Condition, LevelSubset, Range, Rule, as_printed
from clustering._explain.sql_syntax import NUMERAL, SQL, Syntax, chain, commented, exp, syntax_of
from clustering._tables.cells import MAX_EXACT_INTEGER, as_level
from clustering._tables.columns import (
    OTHER_LEVEL,
    BooleanColumn,
    CategoryColumn,
    Column,
    DateColumn,
    DummyCategoryColumn,
    DurationColumn,
    NumberColumn,
    OrderedColumn,
    TagColumn,
    TimeColumn,
)
from clustering._tables.disclosure import TIMES, is_pseudonym
from clustering._tables.schema import Schema
from clustering._tables.text import CURRENCY, DAY, MAX_STRAY_WORDS, TRUTH_VALUES

# What a number may have around or between its digits, and what a cast wants in its place. The
# spaces are those that set off thousands: plain, no-break, thin, and narrow no-break.
NUMBER_MARKS = {"−": "-", "(": "-"} | dict.fromkeys(")'’ \xa0\u2009\u202f", "")
# For each decimal mark, the same for the separators.
SEPARATORS = {".": {",": ""}, ",": {".": "", ",": "."}}

# These replacements turn a tab, a no-break space or a run of up to four spaces into one space.
INNER_SPACES = [(spaces, " ") for spaces in ("\t", "\xa0", "  ", "  ")]
# A *stray* is a cell whose text `fit` could not parse. One with this many digits could be a
# phone number or an ID, so the SQL must not quote it.
MIN_PRIVATE_DIGITS = 7


def case_expression(rules: Sequence[Rule], labels: list[Any], schema: Schema, dialect: Any) -> str:
    """Return the SQL that gives each row of the raw table the label of its rule's cluster.

    No comparison with NULL is true, so a missing value meets no WHEN that tests its column. The
    order of `Tree.rules` makes use of that: wherever two rules part, the one that takes no missing
    values is first. Conditions that do take them need then not be written, as they hold for
    whatever is left.
    """
    sql, branches = syntax_of(dialect), []
    for rule in rules[:-1] or rules:  # A CASE needs at least one WHEN.
        written = [condition for condition in rule.conditions if not condition.takes_missing]
        tests = [column_sql(schema, each.column, sql).test(each) for each in written]
        is_met = chain(exp.And, tests or [sql("1 = 1")])
        branches.append((sql.on_one_line(is_met), labels[rule.cluster]))
    return sql.write(sql.case(branches, labels[rules[-1].cluster]))


def column_sql(schema: Schema, position: int, sql: Syntax, table: str | None = None) -> ColumnSQL:
    """Return the translator of an encoded column. `table` qualifies the names that it reads."""
    column = schema.column(position)
    lowered = [str(name).lower() for name in schema.names or ()]
    if lowered.count(str(column.name).lower()) > 1 and sql.name != "postgres":
        _refuse(column, "differs from another only in its name's case", "distinct by name")
    if isinstance(column, TagColumn):
        _refuse(schema.column(column.sources[0]), "holds lists", "a boolean column for each tag")
    return ColumnSQL.by_kind[type(column)](column, schema, sql, table)


class ColumnSQL(Frozen):
    """The translator of one encoded column into one dialect."""

    column: Any
    schema: Schema
    sql: Syntax
    table: str | None

    # The translator of each class of column. A subclass names those that it `reads`.
    by_kind: ClassVar[dict[type[Column], type[ColumnSQL]]] = {}

    def __init_subclass__(cls, reads: Sequence[type[Column]] = ()) -> None:
        cls.by_kind.update(dict.fromkeys(reads, cls))

    def encoded(self) -> SQL:
        """The cell's float: a number, a code or seconds. It is NULL for a missing value."""
        raise NotImplementedError

    def test(self, condition: Any) -> SQL:
        """True where the cell is observed and meets the condition; false or NULL elsewhere."""
        raise NotImplementedError

    def stored(self) -> SQL:
        """The cell as the database holds it."""
        return exp.column(self.sql.identifier(self.column.name), self.table)

    def text(self) -> SQL:
        """The cell's text, without the spaces around it."""
        return self.sql(self.sql.text, x=self.stored())

    def lowered(self, text: SQL = None) -> SQL:
        """That text, or another, in lower case, to compare character by character."""
        return self.sql(self.sql.exact_text, x=self.sql("LOWER(x)", x=text or self.text()))

    def replaced(self, text: SQL, changes: Iterable[tuple[str, str]]) -> SQL:
        """The text after each (old, new) in turn. `_replaced` does the same in Python."""
        for old, new in changes:
            text = self.sql("REPLACE(x, old, new)", x=text, old=old, new=new)
        return text


# --- Columns with levels ---


class LevelSQL(ColumnSQL, reads=[CategoryColumn, OrderedColumn]):
    """Categories, ordered or not. A cell has a level under any spelling that `fit` saw."""

    def encoded(self) -> SQL:
        """The code. If levels are withheld, those and unseen ones are all OTHER_LEVEL."""
        known = [code for code, level in enumerate(self.column.levels) if not is_pseudonym(level)]
        branches = [(spelling, code) for code in known for spelling in self._spellings(code)]
        if len(known) == len(self.column.levels):  # To the model, unseen is like missing.
            return self.sql.case(branches, of=self._key())
        if isinstance(self.column, OrderedColumn) or not known:
            raise ValueError(
                f"to_sql cannot read the column {self.column.name!r}: the model withholds levels "
                "that are rare or may identify people. If they may be shown, list the column in "
                "categorical_features and fit again. Otherwise merge those levels, or drop it."
            )
        other = self.sql.case([(self._is_observed(), OTHER_LEVEL)])
        return self.sql.case(branches, other, of=self._key())

    def test(self, condition: Condition) -> SQL:
        is_negated = isinstance(condition, LevelSubset) and condition.is_negated
        meets = condition.holds(np.arange(len(self.column.levels), dtype=float))
        listed = [x for code in np.flatnonzero(meets != is_negated) for x in self._spellings(code)]
        is_in = self.sql.is_in(self._key(), listed)
        return chain(exp.And, [exp.not_(is_in), self._is_observed()]) if is_negated else is_in

    def _holds_floats(self) -> bool:
        """Whether the levels compare as numbers. Others compare as text, whatever their type."""
        # The pseudonym of a number is bytes.
        named = [level for level in self.column.levels if not isinstance(level, bytes)]
        return all(type(x) in (int, float) and abs(x) <= MAX_EXACT_INTEGER for x in named)

    def _ignores_case(self) -> bool:
        """Databases write a boolean as true or as True."""
        return self.column.ignores_case or all(type(x) is bool for x in self.column.levels)

    def _key(self) -> SQL:
        """The cell, in the form that is compared with `_spellings`."""
        if self._holds_floats():
            return self.sql(self.sql.number, x=self.stored())
        types = set(map(type, self.column.levels))
        if float in types or {int, str} <= types:  # The level 2 may be stored as "2" or as "2.0".
            _refuse(self.column, "mixes numbers with values of other types", "text")
        if not self._ignores_case():
            return self.sql(self.sql.exact_text, x=self.text())
        has_spaces = any(re.search(r"\S\s", str(level)) for level in self.column.levels)
        return self.replaced(self.lowered(), INNER_SPACES if has_spaces else ())

    def _spellings(self, code: int | np.integer[Any]) -> list[SQL]:
        """All that `_key` may be for one level."""
        level = self.column.levels[code]
        if self._holds_floats():
            return sorted({level, as_printed(level)})
        texts = [str(level), *(text for text, j in self.column.spellings.items() if j == code)]
        if type(level) is bool:
            texts.append(str(int(level)))
        if not self._ignores_case():
            return texts
        # Databases differ on the case of letters beyond ASCII, which SQLite leaves as they are. So
        # the database lowers such text on both sides, and is given each usual way to write it.
        cases = str, str.lower, str.upper, str.title, str.capitalize
        variants = sorted({case(_replaced(text, INNER_SPACES)) for text in texts for case in cases})
        plain = sorted({each.lower() for each in variants if each.isascii()})
        return [*plain, *(self.sql("LOWER(x)", x=each) for each in variants if not each.isascii())]

    def _is_observed(self) -> SQL:
        if self._holds_floats():
            return self.sql("x IS NOT NULL", x=self._key())
        words = {word.casefold() for word in ("", *self.schema.na_values, *self.column.na_values)}
        words -= {str(level).casefold() for level in self.column.levels}
        named = sorted(word for word in words if not is_pseudonym(word))
        return exp.not_(self.sql.is_in(self.lowered(), named))


class DummySQL(ColumnSQL, reads=[DummyCategoryColumn]):
    """The category behind some dummies. Only a model reads it, as rules test the dummies."""

    def encoded(self) -> SQL:
        sql, sources = self.sql, self.column.sources
        dummies = [column_sql(self.schema, j, sql, self.table).encoded() for j in sources]
        branches = [(sql("x = 1", x=dummy), code) for code, dummy in enumerate(dummies)]
        if len(self.column.levels) > len(dummies):
            are_observed = chain(exp.And, (sql("x IS NOT NULL", x=dummy) for dummy in dummies))
            branches.append((are_observed, len(dummies)))
        return sql.case(branches)


# --- Numbers, booleans and times ---


class ScalarSQL(ColumnSQL):
    """A column whose values lie on a scale, so that a condition on it is a range."""

    def test(self, condition: Range) -> SQL:
        return self._in_range(self.encoded(), condition, self._as_number)

    def _in_range(self, value: SQL, condition: Range, literal: Callable[[float], SQL]) -> SQL:
        """low ≤ value < high, where `literal` writes one of the column's floats in that form."""
        ends = ("x >= y", condition.low), ("x < y", condition.high)
        tests = [self.sql(test, x=value, y=literal(end)) for test, end in ends if np.isfinite(end)]
        return chain(exp.And, tests or [self.sql("x IS NOT NULL", x=value)])

    def _as_number(self, threshold: float) -> SQL:
        """The threshold as it is. A comment says which time a number of seconds stands for."""
        number = self.sql.node(as_level(threshold))
        is_time = isinstance(self.column, TIMES)
        return commented(number, str(self.column.decode(threshold))) if is_time else number

    def _without_codes(self, number: SQL) -> SQL:
        """NULL for the numbers that mean a missing value."""
        codes = self.column.missing_codes
        rounded = np.array(codes, np.float32).tolist()  # The database may hold 4-byte floats.
        for code in sorted({*codes, *rounded}):
            number = self.sql("NULLIF(x, code)", x=number, code=as_level(code))
        return number

    def _could_cast(self, text: str) -> bool:
        """Whether the SQL might take this text for a value. No other stray is quoted."""
        return bool(re.match(r"\s*....-..-..", text))

    def _without_strays(self, value: SQL) -> SQL:
        """NULL for the text that `fit` could not parse but a cast might, as "1,5" among "2,250"."""
        strays = self.column.na_values
        # The schema keeps only a few, and none for a column that the model does not use.
        if len(strays) >= MAX_STRAY_WORDS or self.column.ignores_strays:
            _refuse(self.column, "is text in several notations", f"a {self.column.kind}")
        named = [x.lower() for x in strays if not is_pseudonym(x) and self._could_cast(x)]
        is_stray = self.sql.is_in(self.lowered(), sorted(named))
        return self.sql.case([(exp.not_(is_stray), value)]) if named else value


class NumberSQL(ScalarSQL, reads=[NumberColumn]):
    """Numbers, which may be text such as "$41,250". Text that is not a number gives NULL."""

    def encoded(self) -> SQL:
        # A schema of nothing but numbers does not say which of them were booleans.
        lenient = None if self.schema.is_mixed else self.sql.number_or_boolean
        number = self.sql(lenient or self.sql.number, x=self.stored())
        return self._without_codes(self._parsed(number) if self.column.is_parsed else number)

    def _parsed(self, number: SQL) -> SQL:
        """What was text in X may be a `number` in the database, where 1.250 has no thousands."""
        parsed = self._without_strays(self.sql(self.sql.parsed_number, x=self._digits()))
        if self.sql.is_number:
            return self.sql.case([(self.sql(self.sql.is_number, x=self.stored()), number)], parsed)
        if self.column.decimal == ",":
            _refuse(self.column, "has a decimal comma, so 1.250 is ambiguous here", "a number")
        return parsed

    def _could_cast(self, text: str) -> bool:
        digits = _replaced(text.strip(), (self._marks() | SEPARATORS[self.column.decimal]).items())
        is_numeral = bool(re.match(NUMERAL, digits))
        if is_numeral and len(re.findall(r"\d", digits)) >= MIN_PRIVATE_DIGITS:
            _refuse(self.column, "has long numbers in another notation", "a number")
        return is_numeral

    def _digits(self) -> SQL:
        """The text without its unit and its thousands separators, and with a decimal point."""
        bare = self.replaced(self.text(), self._marks().items())
        digits = self.replaced(bare, SEPARATORS[self.column.decimal].items())
        if self.column.decimal == ".":
            return digits
        # A number that stood among the text is stored as "41.25", where the point is decimal.
        is_text = self.sql("x LIKE comma OR x LIKE grouped", x=bare, comma="%,%", grouped="%.___")
        return self.sql.case([(is_text, digits)], bare)

    def _marks(self) -> dict[str, str]:
        """The unit and the `NUMBER_MARKS`, with what takes the place of each."""
        unit = self.column.unit
        if re.match(CURRENCY, unit) and not re.fullmatch(CURRENCY, unit):
            _refuse(self.column, f"is text, with {unit!r} on both sides of its numbers", "a number")
        plural = [f"{unit}s"] if unit[-1:].isalpha() else []
        return dict.fromkeys([*plural, unit] if unit else [], "") | NUMBER_MARKS


class BooleanSQL(ScalarSQL, reads=[BooleanColumn]):
    """Truth values, which may be text."""

    def encoded(self) -> SQL:
        if self.column.is_parsed:
            return self.sql.case(TRUTH_VALUES.items(), of=self.lowered())
        by_value = "CASE WHEN x = TRUE THEN 1 WHEN x = FALSE THEN 0 END"
        return self.sql(self.sql.number_or_boolean or by_value, x=self.stored())


class DurationSQL(ScalarSQL, reads=[DurationColumn]):
    """Durations, as intervals."""

    def encoded(self) -> SQL:
        if not self.sql.duration:
            _refuse(self.column, "holds durations, which this dialect cannot read", "a number")
        return self.sql(self.sql.duration, x=self.stored())


class DateSQL(ScalarSQL, reads=[DateColumn]):
    """Dates: in their own type, as ISO text, or for rules as whole numbers such as 20220314."""

    def encoded(self) -> SQL:
        if not self.sql.date:
            raise ValueError(
                f"to_sql cannot read the dates of the column {self.column.name!r} in this dialect. "
                "Pass one that has dates, such as dialect='sqlite', or make the column a number."
            )
        template = self.sql.zoned_date if self.column.zone else None
        if template == "":
            _refuse(self.column, "has a time zone, which the database drops", "a date without one")
        return self.sql(template or self.sql.date, x=self._date())

    def test(self, condition: Range) -> SQL:
        if self.column.date_format and not self.column.is_parsed:
            number = self._without_codes(self.sql(self.sql.number, x=self.stored()))
            return self._in_range(number, condition, self._as_digits)
        if self.sql.date or self.column.zone:
            return super().test(condition)
        # A dialect that cannot compute seconds can still compare dates without a time zone.
        return self._in_range(self._date(), condition, self._as_date)

    def _as_digits(self, threshold: float) -> SQL:
        """The first day that is not before the threshold, in the column's own digits."""
        day_before = self.column.decode(np.ceil(threshold / DAY) * DAY - DAY)
        return int(day_before.strftime(self.column.date_format)) + 1

    def _as_date(self, threshold: float) -> SQL:
        """ISO text sorts as dates do, if it is no longer than it must be: "10:30" < "10:30:00"."""
        text = str(self.column.decode(threshold)).removesuffix(" 00:00:00")
        if self.column.is_parsed:
            return text.removesuffix(":00") if threshold % 60 == 0 else text
        return self.sql("CAST(x AS TIMESTAMP)", x=text) if self.sql.name else text

    def _date(self) -> SQL:
        """The cell as a date or as ISO text. Any other text is NULL, and so reaches no cast."""
        if self.column.date_format:
            _refuse(self.column, f"is written as {self.column.date_format}, not as ISO", "a date")
        if not self.column.is_parsed:
            return self.stored()
        if self.column.zone and self.sql.name == "sqlite":
            _refuse(self.column, "is text with zones, not all of which SQLite knows", "a date")
        text = self.replaced(self.text(), [("T", " ")])
        start = self.sql("SUBSTRING(x, 1, 16)", x=text)  # As far as the minutes, it has no letter.
        is_date = (  # Python has no year 0 and no hour 24, which some databases take.
            "SUBSTRING(x, 1, 10) LIKE '____-__-__' AND lowered = UPPER(x)"
            " AND SUBSTRING(x, 1, 4) <> '0000' AND SUBSTRING(x, 12, 2) <> '24'"
        )
        date = self.sql.case([(self.sql(is_date, x=start, lowered=self.lowered(start)), text)])
        return self._without_strays(date)


class TimeSQL(ScalarSQL, reads=[TimeColumn]):
    """Times of day, whose text is HH:MM:SS in every database."""

    def encoded(self) -> SQL:
        if self.column.is_parsed or self.column.date_format:
            _refuse(self.column, "holds times of day as text or as digits", "a time")
        part = "CAST(SUBSTRING(CAST(x AS TEXT), i, n) AS DOUBLE)"
        h, m, s = (self.sql(part, x=self.stored(), i=i, n=n) for i, n in [(1, 2), (4, 2), (7, 12)])
        seconds = self.sql("3600 * h + 60 * m + s", h=h, m=m, s=s)
        next_day = "x + CASE WHEN x < cut THEN shift ELSE 0 END"
        return self.sql(next_day, x=seconds, cut=self.column.cut, shift=DAY)


def _replaced(text: str, changes: Iterable[tuple[str, str]]) -> str:
    return reduce(lambda text, change: text.replace(*change), changes, text)


def _refuse(column: Column, cause: str, cure: str) -> NoReturn:
    raise ValueError(
        f"to_sql cannot read the column {column.name!r} as predict does: it {cause}. "
        f"Make it {cure}, both in X and in the database, and fit again; or leave it out of X."
    )
