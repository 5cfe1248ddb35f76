import numpy as np
import pytest
from numpy.polynomial import Legendre
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from clustering._ihsk.cluster_tendency import cloud_chance, valley_chance
from clustering._ihsk.dependence import Columns, pairwise


def ranks_of(X, is_category=False):
    return Columns.of(np.array(X.T, float), np.full(X.shape[1], is_category))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_trends_are_centered_ranks_of_the_known_values(rng):
    X = np.where(rng.random((50, 4)) < 0.2, np.nan, rng.integers(6, size=(50, 4)))
    ranks = ranks_of(X)
    n_known = (X >= 0).sum(axis=0)
    quantiles = (stats.rankdata(X, axis=0, nan_policy="omit") - 0.5) / n_known
    assert_allclose(ranks.trends.T, np.nan_to_num(12**0.5 * (quantiles - 0.5)), atol=1e-6)
    assert_allclose(ranks.shares.T, (X[:, None] == X).sum(axis=1) / n_known, atol=1e-6)
    assert_array_equal(ranks.n_distinct, [len(set(x[x >= 0])) for x in X.T])


def test_dependence_is_spearmans_where_that_is_strong(rng):
    X = np.exp(rng.normal(size=(200, 5)) + 0.7 * rng.normal(size=(200, 1)))
    squares = stats.spearmanr(X).statistic ** 2
    assert (pairwise(ranks_of(X), 0.01).strength + np.eye(5) >= squares - 1e-4).all()


def test_categories_get_pearsons_test(rng):
    a = rng.integers(4, size=900)
    b = np.where(rng.random(900) < 0.25, a % 3, rng.integers(3, size=900))
    test = stats.chi2_contingency(stats.contingency.crosstab(a, b).count)
    ranks, excess = ranks_of(np.c_[a, b], True), (test.statistic - test.dof) / 900
    assert pairwise(ranks, 0.01).strength[0, 1] == pytest.approx(excess / (1 + excess), rel=1e-4)
    assert pairwise(ranks, 2.1 * test.pvalue).links[0, 1]
    assert not pairwise(ranks, 1.9 * test.pvalue).links[0, 1]


def test_tied_numbers_get_legendres_polynomials_averaged_over_the_ties(rng):
    x = rng.integers(7, size=500)
    X = np.c_[x, np.abs(x - 3) + rng.integers(4, size=500)]

    def contrasts(column):
        low = (stats.rankdata(column, "min") - 1) / 250 - 1
        high = stats.rankdata(column, "max") / 250 - 1
        areas = [np.sqrt(2 * k + 1) * Legendre.basis(k).integ() for k in range(1, 5)]
        return np.array([(area(high) - area(low)) / (high - low) for area in areas])

    excess = np.square(contrasts(X[:, 0]) @ contrasts(X[:, 1]).T / 500).sum() - 16 / 500
    strength = pairwise(ranks_of(X), 0.01).strength
    assert strength[0, 1] == pytest.approx(excess / (1 + excess), rel=1e-4)


@pytest.mark.parametrize("gaps", [0, 0.4])
@pytest.mark.parametrize("n", [60, 400])
def test_independent_columns_link_at_about_the_stated_level(n, gaps, rng):
    X = np.where(rng.random((n, 200)) < gaps, np.nan, rng.standard_cauchy((n, 200)))
    assert 0.004 < pairwise(ranks_of(X), 0.01).links.mean() < 0.014


@pytest.mark.parametrize("is_category", [False, True])
def test_rare_values_that_meet_by_chance_make_no_link(is_category, rng):
    X = rng.geometric(rng.uniform(0.5, 0.99, 200), (300, 200))
    X = X[:, np.ptp(X, axis=0) > 0]
    assert pairwise(ranks_of(X, is_category), 1e-4).links.mean() < 2e-4


@pytest.mark.parametrize("gaps", [0, 0.3])
def test_categories_of_many_uneven_levels_link_no_more_often_than_stated(gaps, rng):
    codes = np.c_[rng.zipf(1.3, (1500, 30)).clip(max=600), rng.integers(500, size=(1500, 30))]
    X = np.c_[codes, rng.integers(3, size=(1500, 20)), rng.normal(size=(1500, 20))]
    X[rng.random(X.shape) < gaps] = np.nan
    assert pairwise(ranks_of(X, np.arange(100) < 80), 0.01).links[:60].mean() < 0.012


def test_a_weak_trend_is_linked(rng):
    X = rng.normal(size=(400, 100)) + 0.5 * rng.normal(size=(400, 1))
    assert pairwise(ranks_of(X), 0.01).links.mean() > 0.7


def test_uncorrelated_columns_of_a_cross_are_linked(rng):
    X = rng.normal(size=(200, 2)) + np.tile([[6, 0], [-6, 0], [0, 6], [0, -6]], (50, 1))
    assert pairwise(ranks_of(X), 1e-8).links[0, 1]


def test_the_chance_of_a_cloud_is_about_uniform_for_a_coarse_one(rng):
    draws = (rng.normal(size=(300, 8)) + 1.5 * rng.normal(size=(300, 1)) for _ in range(30))
    chances = [cloud_chance(ranks_of(np.digitize(X, [0, 1.5])).scores()) for X in draws]
    assert 0.3 < np.mean(chances) < 0.7


def test_clusters_that_lie_between_the_principal_axes_are_no_cloud(rng):
    noise = rng.normal(size=(600, 3))
    factors = noise - noise.mean(axis=1, keepdims=True) + rng.choice([-1, 1], (600, 1)) / 3**0.5
    X = 3 * factors.repeat([8, 5, 3], axis=1) + rng.normal(size=(600, 16))
    assert cloud_chance(ranks_of(X).scores()) < 1e-8


ONE_PEAK = {
    "uniform": lambda rng, shape: rng.random(shape),
    "normal": lambda rng, shape: rng.normal(size=shape),
    "lognormal": lambda rng, shape: rng.lognormal(0, 2, shape),
    "whole numbers": lambda rng, shape: rng.integers(70, size=shape),
    "often zero": lambda rng, shape: rng.normal(9, 1, shape) * (rng.random(shape) < 0.6),
    "heaped": lambda rng, shape: (lambda s: rng.integers(90, size=shape) // s * s)(
        rng.choice([1, 5, 10], shape)
    ),
    "prices": lambda rng, shape: np.take_along_axis(
        rng.random(shape), rng.geometric(0.25, shape).clip(max=shape[1] - 1), axis=1
    ),
    "months": lambda rng, shape: np.abs(rng.normal(0, 2.5, shape) % 12).astype(int),
}


@pytest.mark.parametrize("kind", ONE_PEAK)
@pytest.mark.parametrize("n", [15, 200, 3000])
def test_one_peak_or_mere_heaps_rarely_have_a_valley(kind, n, rng):
    lines = ONE_PEAK[kind](rng, (200, n)).astype(float)
    assert (valley_chance(lines) < 0.01).mean() <= 0.04


@pytest.mark.parametrize(
    ("shares", "apart", "n"),
    [((1, 1), 4, 700), ((9, 1), 9, 500), ((1,) * 20, 8, 600), ((99, 1), 12, 5000)],
)
def test_several_peaks_have_a_valley_despite_rounding_gaps_and_a_sentinel(shares, apart, n, rng):
    peak = rng.choice(len(shares), (50, n), p=np.divide(shares, sum(shares)))
    lines = (apart * peak + rng.normal(size=(50, n))).round(1)
    lines[:, :20], lines[:, 20:30] = np.nan, 9999
    assert (valley_chance(lines) < 0.01).mean() >= 0.95


def test_flatness_is_squared_skewness_less_kurtosis_of_the_known_values(rng):
    X = np.where(rng.random((90, 3)) < 0.2, np.nan, rng.gamma(2, size=(90, 3)))
    kurtosis = stats.kurtosis(X, fisher=False, nan_policy="omit")
    assert_allclose(ranks_of(X).flatness, stats.skew(X, nan_policy="omit") ** 2 - kurtosis)
