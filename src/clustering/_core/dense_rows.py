"""A block of dense rows."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csc_array

from clustering._core.distances import accurate_distances, is_plain, pick_rows, squared_norms, tiles
from clustering._core.frame import NARROW, Encoded, Frame
from clustering._core.rows import Rows
from clustering._core.types import ALL, Floats, Index, Ints

# A float32 copy of float32 rows doubles their memory, which is let pass below this many entries.
SMALL_COPY = 2**20
# A sparse array is slow to set up. Sums of few rows are quicker by a dense product, in which an
# entry of the table of members costs as much as MEMBER_COLUMNS; or else column by column.
SMALL_PRODUCT, MEMBER_COLUMNS = 2**20, 8
FEW_VALUES, FEW_COLUMNS = 2**14, 4


@dataclass(frozen=True, eq=False)
class DenseRows(Rows):
    """Rows of a float32 or float64 array in any memory layout."""

    # Rows are divided by these as they are read, which spares a copy of X.
    divisors: Floats | None = None

    def subset(self, index: Index) -> Floats:
        rows = pick_rows(self.X, index)
        return rows if self.divisors is None else rows / self.divisors[index, None]

    def read(self, index: Index = ALL) -> Floats:
        rows = self.subset(index)
        return rows.astype(np.float64, order="C", copy=not is_plain(rows))

    def divided(self, divisors: float | Floats) -> "DenseRows":
        if self.divisors is not None:
            divisors = divisors * self.divisors
        return replace(self, divisors=np.broadcast_to(divisors, len(self)), encoding=None)

    def encoded(self, frame: Frame) -> "DenseRows":
        is_done = self.encoding is not None and self.encoding[0].matches(frame)
        if is_done or self.n_columns <= NARROW:  # Narrow rows cost no more to encode than to pick.
            return self
        is_single = self.X.dtype == np.float32
        is_as_given = frame.matches(Frame()) and self.divisors is None
        with np.errstate(over="ignore"):
            if is_single and is_as_given and is_plain(self.X):  # X is its own float32 form.
                return replace(self, encoding=(frame, frame.encode(self.X)))
            if is_single and self.X.size > SMALL_COPY:
                return self
            kept = Encoded(np.empty(self.X.shape, np.float32), np.empty(len(self), np.float32))
            for tile in tiles(len(self), 4 * self.n_columns):
                kept.points[tile], kept.norms[tile] = frame.encode(self.subset(tile))
        return replace(self, encoding=(frame, kept))

    def distances(self, centers: Floats, index: Index = ALL) -> Floats:
        return accurate_distances(centers, self.read(index))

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
    if k * n * (rows.shape[1] + MEMBER_COLUMNS) < SMALL_PRODUCT:
        members = np.zeros((k, n))
        members[clusters, np.arange(n)] = weights
        return members @ rows
    if rows.size < FEW_VALUES and rows.shape[1] <= FEW_COLUMNS:
        sums = [np.bincount(clusters.ravel(), (weights * column).ravel(), k) for column in rows.T]
        return np.column_stack(sums)
    starts = np.arange(0, sides * n + 1, sides)
    sparse_members = csc_array((weights.T.ravel(), clusters.T.ravel(), starts), (k, n))
    return sparse_members @ rows
