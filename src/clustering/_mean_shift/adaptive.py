"""The adaptive kernel, from rows to a model: `search` finds levels, `at_level` takes one.

A *point* stands for one or more rows. The points that climb to one peak are a *basin*, and the
highest link between two basins is their *pass*. Joining basins two at a time gives a clustering for
each number of clusters: a *level*.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.random import Generator

from clustering._core.blocks import ArrayBlocks, RowBlocks, sample_rows
from clustering._core.distances import squared_norms
from clustering._core.model import Projection, PrototypeModel, numbered_by_size, projected
from clustering._core.rows import DenseRows, Rows
from clustering._core.summaries import in_unit, order_by_size
from clustering._core.types import Bools, Floats, Ints, Progress
from clustering._mean_shift.fixed import ARRIVAL, Seeding, find_modes
from clustering._mean_shift.kernels import Fit, Settings, Weighted, kernel_named, matching_width
from clustering._mean_shift.knn_density import Graph, climb_to_peaks
from clustering._mean_shift.mode_merging import Merged, find_borders, merge_basins
from clustering._mean_shift.summary import PILE, Summary, cell_means, halved, scatter, summarize


@dataclass(frozen=True)
class Levels:
    """All the clusterings that a search found."""

    summary: Summary
    graph: Graph
    merged: Merged
    # The bandwidth for each number of clusters, finest first.
    bandwidths: dict[int, float]


def search(rows: RowBlocks, rng: Generator, progress: Progress) -> Levels:
    """Let every row climb to a peak, and join the peaks that no real valley parts."""
    summary = summarize(rows, rng)
    graph = Graph.of(summary.points, summary.weights, summary.counts, summary.grains)
    peaks, basins = climb_to_peaks(graph)
    borders = find_borders(graph, peaks, basins)
    merged = merge_basins(graph, basins, borders, progress)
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


# --- The finer and coarser clusterings that the joins give, and a bandwidth for each.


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


# --- From clustered points to what a model keeps: the clusters' peaks, and landmarks to label rows
# by.
#
# A landmark is the mean of several points, so a model holds no row of the table.


# No cell is cut into halves of fewer points than this.
SMALLEST_CELL = 5
# Borders drawn point by point dodge links by chance, so plainer ones may cut this many more.
LEEWAY = 1.15
# Other borders bound the same clusters if no more than this share of each moves out.
MOST_MOVED = 0.25


def along_borders(graph: Graph, clusters: Ints, view: Projection) -> PrototypeModel:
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


def landmarks_of(points: Floats, clusters: Ints, cells: Ints, view: Projection) -> PrototypeModel:
    """The mean of each cell, unweighted so that a heavy row does not show through."""
    _, one_of_each = np.unique(cells, return_index=True)
    return PrototypeModel(
        cell_means(points, np.ones(len(points)), cells), clusters[one_of_each], view
    )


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


# --- Thin background: rows that lie much farther apart than those of their cluster do.


# A small window, so that a row just outside a cluster does not borrow the cluster's density.
N_NEIGHBORS = 6
# A cluster's own density is the one that this share of its points exceed. A median would be the
# background's, in a cluster that has gathered much of it.
CORE_SHARE = 0.3
# Rows are thin at 1 + SPARSER/√d times their cluster's own spacing, in d dimensions. Distances
# vary less in more dimensions, so a smaller excess tells.
SPARSER = 3
# A cluster is all background if this share of its links lead into clusters so much denser.
LEANING = 0.03
# A footprint covers at most this many points, and about half as many at least.
LARGEST_CELL = 16


def find_thin(graph: Graph, clusters: Ints) -> Bools:
    """Whether each point is background."""
    heights, k = graph.heights_within(N_NEIGHBORS), clusters.max() + 1
    cores = np.array([np.quantile(heights[clusters == j], 1 - CORE_SHARE) for j in range(k)])
    margin = np.log(1 + SPARSER / np.sqrt(graph.n_dimensions))

    # A stretch of background may have become a cluster. It is judged by those that it leans on.
    leads_to_denser = cores[clusters[graph.neighbors]] > cores[clusters, None] + margin
    leans = np.bincount(clusters, leads_to_denser.mean(axis=1)) > LEANING * np.bincount(clusters)
    is_thin = (heights < cores[clusters] - margin) | leans[clusters]
    return is_thin & (graph.counts < PILE)


def all_over(points: Floats, clusters: Ints, view: Projection) -> PrototypeModel:
    """Landmarks that cover the points, and do not only line the borders."""
    cells = clusters
    while (is_cut := np.bincount(cells) > LARGEST_CELL).any():
        cells = halved(points, cells, is_cut)
    return landmarks_of(points, clusters, cells, view)


@dataclass(frozen=True, eq=False)
class Footprints(PrototypeModel, tag="footprints"):
    """Landmarks that each have a reach. A row beyond that of its nearest gets the label -1."""

    reaches: Floats = field(kw_only=True)

    @classmethod
    def of(cls, model: PrototypeModel, graph: Graph, is_core: Bools) -> Footprints:
        """Let each landmark reach past its core points. Number the clusters by their cores."""
        assert model.centers is not None
        core = DenseRows(graph.points[is_core])
        nearest = core.nearest(model.points)
        # A pile is far from its neighbors, and that says nothing of its own extent.
        spacings = np.where(graph.counts < PILE, graph.lengths[:, 0], graph.lengths.min() / 2)
        to_next_row = np.sqrt(core.errors(model.points, nearest)) + spacings[is_core]
        reaches = np.zeros(len(model.points))
        np.maximum.at(reaches, nearest, to_next_row)

        sizes = np.bincount(model.labels[nearest], graph.weights[is_core], len(model.centers))
        order = order_by_size(sizes.astype(float), model.centers)
        labels, centers = order.argsort()[model.labels], model.centers[order]
        return cls(model.points, labels, model.view, centers=centers, reaches=reaches)

    def label(self, block: Rows) -> Ints:
        seen = projected(in_unit(block, self.unit), self.view)
        nearest = self._each_by_itself.label(seen)
        distances = np.sqrt(seen.errors(self.points, nearest))
        return np.where(distances <= self.reaches[nearest], self.labels[nearest], -1)

    @cached_property
    def _each_by_itself(self) -> PrototypeModel:
        return PrototypeModel.at_centers(self.points)


# --- A bandwidth for a fixed kernel: that at which it best finds the adaptive kernel's clusters.


# The multiples of a first guess that are tried, from 0.7 to 1.7.
FACTORS = 2 ** (np.arange(-2, 4) / 4)
# A trial climbs over so many rows, from so many of them.
N_ROWS, N_SEEDS = 2_000, 400
# Of trials that agree about as well, the widest is taken: it leaves the fewest stray rows alone.
AS_WELL = 0.005


def best_factor(
    rows: RowBlocks, levels: Levels, name: str, n_rings: int, settings: Settings, rng: Generator
) -> float:
    """The multiple of the chosen level's bandwidth at which the named kernel best finds it."""
    space, graph, count = settings.space, levels.graph, levels.merged.n_clusters
    points, weights = sample_rows(rows, N_ROWS, rng)
    block, blocks = DenseRows(points), ArrayBlocks.of(points, weights)
    wanted = along_borders(graph, levels.merged.clusters(count), levels.summary.view).label(block)
    seeding = Seeding(block.read(slice(0, None, 1 + len(points) // N_SEEDS)))

    factors = matching_width(name, graph.n_dimensions) * FACTORS
    scores = np.empty(len(factors))
    for trial, bandwidth in enumerate(factors * space.distance(levels.bandwidths[count])):
        kernel = space.on_chords(kernel_named(name, bandwidth, n_rings))
        modes = find_modes(blocks, kernel, seeding, settings)
        scores[trial] = _agreement(wanted, block.nearest(modes.centers), weights)
    return float(factors[scores >= scores.max() - AS_WELL].max())


def _agreement(one: Ints, other: Ints, weights: Floats) -> float:
    """The pairs of rows that both labelings put together, over the mean that each of them does."""

    def pairs(labels: Ints) -> float:
        return float(np.sum(np.bincount(labels, weights) ** 2))

    return 2 * pairs(one * (other.max() + 1) + other) / (pairs(one) + pairs(other))
