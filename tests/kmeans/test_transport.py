"""The assignment step under size limits, against general solvers."""

from itertools import product
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import linear_sum_assignment, linprog
from scipy.spatial.distance import cdist

from clustering._core.blocks import ArrayBlocks
from clustering._kmeans import constrained as cheapest
from clustering._kmeans import constrained as start
from clustering._kmeans.constrained import exchange, integer_program
from clustering._kmeans.lloyd import CenterSpace
from clustering._kmeans.transport import Border, Limits, Market, Smoothed, transport
from tests.support import seeds, small_blocks, tables


def limits_of(k, low, high):
    return Limits(np.full(k, float(low)), np.full(k, float(high)))


def plan_from(prices, costs, weights, limits):
    return transport(costs, weights, (costs + prices[:, None]).argmin(axis=0), prices, limits)


def least_cost_by_seats(costs, low, high):
    """Give each cluster `high` seats. Dummy rows may take any seat but the first `low`."""
    k, n = costs.shape
    dummy = np.tile(np.where(np.arange(high) < low, np.inf, 0), k)
    table = np.vstack([costs.T.repeat(high, axis=1), np.tile(dummy, (k * high - n, 1))])
    return table[linear_sum_assignment(table)].sum()


def least_cost_by_simplex(costs, weights, low, high):
    k, n = costs.shape
    sizes, rows = sparse.kron(sparse.eye(k), np.ones(n)), sparse.hstack([sparse.eye(n)] * k)
    bounds = np.r_[np.full(k, high), np.full(k, -low)]
    return linprog(costs.ravel(), sparse.vstack([sizes, -sizes]), bounds, rows, weights).fun


def random_problem(X, rng):
    k = int(rng.integers(1, 7))
    centers = X[rng.integers(len(X), size=k)] + rng.integers(2) * rng.normal(size=(k, X.shape[1]))
    low = max(len(X) // k - int(rng.choice([0, 2, len(X)])), 0)
    high = -(-len(X) // k) + int(rng.choice([0, 3, 20]))
    return centers, cdist(centers, X, "sqeuclidean"), low, high


@given(tables(max_rows=80), seeds, st.sampled_from([0, 1, 100]))
def test_the_plan_is_whole_and_cheapest_from_any_first_prices(X, seed, wildness):
    rng = np.random.default_rng(seed)
    _, costs, low, high = random_problem(X, rng)
    limits, guess = limits_of(len(costs), low, high), wildness * rng.normal(size=len(costs))
    flow, prices = plan_from(guess, costs, np.ones(len(X)), limits)
    assert np.isin(flow, [0, 1]).all()
    assert (flow.sum(axis=0) == 1).all()
    assert not limits.breaches(flow.sum(axis=1)).any()
    assert np.vdot(flow, costs) == pytest.approx(least_cost_by_seats(costs, low, high))
    paid = costs + prices[:, None]
    assert_allclose((flow * paid).sum(axis=0), paid.min(axis=0), atol=1e-9 * (1 + costs.max()))


@given(tables(max_rows=50), seeds, st.sampled_from([0, 0.1]))
def test_weighted_rows_are_split_as_the_linear_program_splits_them(X, seed, room):
    rng = np.random.default_rng(seed)
    _, costs, _, _ = random_problem(X, rng)
    k, weights = len(costs), rng.lognormal(size=len(X))
    low, high = weights.sum() / k * np.array([1 - room, 1 + room])
    flow, _ = plan_from(np.zeros(k), costs, weights, limits_of(k, low, high))
    assert_allclose(flow.sum(axis=0), weights)
    assert_allclose(flow.sum(axis=1), flow.sum(axis=1).clip(low, high))
    assert np.vdot(flow, costs) == pytest.approx(least_cost_by_simplex(costs, weights, low, high))


@given(tables(min_rows=100, max_rows=300), seeds)
def test_a_narrow_border_gives_the_best_labels_for_all_rows(X, seed):
    centers, costs, low, high = random_problem(X, np.random.default_rng(seed))
    rows, k = ArrayBlocks.of(X), len(centers)
    with mock.patch.object(cheapest, "BORDER_ROWS", 1):
        found = cheapest.CheapestCenter.to(
            limits_of(k, low, high), np.zeros(k), rows, CenterSpace.of(rows), centers
        )
    assert low <= found.totals.weight.min() <= found.totals.weight.max() <= high
    assert found.inertia() == pytest.approx(least_cost_by_seats(costs, low, high))


def lopsided(n):
    """Four far groups of unequal size, and their centers."""
    rng = np.random.default_rng(0)
    centers = 30 * rng.normal(size=(4, 3))
    return centers[rng.choice(4, n, p=[0.55, 0.3, 0.1, 0.05])] + rng.normal(size=(n, 3)), centers


def test_many_blocks_give_the_cost_of_one():
    X, centers = lopsided(1200)
    with small_blocks():
        rows = ArrayBlocks.of(X)
        found = cheapest.CheapestCenter.to(
            limits_of(4, 280, 310), np.zeros(4), rows, CenterSpace.of(rows), centers
        )
    assert len(found.labels) > 1
    costs = cdist(centers, X, "sqeuclidean")
    assert found.inertia() == pytest.approx(least_cost_by_simplex(costs, np.ones(1200), 280, 310))


def test_sampled_prices_carry_thousands_of_rows_across_gaps_and_misplace_few():
    X, centers = lopsided(20_000)
    limits = limits_of(4, 4800, 5200)
    market = cheapest.nearly_cleared(Market.at(ArrayBlocks.of(X), centers, np.zeros(4)), limits)
    labels = (cdist(X, centers, "sqeuclidean") + market.prices).argmin(axis=1)
    assert market.sizes.tolist() == np.bincount(labels).tolist()
    assert limits.misplaced(market.sizes, market.prices) < 40


def test_smoothed_prices_meet_the_limits_and_spare_a_cluster_within_them():
    X = np.linspace(0, 1, 300)[:, None]
    costs = cdist([[0.1], [0.2], [0.9]], X, "sqeuclidean")
    problem = Smoothed(costs, np.ones(300), np.full(300, 0.002), limits_of(3, 80, 115))
    sharing = problem.solve(np.zeros(3), enough=1e-3)
    assert_allclose(sharing.shares.sum(axis=1), [80, 105, 115], atol=0.01)
    assert np.sign(sharing.prices).tolist() == [-1, 0, 1]


@pytest.mark.parametrize(("most", "in_town"), [(0.1, 5), (0.25, 2), (1, 1)])
def test_a_crowded_town_is_dealt_as_many_centers_as_its_rows_need(most, in_town):
    X = np.r_[np.linspace(0, 0.1, 450), np.linspace(100, 190, 450)][:, None]
    centers, rows = np.r_[0.05, np.arange(105, 190, 10)][:, None], ArrayBlocks.of(X)
    shares, rng = limits_of(10, 0, most), np.random.default_rng(0)
    sample = start.Sample.of(rows, CenterSpace.of(rows), shares, 90, rng)
    dealt = start._dealt_out(sample, centers, sample.costs(centers).argmin(axis=0))
    assert np.count_nonzero(dealt < 50) == in_town


def border_of(weights, labels, costs):
    n = len(labels)
    return Border(np.arange(n), np.array(labels), np.zeros(n), np.array(weights, float), costs)


def test_the_cheapest_swap_mends_what_no_single_move_can():
    border = border_of([5, 6, 4, 5], [0, 0, 1, 1], np.array([[0.0, 0, 9, 1], [9, 1, 0, 0]]))
    assert exchange(border, np.zeros(2), limits_of(2, 10, 10)).tolist() == [0, 1, 1, 0]


def test_two_rows_for_one_mend_more_cheaply_than_a_swap():
    costs = np.array([[0.0, 0, 1, 1, 99], [1, 99, 0, 0, 0]])
    border = border_of([10, 31, 4, 5, 30], [0, 0, 1, 1, 1], costs)
    assert exchange(border, np.zeros(2), limits_of(2, 40, 40)).tolist() == [1, 0, 0, 0, 1]


@given(st.lists(st.integers(1, 12), min_size=6, max_size=6), st.integers(0, 2))
def test_the_integer_program_finds_a_packing_just_when_there_is_one(weights, room):
    limits = limits_of(3, sum(weights) // 3 - room, sum(weights) // 3 + 1)

    def fits(labels):
        return not limits.breaches(np.bincount(labels, weights, 3)).any()

    found = integer_program(border_of(weights, [0] * 6, np.ones((3, 6))), limits)
    assert fits(found) if found is not None else not any(map(fits, product(range(3), repeat=6)))
