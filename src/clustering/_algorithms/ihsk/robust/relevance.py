"""The relevance of every column of the sample, searched or not, to given clusters."""

import numpy as np

from clustering._algorithms.ihsk.robust.estimate import (
    MAX_CORRELATED,
    TINY,
    known_means,
    levels_of,
    maximize,
    within_clusters,
)
from clustering._algorithms.ihsk.robust.gaussian import raised
from clustering._algorithms.ihsk.robust.mixture import Components
from clustering._algorithms.ihsk.robust.prepare import Sample
from clustering._algorithms.ihsk.robust.selection import (
    beyond_chance,
    chance_gain,
    freedom_of,
)
from clustering._core.types import Bools, Floats


def excess_relevance(sample: Sample, memberships: Floats, selected: Bools) -> Floats:
    """Each column's relevance beyond chance, on the rows that have it."""
    (n, k), (numbers, indicators) = memberships.shape, sample.cells
    means, counts = known_means(numbers, memberships)
    shares = counts / (counts.sum(axis=0) + TINY)
    offsets = means - (shares * means).sum(axis=0)
    between = (shares * np.square(offsets)).sum(axis=0)
    within = raised(within_clusters(numbers, memberships, means, is_correlated=False), sample.floor)
    of_numbers = between / (between + within)

    together = np.flatnonzero(selected[: len(within)])
    if 1 < len(together) <= MAX_CORRELATED:
        beside = _relevance_beside_others(maximize(sample.only(selected), memberships))
        of_numbers[together] = np.maximum(of_numbers[together], beside)

    level_counts = (indicators.T @ memberships).T
    of_categories = levels_of(sample, level_counts).relevance(level_counts)

    freedom = freedom_of(sample.scaling.n_levels)
    chance = chance_gain(max(k - 1, 1) * freedom, len(freedom))
    n_known = np.count_nonzero(~np.isnan(sample.positions), axis=0)
    return beyond_chance(np.concatenate([of_numbers, of_categories]), chance, n_known, n)


def _relevance_beside_others(clusters: Components) -> Floats:
    """The relevance of what is left of each number, once the others have predicted it.

    A number that is alike in all clusters still matters if it tells how large another should be.
    """
    offsets = clusters.means - clusters.shares @ clusters.means
    slopes = offsets @ clusters.precision
    between_over_within = clusters.shares @ np.square(slopes) / clusters.precision.diagonal()
    return between_over_within / (1 + between_over_within)
