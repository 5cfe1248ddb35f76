"""Whole rows under limits on weight.

The transport problem splits a few weighted rows between clusters. Each goes whole to one of them,
and that can breach a limit. To mend that is bin packing, which is NP-hard. Single moves and swaps
nearly always do it, and where they fail on a small problem, an integer program settles it.
"""

from collections.abc import Iterator
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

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
EXCHANGE_ROWS = 14
PARTNERS = 3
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
    """Exchange rows between two clusters at a time, for as long as that shrinks the breaches."""
    labels, sizes = labels.copy(), sizes.copy()
    for _ in range(MAX_EXCHANGES * len(sizes)):
        breaches = limits.breaches(sizes)
        for a in np.argsort(-np.abs(breaches))[: np.count_nonzero(breaches)]:
            offers = _offers(a, costs, weights, labels, sizes, limits)
            if best := min(islice(offers, PARTNERS), key=attrgetter("rate"), default=None):
                break
        else:
            return labels
        labels[best.rows] = np.where(labels[best.rows] == a, best.partner, a)
        sizes[[a, best.partner]] += best.gained, -best.gained
    return labels


class Offer(NamedTuple):
    """Rows that would change sides between a cluster and a partner, and the weight that it gains."""

    partner: int
    rows: Ints
    gained: float
    # The cost for each unit of squared breach that is mended.
    rate: float


def _offers(
    a: int, costs: Floats, weights: Floats, labels: Ints, sizes: Floats, limits: Limits
) -> Iterator[Offer]:
    """The best exchange of cluster a with each partner that can help, the nearest partner first.

    Breaches count squared, so that a large one may be passed on in parts that others can mend.
    """
    rises = costs - costs[labels, np.arange(len(labels))]
    nearness = rises[:, labels == a].min(axis=1, initial=np.inf)
    for b in nearness.argsort():
        if b == a:
            continue
        rows = np.flatnonzero((labels == a) | (labels == b))
        flips = (rises[a, rows] + rises[b, rows]) * weights[rows]
        cheapest = flips.argsort()[:EXCHANGE_ROWS]
        rows, flips = rows[cheapest], flips[cheapest]
        gained = _subset_sums(np.where(labels[rows] == a, -weights[rows], weights[rows]))
        spent = _subset_sums(flips)
        pair = Limits(limits.low[[a, b], None], limits.high[[a, b], None])
        left = (pair.breaches(np.array([sizes[a] + gained, sizes[b] - gained])) ** 2).sum(axis=0)
        mended = left[0] - left
        helpful = np.flatnonzero(mended > MIN_MENDING * limits.breaches(sizes)[a] ** 2)
        if len(helpful):
            rates = spent[helpful] / mended[helpful]
            subset = helpful[rates.argmin()]
            is_in = subset >> np.arange(len(rows)) & 1 == 1
            yield Offer(b, rows[is_in], gained[subset], rates.min())


def _subset_sums(values: Floats) -> Floats:
    """Entry s is the sum of the values whose bits are set in s."""
    sums = np.zeros(1)
    for value in values:
        sums = np.concatenate([sums, sums + value])
    return sums
