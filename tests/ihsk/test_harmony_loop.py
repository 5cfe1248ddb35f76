"""The loop of the harmony search, which both methods share."""

import numpy as np
import pytest

from clustering._core.types import no_progress
from clustering._ihsk.search import harmony_search


class ScriptedMethod:
    """A method whose harmonies are mere numbers: these fitnesses, in turn."""

    patience = 3

    def __init__(self, fitnesses):
        self.fitnesses = iter(fitnesses)

    def improvise(self, memory, rng):
        return next(self.fitnesses)

    def evaluate(self, draft):
        return draft


class MemoryOfOne:
    def __init__(self, fitness):
        self.best_fitness = fitness

    def replace_worst(self, new):
        self.best_fitness = max(self.best_fitness, new)


@pytest.mark.parametrize(
    ("fitnesses", "history"),
    [
        ([1, 2, 0, 3, 0, 0, 0, 9], [1, 2, 2, 3, 3, 3, 3]),
        ([-5, -4, -3, -2, -2, -2, -2, 9], [-5, -4, -3, -2, -2, -2, -2]),
        ([-np.inf] * 9, [-np.inf] * 4),
    ],
)
def test_a_search_ends_when_its_patience_runs_out(fitnesses, history):
    method, memory = ScriptedMethod(fitnesses[1:]), MemoryOfOne(fitnesses[0])
    assert harmony_search(method, memory, 500, None, no_progress).tolist() == history
