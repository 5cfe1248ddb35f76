"""A block of sparse rows, which is never made dense."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from clustering._core.distances import CANCELED, own_and_other, squared_norms, tiles
from clustering._core.rows import Nearest, Rows
from clustering._core.types import ALL, Floats, Index, Ints


@dataclass(frozen=True, eq=False)
class SparseRows(Rows):
    """Rows of a float64 CSR array without repeated entries."""

    # The squared length of each row, if kept.
    norms: Floats | None = None

    def subset(self, index: Index) -> Any:
        whole = isinstance(index, slice) and len(range(len(self))[index]) == len(self)
        return self.X if whole else self.X[index]

    def read(self, index: Index = ALL) -> Floats:
        return self.subset(index).toarray()

    def magnitude(self) -> float:
        return float(np.abs(self.X.data).max(initial=0))

    def divided(self, unit: float) -> "SparseRows":
        return replace(self, X=_with_values(self.X, self.X.data / unit), norms=None)

    def normalized(self) -> "SparseRows":
        counts = np.diff(self.X.indptr)
        largest = np.maximum.reduceat(np.abs(self.X.data), self.X.indptr[:-1])
        X = _with_values(self.X, self.X.data / largest.repeat(counts))  # Squares stay in range.
        X.data /= np.sqrt(_row_norms(X)).repeat(counts)
        return replace(self, X=X, norms=None)

    def encoded(self) -> "SparseRows":
        return self if self.norms is not None else replace(self, norms=_row_norms(self.X))

    def nearest(
        self,
        centers: Floats,
        index: Ints | None = None,
        guess: Ints | None = None,
        horizons: Floats | None = None,
    ) -> Nearest:
        count = len(self) if index is None else len(index)
        labels, gaps = np.empty(count, np.intp), np.empty(count)
        for tile in tiles(count, 1 + len(centers) // 4):
            table = self.distances(centers, tile if index is None else index[tile])
            labels[tile] = table.argmin(axis=0)
            own, other = own_and_other(np.ascontiguousarray(table), labels[tile])
            gaps[tile] = np.sqrt(other) * (1 - 1e-6) - np.sqrt(own)  # The table's error is less.
        return Nearest(labels, gaps)

    def distances(self, centers: Floats, index: Index = ALL) -> Floats:
        X = self.subset(index)
        norms = _row_norms(X) if self.norms is None else self.norms[index]
        size = norms[:, None] + squared_norms(centers)
        table = size - 2 * (X @ centers.T)
        rows, near = np.nonzero(table < CANCELED * size)
        for tile in tiles(len(rows), 8 * self.n_columns):
            i, j = rows[tile], near[tile]
            table[i, j] = squared_norms(X[i].toarray() - centers[j])
        return table.T

    def errors(self, centers: Floats, labels: Ints) -> Floats:
        errors = np.empty(len(self))
        for tile in tiles(len(self), 1 + len(centers) // 4):
            table = self.distances(centers, tile)
            errors[tile] = table[labels[tile], np.arange(table.shape[1])]
        return errors

    def sums(self, index: Index, clusters: Ints, weights: Floats, k: int, anchor: Floats) -> Any:
        rows = np.broadcast_to(np.arange(len(self))[index], clusters.shape)
        members = csr_array((weights.ravel(), (clusters.ravel(), rows.ravel())), (k, len(self)))
        sums = members @ self.X
        return sums.toarray() - members.sum(axis=1)[:, None] * anchor if anchor.any() else sums


def _with_values(X: Any, values: Floats) -> Any:
    return csr_array((values, X.indices, X.indptr), X.shape)


def _row_norms(X: Any) -> Floats:
    return _with_values(X, X.data**2).sum(axis=1)
