"""Columns scaled to a range of 1, so that nothing depends on their units."""

import numpy as np

from clustering._core.statistics import Box
from clustering._core.types import Floats, Ints
from clustering._core.views import View

# A search sees this many steps in a column's range. Its choices turn on comparisons, so the
# rounding errors of a change of unit would otherwise send it down another path.
RESOLUTION = 2**20
# A range under this share of the values' size is a few hundred of float64's last digits.
ROUNDING = 2.0**-44
# The bulk of a column leaves out one in this many values at each end, and at least one value
# if there are MIN_TRIMMED of them.
ROWS_PER_OUTLIER = 200
MIN_TRIMMED = 20
# The sample has as many rows as make this many entries, within these bounds.
SAMPLE_ENTRIES, MIN_SAMPLE, MAX_SAMPLE = 2**22, 1_000, 5_000


def sample_size(n_columns: int) -> int:
    """The number of rows that a fit learns from."""
    return int(np.clip(SAMPLE_ENTRIES // n_columns, MIN_SAMPLE, MAX_SAMPLE))


def varying_columns(box: Box) -> Ints:
    """The columns that vary by more than rounding."""
    size = np.maximum(box.high, -box.low)
    return np.flatnonzero((box.high - box.low > ROUNDING * size) & (box.high > box.low))


def bulk(values: Floats, typical: Floats) -> Box:
    """The box of the values that are no gross outliers among some `typical` rows.

    One sentinel would otherwise set a column's range, and flatten all else in it. An outlier is
    farther from the bulk of the values than that is wide.
    """
    ordered = np.sort(typical, axis=0)  # Gaps come last.
    counts = np.count_nonzero(~np.isnan(ordered), axis=0)
    trimmed = (counts >= MIN_TRIMMED) + counts // ROWS_PER_OUTLIER
    columns = np.arange(typical.shape[1])
    low, high = ordered[trimmed, columns], ordered[counts - 1 - trimmed, columns]
    width = np.where(high - low > ROUNDING * np.abs(high), high - low, np.inf)
    is_outlier = (values < low - width) | (values > high + width)
    return Box.around_known(np.where(is_outlier, np.nan, values))


def min_max(box: Box, columns: Ints) -> View:
    """These columns, with a range of 1 about 0."""
    low, high = box.low[columns], box.high[columns]
    return View(columns, origin=low / 2 + high / 2, scale=high - low)


def rounded(points: Floats) -> Floats:
    """Min-max points, to the resolution of a search."""
    return np.rint(points * RESOLUTION) / RESOLUTION
