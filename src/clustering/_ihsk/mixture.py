"""Expectation-maximization (EM) for a finite mixture of numeric and categorical columns.

The model is p(x) = Σⱼ πⱼ fⱼ(x), where πⱼ is the mixing weight of cluster j, and its density fⱼ is a
product of the parts in `distributions`. EM (Dempster, Laird and Rubin, 1977) repeats two steps:

- E step: the responsibilities rᵢⱼ = πⱼ fⱼ(xᵢ) / p(xᵢ), and the t distribution's scale weights uᵢⱼ.
- M step: the mixing weights and each part's parameters, from rows weighted by r and u.

Rows have weights, and some may be labeled, which makes the fit semi-supervised. Fits are compared
by their ICL. Every table over clusters and rows is (k, n). This module knows nothing of harmonies.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from clustering._core.model import Record
from clustering._core.types import Floats, Frozen, Ints, Progress, no_progress
from clustering._ihsk.distributions import (
    UNSCALED,
    Categorical,
    MultivariateT,
    Shrinkage,
    Standardizer,
)

# Log odds are clipped here. Lower ones add nothing to a sum, and their underflow would be slow.
MIN_LOG_ODDS = -40
# The steps of EM for one cluster: a heuristic, which is enough for its loadings to settle.
ONE_CLUSTER_STEPS = 4


def em(
    problem: EMProblem, fit: MixtureFit, max_iter: int, tol: float, progress: Progress = no_progress
) -> MixtureFit:
    """Alternate M and E steps from `fit`, until the mean log-likelihood gains at most `tol`.

    The M step shrinks its estimates, so unlike in plain EM a step may lose a little likelihood near
    the end. That step is not taken.
    """
    for n_iter in range(1, max_iter + 1):
        mixture = m_step(problem, fit.mixture, fit.responsibilities, fit.scale_weights)
        stepped = e_step(problem, mixture)
        progress()
        gain = stepped.log_likelihood - fit.log_likelihood
        if gain > 0:
            fit = stepped
        if gain <= tol:
            return replace(fit, n_iter=n_iter, converged=True)
    return replace(fit, n_iter=max_iter, converged=False)


def initialize(problem: EMProblem, responsibilities: Floats) -> MixtureFit:
    """The first M and E steps, from any responsibilities and with scale weights of 1."""
    responsibilities = responsibilities.copy()
    responsibilities[:, : len(problem.labeled)] = one_hot(problem.labeled, len(responsibilities))
    ones = [UNSCALED] * len(problem.design.matrices)
    return e_step(problem, m_step(problem, problem.one_cluster, responsibilities, ones))


def e_step(problem: EMProblem, mixture: Mixture) -> MixtureFit:
    """The E step: rᵢⱼ = softmaxⱼ(log πⱼ + log fⱼ(xᵢ)), by the log-sum-exp trick.

    A labeled row has r = 1 in its own cluster, and adds only that cluster's term to the likelihood.
    """
    labeled, weights = problem.labeled, problem.weights
    log_joint, scale_weights = mixture.log_density(problem.design)
    log_joint += np.log(mixture.mixing_weights)[:, None]

    top = log_joint.max(axis=0)
    top[: len(labeled)] = log_joint[labeled, np.arange(len(labeled))]
    log_odds = np.clip(log_joint - top, MIN_LOG_ODDS, 0)
    odds = np.exp(log_odds)
    odds[:, : len(labeled)] = one_hot(labeled, len(odds))
    totals = odds.sum(axis=0)
    responsibilities = odds / totals

    # For each row, log p(xᵢ); and Σⱼ rᵢⱼ log(πⱼ fⱼ(xᵢ)), which is that less the entropy of rᵢ.
    per_row = np.array([top + np.log(totals), top + (responsibilities * log_odds).sum(axis=0)])
    log_likelihood, icl = (per_row @ weights / weights.sum() - problem.baseline).tolist()
    return MixtureFit(mixture, log_joint, responsibilities, scale_weights, log_likelihood, icl)


def m_step(
    problem: EMProblem, mixture: Mixture, responsibilities: Floats, scale_weights: list[Floats]
) -> Mixture:
    """The M step: πⱼ ∝ 1 + Σᵢ wᵢ rᵢⱼ for row weights w, and each part's own `m_step`.

    The 1 is Laplace's smoothing, so that no cluster becomes impossible. `mixture` gives the parts,
    and the loadings that their power method goes on from.
    """
    weights = responsibilities * problem.weights
    sizes = weights.sum(axis=1) + 1
    sizes += problem.evenness * (sizes.mean() - sizes)
    by_part = zip(mixture.parts, problem.design.matrices, scale_weights, strict=True)
    parts = [part.m_step(matrix, weights, u) for part, matrix, u in by_part]
    return Mixture.of(sizes / sizes.sum(), parts)


def one_hot(labels: Ints, k: int) -> Floats:
    """Labels as hard responsibilities, (k, n)."""
    return (labels == np.arange(k)[:, None]).astype(float)


# --- What EM takes and returns ---


class EMProblem(Frozen):
    """The rows to fit, whatever the number of clusters."""

    design: Design
    # Their sum is the effective number of rows, against which the priors are weighed.
    weights: Floats
    # The clusters of the first len(labeled) rows. EM never moves those rows.
    labeled: Ints
    # The fit of one cluster to all rows, and its mean log-likelihood.
    one_cluster: Mixture
    baseline: float = 0.0
    # The M step moves the mixing weights this share of the way toward equal ones.
    evenness: float = 0.0

    @classmethod
    def of(cls, unfitted: Mixture, X_scaled: Floats, weights: Floats, labeled: Ints) -> EMProblem:
        """Build the design matrices, and fit one cluster to them."""
        return cls(unfitted.design(X_scaled), weights, labeled, unfitted)._with_baseline(unfitted)

    def as_flexible(self) -> EMProblem:
        """The same rows, for mixtures in which each cluster has its own correlation."""
        numeric = tuple(part.as_flexible() for part in self.one_cluster.numeric)
        return self._with_baseline(replace(self.one_cluster, numeric=numeric))

    def _with_baseline(self, unfitted: Mixture) -> EMProblem:
        unlabeled = EMProblem(self.design, self.weights, self.labeled[:0], unfitted)
        start = initialize(unlabeled, np.ones((1, len(self.weights))))
        one = em(unlabeled, start, ONE_CLUSTER_STEPS, 0)
        return replace(self, one_cluster=one.mixture, baseline=one.log_likelihood)


class MixtureFit(Frozen):
    """A mixture, and its E step on the rows of a problem."""

    mixture: Mixture
    # log πⱼ + log fⱼ(xᵢ)
    log_joint: Floats
    responsibilities: Floats
    # One table for each part.
    scale_weights: list[Floats]
    # Both scores are means over the rows, less that of one cluster. The first is what EM raises.
    log_likelihood: float
    # The log-likelihood less the mean entropy of the responsibilities. That is the integrated
    # completed likelihood of Biernacki, Celeux and Govaert (2000) without its BIC penalty, which is
    # the same for one k. By likelihood alone, a cut through one skewed or flat group could win. The
    # entropy prevents that, as such a cut leaves many rows in doubt.
    icl: float
    # How the last run of EM ended.
    n_iter: int = 1
    converged: bool = True

    @property
    def labels(self) -> Ints:
        """Each row's likeliest cluster. That of a labeled row may differ from its label."""
        return self.log_joint.argmax(axis=0)

    @property
    def entropy(self) -> float:
        """The mean entropy of a row's responsibilities: 0 if no row is in doubt."""
        return self.log_likelihood - self.icl

    @cached_property
    def sizes(self) -> Ints:
        """The number of rows for which each cluster is the likeliest."""
        return np.bincount(self.labels, minlength=len(self.log_joint))


# --- The mixture ---


class Design(NamedTuple):
    """Some rows, as one design matrix for each part of a mixture."""

    n_rows: int
    # In the order of `Mixture.parts`, so the numeric ones come first. Each is what its part takes.
    matrices: list[Any]


class Mixture(Record, tag="mixture"):
    """The parameters of k clusters. The parts are independent within a cluster.

    Each kind of column has one part for each distinct column weight, so usually one or none. No
    correlation is modeled between columns of different weight.

    A new kind needs a class in `distributions`, a field here, and a term in `of`, `unfitted` and
    `parts`. A column's kind arrives only as `n_levels`, which is 0 for a number, so whatever reads
    that in `sample`, `screening`, `fit` and `model` must learn of it too.
    """

    mixing_weights: Floats  # (k,)
    numeric: tuple[MultivariateT, ...]
    categorical: tuple[Categorical, ...]

    @classmethod
    def of(cls, mixing_weights: Floats, parts: Sequence[MultivariateT | Categorical]) -> Mixture:
        """The mixture of these parts, in any order."""
        numeric = tuple(part for part in parts if isinstance(part, MultivariateT))
        return cls(mixing_weights, numeric, tuple(p for p in parts if isinstance(p, Categorical)))

    @classmethod
    def unfitted(
        cls, standardizer: Standardizer, n_levels: Ints, weights: Floats, shrinkage: Shrinkage
    ) -> Mixture:
        """One cluster, which settles what part each column is in.

        `n_levels` is 0 for the numeric columns, which are the standardizer's. `weights` are the
        column weights. A column with a point mass is in two parts.
        """
        point_masses, numeric, categorical = np.full(len(n_levels), np.nan), [], []
        point_masses[standardizer.columns] = standardizer.point_masses
        n_levels = np.where(np.isnan(point_masses), n_levels, 2)
        for weight in np.unique(weights).tolist():
            has_weight = weights == weight
            if has_weight[standardizer.columns].any():
                numbers = standardizer.restrict(has_weight, np.arange(len(n_levels)))
                numeric.append(MultivariateT.unfitted(numbers, weight, shrinkage))
            if len(own := np.flatnonzero(has_weight & (n_levels > 0))):
                categorical.append(Categorical(own, n_levels[own], point_masses[own], weight))
        return cls(np.ones(1), tuple(numeric), tuple(categorical))

    @property
    def parts(self) -> tuple[MultivariateT | Categorical, ...]:
        return self.numeric + self.categorical

    @property
    def n_clusters(self) -> int:
        return len(self.mixing_weights)

    @property
    def is_flexible(self) -> bool:
        """Whether each cluster has its own correlation."""
        return any(part.is_flexible for part in self.numeric)

    @property
    def n_parameters(self) -> int:
        """The number of free parameters, for BIC. The k mixing weights have k − 1."""
        return self.n_clusters - 1 + sum(part.n_parameters for part in self.parts)

    def design(self, X_scaled: Floats) -> Design:
        """The design matrices of these rows."""
        return Design(len(X_scaled), [part.design(X_scaled) for part in self.parts])

    def log_density(self, design: Design) -> tuple[Floats, list[Floats]]:
        """log fⱼ(xᵢ) up to a constant for each row, and the scale weights of each part.

        Each part's log density is multiplied by its column weight. A row with nothing observed has
        0 in every cluster.
        """
        total, scale_weights = np.zeros((self.n_clusters, design.n_rows)), []
        for part, matrix in zip(self.parts, design.matrices, strict=True):
            log_densities, u = part.log_density(matrix)
            total += part.weight * log_densities
            scale_weights.append(u)
        return total, scale_weights

    def coordinates(self, design: Design, level_scale: float) -> Floats:
        """The rows as points for k-means, with a missing value at its column's mean.

        The indicator of a level is multiplied by `level_scale`.
        """
        pairs = zip(self.parts, design.matrices, strict=True)
        return np.hstack([part.weight**0.5 * part.coordinates(x, level_scale) for part, x in pairs])

    def relevance(self, design: Design, weights: Floats, n_columns: int) -> Floats:
        """Each column's relevance beyond chance, for responsibilities times row weights.

        A column that half the rows have counts half. That of a hurdle is the sum of its two parts.
        """
        total = np.zeros(n_columns)
        for part, matrix in zip(self.parts, design.matrices, strict=True):
            total[part.columns] += part.relevance(matrix, weights, n_columns)
        return total / weights.sum()

    def outlier_score(self, X_scaled: Floats, labels: Ints) -> Floats:
        """Each row's deviance in its own cluster, as a z-score; NaN if nothing is observed."""
        deviances = (part.deviance(X_scaled, labels) for part in self.parts)
        return wilson_hilferty(*sum(deviances, np.zeros((3, len(labels)))))

    def take(self, clusters: Ints) -> Mixture:
        """The mixture of these clusters, in this order."""
        weights = self.mixing_weights[clusters]
        return Mixture.of(weights / weights.sum(), [part.take(clusters) for part in self.parts])


def wilson_hilferty(deviance: Floats, mean: Floats | int, variance: Floats | int) -> Floats:
    """The z-score of a deviance that is about a scaled χ² with this mean and variance.

    ∛(deviance / mean) is about Gaussian, with variance s² = variance / (9 · mean²) and mean 1 − s²
    (Wilson and Hilferty, 1931). That puts all rows on one scale, however many of their columns are
    observed. The score is NaN where the variance is 0.
    """
    mean = np.where(variance > 0, mean, np.nan)
    root = np.cbrt(np.maximum(deviance, 0) / mean)
    root_variance = variance / (9 * mean**2)
    return (root - (1 - root_variance)) / np.sqrt(root_variance)
