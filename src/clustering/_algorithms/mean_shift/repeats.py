"""What repeated values mean: rows that were rounded, rows that were copied, or weights.

A test of significance must know how many independent observations it has, and must not take the
gaps that rounding leaves for valleys.
"""

import numpy as np

from clustering._core.types import Floats
from clustering._stats.steps import recording_steps, unrounded

# Distinct rows fill a lattice if they take up at least this share of its points.
FILLED = 0.05
# A point with more than this share of the weight is no accident: it is several observations.
MOST_FOR_ONE = 0.01


def as_observations(points: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """Distinct points, their weights in units of one observation, and those weights' variances."""
    steps = recording_steps(points)
    is_even = steps.is_even | (steps.n_values == 1)
    is_lattice = is_even.all() and np.log(steps.n_values).sum() <= np.log(len(points) / FILLED)
    if not is_lattice:
        # Undo the rounding, or a rounded column beside an exact one would make stripes.
        points = unrounded(points, steps)
    return points, *as_counts(weights, is_lattice=is_lattice)


def as_counts(weights: Floats, *, is_lattice: bool) -> tuple[Floats, Floats]:
    """The weights in units of one observation, and their variances.

    On a lattice, whole numbers count separate observations that were rounded alike. Any other
    point is one observation, which came or not as a whole, with all of its copies or its weight.
    So one large town among villages is no sure sign of a peak.
    """
    multiples = weights / weights.min()
    are_whole = (weights % 1 == 0).all() or np.allclose(
        multiples, multiples.round(), rtol=0, atol=1e-9
    )
    if is_lattice and are_whole:
        return multiples, multiples
    heaviest = max(MOST_FOR_ONE * weights.sum(), np.median(weights))
    observation_sizes = np.minimum(weights, heaviest)
    unit = observation_sizes.mean()
    counts = weights / unit
    return counts, counts * (observation_sizes / unit)
