"""The finer and coarser clusterings that the joins give, and a bandwidth for each."""

import numpy as np

from clustering._algorithms.mean_shift.background import find_thin
from clustering._algorithms.mean_shift.basins import Graph
from clustering._algorithms.mean_shift.merging import Merged
from clustering._algorithms.mean_shift.summary import means_by_label
from clustering._core.distances import squared_norms
from clustering._core.types import Floats

# Levels are offered up to twice the chosen number of clusters, and this many more.
EXTRA_CLUSTERS = 8
# Bandwidths differ by at least this factor, so that a plot and three digits tell them apart.
LEAST_STEP = 1.02


def level_bandwidths(graph: Graph, merged: Merged, unseen_variance: float) -> dict[int, float]:
    """The bandwidth for each number of clusters, finest first.

    It is the root of the mean squared distance between two rows of one cluster, and a little more
    in few dimensions: about the window that a flat kernel needs for round clusters of that size.
    """
    # A stray row far away must not set the bandwidth.
    is_core = ~find_thin(graph, merged.clusters(merged.n_clusters))
    variances = _variances(graph.points, graph.weights * is_core, merged) + unseen_variance
    widths = np.sqrt(2 * variances * (1 + 1 / graph.n_dimensions))
    widths = np.maximum(widths, graph.lengths.min() / 2)  # Clusters of one point have none.
    most = min(2 * merged.n_clusters + EXTRA_CLUSTERS, len(widths))
    bandwidths = {count: float(widths[-count]) for count in range(most, 0, -1)}

    for coarser in range(merged.n_clusters - 1, 0, -1):
        bandwidths[coarser] = max(bandwidths[coarser], bandwidths[coarser + 1] * LEAST_STEP)
    for finer in range(merged.n_clusters + 1, most + 1):
        bandwidths[finer] = min(bandwidths[finer], bandwidths[finer - 1] / LEAST_STEP)
    return bandwidths


def nearest_level(bandwidths: dict[int, float], wanted: float) -> int:
    """The number of clusters whose bandwidth is nearest to `wanted`, by ratio."""
    return min(bandwidths, key=lambda count: abs(np.log(bandwidths[count]) - np.log(wanted)))


def _variances(points: Floats, weights: Floats, merged: Merged) -> Floats:
    """The variance within clusters before any join, and after each."""
    means, group_weights = means_by_label(points, weights, merged.basins)
    scatters = [weights @ squared_norms(points - means[merged.basins])]
    groups = np.arange(len(means))
    for join in merged.joins:
        one, other = groups[join]
        both = group_weights[one] + group_weights[other]
        share = group_weights[other] / both if both else 0
        apart = means[other] - means[one]
        scatters.append(scatters[-1] + group_weights[one] * share * (apart @ apart))
        means[one] += share * apart
        group_weights[one] = both
        groups[groups == other] = one
    return np.array(scatters) / weights.sum()
