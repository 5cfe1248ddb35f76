"""A fitted k-means: its centers, and what they say of new rows."""

from dataclasses import dataclass

import numpy as np

from clustering._core.distances import tiles
from clustering._core.frame import Probe, frame_around
from clustering._core.model import Model
from clustering._core.rows import Rows
from clustering._core.search import is_tiny, nearest_labels
from clustering._core.statistics import inertia
from clustering._core.types import Floats, Ints
from clustering._core.units import in_unit, unit_for_points


@dataclass(frozen=True, eq=False)
class Centers(Model, tag="centers"):
    """Each row belongs to the nearest center. Under the cosine metric, rows come at length 1."""

    # Divided by `unit`, as rows are before they are compared.
    points: Floats
    unit: float
    spherical: bool

    @classmethod
    def of(cls, centers: Floats, spherical: bool, by_column: bool) -> "Centers":
        """From centers in the caller's units. Many sparse rows want them stored `by_column`."""
        points = np.asarray(centers, np.float64, "F" if by_column else "C")
        unit = unit_for_points(points)
        return cls(points if unit == 1 else points / unit, unit, spherical)

    def label(self, block: Rows) -> Ints:
        if is_tiny(block, len(block), len(self.points)):
            return in_unit(block, self.unit).nearest(self.points)
        return nearest_labels(in_unit(block, self.unit), self._probe(block.is_sparse))

    def inertia(self, block: Rows) -> float:
        """The weighted squares from the rows to their centers, in `unit`."""
        return inertia(in_unit(block, self.unit), self.label(block), self.points)

    def distances(self, block: Rows) -> Floats:
        """The (rows, centers) table of Euclidean or cosine distances, in the caller's units."""
        block = in_unit(block, self.unit)
        table = np.empty((len(block), len(self.points)))
        for tile in tiles(len(block), len(self.points) * (1 if block.is_sparse else 4)):
            squares = block.distances(self.points, tile).T
            if self.spherical:
                np.divide(squares, 2, out=table[tile])
            else:
                np.sqrt(squares, out=table[tile])
        if self.unit != 1 and not self.spherical:
            table *= self.unit
        return table

    def _probe(self, for_sparse: bool) -> Probe:
        """Made once for all blocks, as with many columns it costs as much as a block."""
        # `cached_property` would hold a lock, which a forked child could inherit.
        made: dict[bool, Probe] = vars(self).setdefault("_probes", {})
        if for_sparse not in made:
            made[for_sparse] = Probe.of(self.points, frame_around(self.points, for_sparse))
        return made[for_sparse]
