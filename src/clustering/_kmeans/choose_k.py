"""The choice of the number of clusters for k-means.

Each candidate k is fitted on one sample, and scores

    Calinski–Harabasz ratio × √min(k, 10) × tanh((mean depth − 0.1) / 0.3).

The ratio (Calinski and Harabasz, 1974) is of the variance between clusters to that within them. It
keeps rising when one unimodal group is only cut into finer slices. So the last factor, the
*separation*, uses the depth of the density valley between each cluster and its nearest neighbor.
Slices have no such valley, and their score is negative. The rule is empirical, and its constants
are heuristics.

1. Score the candidates, and larger counts for as long as the best is near the top.
2. Scout for a much larger count, with rough scores from merging one set of many centers.
3. If there is one, score the counts around it in full.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from math import ceil
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.sparse import csr_array

from clustering._core.blocks import ArrayBlocks, PerBlock, RowBlocks, count_and_weight, sample_rows
from clustering._core.distances import squared_distances
from clustering._core.rows import DenseRows, Rows, SparseRows, group_duplicates
from clustering._core.stats import (
    Candidates,
    Choice,
    calinski_harabasz,
    choose_n_clusters,
    column_resolution,
    dequantized,
    valley_depth,
)
from clustering._core.summaries import cluster_means, histograms, inertia, mean_and_scatter
from clustering._core.types import Floats, Ints
from clustering._kmeans.fit import KMeansSettings, kmeans
from clustering._kmeans.init import roulette, sample_size, ward_merge
from clustering._kmeans.lloyd import CenterSpace, lloyd

# Counts are compared on a sample of at least this many rows.
MIN_SAMPLE_ROWS = 10_000
# Fewer distinct rows than this cannot show a density valley, so then copies count as evidence.
FEW_DISTINCT_ROWS = 40
# The separation is 0 if the density valleys have this mean depth, and tanh(1) ≈ 3/4 if they are
# this much deeper.
NO_VALLEY = 0.1
CLEAR_VALLEY = 0.3
# The ratio is highest for the two coarsest groups, even where each has parts. So a count earns a
# factor of √k, up to this count. Any further, and each frequent word of a text would get a cluster.
MAX_FAVORED_COUNT = 10


def choose_k(
    rows: RowBlocks, candidates: Candidates, settings: KMeansSettings, rng: Generator
) -> Choice:
    """The best of the candidates, and of any larger counts that they may widen to."""
    counts, limit = candidates
    if counts[0] == limit:
        return Choice(limit, {})
    sample = ScoringSample.draw(rows, counts[-1], settings.spherical, rng)

    @cache
    def score(k: int) -> float:
        return sample.score(kmeans(sample.rows, k, settings, rng).centers)

    choice = choose_n_clusters(score, candidates)
    # If fifty clusters are fitted with ten centers, no density valley shows between those. So the
    # scores so far may give no hint of the larger count.
    if promising := _scout_larger_counts(sample, choice, limit, rng):
        choice = choose_n_clusters(score, Candidates(sorted({*choice.scores, *promising}), limit))
    return choice


class ScoringSample(NamedTuple):
    """The sample on which counts are compared, both as rows to fit and as one block to score."""

    rows: RowBlocks
    block: Rows
    space: CenterSpace
    # The sum of squares about the mean.
    total_scatter: float

    @classmethod
    def draw(cls, rows: RowBlocks, k: int, spherical: bool, rng: Generator) -> ScoringSample:
        """A sample that is large enough for k clusters, without artifacts of rounding or copies."""
        X, weights = sample_rows(rows, max(MIN_SAMPLE_ROWS, sample_size(k)), rng)
        if not rows.is_sparse and not spherical:
            # Otherwise each distinct value of a rounded column would look like a separate cluster.
            X = dequantized(X, column_resolution(X))
        # Copies of a row would look like a compact, separate cluster, so they become its weight.
        # Sparse rows are told apart by a random projection.
        first, groups = group_duplicates(X @ rng.random((X.shape[1], 1)) if rows.is_sparse else X)
        if max(FEW_DISTINCT_ROWS, k) < len(first) < len(weights):
            X, weights = X[first], np.bincount(groups, weights).astype(np.float64)

        rows = ArrayBlocks.of(X, weights)
        block = SparseRows(csr_array(X), weights) if rows.is_sparse else DenseRows(X, weights)
        space = CenterSpace.of(rows, spherical)
        _, total_scatter, _ = mean_and_scatter(rows, space.anchor)
        return cls(rows, block, space, total_scatter)

    def score(self, centers: Floats) -> float:
        """The score of the clusters that these (k, d) centers make, as the module defines it."""
        k, labels = len(centers), self.block.nearest(centers)
        # Under the cosine metric the centers lie on the sphere, and may be far from their rows.
        means, _ = cluster_means(ArrayBlocks([self.block]), PerBlock([labels]), centers)
        shape = int(count_and_weight(self.block)[0]), self.block.n_columns
        ratio = calinski_harabasz(self.total_scatter, inertia(self.block, labels, means), shape, k)
        depth = valley_depths(self.block, labels, means).mean()
        separation = np.tanh((depth - NO_VALLEY) / CLEAR_VALLEY)
        # Under √k all counts of slices would score about alike, and chance would choose among them.
        # So a negative score has the factor k, and unimodal data gets few clusters.
        count_factor = np.sqrt(min(k, MAX_FAVORED_COUNT)) if separation > 0 else k
        return float(ratio * count_factor * separation)


# --- Density valleys between clusters ---

# The line has this many bins from one center to the other, and goes on for BINS_BEYOND past each.
BINS_BETWEEN, BINS_BEYOND = 20, 8
N_BINS = BINS_BETWEEN + 2 * BINS_BEYOND + 1
# The density is smoothed by a Gaussian kernel whose σ is this many bins.
KERNEL_BINS = 3
# Rows are equally near the line if their squared distances from it differ by less than this share
# of its squared length. Otherwise a curve, which leaves the line midway, would seem to thin out.
TRANSVERSE_TIE = 0.1


def valley_depths(block: Rows, labels: Ints, centers: Floats) -> Floats:
    """Each cluster's shallowest density valley, (k,): near 1 if it is empty, 0 or less if absent.

    Each cluster is paired with its nearest neighbor, and their rows are projected on the line
    between the centers. For two slices of a unimodal group, the density at the midpoint is as high
    as at the centers. For two real clusters it is bimodal, and `valley_depth` measures the drop.
    """
    squares = squared_distances(centers, centers)
    np.fill_diagonal(squares, np.inf)
    neighbors = np.column_stack([np.arange(len(centers)), squares.argmin(axis=1)])
    depths = np.ones(len(centers))
    for a, b in np.unique(np.sort(neighbors), axis=0):
        depth = -1.0
        if squares[a, b] and a in labels and b in labels:
            from_a = _histogram(block, np.flatnonzero(labels == a), centers[[a, b]], squares[a, b])
            from_b = _histogram(block, np.flatnonzero(labels == b), centers[[b, a]], squares[a, b])
            counts, variances = from_a + from_b[:, ::-1]
            depth = valley_depth(counts, variances, KERNEL_BINS)[N_BINS // 2]
        depths[[a, b]] = np.minimum(depths[[a, b]], depth)
    return depths


def _histogram(block: Rows, members: Ints, ends: Floats, squared_length: float) -> Floats:
    """The (2, N_BINS) sums of weights and of squared weights, for one cluster's rows on a line.

    `ends` is the cluster's own center, at position 0, and then the other, at position 1.
    """
    to_own, to_other = block.distances(ends, members) / squared_length
    # By the law of cosines: each row's position on the line, and its squared distance from it.
    position = (to_own - to_other + 1) / 2
    transverse = to_own - position**2
    # Undo the pull of a row on its own center, which in many columns would mimic a density valley.
    position += transverse / max(len(members) - 1, 1)
    # A row far from the line, such as a text with no word of either topic, is not between the two.
    # So the nearest counts fully, and the farthest hardly at all.
    share_nearer = np.sort(transverse).searchsorted(transverse - TRANSVERSE_TIE) / len(members)
    weights = block.weights_of(members) * (1 - share_nearer)
    return histograms(BINS_BETWEEN * position + BINS_BEYOND, [weights, weights**2], N_BINS)


# --- Scouting for larger counts ---

# The scout tries counts that grow by this factor, while clusters have this many rows on average.
SCOUT_GROWTH = 1.3
SCOUT_ROWS_PER_CLUSTER = 15
SCOUT_ITERATIONS = 3
# A resource limit: its centers are dense, so it stays within this many counts × columns.
SCOUT_MAX_ENTRIES = 2**19
# Full fits follow for the counts within this many of the scout's best.
SCOUT_RADIUS = 2


def _scout_larger_counts(
    sample: ScoringSample, choice: Choice, limit: int, rng: Generator
) -> range:
    """The counts around a larger one that seems to beat the choice; or none.

    A rough score for any count comes from Ward's merging of one set of too many centers.
    """
    rows, space, top = sample.rows.prepared(), sample.space, max(choice.scores)
    widest = min(limit, rows.n_rows // SCOUT_ROWS_PER_CLUSTER, SCOUT_MAX_ENTRIES // rows.n_columns)
    if widest <= top:
        return range(0)
    seeds = rows.take(roulette(rows, 2 * widest, rng, n_trials=1))
    overseeded = lloyd(rows, space, seeds, SCOUT_ITERATIONS).assignment

    @cache
    def rough_score(k: int) -> float:
        merged = space.project(ward_merge(overseeded.centers, overseeded.totals.weight, k))
        return sample.score(lloyd(rows, space, merged, SCOUT_ITERATIONS).assignment.centers)

    best = _coarse_to_fine_search(rough_score, top, widest)
    if rough_score(best) <= max(choice.scores[choice.best], 0):
        return range(0)
    return range(best - SCOUT_RADIUS, min(best + SCOUT_RADIUS, limit) + 1)


def _coarse_to_fine_search(score: Callable[[int], float], low: int, high: int) -> int:
    """A count of high score in (low, high]: the best of a geometric grid, refined by halving."""
    grid = [low]
    while grid[-1] < high:
        grid.append(min(ceil(SCOUT_GROWTH * grid[-1]), high))
    best = max(grid[1:], key=score)
    step = int((SCOUT_GROWTH - 1) * best)
    while step > SCOUT_RADIUS and score(best) > 0:
        step = ceil(step / 2)
        best = max((k for k in (best, best - step, best + step) if low < k <= high), key=score)
    return best
