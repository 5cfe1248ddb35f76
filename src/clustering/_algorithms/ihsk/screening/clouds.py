"""Whether dependent columns are only one continuous cloud.

A *cloud* is a correlated Gaussian whose columns were each bent, rounded or cut in any way that
keeps their order: a Gaussian copula. The columns are compared with generated clouds that have
the same values, gaps and correlations. Clusters split better than those do.
"""

from itertools import product

import numpy as np
from scipy import stats

from clustering._algorithms.ihsk.screening.formulas import is_curved_formula
from clustering._core.types import Bools, Floats, Ints

# In a set of more columns than this, a formula's thin direction is not among the leading axes.
FORMULA_COLUMNS = 8
# Splits are tried in the space of this many principal axes.
N_AXES = 3
# A line may be cut at this many places, with equally many rows between them.
N_CUTS = 40
# This many clouds are drawn, after this many that only tune the correlations.
N_CLOUDS, N_TUNINGS = 24, 4
# No real table is exactly a cloud. A difference that this many rows cannot show does not count.
MAX_ROWS = 1_000
# A spread or a length under this is only rounding.
TINY = 1e-6


def cloud_chance(scores: Floats) -> float:
    """The chance that a cloud would split as well as these normal scores, (d, n), do."""
    scores = _without_formulas(_facing_one_way(scores))
    clouds = _Clouds(scores)
    drawn = np.array([_lumpiness(clouds.draw()) for _ in range(N_CLOUDS)])

    # The best of several splits has about Gumbel's distribution, which is fitted by its moments.
    scale = max(drawn.std(ddof=1), TINY) * 6**0.5 / np.pi
    mode = drawn.mean() - np.euler_gamma * scale
    with np.errstate(over="ignore"):  # Far below the mode, the chance is simply 1.
        return float(stats.gumbel_r.sf(_lumpiness(np.nan_to_num(scores)), mode, scale))


def _facing_one_way(scores: Floats) -> Floats:
    """The columns, each signed to rise toward the long tail of their first principal axis.

    The same clouds are then drawn whichever of a column's values is called yes.
    """
    filled = np.nan_to_num(scores)
    along_axis = _along_axes(filled)[-1]
    toward_tail = along_axis * np.copysign(1, np.sum(along_axis**3))
    return scores * np.copysign(1, filled @ toward_tail)[:, None]


def _without_formulas(scores: Floats) -> Floats:
    """The columns, less any that follow from the others.

    Where a formula's parts are correlated, it is not clear which column is the result. So the
    one goes that leaves the smoothest cloud.
    """
    while 2 < len(scores) <= FORMULA_COLUMNS:
        results = [j for j in range(len(scores)) if is_curved_formula(scores, j)]
        if not results:
            break
        rests = [np.delete(scores, j, axis=0) for j in results]
        scores = min(rests, key=lambda rest: _lumpiness(np.nan_to_num(rest)))
    return scores


class _Clouds:
    """A source of clouds that resemble some columns, (d, n), with NaN for a gap."""

    def __init__(self, columns: Floats) -> None:
        self._rng = np.random.default_rng(0)  # The verdict must not depend on the caller's seed.
        self._is_gap = _sample_of_gaps(columns)
        self._values = np.zeros(self._is_gap.shape)  # Sorted, and then 0 for each gap.
        for values, column, is_gap in zip(self._values, columns, self._is_gap, strict=True):
            known = np.sort(column[~np.isnan(column)])
            count = int(np.sum(~is_gap))
            values[:count] = known[_evenly(count, len(known))]

        # Ties and gaps weaken correlations, so the hidden Gaussian needs stronger ones.
        wanted = _correlations(np.nan_to_num(columns))
        noise = self._rng.standard_normal(self._values.shape)
        self._mixing = _root(wanted)
        for _ in range(N_TUNINGS):
            gaussian = self._mixing @ noise
            loss = _correlations(gaussian) - _correlations(self._bend(gaussian))
            self._mixing = _root(wanted + loss)

    def draw(self) -> Floats:
        """A new cloud, with 0 for a gap."""
        return self._bend(self._mixing @ self._rng.standard_normal(self._values.shape))

    def _bend(self, gaussian: Floats) -> Floats:
        """The columns' own values, in the order of the Gaussian's."""
        order = np.where(self._is_gap, np.inf, gaussian).argsort(axis=1)
        cloud = np.empty_like(gaussian)
        np.put_along_axis(cloud, order, self._values, axis=1)
        return cloud


def _lumpiness(columns: Floats) -> float:
    """How much of the variance vanishes when the best of some lines is cut in two, and in three."""
    lines = np.sort(_lines(columns), axis=1)
    n = lines.shape[1]
    # A line has a sum of 0 and a sum of squares of 1. A part of it explains its sum² / its size.
    cuts = np.unique(_evenly(N_CUTS, n - 1)) + 1
    sums = lines.cumsum(axis=1)[:, cuts - 1]
    left, right = sums**2 / cuts, sums**2 / (n - cuts)
    first, second = np.triu_indices(len(cuts), 1)
    middle = (sums[:, second] - sums[:, first]) ** 2 / (cuts[second] - cuts[first])

    within_two = 1 - (left + right).max(axis=1)
    within_three = 1 - (left[:, first] + middle + right[:, second]).max(axis=1)
    return -float(np.log(max((within_two * within_three).min(), TINY)))


def _lines(columns: Floats) -> Floats:
    """The rows' places along the leading principal axes, and the diagonals between them."""
    along_axes = _along_axes(columns)
    directions = np.array(list(product((-1, 0, 1), repeat=len(along_axes))))
    directions = directions[: len(directions) // 2]  # The others are 0, and the opposites.
    return _unit(directions @ along_axes)


def _along_axes(columns: Floats) -> Floats:
    """The rows' places along the leading principal axes, the first of them last."""
    centered = columns - columns.mean(axis=1, keepdims=True)
    axes = np.linalg.eigh(centered @ centered.T).eigenvectors[:, -N_AXES:]
    return _unit(axes.T @ centered)


def _sample_of_gaps(columns: Floats) -> Bools:
    """The pattern of gaps in at most `MAX_ROWS` rows, whatever the order of the rows."""
    is_gap = np.isnan(columns)
    n = is_gap.shape[1]
    return is_gap[:, np.lexsort(is_gap)[_evenly(min(n, MAX_ROWS), n)]]


def _evenly(count: int, length: int) -> Ints:
    """`count` positions, evenly spread over a length."""
    return ((np.arange(count) + 0.5) * length / max(count, 1)).astype(int)


def _unit(lines: Floats) -> Floats:
    """Each line with a length of 1, unless it has none."""
    return lines / np.maximum(np.linalg.norm(lines, axis=1, keepdims=True), TINY)


def _correlations(columns: Floats) -> Floats:
    standardized = _unit(columns - columns.mean(axis=1, keepdims=True))
    return standardized @ standardized.T


def _root(correlations: Floats) -> Floats:
    """The symmetric square root of the nearest table that has one."""
    variances, axes = np.linalg.eigh(correlations)
    return axes * np.sqrt(np.maximum(variances, 0)) @ axes.T
