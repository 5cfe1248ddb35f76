"""Squared distances from one float32 product, with a bound on their error.

The product expands |z − c|² into |z|² − 2·z·c + |c|². Each term is rounded, so the sum is off by
at most rounding·(|z|² + |c|²). That is small beside the distance only near the origin, so rows
and centers are first moved to a frame whose origin lies among them.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from clustering._core.distances import is_plain, sparse_norms, squared_norms, tiles, with_values
from clustering._core.types import Floats

# Rows of at most this many columns are stored by column, as NumPy is slow along a short axis.
NARROW = 8
# Past this squared length, float32 sums could overflow; under its inverse, they could underflow.
FLOAT32_REACH = 1e30
# Spreads within 2**±PLAIN_EXPONENT need no scaling.
PLAIN_EXPONENT = 24
# Wide rows stay where they are if zero is within this many times their typical distance.
NEAR_ZERO = 2
# With this many columns for each center, it pays to multiply rows by centers and then transpose.
COLUMNS_TO_TRANSPOSE = 3


def rounding_of(n_terms: int) -> float:
    """The error of a float32 distance, over |z|² + |c|², if z has this many entries.

    The product and |z|² each round once for every term. Twelve more roundings cover the
    conversion of the inputs, and the steps from a table's entry to a bound on a distance.
    """
    return 2 * math.expm1((n_terms + 12) * 2.0**-24)


class Encoded(NamedTuple):
    """Rows in a frame, and their squared lengths. Narrow rows end in an extra 1."""

    points: Any
    norms: Floats


class Frame(NamedTuple):
    """Coordinates z = (x − origin) / scale, in which float32 holds most rows well."""

    # None is zero, which spares a subtraction and keeps sparse rows sparse.
    origin: Floats | None = None
    scale: float = 1.0

    @classmethod
    def around(cls, sample: Floats) -> "Frame":
        """A frame at the median of a few dense points."""
        middle = len(sample) // 2
        origin = np.sort(sample, axis=0)[middle]
        with np.errstate(over="ignore"):
            offsets = np.subtract(sample, origin, dtype=np.float64)
            spreads = np.sort(np.abs(offsets).max(axis=1))
            scale = cls.at_zero(spreads[middle] or spreads[-1]).scale
            typical_norm = np.sort(squared_norms(offsets / scale))[middle]
            is_near_zero = squared_norms(origin / np.float64(scale)) <= NEAR_ZERO**2 * typical_norm
        return cls(None if is_near_zero and len(origin) > NARROW else origin, scale)

    @classmethod
    def at_zero(cls, spread: float) -> "Frame":
        """A frame for values of about this size."""
        exponent = int(np.frexp(spread)[1]) - 1
        return cls(None, 2.0**exponent if abs(exponent) > PLAIN_EXPONENT else 1.0)

    def matches(self, other: "Frame") -> bool:
        """Whether the two are the same coordinates."""
        if self.origin is None or other.origin is None or self.origin is other.origin:
            return self.origin is other.origin and self.scale == other.scale
        return self.scale == other.scale and np.array_equal(self.origin, other.origin)

    def of(self, points: Floats) -> Floats:
        """The points in these coordinates, still in float64."""
        if self.origin is not None:
            points = np.subtract(points, self.origin, dtype=np.float64)
        return points if self.scale == 1 else np.divide(points, self.scale, dtype=np.float64)

    def encode(self, rows: Any) -> Encoded:
        """Dense or sparse rows in float32. Overflow gives infinity, which proves nothing."""
        if not isinstance(rows, np.ndarray):
            return self._encode_sparse(rows)
        if self.scale != 1:
            return Frame().encode(self.of(rows))
        if rows.shape[1] <= NARROW:
            return self._encode_narrow(rows)
        if self.origin is None:
            points = rows.astype(np.float32, order="C", copy=not is_plain(rows))
        else:
            points = np.subtract(rows, self.origin, out=np.empty(rows.shape, np.float32))
        return Encoded(points, squared_norms(points))

    def _encode_narrow(self, rows: Floats) -> Encoded:
        columns = np.empty((rows.shape[1] + 1, len(rows)), np.float32)
        z, origin = columns[:-1], 0 if self.origin is None else self.origin[:, None]
        np.subtract(rows.T, origin, out=z, order="C")
        columns[-1] = 1  # With it, the product adds |c|² for free.
        return Encoded(columns.T, np.einsum("ji,ji->i", z, z))

    def _encode_sparse(self, rows: Any) -> Encoded:
        points = with_values(rows, self.of(rows.data).astype(np.float32))
        return Encoded(points, sparse_norms(points))


def frame_around(centers: Floats, for_sparse_rows: bool) -> Frame:
    """A frame in which to compare rows with these centers."""
    if for_sparse_rows:
        return Frame.at_zero(np.abs(centers[0]).max())
    return Frame.around(centers[:: 1 + len(centers) // 32])


class Probe(NamedTuple):
    """Centers, ready to be multiplied with the rows of a frame."""

    # The centers as given, and their squared distances from the origin of the frame.
    centers: Floats
    squares: Floats
    frame: Frame
    # −2·c and |c|² for each center c, in the frame.
    slopes: Floats
    norms: Floats

    @classmethod
    def of(cls, centers: Floats, frame: Frame) -> "Probe":
        """Encode the centers. If float32 cannot hold them, all is NaN, which proves nothing."""
        with np.errstate(over="ignore"):
            points = frame.of(centers)
            norms = squared_norms(points)
            squares = norms * frame.scale**2
            slopes = np.multiply(points, -2, dtype=np.float32)
        if not norms.max() < FLOAT32_REACH:
            norms = np.full(len(centers), np.nan)
        return cls(centers, squares, frame, slopes, norms.astype(np.float32))


class Multiplier:
    """Makes tables of (1 − rounding)·|c|² − 2·z·c, with the centers c along the first axis.

    Add (1 − rounding)·|z|² to an entry, and it is no more than the squared distance. Add
    2·rounding·(|z|² + |c|²) to that, and it is no less.
    """

    def __init__(self, probe: Probe, rounding: float) -> None:
        self._slopes = probe.slopes
        self._offsets = probe.norms[:, None] * (1 - rounding)
        # Each table overwrites the last. New memory would come a page at a time, which is slow.
        self._room = np.empty(0, np.float32)

    def tables(self, points: Any) -> Iterator[tuple[slice, Floats]]:
        """Each tile of the encoded points, with its table."""
        k, d = self._slopes.shape
        parts = tiles(points.shape[0], k)
        if self._room.size < k * parts[0].stop:
            self._room = np.empty(k * parts[0].stop, np.float32)
        has_ones = points.shape[1] > d
        matrix = np.hstack([self._slopes, self._offsets]) if has_ones else self._slopes
        is_sparse = not isinstance(points, np.ndarray)
        is_wide = not has_ones and d >= COLUMNS_TO_TRANSPOSE * k
        by_row = points @ np.ascontiguousarray(matrix.T) if is_sparse or is_wide else None
        for tile in parts:
            table = self._room[: k * (tile.stop - tile.start)].reshape(k, -1)
            if by_row is None:
                np.matmul(matrix, points[tile].T, out=table)
            else:
                table[:] = by_row[tile].T
            if not has_ones:
                table += self._offsets
            yield tile, table
