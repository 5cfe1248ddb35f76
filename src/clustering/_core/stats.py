"""Statistics that several algorithms share.

- Weighted moments and quantiles of columns that may have missing values.
- Relevance: how well a column separates some clusters, from 0 to 1, and how well an irrelevant
  column does so by chance.
- Resolution: the step in which a column was recorded, such as 1 for a rating or 0.01 for a price.
- A test for bimodality along a line, which looks for a density valley between two modes.
- The choice of the number of clusters.
- Principal axes.

Shapes use n rows, d columns and k clusters.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import ceil
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from clustering._core.types import Bools, Floats, Ints

# --- Moments and quantiles ---

# Added to divisors that may be 0, as for a column that is never observed. Any less is rounding.
TINY = 1e-12
# Shares of the weight that differ by less than this differ only by rounding error.
SHARE_TOLERANCE = 1e-9


def weighted_moments(values: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """The weighted mean, standard deviation and skewness of each column's observed values.

    values is (n, d) and weights is (n,). A constant column gets a standard deviation of 1.
    """
    is_observed = ~np.isnan(values)
    totals = weights @ is_observed + TINY
    means = weights @ np.where(is_observed, values, 0) / totals
    offsets = np.where(is_observed, values - means, 0)
    squares = offsets * offsets
    stds = np.sqrt(weights @ squares / totals)
    stds[stds < TINY] = 1
    return means, stds, weights @ (squares * offsets) / totals / stds**3


class EmpiricalCDF(NamedTuple):
    """The weighted empirical distribution function of each column's observed values.

    `np.nanquantile` takes weights only from NumPy 2. For many small clusters it is also a hundred
    times as slow as a sort, as it goes through the columns in Python.
    """

    # (n, d): each column in increasing order, with its missing values last.
    values: Floats
    # The share of the observed weight up to each value: (n, d), or (n, 1) if all columns agree.
    cumulative: Floats

    @classmethod
    def of(cls, points: Floats, weights: Floats) -> EmpiricalCDF:
        """From (n, d) points and their (n,) positive weights."""
        n_observed = len(points) - np.isnan(points).sum(axis=0)
        if weights.min() == weights.max():  # A sort is five times as fast as an argsort.
            ranks = np.arange(1, len(points) + 1)[:, None]
            is_complete = (n_observed == len(points)).all()
            totals = len(points) if is_complete else np.maximum(n_observed, 1)
            return cls(np.sort(points, axis=0), ranks / totals)
        order = np.argsort(points, axis=0)
        cumulative = weights[order].cumsum(axis=0)
        totals = cumulative[n_observed - 1, np.arange(len(n_observed))]
        return cls(np.take_along_axis(points, order, axis=0), cumulative / totals)

    def quantiles(self, probs: Sequence[float]) -> Floats:
        """(probs, d): the weighted quantiles, as by NumPy's method "averaged_inverted_cdf".

        A quantile that falls exactly between two rows is their mean, as a median is.
        """
        shares = np.array(probs)
        return self.inverse(shares) / 2 + self.inverse(shares + 2 * SHARE_TOLERANCE) / 2

    def inverse(self, probs: Floats) -> Floats:
        """(probs, d): the least value at or below which lies each share of the weight."""
        n_below = (self.cumulative < probs[:, None, None] - SHARE_TOLERANCE).sum(axis=1)
        return self.values[n_below, np.arange(self.values.shape[1])]

    def coverage(self, low: Floats, high: Floats) -> Floats:
        """P(low ≤ x ≤ high), for intervals whose ends are (m, d); NaN where `low` is."""
        shares = np.empty(low.shape)
        cumulative = np.broadcast_to(self.cumulative, self.values.shape)
        for j, values in enumerate(self.values.T):
            before = np.append(0, cumulative[:, j])
            start, stop = values.searchsorted(low[:, j]), values.searchsorted(high[:, j], "right")
            shares[:, j] = before[stop] - before[start]
        return np.where(np.isnan(low), np.nan, shares)


# --- Relevance ---

# The family-wise significance level: the probability that any irrelevant column of a table is taken
# for relevant. This is the conventional value.
ALPHA = 0.05


def correlation_ratio(counts: Floats, sums: Floats, variances: Floats | float) -> Floats:
    """The correlation ratio of each column, η² = Σⱼ nⱼ (μⱼ − μ)² / (n σ²).

    That is the share of its variance that lies between the clusters. counts and sums are (k, d):
    the weight nⱼ and the weighted sum of each cluster's observed values. variances is (d,).
    """
    totals = counts.sum(axis=0) + TINY
    offsets = sums / (counts + TINY) - sums.sum(axis=0) / totals
    return (counts * offsets**2).sum(axis=0) / totals / (variances + TINY)


def null_threshold(dof: Ints | int, n_rows: Floats | float, n_columns: int) -> Floats:
    """The relevance that an irrelevant column exceeds with probability ALPHA / n_columns.

    That is Bonferroni's correction. If column and cluster are independent, the likelihood-ratio
    statistic −n log(1 − relevance) is approximately χ² with `dof` degrees of freedom: k − 1 for a
    numeric column, and (k − 1)(levels − 1) for a categorical one.
    """
    statistic = chdtri(np.maximum(dof, 1), ALPHA / n_columns)
    return -np.expm1(-statistic / np.maximum(n_rows, 1))


def excess_relevance(relevance: Floats, dof: Ints | int, n_rows: Floats, n_columns: int) -> Floats:
    """(relevance − `null_threshold`) × the number of rows in which the column is observed."""
    return (relevance - null_threshold(dof, n_rows, n_columns)) * n_rows


# --- Resolution ---


# Heuristic: a value is common if at least this share of the rows have it.
COMMON_SHARE = 0.02
# A spacing under this share of the column's range is rounding error, like 0.1 + 0.2 − 0.3.
FLOAT_ERROR = 1e-12
# Spacings within this share of each other are equal, which allows for storage as float32.
SPACING_TOLERANCE = 0.01
# Heuristic: a column with fewer distinct values is categorical, so the empty intervals between its
# values are real.
MIN_SCALE_VALUES = 6


class Resolution(NamedTuple):
    """The step in which each column was recorded.

    No cluster is narrower than that step, and the empty intervals between its multiples are no
    evidence of bimodality.
    """

    # The median spacing of the distinct values: about 0 if continuous, and 0 if constant.
    sizes: Floats
    n_values: Ints
    # Whether most spacings have just that size, as on a rating scale.
    is_even: Bools

    @property
    def quantization_variances(self) -> Floats:
        """The variance of the rounding error, step² / 12.

        Unless it is added, splitting the rows by a binary column explains all of its variance.
        """
        return self.sizes**2 / 12


def column_resolution(values: Floats) -> Resolution:
    """The resolution of each column of (n, d) values, in which NaN is a missing value."""
    sizes, n_values, is_even = (np.zeros(values.shape[1], dtype) for dtype in (float, int, bool))
    for j, column in enumerate(values.T):
        distinct, counts = np.unique(column[~np.isnan(column)], return_counts=True)
        n_values[j] = len(distinct)
        if len(distinct) > 1:
            sizes[j], is_even[j] = median_spacing(distinct, counts)
    return Resolution(sizes, n_values, is_even)


def dequantized(
    points: Floats, resolution: Resolution, min_values: int = MIN_SCALE_VALUES
) -> Floats:
    """Uniform dequantization: add U(−step/2, step/2) to each evenly spaced column."""
    is_rounded = resolution.is_even & (resolution.n_values >= min_values)
    within_step = np.random.default_rng(0).uniform(-0.5, 0.5, points.shape)
    return points + within_step * resolution.sizes * is_rounded


def median_spacing(distinct: Floats, counts: Ints) -> tuple[float, bool]:
    """The weighted median spacing of distinct, sorted values, and whether most spacings equal it.

    Spacings between common values have one vote each, so a mean that was imputed for missing
    answers is outvoted. Those beside rare values have less, so a thin tail is outvoted too.
    """
    spacings = np.diff(distinct.astype(float))
    rarer_side = np.minimum(counts[:-1], counts[1:])
    is_real = spacings > FLOAT_ERROR * spacings.sum()
    votes = np.minimum(rarer_side, COMMON_SHARE * counts.sum()) * is_real
    order = spacings.argsort()
    votes_so_far = votes[order].cumsum()
    step = spacings[order[np.searchsorted(votes_so_far, votes_so_far[-1] / 2, side="right")]]
    is_one_step = np.abs(spacings - step) <= SPACING_TOLERANCE * step
    return step, bool(is_one_step.mean() > 0.5)


# --- The test for bimodality ---


# The kernel is cut off at this many σ, or a large cluster's tail would fill the density valley
# beside a small cluster.
KERNEL_RADIUS = 3


def valley_z_score(counts: Floats, variances: Floats, width: float) -> Floats:
    """A test for bimodality along a line: the z-score of each bin as a density valley's floor.

    With f a Gaussian kernel density estimate, the score of a floor b against a mode a is

        z(a, b) = (f(a) − f(b)) / SE(f(a) − f(b)).

    A slope drops from one side only, so the score of b is the smaller of its largest z from the
    left and its largest z from the right. The caller picks the bins that it cares about.

    counts, variances and the result are (..., bins): a histogram's weights, and the sums of their
    squares, which are equal for unweighted rows. `width` is the kernel's σ, in bins.
    """
    modes, floors, errors = density_pairs(counts, variances, width)
    return np.minimum(*from_each_side((modes - floors) / errors))


def valley_depth(counts: Floats, variances: Floats, width: float) -> Floats:
    """The effect size of `valley_z_score`, less one standard error: (f(a) − f(b) − SE) / f(a).

    It is near 1 in an empty interval between many rows, and from −1 to 0 for a unimodal density.
    """
    modes, floors, errors = density_pairs(counts, variances, width)
    higher = np.maximum(modes, floors) + TINY
    return np.minimum(*from_each_side(np.maximum((modes - floors - errors) / higher, -1)))


def density_pairs(
    counts: Floats, variances: Floats, width: float | Floats
) -> tuple[Floats, Floats, Floats]:
    """f(a), f(b) and the standard error of f(a) − f(b). They broadcast to (..., b, a).

    One histogram may be given several widths, (m, 1, 1).
    """
    bins = np.arange(counts.shape[-1])
    offsets = (bins[:, None] - bins) / width
    kernels = np.exp(-0.5 * offsets**2) * (np.abs(offsets) <= KERNEL_RADIUS)
    densities = counts @ kernels
    covariances = (kernels * variances[..., None, :]) @ kernels
    own_variances = np.diagonal(covariances, axis1=-2, axis2=-1)
    of_difference = own_variances[..., :, None] + own_variances[..., None, :] - 2 * covariances
    standard_errors = np.sqrt(np.maximum(of_difference, TINY))
    return densities[..., None, :], densities[..., :, None], standard_errors


def from_each_side(drops: Floats) -> tuple[Floats, Floats]:
    """For each floor, its largest drops from the left and the right; −1 if a side has no bin."""
    is_before = np.tri(drops.shape[-1], k=-1, dtype=bool)
    from_before = drops.max(axis=-1, where=is_before, initial=-1)
    from_after = drops.max(axis=-1, where=is_before.T, initial=-1)
    return from_before, from_after


# --- The number of clusters ---


# Heuristic: scores are noisy in k, so the best k is accepted only once some larger ones have lost:
# this share more, but at most MAX_HEADROOM of them.
HEADROOM = 0.4
MAX_HEADROOM = 5


class Candidates(NamedTuple):
    """The numbers of clusters to try."""

    # Those that are always tried, in ascending order.
    counts: Sequence[int]
    # The search may widen up to this count. It is the last of `counts` if the caller set them.
    limit: int

    def allow(self, count: int) -> bool:
        """Whether the caller would accept this count."""
        return count in self.counts or self.counts[-1] < count <= self.limit

    def starting_at(self, count: int) -> Candidates:
        """A search that goes up from this count while it gains. The caller's own counts stay."""
        if self.limit == self.counts[-1]:
            return self
        first = min(count, self.limit - 1)
        return Candidates([first, first + 1], self.limit)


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
        scores |= {count: score(count) for count in counts}
        best = max(scores, key=scores.__getitem__)
        headroom = min(ceil(HEADROOM * best), MAX_HEADROOM)
        new_top = min(best + headroom, limit)
        counts = range(max(scores) + 1, new_top + 1)
    return Choice(best, scores, at_limit=best == limit)


def calinski_harabasz(total: float, within: float, shape: tuple[int, int], k: int) -> float:
    """The Calinski–Harabasz index, (B / (k − 1)) / (W / (n − k)).

    W is the sum of squares within the clusters, and B = total − W is that between them. In a table
    of one column the index grows with k whatever the clusters are, so there it is divided by k.
    """
    if total <= 0 or k == 1:
        return 0.0
    n, d = shape
    within = max(within, 1e-12 * total)  # Any less is rounding: every cluster is one point.
    return (total - within) / within * (n - k) / (k - 1) / (k if d == 1 else 1)


# --- Principal axes ---

# A variance under this share of the largest is rounding error.
NEGLIGIBLE_VARIANCE = 1e-12


def principal_axes(points: Floats, weights: Floats, count: int | None = None) -> Floats:
    """Weighted PCA: the leading eigenvectors of the covariance of (n, d) points, as (d, count).

    Without a count, all are returned. Axes without variance are left out. If d > n, they come from
    the n × n Gram matrix.
    """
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
