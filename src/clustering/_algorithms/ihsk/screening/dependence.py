"""Dependence between two columns of any kind.

Each column becomes a few uncorrelated *contrasts* with a mean of 0 and a variance of at most 1.
If two columns are independent, n times the sum of the squared correlations between their
contrasts is at most χ². A contrast is 0 at a gap, and n counts the rows that have
both columns, so columns that are only missing together do not depend.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from clustering._algorithms.ihsk.screening.columns import TO_UNIT_VARIANCE, Columns
from clustering._core.types import Bools, Floats, Ints

# A number's contrasts are polynomials of its rank, up to this degree. The first correlate as
# Spearman's ranks do. The others show clusters that leave columns uncorrelated, as in a cross.
DEGREE = 4
# A category has a contrast for each of its most common levels, up to this many.
MAX_LEVELS = 24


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


def pairwise(columns: Columns, level: float) -> Dependence:
    """Test every pair. Two independent columns are linked with a chance under `level`."""
    known = columns.is_known.astype(np.float32)
    n_shared = np.maximum(known @ known.T, 1)
    contrasts, starts = _contrasts(columns)
    squares = contrasts @ contrasts.T
    squares *= squares
    # Multiplying by this adds up the contrasts of each column.
    owners = _membership(np.arange(len(starts)).repeat(count_contrasts(columns)))
    statistic = owners @ (owners @ squares).T / n_shared
    trend_statistic = squares[np.ix_(starts, starts)] / n_shared
    counts = count_contrasts(columns) - columns.is_nominal  # A category's shares add up to 1.
    freedom = np.outer(counts, counts)

    # A category of more levels than contrasts is tested on all its levels.
    for j in np.flatnonzero(columns.is_nominal & (columns.n_distinct > MAX_LEVELS)):
        is_known = known[j] > 0
        excess, n_levels = _agreement(columns.codes[j, is_known], contrasts[:, is_known])
        freedom[j] = freedom[:, j] = n_levels * counts
        statistic[j] = statistic[:, j] = owners @ excess + freedom[j]

    # The trend alone is tried too, as it shows a weak correlation better.
    distinct = np.unique(freedom)
    limits = special.chdtri(distinct, level / 2)[distinct.searchsorted(freedom)]
    links = (statistic > limits) | (trend_statistic > special.chdtri(1, level / 2))

    # Pearson's coefficient of contingency. For a Gaussian pair, both it and the trend are near ρ².
    excess = np.maximum(statistic - freedom, 0) / n_shared
    strength = np.maximum(excess / (1 + excess), trend_statistic / n_shared).clip(max=1)
    np.fill_diagonal(strength, 0)
    np.fill_diagonal(links, False)
    return Dependence(strength, links)


def count_contrasts(columns: Columns) -> Ints:
    """How many contrasts each column has."""
    of_number = np.minimum(columns.n_distinct - 1, DEGREE)
    return np.where(columns.is_nominal, np.minimum(columns.n_distinct, MAX_LEVELS), of_number)


def _contrasts(columns: Columns) -> tuple[Floats, Ints]:
    """All contrasts, one to a row, and the row at which those of each column start."""
    counts, is_known = count_contrasts(columns), columns.is_known
    starts = counts.cumsum() - counts
    contrasts = np.empty((counts.sum(), is_known.shape[1]), np.float32)
    for place, polynomial in enumerate(_polynomials(columns)):
        numbers = np.flatnonzero(~columns.is_nominal & (counts > place))
        contrasts[starts[numbers] + place] = (polynomial * is_known)[numbers]
    for j in np.flatnonzero(columns.is_nominal):
        contrasts[starts[j] : starts[j] + counts[j]] = _indicators(columns.codes[j], is_known[j])
    return contrasts, starts


def _polynomials(columns: Columns) -> list[Floats]:
    """Legendre's polynomials of degrees 1 to 4, each averaged over the span of equal values.

    That is what breaking ties at random would give on average, so a rare value cannot fake a link.
    """
    middle, half_span = columns.trends / TO_UNIT_VARIANCE, columns.shares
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
    centered = ((codes == levels[:, None]) - shares) * is_known
    return centered / np.sqrt(np.maximum(shares, rare_share))


def _agreement(codes: Ints, contrasts: Floats) -> tuple[Floats, int]:
    """How far rows of the same level agree on each contrast; and the number of levels.

    It is the analysis of variance's χ² less its mean. Leaving out each row's product with itself
    does that, and keeps it sound for levels of one or two rows.
    """
    _, levels, sizes = np.unique(codes, return_inverse=True, return_counts=True)
    members = _membership(levels)
    centered = contrasts.T - contrasts.mean(axis=1)
    between_rows = (members @ centered) ** 2 - members @ centered**2
    return (1 / sizes) @ between_rows, len(sizes)


def _membership(labels: Ints) -> sparse.csr_array:
    """A row for each label, with a 1 wherever that label stands."""
    return sparse.csr_array((np.ones(len(labels), np.float32), (labels, np.arange(len(labels)))))
