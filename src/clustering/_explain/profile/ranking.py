"""How much each trait is worth telling of each cluster, and which columns tell the same."""

import numpy as np
from scipy import special, stats

from clustering._algorithms.ihsk.screening.screen import originals
from clustering._core.types import Bools, Floats, Ints
from clustering._explain.groups import Groups, Sample, or_one
from clustering._explain.profile.ranges import ROUNDING, Ranges
from clustering._explain.profile.traits import IS_MISSING, VALUE, Traits
from clustering._tables.schema import Column, Kind

# The chance that a cluster of random rows has some trait that seems to be beyond chance.
FALSE_ALARMS = 0.05
# Restatements are sought in about this many rows, among this many of the most telling columns.
COMPARED_ROWS, COMPARED_COLUMNS = 2_000, 60


def strengths(
    traits: Traits, weights: Floats, columns: dict[int, Column], is_word: Bools, narrowness: Floats
) -> Floats:
    """How far each trait of each cluster is from the whole table's.

    Effect and narrowness add as the sides of a right triangle, so either alone is enough. A trait
    that few of the rows have a value for counts for less. One that is never to be told has -1.
    """
    effects = traits.effects
    found = np.hypot(effects, narrowness) * np.sqrt(traits.known / weights[:, None])
    # Lacking the gaps or the words of other clusters says nothing of this one.
    must_be_present = traits.asking(IS_MISSING) | is_word[traits.column]
    found[must_be_present & (effects < 0)] = 0
    # Nor does the rare level of a single row, though its effect can be large.
    shares = np.where(traits.asking(VALUE), 0, traits.means)
    is_one_of_several = (np.rint(shares * traits.known) == 1) & (traits.known > 1)
    found[is_one_of_several & (effects > 0)] = 0
    # A mean rank is in no form that the caller knows, so the column's levels speak for it.
    ordered = [j for j, column in columns.items() if column.kind == Kind.ORDERED]
    found[:, traits.asking(VALUE) & np.isin(traits.column, ordered)] = -1
    # And a category speaks for the dummies that it was made of.
    dummies = [j for column in columns.values() for j in column.sources]
    found[:, np.isin(traits.column, dummies)] = -1
    return found


def narrowness(traits: Traits, ranges: Ranges, n_effective: Floats) -> Floats:
    """How much each cluster has its typical range to itself: 0 if not beyond chance, and up to 1.

    The range holds most of the cluster, and would hold as much of the table by chance. It goes by
    shares of the rows, so a long tail or a wild value does not sway it.
    """
    own, whole = ranges.own_inside[:, traits.column], ranges.all_inside[:, traits.column]
    n_sampled = n_effective * ranges.sampled[:, None]
    # No share has a standard deviation above a half.
    error = np.sqrt(_share_of_others(traits) / or_one(n_sampled)) / 2
    is_narrow = own - whole > _critical_z(len(traits)) * error + ROUNDING
    return np.where(is_narrow & traits.asking(VALUE), 1 - whole / or_one(own), 0)


def is_beyond_chance(traits: Traits, n_effective: Floats) -> Bools:
    """Which means are too far from the overall one to be those of as many random rows."""
    # The evidence of one row. A wild value moves its cluster's mean, but widens the cluster too.
    widening = np.fmax(traits.spreads / or_one(traits.spread), 1)
    evidence = (traits.effects / widening) ** 2
    # For a share it is twice the log of the likelihood ratio, which holds for rare levels too.
    is_share = ~traits.asking(VALUE)
    own, overall = traits.means[:, is_share], traits.overall[is_share]
    divergence = special.rel_entr(own, overall) + special.rel_entr(1 - own, 1 - overall)
    evidence[:, is_share] = 2 * np.nan_to_num(divergence, posinf=0)
    others = _share_of_others(traits)
    return (n_effective * evidence > _critical_z(len(traits)) ** 2 * others) & (others > 0)


def restated_columns(groups: Groups, traits: Traits, columns: Ints, sample: Sample) -> Ints:
    """For each column, the one that it restates, or else itself. `sample` is of `columns`."""
    told = np.zeros(groups.rows.n_columns)
    np.maximum.at(told, traits.column, traits.between_share(groups.n))
    places = np.sort(np.argsort(-told[columns], kind="stable")[:COMPARED_COLUMNS])
    rows = slice(None, None, 1 + len(sample.codes) // COMPARED_ROWS)
    cells, codes, compared = sample.points[rows, places], sample.codes[rows], columns[places]

    restates = np.arange(groups.rows.n_columns)
    for place, source in enumerate(originals(cells, groups.schema.n_levels[compared])):
        if source != place and not _only_follows_clusters(cells[:, place], cells[:, source], codes):
            restates[compared[place]] = compared[source]
    return restates


def _only_follows_clusters(values: Floats, source: Floats, codes: Ints) -> bool:
    """Whether a column has one value in each cluster, while its source has more.

    Any column that keeps the clusters apart would then tell its value, so it is a fact of its own.
    """

    def is_one_in_each(cells: Floats) -> bool:
        pairs = np.column_stack([codes, cells])[~np.isnan(cells)]
        return len(np.unique(pairs, axis=0)) == len(np.unique(pairs[:, 0]))

    return is_one_in_each(values) and not is_one_in_each(source)


def _share_of_others(traits: Traits) -> Floats:
    """The whole table includes a cluster's own rows, so by chance it strays less by this factor."""
    return 1 - traits.known / or_one(traits.known.sum(axis=0))


def _critical_z(n_traits: int) -> float:
    """The standard errors that the best of so many traits passes only in FALSE_ALARMS of cases."""
    return float(stats.norm.isf(FALSE_ALARMS / 2 / max(n_traits, 1)))
