"""Sums by label: the one way in which rows are added up by cluster."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csc_array

from clustering._core.types import Floats, Ints

# To set up a sparse array takes as long as to add this many values one at a time.
FEW_VALUES = 2**13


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


def sums_by_label(rows: Any, labels: Ints, k: int, weights: Floats | None = None) -> Any:
    """The (k, columns) table of Σ weight·row over the rows of each label, from 0 to k − 1.

    Rows in an array give an array, and rows in a CSR array give `SparseSums`.
    """
    n, d = rows.shape
    weights = np.ones(n) if weights is None else weights
    if not isinstance(rows, np.ndarray):
        are_ones = (weights == 1).all()
        values = rows.data if are_ones else rows.data * weights.repeat(np.diff(rows.indptr))
        return SparseSums((k, d), [(places_by_column(rows, labels, k), values)])
    if 0 < rows.size < FEW_VALUES:
        places = d * labels.astype(np.intp, copy=False) + np.arange(d)[:, None]
        return np.bincount(places.ravel(), (weights * rows.T).ravel(), k * d).reshape(k, d)
    return csc_array((weights, labels, np.arange(n + 1)), (k, n)) @ rows


def places_by_column(X: Any, labels: Ints, k: int) -> Ints:
    """For each value of a CSR array: where its column meets its row's label in a (k, d) table."""
    kind = np.int32 if k * X.shape[1] < 2**31 else np.int64
    places = np.multiply(X.indices, k, dtype=kind)
    places += labels.astype(kind).repeat(np.diff(X.indptr))
    return places
