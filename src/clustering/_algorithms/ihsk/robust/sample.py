"""A sample that depends on what the table holds, and not on the order of its rows or columns.

Rows and columns are both sorted by fingerprints of their content. A fingerprint is a smooth
function of the values, not a hash of their bits, so a change of unit leaves the order alone too.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from clustering._algorithms.ihsk.ranges import sample_size, varying_columns
from clustering._core.blocks import RowBlocks
from clustering._core.distances import squared_norms, tiles
from clustering._core.rows import Rows
from clustering._core.sampling import sample
from clustering._core.statistics import Box
from clustering._core.types import Floats, Ints

# A fit holds several copies of its sample, so a very wide table gives fewer rows, down to these.
MAX_ENTRIES, MIN_ROWS = 2**23, 300
# Sorting gathers a number for each row. Longer tables are sampled at random instead.
MAX_SORTED_ROWS = 2**22
# The sine of a number times this looks random, yet rounding errors hardly change it.
SCRAMBLE = 1e3
# Rows and columns refine each other's fingerprints this many times.
REFINEMENTS = 2


@dataclass(frozen=True)
class Overview:
    """The box, the sum and the count of each column's known values."""

    box: Box
    sums: Floats
    counts: Floats

    def __add__(self, other: "Overview") -> "Overview":
        return Overview(self.box + other.box, self.sums + other.sums, self.counts + other.counts)

    def varying(self, n_levels: Ints) -> Ints:
        """The columns that are not constant. A category needs two levels: −1 is unknown."""
        columns = varying_columns(self.box)
        return columns[(n_levels[columns] == 0) | (self.box.high[columns] > 0)]


def overview(block: Rows) -> Overview:
    """The overview of one block."""
    first, *rest = (_overview(block.read(tile)) for tile in tiles(len(block), 4 * block.n_columns))
    return sum(rest, first)


def _overview(values: Floats) -> Overview:
    sums = np.ones(len(values)) @ values
    if not np.isnan(sums).any():
        return Overview(Box.around(values), sums, np.full(len(sums), len(values)))
    is_known = ~np.isnan(values)
    return Overview(
        Box.around_known(values), np.where(is_known, values, 0).sum(axis=0), is_known.sum(axis=0)
    )


def even_sample(rows: RowBlocks, whole: Overview, varying: Ints, rng: Generator) -> Floats:
    """Rows at even intervals in the order of their fingerprints, or all if they are few.

    Rows in which nothing is known are left out.
    """
    size = min(sample_size(rows.n_columns), max(MAX_ENTRIES // rows.n_columns, MIN_ROWS))
    if not len(varying):
        return rows.take(np.arange(1))
    if rows.n_rows <= size:
        return _without_blanks(rows.take(np.arange(rows.n_rows)), varying)
    if rows.n_rows > MAX_SORTED_ROWS:
        return _without_blanks(sample(rows, size, rng)[0].astype(float), varying)
    means = whole.sums / np.maximum(whole.counts, 1)
    low, high = whole.box.low[varying], whole.box.high[varying]
    lean = (means[varying] - low) / (high - low) - 0.5
    multipliers = np.zeros(rows.n_columns)
    multipliers[varying] = np.sin(SCRAMBLE * lean) / (high - low)
    fingerprints = np.concatenate(rows.sweep(_fingerprints, varying, means, multipliers))
    n = int(np.count_nonzero(~np.isnan(fingerprints)))  # Blank rows sort last.
    size = min(size, n)
    places = (2 * np.arange(size) + 1) * n // (2 * size)
    return rows.take(np.argsort(fingerprints)[places])


def _without_blanks(values: Floats, varying: Ints) -> Floats:
    is_blank = np.isnan(values)[:, varying].all(axis=1)
    return values[~is_blank] if is_blank.any() else values


def _fingerprints(block: Rows, varying: Ints, means: Floats, multipliers: Floats) -> list[Floats]:
    parts: list[Floats] = []
    for tile in tiles(len(block), 4 * block.n_columns):
        values = block.read(tile)
        fingerprints = values @ multipliers
        if np.isnan(fingerprints).any():
            is_gap = np.isnan(values)
            fingerprints = np.where(is_gap, means, values) @ multipliers
            fingerprints[is_gap[:, varying].all(axis=1)] = np.nan
        parts.append(fingerprints)
    return parts


class Order(NamedTuple):
    """An order of the rows, one of the columns, and the columns that are to be turned over."""

    rows: Ints
    columns: Ints
    signs: Floats


def canonical_order(centered: Floats) -> Order:
    """The order that any shuffled or mirrored copy of these points, from −½ to ½, also gets.

    The rows come out well mixed, so that the first of them are a fair sample.
    """
    is_gap = np.isnan(centered)
    filled = np.where(is_gap, 0, centered)
    row_prints = squared_norms(filled)
    for _ in range(REFINEMENTS):
        # Mirroring a column changes the sign of its print, and so leaves the rows' prints alone.
        column_prints = (2 + np.cos(row_prints)) @ filled / len(filled)
        angles = SCRAMBLE * column_prints
        row_prints = filled @ np.sin(angles) + is_gap @ np.cos(angles)
    mixing = np.random.default_rng(0).permutation(len(filled))
    return Order(
        rows=np.argsort(row_prints, kind="stable")[mixing],
        columns=np.argsort(np.abs(column_prints), kind="stable"),
        signs=np.where(column_prints < 0, -1.0, 1.0),
    )
