"""Two uses of a row's nearest neighbors: to tell whether it is wild, and to fill its gaps.

Numbers are (n, d): standardized, NaN where unknown, and in a well-mixed order.
"""

import numpy as np
from numpy.random import Generator

from clustering._core.distances import squared_norms
from clustering._core.types import Bools, Floats

# With fewer rows than this, a lone row may well be a cluster.
MIN_ROWS = 50
# Only this share of the rows, the farthest from the center, can be wild.
OUTER_SHARE = 0.2
# They are compared with each other and with this many more.
INNER_ROWS = 500
# A row's loneliness is the logarithm of its distance to this nearest of them.
NEIGHBOR = 3
# Distances under this, for each column, are all the same.
MIN_DISTANCE = 0.01
# A wild row is past Tukey's fence among the outer rows, or at this many times the distance of their
# upper quartile; and in any case at MIN_RATIO times their median.
TUKEY, SURE_RATIO, MIN_RATIO = 1.5, 2.0, 1.5
# Squared distances that differ by less than this are tied, and chance decides.
TIE = 1e-3


def wild_rows(numbers: Floats) -> Bools:
    """The rows that are much lonelier than the other outer rows.

    A small, far cluster is not wild, as its rows have each other.
    """
    n, d = numbers.shape
    is_wild = np.zeros(n, bool)
    if n < MIN_ROWS or d == 0:
        return is_wild
    is_known = ~np.isnan(numbers)
    from_center = squared_norms(np.where(is_known, numbers, 0))
    outer, inner = np.split(np.argsort(-from_center, kind="stable"), [int(OUTER_SHARE * n)])
    others = np.concatenate([outer, np.sort(inner)[:INNER_ROWS]])

    distances = _distances(numbers[outer], numbers[others])
    np.fill_diagonal(distances, np.inf)
    for _ in range(NEIGHBOR - 1):
        distances[np.arange(len(outer)), distances.argmin(axis=1)] = np.inf
    per_column = distances.min(axis=1) / np.maximum(is_known[outer].sum(axis=1), 1)
    loneliness = np.log(np.maximum(per_column, MIN_DISTANCE**2)) / 2

    low, median, high = np.quantile(loneliness, [0.25, 0.5, 0.75])
    fence = high + min(TUKEY * (high - low), np.log(SURE_RATIO))
    is_wild[outer] = loneliness > max(fence, median + np.log(MIN_RATIO))
    return is_wild


def borrow_for_gaps(numbers: Floats, other_features: Floats, rng: Generator) -> Floats:
    """The numbers, with each gap filled from the nearest row that has the value.

    A mean in its place would pile the rows with gaps on one spot, and make a cluster of them.
    """
    is_gap = np.isnan(numbers)
    filled = np.where(is_gap, 0, numbers)
    takers = np.flatnonzero(is_gap.any(axis=1))
    if not len(takers):
        return filled
    points = np.hstack([numbers, other_features])
    distances = _distances(points[takers], points)
    distances += TIE * rng.random(distances.shape, np.float32)
    for j in np.flatnonzero(is_gap.any(axis=0) & ~is_gap.all(axis=0)):
        needs = is_gap[takers, j]
        barred = np.where(is_gap[:, j], np.float32(np.inf), np.float32(0))
        givers = (distances[needs] + barred).argmin(axis=1)
        filled[takers[needs], j] = numbers[givers, j]
    return filled


def _distances(rows: Floats, others: Floats) -> Floats:
    """Squared distances over the columns that each of `rows` has: (rows, others).

    A gap in one of `others` counts as a random value of that standardized column.
    """
    own, theirs = rows.astype(np.float32), others.astype(np.float32)
    own_gaps, their_gaps = np.isnan(own), np.isnan(theirs)
    own[own_gaps], theirs[their_gaps] = 0, 0
    their_squares = np.square(theirs) + their_gaps

    distances = (-2 * own) @ theirs.T
    distances += squared_norms(own)[:, None]
    if own_gaps.any():
        distances += (~own_gaps).astype(np.float32) @ their_squares.T
    else:
        distances += their_squares.sum(axis=1)
    return distances
