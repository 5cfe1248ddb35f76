"""A surrogate decision tree: a small tree that imitates a clustering, with a rule for each leaf.

It is a classification tree (Breiman et al., Classification and Regression Trees, 1984) whose
classes are the clusters. `fit_surrogate_tree` takes three steps:

1. Grow a tree that is too large, with scikit-learn.
2. Prune it leaf by leaf, and choose the size that is best after a penalty for each leaf.
3. Simplify each split: round its threshold, or shorten its list of levels.

X is (n, d) and encoded as a Schema encodes it: a level is a code, and a missing value is NaN.
A cluster is a code from 0 to k − 1. Every split says which way a missing value goes, so every row
reaches exactly one leaf.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.tree import DecisionTreeClassifier

from clustering._core.model import Record
from clustering._core.types import Bools, Floats, Frozen, Ints
from clustering._explain.data import RowSample
from clustering._explain.labels import count_cells
from clustering._tables.columns import (
    OTHER_LEVEL,
    BooleanColumn,
    CategoryColumn,
    Column,
    DateColumn,
    DurationColumn,
    NumberColumn,
    TimeColumn,
)
from clustering._tables.disclosure import TIMES, coarsened
from clustering._tables.text import DAY

# The next three defaults are tuned on the tables of docs/benchmarks/delivering.md.
# The most rules, for each cluster.
RULES_PER_CLUSTER = 3
# The penalty for a leaf: it must correct the labels of this share of an average cluster's rows,
LEAF_PENALTY_SHARE = 0.01
# and more than this many rows, as it would otherwise only fit noise.
LEAF_PENALTY_ROWS = 2
# The unpruned tree has this many leaves for each cluster, so that each gets one. A heuristic.
LEAVES_PER_CLUSTER = 4
# A small cluster is upweighted to this fraction of an average cluster's weight, or no split would
# be spent on it. A heuristic.
MIN_CLUSTER_WEIGHT = 0.1
# A column's typical value is the roundest one between the outer two of these quantiles, so it is
# close to the median. A heuristic.
TYPICAL_QUANTILES = 0.45, 0.5, 0.55


def fit_surrogate_tree(data: RowSample, columns: list[ColumnStats], max_rules: int | None) -> Tree:
    """Return a tree of at most `max_rules` leaves that predicts the clusters.

    The size is chosen by the criterion of cost-complexity pruning: the tree T minimizes
    (weight of the rows that T labels wrongly) + α · (leaves of T). Unlike in CART, α is fixed
    and not cross-validated, and the candidates are those of `pruning_path`.
    """
    cluster_weights = np.bincount(data.codes, data.weights)
    k = int(np.count_nonzero(cluster_weights))
    min_weight = MIN_CLUSTER_WEIGHT * cluster_weights.sum() / k
    class_weights = np.maximum(min_weight / cluster_weights[data.codes], 1)
    data = data._replace(weights=class_weights * data.weights)
    if k == 1 or not columns:
        return _label_leaves(Tree({}, {0: 0}), data)

    max_leaves = max_rules or RULES_PER_CLUSTER * k
    penalty_share = max(LEAF_PENALTY_SHARE / k, LEAF_PENALTY_ROWS / len(data.codes))
    # Within a limit that the caller chose, any gain will do that is more than a rounding error.
    alpha = (1e-9 if max_rules else penalty_share) * data.weights.sum()

    is_category = [isinstance(stats.column, CategoryColumn) for stats in columns]
    unpruned = grow_tree(data, is_category, max(max_leaves, LEAVES_PER_CLUSTER * k))
    losses = dict(pruning_path(unpruned, data))
    # The smallest comes first, and so wins a tie.
    allowed = [tree for tree in reversed(losses) if len(tree.leaves) <= max_leaves]
    best = min(allowed, key=lambda tree: losses[tree] + alpha * len(tree.leaves))
    return _label_leaves(_simplify_splits(best, data, columns), data)


class ColumnStats(Record, tag="habits"):
    """What the routing of missing values and the wording of rules need to know of a column."""

    column: Column
    has_missing: bool
    # Whether it holds nothing but 0 and 1.
    is_binary: bool
    # A round value near the median, or the most common level. At a split where no training row
    # had a missing value, one goes the way of this value.
    typical: float

    @classmethod
    def from_sample(cls, values: Floats, column: Column, has_missing: bool) -> ColumnStats:
        """Summarize a sample of the column. `has_missing` is about the whole table."""
        observed = values[~np.isnan(values)]
        is_numeric = isinstance(column, NumberColumn | BooleanColumn)
        is_binary = is_numeric and bool(np.isin(observed, (0, 1)).all())
        if not len(observed):
            typical = 0.0
        elif isinstance(column, CategoryColumn):
            codes, counts = np.unique(observed, return_counts=True)
            typical = codes[counts.argmax()]
        else:
            low, median, high = np.quantile(observed, TYPICAL_QUANTILES, method="lower").tolist()
            typical = next((x for x in _round_values(median, column) if low <= x <= high), median)
            if typical == median:  # In a short column, nothing may be rounder than one row's value.
                ordered = np.sort(observed)[:, None]
                typical = coarsened(np.array([[median]]), ordered, isinstance(column, TIMES)).item()
        return cls(column, has_missing, is_binary, float(typical))


# --- Conditions, rules and trees ---


class Range(Record, tag="range"):
    """The condition low ≤ value < high, on any column whose values have an order."""

    column: int
    takes_missing: bool
    low: float = -np.inf
    high: float = np.inf

    @property
    def tests_only_missingness(self) -> bool:
        return self.low >= self.high or (self.low, self.high) == (-np.inf, np.inf)

    def holds(self, values: Floats) -> Bools:
        # NaN fails every comparison.
        if self.takes_missing:
            return ~((values < self.low) | (values >= self.high))
        return (values >= self.low) & (values < self.high)

    def complement(self) -> Range:
        """The other side of a split's range, which has no lower end."""
        return Range(self.column, not self.takes_missing, low=self.high)

    def __and__(self, other: Range) -> Range:
        low, high = max(self.low, other.low), min(self.high, other.high)
        return Range(self.column, self.takes_missing and other.takes_missing, low, high)


class LevelSubset(Record, tag="among"):
    """The condition that a category has one of these codes; or, if negated, any other, even new."""

    column: int
    takes_missing: bool
    codes: tuple[int, ...]
    is_negated: bool = False

    @property
    def tests_only_missingness(self) -> bool:
        return not self.codes

    def holds(self, values: Floats) -> Bools:
        is_inside = np.isin(values, self.codes) != self.is_negated
        return np.where(np.isnan(values), self.takes_missing, is_inside)

    def complement(self) -> LevelSubset:
        return LevelSubset(self.column, not self.takes_missing, self.codes, not self.is_negated)

    def __and__(self, other: LevelSubset) -> LevelSubset:
        takes_missing = self.takes_missing and other.takes_missing
        is_negated = self.is_negated and other.is_negated
        codes = np.union1d(self.codes, other.codes)
        listed = codes[(self.holds(codes) & other.holds(codes)) != is_negated]
        return LevelSubset(self.column, takes_missing, tuple(map(int, listed)), is_negated)


Condition: TypeAlias = Range | LevelSubset


class Rule(Record, tag="rule"):
    """A row that meets all the conditions, at most one for each column, gets this cluster code."""

    conditions: tuple[Condition, ...]
    cluster: int


class Split(NamedTuple):
    """A condition, and the nodes to which a row goes if it holds and if it does not."""

    condition: Condition
    yes: int
    no: int


class Tree(Frozen):
    """A binary decision tree. A node is a split or a leaf, and its children have higher numbers."""

    splits: dict[int, Split]
    # The cluster code of each leaf.
    leaves: dict[int, int]

    @cached_property
    def root(self) -> int:
        return min(self.splits or self.leaves)

    @cached_property
    def parents(self) -> dict[int, int]:
        return {child: node for node, (_, *children) in self.splits.items() for child in children}

    def sibling(self, node: int) -> int:
        _, yes, no = self.splits[self.parents[node]]
        return no if node == yes else yes

    def route(self, X: Floats, rows: Ints, start: int) -> Iterator[tuple[int, Ints]]:
        """Send some rows of X down from a node, and yield leaves with the rows that reach them."""
        stack = [(start, rows)]
        while stack:
            node, rows = stack.pop()
            if node in self.leaves:
                yield node, rows
            elif len(rows):
                condition, yes, no = self.splits[node]
                holds = condition.holds(X[rows, condition.column])
                stack += [(yes, rows[holds]), (no, rows[~holds])]

    def is_correct(self, data: RowSample, rows: Ints, start: int) -> Bools:
        """Whether each of some rows gets its own cluster, if it is sent down from a node."""
        predicted = np.empty_like(data.codes)
        for leaf, arrived in self.route(data.X, rows, start):
            predicted[arrived] = self.leaves[leaf]
        return predicted[rows] == data.codes[rows]

    def gains(self, data: RowSample, rows: Ints, first: int, second: int) -> Floats:
        """The correctly labeled weight that each row gains by going to one node, not to another."""
        by_first, by_second = (self.is_correct(data, rows, node) for node in (first, second))
        return data.weights[rows] * (by_first.astype(float) - by_second)

    def without_leaf(self, leaf: int) -> Tree:
        """The tree in which a leaf's sibling replaces their parent, and so gets the leaf's rows."""
        parent, sibling = self.parents[leaf], self.sibling(leaf)
        splits = {node: split for node, split in self.splits.items() if node != parent}
        if (above := self.parents.get(parent)) is not None:
            condition, *children = splits[above]
            splits[above] = Split(condition, *(sibling if x == parent else x for x in children))
        return Tree(splits, {node: code for node, code in self.leaves.items() if node != leaf})

    def rules(self, new_position: Mapping[int, int]) -> Iterator[Rule]:
        """The rule of each leaf: the conditions on its path, merged by column.

        The rules are for a table that has each column j at `new_position[j]`. At each split, the
        side that takes no missing values comes first, which the SQL relies on.
        """
        stack: list[tuple[int, dict[int, Any]]] = [(self.root, {})]
        while stack:
            node, path = stack.pop()
            if node in self.leaves:
                yield Rule(tuple(path.values()), self.leaves[node])
                continue
            condition, yes, no = self.splits[node]
            j = new_position[condition.column]
            condition = replace(condition, column=j)
            sides = [(yes, condition), (no, condition.complement())]
            for child, side in sides if condition.takes_missing else reversed(sides):
                stack.append((child, path | {j: path[j] & side if j in path else side}))


# --- Growing ---

# A level with fewer rows is never named, as their cluster is mostly chance. A heuristic.
MIN_LEVEL_ROWS = 3


def grow_tree(data: RowSample, is_category: list[bool], max_leaves: int) -> Tree:
    """Grow a tree best-first, by information gain, until it has `max_leaves` or they are pure."""
    features = [each for j, kind in enumerate(is_category) for each in _rank(data, j, kind)]
    learner = DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=max_leaves, random_state=0)
    ranks = np.array([feature.ranks for feature in features], np.float32).T
    grown = learner.fit(ranks, data.codes, data.weights).tree_

    yes, no, splits = grown.children_left, grown.children_right, {}
    for node in np.flatnonzero(yes != no).tolist():  # A leaf has −1 for both children.
        feature, takes_missing = features[grown.feature[node]], grown.missing_go_to_left[node]
        condition = feature.condition(grown.threshold[node], bool(takes_missing))
        splits[node] = Split(condition, int(yes[node]), int(no[node]))
    leaves = dict.fromkeys(np.flatnonzero(yes == no).tolist(), 0)
    return _label_leaves(Tree(splits, leaves), data)


class RankedFeature(NamedTuple):
    """A column as ranks. A tree needs no more, and scikit-learn's float32 holds them exactly."""

    column: int
    # For each row; NaN for a missing value.
    ranks: Floats
    # The number, or the level's code, that has each rank. Rare levels share OTHER_LEVEL.
    values: Floats
    is_category: bool

    def condition(self, threshold: float, takes_missing: bool) -> Condition:
        """Translate the split rank ≤ threshold back into the column's values."""
        # A split of missing from observed values has the threshold ∞, or in some versions NaN.
        n_below = int(np.fmin(threshold + 1, len(self.values)))
        below, above = self.values[:n_below], self.values[n_below:]
        if not self.is_category:
            return Range(self.column, takes_missing, high=above[0] if len(above) else np.inf)
        is_negated = OTHER_LEVEL in below  # Rare levels cannot be listed.
        listed = above if is_negated else below
        return LevelSubset(self.column, takes_missing, tuple(map(int, listed)), is_negated)


def _rank(data: RowSample, j: int, is_category: bool) -> Iterator[RankedFeature]:
    """Rank column j: numbers by size, and levels once for each cluster, by P(cluster | level).

    The subset of levels that best separates that cluster from the rest is then a threshold on the
    rank (Breiman et al., 1984). Clusters that give the same order share one feature.
    """
    X, codes, weights, _ = data
    observed = ~np.isnan(X[:, j])
    values, inverse, counts = np.unique(X[observed, j], return_inverse=True, return_counts=True)
    orders: Ints = np.arange(len(values))[None]
    if is_category:
        pooled = np.where(counts < MIN_LEVEL_ROWS, OTHER_LEVEL, values)
        values, inverse = np.unique(pooled[inverse], return_inverse=True)
        shape = codes.max() + 1, len(values)
        contingency = count_cells((codes[observed], inverse), shape, weights[observed])
        orders = np.unique(np.argsort(contingency / contingency.sum(axis=0), kind="stable"), axis=0)
    for order in orders:
        ranks = np.full(len(codes), np.nan)
        ranks[observed] = order.argsort(kind="stable")[inverse]
        yield RankedFeature(j, ranks, values[order], is_category)


def _label_leaves(tree: Tree, data: RowSample) -> Tree:
    """Give each leaf its majority cluster, except that every cluster should get some leaf.

    Which leaf each cluster gets is a linear assignment problem. Its cost is the weight that a leaf
    labels correctly under its majority, less that under the assigned cluster.
    """
    X, codes, weights, _ = data
    contingency = np.zeros((max(tree.leaves) + 1, codes.max() + 1))  # Nodes by clusters.
    for leaf, rows in tree.route(X, np.arange(len(codes)), tree.root):
        contingency[leaf] = np.bincount(codes[rows], weights[rows], contingency.shape[1])
    costs = contingency.max(axis=1, keepdims=True) - contingency
    costs[contingency == 0] = weights.sum()  # A leaf with none of a cluster's rows is not its rule.
    chosen = {leaf: int(contingency[leaf].argmax()) for leaf in tree.leaves}
    for leaf, code in zip(*linear_sum_assignment(costs), strict=True):
        if contingency[leaf, code]:
            chosen[leaf] = int(code)
    return replace(tree, leaves=chosen)


# --- Pruning ---


def pruning_path(tree: Tree, data: RowSample) -> Iterator[tuple[Tree, float]]:
    """Yield ever smaller trees, each with the correctly labeled weight that has been lost so far.

    Each step removes the leaf whose removal loses the least, until each cluster has only one. CART
    collapses a whole subtree into a leaf. Here the leaf's sibling moves up and takes over its rows,
    as in C4.5's subtree raising, so a split can go from the middle of the tree too.
    """
    rows_of: dict[int, Ints] = dict.fromkeys(tree.leaves, np.empty(0, np.intp))
    rows_of.update(tree.route(data.X, np.arange(len(data.codes)), tree.root))
    # The loss from removing each leaf, cached until a step could change it.
    losses: dict[int, float] = {}
    lost = 0.0
    while True:
        yield tree, lost
        n_leaves = Counter(tree.leaves.values())
        removable = [leaf for leaf, cluster in tree.leaves.items() if n_leaves[cluster] > 1]
        if not removable:
            return
        for leaf in set(removable) - set(losses):
            losses[leaf] = tree.gains(data, rows_of[leaf], leaf, tree.sibling(leaf)).sum()
        leaf = min(removable, key=losses.__getitem__)
        lost += losses[leaf]

        # A loss is stale if its leaf gains rows, or could have sent its own to the removed leaf.
        for receiver, rows in tree.route(data.X, rows_of.pop(leaf), tree.sibling(leaf)):
            rows_of[receiver] = np.concatenate([rows_of[receiver], rows])
            losses.pop(receiver, None)
        node = leaf
        while node != tree.root:
            losses.pop(tree.sibling(node), None)
            node = tree.parents[node]
        tree = tree.without_leaf(leaf)


# --- Simplifying the splits ---

# These three are heuristics. Rounding a threshold may add this share to its split's errors,
MAX_EXTRA_ERRORS = 0.1
# and also cost this share of the weight that is at stake on the split's smaller side.
MAX_LOST_SHARE = 0.005
# It may move by this many standard deviations, which keeps it midway between distant clusters.
MAX_THRESHOLD_SHIFT = 0.2

# Derived: this many significant digits identify any float64.
MAX_DIGITS = 17
# From coarse to fine: NumPy's units of dates, and in seconds the steps in which people count time.
CALENDAR_UNITS = ("Y", "M", "D", "h", "m", "s", "ms")
CLOCK_STEPS = (100 * DAY, 10 * DAY, DAY, 3600, 1800, 900, 300, 60, 10, 1)


def _simplify_splits(tree: Tree, data: RowSample, columns: list[ColumnStats]) -> Tree:
    """Make each split easier to read, from the root down, at little cost in accuracy."""
    splits, rows_of = {}, {tree.root: np.arange(len(data.codes))}
    for node, (condition, yes, no) in sorted(tree.splits.items()):
        rows, stats = rows_of.pop(node), columns[condition.column]
        values, gains = data.X[rows, condition.column], tree.gains(data, rows, yes, no)
        observed = ~np.isnan(values)
        if isinstance(condition, Range):
            condition = _round_threshold(condition, values[observed], gains[observed], stats.column)
        else:
            condition = _shorten_subset(condition, values[observed], gains[observed])
        if observed.all():
            takes_typical = bool(condition.holds(np.array(stats.typical)))
            condition = replace(condition, takes_missing=takes_typical)
        splits[node] = Split(condition, yes, no)
        holds = condition.holds(values)
        rows_of |= {yes: rows[holds], no: rows[~holds]}
    tree = replace(tree, splits=splits)
    for leaf, rows in rows_of.items():
        if not len(rows):  # Its rows gained nothing by it, and have gone another way.
            tree = tree.without_leaf(leaf)
    return tree


def _round_threshold(condition: Range, values: Floats, gains: Floats, column: Column) -> Range:
    """Move a split to the roundest threshold nearby that keeps nearly all of its gain.

    `gains` has the correctly labeled weight that each row gains by being below the threshold.
    """
    is_below = values < condition.high
    if is_below.all() or not is_below.any():
        return condition
    last_below, first_above = values[is_below].max(), values[~is_below].min()
    middle = last_below / 2 + first_above / 2
    # If the values are whole numbers or whole days, "< 14" reads better than "< 13.5".
    step = DAY if isinstance(column, DateColumn) else 1
    if not (values % step).any():
        middle = step * np.ceil(middle / step)

    stakes = np.abs(gains)
    errors = stakes[is_below != (gains > 0)].sum()
    smaller_side = min(stakes[is_below].sum(), stakes[~is_below].sum())
    min_gain = gains[is_below].sum() - MAX_EXTRA_ERRORS * errors - MAX_LOST_SHARE * smaller_side
    scale = np.abs(values).max()  # Divided by this, no square overflows.
    max_shift = MAX_THRESHOLD_SHIFT * scale * np.std(values / scale)
    is_float32 = scale < np.finfo(np.float32).max and (values.astype(np.float32) == values).all()

    nearby = (x for x in _round_values(middle, column) if abs(x - middle) <= max_shift)
    for threshold in chain(nearby, [first_above]):
        if is_float32:  # A float32's 0.7 is 0.69999999, but must not count as "< 0.7".
            single = float(np.float32(threshold))
            threshold = min(threshold, single, as_printed(single))
        is_below = values < threshold
        if is_below.any() and not is_below.all() and gains[is_below].sum() >= min_gain:
            break
    return replace(condition, high=float(threshold))


def as_printed(value: float) -> float:
    """A float32's value as it is printed, 9.99 for 9.98999977. Any other stays as it is."""
    with np.errstate(over="ignore"):
        single = np.float32(value)
    return float(str(single)) if float(single) == value else value


def _shorten_subset(condition: LevelSubset, values: Floats, gains: Floats) -> LevelSubset:
    """List only the levels that gain by their side, on the side that has fewer of those.

    All other levels go the other way. A tie goes to the list that has fewer rows.
    """
    levels, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    level_gains, holds = np.bincount(inverse, gains, len(levels)), condition.holds(levels)
    # The levels that the condition must list, by whether it is negated.
    needed = {False: holds & (level_gains > 0), True: ~holds & (level_gains < 0)}
    for is_negated in sorted(needed, key=lambda side: (needed[side].sum(), counts @ needed[side])):
        codes = tuple(map(int, levels[needed[is_negated]]))
        if codes and OTHER_LEVEL not in codes:
            return replace(condition, codes=codes, is_negated=is_negated)
    return condition


def _round_values(target: float, column: Column) -> Iterator[float]:
    """Yield the values that a person might write for a target, from the roundest to the closest."""
    for pair in _enclosing_multiples(target, column):
        yield from sorted(pair, key=lambda value: abs(value - target))


def _enclosing_multiples(target: float, column: Column) -> Iterator[list[float]]:
    """For ever finer steps, yield the multiples of the step on either side of the target.

    Dates and times first try the steps of the calendar or the clock. Then come 0, and the decimal
    steps …, 10, 5, 1, 0.5, ….
    """
    if isinstance(column, DateColumn):
        local = np.datetime64(round(target + column.utc_offset(target)), "s")
        for unit in CALENDAR_UNITS:
            bounds = local.astype(f"datetime64[{unit}]") + np.array([0, 1], f"timedelta64[{unit}]")
            ends = (bounds - np.datetime64(0, "s")) / np.timedelta64(1, "s")
            # Back to UTC by the offset at that very moment, which a first guess is enough to tell.
            yield [t - column.utc_offset(t - column.utc_offset(t)) for t in ends.tolist()]
    elif isinstance(column, TimeColumn | DurationColumn):
        for step in CLOCK_STEPS:
            yield [step * math.floor(target / step), step * math.ceil(target / step)]
    yield [0.0]
    first = math.floor(math.log10(abs(target) or 1)) - 1
    for exponent in range(first, max(first - MAX_DIGITS, -301), -1):  # No step may underflow.
        for step in 10, 5:
            n = target / (step * 10.0**exponent)
            # By way of text, as 3 × 0.1 is not 0.3.
            yield [float(f"{step * whole(n)}e{exponent}") for whole in (math.floor, math.ceil)]
