"""One look at a table: a sample of its rows, and a count of its levels."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from clustering._core.types import Bools, Ints
from clustering._tables.cells import LISTS, Cells
from clustering._tables.labels import MAX_EXACT_INTEGER

# Columns are judged on this many rows, or on fewer where that makes too many cells.
SAMPLE_ROWS = 10_000
SAMPLE_CELLS = 2**21
MIN_SAMPLE_ROWS = 1_000
# Titles, units and totals stand among the first or last few rows, so those are always sampled.
END_ROWS = 8
# A column is counted by at most this many of its most frequent values.
MAX_COUNTED = 4_096
# Labels that differ in this share of a sample are no category, so the other rows are not counted.
NEARLY_ALL = 0.9


@dataclass(frozen=True)
class Counts:
    """How often the most frequent values of a column occur. Those of two parts can be added."""

    of_value: Counter[Any]
    # The rows that have a value.
    n_known: int
    # The values that were too rare to count. One that is rare in two parts is here twice.
    n_rare: int

    @classmethod
    def of(cls, counts: Counter[Any]) -> "Counts":
        kept = Counter(dict(counts.most_common(MAX_COUNTED)))
        return cls(kept, counts.total(), len(counts) - len(kept))

    def __add__(self, other: "Counts") -> "Counts":
        both = Counts.of(self.of_value + other.of_value)
        n_rare = self.n_rare + other.n_rare + both.n_rare
        return Counts(both.of_value, self.n_known + other.n_known, n_rare)


@dataclass(frozen=True)
class Census:
    """All that a schema is learned from."""

    n_rows: int
    sample: Cells
    # Where the sample's rows stand in the table, rising.
    rows: Ints
    # For each column that may be a category.
    counts: dict[int, Counts]
    # Whether each column has a number in any row.
    has_numbers: Bools

    @classmethod
    def of(cls, cells: Cells, categories: Collection[int], n_parts: int = 1) -> "Census":
        """Look at a table, or at one of its parts. The `categories` are counted in any case."""
        n, d = cells.values.shape
        size = np.clip(SAMPLE_CELLS // d, MIN_SAMPLE_ROWS, SAMPLE_ROWS)
        # Parts are uneven, so each gives twice its share.
        rows = _rows_to_sample(n, min(size, 2 * size // n_parts))
        sample = cells.take(rows)

        magnitudes = np.fmax.reduce(np.abs(sample.values), axis=0, initial=np.nan)
        labeled = {j for j, arrival in sample.arrivals.items() if arrival.content is not None}
        huge = np.flatnonzero(magnitudes >= MAX_EXACT_INTEGER).tolist()
        counts = {}
        for position in {*categories, *labeled, *filter(cells.has_lost_digits, huge)}:
            if cells.kind(position) == LISTS:
                continue
            found = sample.labels(position).counts()
            is_varied = len(found) > max(NEARLY_ALL * found.total(), MIN_SAMPLE_ROWS)
            if position in categories or not is_varied:
                found = cells.labels(position).counts()
            counts[position] = Counts.of(found)

        has_numbers = ~np.isnan(magnitudes)
        for position in set(np.flatnonzero(~has_numbers).tolist()) - labeled:
            has_numbers[position] = not np.isnan(cells.values[:, position]).all()
        return cls(n, sample, rows, counts, has_numbers)

    @classmethod
    def joined(cls, parts: Sequence["Census"]) -> "Census":
        """The census of a table, from those of its partitions."""
        starts = np.cumsum([0] + [part.n_rows for part in parts])
        rows = [start + part.rows for start, part in zip(starts, parts, strict=False)]
        counts: dict[int, Counts] = {}
        for part in parts:
            for position, found in part.counts.items():
                counts[position] = counts[position] + found if position in counts else found
        sample = Cells.stacked([part.sample for part in parts])
        has_numbers = np.any([part.has_numbers for part in parts], axis=0)
        return cls(int(starts[-1]), sample, np.concatenate(rows), counts, has_numbers)


def _rows_to_sample(n: int, size: int) -> Ints:
    if n <= size + 2 * END_ROWS:
        return np.arange(n)
    # Evenly spaced rows could fall in step with a pattern. The seed is fixed, as how a table is
    # read must not depend on `random_state`.
    drawn = END_ROWS + np.random.default_rng(0).choice(n - 2 * END_ROWS, size, replace=False)
    return np.r_[:END_ROWS, np.sort(drawn), n - END_ROWS : n]
