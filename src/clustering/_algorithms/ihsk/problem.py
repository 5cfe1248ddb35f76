"""A sample of rows, prepared once and then solved for any number of clusters."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from clustering._algorithms.ihsk.harmony import Harmonies, Settings, converge, search
from clustering._algorithms.ihsk.original import Original
from clustering._algorithms.ihsk.robust import Robust, between_share, chance_share
from clustering._algorithms.ihsk.scaling import Standardized, canonical, step_sizes
from clustering._algorithms.ihsk.screening.screen import screen
from clustering._algorithms.kmeans.lloyd import Assignment, Space, lloyd
from clustering._algorithms.kmeans.start import overseed_then_merge
from clustering._core.blocks import ArrayBlocks
from clustering._core.dense_rows import DenseRows
from clustering._core.distances import nearest_in_batch
from clustering._core.duplicates import group_duplicates
from clustering._core.statistics import calinski_harabasz, means_and_shares
from clustering._core.types import Floats, Ints, Tick

# The robust search sees this many rows, or this many for each cluster if that is more.
SEARCH_ROWS, ROWS_PER_CLUSTER = 1_000, 40


@dataclass(frozen=True)
class Solution:
    """The selected columns, the min-max centers in them, and the sample's labels."""

    columns: Ints
    centers: Floats
    labels: Ints
    fitness: float
    history: Floats


class Problem:
    """Min-max points in random order."""

    def __init__(self, points: Floats, settings: Settings, robust: bool, rng: Generator) -> None:
        self._points, self._settings, self._is_robust = points, settings, robust
        self._canonical = canonical(points)
        self._steps = step_sizes(self._canonical)
        self._n_distinct = len(group_duplicates(self._canonical + 0.0)[0])  # −0 + 0 is 0.
        self._screen = screen(self._canonical, np.zeros(points.shape[1], int))

    def solve(self, k: int, rng: Generator, tick: Tick) -> Solution:
        """Search, and run k-means on the fittest harmony's columns."""
        columns, labels = np.arange(self._points.shape[1]), None
        fitness = 0.0
        history: Floats = np.zeros(1)
        if 1 < k <= self._n_distinct:
            method = self._search_robust if self._is_robust else self._search_original
            ends, all_labels, history = method(k, rng, tick)
            best = ends.fitness.argmax()
            if np.isfinite(ends.fitness[best]):
                columns, labels = columns[ends.masks[best]], all_labels[best]
                fitness = float(ends.fitness[best])
        centers, labels = self._settle(columns, labels, k, rng)
        return Solution(columns, centers, labels, fitness, np.maximum(history, 0))

    def _search_original(
        self, k: int, rng: Generator, tick: Tick
    ) -> tuple[Harmonies, Ints, Floats]:
        points = self._canonical - self._canonical.mean(axis=0)
        method = Original(points, k, self._settings)
        best, history = search(method, self._settings, rng, tick)
        ends = converge(method, best.centers, best.masks, self._settings.max_iter)
        return ends, nearest_in_batch(points, ends.centers, ends.masks * method.weights), history

    def _search_robust(self, k: int, rng: Generator, tick: Tick) -> tuple[Harmonies, Ints, Floats]:
        """Search the screened columns, then converge among all columns."""
        settings, (columns, dependence, *_) = self._settings, self._screen
        rows = self._canonical[: max(SEARCH_ROWS, ROWS_PER_CLUSTER * k)]
        table, (n, d) = Standardized.of(rows, self._steps), rows.shape
        chance = chance_share(n, k, d)
        narrow = Robust(table.only(columns), dependence, chance, k, settings)
        best, history = search(narrow, settings, rng, tick)
        centers, masks = np.zeros((len(best.masks), k, d)), np.zeros((len(best.masks), d), bool)
        centers[..., columns], masks[:, columns] = best.centers, best.masks
        wide = Robust(table, dependence, chance, k, settings)
        ends = converge(wide, centers, masks, settings.max_iter)
        labels = nearest_in_batch(table.points, ends.centers, ends.masks * wide.weights)
        return ends, labels, history

    def _settle(
        self, columns: Ints, labels: Ints | None, k: int, rng: Generator
    ) -> tuple[Floats, Ints]:
        """k-means on the whole sample, from the labels of its first rows if there are any.

        The robust method also tries the default start of k-means, which places many centers
        better than a harmony does.
        """
        points = self._points.take(columns, axis=1)
        rows, space = ArrayBlocks.of(points), Space(np.zeros(1))
        starts = [] if labels is None else [means_and_shares(points[: len(labels)], labels, k)[0]]
        if self._is_robust or not starts:
            starts.append(overseed_then_merge(rows, space, k, rng))
        runs = (lloyd(rows, space, start, self._settings.max_iter).assignment for start in starts)
        best = min(runs, key=Assignment.inertia)
        return best.centers, np.concatenate(best.labels)

    def has_structure(self, solution: Solution, rng: Generator) -> bool:
        """Whether the table is more than independent columns or one Gaussian."""
        are_repeated_rows = self._n_distinct <= min(len(solution.centers), len(self._points) / 2)
        return self._screen.has_structure or are_repeated_rows

    def compare(self, solutions: dict[int, Solution]) -> dict[int, float]:
        """Each solution's Calinski-Harabasz score, on the columns that half of them select."""
        votes = np.bincount(np.concatenate([found.columns for found in solutions.values()]))
        agreed = np.flatnonzero(votes >= min(len(solutions) / 2, votes.max()))
        points = self._points.take(agreed, axis=1)
        total, scores = len(points) * float(points.var(axis=0).sum()), {}
        for k, found in solutions.items():
            means, _ = means_and_shares(points, found.labels, k)
            errors = DenseRows(points).errors(means, found.labels)
            scores[k] = calinski_harabasz(total, float(errors.sum()), (len(points), len(agreed)), k)
        return scores

    def importances(self, solution: Solution) -> Floats:
        """Each column's share of all relevance beyond chance; even, if none is beyond."""
        (n, d), k = self._points.shape, len(solution.centers)
        excess = np.zeros(d)
        if k > 1:
            table = Standardized.of(self._canonical, self._steps)
            relevances = between_share(*means_and_shares(table.points, solution.labels, k))
            excess = np.maximum(relevances - chance_share(n, k, d), 0)
        if not excess.any():
            excess[solution.columns] = 1
        return excess / excess.sum()
