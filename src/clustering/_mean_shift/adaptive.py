"""Mean shift with the adaptive kernel, from rows to a model.

`build_hierarchy` finds a clustering for each number of clusters, which is called a *level*:

    summarize → kNN graph → hill climbing → saddles → mode merging

`level_bandwidths` gives each level a bandwidth, by which the caller picks one. `fit_level` turns
that level into a model:

    cut → find the background → climb to the centers → place prototypes → label the rows

The model gives a row the cluster of its nearest *prototype*. A prototype is the mean of a cell,
and so is a row of the table only if its cluster is one point. A *core* point is one that is not
background. `textbook.adaptive_mean_shift` is a simplified form.

The constants of this module are heuristics.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from clustering._core.blocks import ArrayBlocks, RowBlocks, sample_rows
from clustering._core.distances import squared_norms
from clustering._core.model import PrototypeModel, numbered_by_size, projected
from clustering._core.rows import DenseRows
from clustering._core.types import Bools, Floats, Ints, Progress
from clustering._formatting import warn_caller
from clustering._mean_shift.fixed import (
    STEP_TOLERANCE,
    MeanShiftResult,
    MeanShiftSettings,
    Modes,
    find_modes,
)
from clustering._mean_shift.haversine import chords_to_arcs
from clustering._mean_shift.kernels import equivalent_bandwidth, make_kernel
from clustering._mean_shift.knn_density import (
    MIN_CLUSTER_SIZE,
    KNNGraph,
    denoised,
    find_background,
    find_saddles,
    hill_climb,
)
from clustering._mean_shift.mode_merging import Dendrogram, merge_modes
from clustering._mean_shift.partition import cell_means, split_at_median, squared_residuals
from clustering._mean_shift.summary import MAX_POINTS, MOST_POINTS, POINT_MASS_COUNT, summarize

# Pooled points show a cluster only if it has about this many of them.
MIN_POINTS_PER_CLUSTER = 50
# Where the density is smooth, the distances to a cell's neighbors rise by less than this share of
# its diagonal from one to the next.
MAX_SMOOTH_JUMP = 0.9


def build_hierarchy(rows: RowBlocks, rng: Generator, progress: Progress) -> Dendrogram:
    """Let every point climb to a mode, and merge the modes that no significant valley separates."""
    for max_points in MAX_POINTS, MOST_POINTS:
        graph = KNNGraph(summarize(rows, rng, max_points))
        to_climb = denoised(graph)
        modes, basins = hill_climb(to_climb)
        dendrogram = merge_modes(graph, basins, find_saddles(to_climb, modes, basins), progress)
        if not _is_crowded(dendrogram):
            return dendrogram
    warn_caller(
        "X seems to have too many clusters to tell apart without a bandwidth, so MeanShift may "
        "have merged some. Give a bandwidth, with kernel='flat' and bin_seeding=True."
    )
    return dendrogram


def _is_crowded(dendrogram: Dendrogram) -> bool:
    """Whether rows were pooled into so few points that clusters may have been missed.

    Either many were found, or most windows reach across empty space, and so hold whole clusters.
    In one dimension, chance leaves such spaces too.
    """
    graph = dendrogram.graph
    diagonals = graph.summary.cell_widths * np.sqrt(graph.points.shape[1])
    if not (is_pooled := diagonals > 0).any():
        return False
    jumps = np.diff(graph.distances[is_pooled]).max(axis=1, initial=0) / diagonals[is_pooled]
    are_many = len(graph.points) < MIN_POINTS_PER_CLUSTER * dendrogram.n_clusters
    return are_many or (graph.dimension > 1 and bool(np.median(jumps) > MAX_SMOOTH_JUMP))


def fit_level(
    rows: RowBlocks, dendrogram: Dendrogram, n_clusters: int, settings: MeanShiftSettings
) -> MeanShiftResult:
    """Make a model of the level with so many clusters, and label the rows by it."""
    graph, clusters = dendrogram.graph, dendrogram.cut(n_clusters)
    projection = graph.summary.projection

    # Far background gets no prototypes, so that an outlier joins a cluster that is near it.
    is_core = ~find_background(graph, clusters)
    if settings.cluster_all:
        is_core = _with_tails(graph, clusters, is_core)
    points, weights, clusters = graph.points[is_core], graph.weights[is_core], clusters[is_core]

    # Climb to the centers. Those of a lone cluster, or of principal components, are left as means.
    centers, n_iter, converged = None, 1, True
    if n_clusters > 1 and projection.axes is None:
        top = _near_peaks(graph.density_dimension * graph.smoothed_log_density[is_core], clusters)
        near_peaks = points[top], weights[top], clusters[top]
        modes, n_iter, converged = cluster_modes(*near_peaks, settings.max_iter)
        centers = np.tile(graph.summary.mean, (n_clusters, 1))
        centers[:, projection.columns] = modes + np.asarray(projection.origin)

    # Place the prototypes, and label all rows by them.
    place_prototypes = border_prototypes if settings.cluster_all else covering_prototypes
    model = place_prototypes(graph, is_core, clusters)
    model = _fill_empty_clusters(model, graph.summary.members[is_core], clusters)
    model, centers, labels = numbered_by_size(rows, replace(model, projection=projection), centers)
    return replace(model, centers=settings.project(centers)), labels, n_iter, converged


# A cluster's tail reaches this many times the root mean square radius of its core.
TAIL_RADII = 4


def _with_tails(graph: KNNGraph, clusters: Ints, is_core: Bools) -> Bools:
    """The core points, and the points of low density that lie close around them."""
    weights = graph.weights * is_core
    squares = squared_residuals(graph.points, weights, clusters)
    variances = np.bincount(clusters, weights * squares) / np.bincount(clusters, weights)
    return is_core | (squares <= TAIL_RADII**2 * variances[clusters])


# --- A bandwidth for each level ---

# Levels are offered up to twice the default number of clusters, and this many more.
EXTRA_LEVELS = 8
# Bandwidths differ by at least this factor, so that a plot and three digits tell them apart.
MIN_BANDWIDTH_RATIO = 1.02


def level_bandwidths(dendrogram: Dendrogram, settings: MeanShiftSettings) -> dict[int, float]:
    """h = √(2·V·(1 + 1/d)) for each number of clusters, finest first, in the caller's units.

    V is the total variance within clusters, so 2V is the mean squared distance between two rows of
    one cluster. With a little more in few dimensions d, that is about the window that a flat kernel
    needs for round clusters of that size. It only names a level, and plays no part in finding it.
    """
    graph, default = dendrogram.graph, dendrogram.n_clusters
    finest = min(2 * default + EXTRA_LEVELS, len(dendrogram.levels))
    # A far outlier must not set the bandwidth.
    weights = graph.weights * ~find_background(graph, dendrogram.cut(default))
    bandwidths = {}
    for k in range(finest, 0, -1):
        squares = squared_residuals(graph.points, weights, dendrogram.cut(k))
        variance = weights @ squares / weights.sum() + graph.summary.residual_variance
        h = np.sqrt(2 * variance * (1 + 1 / graph.dimension))
        h = max(h, graph.distances.min() / 2)  # Point masses have no width.
        bandwidths[k] = float(chords_to_arcs(h) if settings.on_sphere else h * settings.unit)

    for k in range(default - 1, 0, -1):
        bandwidths[k] = max(bandwidths[k], bandwidths[k + 1] * MIN_BANDWIDTH_RATIO)
    for k in range(default + 1, finest + 1):
        bandwidths[k] = min(bandwidths[k], bandwidths[k - 1] / MIN_BANDWIDTH_RATIO)
    return bandwidths


# --- Centers ---

# A center is sought where its cluster has at least this share of its peak density. A window as wide
# as a faint hotspot and its background would slide off the spot.
MIN_SHARE_OF_PEAK = 0.25


def _near_peaks(log_density: Floats, clusters: Ints) -> Bools:
    """Whether each point has at least MIN_SHARE_OF_PEAK of the peak density of its cluster.

    The peak is taken at the MIN_CLUSTER_SIZE-th densest point, so that no center is a single row.
    """
    order, sizes = np.lexsort([-log_density, clusters]), np.bincount(clusters)
    last_of_peak = order[sizes.cumsum() - sizes + np.minimum(sizes, MIN_CLUSTER_SIZE) - 1]
    return log_density >= log_density[last_of_peak][clusters] + np.log(MIN_SHARE_OF_PEAK)


def cluster_modes(points: Floats, weights: Floats, clusters: Ints, max_iter: int) -> Modes:
    """Mean shift within each cluster, with the weighted kernel at a bandwidth of its own size."""
    squares = squared_residuals(points, weights, clusters)
    variances = np.bincount(clusters, weights * squares) / np.bincount(clusters, weights)
    bandwidths = np.sqrt(2 * variances) * equivalent_bandwidth("weighted", points.shape[1])
    bandwidths[bandwidths == 0] = 1  # A cluster of one point is at its mode already.

    # A mean may lie where its cluster has no rows, so start from the member nearest to it.
    nearest_first = np.argsort(squares, kind="stable")
    _, first_of_each = np.unique(clusters[nearest_first], return_index=True)
    modes = points[nearest_first[first_of_each]]
    kernel, n_steps, is_moving = make_kernel("weighted", 1), 0, np.ones(len(modes), bool)
    while n_steps < max(max_iter, 1) and is_moving.any():
        n_steps += 1
        offsets = points - modes[clusters]
        window = kernel.evaluate(np.sqrt(squared_norms(offsets)) / bandwidths[clusters])
        shifts = cell_means(offsets, weights * window, clusters)
        modes[is_moving] += shifts[is_moving]
        is_moving &= np.sqrt(squared_norms(shifts)) > STEP_TOLERANCE * bandwidths
    return modes, n_steps, not is_moving.any()


# --- Prototypes ---

# Along a border, no cell is split into halves of fewer points than this.
MIN_CELL_SIZE = 5
# A border that is drawn point by point avoids some of the graph's edges by chance. So the smoother
# border of the prototypes may have this many times its cut cost.
MAX_CUT_RATIO = 1.15
# The prototypes may give at most this share of a cluster's points to other clusters.
MAX_MOVED_SHARE = 0.25
# A covering prototype stands for at most this many points, and for about half as many at least.
MAX_CELL_SIZE = 16
# A distance that is halved this often is lost in the rounding of a float64.
MAX_HALVINGS = 53


def border_prototypes(graph: KNNGraph, is_core: Bools, clusters: Ints) -> PrototypeModel:
    """Few prototypes, whose Voronoi borders run through the valleys between the clusters.

    Each cluster starts as one cell. Where a point is nearest to the mean of another cluster's cell,
    that cell and its own are halved. So cells are small only where a border bends. This ends once
    the prototypes keep most of each cluster and cut the graph nearly as cheaply as the clusters do,
    or once the cells are too small to halve. `clusters` are those of the core points, which alone
    count.
    """
    points, cells = graph.points[is_core], clusters
    max_cut = MAX_CUT_RATIO * _cut_cost(graph, is_core, clusters)
    while True:
        model = _cell_prototypes(graph, is_core, clusters, cells)
        nearest = DenseRows(points).nearest(model.points)
        labels = model.labels[nearest]
        is_moved = labels != clusters
        is_split = np.zeros(len(model.points), bool)
        is_split[cells[is_moved]] = is_split[nearest[is_moved]] = True
        is_split &= np.bincount(cells) >= 2 * MIN_CELL_SIZE
        keeps_most = np.bincount(clusters, is_moved) <= MAX_MOVED_SHARE * np.bincount(clusters)
        is_faithful = keeps_most.all() and _cut_cost(graph, is_core, labels) <= max_cut
        if is_faithful or not is_split.any():
            return model
        cells = split_at_median(points, cells, is_split)


def _cut_cost(graph: KNNGraph, is_core: Bools, core_labels: Ints) -> float:
    """Σ wᵢ wⱼ / rᵢ over the edges i → j between cores, where rᵢ is the radius of i's window.

    So edges in dense places cost most.
    """
    labels, weights = np.zeros(len(is_core), np.intp), graph.weights * is_core
    labels[is_core] = core_labels
    weights_across = weights[graph.neighbors] * (labels[graph.neighbors] != labels[:, None])
    return float(np.sum(weights * weights_across.sum(axis=1) / graph.distances[:, -1]))


def _cell_prototypes(graph: KNNGraph, core: Bools, clusters: Ints, cells: Ints) -> PrototypeModel:
    """A prototype at each cell's mean, unweighted so that it cannot disclose a heavy row.

    Only a point mass counts for more, as a few outliers could otherwise pull its prototype away.
    """
    _, one_of_each = np.unique(cells, return_index=True)
    weights = np.where(graph.counts[core] >= POINT_MASS_COUNT, POINT_MASS_COUNT, 1.0)
    return PrototypeModel(cell_means(graph.points[core], weights, cells), clusters[one_of_each])


def covering_prototypes(graph: KNNGraph, is_core: Bools, clusters: Ints) -> PrototypeModel:
    """Prototypes that cover the clusters, and do not only line their borders.

    Each has a radius, which reaches beyond each of its core points by that point's spacing.
    """
    core, cells = DenseRows(graph.points[is_core]), clusters
    while (is_split := np.bincount(cells) > MAX_CELL_SIZE).any():
        cells = split_at_median(core.X, cells, is_split)
    model = _cell_prototypes(graph, is_core, clusters, cells)

    nearest = core.nearest(model.points)
    # A point mass is far from its neighbors, and that says nothing of its own extent.
    is_mass = graph.counts >= POINT_MASS_COUNT
    # Inside a core, half a window is covered too, so that a space left by chance is no hole.
    half_windows = graph.distances[:, -1] / 2 * is_core[graph.neighbors].all(axis=1)
    spacings = np.maximum(graph.distances[:, 0], half_windows)
    spacings = np.where(is_mass, graph.distances.min() / 2, spacings)[is_core]
    radii = np.zeros(len(model.points))
    np.maximum.at(radii, nearest, np.sqrt(core.squared_errors(model.points, nearest)) + spacings)
    return replace(model, radii=radii)


def _fill_empty_clusters(model: PrototypeModel, rows: Floats, clusters: Ints) -> PrototypeModel:
    """Move a prototype of each cluster that gets no row toward one of its own, until it gets one.

    Prototypes are means of dequantized points, so that of a small cluster may lie between the
    values that rounded rows can have. Each move is half of the way, so it stops short of the row.
    """
    _, own_prototypes = np.unique(model.labels, return_index=True)
    _, own_rows = np.unique(clusters, return_index=True)
    for _ in range(MAX_HALVINGS):
        if not len(empty := np.setdiff1d(model.labels, model.label(DenseRows(rows)))):
            break
        points, moved = model.points.copy(), own_prototypes[empty]
        points[moved] = (points[moved] + rows[own_rows[empty]]) / 2
        model = replace(model, points=points)
    return model


# --- Bandwidth selection for a fixed kernel ---

# The multiples of a first guess that are tried, from 0.7 to 1.7.
TRIAL_FACTORS = 2 ** (np.arange(-2, 4) / 4)
# A trial climbs over about TRIAL_ROWS rows, from at most TRIAL_SEEDS of them.
TRIAL_ROWS, TRIAL_SEEDS = 2_000, 400
# Of the trials that score within this of the best, the widest is taken. It leaves the fewest
# outliers as clusters of their own.
SCORE_TOLERANCE = 0.005


def select_bandwidth_factor(
    rows: RowBlocks, dendrogram: Dendrogram, h: float, settings: MeanShiftSettings, rng: Generator
) -> float:
    """The multiple of the default level's bandwidth h at which a fixed kernel best finds it."""
    graph, k = dendrogram.graph, dendrogram.n_clusters
    points, weights = sample_rows(rows, TRIAL_ROWS, rng)
    block, sample = DenseRows(points), ArrayBlocks.of(points, weights)
    model = border_prototypes(graph, np.ones(len(graph.points), bool), dendrogram.cut(k))
    target = model.label(projected(block, graph.summary.projection))
    settings = settings._replace(seeds=block.read(slice(0, None, 1 + len(points) // TRIAL_SEEDS)))

    factors = equivalent_bandwidth(settings.kernel_name, graph.dimension) * TRIAL_FACTORS
    modes = (find_modes(sample, settings.kernel(factor * h), settings)[0] for factor in factors)
    scores = np.array([_pairwise_f_measure(target, block.nearest(each), weights) for each in modes])
    return float(factors[scores >= scores.max() - SCORE_TOLERANCE].max())


def _pairwise_f_measure(a: Ints, b: Ints, weights: Floats) -> float:
    """The pair-counting F-measure of two labelings, 2·P(a and b) / (P(a) + P(b)).

    P is the weight of the pairs of rows that are put together, each row with itself included.
    """
    both = a * (b.max() + 1) + b
    in_both, in_a, in_b = (np.sum(np.bincount(labels, weights) ** 2) for labels in (both, a, b))
    return float(2 * in_both / (in_a + in_b))
