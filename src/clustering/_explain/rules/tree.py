"""A decision tree of conditions, and how it is cut back to a few leaves."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from clustering._core.types import Bools, Floats, Ints
from clustering._explain.rules.conditions import Condition, Rule


class Examples(NamedTuple):
    """Rows, and the clusters that rules should give them, as positions from 0 to k − 1."""

    points: Floats
    codes: Ints
    weights: Floats

    def take(self, rows: Ints | Bools) -> "Examples":
        return Examples(self.points[rows], self.codes[rows], self.weights[rows])


class Split(NamedTuple):
    """A question, and the nodes to which its answers lead."""

    condition: Condition
    yes: int
    no: int

    def replacing(self, old: int, new: int) -> "Split":
        return Split(self.condition, *(new if node == old else node for node in self[1:]))


@dataclass(frozen=True)
class Tree:
    """Numbered nodes, each of which is a split or a leaf."""

    splits: dict[int, Split]
    # The cluster of each leaf.
    leaves: dict[int, int]

    @cached_property
    def root(self) -> int:
        (root,) = (self.splits or self.leaves).keys() - self.parents.keys()
        return root

    @cached_property
    def parents(self) -> dict[int, int]:
        return {child: node for node, (_, *children) in self.splits.items() for child in children}

    def sibling(self, node: int) -> int:
        _, yes, no = self.splits[self.parents[node]]
        return no if node == yes else yes

    def without(self, leaf: int) -> "Tree":
        """The tree in which a leaf's rows go the other way. Its sibling replaces their parent."""
        parent, sibling = self.parents[leaf], self.sibling(leaf)
        splits = {node: split for node, split in self.splits.items() if node != parent}
        if parent != self.root:
            splits[self.parents[parent]] = splits[self.parents[parent]].replacing(parent, sibling)
        return Tree(splits, {node: each for node, each in self.leaves.items() if node != leaf})

    def raised(self, leaf: int) -> "Tree":
        """The tree that asks a leaf's question one step sooner, so that the leaf gets more rows."""
        parent = self.parents[leaf]
        above = self.parents[parent]
        sooner = self.splits[parent].replacing(self.sibling(leaf), parent)
        later = self.splits[above].replacing(parent, self.sibling(leaf))
        return Tree(self.splits | {above: sooner, parent: later}, self.leaves)

    def reach(self, points: Floats, rows: Ints, node: int) -> Iterator[tuple[int, Ints]]:
        """Each leaf below a node, and those of the rows that get there from it."""
        waiting = [(node, rows)]
        while waiting:
            node, rows = waiting.pop()
            if node in self.leaves:
                yield node, rows
            elif len(rows):
                condition, yes, no = self.splits[node]
                holds = condition.holds(points[rows, condition.column])
                waiting += [(yes, rows[holds]), (no, rows[~holds])]

    def label(self, points: Floats, rows: Ints, node: int) -> Ints:
        """The clusters that some rows get if they start at a node."""
        clusters = np.empty(len(points), np.intp)
        for leaf, arrived in self.reach(points, rows, node):
            clusters[arrived] = self.leaves[leaf]
        return clusters[rows]

    def is_right(self, examples: Examples) -> Bools:
        everyone = np.arange(len(examples.codes))
        return self.label(examples.points, everyone, self.root) == examples.codes

    def rules(self) -> Iterator[Rule]:
        """The rule of each leaf. At each split, the side that takes no gaps comes first."""
        waiting: list[tuple[int, list[Condition]]] = [(self.root, [])]
        while waiting:
            node, path = waiting.pop()
            if node in self.leaves:
                yield Rule.of(path, self.leaves[node])
            else:
                condition, yes, no = self.splits[node]
                sides = [(yes, [*path, condition]), (no, [*path, condition.opposite()])]
                waiting += sides if condition.takes_gaps else sides[::-1]


def labeled(tree: Tree, examples: Examples) -> Tree:
    """Give each leaf its most common cluster, but each cluster the leaf where that costs least."""
    points, codes, weights = examples
    clusters, places = np.unique(codes, return_inverse=True)
    nodes = list(tree.leaves)
    tallies = np.zeros((len(nodes), len(clusters)))
    for leaf, rows in tree.reach(points, np.arange(len(codes)), tree.root):
        tallies[nodes.index(leaf)] = np.bincount(places[rows], weights[rows], len(clusters))
    chosen = tallies.argmax(axis=1)
    costs = tallies.max(axis=1, keepdims=True) - tallies
    costs[tallies == 0] = weights.sum()  # A leaf without any of its rows is no rule for a cluster.
    leaves, owners = linear_sum_assignment(costs)
    has_rows = tallies[leaves, owners] > 0
    chosen[leaves[has_rows]] = owners[has_rows]
    return replace(tree, leaves=dict(zip(nodes, clusters[chosen].tolist(), strict=True)))


class Pruning(NamedTuple):
    """A tree, and the weight of the examples that it labels right."""

    tree: Tree
    right: float


def prunings(tree: Tree, examples: Examples) -> Iterator[Pruning]:
    """Ever smaller trees, down to a leaf for each cluster.

    Each step drops the leaf that is missed least.
    """
    points, codes, weights = examples
    rows_of: dict[int, Ints] = dict.fromkeys(tree.leaves, np.empty(0, np.intp))
    rows_of.update(tree.reach(points, np.arange(len(codes)), tree.root))
    right = float(weights @ tree.is_right(examples))
    # What dropping a leaf would cost. It is kept until a step could change it.
    losses: dict[int, float] = {}
    while True:
        yield Pruning(tree, right)
        n_leaves = Counter(tree.leaves.values())
        spare = [leaf for leaf, cluster in tree.leaves.items() if n_leaves[cluster] > 1]
        if not spare:
            return
        for leaf in set(spare) - set(losses):
            rows = rows_of[leaf]
            is_right = codes[rows] == tree.leaves[leaf]
            would_be_right = codes[rows] == tree.label(points, rows, tree.sibling(leaf))
            losses[leaf] = weights[rows] @ is_right - weights[rows] @ would_be_right
        leaf = min(spare, key=losses.__getitem__)
        right -= losses[leaf]

        for heir, rows in tree.reach(points, rows_of.pop(leaf), tree.sibling(leaf)):
            rows_of[heir] = np.concatenate([rows_of[heir], rows])
            losses.pop(heir, None)
        node = leaf
        while node != tree.root:  # The rows of these leaves might have ended in the dropped one.
            losses.pop(tree.sibling(node), None)
            node = tree.parents[node]
        tree = tree.without(leaf)
