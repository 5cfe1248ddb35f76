"""Relevance for hard labels on complete numbers: its floor, and what chance gives."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from clustering._core.types import Floats


def chance_share(n: int, k: int, d: int) -> float:
    """The relevance that the best of d irrelevant columns passes only one time in twenty."""
    return float(stats.beta.isf(0.05 / d, (k - 1) / 2, max(n - k, 1) / 2))


def step_sizes(points: Floats) -> Floats:
    """The step that each column of min-max points was recorded in: its smallest jump.

    With three values it is the largest, as the third is often a mean put in for a missing one.
    """
    jumps = np.diff(np.sort(points, axis=0), axis=0)
    is_jump = jumps > 0  # Not so beside NaN, which sorts last.
    least = jumps.min(axis=0, where=is_jump, initial=1)
    greatest = jumps.max(axis=0, where=is_jump, initial=0)
    has_three_values = is_jump.sum(axis=0) == 2
    return np.where(has_three_values, greatest, least)


class Standardized(NamedTuple):
    """Points with a mean of 0 and a variance of 1, counting what rounding has hidden.

    A column recorded in steps of s has lost a variance of s²/12. Without that floor, a binary
    column would make clusters of no variance at all, which nothing else could compete with.
    """

    points: Floats
    # The share of each column's variance that is its floor.
    floor: Floats

    @classmethod
    def of(cls, points: Floats, steps: Floats) -> "Standardized":
        """Standardize min-max points."""
        floor = steps**2 / 12
        variance = points.var(axis=0) + floor
        return cls((points - points.mean(axis=0)) / np.sqrt(variance), floor / variance)
