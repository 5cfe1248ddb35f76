"""From the best harmony to the clusters: select among all columns, and run EM on the whole sample."""

from typing import NamedTuple

import numpy as np

from clustering._algorithms.ihsk.harmony import Settings
from clustering._algorithms.ihsk.robust.sample import Sample
from clustering._algorithms.mixture.em import Fit, em, fit_to
from clustering._core.types import Bools, Floats, Tick

# EM has converged when a step gains less than this for each row.
TOLERANCE = 3e-4
# Columns are selected this many times at most, with a run of EM after each.
MAX_SELECTIONS = 3


class Clusters(NamedTuple):
    """The selected columns, and a fit to the sample in them."""

    selected: Bools
    fit: Fit


def finish(
    sample: Sample,
    memberships: Floats,
    allowed: Bools,
    required: Bools,
    settings: Settings,
    tick: Tick,
) -> Clusters:
    """Select columns and run EM, in turn, until the selection stands."""
    cells, d = sample.unfitted.read(sample.positions), len(sample.columns)

    def reselected(memberships: Floats) -> Bools:
        relevance = sample.unfitted.relevance(cells, memberships * sample.weights, d)
        return required | select(relevance, allowed, settings.selectivity)

    selected = reselected(memberships)
    for _ in range(MAX_SELECTIONS):
        problem = sample.problem(selected)
        fit = em(problem, fit_to(problem, memberships), settings.max_iter, TOLERANCE, tick)
        clusters, memberships = Clusters(selected, fit), fit.memberships
        selected = reselected(memberships)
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
