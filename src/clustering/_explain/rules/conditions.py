"""What a rule asks of a row. Each condition says whether it takes a gap, so none is left over."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from clustering._core.model import Record
from clustering._core.types import Bools, Floats, Ints
from clustering._tables.schema import DAY


@dataclass(frozen=True, eq=False)
class Range(Record, tag="range"):
    """low ≤ value < high."""

    column: int
    takes_gaps: bool
    low: float = -np.inf
    high: float = np.inf

    @property
    def has_values(self) -> bool:
        return self.low < self.high

    @property
    def has_all_values(self) -> bool:
        return (self.low, self.high) == (-np.inf, np.inf)

    def holds(self, values: Floats) -> Bools:
        # A gap fails every comparison.
        if self.takes_gaps:
            return ~((values < self.low) | (values >= self.high))
        return (values >= self.low) & (values < self.high)

    def opposite(self) -> "Range":
        """The other side of a range that has no lower end."""
        return Range(self.column, not self.takes_gaps, low=self.high)

    def __and__(self, other: "Range") -> "Range":
        low, high = max(self.low, other.low), min(self.high, other.high)
        return Range(self.column, self.takes_gaps and other.takes_gaps, low, high)


@dataclass(frozen=True, eq=False)
class Among(Record, tag="among"):
    """The level has one of these codes; or, if negated, any other, seen before or not."""

    column: int
    takes_gaps: bool
    codes: tuple[int, ...]
    is_negated: bool = False

    @property
    def has_values(self) -> bool:
        return self.is_negated or bool(self.codes)

    @property
    def has_all_values(self) -> bool:
        return self.is_negated and not self.codes

    def holds(self, values: Floats) -> Bools:
        is_inside = np.isin(values, self.codes) != self.is_negated
        return np.where(np.isnan(values), self.takes_gaps, is_inside)

    def opposite(self) -> "Among":
        return replace(self, takes_gaps=not self.takes_gaps, is_negated=not self.is_negated)

    def __and__(self, other: "Among") -> "Among":
        is_negated = self.is_negated and other.is_negated
        codes = np.union1d(self.codes, other.codes)
        meets_both = self.holds(codes) & other.holds(codes)
        listed = codes[meets_both != is_negated].astype(int).tolist()
        return Among(self.column, self.takes_gaps and other.takes_gaps, tuple(listed), is_negated)


Condition: TypeAlias = Range | Among


def on_the_clock(condition: Range, cut: float) -> tuple[float, float]:
    """The start and end of a range of times of day. If it spans midnight, the end is no later."""
    return max(condition.low, cut) % DAY, min(condition.high, cut + DAY) % DAY


@dataclass(frozen=True, eq=False)
class Rule(Record, tag="rule"):
    """A row that meets all the conditions, one to a column, gets the cluster at this position."""

    conditions: tuple[Condition, ...]
    cluster: int

    @classmethod
    def of(cls, path: list[Condition], cluster: int) -> "Rule":
        """The rule of a path through a tree, which may ask about a column many times."""
        merged: dict[int, Any] = {}
        for condition in path:
            earlier = merged.get(condition.column)
            merged[condition.column] = condition if earlier is None else earlier & condition
        return cls(tuple(merged.values()), cluster)

    def renumbered(self, places: Mapping[int, int]) -> "Rule":
        """The same rule, for a table that has each column in another place."""
        moved = (replace(each, column=places[each.column]) for each in self.conditions)
        return Rule(tuple(moved), self.cluster)


def find_rule(rules: Sequence[Rule], points: Floats) -> Ints:
    """For each row, the position of the one rule that it meets."""
    points = np.asfortranarray(points, float)  # In float32, a threshold would be rounded too.
    found = np.zeros(len(points), np.intp)
    for position, rule in enumerate(rules):
        meets = np.ones(len(points), bool)
        for condition in rule.conditions:
            meets &= condition.holds(points[:, condition.column])
        found[meets] = position
    return found
