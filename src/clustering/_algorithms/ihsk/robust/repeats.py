"""Equal rows: copies of one observation, or a natural coincidence.

Copies count for means and shares, but only once as evidence, or noise that was pasted in five
times would be five times as convincing. Among a few categories, equal rows are to be expected, and
all count.
"""

from typing import NamedTuple

import numpy as np

from clustering._core.duplicates import group_duplicates
from clustering._core.types import Bools, Floats, Ints
from clustering._stats.steps import recording_steps

# Equal rows are copies if independent numbers would give a row a twin with less than this chance.
TWIN_CHANCE = 0.1
# A table is a few points if each of its continuous rows is there at least this many times.
MANY_COPIES = 10


class Observations(NamedTuple):
    """The rows that count as evidence, by position, and the weight of each with its copies."""

    rows: Ints
    weights: Floats
    are_few_points: bool = False


def observations(values: Floats, weights: Floats, is_number: Bools) -> Observations:
    """Merge the rows that are copies."""
    if not is_number.any():
        return Observations(np.arange(len(values)), weights)
    distinct, groups = group_duplicates(np.where(np.isnan(values), np.inf, values))
    if len(distinct) < len(values):
        steps = recording_steps(values[distinct][:, is_number])
        is_continuous = bool((~steps.is_even & (steps.n_values > len(distinct) / 2)).any())
        log_twins = np.log(len(values)) - np.log(steps.n_values.clip(1)).sum()
        if is_continuous or log_twins < np.log(TWIN_CHANCE):
            are_few = is_continuous and bool(np.bincount(groups).min() >= MANY_COPIES)
            return Observations(distinct, np.bincount(groups, weights).astype(float), are_few)
    return Observations(np.arange(len(values)), weights)
