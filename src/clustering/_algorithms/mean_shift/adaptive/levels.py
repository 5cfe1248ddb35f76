"""The finer and coarser clusterings that the joins give, and a bandwidth for each."""

import numpy as np

from clustering._algorithms.mean_shift.adaptive.background import find_thin
from clustering._algorithms.mean_shift.adaptive.basins import Graph
from clustering._algorithms.mean_shift.adaptive.merging import Merged
from clustering._algorithms.mean_shift.cells import scatter

# Levels are offered up to twice the chosen number of clusters, and this many more.
EXTRA_CLUSTERS = 8
# Bandwidths differ by at least this factor, so that a plot and three digits tell them apart.
LEAST_STEP = 1.02


def level_bandwidths(graph: Graph, merged: Merged, unseen_variance: float) -> dict[int, float]:
    """The bandwidth for each number of clusters, finest first.

    It is the root of the mean squared distance between two rows of one cluster, and a little more
    in few dimensions: about the window that a flat kernel needs for round clusters of that size.
    """
    chosen = merged.n_clusters
    most = min(2 * chosen + EXTRA_CLUSTERS, len(merged.groups))
    # A stray row far away must not set the bandwidth.
    weights = graph.weights * ~find_thin(graph, merged.clusters(chosen))
    bandwidths = {}
    for count in range(most, 0, -1):
        squares = scatter(graph.points, weights, merged.clusters(count))
        variance = weights @ squares / weights.sum() + unseen_variance
        width = np.sqrt(2 * variance * (1 + 1 / graph.n_dimensions))
        bandwidths[count] = float(max(width, graph.lengths.min() / 2))  # A pile has no width.

    for coarser in range(chosen - 1, 0, -1):
        bandwidths[coarser] = max(bandwidths[coarser], bandwidths[coarser + 1] * LEAST_STEP)
    for finer in range(chosen + 1, most + 1):
        bandwidths[finer] = min(bandwidths[finer], bandwidths[finer - 1] / LEAST_STEP)
    return bandwidths


def nearest_level(bandwidths: dict[int, float], wanted: float) -> int:
    """The number of clusters whose bandwidth is nearest to `wanted`, by ratio."""
    return min(bandwidths, key=lambda count: abs(np.log(bandwidths[count]) - np.log(wanted)))
