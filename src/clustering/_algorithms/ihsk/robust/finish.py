"""From the best harmony to a mixture: EM on the whole sample, with its gaps as they are."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from clustering._algorithms.ihsk.harmony import Settings
from clustering._algorithms.ihsk.robust.gaussian import raised, regularized
from clustering._algorithms.ihsk.robust.mixture import Components
from clustering._algorithms.ihsk.robust.prepare import Sample
from clustering._algorithms.ihsk.robust.selection import (
    Levels,
    beyond_chance,
    chance_gain,
    freedom_of,
    select,
)
from clustering._core.types import Bools, Floats, Ints, Tick

# EM has converged when a step moves less than this share of the rows, all told.
TOLERANCE = 1e-3
# Past this many numbers, there are too few rows to learn their correlations.
MAX_CORRELATED = 256
# Columns are selected this many times at most, with a run of EM after each.
MAX_SELECTIONS = 3
# Correlations are shrunk by at least this share, and by more where rows are few for the columns.
MIN_SHRINKAGE = 0.02
# A cluster has merged with others if it is the likeliest for under this share of its members.
MIN_KEPT = 0.5
# Keeps the mean of no rows at 0, the table's own.
TINY = 1e-9


class Finished(NamedTuple):
    """The clusters; each sampled row's memberships, (n, k); and how EM ended."""

    components: Components
    memberships: Floats
    n_iter: int
    converged: bool

    @property
    def has_merged_clusters(self) -> bool:
        """Whether some cluster is the likeliest for far fewer rows than its share amounts to."""
        k = self.memberships.shape[1]
        sizes = np.bincount(self.memberships.argmax(axis=1), minlength=k)
        return bool((sizes <= MIN_KEPT * self.memberships.sum(axis=0)).any())


def finish(
    sample: Sample,
    memberships: Floats,
    columns: Ints,
    usable: Bools,
    settings: Settings,
    tick: Tick,
) -> Finished:
    """Select among all `usable` columns and run EM, in turn, until the selection stands.

    The memberships may be those of the first rows only. They were found in these columns.
    """

    def reselected(memberships: Floats, before: Bools) -> Bools:
        excess = excess_relevance(sample.first_rows(len(memberships)), memberships, before)
        after = np.zeros_like(usable)
        after[usable] = select(excess[usable], settings.selectivity)
        return after

    selected = reselected(memberships, np.isin(np.arange(len(usable)), columns))
    for _ in range(MAX_SELECTIONS):
        finished = run_em(sample.only(selected), memberships, settings.max_iter, tick)
        before, memberships = selected, finished.memberships
        selected = reselected(memberships, before)
        if np.array_equal(selected, before):
            break
    return finished


def run_em(sample: Sample, memberships: Floats, max_iter: int, tick: Tick) -> Finished:
    """Fit the clusters to the memberships and the memberships to the clusters, until they agree."""
    for n_iter in range(1, max_iter + 1):
        before = memberships
        components = maximize(sample.first_rows(len(before)), before)
        memberships = softmax(components.evidence(sample.cells), axis=1)
        tick()
        if len(before) == len(memberships):
            moved = np.abs(memberships - before).sum(axis=1).mean() / 2
            if moved < TOLERANCE:
                return Finished(components, memberships, n_iter, converged=True)
    return Finished(components, memberships, max_iter, converged=False)


def maximize(sample: Sample, memberships: Floats, *, independent: bool = False) -> Components:
    """The M step. With `independent`, the numbers have variances and no correlations."""
    (n, k), (numbers, indicators) = memberships.shape, sample.cells
    shares = (memberships.sum(axis=0) + 1) / (n + k)

    means, _ = known_means(numbers, memberships)
    precision: Floats
    if independent or numbers.shape[1] > MAX_CORRELATED:
        precision = 1 / raised(
            _within(numbers, memberships, means, is_correlated=False), sample.floor
        )
    else:
        within = _within(numbers, memberships, means, is_correlated=True)
        shrinkage = max(MIN_SHRINKAGE, len(within) / (n + len(within)))
        precision = np.linalg.inv(regularized(within, sample.floor, shrinkage))

    counts = (indicators.T @ memberships).T
    levels = _levels(sample, counts)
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


def _within(numbers: Floats, memberships: Floats, means: Floats, *, is_correlated: bool) -> Floats:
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


def excess_relevance(sample: Sample, memberships: Floats, selected: Bools) -> Floats:
    """Each column's relevance beyond chance, on the rows that have it."""
    (n, k), (numbers, indicators) = memberships.shape, sample.cells
    means, counts = known_means(numbers, memberships)
    shares = counts / (counts.sum(axis=0) + TINY)
    offsets = means - (shares * means).sum(axis=0)
    between = (shares * np.square(offsets)).sum(axis=0)
    within = raised(_within(numbers, memberships, means, is_correlated=False), sample.floor)
    of_numbers = between / (between + within)

    together = np.flatnonzero(selected[: len(within)])
    if 1 < len(together) <= MAX_CORRELATED:
        beside = _relevance_beside_others(maximize(sample.only(selected), memberships))
        of_numbers[together] = np.maximum(of_numbers[together], beside)

    level_counts = (indicators.T @ memberships).T
    of_categories = _levels(sample, level_counts).relevance(level_counts)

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


def _levels(sample: Sample, counts: Floats) -> Levels:
    return Levels(sample.scaling.n_levels[sample.scaling.n_numbers :], counts.sum(axis=0))


def one_cluster(sample: Sample) -> Components:
    """All rows as one cluster, with independent columns."""
    return maximize(sample, np.ones((len(sample.positions), 1)), independent=True)
