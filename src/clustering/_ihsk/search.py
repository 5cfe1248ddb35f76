"""Harmony search, after Cobos, León and Mendoza (2010). Both methods run this loop."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from itertools import cycle, islice
from math import inf, log, sqrt
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.random import Generator
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import connected_components

from clustering._core.distances import squared_norms
from clustering._core.rows import sums_by_label
from clustering._core.stats import Candidates, Choice, choose_n_clusters, principal_axes
from clustering._core.summaries import means_and_shares
from clustering._core.types import Floats, Ints, Progress
from clustering._ihsk.distributions import Numbers
from clustering._ihsk.mixture import MixtureFit, Problem, as_memberships, em, fit_to
from clustering._kmeans.init import kmeans_plusplus, lloyd_steps

# A search has stalled while its best fitness rises by less than this share.
MIN_GAIN = 1e-3


@dataclass(frozen=True)
class IHSKSettings:
    """The parameters of the search, with the paper's names beside them."""

    n_init: int = 10  # BMRS
    memory_size: int = 25  # HMS
    memory_rate: float = 0.95  # HMCR
    pitch_rate: float = 0.35  # PAR
    pitch_step: float = 0.0005  # BW
    n_improvisations: int = 500  # NI
    selectivity: float = 0.3  # FI
    max_iter: int = 300
    mahalanobis: bool = True

    @property
    def n_searches(self) -> int:  # TEMP
        return self.n_init


class HarmonyMemory(Protocol):
    """The harmonies that a search remembers."""

    @property
    def best_fitness(self) -> float:
        """The best fitness so far."""

    def replace_worst(self, new: Any) -> None:
        """Put a new harmony in place of the worst, if it is fitter."""


class Improviser(Protocol):
    """What differs between the original method and the robust one."""

    # The search ends once it has stalled for this many rounds.
    patience: int

    def improvise(self, memory: Any, rng: Generator) -> Any:
        """A draft of a new harmony, from parts of the remembered ones."""

    def evaluate(self, draft: Any, /) -> Any:
        """Fit the draft's clusters to the rows, and score the result."""


def harmony_search(
    method: Improviser, memory: HarmonyMemory, n_rounds: int, rng: Generator, progress: Progress
) -> Floats:
    """Improve the memory, and return its best fitness at the start and after each round."""
    history = [memory.best_fitness]
    while len(history) <= n_rounds and not _stalled(history, method.patience):
        draft = method.improvise(memory, rng)
        memory.replace_worst(method.evaluate(draft))
        history.append(memory.best_fitness)
        progress()
    return np.array(history)


def _stalled(history: list[float], patience: int) -> bool:
    if len(history) <= patience:
        return False
    now, before = history[-1], history[-1 - patience]
    return now == before or now - before <= MIN_GAIN * abs(now)


# --- The robust method's harmonies: mixtures, whose fitness is the mixture's score.
#
# A draft is a label for each row. Where the paper evaluates one with a cycle of k-means, this runs
# a few steps of EM.


# For k-means, two levels are as far apart as two standard deviations of a number.
LEVEL_SCALE = 2**0.5
# First drafts take turns in the principal axes that they are made on.
FIRST_AXES = ("all", "leading", "whitened", "leading")
# A first draft has had this many steps of k-means, and an evaluation takes this many of EM.
LLOYD_STEPS, EM_STEPS = 5, 4
# The best harmonies then get up to this many more. EM stops once a step gains less than this.
FINAL_STEPS, TOLERANCE = 20, 1e-3
# The search ends after this many rounds without gain, and one more for each cluster.
PATIENCE = 5
# The search moves the shares this far toward equal ones. With less, a tail would become a cluster,
# and with more, a large cluster would be split.
EVENNESS = 0.5


class SearchTable(NamedTuple):
    """The rows for EM; and as points for k-means, as they are and on their principal axes."""

    problem: Problem
    points: Floats
    principal: Floats

    @classmethod
    def of(cls, problem: Problem) -> SearchTable:
        points = problem.whole.points(problem.cells, LEVEL_SCALE)
        axes = principal_axes(points, problem.weights, points.shape[1])
        return cls(replace(problem, evenness=EVENNESS), points, points @ axes)


class Solution(NamedTuple):
    """The fittest harmony once converged, and the best fitness after each round."""

    fit: MixtureFit
    history: Floats


def solve(
    table: SearchTable, k: int, settings: IHSKSettings, rng: Generator, progress: Progress
) -> Solution | None:
    """Search, converge the best harmonies, and take the fittest. None if none fills k clusters."""
    method = Robust(table, k, settings)
    memory = method.first_memory(rng)
    history = harmony_search(method, memory, settings.n_improvisations, rng, progress)
    finalists = memory.harmonies[: settings.n_init]
    best = max((em(table.problem, fit, FINAL_STEPS, TOLERANCE) for fit in finalists), key=fitness)
    return Solution(best, history) if best.fills_all else None


def fitness(harmony: MixtureFit) -> float:
    """The score, which is a gain over one cluster; or −∞ if a cluster is empty."""
    return harmony.score if harmony.fills_all else -np.inf


class MethodMemory:
    """Different harmonies, the fittest first."""

    def __init__(self, size: int) -> None:
        self._size = size
        self.harmonies: list[MixtureFit] = []

    @property
    def best_fitness(self) -> float:
        return fitness(self.harmonies[0])

    def replace_worst(self, new: MixtureFit | None) -> None:
        if new is not None:
            self.harmonies = sorted([*self.harmonies, new], key=fitness, reverse=True)[: self._size]


class Robust:
    """The robust steps, for k clusters."""

    def __init__(self, table: SearchTable, k: int, settings: IHSKSettings) -> None:
        self._table, self._k, self._settings = table, k, settings
        self._tried: set[bytes] = set()
        self.patience = PATIENCE + k

    def first_memory(self, rng: Generator) -> MethodMemory:
        """Drafts by k-means, on from k − 1 to 2k principal axes, or on all.

        Some have the axes whitened, which shows clusters that lie side by side along a cloud.
        """
        problem, _, principal = self._table
        memory, k = MethodMemory(self._settings.memory_size), self._k
        for axes in islice(cycle(FIRST_AXES), self._settings.memory_size):
            points = principal if axes == "all" else principal[:, : rng.integers(k - 1, 2 * k + 1)]
            points = points / points.std(axis=0) if axes == "whitened" else points
            seeds = kmeans_plusplus(points, problem.weights, k, rng, n_trials=None)
            _, labels = lloyd_steps(points, problem.weights, points[seeds], LLOYD_STEPS)
            memory.replace_worst(self.evaluate(labels))
        return memory

    def improvise(self, memory: MethodMemory, rng: Generator) -> Ints:
        """Recall each cluster from the best harmony or from another, or start it afresh."""
        settings, k = self._settings, self._k
        best, other = memory.harmonies[0], memory.harmonies[rng.integers(len(memory.harmonies))]

        _, partners = linear_sum_assignment(best.memberships @ other.memberships.T, maximize=True)
        is_others = rng.random((k, 1)) < 0.5
        evidence = np.where(is_others, other.evidence[partners], best.evidence)

        n_fresh = rng.binomial(k, 1 - settings.memory_rate) + (rng.random() < settings.pitch_rate)
        fresh = most_dispensable(evidence, self._table.problem.weights)[: min(n_fresh, k - 1)]
        evidence[fresh] = -np.inf
        labels = evidence.argmax(axis=0)
        for cluster in fresh:
            labels[self._around_a_far_row(labels, rng)] = cluster
        return labels

    def _around_a_far_row(self, labels: Ints, rng: Generator) -> Ints:
        """Draw a row as k-means++ does. Return the rows nearer to it than to their own center."""
        points, weights, k = self._table.points, self._table.problem.weights, self._k
        sizes = np.bincount(labels, weights, k)[labels, None]
        errors = squared_norms(points - sums_by_label(points, labels, k, weights)[labels] / sizes)
        wheel = (weights * errors).cumsum()
        row = np.searchsorted(wheel, rng.random() * wheel[-1])
        return np.flatnonzero(squared_norms(points - points[row]) < errors)

    def evaluate(self, labels: Ints) -> MixtureFit | None:
        """A few steps of EM; None if these clusters were tried before, under whatever numbers."""
        _, first_rows, clusters = np.unique(labels, return_index=True, return_inverse=True)
        partition = first_rows[clusters].tobytes()
        if partition in self._tried:
            return None
        self._tried.add(partition)
        problem = self._table.problem
        memberships = _numbered_by_examples(as_memberships(labels, self._k), problem.held)
        return em(problem, fit_to(problem, memberships), EM_STEPS, TOLERANCE)


def most_dispensable(evidence: Floats, weights: Floats) -> Ints:
    """The clusters, by how much evidence their rows would lose in the next best."""
    second, first = np.partition(evidence, -2, axis=0)[-2:]
    losses = np.bincount(evidence.argmax(axis=0), weights * (first - second), len(evidence))
    return losses.argsort(kind="stable")


def _numbered_by_examples(memberships: Floats, held: Ints) -> Floats:
    """The clusters in the order that agrees best with the examples."""
    if not len(held):
        return memberships
    agreement = as_memberships(held, len(memberships)) @ memberships[:, : len(held)].T
    return memberships[linear_sum_assignment(agreement, maximize=True)[1]]


# --- The number of clusters: the one with the most gain for its size.
#
# BIC alone keeps adding clusters, since real ones are not Gaussian. So its gain over one cluster is
# divided by √k, which is an empirical rule. That alone would merge clusters that are plainly apart,
# so if some count has all its clusters apart, smaller counts are divided by its root too.


# Counts are compared by searches with this many harmonies, of which only the best is converged.
QUICK_MEMORY = 4
# Two clusters are apart if, on the line between them, their means are this many standard
# deviations from each other. The halves of a Gaussian are 2.7, and those of a box 3.5.
APART = 4.0
# Many clusters may not show in the scores of few. One fit looks for them, with this many clusters,
# or with one for every so many rows.
PROBE, ROWS_PER_CLUSTER = 32, 12


def choose(
    solve: Callable[[int, IHSKSettings], Solution | None],
    candidates: Candidates,
    settings: IHSKSettings,
    problem: Problem,
) -> Choice:
    """Score the candidates, and more if the caller allows it and there may be more clusters."""

    @cache
    def gain_and_n_apart(k: int) -> tuple[float, int]:
        size = min(settings.memory_size, QUICK_MEMORY)
        n_rounds = min(settings.n_improvisations, k // 2)
        quick = replace(settings, n_init=1, memory_size=size, n_improvisations=n_rounds)
        return _measured(solve(k, quick), problem)

    def gain(k: int) -> float:
        return gain_and_n_apart(k)[0]

    def score(k: int, n_free: int = 1) -> float:
        return gain(k) / sqrt(max(k, n_free))

    counts, limit = candidates
    if counts[0] == limit:
        return Choice(limit, {})
    tried = list(choose_n_clusters(score, candidates).scores)

    probe = min(PROBE, problem.n_rows // ROWS_PER_CLUSTER)
    if tried[-1] < min(probe, limit):
        rough = replace(settings, n_init=1, memory_size=1, n_improvisations=0)
        _, n_apart = _measured(solve(probe, rough), problem)
        if n_apart > tried[-1] and gain(n_apart) > max(map(gain, tried)):
            tried += choose_n_clusters(score, Candidates([n_apart - 1, n_apart], limit)).scores

    n_free = max((k for k in tried if gain_and_n_apart(k)[1] == k), key=gain, default=1)
    scores = {k: score(k, n_free) for k in tried}
    best = max(scores, key=scores.__getitem__)
    return Choice(best, _finite(scores), at_limit=best == limit)


def _measured(solution: Solution | None, problem: Problem) -> tuple[float, int]:
    """The score less BIC's price for each row, and the number of clusters that are apart."""
    if solution is None:
        return -inf, 0
    fit, n_rows = solution.fit, problem.n_rows
    n_parameters = (len(fit.memberships) - 1) * fit.mixture.n_parameters
    price = n_parameters * log(n_rows) / 2 / n_rows
    return fit.score - price, _count_apart(fit, problem)


def _count_apart(fit: MixtureFit, problem: Problem) -> int:
    """The number of clusters, if those that touch are taken as one.

    Only numbers count, as any two levels of a category are apart. Under equal variances, a row's
    lead in density for one cluster over another is its place on the line between them.
    """
    k, labels, densities = len(fit.evidence), fit.labels, np.zeros_like(fit.evidence)
    for part, cells in zip(fit.mixture.parts, problem.cells, strict=True):
        if isinstance(part, Numbers):
            densities += part.gaussian(fit.mixture.shares @ part.variances).log_density(cells)[0]
    leads = (densities[labels, np.arange(len(labels))] - densities).T
    # Entry (a, b) of each is about the rows of a: by how much they prefer it to b.
    means, _ = means_and_shares(leads, labels, k)
    variances, _ = means_and_shares(np.square(leads - means[labels]), labels, k)
    touch = means + means.T <= APART * np.sqrt((variances + variances.T) / 2)
    return int(connected_components(touch, directed=False)[0])


def _finite(scores: dict[int, float]) -> dict[int, float]:
    """The scores, with those of counts that no harmony could fill level with the worst."""
    worst = min((score for score in scores.values() if score > -inf), default=0.0)
    return {k: max(score, worst) for k, score in scores.items()}


Settings = IHSKSettings  # TEMP


def search(method: Any, memory: Any, *others: Any) -> Floats:  # TEMP
    if not hasattr(memory, "best_fitness"):
        type(memory).best_fitness = type(memory).record
    return harmony_search(method, memory, *others)
