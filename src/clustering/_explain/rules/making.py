"""From examples to a few tidy rules."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from clustering._explain.rules.growing import grow
from clustering._explain.rules.habits import Habits
from clustering._explain.rules.tidying import tidied
from clustering._explain.rules.tree import Examples, Pruning, Tree, labeled, prunings
from clustering._tables.schema import Kind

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
