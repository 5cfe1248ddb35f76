"""Columns of few values. The gaps between those are no valleys, or each would cut every cluster."""

import numpy as np
from scipy.spatial import cKDTree
from scipy.special import chdtrc

from clustering._core.types import Bools, Floats, Ints
from clustering._stats.steps import FEWEST_VALUES, Steps, recording_steps, unrounded

# Evenly spaced values are a measurement, and no category, if they are more than this.
MOST_LEVELS = 10
# A category is compared with this many bins of another column.
N_BINS = 8
# The share of chance categories that are taken to go with some other column.
FALSE_ALARMS = 0.001
# In a wider table no one pair of columns need show the clusters that all of them show together.
MOST_COLUMNS = 100
# A table of no more distinct rows than this is taken as it stands.
FEW_POINTS = 50
# So many points tell whether a table is a grid.
N_PROBES = 100


def telling_columns(points: Floats, weights: Floats) -> Ints:
    """All columns but the categories that go with no other column, unless none would be left."""
    if points.shape[1] > MOST_COLUMNS:
        return np.arange(points.shape[1])
    is_category = _are_categories(recording_steps(points), len(points))
    is_chance = is_category.copy()
    if is_category.any():
        bins = np.column_stack([_binned(column) for column in points.T])
        counts = weights / weights.mean()  # Copies of a row are no new evidence.
        for category in np.flatnonzero(is_category):
            others = np.delete(bins, category, axis=1)
            is_chance[category] = not _goes_with_any(bins[:, category], others, counts)
    return np.flatnonzero(~is_chance | is_chance.all())


def spread_over_steps(points: Floats, weights: Floats, most_rows: int) -> tuple[Floats, Floats]:
    """Undo the rounding of distinct points: move each to a random place within its step.

    On a grid, equal rows are separate observations that were rounded alike, so each gets a place
    of its own, up to about `most_rows` in all. A grid without repeats is a picture, and is exact.
    """
    steps = recording_steps(points)
    if _is_grid(points, steps):
        if np.ptp(weights) == 0:
            return points, weights
        copies = np.ceil(weights * min(most_rows / weights.sum(), 1)).astype(np.intp)
        points, weights = points.repeat(copies, axis=0), (weights / copies).repeat(copies)
    elif len(points) <= FEW_POINTS:
        return points, weights
    return unrounded(points, steps, fewest_values=2), weights


def _are_categories(steps: Steps, n_points: int) -> Bools:
    is_measured = steps.is_even & (steps.n_values > MOST_LEVELS)
    has_many_rows_each = steps.n_values <= np.sqrt(n_points) / 2
    return (steps.n_values > 1) & has_many_rows_each & ~is_measured


def _binned(column: Floats) -> Ints:
    """Numbers from 0 up: for the values if they are few, or else for bins of equally many."""
    values, codes = np.unique(column, return_inverse=True)
    return codes * min(N_BINS, len(values)) // len(values)


def _goes_with_any(category: Ints, others: Ints, counts: Floats) -> bool:
    """Pearson's χ² test against each other column."""
    for other in others.T:
        shape = category.max() + 1, other.max() + 1
        seen = np.bincount(category * shape[1] + other, counts, np.prod(shape)).reshape(shape)
        if shape == (2, 2) and not seen[1, 1]:
            continue  # Two flags that are never on together are dummies of one category.
        expected = np.outer(seen.sum(axis=1), seen.sum(axis=0)) / seen.sum()
        statistic = np.sum((seen - expected) ** 2 / np.maximum(expected, 1))
        freedom = max((shape[0] - 1) * (shape[1] - 1), 1)
        if chdtrc(freedom, statistic) < FALSE_ALARMS / others.shape[1]:
            return True
    return False


def _is_grid(points: Floats, steps: Steps) -> bool:
    """Whether all columns are rounded, and most points are one step from another in one column."""
    varies = steps.n_values > 1
    if len(points) < FEWEST_VALUES or not steps.is_even[varies].all():
        return False
    in_steps = points[:, varies] / steps.sizes[varies]
    probes = in_steps[:: 1 + len(points) // N_PROBES]
    to_nearest, _ = cKDTree(in_steps).query(probes, [2], p=1)
    return bool(np.median(to_nearest) < 1.5)
