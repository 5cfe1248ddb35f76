"""From examples to a few tidy rules."""

from collections.abc import Sequence

import numpy as np

from clustering._explain.rules.growing import grow
from clustering._explain.rules.habits import Habits
from clustering._explain.rules.tidying import tidied
from clustering._explain.rules.tree import Examples, Tree, labeled, prunings
from clustering._tables.schema import Kind

# By default there are no more rules than this for each cluster,
RULES_PER_CLUSTER = 3
# and then as few as label within this share of the rows as well.
NEARLY = 0.01
# The tree that is cut back has this many leaves for each cluster, so that none goes without.
LEAVES_PER_CLUSTER = 4
# A small cluster weighs at least this part of an even share, or no split would be spent on it.
LEAST_SHARE = 0.1


def make_tree(examples: Examples, habits: Sequence[Habits], max_rules: int | None) -> Tree:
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
    allowed = [
        (tree, right) for tree, right in prunings(large, examples) if len(tree.leaves) <= budget
    ]
    slack = (1e-9 if max_rules else NEARLY) * examples.weights.sum()
    enough = max(right for _, right in allowed) - slack
    smallest = [tree for tree, right in allowed if right >= enough][-1]
    return tidied(smallest, examples, habits)
