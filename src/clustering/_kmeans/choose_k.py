"""How many clusters k-means should look for.

A count scores Calinski and Harabasz's (1974) ratio of the variance between clusters to that within
them, times how far its clusters are really apart. The ratio alone keeps rising when a cloud is only
sliced finer, but slices are not apart, and their score is negative.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from math import ceil
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.sparse import csr_array, issparse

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
from clustering._core.summaries import cluster_means, inertia, mean_and_scatter
from clustering._core.types import Floats, Ints, Progress
from clustering._kmeans.fit import KMeansSettings, kmeans
from clustering._kmeans.init import roulette, sample_size, ward_merge
from clustering._kmeans.lloyd import CenterSpace, lloyd

# Counts are compared on a sample of at least this many rows.
MIN_ROWS = 10_000
# A mean valley as shallow as this counts for nothing, and one this much deeper counts for 3/4.
NO_VALLEY = 0.1
CLEAR_VALLEY = 0.3
# The ratio is highest for the two coarsest groups, even where each has parts. So a count earns a
# factor of √k, up to this count. Any further, and each frequent word of a text would get a cluster.
FAVORED_COUNT = 10
# Fewer distinct rows than this cannot show valleys, so then their copies count as evidence.
FEW_DISTINCT = 40

# The scout tries counts that grow by this factor, while clusters have this many rows on average.
SCOUT_FACTOR = 1.3
SCOUT_ROWS = 15
SCOUT_ITERATIONS = 3
# Its centers are dense, so it stays within this many counts × columns.
SCOUT_ENTRIES = 2**19
# Full fits follow for the counts within this many of the scout's best.
SCOUT_ERROR = 2


@dataclass(frozen=True)
class Judge:
    """Scores centers on one sample, which it has both as rows to fit and as a single block."""

    rows: RowBlocks
    block: Rows
    space: CenterSpace
    # The sum of squares about the mean.
    total: float

    @classmethod
    def of(cls, rows: RowBlocks, k: int, spherical: bool, rng: Generator) -> Judge:
        """On a sample that is large enough for k clusters, and in which only real gaps are left."""
        X, weights = sample_rows(rows, max(MIN_ROWS, sample_size(k)), rng)
        if not rows.is_sparse and not spherical:
            X = dequantized(
                X, column_resolution(X)
            )  # Or each distinct value would be a cluster apart.
        X, weights = _without_copies(X, weights, max(FEW_DISTINCT, k), rng)
        few = ArrayBlocks.of(X, weights)
        block = SparseRows(csr_array(X), weights) if rows.is_sparse else DenseRows(X, weights)
        space = CenterSpace.of(few, spherical)
        _, total, _ = mean_and_scatter(few, space.anchor)
        return cls(few, block, space, total)

    def score(self, centers: Floats) -> float:
        k, labels = len(centers), self.block.nearest(centers)
        # Under the cosine metric the centers lie on the sphere, and may be far from their rows.
        means, _ = cluster_means(ArrayBlocks([self.block]), PerBlock([labels]), centers)
        shape = int(count_and_weight(self.block)[0]), self.block.n_columns
        ratio = calinski_harabasz(self.total, inertia(self.block, labels, means), shape, k)
        depth = valley_depths(self.block, labels, means).mean()
        apartness = np.tanh((depth - NO_VALLEY) / CLEAR_VALLEY)
        # Under √k all counts of slices would score about alike, and chance would choose among them.
        count_factor = np.sqrt(min(k, FAVORED_COUNT)) if apartness > 0 else k
        return float(ratio * count_factor * apartness)


def choose_k(
    rows: RowBlocks,
    candidates: Candidates,
    settings: KMeansSettings,
    rng: Generator,
    progress: Progress,
) -> Choice:
    """The best of the candidates, and of any larger counts that they may widen to."""
    counts, limit = candidates
    if counts[0] == limit:
        return Choice(limit, {})
    judge = Judge.of(rows, counts[-1], settings.spherical, rng)

    @cache
    def score(k: int) -> float:
        return judge.score(kmeans(judge.rows, k, settings, rng, progress).centers)

    choice = choose_n_clusters(score, candidates)
    # Ten slices of fifty clusters are not apart, so the scores so far may give no hint of them.
    if promising := _scout(judge, choice, limit, rng):
        choice = choose_n_clusters(score, Candidates(sorted({*choice.scores, *promising}), limit))
    return choice


def _without_copies(X: Any, weights: Floats, fewest: int, rng: Generator) -> tuple[Any, Floats]:
    """Equal rows merged into weights. A pile of copies is tight and apart, yet is only one row."""
    first, groups = group_duplicates(X @ rng.random((X.shape[1], 1)) if issparse(X) else X)
    if fewest < len(first) < len(weights):
        return X[first], np.bincount(groups, weights).astype(np.float64)
    return X, weights


def _scout(judge: Judge, choice: Choice, limit: int, rng: Generator) -> range:
    """The counts around a larger one that seems to beat the choice; or none.

    A rough score for any count comes from merging one set of too many centers.
    """
    rows, space, top = judge.rows.prepared(), judge.space, max(choice.scores)
    widest = min(limit, rows.n_rows // SCOUT_ROWS, SCOUT_ENTRIES // rows.n_columns)
    if widest <= top:
        return range(0)
    seeds = rows.take(roulette(rows, 2 * widest, rng, n_trials=1))
    many = lloyd(rows, space, seeds, SCOUT_ITERATIONS).assignment

    @cache
    def rough_score(k: int) -> float:
        merged = ward_merge(many.centers, many.totals.weight, k)
        run = lloyd(rows, space, space.project(merged, merged), SCOUT_ITERATIONS)
        return judge.score(run.assignment.centers)

    hint = _peak(rough_score, top, widest)
    if rough_score(hint) <= max(choice.scores[choice.best], 0):
        return range(0)
    return range(hint - SCOUT_ERROR, min(hint + SCOUT_ERROR, limit) + 1)


def _peak(score: Callable[[int], float], low: int, high: int) -> int:
    """A count of high score in (low, high]: the best on a ladder, refined by halving steps."""
    ladder = [low]
    while ladder[-1] < high:
        ladder.append(min(ceil(SCOUT_FACTOR * ladder[-1]), high))
    best = max(ladder[1:], key=score)
    step = int((SCOUT_FACTOR - 1) * best)
    while step > SCOUT_ERROR and score(best) > 0:
        step = ceil(step / 2)
        best = max((k for k in (best, best - step, best + step) if low < k <= high), key=score)
    return best


# --- Whether clusters are really apart: is there a valley between each and its nearest neighbor?
#
# K-means cuts any cloud into slices. Along the line between two centers, the rows of two slices are
# as dense at the border as at the centers, while those of two real clusters thin out.


# The line has this many bins from one center to the other, and goes on for BEYOND past each.
BETWEEN, BEYOND = 20, 8
N_BINS = BETWEEN + 2 * BEYOND + 1
# Density is measured with a window whose width is this many bins.
WINDOW = 3
# Rows are equally near the line if their squared distances from it differ by less than this share
# of its squared length. Otherwise a curve, which leaves the line midway, would seem to thin out.
TIE = 0.1


def valley_depths(block: Rows, labels: Ints, centers: Floats) -> Floats:
    """For each cluster, its shallowest valley: near 1 for an empty gap, and 0 or less for none."""
    apart = squared_distances(centers, centers)
    np.fill_diagonal(apart, np.inf)
    neighbors = np.column_stack([np.arange(len(centers)), apart.argmin(axis=1)])
    depths = np.ones(len(centers))
    for a, b in np.unique(np.sort(neighbors), axis=0):
        depth = -1.0
        if apart[a, b] and a in labels and b in labels:
            from_a = _histogram(block, np.flatnonzero(labels == a), centers[[a, b]], apart[a, b])
            from_b = _histogram(block, np.flatnonzero(labels == b), centers[[b, a]], apart[a, b])
            counts, variances = from_a + from_b[:, ::-1]
            depth = valley_depth(counts, variances, WINDOW)[N_BINS // 2]
        depths[[a, b]] = np.minimum(depths[[a, b]], depth)
    return depths


def _histogram(block: Rows, members: Ints, ends: Floats, squared_length: float) -> Floats:
    """The weights of a cluster's rows, and their squares, along the line from its own center."""
    to_own, to_other = block.distances(ends, members) / squared_length
    along = (to_own - to_other + 1) / 2
    across = to_own - along**2
    # A row draws its center toward itself, which with many columns looks like a gap. Undo that.
    along += across / max(len(members) - 1, 1)
    # A row far from the line, such as a text with no word of either topic, is not between the two.
    # So the nearest counts fully, and the farthest hardly at all.
    share_nearer = np.sort(across).searchsorted(across - TIE) / len(members)
    weights = block.weights_of(members) * (1 - share_nearer)

    bins = np.round(BETWEEN * along) + BEYOND
    is_on_line = (bins >= 0) & (bins < N_BINS)
    bins, weights = bins[is_on_line].astype(np.intp), weights[is_on_line]
    return np.array([np.bincount(bins, weights, N_BINS), np.bincount(bins, weights**2, N_BINS)])
