"""The step in which a column was recorded: 1 for a rating, 0.01 for a price.

No cluster is narrower than that step, and the gaps between a column's values are no valleys.
"""

from typing import NamedTuple

import numpy as np

from clustering._core.types import Bools, Floats, Ints

# A value is common if this share of the rows have it.
COMMON = 0.02
# A jump under this share of the column's range is an error of floating point, like 0.1 + 0.2 − 0.3.
FLOAT_ERROR = 1e-12
# Jumps within this share of each other are equal. It allows for values that were stored as float32.
TOLERANCE = 0.01
# A column with fewer values than this is a category, whose gaps are real.
FEWEST_VALUES = 6


class Steps(NamedTuple):
    """How each column was recorded."""

    # The typical jump from a value to the next: about 0 if continuous, and 0 if constant.
    sizes: Floats
    n_values: Ints
    # Whether most jumps are of just that size, as on a scale.
    is_even: Bools

    @property
    def hidden_variances(self) -> Floats:
        """What rounding has hidden. Without it, a cut along a yes-or-no would explain all of it."""
        return self.sizes**2 / 12


def recording_steps(values: Floats) -> Steps:
    """The steps of (n, d) values, with NaN for a gap."""
    d = values.shape[1]
    steps = Steps(np.zeros(d), np.zeros(d, int), np.zeros(d, bool))
    for j, column in enumerate(values.T):
        distinct, counts = np.unique(column[~np.isnan(column)], return_counts=True)
        steps.n_values[j] = len(distinct)
        if len(distinct) > 1:
            steps.sizes[j], steps.is_even[j] = typical_jump(distinct.astype(float), counts)
    return steps


def unrounded(points: Floats, steps: Steps, fewest_values: int = FEWEST_VALUES) -> Floats:
    """The points, each moved to a random place within its step."""
    is_rounded = steps.is_even & (steps.n_values >= fewest_values)
    within_step = np.random.default_rng(0).uniform(-0.5, 0.5, points.shape)
    return points + within_step * steps.sizes * is_rounded


def typical_jump(distinct: Floats, counts: Ints) -> tuple[float, bool]:
    """The median jump between distinct, sorted values, and whether most jumps equal it.

    Jumps between common values have one vote each, so a mean that was put in for missing answers
    is outvoted. Those beside rare values have less, so a thin tail is outvoted too.
    """
    jumps = np.diff(distinct)
    rarer_side = np.minimum(counts[:-1], counts[1:])
    votes = np.minimum(rarer_side, COMMON * counts.sum()) * (jumps > FLOAT_ERROR * jumps.sum())
    order = jumps.argsort()
    votes_so_far = votes[order].cumsum()
    step = jumps[order[np.searchsorted(votes_so_far, votes_so_far[-1] / 2, side="right")]]
    is_one_step = np.abs(jumps - step) <= TOLERANCE * step
    return step, bool(is_one_step.mean() > 0.5)
