"""Relevance: how well a column tells some clusters apart, from 0 to 1.

Numbers and categories are measured in one currency. A Gaussian number of relevance r has a mutual
information of −log(1 − r) / 2 with the cluster, and a category gets the r that says as much.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import ceil
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, rel_entr

from clustering._core.types import Bools, Floats, Ints

# The chance that any irrelevant column of a table passes for relevant.
ALPHA = 0.05
# Keeps a cluster in which a column is never known from dividing by zero.
TINY = 1e-12


def correlation_ratio(counts: Floats, sums: Floats, variances: Floats) -> Floats:
    """The share of each column's variance that lies between the clusters.

    counts and sums are (k, d): the weight and the sum of each cluster's known values.
    """
    totals = counts.sum(axis=0) + TINY
    offsets = sums / (counts + TINY) - sums.sum(axis=0) / totals
    return (counts * offsets**2).sum(axis=0) / totals / (variances + TINY)


def information_correlation(counts: Floats, n_levels: Ints) -> Floats:
    """The relevance of each category. counts is (k, levels), with all categories side by side."""
    first_levels = n_levels.cumsum() - n_levels
    sizes = np.add.reduceat(counts, first_levels, axis=1) + TINY
    totals = sizes.sum(axis=0)
    if_independent = (sizes / totals).repeat(n_levels, axis=1) * counts.sum(axis=0)
    terms = rel_entr(counts, if_independent + TINY).sum(axis=0)
    information = np.add.reduceat(terms, first_levels) / totals
    return -np.expm1(-2 * information)


def null_threshold(freedom: Ints | int, n_rows: Floats | float, n_columns: int) -> Floats:
    """The relevance that the best of so many irrelevant columns rarely passes.

    A number has k − 1 degrees of freedom, and a category that many for all its levels but one.
    """
    distinct, place = np.unique(freedom, return_inverse=True)
    statistic = chdtri(np.maximum(distinct, 1), ALPHA / n_columns)[place].reshape(np.shape(freedom))
    return -np.expm1(-statistic / np.maximum(n_rows, 1))


def excess_relevance(
    relevance: Floats, freedom: Ints | int, n_rows: Floats, n_columns: int
) -> Floats:
    """Relevance less `null_threshold`, times the rows that have the column."""
    return (relevance - null_threshold(freedom, n_rows, n_columns)) * n_rows


# --- The step in which a column was recorded: 1 for a rating, 0.01 for a price.
#
# No cluster is narrower than that step, and the gaps between a column's values are no valleys.


# A value is common if this share of the rows have it.
COMMON = 0.02
# A jump under this share of the column's range is an error of floating point, like 0.1 + 0.2 − 0.3.
FLOAT_ERROR = 1e-12
# Jumps within this share of each other are equal. It allows for values that were stored as float32.
TOLERANCE = 0.01
# A column with fewer values than this is a category, whose gaps are real.
MIN_SCALE_VALUES = 6


class Resolution(NamedTuple):
    """How each column was recorded."""

    # The typical jump from a value to the next: about 0 if continuous, and 0 if constant.
    sizes: Floats
    n_values: Ints
    # Whether most jumps are of just that size, as on a scale.
    is_even: Bools

    @property
    def quantization_variances(self) -> Floats:
        """What rounding has hidden. Without it, a cut along a yes-or-no would explain all of it."""
        return self.sizes**2 / 12


def column_resolution(values: Floats) -> Resolution:
    """The steps of (n, d) values, with NaN for a gap."""
    d = values.shape[1]
    steps = Resolution(np.zeros(d), np.zeros(d, int), np.zeros(d, bool))
    for j, column in enumerate(values.T):
        distinct, counts = np.unique(column[~np.isnan(column)], return_counts=True)
        steps.n_values[j] = len(distinct)
        if len(distinct) > 1:
            steps.sizes[j], steps.is_even[j] = median_spacing(distinct.astype(float), counts)
    return steps


def dequantized(points: Floats, steps: Resolution, fewest_values: int = MIN_SCALE_VALUES) -> Floats:
    """The points, each moved to a random place within its step."""
    is_rounded = steps.is_even & (steps.n_values >= fewest_values)
    within_step = np.random.default_rng(0).uniform(-0.5, 0.5, points.shape)
    return points + within_step * steps.sizes * is_rounded


def median_spacing(distinct: Floats, counts: Ints) -> tuple[float, bool]:
    """The median jump between distinct, sorted values, and whether most jumps equal it.

    Jumps between common values have one vote each, so a mean that was put in for missing answers
    is outvoted. Those beside rare values have less, so a thin tail is outvoted too.
    """
    jumps = np.diff(distinct)
    rarer_side = np.minimum(counts[:-1], counts[1:])
    votes = np.minimum(rarer_side, COMMON * counts.sum()) * (jumps > FLOAT_ERROR * jumps.sum())
    order = jumps.argsort()
    votes_so_far = votes[order].cumsum()
    step = jumps[order[np.searchsorted(votes_so_far, votes_so_far[-1] / 2, side="right")]]
    is_one_step = np.abs(jumps - step) <= TOLERANCE * step
    return step, bool(is_one_step.mean() > 0.5)


# --- The valley test: do the rows along a line thin out between two places where they are denser?
#
# The line comes as a histogram, (..., bins), with any leading axes. `counts` is the weight of the
# rows in each bin, and `variances` is the sum of their squared weights, so for plain rows the two
# are equal. A Gaussian window, whose σ is `width` bins, smooths the counts into *heights*.
#
# Every bin is tried as the floor of a valley, and the caller picks the bins that it cares about. A
# slope falls from one side only, so a floor is judged by the lesser of its two falls.


# Keeps an empty stretch, which has neither height nor error, from dividing by zero.
MIN_VARIANCE = 1e-12
# A window ends at this many widths, or a large cluster would fill the gap beside a small one.
KERNEL_RADIUS = 3


def valley_z_score(counts: Floats, variances: Floats, width: float, ripple: float = 0) -> Floats:
    """By how many standard errors each bin lies under a peak on both sides.

    Enough rows make any dip significant. So it counts only beyond a share `ripple` of the peak.
    """
    peaks, floors, errors = _compare_heights(counts, variances, width)
    return _lesser_side(((1 - ripple) * peaks - floors) / errors)


def valley_depth(counts: Floats, variances: Floats, width: float) -> Floats:
    """By what share each bin lies under a peak on both sides, less one standard error.

    It is near 1 in an empty gap between many rows, and from −1 to 0 where there is no valley.
    """
    peaks, floors, errors = _compare_heights(counts, variances, width)
    higher = np.maximum(peaks, floors) + MIN_VARIANCE
    return _lesser_side(np.maximum((peaks - floors - errors) / higher, -1))


def _compare_heights(
    counts: Floats, variances: Floats, width: float
) -> tuple[Floats, Floats, Floats]:
    """Two heights and the standard error of their difference. They broadcast to (floor, peak)."""
    bins = np.arange(counts.shape[-1])
    offsets = (bins[:, None] - bins) / width
    windows = np.exp(-0.5 * offsets**2) * (np.abs(offsets) <= KERNEL_RADIUS)
    heights = counts @ windows
    covariances = (windows * variances[..., None, :]) @ windows
    own = np.diagonal(covariances, axis1=-2, axis2=-1)
    of_difference = own[..., :, None] + own[..., None, :] - 2 * covariances
    return (
        heights[..., None, :],
        heights[..., :, None],
        np.sqrt(np.maximum(of_difference, MIN_VARIANCE)),
    )


def _lesser_side(falls: Floats) -> Floats:
    """Of the greatest fall from each side to each floor, the lesser. −1 if a side has no bin."""
    is_before = np.tri(falls.shape[-1], k=-1, dtype=bool)
    from_before = falls.max(axis=-1, where=is_before, initial=-1)
    from_after = falls.max(axis=-1, where=is_before.T, initial=-1)
    return np.minimum(from_before, from_after)


# --- The search over numbers of clusters, for any algorithm that can score one.


# Scores are ragged, so the best count is believed only once some larger ones have lost: this
# share more, but no more than MAX_HEADROOM of them.
HEADROOM = 0.4
MAX_HEADROOM = 5


class Candidates(NamedTuple):
    """The numbers of clusters to try."""

    # Those that are always tried, rising.
    counts: Sequence[int]
    # The search may widen up to this count. It is the last of `counts` if the caller set them.
    limit: int

    def allow(self, count: int) -> bool:
        """Whether the caller would accept this count."""
        return count in self.counts or self.counts[-1] < count <= self.limit


class Choice(NamedTuple):
    """The best number of clusters, and the score of each one tried."""

    best: int
    scores: dict[int, float]
    # Whether the best is the largest count allowed, so that a larger one might be better still.
    at_limit: bool = False


def choose_n_clusters(score: Callable[[int], float], candidates: Candidates) -> Choice:
    """Score the candidates, and larger counts for as long as the best is near the top.

    The highest score wins, and the smaller count wins a tie. A lone candidate is not scored.
    """
    counts, limit = candidates
    if counts[0] == limit:
        return Choice(limit, {})
    scores: dict[int, float] = {}
    while counts:
        for count in counts:
            scores[count] = score(count)
        best = max(scores, key=scores.__getitem__)
        headroom = min(ceil(HEADROOM * best), MAX_HEADROOM)
        new_top = min(best + headroom, limit)
        counts = range(max(scores) + 1, new_top + 1)
    return Choice(best, scores, at_limit=best == limit)


def calinski_harabasz(total: float, within: float, shape: tuple[int, int], k: int) -> float:
    """Variance between k clusters over variance within them, each per degree of freedom.

    In a table of one column, that grows with k whatever the clusters are, so it is divided by k.
    """
    if total <= 0 or k == 1:
        return 0.0
    n, d = shape
    within = max(within, 1e-12 * total)  # Any less is rounding: every cluster is one point.
    return (total - within) / within * (n - k) / (k - 1) / (k if d == 1 else 1)


# A variance under this share of the largest is rounding error.
NEGLIGIBLE_VARIANCE = 1e-12


def principal_axes(points: Floats, weights: Floats, count: int) -> Floats:
    """Up to `count` directions of most variance, as columns. Works on the shorter side."""
    mean = weights @ points / weights.sum()
    centered = (points - mean) * np.sqrt(weights)[:, None]
    is_wide = points.shape[1] > len(points)
    gram = centered @ centered.T if is_wide else centered.T @ centered
    # All are computed, as LAPACK returns too few of a subset whose edge falls among tied values.
    variances, vectors = np.linalg.eigh(gram)
    is_real = variances > NEGLIGIBLE_VARIANCE * variances[-1]
    leading = np.flatnonzero(is_real)[::-1][:count]
    if is_wide:
        return centered.T @ vectors[:, leading] / np.sqrt(variances[leading])
    return vectors[:, leading]
