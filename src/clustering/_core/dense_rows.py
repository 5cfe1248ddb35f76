"""A block of dense rows."""

from dataclasses import dataclass, field, replace

import numpy as np

from clustering._core.distances import (
    TINY_JOB,
    accurate_distances,
    is_plain,
    pick_rows,
    squared_distances,
    squared_norms,
    tiles,
)
from clustering._core.float32 import NARROW, Encoded, serves_as_is
from clustering._core.rows import Rows, among
from clustering._core.sums import sums_by_label
from clustering._core.types import ALL, Floats, Index, Ints

# To find the least of a row's distances costs as much as this many more columns.
PAIR_COLUMNS = 4
# A block that is tiny for this many centers will hardly ever need float32.
USUAL_CENTERS = 32
# A block of fewer entries keeps a float32 copy even if that is as large as itself.
SMALL_COPY = 2**19


@dataclass(frozen=True, eq=False)
class DenseRows(Rows):
    """Rows of a float32 or float64 array in any memory layout."""

    # Rows are divided by these as they are read, which spares a copy of X.
    divisors: Floats | None = None
    # The rows in float32, if they are kept so.
    encoded: Encoded | None = field(default=None, kw_only=True)

    def subset(self, index: Index) -> Floats:
        rows = pick_rows(self.X, index)
        return rows if self.divisors is None else rows / self.divisors[index, None]

    def read(self, index: Index = ALL) -> Floats:
        rows = self.subset(index)
        return rows.astype(np.float64, order="C", copy=not is_plain(rows))

    def divided(self, divisors: float | Floats) -> "DenseRows":
        if self.divisors is not None:
            divisors = divisors * self.divisors
        return replace(self, divisors=np.broadcast_to(divisors, len(self)), encoded=None)

    def prepared(self) -> "DenseRows":
        if self.encoded is not None or not self._is_worth_keeping():
            return self
        with np.errstate(over="ignore", invalid="ignore"):
            return replace(self, encoded=self.encode(ALL))

    def _is_worth_keeping(self) -> bool:
        """A long block does not double its memory where to encode it anew costs little more."""
        if self.X.size < SMALL_COPY:
            return not self.is_tiny(ALL, USUAL_CENTERS)
        if self.n_columns <= NARROW:
            return False
        return self.X.dtype == np.float64 or self.divisors is not None or serves_as_is(self.X)

    def encode(self, index: Index) -> Encoded:
        if self.encoded is None:
            return Encoded.of(self.subset(index))
        return self.encoded.subset(index)

    def is_tiny(self, index: Index, k: int) -> bool:
        return self.count(index) * k * (self.n_columns + PAIR_COLUMNS) < TINY_JOB

    def distances(self, centers: Floats, index: Index = ALL) -> Floats:
        return accurate_distances(centers, self.read(index))

    def rough_distances(self, centers: Floats, index: Index = ALL) -> Floats:
        if self.encoded is None or self.is_tiny(index, len(centers)):
            return self.distances(centers, index)
        with np.errstate(over="ignore", invalid="ignore"):
            rough, doubtful = self.encode(index).rough_distances(centers)
        table = rough.astype(np.float64)
        table[:, doubtful] = self.distances(centers, among(index, doubtful))
        return table

    def exactly_nearest(self, centers: Floats, index: Index) -> Ints:
        return squared_distances(self.subset(index), centers).argmin(axis=1)

    def errors(self, centers: Floats, labels: Ints) -> Floats:
        errors = np.empty(len(self))
        for tile in tiles(len(self), 4 * self.n_columns):
            differences = centers.take(labels[tile], axis=0)
            differences -= self.subset(tile)
            errors[tile] = squared_norms(differences)
        return errors

    def sums(self, index: Index, labels: Ints, weights: Floats, k: int, anchor: Floats) -> Floats:
        sums = np.zeros((k, self.n_columns))
        for tile, part in self.in_tiles(index, 4 * self.n_columns):
            rows = self.read(part)
            if anchor.ndim == 2:
                own = anchor.take(labels[tile], axis=0)
                rows = np.subtract(rows, own, out=own)
            elif np.count_nonzero(anchor):
                rows = rows - anchor
            sums += sums_by_label(rows, labels[tile], k, weights[tile])
        return sums
