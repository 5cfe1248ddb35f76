"""From the caller's columns to standardized numbers and codes of levels."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from clustering._core.model import Record
from clustering._core.types import Bools, Floats, Ints
from clustering._core.views import View

# A tail is long if the column's skewness passes the first of these, and the outer tenth begins
# the second times as far from the median on that side as on the other. A small, far cluster
# has the skewness alone.
LONG_TAIL_SKEWNESS = 2.0
LONG_TAIL_RATIO = 2.0
# A long tail is linear up to this share of the median, and logarithmic beyond it.
KNEE = 0.4
# The short end of a column is taken at this quantile.
END = 0.005
# A new row may lie this many ranges away. Any more could overflow when squared.
REACH = 1e6


class Cells(NamedTuple):
    """Rows as a mixture reads them."""

    # (n, numbers): standardized, and NaN where unknown.
    numbers: Floats
    # (n, levels of all categories), sparse: a 1 for each known level.
    levels: sparse.csr_array

    def rows(self, index: Ints | slice) -> "Cells":
        """Some of the rows."""
        return Cells(self.numbers[index], self.levels[index])


@dataclass(frozen=True, eq=False)
class Scaling(Record, tag="ihsk.scaling"):
    """How each column is read. Every field has an entry for each column, numbers first.

    A value x has the position (x − origin) / scale. A number's positions have a range of 1, and a
    category's are its codes.
    """

    # Among the caller's columns.
    columns: Ints
    # 0 for a number.
    n_levels: Ints
    origins: Floats
    scales: Floats
    # The positions at the fences.
    lowest: Floats
    highest: Floats
    # A long tail is drawn in by arcsinh((position − foot) / knee). Other columns have no knee: 0.
    feet: Floats
    knees: Floats
    # Of what that gives.
    means: Floats
    deviations: Floats

    @property
    def n_numbers(self) -> int:
        return int(np.count_nonzero(self.n_levels == 0))

    def only(self, index: Ints | Bools) -> "Scaling":
        """The same for some of the columns, in the same order."""
        return Scaling(**{name: values[index] for name, values in vars(self).items()})

    def positions(self, values: Floats) -> Floats:
        """The positions of rows that have all the caller's columns."""
        with np.errstate(over="ignore"):
            return View(self.columns, self.origins, self.scales).of(values)

    def cells(self, positions: Floats, *, fenced: bool = True) -> Cells:
        """Standardize the numbers, and spell out the categories."""
        d = self.n_numbers
        low, high = (self.lowest[:d], self.highest[:d]) if fenced else (-REACH, REACH)
        numbers = draw_in(np.clip(positions[:, :d], low, high), self.feet[:d], self.knees[:d])
        numbers -= self.means[:d]
        numbers /= self.deviations[:d]
        codes = np.rint(np.clip(positions[:, d:], self.lowest[d:], self.highest[d:]))
        return Cells(numbers, _indicators(codes, self.n_levels[d:]))


def _indicators(codes: Floats, n_levels: Ints) -> sparse.csr_array:
    n, d = codes.shape
    is_known = codes >= 0
    first_level = n_levels.cumsum() - n_levels
    level = first_level + np.where(is_known, codes, 0).astype(np.intp)
    contents = is_known.ravel().astype(float), level.ravel(), d * np.arange(n + 1)
    return sparse.csr_array(contents, shape=(n, n_levels.sum()))


def draw_in(positions: Floats, feet: Floats, knees: Floats) -> Floats:
    """Draw in the long tails, in place. arcsinh is a logarithm that also takes 0 and less."""
    bent = np.flatnonzero(knees)
    positions[:, bent] = np.arcsinh((positions[:, bent] - feet[bent]) / knees[bent])
    return positions


def long_tails(positions: Floats) -> tuple[Floats, Floats]:
    """The foot and the knee of each column with a long tail on either side; 0 for the others."""
    means, deviations = moments(positions)
    standard = (positions - means) / deviations
    skewness, _ = moments(standard * standard * standard)
    feet, knees = np.zeros((2, positions.shape[1]))
    for j in np.flatnonzero(np.abs(skewness) > LONG_TAIL_SKEWNESS):
        side = np.sign(skewness[j])
        rising = np.sort(side * positions[~np.isnan(positions[:, j]), j])
        places = (len(rising) * np.array([END, 0.1, 0.5, 0.9])).astype(int)
        foot, low, median, high = rising[places]
        beyond = rising[rising > foot]
        if high - median >= LONG_TAIL_RATIO * (median - low) and len(beyond):
            feet[j], knees[j] = side * foot, KNEE * (beyond[len(beyond) // 2] - foot)
    return feet, knees


def moments(values: Floats) -> tuple[Floats, Floats]:
    """The mean and the standard deviation of each column's known values; 1 in place of 0."""
    is_known = ~np.isnan(values)
    counts = np.maximum(is_known.sum(axis=0), 1)
    means = np.sum(values, axis=0, where=is_known) / counts
    variances = np.sum(np.square(values - means), axis=0, where=is_known) / counts
    return means, np.where(variances > 0, np.sqrt(variances), 1)


def recording_variance(numbers: Floats) -> Floats:
    """For each column, the mean square of the step from a value to the nearest other value.

    A cluster cannot be narrower than the steps that it was recorded in. Without that floor,
    the rows that gave one answer to one question would make a perfect cluster.
    """
    variances = np.zeros(numbers.shape[1])
    for j, column in enumerate(np.sort(numbers.T, axis=1)):
        steps = np.diff(column[~np.isnan(column)], prepend=-np.inf, append=np.inf)
        edges = np.flatnonzero(steps)  # Where each run of equal values begins, and the last ends.
        if len(edges) > 2:
            nearest = np.minimum(steps[edges[:-1]], steps[edges[1:]])
            variances[j] = np.diff(edges) @ nearest**2 / edges[-1]
    return variances
