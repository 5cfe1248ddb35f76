"""The scales that IHSK works in, none of which depends on a column's unit."""

from typing import NamedTuple

import numpy as np

from clustering._core.statistics import Box
from clustering._core.types import Floats, Ints
from clustering._core.views import View

# The search sees this many steps in a column's range. Its choices turn on comparisons, so the
# rounding errors of a change of unit would otherwise send it down another path.
RESOLUTION = 2**20
# A range under this share of the values' size is a few hundred of float64's last digits.
ROUNDING = 2.0**-44
# The bulk of a column leaves out one in this many rows at each end.
ROWS_PER_OUTLIER = 200


def varying_columns(box: Box) -> Ints:
    """The columns that vary by more than rounding."""
    return np.flatnonzero(box.high - box.low > ROUNDING * np.maximum(box.high, -box.low))


def fences(box: Box, sample: Floats) -> Floats:
    """For each column, the least and the greatest value that is not a gross outlier, or ±∞.

    One sentinel would otherwise set a column's range, and flatten all else in it. A fence stands
    as far from the bulk of the values as that is wide.
    """
    trimmed = (len(sample) >= 20) + len(sample) // ROWS_PER_OUTLIER
    low, high = np.sort(sample, axis=0)[[trimmed, -1 - trimmed]].astype(np.float64)
    width = np.where(high > low, high - low, np.inf)
    below, above = box.low < low - width, box.high > high + width
    return np.where([below, above], [low - width, high + width], [[-np.inf], [np.inf]])


def min_max(box: Box, columns: Ints, limits: Floats | None) -> View:
    """These columns, held within any `fences`, with a range of 1 about 0."""
    ends = np.array([box.low[columns], box.high[columns]])
    limits = None if limits is None or np.isinf(limits[:, columns]).all() else limits[:, columns]
    low, high = View(limits=limits).of(ends)
    return View(columns, low / 2 + high / 2, high - low, limits=limits)


def canonical(points: Floats) -> Floats:
    """Min-max points, rounded, and with each column's first value other than 0 made positive."""
    rounded = np.rint(points * RESOLUTION)
    first = rounded[(rounded != 0).argmax(axis=0), np.arange(points.shape[1])]
    return rounded * (np.where(first < 0, -1, 1) / RESOLUTION)


def step_sizes(points: Floats) -> Floats:
    """The step that each column of min-max points was recorded in: its smallest gap.

    With three values it is the largest, as the third is often a mean put in for a missing one.
    """
    gaps = np.diff(np.sort(points, axis=0), axis=0)
    has_three = np.count_nonzero(gaps, axis=0) == 2
    return np.where(has_three, gaps.max(axis=0, initial=0), gaps.min(0, where=gaps > 0, initial=1))


class Standardized(NamedTuple):
    """Points with a mean of 0 and a variance of 1, counting what rounding has hidden.

    A column recorded in steps of s has lost a variance of s²/12. Without that floor, a binary
    column would make clusters of no variance at all, which nothing else could compete with.
    """

    points: Floats
    # The share of each column's variance that is its floor.
    floor: Floats
    # The column weights that turn distances here back into min-max distances.
    weights: Floats

    @classmethod
    def of(cls, points: Floats, steps: Floats) -> "Standardized":
        """Standardize min-max points."""
        floor = steps**2 / 12
        variance = points.var(axis=0) + floor
        return cls((points - points.mean(axis=0)) / np.sqrt(variance), floor / variance, variance)

    def only(self, columns: Ints) -> "Standardized":
        """The same for some of the columns."""
        return Standardized._make(part.take(columns, axis=-1) for part in self)
