"""From examples to a few tidy rules."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.tree import DecisionTreeClassifier

from clustering._core.model import Record
from clustering._core.types import Bools, Floats, Ints
from clustering._explain.data import ahead_of_utc
from clustering._tables.schema import DAY, OTHER_LEVEL, Column, Kind

# By default there are no more rules than this for each cluster,
RULES_PER_CLUSTER = 3
# and each must be worth this share of an average cluster's rows,
WORTH_SHARE = 0.01
# and more than this many rows, as it would otherwise only retell some accident of the table.
WORTH_ROWS = 2
# The tree that is cut back has this many leaves for each cluster, so that none goes without.
LEAVES_PER_CLUSTER = 4
# A small cluster weighs at least this part of an even share, or no split would be spent on it.
LEAST_SHARE = 0.1
# The time to reorder questions grows with the square of the rules, and nobody reads more than this.
MAX_REORDERED = 50


def make_tree(examples: Examples, habits: Sequence[ColumnStats], max_rules: int | None) -> Tree:
    """Grow a tree, cut it back, and tidy its splits."""
    cluster_weights = np.bincount(examples.codes, examples.weights)
    k = int(np.count_nonzero(cluster_weights))
    least_weight = LEAST_SHARE * cluster_weights.sum() / k
    lifts = np.maximum(least_weight / cluster_weights[examples.codes], 1)
    examples = examples._replace(weights=lifts * examples.weights)

    budget = max_rules or RULES_PER_CLUSTER * k
    if k == 1 or not habits:
        return labeled(Tree({}, {0: 0}), examples)
    is_category = [each.column.kind == Kind.CATEGORY for each in habits]
    large = grow(examples, is_category, max(budget, LEAVES_PER_CLUSTER * k))
    allowed = [each for each in prunings(large, examples) if len(each.tree.leaves) <= budget]

    share = max(WORTH_SHARE / k, WORTH_ROWS / len(examples.codes))
    # With a budget of the caller's, any gain will do that is more than an error of rounding.
    price = (1e-9 if max_rules else share) * examples.weights.sum()

    def worth(pruning: Pruning) -> float:
        return pruning.right - price * len(pruning.tree.leaves)

    best = max(reversed(allowed), key=worth)
    if len(best.tree.leaves) <= MAX_REORDERED:
        for leaf in best.tree.leaves:
            best = max([best, *_reordered(best.tree, leaf, examples)], key=worth)
    return tidied(best.tree, examples, habits)


def _reordered(tree: Tree, leaf: int, examples: Examples) -> Iterator[Pruning]:
    """The tree with a leaf raised, less the one rule that this may have made needless.

    A tree is grown greedily, so it may part a cluster and then ask the same of both parts.
    """
    has_room = leaf in tree.leaves and tree.parents.get(leaf, tree.root) != tree.root
    if has_room and list(tree.leaves.values()).count(tree.leaves[leaf]) > 1:
        yield from islice(prunings(tree.raised(leaf), examples), 2)


# --- What a rule asks of a row. Each condition says whether it takes a gap, so none is left over.


@dataclass(frozen=True, eq=False)
class Range(Record, tag="range"):
    """low ≤ value < high."""

    column: int
    takes_gaps: bool
    low: float = -np.inf
    high: float = np.inf

    @property
    def has_values(self) -> bool:
        return self.low < self.high

    @property
    def has_all_values(self) -> bool:
        return (self.low, self.high) == (-np.inf, np.inf)

    def holds(self, values: Floats) -> Bools:
        # A gap fails every comparison.
        if self.takes_gaps:
            return ~((values < self.low) | (values >= self.high))
        return (values >= self.low) & (values < self.high)

    def opposite(self) -> Range:
        """The other side of a range that has no lower end."""
        return Range(self.column, not self.takes_gaps, low=self.high)

    def __and__(self, other: Range) -> Range:
        low, high = max(self.low, other.low), min(self.high, other.high)
        return Range(self.column, self.takes_gaps and other.takes_gaps, low, high)


@dataclass(frozen=True, eq=False)
class Among(Record, tag="among"):
    """The level has one of these codes; or, if negated, any other, seen before or not."""

    column: int
    takes_gaps: bool
    codes: tuple[int, ...]
    is_negated: bool = False

    @property
    def has_values(self) -> bool:
        return self.is_negated or bool(self.codes)

    @property
    def has_all_values(self) -> bool:
        return self.is_negated and not self.codes

    def holds(self, values: Floats) -> Bools:
        is_inside = np.isin(values, self.codes) != self.is_negated
        return np.where(np.isnan(values), self.takes_gaps, is_inside)

    def opposite(self) -> Among:
        return replace(self, takes_gaps=not self.takes_gaps, is_negated=not self.is_negated)

    def __and__(self, other: Among) -> Among:
        is_negated = self.is_negated and other.is_negated
        codes = np.union1d(self.codes, other.codes)
        meets_both = self.holds(codes) & other.holds(codes)
        listed = codes[meets_both != is_negated].astype(int).tolist()
        return Among(self.column, self.takes_gaps and other.takes_gaps, tuple(listed), is_negated)


Condition: TypeAlias = Range | Among


def on_the_clock(condition: Range, cut: float) -> tuple[float, float]:
    """The start and end of a range of times of day. If it spans midnight, the end is no later."""
    return max(condition.low, cut) % DAY, min(condition.high, cut + DAY) % DAY


@dataclass(frozen=True, eq=False)
class Rule(Record, tag="rule"):
    """A row that meets all the conditions, one to a column, gets the cluster at this position."""

    conditions: tuple[Condition, ...]
    cluster: int

    @classmethod
    def of(cls, path: list[Condition], cluster: int) -> Rule:
        """The rule of a path through a tree, which may ask about a column many times."""
        merged: dict[int, Any] = {}
        for condition in path:
            earlier = merged.get(condition.column)
            merged[condition.column] = condition if earlier is None else earlier & condition
        return cls(tuple(merged.values()), cluster)

    def renumbered(self, places: Mapping[int, int]) -> Rule:
        """The same rule, for a table that has each column in another place."""
        moved = (replace(each, column=places[each.column]) for each in self.conditions)
        return Rule(tuple(moved), self.cluster)


def find_rule(rules: Sequence[Rule], points: Floats) -> Ints:
    """For each row, the position of the one rule that it meets."""
    points = np.asfortranarray(points, float)  # In float32, a threshold would be rounded too.
    found = np.zeros(len(points), np.intp)
    for position, rule in enumerate(rules):
        meets = np.ones(len(points), bool)
        for condition in rule.conditions:
            meets &= condition.holds(points[:, condition.column])
        found[meets] = position
    return found


# --- A decision tree of conditions, and how it is cut back to a few leaves.


class Examples(NamedTuple):
    """Rows, and the clusters that rules should give them, as positions from 0 to k − 1."""

    points: Floats
    codes: Ints
    weights: Floats

    def take(self, rows: Ints | Bools) -> Examples:
        return Examples(self.points[rows], self.codes[rows], self.weights[rows])


class Split(NamedTuple):
    """A question, and the nodes to which its answers lead."""

    condition: Condition
    yes: int
    no: int

    def replacing(self, old: int, new: int) -> Split:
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

    def without(self, leaf: int) -> Tree:
        """The tree in which a leaf's rows go the other way. Its sibling replaces their parent."""
        parent, sibling = self.parents[leaf], self.sibling(leaf)
        splits = {node: split for node, split in self.splits.items() if node != parent}
        if parent != self.root:
            splits[self.parents[parent]] = splits[self.parents[parent]].replacing(parent, sibling)
        return Tree(splits, {node: each for node, each in self.leaves.items() if node != leaf})

    def raised(self, leaf: int) -> Tree:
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


# --- A large tree, grown by scikit-learn, whose splits are read back as conditions.


# A level with fewer rows is never named: which cluster those few are in is mostly chance.
LEAST_LEVEL_ROWS = 3


class Feature(NamedTuple):
    """A column as ranks, which is all that a tree looks at, and which float32 holds exactly."""

    column: int
    # For each row; NaN for a gap.
    ranks: Floats
    # The number, or the level's code, that has each rank. Rare levels have the code −1.
    values: Floats
    is_category: bool

    def condition(self, threshold: float, takes_gaps: bool) -> Condition:
        """What it means that the rank is at most a threshold."""
        # A split of the gaps from all values has the threshold infinity, or in some versions NaN.
        n_below = int(np.fmin(threshold + 1, len(self.values)))
        below, above = self.values[:n_below], self.values[n_below:]
        if not self.is_category:
            return Range(self.column, takes_gaps, high=above[0] if len(above) else np.inf)
        is_negated = bool((below < 0).any())
        listed = above if is_negated else below
        return Among(self.column, takes_gaps, tuple(listed.astype(int).tolist()), is_negated)


def grow(examples: Examples, is_category: list[bool], n_leaves: int) -> Tree:
    """The tree that splits whichever leaf gains most, until it has `n_leaves` or is pure."""
    features = []
    for column, has_levels in enumerate(is_category):
        features += _orders(examples, column) if has_levels else [_ranks(examples, column)]
    learner = DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=n_leaves, random_state=0)
    table = np.array([feature.ranks for feature in features], np.float32).T
    found = learner.fit(table, examples.codes, examples.weights).tree_

    splits, leaves = {}, {}
    for node, (yes, no) in enumerate(zip(found.children_left, found.children_right, strict=True)):
        if yes == no:
            leaves[node] = 0
        else:
            feature, takes_gaps = features[found.feature[node]], found.missing_go_to_left[node]
            condition = feature.condition(found.threshold[node], bool(takes_gaps))
            splits[node] = Split(condition, int(yes), int(no))
    return labeled(Tree(splits, leaves), examples)


def _ranks(examples: Examples, column: int) -> Feature:
    numbers = examples.points[:, column]
    values, ranks = np.unique(numbers, return_inverse=True)
    return Feature(
        column, np.where(np.isnan(numbers), np.nan, ranks), values[~np.isnan(values)], False
    )


def _orders(examples: Examples, column: int) -> list[Feature]:
    """A category in one order for each cluster: by the share of a level's rows that it has.

    The set of levels that best parts that cluster from the rest is then a threshold on the rank
    (Breiman et al., Classification and Regression Trees, 1984).
    """
    points, codes, weights = examples
    is_known = ~np.isnan(points[:, column])
    cells = points[is_known, column]
    _, places, counts = np.unique(cells, return_inverse=True, return_counts=True)
    cells = np.where(counts[places] < LEAST_LEVEL_ROWS, -1, cells)
    levels, places = np.unique(cells, return_inverse=True)
    tallies = np.zeros((codes.max() + 1, len(levels)))
    np.add.at(tallies, (codes[is_known], places), weights[is_known])
    orders: Ints = np.argsort(tallies / tallies.sum(axis=0), axis=1, kind="stable")
    features = []
    for order in np.unique(orders, axis=0):
        ranks = np.full(len(codes), np.nan)
        ranks[is_known] = order.argsort()[places]
        features.append(Feature(column, ranks, levels[order], True))
    return features


# --- Each split as a person would put it: a round threshold, a short list, and a side for gaps.


# Rounding a threshold may add this share to the mistakes that its split makes already,
MORE_MISTAKES = 0.1
# and also cost this share of the rows on its smaller side.
LOST_SHARE = 0.005
# It may move by this many standard deviations, which keeps it near the middle of an empty valley.
MAX_MOVE = 0.2


def tidied(tree: Tree, examples: Examples, habits: Sequence[ColumnStats]) -> Tree:
    """The tree with each split tidied, from the root down."""
    points, codes, weights = examples
    splits = dict(tree.splits)
    rows_of = {tree.root: np.arange(len(codes))}
    while waiting := rows_of.keys() & splits.keys():
        node = min(waiting)
        (condition, yes, no), rows = splits[node], rows_of.pop(node)
        values = points[rows, condition.column]
        right_if_yes = tree.label(points, rows, yes) == codes[rows]
        right_if_no = tree.label(points, rows, no) == codes[rows]
        # What each row gains by a yes, in place of a no.
        gains = weights[rows] * (right_if_yes.astype(float) - right_if_no)

        is_known = ~np.isnan(values)
        if isinstance(condition, Range):
            column = habits[condition.column].column
            condition = _rounded(condition, values[is_known], gains[is_known], column)
        else:
            condition = _shortened(condition, values[is_known], gains[is_known])
        if is_known.all():
            typical = habits[condition.column].typical
            condition = replace(condition, takes_gaps=bool(condition.holds(np.array(typical))))

        splits[node] = Split(condition, yes, no)
        holds = condition.holds(values)
        rows_of |= {yes: rows[holds], no: rows[~holds]}
    tree = replace(tree, splits=splits)
    for leaf, rows in rows_of.items():
        if not len(rows):  # Its rows gained nothing by it, and have gone another way.
            tree = tree.without(leaf)
    return labeled(tree, examples)


def _rounded(condition: Range, values: Floats, gains: Floats, column: Column) -> Range:
    """The roundest threshold near this one that does about as well."""
    is_below = values < condition.high
    if is_below.all() or not is_below.any():
        return condition
    last_below, first_above = values[is_below].max(), values[~is_below].min()
    middle = last_below / 2 + first_above / 2
    # Between 13 and 14 of something that is counted, people write "< 14".
    step = DAY if column.kind == Kind.DATE else 1
    if not (values % step).any():
        middle = step * np.ceil(middle / step)

    stakes = np.abs(gains)
    mistakes = stakes[is_below != (gains > 0)].sum()
    smaller_side = min(stakes[is_below].sum(), stakes[~is_below].sum())
    least_gain = gains[is_below].sum() - MORE_MISTAKES * mistakes - LOST_SHARE * smaller_side
    size = np.abs(values).max()  # Divided by this, no square overflows.
    max_move = MAX_MOVE * size * np.std(values / size)
    is_float32 = size < np.finfo(np.float32).max and (values.astype(np.float32) == values).all()

    for threshold in round_values(middle, column):
        if abs(threshold - middle) > max_move or not values.min() < threshold <= values.max():
            continue
        if is_float32 and threshold % 1:
            # As a float32, 0.7 is a little less than 0.7, but nobody would call it "< 0.7".
            threshold = min(threshold, float(np.float32(threshold)))
        if gains[values < threshold].sum() >= least_gain:
            return replace(condition, high=float(threshold))
    return replace(condition, high=float(first_above))


def _shortened(condition: Among, values: Floats, gains: Floats) -> Condition:
    """Name the levels of the side that needs fewer. All others go the other way."""
    levels, places = np.unique(values, return_inverse=True)
    gain_of_level, holds = np.bincount(places, gains, len(levels)), condition.holds(levels)
    needed = {
        False: levels[holds & (gain_of_level > 0)],
        True: levels[~holds & (gain_of_level < 0)],
    }
    choices = [
        replace(condition, codes=tuple(codes.astype(int).tolist()), is_negated=is_negated)
        for is_negated, codes in needed.items()
        if len(codes) and OTHER_LEVEL not in codes
    ]

    def length_and_rows(choice: Among) -> tuple[int, int]:
        return len(choice.codes), np.isin(values, choice.codes).sum()

    return min(choices, key=length_and_rows, default=condition)


# --- What a column was like in the table that rules are made from.


# The typical value is the roundest between these quantiles.
MIDDLE = 0.45, 0.5, 0.55


@dataclass(frozen=True, eq=False)
class ColumnStats(Record, tag="habits"):
    """A column's reading, and what the wording of rules and the way of gaps depend on."""

    column: Column
    has_gaps: bool
    # Whether it held nothing but 0 and 1.
    is_flag: bool
    # Near the median, or the most common level. A gap goes its way wherever no row had a gap.
    typical: float

    @classmethod
    def of(cls, values: Floats, column: Column, has_gaps: bool) -> ColumnStats:
        """From a sample of the column's floats."""
        known = values[~np.isnan(values)]
        is_flag = column.kind in (Kind.NUMBER, Kind.BOOLEAN) and np.isin(known, (0, 1)).all()
        return cls(column, has_gaps, bool(is_flag), _typical(known, column) if len(known) else 0.0)


def _typical(known: Floats, column: Column) -> float:
    if column.kind == Kind.CATEGORY:
        codes, counts = np.unique(known, return_counts=True)
        return float(codes[counts.argmax()])
    low, median, high = np.quantile(known, MIDDLE, method="lower").tolist()
    return float(next((x for x in round_values(median, column) if low <= x <= high), median))


# --- The numbers, dates and times near a threshold that a person would write in its place.


# A float has no more digits than this.
MAX_DIGITS = 17
CALENDAR_UNITS = ("Y", "M", "D", "h", "m", "s", "ms")
# In seconds, falling: days, hours, minutes and seconds as people count them.
CLOCK_STEPS = (100 * DAY, 10 * DAY, DAY, 3600, 1800, 900, 300, 60, 10, 1)


def round_values(target: float, column: Column) -> Iterator[float]:
    """Values around a target, from the roundest to the closest."""
    for pair in _pairs(target, column):
        yield from sorted(pair, key=lambda value: abs(value - target))


def _pairs(target: float, column: Column) -> Iterator[list[float]]:
    """For ever finer steps, the multiples of the step on either side of the target."""
    if column.kind == Kind.DATE:
        wall_clock = np.datetime64(round(target + ahead_of_utc(target, column)), "s")
        for unit in CALENDAR_UNITS:
            start = wall_clock.astype(f"datetime64[{unit}]")
            seconds = (start + np.arange(2) - np.datetime64(0, "s")) / np.timedelta64(1, "s")
            yield [_in_utc(each, column) for each in seconds.tolist()]
    elif column.kind in (Kind.TIME, Kind.DURATION):
        for step in CLOCK_STEPS:
            yield [step * math.floor(target / step), step * math.ceil(target / step)]
    yield [0.0]
    first = math.floor(math.log10(abs(target) or 1))
    for exponent in range(first, max(first - MAX_DIGITS, -300), -1):
        for step in 10, 5:
            steps = target / (step * 10.0 ** (exponent - 1))
            # By way of text, as 3 × 0.1 is not 0.3.
            yield [
                float(f"{step * whole(steps)}e{exponent - 1}") for whole in (math.floor, math.ceil)
            ]


def _in_utc(wall_clock: float, column: Column) -> float:
    """The offset is that of the moment itself, which a first guess is near enough to tell."""
    guess = wall_clock - ahead_of_utc(wall_clock, column)
    return wall_clock - ahead_of_utc(guess, column)
