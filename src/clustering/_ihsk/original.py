"""IHSK as published, `method="original"`: a harmony search over centers and columns at once.

The source is C. Cobos, E. León and M. Mendoza, *A harmony search algorithm for clustering with
feature selection* (2010). We had the paper's prose without its equations or tables. What is marked
† is our reconstruction, which fits that prose and the figures that it quotes. textbook.py has the
same search as plain loops, without the ridge or the matching of centers across harmonies.

There are n rows, D columns and k clusters. A *harmony* is k centers over all D columns, and a mask
that selects d of the columns. The paper's symbols, and their names in the settings:

    BMRS  n_init            the number of independent searches
    HMS   memory_size       the harmony memory size
    HMCR  memory_rate       the harmony memory considering rate
    PAR   pitch_rate        the pitch adjusting rate
    BW    pitch_step        the bandwidth of a pitch adjustment
    NI    n_improvisations  the number of improvisations
    FI    selectivity       how hard the penalty presses for fewer columns

The steps, and where they are:

1. Drop the constant columns and scale the rest to a range of 1 (`original_ihsk`). Compute the total
   scatter St, with a ridge † (`OriginalMethod`).
2. Fill each memory with HMS random harmonies (`OriginalMethod.random_memories`).
3. Evaluate a harmony by one k-means cycle. Its fitness is trace(Sw⁻¹·Sb)·NRD/d †, where NRD is the
   number of relevant dimensions (`OriginalMethod.evaluate`).
4. NI times, improvise a harmony (`OriginalMethod.improvise`), evaluate it, and let it replace the
   worst if it is fitter (`HarmonyMemories.replace_worst`). The search never stops early.
5. Run k-means to convergence from each search's best harmony (`OriginalMethod.converge`), and take
   the fittest of the BMRS searches (`_solve`).

Around those steps, we add: the searches advance in lock step, on a sample; k may be chosen among
several; and k-means then runs on all rows, under a Mahalanobis distance if `metric` asks for it.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.linalg import eigh
from scipy.optimize import linear_sum_assignment

from clustering._core.blocks import ArrayBlocks, RowBlocks, count_and_weight, new_seed, sample_rows
from clustering._core.distances import TILE_ENTRIES, locate_minimum
from clustering._core.model import Projection, PrototypeModel, numbered_by_size, projected
from clustering._core.rows import DenseRows, group_duplicates, sums_by_label
from clustering._core.stats import (
    TINY,
    Choice,
    calinski_harabasz,
    column_resolution,
    correlation_ratio,
    null_threshold,
)
from clustering._core.summaries import BoundingBox, means_and_shares
from clustering._core.threads import parallel_map
from clustering._core.types import Bools, Floats, Ints
from clustering._ihsk.model import FitResult, NearestCenterModel, final_verdict
from clustering._ihsk.sample import box_and_means, systematic_draws, widened_ends
from clustering._ihsk.screening import is_varying, n_training_rows, quantize, screen
from clustering._ihsk.search import IHSKSettings, SearchResult
from clustering._kmeans.fit import KMeansSettings, kmeans
from clustering._kmeans.init import lloyd_steps, overseed_then_merge
from clustering._kmeans.lloyd import CenterSpace

# The k-means on all rows stops as `KMeans` does by default.
TOLERANCE = 1e-5


def original_ihsk(rows: RowBlocks, settings: IHSKSettings) -> FitResult:
    """Find the best k among those that are always tried, its clusters, and their columns."""
    # Step 1, on a sample in which rows are repeated according to their weights.
    ks, rng, (box, _) = settings.candidates.counts, settings.rng, box_and_means(rows)
    varying, relevance = np.flatnonzero(is_varying(box)), np.zeros(rows.n_columns)
    if not len(varying):  # All rows are equal: one cluster, and no column.
        model = NearestCenterModel(PrototypeModel.at_centers(box.low[None]), variance=1)
        unsearched, support = SearchResult(Choice(ks[0], {})), np.zeros(rows.n_columns, bool)
        return FitResult(model, box.low[None], None, support, relevance, unsearched)
    sample, weights = sample_rows(rows, n_training_rows(rows.n_columns), rng)
    resampled = rng.permutation(sample[systematic_draws(weights / weights.mean())])
    X = _min_max(box, varying).transform(resampled)
    canonical, seed = _canonical_form(X), new_seed(rng)

    # Steps 2 to 5.
    solutions = {k: _solve(X, k, settings, seed) for k in ks}
    scores = _score_solutions(X, solutions) if len(ks) > 1 else {}
    k = max(ks, key=lambda k: scores.get(k, 0))
    best, choice = solutions[k], Choice(k, scores, at_limit=len(ks) > 1 and k == ks[-1])

    # Run k-means on all rows, in the selected columns.
    projection = _min_max(BoundingBox(*widened_ends(box, sample)), varying[best.columns])
    start, shares = means_and_shares(X[:, best.columns], best.labels, k)
    if settings.mahalanobis and k > 1 and shares.all():
        axes, start = mahalanobis_kmeans(X[:, best.columns], best.labels)
        projection = replace(projection, axes=axes)
    width, (_, total_weight) = start.shape[1], rows.map_reduce(count_and_weight)
    one_run = KMeansSettings(lambda *_: start, 1, settings.max_iter, TOLERANCE, keep_order=True)
    one_run = replace(one_run, progress=settings.progress)
    final = kmeans(rows.map(projected, projection, width=width), k, one_run, rng)
    prototypes = PrototypeModel.at_centers(final.centers, projection)
    prototypes, centers, labels = numbered_by_size(rows, prototypes, None)
    variance = max(final.inertia / total_weight / width, TINY)  # Each cluster may be one point.

    relevance[varying] = _relevance_beyond_chance(canonical, best.labels, k) if k > 1 else 0
    return FitResult(
        model=NearestCenterModel(prototypes, variance),
        centers=centers,
        labels=labels,
        support=np.isin(np.arange(rows.n_columns), varying[best.columns]),
        relevance=relevance,
        search=SearchResult(choice, best.fitness, best.history),
        # The screen only tests for cluster structure here. It does not choose the columns.
        verdict=final_verdict(canonical, screen(canonical, np.zeros(len(varying), int)), k),
        n_iter=final.n_iter,
        converged=final.converged,
    )


def _min_max(box: BoundingBox, columns: Ints) -> Projection:
    """Min-max scaling of these columns to [−½, ½], which is the paper's [0, 1] shifted."""
    low, high = box.low[columns], box.high[columns]
    return Projection(columns, origin=low / 2 + high / 2, scale=high - low)


def _canonical_form(X: Floats) -> Floats:
    """Quantize min-max values, and make each column's first nonzero value positive.

    The search then sees the same numbers whatever the columns' units and signs were.
    """
    X = quantize(X)
    first_nonzero = X[(X != 0).argmax(axis=0), np.arange(X.shape[1])]
    return X * np.where(first_nonzero < 0, -1, 1) + 0.0  # Adding 0 turns −0 into 0.


class OriginalSolution(NamedTuple):
    """The outcome of the searches for one k."""

    # The d selected columns, and the sample's labels.
    columns: Ints
    labels: Ints
    fitness: float
    # The best fitness in any memory, at the start and after each improvisation.
    history: Floats


def _solve(X: Floats, k: int, settings: IHSKSettings, seed: int) -> OriginalSolution:
    """Run steps 2 to 5 on the canonical form of the sample X.

    If there is nothing to search for, or no harmony is valid, k-means runs in all columns. It runs
    on X itself, as quantizing may have merged clusters that are tiny beside a column's range.
    """
    # Each k has its own random stream, so its result does not depend on the others.
    canonical, rng, history = _canonical_form(X), np.random.default_rng([seed, k]), [0.0]
    if 1 < k <= len(group_duplicates(canonical)[0]):
        centered = canonical - canonical.mean(axis=0)
        method = OriginalMethod(centered, k, settings)
        memories = method.random_memories(rng)
        history = [memories.harmonies.fitness.max()]
        for _ in range(settings.n_improvisations):
            memories.replace_worst(method.evaluate(*method.improvise(memories.harmonies, rng)))
            history.append(memories.harmonies.fitness.max())
            settings.progress()
        centers, masks, fitness = method.converge(memories.best())
        if np.isfinite(fitness[best := fitness.argmax()]):
            columns, labels = np.flatnonzero(masks[best]), _assign(centered, centers, masks)[best]
            return OriginalSolution(columns, labels, float(fitness[best]), np.array(history))

    start = overseed_then_merge(ArrayBlocks.of(X), CenterSpace(np.zeros(1)), k, rng)
    _, labels = lloyd_steps(X, None, start, settings.max_iter)
    return OriginalSolution(np.arange(X.shape[1]), labels, 0.0, np.array(history))


def _score_solutions(X: Floats, solutions: dict[int, OriginalSolution]) -> dict[int, float]:
    """Return the Calinski-Harabasz index of each k's solution.

    All are scored on the same columns: those that half of them select, or else the most selected.
    """
    votes = np.bincount(np.concatenate([solution.columns for solution in solutions.values()]))
    agreed = X[:, np.flatnonzero(votes >= min(len(solutions) / 2, votes.max()))]
    total = len(agreed) * float(agreed.var(axis=0).sum())
    scores = {}
    for k, solution in solutions.items():
        means, _ = means_and_shares(agreed, solution.labels, k)
        within = float(np.square(agreed - means[solution.labels]).sum())
        scores[k] = calinski_harabasz(total, within, agreed.shape, k)
    return scores


def _relevance_beyond_chance(X: Floats, labels: Ints, k: int) -> Floats:
    """Each column's correlation ratio η² with the labels, less its null threshold: (n, D) to (D,).

    This is for `feature_importances_`. The search uses the paper's `column_relevance`.
    """
    counts, sums = 1.0 * np.bincount(labels, minlength=k)[:, None], sums_by_label(X, labels, k)
    variances = X.var(axis=0) + column_resolution(X).quantization_variances
    return correlation_ratio(counts, sums, variances) - null_threshold(k - 1, len(X), X.shape[1])


# --- The harmony search ---


class Harmonies(NamedTuple):
    """A batch of harmonies. An invalid one has a fitness of −∞."""

    centers: Floats  # (batch, k, D)
    masks: Bools  # (batch, D)
    fitness: Floats  # (batch,)


class OriginalMethod:
    """The paper's steps, for BMRS searches at once.

    X is (n, D), and its columns have a mean of 0 and a range of 1. A *draft* is the centers and the
    masks of a batch of harmonies that have yet to be evaluated.
    """

    def __init__(self, X: Floats, k: int, settings: IHSKSettings) -> None:
        self._X, self._k, self._settings = X, k, settings
        self._X_and_squares = np.hstack([X, X**2])
        self._scatter = with_ridge(X.T @ X)  # St
        self._variances = X.var(axis=0, ddof=1)

    def random_memories(self, rng: Generator) -> HarmonyMemories:
        """Step 2: each harmony has k random rows as centers (Forgy), and d ~ U{1..D} columns."""
        n, D = self._X.shape
        count = self._settings.n_init * self._settings.memory_size
        rows = [rng.choice(n, self._k, replace=False) for _ in range(count)]
        permutations = rng.permuted(np.tile(np.arange(D), (count, 1)), axis=1)
        masks = permutations <= rng.integers(D, size=(count, 1))
        return HarmonyMemories(self.evaluate(self._X[rows], masks), self._settings.n_init)

    def evaluate(self, centers: Floats, masks: Bools) -> Harmonies:
        """Step 3: run one k-means cycle, and score it by trace(Sw⁻¹·Sb)·NRD/d † under the mask.

        FI = 0 selects every column. An empty cluster keeps its center. A harmony with a cluster of
        fewer than 2 rows is invalid †, as that cluster has no variance to measure.
        """
        selectivity = self._settings.selectivity
        masks = masks | (selectivity == 0)
        moments, sizes = _kmeans_cycle(self._X_and_squares, centers, masks)
        means, mean_squares = np.split(moments, 2, axis=2)
        counts = sizes[..., None]
        variances = (mean_squares - means**2) * counts / np.maximum(counts - 1, 1)

        fitness = penalty(column_relevance(variances, self._variances), masks, selectivity)
        for i, mask in enumerate(masks):
            fitness[i] *= scatter_trace(self._scatter[mask][:, mask], means[i][:, mask], sizes[i])
        fitness[sizes.min(axis=1) < 2] = -np.inf
        return Harmonies(np.where(counts > 0, means, centers), masks, fitness)

    def improvise(self, memory: Harmonies, rng: Generator) -> tuple[Floats, Bools]:
        """Step 4: draft one new harmony for each search. `memory` begins with axes (BMRS, HMS)."""
        settings = self._settings
        n_searches, memory_size, k, D = memory.centers.shape

        # A coordinate comes from a random harmony with probability HMCR, or else from a random row.
        # One that comes from a harmony moves by U(−BW, BW) with probability PAR.
        shape, (search, cluster, column) = (n_searches, k, D), np.ogrid[:n_searches, :k, :D]
        recalled = memory.centers[search, rng.integers(memory_size, size=shape), cluster, column]
        is_adjusted = rng.random(shape) < settings.pitch_rate
        recalled += is_adjusted * rng.uniform(-settings.pitch_step, settings.pitch_step, shape)
        fresh = self._X[rng.integers(len(self._X), size=shape), column]
        centers = np.where(rng.random(shape) < settings.memory_rate, recalled, fresh)

        # A bit comes from a random harmony with probability HMCR, or else from a fair coin †. An
        # empty mask gets one random bit.
        shape = n_searches, 1, D
        bits = memory.masks[search, rng.integers(memory_size, size=shape), column]
        coins = rng.random(shape) < 0.5
        masks = np.where(rng.random(shape) < settings.memory_rate, bits, coins)[:, 0]
        masks[np.arange(n_searches), rng.integers(D, size=n_searches)] |= ~masks.any(axis=1)
        return centers, masks

    def converge(self, harmonies: Harmonies) -> Harmonies:
        """Step 5: repeat the k-means cycle, and the scoring, until no center moves."""
        for _ in range(self._settings.max_iter):
            before = harmonies.centers
            harmonies = self.evaluate(harmonies.centers, harmonies.masks)
            if np.array_equal(harmonies.centers, before):
                break
        return harmonies


class HarmonyMemories:
    """The memories of BMRS searches. The arrays of `harmonies` begin with the axes (BMRS, HMS).

    Improvising mixes the j-th centers of different harmonies, so these must be the same cluster.
    Each harmony is therefore stored with its centers matched to those of its search's best †.
    """

    def __init__(self, first: Harmonies, n_searches: int) -> None:
        self.harmonies = Harmonies._make(a.reshape(n_searches, -1, *a.shape[1:]) for a in first)
        for search, memory in enumerate(self.harmonies.centers):
            memory[:] = [self._match_to_best(search, centers) for centers in memory]

    def best(self) -> Harmonies:
        """Return the fittest harmony of each search."""
        slots = self.harmonies.fitness.argmax(axis=1)
        return Harmonies._make(field[np.arange(len(slots)), slots] for field in self.harmonies)

    def replace_worst(self, new: Harmonies) -> None:
        """In each search, put its new harmony in place of the worst, if it is fitter."""
        centers, masks, fitness = self.harmonies
        for search in np.flatnonzero(new.fitness > fitness.min(axis=1)).tolist():
            worst = search, fitness[search].argmin()
            centers[worst] = self._match_to_best(search, new.centers[search])
            masks[worst], fitness[worst] = new.masks[search], new.fitness[search]

    def _match_to_best(self, search: int, centers: Floats) -> Floats:
        """Reorder (k, D) centers to match the best harmony's, in its columns (Hungarian method)."""
        best = search, self.harmonies.fitness[search].argmax()
        reference = self.harmonies.centers[best] * self.harmonies.masks[best]
        # The order with the greatest sum of products has the least sum of squared distances.
        return centers[linear_sum_assignment(reference @ centers.T, maximize=True)[1]]


def _kmeans_cycle(X: Floats, centers: Floats, masks: Bools) -> tuple[Floats, Floats]:
    """One step of Lloyd's algorithm for each harmony: assign under its mask, then average.

    `_kmeans/lloyd.py` moves one set of centers over many rows until they rest. This is one step for
    hundreds of sets over few rows, each in columns of its own, and so is done by matrix products.

    X is (n, D′). Its first D columns are those of the centers, and any others are only averaged.
    Returns the means, (batch, k, D′) with 0 for an empty cluster, and the sizes, (batch, k).
    """
    n, (batch, k, _) = len(X), centers.shape
    used = np.flatnonzero(masks.any(axis=0))
    X_used = X.take(used, axis=1)

    def sums_and_sizes(tile: slice) -> tuple[Floats, Floats]:
        labels = _assign(X_used, centers[tile][..., used], masks[tile][:, used])
        one_hot = (labels[:, None] == np.arange(k, dtype=labels.dtype)[:, None]).astype(X.dtype)
        sums = one_hot.reshape(-1, n) @ X
        return sums.reshape(len(labels), k, -1), one_hot.sum(axis=2)

    # A tile has as many harmonies as keep its float64 tables, of k·n entries each, in the cache.
    step = max(TILE_ENTRIES // (2 * k * n), 1)
    tiles = [slice(start, start + step) for start in range(0, batch, step)]
    sums, sizes = map(np.concatenate, zip(*parallel_map(sums_and_sizes, tiles), strict=True))
    return sums / np.maximum(sizes, 1)[..., None], sizes


def _assign(X: Floats, centers: Floats, masks: Bools) -> Ints:
    """Return each row's nearest center under each harmony's mask, as (batch, n).

    X is (n, D), and must be centered and of moderate size. Ties go to the last center.
    """
    batch, k, D = centers.shape
    masked = centers * masks[:, None]
    # |x − c|²/2 = |x|²/2 − x·c + |c|²/2, and the first term is the same for every center.
    products = (masked.reshape(batch * k, D) @ X.T).reshape(batch, k, len(X))
    half_norms = (masked * centers).sum(axis=2, keepdims=True) / 2
    return locate_minimum(np.subtract(half_norms, products, out=products))


# --- The fitness ---

# The diagonal of St is raised by this fraction † (a heuristic), as columns may repeat one another.
RIDGE = 1e-4


def with_ridge(scatter: Floats, ridge: float = RIDGE) -> Floats:
    """Ridge regularization † of the total scatter, (D, D): St + ridge·diag(St).

    A constant column gets a 1 on the diagonal, and so adds nothing to the trace criterion.
    """
    diagonal = scatter.diagonal()
    return scatter + np.diag(np.where(diagonal > 0, ridge * diagonal, 1))


def scatter_trace(total: Floats, centers: Floats, sizes: Floats) -> float:
    """The trace criterion, trace(Sw⁻¹·Sb), where Sb = Σⱼ nⱼ cⱼ cⱼᵀ and Sw = St − Sb.

    total is St, (d, d). centers is (k, d), measured from the overall mean, and sizes is (k,).
    """
    root = np.sqrt(sizes) * centers.T  # Sb = root @ root.T
    return float(np.vdot(root, np.linalg.solve(total - root @ root.T, root)))


def column_relevance(within: Floats, overall: Floats) -> Floats:
    """The paper's relevance of each column f: max(0, 1 − meanⱼ varⱼ(f) / var(f)), over clusters j.

    within is (..., k, D) and overall is (D,), both sample variances. A constant column gets 0.
    """
    mean = within.mean(axis=-2)
    return np.maximum(1 - np.divide(mean, overall, out=np.ones_like(mean), where=overall > 0), 0)


def penalty(relevances: Floats, masks: Bools, selectivity: float) -> Floats:
    """The penalty NRD/d †, from relevances and masks of shape (batch, D). It is 1 if FI = 0.

    NRD is the fractional number of selected columns that it takes to hold 1 − FI of their summed
    relevance SS. With their relevances s₁ ≥ s₂ ≥ … and running sums Cᵢ (C₀ = 0),

        NRD = Σᵢ clip(((1 − FI)·SS − Cᵢ₋₁) / sᵢ, 0, 1) †,

    where a term with sᵢ = 0 counts 0. An irrelevant column adds to d and hardly to NRD. The penalty
    multiplies the fitness, so despite the paper's name for it, a higher one is better.
    """
    if selectivity == 0:
        return np.ones(len(masks))
    s = -np.sort(-relevances * masks, axis=1)
    still_needed = (1 - selectivity) * s.sum(axis=1, keepdims=True) - (s.cumsum(axis=1) - s)
    terms = np.divide(still_needed, s, out=np.zeros_like(s), where=s > 0)
    return terms.clip(0, 1).sum(axis=1) / masks.sum(axis=1)


# --- The Mahalanobis step ---

# A resource limit on the rounds of reassignment.
MAX_MAHALANOBIS_ROUNDS = 30
# This fraction of each column's variance is added to the pooled covariance (a heuristic).
COVARIANCE_RIDGE = 0.02


def mahalanobis_kmeans(X: Floats, labels: Ints) -> tuple[Floats, Floats]:
    """k-means under the Mahalanobis distance (x − c)ᵀ·W⁻¹·(x − c). It is no published step.

    W is the pooled covariance within clusters, with a ridge, so distance is measured as the trace
    criterion measures it. Rows are reassigned and W is estimated anew, until no row moves or a
    cluster would be empty.

    X is (n, d), and the labels run from 0 with none unused. Returns m ≤ k axes, (d, m), and the
    centers on them, (k, m). The axes are Fisher's discriminants: the leading solutions of
    B·v = λ·W·v, for the covariance B between clusters. They whiten W, and along any other solution
    the centers do not differ, so the nearest center on them is the nearest under W.
    """
    k, shifted = int(labels.max()) + 1, X - X[0]  # A constant column becomes exactly 0.
    centered = shifted - shifted.mean(axis=0)
    total = with_ridge(centered.T @ centered / len(X), COVARIANCE_RIDGE)
    for _ in range(MAX_MAHALANOBIS_ROUNDS):
        means, shares = means_and_shares(centered, labels, k)
        between = means.T * shares @ means
        axes = eigh(between, total - between)[1][:, -k:]
        new_labels = DenseRows(centered @ axes).nearest(means @ axes)
        if np.array_equal(new_labels, labels) or not np.bincount(new_labels, minlength=k).all():
            break
        labels = new_labels
    return axes, (means + X.mean(axis=0)) @ axes
