"""From examples to a few tidy rules, and how well such rules do on rows that they never saw."""

from collections.abc import Sequence

import numpy as np

from clustering._core.duplicates import group_duplicates
from clustering._core.types import Ints
from clustering._explain.rules.growing import grow
from clustering._explain.rules.tidying import tidied
from clustering._explain.rules.tree import Examples, Tree, labeled, prunings
from clustering._tables.schema import Column, Kind

# By default there are no more rules than this for each cluster,
RULES_PER_CLUSTER = 3
# and then as few as label within this share of the rows as well.
NEARLY = 0.01
# The tree that is cut back has this many leaves for each cluster, so that none goes without.
LEAVES_PER_CLUSTER = 4
# A small cluster weighs at least this part of an even share, or no split would be spent on it.
LEAST_SHARE = 0.1

# Rules are made from nine tenths of the rows and tried on the rest, in turn, until this many rows
# have been tried. The standard error of a fidelity of 0.95 is then 0.005.
N_FOLDS = 10
ENOUGH_ROWS = 2_000


def make_tree(examples: Examples, columns: Sequence[Column], max_rules: int | None) -> Tree:
    """Grow a tree, cut it back, and tidy its splits."""
    cluster_weights = np.bincount(examples.codes, examples.weights)
    k = int(np.count_nonzero(cluster_weights))
    least_weight = LEAST_SHARE * cluster_weights.sum() / k
    lifts = np.maximum(least_weight / cluster_weights[examples.codes], 1)
    examples = examples._replace(weights=lifts * examples.weights)

    budget = max_rules or RULES_PER_CLUSTER * k
    if k == 1 or not columns:
        return labeled(Tree({}, {0: 0}), examples)
    is_category = [column.kind == Kind.CATEGORY for column in columns]
    large = grow(examples, is_category, max(budget, LEAVES_PER_CLUSTER * k))
    allowed = [
        (tree, right) for tree, right in prunings(large, examples) if len(tree.leaves) <= budget
    ]
    slack = (1e-9 if max_rules else NEARLY) * examples.weights.sum()
    enough = max(right for _, right in allowed) - slack
    smallest = [tree for tree, right in allowed if right >= enough][-1]
    return tidied(smallest, examples, columns)


def cross_validate(examples: Examples, columns: Sequence[Column], max_rules: int | None) -> float:
    """The share of held-out rows that get their cluster, when `make_tree` has only the others."""
    groups = _groups_of_copies(examples)
    folds = np.random.default_rng(0).permutation(groups.max() + 1)[groups] % N_FOLDS
    if not folds.any():
        return float(make_tree(examples, columns, max_rules).is_right(examples).mean())
    outcomes, weights = [], []
    for fold in np.unique(folds):
        held_out = examples.take(folds == fold)
        tree = make_tree(examples.take(folds != fold), columns, max_rules)
        outcomes += tree.is_right(held_out).tolist()
        weights += held_out.weights.tolist()
        if len(np.unique(groups[folds <= fold])) >= ENOUGH_ROWS:
            break
    return float(np.average(outcomes, weights=weights))


def _groups_of_copies(examples: Examples) -> Ints:
    """A number for each row, shared by copies of one record: those must be held out together.

    Equal rows are no copies if their cluster could well have drawn such a row twice, as in a table
    of a few categories. New rows will then often equal old ones too.
    """
    points, codes, _ = examples
    points = np.column_stack([np.nan_to_num(points, nan=np.inf), codes])  # NaN equals nothing.
    first, groups = group_duplicates(points)
    if len(first) == len(codes):
        return groups
    sizes = np.bincount(codes)
    expected = sizes[codes].astype(float)
    for values in points.T:
        cells = np.unique(values, return_inverse=True)[1] * len(sizes) + codes
        expected *= np.bincount(cells)[cells] / sizes[codes]
    is_copy = expected < 1
    return np.unique(np.where(is_copy, groups, -1 - np.arange(len(codes))), return_inverse=True)[1]
