import numpy as np
import pytest
from numpy.testing import assert_array_equal

from clustering._core.stats import column_resolution, dequantized

N = 1000
RECORDED = {
    "ratings": (lambda rng: rng.integers(1, 6, N), 1),
    "ratings with a mean put in": (lambda rng: rng.choice([1, 2, 3, 3.2, 3.2, 3.2, 4, 5], N), 1),
    "yes or no": (lambda rng: 7 * (rng.random(N) < 0.01), 7),
    "counts with a long tail": (lambda rng: rng.zipf(1.6, N), 1),
    "a code for missing": (lambda rng: rng.choice([1, 2, 3, 4, -999], N), 1),
    "tenths as float32": (lambda rng: rng.normal(50, 2, N).round(1).astype(np.float32), 0.1),
    "sums of tenths": (lambda rng: (rng.integers(4, size=(3, N)) / 10).sum(axis=0), 0.1),
    "two far groups": (lambda rng: rng.integers(5, size=N) + rng.choice([0, 500], N), 1),
    "constant": (lambda rng: np.ones(N), 0),
    "empty": (lambda rng: np.full(N, np.nan), 0),
}


@pytest.mark.parametrize("gaps", [0, 0.3])
@pytest.mark.parametrize("kind", RECORDED)
def test_the_step_is_the_one_that_was_recorded(kind, gaps):
    rng = np.random.default_rng(0)
    draw, step = RECORDED[kind]
    column = np.where(rng.random(N) < gaps, np.nan, draw(rng))
    assert column_resolution(column[:, None]).sizes[0] == pytest.approx(step, rel=1e-3)


def test_a_continuous_column_has_next_to_no_step_even_beside_a_heap():
    rng = np.random.default_rng(0)
    amounts = rng.normal(100, 1, N)
    steps = column_resolution(np.c_[amounts, amounts * (rng.random(N) < 0.3)])
    assert (steps.sizes < 0.02).all()
    assert not steps.is_even.any()


def test_only_scales_are_unrounded_and_within_their_step():
    rng = np.random.default_rng(0)
    scale, flag = 2.0 * rng.integers(9, size=N), rng.integers(2, size=N)
    points = np.c_[scale, flag, rng.choice(rng.random(12), N)]
    moves = dequantized(points, column_resolution(points)) - points
    assert 0.95 < np.abs(moves[:, 0]).max() <= 1
    assert_array_equal(moves[:, 1:], 0)
