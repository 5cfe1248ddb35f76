"""Limits on sizes, and what a cluster's price says about its size.

Each cluster has a price, and a row goes where its squared distance plus the price is least. Such
labels are the best under the limits if every cluster with a positive price is full, every one
with a negative price is at its minimum, and the others are anywhere between.
"""

from typing import NamedTuple

import numpy as np

from clustering._core.types import Floats, Ints

# Sums of weights are trusted to this share of themselves.
ROUNDING = 1e-12


class Limits(NamedTuple):
    """The least and the most weight that each cluster may hold."""

    low: Floats
    high: Floats

    def less(self, sizes: Floats) -> "Limits":
        """The limits for the other rows, once the clusters hold this much."""
        return Limits(self.low - sizes, self.high - sizes)

    def scaled(self, factor: float) -> "Limits":
        """The limits for rows that have `factor` times the weight."""
        return Limits(self.low * factor, self.high * factor)

    def in_whole_rows(self, n_rows: int) -> "Limits":
        """From shares of the total, the nearest limits that so many rows can meet unsplit."""
        low, high = np.round(self.scaled(n_rows))
        mean = n_rows / len(low)
        return Limits(np.minimum(low, np.floor(mean)), np.maximum(high, np.ceil(mean)))

    def quotas(self, sizes: Floats, prices: Floats) -> Floats:
        """The sizes nearest to `sizes` that agree with the prices."""
        allowed = np.clip(sizes, self.low, self.high)
        return np.where(prices > 0, self.high, np.where(prices < 0, self.low, allowed))

    def misplaced(self, sizes: Floats, prices: Floats) -> float:
        """The weight by which the sizes disagree with the prices, in all."""
        return float(np.abs(sizes - self.quotas(sizes, prices)).sum())

    def breaches(self, sizes: Floats) -> Floats:
        """How far each size is above its maximum, or if negative, below its minimum."""
        breaches = sizes - np.clip(sizes, self.low, self.high)
        return np.where(np.abs(breaches) > ROUNDING * np.abs(sizes), breaches, 0)


def sizes_of(labels: Ints, weights: Floats, k: int) -> Floats:
    """The weight in each of k clusters."""
    return np.bincount(labels, weights, k).astype(np.float64)
