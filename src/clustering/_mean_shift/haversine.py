"""Mean shift on the surface of the Earth, for `metric="haversine"`.

Latitudes and longitudes become points on a sphere in three dimensions, where there is no date line
and no pole. The Euclidean code then runs on them, and measures straight *chords*. A chord c grows
with the great-circle *arc* a over it, as c = 2R·sin(a/2R), so nearest neighbors and windows are
exact. What is left to do is to put each mean back on the sphere, and to convert between the two.

Within its window a kernel falls with the chord, as is usual for directional data: the Gaussian of
the chord is the von Mises–Fisher kernel. Up to 500 km, chord and arc differ by under 0.03%.
"""

from __future__ import annotations

import numpy as np
from scipy.special import cosdg, sindg

from clustering._core.distances import squared_norms
from clustering._core.model import Model, PrototypeModel
from clustering._core.rows import DenseRows, Rows
from clustering._core.types import Floats, Ints

# R, the Earth's mean radius in kilometers.
EARTH_RADIUS = 6371.0088


def nearest_on_sphere(points: Floats) -> Floats:
    """The points of the sphere that are nearest to some (n, 3) points, such as means."""
    norms = np.sqrt(squared_norms(points))[:, None]
    north_pole = np.array([0, 0, EARTH_RADIUS])  # From the very center, all are equally near.
    scaled = points * (EARTH_RADIUS / np.where(norms > 0, norms, 1))
    return np.where(norms > 0, scaled, north_pole)


class HaversineModel(Model, tag="places"):
    """Labels rows that are in degrees, by prototypes that are in three dimensions."""

    prototypes: PrototypeModel

    def label(self, block: Rows) -> Ints:
        return self.prototypes.label(block_to_sphere(block))

    def inertia(self, block: Rows) -> float:
        """Σᵢ wᵢ aᵢ², where aᵢ is the arc from a row to its cluster's center. All rows count."""
        block, model = block_to_sphere(block), self.prototypes
        assert model.centers is not None
        squares = block.squared_errors(model.centers, model.nearest_cluster(block))
        arcs = chords_to_arcs(np.sqrt(squares))
        return float(block.weights_of() @ arcs**2)


# --- Conversions ---


def block_to_sphere(block: Rows) -> Rows:
    """A block of latitudes and longitudes, as points on the sphere."""
    return DenseRows(degrees_to_points(block.read()), block.weights, block.start)


def degrees_to_points(degrees: Floats) -> Floats:
    """R·(cos φ cos λ, cos φ sin λ, sin φ), as (n, 3), for (n, 2) latitudes φ and longitudes λ."""
    latitudes, longitudes = degrees.T
    from_axis = cosdg(latitudes)  # Exactly 0 at the poles, where a cosine of radians is not.
    x, y = from_axis * cosdg(longitudes), from_axis * sindg(longitudes)
    return EARTH_RADIUS * np.column_stack([x, y, sindg(latitudes)])


def points_to_degrees(points: Floats) -> Floats:
    """The (n, 2) latitudes and longitudes of (n, 3) points."""
    x, y, z = points.T
    return np.degrees(np.column_stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)]))


def arc_to_chord(arc: float) -> float:
    """c = 2R·sin(a/2R). From half the way around, it is more than any chord."""
    if arc >= np.pi * EARTH_RADIUS:
        return 2.001 * EARTH_RADIUS
    return float(2 * EARTH_RADIUS * np.sin(arc / (2 * EARTH_RADIUS)))


def chords_to_arcs(chords: Floats | float) -> Floats:
    """a = 2R·arcsin(c/2R)."""
    return 2 * EARTH_RADIUS * np.arcsin(np.minimum(chords / (2 * EARTH_RADIUS), 1))
