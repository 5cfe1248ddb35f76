"""Squared Euclidean distances: exact from differences, or fast from one matrix product.

The product expands |x − c|² into |x|² − 2·x·c + |c|², which cancels where x and c are close to
each other and far from the origin. So each fast table comes with a bound on its error, and
whatever the bound leaves in doubt is settled from differences.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from clustering._core.types import Bools, Floats, Ints

# A float32 table of this many entries stays in cache, yet keeps NumPy off the GIL for a while.
TILE_ENTRIES = 2**19
# An expanded float64 distance under this share of |x|² + |c|² has lost too many digits.
CANCELED = 2.0**-14
# Past this squared length, float32 sums could overflow.
FLOAT32_REACH = 1e30


def tiles(n_rows: int, width: int) -> list[slice]:
    """Cut rows into even runs whose tables, `width` entries to a row, stay in cache."""
    size = max(TILE_ENTRIES // width, min(512, 8 * TILE_ENTRIES // width), 1)
    if n_rows <= size:
        return [slice(0, n_rows)]
    count = -(-n_rows // size)
    size = -(-n_rows // count) | 16  # A power of two can halve the speed of the product.
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]


def squared_norms(points: Floats) -> Floats:
    """Squared length of each point, along the last axis."""
    return np.einsum("...i,...i->...", points, points)


def squared_distances(a: Floats, b: Floats) -> Floats:
    """The (len(a), len(b)) table from float64 differences: what every fast path must match."""
    return cdist(a, b, "sqeuclidean")


def accurate_distances(a: Floats, b: Floats) -> Floats:
    """`squared_distances` to about ten digits, and faster with many columns."""
    if a.shape[1] <= 8 or len(a) <= 2 or len(b) <= 2:
        return squared_distances(a, b)
    table, size = _expand(a, b)
    canceled = np.flatnonzero(~(table > CANCELED * size))
    for tile in tiles(len(canceled), a.shape[1]):
        i, j = np.divmod(canceled[tile], len(b))
        table[i, j] = squared_norms(a[i] - b[j])
    return table


def within(a: Floats, b: Floats, radius: float) -> Bools:
    """Exactly `squared_distances(a, b) <= radius**2`, and faster with many columns."""
    limit = radius * radius
    if a.shape[1] <= 4:
        return squared_distances(a, b) <= limit
    table, size = _expand(a, b)
    doubt = (a.shape[1] + 4) * 2.0**-50 * size.max()
    inside = table <= limit - doubt
    maybe = table <= limit + doubt
    if np.count_nonzero(inside) < np.count_nonzero(maybe):
        rim = np.flatnonzero((inside != maybe).any(axis=0))
        inside[:, rim] = squared_distances(a, b[rim]) <= limit
    return inside


def _expand(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """The float64 table about the middle of `a`, and the size of the terms in each column."""
    origin = a.mean(axis=0)
    left, right = np.ones((len(a), a.shape[1] + 2)), np.ones((len(b), a.shape[1] + 2))
    left[:, -2] = squared_norms(np.subtract(a, origin, out=left[:, :-2]))
    right[:, -1] = squared_norms(np.subtract(b, origin, out=right[:, :-2]))
    left[:, :-2] *= -2
    return left @ right.T, right[:, -1] + left[:, -2].max()


def locate_minimum(table: Floats) -> Ints:
    """Where the minimum of each column lies, along the axis before last; the last, if it repeats.

    Several times faster than `argmin`, as every step vectorizes along the long axis.
    """
    count = table.shape[-2]
    position = np.arange(count, dtype=np.min_scalar_type(count))[:, None]
    is_minimum = table == table.min(axis=-2, keepdims=True)
    return (is_minimum.view(np.uint8) * position).max(axis=-2)


def own_and_other(table: Floats, labels: Ints) -> tuple[Floats, Floats]:
    """Each column's entry at its label, and its least other entry. Overwrites `table`."""
    flat = labels * table.shape[1] + np.arange(table.shape[1])
    entries = table.reshape(-1)
    own = entries.take(flat)
    entries[flat] = np.inf
    return own, table.min(axis=0)


def nearest_in_batch(points: Floats, centers: Floats, weights: Floats) -> Ints:
    """Each point's nearest center in each of many sets, each set with its own column weights.

    points is (n, d), centered and of moderate size; centers is (sets, k, d); weights is
    (sets, d). The result is (sets, n).
    """
    sets, k, d = centers.shape
    weighted = centers * weights[:, None]
    table = (weighted.reshape(sets * k, d) @ points.T).reshape(sets, k, len(points))
    np.subtract((weighted * centers).sum(axis=2, keepdims=True) / 2, table, out=table)
    return locate_minimum(table)


def distances_in_batch(points: Floats, weights: Floats) -> Callable[[Ints], Floats]:
    """A function from one point's position for each set to that point's distances, (sets, n).

    The arguments are as for `nearest_in_batch`.
    """
    norms = weights @ np.square(points).T

    def distances_to(positions: Ints) -> Floats:
        own = norms[np.arange(len(weights)), positions, None]
        return np.maximum(norms + own - 2 * (points[positions] * weights) @ points.T, 0)

    return distances_to


class Frame(NamedTuple):
    """Coordinates z = (x − origin) / scale, in which float32 holds most rows well.

    `probe(centers) @ encode(rows).T` is the table of squared distances in these coordinates.
    A point that float32 cannot hold becomes NaN, which proves nothing.
    """

    origin: Floats
    scale: float

    @classmethod
    def around(cls, sample: Floats) -> "Frame":
        """A frame at the median of a few rows."""
        middle = len(sample) // 2
        origin = np.sort(sample, axis=0)[middle]
        spread = np.abs(np.subtract(sample, origin, dtype=np.float64)).max(axis=1)
        exponent = int(np.frexp(np.sort(spread)[middle] or spread.max())[1])
        return cls(origin, 2.0**exponent if abs(exponent) > 24 else 1.0)

    @property
    def rounding(self) -> float:
        """A bound on the relative error of one float32 dot product, inputs included."""
        return (len(self.origin) + 4) * 2.0**-24

    def encode(self, rows: Floats, out: Floats | None = None) -> Floats:
        """[z, 1, |z|²] for each row."""
        d = rows.shape[1]
        out = np.empty((len(rows), d + 2), np.float32) if out is None else out
        z, norms = out[:, :d], out[:, d + 1]
        with np.errstate(over="ignore"):
            if self.scale != 1:
                z[:] = np.subtract(rows, self.origin, dtype=np.float64) / self.scale
            elif d <= 6:  # Down the columns: NumPy is slow along a short last axis.
                np.subtract(rows.T, self.origin[:, None], out=z.T, order="C")
            else:
                np.subtract(rows, self.origin, out=z)
            np.einsum("ij,ij->i", z, z, out=norms, order="F" if d <= 6 else "K")
        out[:, d] = 1
        if not norms.max(initial=0) < FLOAT32_REACH:
            out[~(norms < FLOAT32_REACH)] = np.nan
        return out

    def probe(self, centers: Floats) -> Floats:
        """[−2·z, |z|², 1] for each center."""
        with np.errstate(over="ignore"):
            z = (centers - self.origin) / self.scale
            norms = squared_norms(z)
        probe = np.empty((len(z), z.shape[1] + 2), np.float32)
        if norms.max() < FLOAT32_REACH:
            probe[:, :-2], probe[:, -2], probe[:, -1] = -2 * z, norms, 1
        else:
            probe[:] = np.nan
        return probe

    def slack(self, norms: Floats) -> Floats:
        """A table entry t is within slack + 2·rounding·t of the truth, for rows of these |z|².

        Its error is at most rounding·(|z| + |c|)², and |c| ≤ |z| + √t. That makes 8·|z|²; one
        more covers the rounding of |z|² itself, and the floor covers underflow.
        """
        return np.float32(9 * self.rounding) * norms + np.float32(1e-30)

    def bounds(self, own: Floats, other: Floats, norms: Floats) -> tuple[Floats, Floats]:
        """From table entries: the most that `own` distances can be, and the least for `other`."""
        slack, margin = self.slack(norms), 2 * self.rounding
        upper = np.sqrt(np.abs(own) * np.float32(1 + margin) + slack)
        return upper, np.sqrt(np.maximum(other * np.float32(1 - margin) - slack, 0))
