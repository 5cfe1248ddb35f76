"""The published seeders draw rows with the published probabilities."""

from math import comb

import numpy as np
import pytest
from scipy import stats

from clustering._core.blocks import ArrayBlocks
from clustering._core.rows import DenseRows
from clustering._kmeans import textbook
from clustering._kmeans.init import forgy, roulette, spin, tournament

# The first row is so heavy that it is always the first center.
X = np.array([[0.0], [2], [5], [1], [4], [3]])
HEAVY_FIRST = np.array([1e12, 1, 1, 1, 1, 1])


def assert_drawn_with(probabilities, draw):
    rng, probabilities = np.random.default_rng(0), np.array(probabilities)
    counts = np.bincount([draw(rng) for _ in range(2000)], minlength=len(probabilities))
    possible = probabilities > 0
    assert not counts[~possible].any()
    assert stats.chisquare(counts[possible], 2000 * probabilities[possible]).pvalue > 0.001


def in_two_blocks(weights):
    return ArrayBlocks([DenseRows(X[:3], weights[:3]), DenseRows(X[3:], weights[3:], 3)])


def test_the_wheel_has_the_sectors_of_the_five_distances():
    stops = spin(np.square([2.0, 5, 1, 4, 3]), (np.arange(55) + 0.5) / 55)
    assert np.bincount(stops).tolist() == [4, 25, 1, 16, 9]


@pytest.mark.parametrize("weights", [[1, 1, 1, 1, 1], [3, 0, 10, 1, 2]])
def test_roulette_draws_by_weight_times_squared_distance(weights):
    rows, mass = in_two_blocks(HEAVY_FIRST * [1, *weights]), [0, *weights] * X[:, 0] ** 2
    assert_drawn_with(mass / mass.sum(), lambda rng: roulette(rows, 2, rng, n_trials=1)[1])


def test_greedy_roulette_keeps_the_better_of_two_spins():
    points = np.array([[0.0], [2], [7], [1], [4.5], [3]])
    chance = points[:, 0] ** 2 / (points**2).sum()
    cost = [np.minimum(points**2, (points - center) ** 2).sum() for center in points]
    expected = np.zeros(6)
    for a, b in np.ndindex(6, 6):
        expected[min(a, b, key=cost.__getitem__)] += chance[a] * chance[b]
    rows = ArrayBlocks.of(points, HEAVY_FIRST)
    assert_drawn_with(expected, lambda rng: roulette(rows, 2, rng, n_trials=2)[1])


@pytest.mark.parametrize("size", [3, 0.5])
def test_a_tournament_is_won_by_its_farthest_entrant(size):
    expected = [comb(int(nearer), 2) / comb(6, 3) for nearer in X[:, 0]]
    rows = in_two_blocks(HEAVY_FIRST)
    assert_drawn_with(expected, lambda rng: tournament(rows, 2, rng, size)[1])


@pytest.mark.parametrize("seeder", [forgy, roulette, tournament])
def test_the_first_center_is_drawn_by_weight(seeder):
    weights = np.array([1.0, 0, 4, 2, 0, 3])
    assert_drawn_with(weights / 10, lambda rng: seeder(in_two_blocks(weights), 1, rng)[0])


@pytest.mark.parametrize("seeder", [forgy, roulette, tournament])
@pytest.mark.parametrize("k", [4, 5])
def test_seeders_take_every_row_with_weight_before_any_twice(seeder, k):
    rows = in_two_blocks(np.array([1.0, 0, 4, 2, 0, 3]))
    for seed in range(20):
        assert set(seeder(rows, k, np.random.default_rng(seed)).tolist()) == {0, 2, 3, 5}


def test_plain_roulette_draws_as_the_textbook_does():
    X, weights = np.array([[0.0], [1], [3], [7]]), np.array([3.0, 1, 2, 1])
    rows, rng = ArrayBlocks.of(X, weights), np.random.default_rng(0)
    ours = [X[roulette(rows, 3, rng, n_trials=1)[-1], 0] for _ in range(600)]
    plain = [textbook.kmeans_plusplus(X, weights, 3, rng)[-1, 0] for _ in range(600)]
    counts = [np.unique(drawn, return_counts=True)[1] for drawn in (ours, plain)]
    assert stats.chi2_contingency(counts).pvalue > 0.001


def test_doubling_seeds_distinct_rows_far_ones_first_and_none_without_weight():
    X = np.vstack([np.random.default_rng(0).normal(size=(500, 2)), [[1e4, 0], [0, 1e4], [-1e5, 0]]])
    rows = ArrayBlocks.of(X, np.append(np.ones(502), 0))
    for seed in range(5):
        drawn = roulette(rows, 30, np.random.default_rng(seed), n_trials=1, doubling=True)
        seeds = set(map(tuple, X[drawn]))
        assert len(seeds) == 30
        assert {(1e4, 0), (0, 1e4)} <= seeds
        assert (-1e5, 0) not in seeds
