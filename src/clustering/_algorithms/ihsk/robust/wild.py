"""Wild rows: those far from all others. A fit leaves them out, and labels them afterwards."""

import numpy as np

from clustering._core.distances import squared_norms
from clustering._core.types import Bools, Floats

# With fewer rows than this, a lone row may well be a cluster.
MIN_ROWS = 50
# Only this share of the rows, the farthest from the center, are examined.
OUTER_SHARE = 0.2
# They are compared with this many rows, and measured by the distance to this nearest of them.
REFERENCE_ROWS = 1_000
NEIGHBOR = 3
# A wild row's distance is this many interquartile ranges above the other outer rows', in its
# logarithm, and at least MIN_RATIO times their median.
FENCE = 1.5
MIN_RATIO = 1.5


def isolated(numbers: Floats) -> Bools:
    """The rows that are much lonelier than the table's other outer rows.

    numbers is (n, d): standardized, NaN where unknown, in a well-mixed order. A small, far cluster
    is not wild, as its rows have each other.
    """
    n, d = numbers.shape
    is_wild = np.zeros(n, bool)
    if n < MIN_ROWS or not d:
        return is_wild
    is_known = ~np.isnan(numbers)
    filled = np.where(is_known, numbers, 0).astype(np.float32)
    outer = np.argsort(-squared_norms(filled), kind="stable")[: int(OUTER_SHARE * n)]
    distances = gap_distances(numbers[outer], numbers[:REFERENCE_ROWS])
    among_references = np.flatnonzero(outer < REFERENCE_ROWS)
    distances[among_references, outer[among_references]] = np.inf
    squares = np.partition(distances, NEIGHBOR - 1, axis=1)[:, NEIGHBOR - 1]
    loneliness = np.log(np.maximum(squares / is_known[outer].sum(axis=1).clip(1), 1e-4)) / 2
    low, median, high = np.quantile(loneliness, [0.25, 0.5, 0.75])
    is_wild[outer] = loneliness > max(high + FENCE * (high - low), median + np.log(MIN_RATIO))
    return is_wild


def gap_distances(rows: Floats, others: Floats) -> Floats:
    """Squared distances over the columns that each of `rows` knows, (rows, others).

    A gap in one of `others` counts as a random value of that standardized column.
    """
    is_known = ~np.isnan(rows)
    own = np.where(is_known, rows, 0).astype(np.float32)
    theirs = np.nan_to_num(others).astype(np.float32)
    their_squares = np.where(np.isnan(others), 1, theirs**2)
    if is_known.all():
        squares = their_squares.sum(axis=1)
    else:
        squares = is_known.astype(np.float32) @ their_squares.T
    distances = -2 * own @ theirs.T
    distances += squares
    distances += squared_norms(own)[:, None]
    return distances
