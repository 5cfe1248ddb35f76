"""The mixture's parts and its EM, against SciPy and against plain loops."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import entr, gammaln, logsumexp, softmax
from sklearn.metrics import mutual_info_score

from clustering._core import stats as relevance
from clustering._ihsk import distributions as numbers
from clustering._ihsk.distributions import GAUSSIAN, NumberCells, Scaling, find_heaps
from clustering._ihsk.mixture import Mixture, Problem, as_memberships, em, fit_to
from tests.support import seeds

NOBODY = np.zeros(0, int)


def table(seed, d=5, n_categories=2, gaps=0.1, n=120, k=3):
    """Positions of correlated numbers and of categories, their levels, and the clusters."""
    rng = np.random.default_rng(seed)
    y = rng.integers(k, size=n)
    values = 3 * rng.normal(size=(k, d))[y] + rng.normal(size=(n, d)) + rng.normal(size=(n, 1))
    values = (values - values.min(axis=0)) / np.ptp(values, axis=0)
    shape = n, n_categories
    codes = np.where(rng.random(shape) < 0.7, y[:, None], rng.integers(4, size=shape))
    positions = np.hstack([values, codes])
    positions[rng.random(positions.shape) < gaps] = np.nan
    return positions, np.array([0] * d + [4] * n_categories), y


def problem_of(positions, n_levels, weights=None, column_weights=None, held=NOBODY):
    weights = np.ones(len(positions)) if weights is None else weights
    column_weights = np.ones(len(n_levels)) if column_weights is None else column_weights
    unfitted = Mixture.unfitted(positions, weights, n_levels, column_weights)
    return Problem.of(unfitted, positions, weights, held)


def correlation_of(part):
    correlation = part.loadings @ part.loadings.T
    np.fill_diagonal(correlation, 1)
    return correlation


@pytest.mark.parametrize("n_rows", [1, 12])
@pytest.mark.parametrize("freedom", [8.0, GAUSSIAN])
@given(seeds, st.integers(1, 9), st.sampled_from([0, 0.3]))
def test_the_numbers_density_is_scipys_over_the_known_columns(n_rows, freedom, seed, d, gaps):
    positions, n_levels, y = table(seed, d, 0, gaps)
    (part,) = fit_to(problem_of(positions, n_levels), as_memberships(y, 3)).mixture.parts
    part, values = replace(part, freedom=freedom), part.scaling.numbers(positions[:n_rows])
    found, _ = part.log_density(NumberCells.of(values))
    for (j, i), density in np.ndenumerate(found):
        known = ~np.isnan(values[i])
        m, spread = known.sum(), np.sqrt(part.variances[j])
        if not m:
            assert density == 0
            continue
        shape = (correlation_of(part) * np.outer(spread, spread))[np.ix_(known, known)]
        if freedom == GAUSSIAN:
            scipys = stats.multivariate_normal(part.means[j, known], shape)
            constant = -m / 2 * np.log(2 * np.pi)
        else:
            scipys = stats.multivariate_t(part.means[j, known], shape, df=freedom)
            constant = gammaln((8 + m) / 2) - gammaln(4) - m / 2 * np.log(8 * np.pi)
        assert density + constant == pytest.approx(scipys.logpdf(values[i, known]))


@given(seeds)
def test_the_categories_density_is_scipys_and_their_chances_are_smoothed_shares(seed):
    positions, n_levels, y = table(seed, 0, 3, gaps=0.2)
    problem = problem_of(positions, n_levels)
    (part,) = fit_to(problem, as_memberships(y, 3)).mixture.parts
    found, _ = part.log_density(problem.cells[0])
    expected, prior = np.zeros_like(found), (np.bincount(y) + 1) / (len(y) + 3)
    for j in range(3):
        for column in positions.T:
            known = ~np.isnan(column)
            codes = column[known].astype(int)
            counts = np.bincount(codes[y[known] == j], minlength=4) + prior[j]
            chances = stats.multinomial(1, counts / counts.sum())
            expected[j, known] += chances.logpmf(np.eye(4)[codes])
    assert_allclose(found, expected)


@given(seeds, st.integers(0, 7), st.sampled_from([0, 0.2]), st.integers(2, 5))
def test_the_likelihood_never_falls(seed, d, gaps, k):
    positions, n_levels, _ = table(seed, d, gaps=gaps)
    rng = np.random.default_rng(seed)
    problem = problem_of(positions, n_levels, rng.uniform(0.5, 1.5, len(positions)))
    fits = [fit_to(problem, rng.dirichlet(np.full(k, 0.1), len(positions)).T)]
    for _ in range(12):
        fits.append(em(problem, fits[-1], max_iter=1, tolerance=0))
    assert (np.diff([fit.likelihood for fit in fits]) >= 0).all()
    assert fits[-1].likelihood > fits[0].likelihood


def test_the_score_is_the_likelihood_less_the_entropy_over_that_of_one_cluster():
    positions, n_levels, y = table(0, d=1, n_categories=1)
    problem = problem_of(positions, n_levels)
    fit = fit_to(problem, as_memberships(y, 3))
    one_cluster = problem.whole.log_density(problem.cells, len(y))[0].mean()
    assert_allclose(fit.memberships, softmax(fit.evidence, axis=0), atol=1e-15)
    assert fit.likelihood == pytest.approx(logsumexp(fit.evidence, axis=0).mean() - one_cluster)
    assert fit.score == pytest.approx(fit.likelihood - entr(fit.memberships).sum(axis=0).mean())
    assert fit.likelihood - fit.score > 0.05


@given(seeds)
def test_a_weight_is_so_many_copies_of_a_row(seed):
    positions, n_levels, y = table(seed)
    copies = np.random.default_rng(seed).integers(1, 4, len(y))
    weighted = problem_of(positions, n_levels, 1.0 * copies)
    cells = weighted.whole.read(positions.repeat(copies, axis=0))
    repeated = replace(weighted, cells=cells, weights=np.ones(copies.sum()))
    a = em(weighted, fit_to(weighted, as_memberships(y, 3)), 3, 0)
    b = em(repeated, fit_to(repeated, as_memberships(y.repeat(copies), 3)), 3, 0)
    assert_allclose(a.memberships.repeat(copies, axis=1), b.memberships, atol=1e-7)


def test_a_columns_weight_multiplies_its_evidence():
    positions, n_levels, y = table(0, d=1, n_categories=1)

    def densities(weight):
        problem = problem_of(positions, n_levels, column_weights=np.array([1, weight]))
        return fit_to(problem, as_memberships(y, 3)).evidence

    once, twice, five_times = map(densities, [1.0, 2.0, 5.0])
    assert_allclose(five_times - once, 4 * (twice - once), atol=1e-9)
    assert np.abs(twice - once).max() > 1


def test_held_rows_stay_in_their_clusters():
    positions, n_levels, y = table(0)
    wrong = (y[:6] + 1) % 3
    problem = problem_of(positions, n_levels, held=wrong)
    fit = em(problem, fit_to(problem, as_memberships(y, 3)), 10, 0)
    assert_allclose(fit.memberships[:, :6], as_memberships(wrong, 3))


@pytest.mark.parametrize("d", [3, 12])
def test_the_correlation_is_the_trusted_share_of_the_true_one(d):
    rng, n = np.random.default_rng(0), 20_000
    linked = np.arange(d) < 2
    values = rng.normal(size=(n, d)) + 2 * rng.normal(size=(n, 1)) * linked
    (part,) = problem_of((values + 9) / 18, np.zeros(d, int)).whole.parts
    off_diagonal = correlation_of(part)[np.triu_indices(d, 1)]
    assert 0.5 * 0.8 * numbers.WARY.at_most < off_diagonal[0] < 0.82 * numbers.WARY.at_most
    assert np.abs(off_diagonal[1:]).max() < 0.05


def test_a_wild_row_pulls_little():
    values = np.append(np.random.default_rng(0).normal(0.5, 0.02, 100), 2)[:, None]
    problem = problem_of(values, np.zeros(1, int))
    (part,), (cells,) = problem.whole.parts, problem.cells
    of_the_rest = cells.values[:100].mean()
    assert abs(part.means[0, 0] - of_the_rest) < abs(cells.values.mean() - of_the_rest) / 10


def scaled(column):
    positions = ((column - column.min()) / np.ptp(column))[:, None]
    heaps = find_heaps(positions)
    scaling = Scaling.learned(positions, np.ones(len(column)), np.array([0]), heaps)
    return scaling, scaling.numbers(positions)[:, 0]


@pytest.mark.parametrize("sign", [1, -1])
def test_a_long_tail_is_drawn_in_and_a_far_cluster_is_not(sign):
    rng = np.random.default_rng(0)
    _, incomes = scaled(sign * rng.lognormal(0, 1, 2000))
    assert 0.3 < abs(stats.skew(incomes)) <= 0.75
    column = sign * (rng.normal(size=2000) + 30 * (rng.random(2000) < 0.1))
    assert_allclose(scaled(column)[1], stats.zscore(column))


def test_a_heap_has_no_amount_and_a_ratings_end_is_no_heap():
    rng = np.random.default_rng(0)
    spending = rng.lognormal(size=500) * (rng.random(500) < 0.6)
    assert (np.isnan(scaled(spending)[1]) == (spending == 0)).all()
    scaling, ratings = scaled(rng.choice(5, 500, p=[0.6, 0.1, 0.1, 0.1, 0.1]) * 1.0)
    assert not np.isnan(ratings).any()
    assert scaling.floors[0] > 0.1


def test_relevance_is_the_share_between_clusters_or_as_much_information():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=300)
    number, level = rng.normal(y), np.where(rng.random(300) < 0.5, y, rng.integers(4, size=300))
    members = as_memberships(y, 3)
    counts, sums = members.sum(axis=1, keepdims=True), members @ number[:, None]
    within = sum(number[y == j].var() * np.mean(y == j) for j in range(3))
    assert relevance.correlation_ratio(counts, sums, number.var()) == pytest.approx(
        1 - within / number.var()
    )
    found = relevance.information_correlation(members @ np.eye(4)[level], np.array([4]))
    assert found == pytest.approx(1 - np.exp(-2 * mutual_info_score(y, level)))


def test_the_best_of_many_irrelevant_columns_passes_chance_one_time_in_twenty():
    members = as_memberships(np.arange(200) % 3, 3)
    noise = np.random.default_rng(0).normal(size=(200, 20 * 600))
    shares = relevance.correlation_ratio(
        members.sum(axis=1)[:, None], members @ noise, noise.var(axis=0)
    )
    passes = (shares.reshape(600, 20) > relevance.null_threshold(2, 200, 20)).any(axis=1)
    assert passes.mean() == pytest.approx(0.05, abs=0.025)
