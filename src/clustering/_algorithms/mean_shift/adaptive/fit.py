"""The adaptive kernel, from rows to a model: `search` finds levels, `at_level` takes one.

A *point* stands for one or more rows. The points that climb to one peak are a *basin*, and the
highest link between two basins is their *pass*. Joining basins two at a time gives a clustering for
each number of clusters: a *level*.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from clustering._algorithms.mean_shift.adaptive.background import Footprints, all_over, find_thin
from clustering._algorithms.mean_shift.adaptive.basins import Graph, climb_to_peaks
from clustering._algorithms.mean_shift.adaptive.borders import find_borders
from clustering._algorithms.mean_shift.adaptive.landmarks import along_borders, cluster_peaks
from clustering._algorithms.mean_shift.adaptive.levels import level_bandwidths
from clustering._algorithms.mean_shift.adaptive.merging import Merged, merge_basins
from clustering._algorithms.mean_shift.adaptive.summary import Summary, summarize
from clustering._algorithms.mean_shift.settings import Fit, Settings
from clustering._core.blocks import RowBlocks
from clustering._core.labeling import numbered_by_size
from clustering._core.types import Tick


@dataclass(frozen=True)
class Levels:
    """All the clusterings that a search found."""

    summary: Summary
    graph: Graph
    merged: Merged
    # The bandwidth for each number of clusters, finest first.
    bandwidths: dict[int, float]


def search(rows: RowBlocks, rng: Generator, tick: Tick) -> Levels:
    """Let every row climb to a peak, and join the peaks that no real valley parts."""
    summary = summarize(rows, rng)
    graph = Graph.of(summary.points, summary.weights, summary.counts, summary.grains)
    peaks, basins = climb_to_peaks(graph)
    borders = find_borders(graph, peaks, basins)
    merged = merge_basins(graph, basins, borders, tick)
    bandwidths = level_bandwidths(graph, merged, summary.unseen_variance)
    return Levels(summary, graph, merged, bandwidths)


def at_level(rows: RowBlocks, levels: Levels, n_clusters: int, settings: Settings) -> Fit:
    """Set landmarks in the clusters of one level, and give each row to that of its nearest."""
    graph, view, clusters = levels.graph, levels.summary.view, levels.merged.clusters(n_clusters)

    # 1. Leave out any background. A cluster may go with it, so number them anew.
    is_core = np.ones(len(clusters), bool) if settings.cluster_all else ~find_thin(graph, clusters)
    points, weights = graph.points[is_core], graph.weights[is_core]
    _, clusters = np.unique(clusters[is_core], return_inverse=True)

    # 2. Climb to the centers. Those of a lone cluster or of projected points are left to be means.
    centers, n_iter, converged = None, 1, True
    if clusters.max() > 0 and view.axes is None:
        peaks, n_iter, converged = cluster_peaks(points, weights, clusters, settings.max_iter)
        centers = np.tile(levels.summary.mean, (len(peaks), 1))
        centers[:, view.columns] = peaks + np.asarray(view.origin)

    # 3. Set the landmarks, and label all rows by them.
    if settings.cluster_all:
        model = along_borders(graph, clusters, view)
    else:
        model = all_over(points, clusters, view)
    model, centers, labels = numbered_by_size(rows, model, centers)
    model = replace(model, centers=settings.space.snapped(centers))

    # 4. To mark background, give each landmark a reach. The rows must then be labeled again.
    if not settings.cluster_all:
        model, labels = Footprints.of(model, graph, is_core), None
    return Fit(model, labels, n_iter, converged)
