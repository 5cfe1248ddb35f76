"""The numbers' part of a mixture: Gaussian clusters that share one covariance."""

import numpy as np

from clustering._core.distances import accurate_distances, tiles
from clustering._core.types import Bools, Floats

# A column has a floor if more than this share of its values repeat another.
MIN_REPEATS = 0.1
# A cluster's standard deviation is at least this share of the step between its values.
MIN_STEPS = 0.5
# A column in which two rows tie with chance p has a floor of this times p².
TIE_FLOOR = 2
# No floor is above this share of the column's variance, or it could not show clusters at all.
MAX_FLOOR = 0.7
# This share of each column's variance is added in any case, as columns may repeat one another.
RIDGE = 0.002


def variance_floor(numbers: Floats) -> Floats:
    """The least variance that each standardized column may have within a cluster.

    A cluster cannot be narrower than the steps that its values were recorded in, nor can a heap
    of equal values, such as zeros, be trusted to be narrow. Without a floor, the rows that gave
    one answer to one question would make a perfect cluster.
    """
    floor = np.zeros(numbers.shape[1])
    ordered = np.sort(numbers.T, axis=1)
    n_repeats = np.count_nonzero(ordered[:, 1:] == ordered[:, :-1], axis=1)
    n_known = np.count_nonzero(~np.isnan(ordered), axis=1)
    for j in np.flatnonzero(n_repeats > MIN_REPEATS * n_known):
        steps = np.diff(ordered[j, : n_known[j]], prepend=-np.inf, append=np.inf)
        edges = np.flatnonzero(steps)  # Where each run of equal values begins, and the last ends.
        runs = np.diff(edges)
        to_nearest = np.minimum(steps[edges[:-1]], steps[edges[1:]])
        mean_square_step = runs @ to_nearest**2 / n_known[j]
        chance_of_tie = runs @ (runs - 1) / n_known[j] ** 2
        floor[j] = max(MIN_STEPS**2 * mean_square_step, TIE_FLOOR * chance_of_tie**2)
    return np.minimum(floor, MAX_FLOOR)


def raised(variances: Floats, floor: Floats) -> Floats:
    """The variances that the mixture goes by."""
    return np.maximum(variances, floor) + RIDGE


def regularized(within: Floats, floor: Floats, shrinkage: float) -> Floats:
    """The covariance, (..., d, d), with its correlations shrunk and its variances raised."""
    diagonal = np.arange(len(floor))
    covariance = (1 - shrinkage) * within
    covariance[..., diagonal, diagonal] = raised(within[..., diagonal, diagonal], floor)
    return covariance


def mahalanobis(numbers: Floats, means: Floats, precision: Floats) -> Floats:
    """Squared distances from rows to means, (n, k), each over the columns that the row has.

    precision is the inverse of the covariance: (d, d), or (d,) if that is diagonal.
    """
    is_gap = np.isnan(numbers)
    has_gaps = is_gap.any()
    filled = np.where(is_gap, 0, numbers) if has_gaps else numbers
    if precision.ndim == 1 and not has_gaps:
        return accurate_distances(numbers * np.sqrt(precision), means * np.sqrt(precision))
    if precision.ndim == 1:
        of_rows = np.square(filled) @ precision
        of_means = ~is_gap @ (np.square(means) * precision).T
        return of_rows[:, None] - 2 * filled @ (means * precision).T + of_means

    row_slopes, mean_slopes = filled @ precision, means @ precision
    distances = -2 * row_slopes @ means.T
    distances += (row_slopes * filled).sum(axis=1, keepdims=True)
    distances += (mean_slopes * means).sum(axis=1)
    if has_gaps:
        distances -= _owed_to_gaps(is_gap, row_slopes, mean_slopes, precision)
    return distances


def _owed_to_gaps(
    is_gap: Bools, row_slopes: Floats, mean_slopes: Floats, precision: Floats
) -> Floats:
    """How much of each distance is due to the zeros in the gaps.

    The distance over the known columns is the least that any values in the gaps would give. With
    the slope s = P·(row − mean), the best values take off sᵀ·P⁻¹·s, both cut down to the gaps.
    That is one small system for each row, and rows with equally many gaps are solved together.
    """
    k = len(mean_slopes)
    owed = np.zeros((len(is_gap), k))
    n_gaps = is_gap.sum(axis=1)
    for count in np.unique(n_gaps[n_gaps > 0]).tolist():
        alike = np.flatnonzero(n_gaps == count)
        for tile in tiles(len(alike), count * (count + k)):
            rows = alike[tile]
            gaps = is_gap[rows].nonzero()[1].reshape(len(rows), count)
            slopes = row_slopes[rows[:, None], gaps][..., None] - mean_slopes.T[gaps]
            systems = precision[gaps[:, :, None], gaps[:, None, :]]
            owed[rows] = np.einsum("ngk,ngk->nk", slopes, np.linalg.solve(systems, slopes))
    return owed
