"""EM, and the one score by which any two fits are compared."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clustering._algorithms.mixture.model import Mixture
from clustering._core.types import Floats, Ints, Tick, silent

# Evidence further than this below a row's best adds nothing, and would underflow slowly.
NEGLIGIBLE = -40
# Enough for one cluster's axes to settle.
ONE_CLUSTER_STEPS = 4


@dataclass(frozen=True)
class Problem:
    """The rows to fit."""

    cells: list[Any]
    # Their sum is the number of rows' worth of evidence.
    weights: Floats
    # The first rows are held to these clusters, whatever the mixture says.
    held: Ints
    # All rows as one cluster, and its likelihood.
    whole: Mixture
    baseline: float
    # The clusters' shares are moved this far toward equal ones.
    evenness: float = 0.0

    @classmethod
    def of(cls, unfitted: Mixture, positions: Floats, weights: Floats, held: Ints) -> "Problem":
        """Read the rows, and fit one cluster to them."""
        free = cls(unfitted.read(positions), weights, held[:0], unfitted, baseline=0)
        one = em(free, fit_to(free, np.ones((1, len(weights)))), ONE_CLUSTER_STEPS, tolerance=0)
        return replace(free, held=held, whole=one.mixture, baseline=one.likelihood)

    @property
    def n_rows(self) -> int:
        return len(self.weights)


@dataclass(frozen=True)
class Fit:
    """A mixture, and what it makes of the rows."""

    mixture: Mixture
    # The log-probability of each row with each cluster; and that of each cluster, given the row.
    evidence: Floats
    memberships: Floats
    pulls: list[Floats]
    # The mean log-likelihood of a row, over that of one cluster. This is what EM raises.
    likelihood: float
    # That less the entropy of the memberships: the ICL of Biernacki, Celeux and Govaert (2000). A
    # cut through one skewed or flat cloud gains likelihood, but leaves many rows in doubt.
    score: float
    # How the last run of EM ended.
    n_iter: int = 1
    converged: bool = False

    @property
    def labels(self) -> Ints:
        return self.evidence.argmax(axis=0)

    @property
    def fills_all(self) -> bool:
        """Whether each cluster is the likeliest for some row."""
        return bool(np.bincount(self.labels, minlength=len(self.evidence)).all())

    @property
    def has_merged_clusters(self) -> bool:
        """Whether some cluster is the likeliest for under half as many rows as it amounts to."""
        sizes = np.bincount(self.labels, minlength=len(self.evidence))
        return bool((2 * sizes <= self.memberships.sum(axis=1)).any())


def em(problem: Problem, fit: Fit, max_iter: int, tolerance: float, tick: Tick = silent) -> Fit:
    """Fit the clusters to the memberships and the memberships to the clusters, while that gains.

    The M step shrinks its estimates, so near the end it may lose a little. That step is not taken.
    """
    for n_iter in range(1, max_iter + 1):
        weights = fit.memberships * problem.weights
        mixture = fit.mixture.fitted(problem.cells, weights, fit.pulls, problem.evenness)
        stepped = expect(problem, mixture)
        tick()
        gain = stepped.likelihood - fit.likelihood
        if gain > 0:
            fit = stepped
        if gain <= tolerance:
            return replace(fit, n_iter=n_iter, converged=True)
    return replace(fit, n_iter=max_iter, converged=False)


def fit_to(problem: Problem, memberships: Floats) -> Fit:
    """The first step of EM, from memberships that came from anywhere."""
    weights = _holding(memberships.copy(), problem.held) * problem.weights
    even_pulls = [np.ones(1)] * len(problem.cells)
    mixture = problem.whole.fitted(problem.cells, weights, even_pulls, problem.evenness)
    return expect(problem, mixture)


def expect(problem: Problem, mixture: Mixture) -> Fit:
    """The E step."""
    held, weights = problem.held, problem.weights
    evidence, pulls = mixture.log_density(problem.cells, len(weights))
    evidence += np.log(mixture.shares)[:, None]

    best = evidence.max(axis=0)
    best[: len(held)] = evidence[held, np.arange(len(held))]
    behind = np.clip(evidence - best, NEGLIGIBLE, 0)
    odds = _holding(np.exp(behind), held)
    totals = odds.sum(axis=0)
    memberships = odds / totals

    likelihoods = best + np.log(totals)
    scores = best + (memberships * behind).sum(axis=0)
    likelihood, score = np.array([likelihoods, scores]) @ weights / weights.sum() - problem.baseline
    return Fit(mixture, evidence, memberships, pulls, float(likelihood), float(score))


def _holding(memberships: Floats, held: Ints) -> Floats:
    """Put each of the first rows wholly in its own cluster, in place."""
    if len(held):
        memberships[:, : len(held)] = as_memberships(held, len(memberships))
    return memberships


def as_memberships(labels: Ints, k: int) -> Floats:
    """(k, n), with a 1 where a row is in a cluster."""
    return (labels == np.arange(k)[:, None]).astype(float)
