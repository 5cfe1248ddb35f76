"""A table's cells as they arrived, whatever held them, before any schema is applied."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from clustering._core.types import Floats, Ints
from clustering._tables.labels import MAX_EXACT_INTEGER, Labels, as_level
from clustering._tables.schema import Kind, Level

# Besides the kinds of a schema, a column may arrive as one of these.
TEXT = "text"
LISTS = "lists"
EMPTY = "empty"
NESTED = "nested or complex"
# A column of nothing but gaps arrives as one of these.
BLANK_KINDS = (Kind.NUMBER, EMPTY)


class Arrival(NamedTuple):
    """How a column arrived."""

    kind: str = Kind.NUMBER
    # Its values, unless they are floats. A series is not looked into until that is needed.
    content: Labels | nw.Series[Any] | None = None
    # The levels of an ordered category, from the lowest.
    order: tuple[Level, ...] = ()
    zone: str = ""


@dataclass(frozen=True)
class Cells:
    """A table in memory, or one partition of a table."""

    # (rows, columns), with NaN for a gap. A column that has `content` is all NaN.
    values: Floats
    # The columns that are not plain numbers.
    arrivals: dict[int, Arrival] = field(default_factory=dict)
    # Whether `values` is our own copy. Otherwise it may be the caller's memory.
    is_copy: bool = False
    # The frame or array that `values` was made from, which still has every digit of an integer.
    origin: Any = None

    def arrival(self, position: int) -> Arrival:
        return self.arrivals.get(position, Arrival())

    def kind(self, position: int) -> str:
        return self.arrival(position).kind

    def labels(self, position: int) -> Labels:
        """A column as labels, even if it arrived as numbers."""
        arrival = self.arrival(position)
        if isinstance(arrival.content, Labels):
            return arrival.content
        if arrival.content is not None:
            labels = Labels.of_series(arrival.content)
            self.arrivals[position] = arrival._replace(content=labels)  # A fit asks twice.
            return labels
        numbers = self.values[:, position]
        if self.has_lost_digits(position):
            column = self.origin[:, position]
            exact = column.tolist() if isinstance(column, np.ndarray) else column.to_list()
            pairs = zip(exact, np.isnan(numbers).tolist(), strict=True)
            return Labels.of_objects(None if is_gap else value for value, is_gap in pairs)
        return Labels.of_numbers(numbers, bool if arrival.kind == Kind.BOOLEAN else as_level)

    def has_lost_digits(self, position: int) -> bool:
        """Whether a column arrived as integers, too long for a float to tell apart."""
        if self.origin is None or self.kind(position) != Kind.NUMBER:
            return False
        dtype = self.origin[:, position].dtype
        is_float = dtype.kind == "f" if isinstance(dtype, np.dtype) else dtype.is_float()
        return not is_float and bool((np.abs(self.values[:, position]) >= MAX_EXACT_INTEGER).any())

    def take(self, rows: Ints) -> "Cells":
        """The rows at these rising positions, with no tie to the frame that they came from."""
        arrivals = self.arrivals.copy()
        for position, arrival in self.arrivals.items():
            if isinstance(arrival.content, Labels):
                arrivals[position] = arrival._replace(content=arrival.content.take(rows))
            elif arrival.content is not None:
                labels = Labels.of_series(arrival.content[rows])
                arrivals[position] = arrival._replace(content=labels)
        return Cells(self.values if len(rows) == len(self.values) else self.values[rows], arrivals)

    @classmethod
    def stacked(cls, parts: Sequence["Cells"]) -> "Cells":
        """The rows of several partitions, one after the other."""
        if len(parts) == 1:
            return parts[0]
        arrivals = {}
        for position in {position for part in parts for position in part.arrivals}:
            found = [part.arrival(position) for part in parts]
            arrival = max(found, key=lambda a: (a.content is not None, a.kind not in BLANK_KINDS))
            if arrival.content is not None:
                labels = Labels.stacked([part.labels(position) for part in parts])
                order = tuple(dict.fromkeys(level for each in found for level in each.order))
                arrival = arrival._replace(content=labels, order=order)
            if arrival.kind not in BLANK_KINDS:
                arrivals[position] = arrival
        return cls(np.concatenate([part.values for part in parts]), arrivals)
