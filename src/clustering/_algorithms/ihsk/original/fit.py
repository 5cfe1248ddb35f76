"""A fit by the published method: search a sample, then run k-means on all rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from clustering._algorithms.choosing import Choice
from clustering._algorithms.ihsk.drawing import Overview, repeated_by_weight
from clustering._algorithms.ihsk.harmony import Settings, search
from clustering._algorithms.ihsk.original.cycle import assign
from clustering._algorithms.ihsk.original.method import Original
from clustering._algorithms.ihsk.original.nearest import NearestCenter
from clustering._algorithms.ihsk.original.shape import learn_shape
from clustering._algorithms.ihsk.ranges import min_max, rounded, sample_size, varying_columns
from clustering._algorithms.ihsk.result import Result, as_importances, verdict_on
from clustering._algorithms.ihsk.screening.screen import screen
from clustering._algorithms.kmeans import fit as k_means
from clustering._algorithms.kmeans.assignment import Space
from clustering._algorithms.kmeans.lloyd import lloyd
from clustering._algorithms.kmeans.start import overseed_then_merge
from clustering._core.blocks import ArrayBlocks, RowBlocks
from clustering._core.duplicates import group_duplicates
from clustering._core.labeling import Landmarks, numbered_by_size
from clustering._core.sampling import new_seed, sample
from clustering._core.statistics import calinski_harabasz, means_and_shares
from clustering._core.sums import sums_by_label
from clustering._core.types import Floats, Ints, Tick
from clustering._core.views import viewed
from clustering._stats import relevance
from clustering._stats.steps import recording_steps

# The finishing k-means stops as `KMeans` does by default.
TOLERANCE = 1e-5
# Clusters that are each one point get this variance, so that probabilities stay finite.
MIN_VARIANCE = 1e-12


@dataclass(frozen=True)
class Solution:
    """The selected columns, the min-max centers in them, and the sample's labels."""

    columns: Ints
    centers: Floats
    labels: Ints
    fitness: float
    history: Floats


def original_ihsk(
    rows: RowBlocks, counts: Sequence[int], settings: Settings, rng: Generator, tick: Tick
) -> Result:
    """Find the best of the counts of clusters, the clusters, and their columns."""
    # 1. Scale a sample to a range of 1, and drop the constant columns.
    whole = rows.sweep(Overview.of)
    box = whole.box
    varying = varying_columns(box)
    if not len(varying):
        return _one_point(box.low, counts[0])
    values, weights = sample(rows, sample_size(rows.n_columns), rng)
    points = min_max(box, varying).of(rng.permutation(values[repeated_by_weight(weights)]))
    seed = new_seed(rng)
    canonical = _canonical(points)

    # 2. Search for each number of clusters, and keep the best.
    solutions = {
        k: _solve(points, canonical, k, settings, np.random.default_rng([seed, k]), tick)
        for k in counts
    }
    scores = _compare(points, solutions) if len(counts) > 1 else {}
    k = max(counts, key=lambda count: scores.get(count, 0))
    best = solutions[k]

    # 3. Run k-means on all rows, in the selected columns.
    view, start = min_max(box, varying[best.columns]), best.centers
    if settings.mahalanobis and len(np.unique(best.labels)) == k > 1:
        axes, start = learn_shape(points[:, best.columns], best.labels)
        view = replace(view, axes=axes)
    width = start.shape[1]
    from_start = k_means.Settings(
        lambda *_: start, 1, settings.max_iter, TOLERANCE, keep_order=True
    )
    end = k_means.kmeans(rows.map(viewed, view, width=width), k, from_start, rng, tick)
    landmarks, centers, labels = numbered_by_size(
        rows, Landmarks.at_centers(end.centers, view), None
    )

    support = np.isin(np.arange(rows.n_columns), varying[best.columns])
    excess = np.zeros(rows.n_columns)
    excess[varying] = _excess_relevance(canonical, best.labels, k)
    screened = screen(canonical, np.zeros(len(varying), int))
    return Result(
        model=NearestCenter(landmarks, max(end.inertia / whole.weight / width, MIN_VARIANCE)),
        centers=centers,
        labels=labels,
        support=support,
        importances=as_importances(excess, support),
        choice=Choice(k, scores, at_limit=len(counts) > 1 and k == counts[-1]),
        verdict=verdict_on(canonical, screened, k),
        fitness=best.fitness,
        history=best.history,
        n_iter=end.n_iter,
        converged=end.converged,
    )


def _one_point(point: Floats, k: int) -> Result:
    """The result for a table whose rows are all equal."""
    model, support = NearestCenter(Landmarks.at_centers(point[None]), 1), np.zeros(len(point), bool)
    importances = as_importances(np.zeros(len(point)), support)
    return Result(model, point[None], None, support, importances, Choice(k, {}))


def _solve(
    points: Floats, canonical: Floats, k: int, settings: Settings, rng: Generator, tick: Tick
) -> Solution:
    """Search, and run k-means on the fittest harmony's columns; on all, if no harmony is valid."""
    columns, labels = np.arange(points.shape[1]), None
    fitness = 0.0
    history: Floats = np.zeros(1)
    distinct, _ = group_duplicates(canonical)
    if 1 < k <= len(distinct):
        centered = canonical - canonical.mean(axis=0)
        method = Original(centered, k, settings)
        memories = method.first_memories(rng)
        history = search(method, memories, settings.n_improvisations, rng, tick)
        finalists = method.converge(memories.best())
        best = finalists.fitness.argmax()
        if np.isfinite(finalists.fitness[best]):
            columns, fitness = columns[finalists.masks[best]], float(finalists.fitness[best])
            labels = assign(centered, finalists.centers, finalists.masks.astype(float))[best]

    selected = points.take(columns, axis=1)
    rows, space = ArrayBlocks.of(selected), Space(np.zeros(1))
    if labels is None:
        start = overseed_then_merge(rows, space, k, rng)
    else:
        start, _ = means_and_shares(selected, labels, k)
    end = lloyd(rows, space, start, settings.max_iter).assignment
    return Solution(columns, end.centers, np.concatenate(end.labels), fitness, history.clip(0))


def _canonical(points: Floats) -> Floats:
    """Rounded, and with each column's first value other than 0 made positive: free of units."""
    points = rounded(points)
    first = points[(points != 0).argmax(axis=0), np.arange(points.shape[1])]
    return points * np.where(first < 0, -1, 1) + 0.0  # −0 + 0 is 0.


def _compare(points: Floats, solutions: dict[int, Solution]) -> dict[int, float]:
    """Each solution's Calinski-Harabasz score, on the columns that half of them select."""
    votes = np.bincount(np.concatenate([found.columns for found in solutions.values()]))
    agreed = points[:, np.flatnonzero(votes >= min(len(solutions) / 2, votes.max()))]
    total = len(agreed) * float(agreed.var(axis=0).sum())
    scores = {}
    for k, found in solutions.items():
        means, _ = means_and_shares(agreed, found.labels, k)
        within = float(np.square(agreed - means[found.labels]).sum())
        scores[k] = calinski_harabasz(total, within, agreed.shape, k)
    return scores


def _excess_relevance(points: Floats, labels: Ints, k: int) -> Floats:
    """The share of each column's variance that lies between the clusters, less that of chance."""
    n, d = points.shape
    if k == 1:
        return np.zeros(d)
    counts, sums = 1.0 * np.bincount(labels, minlength=k)[:, None], sums_by_label(points, labels, k)
    variances = points.var(axis=0) + recording_steps(points).hidden_variances
    return relevance.of_numbers(counts, sums, variances) - relevance.by_chance(k - 1, n, d)
