"""Harmony search, after Cobos, León and Mendoza (2010).

A harmony is k centers over all d columns, and a mask of the columns that it selects. Independent
searches advance in lock step, so arrays have a leading batch axis: centers are (batch, k, d) and
masks (batch, d). A memory has an axis for its harmonies after the one for its searches.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.random import Generator
from scipy.optimize import linear_sum_assignment

from clustering._core.types import Bools, Floats, Tick

# A search has stalled while its best fitness rises by less than this share.
MIN_GAIN = 1e-3


@dataclass(frozen=True)
class Settings:
    """The parameters of the search, with the paper's names beside them."""

    n_searches: int = 10  # BMRS
    memory_size: int = 25  # HMS
    memory_rate: float = 0.95  # HMCR
    pitch_rate: float = 0.35  # PAR
    pitch_step: float = 0.0005  # BW
    n_improvisations: int = 500  # NI
    selectivity: float = 0.3  # FI
    max_iter: int = 300


class Harmonies(NamedTuple):
    """A batch of harmonies. An invalid one has a fitness of −∞."""

    centers: Floats
    masks: Bools
    fitness: Floats


class Method(Protocol):
    """What differs between the original method and the robust one."""

    # What each column's squared difference counts for in a distance.
    weights: Floats
    # The search ends once it has stalled for this many rounds.
    patience: int

    def first_harmonies(self, count: int, rng: Generator) -> Harmonies:
        """Evaluated harmonies to fill the memories with."""

    def improvise(self, memory: Harmonies, rng: Generator) -> tuple[Floats, Bools]:
        """The centers and mask of one new harmony for each search."""

    def evaluate(self, centers: Floats, masks: Bools) -> Harmonies:
        """Run one k-means cycle on each harmony, and score the result."""


def search(
    method: Method, settings: Settings, rng: Generator, tick: Tick
) -> tuple[Harmonies, Floats]:
    """Return the best harmony of each search, and the best fitness of all after each round."""
    first = method.first_harmonies(settings.n_searches * settings.memory_size, rng)
    memory = Memory(first, settings.n_searches, method.weights)
    history = [memory.record]
    while len(history) <= settings.n_improvisations and not _stalled(history, method.patience):
        memory.replace_worst(method.evaluate(*method.improvise(memory.harmonies, rng)))
        history.append(memory.record)
        tick()
    return memory.best(), np.array(history)


def converge(method: Method, centers: Floats, masks: Bools, max_iter: int) -> Harmonies:
    """Repeat the k-means cycle until no center moves."""
    for _ in range(max_iter):
        harmonies = method.evaluate(centers, masks)
        if np.array_equal(harmonies.centers, centers) and np.array_equal(harmonies.masks, masks):
            break
        centers, masks, _ = harmonies
    return harmonies


def _stalled(history: list[float], patience: int) -> bool:
    return len(history) > patience and history[-1] <= (1 + MIN_GAIN) * history[-1 - patience]


class Memory:
    """The harmonies that each search remembers.

    Improvising mixes the j-th centers of different harmonies, so these must be the same cluster:
    each harmony is stored with its centers matched to those of its search's best.
    """

    def __init__(self, first: Harmonies, n_searches: int, weights: Floats) -> None:
        self.harmonies = Harmonies._make(a.reshape(n_searches, -1, *a.shape[1:]) for a in first)
        self._weights = weights
        for search, stored in enumerate(self.harmonies.centers):
            stored[:] = [self._matched(search, centers) for centers in stored]

    @property
    def record(self) -> float:
        """The best fitness in any search."""
        return float(self.harmonies.fitness.max())

    def best(self) -> Harmonies:
        """The fittest harmony of each search."""
        slots = self.harmonies.fitness.argmax(axis=1)
        return Harmonies._make(a[np.arange(len(slots)), slots] for a in self.harmonies)

    def replace_worst(self, new: Harmonies) -> None:
        """In each search, put the new harmony in place of the worst, if it is fitter."""
        centers, masks, fitness = self.harmonies
        for search in np.flatnonzero(new.fitness > fitness.min(axis=1)).tolist():
            worst = search, fitness[search].argmin()
            centers[worst] = self._matched(search, new.centers[search])
            masks[worst], fitness[worst] = new.masks[search], new.fitness[search]

    def _matched(self, search: int, centers: Floats) -> Floats:
        best = search, self.harmonies.fitness[search].argmax()
        reference = self.harmonies.centers[best] * (self.harmonies.masks[best] * self._weights)
        # The order with the greatest sum of products has the least sum of squared distances.
        return centers[linear_sum_assignment(reference @ centers.T, maximize=True)[1]]
