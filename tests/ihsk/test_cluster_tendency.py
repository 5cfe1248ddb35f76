"""The size and the power of the Gaussian copula test and the unimodality test."""

import numpy as np
import pytest
from scipy import stats

from clustering._ihsk.cluster_tendency import copula_pvalue, unimodality_pvalue
from clustering._ihsk.dependence import RankedColumns


def normal_scores(X):
    return RankedColumns.of(np.array(X.T, float), np.zeros(X.shape[1], bool)).normal_scores()


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_the_copula_pvalue_is_about_uniform_under_a_coarsely_rounded_null(rng):
    draws = (rng.normal(size=(300, 8)) + 1.5 * rng.normal(size=(300, 1)) for _ in range(30))
    pvalues = [copula_pvalue(normal_scores(np.digitize(X, [0, 1.5]))) for X in draws]
    assert 0.3 < np.mean(pvalues) < 0.7
    assert stats.kstest(pvalues, "uniform").pvalue > 0.01


def test_clusters_that_lie_between_the_principal_axes_reject_the_copula_null(rng):
    noise = rng.normal(size=(600, 3))
    factors = noise - noise.mean(axis=1, keepdims=True) + rng.choice([-1, 1], (600, 1)) / 3**0.5
    X = 3 * factors.repeat([8, 5, 3], axis=1) + rng.normal(size=(600, 16))
    assert copula_pvalue(normal_scores(X)) < 1e-8


UNIMODAL = {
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


@pytest.mark.parametrize("kind", UNIMODAL)
@pytest.mark.parametrize("n", [15, 200, 3000])
def test_one_mode_or_mere_point_masses_rarely_reject_unimodality(kind, n, rng):
    columns = UNIMODAL[kind](rng, (200, n)).astype(float)
    assert (unimodality_pvalue(columns) < 0.01).mean() <= 0.04


@pytest.mark.parametrize(
    ("sizes", "apart", "n"),
    [((1, 1), 4, 700), ((9, 1), 9, 500), ((1,) * 20, 8, 600), ((99, 1), 12, 5000)],
)
def test_modes_are_found_despite_rounding_missing_values_and_a_sentinel(sizes, apart, n, rng):
    mode = rng.choice(len(sizes), (50, n), p=np.divide(sizes, sum(sizes)))
    columns = (apart * mode + rng.normal(size=(50, n))).round(1)
    columns[:, :20], columns[:, 20:30] = np.nan, 9999
    assert (unimodality_pvalue(columns) < 0.01).mean() >= 0.95
