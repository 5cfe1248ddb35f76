"""Where seeds move: through the space of the columns, or over the surface of the Earth.

Places on Earth become points in three dimensions, where there is no date line and no pole. A
straight chord between two of them grows with the arc, so nearest neighbors and windows are exact.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import cosdg, sindg

from clustering._algorithms.mean_shift.kernels import Flat, Kernel
from clustering._core.dense_rows import DenseRows
from clustering._core.distances import squared_norms
from clustering._core.labeling import Landmarks
from clustering._core.model import Model
from clustering._core.rows import Rows
from clustering._core.types import Floats, Ints

# The mean radius, in kilometers.
EARTH_RADIUS = 6371.0088


class Space:
    """Euclidean space, which the methods of `Globe` have nothing to change in."""

    def snapped(self, points: Floats) -> Floats:
        """The nearest points of this space."""
        return points

    def distance(self, chord: float) -> float:
        """The distance within this space between two points that a straight chord joins."""
        return chord

    def on_chords(self, kernel: Kernel) -> Kernel:
        """The same kernel, for distances that are given as straight chords."""
        return kernel


class Globe(Space):
    """The surface of a sphere the size of the Earth, in kilometers from its center."""

    def snapped(self, points: Floats) -> Floats:
        lengths = np.sqrt(squared_norms(points))[:, None]
        north_pole = np.array([0, 0, EARTH_RADIUS])  # From the very center, any way is as near.
        scaled = points * (EARTH_RADIUS / np.where(lengths > 0, lengths, 1))
        return np.where(lengths > 0, scaled, north_pole)

    def distance(self, chord: float) -> float:
        return float(arcs_of(np.array(chord)))

    def on_chords(self, kernel: Kernel) -> Kernel:
        chord = chord_of(kernel.bandwidth)
        return Flat(chord) if isinstance(kernel, Flat) else OverArcs(chord, kernel)


@dataclass(frozen=True)
class OverArcs(Kernel):
    """A kernel of great-circle distance, as a kernel of the chord."""

    of_arcs: Kernel

    @property
    def merge_radius(self) -> float:
        return min(chord_of(self.of_arcs.merge_radius), self.bandwidth)

    @property
    def resolution(self) -> float:
        return chord_of(self.of_arcs.resolution)

    def at(self, distances: Floats) -> Floats:
        return self.of_arcs.at(arcs_of(distances))


def chord_of(arc: float) -> float:
    """The straight distance under an arc. Past half the way around, more than any chord."""
    if arc >= np.pi * EARTH_RADIUS:
        return 2.001 * EARTH_RADIUS
    return float(2 * EARTH_RADIUS * np.sin(arc / (2 * EARTH_RADIUS)))


def arcs_of(chords: Floats) -> Floats:
    """The great-circle distances over these chords."""
    return 2 * EARTH_RADIUS * np.arcsin(np.minimum(chords / (2 * EARTH_RADIUS), 1))


def points_of(degrees: Floats) -> Floats:
    """The points at these latitudes and longitudes."""
    latitudes, longitudes = degrees.T
    from_axis = cosdg(latitudes)  # Exactly 0 at the poles, where a cosine of radians is not.
    x, y = from_axis * cosdg(longitudes), from_axis * sindg(longitudes)
    return EARTH_RADIUS * np.column_stack([x, y, sindg(latitudes)])


def degrees_of(points: Floats) -> Floats:
    """The latitudes and longitudes of these points."""
    x, y, z = points.T
    return np.degrees(np.column_stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)]))


def on_globe(block: Rows) -> Rows:
    """A block of latitudes and longitudes, as points."""
    return DenseRows(points_of(block.read()), block.weights, block.start)


@dataclass(frozen=True, eq=False)
class Places(Model, tag="places"):
    """Landmarks on the globe, for rows that are in degrees."""

    landmarks: Landmarks

    def label(self, block: Rows) -> Ints:
        return self.landmarks.label(on_globe(block))

    def inertia(self, block: Rows) -> float:
        """The weighted squares of the great-circle distances to the rows' clusters' centers."""
        block, centers = on_globe(block), self.landmarks.centers
        assert centers is not None
        labels = self._for_all_rows.label(block)
        arcs = arcs_of(np.sqrt(block.errors(centers, labels)))
        return float(block.weights_of() @ arcs**2)

    @property
    def _for_all_rows(self) -> Landmarks:
        return Landmarks(self.landmarks.points, self.landmarks.labels, self.landmarks.view)
