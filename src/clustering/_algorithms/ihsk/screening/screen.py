"""Which columns are worth searching, and whether the table has clusters at all.

Clusters make their columns depend on one another, unless they lie along a single column, which
then has a valley. Columns also depend when one restates another, and when they are one
continuous cloud, so both of those are ruled out.
"""

from enum import Enum
from typing import NamedTuple

import numpy as np

from clustering._algorithms.ihsk.ranges import ROUNDING
from clustering._algorithms.ihsk.screening.clouds import groups_and_clouds
from clustering._algorithms.ihsk.screening.dependence import (
    count_contrasts,
    pairwise,
    total_correlation,
    trend,
)
from clustering._algorithms.ihsk.screening.modality import flatness, valley_chance
from clustering._algorithms.ihsk.screening.ranks import Ranks
from clustering._algorithms.ihsk.screening.restatements import without_restatements
from clustering._algorithms.ihsk.screening.sets import dependent_sets
from clustering._core.types import Bools, Floats, Ints

# The chance that one kind of test finds something anywhere in a table that has nothing.
LEVEL = 0.01
# A wide table is ranked on as many rows as make this many products of pairs, or on the minimum.
PAIR_PRODUCTS, MIN_ROWS = 10**8, 1_000
# Pairs are tested among the most promising columns: this many, or fewer if they have many levels.
PAIR_COLUMNS, PAIR_CONTRASTS = 1_000, 4_000
# Of the columns that depend on no other, this many of the most promising are tried for a valley.
VALLEY_COLUMNS = 128
# The search takes this many columns at most. Its clusters then select among all columns.
SEARCH_COLUMNS = 256
# Beside clouds, this many other columns are searched, as a valley may be too shallow to prove.
CLOUD_RIVALS = 4
# Merits that agree to this many decimals are equal, whatever order they were summed in.
DECIMALS = 4


class Verdict(Enum):
    """What a table holds."""

    CLUSTERS = "clusters"
    CLOUD = "one continuous cloud"
    INDEPENDENT = "independent columns"


class Screen(NamedTuple):
    """What screening found. Columns are named by their positions in the caller's table."""

    # The columns to search, and the strength of the dependence between each two of them.
    columns: Ints
    dependence: Floats
    # Sets of columns that hold clusters, and sets that are one cloud. The strongest come first.
    groups: list[Ints]
    clouds: list[Ints]
    # For every column, the one that it restates, or else itself.
    restates: Ints

    @property
    def verdict(self) -> Verdict:
        """Whether there are clusters, and if not, what there is."""
        if self.groups:
            return Verdict.CLUSTERS
        return Verdict.CLOUD if self.clouds else Verdict.INDEPENDENT

    @property
    def has_structure(self) -> bool:
        """Whether there are clusters."""
        return self.verdict is Verdict.CLUSTERS


def screen(values: Floats, n_levels: Ints) -> Screen:
    """Screen a sample of rows in random order.

    `values` is (n, d), with NaN for a gap. A category has `n_levels` above 0, and its values are
    codes, of which the negative ones are unknown.
    """
    restates = np.arange(values.shape[1])
    n_ranked = max(PAIR_PRODUCTS // max(values.shape[1], 1) ** 2, MIN_ROWS)
    names, columns = _varying_columns(values, n_levels, n_ranked)
    d = len(names)
    if d == 0:
        return Screen(names, np.zeros((0, 0)), [], [], restates)

    # 1. Rank the values, and put the most promising columns first. Only those are paired.
    all_ranks = Ranks.of(columns[:, :n_ranked], n_levels[names] > 0)
    flat = flatness(columns.T).round(DECIMALS)
    order = _most_promising_first(total_correlation(all_ranks).round(DECIMALS), flat)
    names, flat, all_ranks = names[order], flat[order], all_ranks.only(order)
    paired = np.flatnonzero(count_contrasts(all_ranks).cumsum() <= PAIR_CONTRASTS)[:PAIR_COLUMNS]
    ranks = all_ranks.only(paired)

    # 2. Link the columns that depend on each other, leaving out those that restate another.
    n_pairs = max(d * (d - 1) / 2, 1)
    dependence = pairwise(ranks, LEVEL / n_pairs)
    original, dependence = without_restatements(ranks, flat[paired], dependence)
    restates[names[paired]] = names[original]
    is_original = original == paired
    sets = dependent_sets(trend(all_ranks), all_ranks.is_known, is_original, dependence, LEVEL)

    # 3. Tell the sets that hold clusters from those that are one cloud.
    in_set = _in_any(sets, len(paired))
    is_tried = (in_set | (paired < VALLEY_COLUMNS)) & is_original & ~ranks.is_nominal
    has_valley = np.zeros(len(paired), bool)
    has_valley[is_tried] = valley_chance(columns[order[paired[is_tried]]]) < LEVEL / d
    groups, clouds = groups_and_clouds(sets, ranks, has_valley, LEVEL)
    loners = np.flatnonzero(has_valley & ~in_set)

    searched = _worth_searching(groups, clouds, loners, is_original)[:SEARCH_COLUMNS]
    return Screen(
        columns=names[searched],
        dependence=dependence.strength[np.ix_(searched, searched)].astype(float),
        groups=[names[members] for members in [*groups, *loners[:, None]]],
        clouds=[names[members] for members in clouds],
        restates=restates,
    )


def _varying_columns(values: Floats, n_levels: Ints, n_rows: int) -> tuple[Ints, Floats]:
    """The columns that vary in the first rows, and all their values as (d, n), NaN if unknown."""
    columns = np.array(values.T, np.float64, order="C")
    columns[(n_levels > 0)[:, None] & (columns < 0)] = np.nan
    size = np.fmax.reduce(np.abs(columns), axis=1, keepdims=True)
    columns = np.ldexp(columns, -np.frexp(size)[1])  # Sizes near 1, exactly, so nothing overflows.
    first_rows = columns[:, :n_rows]
    extent = np.fmax.reduce(first_rows, axis=1) - np.fmin.reduce(first_rows, axis=1)
    varying = np.flatnonzero(extent > ROUNDING)
    return varying, columns[varying]


def _most_promising_first(correlation: Floats, flat: Floats) -> Ints:
    """An order that takes turns between the most correlated columns and the flattest.

    It owes nothing to the caller's order, so neither does anything that follows it.
    """
    place_by_correlation = np.lexsort((-flat, -correlation)).argsort()
    place_by_flatness = np.lexsort((-correlation, -flat)).argsort()
    return np.minimum(place_by_correlation, place_by_flatness + 0.5).argsort()


def _worth_searching(
    groups: list[Ints], clouds: list[Ints], loners: Ints, is_original: Bools
) -> Ints:
    """The columns that hold the best evidence of clusters, or all the originals if none does."""
    if groups:
        grouped = np.sort(np.concatenate(groups))
        # Columns that each split the rows their own way are clutter, if they outnumber the others.
        return grouped if len(loners) > len(grouped) else np.append(grouped, loners)
    if len(loners):
        return np.concatenate([*clouds, loners])
    in_cloud = _in_any(clouds, len(is_original))
    others = np.flatnonzero(is_original & ~in_cloud)
    return np.concatenate([*clouds, others[:CLOUD_RIVALS]]) if clouds else others


def _in_any(sets: list[Ints], d: int) -> Bools:
    found = np.zeros(d, bool)
    for members in sets:
        found[members] = True
    return found
