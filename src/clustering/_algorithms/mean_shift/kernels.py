"""How hard a row pulls a seed from each distance. No pull ever rises with distance."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from clustering._core.distances import accurate_distances, within
from clustering._core.types import Floats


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
