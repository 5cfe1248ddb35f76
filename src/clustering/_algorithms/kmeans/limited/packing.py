"""Whole rows under limits on weight.

The transport problem splits a few weighted rows between clusters. Each goes whole to one of them,
and that can breach a limit. To mend it for certain is bin packing, which is NP-hard, so two plain
remedies are tried: limits tightened by the breach, and then single moves and swaps.
"""

from dataclasses import replace

import numpy as np

from clustering._algorithms.kmeans.limited.cheapest import (
    CheapestCenter,
    nearest_to_borders,
    relabeled,
)
from clustering._algorithms.kmeans.limited.limits import Limits
from clustering._algorithms.kmeans.limited.offers import Market
from clustering._core.statistics import tally
from clustering._core.types import Floats, Ints

MAX_TIGHTENINGS = 8
# Moves and swaps are sought among about this many rows of each cluster.
MOVABLE_ROWS = 100
# An exchange must mend this share of a squared breach, and each cluster gets this many.
MIN_MENDING = 0.01
MAX_EXCHANGES = 20


def packed(assignment: CheapestCenter) -> CheapestCenter:
    """The assignment, changed as little as it takes to meet the limits; or the nearest miss."""
    limits = assignment.limits
    trial = assignment
    for _ in range(MAX_TIGHTENINGS):
        breaches = limits.breaches(trial.totals.weight)
        if not breaches.any():
            return replace(trial, limits=limits)
        tighter = _tightened(trial, breaches)
        if (tighter.low > tighter.high).any() or not tighter.can_hold(trial.totals.weight.sum()):
            break
        trial = CheapestCenter.to(tighter, trial.prices, trial.rows, trial.space, trial.centers)
    return _exchanged(replace(trial, limits=limits))


def _tightened(assignment: CheapestCenter, breaches: Floats) -> Limits:
    """Each breached limit, moved inward by as much as rounding went past it."""
    low, high = assignment.limits
    sizes = assignment.totals.weight
    return Limits(
        np.where(breaches < 0, low + (low - sizes), low),
        np.where(breaches > 0, high - (sizes - high), high),
    )


def _exchanged(assignment: CheapestCenter) -> CheapestCenter:
    """The assignment after `exchange` among the rows near a border."""
    rows, centers, prices = assignment.rows, assignment.centers, assignment.prices
    market = Market.at(rows, centers, prices).holding(assignment.labels)
    border = nearest_to_borders(market, MOVABLE_ROWS * len(centers) / rows.n_rows)
    paid = border.costs + prices[:, None]
    new = exchange(paid, border.weights, border.labels, assignment.totals.weight, assignment.limits)
    labels = relabeled(rows, assignment.labels, border.positions, new)
    totals = rows.sweep(tally, labels, len(centers), assignment.space.anchor).dense()
    return replace(assignment, labels=labels, totals=totals)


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
