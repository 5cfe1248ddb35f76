"""A block of dense rows: distances from float32, with float64's answers."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from clustering._core.distances import (
    Frame,
    accurate_distances,
    locate_minimum,
    own_and_other,
    squared_distances,
    squared_norms,
    tiles,
)
from clustering._core.duplicates import few_distinct, group_duplicates
from clustering._core.rows import Nearest, Rows
from clustering._core.types import ALL, Floats, Index, Ints

# Below this many multiplications, exact distances cost less than the calls that certify.
TINY_JOB = 2**17


class Encoding(NamedTuple):
    """A frame, and the rows in it."""

    frame: Frame
    rows: Floats


@dataclass(frozen=True, eq=False)
class DenseRows(Rows):
    """Rows of a float32 or float64 array in any memory layout."""

    # Rows are divided by these as they are read, which spares a copy of X.
    divisors: Floats | None = None
    encoding: Encoding | None = None
    # Where each row went when duplicates were merged.
    inverse: Ints | None = None

    def subset(self, index: Index) -> Floats:
        # `take` is the faster, but would copy all of an X that is not contiguous.
        quick = self.X.flags.c_contiguous and not isinstance(index, slice)
        rows = self.X.take(index, axis=0) if quick else self.X[index]
        return rows if self.divisors is None else rows / self.divisors[index, None]

    def read(self, index: Index = ALL) -> Floats:
        return np.ascontiguousarray(self.subset(index), dtype=np.float64)

    def magnitude(self) -> float:
        parts = (self.X[tile] for tile in tiles(len(self), 4 * self.n_columns))
        return float(np.max([(part.max(initial=0), -part.min(initial=0)) for part in parts]))

    def divided(self, unit: float) -> "DenseRows":
        return replace(self, divisors=np.broadcast_to(unit, len(self)))

    def normalized(self) -> "DenseRows":
        lengths = np.empty(len(self))
        for tile in tiles(len(self), 4 * self.n_columns):
            rows = self.read(tile)
            largest = np.abs(rows).max(axis=1)  # Dividing by it keeps the squares in range.
            lengths[tile] = largest * np.sqrt(squared_norms(rows / largest[:, None]))
        return replace(self, divisors=lengths)

    def encoded(self) -> "DenseRows":
        if self.encoding is not None:
            return self
        frame = self._frame()
        rows = np.empty((len(self), self.n_columns + 2), np.float32)
        for tile in tiles(len(self), 4 * self.n_columns):
            frame.encode(self.subset(tile), out=rows[tile])
        return replace(self, encoding=Encoding(frame, rows))

    def collapsed(self) -> "DenseRows":
        if not few_distinct(self.X):
            return self
        first, inverse = group_duplicates(self.X)
        divisors = None if self.divisors is None else self.divisors[first]
        weights = np.bincount(inverse, self.weights_of()).astype(float)
        return DenseRows(self.X[first], weights, self.start, divisors, inverse=inverse)

    def expand(self, values: Ints) -> Ints:
        return values if self.inverse is None else values.take(self.inverse)

    def nearest(
        self,
        centers: Floats,
        index: Ints | None = None,
        guess: Ints | None = None,
        horizons: Floats | None = None,
    ) -> Nearest:
        count = len(self) if index is None else len(index)
        if self._is_tiny(count, centers):
            return self._settle(centers, np.arange(count) if index is None else index)
        frame = self._frame()
        probe = frame.probe(centers)
        if horizons is not None:  # As lower bounds in the frame.
            horizons = np.minimum(horizons * (1 - 1e-6) / frame.scale, 1e30).astype(np.float32)
        labels, gaps, doubtful = self._certify(frame, probe, horizons, index, guess)
        rows = doubtful if index is None else index.take(doubtful)
        if guess is not None and not self._is_tiny(len(rows), centers):
            labels[doubtful], gaps[doubtful], left = self._certify(frame, probe, horizons, rows)
            doubtful, rows = doubtful[left], rows[left]
        if len(rows):
            labels[doubtful], gaps[doubtful] = self._settle(centers, rows)
        return Nearest(labels, gaps)

    def _is_tiny(self, n_rows: int, centers: Floats) -> bool:
        return n_rows * len(centers) * (self.n_columns + 8) < TINY_JOB

    def _frame(self) -> Frame:
        if self.encoding is not None:
            return self.encoding.frame
        return Frame.around(self.subset(slice(0, None, 1 + len(self) // 32)))

    def _encode(self, frame: Frame, index: Index, room: Floats | None = None) -> Floats:
        if self.encoding is None:
            rows = self.subset(index)
            return frame.encode(rows, None if room is None else room[: len(rows)])
        rows = self.encoding.rows
        return rows[index] if isinstance(index, slice) else rows.take(index, axis=0)

    def _certify(
        self,
        frame: Frame,
        probe: Floats,
        horizons: Floats | None,
        index: Ints | None,
        guess: Ints | None = None,
    ) -> tuple[Ints, Floats, Ints]:
        """Labels by float32, or the guess; their gaps; and where the gap does not prove them."""
        count = len(self) if index is None else len(index)
        index = None if count == len(self) else index
        labels = np.empty(count, np.intp) if guess is None else guess.copy()
        own, other, norms = np.empty((3, count), np.float32)
        parts = tiles(count, max(probe.shape))
        # Dask's workers hand freed memory back at once, so new arrays would fault on every page.
        room = np.empty((parts[0].stop, probe.shape[1]), np.float32)
        entries = np.empty(parts[0].stop * len(probe), np.float32)
        for tile in parts:
            rows = self._encode(frame, tile if index is None else index[tile], room)
            table = entries[: len(probe) * len(rows)].reshape(len(probe), len(rows))
            np.matmul(probe, rows.T, out=table)
            if guess is None:
                labels[tile] = locate_minimum(table)
            own[tile], other[tile] = own_and_other(table, labels[tile])
            norms[tile] = rows[:, -1]
        upper, lower = frame.bounds(own, other, norms)
        gaps = lower - upper
        doubtful = (~(gaps > 0)).nonzero()[0]
        if horizons is not None:
            np.minimum(gaps, horizons.take(labels) - 2 * upper, out=gaps)
        return labels, np.multiply(gaps, frame.scale, dtype=np.float64), doubtful

    def _settle(self, centers: Floats, index: Ints) -> Nearest:
        """Labels from float64 differences, with gaps of 0."""
        labels = np.empty(len(index), np.intp)
        for tile in tiles(len(index), max(centers.shape)):
            labels[tile] = squared_distances(self.read(index[tile]), centers).argmin(axis=1)
        return Nearest(labels, np.zeros(len(index)))

    def distances(self, centers: Floats, index: Index = ALL) -> Floats:
        return accurate_distances(centers, self.read(index))

    def rough_distances(self, centers: Floats) -> Floats:
        if self._is_tiny(len(self), centers):
            return squared_distances(centers, self.read())
        frame = self._frame()
        rows = self._encode(frame, ALL)
        table = frame.probe(centers) @ rows.T
        doubtful = np.flatnonzero(~(table.min(axis=0) > 100 * frame.slack(rows[:, -1])))
        table = np.multiply(table, frame.scale**2, dtype=np.float64)
        table[:, doubtful] = squared_distances(centers, self.read(doubtful))
        return table

    def errors(self, centers: Floats, labels: Ints) -> Floats:
        errors = np.empty(len(self))
        for tile in tiles(len(self), 4 * self.n_columns):
            differences = centers.take(labels[tile], axis=0)
            differences -= self.subset(tile)
            errors[tile] = squared_norms(differences)
        return errors

    def sums(self, index: Index, clusters: Ints, weights: Floats, k: int, anchor: Floats) -> Floats:
        sums = np.zeros((k, self.n_columns))
        for tile in tiles(clusters.shape[1], 4 * self.n_columns):
            rows = self.read(tile if isinstance(index, slice) else index[tile])
            if anchor.ndim == 2:
                rows = rows - anchor.take(clusters[0, tile], axis=0)
            elif anchor.any():
                rows = rows - anchor
            sums += _sum_by_cluster(rows, clusters[:, tile], weights[:, tile], k)
        return sums


def _sum_by_cluster(rows: Floats, clusters: Ints, weights: Floats, k: int) -> Floats:
    """Σ weight·row by cluster, by whichever of three equal ways is the fastest for the shape."""
    sides, n = clusters.shape
    if k * (rows.size + 8 * n) < 2**20:
        members = np.zeros((k, n))
        members[clusters, np.arange(n)] = weights
        return members @ rows
    if rows.shape[1] <= 4 and n < 2**13:
        flat = clusters.ravel()
        return np.column_stack([np.bincount(flat, (weights * x).ravel(), k) for x in rows.T])
    starts = np.arange(0, sides * n + 1, sides)
    return csc_array((weights.T.ravel(), clusters.T.ravel(), starts), (k, n)) @ rows
