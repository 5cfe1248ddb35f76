"""From the caller's columns to standardized numbers and codes of levels."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from clustering._algorithms.ihsk.ranges import RESOLUTION
from clustering._core.model import Record
from clustering._core.types import Bools, Floats, Ints
from clustering._core.views import View

# A column may have a long tail if its skewness passes this.
LONG_TAIL_SKEWNESS = 0.8
# On that side, the outer tenth must begin this many times as far from the median as on the other.
LONG_TAIL_RATIO = 1.4
# The short side ends at this quantile.
FOOT = 0.005
# A long tail is linear up to this share of the way to the median, and logarithmic beyond it.
KNEE = 0.4
# A new row counts as at most this many ranges outside those that were seen, so that one sentinel
# cannot outvote its other columns.
MARGIN = 1
# Where that is not wanted, as at most this many. Any more could overflow when squared.
REACH = 1e6


class Cells(NamedTuple):
    """Rows as a mixture reads them."""

    # (n, numbers): standardized, and NaN where unknown.
    numbers: Floats
    # (n, levels of all categories), sparse: a 1 for each known level.
    levels: sparse.csr_array


@dataclass(frozen=True, eq=False)
class Scaling(Record, tag="ihsk.scaling"):
    """How each column is read. Every field has an entry for each column, numbers first.

    A value x has the position (x − origin) / scale. A number's positions run from 0 to 1, and a
    category's are its codes.
    """

    # Among the caller's columns.
    columns: Ints
    # 0 for a number.
    n_levels: Ints
    origins: Floats
    scales: Floats
    # A long tail is drawn in by arcsinh((position − foot) / knee). Other columns have no knee: 0.
    feet: Floats
    knees: Floats
    # Of what that gives.
    means: Floats
    deviations: Floats

    @classmethod
    def unlearned(cls, columns: Ints, n_levels: Ints, origins: Floats, scales: Floats) -> "Scaling":
        """A scaling that leaves the positions as they are."""
        zeros = np.zeros(len(columns))
        return cls(columns, n_levels, origins, scales, zeros, zeros, zeros, zeros + 1)

    def learned(self, positions: Floats, *, with_tails: bool) -> "Scaling":
        """The scaling that standardizes the numbers among these positions."""
        d = self.n_numbers
        feet, knees, means, deviations = np.zeros((4, len(self.columns)))
        if with_tails:
            feet[:d], knees[:d] = long_tails(positions[:, :d])
        means[:d], deviations[:d] = moments(draw_in(positions[:, :d].copy(), feet, knees))
        return replace(self, feet=feet, knees=knees, means=means, deviations=deviations)

    @property
    def n_numbers(self) -> int:
        return int(np.count_nonzero(self.n_levels == 0))

    def only(self, index: Ints | Bools) -> "Scaling":
        """The same for some of the columns."""
        return Scaling(**{name: values[index] for name, values in vars(self).items()})

    def read(self, values: Floats) -> Cells:
        """The cells of rows that have all the caller's columns."""
        return self.cells(self._positions(values))

    def read_unbounded(self, values: Floats) -> Cells:
        """`read`, but outside the range that was seen a number goes on in a straight line."""
        positions, d = self._positions(values), self.n_numbers
        inside = positions[:, :d].clip(0, 1)
        outside = (positions[:, :d] - inside).clip(-REACH, REACH)
        low, high = self._standardized(np.array([np.zeros(d), np.ones(d)]))
        numbers = self._standardized(inside) + outside * (high - low)
        return Cells(numbers, self._levels(positions))

    def cells(self, positions: Floats) -> Cells:
        """Standardize the numbers, and spell out the categories."""
        bounded = positions[:, : self.n_numbers].clip(-MARGIN, 1 + MARGIN)
        return Cells(self._standardized(bounded), self._levels(positions))

    def _positions(self, values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return View(self.columns, self.origins, self.scales).of(values)

    def _standardized(self, positions: Floats) -> Floats:
        """Overwrites the positions."""
        numbers, d = draw_in(positions, self.feet, self.knees), self.n_numbers
        numbers -= self.means[:d]
        numbers /= self.deviations[:d]
        return numbers

    def _levels(self, positions: Floats) -> sparse.csr_array:
        """A position that is near none of a column's codes is unknown."""
        d = self.n_numbers
        codes, n_levels = np.rint(positions[:, d:]), self.n_levels[d:]
        is_known = (codes >= 0) & (codes < n_levels)
        first_level = n_levels.cumsum() - n_levels
        level = first_level + np.where(is_known, codes, 0).astype(np.intp)
        row_starts = len(n_levels) * np.arange(len(codes) + 1)
        contents = is_known.ravel().astype(float), level.ravel(), row_starts
        return sparse.csr_array(contents, shape=(len(codes), n_levels.sum()))


def draw_in(positions: Floats, feet: Floats, knees: Floats) -> Floats:
    """Draw in the long tails, in place. arcsinh is a logarithm that also takes 0 and less."""
    bent = np.flatnonzero(knees)
    positions[:, bent] = np.arcsinh((positions[:, bent] - feet[bent]) / knees[bent])
    return positions


def long_tails(positions: Floats) -> tuple[Floats, Floats]:
    """The foot and the knee of each column with a long tail on either side; 0 for the others."""
    skewness = _skewness(positions)
    feet, knees = np.zeros((2, positions.shape[1]))
    for j in np.flatnonzero(np.abs(skewness) > LONG_TAIL_SKEWNESS):
        side, column = np.sign(skewness[j]), positions[:, j]
        rising = np.sort(side * column[~np.isnan(column)])
        foot = rising[int(FOOT * len(rising))]
        beyond = rising[rising > foot]
        if len(beyond) and _is_skewed_throughout(rising):
            median = beyond[len(beyond) // 2]
            feet[j], knees[j] = side * foot, KNEE * (median - foot)
    return feet, knees


def _is_skewed_throughout(rising: Floats) -> bool:
    """Whether the bulk of the values leans as the tail does, and ends bluntly on the other side.

    Incomes and counts do. Small clusters beside a Gaussian one skew a column too, and a logarithm
    would squash them; but they leave the Gaussian's bulk symmetric, or its far side tapering.
    """
    places = len(rising) * np.array([2, 10, 20, 50, 90]) // 100
    p2, p10, p20, median, p90 = rising[places]
    slack = 4 / RESOLUTION  # Equal steps are equal only to the resolution of the positions.
    leans = p90 - median + slack >= LONG_TAIL_RATIO * (median - p10)
    is_blunt = p20 - p2 <= median - p20 + slack or p20 == median
    return bool(leans and is_blunt)


def _skewness(values: Floats) -> Floats:
    means, deviations = moments(values)
    standard, counts = _centered(values, means)
    standard /= deviations
    return np.einsum("nd,nd,nd->d", standard, standard, standard) / counts


def moments(values: Floats) -> tuple[Floats, Floats]:
    """The mean and the standard deviation of each column's known values; 1 in place of 0."""
    filled, counts = _centered(values, np.zeros(1))
    means = filled.sum(axis=0) / counts
    del filled
    offsets, _ = _centered(values, means)
    deviations = np.sqrt(np.einsum("nd,nd->d", offsets, offsets) / counts)
    return means, np.where(deviations > RESOLUTION**-2, deviations, 1)


def _centered(values: Floats, centers: Floats) -> tuple[Floats, Ints]:
    """The offsets from the centers, with 0 for a gap; and how many are known, at least 1."""
    offsets = values - centers
    is_gap = np.isnan(offsets)
    offsets[is_gap] = 0
    return offsets, np.maximum(len(values) - np.count_nonzero(is_gap, axis=0), 1)
