"""What each column of a table is, as `fit` found it."""

import datetime as dt
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from clustering._core.model import Record
from clustering._core.types import Ints

Level: TypeAlias = str | int | float | bool


class Kind:
    """The kinds of column, and the float that stands for a value. A gap is always NaN."""

    NUMBER = "number"
    BOOLEAN = "boolean"  # 0 or 1
    DATE = "date"  # seconds since 1970, in UTC
    TIME = "time"  # seconds since midnight
    DURATION = "duration"  # seconds
    ORDERED = "ordered"  # the level's rank
    CATEGORY = "category"  # the level's code, or OTHER_LEVEL
    SET_ASIDE = "set aside"  # NaN


# The code of a level that was rare or absent at `fit`. Like a gap, it tells an algorithm nothing.
OTHER_LEVEL = -1
EPOCH = dt.datetime(1970, 1, 1)


@dataclass(frozen=True, eq=False)
class Column(Record, tag="column"):
    """One column. The levels of a category are in order of falling frequency."""

    kind: str = Kind.NUMBER
    levels: tuple[Level, ...] = ()
    name: Any = None

    def value(self, number: float) -> Any:
        """The caller's form of one of this column's floats; None for a gap or a rare level."""
        if np.isnan(number):
            return None
        match self.kind:
            case Kind.BOOLEAN:
                return bool(round(number))
            case Kind.DATE:
                return _date(float(number))
            case Kind.TIME:
                return (EPOCH + dt.timedelta(seconds=float(number))).time()
            case Kind.DURATION:
                return dt.timedelta(seconds=float(number))
            case Kind.ORDERED | Kind.CATEGORY:
                return None if number == OTHER_LEVEL else self.levels[round(number)]
        return float(number)


def _date(seconds: float) -> dt.datetime | np.datetime64:
    try:
        return EPOCH + dt.timedelta(seconds=seconds)
    except OverflowError:  # Python's years end at 9999, and `datetime.max` rounds to beyond.
        return np.datetime64(round(seconds), "s")


@dataclass(frozen=True, eq=False)
class Schema(Record, tag="schema"):
    """Each column's name and kind. Every later table is read through it."""

    n_columns: int
    names: tuple[Level, ...] | None = None
    # Whether gaps, and columns that are not numbers, are allowed.
    is_mixed: bool = False
    # The columns that are not plain numbers, by position. A wide table has few, or none.
    special: dict[int, Column] = field(default_factory=dict)

    def column(self, position: int) -> Column:
        """The column at a position. Without names, columns are called "x0", "x1", ..."""
        name = f"x{position}" if self.names is None else self.names[position]
        return replace(self.special.get(position, Column()), name=name)

    def positions(self, *kinds: str) -> Ints:
        """The columns that are of any of these kinds."""
        is_wanted = np.full(self.n_columns, Kind.NUMBER in kinds)
        for position, column in self.special.items():
            is_wanted[position] = column.kind in kinds
        return np.flatnonzero(is_wanted)

    @property
    def n_levels(self) -> Ints:
        """The number of levels of each category, and 0 for every other column."""
        counts = np.zeros(self.n_columns, np.intp)
        for position in self.positions(Kind.CATEGORY).tolist():
            counts[position] = len(self.special[position].levels)
        return counts
