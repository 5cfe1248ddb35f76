"""Join basins into clusters, wherever no real valley lies between them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from clustering._algorithms.mean_shift.basins import FEWEST_ROWS, Graph
from clustering._algorithms.mean_shift.borders import Borders
from clustering._algorithms.mean_shift.floors import settle_borders
from clustering._algorithms.mean_shift.valleys import Valley, find_valley
from clustering._core.types import Floats, Ints, Tick

# The evidence that a valley needs among 1,000 rows, and the power of ln(rows) with which it grows.
# They are set so that about 1 in 20 generated tables that hold one cluster is split.
NEEDED_EVIDENCE, GROWTH = 3.6, 0.6


class Join(NamedTuple):
    """Two basins that were joined at their pass, and the evidence against doing so."""

    evidence: float
    one: int
    other: int


@dataclass(frozen=True)
class Merged:
    """The basins, and the joins that make them one tree."""

    # The basin of each landmark.
    basins: Ints
    # (basins − 1, 2): pairs of basins, in the order in which coarser and coarser levels join them.
    joins: Ints
    # The number of groups that real valleys part.
    n_clusters: int

    def clusters(self, count: int) -> Ints:
        """The cluster of each landmark, when the joins have left so many."""
        n_basins = len(self.joins) + 1
        groups = np.arange(n_basins)
        for one, other in self.joins[: n_basins - count].tolist():
            groups[groups == groups[other]] = groups[one]
        _, numbers = np.unique(groups, return_inverse=True)
        return numbers[self.basins]


def needed_evidence(n_rows: float) -> float:
    """About the most evidence that chance gives. More rows give it more tries."""
    return NEEDED_EVIDENCE * float(np.log(max(n_rows, 2)) / np.log(1000)) ** GROWTH


def merge_basins(graph: Graph, basins: Ints, borders: Borders, tick: Tick) -> Merged:
    """Take the closest pair of groups, and join them unless a real valley parts them.

    A group that has grown is tested against its neighbors anew.
    """
    needed = needed_evidence(graph.weights.sum())
    groups = Groups(graph, basins, borders)
    joins = []
    while pair := groups.closest_untested():
        valley = groups.valley_between(*pair)
        evidence = valley.evidence if valley else -np.inf
        if valley and evidence >= needed:
            groups.keep_apart(*pair, valley)
        else:
            joins.append(Join(evidence, *groups.join(*pair)))
        tick()

    n_clusters = len(np.unique(groups.of_basin))
    basins = settle_borders(graph, basins, groups.of_basin, groups.valleys.values())

    # A finer level undoes the most doubtful join, and a coarser one crosses the highest pass.
    tree = [(join.one, join.other) for join in sorted(joins)]
    while pair := groups.highest_pass():
        tree.append(groups.join(*pair))
    return Merged(basins, np.array(tree, np.intp).reshape(-1, 2), n_clusters)


class Groups:
    """Groups of basins. Each goes by the number of one of its basins."""

    def __init__(self, graph: Graph, basins: Ints, borders: Borders) -> None:
        self.graph, self.basins, self.passes = graph, basins, borders.passes
        self.weights = np.bincount(basins, graph.weights)
        self.of_basin = np.arange(len(self.weights))
        self.links = borders.links.copy()
        self.densities = np.append(borders.densities, 0)
        # The valleys that keep pairs of groups apart.
        self.valleys: dict[tuple[int, int], Valley] = {}

        # Each pair's highest pass, by its place in `passes`; one past the end if there is none.
        self.no_pass = len(self.passes)
        self.best_pass = np.full(self.links.shape, self.no_pass)
        one, other = basins[self.passes].T
        self.best_pass[one, other] = self.best_pass[other, one] = np.arange(self.no_pass)
        # How soon each pair is to be tested; -1 if it has been, or if it has no border.
        self.closeness = np.array([self._closeness_to(group) for group in range(len(self.links))])

    def closest_untested(self) -> tuple[int, int] | None:
        one, other = divmod(int(self.closeness.argmax()), len(self.closeness))
        return (one, other) if self.closeness[one, other] >= 0 else None

    def highest_pass(self) -> tuple[int, int] | None:
        one, other = divmod(int(self.best_pass.argmin()), len(self.best_pass))
        return (one, other) if self.best_pass[one, other] < self.no_pass else None

    def valley_between(self, one: int, other: int) -> Valley | None:
        fewest_rows = min(FEWEST_ROWS, self.graph.weights.sum() / 4)
        if min(self.weights[one], self.weights[other]) < fewest_rows:
            return None
        groups = self.of_basin[self.basins]
        sides = np.flatnonzero(groups == one), np.flatnonzero(groups == other)
        ends = self.passes[self.best_pass[one, other]]
        return find_valley(self.graph, sides, ends, self.links[one, other])

    def keep_apart(self, one: int, other: int, valley: Valley) -> None:
        self.valleys[one, other] = valley
        self.closeness[one, other] = self.closeness[other, one] = -1

    def join(self, one: int, other: int) -> tuple[int, int]:
        """Let one group absorb the other. Return the two basins at their pass."""
        ends = self.passes[self.best_pass[one, other]]
        self.of_basin[self.of_basin == other] = one
        self.weights[one] += self.weights[other]
        self.links[one] = self.links[:, one] = self.links[one] + self.links[other]

        passes = np.minimum(self.best_pass[one], self.best_pass[other])
        passes[[one, other]] = self.no_pass
        self.best_pass[one] = self.best_pass[:, one] = passes
        self.best_pass[other] = self.best_pass[:, other] = self.no_pass

        self.closeness[one] = self.closeness[:, one] = self._closeness_to(one)
        self.closeness[other] = self.closeness[:, other] = -1
        for outdated in [pair for pair in self.valleys if one in pair or other in pair]:
            del self.valleys[outdated]
        return int(self.basins[ends[0]]), int(self.basins[ends[1]])

    def _closeness_to(self, group: int) -> Floats:
        """Links for each row of the smaller group, times the density at the pass.

        So cores grow before their fringes are shared out, and necks are tested last.
        """
        smaller = np.minimum(self.weights, self.weights[group])
        passes = self.best_pass[group]
        closeness = self.links[group] / smaller * self.densities[passes]
        return np.where(passes < self.no_pass, closeness, -1)
