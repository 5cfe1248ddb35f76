"""How many independent observations a point stands for, which is what a valley test must know.

Copies of a row raise the density, but they came or not together. So they are one observation, and
one large town among villages is no sure sign of a peak. But a *pile* of copies, far from all other
rows, is no accident.
"""

import numpy as np
from scipy.spatial import cKDTree

from clustering._algorithms.mean_shift.adaptive.discrete import FEW_POINTS
from clustering._algorithms.mean_shift.cells import n_dimensions
from clustering._core.types import Bools, Floats

# One observation has at most this share of the weight, unless the typical point has more.
MOST_FOR_ONE = 0.03
# A pile counts as this many observations, which leave no doubt about the valley around it.
PILE = 100
# Among other rows, a pile has this many times their weight, and 1 + FAR/d times their spacing in d
# dimensions. Gaps vary less in more dimensions.
HEAVY, FAR = 10, 20
# m points that are strewn at random lie about 1.2·m^(−1/d) of their spread apart. Half of that
# tells them from points that lie in groups.
STREWN = 0.6


def count_observations(points: Floats, weights: Floats, n_pooled: Floats) -> Floats:
    """The observations at each point, which pools `n_pooled` distinct rows."""
    heaviest = max(MOST_FOR_ONE * weights.sum(), np.median(weights))
    counts = np.maximum(n_pooled, weights / heaviest)
    is_pile = _stand_apart(points, weights) | _make_up_the_table(points, weights)
    return np.where(is_pile, PILE, counts)


def _stand_apart(points: Floats, weights: Floats) -> Bools:
    """Which points are much heavier than the others, and far from them."""
    is_heavy = weights >= HEAVY * np.median(weights)
    if not is_heavy.any():
        return is_heavy
    gaps = _gaps(points)
    return is_heavy & (gaps > (1 + FAR / n_dimensions(points)) * np.median(gaps))


def _make_up_the_table(points: Floats, weights: Floats) -> Bools:
    """The repeated points, if they are few, hold most of the rows, and do not lie in groups."""
    is_repeated = weights > 2
    points, copies, n_points = points[is_repeated], weights[is_repeated], is_repeated.sum()
    if copies.sum() <= weights.sum() / 2:
        return np.zeros_like(is_repeated)
    # Weights as uneven as the sizes of towns say how much rows matter, not how often they came.
    evenness = 1 / np.mean((copies / copies.mean()) ** 2)
    are_few = n_points <= min(FEW_POINTS * evenness, 4 * np.median(copies))
    if not are_few:
        return np.zeros_like(is_repeated)
    spread = np.sqrt(points.var(axis=0).sum())
    gap_at_random = spread * n_points ** (-1 / n_dimensions(points))
    are_strewn = np.median(_gaps(points)) >= STREWN * gap_at_random
    # Pairs prove nothing by themselves, but a pair is a pile like the others if those are small.
    is_like_them = weights >= np.median(copies) / 2
    return are_strewn & (is_repeated | is_like_them)


def _gaps(points: Floats) -> Floats:
    """The distance from each point to the nearest other."""
    return np.ravel(cKDTree(points).query(points, [2])[0])
