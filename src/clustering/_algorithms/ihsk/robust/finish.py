"""From the start to the clusters: select among all columns, and run EM on the whole sample."""

import numpy as np
from numpy.random import Generator

from clustering._algorithms.ihsk.harmony import Settings
from clustering._algorithms.ihsk.robust.by_kmeans import by_kmeans
from clustering._algorithms.ihsk.robust.clusters import Clusters
from clustering._algorithms.ihsk.robust.sample import Sample
from clustering._algorithms.ihsk.robust.start import Start
from clustering._algorithms.mixture.em import em, fit_to
from clustering._core.types import Bools, Floats, Tick

# EM has converged when a step gains less than this for each row.
TOLERANCE = 3e-4
# Columns are selected this many times at most, with a run of EM after each.
MAX_SELECTIONS = 3


def finish(
    sample: Sample, start: Start, settings: Settings, rng: Generator, tick: Tick
) -> Clusters:
    """Run EM. k-means has the last word if it was asked for, or if EM cannot keep k clusters."""
    k, clusters = start.choice.best, start.clusters
    if clusters is None:
        selected = start.allowed | start.required
        return by_kmeans(sample, selected, None, False, k, settings.max_iter, rng)

    memberships = clusters.fit.memberships
    if not start.is_warm:
        clusters = _select_and_fit(clusters, start, settings, tick)
    has_lost_a_cluster = clusters.fit.has_merged_clusters and not start.n_fixed
    if settings.mahalanobis and not has_lost_a_cluster:
        return clusters
    is_only_start, k = start.n_fixed > 0, len(memberships)
    return by_kmeans(
        sample, clusters.selected, memberships, is_only_start, k, settings.max_iter, rng
    )


def _select_and_fit(clusters: Clusters, start: Start, settings: Settings, tick: Tick) -> Clusters:
    """Select columns and run EM, in turn, until the selection stands."""
    for turn in range(MAX_SELECTIONS):
        relevant = select(clusters.relevance(), start.allowed, settings.selectivity)
        selected = relevant | start.required
        if turn and np.array_equal(selected, clusters.selected):
            break
        problem = clusters.sample.problem(selected)
        first = fit_to(problem, clusters.fit.memberships)
        fit = em(problem, first, settings.max_iter, TOLERANCE, tick)
        clusters = Clusters(clusters.sample, selected, fit)
    return clusters


def select(relevance: Floats, allowed: Bools, selectivity: float) -> Bools:
    """The best of the allowed columns, and those whose relevance holds up beside its.

    Relevance is a squared correlation, so `selectivity` is squared too.
    """
    if selectivity == 0 or not allowed.any():
        return allowed
    best = relevance[allowed].max()
    return allowed & (relevance >= min(selectivity**2 * best, best))
