"""Mean shift, from rows to a model.

With a kernel and a bandwidth, seeds climb over all rows, and each row takes its nearest mode:
that is `at_bandwidth`. With neither, `search` finds clusters of any shape at several levels, and
`at_level` makes a model of one.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from clustering._algorithms.mean_shift.background import Footprints
from clustering._algorithms.mean_shift.basins import Graph, climb_to_peaks
from clustering._algorithms.mean_shift.borders import find_borders
from clustering._algorithms.mean_shift.fixed import find_modes
from clustering._algorithms.mean_shift.kernels import Flat, Kernel
from clustering._algorithms.mean_shift.landmarks import cluster_peaks, condensed, straightened
from clustering._algorithms.mean_shift.levels import level_bandwidths
from clustering._algorithms.mean_shift.merging import Merged, merge_basins
from clustering._algorithms.mean_shift.seeds import Seeding
from clustering._algorithms.mean_shift.spaces import Space
from clustering._algorithms.mean_shift.summary import Summary, summarize
from clustering._core.blocks import RowBlocks
from clustering._core.distances import squared_distances
from clustering._core.labeling import Landmarks, numbered_by_size
from clustering._core.types import Ints, Tick

# Past this many rows, it pays to drop the landmarks that no border needs.
MANY_ROWS = 20_000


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
    merged: Merged
    # The bandwidth for each number of clusters, finest first.
    bandwidths: dict[int, float]
    # None if the landmarks are so few that each is a cluster.
    graph: Graph | None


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
    if summary.are_clusters:
        return _each_a_cluster(summary)
    graph = Graph.of(summary.points, summary.weights, summary.variances)
    peaks, basins = climb_to_peaks(graph)
    borders = find_borders(graph, peaks, basins)
    merged = merge_basins(graph, basins, borders, tick)
    return Levels(summary, merged, level_bandwidths(graph, merged, summary.unseen_variance), graph)


def at_level(rows: RowBlocks, levels: Levels, n_clusters: int, settings: Settings) -> Fit:
    """Give each row to the cluster of its nearest landmark, at one of the levels."""
    points, weights, view = levels.summary.points, levels.summary.weights, levels.summary.view
    graph, clusters = levels.graph, levels.merged.clusters(n_clusters)

    centers, n_iter, converged = None, 1, True
    if n_clusters > 1 and view.axes is None:  # Otherwise the centers are the means.
        peaks, n_iter, converged = cluster_peaks(points, weights, clusters, settings.max_iter)
        centers = peaks + np.asarray(view.origin)

    model = Landmarks(points, clusters, view)
    if graph is not None:
        model = straightened(model, graph)
    if rows.n_rows > MANY_ROWS:
        model = condensed(model)
    model, centers, labels = numbered_by_size(rows, model, centers)
    model = replace(model, centers=settings.space.snapped(centers))

    if settings.cluster_all:
        return Fit(model, labels, n_iter, converged)
    if graph is None:
        return Fit(replace(model, reach=levels.bandwidths[n_clusters]), None, n_iter, converged)
    return Fit(Footprints.of(model, graph), None, n_iter, converged)


def _each_a_cluster(summary: Summary) -> Levels:
    """The one level of a table that repeats a few distinct rows."""
    n_points = len(summary.points)
    squares = squared_distances(summary.points, summary.points)
    bandwidth = float(np.sqrt(squares[squares > 0].min()) / 2) if squares.any() else 1.0
    chain = np.column_stack([np.arange(n_points - 1), np.arange(1, n_points)])
    merged = Merged(basins=np.arange(n_points), joins=chain, n_clusters=n_points)
    return Levels(summary, merged, {n_points: bandwidth}, graph=None)
