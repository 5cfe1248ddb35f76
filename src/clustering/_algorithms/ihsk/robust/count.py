"""The number of clusters: the one with the most gain for its size.

BIC alone keeps adding clusters, since real ones are not Gaussian. So its gain over one cluster is
divided by √k, which is an empirical rule. That alone would merge clusters that are plainly apart,
so if some count has all its clusters apart, smaller counts are divided by its root too.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from math import inf, log, sqrt

import numpy as np
from scipy.sparse.csgraph import connected_components

from clustering._algorithms.choosing import Candidates, Choice, choose_count
from clustering._algorithms.ihsk.harmony import Settings
from clustering._algorithms.ihsk.robust.method import Solution
from clustering._algorithms.mixture.em import Fit

# Counts are compared by searches with this many harmonies, of which only the best is converged.
QUICK_MEMORY = 4
# Two clusters are apart if under this share of the smaller one's rows could as well be the other's.
APART = 0.02
# Many clusters may not show in the scores of few. One fit looks for them, with this many clusters,
# or with one for every so many rows.
PROBE, ROWS_PER_CLUSTER = 32, 12


def choose(
    solve: Callable[[int, Settings], Solution | None],
    candidates: Candidates,
    settings: Settings,
    n_rows: int,
) -> Choice:
    """Score the candidates, and more if the caller allows it and there may be more clusters."""

    @cache
    def gain_and_n_apart(k: int) -> tuple[float, int]:
        size = min(settings.memory_size, QUICK_MEMORY)
        n_rounds = min(settings.n_improvisations, k // 2)
        quick = replace(settings, n_searches=1, memory_size=size, n_improvisations=n_rounds)
        return _measured(solve(k, quick), n_rows)

    def gain(k: int) -> float:
        return gain_and_n_apart(k)[0]

    def score(k: int, n_free: int = 1) -> float:
        return gain(k) / sqrt(max(k, n_free))

    counts, limit = candidates
    if counts[0] == limit:
        return Choice(limit, {})
    tried = list(choose_count(score, candidates).scores)

    probe = min(PROBE, n_rows // ROWS_PER_CLUSTER)
    if tried[-1] < min(probe, limit):
        rough = replace(settings, n_searches=1, memory_size=1, n_improvisations=0)
        probe_gain, n_apart = _measured(solve(probe, rough), n_rows)
        if n_apart > tried[-1] and probe_gain > max(map(gain, tried)):
            tried += choose_count(score, Candidates([n_apart - 1, n_apart], limit)).scores

    n_free = max((k for k in tried if gain_and_n_apart(k)[1] == k), key=gain, default=1)
    scores = {k: score(k, n_free) for k in tried}
    best = max(scores, key=scores.__getitem__)
    return Choice(best, _finite(scores), at_limit=best == limit)


def _measured(solution: Solution | None, n_rows: int) -> tuple[float, int]:
    """The score less BIC's price for each row, and the number of clusters that are apart."""
    if solution is None:
        return -inf, 0
    fit = solution.fit
    n_parameters = (len(fit.memberships) - 1) * fit.mixture.n_parameters
    return float(fit.score - n_parameters * log(n_rows) / 2 / n_rows), _count_apart(fit)


def _count_apart(fit: Fit) -> int:
    """The number of clusters, if those that overlap are taken as one."""
    sizes = fit.memberships.sum(axis=1)
    overlaps = fit.memberships @ fit.memberships.T / np.minimum.outer(sizes, sizes)
    return int(connected_components(overlaps > APART, directed=False)[0])


def _finite(scores: dict[int, float]) -> dict[int, float]:
    """The scores, with those of counts that no harmony could fill level with the worst."""
    worst = min((score for score in scores.values() if score > -inf), default=0.0)
    return {k: max(score, worst) for k, score in scores.items()}
