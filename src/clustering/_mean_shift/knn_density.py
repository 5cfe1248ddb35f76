"""Mean shift on a graph: each point climbs from neighbor to neighbor, up to a peak.

After Koontz, Narendra and Fukunaga (1976). A window holds a number of neighbors and not a
distance, so it is narrow where rows are dense and wide where they are sparse.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import cKDTree

from clustering._core.distances import squared_norms
from clustering._core.types import Floats, Ints
from clustering._mean_shift.summary import PILE, n_dimensions

# The number of others that a point is linked to grows with the table, within these bounds.
FEWEST_LINKS, MOST_LINKS = 2, 16
# Fewer rows than this are no cluster, unless they are a quarter of the table.
FEWEST_ROWS = 5
# Rows seldom fill more dimensions than this, however many columns they have.
MAX_DIMENSIONS = 3
# Keeps the logarithm of a distance finite where its square has underflowed.
TINY = 1e-150


@dataclass(frozen=True)
class Graph:
    """Points, each linked to its nearest. The tables are (points, links), nearest first."""

    points: Floats
    weights: Floats
    # The number of independent observations at each point, and the side of the cell they lie in.
    counts: Floats
    grains: Floats
    # The number of directions in which the points vary.
    n_dimensions: int
    neighbors: Ints
    lengths: Floats

    @classmethod
    def of(cls, points: Floats, weights: Floats, counts: Floats, grains: Floats) -> Graph:
        """Link distinct points. A lone one is linked to itself."""
        if len(points) == 1:
            itself = np.zeros((1, 1), np.intp)
            return cls(points, weights, counts, grains, 1, itself, np.ones((1, 1)))
        lengths, neighbors = cKDTree(points).query(points, _number_of_links(len(points)) + 1)
        lengths, neighbors = np.maximum(lengths[:, 1:], TINY), neighbors[:, 1:]  # Less itself.
        return cls(points, weights, counts, grains, n_dimensions(points), neighbors, lengths)

    @cached_property
    def heights(self) -> Floats:
        """The logarithm of the density at each point, divided by the number of dimensions."""
        return self.heights_within(MOST_LINKS)

    def heights_within(self, n_links: int) -> Floats:
        """`heights`, in windows of no more than this many neighbors."""
        window_weights = self.weights + self.weights[self.neighbors[:, :n_links]].sum(axis=1)
        radii = np.sqrt(np.mean(self.lengths[:, :n_links] ** 2, axis=1))
        return np.log(window_weights) / min(self.n_dimensions, MAX_DIMENSIONS) - np.log(radii)

    @cached_property
    def stretch(self) -> Floats:
        """A link's length over that of the neighbor's longest. It is 1 if the link is mutual."""
        return np.maximum(self.lengths / self.lengths[self.neighbors, -1], 1)


def _number_of_links(n_points: int) -> int:
    by_size = FEWEST_LINKS + int(np.sqrt(n_points)) // 2
    # Links that reach over more than an eighth of a small table would bridge its gaps.
    local = max(n_points // 8, FEWEST_LINKS)
    return min(by_size, local, MOST_LINKS, n_points - 1)


def climb_to_peaks(graph: Graph) -> tuple[Ints, Ints]:
    """The points that are peaks, and the basin of each point: which peak it climbs to."""
    ends = _steps(graph)
    while (ends[ends] != ends).any():
        ends = ends[ends]  # Each round doubles the steps taken.
    peaks, basins = np.unique(ends, return_inverse=True)
    return peaks, basins


def _steps(graph: Graph) -> Ints:
    """For each point, the higher neighbor nearest to its window's mean; for a peak, itself."""
    itself = np.arange(len(graph.points))
    offsets = graph.points[graph.neighbors] - graph.points[:, None]
    neighbor_weights = graph.weights[graph.neighbors]
    window_weights = graph.weights + neighbor_weights.sum(axis=1)
    shifts = np.einsum("ij,ijk->ik", neighbor_weights, offsets) / window_weights[:, None]
    misses = squared_norms(offsets - shifts[:, None])

    ranks = np.argsort(np.argsort(graph.heights, kind="stable"))  # Unlike heights, these never tie.
    is_higher = ranks[graph.neighbors] > ranks[:, None]
    # A link that is not mutual may cross a gap, so only a stray with no other may take one.
    is_mutual = graph.stretch == 1
    is_stray = ~is_mutual.any(axis=1) & (graph.counts < FEWEST_ROWS)
    is_allowed = is_higher & (is_mutual | is_stray[:, None])
    is_allowed[graph.counts >= PILE] = False  # Its own copies fill its window.
    best = np.where(is_allowed, misses, np.inf).argmin(axis=1)
    return np.where(is_allowed.any(axis=1), graph.neighbors[itself, best], itself)
