"""The robust method: the paper's plan, repaired for tables with many irrelevant columns.

Masks are not left to chance. They begin as groups of dependent columns, and after every cycle
they are chosen afresh from how well each column tells the clusters apart.
"""

import numpy as np
from numpy.random import Generator
from scipy import stats

from clustering._algorithms.ihsk.cycle import batches, cycle
from clustering._algorithms.ihsk.first import screened_masks, spread_centers
from clustering._algorithms.ihsk.harmony import Harmonies, Settings
from clustering._algorithms.ihsk.scaling import Standardized
from clustering._core.types import Bools, Floats

# A first harmony runs this many cycles under its own mask, and as many more that reselect.
WARM_UP_CYCLES = 2
RESELECTING_CYCLES = 3


class Robust:
    """The robust steps. `dependence` is between the table's columns; `chance` is `chance_share`."""

    patience = 50

    def __init__(
        self, table: Standardized, dependence: Floats, chance: float, k: int, settings: Settings
    ) -> None:
        self._table, self._dependence, self._chance = table, dependence, chance
        self._k, self._settings = k, settings
        self.weights = table.weights

    def first_harmonies(self, count: int, rng: Generator) -> Harmonies:
        """Promising masks, with k-means++ centers that have had a few cycles to settle."""
        masks = screened_masks(self._table.points, self._dependence, count, rng)
        masks |= self._settings.selectivity == 0
        centers = spread_centers(self._table.points, self._k, masks * self.weights, rng)
        for step in range(WARM_UP_CYCLES + RESELECTING_CYCLES):
            centers, shares = self._cycle(centers, masks)
            if step >= WARM_UP_CYCLES:
                masks = self._reselect(between_share(centers, shares))
        return self.evaluate(centers, masks)

    def improvise(self, memory: Harmonies, rng: Generator) -> tuple[Floats, Bools]:
        """Recall each column whole; then perhaps move a center to a row, or drop a column."""
        points, (n_searches, size, k, d) = self._table.points, memory.centers.shape
        search, column = np.ogrid[:n_searches, :d]
        source = rng.integers(size, size=(n_searches, d))
        centers = memory.centers[search, source, :, column].swapaxes(1, 2).copy()
        is_fresh = rng.random((n_searches, k)) >= self._settings.memory_rate
        centers[is_fresh] = points[rng.integers(len(points), size=is_fresh.sum())]

        masks = memory.masks[search, source, column]
        picked = (masks + rng.random(masks.shape)).argmax(axis=1)  # Selected, if any is.
        is_dropped = rng.random(n_searches) < self._settings.pitch_rate
        masks[search.ravel(), picked] = ~is_dropped | (masks.sum(axis=1) < 2)
        return centers, masks | (self._settings.selectivity == 0)

    def evaluate(self, centers: Floats, masks: Bools) -> Harmonies:
        """The fitness is `damped_trace` on the reselected columns, less for having many."""
        centers, shares = self._cycle(centers, masks)
        relevances = between_share(centers, shares)
        masks = self._reselect(relevances)
        credit = masks * (1 - self._chance / np.maximum(relevances, self._chance))
        axes = np.sqrt(shares[..., None] * credit[:, None]) * centers
        parts = batches(len(axes), self._k * len(self._table.points))
        traces = np.concatenate([damped_trace(self._table, axes[part]) for part in parts])
        fitness = traces * masks.sum(axis=1) ** (-self._settings.selectivity / 2)
        return Harmonies(centers, masks, np.where(shares.all(axis=1), fitness, -np.inf))

    def _cycle(self, centers: Floats, masks: Bools) -> tuple[Floats, Floats]:
        means, sizes = cycle(self._table.points, centers, masks * self.weights)
        return np.where(sizes[..., None] > 0, means, centers), sizes / len(self._table.points)

    def _reselect(self, relevances: Floats) -> Bools:
        return select(relevances - self._chance, self._settings.selectivity)


def between_share(centers: Floats, shares: Floats) -> Floats:
    """Relevance: the share of each standardized column's variance that lies between clusters."""
    return np.einsum("...k,...kd,...kd->...d", shares, centers, centers)


def chance_share(n: int, k: int, d: int) -> float:
    """The relevance that the best of d irrelevant columns passes only one time in twenty."""
    return float(stats.beta.isf(0.05 / d, (k - 1) / 2, max(n - k, 1) / 2))


def select(excess: Floats, selectivity: float) -> Bools:
    """Masks of the columns whose relevance beyond chance holds up beside that of the better ones.

    From the best down, a column is kept while it has `selectivity` times the mean so far.
    """
    if selectivity == 0:
        return np.ones(excess.shape, bool)
    falling = -np.sort(-excess, axis=1)
    mean_so_far = falling.cumsum(axis=1) / np.arange(1, excess.shape[1] + 1)
    holds_up = (falling > 0) & (falling >= selectivity * mean_so_far)
    last = np.logical_and.accumulate(holds_up, axis=1)[:, 1:].sum(axis=1, keepdims=True)
    return excess >= np.take_along_axis(falling, last, axis=1)


def damped_trace(table: Standardized, axes: Floats) -> Floats:
    """The trace criterion along k axes for each harmony, which needs no d × d inverse.

    The axes, (batch, k, d), are the centers times the roots of their shares, shrunk in columns
    that are barely relevant. A share of 2/k of the overall variance is added within the clusters,
    which limits what one tight column can score.
    """
    batch, k, _ = axes.shape
    used = np.flatnonzero(axes.any(axis=(0, 1)))
    axes, points = axes[..., used], table.points.take(used, axis=1)
    across = axes.swapaxes(1, 2)
    scores = (axes.reshape(batch * k, len(used)) @ points.T).reshape(batch, k, len(points))
    total = scores @ scores.swapaxes(1, 2) / len(points) + (axes * table.floor[used]) @ across
    gram = axes @ across
    between = gram @ gram
    within = total - between + 2 / k * gram + 1e-4 * np.eye(k)
    return np.trace(np.linalg.solve(within, between), axis1=1, axis2=2)
