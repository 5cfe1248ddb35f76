"""EM for the mixture: its likelihood and ICL, and weighted and labeled rows."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import entr, logsumexp, softmax

from clustering._ihsk.mixture import em, initialize, one_hot
from tests.ihsk.mixtures import problem_of, table
from tests.support import seeds


@given(seeds, st.integers(0, 7), st.sampled_from([0, 0.2]), st.integers(2, 5))
def test_em_takes_no_step_that_lowers_the_likelihood(seed, d, missing, k):
    X, n_levels, _ = table(seed, d, missing=missing)
    rng = np.random.default_rng(seed)
    problem = problem_of(X, n_levels, rng.uniform(0.5, 1.5, len(X)))
    fits = [initialize(problem, rng.dirichlet(np.full(k, 0.1), len(X)).T)]
    for _ in range(12):
        fits.append(em(problem, fits[-1], max_iter=1, tol=0))
    assert (np.diff([fit.log_likelihood for fit in fits]) >= 0).all()
    assert fits[-1].log_likelihood > fits[0].log_likelihood


def test_the_icl_is_the_likelihood_less_the_entropy_over_that_of_one_cluster():
    X, n_levels, y = table(0, d=1, n_categories=1)
    problem = problem_of(X, n_levels)
    fit = initialize(problem, one_hot(y, 3))
    one_cluster = problem.one_cluster.log_density(problem.design)[0].mean()
    assert_allclose(fit.responsibilities, softmax(fit.log_joint, axis=0), atol=1e-15)
    assert fit.log_likelihood == pytest.approx(
        logsumexp(fit.log_joint, axis=0).mean() - one_cluster
    )
    assert fit.icl == pytest.approx(
        fit.log_likelihood - entr(fit.responsibilities).sum(axis=0).mean()
    )
    assert fit.log_likelihood - fit.icl > 0.05


@given(seeds, st.booleans())
def test_a_weight_is_so_many_copies_of_a_row(seed, flexible):
    X, n_levels, y = table(seed)
    copies = np.random.default_rng(seed).integers(1, 4, len(y))
    weighted = problem_of(X, n_levels, 1.0 * copies)
    weighted = weighted.as_flexible() if flexible else weighted
    design = weighted.one_cluster.design(X.repeat(copies, axis=0))
    repeated = replace(weighted, design=design, weights=np.ones(copies.sum()))
    a = em(weighted, initialize(weighted, one_hot(y, 3)), 3, 0)
    b = em(repeated, initialize(repeated, one_hot(y.repeat(copies), 3)), 3, 0)
    assert_allclose(a.responsibilities.repeat(copies, axis=1), b.responsibilities, atol=1e-7)


def test_a_columns_weight_multiplies_its_log_density():
    X, n_levels, y = table(0, d=1, n_categories=1)

    def densities(weight):
        problem = problem_of(X, n_levels, column_weights=np.array([1, weight]))
        return initialize(problem, one_hot(y, 3)).log_joint

    once, twice, five_times = map(densities, [1.0, 2.0, 5.0])
    assert_allclose(five_times - once, 4 * (twice - once), atol=1e-9)
    assert np.abs(twice - once).max() > 1


def test_labeled_rows_stay_in_their_clusters():
    X, n_levels, y = table(0)
    wrong = (y[:6] + 1) % 3
    problem = problem_of(X, n_levels, labeled=wrong)
    fit = em(problem, initialize(problem, one_hot(y, 3)), 10, 0)
    assert_allclose(fit.responsibilities[:, :6], one_hot(wrong, 3))
