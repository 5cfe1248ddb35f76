"""Mode merging: join basins into clusters, unless a valley test finds a significant dip.

A kNN density has many modes that are only noise. ToMATo (Chazal, Guibas, Oudot and Skraba, 2013)
merges basins in order of saddle height, unless the lower mode stands more than a threshold above
the saddle. This module departs from it in two ways. The order also favors a long border, and the
decision is a test, which has two signs of a valley: ToMATo's own, the *persistence* of the lower
mode, and a dip in the rows of both sides.

1. Each basin starts as a cluster.
2. Take the untested pair of adjacent clusters with the highest affinity. Merge them unless their
   `valley_score` reaches `z_threshold`. A cluster that has grown is tested anew against all its
   neighbors. Go on until no pair is left.
3. Merge each cluster that is only background into a neighbor. That gives the default result.
4. For coarser levels, go on to merge across the highest saddles. For finer ones, undo the merges
   that had the highest scores.
"""

from __future__ import annotations

import heapq
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from clustering._core.distances import squared_norms
from clustering._core.stats import valley_falls
from clustering._core.types import Floats, Ints, Progress
from clustering._mean_shift.knn_density import (
    MIN_CLUSTER_SIZE,
    KNNGraph,
    Saddles,
    background_clusters,
)

# The score that a valley needs among 1,000 observations, and the power of ln n with which it grows.
# Under Z_FLOOR_SIZE it falls no further, as an axis that is fitted to few rows parts any of them.
# All are set so that about 1 in 12 generated tables of one cluster is split, from 20 rows up.
# `python -m benchmarks.mean_shift calibration` measures that.
Z_AT_1000, Z_GROWTH, Z_FLOOR_SIZE = 3.3, 0.8, 350
# In a smaller table than this no valley could reach that, so the threshold shrinks in proportion.
TINY_TABLE_SIZE = 20


@dataclass(frozen=True)
class Dendrogram:
    """The basins, grouped into every number of clusters. Each such grouping is a *level*."""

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
    threshold = z_threshold(graph.counts.sum())
    clusters = Agglomeration(graph, basins, saddles)
    scored_merges = []
    while pair := clusters.next_untested_pair():
        score = clusters.test(*pair)
        if score < threshold:
            scored_merges.append((score, clusters.merge(*pair)))
        progress()
    while pair := clusters.background_and_neighbor():
        scored_merges.append((threshold, clusters.merge(*pair)))
    n_clusters = len(np.unique(clusters.of_basin))

    merges = [merge for _, merge in sorted(scored_merges)]
    for at_saddle in basins[saddles.ends]:
        a, b = clusters.of_basin[at_saddle]
        if a != b:
            merges.append(clusters.merge(a, b))
    return Dendrogram(basins, _levels_from_merges(merges), n_clusters)


def z_threshold(n: float) -> float:
    """About the highest score that chance gives among n observations. More give it more tries."""
    growth = float(np.log(max(n, Z_FLOOR_SIZE)) / np.log(1000)) ** Z_GROWTH
    return Z_AT_1000 * growth * min(n / TINY_TABLE_SIZE, 1)


class Agglomeration:
    """Clusters of basins, as they merge. Each goes by the number of one of its basins.

    `cut_weights` and `best_saddle` are symmetric tables over the pairs of clusters.
    """

    def __init__(self, graph: KNNGraph, basins: Ints, saddles: Saddles) -> None:
        self.graph, self.basins, self.saddle_ends = graph, basins, saddles.ends
        self.variances = null_variances(graph)
        self.weights = np.bincount(basins, graph.weights)
        self.of_basin = np.arange(len(self.weights))
        self.cut_weights = saddles.cut_weights.copy()

        # The index of each pair's highest saddle. Saddles are sorted, so that is the least index.
        # A pair with no saddle has the index one past the end.
        self.no_saddle, self.saddle_densities = len(saddles.ends), saddles.densities
        self.best_saddle = np.full(self.cut_weights.shape, self.no_saddle)
        a, b = basins[saddles.ends].T
        self.best_saddle[a, b] = self.best_saddle[b, a] = np.arange(self.no_saddle)
        # A heap of the pairs to test. One is outdated if either cluster has changed since its time.
        self.untested: list[tuple[float, int, int, int]] = []
        self.time, self.changed_at = 0, [0] * len(self.weights)
        for i in range(len(self.weights)):
            self._queue_pairs(i, first=i)

    def next_untested_pair(self) -> tuple[int, int] | None:
        """The pair with the highest affinity, if any is left to test."""
        while self.untested:
            _, a, b, time = heapq.heappop(self.untested)
            if time >= max(self.changed_at[a], self.changed_at[b]):
                return a, b
        return None

    def background_and_neighbor(self) -> tuple[int, int] | None:
        """Any cluster that is only background, and the one across its highest saddle."""
        numbers, clusters = np.unique(self.of_basin[self.basins], return_inverse=True)
        found = numbers[background_clusters(self.graph, clusters)].tolist()
        return (found[0], int(self.best_saddle[found[0]].argmin())) if found else None

    def test(self, a: int, b: int) -> float:
        """A pair's score: −∞ if either is too small for a cluster."""
        clusters, counts = self.of_basin[self.basins], self.graph.counts
        sides = np.flatnonzero(clusters == a), np.flatnonzero(clusters == b)
        if min(counts[side].sum() for side in sides) < min(MIN_CLUSTER_SIZE, counts.sum() / 4):
            return -np.inf
        ends = self.saddle_ends[self.best_saddle[a, b]]
        return valley_score(self.graph, self.variances, sides, ends, self.cut_weights[a, b])

    def merge(self, a: int, b: int) -> tuple[int, int]:
        """Let a absorb b. Return the two basins at their saddle."""
        ends = self.saddle_ends[self.best_saddle[a, b]]
        self.of_basin[self.of_basin == b] = a
        self.weights[a] += self.weights[b]
        self.cut_weights[a] = self.cut_weights[:, a] = self.cut_weights[a] + self.cut_weights[b]

        highest = np.minimum(self.best_saddle[a], self.best_saddle[b])
        highest[[a, b]] = self.no_saddle
        self.best_saddle[a] = self.best_saddle[:, a] = highest
        self.best_saddle[b] = self.best_saddle[:, b] = self.no_saddle

        self.changed_at[a] = self.changed_at[b] = self.time = self.time + 1
        self._queue_pairs(a)
        return int(self.basins[ends[0]]), int(self.basins[ends[1]])

    def _queue_pairs(self, a: int, first: int = 0) -> None:
        """Queue a with each adjacent cluster b, from `first` on, by falling *affinity*.

        That is cut(a, b) / min(weight of a, weight of b) × the density at their saddle. So cores
        grow before their fringes are shared out, and narrow necks are tested last.
        """
        others = first + np.flatnonzero(self.best_saddle[a, first:] < self.no_saddle)
        affinities = self.cut_weights[a, others] / np.minimum(self.weights[others], self.weights[a])
        affinities *= self.saddle_densities[self.best_saddle[a, others]]
        for affinity, b in zip(affinities.tolist(), others.tolist(), strict=True):
            heapq.heappush(self.untested, (-affinity, min(a, b), max(a, b), self.time))


def _levels_from_merges(merges: list[tuple[int, int]]) -> Ints:
    """The cluster of each basin after all of the merges, after all but the last, and so on.

    The merges are the edges of a tree over the basins, so they can be made in any order.
    """
    levels = [np.arange(len(merges) + 1)]
    for a, b in merges:
        before = levels[-1]
        kept, gone = sorted(before[[a, b]])
        levels.append(np.where(before == gone, kept, before - (before > gone)))
    return np.array(levels[::-1])


# --- The valley test ---

# These constants are heuristics: none is derived or cited. The threshold is tuned for the score
# that they give, so a change to any of them changes how often one cluster is split.

# The scales. An axis is fitted to the FIRST_SCALE points of each side that are nearest to the
# saddle, then to SCALE_GROWTH times as many, and so on.
FIRST_SCALE, SCALE_GROWTH = 32, 4

# The axis. Few rows in many columns can be separated by chance, so the covariance of m rows, scaled
# to a trace of 1, gets SHRINKAGE/m added to its diagonal.
SHRINKAGE = 2
# The points "at the saddle" are the nearest quarter of those that a side gives to the fit, within
# these bounds.
MIN_AT_SADDLE, MAX_AT_SADDLE = 4, 48
# A point counts less the farther it is from the axis, so that a ridge that bends away does not pile
# up in the histogram. This is the σ of that Gaussian, in units of the root mean square distance
# from the axis of the points at the saddle.
TRANSVERSE_SIGMA = 2.5
# Floors under the variances across and along the axis, in units of its squared length. In one
# column all points are on the axis, and a side that is one point has no variance along it.
MIN_TRANSVERSE_VARIANCE, MIN_AXIAL_VARIANCE = 1e-9, 1e-3

# The histogram. The two sides' means are at the positions 0 and 1, and the bins go as far again.
BIN_CENTERS, BIN_WIDTH = np.linspace(-1, 2, 37, retstep=True)
# A valley's floor is sought midway between the means, give or take a quarter.
IS_FLOOR_BIN = abs(BIN_CENTERS - 0.5) < 0.26
# The histogram is smoothed by a Gaussian of each of these σ, in bins. But σ is never less than
# CELL_SMOOTHING cell widths, as pooled points have empty space between them that the rows did not.
SMOOTHING_SIGMAS, CELL_SMOOTHING = (1, 2, 4), 0.7
# Enough rows make any ripple significant, so a dip counts only beyond this share of the height.
MIN_RELATIVE_DIP = 0.1
# The falls from both sides are averaged. A slope has only one, so the mean counts for at most this
# many times the lesser.
MAX_FALL_RATIO = 1.5

# A mode is the densest of many points, so its persistence is this much too high by chance.
PERSISTENCE_BIAS = 1.5

# The chain penalty. A thin chain of rows dips by chance more than a broad body does, where there is
# a way around any thin spot. A chain of no breadth loses CHAIN_PENALTY, and that falls by a factor
# of e for each CHAIN_BREADTH of `ValleyAxis.breadth`.
CHAIN_PENALTY, CHAIN_BREADTH = 1.5, 0.7

# The cut bonus. An axis sees one saddle, but the edges tell whether the whole border is empty. Each
# factor of e by which their weight is less than k² mean weights adds CUT_BONUS. That share is
# raised by MIN_CUT_SHARE and capped at MAX_CUT_SHARE, so the bonus is from 0.3 to 2.3.
CUT_BONUS, MIN_CUT_SHARE, MAX_CUT_SHARE = 0.5, 0.01, 0.55
# Chance cuts off a small cluster more easily. With m < FULL_BONUS_SIZE observations on the smaller
# side, the bonus is multiplied by (m / FULL_BONUS_SIZE) ** BONUS_SIZE_POWER.
FULL_BONUS_SIZE, BONUS_SIZE_POWER = 50, 0.25

# Regular spacing. It is judged from SPACING_NEIGHBORS neighbors of each point, in a table of at
# least MIN_SPACING_POINTS.
SPACING_NEIGHBORS, MIN_SPACING_POINTS = 6, 50
# Points that are at least NEARLY_RANDOM times as irregular as random ones count as random. However
# regular they are, a standard error keeps MIN_ERROR_SHARE of its size.
NEARLY_RANDOM, MIN_ERROR_SHARE = 0.9, 0.55


def valley_score(
    graph: KNNGraph, variances: Floats, sides: tuple[Ints, Ints], ends: Ints, cut_weight: float
) -> float:
    """How clearly a valley separates two clusters, roughly in standard errors:

        score = max(dip + cut bonus, persistence − bias) − chain penalty.

    For the dip, both clusters are projected onto an axis across their saddle, at several scales.
    This pools many rows, so it shows a valley that is too shallow, or in too many columns, for any
    one window to show. But where background lies between two peaks, it sees only the background.
    The persistence sees the peaks. The axis, the scale and the floor are all chosen on the same
    rows, so the score is not normal under any null hypothesis, and gives no p-value.

    `sides` are the indices of the two clusters' points, `ends` are the two points at the saddle,
    and `cut_weight` is the weight of all edges between the sides.
    """
    saddle, nearest_first = graph.points[ends].mean(axis=0), []
    for side in sides:
        squares = squared_norms(graph.points[side] - saddle)
        nearest_first.append(side[np.argsort(squares, kind="stable")])
    a, b = nearest_first
    members = np.concatenate([a, b])
    points, weights = graph.points[members] - saddle, graph.weights[members]
    cell_width = graph.cell_widths[np.append(a[:MIN_AT_SADDLE], b[:MIN_AT_SADDLE])].mean()

    # No later scale outgrows the smaller side: a lopsided axis cuts across a bend, and sees a dip.
    scales, smaller = [FIRST_SCALE], min(len(a), len(b))
    while scales[-1] < smaller:
        scales.append(min(scales[-1] * SCALE_GROWTH, smaller))

    usual_cut_weight = graph.weights.mean() * graph.neighbors.shape[1] ** 2
    cut_share = min(MIN_CUT_SHARE + cut_weight / usual_cut_weight, MAX_CUT_SHARE)
    size_share = min(min(graph.counts[side].sum() for side in sides) / FULL_BONUS_SIZE, 1)
    cut_bonus = -CUT_BONUS * np.log(cut_share) * size_share**BONUS_SIZE_POWER
    persistence = persistence_z_score(graph, sides, ends) - PERSISTENCE_BIAS

    best = -np.inf
    for scale in scales:
        if axis := fit_valley_axis(points, weights, len(a), scale):
            masses, noise = weights * axis.closeness, variances[members] * axis.closeness**2
            dip = dip_z_score(axis.positions, masses, noise, cell_width / axis.length)
            chain_penalty = CHAIN_PENALTY * np.exp(-axis.breadth / CHAIN_BREADTH)
            best = max(best, max(dip + cut_bonus, persistence) - chain_penalty)
    return float(best)


def persistence_z_score(graph: KNNGraph, sides: tuple[Ints, Ints], ends: Ints) -> float:
    """By how many standard errors the lower of two modes stands above their saddle.

    The log of a density from a window of m observations has a variance of about 1/m, so

        z = (log f(mode) − log f(saddle)) / √(1 / m(mode) + 1 / m(saddle)).

    Along a thin line, spacings are far less even than the number of columns suggests. So f is taken
    in the intrinsic dimension around those points, as Levina and Bickel (2004) estimate it.
    """
    log_density = graph.log_density
    modes = [side[log_density[side].argmax()] for side in sides]
    points = [*modes, ends[log_density[ends].argmin()]]
    distances = graph.distances[graph.neighbors[points]]
    inverse_dimension = np.log(distances[..., -1:] / distances).mean()
    heights = log_density[points] / max(inverse_dimension, 1 / graph.intrinsic_dimension)
    variances = 1 / graph.counts[graph.neighbors[points]].sum(axis=1)
    return float(np.min((heights[:2] - heights[2]) / np.sqrt(variances[:2] + variances[2])))


class ValleyAxis(NamedTuple):
    """The points of two clusters, projected onto a line across their saddle."""

    # Each point's position along the axis. The means of the two sides are at 0 and 1.
    positions: Floats
    # exp(−t²/2σ²), where t is each point's distance from the axis, and σ the transverse sigma.
    closeness: Floats
    # The distance between the positions 0 and 1.
    length: float
    # The spread across the axis of the points at the saddle, over that of each side along it.
    breadth: float


def fit_valley_axis(points: Floats, weights: Floats, n_a: int, scale: int) -> ValleyAxis | None:
    """Fit an axis to the `scale` points of each side that are nearest to the saddle.

    The first `n_a` points are one side, and each side is in order of distance from the saddle. The
    axis has the direction that best separates the sides, and passes through the mean of the points
    at the saddle. There is none if both sides have one mean.
    """
    a, b = np.arange(n_a)[:scale], np.arange(n_a, len(points))[:scale]
    mean_a, mean_b = (weights[side] @ points[side] / weights[side].sum() for side in (a, b))
    difference = mean_b - mean_a
    if not difference @ difference:
        return None
    residuals = np.concatenate([points[a] - mean_a, points[b] - mean_b])
    direction = _fisher_direction(difference, residuals)
    length = difference @ direction

    offsets = (points - mean_a) / length
    positions = offsets @ direction
    transverse = offsets - positions[:, None] * direction
    n_near_a, n_near_b = np.clip([len(a) // 4, len(b) // 4], MIN_AT_SADDLE, MAX_AT_SADDLE)
    at_saddle = np.concatenate([a[:n_near_a], b[:n_near_b]])
    squares = squared_norms(transverse - transverse[at_saddle].mean(axis=0))
    transverse_variance = squares[at_saddle].mean() + MIN_TRANSVERSE_VARIANCE
    axial_variance = np.mean((residuals @ direction / length) ** 2) + MIN_AXIAL_VARIANCE
    closeness = np.exp(-squares / (2 * TRANSVERSE_SIGMA**2 * transverse_variance))
    return ValleyAxis(positions, closeness, length, np.sqrt(transverse_variance / axial_variance))


def _fisher_direction(difference: Floats, residuals: Floats) -> Floats:
    """Fisher's linear discriminant with shrinkage: the unit vector along (S/tr S + λI)⁻¹(μ₂ − μ₁).

    S is the scatter of the (m, d) residuals from the two means, and λ = SHRINKAGE/m. Unlike the
    plain difference of the means, it points across the valley between two slanted bands.
    """
    scatter = residuals.T @ residuals
    trace, ridge = scatter.trace(), np.eye(len(difference)) * (SHRINKAGE / len(residuals))
    direction = np.linalg.solve(scatter / trace + ridge, difference) if trace else difference
    return direction / np.sqrt(direction @ direction)


def dip_z_score(positions: Floats, weights: Floats, variances: Floats, cell_width: float) -> float:
    """By how many standard errors the histogram of positions falls from both sides to a floor.

    Under one smoothing, that is the greatest mean of the two `valley_falls`. A real valley
    shows under more than one smoothing, and a dip that chance made seldom does, so this is the mean
    of the best two. `variances` are those of the weights, and `cell_width` is in units of position.
    """
    bins = np.rint((positions - BIN_CENTERS[0]) / BIN_WIDTH)
    is_inside = (bins >= 0) & (bins < len(BIN_CENTERS))
    bins = bins[is_inside].astype(np.intp)
    histogram = np.bincount(bins, weights[is_inside], len(BIN_CENTERS)).astype(float)
    noise = np.bincount(bins, variances[is_inside], len(BIN_CENTERS)).astype(float)
    sigmas = np.maximum(SMOOTHING_SIGMAS, CELL_SMOOTHING * cell_width / BIN_WIDTH)
    left, right = valley_falls(histogram, noise, sigmas[:, None, None], MIN_RELATIVE_DIP)
    z_scores = np.minimum((left + right) / 2, MAX_FALL_RATIO * np.minimum(left, right))
    _, second_best, best = np.sort(z_scores[:, IS_FLOOR_BIN].max(axis=1))
    return float(best + second_best) / 2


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
