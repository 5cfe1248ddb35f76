"""Lloyd's iteration: the result of the plain float64 loop, for much less work.

Each row keeps one bound, after Hamerly (2010): a gap, by which its own center is nearer than any
other. When the centers move, the gap shrinks by no more than they do, and a row whose gap is
still positive is skipped. The sums behind the means follow only the rows that change cluster.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from clustering._algorithms.kmeans.bounds import decay, first_horizons
from clustering._algorithms.kmeans.empty import refill
from clustering._core.blocks import PerBlock, RowBlocks
from clustering._core.distances import squared_distances, squared_norms, tiles
from clustering._core.rows import Nearest, Rows
from clustering._core.statistics import Totals, cluster_means, inertia, tally
from clustering._core.types import Floats, Ints, Tick, silent

# A running sum that has shrunk to this share of itself is mostly rounding error.
WORN = 1e-6
# Past this share of a block, looking at every row costs less than picking out the doubtful ones.
MOST = 0.6


class Space(NamedTuple):
    """What all runs on one table share."""

    # The point that rows are summed about.
    anchor: Floats
    # Whether rows and centers have length 1 (spherical k-means).
    spherical: bool = False

    def project(self, centers: Floats, fallback: Floats) -> Floats:
        """Put the centers on the sphere, if there is one. A zero center has no direction."""
        if not self.spherical:
            return centers
        lengths = np.sqrt(squared_norms(centers))[:, None]
        return np.divide(centers, lengths, out=fallback.copy(order="K"), where=lengths > 0)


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
        moved = np.flatnonzero(squared_moves)
        for tile in tiles(len(moved), len(centers)):
            table = squared_distances(centers[moved[tile]], centers)
            spacing = table.min(axis=1, where=table > 0, initial=np.inf)
            if (squared_moves[moved[tile]] > self.tol * spacing).any():
                return False
        return True


EXACT = Tolerance()


@dataclass(frozen=True)
class Assignment:
    """Centers, each row's nearest one, and the totals of the clusters that this makes."""

    rows: RowBlocks
    space: Space
    centers: Floats
    nearest: PerBlock
    totals: Totals
    horizons: Floats | None

    @classmethod
    def to(cls, rows: RowBlocks, space: Space, centers: Floats) -> "Assignment":
        """Assign every row from nothing."""
        horizons = first_horizons(rows, centers)
        nearest, totals = rows.advance(_assign, centers, horizons, space.anchor)
        return cls(rows, space, centers, nearest, totals.dense(), horizons)

    @property
    def labels(self) -> PerBlock:
        return PerBlock(nearest.labels for nearest in self.nearest)

    def inertia(self) -> float:
        """The weighted sum of squared distances from the rows to their centers."""
        return self.rows.sweep(inertia, self.labels, self.centers)

    def means(self) -> Floats:
        """The next centers."""
        totals, anchor = self.totals, self.space.anchor
        if not totals.count.all():
            totals = refill(totals, self.rows, self.labels, self.centers, anchor)
        return self.space.project(totals.means(anchor, self.centers), self.centers)

    def moved_to(self, centers: Floats, squared_moves: Floats) -> "Assignment":
        """Assign to new centers, looking only at the rows whose gap the move has used up."""
        used, horizons = decay(centers, np.sqrt(squared_moves), self.horizons)
        anchor = self.space.anchor
        nearest, change = self.rows.advance(
            _reassign, self.nearest, used, centers, horizons, anchor
        )
        moved = Assignment(self.rows, self.space, centers, nearest, self.totals + change, horizons)
        if (moved.totals.weight < WORN * self.totals.weight).any():
            totals = self.rows.sweep(tally, moved.labels, len(centers), anchor)
            return replace(moved, totals=totals.dense())
        return moved

    def renumbered(self, order: Ints) -> "Assignment":
        """The same with center `order[j]` as center j. A tied row goes to the new lowest."""
        nearest, _ = self.rows.advance(_renumber, self.nearest, np.argsort(order))
        totals = Totals(
            self.totals.sums[order], self.totals.weight[order], self.totals.count[order]
        )
        centers = self.centers[order]
        horizons = None if self.horizons is None else self.horizons[order]
        renumbered = Assignment(self.rows, self.space, centers, nearest, totals, horizons)
        return renumbered.moved_to(centers, np.zeros(len(order)))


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
    tolerance: Tolerance = EXACT,
    polish: DTypeLike | None = None,
    tick: Tick = silent,
) -> Run:
    """Move each center to the mean of its rows and reassign the rows, until little moves.

    With `polish`, the last means are summed afresh and rounded to that type before the last
    assignment, so the labels are those of the very centers that the caller will keep.
    """
    assignment = Assignment.to(rows, space, centers)
    n_iter, converged = 0, False
    while n_iter < max_iter and not converged:
        n_iter += 1
        centers = assignment.means()
        squared_moves = squared_norms(centers - assignment.centers)
        converged = tolerance.is_met(centers, squared_moves)
        if polish is not None and (converged or n_iter == max_iter):
            centers = _polished(assignment, centers, polish)
            squared_moves = squared_norms(centers - assignment.centers)
        if squared_moves.any():
            assignment = assignment.moved_to(centers, squared_moves)
        tick()
    return Run(assignment, n_iter, converged)


def _polished(assignment: Assignment, centers: Floats, dtype: DTypeLike) -> Floats:
    if assignment.totals.count.all():  # Otherwise some are not means of the present labels.
        means, _ = cluster_means(assignment.rows, assignment.labels, centers)
        centers = assignment.space.project(means, centers)
    return centers.astype(dtype, copy=False).astype(np.float64, copy=False)


def _assign(
    block: Rows, centers: Floats, horizons: Floats | None, anchor: Floats
) -> tuple[Nearest, Totals]:
    nearest = block.nearest(centers, horizons=horizons)
    return nearest, tally(block, nearest.labels, len(centers), anchor)


def _reassign(
    block: Rows,
    before: Nearest,
    used: Floats,
    centers: Floats,
    horizons: Floats | None,
    anchor: Floats,
) -> tuple[Nearest, Totals]:
    gaps = used.take(before.labels)
    np.subtract(before.gaps, gaps, out=gaps)
    doubtful = (gaps <= 0).nonzero()[0]
    if len(doubtful) > MOST * len(block):
        labels, gaps = block.nearest(centers, None, before.labels, horizons)
    else:
        labels, guess = before.labels.copy(), before.labels.take(doubtful)
        labels[doubtful], gaps[doubtful] = block.nearest(centers, doubtful, guess, horizons)
    moved = (labels != before.labels).nonzero()[0]
    change = tally(
        block, labels.take(moved), len(centers), anchor, moved, before.labels.take(moved)
    )
    return Nearest(labels, gaps), change


def _renumber(block: Rows, nearest: Nearest, number: Ints) -> tuple[Nearest, int]:
    return Nearest(number.take(nearest.labels), nearest.gaps), 0
