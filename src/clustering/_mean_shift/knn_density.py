"""The k-nearest-neighbor density, and its modes, basins and saddles on the neighbor graph.

A point's window holds a number of neighbors and not a distance, so it is narrow where rows are
dense and wide where they are sparse.

1. `KNNGraph` gives each point an *edge* to each of its k nearest, and a density.
2. `hill_climb` is mean shift on that graph, after Koontz, Narendra and Fukunaga (1976). Each point
   steps from neighbor to denser neighbor, up to a *mode*. Those that reach one are its *basin*.
   In many dimensions, the graph is `denoised` first.
3. `find_saddles` finds the highest edge between each two basins that touch: their *saddle*.

Once the basins are merged into clusters, `find_background` marks the points of low density.

The constants of this module are heuristics.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property, partial

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree
from scipy.spatial import cKDTree

from clustering._core.distances import squared_distances, squared_norms
from clustering._core.rows import group_duplicates
from clustering._core.threads import parallel_map
from clustering._core.types import Bools, Floats, Frozen, Ints
from clustering._mean_shift.summary import POINT_MASS_COUNT, PointSummary, affine_dimension

# k grows with the number of points, within these bounds.
MIN_NEIGHBORS, MAX_NEIGHBORS = 2, 16
# Rows seldom fill more dimensions than this, however many columns they have.
MAX_INTRINSIC_DIMENSION = 3
# Fewer observations than this are no cluster, unless they are a quarter of the table.
MIN_CLUSTER_SIZE = 5
# Keeps the logarithm of a distance finite where its square has underflowed.
MIN_DISTANCE = 1e-150
# For speed alone: the points in a leaf of the k-d tree, and in one thread's share of the search.
LEAF_SIZE, SEARCH_POINTS = 48, 256


class KNNGraph:
    """The directed k-nearest-neighbor graph of a summary's n points, and their kNN density."""

    def __init__(self, summary: PointSummary) -> None:
        self.summary = summary
        self.points, self.weights, self.counts = summary.points, summary.weights, summary.counts
        # Both are (n, k), nearest first.
        self.neighbors, self.distances = nearest_neighbors(self.points)
        # The (n, k, d) vectors from each point to its neighbors.
        self.edges = self.points.take(self.neighbors, axis=0) - self.points[:, None]
        # Each edge's length over that of its far end's longest edge, or 1 if the edge is mutual.
        # An edge that is not mutual may cross empty space, from a sparse region to a dense one.
        self.stretch = np.maximum(self.distances / self.distances[self.neighbors, -1], 1)

        # The number of directions in which the points vary.
        self.dimension = affine_dimension(self.points)
        # This is near 1 for a thin line, in any number of columns.
        self.intrinsic_dimension = self.local_dimension(np.arange(len(self.points)))
        # The dimension in which densities are taken.
        self.density_dimension = min(self.dimension, MAX_INTRINSIC_DIMENSION)
        self.log_density = self.knn_log_density(MAX_NEIGHBORS)

    def local_dimension(self, points: Ints) -> float:
        """The maximum-likelihood intrinsic dimension at some points (Levina and Bickel, 2004)."""
        distances = self.distances[points]
        return 1 / max(float(np.log(distances[..., -1:] / distances).mean()), 1 / self.dimension)

    def knn_log_density(self, k: int) -> Floats:
        """The log of the kNN density f = W / rᵈ, *divided by d*: log(W)/d − log r, as (n,).

        W is the weight of a point and of its k nearest, and d is the dimension, at most
        MAX_INTRINSIC_DIMENSION. r is the root mean square of the k distances, which is steadier
        than the k-th distance of the classical estimate (Loftsgaarden and Quesenberry, 1965).
        Divided by d, a difference in log density is the log of a ratio of spacings.
        """
        window_weights = self.weights + self.weights[self.neighbors[:, :k]].sum(axis=1)
        radii = np.sqrt(np.mean(self.distances[:, :k] ** 2, axis=1))
        return np.log(window_weights) / self.density_dimension - np.log(radii)

    @cached_property
    def smoothed_log_density(self) -> Floats:
        """The mean `log_density` in each point's window. Its maximum depends less on chance.

        A stretched edge counts less, so that background does not borrow the density of a hotspot.
        """
        shares = self.stretch**-STRETCH_POWER
        sums = self.log_density + np.sum(shares * self.log_density[self.neighbors], axis=1)
        return sums / (1 + shares.sum(axis=1))

    def mean_shifts(self) -> Floats:
        """The (n, d) vectors from each point to the weighted mean of its window."""
        neighbor_weights = self.weights[self.neighbors]
        window_weights = self.weights + neighbor_weights.sum(axis=1)
        return np.einsum("ij,ijk->ik", neighbor_weights, self.edges) / window_weights[:, None]


def nearest_neighbors(points: Floats) -> tuple[Ints, Floats]:
    """The k nearest of each of n points, and their distances. A lone point is its own neighbor.

    k is 2 + √n/2, but no more than n/8, as longer edges would bridge the valleys of a small table.
    """
    n = len(points)
    if n == 1:
        return np.zeros((1, 1), np.intp), np.ones((1, 1))
    k = min(MIN_NEIGHBORS + int(np.sqrt(n)) // 2, max(n // 8, MIN_NEIGHBORS), MAX_NEIGHBORS, n - 1)
    search = partial(cKDTree(points, LEAF_SIZE).query, k=range(2, k + 2))  # The first is itself.
    found = parallel_map(search, np.array_split(points, 1 + n // SEARCH_POINTS))
    distances, neighbors = map(np.concatenate, zip(*found, strict=True))
    return neighbors, np.maximum(distances, MIN_DISTANCE)


# --- Hill climbing ---

# This share of the mean variance is added to each, which bounds how far a direction is stretched.
WHITENING_RIDGE = 0.02


def denoised(graph: KNNGraph) -> KNNGraph:
    """The graph to climb on. In many dimensions it is made anew, from points with less noise.

    There most of a distance is noise, so a neighbor is often of another cluster. Half a step of
    blurring mean shift (Fukunaga and Hostetler, 1975) averages out much of that noise. Whitening by
    the directions of the edges then shrinks the directions in which clusters are wide. In few
    dimensions, blurring would only make clumps.
    """
    if graph.intrinsic_dimension <= MAX_INTRINSIC_DIMENSION:
        return graph
    points, d = graph.points + graph.mean_shifts() / 2, graph.points.shape[1]
    directions = (graph.edges / graph.distances[..., None]).reshape(-1, d)
    variances, axes = np.linalg.eigh(directions.T @ directions / len(directions))
    points = points @ axes / np.sqrt(d * variances + WHITENING_RIDGE)
    return KNNGraph(replace(graph.summary, points=points))


def hill_climb(graph: KNNGraph) -> tuple[Ints, Ints]:
    """The indices of the modes, and the basin of each point: which of them it climbs to."""
    ends = _uphill_neighbors(graph)
    while (ends[ends] != ends).any():
        ends = ends[ends]  # Pointer jumping: each round doubles the steps taken.
    # Dequantization has spread equal rows apart, but no model can give them different labels.
    first_copies, row = group_duplicates(graph.summary.members)
    return np.unique(ends[first_copies[row]], return_inverse=True)


def _uphill_neighbors(graph: KNNGraph) -> Ints:
    """For each point, the denser neighbor nearest to the mean of its window; for a mode, itself.

    Koontz et al. take the steepest edge. Following the mean makes this a step of mean shift.
    """
    from_mean = squared_norms(graph.edges - graph.mean_shifts()[:, None])

    ranks = np.argsort(np.argsort(graph.log_density, kind="stable"))  # Ranks never tie.
    is_denser = ranks[graph.neighbors] > ranks[:, None]
    # Only an outlier, which has no mutual edge, may take an edge that is not mutual.
    is_mutual = graph.stretch == 1
    is_outlier = ~is_mutual.any(axis=1) & (graph.counts < MIN_CLUSTER_SIZE)
    is_allowed = is_denser & (is_mutual | is_outlier[:, None])
    is_allowed[graph.counts >= POINT_MASS_COUNT] = False  # Its own copies fill its window.
    itself, best = np.arange(len(ranks)), np.where(is_allowed, from_mean, np.inf).argmin(axis=1)
    return np.where(is_allowed.any(axis=1), graph.neighbors[itself, best], itself)


# --- Saddles ---

# A stretched edge may cross empty space. The spacing at its middle counts as wider by this power of
# its stretch, and the edge as weaker by the square of that.
STRETCH_POWER = 2


class Saddles(Frozen):
    """The saddles between basins, highest first, and then the bridges. They connect all basins."""

    # (saddles, 2): the points at the two ends of each.
    ends: Ints
    # The density at the lower end, as a share of the greatest density. It is 0 for a bridge.
    densities: Floats
    # (basins, basins), symmetric: the number of edges from either basin to the other.
    cut_sizes: Floats


def find_saddles(graph: KNNGraph, modes: Ints, basins: Ints) -> Saddles:
    """The highest edge between each two basins, and bridges between parts that no edge joins.

    With p = STRETCH_POWER, an edge from i to j counts as 1/stretch²ᵖ of an edge, and has

        height = min(log densityᵢ, log densityⱼ) − p·log(stretch).
    """
    source, slot = np.nonzero(basins[graph.neighbors] != basins[:, None])
    target, stretch = graph.neighbors[source, slot], graph.stretch[source, slot]
    edges = np.column_stack([source, target])

    cut_sizes = np.zeros((len(modes), len(modes)))
    np.add.at(cut_sizes, (basins[source], basins[target]), stretch ** (-2 * STRETCH_POWER))

    heights = graph.log_density[edges].min(axis=1) - STRETCH_POWER * np.log(stretch)
    edges = edges[np.argsort(-heights, kind="stable")]
    low, high = np.sort(basins[edges], axis=1).T
    _, first_of_each_pair = np.unique(low * len(basins) + high, return_index=True)
    ends = edges[np.sort(first_of_each_pair)]

    below_top = graph.log_density[ends].min(axis=1) - graph.log_density.max()
    densities = np.exp(graph.density_dimension * below_top)
    bridges = _find_bridges(graph.points, modes, basins, cut_sizes)
    densities = np.append(densities, np.zeros(len(bridges)))
    return Saddles(np.vstack([ends, bridges]), densities, cut_sizes + cut_sizes.T)


def _find_bridges(points: Floats, modes: Ints, basins: Ints, cut_sizes: Floats) -> Ints:
    """Pairs of points that join the connected components of the graph, the closest pair first.

    Where the minimum spanning tree of the modes passes from one component to another, the bridge
    is the closest pair of points from those two basins.
    """
    n_components, components = connected_components(sparse.csr_array(cut_sizes), directed=False)
    if n_components == 1:
        return np.empty((0, 2), np.intp)

    # In a sparse table, a distance of 0 would be no edge.
    between_modes = squared_distances(points[modes], points[modes]) + MIN_DISTANCE**2
    bridges = []
    for a, b in zip(*minimum_spanning_tree(sparse.csr_array(between_modes)).nonzero(), strict=True):
        if components[a] != components[b]:
            in_a, in_b = np.flatnonzero(basins == a), np.flatnonzero(basins == b)
            squares = squared_distances(points[in_a], points[in_b])
            i, j = np.unravel_index(squares.argmin(), squares.shape)
            bridges.append((squares.min(), in_a[i], in_b[j]))
    return np.array([ends for _, *ends in sorted(bridges)])


# --- Background ---

# A small window, so that a row just outside a cluster does not borrow the cluster's density.
BACKGROUND_NEIGHBORS = 6
# A cluster's peak is its densest points, which together have half the sum of all its densities. So
# background counts for little. But the peak's share of the points stays within these bounds.
MIN_PEAK_SHARE, MAX_PEAK_SHARE = 0.02, 0.1
# Background has 1 + BACKGROUND_SPACING/√d times the spacing of the peak, in d dimensions. Distances
# vary less in more dimensions, so a smaller excess is enough. But the peak must also be at least
# MIN_DENSITY_RATIO times as dense.
BACKGROUND_SPACING, MIN_DENSITY_RATIO = 3.5, 14
# A whole cluster is background if more than this share of its edges lead to clusters whose peaks
# are that much denser than its own, and its own rises above those edges by less than this share of
# that margin.
MAX_SHARE_TO_DENSER, MIN_RISE = 0.03, 0.4


def find_background(graph: KNNGraph, clusters: Ints) -> Bools:
    """Whether each point is far less dense than the peak of its cluster. No point mass is."""
    log_density, peaks, margin = _peaks(graph, clusters)
    return (log_density < peaks[clusters] - margin) & (graph.counts < POINT_MASS_COUNT)


def background_clusters(graph: KNNGraph, clusters: Ints) -> Bools:
    """Whether each cluster is only a flat stretch of the background around denser ones."""
    log_density, peaks, margin = _peaks(graph, clusters)
    to_denser = (peaks[clusters[graph.neighbors]] > peaks[clusters, None] + margin).mean(axis=1)
    n_to_denser = np.bincount(clusters, to_denser)
    rises = np.bincount(clusters, to_denser * (peaks[clusters] - log_density))
    has_mass = np.bincount(clusters, graph.counts >= POINT_MASS_COUNT) > 0
    touches_denser = n_to_denser > MAX_SHARE_TO_DENSER * np.bincount(clusters)
    return touches_denser & (rises < MIN_RISE * margin * n_to_denser) & ~has_mass


def _peaks(graph: KNNGraph, clusters: Ints) -> tuple[Floats, Floats, float]:
    """Each point's log density, that of each cluster's peak, and how far below that is background.

    A peak has at least MIN_CLUSTER_SIZE points, so that no prototype discloses a row.
    """
    log_density, d = graph.knn_log_density(BACKGROUND_NEIGHBORS), graph.dimension
    order, peaks = np.lexsort([-log_density, clusters]), []
    for own in np.split(log_density[order], np.bincount(clusters).cumsum()[:-1]):
        sums = np.exp(graph.density_dimension * (own - own[0])).cumsum()
        share = np.clip(np.mean(sums < sums[-1] / 2), MIN_PEAK_SHARE, MAX_PEAK_SHARE)
        peaks.append(own[: max(int(share * len(own)), MIN_CLUSTER_SIZE)][-1])
    ratio = max(1 + BACKGROUND_SPACING / np.sqrt(d), MIN_DENSITY_RATIO ** (1 / d))
    return log_density, np.array(peaks), float(np.log(ratio))
