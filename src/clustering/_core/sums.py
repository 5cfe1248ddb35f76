"""Sums by label: the one way in which rows are added up by cluster."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csc_array

from clustering._core.types import Floats, Ints

# A sparse array takes as long to set up as a dense product of this many multiplications. An entry
# of the dense table of members counts as MEMBER_COLUMNS of them.
SMALL_PRODUCT = 2**18
MEMBER_COLUMNS = 8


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
    """The (k, columns) table of Σ weight·row over the finite rows of each label, 0 to k − 1.

    Rows in an array give an array, and rows in a CSR array give `SparseSums`.
    """
    n, d = rows.shape
    weights = np.ones(n) if weights is None else weights
    if not isinstance(rows, np.ndarray):
        are_ones = (weights == 1).all()
        values = rows.data if are_ones else rows.data * weights.repeat(np.diff(rows.indptr))
        return SparseSums((k, d), [(places_by_column(rows, labels, k), values)])
    if k * n * (d + MEMBER_COLUMNS) < SMALL_PRODUCT:
        members = np.zeros((k, n))
        members[labels, np.arange(n)] = weights
        return members @ rows
    return csc_array((weights, labels, np.arange(n + 1)), (k, n)) @ rows


def places_by_column(X: Any, labels: Ints, k: int) -> Ints:
    """For each value of a CSR array: where its column meets its row's label in a (k, d) table."""
    kind = np.int32 if k * X.shape[1] < 2**31 else np.int64
    places = np.multiply(X.indices, k, dtype=kind)
    places += labels.astype(kind).repeat(np.diff(X.indptr))
    return places
