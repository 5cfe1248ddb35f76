"""Momentum for Lloyd's iteration, which starts again from rest when it overshoots.

Where clusters overlap, the centers creep the same way for hundreds of steps. Adding most of the
last move to each step covers that ground several times sooner. The fixed points are Lloyd's.
"""

import numpy as np

from clustering._algorithms.kmeans.assignment import Assignment
from clustering._core.types import Floats

# Steps are creeping if each goes at least this share as far as the last, in the same direction.
CREEPING = 0.5
# After t steps from rest, the share t / (t + RAMP) of the last move is kept, up to MAX_SHARE.
RAMP = 2
MAX_SHARE = 0.9
# After so many overshoots the end is near, and plain steps, which cannot cycle, take over.
MAX_OVERSHOOTS = 10


class Momentum:
    """The centers' last move, and how long they have kept on."""

    def __init__(self) -> None:
        self._move: Floats | None = None
        self._n_steps = 0
        self._n_overshoots = 0

    def beyond(self, means: Floats, assignment: Assignment) -> Floats:
        """Where to put the centers of the assignment, in place of these, its means."""
        step = means - assignment.centers
        if not assignment.totals.count.all():  # The jump that refills a cluster leads nowhere.
            self._move, self._n_steps = None, 0
            return means
        if self._move is None or not self._keeps_on(step, self._move, assignment.totals.weight):
            self._n_overshoots += self._n_steps > 0
            self._move, self._n_steps = step, 0
            return means
        self._n_steps += 1
        share = min(self._n_steps / (self._n_steps + RAMP), MAX_SHARE)
        self._move = step + share * self._move
        return assignment.space.project(assignment.centers + self._move, means)

    def _keeps_on(self, step: Floats, move: Floats, weights: Floats) -> bool:
        along = np.einsum("ij,ij,i->", step, move, weights)
        if self._n_steps:
            return bool(along > 0)
        is_creeping = along > CREEPING * np.einsum("ij,ij,i->", move, move, weights)
        return bool(is_creeping) and self._n_overshoots < MAX_OVERSHOOTS
