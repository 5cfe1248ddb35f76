"""Whether one column's values have more than one peak."""

import numpy as np
from scipy import special

from clustering._core.types import Floats, Ints
from clustering._stats.steps import typical_jump
from clustering._stats.valleys import valley_evidence

# Enough bins to show the valleys between twenty peaks.
N_BINS = 48
# The counts are smoothed over each of these numbers of bins, to find valleys of any width.
WIDTHS = (0.5, 1.5, 4)
# The bins leave out one in this many distinct values at each end, and one more.
VALUES_PER_OUTLIER = 400
# The many overlapping windows find false valleys in a uniform column, the hardest case, as often as
# one separate try for so many rows would, up to so many tries. That is from simulation.
ROWS_PER_TRY, MAX_TRIES = 10, 60
# Counts that are over twice as rough as chance makes them have heaps. This many times the excess
# is added to their variance. With less, a list of a few popular prices has peaks.
HEAP_DOUBT = 4
# A scale of fewer steps than this, such as months or marks from 0 to 10, is too coarse to judge.
MIN_STEPS = 12
# Two peaks of two values each, and an outlier at each end.
MIN_VALUES = 6


def valley_chance(columns: Floats) -> Floats:
    """For each column, the chance that a single peak would show so deep a valley.

    columns is (d, n), with NaN for a gap.
    """
    counts, variances = np.zeros((2, len(columns), N_BINS))
    for j, column in enumerate(columns):
        values, repeats = np.unique(column[~np.isnan(column)], return_counts=True)
        if len(values) < MIN_VALUES:
            continue
        step, _ = typical_jump(values, repeats)
        if values[-1] - values[0] > (MIN_STEPS - 0.5) * step:
            counts[j], variances[j] = _histogram(values, repeats, step)
    evidence = np.max([valley_evidence(counts, variances, width) for width in WIDTHS], axis=(0, 2))
    n_tries = np.clip(counts.sum(axis=1) / ROWS_PER_TRY, 2, MAX_TRIES)
    return np.minimum(n_tries * special.ndtr(-evidence), 1)


def _histogram(values: Floats, repeats: Ints, step: float) -> tuple[Floats, Floats]:
    """The count of rows in each bin, and its variance.

    A heap of zeros or of round numbers is no peak. So counts are the less sure, the rougher they
    are from one value to the next.
    """
    roughness = np.zeros(len(values))
    # a − 2b + c has 6 times the variance of a count.
    roughness[1:-1] = (repeats[:-2] - 2 * repeats[1:-1] + repeats[2:]) ** 2 / 6
    n_outliers = 1 + len(values) // VALUES_PER_OUTLIER
    inner = slice(n_outliers, -n_outliers)

    # Each value's rows are spread over its step, or the bins between values would be valleys.
    reach = np.minimum(values[1:] - values[:-1], step) / 2
    spans = np.column_stack([values, values])
    spans[1:, 0] -= reach
    spans[:-1, 1] += reach
    spans = spans[inner].ravel()
    edges = np.linspace(spans[0], spans[-1], N_BINS + 1)

    def binned(amounts: Floats | Ints) -> Floats:
        so_far = amounts.cumsum()
        at_edges = np.interp(edges, spans, np.array([so_far - amounts, so_far]).T.ravel())
        return at_edges[1:] - at_edges[:-1]

    counts = binned(repeats[inner])
    excess = np.maximum(binned(roughness[inner]) - 2 * counts, 0)
    # A value that is spread over several bins errs in all of them at once.
    bins_per_value = max(step / (edges[1] - edges[0]), 1)
    return counts, (counts + HEAP_DOUBT * excess) * bins_per_value
