"""The cheapest way to share out rows under limits, exactly, by successive shortest paths.

This is a minimum-cost flow on a graph whose nodes are the clusters alone. The arc from a to b
stands for the row of a that is cheapest to move to b.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from clustering._core.blocks import PerBlock, RowBlocks, uniforms
from clustering._core.distances import two_least
from clustering._core.rows import Rows, block_positions
from clustering._core.types import ALL, Bools, Floats, Index, Ints


class Plan(NamedTuple):
    """How much of each row's weight is in each cluster, (k, n), and prices that prove it best.

    If all weights are 1 and the limits are whole numbers, no row is split.
    """

    flow: Floats
    prices: Floats


def transport(costs: Floats, weights: Floats, labels: Ints, prices: Floats, limits: Limits) -> Plan:
    """Return the plan of least cost. costs is (k, n), for one unit of weight.

    It starts from `labels`, the rows' cheapest clusters at `prices`. Any prices will do, but the
    work grows with the number of rows that they misplace. Limits that cannot be met are missed.
    """
    k, n = costs.shape
    quotas = limits.quotas(sizes_of(labels, weights, k), prices)
    # Every cluster is filled to its maximum, with the help of a filler: one more row, as heavy as
    # the room between the limits. What is not needed of it lies in one more cluster, the reserve.
    fillers, clusters, reserve = n + np.arange(k), np.arange(k), k
    all_costs, flow = np.full((n + k, k + 1), np.inf), np.zeros((n + k, k + 1), order="F")
    all_costs[:n, :k] = costs.T
    all_costs[fillers, clusters] = all_costs[fillers, reserve] = 0
    flow[np.arange(n), labels] = weights
    flow[fillers, clusters], flow[fillers, reserve] = limits.high - quotas, quotas - limits.low
    excess = flow.sum(axis=0) - np.append(limits.high, weights.sum() - limits.low.sum())

    prices = Network(all_costs, flow, excess).balance(np.append(prices, 0))
    return Plan(flow[:n, :k].T, prices[:k] - prices[reserve])


class Network:
    """A flow that is the cheapest for its own sizes. Both tables are (rows, clusters)."""

    def __init__(self, costs: Floats, flow: Floats, excess: Floats) -> None:
        self.costs, self.flow = costs, flow
        # What each cluster must still send away, or if negative, receive.
        self.excess = excess
        self.arcs = np.empty((len(excess), len(excess)))
        # For each cluster: its rows, and what it costs to move each of them to each cluster.
        self.moves: dict[int, tuple[Ints, Floats]] = {}
        for cluster in range(len(excess)):
            self._renew_arcs(cluster)

    def balance(self, prices: Floats) -> Floats:
        """Send every excess along the cheapest paths, and return the prices at the end."""
        negligible = ROUNDING * self.flow.sum() / len(prices)
        while True:
            priced_arcs = np.maximum(self.arcs + prices - prices[:, None], 0)
            lengths, previous = shortest_paths(priced_arcs, sources=self.excess > negligible)
            targets = np.flatnonzero((self.excess < -negligible) & np.isfinite(lengths))
            if not len(targets):
                return prices
            # At these prices the moves along the paths are free, and no other move gains anything.
            prices = prices - np.minimum(lengths, lengths[targets].max())
            paths = [_path_to(target, previous) for target in targets.tolist()]
            used = [path for path in paths if self._send_along(path)]
            for cluster in set().union(*used):
                self._renew_arcs(cluster)

    def _send_along(self, path: list[int]) -> bool:
        """Send as much as the ends need and the arcs can still carry. False if that is nothing."""
        amount = min(self.excess[path[0]], -self.excess[path[-1]])
        steps = []
        for a, b in pairwise(path):
            rows, rises = self.moves[a]
            cheapest = rows[rises[:, b] <= self.arcs[a, b]].tolist()  # Several, if rows repeat.
            amount = min(amount, sum(self.flow[row, a] for row in cheapest))
            if amount <= 0:
                return False
            steps.append((cheapest, a, b))
        for cheapest, a, b in steps:
            self._move(cheapest, a, b, amount)
        self.excess[path[0]] -= amount
        self.excess[path[-1]] += amount
        return True

    def _move(self, rows: list[int], a: int, b: int, amount: float) -> None:
        for row in rows:
            moved = min(amount, self.flow[row, a])
            self.flow[row, a] -= moved
            self.flow[row, b] += moved
            amount -= moved

    def _renew_arcs(self, cluster: int) -> None:
        rows = self.flow[:, cluster].nonzero()[0]
        costs = self.costs.take(rows, axis=0)
        rises = costs - costs[:, cluster, None]
        self.moves[cluster] = rows, rises
        self.arcs[cluster] = rises.min(axis=0, initial=np.inf)


def shortest_paths(arcs: Floats, sources: Bools) -> tuple[Floats, list[int]]:
    """Bellman-Ford: each node's distance from the nearest source, and the node before it or -1."""
    lengths = np.where(sources, 0, np.inf)
    previous = np.full(len(arcs), -1)
    frontier = sources.nonzero()[0]
    while len(frontier):
        through = lengths[frontier, None] + arcs[frontier]
        shortest = through.min(axis=0)
        improved = (shortest < lengths).nonzero()[0]
        lengths[improved] = shortest[improved]
        previous[improved] = frontier[through.argmin(axis=0)[improved]]
        frontier = improved
    return lengths, previous.tolist()


def _path_to(target: int, previous: list[int]) -> list[int]:
    path = [target]
    while previous[path[-1]] >= 0:
        path.append(previous[path[-1]])
    return path[::-1]


# --- Nearly right prices, by Newton's method on a smoothed problem.
#
# At a temperature T, a row is shared among the clusters in proportion to exp(−(cost + price) / T).
# Sizes are then smooth in the prices, and the right prices maximize a concave function, the dual of
# the transport problem with an entropy term (Cuturi 2013). The colder, the nearer to exact they
# are.


# A share under exp(−this) is nothing, and smaller numbers would slow the arithmetic down.
FAINTEST = 30.0
MAX_STEPS = 20
# The first step changes no price by more than this many temperatures. That reach grows by
# REACH_FACTOR after a step that gains, and shrinks by it after one that loses.
FIRST_REACH = 8.0
REACH_FACTOR = 4.0
# Raising all prices alike changes no size, so this share of the largest response damps every step.
RIDGE = 1e-9


class Sharing(NamedTuple):
    """How the rows are shared among the clusters at some prices."""

    prices: Floats
    # (k, n); each row's shares add up to 1.
    shares: Floats
    # By how much each size is more than its price calls for.
    excess: Floats
    # What Newton's method raises.
    dual: float


class Smoothed(NamedTuple):
    """The problem: costs is (k, n), and each row has a weight and a temperature."""

    costs: Floats
    weights: Floats
    temperatures: Floats
    limits: Limits

    def solve(self, prices: Floats, enough: float) -> Sharing:
        """Change the prices until no more weight than `enough` is misplaced."""
        sharing = self._sharing(prices)
        reach = FIRST_REACH * self.temperatures.min()
        for _ in range(MAX_STEPS):
            if np.abs(sharing.excess).sum() <= enough or not reach:
                break
            trial = self._sharing(self._newton_step(sharing, reach))
            if trial.dual > sharing.dual:
                sharing, reach = trial, reach * REACH_FACTOR
            else:
                reach = np.abs(trial.prices - sharing.prices).max() / REACH_FACTOR
        return sharing

    def _sharing(self, prices: Floats) -> Sharing:
        table = self.costs + prices[:, None]
        least = table.min(axis=0)
        # In place, and then in float32, the table becomes (least − paid) / T, and then the shares.
        np.subtract(least, table, out=table)
        with np.errstate(over="ignore"):
            shares = np.divide(table, self.temperatures, out=np.empty(table.shape, np.float32))
        np.exp(np.maximum(shares, -FAINTEST, out=shares), out=shares)
        totals = shares.sum(axis=0)
        shares /= totals
        sizes = (shares @ self.weights.astype(np.float32)).astype(np.float64)
        softly_paid = self.weights @ (least - self.temperatures * np.log(totals))
        quotas = self.limits.quotas(sizes, prices)
        return Sharing(prices, shares, sizes - quotas, dual=softly_paid - prices @ quotas)

    def _newton_step(self, sharing: Sharing, reach: float) -> Floats:
        """Prices that shed the excess to first order, damped so that none goes past `reach`."""
        prices, shares, excess, _ = sharing
        # The weight that passes between each two clusters, for a unit of difference in price.
        mobility = self.weights / self.temperatures
        scaled = shares * np.sqrt(mobility / mobility.max()).astype(np.float32)
        passing = (scaled @ scaled.T).astype(np.float64) * mobility.max()
        leaving = passing.sum(axis=1)
        damping = np.abs(excess).max() / reach + RIDGE * leaving.max()
        response = np.diag(leaving + damping) - passing

        # 1 for a cluster that is held at its maximum, −1 at its minimum, and 0 if it is free.
        side = np.sign(np.where(prices != 0, prices, excess))
        has_room = self.limits.low < self.limits.high
        held = np.flatnonzero((side != 0) | ~has_room)
        prices = prices.copy()
        prices[held] += np.linalg.solve(response[held][:, held], excess[held])
        # Past zero a price would answer to the other limit, so it stops there.
        return np.where((prices * side < 0) & has_room, 0, prices)


# --- Where every row would go at given prices, and how narrowly.


# The chance that a row is drawn, from its rank by margin among the rows of its cluster.
Chances = Callable[[Floats], Floats]


def first_ranks(count: int) -> Chances:
    """The chances that draw so many rows of each cluster: those nearest to a border."""
    return lambda ranks: np.where(ranks < count, 1.0, 0.0)


class Choices(NamedTuple):
    """For each row of a block: its cheapest cluster, and how much more the next costs at least."""

    labels: Ints
    margins: Floats


class Border(NamedTuple):
    """A sample of the rows near the borders between clusters."""

    positions: Ints
    labels: Ints
    margins: Floats
    # Each row's weight, over the chance with which it was drawn.
    weights: Floats
    # (k, n): the squared distances.
    costs: Floats

    @property
    def sizes(self) -> Floats:
        """The weight of these rows in each cluster."""
        return sizes_of(self.labels, self.weights, len(self.costs))


@dataclass(frozen=True)
class Market:
    """Centers with prices, the choices of all rows, and the sizes that result."""

    rows: RowBlocks
    centers: Floats
    prices: Floats
    choices: PerBlock
    sizes: Floats

    @classmethod
    def at(cls, rows: RowBlocks, centers: Floats, prices: Floats) -> Market:
        return cls(rows, centers, prices, *rows.map_reduce_with_state(_choose, centers, prices))

    def repriced(self, prices: Floats) -> Market:
        """The same at other prices."""
        choices, sizes = self.rows.map_reduce_with_state(
            _choose_again, self.choices, self.centers, self.prices, prices
        )
        return replace(self, prices=prices, choices=choices, sizes=sizes)

    def relabeled(self, positions: Ints, labels: Ints) -> Market:
        """The same, with these labels for the rows at these positions."""
        k = len(self.centers)
        choices, sizes = self.rows.map_reduce_with_state(
            _relabel, self.choices, positions, labels, k
        )
        return replace(self, choices=choices, sizes=sizes)

    def doubting(self, other: Market) -> Market:
        """The same, with no margin for the rows that choose otherwise in the other market."""
        choices, _ = self.rows.map_reduce_with_state(_doubt, self.choices, other.choices)
        return replace(self, choices=choices)

    def border(self, chances: Chances) -> Border:
        """The rows that have no margin, and others drawn by their chances."""
        parts = self.rows.map_reduce(_draw, self.choices, chances, self.centers, self.sizes)
        return Border._make(np.concatenate(field, axis=-1) for field in zip(*parts, strict=True))


def _cheapest(block: Rows, index: Index, centers: Floats, prices: Floats) -> Choices:
    """The choices that float32 can prove, and the others from float64."""
    k, n_rows = len(centers), block.count(index)
    labels, margins = np.empty(n_rows, np.intp), np.empty(n_rows)
    for tile, part in block.in_tiles(index, block.search_width(k)):
        if block.is_tiny(part, k):
            labels[tile], margins[tile] = _exactly_cheapest(block, part, centers, prices)
            continue
        with np.errstate(over="ignore", invalid="ignore"):
            found = block.encode(part).bounds(centers, None, prices - prices.min())
            least, next_least = np.square([found.own, found.other], dtype=np.float64)
        labels[tile], margins[tile] = found.labels, next_least - least
        if len(doubtful := found.doubtful()):
            exact = _exactly_cheapest(block, block_positions(part, doubtful), centers, prices)
            labels[tile][doubtful], margins[tile][doubtful] = exact
    return Choices(labels, margins)


def _exactly_cheapest(block: Rows, index: Index, centers: Floats, prices: Floats) -> Choices:
    paid = np.add(block.distances(centers, index), prices[:, None], order="C")
    labels, least, next_least = two_least(paid)
    return Choices(labels, next_least - least)


def _with_sizes(block: Rows, choices: Choices, k: int) -> tuple[Choices, Floats]:
    return choices, sizes_of(choices.labels, block.weights_of(), k)


def _choose(block: Rows, centers: Floats, prices: Floats) -> tuple[Choices, Floats]:
    choices = _cheapest(block, ALL, centers, prices)
    return _with_sizes(block, choices, len(centers))


def _choose_again(
    block: Rows, before: Choices, centers: Floats, old_prices: Floats, prices: Floats
) -> tuple[Choices, Floats]:
    """Only rows whose margin the new prices may have halved are looked at."""
    rises = prices - old_prices
    lost = (rises - rises.min()).take(before.labels)
    labels, margins = before.labels.copy(), before.margins - lost
    doubtful = np.flatnonzero(margins < lost)
    labels[doubtful], margins[doubtful] = _cheapest(block, doubtful, centers, prices)
    return _with_sizes(block, Choices(labels, margins), len(centers))


def _relabel(
    block: Rows, before: Choices, positions: Ints, new_labels: Ints, k: int
) -> tuple[Choices, Floats]:
    is_here = (positions >= block.start) & (positions < block.start + len(block))
    labels = before.labels.copy()
    labels[positions[is_here] - block.start] = new_labels[is_here]
    return _with_sizes(block, before._replace(labels=labels), k)


def _doubt(block: Rows, own: Choices, other: Choices) -> tuple[Choices, int]:
    return own._replace(margins=np.where(own.labels == other.labels, own.margins, 0)), 0


def _draw(
    block: Rows, choices: Choices, chances: Chances, centers: Floats, sizes: Floats
) -> list[Border]:
    weights, k = block.weights_of(), len(centers)
    by_margin = choices.margins.argsort()
    by_margin = by_margin[weights[by_margin] > 0]
    order = by_margin[choices.labels[by_margin].astype(np.int16).argsort(kind="stable")]
    labels, margins, weights = choices.labels[order], choices.margins[order], weights[order]

    ranks_in_block = np.arange(len(order)) - labels.searchsorted(np.arange(k))[labels]
    ranks = ranks_in_block * sizes[labels] / sizes_of(labels, weights, k)[labels]
    chance = np.where(margins > 0, np.minimum(chances(ranks), 1), 1)
    drawn = np.flatnonzero(uniforms(block, seed=0)[order] < chance)
    positions, costs = block.start + order[drawn], block.distances(centers, order[drawn])
    return [Border(positions, labels[drawn], margins[drawn], weights[drawn] / chance[drawn], costs)]


# --- Limits on sizes, and what a cluster's price says about its size.
#
# Each cluster has a price, and a row goes where its squared distance plus the price is least. Such
# labels are the best under the limits if every cluster with a positive price is full, every one
# with a negative price is at its minimum, and the others are anywhere between.


# Sums of weights are trusted to this share of themselves.
ROUNDING = 1e-12


class Limits(NamedTuple):
    """The least and the most weight that each cluster may hold."""

    low: Floats
    high: Floats

    def less(self, sizes: Floats) -> Limits:
        """The limits for the other rows, once the clusters hold this much."""
        return Limits(self.low - sizes, self.high - sizes)

    def scaled(self, factor: float) -> Limits:
        """The limits for rows that have `factor` times the weight."""
        return Limits(self.low * factor, self.high * factor)

    def in_whole_rows(self, n_rows: int) -> Limits:
        """From shares of the total, the nearest limits that so many rows can meet unsplit."""
        low, high = np.round(self.scaled(n_rows))
        mean = n_rows / len(low)
        return Limits(np.minimum(low, np.floor(mean)), np.maximum(high, np.ceil(mean)))

    def quotas(self, sizes: Floats, prices: Floats) -> Floats:
        """The sizes nearest to `sizes` that agree with the prices."""
        allowed = np.clip(sizes, self.low, self.high)
        return np.where(prices > 0, self.high, np.where(prices < 0, self.low, allowed))

    def misplaced(self, sizes: Floats, prices: Floats) -> float:
        """The weight by which the sizes disagree with the prices, in all."""
        return float(np.abs(sizes - self.quotas(sizes, prices)).sum())

    def breaches(self, sizes: Floats) -> Floats:
        """How far each size is above its maximum, or if negative, below its minimum."""
        breaches = sizes - np.clip(sizes, self.low, self.high)
        return np.where(np.abs(breaches) > ROUNDING * np.abs(sizes), breaches, 0)


def sizes_of(labels: Ints, weights: Floats, k: int) -> Floats:
    """The weight in each of k clusters."""
    return np.bincount(labels, weights, k).astype(np.float64)
