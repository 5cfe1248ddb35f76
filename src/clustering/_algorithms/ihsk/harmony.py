"""Harmony search, after Cobos, León and Mendoza (2010). Both methods run this loop."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.random import Generator

from clustering._core.types import Floats, Tick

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
    mahalanobis: bool = True


class Memory(Protocol):
    """The harmonies that a search remembers."""

    @property
    def record(self) -> float:
        """The best fitness so far."""

    def replace_worst(self, new: Any) -> None:
        """Put a new harmony in place of the worst, if it is fitter."""


class Method(Protocol):
    """What differs between the original method and the robust one."""

    # The search ends once it has stalled for this many rounds.
    patience: int

    def improvise(self, memory: Any, rng: Generator) -> Any:
        """A draft of a new harmony, from parts of the remembered ones."""

    def evaluate(self, draft: Any, /) -> Any:
        """Fit the draft's clusters to the rows, and score the result."""


def search(method: Method, memory: Memory, n_rounds: int, rng: Generator, tick: Tick) -> Floats:
    """Improve the memory, and return its best fitness at the start and after each round."""
    history = [memory.record]
    while len(history) <= n_rounds and not _stalled(history, method.patience):
        draft = method.improvise(memory, rng)
        memory.replace_worst(method.evaluate(draft))
        history.append(memory.record)
        tick()
    return np.array(history)


def _stalled(history: list[float], patience: int) -> bool:
    if len(history) <= patience:
        return False
    now, before = history[-1], history[-1 - patience]
    return now == before or now - before <= MIN_GAIN * abs(now)
