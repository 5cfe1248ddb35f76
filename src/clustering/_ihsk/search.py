"""Harmony search, as Cobos, León and Mendoza (2010) use it for clustering.

A *harmony* is a candidate solution. The search keeps a memory of the fittest ones, improvises a new
harmony from their parts, and lets it replace the worst. Both methods run this loop.

The rest of the module is the robust method's use of it. There a harmony is a fitted mixture, and
its fitness is the ICL. A *draft* is a label for each row, and where the paper evaluates a draft
with one cycle of k-means, a few steps of EM do. `textbook.mixture_search` is the plain form.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import cycle, islice
from math import inf, log, sqrt
from typing import Any, Protocol

import numpy as np
from numpy.random import Generator
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import connected_components

from clustering._core.blocks import new_seed
from clustering._core.distances import squared_norms
from clustering._core.rows import sums_by_label
from clustering._core.stats import Candidates, Choice, choose_n_clusters, principal_axes
from clustering._core.summaries import means_and_shares
from clustering._core.types import Bools, Floats, Ints, Progress
from clustering._ihsk.mixture import EMProblem, MixtureFit, e_step, em, initialize, one_hot
from clustering._ihsk.sample import TrainingSample
from clustering._kmeans.init import kmeans_plusplus, lloyd_steps

# A search has stalled while its best fitness rises by no more than this share (a heuristic).
MIN_GAIN = 1e-3


def harmony_search(
    method: Improviser, memory: HarmonyMemory, n_rounds: int, rng: Generator, progress: Progress
) -> Floats:
    """Improve the memory, and return its best fitness at the start and after each round."""
    history = [memory.best_fitness]
    while len(history) <= n_rounds and not _has_stalled(history, method.patience):
        draft = method.improvise(memory, rng)
        memory.replace_worst(method.evaluate(draft))
        history.append(memory.best_fitness)
        progress()
    return np.array(history)


def _has_stalled(history: list[float], patience: int) -> bool:
    if len(history) <= patience:
        return False
    latest, earlier = history[-1], history[-1 - patience]
    return latest == earlier or latest - earlier <= MIN_GAIN * abs(latest)  # Both may be −∞.


class HarmonyMemory(Protocol):
    """The harmonies that a search remembers."""

    @property
    def best_fitness(self) -> float:
        """The fitness of the best harmony so far."""

    def replace_worst(self, new: Any) -> None:
        """Put a new harmony in place of the worst, if it is fitter."""


class Improviser(Protocol):
    """The steps that differ between the original method and the robust one."""

    # The search ends once it has stalled for this many rounds.
    patience: int

    def improvise(self, memory: Any, rng: Generator) -> Any:
        """A draft of a new harmony, from parts of the remembered ones."""

    def evaluate(self, draft: Any, /) -> Any:
        """Fit the draft's clusters to the rows, and score the result."""


@dataclass(frozen=True)
class IHSKSettings:
    """The checked parameters of `IHSK`, with the paper's names beside them."""

    method: str = "robust"
    metric: str = "auto"
    warm_start: bool = False
    n_init: int = 10  # BMRS
    memory_size: int = 25  # HMS
    memory_rate: float = 0.95  # HMCR
    pitch_rate: float = 0.35  # PAR
    pitch_step: float = 0.0005  # BW
    n_improvisations: int = 500  # NI
    selectivity: float = 0.3  # FI
    max_iter: int = 300

    @property
    def mahalanobis(self) -> bool:
        """Whether that is the metric, once "auto" is resolved."""
        return self.method == "robust" if self.metric == "auto" else self.metric == "mahalanobis"


# --- The search over mixtures ---

# A resource limit: the search sees this many rows, or this many for each cluster if that is more.
SEARCH_ROWS, SEARCH_ROWS_PER_CLUSTER = 1_000, 20
# The other constants of this section are heuristics.
# The search moves the mixing weights this far toward equal ones. With less, a tail would become a
# cluster, and with more, a large cluster would be split.
EVENNESS = 0.5
# For k-means, this puts two levels as far apart as two standard deviations of a number.
LEVEL_SCALE = 2**0.5
# The first drafts take turns in the principal components that they are made on.
FIRST_COMPONENTS = ("all", "leading", "whitened", "leading")
# The steps of k-means in a first draft, of EM in an evaluation, and of EM for the best harmonies.
LLOYD_STEPS, EVALUATION_STEPS, FINAL_STEPS = 5, 4, 20
# EM stops early once a step gains no more than this in mean log-likelihood.
SEARCH_TOLERANCE = 1e-3
# The search ends after this many rounds without gain, and one more for each cluster.
PATIENCE = 5


@dataclass(frozen=True)
class SearchResult:
    """The number of clusters, and the best harmony for it."""

    choice: Choice
    # Its E step on the whole sample. None if there was no search, or no harmony fills k clusters.
    best: MixtureFit | None = None
    fitness: float = 0.0
    history: Floats = field(default_factory=lambda: np.zeros(1))


def search_mixtures(
    sample: TrainingSample,
    searched: Bools,
    candidates: Candidates,
    settings: IHSKSettings,
    rng: Generator,
    progress: Progress,
) -> SearchResult:
    """Choose k by quick searches, and then search in full for k clusters in these columns."""
    n_names = sample.steering.n_names
    if not searched.any():
        if n_names:
            raise ValueError("No column of X varies, so nothing tells the examples apart.")
        return SearchResult(Choice(candidates.counts[0], {}))
    if sample.are_few_points and candidates.allow(sample.n_rows) and not n_names:
        return SearchResult(Choice(sample.n_rows, {}))

    subsample, seed = sample.subsample(search_rows(candidates.counts[-1])), new_seed(rng)
    problem = replace(subsample.problem(searched), evenness=EVENNESS)
    points = problem.one_cluster.coordinates(problem.design, LEVEL_SCALE)
    components = points @ principal_axes(points, problem.weights, points.shape[1])

    def solve(k: int, settings: IHSKSettings) -> tuple[MixtureFit | None, Floats]:
        """The fittest harmony with k clusters once converged, and the history of its search."""
        if k == n_names:
            best = fit_to_examples(problem, k)
            return best, np.array([best.icl])
        if not 1 < k < sample.n_rows:
            return None, np.zeros(1)
        # Each k has its own random stream, so it is solved alike whatever else is tried.
        stream = np.random.default_rng([seed, k])
        method = RobustMethod(problem, points, k, settings)
        memory = method.first_memory(components, stream)
        history = harmony_search(method, memory, settings.n_improvisations, stream, progress)
        finalists = memory.harmonies[: settings.n_init]
        best = max((em(problem, f, FINAL_STEPS, SEARCH_TOLERANCE) for f in finalists), key=_fitness)
        return best if best.sizes.all() else None, history

    choice = _choose_k(lambda k, quick: solve(k, quick)[0], candidates, settings, problem)
    best, history = solve(choice.best, settings)
    if best is None and n_names:
        best, history = solve(n_names, settings)
    if best is None:
        return SearchResult(choice)
    whole = problem if subsample.n_rows == sample.n_rows else sample.problem(searched)
    return SearchResult(choice, e_step(whole, best.mixture), max(best.icl, 0.0), history.clip(0))


def search_rows(k: int) -> int:
    """The most rows that a search for k clusters sees."""
    return max(SEARCH_ROWS, SEARCH_ROWS_PER_CLUSTER * k)


def fit_to_examples(problem: EMProblem, k: int) -> MixtureFit:
    """Run EM from k clusters that hold nothing but their examples."""
    start = initialize(problem, np.zeros((k, problem.design.n_rows)))
    return em(problem, start, FINAL_STEPS, SEARCH_TOLERANCE)


class RobustMethod:
    """The `Improviser` of mixtures with k clusters. `points` are the rows as k-means sees them."""

    def __init__(self, problem: EMProblem, points: Floats, k: int, settings: IHSKSettings) -> None:
        self._problem, self._points, self._k, self._settings = problem, points, k, settings
        self._tried: set[bytes] = set()
        self.patience = PATIENCE + k

    def first_memory(self, components: Floats, rng: Generator) -> MixtureMemory:
        """Fill the memory by k-means, on all principal components or on the first k − 1 to 2k.

        Some drafts whiten them, which shows clusters that lie side by side along a long axis.
        """
        memory, k = MixtureMemory(self._settings.memory_size), self._k
        weights = self._problem.weights
        for kind in islice(cycle(FIRST_COMPONENTS), memory.size):
            X = components if kind == "all" else components[:, : rng.integers(k - 1, 2 * k + 1)]
            X = X / X.std(axis=0) if kind == "whitened" else X
            seeds = kmeans_plusplus(X, weights, k, rng, None)
            _, labels = lloyd_steps(X, weights, X[seeds], LLOYD_STEPS)
            memory.replace_worst(self.evaluate(labels))
        return memory

    def improvise(self, memory: MixtureMemory, rng: Generator) -> Ints:
        """Recall each cluster whole, from the best harmony or from a random one, or restart it."""
        settings, k = self._settings, self._k
        best, other = memory.harmonies[0], memory.harmonies[rng.integers(len(memory.harmonies))]

        # Memory consideration. The Hungarian method pairs the clusters by the rows that they share.
        overlaps = best.responsibilities @ other.responsibilities.T
        _, partners = linear_sum_assignment(overlaps, maximize=True)
        log_joint = np.where(rng.random((k, 1)) < 0.5, other.log_joint[partners], best.log_joint)

        # Random selection and pitch adjustment: both restart the most dispensable clusters.
        n_fresh = rng.binomial(k, 1 - settings.memory_rate) + (rng.random() < settings.pitch_rate)
        fresh = most_dispensable(log_joint, self._problem.weights)[: min(n_fresh, k - 1)]
        log_joint[fresh] = -np.inf
        labels = log_joint.argmax(axis=0)
        for cluster in fresh:
            labels[self._draw_new_cluster(labels, rng)] = cluster
        return labels

    def _draw_new_cluster(self, labels: Ints, rng: Generator) -> Ints:
        """Draw a row as k-means++ does. Return the rows nearer to it than to their own center."""
        points, weights, k = self._points, self._problem.weights, self._k
        sizes = np.bincount(labels, weights, k)[labels, None]
        errors = squared_norms(points - sums_by_label(points, labels, k, weights)[labels] / sizes)
        wheel = (weights * errors).cumsum()
        row = np.searchsorted(wheel, rng.random() * wheel[-1])
        return np.flatnonzero(squared_norms(points - points[row]) < errors)

    def evaluate(self, labels: Ints) -> MixtureFit | None:
        """Run a few steps of EM. None if this partition was tried before, under any numbering."""
        _, first_rows, clusters = np.unique(labels, return_index=True, return_inverse=True)
        partition = first_rows[clusters].tobytes()
        if partition in self._tried:
            return None
        self._tried.add(partition)

        problem, draft = self._problem, one_hot(labels, self._k)
        if len(problem.labeled):  # Number the clusters so that they agree best with the examples.
            agreement = one_hot(problem.labeled, self._k) @ draft[:, : len(problem.labeled)].T
            draft = draft[linear_sum_assignment(agreement, maximize=True)[1]]
        return em(problem, initialize(problem, draft), EVALUATION_STEPS, SEARCH_TOLERANCE)


class MixtureMemory:
    """The `HarmonyMemory` of mixtures: up to `size` of them, the fittest first."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.harmonies: list[MixtureFit] = []

    @property
    def best_fitness(self) -> float:
        return _fitness(self.harmonies[0])

    def replace_worst(self, new: MixtureFit | None) -> None:
        if new is not None:
            self.harmonies = sorted([*self.harmonies, new], key=_fitness, reverse=True)[: self.size]


def _fitness(harmony: MixtureFit) -> float:
    """The ICL, as a gain over one cluster; or −∞ if a cluster is empty."""
    return harmony.icl if harmony.sizes.all() else -inf


def most_dispensable(log_joint: Floats, weights: Floats) -> Ints:
    """The clusters, in rising order of what their rows would lose by moving to the next best."""
    second, first = np.partition(log_joint, -2, axis=0)[-2:]
    losses = np.bincount(log_joint.argmax(axis=0), weights * (first - second), len(log_joint))
    return losses.argsort(kind="stable")


# --- The number of clusters ---

# A resource limit: candidates are compared by searches with this many harmonies.
QUICK_MEMORY_SIZE = 4
# Two clusters are well separated if, on the line between them, their means are over this many
# standard deviations apart. The halves of a Gaussian are 2.7 apart, and those of a uniform 3.5.
MIN_SEPARATION = 4.0
# Many clusters may not show in the scores of few. One fit probes for them, with this many clusters,
# or with one for every so many rows if that is fewer (a heuristic).
PROBE_CLUSTERS, PROBE_ROWS_PER_CLUSTER = 32, 12


def _choose_k(
    solve: Callable[[int, IHSKSettings], MixtureFit | None],
    candidates: Candidates,
    settings: IHSKSettings,
    problem: EMProblem,
) -> Choice:
    """Choose the k with the highest gain(k) / √max(k, k₀).

    The gain is the ICL for each row over that of one cluster, less BIC's penalty m · log(n) / 2n
    for the m added parameters. That alone keeps adding clusters, as real ones are not shaped like
    the model's, so it is divided by √k: an empirical rule. The rule would merge clusters that are
    plainly apart. So k₀ is the k of highest gain whose clusters are all well separated, or else 1.
    """
    limit, n = candidates.limit, problem.design.n_rows
    if candidates.counts[0] == limit:
        return Choice(limit, {})

    @cache
    def assess(k: int) -> tuple[float, int]:
        """The gain of a quick search, and the number of its clusters that are well separated."""
        size = min(settings.memory_size, QUICK_MEMORY_SIZE)
        n_rounds = min(settings.n_improvisations, k // 2)
        fit = solve(k, replace(settings, n_init=1, memory_size=size, n_improvisations=n_rounds))
        if fit is None:
            return -inf, 0
        penalty = (k - 1) * fit.mixture.parameters_per_cluster * log(n) / 2 / n
        return fit.icl - penalty, _count_separated(fit, problem)

    def gain(k: int) -> float:
        return assess(k)[0]

    def score(k: int, k0: int = 1) -> float:
        return gain(k) / sqrt(max(k, k0))

    tried = list(choose_n_clusters(score, candidates).scores)

    n_probed = min(PROBE_CLUSTERS, n // PROBE_ROWS_PER_CLUSTER)
    if tried[-1] < min(n_probed, limit):
        probe = solve(n_probed, replace(settings, n_init=1, memory_size=1, n_improvisations=0))
        n_found = 0 if probe is None else _count_separated(probe, problem)
        if n_found > tried[-1] and gain(n_found) > max(map(gain, tried)):
            tried += choose_n_clusters(score, Candidates([n_found - 1, n_found], limit)).scores

    k0 = max((k for k in tried if assess(k)[1] == k), key=gain, default=1)
    scores = {k: score(k, k0) for k in tried}
    best = max(scores, key=scores.__getitem__)
    # A k that no harmony could fill is reported level with the worst, and not as −∞.
    worst = min((value for value in scores.values() if value > -inf), default=0.0)
    return Choice(best, {k: max(scores[k], worst) for k in scores}, at_limit=best == limit)


def _count_separated(fit: MixtureFit, problem: EMProblem) -> int:
    """The number of clusters, if those that are not well separated are joined.

    Only numeric columns count, as any two levels of a category are apart. For Gaussians that share
    their variances, the log-likelihood ratio of two clusters is linear along the line between
    their means, so it serves as a row's place on that line.
    """
    mixture, labels, k = fit.mixture, fit.labels, fit.mixture.n_clusters
    log_densities = np.zeros_like(fit.log_joint)
    for part, matrix in zip(mixture.numeric, problem.design.numeric, strict=True):
        pooled = part.as_gaussian(mixture.mixing_weights @ part.variances)
        log_densities += pooled.log_density(matrix)[0]
    log_ratios = (log_densities[labels, np.arange(len(labels))] - log_densities).T
    # Entry (a, b) of each is about the rows of cluster a: by how much they prefer it to b.
    means, _ = means_and_shares(log_ratios, labels, k)
    variances, _ = means_and_shares(np.square(log_ratios - means[labels]), labels, k)
    overlap = means + means.T <= MIN_SEPARATION * np.sqrt((variances + variances.T) / 2)
    return int(connected_components(overlap, directed=False)[0])
