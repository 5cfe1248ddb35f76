"""The cheapest way to share out rows under limits, exactly, by successive shortest paths.

This is a minimum-cost flow on a graph whose nodes are the clusters alone. The arc from a to b
stands for the row of a that is cheapest to move to b.

One more node, the reserve, takes up the room between the limits: to send weight from a cluster to
the reserve is to raise that cluster's quota.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from clustering._algorithms.kmeans.limited.limits import ROUNDING, Limits, sizes_of
from clustering._core.types import Bools, Floats, Ints


class Plan(NamedTuple):
    """How much of each row's weight is in each cluster, (k, n), and prices that prove it best.

    If all weights are 1 and the limits are whole numbers, no row is split.
    """

    flow: Floats
    prices: Floats


def transport(costs: Floats, weights: Floats, limits: Limits, prices: Floats) -> Plan:
    """Return the plan of least cost. costs is (k, n), for one unit of weight.

    Any first prices will do, but the work grows with the number of rows that they misplace.
    """
    network = Network(costs, weights, limits, prices)
    negligible = ROUNDING * weights.sum() / len(costs)
    while (sources := network.excess > negligible).any():
        lengths, previous = shortest_paths(network.priced_arcs(), sources)
        targets = np.flatnonzero((network.excess < -negligible) & np.isfinite(lengths))
        if not len(targets):  # What is left over is rounding in the limits.
            break
        # At these prices the moves along the paths are free, and no other move gains anything.
        network.prices -= np.minimum(lengths, lengths[targets].max())
        network.send_along([_path_to(target, previous) for target in targets.tolist()])
    return Plan(network.flow, network.prices[:-1] - network.prices[network.reserve])


class Network:
    """A plan that is the best for its own sizes, on its way to sizes that meet the limits."""

    def __init__(self, costs: Floats, weights: Floats, limits: Limits, prices: Floats) -> None:
        k, n = costs.shape
        self.costs, self.limits, self.reserve = costs, limits, k
        self.prices = np.append(prices, 0)
        labels = (costs + prices[:, None]).argmin(axis=0)
        self.flow = np.zeros((k, n))
        self.flow[labels, np.arange(n)] = weights
        sizes = sizes_of(labels, weights, k)
        self.quotas = limits.quotas(sizes, prices)
        # What each node must still send away, or if negative, receive.
        self.excess = np.append(sizes - self.quotas, self.quotas.sum() - sizes.sum())
        self.members = [np.flatnonzero(labels == cluster) for cluster in range(k)]
        self.arcs = np.full((k + 1, k + 1), np.inf)
        for cluster in range(k):
            self._renew_arcs(cluster)

    def priced_arcs(self) -> Floats:
        """What it costs to move weight between nodes, prices included. None is negative."""
        self.arcs[:-1, self.reserve] = np.where(self.quotas < self.limits.high, 0, np.inf)
        self.arcs[self.reserve, :-1] = np.where(self.quotas > self.limits.low, 0, np.inf)
        return np.maximum(self.arcs + self.prices - self.prices[:, None], 0)

    def send_along(self, paths: list[list[int]]) -> None:
        """Send as much along each path as its ends need and its arcs can still carry."""
        changed: set[int] = set()
        for path in paths:
            amount = min(self.excess[path[0]], -self.excess[path[-1]])
            moves = []
            for a, b in pairwise(path):
                if amount <= 0:
                    break
                rows, capacity = self._carriers(a, b)
                moves.append((a, b, rows))
                amount = min(amount, capacity)
            if amount > 0:
                for a, b, rows in moves:
                    self._move(a, b, rows, amount)
                self.excess[path[0]] -= amount
                self.excess[path[-1]] += amount
                changed.update(path)
        for cluster in changed - {self.reserve}:
            self._renew_arcs(cluster)

    def _carriers(self, a: int, b: int) -> tuple[Ints, float]:
        """The rows that can go from a to b at the cost of that arc, and their weight."""
        if b == self.reserve:
            return np.empty(0, np.intp), self.limits.high[a] - self.quotas[a]
        if a == self.reserve:
            return np.empty(0, np.intp), self.quotas[b] - self.limits.low[b]
        members = self.members[a]
        extra = self.costs[b].take(members) - self.costs[a].take(members)
        rows = members[extra <= self.arcs[a, b]]
        return rows, self.flow[a].take(rows).sum()

    def _move(self, a: int, b: int, rows: Ints, amount: float) -> None:
        if b == self.reserve:
            self.quotas[a] += amount
        elif a == self.reserve:
            self.quotas[b] -= amount
        else:
            for row in rows.tolist():
                moved = min(amount, self.flow[a, row])
                self.flow[a, row] -= moved
                self.flow[b, row] += moved
                amount -= moved
                if amount <= 0:
                    break

    def _renew_arcs(self, cluster: int) -> None:
        members = self.members[cluster] = self.flow[cluster].nonzero()[0]
        costs = self.costs.take(members, axis=1)
        self.arcs[cluster, :-1] = (costs - costs[cluster]).min(axis=1, initial=np.inf)


def shortest_paths(arcs: Floats, sources: Bools) -> tuple[Floats, Ints]:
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
    return lengths, previous


def _path_to(target: int, previous: Ints) -> list[int]:
    path = [target]
    while previous[path[-1]] >= 0:
        path.append(int(previous[path[-1]]))
    return path[::-1]
