"""Rows as directions, for the cosine metric.

A row of zeros, such as a document of stop words, has no direction. It gets no weight, so it has
no part in the centers or the inertia. Its cosine distance to every center is 1, and that tie goes
to cluster 0.
"""

from dataclasses import dataclass, replace

import numpy as np

from clustering._algorithms.kmeans.model import Centers
from clustering._core.rows import Rows
from clustering._core.statistics import inertia
from clustering._core.types import Bools, Floats, Ints
from clustering._core.units import normalized


def are_empty(block: Rows) -> Bools:
    """Which rows are all zero."""
    return (block.X != 0).sum(axis=1) == 0


def count_empty(block: Rows) -> int:
    return int(np.count_nonzero(are_empty(block)))


def without_empty(block: Rows) -> Rows:
    """The same rows, with no weight on those that are all zero."""
    empty = are_empty(block)
    return replace(block, weights=np.where(empty, 0, block.weights_of())) if empty.any() else block


def on_sphere(block: Rows) -> Rows:
    """The rows at length 1."""
    return normalized(without_empty(block))


@dataclass(frozen=True, eq=False)
class Directions(Centers):
    """Centers of length 1, for rows of any length."""

    def label(self, block: Rows) -> Ints:
        return np.where(are_empty(block), 0, super().label(normalized(block)))

    def inertia(self, block: Rows) -> float:
        """The weighted cosine distances, which on the sphere are half the squares."""
        block = on_sphere(block)
        return inertia(block, super().label(block), self.points) / 2

    def distances(self, block: Rows) -> Floats:
        table = self._squares(normalized(block))
        table /= 2
        table[are_empty(block)] = 1
        return table
