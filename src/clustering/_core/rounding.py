"""Columns that were recorded in steps. The gaps between their values are no valleys."""

import numpy as np

from clustering._core.types import Floats

# A column with fewer evenly spaced values than this is a category, whose gaps are real.
FEWEST_STEPS = 6


def recording_steps(points: Floats) -> tuple[Floats, Floats]:
    """Each column's step, or 0 if most of its values are not one apart; and their number."""
    steps, n_values = np.array([_step_and_count(column) for column in points.T]).T
    return steps, n_values


def unrounded(points: Floats, steps: Floats, n_values: Floats) -> Floats:
    """The points, each moved to a random place within its step."""
    within_step = np.random.default_rng(0).uniform(-0.5, 0.5, points.shape)
    return points + within_step * steps * (n_values >= FEWEST_STEPS)


def _step_and_count(column: Floats) -> tuple[float, int]:
    gaps = np.diff(np.unique(column))
    if not len(gaps):
        return 0.0, 1
    step = gaps.min()
    is_even = np.count_nonzero(gaps < 1.01 * step) > len(gaps) / 2
    return step * is_even, len(gaps) + 1
