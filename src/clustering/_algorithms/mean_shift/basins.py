"""Mean shift on a graph: each landmark climbs from neighbor to neighbor, up to a peak.

After Koontz, Narendra and Fukunaga (1976). A window holds a number of neighbors and not a
distance, so it is narrow where rows are dense and wide where they are sparse.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import cKDTree

from clustering._core.distances import squared_norms
from clustering._core.types import Bools, Floats, Ints

# The number of others that a landmark is linked to grows with the table, within these bounds.
FEWEST_LINKS, MOST_LINKS = 2, 16
# Fewer rows than this are no cluster, unless they are a quarter of the table.
FEWEST_ROWS = 5
# Rows seldom fill more dimensions than this, however many columns they have.
MAX_DIMENSIONS = 3
# However evenly rows are spaced, their counts vary by this share of a standard error.
LEAST_EVENNESS = 0.55
# Spacing is judged from this many neighbors of at least so many landmarks, with this margin.
NEXT_FEW, FEWEST_TO_JUDGE, NEARLY_RANDOM = 6, 50, 0.9
# Keeps the logarithm of a distance finite where its square has underflowed.
TINY = 1e-150


@dataclass(frozen=True)
class Graph:
    """Landmarks, each linked to its nearest. The tables are (landmarks, links), nearest first."""

    points: Floats
    weights: Floats
    variances: Floats
    # The number of directions in which the points vary.
    n_dimensions: int
    neighbors: Ints
    lengths: Floats
    # A link's length over that of the neighbor's own longest link, or 1 if it is no longer.
    stretch: Floats
    # The logarithm of the density, for each dimension.
    heights: Floats

    @classmethod
    def of(cls, points: Floats, weights: Floats, variances: Floats) -> "Graph":
        """Link two or more distinct points."""
        n_dimensions = max(int(np.linalg.matrix_rank(points - points[0])), 1)
        n_links = _number_of_links(len(points), weights.mean())
        lengths, neighbors = cKDTree(points).query(points, n_links + 1)
        lengths, neighbors = np.maximum(lengths[:, 1:], TINY), neighbors[:, 1:]  # Less itself.
        heights = log_density(weights, neighbors, lengths, n_dimensions)
        stretch = np.maximum(lengths / lengths[neighbors, -1], 1)
        return cls(points, weights, variances, n_dimensions, neighbors, lengths, stretch, heights)

    @cached_property
    def dispersion(self) -> float:
        """How much counts vary, as a share of how they would if rows fell at random.

        Rows that are evenly spaced, as pixels or samples on a survey grid are, keep their nearest
        neighbor nearly as far as the next few. Among those, a small dip is no accident.
        """
        if len(self.points) < FEWEST_TO_JUDGE or np.ptp(self.weights):
            return 1.0
        lengths = self.lengths[:, :NEXT_FEW]
        seen = self.n_dimensions * np.log(lengths[:, -1] / lengths[:, 0]).mean()
        at_random = np.sum(1 / np.arange(1, lengths.shape[1]))  # Its mean for a Poisson process.
        return float(np.clip(seen / (NEARLY_RANDOM * at_random), LEAST_EVENNESS, 1) ** 2)

    @property
    def is_mutual(self) -> Bools:
        """Whether the neighbor links back."""
        return self.stretch == 1


def _number_of_links(n_points: int, rows_each: float) -> int:
    by_size = FEWEST_LINKS + int(np.sqrt(n_points)) // 2
    # Landmarks that each stand for many rows need fewer neighbors to tell the density.
    enough = max(int(MOST_LINKS / max(rows_each, 1) ** 0.25), MOST_LINKS // 2)
    # Links that reach over more than an eighth of a small table would bridge its gaps.
    local = max(n_points // 8, FEWEST_LINKS)
    return min(by_size, enough, local, n_points - 1)


def log_density(weights: Floats, neighbors: Ints, lengths: Floats, n_dimensions: int) -> Floats:
    """The logarithm of weight ÷ volume in each point's window, for each dimension."""
    window_weights = weights + weights[neighbors].sum(axis=1)
    radii = np.sqrt(np.mean(lengths**2, axis=1))
    return np.log(window_weights) / min(n_dimensions, MAX_DIMENSIONS) - np.log(radii)


def climb_to_peaks(graph: Graph) -> tuple[Ints, Ints]:
    """The landmarks that are peaks, and the basin of each landmark: which peak it climbs to."""
    ends = _steps(graph)
    while (ends[ends] != ends).any():
        ends = ends[ends]  # Each round doubles the steps taken.
    peaks, basins = np.unique(ends, return_inverse=True)
    return peaks, basins


def _steps(graph: Graph) -> Ints:
    """For each landmark, the higher neighbor nearest to its window's mean; for a peak, itself."""
    itself = np.arange(len(graph.points))
    offsets = graph.points[graph.neighbors] - graph.points[:, None]
    neighbor_weights = graph.weights[graph.neighbors]
    window_weights = graph.weights + neighbor_weights.sum(axis=1)
    shifts = np.einsum("ij,ijk->ik", neighbor_weights, offsets) / window_weights[:, None]
    misses = squared_norms(offsets - shifts[:, None])

    ranks = np.argsort(np.argsort(graph.heights, kind="stable"))  # Unlike heights, these never tie.
    is_higher = ranks[graph.neighbors] > ranks[:, None]
    # A link that is not mutual may cross a gap, so only a stray with no other may take one.
    is_stray = ~graph.is_mutual.any(axis=1) & (graph.weights < FEWEST_ROWS)
    is_allowed = is_higher & (graph.is_mutual | is_stray[:, None])
    best = np.where(is_allowed, misses, np.inf).argmin(axis=1)
    return np.where(is_allowed.any(axis=1), graph.neighbors[itself, best], itself)
