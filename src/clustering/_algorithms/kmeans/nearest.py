"""The usual assignment, each row to its nearest center, for much less than the usual work.

Each row keeps one bound, after Hamerly (2010): a gap, by which its own center is nearer than any
other. When the centers move, the gap shrinks by no more than they do, and a row whose gap is
still positive is skipped. The sums behind the means follow only the rows that change cluster.
"""

from dataclasses import dataclass, replace

import numpy as np

from clustering._algorithms.kmeans.assignment import Assignment, Space
from clustering._algorithms.kmeans.bounds import decay, first_horizons
from clustering._core.blocks import PerBlock, RowBlocks
from clustering._core.rows import Nearest, Rows
from clustering._core.statistics import Totals, tally
from clustering._core.types import Floats, Ints

# A running sum that has shrunk to this share of itself is mostly rounding error.
WORN = 1e-6
# Past this share of a block, looking at every row costs less than picking out the doubtful ones.
MOST = 0.6


@dataclass(frozen=True)
class NearestCenter(Assignment):
    """Each row is with its nearest center. Ties go to the lowest index."""

    gaps: PerBlock
    horizons: Floats | None

    @classmethod
    def to(cls, rows: RowBlocks, space: Space, centers: Floats) -> "NearestCenter":
        """Assign every row from nothing."""
        horizons = first_horizons(rows, centers)
        nearest, totals = rows.advance(_assign, centers, horizons, space.anchor)
        labels, gaps = nearest.field(0), nearest.field(1)
        return cls(rows, space, centers, labels, totals.dense(), gaps, horizons)

    def moved_to(self, centers: Floats, squared_moves: Floats) -> "NearestCenter":
        """Look only at the rows whose gap the move has used up."""
        used, horizons = decay(centers, np.sqrt(squared_moves), self.horizons)
        rows, anchor = self.rows, self.space.anchor
        nearest, change = rows.advance(
            _reassign, self.labels, self.gaps, used, centers, horizons, anchor
        )
        labels, gaps = nearest.field(0), nearest.field(1)
        totals = self.totals + change
        if (totals.weight < WORN * self.totals.weight).any():
            totals = rows.sweep(tally, labels, len(centers), anchor).dense()
        return NearestCenter(rows, self.space, centers, labels, totals, gaps, horizons)

    def renumbered(self, order: Ints) -> Assignment:
        """A tied row goes to the center whose new number is lowest."""
        horizons = None if self.horizons is None else self.horizons[order]
        renumbered = Assignment.renumbered(replace(self, horizons=horizons), order)
        return renumbered.moved_to(renumbered.centers, np.zeros(len(order)))


def _assign(
    block: Rows, centers: Floats, horizons: Floats | None, anchor: Floats
) -> tuple[Nearest, Totals]:
    nearest = block.nearest(centers, horizons=horizons)
    return nearest, tally(block, nearest.labels, len(centers), anchor)


def _reassign(
    block: Rows,
    before: Ints,
    gaps: Floats,
    used: Floats,
    centers: Floats,
    horizons: Floats | None,
    anchor: Floats,
) -> tuple[Nearest, Totals]:
    gaps = gaps - used.take(before)
    doubtful = (gaps <= 0).nonzero()[0]
    if len(doubtful) > MOST * len(block):
        labels, gaps = block.nearest(centers, None, before, horizons)
    else:
        labels, guess = before.copy(), before.take(doubtful)
        labels[doubtful], gaps[doubtful] = block.nearest(centers, doubtful, guess, horizons)
    moved = (labels != before).nonzero()[0]
    change = tally(block, labels.take(moved), len(centers), anchor, moved, before.take(moved))
    return Nearest(labels, gaps), change
