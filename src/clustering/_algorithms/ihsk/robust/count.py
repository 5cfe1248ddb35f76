"""The number of clusters."""

from dataclasses import replace
from functools import cache

import numpy as np

from clustering._algorithms.choosing import Candidates, Choice, choose_count
from clustering._algorithms.ihsk.harmony import Settings
from clustering._algorithms.ihsk.robust import em
from clustering._algorithms.ihsk.robust.solve import Solution, Solver

# Counts are compared by searches of at most this size.
N_SEARCHES, MEMORY_SIZE = 3, 12
# Two clusters are apart if their means are this many standard deviations from each other. The
# halves of one Gaussian are 2.7 apart, and those of a uniform cloud 3.5.
APART = 4.0
# Fewer rows than this may be apart by chance.
MIN_ROWS = 8
PROBE = 24
POWER = 0.5


def choose(solver: Solver, candidates: Candidates, settings: Settings) -> Choice:
    """The count with the best gain for its size."""
    quick = replace(
        settings,
        n_searches=min(settings.n_searches, N_SEARCHES),
        memory_size=min(settings.memory_size, MEMORY_SIZE),
    )
    solve = cache(lambda k: solver.solve(k, quick))

    def gain(k: int) -> float:
        solution = solve(k)
        return 0.0 if solution is None else solution.gain

    def score(k: int) -> float:
        return gain(k) / max(k, distinct) ** POWER

    distinct = 1
    while True:
        choice = choose_count(score, candidates)
        if not choice.scores:
            return choice
        clear = [k for k in choice.scores if are_apart(solve(k))]
        most = max(clear, key=gain, default=1)
        if most > distinct:
            distinct = most
        elif (
            max(choice.scores) < PROBE <= candidates.limit
            and candidates.limit > candidates.counts[-1]
            and score(PROBE) > score(choice.best)
        ):
            candidates = candidates._replace(counts=range(2, PROBE + 1))
        else:
            return choice


def are_apart(solution: Solution | None) -> bool:
    """Whether every two clusters have a valley between them, in the selected numbers."""
    return solution is not None and separation(solution) >= APART


def separation(solution: Solution) -> float:
    table, harmony = solution.table, solution.harmony
    d, k = table.n_numbers, harmony.shares.shape[1]
    mask, labels = harmony.masks[0, :d], solution.memberships.argmax(axis=1)
    sizes = np.bincount(labels, minlength=k)
    if not mask.any() or sizes.min() < MIN_ROWS:
        return 0.0
    covariance = em.covariances(table, harmony)[0]
    covariance = np.diag(covariance) if covariance.ndim == 1 else covariance
    slopes = np.linalg.solve(covariance, (harmony.centers[0, :, :d] * mask).T)
    scores = table.features[:, :d] @ slopes
    # Entry (a, b) is about cluster a's rows, on the line from b to a.
    lines = scores[np.arange(len(labels)), labels, None] - scores
    belongs = np.eye(k)[labels].T / sizes[:, None]
    means = belongs @ lines
    variances = belongs @ np.square(lines - means[labels])
    variances += np.square(slopes[:, :, None] - slopes[:, None, :]).T @ table.floor
    pairs = np.triu_indices(k, 1)
    distances, spreads = (means + means.T)[pairs], (variances + variances.T)[pairs] / 2
    return float((distances / np.sqrt(spreads + 1e-30)).min())
