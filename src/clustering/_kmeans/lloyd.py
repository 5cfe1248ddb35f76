"""Lloyd's iteration: move the centers to the means, assign the rows, and repeat."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike

from clustering._core.blocks import PerBlock, RowBlocks
from clustering._core.distances import (
    REACH,
    DistanceBounds,
    squared_distances,
    squared_norms,
    tiles,
)
from clustering._core.rows import Rows, group_duplicates
from clustering._core.summaries import (
    ClusterTotals,
    cluster_means,
    cluster_totals,
    inertia,
    mean_and_scatter,
    summation_origin,
    totals_change,
)
from clustering._core.types import Floats, Ints, Progress, no_progress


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


def tolerance_for(rows: RowBlocks, space: CenterSpace, tol: float) -> Tolerance:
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


# --- Which rows belong to which center: the step of Lloyd's iteration that can be exchanged.


@dataclass(frozen=True)
class Assignment(ABC):
    """Centers, a label for each row, and the totals of the clusters that the labels make.

    A subclass is a rule for choosing the labels, with whatever it remembers between steps.
    """

    rows: RowBlocks
    space: CenterSpace
    centers: Floats
    labels: PerBlock
    totals: ClusterTotals

    @abstractmethod
    def moved_to(self, centers: Floats) -> Assignment:
        """Assign the rows to new centers."""

    def means(self) -> Floats:
        """The mean of each cluster, once any empty one has taken a far row."""
        totals, anchor = self.totals, self.space.anchor
        if totals.has_empty:
            totals = refill(totals, self.rows, self.labels, self.centers, anchor)
        return self.space.project(totals.means(anchor, self.centers), self.centers)

    def inertia(self) -> float:
        """The weighted sum of squared distances from the rows to their centers."""
        return self.rows.map_reduce(inertia, self.labels, self.centers)

    def renumbered(self, order: Ints) -> Assignment:
        """The same clusters, with center `order[j]` as center j."""
        labels = self.rows.map_state(self.labels, _renumber, np.argsort(order))
        return replace(self, centers=self.centers[order], labels=labels, totals=self.totals[order])


# --- The usual assignment: each row to its nearest center, and a tie to the lowest number.
#
# After the first step, the sums behind the means follow only the rows that change cluster. On a
# large table, rows that cannot have changed are not even measured: see `gaps`.


@dataclass(frozen=True)
class NearestCenter(Assignment):
    """Each row is with its nearest center."""

    @staticmethod
    def to(rows: RowBlocks, space: CenterSpace, centers: Floats) -> NearestCenter:
        """Assign every row from nothing."""
        labels, totals = rows.map_reduce_with_state(_assign, centers, space.anchor)
        plain = NearestCenter(rows, space, centers, labels, totals.dense())
        return SkippingRows.after(plain) if are_worth_keeping(rows, len(centers)) else plain

    def moved_to(self, centers: Floats) -> NearestCenter:
        labels, change = self.rows.map_reduce_with_state(
            _reassign, self.labels, centers, self.space.anchor
        )
        return NearestCenter(self.rows, self.space, centers, labels, self._totals(labels, change))

    def renumbered(self, order: Ints) -> Assignment:
        """A move of no length follows, which gives a tied row to the lowest new number."""
        return super().renumbered(order).moved_to(self.centers[order])

    def _totals(self, labels: PerBlock, change: ClusterTotals) -> ClusterTotals:
        totals = self.totals + change
        if np.count_nonzero(totals.weight < WORN * self.totals.weight):
            return self.rows.map_reduce(
                cluster_totals, labels, len(self.centers), self.space.anchor
            ).dense()
        return totals


def lloyd(
    rows: RowBlocks,
    space: CenterSpace,
    centers: Floats,
    max_iter: int,
    tolerance: StoppingRule = EXACT,
    *,
    assign: Assigner = NearestCenter.to,
    with_momentum: bool = False,
    stored_as: DTypeLike | None = None,
    progress: Progress = no_progress,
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
        progress()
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


class CenterSpace(NamedTuple):
    """Where the centers live: anywhere, or on a sphere. All runs on one table share it."""

    # Rows are summed as differences from this point, so that a large offset costs no digits.
    anchor: Floats
    # Whether rows and centers have length 1 (spherical k-means).
    spherical: bool = False

    @classmethod
    def of(cls, rows: RowBlocks, spherical: bool = False) -> CenterSpace:
        return cls(summation_origin(rows), spherical)

    def project(self, centers: Floats, fallback: Floats) -> Floats:
        """Put the centers on the sphere, if there is one. A zero center has no direction."""
        if not self.spherical:
            return centers
        lengths = np.sqrt(squared_norms(centers))[:, None]
        return np.divide(centers, lengths, out=fallback.copy(order="K"), where=lengths > 0)


# Makes the first assignment, from the rows and the first centers.
Assigner = Callable[[RowBlocks, CenterSpace, Floats], Assignment]


def _renumber(labels: Ints, number: Ints) -> Ints:
    return number.astype(labels.dtype).take(labels)


# A running sum that has shrunk to this share of itself is mostly rounding error.
WORN = 1e-6


def _assign(block: Rows, centers: Floats, anchor: Floats) -> tuple[Ints, ClusterTotals]:
    labels = block.nearest(centers)
    return labels, cluster_totals(block, labels, len(centers), anchor)


def _reassign(
    block: Rows, before: Ints, centers: Floats, anchor: Floats
) -> tuple[Ints, ClusterTotals]:
    labels = block.nearest(centers)
    return labels, totals_change(block, before, labels, len(centers), anchor)


@dataclass(frozen=True)
class SkippingRows(NearestCenter):
    """The same labels, from a look at only the rows whose gap is used up."""

    # Each row's gap, and each center's horizon.
    row_gaps: PerBlock
    horizons: Floats | None

    @classmethod
    def after(cls, plain: NearestCenter) -> SkippingRows:
        """The first moves would use up any gap, so all begin at 0."""
        none = plain.rows.map_state(plain.labels, np.zeros_like, np.float32)
        horizons = horizons_of(plain.rows, plain.centers)
        return cls(**vars(plain), row_gaps=none, horizons=horizons)

    def moved_to(self, centers: Floats) -> SkippingRows:
        decay = gaps_decay(self.centers, centers, self.horizons)
        states, change = self.rows.map_reduce_with_state(
            _reassign_some, self.labels, self.row_gaps, centers, decay, self.space.anchor
        )
        labels, row_gaps = states.field(0), states.field(1)
        totals = self._totals(labels, change)
        return SkippingRows(self.rows, self.space, centers, labels, totals, row_gaps, self.horizons)

    def renumbered(self, order: Ints) -> Assignment:
        horizons = None if self.horizons is None else self.horizons[order]
        return NearestCenter.renumbered(replace(self, horizons=horizons), order)


def _reassign_some(
    block: Rows, before: Ints, row_gaps: Floats, centers: Floats, decay: Decay, anchor: Floats
) -> tuple[tuple[Ints, Floats], ClusterTotals]:
    labels, row_gaps = before.copy(), decay.left_of(row_gaps, before)
    index = (row_gaps <= 0).nonzero()[0]
    found = block.nearest_with_bounds(centers, before[index], index)
    labels[index], row_gaps[index] = found.labels, decay.gaps_of(found)
    return (labels, row_gaps), totals_change(block, before, labels, len(centers), anchor)


# --- Which rows a step of Lloyd's iteration can skip, after Hamerly (2010).
#
# Each row keeps a *gap*, by which its own center is nearer than any other. A step uses up no more
# of it than the move of the row's own center and the largest move of any. While some is left, the
# row cannot have changed cluster.
#
# With few columns and many centers most are far away, and it is a waste to pay for their moves. So
# each center gets a *horizon* H, and a row at distance r from it never keeps a gap above H − 2r. A
# center beyond the horizon is at least that much farther than the row's own, however far it has
# just moved, and so only the moves within the horizon count.


# Gaps pay for their bookkeeping from this many multiplications in a step, where a pair of a row
# and a center costs PAIR_COLUMNS more than its columns.
LARGE_STEP = 2**22
PAIR_COLUMNS = 12
# Gaps are float32. This share of a length is more than the few roundings that it goes through.
ROUNDING = 2.0**-21

# A horizon takes in this many other centers at first.
NEIGHBORS = 8
# With more columns, a row is too far from its own center for H − 2r to be positive.
MAX_COLUMNS = 4
# Horizons measure all pairs of centers in each step, which must be little beside the rows' work.
MIN_ROWS_EACH = 100
MAX_CENTERS = 1024


class Decay(NamedTuple):
    """What one move of the centers does to the gaps."""

    # The most that a gap in each cluster can have lost.
    used: Floats
    horizons: Floats | None

    def left_of(self, gaps: Floats, labels: Ints) -> Floats:
        """What is left of the gaps of rows with these labels."""
        left = gaps - _in_float32(self.used * (1 + ROUNDING)).take(labels, mode="clip")
        left *= 1 - ROUNDING
        return left

    def gaps_of(self, found: DistanceBounds) -> Floats:
        """The gaps of rows that have just been measured."""
        labels, own, other = found
        if self.horizons is not None:
            horizons = _in_float32(self.horizons * (1 - ROUNDING))
            other = np.minimum(other, horizons.take(labels) - own)
        return other - own


def are_worth_keeping(rows: RowBlocks, k: int) -> bool:
    return rows.n_rows * k * (rows.n_columns + PAIR_COLUMNS) >= LARGE_STEP


def horizons_of(rows: RowBlocks, centers: Floats) -> Floats | None:
    """A horizon for each center to keep, or None where they would cost more than they save."""
    k, d = centers.shape
    if d > MAX_COLUMNS or not 4 * NEIGHBORS <= k <= min(rows.n_rows / MIN_ROWS_EACH, MAX_CENTERS):
        return None
    squares = squared_distances(centers, centers)
    return np.sqrt(np.partition(squares, NEIGHBORS, axis=1)[:, NEIGHBORS])


def gaps_decay(before: Floats, centers: Floats, horizons: Floats | None) -> Decay:
    """The decay from a move of the centers."""
    moves = np.sqrt(squared_norms(centers - before))
    if horizons is None:
        return Decay(moves + moves.max(), None)
    is_within = squared_distances(centers, centers) <= horizons[:, None] ** 2
    return Decay(moves + (moves * is_within).max(axis=1), horizons)


def _in_float32(lengths: Floats) -> Floats:
    """No gap is as long as the lengths that float32 cannot hold."""
    return np.minimum(lengths, REACH).astype(np.float32)


# --- Momentum for Lloyd's iteration, which starts again from rest when it overshoots.
#
# Where clusters overlap, the centers creep the same way for hundreds of steps. Adding most of the
# last move to each step covers that ground in half of them. The fixed points are Lloyd's.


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


# --- Empty clusters: each takes the farthest row of a cluster that can spare one.
#
# A row moves together with its copies, so the outcome is the same whether duplicates come as
# repeats or as weights, and however the rows are cut into blocks.


class Stray(NamedTuple):
    """A row far from its center, and the weight and number of its copies."""

    # Its squared distance to its center, and what breaks a tie in that.
    rank: tuple[float, float]
    label: int
    row: Floats
    weight: float
    copies: int


def refill(
    totals: ClusterTotals, rows: RowBlocks, labels: PerBlock, centers: Floats, anchor: Floats
) -> ClusterTotals:
    """The totals as they would be with far rows moved into the empty clusters."""
    empty = np.flatnonzero(totals.count == 0).tolist()
    strays = _merged(rows.map_reduce(_farthest, labels, centers, len(empty)))
    sums, weight, count = totals.sums.copy(order="K"), totals.weight.copy(), totals.count.copy()
    for stray in strays[: len(empty)]:
        if count[stray.label] > stray.copies:
            cluster = empty.pop(0)
            sums[cluster] = stray.weight * (stray.row - anchor)
            weight[cluster], count[cluster] = stray.weight, stray.copies
            sums[stray.label] -= sums[cluster]
            weight[stray.label] -= stray.weight
            count[stray.label] -= stray.copies
    return ClusterTotals(sums, weight, count)


def _farthest(block: Rows, labels: Ints, centers: Floats, wanted: int) -> list[Stray]:
    weights = block.weights_of()
    # Rows at both ends of a cluster can be equally far. Rounding must not choose between them, so
    # errors are cut to 30 bits, and ties go by the distance to a point off to one side.
    fraction, exponent = np.frexp(np.where(weights > 0, block.errors(centers, labels), 0))
    errors = np.ldexp(np.rint(fraction * 2**30), exponent - 30)
    strays: list[Stray] = []
    while len(strays) < wanted and errors.any():
        tied = np.flatnonzero(errors == errors.max())
        aside = block.distances(np.pi * centers[:1], tied)[0]
        far = tied[aside.argmax()]
        row = block.read(slice(far, far + 1))
        copies = tied[block.distances(row, tied)[0] == 0]
        rank = errors[far], aside.max()
        strays.append(Stray(rank, labels[far], row[0], weights[copies].sum(), len(copies)))
        errors[copies] = 0
    return strays


def _merged(strays: list[Stray]) -> list[Stray]:
    """Farthest first, with the copies that different blocks found made one."""
    if not strays:
        return []
    first, groups = group_duplicates(np.array([stray.row for stray in strays]))
    weights = np.bincount(groups, [stray.weight for stray in strays])
    copies = np.bincount(groups, [stray.copies for stray in strays])
    merged = [strays[i]._replace(weight=weights[j], copies=copies[j]) for j, i in enumerate(first)]
    return sorted(merged, key=lambda stray: stray.rank, reverse=True)
