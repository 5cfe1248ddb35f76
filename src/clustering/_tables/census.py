"""What one look at a table shows of its columns. The censuses of its partitions add up."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from clustering._core.distances import tiles
from clustering._core.types import Bools, Floats
from clustering._tables.cells import EMPTY, TEXT, Cells
from clustering._tables.labels import Counts
from clustering._tables.schema import Level

# This many values of a text column show whether it holds numbers or dates.
N_EXAMPLES = 100
# Whole numbers that never repeat are an ID if measurements would have tied this often.
MIN_EXPECTED_TIES = 10
FIRST_ROWS = 64


@dataclass(frozen=True)
class ColumnCensus:
    """A column that is not plain numbers, or that the caller named as a category."""

    kind: str
    counts: Counts | None = None
    examples: tuple[Level, ...] = ()
    order: tuple[Level, ...] = ()

    def __add__(self, other: "ColumnCensus") -> "ColumnCensus":
        if self.counts is None or other.counts is None:
            # One part has no labels, as when it is all gaps. The other says more.
            other_says_more = self.kind == EMPTY or other.counts is not None
            return other if other_says_more else self
        examples = (self.examples + other.examples)[:N_EXAMPLES]
        order = tuple(dict.fromkeys(self.order + other.order))
        return ColumnCensus(self.kind, self.counts + other.counts, examples, order)


@dataclass(frozen=True)
class NumberCensus:
    """For every column, what tells an empty one or a row counter from a measurement."""

    n_known: Floats
    # The range, where the values are distinct.
    low: Floats
    high: Floats
    # Whether the values are whole, and differ from the others in their own partition.
    is_distinct: Bools
    # The pairs of values that share a partition, and so were compared.
    n_pairs: Floats

    @classmethod
    def of(cls, values: Floats) -> "NumberCensus":
        n, d = values.shape
        n_known = np.full(d, float(n))
        for tile in tiles(n, d):
            is_gap = np.isnan(values[tile])
            if is_gap.any():
                n_known -= is_gap.sum(axis=0)
        low, high = np.full(d, np.inf), np.full(d, -np.inf)
        is_distinct = n_known == 0  # An empty partition must not clear a counter.
        # The first rows rule out nearly every column.
        could_count = _are_distinct_integers(values[:FIRST_ROWS]) & (n_known > 0)
        for position in np.flatnonzero(could_count):
            column = np.ascontiguousarray(values[:, position])
            is_distinct[position] = _are_distinct_integers(column)
            low[position], high[position] = np.nanmin(column), np.nanmax(column)
        return cls(n_known, low, high, is_distinct, n_known * (n_known - 1) / 2)

    def __add__(self, other: "NumberCensus") -> "NumberCensus":
        return NumberCensus(
            self.n_known + other.n_known,
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            self.is_distinct & other.is_distinct,
            self.n_pairs + other.n_pairs,
        )

    @property
    def is_counter(self) -> Bools:
        """The columns of whole numbers that never tie, though measurements so close would."""
        with np.errstate(over="ignore", invalid="ignore"):
            n_possible = self.high - self.low + 1
            expected_ties = self.n_pairs / n_possible
        has_room = n_possible >= self.n_known
        return self.is_distinct & has_room & (expected_ties >= MIN_EXPECTED_TIES)


def _are_distinct_integers(values: Floats) -> Bools:
    """Whether the known values of each column are whole, and all differ."""
    ordered = np.sort(values, axis=0)
    is_whole = (ordered == np.rint(ordered)) | np.isnan(ordered)
    return is_whole.all(axis=0) & (ordered[1:] != ordered[:-1]).all(axis=0)


@dataclass(frozen=True)
class Census:
    """All that a schema is learned from."""

    numbers: NumberCensus
    columns: dict[int, ColumnCensus]

    @classmethod
    def of(cls, cells: Cells, named: Collection[int]) -> "Census":
        """Look at some cells. The `named` columns are counted by level, whatever they hold."""
        columns = {}
        for position in {*cells.arrivals, *named}:
            arrival, kind = cells.arrivals.get(position), cells.kind(position)
            columns[position] = ColumnCensus(kind)
            if position in named or (arrival and arrival.labels):
                labels = cells.labels(position)
                examples = tuple(labels.examples(N_EXAMPLES)) if kind == TEXT else ()
                order = arrival.order if arrival else ()
                columns[position] = ColumnCensus(kind, labels.counts(), examples, order)
        return cls(NumberCensus.of(cells.values), columns)

    def __add__(self, other: "Census") -> "Census":
        columns = self.columns | other.columns
        for position in self.columns.keys() & other.columns.keys():
            columns[position] = self.columns[position] + other.columns[position]
        return Census(self.numbers + other.numbers, columns)
