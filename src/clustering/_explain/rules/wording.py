"""Conditions as a person writes them: `14 <= tenure < 36`, `plan in (basic, trial)`."""

import datetime as dt
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from clustering._explain.formats import DURATION_UNITS
from clustering._explain.rules.conditions import Among, Condition, Range, Rule, on_the_clock
from clustering._explain.rules.habits import Habits
from clustering._printing.numbers import GROUPED_FROM
from clustering._tables.schema import Column, Kind, Schema


def phrases_of(
    rule: Rule, schema: Schema, habits: Mapping[int, Habits], max_levels: int | None
) -> list[str]:
    """A rule's conditions in words, to be joined by "and"."""
    phrases = []
    for condition in rule.conditions:
        name = str(schema.column(schema.sources(condition.column)[0]).name)
        options = _options(name, condition, habits[condition.column], max_levels)
        needs_brackets = len(options) > 1 and len(rule.conditions) > 1
        phrases.append(f"({' or '.join(options)})" if needs_brackets else " or ".join(options))
    return phrases


def _options(name: str, condition: Condition, habits: Habits, max_levels: int | None) -> list[str]:
    """The ways to meet a condition. Where the column had gaps, those are never left unsaid."""
    if not condition.has_values:
        return [f"{name} is missing"]
    if condition.has_all_values:
        return [f"{name} is anything" if condition.takes_gaps else f"{name} is not missing"]
    if habits.column.levels:
        options = _among(name, condition, habits.column, max_levels)
    else:
        assert isinstance(condition, Range)
        options = [_range(name, condition, habits)]
    if condition.takes_gaps and habits.has_gaps:
        options.append("missing")
    return options


def written(number: float, column: Column) -> str:
    """One of a column's floats in the column's form, with every digit that it has."""
    value = column.value(number)
    if column.kind == Kind.DURATION:
        unit = next((name for name, size in DURATION_UNITS.items() if number % size == 0), "s")
        return f"{_number(number / DURATION_UNITS[unit])} {unit}"
    if isinstance(value, dt.datetime):
        clock = "" if value.time() == dt.time() else _clock(value.time())
        return f"{value.date()} {clock}".rstrip()
    if isinstance(value, dt.time):
        return _clock(value)
    if column.kind == Kind.NUMBER:
        return _number(number)
    return "a rare level" if value is None else str(value)


def _among(name: str, condition: Condition, column: Column, max_levels: int | None) -> list[str]:
    """The levels that meet a condition; or if it takes new ones, perhaps those that do not."""
    levels = np.array(column.levels, object)
    meets = condition.holds(np.arange(len(levels), dtype=float))
    takes_new = isinstance(condition, Among) and condition.is_negated
    if takes_new and not 0 < meets.sum() < (~meets).sum():
        return [_listed(name, levels[~meets], True, max_levels)]
    return [_listed(name, levels[meets], False, max_levels), *["a new level"] * takes_new]


def _listed(name: str, levels: Iterable[Any], is_negated: bool, max_levels: int | None) -> str:
    # In quotes, a level with a comma or a bracket cannot be taken for a part of the rule.
    texts = [repr(text) if set(text) & set(",()") else text for text in map(str, levels)]
    if len(texts) == 1:
        return f"{name} {'!=' if is_negated else '='} {texts[0]}"
    if max_levels and len(texts) > max_levels + 1:
        texts[max_levels:] = [f"and {len(texts) - max_levels} more"]
    return f"{name} {'not in' if is_negated else 'in'} ({', '.join(texts)})"


def _range(name: str, condition: Range, habits: Habits) -> str:
    column, low, high = habits.column, condition.low, condition.high
    if column.tag is not None:
        return f"{name} {'has' if low > 0 else 'lacks'} {column.tag}"
    if habits.is_flag:
        return f"{name} = {written(float(low > 0), column)}"
    if column.kind == Kind.TIME:
        low, high = on_the_clock(condition, column.cut)
        return f"{name} from {written(low, column)} until {written(high, column)}"
    if low == -np.inf:
        return f"{name} < {written(high, column)}"
    if high == np.inf:
        return f"{name} >= {written(low, column)}"
    return f"{written(low, column)} <= {name} < {written(high, column)}"


def _number(value: float) -> str:
    if value.is_integer() and abs(value) < 1e15:
        return f"{value:,.0f}" if abs(value) >= GROUPED_FROM else f"{value + 0:.0f}"
    is_float32 = abs(value) < 1e15 and float(np.float32(value)) == value
    return str(np.float32(value) if is_float32 else value)


def _clock(time: dt.time) -> str:
    return time.isoformat("auto" if time.second or time.microsecond else "minutes")
