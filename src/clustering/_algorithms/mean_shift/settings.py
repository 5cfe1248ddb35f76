"""What both ways of fitting take, and what they give back."""

from typing import NamedTuple

from clustering._algorithms.mean_shift.spaces import Space
from clustering._core.labeling import Landmarks
from clustering._core.types import Ints, Tick


class Settings(NamedTuple):
    """The caller's choices, checked."""

    space: Space
    cluster_all: bool
    max_iter: int
    tick: Tick


class Fit(NamedTuple):
    """The model, whose `centers` are set, and how the climb went."""

    model: Landmarks
    # The rows' labels, if they are at hand.
    labels: Ints | None
    n_iter: int
    converged: bool
