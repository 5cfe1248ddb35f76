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
from clustering._algorithms.mixture.em import Fit, Problem
from clustering._algorithms.mixture.numbers import Numbers
from clustering._core.statistics import means_and_shares

# Counts are compared by searches with this many harmonies, of which only the best is converged.
QUICK_MEMORY = 4
# Two clusters are apart if, on the line between them, their means are this many standard
# deviations from each other. The halves of a Gaussian are 2.7, and those of a box 3.5.
APART = 4.0
# Many clusters may not show in the scores of few. One fit looks for them, with this many clusters,
# or with one for every so many rows.
PROBE, ROWS_PER_CLUSTER = 32, 12


def choose(
    solve: Callable[[int, Settings], Solution | None],
    candidates: Candidates,
    settings: Settings,
    problem: Problem,
) -> Choice:
    """Score the candidates, and more if the caller allows it and there may be more clusters."""

    @cache
    def gain_and_n_apart(k: int) -> tuple[float, int]:
        size = min(settings.memory_size, QUICK_MEMORY)
        n_rounds = min(settings.n_improvisations, k // 2)
        quick = replace(settings, n_searches=1, memory_size=size, n_improvisations=n_rounds)
        return _measured(solve(k, quick), problem)

    def gain(k: int) -> float:
        return gain_and_n_apart(k)[0]

    def score(k: int, n_free: int = 1) -> float:
        return gain(k) / sqrt(max(k, n_free))

    counts, limit = candidates
    if counts[0] == limit:
        return Choice(limit, {})
    tried = list(choose_count(score, candidates).scores)

    probe = min(PROBE, problem.n_rows // ROWS_PER_CLUSTER)
    if tried[-1] < min(probe, limit):
        rough = replace(settings, n_searches=1, memory_size=1, n_improvisations=0)
        _, n_apart = _measured(solve(probe, rough), problem)
        if n_apart > tried[-1] and gain(n_apart) > max(map(gain, tried)):
            tried += choose_count(score, Candidates([n_apart - 1, n_apart], limit)).scores

    n_free = max((k for k in tried if gain_and_n_apart(k)[1] == k), key=gain, default=1)
    scores = {k: score(k, n_free) for k in tried}
    best = max(scores, key=scores.__getitem__)
    return Choice(best, _finite(scores), at_limit=best == limit)


def _measured(solution: Solution | None, problem: Problem) -> tuple[float, int]:
    """The score less BIC's price for each row, and the number of clusters that are apart."""
    if solution is None:
        return -inf, 0
    fit, n_rows = solution.fit, problem.n_rows
    n_parameters = (len(fit.memberships) - 1) * fit.mixture.n_parameters
    price = n_parameters * log(n_rows) / 2 / n_rows
    return fit.score - price, _count_apart(fit, problem)


def _count_apart(fit: Fit, problem: Problem) -> int:
    """The number of clusters, if those that touch are taken as one.

    Only numbers count, as any two levels of a category are apart. Under equal variances, a row's
    lead in density for one cluster over another is its place on the line between them.
    """
    k, labels, densities = len(fit.evidence), fit.labels, np.zeros_like(fit.evidence)
    for part, cells in zip(fit.mixture.parts, problem.cells, strict=True):
        if isinstance(part, Numbers):
            densities += part.gaussian(fit.mixture.shares @ part.variances).log_density(cells)[0]
    leads = (densities[labels, np.arange(len(labels))] - densities).T
    # Entry (a, b) of each is about the rows of a: by how much they prefer it to b.
    means, _ = means_and_shares(leads, labels, k)
    variances, _ = means_and_shares(np.square(leads - means[labels]), labels, k)
    touch = means + means.T <= APART * np.sqrt((variances + variances.T) / 2)
    return int(connected_components(touch, directed=False)[0])


def _finite(scores: dict[int, float]) -> dict[int, float]:
    """The scores, with those of counts that no harmony could fill level with the worst."""
    worst = min((score for score in scores.values() if score > -inf), default=0.0)
    return {k: max(score, worst) for k, score in scores.items()}
