"""One block of rows, and what a task may ask of it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from clustering._core.frame import Encoded, Frame
from clustering._core.search import nearest
from clustering._core.types import ALL, Floats, Index, Ints


@dataclass(frozen=True, eq=False)
class Rows(ABC):
    """Consecutive rows of a table. X is the caller's memory, and is never written to."""

    is_sparse: ClassVar[bool] = False

    X: Any
    # None if all are 1.
    weights: Floats | None = None
    # The position of the first row in the whole table.
    start: int = 0
    # The rows in float32, if they are kept so, and in which frame.
    encoding: tuple[Frame, Encoded] | None = field(default=None, kw_only=True)

    def __len__(self) -> int:
        return self.X.shape[0]

    @property
    def n_columns(self) -> int:
        return self.X.shape[1]

    def weights_of(self, index: Index = ALL) -> Floats:
        """The weights of the indexed rows."""
        if self.weights is not None:
            return self.weights[index]
        positions = range(len(self))[index] if isinstance(index, slice) else index
        return np.ones(len(positions))

    def nearest(self, centers: Floats) -> Ints:
        """The nearest center to each row, by float64. Ties go to the lowest index."""
        return nearest(self, centers)

    @abstractmethod
    def encoded(self, frame: Frame) -> "Rows":
        """The same rows, with their float32 form kept if that pays over many passes."""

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

    @abstractmethod
    def errors(self, centers: Floats, labels: Ints) -> Floats:
        """Each row's squared distance to its own center."""

    @abstractmethod
    def sums(self, index: Index, clusters: Ints, weights: Floats, k: int, anchor: Floats) -> Any:
        """Σ weight·(row − anchor) over the indexed rows, by cluster: (k, d), perhaps sparse.

        `clusters` and `weights` are (sides, rows): a row counts once on each side, so it can join
        one cluster and leave another. `anchor` is one point, or one for each cluster.
        """
