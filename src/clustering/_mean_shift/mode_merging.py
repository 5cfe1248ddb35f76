"""Mode merging: join basins into clusters, unless a valley test finds a significant dip.

A kNN density has many modes that are only noise. ToMATo (Chazal, Guibas, Oudot and Skraba, 2013)
merges basins in order of saddle height, unless the lower mode stands more than a threshold above
the saddle. This module departs from it in two ways. The order also favors a long border, and the
decision is a multiscale test, whose null hypothesis is that the density has no valley there.

1. Each basin starts as a cluster.
2. Take the untested pair of adjacent clusters with the highest affinity. Merge them unless their
   `multiscale_statistic` reaches the critical value. A cluster that has grown is tested anew
   against all its neighbors. Go on until no pair is left.
3. Merge each cluster that is only background into a neighbor. That gives the default result.
4. For coarser levels, go on to merge across the highest saddles. For finer ones, undo the merges
   that had the highest statistics.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from clustering._core.distances import squared_norms
from clustering._core.stats import density_pairs, from_each_side
from clustering._core.summaries import histograms
from clustering._core.types import Floats, Frozen, Ints, Progress
from clustering._mean_shift.knn_density import (
    MAX_INTRINSIC_DIMENSION,
    MIN_CLUSTER_SIZE,
    KNNGraph,
    Saddles,
    background_clusters,
)

# The clusters and the axes are chosen on the rows that are tested, so the statistic's null
# distribution is known only by simulation. This value splits up to 1 in 10 tables of one cluster,
# from 20 rows up. `python -m benchmarks.mean_shift calibration` measures that.
CRITICAL_VALUE = 1.0
# Even a plain valley is seldom significant among so few rows. The critical value falls to 0 here.
TINY_TABLE = 10


class Dendrogram(Frozen):
    """The basins, grouped into every number of clusters. Each such grouping is a *level*."""

    graph: KNNGraph
    # The basin of each point.
    basins: Ints
    # (basins, basins): row k − 1 has the cluster of each basin, at the level of k clusters.
    levels: Ints
    # The number of clusters that significant valleys separate.
    n_clusters: int

    def cut(self, n_clusters: int) -> Ints:
        """The cluster of each point, at the level of so many."""
        return self.levels[n_clusters - 1].take(self.basins)


def merge_modes(graph: KNNGraph, basins: Ints, saddles: Saddles, progress: Progress) -> Dendrogram:
    """Merge adjacent clusters that no significant valley separates, and then all the rest."""
    clusters = Agglomeration(graph, basins, saddles)
    critical, scored_merges = critical_value(graph.counts.sum()), []
    for a, b in clusters.untested_pairs():
        statistic = clusters.test(a, b)
        if statistic < critical:
            scored_merges.append((statistic, clusters.merge(a, b)))
        progress()
    while pair := clusters.background_and_neighbor():
        scored_merges.append((critical, clusters.merge(*pair)))
    n_clusters = len(np.unique(clusters.of_basin))

    merges = [merge for _, merge in sorted(scored_merges)] + basins[saddles.ends].tolist()
    return Dendrogram(graph, basins, _levels_from_merges(merges, len(clusters.sizes)), n_clusters)


class Agglomeration:
    """Clusters of basins, as they merge. Each goes by the number of one of its basins.

    `cut_sizes` and `best_saddle` are symmetric tables over the pairs of clusters.
    """

    def __init__(self, graph: KNNGraph, basins: Ints, saddles: Saddles) -> None:
        self.graph, self.basins, self.saddles = graph, basins, saddles
        self.variances = null_variances(graph)
        self.sizes = np.bincount(basins)
        self.of_basin = np.arange(len(self.sizes))
        self.cut_sizes = saddles.cut_sizes.copy()

        # The index of each pair's highest saddle. Saddles are sorted, so that is the least index.
        # A pair with no saddle has the index one past the end.
        self.no_saddle = len(saddles.ends)
        self.best_saddle = np.full(self.cut_sizes.shape, self.no_saddle)
        a, b = basins[saddles.ends].T
        self.best_saddle[a, b] = self.best_saddle[b, a] = np.arange(self.no_saddle)
        # A heap of the pairs to test. An entry is outdated if either cluster's size has changed.
        self.untested: list[tuple[float, int, int, int, int]] = []
        self._queue_pairs(a, b)

    def untested_pairs(self) -> Iterator[tuple[int, int]]:
        """The pair with the highest affinity at the time, for as long as any is left to test."""
        while self.untested:
            _, a, b, size_a, size_b = heapq.heappop(self.untested)
            if self.sizes[a] == size_a and self.sizes[b] == size_b:
                yield a, b

    def background_and_neighbor(self) -> tuple[int, int] | None:
        """Any cluster that is only background, and the one across its highest saddle."""
        numbers, clusters = np.unique(self.of_basin[self.basins], return_inverse=True)
        found = numbers[background_clusters(self.graph, clusters)].tolist()
        return (found[0], int(self.best_saddle[found[0]].argmin())) if found else None

    def test(self, a: int, b: int) -> float:
        """A pair's statistic: −∞ if either is too small for a cluster."""
        clusters, counts = self.of_basin[self.basins], self.graph.counts
        sides = np.flatnonzero(clusters == a), np.flatnonzero(clusters == b)
        if min(counts[side].sum() for side in sides) < min(MIN_CLUSTER_SIZE, counts.sum() / 4):
            return -np.inf
        ends = self.saddles.ends[self.best_saddle[a, b]]
        tests = local_tests(self.graph, self.variances, sides, ends, self.cut_sizes[a, b])
        return multiscale_statistic(tests, counts.sum())

    def merge(self, a: int, b: int) -> tuple[int, int]:
        """Let a absorb b. Return the two basins at their saddle."""
        ends = self.saddles.ends[self.best_saddle[a, b]]
        self.of_basin[self.of_basin == b] = a
        self.sizes[a], self.sizes[b] = self.sizes[a] + self.sizes[b], 0
        self.cut_sizes[a] = self.cut_sizes[:, a] = self.cut_sizes[a] + self.cut_sizes[b]

        highest = np.minimum(self.best_saddle[a], self.best_saddle[b])
        highest[[a, b]] = self.no_saddle
        self.best_saddle[a] = self.best_saddle[:, a] = highest
        self.best_saddle[b] = self.best_saddle[:, b] = self.no_saddle

        self._queue_pairs(a, np.flatnonzero(highest < self.no_saddle))
        return int(self.basins[ends[0]]), int(self.basins[ends[1]])

    def _queue_pairs(self, one: Ints | int, other: Ints) -> None:
        """Queue some pairs of adjacent clusters, by falling *affinity*.

        That is cut(a, b) / min(size of a, size of b) × the density at their saddle. So cores
        grow before their fringes are shared out, and narrow necks are tested last.
        """
        a, b = np.minimum(one, other), np.maximum(one, other)
        affinities = self.cut_sizes[a, b] / np.minimum(self.sizes[a], self.sizes[b])
        affinities *= self.saddles.densities[self.best_saddle[a, b]]
        fields = -affinities, a, b, self.sizes[a], self.sizes[b]
        for entry in zip(*(field.tolist() for field in fields), strict=True):
            heapq.heappush(self.untested, entry)


def _levels_from_merges(merges: list[tuple[int, int]], n_basins: int) -> Ints:
    """The cluster of each basin after all of the merges, after all but the last, and so on.

    As in Kruskal's algorithm, a pair of basins that are in one cluster already is passed over.
    """
    levels = [np.arange(n_basins)]
    for a, b in merges:
        before = levels[-1]
        kept, gone = sorted([before[a], before[b]])
        if kept != gone:
            levels.append(np.where(before == gone, kept, before - (before > gone)))
    return np.array(levels[::-1])


# --- The valley test ---

# These constants are heuristics. After a change to any of them, run the calibration again.

# The scales. An axis is fitted to the FIRST_SCALE points of each side that are nearest to the
# saddle, then to about SCALE_GROWTH times as many, and so on.
FIRST_SCALE, SCALE_GROWTH = 16, 4

# The axis. A covariance of m rows, scaled to a trace of 1, gets a shrinkage over m added to its
# diagonal. The first is for the direction of the axis, and the second for distances from it.
AXIS_SHRINKAGE, TRANSVERSE_SHRINKAGE = 6, 1
# The points "at the saddle" are the nearest quarter of those that a side gives to the fit, within
# these bounds.
MIN_AT_SADDLE, MAX_AT_SADDLE = 4, 64
# A point counts less the farther it is from the axis, so that a ridge that bends away does not pile
# up in the histogram. This is the σ of that Gaussian, in units of the root mean square distance
# from the axis of the points at the saddle.
TRANSVERSE_SIGMA = 2.5
# A floor under a spread, in units of the axis' length. In one column, all points are on the axis.
MIN_SPREAD = 1e-9

# The histogram. The two sides' means are at the positions 0 and 1, and the bins go as far again.
BIN_CENTERS, BIN_WIDTH = np.linspace(-1, 2, 37, retstep=True)
# A valley's floor is sought midway between the means, give or take a quarter.
IS_FLOOR_BIN = abs(BIN_CENTERS - 0.5) < 0.26
# The histogram is smoothed by a Gaussian of each of these σ, in bins. But σ is never less than
# CELL_SMOOTHING cell widths, as pooled points have empty space between them that the rows did not.
SMOOTHING_SIGMAS, CELL_SMOOTHING = (1.5, 3), 0.7
# Enough rows make any ripple significant, so a dip counts only beyond this share of the height.
MIN_RELATIVE_DIP = 0.05
# The floor, the peaks and the σ are those with the greatest z, so it is lowered by this much.
SELECTION_BIAS = 0.2
# The falls from both sides are averaged. A slope has only one, so the mean counts for at most this
# many times the lesser.
MAX_FALL_RATIO = 1.5

# Rows of at most this intrinsic dimension lie along a line.
LINE_DIMENSION = 1.3

# Regular spacing. It is judged from SPACING_NEIGHBORS neighbors of each point, in a table of at
# least MIN_SPACING_POINTS.
SPACING_NEIGHBORS, MIN_SPACING_POINTS = 6, 50
# Points that are at least NEARLY_RANDOM times as irregular as random ones count as random. However
# regular they are, a standard error keeps MIN_ERROR_SHARE of its size.
NEARLY_RANDOM, MIN_ERROR_SHARE = 0.9, 0.55


class LocalTest(NamedTuple):
    """A z-score of a valley, and the effective number of observations that it rests on."""

    z: float
    n_observations: float


def critical_value(n: float) -> float:
    """The least statistic that is significant in a table of n observations."""
    return CRITICAL_VALUE * (1 - (TINY_TABLE / n) ** 2)


def multiscale_statistic(tests: Iterable[LocalTest], n: float) -> float:
    """The evidence of a valley between two clusters, in the form of Dümbgen and Walther (2008):

        T = max over the local tests of  z − √(2·ln(e·n/m)).

    The null hypothesis is that the density does not fall from both clusters to their saddle. Each
    local test gives a z-score against it from m of the n observations. A table has room for about
    n/m such tests, and the root is about the greatest z that chance would give among so many.

    Once T reaches the critical value the decision is made, and no further test is read.
    """
    statistic = -math.inf
    for z, m in tests:
        statistic = max(statistic, z - math.sqrt(2 * math.log(math.e * n / min(max(m, 1), n))))
        if statistic >= critical_value(n):
            break
    return statistic


def local_tests(
    graph: KNNGraph, variances: Floats, sides: tuple[Ints, Ints], ends: Ints, cut_size: float
) -> Iterator[LocalTest]:
    """The tests of a valley between two clusters, cheapest first.

    - `edge_count_test` sees an empty border of any shape.
    - `persistence_test` sees peaks that stand in background.
    - `spacing_test` sees an empty interval between a few rows.
    - `histogram_test`, at each scale, pools many rows. So it sees a valley that is too shallow, or
      in too many columns, for any one window to show.

    `sides` are the indices of the two clusters' points, `ends` are the two points at the saddle,
    and `cut_size` is the number of edges between the sides.
    """
    yield edge_count_test(graph, sides, cut_size)
    yield persistence_test(graph, sides, ends)

    saddle, nearest_first = graph.points[ends].mean(axis=0), []
    for side in sides:
        squares = squared_norms(graph.points.take(side, axis=0) - saddle)
        nearest_first.append(side[np.argsort(squares, kind="stable")])
    a, b = nearest_first
    members = np.concatenate([a, b])
    points = graph.points.take(members, axis=0) - saddle
    weights, counts = graph.weights[members], graph.counts[members]
    cell_width = graph.summary.cell_widths[[*a[:MIN_AT_SADDLE], *b[:MIN_AT_SADDLE]]].max()

    # No later scale outgrows the smaller side: a lopsided axis cuts across a bend, and sees a dip.
    growth = max(min(len(a), len(b)) / FIRST_SCALE, 1)
    n_steps = round(math.log(growth, SCALE_GROWTH))
    for step in range(n_steps + 1):
        scale = round(FIRST_SCALE * growth ** (step / max(n_steps, 1)))
        if axis := fit_valley_axis(points, weights, len(a), scale):
            if step == 0:  # Farther out, a side that bends is not spread evenly.
                fitted = slice(min(scale, len(a))), slice(len(a), len(a) + scale)
                yield spacing_test(axis.positions, counts, fitted, cell_width / axis.length)
            masses, noise = weights * axis.closeness, variances[members] * axis.closeness**2
            yield histogram_test(axis.positions, masses, noise, cell_width / axis.length)


def edge_count_test(graph: KNNGraph, sides: tuple[Ints, Ints], cut_size: float) -> LocalTest:
    """How few edges join the two sides, after Friedman and Rafsky (1979).

    Some k² edges cross a border through an even density, so c or fewer have a probability of about
    p = (c + 1)/k², and z ≈ √(−2·ln p). Along a line, any wide spacing cuts the graph, so z is 0.
    """
    is_line = graph.intrinsic_dimension <= LINE_DIMENSION
    p_value = 1 if is_line else (cut_size + 1) / graph.neighbors.shape[1] ** 2
    smaller = min(graph.counts[side].sum() for side in sides)
    return LocalTest(math.sqrt(-2 * math.log(min(p_value, 1))), 2 * smaller)


def persistence_test(graph: KNNGraph, sides: tuple[Ints, Ints], ends: Ints) -> LocalTest:
    """By how many standard errors the lower of two modes stands above their saddle.

    The log of a density from a window of m observations has a variance of about 1/m, so

        z = (log f(mode) − log f(saddle)) / √(1 / m(mode) + 1 / m(saddle)).

    Along a thin line, spacings are far less even than the number of columns suggests. So f is taken
    in the intrinsic dimension around those points.
    """
    log_density = graph.smoothed_log_density
    modes = [side[log_density[side].argmax()] for side in sides]
    # A window beside a hotspot reaches into it, so the valley's floor may be a neighbor of the
    # saddle. But only one between the modes: a step aside would be lower on any slope.
    near = graph.neighbors[ends].ravel()
    from_one, from_other = graph.points[near] - graph.points[modes][:, None]
    floors = np.append(ends, near[np.sum(from_one * from_other, axis=1) < 0])
    points = [*modes, floors[log_density[floors].argmin()]]
    dimension = min(graph.local_dimension(graph.neighbors[points]), MAX_INTRINSIC_DIMENSION)
    heights = dimension * log_density[points]
    counts = graph.counts[graph.neighbors[points]].sum(axis=1)
    z_scores = (heights[:2] - heights[2]) / np.sqrt(1 / counts[:2] + 1 / counts[2])
    return LocalTest(z_scores.min(), counts.sum())


class ValleyAxis(NamedTuple):
    """The points of two clusters, projected onto a line across their saddle."""

    # Each point's position along the axis. The means of the two sides are at 0 and 1.
    positions: Floats
    # exp(−t²/2σ²), where t is each point's distance from the axis, and σ the transverse sigma.
    closeness: Floats
    # The distance between the positions 0 and 1.
    length: float


def fit_valley_axis(points: Floats, weights: Floats, n_a: int, scale: int) -> ValleyAxis | None:
    """Fit an axis to the `scale` points of each side that are nearest to the saddle.

    The first `n_a` points are one side, and each side is in order of distance from the saddle. The
    axis is Fisher's linear discriminant, S⁻¹(μ₂ − μ₁), which points across the valley even between
    two slanted bands. It passes through the mean of the points at the saddle. There is none if both
    sides have one mean.
    """
    a, b = np.arange(n_a)[:scale], np.arange(n_a, len(points))[:scale]
    mean_a, mean_b = (weights[side] @ points[side] / weights[side].sum() for side in (a, b))
    difference = mean_b - mean_a
    if not difference @ difference:
        return None
    residuals = np.concatenate([points[a] - mean_a, points[b] - mean_b])
    precision = _shrunk_precision(residuals, AXIS_SHRINKAGE)
    discriminant = precision @ difference
    norm, separation = np.sqrt(discriminant @ discriminant), difference @ discriminant
    direction, length = discriminant / norm, separation / norm
    offsets = (points - mean_a) / length
    positions = offsets @ direction
    transverse = offsets - positions[:, None] * direction

    # In many columns, an axis separates any few rows that it was fitted to, as each pulls its own
    # side's mean toward itself. So put each about where it would be had it been left out.
    pulls = _quadratic_form(residuals, precision) / separation
    pulls -= (residuals @ direction / length) ** 2
    positions[a] += pulls[: len(a)] / len(a)
    positions[b] -= pulls[len(a) :] / len(b)

    # The distance from the axis is Mahalanobis', so that a thin sheet is left where it curls.
    quarters = [side[: max(len(side) // 4, MIN_AT_SADDLE)] for side in (a, b)]
    at_saddle = np.concatenate([quarter[:MAX_AT_SADDLE] for quarter in quarters])
    transverse -= transverse[at_saddle].mean(axis=0)
    precision = _shrunk_precision(transverse[at_saddle], TRANSVERSE_SHRINKAGE)
    squares = _quadratic_form(transverse, precision)
    variance = squares[at_saddle].mean() + MIN_SPREAD
    return ValleyAxis(positions, np.exp(-squares / (2 * TRANSVERSE_SIGMA**2 * variance)), length)


def _shrunk_precision(residuals: Floats, shrinkage: float) -> Floats:
    """(S / tr S + λI)⁻¹, where S is the scatter of the (m, d) residuals and λ = shrinkage/m."""
    scatter = residuals.T @ residuals
    ridge = np.eye(len(scatter)) * (shrinkage / len(residuals))
    return np.linalg.inv(scatter / (scatter.trace() or 1) + ridge)


def _quadratic_form(points: Floats, matrix: Floats) -> Floats:
    """xᵀMx for each point."""
    return np.einsum("ij,ij->i", points @ matrix, points)


def histogram_test(
    positions: Floats, weights: Floats, variances: Floats, cell_width: float
) -> LocalTest:
    """By how many standard errors the histogram of positions falls from both sides to a floor.

    A fall is taken between the square roots of two smoothed counts. Those are nearer to normal than
    the counts, so the z-score holds for an empty floor too. `variances` are those of the weights,
    and `cell_width` is in units of position.
    """
    bins = (positions - BIN_CENTERS[0]) / BIN_WIDTH
    histogram, noise = histograms(bins, [weights, variances], len(BIN_CENTERS))
    sigmas = np.maximum(SMOOTHING_SIGMAS, CELL_SMOOTHING * cell_width / BIN_WIDTH)
    modes, floors, errors = density_pairs(histogram, noise, sigmas[:, None, None])
    modes = modes * (1 - MIN_RELATIVE_DIP)
    # By the delta method, a root varies 1/(2√f) as much as f, which is taken at their mean.
    falls = (np.sqrt(modes) - np.sqrt(floors)) * np.sqrt(2 * (modes + floors)) / errors
    left, right = from_each_side(falls)
    z_scores = np.minimum((left + right) / 2, MAX_FALL_RATIO * np.minimum(left, right))
    z = z_scores[:, IS_FLOOR_BIN].max() - SELECTION_BIAS
    return LocalTest(z, histogram.sum() ** 2 / (noise.sum() or 1))


def spacing_test(
    positions: Floats, counts: Floats, sides: tuple[slice, slice], cell_width: float
) -> LocalTest:
    """How unlikely an empty interval between the two sides' positions is, if there is one.

    Had a side's m rows been spread evenly over its width w and over that interval g, they would all
    miss it with the probability p = (w / (w + g))ᵐ, and z ≈ √(−2·ln p). This tells even a few rows
    apart. Any one spacing might have been the widest, so the test rests on one observation.
    """
    empty = positions[sides[1]].min() - positions[sides[0]].max() - cell_width
    if empty <= 0:
        return LocalTest(0, 1)
    widths = np.array([np.ptp(positions[side]) for side in sides]) + cell_width + MIN_SPREAD
    log_p_values = -np.log1p(empty / widths) * [counts[side].sum() for side in sides]
    return LocalTest(np.sqrt(-2 * log_p_values.max()), 1)


def null_variances(graph: KNNGraph) -> Floats:
    """The variance that chance gives each point's weight: w²/count, as for Poisson counts.

    It is less for equal weights that are regularly spaced, as pixels or the sites of a survey are.
    Among those, a small dip is no accident. Irregularity is the mean of d·log(rₖ/r₁), where rⱼ is
    the distance to the j-th neighbor. For a Poisson process it is 1 + 1/2 + … + 1/(k − 1), and on a
    grid it is much less, as the nearest neighbor is nearly as far as the next few.
    """
    variances = graph.weights**2 / graph.counts
    if len(graph.points) < MIN_SPACING_POINTS or np.ptp(graph.weights):
        return variances
    distances = graph.distances[:, :SPACING_NEIGHBORS]
    irregularity = graph.dimension * np.log(distances[:, -1] / distances[:, 0]).mean()
    if_random = np.sum(1 / np.arange(1, distances.shape[1]))
    return variances * np.clip(irregularity / (NEARLY_RANDOM * if_random), MIN_ERROR_SHARE, 1) ** 2
