"""Samples that depend on what a table holds, and not on the order of its rows or columns.

Rows and columns are both sorted by fingerprints of their content. A fingerprint is a smooth
function of the values, not a hash of their bits, so a change of unit leaves the order alone too.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from clustering._algorithms.ihsk.ranges import varying_columns
from clustering._core.blocks import RowBlocks
from clustering._core.distances import squared_norms, tiles
from clustering._core.rows import Rows
from clustering._core.sampling import gather, sample
from clustering._core.statistics import Box
from clustering._core.types import Bools, Floats, Ints

# Sorting gathers two numbers for each row. Longer tables are sampled at random instead.
MAX_SORTED_ROWS = 2**22
# The sine of a number times this looks random, yet rounding errors hardly change it.
SCRAMBLE = 1e3
# Rows and columns refine each other's fingerprints this many times.
REFINEMENTS = 2


@dataclass(frozen=True)
class Overview:
    """Of the rows that have weight: the box, sum and count of each column's known values."""

    box: Box
    sums: Floats
    counts: Floats
    weight: float

    @classmethod
    def of(cls, block: Rows) -> "Overview":
        first, *rest = (cls._of_tile(*tile) for tile in _tiles(block))
        return sum(rest, first)

    @classmethod
    def _of_tile(cls, values: Floats, weights: Floats) -> "Overview":
        values = values if weights.all() else values[weights > 0]
        is_known = ~np.isnan(values)
        sums = np.ones(len(values)) @ np.where(is_known, values, 0)
        return cls(Box.around_known(values), sums, is_known.sum(axis=0), weights.sum())

    def __add__(self, other: "Overview") -> "Overview":
        box, sums = self.box + other.box, self.sums + other.sums
        return Overview(box, sums, self.counts + other.counts, self.weight + other.weight)


def even_sample(
    rows: RowBlocks, is_used: Bools, size: int, rng: Generator
) -> tuple[Floats, Floats]:
    """Rows at even intervals in the order of their fingerprints, and the weight each stands for."""
    if rows.n_rows <= size:
        return gather(rows)
    if rows.n_rows > MAX_SORTED_ROWS:
        values, weights = sample(rows, size, rng)
        return values.astype(float), weights
    whole = rows.sweep(Overview.of)
    varying = varying_columns(whole.box)
    varying = varying[is_used[varying]]
    means = whole.sums / np.maximum(whole.counts, 1)
    low, high = whole.box.low[varying], whole.box.high[varying]
    lean = (means[varying] - low) / (high - low) - 0.5
    multipliers = np.zeros(rows.n_columns)
    multipliers[varying] = np.sin(SCRAMBLE * lean) / (high - low)

    fingerprints, weights = np.hstack(rows.sweep(_fingerprints, means, multipliers))
    order = np.argsort(fingerprints)
    places, weights = evenly_drawn(weights[order], size)
    return rows.take(order[places]), weights


def _fingerprints(block: Rows, means: Floats, multipliers: Floats) -> list[Floats]:
    return [
        np.array([np.where(np.isnan(values), means, values) @ multipliers, weights])
        for values, weights in _tiles(block)
    ]


def _tiles(block: Rows) -> Iterator[tuple[Floats, Floats]]:
    weights = block.weights_of()
    return ((block.read(tile), weights[tile]) for tile in tiles(len(block), 4 * block.n_columns))


def evenly_drawn(weights: Floats, size: int) -> tuple[Ints, Floats]:
    """The places of up to `size` rows at even intervals, and the weight that each stands for.

    They go half by weight and half by row, so that neither heavy nor light rows are lost.
    """
    present = np.flatnonzero(weights)
    weights = weights[present]
    if len(present) <= size:
        return present, weights
    chances = np.minimum(size * (weights / weights.sum() + 1 / len(weights)) / 2, 1)
    drawn = np.unique(_at_each_half(chances))
    return present[drawn], weights[drawn] / chances[drawn]


def repeated_by_weight(weights: Floats) -> Ints:
    """As many places as there are rows, each about as often as its weight calls for."""
    return _at_each_half(weights / weights.mean())


def _at_each_half(lengths: Floats) -> Ints:
    """Laid end to end, the lengths that lie over ½, 1½, 2½ and so on."""
    ends = lengths.cumsum()
    # A little short of the half, which whole weights would otherwise meet to within rounding.
    return np.searchsorted(ends, np.arange(0.499, ends[-1]))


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
