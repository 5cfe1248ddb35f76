"""The M step on the whole sample: one mixture's parameters, from the values that are known."""

import numpy as np

from clustering._algorithms.ihsk.robust.gaussian import raised, regularized
from clustering._algorithms.ihsk.robust.mixture import Components
from clustering._algorithms.ihsk.robust.prepare import Sample
from clustering._algorithms.ihsk.robust.selection import (
    Levels,
)
from clustering._core.types import Floats

# Past this many numbers, there are too few rows to learn their correlations.
MAX_CORRELATED = 256
# Correlations are shrunk by at least this share, and by more where rows are few for the columns.
MIN_SHRINKAGE = 0.02
# Keeps the mean of no rows at 0, the table's own.
TINY = 1e-9


def maximize(sample: Sample, memberships: Floats, *, independent: bool = False) -> Components:
    """The M step. With `independent`, the numbers have variances and no correlations."""
    (n, k), (numbers, indicators) = memberships.shape, sample.cells
    shares = (memberships.sum(axis=0) + 1) / (n + k)

    means, _ = known_means(numbers, memberships)
    precision: Floats
    if independent or numbers.shape[1] > MAX_CORRELATED:
        within = within_clusters(numbers, memberships, means, is_correlated=False)
        precision = 1 / raised(within, sample.floor)
    else:
        within = within_clusters(numbers, memberships, means, is_correlated=True)
        shrinkage = max(MIN_SHRINKAGE, len(within) / (n + len(within)))
        precision = np.linalg.inv(regularized(within, sample.floor, shrinkage))

    counts = (indicators.T @ memberships).T
    levels = levels_of(sample, counts)
    log_levels = levels.lifts(counts) + np.log(levels.shares)
    return Components(sample.scaling, shares, means, precision, log_levels)


def known_means(numbers: Floats, memberships: Floats) -> tuple[Floats, Floats]:
    """Each cluster's mean of each number, and how many rows that rests on: both (k, d)."""
    is_gap = np.isnan(numbers)
    if is_gap.any():
        numbers, counts = np.where(is_gap, 0, numbers), memberships.T @ ~is_gap
    else:
        counts = np.outer(memberships.sum(axis=0), np.ones(numbers.shape[1]))
    return memberships.T @ numbers / (counts + TINY), counts


def within_clusters(
    numbers: Floats, memberships: Floats, means: Floats, *, is_correlated: bool
) -> Floats:
    """The covariance within clusters, or its diagonal.

    It is that of the rows about their expected means, plus that of the means about those.
    """
    is_gap = np.isnan(numbers)
    residuals = numbers - memberships @ means
    residuals[is_gap] = 0
    residuals /= np.sqrt(np.maximum(len(numbers) - is_gap.sum(axis=0), 1))
    doubt = (np.diag(memberships.sum(axis=0)) - memberships.T @ memberships) / len(numbers)
    if is_correlated:
        return residuals.T @ residuals + means.T @ doubt @ means
    return np.einsum("nd,nd->d", residuals, residuals) + (means * (doubt @ means)).sum(axis=0)


def levels_of(sample: Sample, counts: Floats) -> Levels:
    """The sample's levels, given their counts in each cluster."""
    return Levels(sample.scaling.n_levels[sample.scaling.n_numbers :], counts.sum(axis=0))


def one_cluster(sample: Sample) -> Components:
    """All rows as one cluster, with independent columns."""
    return maximize(sample, np.ones((len(sample.positions), 1)), independent=True)
