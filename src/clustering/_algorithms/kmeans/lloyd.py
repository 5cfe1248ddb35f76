"""Lloyd's iteration: move the centers to the means, assign the rows, and repeat."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike

from clustering._algorithms.kmeans.assignment import Assigner, Assignment, Space
from clustering._algorithms.kmeans.momentum import Momentum
from clustering._algorithms.kmeans.nearest import NearestCenter
from clustering._core.blocks import RowBlocks
from clustering._core.distances import squared_distances, squared_norms, tiles
from clustering._core.statistics import cluster_means, mean_and_scatter
from clustering._core.types import Floats, Tick, silent


class StoppingRule(Protocol):
    """Decides when Lloyd's iteration ends."""

    def is_met(self, centers: Floats, squared_moves: Floats) -> bool:
        """Whether to stop at these centers, which have just moved by this much."""


class Tolerance(NamedTuple):
    """When the centers have moved so little that it is time to stop."""

    tol: float = 0.0
    # The variance of a column, averaged over the columns.
    variance: float = 0.0

    def is_met(self, centers: Floats, squared_moves: Floats) -> bool:
        """scikit-learn's test, and each move must also be small beside the next center.

        Without the second part, two groups far apart would make any move within one look small.
        """
        if squared_moves.sum() > self.tol * self.variance:
            return False
        moved = squared_moves.nonzero()[0]
        for tile in tiles(len(moved), len(centers)) if len(moved) else ():
            table = squared_distances(centers[moved[tile]], centers)
            spacing = table.min(axis=1, where=table > 0, initial=np.inf)
            if (squared_moves[moved[tile]] > self.tol * spacing).any():
                return False
        return True


# Stops only when no center moves.
EXACT = Tolerance()


def tolerance_for(rows: RowBlocks, space: Space, tol: float) -> Tolerance:
    """scikit-learn's `tol`, which is relative to the variance of the rows."""
    if not tol:
        return EXACT
    _, scatter, weight = mean_and_scatter(rows, space.anchor)
    return Tolerance(tol, scatter / weight / rows.n_columns)


class Run(NamedTuple):
    """Where Lloyd's iteration ended."""

    assignment: Assignment
    n_iter: int
    converged: bool


def lloyd(
    rows: RowBlocks,
    space: Space,
    centers: Floats,
    max_iter: int,
    tolerance: StoppingRule = EXACT,
    *,
    assign: Assigner = NearestCenter.to,
    with_momentum: bool = False,
    stored_as: DTypeLike | None = None,
    tick: Tick = silent,
) -> Run:
    """Move each center to the mean of its rows and reassign the rows, until little moves.

    `assign` makes the first assignment, which makes the later ones in its own manner.

    `with_momentum`, the centers go past the means in all steps but the last: see `Momentum`.

    The caller who keeps the centers says what type they are `stored_as`. The last means are then
    summed afresh and rounded to it, so the labels are those of the very centers that are kept.
    """
    assignment = assign(rows, space, centers)
    momentum = Momentum()
    n_iter, converged = 0, False
    while n_iter < max_iter:
        n_iter += 1
        centers = assignment.means()
        converged = tolerance.is_met(centers, squared_norms(centers - assignment.centers))
        tick()
        if converged or n_iter == max_iter:
            break
        if with_momentum:
            centers = momentum.beyond(centers, assignment)
        assignment = assignment.moved_to(centers)

    if stored_as is not None:
        centers = _final_centers(assignment, centers, stored_as)
    if (centers != assignment.centers).any():
        assignment = assignment.moved_to(centers)
    return Run(assignment, n_iter, converged)


def _final_centers(assignment: Assignment, centers: Floats, dtype: DTypeLike) -> Floats:
    if not assignment.totals.has_empty:  # Otherwise some are not means of the present labels.
        means, _ = cluster_means(assignment.rows, assignment.labels, centers)
        centers = assignment.space.project(means, centers)
    return centers.astype(dtype, copy=False).astype(np.float64, copy=False)
