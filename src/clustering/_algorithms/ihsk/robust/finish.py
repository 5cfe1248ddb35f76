"""From the best harmony to a mixture: EM on the whole sample, with its gaps as they are."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from clustering._algorithms.ihsk.harmony import Settings
from clustering._algorithms.ihsk.robust.estimate import maximize
from clustering._algorithms.ihsk.robust.mixture import Components
from clustering._algorithms.ihsk.robust.prepare import Sample
from clustering._algorithms.ihsk.robust.relevance import excess_relevance
from clustering._algorithms.ihsk.robust.selection import (
    select,
)
from clustering._core.types import Bools, Floats, Ints, Tick

# EM has converged when a step moves less than this share of the rows, all told.
TOLERANCE = 1e-3
# Columns are selected this many times at most, with a run of EM after each.
MAX_SELECTIONS = 3
# A cluster has merged with others if it is the likeliest for under this share of its members.
MIN_KEPT = 0.5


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
