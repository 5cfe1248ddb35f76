"""Dependence between two columns of any kind.

Each column becomes a few uncorrelated *contrasts* with a mean of 0 and a variance of at most 1.
If two columns are independent, n times the sum of the squared correlations between their
contrasts is at most χ². A contrast is 0 at a gap, and n counts the rows that have
both columns, so columns that are only missing together do not depend.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse, special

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

    def among(self, is_kept: Bools) -> Dependence:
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


# --- The columns under test, with their ranks, which no unit, skew or outlier can change.


# Ranks from −1 to 1 have a variance of 1/3.
TO_UNIT_VARIANCE = 3**0.5


class Columns(NamedTuple):
    """The first four are (d, n), and the others (d,)."""

    # NaN at a gap.
    values: Floats
    # Each value's place among the distinct values. 0 at a gap.
    codes: Ints
    # Ranks with a mean of 0, and a variance of 1 if there are no ties. 0 at a gap.
    trends: Floats
    # The share of the known rows that have the same value. 0 at a gap.
    shares: Floats
    n_distinct: Ints
    # Three or more levels in no order. A category of two levels is treated as a number.
    is_nominal: Bools
    # skewness² − kurtosis: −3 for a Gaussian, −1.8 for a uniform column, and −1 for two spikes.
    flatness: Floats

    @classmethod
    def of(cls, values: Floats, is_category: Bools) -> Columns:
        """Rank columns that vary, (d, n)."""
        codes = np.zeros(values.shape, np.int32)
        trends, shares = np.zeros((2, *values.shape), np.float32)
        # SciPy's `rankdata` would give no codes or shares.
        for j, column in enumerate(values):
            known = np.flatnonzero(~np.isnan(column))
            _, places, counts = np.unique(column[known], return_inverse=True, return_counts=True)
            # Equal values share the middle of their span of ranks.
            ranks = (2 * counts.cumsum() - counts) / len(known) - 1
            codes[j, known] = places
            trends[j, known] = TO_UNIT_VARIANCE * ranks[places]
            shares[j, known] = counts[places] / len(known)
        n_distinct = codes.max(axis=1) + 1
        is_nominal = is_category & (n_distinct > 2)
        return cls(values, codes, trends, shares, n_distinct, is_nominal, _flatness(values))

    def only(self, columns: Ints) -> Columns:
        """The same for some of the columns."""
        return Columns._make(part[columns] for part in self)

    @property
    def is_known(self) -> Bools:
        """False at the gaps."""
        return self.shares > 0

    def scores(self) -> Floats:
        """Normal scores: what a standard Gaussian has at the same ranks. NaN at a gap."""
        quantiles = (self.trends.astype(float) / TO_UNIT_VARIANCE + 1) / 2
        return np.where(self.is_known, special.ndtri(quantiles), np.nan)


def _flatness(values: Floats) -> Floats:
    """Each column's skewness² − kurtosis, over the rows that have a value."""
    is_known = ~np.isnan(values)
    n_known = is_known.sum(axis=1)
    centered = np.where(is_known, values - np.nanmean(values, axis=1, keepdims=True), 0)
    squares = centered * centered
    variance = squares.sum(axis=1) / n_known
    skewness = (squares * centered).sum(axis=1) / n_known / variance**1.5
    kurtosis = (squares * squares).sum(axis=1) / n_known / variance**2
    return skewness**2 - kurtosis


# --- Columns that say again what another says. They depend perfectly, which is no sign of clusters.


# A column is compared with this many of the columns that it depends on most.
CANDIDATES = 3
# The share of a column's rows that the column kept in its place must know.
MIN_COVERAGE = 0.5
# Past this share of the highest squared correlation that their ties allow, ranks are in one order.
SAME_ORDER = 0.998
# A lookup may make this share of the errors that guessing the most common value makes.
LOOKUP_ERRORS = 0.02


def restated(columns: Columns, dependence: Dependence) -> Ints:
    """For each column, the one that it is a function of, or else itself.

    Of two such columns the finer is kept: the city and not its region, the age and not its band.
    If they are equally fine, a name is better than a code, and a hump than a long tail.
    """
    original = np.arange(len(columns.values))
    is_kept = np.zeros(len(original), bool)
    best_first = np.lexsort((-columns.flatness, ~columns.is_nominal, -columns.n_distinct))
    for column in best_first:
        sources = np.flatnonzero(dependence.links[column] & is_kept)
        strongest_first = np.argsort(-dependence.strength[column, sources], kind="stable")
        for source in sources[strongest_first[:CANDIDATES]]:
            if _is_function_of(columns, column, source):
                original[column] = source
                break
        is_kept[column] = original[column] == column
    return original


def _is_function_of(columns: Columns, column: int, source: int) -> bool:
    """Whether the source tells the column's value, in the rows that have both."""
    is_known = columns.shares[column] > 0
    shared = is_known & (columns.shares[source] > 0)
    if shared.sum() < MIN_COVERAGE * is_known.sum():
        return False
    values, keys = columns.codes[column, shared], columns.codes[source, shared]
    if _is_lookup(values, keys):
        return True
    return not columns.is_nominal[source] and _is_in_order(values, keys, columns.is_nominal[column])


def _is_lookup(values: Ints, keys: Ints) -> bool:
    """Whether rows with the same key have the same value: Goodman and Kruskal's λ is near 1."""
    is_repeated = np.bincount(keys)[keys] > 1
    if is_repeated.mean() < MIN_COVERAGE:  # Keys that occur once would tell anything.
        return False
    values, keys = values[is_repeated], keys[is_repeated]
    n_values = int(values.max()) + 1
    pairs, counts = np.unique(keys.astype(np.int64) * n_values + values, return_counts=True)
    most_common = np.zeros(keys.max() + 1, int)
    np.maximum.at(most_common, pairs // n_values, counts)
    errors = len(values) - most_common.sum()
    errors_without_key = len(values) - np.bincount(values).max()
    return bool(errors < LOOKUP_ERRORS * errors_without_key)


def _is_in_order(values: Ints, keys: Ints, is_nominal: bool) -> bool:
    """Whether the values only rise or only fall with the keys, as a logarithm or bands do."""
    key_ranks = _centered_ranks(keys)
    if is_nominal:  # Bands with names are put in the order of their keys.
        mean_keys = np.bincount(values, key_ranks) / np.maximum(np.bincount(values), 1)
        values = mean_keys.argsort().argsort()[values]
    value_ranks = _centered_ranks(values)
    # In perfect order, a value's rank is the mean rank of its keys, and this slope is ±1.
    slope = value_ranks @ key_ranks / max(np.square(value_ranks).sum(), 1)
    return bool(slope**2 > SAME_ORDER)


def _centered_ranks(codes: Ints) -> Floats:
    """The ranks of small whole numbers about their mean. Equal numbers share a rank."""
    counts = np.bincount(codes)
    return (counts.cumsum() - counts / 2 - len(codes) / 2)[codes]


# --- Columns that were worked out from several others, such as a total, a product or a percentage.
#
# A formula bends the rows onto a thin sheet, which would pass for clusters. But clusters make all
# their columns depend on one another, whereas the parts of a formula may be independent. That also
# tells which column is the result: revenue, and not price or quantity.


# A formula leaves at most this share of its variance to rounding, and to what a quadratic misses.
UNEXPLAINED = 0.05
# It also leaves at most this share of what a plainer account does, or that account will do.
LEFT_OF_PLAINER = 0.5
# The strengths of independent parts add up to 1 at most, give or take this much chance.
MAX_TOTAL_STRENGTH = 1.25
# The quadratic has the squares and products of this many parts, and needs so many rows per term.
CURVED_PARTS, ROWS_PER_TERM = 5, 3
# The strongest partner may be another formula, so this many are tried as the main part.
FIRST_PARTS = 3


def formulas(columns: Columns, dependence: Dependence) -> Ints:
    """For each number that follows from independent numbers, its main part; for others, itself."""
    source = np.arange(len(columns.values))
    links = dependence.among(~columns.is_nominal).links
    for column in np.flatnonzero(links.sum(axis=1) > 1).tolist():
        strengths = dependence.strength[column] * links[column]
        parts = _likeliest_parts(strengths, links)
        by_main, by_all = strengths[parts[:1]].sum(), strengths[parts].sum()
        looks_likely = 1 - by_all < LEFT_OF_PLAINER * (1 - by_main)
        if looks_likely and by_all < MAX_TOTAL_STRENGTH:
            # Sums and products are quadratic in the values, and most others in the scores.
            members = columns.only(np.array([column, *parts]))
            if _takes_all_parts(members.values) or _takes_all_parts(members.scores()):
                source[source == column] = parts[0]
                links[:, column] = False  # It is no part of a later formula.
    return source


def is_curved_formula(scores: Floats, column: int) -> bool:
    """Whether a column follows from the others, and not by a straight line as in a cloud."""
    result_first = np.roll(scores, -column, axis=0)
    left_by_line = _unexplained(result_first, n_curved=0)
    return _unexplained(result_first) < min(UNEXPLAINED, LEFT_OF_PLAINER * left_by_line)


def _takes_all_parts(columns: Floats) -> bool:
    """Whether the first column follows from the others, and is no mere correlate of the second."""
    left_by_main = _unexplained(columns[:2])
    return _unexplained(columns) < min(UNEXPLAINED, LEFT_OF_PLAINER * left_by_main)


def _likeliest_parts(strengths: Floats, links: Bools) -> list[int]:
    """The strongest set of a column's partners in which no two are linked."""
    partners = np.argsort(-strengths, kind="stable")[: np.count_nonzero(strengths)]

    def gathered(left: Ints) -> list[int]:
        parts = []
        while len(left):
            parts.append(left[0])
            left = left[1:][~links[left[0], left[1:]]]
        return parts

    choices = [gathered(partners[first:]) for first in range(FIRST_PARTS)]
    return max(choices, key=lambda parts: (len(parts) > 1, strengths[parts].sum()))


def _unexplained(columns: Floats, n_curved: int = CURVED_PARTS) -> float:
    """The share of the first column's variance that a quadratic in the others leaves.

    It goes by the rows without a gap, and is 1 if they are too few.
    """
    complete = columns[:, ~np.isnan(columns).any(axis=0)]
    result, parts = complete[0], complete[1:]
    first, second = np.tri(min(len(parts), n_curved)).nonzero()
    terms = np.vstack([np.ones_like(result), parts, parts[first] * parts[second]]).T
    n_rows, n_terms = terms.shape
    if n_rows < ROWS_PER_TERM * n_terms or not np.ptp(result):
        return 1.0
    errors = result - terms @ np.linalg.lstsq(terms, result, rcond=None)[0]
    return float(errors @ errors / (n_rows - n_terms) / result.var())
