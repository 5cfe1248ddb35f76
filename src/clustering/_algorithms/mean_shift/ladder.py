"""Climb at every scale, and let the scales vote on the number of clusters."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from clustering._algorithms.mean_shift.climb import Climbers, Terrain, climb
from clustering._algorithms.mean_shift.kernels import Weighted
from clustering._algorithms.mean_shift.significance import real_peaks
from clustering._algorithms.mean_shift.windows import Windows
from clustering._core.dense_rows import DenseRows
from clustering._core.distances import accurate_distances
from clustering._core.types import Floats, Ints, Tick

RATIO = 2 ** (1 / 8)
MAX_LEVELS = 200
# Shares of the bandwidth within which climbers merge, on the way and at the end.
PASSING, FINAL = 0.02, 0.1
# A number of clusters needs half the votes of the best number, within these bounds. The upper one
# is a doubling of the bandwidth, so that groups very far apart do not outvote their own parts.
MIN_VOTES, ENOUGH_VOTES = 3, 8


@dataclass(frozen=True)
class Level:
    """The clusters at one bandwidth."""

    bandwidth: float
    centers: Floats
    # The cluster of each point.
    labels: Ints
    # Low while many points are still modes of their own.
    vote: float
    # Whether some peak is higher than the best of so many would be by chance.
    convincing: bool
    n_iter: int
    converged: bool


def first_bandwidth(points: Floats, neighbor: int) -> float:
    """The median distance from a point to its `neighbor`-th nearest."""
    squares = np.partition(accurate_distances(points, points), neighbor, axis=1)[:, neighbor]
    return float(np.sqrt(np.median(squares) or squares.max() or 1))


def ladder(
    points: Floats, weights: Floats, bandwidth: float, n_rings: int, max_iter: int, tick: Tick
) -> Iterator[Level]:
    """Yield a level for each bandwidth from this one up, each climbing from the last modes."""
    anchor = np.zeros(points.shape[1])
    windows = Windows(points, weights, anchor)
    terrain, n = Terrain(windows.totals, anchor), weights.sum()
    modes, mass = points, weights
    basin: Ints = np.arange(len(points))
    for _ in range(MAX_LEVELS):
        kernel = Weighted(bandwidth, n_rings)
        top, steps = climb(
            Climbers.at(modes, mass), terrain, kernel, max_iter, PASSING * bandwidth, 3
        )
        top = top.merged(FINAL * bandwidth)
        modes, mass, basin = top.positions, top.mass, top.basin[basin]

        candidates = np.flatnonzero((np.bincount(basin) >= 2) | (mass >= 5 * n / len(points)))
        vote = (mass[candidates].sum() / n) ** 2
        candidates = candidates if len(candidates) else mass.argmax(axis=0, keepdims=True)
        owner, z = real_peaks(modes[candidates], windows, bandwidth)
        survivors, cluster_of_candidate = np.unique(owner, return_inverse=True)
        centers = modes[candidates[survivors]]
        cluster = DenseRows(modes).nearest(centers)
        cluster[candidates] = cluster_of_candidate
        convincing = z > _chance_level(len(candidates), n, points.shape[1])
        yield Level(
            bandwidth, centers, cluster[basin], vote, convincing, steps, not top.moving.any()
        )

        tick()
        if n - mass.max() < 1.5:
            return
        bandwidth *= RATIO


def elect(levels: Sequence[Level]) -> Level | None:
    """The middle level of the largest number of clusters that persists; None for one cluster."""
    counts = np.array([len(level.centers) for level in levels])
    votes = np.array([level.vote for level in levels])
    tally = np.bincount(counts, votes * (counts >= 2))
    persistent = np.flatnonzero(tally >= np.clip(tally.max() / 2, MIN_VOTES, ENOUGH_VOTES))
    if not len(persistent) or not any(level.convincing for level in levels):
        return None
    running = np.cumsum(votes * (counts == persistent[-1]))
    return levels[running.searchsorted(running[-1] / 2)]


def _chance_level(n_candidates: int, n: float, n_columns: int) -> float:
    """A z-score that the best of so many peaks rarely reaches when there is only one cluster.

    On a line, every dip is a saddle with no way around it, so chance has many more tries.
    """
    return 1.3 * np.sqrt(np.log(n_candidates) + 0.75 * np.log(max(n, 1)) / n_columns**2)
