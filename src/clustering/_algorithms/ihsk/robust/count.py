"""The number of clusters: the one with the most gain for its size.

BIC alone keeps adding clusters, since real ones are not Gaussian. So its gain over one cluster is
divided by √k. That alone would merge clusters that are plainly apart, so none of those is charged
for: if some count has all its clusters apart, smaller counts are divided by its root too.
"""

from dataclasses import replace
from functools import cache
from math import inf, sqrt

from clustering._algorithms.choosing import Candidates, Choice, choose_count
from clustering._algorithms.ihsk.harmony import Settings
from clustering._algorithms.ihsk.robust.solve import Solver, quick

# Many clusters may not show in the scores of few. One rough fit looks for them, with this many
# clusters or with one for every so many rows, from this many starts.
PROBE, ROWS_PER_CLUSTER, PROBE_STARTS = 32, 12, 4
# For a count that no harmony can fill, such as more than there are distinct rows.
NO_GAIN = -inf


def choose(solver: Solver, candidates: Candidates, settings: Settings) -> Choice:
    """Score the candidates, and more if the caller allows it and there may be more clusters."""

    @cache
    def gain_and_islands(k: int) -> tuple[float, int]:
        solution = solver.solve(k, quick(settings, k))
        return (NO_GAIN, 0) if solution is None else (solution.gain, solution.n_islands)

    def gain(k: int) -> float:
        return gain_and_islands(k)[0]

    def score(k: int) -> float:
        return gain(k) / sqrt(max(k, n_apart))

    candidates = _widened(solver, candidates, settings)
    n_apart = 1
    while True:
        choice = choose_count(score, candidates)
        all_apart = [k for k in choice.scores if gain_and_islands(k)[1] == k]
        best_apart = max(all_apart, key=gain, default=1)
        if best_apart <= n_apart:
            return choice._replace(scores=_finite(choice.scores))
        n_apart = best_apart


def _finite(scores: dict[int, float]) -> dict[int, float]:
    """The scores, with those of NO_GAIN level with the worst of the others."""
    worst = min((score for score in scores.values() if score > NO_GAIN), default=0.0)
    return {k: max(score, worst) for k, score in scores.items()}


def _widened(solver: Solver, candidates: Candidates, settings: Settings) -> Candidates:
    """Candidates that reach past the number of islands among a great many clusters."""
    counts, limit = candidates
    k = min(PROBE, solver.n_rows // ROWS_PER_CLUSTER)
    if not counts[-1] < min(k, limit):
        return candidates
    rough = replace(settings, n_searches=1, memory_size=PROBE_STARTS, n_improvisations=0)
    solution = solver.solve(k, rough)
    n_islands = 0 if solution is None else solution.n_islands
    top = min(max(counts[-1], n_islands + 1), limit)
    return Candidates(range(counts[0], top + 1), limit)
