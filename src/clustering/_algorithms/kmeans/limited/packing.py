"""Whole rows under limits on weight.

The transport problem splits a few weighted rows between clusters. Each goes whole to one of them,
and that can breach a limit. To mend that is bin packing, which is NP-hard. Single moves and swaps
nearly always do it, and where they fail on a small problem, an integer program settles it.
"""

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from clustering._algorithms.kmeans.limited.limits import Limits
from clustering._algorithms.kmeans.limited.market import Border, Market
from clustering._core.types import Floats, Ints

# Only this many rows of each cluster may move: those nearest to a border.
MOVABLE_ROWS = 100
# An exchange must mend this share of a squared breach, and each cluster gets this many.
MIN_MENDING = 0.01
MAX_EXCHANGES = 20
# The integer program takes up to this many rows × clusters, and this many seconds.
MAX_CHOICES = 10_000
TIME_LIMIT = 20
# It ends at a packing whose cost is provably within this share of the least.
GAP = 0.5


def packed(market: Market, limits: Limits) -> Market:
    """The market with a few rows moved to meet the limits; or else the nearest miss."""
    border = market.border(lambda ranks: ranks < MOVABLE_ROWS)
    paid = border.costs + market.prices[:, None]
    labels = exchange(paid, border.weights, border.labels, market.sizes, limits)
    exchanged = market.relabeled(border.positions, labels)
    if not limits.breaches(exchanged.sizes).any() or border.costs.size > MAX_CHOICES:
        return exchanged
    solution = integer_program(border, limits.less(market.sizes - border.sizes))
    return exchanged if solution is None else market.relabeled(border.positions, solution)


def integer_program(border: Border, limits: Limits) -> Ints | None:
    """Labels of low cost that meet the limits; None if there are none, or time runs out."""
    k, n = border.costs.shape
    # The solver's tolerances are absolute, so it gets weights and costs of about 1.
    unit = border.weights.mean()
    weights, costs = border.weights / unit, border.costs * border.weights
    # Variable (j, i) is 1 if row i is in cluster j.
    one_cluster_each = LinearConstraint(sparse.kron(np.ones(k), sparse.eye(n)), 1, 1)
    sizes = LinearConstraint(sparse.kron(sparse.eye(k), weights), *limits.scaled(1 / unit))
    result = milp(
        costs.ravel() / (costs.mean() or 1),
        integrality=np.ones(k * n),
        bounds=Bounds(0, 1),
        constraints=[one_cluster_each, sizes],
        options={"time_limit": TIME_LIMIT, "mip_rel_gap": GAP},
    )
    return None if result.x is None else result.x.reshape(k, n).argmax(axis=0)


def exchange(costs: Floats, weights: Floats, labels: Ints, sizes: Floats, limits: Limits) -> Ints:
    """Move or swap rows for as long as that shrinks the breaches. costs is (k, n).

    Each time, take the exchange that costs least for the breach that it mends. Breaches count
    squared, so that a large one may be passed on in parts that other exchanges can mend.
    """
    k, n = costs.shape
    # A move is a swap with a row of no weight, so each cluster gets one.
    costs = np.hstack([costs, np.zeros((k, k))]) * np.append(weights, np.zeros(k))
    weights, labels = np.append(weights, np.zeros(k)), np.append(labels, np.arange(k))
    sizes = sizes.copy()
    for _ in range(MAX_EXCHANGES * k):
        breaches = limits.breaches(sizes)
        worst_first = np.argsort(-np.abs(breaches))[: np.count_nonzero(breaches)]
        swaps = (_best_swap(costs, weights, labels, sizes, limits, a) for a in worst_first)
        pair = next(filter(None, swaps), None)
        if pair is None:
            break
        i, j = pair
        sizes[labels[i]] += weights[j] - weights[i]
        sizes[labels[j]] -= weights[j] - weights[i]
        labels[i], labels[j] = labels[j], labels[i]
        labels[n:] = np.arange(k)
    return labels[:n]


def _best_swap(
    costs: Floats, weights: Floats, labels: Ints, sizes: Floats, limits: Limits, a: int
) -> tuple[int, int] | None:
    """A row of cluster a and a row of another, or None if no swap would help."""
    inside, outside = np.flatnonzero(labels == a), np.flatnonzero(labels != a)
    others = labels[outside]
    # All tables are (inside, outside).
    gained = weights[outside] - weights[inside, None]
    own_limits = Limits(limits.low[a], limits.high[a])
    other_limits = Limits(limits.low[others], limits.high[others])
    before = limits.breaches(sizes) ** 2
    mended_here = before[a] - own_limits.breaches(sizes[a] + gained) ** 2
    mended_there = before[others] - other_limits.breaches(sizes[others] - gained) ** 2
    mended = mended_here + mended_there
    helps = mended > MIN_MENDING * before[a]
    if not helps.any():
        return None
    leaving = costs[:, inside][others].T - costs[a, inside, None]
    joining = costs[a, outside] - costs[others, outside]
    rates = np.divide(leaving + joining, mended, out=np.full(mended.shape, np.inf), where=helps)
    i, j = np.unravel_index(rates.argmin(), rates.shape)
    return int(inside[i]), int(outside[j])
