"""The robust method's harmony search, over mixtures with a given number of clusters.

A *harmony* is a candidate solution. As in Cobos, León and Mendoza (2010), the search keeps a memory
of the fittest ones, improvises a new harmony from their parts, and lets it replace the worst.

Here a harmony is a fitted mixture, and its fitness is the ICL. A *draft* is a label for each row,
and where the paper evaluates a draft with one cycle of k-means, a few steps of EM do. Most often
the first drafts already hold the best harmony. Improvising mends the clusters that a small memory
misses. `textbook.mixture_search` is the plain form, and `original` has the paper's own search.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import field, replace
from functools import cached_property
from itertools import cycle, islice
from math import inf, isclose

import numpy as np
from numpy.random import Generator
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import laplacian

from clustering._core.blocks import ArrayBlocks
from clustering._core.distances import squared_distances, squared_norms
from clustering._core.rows import sums_by_label
from clustering._core.stats import TINY, Candidates, Choice, principal_axes
from clustering._core.types import Bools, Floats, Frozen, Ints, Progress
from clustering._ihsk.distributions import EPSILON
from clustering._ihsk.mixture import EMProblem, MixtureFit, em, initialize, one_hot
from clustering._kmeans.init import kmeans_plusplus, lloyd_steps, overseed_then_merge, spin
from clustering._kmeans.lloyd import CenterSpace


class IHSKSettings(Frozen):
    """The checked parameters of `IHSK`, for both methods, with the paper's names beside them."""

    candidates: Candidates  # From `n_clusters`.
    rng: Generator  # From `random_state`.
    progress: Progress  # From `verbose`.
    method: str
    metric: str
    warm_start: bool
    n_init: int  # BMRS
    memory_size: int  # HMS
    memory_rate: float  # HMCR
    pitch_rate: float  # PAR
    pitch_step: float  # BW
    n_improvisations: int  # NI
    selectivity: float  # FI
    max_iter: int

    @property
    def mahalanobis(self) -> bool:
        """Whether that is the metric, once "auto" is resolved."""
        return self.method == "robust" if self.metric == "auto" else self.metric == "mahalanobis"


class SearchResult(Frozen):
    """The number of clusters and the best harmony. Only the robust method sets the last three."""

    choice: Choice
    fitness: float = 0.0
    # The best fitness in any memory, at the start and after each improvisation.
    history: Floats = field(default_factory=lambda: np.zeros(1))
    # The mask of the sample columns that were searched.
    searched: Bools = field(default_factory=lambda: np.zeros(0, bool))
    # Its E step on the whole sample. None if there was no search, or no harmony fills k clusters.
    best: MixtureFit | None = None
    # Whether it does not beat one cluster after BIC's penalty, and has no separated clusters.
    is_flat: bool = False


# --- The search over mixtures ---

# The constants of this section are heuristics.
# For k-means, this puts two levels as far apart as two standard deviations of a number.
LEVEL_SCALE = 2**0.5
# The first drafts take turns in the principal components that they are made on.
FIRST_COMPONENTS = ("all", "leading", "whitened", "leading")
# The steps of k-means in a first draft, and of EM for the best harmonies.
LLOYD_STEPS, FINAL_STEPS = 5, 20
# The steps of EM in an evaluation. Those of the flexible model cost about twice as much.
EVALUATION_STEPS, FLEXIBLE_EVALUATION_STEPS = 4, 2
# EM stops early once a step gains no more than this in mean log-likelihood.
SEARCH_TOLERANCE = 1e-3
# The search has stalled while its best fitness rises by no more than this share.
MIN_GAIN = 1e-3
# It ends once it has stalled for this many rounds, and one more for each cluster up to so many.
PATIENCE, MANY_CLUSTERS = 5, 16
# A quick search, which serves to compare numbers of clusters, has this many harmonies.
QUICK_MEMORY_SIZE = 4
# A resource limit: the invariant coordinates come from all pairs of this many rows.
PAIRED_ROWS = 500


class MixtureSearch(Frozen):
    """The harmony search in one problem's rows and columns, for any number of clusters."""

    problem: EMProblem
    settings: IHSKSettings
    seed: int

    def solve(self, k: int, settings: IHSKSettings) -> tuple[MixtureFit | None, Floats]:
        """The fittest harmony with k clusters once converged, and the history of its search."""
        problem, size = self.problem, settings.memory_size
        if k == problem.labeled.max(initial=-1) + 1:
            best = fit_to_examples(problem, k)
            return best, np.array([best.icl])
        if not 1 < k < problem.design.n_rows - len(problem.labeled):
            return None, np.zeros(1)
        # Each k has its own random stream, so it is solved alike whatever else is tried.
        rng = np.random.default_rng([self.seed, k])
        memory: list[MixtureFit] = []  # The fittest comes first.
        tried: set[bytes] = set()

        def replace_worst(draft: Ints) -> None:
            """Evaluate the draft, unless its partition was tried before under any numbering."""
            _, first_rows, clusters = np.unique(draft, return_index=True, return_inverse=True)
            if (partition := first_rows[clusters].tobytes()) not in tried:
                tried.add(partition)
                harmony = evaluate(problem, one_hot(draft, k))
                memory[:] = sorted([*memory, harmony], key=_fitness, reverse=True)[:size]

        # 1. Fill the memory. Among many clusters a draft is slow and seldom beats the first, which
        #    is over-seeded, so there are fewer.
        n_drafts = min(size, max(size * MANY_CLUSTERS // k, QUICK_MEMORY_SIZE))
        for draft in islice(self._first_drafts(k, rng), n_drafts):
            replace_worst(draft)

        # 2. Improvise, until the best fitness stalls.
        history, patience = [_fitness(memory[0])], PATIENCE + min(k, MANY_CLUSTERS)
        while len(history) <= settings.n_improvisations and not has_stalled(history, patience):
            replace_worst(self._improvise(memory, rng))
            history.append(_fitness(memory[0]))
            settings.progress()

        # 3. Converge the best harmonies, and take the fittest.
        finalists = memory[: settings.n_init]
        best = max((em(problem, f, FINAL_STEPS, SEARCH_TOLERANCE) for f in finalists), key=_fitness)
        return best if best.sizes.all() else None, np.array(history)

    def solve_quickly(self, k: int, n_harmonies: int = QUICK_MEMORY_SIZE) -> MixtureFit | None:
        """As `solve`, with few harmonies and few rounds. A lone harmony gets no round."""
        size = min(self.settings.memory_size, n_harmonies)
        n_rounds = min(self.settings.n_improvisations, k // 2 if n_harmonies > 1 else 0)
        quick = replace(self.settings, n_init=1, memory_size=size, n_improvisations=n_rounds)
        return self.solve(k, quick)[0]

    def _improvise(self, memory: list[MixtureFit], rng: Generator) -> Ints:
        """Recall each cluster whole, from the best harmony or from a random one, or restart it."""
        best, other = memory[0], memory[rng.integers(len(memory))]
        settings, points, weights = self.settings, self._points, self.problem.weights
        k = best.mixture.n_clusters

        # Memory consideration. The Hungarian method pairs the clusters by the rows that they share.
        overlaps = best.responsibilities @ other.responsibilities.T
        _, partners = linear_sum_assignment(overlaps, maximize=True)
        log_joint = np.where(rng.random((k, 1)) < 0.5, other.log_joint[partners], best.log_joint)

        # Random selection and pitch adjustment: both restart the most dispensable clusters.
        n_fresh = rng.binomial(k, 1 - settings.memory_rate) + (rng.random() < settings.pitch_rate)
        fresh = most_dispensable(log_joint, weights)[: min(n_fresh, k - 1)]
        log_joint[fresh] = -np.inf
        labels = log_joint.argmax(axis=0)
        for cluster in fresh:
            # A row is drawn as in k-means++, and takes the rows nearer to it than to their center.
            sizes = np.bincount(labels, weights, k)[labels, None]
            centers = sums_by_label(points, labels, k, weights)[labels] / sizes
            errors = squared_norms(points - centers)
            row = spin(weights * errors, 1 - rng.random(1))
            labels[squared_norms(points - points[row]) < errors] = cluster
        return labels

    def _first_drafts(self, k: int, rng: Generator) -> Iterator[Ints]:
        """k-means, on all principal components or on the first k − 1 to 2k.

        Some drafts whiten them, which shows clusters that lie side by side along a long axis.
        """
        components, weights = self._components, self.problem.weights
        if k > MANY_CLUSTERS:  # k-means++ would miss a few, and each would take rounds to find.
            rows = ArrayBlocks.of(components, weights)
            centers = overseed_then_merge(rows, CenterSpace.of(rows), k, rng)
            yield lloyd_steps(components, weights, centers, LLOYD_STEPS)[1]
        for kind in cycle(FIRST_COMPONENTS):
            X = components if kind == "all" else components[:, : rng.integers(k - 1, 2 * k + 1)]
            yield self._kmeans(X / X.std(axis=0) if kind == "whitened" else X, k, rng)

    def _kmeans(self, X: Floats, k: int, rng: Generator) -> Ints:
        weights = self.problem.weights
        seeds = kmeans_plusplus(X, weights, k, rng)
        return lloyd_steps(X, weights, X[seeds], LLOYD_STEPS)[1]

    @cached_property
    def _points(self) -> Floats:
        """The rows as k-means sees them."""
        return self.problem.one_cluster.coordinates(self.problem.design, LEVEL_SCALE)

    @cached_property
    def _components(self) -> Floats:
        """The principal components of those points."""
        return self._points @ principal_axes(self._points, self.problem.weights)


class FlexibleSearch(MixtureSearch):
    """The search with a covariance for each cluster, from first drafts that suit thin clusters."""

    # The best fit with a shared correlation.
    shared: MixtureFit

    def _first_drafts(self, k: int, rng: Generator) -> Iterator[Ints]:
        """The shared model's clusters, and then k-means on some whitened principal components.

        Thin clusters differ in the components after their long axis, or in the very last. Parallel
        ones may differ in any direction, which the invariant coordinates look for.
        """
        if k == self.shared.mixture.n_clusters:
            yield self.shared.labels
        whitened = self._components / self._components.std(axis=0)
        for columns in np.s_[1:k], np.s_[-1:], np.s_[:], np.s_[1:2], np.s_[2:3]:
            if whitened[:, columns].size:
                yield self._kmeans(whitened[:, columns], k, rng)
        # Clusters that cross differ in direction, and the products u uᵀ are alike for u and −u.
        leading = whitened[:, :3]
        products = (leading[:, :, None] * leading[:, None]).reshape(len(leading), -1)
        yield self._kmeans(products / (squared_norms(leading)[:, None] + TINY), k, rng)
        yield self._kmeans(_invariant_coordinates(whitened)[:, : k - 1], k, rng)

    @cached_property
    def _points(self) -> Floats:
        """The numbers alone, imputed. A missing value at its mean would hide a thin direction."""
        problem = self.problem
        parts = zip(problem.one_cluster.numeric, problem.design.matrices, strict=False)
        return np.hstack([part.impute(x, problem.weights[None])[0][0] for part, x in parts])


def _invariant_coordinates(whitened: Floats) -> Floats:
    """Invariant coordinate selection (Tyler and others, 2009), with the most clustered first.

    Rows that are near each other are mostly of one cluster. So Σᵢⱼ wᵢⱼ (xᵢ − xⱼ)(xᵢ − xⱼ)ᵀ, with
    wᵢⱼ = exp(−‖xᵢ − xⱼ‖²), is small in the directions that separate clusters.
    """
    X = whitened[:PAIRED_ROWS]
    nearness = np.exp(-squared_distances(X, X))
    np.fill_diagonal(nearness, 0)
    scatter = X.T @ laplacian(nearness) @ X / (nearness.sum() + TINY)
    variances, axes = np.linalg.eigh(scatter)
    return whitened @ axes / np.sqrt(np.maximum(variances, EPSILON))


def fit_to_examples(problem: EMProblem, k: int) -> MixtureFit:
    """Run EM from k clusters that hold nothing but their examples."""
    start = initialize(problem, np.zeros((k, problem.design.n_rows)))
    return em(problem, start, FINAL_STEPS, SEARCH_TOLERANCE)


def evaluate(problem: EMProblem, draft: Floats) -> MixtureFit:
    """Run a few steps of EM from the draft's hard responsibilities, (k, n)."""
    if len(problem.labeled):  # Number the clusters so that they agree best with the examples.
        agreement = one_hot(problem.labeled, len(draft)) @ draft[:, : len(problem.labeled)].T
        draft = draft[linear_sum_assignment(agreement, maximize=True)[1]]
    n_steps = FLEXIBLE_EVALUATION_STEPS if problem.one_cluster.is_flexible else EVALUATION_STEPS
    return em(problem, initialize(problem, draft), n_steps, SEARCH_TOLERANCE)


def has_stalled(bests: list[float], patience: int) -> bool:
    """Whether the best fitness has all but stood still for the last `patience` rounds."""
    return len(bests) > patience and isclose(bests[-1], bests[-1 - patience], rel_tol=MIN_GAIN)


def _fitness(harmony: MixtureFit) -> float:
    """The ICL, as a gain over one cluster; or −∞ if a cluster is empty."""
    return harmony.icl if harmony.sizes.all() else -inf


def most_dispensable(log_joint: Floats, weights: Floats) -> Ints:
    """The clusters, in rising order of what their rows would lose by moving to the next best."""
    second, first = np.partition(log_joint, -2, axis=0)[-2:]
    losses = np.bincount(log_joint.argmax(axis=0), weights * (first - second), len(log_joint))
    return losses.argsort(kind="stable")
