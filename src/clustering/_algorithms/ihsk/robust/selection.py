"""Which columns tell the clusters apart. Numbers and categories are measured in one currency."""

import numpy as np
from scipy.special import chdtri

from clustering._core.types import Bools, Floats, Ints

# The chance that any irrelevant column of a table passes for relevant.
LEVEL = 0.05


class Levels:
    """The levels of all categories side by side, and each one's share in the whole table."""

    def __init__(self, n_levels: Ints, counts: Floats) -> None:
        self._n_levels, self._first = n_levels, n_levels.cumsum() - n_levels
        # Half a row for each level, as a level of the table may be missing from the sample.
        self.shares = (counts + 0.5) / self.spread(self.per_column(counts + 0.5))

    def per_column(self, per_level: Floats) -> Floats:
        """Sums over each category's levels, along the last axis."""
        return np.add.reduceat(per_level, self._first, axis=-1)

    def spread(self, per_column: Floats) -> Floats:
        """Each category's value repeated for its levels, along the last axis."""
        return np.repeat(per_column, self._n_levels, axis=-1)

    def lifts(self, counts: Floats) -> Floats:
        """The log of each level's share in a cluster over its share in the table.

        counts is (..., k, levels). One row like the whole table is added to each cluster.
        """
        shares = self.shares.astype(counts.dtype)
        return np.log((counts / shares + 1) / self.spread(self.per_column(counts) + 1))

    def relevance(self, counts: Floats) -> Floats:
        """For each category, the relevance of a number that says as much about the cluster.

        A Gaussian number of relevance r has a mutual information of −log(1 − r) / 2.
        """
        known = self.per_column(counts.sum(axis=-2))
        information = self.per_column((counts * self.lifts(counts)).sum(axis=-2))
        return -np.expm1(-2 * information / np.maximum(known, 1))


def freedom_of(n_levels: Ints) -> Ints:
    """The free parameters that each column has in a cluster: a mean, or all shares but one."""
    return np.maximum(n_levels - 1, 1)


def chance_gain(freedom: Ints, n_columns: int) -> Floats:
    """The gain in log-likelihood that the best of so many irrelevant columns rarely passes."""
    distinct, place = np.unique(freedom, return_inverse=True)
    return chdtri(distinct, LEVEL / max(n_columns, 1))[place] / 2


def beyond_chance(relevances: Floats, chance: Floats, known: Ints, n: int) -> Floats:
    """Relevance less what `chance_gain` amounts to. A column known in half the rows counts half."""
    by_chance = -np.expm1(-2 * chance / np.maximum(known, 1))
    return (relevances - by_chance) * np.maximum(known, 1) / n


def select(excess: Floats, selectivity: float) -> Bools:
    """The columns whose relevance beyond chance holds up beside that of the better ones.

    From the best down, a column is kept while it has `selectivity` times the mean so far. The
    best is always kept. excess is (..., d).
    """
    if selectivity == 0:
        return np.ones(excess.shape, bool)
    falling = -np.sort(-excess, axis=-1)
    mean_so_far = falling.cumsum(axis=-1) / np.arange(1, excess.shape[-1] + 1)
    holds_up = (falling > 0) & (falling >= selectivity * mean_so_far)
    kept_so_far = np.logical_and.accumulate(holds_up, axis=-1)
    last = kept_so_far[..., 1:].sum(axis=-1, keepdims=True)
    return excess >= np.take_along_axis(falling, last, axis=-1)
