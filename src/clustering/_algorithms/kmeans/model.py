"""A fitted k-means: its centers, and what they say of new rows."""

from dataclasses import dataclass

import numpy as np

from clustering._core.distances import tiles
from clustering._core.model import Model
from clustering._core.rows import Rows
from clustering._core.statistics import inertia
from clustering._core.types import Floats, Ints
from clustering._core.units import in_unit, unit_for_points


@dataclass(frozen=True, eq=False)
class Centers(Model):
    """Each row belongs to the nearest center."""

    # Divided by `unit`, as rows are before they are compared.
    points: Floats
    unit: float

    @classmethod
    def of(cls, centers: Floats, by_column: bool) -> "Centers":
        """From centers in the caller's units. Many sparse rows want them stored `by_column`."""
        points = np.asarray(centers, np.float64, "F" if by_column else "C")
        unit = unit_for_points(points)
        return cls(points if unit == 1 else points / unit, unit)

    def label(self, block: Rows) -> Ints:
        return in_unit(block, self.unit).nearest(self.points)

    def inertia(self, block: Rows) -> float:
        """The weighted squares from the rows to their centers, in `unit`."""
        return inertia(in_unit(block, self.unit), self.label(block), self.points)

    def distances(self, block: Rows) -> Floats:
        """The (rows, centers) table of distances, in the caller's units."""
        table = self._squares(in_unit(block, self.unit))
        np.sqrt(table, out=table)
        return table if self.unit == 1 else table * self.unit

    def _squares(self, block: Rows) -> Floats:
        table = np.empty((len(block), len(self.points)))
        for tile in tiles(len(block), len(self.points) * (1 if block.is_sparse else 4)):
            table[tile] = block.distances(self.points, tile).T
        return table
