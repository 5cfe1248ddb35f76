"""Which rows a step of Lloyd's iteration can skip, after Hamerly (2010).

Each row keeps a *gap*, by which its own center is nearer than any other. A step uses up no more of
it than the move of the row's own center and the largest move of any. While some is left, the row
cannot have changed cluster.

With few columns and many centers most are far away, and it is a waste to pay for their moves. So
each center gets a *horizon* H, and a row at distance r from it never keeps a gap above H − 2r. A
center beyond the horizon is at least that much farther than the row's own, however far it has just
moved, and so only the moves within the horizon count.
"""

from typing import NamedTuple

import numpy as np

from clustering._core.blocks import RowBlocks
from clustering._core.distances import squared_distances, squared_norms
from clustering._core.float32 import REACH, Bounded
from clustering._core.types import Floats, Ints

# Gaps pay for their bookkeeping from this many multiplications in a step, where a pair of a row
# and a center costs PAIR_COLUMNS more than its columns.
LARGE_STEP = 2**22
PAIR_COLUMNS = 12
# Gaps are float32. This share of a length is more than the few roundings that it goes through.
ROUNDING = 2.0**-21

# A horizon takes in this many other centers at first.
NEIGHBORS = 8
# With more columns, a row is too far from its own center for H − 2r to be positive.
MAX_COLUMNS = 4
# Horizons measure all pairs of centers in each step, which must be little beside the rows' work.
MIN_ROWS_EACH = 100
MAX_CENTERS = 1024


class Decay(NamedTuple):
    """What one move of the centers does to the gaps."""

    # The most that a gap in each cluster can have lost.
    used: Floats
    horizons: Floats | None

    def left_of(self, gaps: Floats, labels: Ints) -> Floats:
        """What is left of the gaps of rows with these labels."""
        left = gaps - _in_float32(self.used * (1 + ROUNDING)).take(labels, mode="clip")
        left *= 1 - ROUNDING
        return left

    def gaps_of(self, found: Bounded) -> Floats:
        """The gaps of rows that have just been measured."""
        labels, own, other = found
        if self.horizons is not None:
            horizons = _in_float32(self.horizons * (1 - ROUNDING))
            other = np.minimum(other, horizons.take(labels) - own)
        return other - own


def are_worth_keeping(rows: RowBlocks, k: int) -> bool:
    return rows.n_rows * k * (rows.n_columns + PAIR_COLUMNS) >= LARGE_STEP


def horizons_of(rows: RowBlocks, centers: Floats) -> Floats | None:
    """A horizon for each center to keep, or None where they would cost more than they save."""
    k, d = centers.shape
    if d > MAX_COLUMNS or not 4 * NEIGHBORS <= k <= min(rows.n_rows / MIN_ROWS_EACH, MAX_CENTERS):
        return None
    squares = squared_distances(centers, centers)
    return np.sqrt(np.partition(squares, NEIGHBORS, axis=1)[:, NEIGHBORS])


def decay(before: Floats, centers: Floats, horizons: Floats | None) -> Decay:
    """The decay from a move of the centers."""
    moves = np.sqrt(squared_norms(centers - before))
    if horizons is None:
        return Decay(moves + moves.max(), None)
    is_within = squared_distances(centers, centers) <= horizons[:, None] ** 2
    return Decay(moves + (moves * is_within).max(axis=1), horizons)


def _in_float32(lengths: Floats) -> Floats:
    """No gap is as long as the lengths that float32 cannot hold."""
    return np.minimum(lengths, REACH).astype(np.float32)
