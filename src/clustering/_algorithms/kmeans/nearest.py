"""The usual assignment: each row to its nearest center, and a tie to the lowest number.

After the first step, the sums behind the means follow only the rows that change cluster. On a
large table, rows that cannot have changed are not even measured: see `gaps`.
"""

from dataclasses import dataclass, replace

import numpy as np

from clustering._algorithms.kmeans import gaps
from clustering._algorithms.kmeans.assignment import Assignment, Space
from clustering._core.blocks import PerBlock, RowBlocks
from clustering._core.rows import Rows
from clustering._core.statistics import Totals, tally, tally_moves
from clustering._core.types import Floats, Ints

# A running sum that has shrunk to this share of itself is mostly rounding error.
WORN = 1e-6


@dataclass(frozen=True)
class NearestCenter(Assignment):
    """Each row is with its nearest center."""

    @staticmethod
    def to(rows: RowBlocks, space: Space, centers: Floats) -> "NearestCenter":
        """Assign every row from nothing."""
        labels, totals = rows.advance(_assign, centers, space.anchor)
        plain = NearestCenter(rows, space, centers, labels, totals.dense())
        return SkippingRows.after(plain) if gaps.are_worth_keeping(rows, len(centers)) else plain

    def moved_to(self, centers: Floats) -> "NearestCenter":
        labels, change = self.rows.advance(_reassign, self.labels, centers, self.space.anchor)
        return NearestCenter(self.rows, self.space, centers, labels, self._totals(labels, change))

    def renumbered(self, order: Ints) -> Assignment:
        """A move of no length follows, which gives a tied row to the lowest new number."""
        return super().renumbered(order).moved_to(self.centers[order])

    def _totals(self, labels: PerBlock, change: Totals) -> Totals:
        totals = self.totals + change
        if np.count_nonzero(totals.weight < WORN * self.totals.weight):
            return self.rows.sweep(tally, labels, len(self.centers), self.space.anchor).dense()
        return totals


def _assign(block: Rows, centers: Floats, anchor: Floats) -> tuple[Ints, Totals]:
    labels = block.nearest(centers)
    return labels, tally(block, labels, len(centers), anchor)


def _reassign(block: Rows, before: Ints, centers: Floats, anchor: Floats) -> tuple[Ints, Totals]:
    labels = block.nearest(centers)
    return labels, tally_moves(block, before, labels, len(centers), anchor)


@dataclass(frozen=True)
class SkippingRows(NearestCenter):
    """The same labels, from a look at only the rows whose gap is used up."""

    # Each row's gap, and each center's horizon.
    row_gaps: PerBlock
    horizons: Floats | None

    @classmethod
    def after(cls, plain: NearestCenter) -> "SkippingRows":
        """The first moves would use up any gap, so all begin at 0."""
        none = plain.rows.revise(plain.labels, np.zeros_like, np.float32)
        horizons = gaps.horizons_of(plain.rows, plain.centers)
        return cls(**vars(plain), row_gaps=none, horizons=horizons)

    def moved_to(self, centers: Floats) -> "SkippingRows":
        decay = gaps.decay(self.centers, centers, self.horizons)
        states, change = self.rows.advance(
            _reassign_some, self.labels, self.row_gaps, centers, decay, self.space.anchor
        )
        labels, row_gaps = states.field(0), states.field(1)
        totals = self._totals(labels, change)
        return SkippingRows(self.rows, self.space, centers, labels, totals, row_gaps, self.horizons)

    def renumbered(self, order: Ints) -> Assignment:
        horizons = None if self.horizons is None else self.horizons[order]
        return NearestCenter.renumbered(replace(self, horizons=horizons), order)


def _reassign_some(
    block: Rows, before: Ints, row_gaps: Floats, centers: Floats, decay: gaps.Decay, anchor: Floats
) -> tuple[tuple[Ints, Floats], Totals]:
    labels, row_gaps = before.copy(), decay.left_of(row_gaps, before)
    index = (row_gaps <= 0).nonzero()[0]
    found = block.nearest_with_bounds(centers, before[index], index)
    labels[index], row_gaps[index] = found.labels, decay.gaps_of(found)
    return (labels, row_gaps), tally_moves(block, before, labels, len(centers), anchor)
