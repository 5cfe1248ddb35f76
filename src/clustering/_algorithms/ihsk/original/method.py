"""The paper's harmonies: random masks, and a fitness that must find the columns alone."""

import numpy as np
from numpy.random import Generator

from clustering._algorithms.ihsk.harmony import Settings
from clustering._algorithms.ihsk.original.criteria import (
    penalty,
    relevance,
    trace_criterion,
    with_ridge,
)
from clustering._algorithms.ihsk.original.cycle import cycle
from clustering._algorithms.ihsk.original.memories import Harmonies, Memories
from clustering._core.types import Bools, Floats


class Original:
    """The paper's steps, on points whose columns are centered and have a range of 1.

    A draft is the centers and the masks of some harmonies.
    """

    def __init__(self, points: Floats, k: int, settings: Settings) -> None:
        self._points, self._k, self._settings = points, k, settings
        self._with_squares = np.hstack([points, points**2])
        self._scatter = with_ridge(points.T @ points)
        self._variances = points.var(axis=0, ddof=1)
        self.patience = settings.n_improvisations

    def first_memories(self, rng: Generator) -> Memories:
        """Random rows as centers (Forgy), and from 1 to d random columns."""
        (n, d), n_searches = self._points.shape, self._settings.n_searches
        count = n_searches * self._settings.memory_size
        rows = [rng.choice(n, self._k, replace=False) for _ in range(count)]
        ranks = rng.permuted(np.tile(np.arange(d), (count, 1)), axis=1)
        last_rank = rng.integers(d, size=(count, 1))
        return Memories(self.evaluate((self._points[rows], ranks <= last_rank)), n_searches)

    def improvise(self, memories: Memories, rng: Generator) -> tuple[Floats, Bools]:
        """Recall each coordinate and each bit of the mask, or draw it afresh."""
        centers, masks, _ = memories.harmonies
        return self._new_centers(centers, rng), self._new_masks(masks, rng)

    def _new_centers(self, remembered: Floats, rng: Generator) -> Floats:
        settings = self._settings
        n_searches, size, k, d = remembered.shape
        shape = n_searches, k, d
        search, cluster, column = np.ogrid[:n_searches, :k, :d]

        harmony = rng.integers(size, size=shape)
        recalled = remembered[search, harmony, cluster, column]
        is_adjusted = rng.random(shape) < settings.pitch_rate
        adjustment = rng.uniform(-settings.pitch_step, settings.pitch_step, shape)
        recalled += is_adjusted * adjustment

        row = rng.integers(len(self._points), size=shape)
        fresh = self._points[row, column]
        is_recalled = rng.random(shape) < settings.memory_rate
        return np.where(is_recalled, recalled, fresh)

    def _new_masks(self, remembered: Bools, rng: Generator) -> Bools:
        n_searches, size, d = remembered.shape
        shape = n_searches, d
        search, column = np.ogrid[:n_searches, :d]

        harmony = rng.integers(size, size=shape)
        recalled = remembered[search, harmony, column]
        fresh = rng.random(shape) < 0.5
        is_recalled = rng.random(shape) < self._settings.memory_rate
        masks = np.where(is_recalled, recalled, fresh)

        spare_column = rng.integers(d, size=n_searches)
        masks[np.arange(n_searches), spare_column] |= ~masks.any(axis=1)  # None may be empty.
        return masks

    def evaluate(self, draft: tuple[Floats, Bools]) -> Harmonies:
        """Run one k-means cycle. The fitness is trace(Sw⁻¹·Sb) under the mask, times a penalty."""
        centers, masks = draft
        selectivity = self._settings.selectivity
        masks = masks | (selectivity == 0)
        moments, sizes = cycle(self._with_squares, centers, masks.astype(float))
        means, mean_squares = np.split(moments, 2, axis=2)
        counts = sizes[..., None]
        variances = (mean_squares - means**2) * counts / np.maximum(counts - 1, 1)

        traces = [
            trace_criterion(self._scatter[mask][:, mask], own_means[:, mask], own_sizes)
            for own_means, mask, own_sizes in zip(means, masks, sizes, strict=True)
        ]
        fitness = traces * penalty(relevance(variances, self._variances), masks, selectivity)
        is_valid = sizes.min(axis=1) >= 2  # A smaller cluster has no variance to measure.
        return Harmonies(
            centers=np.where(counts > 0, means, centers),
            masks=masks,
            fitness=np.where(is_valid, fitness, -np.inf),
        )

    def converge(self, harmonies: Harmonies) -> Harmonies:
        """Repeat the k-means cycle until no center moves."""
        for _ in range(self._settings.max_iter):
            before = harmonies.centers
            harmonies = self.evaluate((harmonies.centers, harmonies.masks))
            if np.array_equal(harmonies.centers, before):
                break
        return harmonies
