"""One block of rows, and what a task may ask of it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from clustering._core.distances import TILE_ENTRIES, tiles
from clustering._core.types import ALL, Floats, Index, Ints


class Bounded(NamedTuple):
    """Each row's nearest center, and float32 bounds on its distances."""

    labels: Ints
    # The row's own center is no farther than `own`, and no other is nearer than `other`.
    own: Floats
    other: Floats


@dataclass(frozen=True, eq=False)
class Rows(ABC):
    """Consecutive rows of a table. X is the caller's memory, and is never written to.

    An `index` is `ALL`, or an array of positions; `subset`, `read` and `distances` take any slice.
    """

    is_sparse: ClassVar[bool] = False

    X: Any
    # None if all are 1.
    weights: Floats | None = None
    # The position of the first row in the whole table.
    start: int = 0

    def __len__(self) -> int:
        return self.X.shape[0]

    @property
    def n_columns(self) -> int:
        return self.X.shape[1]

    def weights_of(self, index: Index = ALL) -> Floats:
        """The weights of the indexed rows."""
        return np.ones(self.count(index)) if self.weights is None else self.weights[index]

    def count(self, index: Index) -> int:
        """The number of indexed rows."""
        if index is ALL:
            return self.X.shape[0]
        return len(range(len(self))[index] if isinstance(index, slice) else index)

    def in_tiles(self, index: Index, width: int) -> list[tuple[slice, Index]]:
        """For each tile of the indexed rows: its place among them, and its index in the block."""
        n_rows = self.count(index)
        if n_rows * width <= TILE_ENTRIES:
            return [(ALL, index)] if n_rows else []
        parts = tiles(n_rows, width)
        return [(tile, tile if isinstance(index, slice) else index[tile]) for tile in parts]

    @abstractmethod
    def prepared(self) -> "Rows":
        """The same rows, with whatever is worth keeping for many passes."""

    @abstractmethod
    def read(self, index: Index = ALL) -> Floats:
        """The indexed rows as a dense float64 array, which must not be written to."""

    @abstractmethod
    def subset(self, index: Index) -> Any:
        """The indexed rows as a float array or a sparse matrix, whichever X is."""

    @abstractmethod
    def divided(self, divisors: float | Floats) -> "Rows":
        """The rows divided by one number, or each by its own."""

    @abstractmethod
    def distances(self, centers: Floats, index: Index = ALL) -> Floats:
        """The (centers, indexed rows) table of squared distances, to about ten digits."""

    def rough_distances(self, centers: Floats, index: Index = ALL) -> Floats:
        """`distances` to at least two digits. Zeros are exact."""
        return self.distances(centers, index)

    @abstractmethod
    def nearest(self, centers: Floats, index: Index = ALL) -> Ints:
        """The nearest center to each indexed row, by float64. Ties go to the lowest number."""

    @abstractmethod
    def nearest_with_bounds(self, centers: Floats, guess: Ints, index: Index = ALL) -> Bounded:
        """`nearest`, and by how much. To check a `guess` at the labels is cheaper than a search."""

    @abstractmethod
    def errors(self, centers: Floats, labels: Ints) -> Floats:
        """Each row's squared distance to its own center."""

    @abstractmethod
    def sums(self, index: Index, labels: Ints, weights: Floats, k: int, anchor: Floats) -> Any:
        """Σ weight·(row − anchor) over the indexed rows, by label: (k, d), perhaps sparse.

        `anchor` is one point, or one for each label.
        """
