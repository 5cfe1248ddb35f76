"""One block of rows, and what a task may ask of it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from clustering._core.types import ALL, Floats, Index, Ints

AnyRows = TypeVar("AnyRows", bound="Rows")


class Nearest(NamedTuple):
    """Each row's nearest center, and a lower bound on how much farther the next one is."""

    labels: Ints
    gaps: Floats


@dataclass(frozen=True, eq=False)
class Rows(ABC):
    """Consecutive rows of a table. X is the caller's memory, and is never written to."""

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
        if self.weights is not None:
            return self.weights[index]
        return np.ones(len(range(len(self))[index]) if isinstance(index, slice) else len(index))

    def reweighted(self: AnyRows, weights: Floats | None) -> AnyRows:
        """The same rows under other weights."""
        return replace(self, weights=weights)

    def encoded(self) -> "Rows":
        """The same rows, prepared for many passes."""
        return self

    def collapsed(self) -> "Rows":
        """The rows with duplicates merged into weights, where that pays. See `expand`."""
        return self

    def expand(self, values: Ints) -> Ints:
        """Turn a value for each row here into a value for each row before `collapsed`."""
        return values

    @abstractmethod
    def read(self, index: Index = ALL) -> Floats:
        """The indexed rows as a dense float64 array, which must not be written to."""

    @abstractmethod
    def subset(self, index: Index) -> Any:
        """The indexed rows as a float array or a sparse matrix, whichever X is."""

    @abstractmethod
    def magnitude(self) -> float:
        """The largest absolute value in X; not finite if some value is not."""

    @abstractmethod
    def divided(self, unit: float) -> "Rows":
        """The rows in another unit."""

    @abstractmethod
    def normalized(self) -> "Rows":
        """The rows at length 1. None may be zero."""

    @abstractmethod
    def nearest(
        self,
        centers: Floats,
        index: Ints | None = None,
        guess: Ints | None = None,
        horizons: Floats | None = None,
    ) -> Nearest:
        """The nearest center to each indexed row, by float64. Ties go to the lowest index.

        `guess` holds likely labels for those rows: checking one is cheaper than searching.
        With `horizons`, the next center counts as no farther than the row's own center's horizon,
        less the row's distance to that.
        """

    @abstractmethod
    def distances(self, centers: Floats, index: Index = ALL) -> Floats:
        """The (centers, indexed rows) table of squared distances, to about ten digits."""

    def rough_distances(self, centers: Floats) -> Floats:
        """`distances` to at least two digits, and mostly six. Zeros are exact."""
        return self.distances(centers)

    @abstractmethod
    def errors(self, centers: Floats, labels: Ints) -> Floats:
        """Each row's squared distance to its own center."""

    @abstractmethod
    def sums(self, index: Index, clusters: Ints, weights: Floats, k: int, anchor: Floats) -> Any:
        """Σ weight·(row − anchor) over the indexed rows, by cluster: (k, d), perhaps sparse.

        `clusters` and `weights` are (sides, rows): a row counts once on each side, so it can join
        one cluster and leave another. `anchor` is one point, or one for each cluster.
        """
