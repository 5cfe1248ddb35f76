"""A cross-section of two groups: their rows, counted along a line through the pass between them.

Counting along one line pools many rows, so it shows a valley that is too shallow, or in too many
columns, for the density at any one point to show.
"""

from dataclasses import dataclass

import numpy as np

from clustering._core.distances import squared_norms
from clustering._core.types import Floats, Ints

# The means of the two sides are at the positions 0 and 1, and the bins reach as far again.
START, END, N_BINS = -1, 2, 48
BIN_CENTERS = START + (END - START) * (np.arange(N_BINS) + 0.5) / N_BINS
# A row counts less the farther it is from the line. These are the σ of a narrow and of a wide
# tube around the line, in units of the spread of the rows at the pass.
TUBES = np.array([2.0, 8.0])
# The rows at the pass are the nearest quarter of each side's window, within these bounds.
# More would reach around the bend of a ridge, and take the bend for its breadth.
FEWEST_AT_PASS, MOST_AT_PASS = 4, 48
# Few rows in many columns can be parted by chance, so their covariance is drawn toward a ball.
SHRINKAGE = 2


@dataclass(frozen=True)
class Section:
    """The landmarks of two groups, as seen from one line."""

    # Each landmark's position along the line.
    positions: Floats
    # (tubes, landmarks): how much each counts, from 0 to 1.
    pulls: Floats
    # The distance between the positions 0 and 1.
    length: float
    # The spread of the rows at the pass across the line, over that of each side along it.
    breadth: float

    def counts(self, weights: Floats, variances: Floats) -> tuple[Floats, Floats]:
        """The (tubes, bins) count of rows, and its variance."""
        bins = (self.positions - START) * (N_BINS / (END - START))
        bins = np.clip(bins + 1, 0, N_BINS + 1).astype(np.intp)  # The outer two catch the rest.
        terms = *(weights * self.pulls), *(variances * self.pulls**2)
        sums = np.array([np.bincount(bins, term, N_BINS + 2)[1:-1] for term in terms], float)
        return sums[: len(TUBES)], sums[len(TUBES) :]


def cross_section(points: Floats, weights: Floats, n_first: int, window: int) -> Section | None:
    """The section along the line that best parts the `window` nearest points of each side.

    The first `n_first` points are one side. Each side is in order of distance from the pass.
    There is no section if the two windows have one mean.
    """
    first = slice(0, min(window, n_first))
    second = slice(n_first, min(n_first + window, len(points)))
    first_mean = weights[first] @ points[first] / weights[first].sum()
    second_mean = weights[second] @ points[second] / weights[second].sum()
    residuals = np.concatenate([points[first] - first_mean, points[second] - second_mean])
    apart = second_mean - first_mean
    if not apart @ apart:
        return None
    direction = _parting_direction(apart, residuals)
    length = apart @ direction

    offsets = points - first_mean
    along = offsets @ direction
    across = offsets - along[:, None] * direction
    at_pass = np.concatenate([_nearest_quarter(first), _nearest_quarter(second)])
    off_line = squared_norms(across - across[at_pass].mean(axis=0))
    spread = off_line[at_pass].mean() + 1e-9 * length**2  # In one column, all are on the line.
    pulls = np.exp(np.outer(-0.5 / TUBES**2, off_line / spread))
    spread_along = np.mean((residuals @ direction) ** 2) + 1e-3 * length**2
    return Section(along / length, pulls, length, np.sqrt(spread / spread_along))


def _parting_direction(apart: Floats, residuals: Floats) -> Floats:
    """Fisher's discriminant, as a unit vector: it finds the way between two slanted bands."""
    scatter = residuals.T @ residuals
    total = scatter.trace()
    ball = np.eye(len(apart)) * (SHRINKAGE / len(residuals))
    direction = np.linalg.solve(scatter / total + ball, apart) if total else apart
    return direction / np.sqrt(direction @ direction)


def _nearest_quarter(side: slice) -> Ints:
    size = side.stop - side.start
    quarter = min(max(size // 4, FEWEST_AT_PASS), MOST_AT_PASS)
    return side.start + np.arange(min(quarter, size))
