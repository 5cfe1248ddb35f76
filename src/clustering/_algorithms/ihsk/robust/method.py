"""The robust method's harmonies: mixtures, whose fitness is the mixture's score.

A draft is a label for each row. Where the paper evaluates one with a cycle of k-means, this runs a
few steps of EM.
"""

from dataclasses import replace
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.optimize import linear_sum_assignment

from clustering._algorithms.ihsk.harmony import Settings, search
from clustering._algorithms.kmeans.arrays import lloyd_steps, seed_rows
from clustering._algorithms.mixture.em import Fit, Problem, as_memberships, em, fit_to
from clustering._core.distances import squared_norms
from clustering._core.sums import sums_by_label
from clustering._core.types import Floats, Ints, Tick
from clustering._core.views import principal_axes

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
    def of(cls, problem: Problem) -> "SearchTable":
        points = problem.whole.points(problem.cells, LEVEL_SCALE)
        axes = principal_axes(points, problem.weights, points.shape[1])
        return cls(replace(problem, evenness=EVENNESS), points, points @ axes)


class Solution(NamedTuple):
    """The fittest harmony once converged, and the best fitness after each round."""

    fit: Fit
    history: Floats


def solve(
    table: SearchTable, k: int, settings: Settings, rng: Generator, tick: Tick
) -> Solution | None:
    """Search, converge the best harmonies, and take the fittest. None if none fills k clusters."""
    method = Robust(table, k, settings)
    memory = method.first_memory(rng)
    history = search(method, memory, settings.n_improvisations, rng, tick)
    finalists = memory.harmonies[: settings.n_searches]
    best = max((em(table.problem, fit, FINAL_STEPS, TOLERANCE) for fit in finalists), key=fitness)
    return Solution(best, history) if best.fills_all else None


def fitness(harmony: Fit) -> float:
    """The score, which is a gain over one cluster; or −∞ if a cluster is empty."""
    return harmony.score if harmony.fills_all else -np.inf


class Memory:
    """Different harmonies, the fittest first."""

    def __init__(self, size: int) -> None:
        self._size = size
        self.harmonies: list[Fit] = []

    @property
    def record(self) -> float:
        return fitness(self.harmonies[0])

    def replace_worst(self, new: Fit | None) -> None:
        if new is not None:
            self.harmonies = sorted([*self.harmonies, new], key=fitness, reverse=True)[: self._size]


class Robust:
    """The robust steps, for k clusters."""

    def __init__(self, table: SearchTable, k: int, settings: Settings) -> None:
        self._table, self._k, self._settings = table, k, settings
        self._tried: set[bytes] = set()
        self.patience = PATIENCE + k

    def first_memory(self, rng: Generator) -> Memory:
        """Drafts by k-means, on from k − 1 to 2k principal axes, or on all.

        Some have the axes whitened, which shows clusters that lie side by side along a cloud.
        """
        problem, _, principal = self._table
        memory, k = Memory(self._settings.memory_size), self._k
        for axes in islice(cycle(FIRST_AXES), self._settings.memory_size):
            points = principal if axes == "all" else principal[:, : rng.integers(k - 1, 2 * k + 1)]
            points = points / points.std(axis=0) if axes == "whitened" else points
            seeds = seed_rows(points, problem.weights, k, rng, n_trials=None)
            _, labels = lloyd_steps(points, problem.weights, points[seeds], LLOYD_STEPS)
            memory.replace_worst(self.evaluate(labels))
        return memory

    def improvise(self, memory: Memory, rng: Generator) -> Ints:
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

    def evaluate(self, labels: Ints) -> Fit | None:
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
