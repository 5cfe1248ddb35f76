"""EM, and the one score by which any two fits are compared."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clustering._core.model import Record
from clustering._core.types import Bools, Floats, Ints, Progress, no_progress
from clustering._ihsk.distributions import (
    WARY,
    Categories,
    Numbers,
    Part,
    Scaling,
    Trust,
    find_heaps,
)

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
    def of(cls, unfitted: Mixture, positions: Floats, weights: Floats, held: Ints) -> Problem:
        """Read the rows, and fit one cluster to them."""
        free = cls(unfitted.read(positions), weights, held[:0], unfitted, baseline=0)
        one = em(free, fit_to(free, np.ones((1, len(weights)))), ONE_CLUSTER_STEPS, tolerance=0)
        return replace(free, held=held, whole=one.mixture, baseline=one.likelihood)

    @property
    def n_rows(self) -> int:
        return len(self.weights)


@dataclass(frozen=True)
class MixtureFit:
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


def em(
    problem: Problem,
    fit: MixtureFit,
    max_iter: int,
    tolerance: float,
    progress: Progress = no_progress,
) -> MixtureFit:
    """Fit the clusters to the memberships and the memberships to the clusters, while that gains.

    The M step shrinks its estimates, so near the end it may lose a little. That step is not taken.
    """
    for n_iter in range(1, max_iter + 1):
        weights = fit.memberships * problem.weights
        mixture = fit.mixture.fitted(problem.cells, weights, fit.pulls, problem.evenness)
        stepped = expect(problem, mixture)
        progress()
        gain = stepped.likelihood - fit.likelihood
        if gain > 0:
            fit = stepped
        if gain <= tolerance:
            return replace(fit, n_iter=n_iter, converged=True)
    return replace(fit, n_iter=max_iter, converged=False)


def fit_to(problem: Problem, memberships: Floats) -> MixtureFit:
    """The first step of EM, from memberships that came from anywhere."""
    weights = _holding(memberships.copy(), problem.held) * problem.weights
    even_pulls = [np.ones(1)] * len(problem.cells)
    mixture = problem.whole.fitted(problem.cells, weights, even_pulls, problem.evenness)
    return expect(problem, mixture)


def expect(problem: Problem, mixture: Mixture) -> MixtureFit:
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
    return MixtureFit(mixture, evidence, memberships, pulls, float(likelihood), float(score))


def _holding(memberships: Floats, held: Ints) -> Floats:
    """Put each of the first rows wholly in its own cluster, in place."""
    if len(held):
        memberships[:, : len(held)] = as_memberships(held, len(memberships))
    return memberships


def as_memberships(labels: Ints, k: int) -> Floats:
    """(k, n), with a 1 where a row is in a cluster."""
    return (labels == np.arange(k)[:, None]).astype(float)


# --- The mixture. A cluster is a product of parts, so it only adds up their log densities.


@dataclass(frozen=True, eq=False)
class Mixture(Record, tag="mixture"):
    """k clusters. Wherever a method takes `cells` or `pulls`, it takes those of each part."""

    shares: Floats
    parts: tuple[Part, ...]

    @classmethod
    def unfitted(
        cls, positions: Floats, weights: Floats, n_levels: Ints, column_weights: Floats
    ) -> Mixture:
        """One cluster, with a scaling that is learned from these rows.

        `n_levels` is 0 for a number. One that is heaped at an end is in two parts: as a yes or no,
        and as an amount that only the yeses have.
        """
        heaps = np.full(len(n_levels), np.nan)
        heaps[n_levels == 0] = find_heaps(positions[:, n_levels == 0])

        def scaling(columns: Ints) -> Scaling:
            return Scaling.learned(positions, weights, columns, heaps[columns])

        return cls.of_columns(n_levels, heaps, column_weights, scaling)

    @classmethod
    def of_columns(
        cls, n_levels: Ints, heaps: Floats, weights: Floats, scaling: Callable[[Ints], Scaling]
    ) -> Mixture:
        """One cluster. The columns of each weight have a part for numbers and one for levels."""
        n_kinds = np.where(np.isnan(heaps), n_levels, 2)
        parts: list[Part] = []
        for weight in np.unique(weights).tolist():
            numbers = np.flatnonzero((weights == weight) & (n_levels == 0))
            if len(numbers):
                parts.append(Numbers.unfitted(scaling(numbers), weight))
            kinds = np.flatnonzero((weights == weight) & (n_kinds > 0))
            if len(kinds):
                parts.append(Categories.unfitted(kinds, n_kinds[kinds], heaps[kinds], weight))
        return cls(np.ones(1), tuple(parts))

    def unfitted_in(self, mask: Bools) -> Mixture:
        """One cluster, for a table that has only these of the columns."""
        new_place = mask.cumsum() - 1
        parts = []
        for part in self.parts:
            is_kept = mask[part.columns]
            if is_kept.any():
                parts.append(part.unfitted_in(is_kept, new_place[part.columns[is_kept]]))
        return Mixture(np.ones(1), tuple(parts))

    @property
    def trust(self) -> Trust:
        return next((part.trust for part in self.parts if isinstance(part, Numbers)), WARY)

    def with_trust(self, trust: Trust) -> Mixture:
        """The same, for later fits to trust the numbers' correlation this much."""
        parts = (replace(p, trust=trust) if isinstance(p, Numbers) else p for p in self.parts)
        return Mixture(self.shares, tuple(parts))

    def of_clusters(self, clusters: Ints) -> Mixture:
        """These clusters, in this order."""
        shares = self.shares[clusters]
        return Mixture(shares / shares.sum(), tuple(p.of_clusters(clusters) for p in self.parts))

    @property
    def n_parameters(self) -> int:
        """What one more cluster is charged for: its share, means, variances and chances."""
        return 1 + sum(part.n_parameters for part in self.parts)

    @property
    def width(self) -> int:
        """About how many numbers it takes to judge one row."""
        n_axes = max((p.loadings.shape[1] for p in self.parts if isinstance(p, Numbers)), default=0)
        return (1 + n_axes) * (len(self.shares) + n_axes)

    def read(self, positions: Floats) -> list[Any]:
        """The cells of these rows."""
        return [part.read(positions) for part in self.parts]

    def log_density(self, cells: Sequence[Any], n_rows: int) -> tuple[Floats, list[Floats]]:
        """Each row's log density in each cluster, and its pulls."""
        total, pulls = np.zeros((len(self.shares), n_rows)), []
        for part, own_cells in zip(self.parts, cells, strict=True):
            densities, own_pulls = part.log_density(own_cells)
            total += part.weight * densities
            pulls.append(own_pulls)
        return total, pulls

    def fitted(
        self, cells: Sequence[Any], weights: Floats, pulls: Sequence[Floats], evenness: float
    ) -> Mixture:
        """The clusters that suit rows of these weights, (k, n). See `Problem.evenness`."""
        sizes = weights.sum(axis=1) + 1  # With the 1, no cluster is impossible.
        sizes += evenness * (sizes.mean() - sizes)
        own = zip(self.parts, cells, pulls, strict=True)
        parts = (part.fitted(own_cells, weights, own_pulls) for part, own_cells, own_pulls in own)
        return Mixture(sizes / sizes.sum(), tuple(parts))

    def points(self, cells: Sequence[Any], level_scale: float) -> Floats:
        """The rows as coordinates for k-means. A level's indicator is scaled as given."""
        points = []
        for part, own_cells in zip(self.parts, cells, strict=True):
            scale = level_scale if isinstance(part, Categories) else 1
            points.append(scale * part.weight**0.5 * part.points(own_cells))
        return np.hstack(points)

    def relevance(self, cells: Sequence[Any], weights: Floats, n_columns: int) -> Floats:
        """Each column's relevance beyond chance. One that half the rows have counts half."""
        total = np.zeros(n_columns)
        for part, own_cells in zip(self.parts, cells, strict=True):
            total[part.columns] += part.relevance(own_cells, weights, n_columns)
        return total / weights.sum()

    def outlier_score(self, positions: Floats, labels: Ints) -> Floats:
        """How far each row is from what its cluster expects, as a `wilson_hilferty`."""
        total = np.zeros((3, len(labels)))
        for part in self.parts:
            total += part.deviance(positions, labels)
        return wilson_hilferty(*total)


# --- One scale for the strangeness of rows, however many of their columns are known.


def wilson_hilferty(deviance: Floats, mean: Floats, variance: Floats) -> Floats:
    """A deviance in standard deviations above the usual; NaN where none is expected.

    A deviance, such as a squared distance, is about χ² with this mean and variance. Its cube root
    is then about Gaussian (Wilson and Hilferty, 1931).
    """
    mean = np.where(variance > 0, mean, np.nan)
    root = np.cbrt(np.maximum(deviance, 0) / mean)
    root_variance = variance / (9 * mean**2)
    return (root - (1 - root_variance)) / np.sqrt(root_variance)


standard_score = wilson_hilferty  # TEMP
