"""Which rows belong to which center: the step of Lloyd's iteration that can be exchanged."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from clustering._algorithms.kmeans.empty import refill
from clustering._core.blocks import PerBlock, RowBlocks
from clustering._core.distances import squared_norms
from clustering._core.statistics import Totals, anchor_of, inertia
from clustering._core.types import Floats, Ints


class Space(NamedTuple):
    """Where the centers live: anywhere, or on a sphere. All runs on one table share it."""

    # Rows are summed as differences from this point, so that a large offset costs no digits.
    anchor: Floats
    # Whether rows and centers have length 1 (spherical k-means).
    spherical: bool = False

    @classmethod
    def of(cls, rows: RowBlocks, spherical: bool = False) -> "Space":
        return cls(anchor_of(rows), spherical)

    def project(self, centers: Floats, fallback: Floats) -> Floats:
        """Put the centers on the sphere, if there is one. A zero center has no direction."""
        if not self.spherical:
            return centers
        lengths = np.sqrt(squared_norms(centers))[:, None]
        return np.divide(centers, lengths, out=fallback.copy(order="K"), where=lengths > 0)


@dataclass(frozen=True)
class Assignment(ABC):
    """Centers, a label for each row, and the totals of the clusters that the labels make.

    A subclass is a rule for choosing the labels, with whatever it remembers between steps.
    """

    rows: RowBlocks
    space: Space
    centers: Floats
    labels: PerBlock
    totals: Totals

    @abstractmethod
    def moved_to(self, centers: Floats) -> "Assignment":
        """Assign the rows to new centers."""

    def means(self) -> Floats:
        """The mean of each cluster, once any empty one has taken a far row."""
        totals, anchor = self.totals, self.space.anchor
        if totals.has_empty:
            totals = refill(totals, self.rows, self.labels, self.centers, anchor)
        return self.space.project(totals.means(anchor, self.centers), self.centers)

    def inertia(self) -> float:
        """The weighted sum of squared distances from the rows to their centers."""
        return self.rows.sweep(inertia, self.labels, self.centers)

    def renumbered(self, order: Ints) -> "Assignment":
        """The same clusters, with center `order[j]` as center j."""
        labels = self.rows.revise(self.labels, _renumber, np.argsort(order))
        return replace(self, centers=self.centers[order], labels=labels, totals=self.totals[order])


# Makes the first assignment, from the rows and the first centers.
Assigner = Callable[[RowBlocks, Space, Floats], Assignment]


def _renumber(labels: Ints, number: Ints) -> Ints:
    return number.astype(labels.dtype).take(labels)
