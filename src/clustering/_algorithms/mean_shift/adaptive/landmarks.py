"""From clustered points to what a model keeps: the clusters' peaks, and landmarks to label rows by.

A landmark is the mean of several points, so a model holds no row of the table.
"""

import numpy as np

from clustering._algorithms.mean_shift.adaptive.basins import Graph
from clustering._algorithms.mean_shift.cells import cell_means, halved, scatter
from clustering._algorithms.mean_shift.fixed.climb import ARRIVAL
from clustering._algorithms.mean_shift.kernels import Weighted, matching_width
from clustering._core.dense_rows import DenseRows
from clustering._core.distances import squared_norms
from clustering._core.labeling import Landmarks
from clustering._core.types import Floats, Ints
from clustering._core.views import View

# No cell is cut into halves of fewer points than this.
SMALLEST_CELL = 5
# Borders drawn point by point dodge links by chance, so plainer ones may cut this many more.
LEEWAY = 1.15
# Other borders bound the same clusters if no more than this share of each moves out.
MOST_MOVED = 0.25


def along_borders(graph: Graph, clusters: Ints, view: View) -> Landmarks:
    """Few landmarks, whose borders run through the valleys between the clusters.

    Each cluster starts as one cell. Where a point is nearest to the mean of another cluster's
    cell, that cell and its own are halved. So cells are small only where a border bends.
    """
    points, cells = graph.points, clusters
    allowed = LEEWAY * _links_cut(graph, clusters)
    while True:
        landmarks = landmarks_of(points, clusters, cells, view)
        nearest = DenseRows(points).nearest(landmarks.points)
        labels = landmarks.labels[nearest]
        is_wrong = labels != clusters
        is_cut = np.zeros(len(landmarks.points), bool)
        is_cut[cells[is_wrong]] = is_cut[nearest[is_wrong]] = True
        is_cut &= np.bincount(cells) >= 2 * SMALLEST_CELL
        keeps_most = np.bincount(clusters, is_wrong) <= MOST_MOVED * np.bincount(clusters)
        if not is_cut.any() or (keeps_most.all() and _links_cut(graph, labels) <= allowed):
            return landmarks
        cells = halved(points, cells, is_cut)


def _links_cut(graph: Graph, labels: Ints) -> float:
    """The weight of the links between clusters, of which those in dense places count most."""
    weights_across = graph.weights[graph.neighbors] * (labels[graph.neighbors] != labels[:, None])
    return float(np.sum(graph.weights * weights_across.sum(axis=1) / graph.lengths[:, -1]))


def landmarks_of(points: Floats, clusters: Ints, cells: Ints, view: View) -> Landmarks:
    """The mean of each cell, unweighted so that a heavy row does not show through."""
    _, one_of_each = np.unique(cells, return_index=True)
    return Landmarks(cell_means(points, np.ones(len(points)), cells), clusters[one_of_each], view)


def cluster_peaks(
    points: Floats, weights: Floats, clusters: Ints, max_iter: int
) -> tuple[Floats, int, bool]:
    """Climb within each cluster, at its own bandwidth. Return the peaks, the steps, and success."""
    from_mean = scatter(points, weights, clusters)
    variances = np.bincount(clusters, weights * from_mean) / np.bincount(clusters, weights)
    widths = np.sqrt(2 * variances) * matching_width("weighted", points.shape[1])
    widths[widths == 0] = 1  # A cluster of one point is at its peak already.

    # A mean may lie where its cluster has no rows, so start from the member nearest to it.
    by_nearness = np.argsort(from_mean, kind="stable")
    _, firsts = np.unique(clusters[by_nearness], return_index=True)
    peaks = points[by_nearness[firsts]]
    step, is_moving = 0, np.ones(len(peaks), bool)
    while step < max(max_iter, 1) and is_moving.any():
        step += 1
        offsets = points - peaks[clusters]
        pulls = Weighted(1).at(np.sqrt(squared_norms(offsets)) / widths[clusters])
        shifts = cell_means(offsets, weights * pulls, clusters)
        peaks[is_moving] += shifts[is_moving]
        is_moving &= np.sqrt(squared_norms(shifts)) > ARRIVAL * widths
    return peaks, step, not is_moving.any()
