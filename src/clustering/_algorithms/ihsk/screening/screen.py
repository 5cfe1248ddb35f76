"""Which columns are worth searching, and whether the table has clusters at all.

Clusters make their columns depend on one another, unless they lie along single columns, which
they then make multimodal. One correlated Gaussian has dependence too, so that is ruled out.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import stats
from scipy.sparse.csgraph import connected_components

from clustering._algorithms.ihsk.screening.dependence import (
    pairwise,
    ranks_of,
    restatements,
    total_correlation,
)
from clustering._algorithms.ihsk.screening.modality import flatness, multimodal
from clustering._core.types import Bools, Floats, Ints
from clustering._core.views import principal_axes

# The chance that one kind of test finds something anywhere in a table that has nothing.
LEVEL = 0.01
# Pairs are tested among this many of the most promising columns, on as many rows as make this
# many products, within these bounds.
PAIR_COLUMNS, PAIR_PRODUCTS, MIN_ROWS, MAX_ROWS = 1_200, 10**8, 1_000, 5_000
# The search takes this many columns at most. Its clusters then select among all columns.
SEARCH_COLUMNS = 256
# A group is compared with a Gaussian along this many principal axes, and as many of its columns.
DIRECTIONS = 3
# A search of pure noise finds some columns that agree by chance, but not this many.
MIN_FAINT_COLUMNS = 20


class Screen(NamedTuple):
    """The columns to search, the dependence between them, and the verdict."""

    columns: Ints
    dependence: Floats
    has_structure: bool


def screen(points: Floats, steps: Floats, rng: Generator) -> Screen:
    """Screen min-max points whose columns were recorded in these steps."""
    d, spread = points.shape[1], _spread(points, steps, rng)
    n = int(np.clip(PAIR_PRODUCTS // d**2, MIN_ROWS, MAX_ROWS))
    ranks = ranks_of(spread[:n])
    lumpy = multimodal(spread, LEVEL / d) & (steps < 0.5)  # Two or three values are a category.
    merits = np.array([total_correlation(ranks), np.where(lumpy, np.inf, flatness(spread))])
    columns = _leaders(PAIR_COLUMNS, merits)
    lumpy, merits = lumpy[columns], merits[:, columns]
    dependence, links, spearman = pairwise(ranks[columns], LEVEL / max(d * (d - 1) / 2, 1))
    restated = links & restatements(points[:n].take(columns, axis=1), spearman)

    clustered = _in_clustered_groups(spread[:n].take(columns, axis=1), links & ~restated, lumpy)
    alone = lumpy & ~clustered
    wanted = np.ones(len(columns), bool)
    if clustered.any():
        # Columns that each split the rows their own way are clutter, if they outnumber the groups.
        wanted = clustered | alone if alone.sum() <= clustered.sum() else clustered
    elif alone.any():
        wanted = alone | ~restated.any(axis=1)
    merits = np.vstack([merits, np.square(dependence).sum(axis=1)])
    kept = np.flatnonzero(wanted)[_leaders(SEARCH_COLUMNS, merits[:, wanted])]
    return Screen(columns[kept], dependence[np.ix_(kept, kept)], bool((clustered | alone).any()))


def is_faint_structure(points: Floats, steps: Floats, d: int, rng: Generator) -> bool:
    """Whether the columns that a search chose from d hold clusters that no pair of them shows."""
    if points.shape[1] < MIN_FAINT_COLUMNS:
        return False
    return not _is_gaussian(_spread(points, steps, rng), LEVEL / d)


def _spread(points: Floats, steps: Floats, rng: Generator) -> Floats:
    """Each value spread over its step. That breaks ties, and leaves a binary column one hump."""
    return points + steps * rng.random(points.shape)


def _leaders(count: int, merits: Floats) -> Ints:
    """The `count` positions that come first in any row of merits, in order."""
    place = np.argsort(-merits, kind="stable").argsort().min(axis=0)
    return np.sort(np.argsort(place, kind="stable")[:count])


def _in_clustered_groups(points: Floats, links: Bools, lumpy: Bools) -> Bools:
    """The columns whose group, joined by links, is more than one Gaussian."""
    group_of = connected_components(links, directed=False)[1]
    groups = np.flatnonzero(np.bincount(group_of) > 1)
    clustered = np.zeros(len(links), bool)
    for group in groups:
        members = group_of == group
        if lumpy[members].any() or not _is_gaussian(points[:, members], LEVEL / len(groups)):
            clustered |= members
    return clustered


def _is_gaussian(points: Floats, level: float) -> bool:
    """The Shapiro-Wilk test, along the leading principal axes and in the flattest columns."""
    if len(points) < 3:
        return True
    points = points[:MAX_ROWS]
    points = (points - points.mean(axis=0)) / points.std(axis=0)
    flattest = np.argsort(-flatness(points), kind="stable")[:DIRECTIONS]
    axes = principal_axes(points, np.ones(len(points)), DIRECTIONS)
    lines = [*(points @ axes).T, *points.T[flattest]]
    n_tries = points.shape[1] + DIRECTIONS  # The flattest columns were picked from all.
    return all(stats.shapiro(line).pvalue > level / n_tries for line in lines)
