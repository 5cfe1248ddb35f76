"""The information criteria that papers on latent classes report, for several numbers of clusters.

Each fit selects its own columns, so the fits' own likelihoods are of different things. Here every
fit is continued by EM in the same columns: all that any of them uses, each with a weight of 1. It
keeps its own kind of covariance.

With L the likelihood of all n rows, p the number of free parameters, and E = −Σᵢⱼ rᵢⱼ log rᵢⱼ the
entropy of the responsibilities:

    BIC = −2 log L + p log n          (Schwarz, 1978)
    ICL = BIC + 2 E                   (Biernacki, Celeux and Govaert, 2000)
    relative entropy = 1 − E / (n log k)

L is the density of each row's observed values: of its levels, and of its numbers as the
`Standardizer` leaves them.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from scipy.special import entr, gammaln, logsumexp, softmax

from clustering._core.blocks import RowBlocks, count_and_weight
from clustering._core.model import Projection
from clustering._core.rows import DenseRows, Rows
from clustering._core.types import Floats, Ints
from clustering._ihsk.mixture import Mixture, em, initialize
from clustering._ihsk.model import MixtureModel
from clustering._ihsk.sample import Steering, draw_sample

# EM stops after this many steps, or at this gain in mean log-likelihood. Both are heuristics. On a
# sample of 5,000 rows the gain is half a unit, which is less than BIC charges for one parameter.
MAX_STEPS, TOLERANCE = 100, 1e-4


def information_criteria(
    rows: RowBlocks, n_levels: Ints, models: Sequence[MixtureModel], rng: Generator
) -> dict[str, Floats]:
    """Each criterion by name, with a value for each model. Row weights count at a mean of 1."""
    is_used, no_examples = np.zeros(rows.n_columns, bool), np.empty(0, np.intp)
    for model in models:
        is_used[model.projection.columns] = True
    steering = Steering(is_used.astype(float), is_used, no_examples, no_examples)
    sample = draw_sample(rows, n_levels, steering, rng)
    shared = sample.problem(np.ones(len(sample.columns), bool))
    mixtures = []
    for model in models:
        problem = shared.as_flexible() if model.mixture.is_flexible else shared
        start = initialize(problem, model.probabilities(DenseRows(sample.values)).T)
        mixtures.append(em(problem, start, MAX_STEPS, TOLERANCE).mixture)

    n, total_weight = rows.map_reduce(count_and_weight)
    sums = [rows.map_reduce(log_likelihood_and_entropy, sample.projection(), m) for m in mixtures]
    log_likelihood, entropy = np.transpose(sums) * n / total_weight
    k, p = np.transpose([(mixture.n_clusters, mixture.n_parameters) for mixture in mixtures])
    bic = -2 * log_likelihood + p * np.log(n)
    return {
        "log_likelihood": log_likelihood,
        "bic": bic,
        "icl": bic + 2 * entropy,
        "entropy": 1 - entropy / np.where(k > 1, n * np.log(k), np.nan),
    }


def log_likelihood_and_entropy(block: Rows, projection: Projection, mixture: Mixture) -> Floats:
    """The weighted sums of log p(xᵢ), and of the entropy of each row's responsibilities.

    `Mixture.log_density` leaves out the normalizing constant of a t distribution in p observed
    columns, Γ((ν + p) / 2) / (Γ(ν / 2) · (ν π)^(p / 2)), which is put back here.
    """
    design = mixture.design(projection.transform(block.read()))
    log_joint = mixture.log_density(design)[0] + np.log(mixture.mixing_weights)[:, None]
    for part, matrix in zip(mixture.numeric, design.numeric, strict=True):
        dof, p = part.dof, matrix.observed.sum(axis=1)
        log_joint += gammaln((dof + p) / 2) - gammaln(dof / 2) - p / 2 * np.log(dof * np.pi)
    entropies = entr(softmax(log_joint, axis=0)).sum(axis=0)
    return np.array([logsumexp(log_joint, axis=0), entropies]) @ block.weights_of()
