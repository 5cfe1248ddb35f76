"""Merging micro-clusters: to keep the summary small, and to keep single rows out of it."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from clustering._algorithms.kmeans.stream.summary import Summary, room_for
from clustering._algorithms.kmeans.ward import ward_merge
from clustering._core.blocks import ArrayBlocks
from clustering._core.dense_rows import DenseRows
from clustering._core.distances import accurate_distances, tiles
from clustering._core.statistics import cluster_means, inertia
from clustering._core.types import Floats, Ints

# An overflowing summary is merged down to this share of its room, so that merging is rare.
MERGED_SHARE = 0.625
# The mean of one row is that row, and the mean of two gives each away to whoever knows the other.
FEWEST_ROWS = 3


def within_room(summary: Summary, k: int) -> Summary:
    """The summary, merged down by Ward's cost if it has outgrown its room."""
    room = room_for(k, summary.points.shape[1])
    if len(summary.points) <= room:
        return summary
    sites = ward_merge(summary.points, summary.weights, int(MERGED_SHARE * room))
    return _merged(summary, DenseRows(summary.points).nearest(sites))


def anonymous(summary: Summary, centers: Floats) -> Summary:
    """The summary, with each micro-cluster of too few rows joined to the nearest in its cluster.

    One that is alone in its cluster stays, as the center tells as much.
    """
    while len(exposed := np.flatnonzero(summary.counts < FEWEST_ROWS)):
        n = len(summary.points)
        neighbors = _nearest_in_cluster(summary.points, exposed, centers)
        if (neighbors == exposed).all():
            break
        links = csr_array((np.ones(len(exposed)), (exposed, neighbors)), (n, n))
        summary = _merged(summary, groups=connected_components(links)[1])
    return summary


def _nearest_in_cluster(points: Floats, index: Ints, centers: Floats) -> Ints:
    """For each indexed point, the nearest other one in its cluster; or itself, if there is none."""
    clusters, nearest = DenseRows(points).nearest(centers), index.copy()
    for tile in tiles(len(index), len(points)):
        own = index[tile]
        distances = accurate_distances(points[own], points)
        distances[clusters[own, None] != clusters] = np.inf
        distances[np.arange(len(own)), own] = np.finfo(np.float64).max
        nearest[tile] = distances.argmin(axis=1)
    return nearest


def _merged(summary: Summary, groups: Ints) -> Summary:
    """One micro-cluster for each group."""
    _, firsts, groups = np.unique(groups, return_index=True, return_inverse=True)
    points = ArrayBlocks.of(summary.points, summary.weights)
    labels = points.split(groups)
    means, totals = cluster_means(points, labels, summary.points[firsts])
    counts = np.bincount(groups, summary.counts).astype(np.float64)
    error = summary.error + points.sweep(inertia, labels, means)
    return Summary(means, totals.weight, counts, error)
