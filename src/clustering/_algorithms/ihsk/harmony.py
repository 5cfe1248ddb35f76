"""Harmony search, after Cobos, León and Mendoza (2010).

A harmony is k centers over all d columns, and a mask of the columns that it selects. Independent
searches advance in lock step, so arrays have a leading batch axis: centers are (batch, k, d) and
masks (batch, d). A memory has an axis for its harmonies after the one for its searches.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.random import Generator
from scipy.optimize import linear_sum_assignment

from clustering._core.types import Bools, Floats, Ints, Tick

# A search has stalled while its best fitness rises by less than this share.
MIN_GAIN = 1e-3

# What a method improvises, and has yet to evaluate.
Draft = TypeVar("Draft")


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
    mahalanobis: bool = True


class Harmonies(NamedTuple):
    """A batch of harmonies. An invalid one has a fitness of −∞."""

    centers: Floats
    # (batch, k): each cluster's share of the rows.
    shares: Floats
    masks: Bools
    fitness: Floats

    @classmethod
    def joined(cls, parts: Sequence["Harmonies"]) -> "Harmonies":
        """One batch of several."""
        return cls._make(np.concatenate(field) for field in zip(*parts, strict=True))

    def pick(self, index: Any) -> "Harmonies":
        """Some of the harmonies."""
        return Harmonies._make(field[index] for field in self)


class Method(Protocol[Draft]):
    """What differs between the original method and the robust one."""

    # The search ends once it has stalled for this many rounds.
    patience: int

    def first_harmonies(self, count: int, rng: Generator) -> Harmonies:
        """Evaluated harmonies to fill the memories with."""

    def improvise(self, memory: Harmonies, rng: Generator) -> Draft:
        """One new harmony for each search."""

    def evaluate(self, draft: Draft, /) -> Harmonies:
        """Fit each harmony's centers to the rows, and score the result."""


def search(
    method: Method[Draft], settings: Settings, rng: Generator, tick: Tick
) -> tuple[Harmonies, Floats]:
    """Return the best harmony of each search, and the best fitness of all after each round."""
    first = method.first_harmonies(settings.n_searches * settings.memory_size, rng)
    memory = Memory(first, settings.n_searches)
    history = [memory.record]
    while len(history) <= settings.n_improvisations and not _stalled(history, method.patience):
        draft = method.improvise(memory.harmonies, rng)
        memory.replace_worst(method.evaluate(draft))
        history.append(memory.record)
        tick()
    return memory.best(), np.array(history)


def _stalled(history: list[float], patience: int) -> bool:
    if len(history) <= patience:
        return False
    now, before = history[-1], history[-1 - patience]
    return now == before or now - before <= MIN_GAIN * abs(now)


class Memory:
    """The harmonies that each search remembers.

    Improvising mixes the j-th centers of different harmonies, so these must be the same cluster:
    each harmony is stored with its centers matched to those of its search's best.
    """

    def __init__(self, first: Harmonies, n_searches: int) -> None:
        self.harmonies = Harmonies._make(a.reshape(n_searches, -1, *a.shape[1:]) for a in first)
        centers, shares, _, _ = self.harmonies
        for search in range(n_searches):
            orders = [self._matching(search, own) for own in centers[search]]
            for slot, order in enumerate(orders):
                centers[search, slot] = centers[search, slot, order]
                shares[search, slot] = shares[search, slot, order]

    @property
    def record(self) -> float:
        """The best fitness in any search."""
        return float(self.harmonies.fitness.max())

    def best(self) -> Harmonies:
        """The fittest harmony of each search."""
        slots = self.harmonies.fitness.argmax(axis=1)
        return self.harmonies.pick((np.arange(len(slots)), slots))

    def replace_worst(self, new: Harmonies) -> None:
        """In each search, put the new harmony in place of the worst, if it is fitter."""
        centers, shares, masks, fitness = self.harmonies
        for search in np.flatnonzero(new.fitness > fitness.min(axis=1)).tolist():
            worst = search, fitness[search].argmin()
            order = self._matching(search, new.centers[search])
            centers[worst], shares[worst] = new.centers[search, order], new.shares[search, order]
            masks[worst], fitness[worst] = new.masks[search], new.fitness[search]

    def _matching(self, search: int, centers: Floats) -> Ints:
        """The order of these centers that pairs them with the best harmony's, in its columns."""
        best = search, self.harmonies.fitness[search].argmax()
        reference = self.harmonies.centers[best] * self.harmonies.masks[best]
        # The order with the greatest sum of products has the least sum of squared distances.
        return linear_sum_assignment(reference @ centers.T, maximize=True)[1]
