import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from clustering._algorithms.ihsk.screening.dependence import pairwise, ranks_of, total_correlation
from clustering._algorithms.ihsk.screening.modality import multimodal


def test_dependence_is_spearmans_where_that_is_strong():
    rng = np.random.default_rng(0)
    X = np.exp(rng.normal(size=(200, 5)) + 0.7 * rng.normal(size=(200, 1)))
    squares = stats.spearmanr(X).statistic ** 2
    assert_allclose(total_correlation(ranks_of(X)), squares.sum(axis=1), rtol=1e-4)
    assert (pairwise(ranks_of(X), 0.01)[0] + np.eye(5) >= squares - 1e-5).all()


@pytest.mark.parametrize("n", [40, 400])
def test_independent_columns_link_at_about_the_stated_level(n):
    X = np.random.default_rng(0).standard_cauchy((n, 300))
    assert 0.004 < pairwise(ranks_of(X), 0.01)[1].mean() < 0.013


def test_uncorrelated_columns_of_a_cross_are_linked():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2)) + np.tile([[6, 0], [-6, 0], [0, 6], [0, -6]], (50, 1))
    assert pairwise(ranks_of(X), 1e-8)[1][0, 1]


@pytest.mark.parametrize("name", ["normal", "uniform", "exponential", "lognormal", "laplace"])
@pytest.mark.parametrize("n", [15, 100, 2000])
def test_one_hump_is_rarely_multimodal(name, n):
    X = getattr(np.random.default_rng(0), name)(size=(n, 500))
    assert multimodal(X, 0.01).mean() <= 0.02


@pytest.mark.parametrize(("shares", "apart"), [((1, 1), 3.3), ((9, 1), 9), ((1,) * 6, 8)])
def test_several_humps_are_multimodal(shares, apart):
    rng = np.random.default_rng(0)
    hump = rng.choice(len(shares), (500, 100), p=np.divide(shares, sum(shares)))
    assert multimodal(apart * hump + rng.normal(size=(500, 100)), 0.001).mean() >= 0.95
