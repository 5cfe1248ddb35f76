"""Mean shift, from rows to a model.

With a kernel and a bandwidth, seeds climb over all rows, and each row takes its nearest mode:
that is `at_bandwidth`. With neither, `search` finds clusters of any shape at several levels, and
`at_level` makes a model of one.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from clustering._algorithms.mean_shift.background import Footprints, all_over, find_thin
from clustering._algorithms.mean_shift.basins import Graph, climb_to_peaks
from clustering._algorithms.mean_shift.borders import find_borders
from clustering._algorithms.mean_shift.fixed import find_modes
from clustering._algorithms.mean_shift.kernels import Flat, Kernel, kernel_named, matching_width
from clustering._algorithms.mean_shift.landmarks import along_borders, cluster_peaks
from clustering._algorithms.mean_shift.levels import level_bandwidths
from clustering._algorithms.mean_shift.merging import Merged, merge_basins
from clustering._algorithms.mean_shift.seeds import Seeding
from clustering._algorithms.mean_shift.spaces import Space
from clustering._algorithms.mean_shift.summary import Summary, summarize
from clustering._algorithms.mean_shift.tuning import best_factor
from clustering._core.blocks import RowBlocks
from clustering._core.labeling import Landmarks, numbered_by_size
from clustering._core.types import Ints, Tick


@dataclass(frozen=True)
class Settings:
    """What both ways of fitting take."""

    space: Space
    cluster_all: bool
    max_iter: int
    tick: Tick


class Fit(NamedTuple):
    """The model, whose `centers` are set, and how the climb went."""

    model: Landmarks
    # The rows' labels, if they are at hand.
    labels: Ints | None
    n_iter: int
    converged: bool


@dataclass(frozen=True)
class Levels:
    """All the clusterings that a search found."""

    summary: Summary
    graph: Graph
    merged: Merged
    # The bandwidth for each number of clusters, finest first.
    bandwidths: dict[int, float]


def at_bandwidth(rows: RowBlocks, kernel: Kernel, seeding: Seeding, settings: Settings) -> Fit:
    """Climb from the seeds, and give each row to its nearest mode."""
    kernel = settings.space.on_chords(kernel)
    modes = find_modes(rows, kernel, settings.space, seeding, settings.max_iter, settings.tick)
    model, centers, labels = Landmarks.at_centers(modes.centers), modes.centers, None
    if not isinstance(kernel, Flat):  # That one keeps scikit-learn's order.
        model, centers, labels = numbered_by_size(rows, model, centers)
    if not settings.cluster_all:
        model, labels = replace(model, reach=kernel.bandwidth), None
    return Fit(replace(model, centers=centers), labels, modes.n_iter, modes.converged)


def search(rows: RowBlocks, rng: Generator, tick: Tick) -> Levels:
    """Let every row climb to a peak, and join the peaks that no real valley parts."""
    summary = summarize(rows, rng)
    graph = Graph.of(summary.points, summary.weights, summary.counts)
    peaks, basins = climb_to_peaks(graph)
    borders = find_borders(graph, peaks, basins)
    merged = merge_basins(graph, basins, borders, tick)
    bandwidths = level_bandwidths(graph, merged, summary.unseen_variance)
    return Levels(summary, graph, merged, bandwidths)


def tuned(
    rows: RowBlocks, levels: Levels, name: str, n_rings: int, settings: Settings, rng: Generator
) -> float:
    """By what factor the levels' bandwidths must grow to suit the named kernel."""
    space, count = settings.space, levels.merged.n_clusters
    matching = matching_width(name, levels.graph.n_dimensions)
    guess = matching * space.distance(levels.bandwidths[count])

    def kernel_at(factor: float) -> Kernel:
        return space.on_chords(kernel_named(name, factor * guess, n_rings))

    target = along_borders(levels.graph, levels.merged.clusters(count), levels.summary.view)
    return matching * best_factor(rows, target, kernel_at, space, rng, settings.tick)


def at_level(rows: RowBlocks, levels: Levels, n_clusters: int, settings: Settings) -> Fit:
    """Set landmarks in the clusters of one level, and give each row to that of its nearest."""
    graph, view, clusters = levels.graph, levels.summary.view, levels.merged.clusters(n_clusters)
    is_core = np.ones(len(clusters), bool) if settings.cluster_all else ~find_thin(graph, clusters)
    points, weights = graph.points[is_core], graph.weights[is_core]
    _, clusters = np.unique(clusters[is_core], return_inverse=True)

    centers, n_iter, converged = None, 1, True
    if clusters.any() and view.axes is None:  # Otherwise the centers are the means.
        peaks, n_iter, converged = cluster_peaks(points, weights, clusters, settings.max_iter)
        centers = np.tile(levels.summary.mean, (len(peaks), 1))
        centers[:, view.columns] = peaks + np.asarray(view.origin)

    if settings.cluster_all:
        model = along_borders(graph, clusters, view)
    else:
        model = all_over(points, clusters, view)
    model, centers, labels = numbered_by_size(rows, model, centers)
    model = replace(model, centers=settings.space.snapped(centers))

    if not settings.cluster_all:
        model, labels = Footprints.of(model, graph, is_core), None
    return Fit(model, labels, n_iter, converged)
