"""The cheapest way to share out rows under limits, exactly, by successive shortest paths.

This is a minimum-cost flow on a graph whose nodes are the clusters alone. The arc from a to b
stands for the row of a that is cheapest to move to b.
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
