"""How well rules do on rows that had no part in making them."""

from collections.abc import Callable

import numpy as np

from clustering._core.duplicates import group_duplicates
from clustering._core.types import Ints
from clustering._explain.rules.tree import Examples, Tree

# On this many rows, the standard error of a fidelity of 0.95 is 0.005.
ENOUGH_ROWS = 2_000
# A table of this many rows can spare a fifth of them.
PLENTY_OF_ROWS = 9_000
N_FOLDS = 10


def made_and_tried(examples: Examples, make: Callable[[Examples], Tree]) -> tuple[Tree, float]:
    """A tree, and the share of held-out rows that get their cluster from it.

    The tree of a short table is made from all its rows. Its fidelity is that of trees which are
    made in the same way without a tenth of them, in turn.
    """
    records = _records(examples)
    folds = _folds(records, examples.codes)
    if records.max() >= PLENTY_OF_ROWS:
        is_held_out = folds >= N_FOLDS * 4 / 5
        tree, held_out = make(examples.take(~is_held_out)), examples.take(is_held_out)
        return tree, float(np.average(tree.is_right(held_out), weights=held_out.weights))

    tree = make(examples)
    is_right, is_tried = tree.is_right(examples), np.zeros(len(folds), bool)
    for fold in np.unique(folds):
        is_held_out = folds == fold
        if is_held_out.all():  # With one row in each cluster, there is nothing to learn from.
            is_right &= len(tree.leaves) == 1
        else:
            other_tree = make(examples.take(~is_held_out))
            is_right[is_held_out] = other_tree.is_right(examples.take(is_held_out))
        is_tried |= is_held_out
        if len(np.unique(records[is_tried])) >= ENOUGH_ROWS:
            break
    return tree, float(np.average(is_right[is_tried], weights=examples.weights[is_tried]))


def _folds(records: Ints, codes: Ints) -> Ints:
    """Deal each cluster's records out to the folds. A tiny cluster does not reach the last ones."""
    code_of_record = np.empty(records.max() + 1, np.intp)
    code_of_record[records] = codes
    folds = np.empty_like(code_of_record)
    rng = np.random.default_rng(0)
    for code in np.unique(codes):
        is_own = code_of_record == code
        folds[is_own] = rng.permutation(is_own.sum()) % N_FOLDS
    return folds[records]


def _records(examples: Examples) -> Ints:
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
