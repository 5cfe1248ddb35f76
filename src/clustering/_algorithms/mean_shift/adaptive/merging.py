"""Join basins into clusters, wherever no real valley lies between them."""

from dataclasses import dataclass

import numpy as np

from clustering._algorithms.mean_shift.adaptive.basins import FEWEST_ROWS, Graph
from clustering._algorithms.mean_shift.adaptive.borders import Borders
from clustering._algorithms.mean_shift.adaptive.valleys import chance_variances, evidence_between
from clustering._core.types import Floats, Ints, Tick

# The evidence that a valley needs among 1,000 rows, and the power of ln(rows) with which it grows.
# They are set so that about 1 in 12 generated tables that hold one cluster is split.
NEEDED_EVIDENCE, GROWTH = 2.95, 0.8


@dataclass(frozen=True)
class Merged:
    """The basins, grouped into every number of clusters."""

    # The basin of each point.
    basins: Ints
    # (basins, basins): row k − 1 has the cluster of each basin, at the level of k clusters.
    groups: Ints
    # The number of groups that real valleys part.
    n_clusters: int

    def clusters(self, count: int) -> Ints:
        """The cluster of each point, at the level of so many."""
        return self.groups[count - 1].take(self.basins)


def needed_evidence(n_rows: float) -> float:
    """About the most evidence that chance gives. More rows give it more tries."""
    return NEEDED_EVIDENCE * float(np.log(max(n_rows, 2)) / np.log(1000)) ** GROWTH


def merge_basins(graph: Graph, basins: Ints, borders: Borders, tick: Tick) -> Merged:
    """Take the closest pair of groups, and join them unless a real valley parts them.

    A group that has grown is tested against its neighbors anew.
    """
    needed = needed_evidence(graph.counts.sum())
    groups = Groups(graph, basins, borders)
    doubted_joins = []
    while pair := groups.closest_untested():
        evidence = groups.evidence_between(*pair)
        if evidence >= needed:
            groups.keep_apart(*pair)
        else:
            doubted_joins.append((evidence, groups.join(*pair)))
        tick()
    n_clusters = len(np.unique(groups.of_basin))

    # A finer level undoes the most doubtful join, and a coarser one crosses the highest pass.
    joins = [join for _, join in sorted(doubted_joins)]
    while pair := groups.highest_pass():
        joins.append(groups.join(*pair))
    return Merged(basins, _levels(joins), n_clusters)


def _levels(joins: list[tuple[int, int]]) -> Ints:
    """The cluster of each basin after all of the joins, after all but the last, and so on."""
    levels = [np.arange(len(joins) + 1)]
    for one, other in joins:
        before = levels[-1]
        kept, gone = sorted(before[[one, other]])
        levels.append(np.where(before == gone, kept, before - (before > gone)))
    return np.array(levels[::-1])


class Groups:
    """Groups of basins. Each goes by the number of one of its basins.

    `links`, `best_pass` and `closeness` are symmetric tables with an entry for each pair of groups.
    """

    def __init__(self, graph: Graph, basins: Ints, borders: Borders) -> None:
        self.graph, self.basins, self.passes = graph, basins, borders.passes
        self.weights = np.bincount(basins, graph.weights)
        self.of_basin = np.arange(len(self.weights))
        self.links = borders.links.copy()
        self.densities = np.append(borders.densities, 0)  # The 0 is that of `no_pass`.
        self.variances = chance_variances(graph)

        # Each pair's highest pass, by its place in `passes`; one past the end if there is none.
        self.no_pass = len(self.passes)
        self.best_pass = np.full(self.links.shape, self.no_pass)
        one, other = basins[self.passes].T
        self.best_pass[one, other] = self.best_pass[other, one] = np.arange(self.no_pass)
        # How soon each pair is to be tested; -1 if it has been, or if it has no border.
        self.closeness = np.array([self._closeness_to(group) for group in range(len(self.links))])

    def closest_untested(self) -> tuple[int, int] | None:
        """The next pair of groups to test, if any is left."""
        one, other = divmod(int(self.closeness.argmax()), len(self.closeness))
        return (one, other) if self.closeness[one, other] >= 0 else None

    def highest_pass(self) -> tuple[int, int] | None:
        """The pair of groups with the highest pass between them, unless all are one."""
        one, other = divmod(int(self.best_pass.argmin()), len(self.best_pass))
        return (one, other) if self.best_pass[one, other] < self.no_pass else None

    def evidence_between(self, one: int, other: int) -> float:
        """The evidence of a valley. There is none beside a group too small to be a cluster."""
        groups, counts = self.of_basin[self.basins], self.graph.counts
        sides = np.flatnonzero(groups == one), np.flatnonzero(groups == other)
        if min(counts[side].sum() for side in sides) < min(FEWEST_ROWS, counts.sum() / 4):
            return -np.inf
        ends = self.passes[self.best_pass[one, other]]
        return evidence_between(self.graph, self.variances, sides, ends, self.links[one, other])

    def keep_apart(self, one: int, other: int) -> None:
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
        return int(self.basins[ends[0]]), int(self.basins[ends[1]])

    def _closeness_to(self, group: int) -> Floats:
        """Links for each row of the smaller group, times the density at the pass.

        So cores grow before their fringes are shared out, and necks are tested last.
        """
        smaller = np.minimum(self.weights, self.weights[group])
        passes = self.best_pass[group]
        closeness = self.links[group] / smaller * self.densities[passes]
        return np.where(passes < self.no_pass, closeness, -1)
