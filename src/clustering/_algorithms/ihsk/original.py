"""The method as published: random masks, and a fitness that must find the columns alone."""

import numpy as np
from numpy.random import Generator

from clustering._algorithms.ihsk.criteria import penalty, relevance, trace_criterion, with_ridge
from clustering._algorithms.ihsk.cycle import cycle
from clustering._algorithms.ihsk.harmony import Harmonies, Settings
from clustering._core.types import Bools, Floats


class Original:
    """The paper's steps, on points whose columns are centered and have a range of 1."""

    def __init__(self, points: Floats, k: int, settings: Settings) -> None:
        self._points, self._k, self._settings = points, k, settings
        self._with_squares = np.hstack([points, points**2])
        self._scatter = with_ridge(points.T @ points)
        self._variances = points.var(axis=0, ddof=1)
        self.weights: Floats = np.ones(points.shape[1])
        self.patience = settings.n_improvisations

    def first_harmonies(self, count: int, rng: Generator) -> Harmonies:
        """Random rows as centers (Forgy), and from 1 to d random columns."""
        n, d = self._points.shape
        rows = [rng.choice(n, self._k, replace=False) for _ in range(count)]
        ranks = rng.permuted(np.tile(np.arange(d), (count, 1)), axis=1)
        return self.evaluate(self._points[rows], ranks <= rng.integers(d, size=(count, 1)))

    def improvise(self, memory: Harmonies, rng: Generator) -> tuple[Floats, Bools]:
        """Recall each coordinate and each bit of the mask, or draw it afresh."""
        settings, (n_searches, size, k, d) = self._settings, memory.centers.shape
        search, slot, column = np.ogrid[:n_searches, :k, :d]
        shape = n_searches, k, d
        recalled = memory.centers[search, rng.integers(size, size=shape), slot, column]
        is_adjusted = rng.random(shape) < settings.pitch_rate
        recalled += is_adjusted * rng.uniform(-settings.pitch_step, settings.pitch_step, shape)
        fresh = self._points[rng.integers(len(self._points), size=shape), column]
        centers = np.where(rng.random(shape) < settings.memory_rate, recalled, fresh)

        bits = memory.masks[search[:, 0], rng.integers(size, size=(n_searches, d)), column[0]]
        coins = rng.random(bits.shape) < 0.5
        masks = np.where(rng.random(bits.shape) < settings.memory_rate, bits, coins)
        masks[search.ravel(), rng.integers(d, size=n_searches)] |= ~masks.any(axis=1)
        return centers, masks

    def evaluate(self, centers: Floats, masks: Bools) -> Harmonies:
        """The fitness is trace(Sw⁻¹·Sb) on the selected columns, times their penalty."""
        selectivity, d = self._settings.selectivity, masks.shape[1]
        masks = masks | (selectivity == 0)
        moments, sizes = cycle(self._with_squares, centers, masks * self.weights)
        means, squares, counts = moments[..., :d], moments[..., d:], sizes[..., None]
        within = (squares - means**2) * counts / np.maximum(counts - 1, 1)
        traces = [
            trace_criterion(self._scatter[mask][:, mask], own[:, mask], size)
            for own, mask, size in zip(means, masks, sizes, strict=True)
        ]
        fitness = traces * penalty(relevance(within, self._variances), masks, selectivity)
        is_valid = sizes.min(axis=1) >= 2  # A smaller cluster has no variance to measure.
        centers = np.where(counts > 0, means, centers)
        return Harmonies(centers, masks, np.where(is_valid, fitness, -np.inf))
