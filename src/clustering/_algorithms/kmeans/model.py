"""A fitted k-means: its centers, and what they say of new rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from clustering._core.distances import tiles
from clustering._core.frame import Probe, frame_around
from clustering._core.model import Model
from clustering._core.rows import Rows
from clustering._core.search import is_tiny, nearest_labels
from clustering._core.statistics import inertia
from clustering._core.types import Floats, Ints
from clustering._core.units import unit_for_points


@dataclass(frozen=True, eq=False)
class Centers(Model, tag="centers"):
    """Each row belongs to the nearest center. Under the cosine metric, rows come at length 1."""

    # Divided by `unit`, as rows are before they are compared.
    points: Floats
    unit: float
    spherical: bool

    @classmethod
    def of(cls, centers: Floats, spherical: bool, for_sparse: bool) -> "Centers":
        """From centers in the caller's units."""
        points = np.asarray(centers, np.float64, "F" if for_sparse else "C")
        unit = unit_for_points(points)
        return cls(points if unit == 1 else points / unit, unit, spherical)

    def label(self, block: Rows) -> Ints:
        if is_tiny(block, len(block), len(self.points)):
            return self._in_unit(block).nearest(self.points).labels
        return nearest_labels(self._in_unit(block), self._probe(block.is_sparse))

    def inertia(self, block: Rows) -> float:
        """The weighted squares from the rows to their centers, in `unit`."""
        return inertia(self._in_unit(block), self.label(block), self.points)

    def distances(self, block: Rows) -> Floats:
        """The (rows, centers) table of Euclidean or cosine distances, in the caller's units."""
        block = self._in_unit(block)
        table = np.empty((len(block), len(self.points)))
        for tile in tiles(len(block), 4 * len(self.points)):
            squares = block.distances(self.points, tile).T
            table[tile] = squares / 2 if self.spherical else np.sqrt(squares) * self.unit
        return table

    def _probe(self, for_sparse_rows: bool) -> Probe:
        if for_sparse_rows not in self._probes:
            frame = frame_around(self.points, for_sparse_rows)
            self._probes[for_sparse_rows] = Probe.of(self.points, frame)
        return self._probes[for_sparse_rows]

    @cached_property
    def _probes(self) -> dict[bool, Probe]:
        """Made once for all blocks: with many columns, that costs as much as a block."""
        return {}

    def _in_unit(self, block: Rows) -> Rows:
        return block if self.unit == 1 else block.divided(self.unit)
