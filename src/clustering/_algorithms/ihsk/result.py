"""What a fit of either method returns."""

from abc import abstractmethod
from dataclasses import dataclass, field

import numpy as np

from clustering._algorithms.choosing import Choice
from clustering._algorithms.ihsk.screening.screen import Screen, Verdict
from clustering._core.duplicates import group_duplicates
from clustering._core.model import Model
from clustering._core.rows import Rows
from clustering._core.types import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Judge(Model):
    """A model that also says how sure it is of a row's label, and how strange the row is."""

    @abstractmethod
    def probabilities(self, block: Rows) -> Floats:
        """(n, k): the probability of each cluster. The largest is that of the row's label."""

    @abstractmethod
    def strangeness(self, block: Rows) -> Floats:
        """How unusual each row is for its cluster, in standard deviations."""

    @abstractmethod
    def inertia(self, block: Rows, centers: Floats) -> float:
        """The squares from the rows to their `centers`, in the selected columns at a range of 1."""


@dataclass(frozen=True)
class Result:
    """The clusters, numbered by falling size; their columns; and how they were found."""

    model: Judge
    # The mean of each cluster's known values, in all the caller's columns.
    centers: Floats
    # None if the rows are not in memory.
    labels: Ints | None
    support: Bools
    importances: Floats
    choice: Choice
    verdict: Verdict = Verdict.INDEPENDENT
    # The column that a column restates, which may be itself.
    restates: dict[int, int] = field(default_factory=dict)
    # Columns with a valley, of which it was a guess whether they hold clusters.
    doubtful: tuple[int, ...] = ()
    # Each cluster's share of all rows, where the method has it.
    shares: Floats | None = None
    fitness: float = 0.0
    history: Floats = field(default_factory=lambda: np.zeros(1))
    n_iter: int = 1
    converged: bool = True


def as_importances(excess: Floats, support: Bools) -> Floats:
    """Each column's share of all relevance beyond chance; even, if none is beyond."""
    importances = np.maximum(excess, 0)
    if not importances.any():
        importances[support if support.any() else slice(None)] = 1
    return importances / importances.sum()


def verdict_on(points: Floats, screened: Screen, k: int) -> Verdict:
    """The screen's verdict, unless the rows are many copies of no more than k distinct ones."""
    if not points.size:
        return screened.verdict
    distinct, _ = group_duplicates(np.nan_to_num(points, nan=-1))
    return Verdict.CLUSTERS if len(distinct) <= min(k, len(points) / 2) else screened.verdict
