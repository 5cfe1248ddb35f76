"""The columns under test, with their ranks, which no unit, skew or outlier can change."""

from typing import NamedTuple

import numpy as np
from scipy import special

from clustering._core.types import Bools, Floats, Ints

# Ranks from −1 to 1 have a variance of 1/3.
TO_UNIT_VARIANCE = 3**0.5


class Columns(NamedTuple):
    """The first four are (d, n), and the others (d,)."""

    # NaN at a gap.
    values: Floats
    # Each value's place among the distinct values. 0 at a gap.
    codes: Ints
    # Ranks with a mean of 0, and a variance of 1 if there are no ties. 0 at a gap.
    trends: Floats
    # The share of the known rows that have the same value. 0 at a gap.
    shares: Floats
    n_distinct: Ints
    # Three or more levels in no order. A category of two levels is treated as a number.
    is_nominal: Bools
    # skewness² − kurtosis: −3 for a Gaussian, −1.8 for a uniform column, and −1 for two spikes.
    flatness: Floats

    @classmethod
    def of(cls, values: Floats, is_category: Bools) -> "Columns":
        """Rank columns that vary, (d, n)."""
        codes = np.zeros(values.shape, np.int32)
        trends, shares = np.zeros((2, *values.shape), np.float32)
        # SciPy's `rankdata` would give no codes or shares.
        for j, column in enumerate(values):
            known = np.flatnonzero(~np.isnan(column))
            _, places, counts = np.unique(column[known], return_inverse=True, return_counts=True)
            # Equal values share the middle of their span of ranks.
            ranks = (2 * counts.cumsum() - counts) / len(known) - 1
            codes[j, known] = places
            trends[j, known] = TO_UNIT_VARIANCE * ranks[places]
            shares[j, known] = counts[places] / len(known)
        n_distinct = codes.max(axis=1) + 1
        is_nominal = is_category & (n_distinct > 2)
        return cls(values, codes, trends, shares, n_distinct, is_nominal, _flatness(values))

    def only(self, columns: Ints) -> "Columns":
        """The same for some of the columns."""
        return Columns._make(part[columns] for part in self)

    @property
    def is_known(self) -> Bools:
        """False at the gaps."""
        return self.shares > 0

    def scores(self) -> Floats:
        """Normal scores: what a standard Gaussian has at the same ranks. NaN at a gap."""
        quantiles = (self.trends.astype(float) / TO_UNIT_VARIANCE + 1) / 2
        return np.where(self.is_known, special.ndtri(quantiles), np.nan)


def _flatness(values: Floats) -> Floats:
    """Each column's skewness² − kurtosis, over the rows that have a value."""
    is_known = ~np.isnan(values)
    n_known = is_known.sum(axis=1)
    centered = np.where(is_known, values - np.nanmean(values, axis=1, keepdims=True), 0)
    squares = centered * centered
    variance = squares.sum(axis=1) / n_known
    skewness = (squares * centered).sum(axis=1) / n_known / variance**1.5
    kurtosis = (squares * squares).sum(axis=1) / n_known / variance**2
    return skewness**2 - kurtosis
