"""The columns to test: those that vary, the most promising first, as many as can be paired."""

import numpy as np

from clustering._algorithms.ihsk.ranges import ROUNDING
from clustering._algorithms.ihsk.screening.columns import Columns
from clustering._algorithms.ihsk.screening.dependence import count_contrasts
from clustering._core.types import Floats, Ints

# A wide table is judged on as many rows as make this many products of pairs, or on the minimum.
PAIR_PRODUCTS, MIN_ROWS = 10**8, 1_000
# The list has this many columns at most, and fewer if they have many levels.
MAX_COLUMNS, MAX_CONTRASTS = 1_000, 4_000
# Merits that agree to this many decimals are equal, whatever order they were summed in.
DECIMALS = 4


def shortlist(table: Floats, n_levels: Ints) -> tuple[Ints, Columns]:
    """The listed columns' positions in the table, and the columns themselves.

    Their order owes nothing to the caller's, so neither does anything that follows.
    """
    n_rows = max(PAIR_PRODUCTS // max(table.shape[1], 1) ** 2, MIN_ROWS)
    values = np.array(table[:n_rows].T, np.float64, order="C")
    values[(n_levels > 0)[:, None] & (values < 0)] = np.nan
    size = np.fmax.reduce(np.abs(values), axis=1, keepdims=True)
    values = np.ldexp(values, -np.frexp(size)[1])  # Sizes near 1, exactly, so nothing overflows.
    extent = np.fmax.reduce(values, axis=1) - np.fmin.reduce(values, axis=1)
    varying = np.flatnonzero(extent > ROUNDING)
    columns = Columns.of(values[varying], n_levels[varying] > 0)

    # Clusters make columns correlated, or flat. The order takes turns between the two.
    correlation = _total_correlation(columns.trends).round(DECIMALS)
    flatness = columns.flatness.round(DECIMALS)
    place_by_correlation = np.lexsort((-flatness, -correlation)).argsort()
    place_by_flatness = np.lexsort((-correlation, -flatness)).argsort()
    order = np.minimum(place_by_correlation, place_by_flatness + 0.5).argsort()

    order = order[count_contrasts(columns)[order].cumsum() <= MAX_CONTRASTS][:MAX_COLUMNS]
    return varying[order], columns.only(order)


def _total_correlation(trends: Floats) -> Floats:
    """Each column's sum of squared correlations with all columns, by the smaller Gram matrix."""
    units = trends / np.linalg.norm(trends, axis=1, keepdims=True)
    return (np.linalg.multi_dot([units, units.T, units]) * units).sum(axis=1)
