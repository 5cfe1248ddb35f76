"""A block of sparse rows, which is never made dense."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from clustering._core.distances import (
    CANCELED,
    pick_rows,
    sparse_distances,
    sparse_norms,
    squared_norms,
    tiles,
    with_values,
)
from clustering._core.frame import Frame
from clustering._core.rows import Rows
from clustering._core.types import ALL, Floats, Index, Ints


@dataclass(frozen=True)
class SparseSums:
    """A (k, d) table of sums, as lists of terms that are yet to be added up.

    With many columns, a block's terms are far fewer than the entries of a table of its own.
    """

    shape: tuple[int, int]
    # Each is the places of some terms in the table, read by columns, and their values.
    terms: list[tuple[Ints, Floats]]

    def __add__(self, other: "SparseSums") -> "SparseSums":
        return SparseSums(self.shape, self.terms + other.terms)

    def added_to(self, table: Floats | None = None) -> Floats:
        """The sums as an array, on top of those in `table`."""
        sums = np.zeros(self.shape, order="F") if table is None else table.copy(order="F")
        for places, values in self.terms:
            # Given the dtype of an unpickled array, and not the very same object, `at` is slow.
            np.add.at(sums.T.reshape(-1), places, values.view(np.float64))
        return sums


@dataclass(frozen=True, eq=False)
class SparseRows(Rows):
    """Rows of a float64 CSR array without repeated entries."""

    is_sparse: ClassVar[bool] = True

    def subset(self, index: Index) -> Any:
        return pick_rows(self.X, index)

    def read(self, index: Index = ALL) -> Floats:
        return self.subset(index).toarray()

    def divided(self, divisors: float | Floats) -> "SparseRows":
        for_each_value = np.broadcast_to(divisors, len(self)).repeat(np.diff(self.X.indptr))
        return replace(self, X=with_values(self.X, self.X.data / for_each_value), encoding=None)

    def encoded(self, frame: Frame) -> "SparseRows":
        with np.errstate(over="ignore"):
            return replace(self, encoding=(frame, frame.encode(self.X)))

    def distances(self, centers: Floats, index: Index = ALL) -> Floats:
        return sparse_distances(self.subset(index), centers, squared_norms(centers)).T

    def errors(self, centers: Floats, labels: Ints) -> Floats:
        X = self.X
        beside = centers.ravel(order="F").take(_places(X, labels, len(centers)))
        products = with_values(X, beside * X.data).sum(axis=1)
        size = sparse_norms(X) + squared_norms(centers).take(labels)
        errors = size - 2 * products
        canceled = np.flatnonzero(errors < CANCELED * size)
        for tile in tiles(len(canceled), 8 * self.n_columns):
            rows = canceled[tile]
            errors[rows] = squared_norms(self.read(rows) - centers[labels[rows]])
        return errors

    def sums(self, index: Index, clusters: Ints, weights: Floats, k: int, anchor: Floats) -> Any:
        X, terms = self.subset(index), []
        for labels, signed in zip(clusters, weights, strict=True):
            values = X.data if (signed == 1).all() else X.data * signed.repeat(np.diff(X.indptr))
            terms.append((_places(X, labels, k), values))
        sums = SparseSums((k, self.n_columns), terms)
        if not anchor.any():
            return sums
        return sums.added_to() - np.bincount(clusters.ravel(), weights.ravel(), k)[:, None] * anchor


def cut(X: Any, start: int, stop: int) -> Any:
    """Some consecutive rows of a CSR matrix as a float64 array, sharing its memory if it can."""
    pointers = X.indptr[start : stop + 1]
    stored = slice(pointers[0], pointers[-1])
    # The constructor would copy a small part of a large array.
    rows = sparse.csr_array((stop - start, X.shape[1]))
    rows.data, rows.indices = X.data[stored].astype(np.float64, copy=False), X.indices[stored]
    rows.indptr = pointers - pointers[0]
    return rows


def _places(X: Any, labels: Ints, k: int) -> Ints:
    """For each stored value, where its column meets its row's cluster in a (k, d) table."""
    kind = np.int32 if k * X.shape[1] < 2**31 else np.int64
    places = np.multiply(X.indices, k, dtype=kind)
    places += labels.astype(kind).repeat(np.diff(X.indptr))
    return places
