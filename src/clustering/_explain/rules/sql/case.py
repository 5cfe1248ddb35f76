"""Rules as one CASE expression.

No comparison with NULL is true, so a gap never meets a WHEN that asks about its column. The rules
come in an order that makes use of that: wherever two of them part, the one that takes no gaps is
first. Conditions that take gaps need then not be written, as they hold for whatever is left.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sqlglot import exp
from sqlglot.dialects.dialect import Dialect, Dialects

from clustering._explain.rules.conditions import Among, Condition, Range, Rule, on_the_clock
from clustering._explain.rules.sql.cells import LARGEST, RawColumn, number
from clustering._explain.rules.sql.levels import has_level, has_other_level, is_among
from clustering._tables.schema import Kind, Schema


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
