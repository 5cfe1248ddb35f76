"""The number of clusters: the one with the most gain for its size.

BIC alone keeps adding clusters, since real ones are not Gaussian. So its gain over one cluster is
divided by √k, which is an empirical rule.
"""

from collections.abc import Callable
from dataclasses import replace
from math import inf, log, sqrt

from clustering._algorithms.choosing import Candidates, Choice, choose_count
from clustering._algorithms.ihsk.harmony import Settings
from clustering._algorithms.ihsk.robust.method import Solution

# Counts are compared by searches with this many harmonies, of which only the best is converged.
QUICK_MEMORY = 6


def choose(
    solve: Callable[[int, Settings], Solution | None],
    candidates: Candidates,
    settings: Settings,
    n_rows: int,
) -> Choice:
    """Score the candidates, and more if the caller allows it and there may be more clusters."""

    def score(k: int) -> float:
        quick = replace(
            settings,
            n_searches=1,
            memory_size=min(settings.memory_size, QUICK_MEMORY),
            n_improvisations=min(settings.n_improvisations, k),
        )
        solution = solve(k, quick)
        if solution is None:
            return -inf
        price = (k - 1) * solution.fit.mixture.n_parameters * log(n_rows) / 2 / n_rows
        return (solution.fit.score - price) / sqrt(k)

    choice = choose_count(score, candidates)
    return choice._replace(scores=_finite(choice.scores))


def _finite(scores: dict[int, float]) -> dict[int, float]:
    """The scores, with those of counts that no harmony could fill level with the worst."""
    worst = min((score for score in scores.values() if score > -inf), default=0.0)
    return {k: max(score, worst) for k, score in scores.items()}
