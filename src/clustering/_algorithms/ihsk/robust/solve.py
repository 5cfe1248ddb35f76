"""The search of one sample, for any number of clusters."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from clustering._algorithms.ihsk.harmony import Harmonies, Settings, search
from clustering._algorithms.ihsk.robust import em
from clustering._algorithms.ihsk.robust.method import Robust
from clustering._algorithms.ihsk.robust.prepare import Sample
from clustering._algorithms.ihsk.robust.table import SearchTable
from clustering._algorithms.ihsk.screening.screen import Screen
from clustering._core.sampling import new_seed
from clustering._core.types import Floats, Tick

# The search sees this many rows, or a multiple that has this many for each cluster.
SEARCH_ROWS, ROWS_PER_CLUSTER = 1_000, 20


class Solution(NamedTuple):
    """The fittest harmony, once converged."""

    table: SearchTable
    # A batch of one.
    harmony: Harmonies
    # (search rows, k)
    memberships: Floats
    history: Floats
    # Over one cluster, by BIC, for each row.
    gain: float


class Solver:
    """Each number of clusters has its own random stream, so it is solved alike in any company."""

    def __init__(self, sample: Sample, screened: Screen, rng: Generator, tick: Tick) -> None:
        self._sample, self._screened, self._tick = sample, screened, tick
        self.n_rows = sample.n_rows
        self._seed = new_seed(rng)
        self._tables: dict[int, SearchTable] = {}

    def solve(self, k: int, settings: Settings) -> Solution | None:
        """Search, converge each search's best, and take the fittest. None if none is valid."""
        if not 1 < k <= self.n_rows or not len(self._screened.columns):
            return None
        table, rng = self._table(k), np.random.default_rng([self._seed, k])
        method = Robust(table, k, settings)
        finalists, history = search(method, settings, rng, self._tick)
        finalists = method.converge(finalists)
        best = finalists.pick(finalists.fitness.argmax(axis=0, keepdims=True))
        if not np.isfinite(best.fitness[0]):
            return None
        memberships, _ = em.expect(table, best, em.covariances(table, best))
        return Solution(table, best, memberships[0].T.astype(float), history, method.bic_gain(best))

    def _table(self, k: int) -> SearchTable:
        n_rows = SEARCH_ROWS * -(-ROWS_PER_CLUSTER * k // SEARCH_ROWS)
        if n_rows not in self._tables:
            rng = np.random.default_rng(self._seed)
            self._tables[n_rows] = SearchTable(self._sample.first_rows(n_rows), self._screened, rng)
        return self._tables[n_rows]
