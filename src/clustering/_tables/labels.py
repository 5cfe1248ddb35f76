"""A column as its distinct values, so that each is looked at only once."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from clustering._core.types import Floats, Index, Ints
from clustering._tables.schema import Level

# Past this, a float no longer stands for one whole number.
MAX_EXACT_INTEGER = 2**53


def as_level(value: Any) -> Level:
    """A value as a builtin. Outer spaces, and the ".0" of a whole number, are no part of it."""
    if isinstance(value, str):
        return value.strip() if type(value) is str else str(value).strip()
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if isinstance(value, Decimal):
        value = int(value) if value.is_finite() and value == int(value) else float(value)
    if isinstance(value, float) and value.is_integer() and abs(value) <= MAX_EXACT_INTEGER:
        return int(value)
    if type(value) in (bool, int, float):
        return value
    return str(value).strip()


@dataclass(frozen=True)
class Labels:
    """Values, and each row's place among them. The place -1 is a gap, and so is empty text."""

    # Levels; or for a column of lists, tuples of levels.
    values: list[Any]
    places: Ints

    @classmethod
    def of_series(cls, series: nw.Series[Any]) -> "Labels":
        """From text or categories, which their own library tells apart."""
        if series.implementation.is_pandas():
            places, distinct = series.to_native().factorize()
            return cls(list(map(as_level, distinct.tolist())), places)
        values = series.drop_nulls().unique().to_list()
        places = np.full(len(series), -1)
        if values:
            found = series.replace_strict(values, range(len(values)), default=-1)
            places[:] = found.fill_null(-1).to_numpy()
        return cls(list(map(as_level, values)), places)

    @classmethod
    def of_objects(cls, objects: Iterable[Any], tidy: Callable[[Any], Any] = as_level) -> "Labels":
        """From Python objects, with None for a gap."""
        place_of: dict[Any, int] = {}
        places = [
            -1 if value is None else place_of.setdefault(tidy(value), len(place_of))
            for value in objects
        ]
        return cls(list(place_of), np.array(places, np.intp))

    @classmethod
    def of_numbers(cls, numbers: Floats, tidy: Callable[[Any], Any] = as_level) -> "Labels":
        """From floats, with NaN for a gap."""
        is_known = ~np.isnan(numbers)
        places = np.full(len(numbers), -1)
        values, places[is_known] = np.unique(numbers[is_known], return_inverse=True)
        return cls(list(map(tidy, values.tolist())), places)

    @classmethod
    def stacked(cls, parts: Sequence["Labels"]) -> "Labels":
        """The rows of several parts, one after the other."""
        values: list[Any] = []
        places = [np.empty(0, np.intp)]
        for part in parts:
            places.append(np.where(part.places < 0, -1, part.places + len(values)))
            values += part.values
        return cls(values, np.concatenate(places))

    def take(self, rows: Index) -> "Labels":
        """Some rows, with no more values than they have."""
        used, places = np.unique(self.places[rows], return_inverse=True)
        return Labels(["" if place < 0 else self.values[place] for place in used.tolist()], places)

    def at(self, row: int) -> Any:
        """The value of one row; None for a gap."""
        place = self.places[row]
        return None if place < 0 or self.values[place] == "" else self.values[place]

    def counts(self) -> Counter[Any]:
        """The number of rows that have each value."""
        frequencies = np.bincount(self.places[self.places >= 0], minlength=len(self.values))
        counts: Counter[Any] = Counter()
        for value, frequency in zip(self.values, frequencies.tolist(), strict=True):
            counts[value] += frequency
        del counts[""]
        return +counts  # Without the values that no row has.

    def mapped(self, to_float: Callable[[Any], float]) -> Floats:
        """A float for each row: NaN for a gap, and otherwise `to_float` of its value."""
        floats = [np.nan if value == "" else to_float(value) for value in self.values]
        return np.array([*floats, np.nan], float)[self.places]
