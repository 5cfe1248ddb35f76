"""A block of sparse rows, which is never made dense."""

import copy
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from clustering._core.distances import CANCELED, pick_rows, squared_norms, tiles
from clustering._core.float32 import Encoded
from clustering._core.rows import Rows, among
from clustering._core.sums import places_by_column, sums_by_label
from clustering._core.types import ALL, Floats, Index, Ints

# Expanded distances that differ by less than this share of |x|² + |c|² may be in the wrong order.
TIED = 2.0**-40


@dataclass(frozen=True, eq=False)
class SparseRows(Rows):
    """Rows of a float64 CSR array without repeated entries."""

    is_sparse: ClassVar[bool] = True

    # The rows' squared lengths, if they are kept.
    norms: Floats | None = field(default=None, kw_only=True)

    def subset(self, index: Index) -> Any:
        return pick_rows(self.X, index)

    def read(self, index: Index = ALL) -> Floats:
        return self.subset(index).toarray()

    def divided(self, divisors: float | Floats) -> "SparseRows":
        for_each_value = np.broadcast_to(divisors, len(self)).repeat(np.diff(self.X.indptr))
        return replace(self, X=_with_values(self.X, self.X.data / for_each_value), norms=None)

    def prepared(self) -> "SparseRows":
        return replace(self, norms=self._norms_of(self.X, ALL))

    def _norms_of(self, X: Any, index: Index) -> Floats:
        if self.norms is None:
            return _with_values(X, np.square(X.data)).sum(axis=1)
        return self.norms[index]

    def _expanded(self, centers: Floats, index: Index) -> tuple[Floats, Floats]:
        """The (centers, rows) table of |x|² − 2·x·c + |c|², and that of |x|² + |c|²."""
        X = self.subset(index)
        size = squared_norms(centers)[:, None] + self._norms_of(X, index)
        return size - 2 * _products(X, centers).T, size

    def distances(self, centers: Floats, index: Index = ALL) -> Floats:
        table, size = self._expanded(centers, index)
        near, rows = np.divmod(np.flatnonzero(table < CANCELED * size), table.shape[1])
        table[near, rows] = _from_differences(self.X, among(index, rows), centers, near)
        return table

    def encode(self, index: Index) -> Encoded:
        X = self.subset(index)
        points = _with_values(X, X.data.astype(np.float32))
        norms = self._norms_of(points, index).astype(np.float32)
        # About zero, the rows stay sparse.
        return Encoded(np.zeros(1), points, norms, n_terms=int(np.diff(X.indptr).max()))

    def is_tiny(self, index: Index, k: int) -> bool:
        """To convert the centers costs as much as a product with a value in each column."""
        return bool(self.count(index) * self.X.nnz <= len(self) * self.n_columns)

    def exactly_nearest(self, centers: Floats, index: Index) -> Ints:
        labels = np.empty(self.count(index), np.intp)
        for tile, part in self.in_tiles(index, len(centers)):
            table, size = self._expanded(centers, part)
            labels[tile] = table.argmin(axis=0)
            may_win = table <= table.min(axis=0) + TIED * size.max(axis=0)
            if len(tied := np.flatnonzero(may_win.sum(axis=0) > 1)):
                labels[tile][tied] = self.distances(centers, among(part, tied)).argmin(axis=0)
        return labels

    def errors(self, centers: Floats, labels: Ints) -> Floats:
        X = self.X
        beside = centers.ravel(order="F").take(places_by_column(X, labels, len(centers)))
        beside *= X.data
        size = self._norms_of(X, ALL) + squared_norms(centers).take(labels)
        errors = size - 2 * _with_values(X, beside).sum(axis=1)
        canceled = np.flatnonzero(errors < CANCELED * size)
        errors[canceled] = _from_differences(X, canceled, centers, labels[canceled])
        return errors

    def sums(self, index: Index, labels: Ints, weights: Floats, k: int, anchor: Floats) -> Any:
        sums = sums_by_label(self.subset(index), labels, k, weights)
        if not anchor.any():
            return sums
        return sums.added_to() - np.bincount(labels, weights, k)[:, None] * anchor


def cut(X: Any, start: int, stop: int) -> Any:
    """Some consecutive rows of a CSR matrix as a float64 array, sharing its memory if it can."""
    pointers = X.indptr[start : stop + 1]
    stored = slice(pointers[0], pointers[-1])
    # The constructor would copy a small part of a large array.
    rows = sparse.csr_array((stop - start, X.shape[1]))
    rows.data, rows.indices = X.data[stored].astype(np.float64, copy=False), X.indices[stored]
    rows.indptr = pointers - pointers[0]
    return rows


def _with_values(X: Any, values: Floats) -> Any:
    """A CSR array with other values in the same places."""
    other = copy.copy(X)  # The constructor would check the indices, and perhaps copy them.
    other.data = values
    return other


def _products(X: Any, centers: Floats) -> Floats:
    """The (rows, centers) table of dot products."""
    if centers.flags.f_contiguous or not 0 < X.nnz <= X.shape[1]:
        return X @ centers.T
    # That would copy all of the centers, and these rows meet few of their columns.
    packed = sparse.csr_array((X.data, np.arange(X.nnz), X.indptr), (X.shape[0], X.nnz))
    return packed @ centers.T[X.indices]


def _from_differences(X: Any, rows: Ints, centers: Floats, labels: Ints) -> Floats:
    """The squared distance from each of these rows to one center, where the product canceled."""
    squares = np.empty(len(rows))
    for tile in tiles(len(rows), 64 * X.shape[1]) if len(rows) else ():
        squares[tile] = squared_norms(X[rows[tile]].toarray() - centers[labels[tile]])
    return squares
