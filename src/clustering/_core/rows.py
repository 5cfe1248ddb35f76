"""One block of rows, and what a task may ask of it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from clustering._core.distances import TILE_ENTRIES, tiles
from clustering._core.float32 import Bounded, Encoded
from clustering._core.types import ALL, Floats, Index, Ints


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
    def encode(self, index: Index) -> Encoded:
        """The indexed rows, at least one, in float32. The caller silences warnings of overflow."""

    @abstractmethod
    def is_tiny(self, index: Index, k: int) -> bool:
        """Whether float32 would cost more than it saves, for these rows and k centers."""

    @abstractmethod
    def exactly_nearest(self, centers: Floats, index: Index) -> Ints:
        """What `nearest` returns, from float64 alone."""

    def nearest(self, centers: Floats, index: Index = ALL) -> Ints:
        """The nearest center to each indexed row. Ties go to the lowest number."""
        if self.is_tiny(index, len(centers)):
            return self.exactly_nearest(centers, index)
        labels = np.empty(self.count(index), np.intp)
        for tile, part in self.in_tiles(index, self.search_width(len(centers))):
            with np.errstate(over="ignore", invalid="ignore"):
                labels[tile], doubtful = self.encode(part).nearest(centers)
            if len(doubtful):
                labels[tile][doubtful] = self.exactly_nearest(centers, among(part, doubtful))
        return labels

    def nearest_with_bounds(self, centers: Floats, guess: Ints, index: Index = ALL) -> Bounded:
        """`nearest`, and by how much. To check a `guess` at the labels is cheaper than a search."""
        labels, (own, other) = np.empty_like(guess), np.empty((2, len(guess)), np.float32)
        for tile, part in self.in_tiles(index, self.search_width(len(centers))):
            with np.errstate(over="ignore", invalid="ignore"):
                found = self.encode(part).bounds(centers, guess[tile])
            labels[tile], own[tile], other[tile] = found
            if len(doubtful := found.doubtful()):
                labels[tile][doubtful] = self.exactly_nearest(centers, among(part, doubtful))
                own[tile][doubtful], other[tile][doubtful] = np.inf, 0
        return Bounded(labels, own, other)

    def search_width(self, k: int) -> int:
        """The entries that a search holds for each row: its distances, and a dense row's copy."""
        return k if self.is_sparse else k + self.n_columns

    @abstractmethod
    def errors(self, centers: Floats, labels: Ints) -> Floats:
        """Each row's squared distance to its own center."""

    @abstractmethod
    def sums(self, index: Index, labels: Ints, weights: Floats, k: int, anchor: Floats) -> Any:
        """Σ weight·(row − anchor) over the indexed rows, by label: (k, d), perhaps sparse.

        `anchor` is one point, or one for each label.
        """


def among(index: Index, places: Ints) -> Ints:
    """The positions in the block of the rows at these places among the indexed ones."""
    if isinstance(index, slice):
        return (index.start or 0) + (index.step or 1) * places
    return index[places]
