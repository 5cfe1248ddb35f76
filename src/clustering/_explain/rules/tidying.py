"""Each split as a person would put it: a round threshold, a short list, and a side for gaps."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from clustering._core.types import Floats
from clustering._explain.rules.conditions import Among, Condition, Range
from clustering._explain.rules.habits import Habits
from clustering._explain.rules.round_values import round_values
from clustering._explain.rules.tree import Examples, Split, Tree, labeled
from clustering._tables.schema import DAY, OTHER_LEVEL, Column, Kind

# Rounding a threshold may add this share to the mistakes that its split makes already,
MORE_MISTAKES = 0.1
# and also cost this share of the rows on its smaller side.
LOST_SHARE = 0.005
# It may move by this many standard deviations, which keeps it near the middle of an empty valley.
MAX_MOVE = 0.2


def tidied(tree: Tree, examples: Examples, habits: Sequence[Habits]) -> Tree:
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
