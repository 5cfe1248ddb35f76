"""How much of each row's gap a move of the centers can use up.

Hamerly (2010) charges a row for the move of its own center and the largest move of any center.
With few columns and many centers most are far away, and it is a waste to pay for them. So each
center gets a horizon H, and a row at distance r from it never keeps a gap above H − 2r. A center
beyond the horizon is at least that much farther than the row's own, however far it has just
moved, and so only the moves within the horizon count.
"""

import numpy as np

from clustering._core.blocks import RowBlocks
from clustering._core.distances import squared_distances, tiles
from clustering._core.types import Floats

# The horizon takes in at least this many other centers.
NEIGHBORS = 8
# With more columns, a row is too far from its own center for H − 2r to be positive.
MAX_COLUMNS = 4
# Each step measures all pairs of centers, which must be little beside the rows' own work.
MIN_ROWS_EACH = 100
MAX_CENTERS = 2048


def first_horizons(rows: RowBlocks, centers: Floats) -> Floats | None:
    """The horizons, or None where they would cost more than they save."""
    k, d = centers.shape
    if d > MAX_COLUMNS or k < 4 * NEIGHBORS or k > min(rows.n_rows / MIN_ROWS_EACH, MAX_CENTERS):
        return None
    return decay(centers, np.zeros(k), np.zeros(k))[1]


def decay(centers: Floats, moves: Floats, horizons: Floats | None) -> tuple[Floats, Floats | None]:
    """The most that the gaps in each cluster can have shrunk, and the new horizons."""
    if horizons is None:
        return moves + moves.max(), None
    horizons, largest_within = horizons.copy(), np.empty_like(moves)
    for tile in tiles(len(centers), 8 * len(centers)):
        apart = np.sqrt(squared_distances(centers[tile], centers))
        is_within = apart <= horizons[tile, None]
        # A horizon grows to take in its neighbors. To shrink one would break the old gaps.
        short = np.flatnonzero(np.count_nonzero(is_within, axis=1) <= NEIGHBORS)
        grown = np.partition(apart[short], NEIGHBORS, axis=1)[:, NEIGHBORS]
        horizons[tile][short] = grown
        is_within[short] = apart[short] <= grown[:, None]
        largest_within[tile] = (moves * is_within).max(axis=1)
    return moves + largest_within, horizons
