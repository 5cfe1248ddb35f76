"""How hard a row pulls a seed from each distance. No pull ever rises with distance."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import cosdg, sindg

from clustering._core.distances import accurate_distances, squared_norms, within
from clustering._core.model import Model, PrototypeModel
from clustering._core.rows import DenseRows, Rows
from clustering._core.types import Floats, Ints, Progress


@dataclass(frozen=True)
class Kernel(ABC):
    """A pull for each distance."""

    bandwidth: float

    @property
    def merge_radius(self) -> float:
        """Seeds that come this close on the way go on as one."""
        return self.bandwidth / 100

    @property
    def resolution(self) -> float:
        """Seeds that end this close are on one hilltop, too flat for them to have met."""
        return self.bandwidth

    @abstractmethod
    def at(self, distances: Floats) -> Floats:
        """The pull at each distance. May overwrite `distances`."""

    def between(self, seeds: Floats, rows: Floats) -> Floats:
        """The (seeds, rows) table of pulls."""
        squares = accurate_distances(seeds, rows)
        return self.at(np.sqrt(squares, out=squares))


class Flat(Kernel):
    """1 up to and including the bandwidth, and 0 beyond."""

    @property
    def merge_radius(self) -> float:
        return 0  # Any more would depart from scikit-learn's result.

    def at(self, distances: Floats) -> Floats:
        return (distances <= self.bandwidth).astype(np.float64)

    def between(self, seeds: Floats, rows: Floats) -> Floats:
        return within(seeds, rows, self.bandwidth).astype(np.float64)


@dataclass(frozen=True)
class Weighted(Kernel):
    """The bandwidth is cut into R rings, and a row in ring i = 0, 1, … pulls (R − 1 − i)²."""

    n_rings: int = 100

    @property
    def merge_radius(self) -> float:
        return self.bandwidth / self.n_rings

    @property
    def resolution(self) -> float:
        return self.bandwidth / 3  # The σ of a Gaussian that smooths as much.

    def at(self, distances: Floats) -> Floats:
        distances *= self.n_rings / self.bandwidth
        ring = np.floor(np.minimum(distances, self.n_rings - 1, out=distances), out=distances)
        return np.square(np.subtract(self.n_rings - 1, ring, out=ring), out=ring)


class Gaussian(Kernel):
    """exp(−d²/2σ²), where σ is the bandwidth."""

    # At this many σ the pull is under half of float64's epsilon, and counts as 0.
    REACH = 8.6

    def at(self, distances: Floats) -> Floats:
        u = np.minimum(distances / self.bandwidth, self.REACH)
        return np.exp(-0.5 * u * u) * (u < self.REACH)


def kernel_named(name: str, bandwidth: float, n_rings: int) -> Kernel:
    """The kernel that "flat", "weighted" or "gaussian" stands for."""
    if name == "weighted":
        return Weighted(bandwidth, n_rings)
    return Flat(bandwidth) if name == "flat" else Gaussian(bandwidth)


def matching_width(name: str, d: int) -> float:
    """The bandwidth at which a kernel smooths d dimensions as much as a flat one of 1 does."""
    weighted = ((d + 3) * (d + 4) / ((d + 1) * (d + 2))) ** 0.5  # The same mean squared radius.
    return {"weighted": weighted, "gaussian": weighted / 3}.get(name, 1.0)


# --- Where seeds move: through the space of the columns, or over the surface of the Earth.
#
# Places on Earth become points in three dimensions, where there is no date line and no pole. A
# straight chord between two of them grows with the arc, so nearest neighbors and windows are exact.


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

    landmarks: PrototypeModel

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
    def _for_all_rows(self) -> PrototypeModel:
        return PrototypeModel(self.landmarks.points, self.landmarks.labels, self.landmarks.view)


# --- What both ways of fitting take, and what they give back.


class Settings(NamedTuple):
    """The caller's choices, checked."""

    space: Space
    cluster_all: bool
    max_iter: int
    progress: Progress


class Fit(NamedTuple):
    """The model, whose `centers` are set, and how the climb went."""

    model: PrototypeModel
    # The rows' labels, if they are at hand.
    labels: Ints | None
    n_iter: int
    converged: bool
