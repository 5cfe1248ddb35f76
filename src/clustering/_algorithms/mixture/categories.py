"""The categories' part of a mixture: in each cluster, a probability for every level."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from clustering._algorithms.mixture.scaling import is_in_heap
from clustering._core.model import Record
from clustering._core.types import Bools, Floats, Ints
from clustering._stats import relevance

# Each level gets this many more rows, spread over the clusters by their sizes. So a level of few
# rows says little, and a row cannot hold itself in its cluster by a level of its own.
PRIOR_ROWS = 1
# As points, a column has its first levels only, which are the most common.
POINT_LEVELS = 24


@dataclass(frozen=True, eq=False)
class Categories(Record, tag="mixture.categories"):
    """A `Part`. The levels of all its columns stand side by side."""

    columns: Ints
    n_levels: Ints
    # For a number that is heaped at one end, that end: its levels are "in the heap" and "not".
    heaps: Floats
    weight: float
    # (k, levels)
    log_chances: Floats

    @classmethod
    def unfitted(cls, columns: Ints, n_levels: Ints, heaps: Floats, weight: float) -> "Categories":
        """One cluster, in which all levels are as likely."""
        return cls(columns, n_levels, heaps, weight, -np.log(n_levels.repeat(n_levels))[None])

    @property
    def n_parameters(self) -> int:
        return int((self.n_levels - 1).sum())

    def unfitted_in(self, is_kept: Bools, columns: Ints) -> "Categories":
        return Categories.unfitted(
            columns, self.n_levels[is_kept], self.heaps[is_kept], self.weight
        )

    def of_clusters(self, clusters: Ints) -> "Categories":
        return replace(self, log_chances=self.log_chances[clusters])

    def read(self, positions: Floats) -> sparse.csr_array:
        """(n, levels), with a 1 for each level that a row has. One that is unknown is a gap."""
        positions = positions[:, self.columns]
        is_heaped = ~np.isnan(self.heaps + positions)
        codes = np.where(is_heaped, ~is_in_heap(positions, self.heaps), np.rint(positions))
        is_known = (codes >= 0) & (codes < self.n_levels)
        levels = (self._first_levels + codes)[is_known].astype(np.intp)
        row_starts = np.append(0, is_known.sum(axis=1).cumsum())
        shape = len(codes), self.n_levels.sum()
        return sparse.csr_array((np.ones(len(levels)), levels, row_starts), shape)

    def log_density(self, cells: sparse.csr_array) -> tuple[Floats, Floats]:
        return (cells @ self.log_chances.T).T, np.ones(1)

    def fitted(self, cells: sparse.csr_array, weights: Floats, pulls: Floats) -> "Categories":
        sizes = weights.sum(axis=1, keepdims=True) + 1
        counts = weights @ cells + PRIOR_ROWS * sizes / sizes.sum()
        return replace(self, log_chances=np.log(counts / self._sums_over_columns(counts)))

    def points(self, cells: sparse.csr_array) -> Floats:
        """Indicators less the first cluster's chances. Two levels are √2 apart."""
        column_of = np.arange(len(self.columns)).repeat(self.n_levels)
        is_shown = np.arange(len(column_of)) - self._first_levels[column_of] < POINT_LEVELS
        rows, levels = cells.nonzero()
        is_known = np.zeros((cells.shape[0], len(self.columns)))
        is_known[rows, column_of[levels]] = 1
        expected = is_known[:, column_of[is_shown]] * np.exp(self.log_chances[0, is_shown])
        return cells[:, is_shown].toarray() - expected

    def relevance(self, cells: sparse.csr_array, weights: Floats, n_columns: int) -> Floats:
        counts = weights @ cells
        shares = relevance.of_categories(counts, self.n_levels)
        n_known = np.add.reduceat(counts.sum(axis=0), self._first_levels)
        freedom = (len(weights) - 1) * (self.n_levels - 1)
        return relevance.beyond_chance(shares, freedom, n_known, n_columns)

    def deviance(self, positions: Floats, labels: Ints) -> Floats:
        """Twice the log of how much likelier the likeliest level is than the row's."""
        likeliest = np.maximum.reduceat(self.log_chances, self._first_levels, axis=1)
        deviances = 2 * (likeliest.repeat(self.n_levels, axis=1) - self.log_chances)
        chances = np.exp(self.log_chances)
        means = self._sums_over_columns(chances * deviances)
        variances = self._sums_over_columns(chances * (deviances - means) ** 2)
        cells, own = self.read(positions), (np.arange(len(labels)), labels)
        return np.array([(cells @ table.T)[own] for table in (deviances, means, variances)])

    @property
    def _first_levels(self) -> Ints:
        """Where the levels of each column begin."""
        return self.n_levels.cumsum() - self.n_levels

    def _sums_over_columns(self, per_level: Floats) -> Floats:
        """For each level, the sum over all the levels of its column."""
        sums = np.add.reduceat(per_level, self._first_levels, axis=1)
        return sums.repeat(self.n_levels, axis=1)
