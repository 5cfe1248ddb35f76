"""A fit by the published method: search a sample, then run k-means on all rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.optimize import linear_sum_assignment
from scipy.special import softmax

from clustering._core.blocks import ArrayBlocks, RowBlocks, new_seed, sample_rows
from clustering._core.distances import TILE_ENTRIES, locate_minimum, squared_distances
from clustering._core.model import PrototypeModel, numbered_by_size, projected
from clustering._core.rows import DenseRows, Rows, group_duplicates, sums_by_label
from clustering._core.stats import (
    Choice,
    calinski_harabasz,
    column_resolution,
    correlation_ratio,
    null_threshold,
)
from clustering._core.summaries import inertia, means_and_shares
from clustering._core.threads import parallel_map
from clustering._core.types import Bools, Floats, Ints, Progress
from clustering._ihsk.mixture import standard_score
from clustering._ihsk.model import FitResult, ProbabilisticModel, as_importances, verdict_on
from clustering._ihsk.sample import Overview, repeated_by_weight
from clustering._ihsk.screening import min_max, rounded, sample_size, screen, varying_columns
from clustering._ihsk.search import Settings, search
from clustering._kmeans.fit import KMeansSettings, kmeans
from clustering._kmeans.init import overseed_then_merge
from clustering._kmeans.lloyd import CenterSpace, lloyd

# The finishing k-means stops as `KMeans` does by default.
TOLERANCE = 1e-5
# Clusters that are each one point get this variance, so that probabilities stay finite.
MIN_VARIANCE = 1e-12


@dataclass(frozen=True)
class OriginalSolution:
    """The selected columns, the min-max centers in them, and the sample's labels."""

    columns: Ints
    centers: Floats
    labels: Ints
    fitness: float
    history: Floats


def original_ihsk(
    rows: RowBlocks, counts: Sequence[int], settings: Settings, rng: Generator, progress: Progress
) -> FitResult:
    """Find the best of the counts of clusters, the clusters, and their columns."""
    # 1. Scale a sample to a range of 1, and drop the constant columns.
    whole = rows.map_reduce(Overview.of)
    box = whole.box
    varying = varying_columns(box)
    if not len(varying):
        return _one_point(box.low, counts[0])
    values, weights = sample_rows(rows, sample_size(rows.n_columns), rng)
    points = min_max(box, varying).of(rng.permutation(values[repeated_by_weight(weights)]))
    seed = new_seed(rng)
    canonical = _canonical(points)

    # 2. Search for each number of clusters, and keep the best.
    solutions = {
        k: _solve(points, canonical, k, settings, np.random.default_rng([seed, k]), progress)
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
    from_start = KMeansSettings(lambda *_: start, 1, settings.max_iter, TOLERANCE, keep_order=True)
    end = kmeans(rows.map(projected, view, width=width), k, from_start, rng, progress)
    landmarks, centers, labels = numbered_by_size(
        rows, PrototypeModel.at_centers(end.centers, view), None
    )

    support = np.isin(np.arange(rows.n_columns), varying[best.columns])
    excess = np.zeros(rows.n_columns)
    excess[varying] = _excess_relevance(canonical, best.labels, k)
    screened = screen(canonical, np.zeros(len(varying), int))
    return FitResult(
        model=NearestCenterModel(landmarks, max(end.inertia / whole.weight / width, MIN_VARIANCE)),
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


def _one_point(point: Floats, k: int) -> FitResult:
    """The result for a table whose rows are all equal."""
    model, support = (
        NearestCenterModel(PrototypeModel.at_centers(point[None]), 1),
        np.zeros(len(point), bool),
    )
    importances = as_importances(np.zeros(len(point)), support)
    return FitResult(model, point[None], None, support, importances, Choice(k, {}))


def _solve(
    points: Floats,
    canonical: Floats,
    k: int,
    settings: Settings,
    rng: Generator,
    progress: Progress,
) -> OriginalSolution:
    """Search, and run k-means on the fittest harmony's columns; on all, if no harmony is valid."""
    columns, labels = np.arange(points.shape[1]), None
    fitness = 0.0
    history: Floats = np.zeros(1)
    distinct, _ = group_duplicates(canonical)
    if 1 < k <= len(distinct):
        centered = canonical - canonical.mean(axis=0)
        method = Original(centered, k, settings)
        memories = method.first_memories(rng)
        history = search(method, memories, settings.n_improvisations, rng, progress)
        finalists = method.converge(memories.best())
        best = finalists.fitness.argmax()
        if np.isfinite(finalists.fitness[best]):
            columns, fitness = columns[finalists.masks[best]], float(finalists.fitness[best])
            labels = assign(centered, finalists.centers, finalists.masks.astype(float))[best]

    selected = points.take(columns, axis=1)
    rows, space = ArrayBlocks.of(selected), CenterSpace(np.zeros(1))
    if labels is None:
        start = overseed_then_merge(rows, space, k, rng)
    else:
        start, _ = means_and_shares(selected, labels, k)
    end = lloyd(rows, space, start, settings.max_iter).assignment
    return OriginalSolution(
        columns, end.centers, np.concatenate(end.labels), fitness, history.clip(0)
    )


def _canonical(points: Floats) -> Floats:
    """Rounded, and with each column's first value other than 0 made positive: free of units."""
    points = rounded(points)
    first = points[(points != 0).argmax(axis=0), np.arange(points.shape[1])]
    return points * np.where(first < 0, -1, 1) + 0.0  # −0 + 0 is 0.


def _compare(points: Floats, solutions: dict[int, OriginalSolution]) -> dict[int, float]:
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
    variances = points.var(axis=0) + column_resolution(points).quantization_variances
    return correlation_ratio(counts, sums, variances) - null_threshold(k - 1, n, d)


# --- The paper's harmonies: random masks, and a fitness that must find the columns alone.


class Original:
    """The paper's steps, on points whose columns are centered and have a range of 1.

    A draft is the centers and the masks of some harmonies.
    """

    def __init__(self, points: Floats, k: int, settings: Settings) -> None:
        self._points, self._k, self._settings = points, k, settings
        self._with_squares = np.hstack([points, points**2])
        self._scatter = with_ridge(points.T @ points)
        self._variances = points.var(axis=0, ddof=1)
        self.patience = settings.n_improvisations

    def first_memories(self, rng: Generator) -> Memories:
        """Random rows as centers (Forgy), and from 1 to d random columns."""
        (n, d), n_searches = self._points.shape, self._settings.n_searches
        count = n_searches * self._settings.memory_size
        rows = [rng.choice(n, self._k, replace=False) for _ in range(count)]
        ranks = rng.permuted(np.tile(np.arange(d), (count, 1)), axis=1)
        last_rank = rng.integers(d, size=(count, 1))
        return Memories(self.evaluate((self._points[rows], ranks <= last_rank)), n_searches)

    def improvise(self, memories: Memories, rng: Generator) -> tuple[Floats, Bools]:
        """Recall each coordinate and each bit of the mask, or draw it afresh."""
        centers, masks, _ = memories.harmonies
        return self._new_centers(centers, rng), self._new_masks(masks, rng)

    def _new_centers(self, remembered: Floats, rng: Generator) -> Floats:
        settings = self._settings
        n_searches, size, k, d = remembered.shape
        shape = n_searches, k, d
        search, cluster, column = np.ogrid[:n_searches, :k, :d]

        harmony = rng.integers(size, size=shape)
        recalled = remembered[search, harmony, cluster, column]
        is_adjusted = rng.random(shape) < settings.pitch_rate
        adjustment = rng.uniform(-settings.pitch_step, settings.pitch_step, shape)
        recalled += is_adjusted * adjustment

        row = rng.integers(len(self._points), size=shape)
        fresh = self._points[row, column]
        is_recalled = rng.random(shape) < settings.memory_rate
        return np.where(is_recalled, recalled, fresh)

    def _new_masks(self, remembered: Bools, rng: Generator) -> Bools:
        n_searches, size, d = remembered.shape
        shape = n_searches, d
        search, column = np.ogrid[:n_searches, :d]

        harmony = rng.integers(size, size=shape)
        recalled = remembered[search, harmony, column]
        fresh = rng.random(shape) < 0.5
        is_recalled = rng.random(shape) < self._settings.memory_rate
        masks = np.where(is_recalled, recalled, fresh)

        spare_column = rng.integers(d, size=n_searches)
        masks[np.arange(n_searches), spare_column] |= ~masks.any(axis=1)  # None may be empty.
        return masks

    def evaluate(self, draft: tuple[Floats, Bools]) -> Harmonies:
        """Run one k-means cycle. The fitness is trace(Sw⁻¹·Sb) under the mask, times a penalty."""
        centers, masks = draft
        selectivity = self._settings.selectivity
        masks = masks | (selectivity == 0)
        moments, sizes = cycle(self._with_squares, centers, masks.astype(float))
        means, mean_squares = np.split(moments, 2, axis=2)
        counts = sizes[..., None]
        variances = (mean_squares - means**2) * counts / np.maximum(counts - 1, 1)

        traces = [
            scatter_trace(self._scatter[mask][:, mask], own_means[:, mask], own_sizes)
            for own_means, mask, own_sizes in zip(means, masks, sizes, strict=True)
        ]
        fitness = traces * penalty(column_relevance(variances, self._variances), masks, selectivity)
        is_valid = sizes.min(axis=1) >= 2  # A smaller cluster has no variance to measure.
        return Harmonies(
            centers=np.where(counts > 0, means, centers),
            masks=masks,
            fitness=np.where(is_valid, fitness, -np.inf),
        )

    def converge(self, harmonies: Harmonies) -> Harmonies:
        """Repeat the k-means cycle until no center moves."""
        for _ in range(self._settings.max_iter):
            before = harmonies.centers
            harmonies = self.evaluate((harmonies.centers, harmonies.masks))
            if np.array_equal(harmonies.centers, before):
                break
        return harmonies


# --- The memories of independent searches, which advance in lock step.
#
# A harmony is k centers over all d columns, and a mask of the columns that it selects. Arrays have
# a leading batch axis: centers are (batch, k, d) and masks (batch, d). In the memories, an axis for
# the searches comes before that.


class Harmonies(NamedTuple):
    """A batch of harmonies. An invalid one has a fitness of −∞."""

    centers: Floats
    masks: Bools
    fitness: Floats

    def pick(self, index: Any) -> Harmonies:
        """Some of the harmonies."""
        return Harmonies._make(field[index] for field in self)


class Memories:
    """The harmonies that each search remembers.

    Improvising mixes the j-th centers of different harmonies, so these must be the same cluster:
    each harmony is stored with its centers matched to those of its search's best.
    """

    def __init__(self, first: Harmonies, n_searches: int) -> None:
        self.harmonies = Harmonies._make(a.reshape(n_searches, -1, *a.shape[1:]) for a in first)
        centers = self.harmonies.centers
        for run in range(n_searches):
            orders = [self._matching(run, own) for own in centers[run]]
            for slot, order in enumerate(orders):
                centers[run, slot] = centers[run, slot, order]

    @property
    def record(self) -> float:
        """The best fitness in any search."""
        return float(self.harmonies.fitness.max())

    def best(self) -> Harmonies:
        """The fittest harmony of each search."""
        slots = self.harmonies.fitness.argmax(axis=1)
        return self.harmonies.pick((np.arange(len(slots)), slots))

    def replace_worst(self, new: Harmonies) -> None:
        """In each search, put the new harmony in place of the worst, if it is fitter."""
        centers, masks, fitness = self.harmonies
        for run in np.flatnonzero(new.fitness > fitness.min(axis=1)).tolist():
            worst = run, fitness[run].argmin()
            order = self._matching(run, new.centers[run])
            centers[worst] = new.centers[run, order]
            masks[worst], fitness[worst] = new.masks[run], new.fitness[run]

    def _matching(self, search: int, centers: Floats) -> Ints:
        """The order of these centers that pairs them with the best harmony's, in its columns."""
        best = search, self.harmonies.fitness[search].argmax()
        reference = self.harmonies.centers[best] * self.harmonies.masks[best]
        # The order with the greatest sum of products has the least sum of squared distances.
        return linear_sum_assignment(reference @ centers.T, maximize=True)[1]


# --- One k-means cycle for a whole batch of harmonies.
#
# `kmeans/lloyd.py` moves one set of centers over many rows, until they rest. The paper's evaluation
# is one step, for hundreds of sets over few rows, each in columns of its own: one matrix product.


def batches(count: int, entries: int) -> list[slice]:
    """Cut harmonies into runs whose float64 tables, of so many entries each, stay in cache."""
    step = max(TILE_ENTRIES // (2 * entries), 1)
    return [slice(start, start + step) for start in range(0, count, step)]


def assign(points: Floats, centers: Floats, scales: Floats) -> Ints:
    """Each point's nearest center in each harmony: (batch, n).

    points is (n, d), centered and of moderate size, and centers is (batch, k, d). scales is
    (batch, d): what each column's squared difference counts for.
    """
    batch, k, d = centers.shape
    scaled = centers * scales[:, None]
    # |x − c|²/2 = |x|²/2 − x·c + |c|²/2, and the first term is the same for every center.
    products = (scaled.reshape(batch * k, d) @ points.T).reshape(batch, k, len(points))
    half_norms = (scaled * centers).sum(axis=2, keepdims=True) / 2
    return locate_minimum(np.subtract(half_norms, products, out=products))


def members(labels: Ints, k: int, dtype: np.dtype[np.floating]) -> Floats:
    """Labels (batch, n) as (batch, k, n), with a 1 where a row is in a cluster."""
    clusters = np.arange(k, dtype=labels.dtype)
    return (labels[:, None] == clusters[:, None]).astype(dtype)


def cycle(points: Floats, centers: Floats, scales: Floats) -> tuple[Floats, Floats]:
    """`assign` the points, then average all their columns.

    Points may have more columns than the centers: those are only averaged. Returns the means,
    0 for an empty cluster, and the clusters' sizes.
    """
    batch, k, _ = centers.shape
    used = np.flatnonzero(scales.any(axis=0))
    compared = points if len(used) == points.shape[1] else points.take(used, axis=1)

    def run(part: slice) -> tuple[Floats, Floats]:
        labels = assign(compared, centers[part][..., used], scales[part][:, used])
        belongs = members(labels, k, points.dtype)
        sums = belongs.reshape(-1, len(points)) @ points
        return sums.reshape(len(labels), k, -1), belongs.sum(axis=2)

    parts = parallel_map(run, batches(batch, k * len(points)))
    sums = np.concatenate([sums for sums, _ in parts])
    sizes = np.concatenate([sizes for _, sizes in parts])
    return sums / np.maximum(sizes, 1)[..., None], sizes


# --- The paper's measures of a clustering and its columns.
#
# The paper's equations were not at hand. `penalty` and the ridge are reconstructions that fit its
# prose and its figures.


# The diagonal of the total scatter is raised by this share, as columns may repeat one another.
RIDGE = 1e-4


def column_relevance(within: Floats, overall: Floats) -> Floats:
    """The share of each column's variance that the average cluster is rid of, at least 0.

    within is (..., k, d) and overall is (d,), both sample variances. A constant column gets 0.
    """
    mean = within.mean(axis=-2)
    return np.maximum(1 - np.divide(mean, overall, out=np.ones_like(mean), where=overall > 0), 0)


def penalty(relevances: Floats, masks: Bools, selectivity: float) -> Floats:
    """NRD / d: the share of the selected columns that holds 1 − FI of their summed relevance."""
    if selectivity == 0:
        return np.ones(len(masks))
    falling = -np.sort(-relevances * masks, axis=1)
    before = falling.cumsum(axis=1) - falling
    wanted = (1 - selectivity) * falling.sum(axis=1, keepdims=True) - before
    needed = np.divide(wanted, falling, out=np.zeros_like(falling), where=falling > 0)
    return needed.clip(0, 1).sum(axis=1) / masks.sum(axis=1)


def with_ridge(scatter: Floats) -> Floats:
    """The total scatter, made safe to invert. A constant column gets a 1, and adds nothing."""
    diagonal = scatter.diagonal()
    return scatter + np.diag(np.where(diagonal > 0, RIDGE * diagonal, 1))


def scatter_trace(total: Floats, centers: Floats, sizes: Floats) -> float:
    """trace(Sw⁻¹·Sb), from the total scatter St = Sw + Sb and centers about the overall mean."""
    root = np.sqrt(sizes) * centers.T  # Sb = root @ root.T
    return float(np.vdot(root, np.linalg.solve(total - root @ root.T, root)))


# --- The Mahalanobis step: measure distance as the trace criterion does.


MAX_ROUNDS = 30
# This share of each column's variance is added to the covariance within the clusters.
SHAPE_RIDGE = 0.02


def learn_shape(points: Floats, labels: Ints) -> tuple[Floats, Floats]:
    """Reassign the points under their clusters' pooled covariance, until none moves.

    Labels run from 0, with none unused. Returns at most k axes, along which that distance is the
    Euclidean one, and the centers on those axes.
    """
    k, mean, spread = int(labels.max()) + 1, points.mean(axis=0), points.std(axis=0)
    spread[spread == 0] = 1
    _, values, vectors = np.linalg.svd((points - mean) / spread, full_matrices=False)
    whitening = vectors.T / spread[:, None] / np.sqrt(values**2 / len(points) + SHAPE_RIDGE)
    white = (points - mean) @ whitening
    for _ in range(MAX_ROUNDS):
        means, shares = means_and_shares(white, labels, k)
        axes = _unit_within(means, shares)
        moved = DenseRows(white @ axes).nearest(means @ axes)
        if np.array_equal(moved, labels) or not np.bincount(moved, minlength=k).all():
            break
        labels = moved
    return whitening @ axes, (means + mean @ whitening) @ axes


def _unit_within(means: Floats, shares: Floats) -> Floats:
    """Axes that span the means and whiten the covariance within clusters, if the total is I."""
    span = np.linalg.qr(means.T)[0]
    spanned = means @ span
    within = np.eye(span.shape[1]) - spanned.T * shares @ spanned
    return span @ np.linalg.inv(np.linalg.cholesky(within)).T


# --- The original method's model: each row goes to the nearest center.


# Farther coordinates count as this far, or their squares would overflow.
REACH = 1e6


@dataclass(frozen=True, eq=False)
class NearestCenterModel(ProbabilisticModel, tag="ihsk.nearest_center"):
    """Clusters are taken as equally large, round Gaussians in the landmarks' view."""

    landmarks: PrototypeModel
    # Of each coordinate, within the clusters.
    variance: float

    def label(self, block: Rows) -> Ints:
        return self.landmarks.label(block)

    def probabilities(self, block: Rows) -> Floats:
        return softmax(self._deviances(block) / -2, axis=1)

    def strangeness(self, block: Rows) -> Floats:
        d = self.landmarks.points.shape[1]
        return standard_score(self._deviances(block).min(axis=1), d, 2 * d)

    def inertia(self, block: Rows, centers: Floats) -> float:
        selection = replace(self.landmarks.view, axes=None)
        return inertia(projected(block, selection), self.label(block), selection.of(centers))

    def _deviances(self, block: Rows) -> Floats:
        points = projected(block, self.landmarks.view).read().clip(-REACH, REACH)
        centers = self.landmarks.points[self.landmarks.labels.argsort()]
        return squared_distances(points, centers) / self.variance


NearestCenter = NearestCenterModel  # TEMP
