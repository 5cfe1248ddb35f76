"""Which columns are worth searching, and whether the table has clusters at all.

Clusters make their columns depend on one another, unless they lie along a single column, which
then has a valley. Columns also depend when one restates others, and when they are one
continuous cloud, so both of those are ruled out.
"""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from clustering._core.model import Projection
from clustering._core.summaries import BoundingBox
from clustering._core.types import Bools, Floats, Ints
from clustering._ihsk.cluster_tendency import cloud_chance, valley_chance
from clustering._ihsk.dependence import (
    Columns,
    Dependence,
    count_contrasts,
    formulas,
    pairwise,
    restated,
)

# The chance that one kind of test finds something anywhere in a table that has nothing.
LEVEL = 0.01
# Categories, and yes-or-no columns, name kinds of rows from this many columns on. Two are only a
# cross table.
MIN_KIND_COLUMNS = 3
# A set is judged by this many of its columns, and only this many sets are compared with clouds.
SET_COLUMNS, CLOUD_TESTS = 32, 8
# Of the numbers that are in no set, this many are tried for a valley.
LONE_COLUMNS = 128
# The search takes this many columns at most. Its clusters then select among all columns.
MAX_SEARCH_COLUMNS = 256
# Beside clouds, this many other columns are searched, as a valley may be too shallow to prove.
CLOUD_RIVALS = 4


class Verdict(Enum):
    """What a table holds."""

    CLUSTERS = "clusters"
    GAUSSIAN_COPULA = "one continuous cloud"
    INDEPENDENT = "independent columns"
    CLOUD = GAUSSIAN_COPULA  # TEMP


class ScreenResult(NamedTuple):
    """What screening found. Columns are named by their positions in the caller's table."""

    # The columns to search.
    columns: Ints
    # Sets of columns that hold clusters, and sets that are one cloud. The strongest come first.
    clustered_sets: list[Ints]
    copula_sets: list[Ints]
    # For every column, the one that it restates, or else itself. A formula names its main part.
    redundant_with: Ints
    # Columns with a valley that no other column bears out. To search them or not was a guess.
    ambiguous: Ints

    @property
    def verdict(self) -> Verdict:
        """Whether there are clusters, and if not, what there is."""
        if self.clustered_sets:
            return Verdict.CLUSTERS
        return Verdict.GAUSSIAN_COPULA if self.copula_sets else Verdict.INDEPENDENT

    @property  # TEMP
    def groups(self) -> list[Ints]:
        return self.clustered_sets

    @property  # TEMP
    def clouds(self) -> list[Ints]:
        return self.copula_sets

    @property  # TEMP
    def restates(self) -> Ints:
        return self.redundant_with

    @property  # TEMP
    def doubtful(self) -> Ints:
        return self.ambiguous


def screen(values: Floats, n_levels: Ints) -> ScreenResult:
    """Screen a sample of rows in random order.

    `values` is (n, d), in the caller's units, with NaN for a gap. A category has `n_levels` above
    0, and its values are codes, of which the negative ones are unknown.
    """
    restates = np.arange(values.shape[1])
    # The tests number the columns as the shortlist does. `in_table` leads back to the caller's.
    in_table, columns = shortlist(values, n_levels)
    if not len(in_table):
        return ScreenResult(in_table, [], [], restates, ambiguous=in_table)
    column_level = LEVEL / values.shape[1]

    # 1. Link the columns that depend on each other.
    dependence = pairwise(columns, _pair_level(values))

    # 2. Set aside those that are a formula of others, and then those that restate another.
    listed = np.arange(len(in_table))
    main_part = formulas(columns, dependence)
    source = restated(columns, dependence.among(main_part == listed))[main_part]
    restates[in_table] = in_table[source]
    is_original = source == listed
    dependence = dependence.among(is_original)

    # 3. Join linked columns into sets, and tell those that hold clusters from clouds.
    sets = dependent_sets(columns, is_original, dependence, column_level)
    groups: list[Ints] = []
    clouds: list[Ints] = []
    for place, members in enumerate(sets, start=1):
        has_clusters = _has_clusters(columns.only(members), place, column_level)
        (groups if has_clusters else clouds).append(in_table[members])

    # 4. Look for valleys in the numbers that are left, and guess which of them are clusters.
    left = np.setdiff1d(listed[is_original], _joined(sets))
    numbers = left[~columns.is_nominal[left]][:LONE_COLUMNS]
    loners = numbers[valley_chance(columns.values[numbers]) < column_level]
    sets_of_one = [in_table[[loner]] for loner in loners]
    groups, doubtful = trusted_and_doubtful(values, groups, sets_of_one, has_clouds=bool(clouds))

    others = in_table[np.setdiff1d(left, loners)]
    searched = _worth_searching(groups, clouds, others)[:MAX_SEARCH_COLUMNS]
    has_choice = values.shape[1] > 1  # To use the only column is no guess.
    return ScreenResult(searched, groups, clouds, restates, _joined(doubtful if has_choice else []))


def find_redundancies(values: Floats, n_levels: Ints) -> Ints:
    """For every column, the one that alone tells it, or else itself. See `screen`."""
    restates = np.arange(values.shape[1])
    in_table, columns = shortlist(values, n_levels)
    if len(in_table):
        restates[in_table] = in_table[restated(columns, pairwise(columns, _pair_level(values)))]
    return restates


def _pair_level(values: Floats) -> float:
    """`LEVEL`, shared out among all pairs of columns."""
    d = values.shape[1]
    return LEVEL / max(d * (d - 1) / 2, 1)


def _has_clusters(members: Columns, place: int, valley_level: float) -> bool:
    """Whether a set of dependent columns is more than a cloud. The strongest set has place 1."""
    # Nothing lies between two levels, so kinds are no slices of a cloud. A yes or no or two may be.
    has_category = members.is_nominal.any()
    n_naming = len(members.values) if has_category else np.sum(members.n_distinct == 2)
    if n_naming >= MIN_KIND_COLUMNS:
        return True
    numbers = members.only(np.flatnonzero(~members.is_nominal)[:SET_COLUMNS])
    if (valley_chance(numbers.values) < valley_level).any():
        return True
    if has_category or place > CLOUD_TESTS:
        return False
    # The levels of all places add up to less than twice the first.
    return cloud_chance(numbers.scores()) < LEVEL / place**2


def _worth_searching(groups: list[Ints], clouds: list[Ints], others: Ints) -> Ints:
    """The columns that hold the best evidence of clusters, or all the others if none does."""
    if any(len(members) > 1 for members in groups):
        return _joined(groups)
    if groups:
        return _joined([*groups, *clouds])
    if clouds:
        return _joined([*clouds, others[:CLOUD_RIVALS]])
    return others


def _joined(sets: list[Ints]) -> Ints:
    return np.concatenate([np.zeros(0, int), *sets])


# --- The columns to test: those that vary, the most promising first, as many as can be paired.


# A wide table is judged on as many rows as make this many products of pairs, or on the minimum.
PAIR_PRODUCTS, MIN_ROWS = 10**8, 1_000
# The list has this many columns at most, and fewer if they have many levels.
MAX_COLUMNS, MAX_CONTRASTS = 1_000, 4_000
# Merits that agree to this many decimals are equal, whatever order they were summed in.
DECIMALS = 4


def shortlist(table: Floats, n_levels: Ints) -> tuple[Ints, Columns]:
    """The listed columns' positions in the table, and the columns themselves.

    Their order owes nothing to the caller's, so neither does anything that follows.
    """
    n_rows = max(PAIR_PRODUCTS // max(table.shape[1], 1) ** 2, MIN_ROWS)
    values = np.array(table[:n_rows].T, np.float64, order="C")
    values[(n_levels > 0)[:, None] & (values < 0)] = np.nan
    size = np.fmax.reduce(np.abs(values), axis=1, keepdims=True)
    values = np.ldexp(values, -np.frexp(size)[1])  # Sizes near 1, exactly, so nothing overflows.
    extent = np.fmax.reduce(values, axis=1) - np.fmin.reduce(values, axis=1)
    varying = np.flatnonzero(extent > ROUNDING)
    columns = Columns.of(values[varying], n_levels[varying] > 0)

    # Clusters make columns correlated, or flat. The order takes turns between the two.
    correlation = _total_correlation(columns.trends).round(DECIMALS)
    flatness = columns.flatness.round(DECIMALS)
    place_by_correlation = np.lexsort((-flatness, -correlation)).argsort()
    place_by_flatness = np.lexsort((-correlation, -flatness)).argsort()
    order = np.minimum(place_by_correlation, place_by_flatness + 0.5).argsort()

    order = order[count_contrasts(columns)[order].cumsum() <= MAX_CONTRASTS][:MAX_COLUMNS]
    return varying[order], columns.only(order)


def _total_correlation(trends: Floats) -> Floats:
    """Each column's sum of squared correlations with all columns, by the smaller Gram matrix."""
    units = trends / np.linalg.norm(trends, axis=1, keepdims=True)
    return (np.linalg.multi_dot([units, units.T, units]) * units).sum(axis=1)


# --- Sets of columns that depend on one another.
#
# A test of one pair sees only strong dependence. The *axes* of many columns, the combinations of
# their trends that vary most, average their noise away and so show what no pair does.


# This many sets, the strongest, draw in further columns, this many times over.
GROWING_SETS, N_ROUNDS = 8, 3
# k clusters lie along k − 1 axes, and a column that follows any of them mostly follows these.
N_AXES = 3
# Axes that stand out from the others are found in this many steps of the power method.
POWER_STEPS = 5
# Fewer columns than this show nothing together that they do not show in pairs.
MIN_FAINT_COLUMNS = 4


def dependent_sets(
    columns: Columns, is_original: Bools, dependence: Dependence, level: float
) -> list[Ints]:
    """The sets of original columns that links and axes join, the strongest first.

    A set takes in an independent column with a chance of about `level` for each of its members.
    """
    trends, is_known = columns.trends, columns.is_known
    links = dependence.links.copy()

    def strongest_first() -> list[Ints]:
        set_of = connected_components(csr_array(links), directed=False)[1]
        sets = [np.flatnonzero(set_of == i) for i in np.flatnonzero(np.bincount(set_of) > 1)]
        return sorted(sets, key=lambda members: -dependence.strength[members].sum())

    def followers(members: Ints, level: float) -> Bools:
        axes = _axes(trends[members])
        variances_by_chance = is_known @ np.square(axes)
        limit = special.chdtri(1, level / N_AXES)
        return is_original & (np.square(trends @ axes) > limit * variances_by_chance).any(axis=1)

    # Columns without a link may make a set. Each half is tried on the axes of the other half.
    unlinked = np.flatnonzero(is_original & ~links.any(axis=1))
    if len(unlinked) >= MIN_FAINT_COLUMNS:
        even, odd = unlinked[::2], unlinked[1::2]
        faint = np.append(even[followers(odd, level)[even]], odd[followers(even, level)[odd]])
        if len(faint) >= MIN_FAINT_COLUMNS:
            links[faint[0], faint] = True

    # A set draws in the columns that follow its axes, which then are clearer. The larger it is,
    # the less a stray column harms it, so the laxer the test: as with a false discovery rate.
    sets = strongest_first()
    for _ in range(N_ROUNDS):
        for members in sets[:GROWING_SETS]:
            links[members[0]] |= followers(members, level * len(members))
        before, sets = sets, strongest_first()
        if list(map(len, sets)) == list(map(len, before)):
            break
    return sets


def _axes(trends: Floats) -> Floats:
    """Each row's place along the columns' first principal axes, (n, axes)."""
    axes = trends[:N_AXES].T
    for _ in range(POWER_STEPS):
        axes = trends.T @ np.linalg.qr(trends @ axes)[0]
    return axes


# --- Which valleys to take for clusters, where the other columns do not settle it.
#
# A lone column with a valley would cut every other cluster again. That is right for a grid of
# clusters and wrong for postal codes, and no test tells the two apart. So the best kind of evidence
# stands alone: groups of columns, then lone measurements, then clouds, then lone codes.


# Postal codes, phone numbers and dates like 20220314 are whole numbers above this.
LEAST_CODE = 500
# They come in blocks. Jumps of over the first share of the range make up over the second.
LONG_JUMP, EMPTY_SHARE = 0.03, 0.75


def trusted_and_doubtful(
    values: Floats, groups: list[Ints], loners: list[Ints], has_clouds: bool
) -> tuple[list[Ints], list[Ints]]:
    """The sets of columns that are taken to hold clusters, and those that needed a guess.

    `values` is (n, d). Each of the `loners` is a set of one column.
    """

    def measured_and_coded(sets: list[Ints]) -> tuple[list[Ints], list[Ints]]:
        measured: list[Ints] = []
        coded: list[Ints] = []
        for members in sets:
            are_codes = all(_looks_like_codes(values[:, j]) for j in members)
            (coded if are_codes else measured).append(members)
        return measured, coded

    # Codes may bear out only one another, as a postal code and a phone number do.
    measured, coded = measured_and_coded(groups)
    if measured:
        return measured, coded + loners
    if coded:
        return coded, loners

    measured, coded = measured_and_coded(loners)
    if len(measured) == 1:
        return measured, coded
    if measured or has_clouds:
        return measured, loners
    return coded, loners


def _looks_like_codes(column: Floats) -> bool:
    """Whether the values are long whole numbers, in blocks with nothing between them."""
    values = np.unique(column[~np.isnan(column)])
    if values[0] <= LEAST_CODE or (values % 1).any():
        return False
    jumps = np.diff(values) / np.ptp(values)
    return bool(jumps[jumps > LONG_JUMP].sum() > EMPTY_SHARE)


# --- Columns scaled to a range of 1, so that nothing depends on their units.


# A search sees this many steps in a column's range. Its choices turn on comparisons, so the
# rounding errors of a change of unit would otherwise send it down another path.
RESOLUTION = 2**20
# A range under this share of the values' size is a few hundred of float64's last digits.
ROUNDING = 2.0**-44
# The bulk of a column leaves out one in this many values at each end, and at least one value
# if there are MIN_TRIMMED of them.
ROWS_PER_OUTLIER = 200
MIN_TRIMMED = 20
# The sample has as many rows as make this many entries, within these bounds.
SAMPLE_ENTRIES, MIN_SAMPLE, MAX_SAMPLE = 2**22, 1_000, 5_000


def sample_size(n_columns: int) -> int:
    """The number of rows that a fit learns from."""
    return int(np.clip(SAMPLE_ENTRIES // n_columns, MIN_SAMPLE, MAX_SAMPLE))


def varying_columns(box: BoundingBox) -> Ints:
    """The columns that vary by more than rounding."""
    size = np.maximum(box.high, -box.low)
    return np.flatnonzero((box.high - box.low > ROUNDING * size) & (box.high > box.low))


def range_without_outliers(values: Floats, typical: Floats) -> BoundingBox:
    """The box of the values that are no gross outliers among some `typical` rows.

    One sentinel would otherwise set a column's range, and flatten all else in it. An outlier is
    farther from the bulk of the values than that is wide.
    """
    ordered = np.sort(typical, axis=0)  # Gaps come last.
    counts = np.count_nonzero(~np.isnan(ordered), axis=0)
    trimmed = (counts >= MIN_TRIMMED) + counts // ROWS_PER_OUTLIER
    columns = np.arange(typical.shape[1])
    low, high = ordered[trimmed, columns], ordered[counts - 1 - trimmed, columns]
    width = np.where(high - low > ROUNDING * np.abs(high), high - low, np.inf)
    is_outlier = (values < low - width) | (values > high + width)
    return BoundingBox.around_observed(np.where(is_outlier, np.nan, values))


def min_max(box: BoundingBox, columns: Ints) -> Projection:
    """These columns, with a range of 1 about 0."""
    low, high = box.low[columns], box.high[columns]
    return Projection(columns, origin=low / 2 + high / 2, scale=high - low)


def quantize(points: Floats) -> Floats:
    """Min-max points, to the resolution of a search."""
    return np.rint(points * RESOLUTION) / RESOLUTION


Screen = ScreenResult  # TEMP
SEARCH_COLUMNS = MAX_SEARCH_COLUMNS  # TEMP
originals = find_redundancies  # TEMP
bulk = range_without_outliers  # TEMP
rounded = quantize  # TEMP
