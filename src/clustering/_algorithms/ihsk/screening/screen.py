"""Which columns are worth searching, and whether the table has clusters at all.

Clusters make their columns depend on one another, unless they lie along a single column, which
then has a valley. Columns also depend when one restates others, and when they are one
continuous cloud, so both of those are ruled out.
"""

from enum import Enum
from typing import NamedTuple

import numpy as np

from clustering._algorithms.ihsk.screening.clouds import cloud_chance
from clustering._algorithms.ihsk.screening.columns import Columns
from clustering._algorithms.ihsk.screening.dependence import pairwise
from clustering._algorithms.ihsk.screening.doubts import trusted_and_doubtful
from clustering._algorithms.ihsk.screening.formulas import formulas
from clustering._algorithms.ihsk.screening.peaks import valley_chance
from clustering._algorithms.ihsk.screening.restatements import restated
from clustering._algorithms.ihsk.screening.sets import dependent_sets
from clustering._algorithms.ihsk.screening.shortlist import shortlist
from clustering._core.types import Floats, Ints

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
SEARCH_COLUMNS = 256
# Beside clouds, this many other columns are searched, as a valley may be too shallow to prove.
CLOUD_RIVALS = 4


class Verdict(Enum):
    """What a table holds."""

    CLUSTERS = "clusters"
    CLOUD = "one continuous cloud"
    INDEPENDENT = "independent columns"


class Screen(NamedTuple):
    """What screening found. Columns are named by their positions in the caller's table."""

    # The columns to search.
    columns: Ints
    # Sets of columns that hold clusters, and sets that are one cloud. The strongest come first.
    groups: list[Ints]
    clouds: list[Ints]
    # For every column, the one that it restates, or else itself. A formula names its main part.
    restates: Ints
    # Columns with a valley that no other column bears out. To search them or not was a guess.
    doubtful: Ints

    @property
    def verdict(self) -> Verdict:
        """Whether there are clusters, and if not, what there is."""
        if self.groups:
            return Verdict.CLUSTERS
        return Verdict.CLOUD if self.clouds else Verdict.INDEPENDENT


def screen(values: Floats, n_levels: Ints) -> Screen:
    """Screen a sample of rows in random order.

    `values` is (n, d), in the caller's units, with NaN for a gap. A category has `n_levels` above
    0, and its values are codes, of which the negative ones are unknown.
    """
    restates = np.arange(values.shape[1])
    # The tests number the columns as the shortlist does. `in_table` leads back to the caller's.
    in_table, columns = shortlist(values, n_levels)
    if not len(in_table):
        return Screen(in_table, [], [], restates, doubtful=in_table)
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
    searched = _worth_searching(groups, clouds, others)[:SEARCH_COLUMNS]
    has_choice = values.shape[1] > 1  # To use the only column is no guess.
    return Screen(searched, groups, clouds, restates, _joined(doubtful if has_choice else []))


def originals(values: Floats, n_levels: Ints) -> Ints:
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
