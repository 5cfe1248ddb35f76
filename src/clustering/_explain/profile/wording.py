"""Findings in words, for the printed profile, its plot and the report."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from clustering._explain.formats import in_form
from clustering._explain.profile.findings import Findings
from clustering._explain.profile.ranges import HIGH, LOW
from clustering._explain.profile.traits import AT_LEAST_LEVEL, IS_LEVEL, IS_MISSING, VALUE
from clustering._printing.numbers import digits_to_tell_apart, percent
from clustering._printing.text import shortened
from clustering._tables.schema import OTHER_LEVEL, Column

MAX_LEVEL_LENGTH = 30
RARE_LEVELS = "(rare levels)"


def level_of(column: Column, code: float) -> Any:
    """The level that a code stands for."""
    return RARE_LEVELS if code == OTHER_LEVEL else column.value(code)


def title_of(name: Any, column: Column, question: int, code: int) -> str:
    """A trait in words, such as "age", "plan = gold" or "income is missing"."""
    if question == IS_MISSING:
        return f"{name} is missing"
    if question in (IS_LEVEL, AT_LEAST_LEVEL):
        sign = "=" if question == IS_LEVEL else ">="
        return f"{name} {sign} {shortened(str(level_of(column, code)), MAX_LEVEL_LENGTH)}"
    return str(name)


def title(findings: Findings, trait: int) -> str:
    """`title_of` one of the findings' traits."""
    traits = findings.traits
    position = traits.column[trait]
    column = findings.column(position)
    return title_of(findings.names[position], column, traits.question[trait], traits.level[trait])


def worded(findings: Findings, trait: int, values: Sequence[float]) -> list[str]:
    """Values of a trait as text, with the digits to tell the least from the greatest."""
    traits = findings.traits
    if traits.question[trait] != VALUE:
        return [percent(value) for value in values]
    column = findings.column(traits.column[trait])
    least, greatest = np.fmin.reduce(values), np.fmax.reduce(values)
    other = greatest if greatest > least else traits.overall[trait]
    digits = digits_to_tell_apart(least, other)
    return [in_form(value, column, traits.spread[trait], digits) for value in values]


def span(findings: Findings, trait: int, low: float, high: float) -> str:
    """From one value of a trait to another, as in "3 to 5"; empty if they are not known."""
    start, end = worded(findings, trait, [low, high])
    return start if start == end else f"{start} to {end}"


def typical_range(findings: Findings, cluster: int, trait: int) -> str:
    """Where most of a cluster's values lie; empty for a share."""
    if findings.traits.question[trait] != VALUE:
        return ""
    own = findings.ranges.of_clusters[:, cluster, findings.traits.column[trait]]
    return span(findings, trait, own[LOW], own[HIGH])


def is_narrow(findings: Findings, cluster: int, trait: int) -> bool:
    """Whether a cluster stands out more by a number's range than by its mean."""
    return bool(findings.narrowness[cluster, trait] > abs(findings.traits.effects[cluster, trait]))
