"""From clustered landmarks to a model: the clusters' peaks, and the landmarks worth keeping."""

from dataclasses import replace

import numpy as np

from clustering._algorithms.mean_shift.basins import Graph
from clustering._algorithms.mean_shift.climb import ARRIVAL
from clustering._algorithms.mean_shift.kernels import Weighted, matching_width
from clustering._algorithms.mean_shift.summary import means_by_label
from clustering._core.dense_rows import DenseRows
from clustering._core.distances import squared_norms
from clustering._core.labeling import Landmarks
from clustering._core.types import Floats, Ints

# Other borders bound the same clusters if this share of each cluster stays in it.
LEAST_STAYING = 0.75
# Borders drawn row by row dodge rows by chance, so straight ones may be this much more crowded.
LEEWAY = 1.15


def cluster_peaks(
    points: Floats, weights: Floats, clusters: Ints, max_iter: int
) -> tuple[Floats, int, bool]:
    """Climb within each cluster, at its own bandwidth. Return the peaks, the steps, and success."""
    means, cluster_weights = means_by_label(points, weights, clusters)
    from_mean = squared_norms(points - means[clusters])
    scatters = np.bincount(clusters, weights * from_mean)
    widths = np.sqrt(2 * scatters / cluster_weights) * matching_width("weighted", points.shape[1])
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
        shifts, _ = means_by_label(offsets, weights * pulls, clusters)
        peaks[is_moving] += shifts[is_moving]
        is_moving &= np.sqrt(squared_norms(shifts)) > ARRIVAL * widths
    return peaks, step, not is_moving.any()


def straightened(landmarks: Landmarks, graph: Graph) -> Landmarks:
    """Just the clusters' means, if the straight borders between those lie as low in the valleys.

    Between round clusters of one size they do, and they are steadier than borders drawn row by row.
    """
    if graph.n_dimensions == 1:
        return landmarks  # Its borders are points.
    clusters = landmarks.labels
    means, weights = means_by_label(graph.points, graph.weights, clusters)
    by_mean = DenseRows(graph.points).nearest(means)
    staying = np.bincount(clusters, graph.weights * (by_mean == clusters))
    are_same_clusters = (staying >= LEAST_STAYING * weights).all()
    if are_same_clusters and _crowding(graph, by_mean) <= LEEWAY * _crowding(graph, clusters):
        return Landmarks.at_centers(means, landmarks.view)
    return landmarks


def _crowding(graph: Graph, clusters: Ints) -> float:
    """How densely rows lie along the borders: the links that cross them, the short ones most."""
    here, slot = np.nonzero(clusters[graph.neighbors] != clusters[:, None])
    there = graph.neighbors[here, slot]
    return float(np.sum(graph.weights[here] * graph.weights[there] / graph.lengths[here, -1]))


def condensed(landmarks: Landmarks) -> Landmarks:
    """Few of the landmarks, which still give all of them their labels (Hart, 1968).

    Only those near borders are needed, and labeling a row takes a look at each that is kept.
    """
    points, labels = landmarks.points, landmarks.labels
    rows = DenseRows(points)
    means, _ = means_by_label(points, np.ones(len(points)), labels)
    kept = np.unique(rows.distances(means).argmin(axis=1))
    while True:
        guesses = labels[kept[rows.nearest(points[kept])]]
        missed = np.setdiff1d(np.flatnonzero(guesses != labels), kept)
        if not len(missed):
            return replace(landmarks, points=points[kept], labels=labels[kept])
        # Take about as many as are kept already, for each of them mends its neighbors too.
        stride = 1 + len(missed) // (len(kept) + 1)
        kept = np.append(kept, missed[::stride])
