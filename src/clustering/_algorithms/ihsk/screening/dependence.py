"""Dependence between columns of any kind.

Each column becomes a few uncorrelated *contrasts* with a mean of 0 and a variance of at most 1.
If two columns are independent, n times the sum of the squared correlations between their
contrasts is at most χ². A contrast is 0 at a gap, and n counts the rows that have
both columns, so columns that are only missing together do not depend.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse, stats
from scipy.sparse.csgraph import connected_components

from clustering._algorithms.ihsk.screening.ranks import Ranks
from clustering._core.types import Bools, Floats, Ints

# A number's contrasts are polynomials of its rank, up to this degree. The first correlate as
# Spearman's ranks do. The others show clusters that leave columns uncorrelated, as in a cross.
DEGREE = 4
# A category has a contrast for each of its most common levels, up to this many.
MAX_LEVELS = 24
# Contrasts are multiplied for this many columns at a time, which bounds the memory.
COLUMNS_AT_ONCE = 64


class Dependence(NamedTuple):
    """Two symmetric tables with nothing on the diagonal."""

    # From 0 to 1, like a squared correlation.
    strength: Floats
    # Whether the pair depends by more than chance.
    links: Bools

    def among(self, is_kept: Bools) -> "Dependence":
        """The same, with nothing for a column that is not kept."""
        both_kept = np.outer(is_kept, is_kept)
        return Dependence(self.strength * both_kept, self.links & both_kept)


def pairwise(ranks: Ranks, level: float) -> Dependence:
    """Test every pair. Two independent columns are linked with a chance under `level`."""
    known = ranks.is_known.astype(np.float32)
    n_shared = np.maximum(known @ known.T, 1)
    trends = trend(ranks)
    trend_statistic = np.square(trends @ trends.T) / n_shared
    full_statistic = _summed_squared_products(ranks) / n_shared

    counts = count_contrasts(ranks) - ranks.is_nominal  # A category's shares add up to 1.
    freedom = np.outer(counts, counts)
    limits = stats.chi2.isf(level / 2, np.arange(1, freedom.max() + 1))
    links = (trend_statistic > limits[0]) | (full_statistic > limits[freedom - 1])

    # Pearson's coefficient of contingency. For a Gaussian pair, both it and the trend are near ρ².
    excess = np.maximum(full_statistic - freedom, 0) / n_shared
    strength = np.maximum(excess / (1 + excess), trend_statistic / n_shared).clip(max=1)
    np.fill_diagonal(strength, 0)
    np.fill_diagonal(links, False)
    return Dependence(strength, links)


def linked_sets(links: Bools) -> list[Ints]:
    """The sets of two or more columns that links join."""
    set_of = connected_components(sparse.csr_matrix(links), directed=False)[1]
    return [np.flatnonzero(set_of == i) for i in np.flatnonzero(np.bincount(set_of) > 1)]


def trend(ranks: Ranks) -> Floats:
    """The first contrast: the rank itself, with a variance of 1 if there are no ties."""
    return 3**0.5 * ranks.middles()


def total_correlation(ranks: Ranks) -> Floats:
    """Each column's sum of squared correlations with all columns, by the smaller Gram matrix."""
    trends = trend(ranks)
    trends /= np.linalg.norm(trends, axis=1, keepdims=True)
    return np.einsum("dn,dn->d", np.linalg.multi_dot([trends, trends.T, trends]), trends)


def count_contrasts(ranks: Ranks) -> Ints:
    """How many contrasts each column has."""
    of_number = np.minimum(ranks.n_distinct - 1, DEGREE)
    return np.where(ranks.is_nominal, np.minimum(ranks.n_distinct, MAX_LEVELS), of_number)


def _summed_squared_products(ranks: Ranks) -> Floats:
    """For each pair of columns, the sum over their contrasts of the squared inner product."""
    contrasts, starts = _contrasts(ranks)
    d = len(ranks.below)
    # Multiplying by this adds up the contrasts of each column.
    ones = np.ones(len(contrasts), np.float32)
    owners = sparse.csr_matrix((ones, np.arange(len(contrasts)), starts))
    sums = np.zeros((d, d), np.float32)
    for first in range(0, d, COLUMNS_AT_ONCE):  # The upper triangle, a strip at a time.
        last = min(first + COLUMNS_AT_ONCE, d)
        strip, rest = slice(starts[first], starts[last]), slice(starts[first], None)
        squares = np.square(contrasts[strip] @ contrasts[rest].T)
        by_column = owners[first:last, strip] @ squares
        sums[first:last, first:] = by_column @ owners[first:, rest].T
    return np.triu(sums) + np.triu(sums, 1).T


def _contrasts(ranks: Ranks) -> tuple[Floats, Ints]:
    """All contrasts, one to a row, and the row at which those of each column start."""
    counts, is_known = count_contrasts(ranks), ranks.is_known
    starts = np.append(0, counts.cumsum())
    contrasts = np.empty((starts[-1], ranks.below.shape[1]), np.float32)
    for place, polynomial in enumerate(_polynomials(ranks.middles(), ranks.half_spans())):
        numbers = np.flatnonzero(~ranks.is_nominal & (counts > place))
        contrasts[starts[numbers] + place] = (polynomial * is_known)[numbers]
    for j in np.flatnonzero(ranks.is_nominal):
        contrasts[starts[j] : starts[j + 1]] = (
            _indicators(ranks.below[j], is_known[j]) * is_known[j]
        )
    return contrasts, starts


def _polynomials(middle: Floats, half_span: Floats) -> list[Floats]:
    """Legendre's polynomials of degrees 1 to 4, each averaged over the span of equal values.

    That is what breaking ties at random would give on average, so a rare value cannot fake a link.
    """
    middle_2, half_span_2 = middle**2, half_span**2
    mean_square = middle_2 + half_span_2 / 3
    mean_cube = middle * (middle_2 + half_span_2)
    mean_fourth = middle_2**2 + 2 * middle_2 * half_span_2 + half_span_2**2 / 5
    return [
        3**0.5 * middle,
        5**0.5 * (3 * mean_square - 1) / 2,
        7**0.5 * (5 * mean_cube - 3 * middle) / 2,
        9**0.5 * (35 * mean_fourth - 30 * mean_square + 3) / 8,
    ]


def _indicators(codes: Ints, is_known: Bools) -> Floats:
    """Centered indicators of the most common levels, scaled as in Pearson's χ² test.

    That test fails where less than one row is expected in a cell, so rare levels count for less.
    """
    counts = np.bincount(codes[is_known])
    levels = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), MAX_LEVELS)]
    shares = (counts[levels, None] / counts.sum()).astype(np.float32)
    rare_share = float(counts.sum()) ** -0.5
    return ((codes == levels[:, None]) - shares) / np.sqrt(np.maximum(shares, rare_share))
