"""Whole rows under limits on weight.

The transport problem splits a few weighted rows between clusters. Each goes whole to one of them,
and that can breach a limit. To mend that is bin packing, which is NP-hard. Exchanges between two
clusters nearly always do it. Where they fail on a small problem, an integer program settles it.
"""

from operator import itemgetter

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from clustering._algorithms.kmeans.limited.limits import Limits
from clustering._algorithms.kmeans.limited.market import Border, Market, first_ranks
from clustering._core.types import Floats, Ints

# Only this many rows of each cluster may move: those nearest to a border.
MOVABLE_ROWS = 100
# An exchange tries every subset of this many rows from each side, those cheapest to move; and
# this many partners of each kind.
EXCHANGE_ROWS = 7
PARTNERS = 4
# It must mend this share of a squared breach.
MIN_MENDING = 0.01
MAX_ROUNDS = 50
# No exchange is quite free, so that among equal rows the one that mends most is the cheapest.
LEAST_COST = 1e-150
# The integer program takes up to this many rows × clusters, and this many seconds.
MAX_CHOICES = 10_000
TIME_LIMIT = 20
# It ends at a packing whose cost is provably within this share of the least.
GAP = 0.5


def packed(market: Market, limits: Limits) -> Market:
    """The market with a few rows moved to meet the limits; or else the nearest miss."""
    border = market.border(first_ranks(MOVABLE_ROWS))
    room = limits.less(market.sizes - border.sizes)
    exchanged = market.relabeled(border.positions, exchange(border, market.prices, room))
    if not limits.breaches(exchanged.sizes).any() or border.costs.size > MAX_CHOICES:
        return exchanged
    solution = integer_program(border, room)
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


def exchange(border: Border, prices: Floats, limits: Limits) -> Ints:
    """Exchange rows between two clusters at a time, for as long as that shrinks the breaches."""
    paid = (border.costs + prices[:, None]) * border.weights
    for _ in range(MAX_ROUNDS):
        before = border.labels
        for a in np.flatnonzero(limits.breaches(border.sizes)).tolist():
            partners = _partners(a, border, paid, limits)
            offers = [_offer(a, b, border, paid, limits) for b in partners]
            _, labels = min(offers, key=itemgetter(0))
            border = border._replace(labels=labels)
        if (border.labels == before).all():
            break
    return border.labels


def _partners(a: int, border: Border, paid: Floats, limits: Limits) -> Ints:
    """The clusters nearest to a, and the nearest of those that have room for its breach."""
    own = paid[:, border.labels == a]
    by_nearness = (own - own[a]).min(axis=1, initial=np.inf).argsort()
    by_nearness, sizes = by_nearness[by_nearness != a], border.sizes
    breach = limits.breaches(sizes)[a]
    room = limits.high - sizes if breach > 0 else sizes - limits.low
    has_room = room >= min(abs(breach), room.max()) / 2
    return np.union1d(by_nearness[:PARTNERS], by_nearness[has_room[by_nearness]][:PARTNERS])


def _offer(a: int, b: int, border: Border, paid: Floats, limits: Limits) -> tuple[float, Ints]:
    """The least cost for each unit of breach that some rows mend by changing sides; and the labels.

    Breaches count squared, so that a large one may be passed on in parts that others can mend.
    """
    labels, sizes = border.labels.copy(), border.sizes
    other_side = np.where(labels == a, b, a)
    everyone = np.arange(len(labels))
    rises = paid[other_side, everyone] - paid[labels, everyone]
    sides = np.flatnonzero(labels == a), np.flatnonzero(labels == b)
    rows = np.concatenate([side[rises[side].argsort()[:EXCHANGE_ROWS]] for side in sides])

    gained = _subset_sums(np.where(labels[rows] == a, -1, 1) * border.weights[rows])
    left_in_a = Limits(limits.low[a], limits.high[a]).breaches(sizes[a] + gained) ** 2
    left_in_b = Limits(limits.low[b], limits.high[b]).breaches(sizes[b] - gained) ** 2
    mended = left_in_a[0] - left_in_a + left_in_b[0] - left_in_b
    helps = mended > MIN_MENDING * left_in_a[0]
    spent = np.maximum(_subset_sums(rises[rows]), LEAST_COST)
    rates = np.divide(spent, mended, out=np.full(len(mended), np.inf), where=helps)
    best = rates.argmin()  # If none helps, this is the empty subset.
    moved = rows[(best >> np.arange(len(rows))) % 2 == 1]
    labels[moved] = other_side[moved]
    return rates[best], labels


def _subset_sums(values: Floats) -> Floats:
    """Entry s is the sum of the values whose bits are set in s."""
    sums = np.zeros(1)
    for value in values:
        sums = np.concatenate([sums, sums + value])
    return sums
