"""From the start to the clusters: select among all columns, and run EM on the whole sample."""

from dataclasses import replace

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
    selected, memberships = start.allowed | start.required, start.memberships
    if memberships is not None and start.is_warm and settings.mahalanobis:
        # One step follows the rows. More would drift to another grouping, under the old names.
        fit = fit_to(sample.problem(selected), memberships)
        return Clusters(sample, selected, replace(fit, converged=True))
    if memberships is not None:
        clusters = _select_and_fit(sample, start, memberships, settings, tick)
        has_lost_a_cluster = clusters.fit.has_merged_clusters and not start.n_fixed
        if settings.mahalanobis and not has_lost_a_cluster:
            return clusters
        selected = clusters.selected
    is_only_start = start.n_fixed > 0
    k = start.choice.best
    return by_kmeans(sample, selected, memberships, is_only_start, k, settings.max_iter, rng)


def _select_and_fit(
    sample: Sample, start: Start, memberships: Floats, settings: Settings, tick: Tick
) -> Clusters:
    """Select columns and run EM, in turn, until the selection stands."""

    def selection(memberships: Floats) -> Bools:
        relevance = sample.relevance(memberships)
        return start.required | select(relevance, start.allowed, settings.selectivity)

    selected = selection(memberships)
    for _ in range(MAX_SELECTIONS):
        problem = sample.problem(selected)
        fit = em(problem, fit_to(problem, memberships), settings.max_iter, TOLERANCE, tick)
        clusters, memberships = Clusters(sample, selected, fit), fit.memberships
        selected = selection(memberships)
        if np.array_equal(selected, clusters.selected):
            break
    return clusters


def select(relevance: Floats, allowed: Bools, selectivity: float) -> Bools:
    """The best of the allowed columns, and those whose relevance holds up beside its.

    Relevance is a squared correlation, so `selectivity` is squared too.
    """
    if selectivity == 0 or not allowed.any():
        return allowed
    best = relevance[allowed].max()
    return allowed & (relevance >= min(selectivity**2 * best, best))
