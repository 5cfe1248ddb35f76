"""Squared distances from one float32 product, with a bound on their error.

The product expands |z − c|² into |z|² − 2·z·c + |c|². Each term is rounded, so the sum is off by
at most rounding·(|z|² + |c|²). That is small beside the distance only near the origin, so rows
and centers are first moved to an origin that lies among the rows.

Nothing here is ever wrong: what float32 cannot prove is returned as in doubt, for float64 to
settle. Overflow gives infinity or NaN, which prove nothing, so callers silence its warnings.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from clustering._core.distances import is_plain, pick_rows, squared_norms, two_least
from clustering._core.types import Floats, Index, Ints

# Rows of at most this many columns are stored by column, as NumPy is slow along a short axis.
NARROW = 8
# Past this squared length, float32 sums could overflow; under its inverse, they could underflow.
REACH = np.float32(1e30)
UNDERFLOW = 1 / REACH
# The origin is the median of about this many rows.
GLIMPSE_ROWS = 16
# Zero serves as the origin if it is within this many times the rows' typical distance from theirs.
NEAR_ZERO = 2
# A rough distance is this many times its error, and so has two digits.
ROUGH_MARGIN = 100


class Bounded(NamedTuple):
    """A center for each row, and float32 bounds on its distances."""

    labels: Ints
    # The row's own center is no farther than `own`, and no other is nearer than `other`.
    own: Floats
    other: Floats

    def doubtful(self) -> Ints:
        """The positions of the rows whose own center is not proved to be the nearest."""
        return (~(self.own < self.other)).nonzero()[0]


class Encoded(NamedTuple):
    """Rows as float32 points z = x − origin."""

    origin: Floats
    # Sparse, or the caller's own array, or else with a last column of 1 that adds |c|².
    points: Any
    norms: Floats
    # The most terms in the product of a point and a center.
    n_terms: int

    @classmethod
    def of(cls, rows: Floats) -> "Encoded":
        """Encode at least one dense row."""
        n, d = rows.shape
        if serves_as_is(rows):
            return cls(np.zeros(d), rows, squared_norms(rows), d)
        origin = _middle(rows)
        points = np.empty((n, d + 1), np.float32, "F" if d <= NARROW else "C")
        z = np.subtract(rows, origin, out=points[:, :d], order="F" if d <= NARROW else "C")
        points[:, d] = 1
        return cls(origin, points, squared_norms(z), d)

    def subset(self, index: Index) -> "Encoded":
        return Encoded(self.origin, pick_rows(self.points, index), self.norms[index], self.n_terms)

    @property
    def rounding(self) -> float:
        """The error of a squared distance, over |z|² + |c|².

        The product and |z|² each round once for every term. Twelve more roundings cover the
        conversion of the inputs, and the steps from a table's entry to a bound on a distance.
        """
        return 2 * math.expm1((self.n_terms + 12) * 2.0**-24)

    def table(self, centers: Floats, prices: Floats | None = None) -> tuple[Floats, Floats]:
        """The (centers, rows) table of (1 − rounding)·|c|² − 2·z·c, and each center's |c|².

        Add (1 − rounding)·|z|² to an entry, and it is no more than the squared distance. Add
        2·rounding·(|z|² + |c|²) to that, and it is no less.

        `prices`, none of them negative, add to the centers' squared distances. That is as if the
        centers had one more column, in which the rows are 0, so the same bounds hold.
        """
        k, d = centers.shape
        is_sparse = not isinstance(self.points, np.ndarray)
        moved = centers if is_sparse else centers - self.origin
        squares = squared_norms(moved)
        center_norms = (squares if prices is None else squares + prices).astype(np.float32)
        center_norms[center_norms > REACH] = np.nan
        lowered = (1 - self.rounding) * center_norms
        if self.points.shape[1] > d:
            factors = np.empty((k, d + 1), np.float32)
            factors[:, :d], factors[:, d] = -2 * moved, lowered
            return factors @ self.points.T, center_norms
        table = np.ascontiguousarray(np.multiply(moved, -2, dtype=np.float32) @ self.points.T)
        table += lowered[:, None]
        return table, center_norms

    def nearest(self, centers: Floats) -> tuple[Ints, Ints]:
        """Each row's nearest center, and the positions of the rows for which that is in doubt."""
        table, center_norms = self.table(centers)
        # The winner is no farther than the shortest center c₀, so its |c| ≤ 2·|z| + |c₀|.
        winner_norms = np.minimum(8 * self.norms + 2 * center_norms.min(), center_norms.max())
        errors = 3 * self.rounding * (self.norms + winner_norms) + UNDERFLOW
        may_win = (table <= table.min(axis=0) + errors).view(np.uint8)
        # This is several times faster than `argmin`, as every step runs along the long axis.
        numbers = np.arange(len(centers), dtype=np.min_scalar_type(len(centers)))
        labels = (may_win * numbers[:, None]).max(axis=0)
        n_contenders = may_win.sum(axis=0, dtype=numbers.dtype)
        return labels, (n_contenders != 1).nonzero()[0]

    def bounds(self, centers: Floats, guess: Ints | None, prices: Floats | None = None) -> Bounded:
        """Each row's likely center; a distance that it is within, and one that no other is."""
        table, center_norms = self.table(centers, prices)
        labels, own, other = two_least(table, guess)
        own += (1 + self.rounding) * self.norms
        own += (2 * self.rounding * center_norms + UNDERFLOW).take(labels)
        other += (1 - self.rounding) * self.norms
        other -= UNDERFLOW
        np.minimum(other, REACH, out=other)  # It may have overflowed.
        return Bounded(labels, np.sqrt(own), np.sqrt(other))

    def rough_distances(self, centers: Floats) -> tuple[Floats, Ints]:
        """The (centers, rows) squares, and the rows whose entries may lack two good digits."""
        table, _ = self.table(centers)
        table += self.norms
        # By |c| ≤ |z| + |z − c|, a small entry is off by at most 6·rounding·|z|².
        errors = 6 * self.rounding * self.norms + UNDERFLOW
        is_accurate = table.min(axis=0) > ROUGH_MARGIN * errors
        return table, (~is_accurate).nonzero()[0]


def serves_as_is(rows: Floats) -> bool:
    """Whether the rows are their own encoding, which spares a copy: wide, float32 and near zero."""
    if rows.dtype != np.float32 or rows.shape[1] <= NARROW or not is_plain(rows):
        return False
    middle = _middle(rows).astype(np.float64)
    typical = np.median(squared_norms(_glimpse(rows) - middle))
    return bool(squared_norms(middle) <= NEAR_ZERO**2 * typical)


def _glimpse(rows: Floats) -> Floats:
    return rows[:: 1 + len(rows) // GLIMPSE_ROWS]


def _middle(rows: Floats) -> Floats:
    few = _glimpse(rows)
    return np.sort(few, axis=0)[len(few) // 2]
