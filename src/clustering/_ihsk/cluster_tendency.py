"""Whether dependent columns are only one continuous cloud.

A *cloud* is a correlated Gaussian whose columns were each bent, rounded or cut in any way that
keeps their order: a Gaussian copula. The columns are compared with generated clouds that have
the same values, gaps and correlations. Clusters split better than those do.
"""

from __future__ import annotations

from itertools import product

import numpy as np
from scipy import special, stats

from clustering._core.stats import median_spacing, valley_z_score
from clustering._core.types import Bools, Floats, Ints
from clustering._ihsk.dependence import is_curved_formula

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


# --- Whether one column's values have more than one peak.


# Enough bins to show the valleys between twenty peaks.
N_BINS = 48
# The counts are smoothed over each of these numbers of bins, to find valleys of any width.
WIDTHS = (0.5, 1.5, 4)
# The bins leave out one in this many distinct values at each end, and one more.
VALUES_PER_OUTLIER = 400
# The many overlapping windows find false valleys in a uniform column, the hardest case, as often as
# one separate try for so many rows would, up to so many tries. That is from simulation.
ROWS_PER_TRY, MAX_TRIES = 10, 60
# Counts that are over twice as rough as chance makes them have heaps. This many times the excess
# is added to their variance. With less, a list of a few popular prices has peaks.
HEAP_DOUBT = 4
# A scale of fewer steps than this, such as months or marks from 0 to 10, is too coarse to judge.
MIN_STEPS = 12
# Two peaks of two values each, and an outlier at each end.
MIN_VALUES = 6


def valley_chance(columns: Floats) -> Floats:
    """For each column, the chance that a single peak would show so deep a valley.

    columns is (d, n), with NaN for a gap.
    """
    counts, variances = np.zeros((2, len(columns), N_BINS))
    for j, column in enumerate(columns):
        values, repeats = np.unique(column[~np.isnan(column)], return_counts=True)
        if len(values) < MIN_VALUES:
            continue
        step, _ = median_spacing(values, repeats)
        if values[-1] - values[0] > (MIN_STEPS - 0.5) * step:
            counts[j], variances[j] = _histogram(values, repeats, step)
    evidence = np.max([valley_z_score(counts, variances, width) for width in WIDTHS], axis=(0, 2))
    n_tries = np.clip(counts.sum(axis=1) / ROWS_PER_TRY, 2, MAX_TRIES)
    return np.minimum(n_tries * special.ndtr(-evidence), 1)


def _histogram(values: Floats, repeats: Ints, step: float) -> tuple[Floats, Floats]:
    """The count of rows in each bin, and its variance.

    A heap of zeros or of round numbers is no peak. So counts are the less sure, the rougher they
    are from one value to the next.
    """
    roughness = np.zeros(len(values))
    # a − 2b + c has 6 times the variance of a count.
    roughness[1:-1] = (repeats[:-2] - 2 * repeats[1:-1] + repeats[2:]) ** 2 / 6
    n_outliers = 1 + len(values) // VALUES_PER_OUTLIER
    inner = slice(n_outliers, -n_outliers)

    # Each value's rows are spread over its step, or the bins between values would be valleys.
    reach = np.minimum(values[1:] - values[:-1], step) / 2
    spans = np.column_stack([values, values])
    spans[1:, 0] -= reach
    spans[:-1, 1] += reach
    spans = spans[inner].ravel()
    edges = np.linspace(spans[0], spans[-1], N_BINS + 1)

    def binned(amounts: Floats | Ints) -> Floats:
        so_far = amounts.cumsum()
        at_edges = np.interp(edges, spans, np.array([so_far - amounts, so_far]).T.ravel())
        return at_edges[1:] - at_edges[:-1]

    counts = binned(repeats[inner])
    excess = np.maximum(binned(roughness[inner]) - 2 * counts, 0)
    # A value that is spread over several bins errs in all of them at once.
    bins_per_value = max(step / (edges[1] - edges[0]), 1)
    return counts, (counts + HEAP_DOUBT * excess) * bins_per_value
