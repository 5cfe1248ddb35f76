"""Momentum for Lloyd's iteration, which starts again from rest when it overshoots.

Where clusters overlap, the centers creep the same way for hundreds of steps. Adding most of the
last move to each step covers that ground in half of them. The fixed points are Lloyd's.
"""

import numpy as np

from clustering._algorithms.kmeans.assignment import Assignment
from clustering._core.types import Floats

# After t steps that kept the direction, the share t / (t + RAMP) of the last move is kept.
RAMP = 2
# After so many restarts the end is near, and plain steps, which cannot cycle, take over.
MAX_RESTARTS = 10


class Momentum:
    """The centers' last move, and how long they have kept on."""

    def __init__(self) -> None:
        self._move: Floats = np.zeros((1, 1))
        self._n_steps = self._n_restarts = 0

    def beyond(self, means: Floats, assignment: Assignment) -> Floats:
        """Where to put the centers of the assignment, in place of these, its means."""
        step = means - assignment.centers
        keeps_on = np.einsum("ij,ij,i->", step, self._move, assignment.totals.weight) > 0
        # The jump that refills an empty cluster leads nowhere.
        if not keeps_on or assignment.totals.has_empty or self._n_restarts == MAX_RESTARTS:
            self._n_restarts += self._n_steps > 1
            self._move, self._n_steps = step, 0
            return means
        kept = self._n_steps / (self._n_steps + RAMP) * self._move
        self._move = step + kept
        self._n_steps += 1
        return assignment.space.project(means + kept, means)
