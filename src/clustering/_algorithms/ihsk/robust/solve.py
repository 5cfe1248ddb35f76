"""The search of one sample, for any number of clusters."""

from dataclasses import replace
from functools import cached_property
from math import ceil
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from clustering._algorithms.ihsk.harmony import Settings, search
from clustering._algorithms.ihsk.robust import em
from clustering._algorithms.ihsk.robust.islands import count_islands, separations
from clustering._algorithms.ihsk.robust.method import Robust
from clustering._algorithms.ihsk.robust.prepare import Sample
from clustering._algorithms.ihsk.robust.table import SearchTable
from clustering._algorithms.ihsk.screening.screen import Screen
from clustering._core.sampling import new_seed
from clustering._core.types import Floats, Ints, Tick

# The search sees this many rows, or a multiple that has this many for each cluster.
SEARCH_ROWS, ROWS_PER_CLUSTER = 1_000, 20
# A quick search has at most this many memories, of this many harmonies.
QUICK_SEARCHES, QUICK_MEMORY = 3, 12

# Correlations within clusters count this much less than was measured. With none taken off, a
# covariance explains away the very differences that most real clusters consist of.
SHRINKAGE = 0.25
# That hides thin clusters, which lie side by side along a cloud. A second search looks for up to
# this many, with hardly any shrinkage.
MAX_THIN, THIN_SHRINKAGE = 4, 0.01
# It takes this many columns of the cloud at most, and at most one for so many rows. They must have
# a direction whose variance is under the last of these.
THIN_COLUMNS, ROWS_PER_THIN_COLUMN, THIN_VARIANCE = 12, 25, 0.25
# Its clusters are taken only if they are beyond doubt: this many standard deviations apart, and
# each with this much of an equal share.
THIN_APART, THIN_SHARE = 5.0, 0.3


class Solution(NamedTuple):
    """The fittest harmony, once converged."""

    # (search rows, k)
    memberships: Floats
    # Its selected columns, by their places in the sample.
    columns: Ints
    fitness: float
    history: Floats
    # Over one cluster, by BIC, for each row.
    gain: float
    # (k, k): how many standard deviations lie between each two clusters.
    separations: Floats

    @property
    def n_islands(self) -> int:
        """The number of sets of clusters that are apart from all others; k if every one is."""
        return count_islands(self.separations, self.memberships.argmax(axis=1))


def quick(settings: Settings, k: int) -> Settings:
    """The settings of a smaller search, which improvises fewer times than it has clusters."""
    return replace(
        settings,
        n_searches=min(settings.n_searches, QUICK_SEARCHES),
        memory_size=min(settings.memory_size, QUICK_MEMORY),
        n_improvisations=min(settings.n_improvisations, k - 1),
    )


class Solver:
    """Each number of clusters has its own random stream, so it is solved alike in any company."""

    def __init__(self, sample: Sample, screened: Screen, rng: Generator, tick: Tick) -> None:
        self._sample, self._screened, self._tick = sample, screened, tick
        self._seed = new_seed(rng)
        self._tables: dict[int, SearchTable] = {}
        self.n_rows = sample.n_rows

    def solve(self, k: int, settings: Settings) -> Solution | None:
        """The best k clusters; None if no harmony can fill so many."""
        if not 1 < k <= self.n_rows or not len(self._screened.columns):
            return None
        solution = self._search(self._table(k), k, settings)
        if k <= MAX_THIN and not (solution and solution.n_islands == k) and self._thin_table:
            thin = self._search(self._thin_table, k, replace(quick(settings, k), selectivity=0))
            if thin and _is_beyond_doubt(thin):
                return thin
        return solution

    def _search(self, table: SearchTable, k: int, settings: Settings) -> Solution | None:
        """Search, converge each search's best, and take the fittest."""
        method, rng = Robust(table, k, settings), np.random.default_rng([self._seed, k])
        finalists, history = search(method, settings, rng, self._tick)
        finalists = method.converge(finalists)
        best = finalists.pick(finalists.fitness.argmax(axis=0, keepdims=True))
        if not np.isfinite(best.fitness[0]):
            return None
        memberships, _ = em.expect(table, best, em.covariances(table, best))
        return Solution(
            memberships=memberships[0].T.astype(float),
            columns=table.columns[table.per_column(best.masks[0])],
            fitness=float(best.fitness[0]),
            history=history,
            gain=method.bic_gain(best),
            separations=separations(table, best, memberships[0].argmax(axis=0)),
        )

    def _table(self, k: int) -> SearchTable:
        n_rows = SEARCH_ROWS * ceil(ROWS_PER_CLUSTER * k / SEARCH_ROWS)
        if n_rows not in self._tables:
            sample, rng = self._sample.first_rows(n_rows), np.random.default_rng(self._seed)
            self._tables[n_rows] = SearchTable(sample, self._screened, SHRINKAGE, rng)
        return self._tables[n_rows]

    @cached_property
    def _thin_table(self) -> SearchTable | None:
        """The leading numbers of the strongest set of dependent columns, if they are thin."""
        sample = self._sample.first_rows(SEARCH_ROWS)
        sets = [*self._screened.groups, *self._screened.clouds]
        numbers = sets[0][sets[0] < sample.scaling.n_numbers] if sets else np.arange(0)
        numbers = numbers[: min(THIN_COLUMNS, sample.n_rows // ROWS_PER_THIN_COLUMN)]
        if len(numbers) < 2:
            return None
        alike = np.zeros((len(numbers), len(numbers)))
        cloud = self._screened._replace(columns=numbers, dependence=alike, groups=[])
        table = SearchTable(sample, cloud, THIN_SHRINKAGE, np.random.default_rng(self._seed))
        return table if np.linalg.eigvalsh(table.covariance)[0] < THIN_VARIANCE else None


def _is_beyond_doubt(thin: Solution) -> bool:
    shares = thin.memberships.mean(axis=0)
    pairs = np.triu_indices(len(shares), 1)
    are_apart = thin.separations[pairs].min() >= THIN_APART
    return bool(are_apart and shares.min() >= THIN_SHARE / len(shares))
