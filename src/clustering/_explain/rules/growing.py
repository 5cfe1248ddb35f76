"""A large tree, grown by scikit-learn, whose splits are read back as conditions."""

from typing import NamedTuple

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from clustering._core.types import Floats, Ints
from clustering._explain.rules.conditions import Among, Condition, Range
from clustering._explain.rules.tree import Examples, Split, Tree, labeled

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
