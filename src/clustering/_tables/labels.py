"""A column whose values are names of things, in whatever form it arrived."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from clustering._core.types import Floats, Ints
from clustering._tables.schema import OTHER_LEVEL, Level

# A column is counted by at most this many of its most frequent values.
MAX_COUNTED = 1_024
# Past this, a float no longer stands for one whole number.
MAX_EXACT_INTEGER = 2**53


def as_level(value: Any) -> Level:
    """A value as a builtin. Outer spaces, and the ".0" of a whole number, are no part of it."""
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if isinstance(value, Decimal):
        value = float(value)
    if isinstance(value, float) and value.is_integer() and abs(value) <= MAX_EXACT_INTEGER:
        return int(value)
    if type(value) in (bool, int, float):
        return value
    return str(value).strip()


@dataclass(frozen=True)
class Counts:
    """How often the most frequent levels occur. Counts of two parts of a column can be added."""

    of_level: Counter[Level]
    # The rows that have a value.
    n_known: int
    # The levels that were too rare to count. One that is rare in two parts is here twice.
    n_rare: int

    def __add__(self, other: "Counts") -> "Counts":
        both = self.of_level + other.of_level
        kept = Counter(dict(both.most_common(MAX_COUNTED)))
        n_rare = self.n_rare + other.n_rare + len(both) - len(kept)
        return Counts(kept, self.n_known + other.n_known, n_rare)

    @property
    def n_distinct(self) -> int:
        return len(self.of_level) + self.n_rare


class Labels(ABC):
    """The values of one column. Text of nothing but spaces is a gap."""

    @abstractmethod
    def _frequencies(self) -> tuple[Callable[[Ints], list[Any]], Ints]:
        """A way to fetch some of the distinct values by position, and the frequency of each."""

    @abstractmethod
    def examples(self, count: int) -> list[Level]:
        """The values of about `count` evenly spaced rows that have one."""

    @abstractmethod
    def mapped(self, to_float: Callable[[Level], float]) -> Floats:
        """A float for each row: NaN for a gap, and otherwise `to_float` of its level."""

    def counts(self) -> Counts:
        """Count the frequent levels. Rare ones never become Python objects, which is costly."""
        fetch, frequencies = self._frequencies()
        too_rare = 0
        if len(frequencies) > MAX_COUNTED:
            too_rare = np.partition(frequencies, -MAX_COUNTED - 1)[-MAX_COUNTED - 1]
        frequent = np.flatnonzero(frequencies > too_rare)
        of_level: Counter[Level] = Counter()
        for value, frequency in zip(fetch(frequent), frequencies[frequent].tolist(), strict=True):
            of_level[as_level(value)] += frequency
        n_blank = of_level.pop("", 0)
        n_rare = int(np.count_nonzero(frequencies)) - len(frequent)
        return Counts(of_level, int(frequencies.sum()) - n_blank, n_rare)


def _floats(values: list[Any], to_float: Callable[[Level], float]) -> Floats:
    levels = map(as_level, values)
    return np.array([np.nan if level == "" else to_float(level) for level in levels], float)


@dataclass(frozen=True)
class SeriesLabels(Labels):
    """Text or categories that stay in their frame, whose library counts and maps them."""

    series: nw.Series[Any]

    def _frequencies(self) -> tuple[Callable[[Ints], list[Any]], Ints]:
        table = self.series.drop_nulls().alias("value").value_counts(name="frequency")
        frequencies = table["frequency"].to_numpy().astype(np.intp)
        return lambda positions: table["value"][positions].to_list(), frequencies

    def examples(self, count: int) -> list[Level]:
        known = self.series.drop_nulls()
        spaced = known.gather_every(1 + len(known) // count)
        return [as_level(value) for value in spaced.to_list()]

    def mapped(self, to_float: Callable[[Level], float]) -> Floats:
        values = self.series.drop_nulls().unique().to_list()
        floats = _floats(values, to_float)
        named = np.flatnonzero(floats != OTHER_LEVEL)
        result = np.full(len(self.series), float(OTHER_LEVEL))
        if len(named):
            old = [values[i] for i in named]
            places = self.series.replace_strict(old, named.tolist(), default=-1)
            # The place -1, of a value that is not named, finds the last entry.
            result = np.append(floats, OTHER_LEVEL)[places.to_numpy().astype(np.intp)]
        result[self.series.is_null().to_numpy()] = np.nan
        return result


@dataclass(frozen=True)
class CodedLabels(Labels):
    """Distinct values, and each row's place among them: -1 for a gap."""

    values: list[Any]
    places: Ints

    @classmethod
    def of_objects(cls, objects: list[Any]) -> "CodedLabels":
        """From Python objects, with None for a gap."""
        place_of: dict[Level, int] = {}
        places = [
            -1 if value is None else place_of.setdefault(as_level(value), len(place_of))
            for value in objects
        ]
        return cls(list(place_of), np.array(places, np.intp))

    @classmethod
    def of_numbers(cls, numbers: Floats) -> "CodedLabels":
        """From floats, with NaN for a gap."""
        is_known = ~np.isnan(numbers)
        places = np.full(len(numbers), -1)
        values, places[is_known] = np.unique(numbers[is_known], return_inverse=True)
        return cls(values.tolist(), places)

    def _frequencies(self) -> tuple[Callable[[Ints], list[Any]], Ints]:
        frequencies = np.bincount(self.places[self.places >= 0], minlength=len(self.values))
        return lambda positions: [self.values[i] for i in positions], frequencies

    def examples(self, count: int) -> list[Level]:
        known = self.places[self.places >= 0]
        return [as_level(self.values[i]) for i in known[:: 1 + len(known) // count]]

    def mapped(self, to_float: Callable[[Level], float]) -> Floats:
        return np.append(_floats(self.values, to_float), np.nan)[self.places]
