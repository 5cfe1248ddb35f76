"""Lloyd's iteration (1982), as one loop with a pluggable assignment step.

For n rows xᵢ of weight wᵢ in d columns, and k centers cⱼ, it repeats two steps, neither of which
can raise the inertia Σᵢ wᵢ ‖xᵢ − c(xᵢ)‖²:

1. Update: move each center to the weighted mean of its rows.
2. Assignment: give each row to a center. The usual rule is the nearest.

`iterate` is the loop, and an `Assignment` is the second step. `NearestAssignment` is the usual
rule, and `HamerlyAssignment` gives the same labels while it skips most rows. The step under size
limits is in `constrained`, and that for many centers in `hartigan`. `Momentum` speeds up the
default fit.

A row's *error* is its squared distance to its own center.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from itertools import groupby, islice
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from clustering._core.blocks import PerBlock, RowBlocks
from clustering._core.distances import FLOAT32_LIMIT, squared_distances, squared_norms, tiles
from clustering._core.rows import Rows
from clustering._core.summaries import (
    ClusterTotals,
    cluster_means,
    cluster_totals,
    inertia,
    mean_and_scatter,
    summation_origin,
)
from clustering._core.types import ALL, Floats, Frozen, Index, Ints, Progress, no_progress

# Whether to stop, given the (k, d) new centers and the (k,) squared lengths of their moves.
StoppingRule = Callable[[Floats, Floats], bool]


def lloyd(
    rows: RowBlocks, space: CenterSpace, centers: Floats, max_iter: int, **options: Any
) -> LloydResult:
    """Lloyd's iteration from these centers, with each row at its nearest. See `iterate`."""
    return iterate(partial(assign_nearest, rows, space, centers), max_iter, **options)


def iterate(
    assign: Callable[[], Assignment],
    max_iter: int,
    stop: StoppingRule | None = None,
    with_momentum: bool = False,
    min_gain: float = 0,
    stored_as: DTypeLike | None = None,
    progress: Progress = no_progress,
) -> LloydResult:
    """Move each center to the mean of its rows and reassign the rows, until little moves.

    It makes at least one update. Without a rule to `stop` by, it goes on until no center moves.

    `assign` makes the first assignment, which makes the later ones by its own rule. It is a
    function so that the caller does not keep that first one in memory.

    `with_momentum`, the centers go past the means in all steps but the last: see `Momentum`.

    An update lowers the inertia by Σⱼ weightⱼ · ‖Δcⱼ‖². One that would gain less than the share
    `min_gain` of the first inertia is not made, which spares the pass that would have to follow.

    A caller who keeps the centers says what type they are `stored_as`. The last centers are then
    rounded to it, so that the labels belong to the centers as they are stored. If they are means,
    they are first recomputed from the rows, since running sums drift.
    """
    assignment = assign()
    least_gain = min_gain and min_gain * assignment.inertia
    momentum = Momentum()
    for n_iter in range(1, max_iter + 1):
        centers, totals = assignment.means(), assignment.totals
        squared_moves = squared_norms(centers - assignment.centers)
        converged = stop(centers, squared_moves) if stop else not squared_moves.any()
        progress()
        gains_little = least_gain and totals.weight @ squared_moves < least_gain
        if gains_little and not totals.has_empty:
            centers, converged = assignment.centers, True
        if converged or n_iter == max_iter:
            break
        if with_momentum:
            centers = momentum.extrapolate(centers, assignment)
        assignment = assignment.moved_to(centers)

    if stored_as is not None:
        if not (gains_little or totals.has_empty):  # Otherwise they are not the means.
            means, _ = cluster_means(assignment.rows, assignment.labels, centers)
            centers = assignment.space.project(means, centers)
        centers = centers.astype(stored_as, copy=False).astype(np.float64, copy=False)
    if (centers != assignment.centers).any():
        assignment = assignment.moved_to(centers)
    return LloydResult(assignment, n_iter, converged)


class LloydResult(NamedTuple):
    """Where Lloyd's iteration ended, and whether that was before `max_iter` cut it short."""

    assignment: Assignment
    n_iter: int
    converged: bool


class CenterSpace(NamedTuple):
    """Where the centers live: anywhere, or on the unit sphere. All runs on one table share it."""

    # Rows are summed as differences from this point, so that a large offset costs no digits.
    anchor: Floats
    # Whether rows and centers have length 1 (spherical k-means).
    spherical: bool = False

    @classmethod
    def of(cls, rows: RowBlocks, spherical: bool = False) -> CenterSpace:
        return cls(summation_origin(rows), spherical)

    def project(self, centers: Floats, fallback: Floats | None = None) -> Floats:
        """The centers on the sphere, if there is one: c / ‖c‖.

        A center at zero has no direction. It takes its row of `fallback`, or else stays at zero.
        """
        if not self.spherical:
            return centers
        lengths = np.sqrt(squared_norms(centers))[:, None]
        projected = (centers if fallback is None else fallback).copy(order="K")
        return np.divide(centers, lengths, out=projected, where=lengths > 0)


def tolerance_rule(rows: RowBlocks, space: CenterSpace, tol: float) -> StoppingRule | None:
    """The rule for scikit-learn's `tol`, which is relative to the columns' mean variance."""
    if not tol:
        return None
    _, scatter, weight = mean_and_scatter(rows, space.anchor)
    return partial(_moves_are_small, tol, scatter / weight / rows.n_columns)


def _moves_are_small(tol: float, variance: float, centers: Floats, squared_moves: Floats) -> bool:
    """scikit-learn's test, Σⱼ ‖Δcⱼ‖² ≤ tol · variance, and also ‖Δcⱼ‖² ≤ tol · minₗ ‖cⱼ − cₗ‖².

    Without the second part, two groups far apart would make any move within one look small.
    """
    if squared_moves.sum() > tol * variance:
        return False
    moved = squared_moves.nonzero()[0]
    for tile in tiles(len(moved), len(centers)):
        table = squared_distances(centers[moved[tile]], centers)
        spacing = table.min(axis=1, where=table > 0, initial=np.inf)
        if (squared_moves[moved[tile]] > tol * spacing).any():
            return False
    return True


# --- The assignment step ---

# A running sum that falls to this share of itself in one step has lost its leading digits to
# cancellation, and is summed afresh. The share is a heuristic.
CANCELED_SHARE = 1e-6
# Hamerly bounds pay for their bookkeeping from this many multiplications in a step, where a pair of
# a row and a center costs PAIR_COLUMNS more than its columns. Both are heuristics of speed alone.
MIN_WORK_FOR_BOUNDS = 2**22
PAIR_COLUMNS = 12


class Assignment(Frozen, ABC):
    """Centers, a label for each row, and the totals of the clusters that the labels make.

    A subclass is a rule for choosing the labels, with whatever it remembers between steps. To add
    one, write `moved_to`, and give `iterate` a function that makes the first assignment.
    """

    rows: RowBlocks
    space: CenterSpace
    centers: Floats
    labels: PerBlock
    totals: ClusterTotals

    @abstractmethod
    def moved_to(self, centers: Floats) -> Assignment:
        """The assignment step: the same rows, assigned to new centers."""

    def means(self) -> Floats:
        """The update step: the (k, d) means, once each empty cluster has taken a far row."""
        totals = _relocate_empty_clusters(self) if self.totals.has_empty else self.totals
        return self.space.project(totals.means(self.space.anchor, self.centers), self.centers)

    @cached_property
    def inertia(self) -> float:
        """Σᵢ wᵢ ‖xᵢ − c(xᵢ)‖²."""
        return self.rows.map_reduce(inertia, self.labels, self.centers)

    def renumbered(self, order: Ints) -> Assignment:
        """Each row with its nearest center, once center `order[j]` has become center j."""
        return assign_nearest(self.rows, self.space, self.centers[order])


def assign_nearest(rows: RowBlocks, space: CenterSpace, centers: Floats) -> Assignment:
    """Give every row to its nearest center, and keep Hamerly bounds if the table is large."""
    if rows.n_rows * len(centers) * (rows.n_columns + PAIR_COLUMNS) < MIN_WORK_FOR_BOUNDS:
        labels, totals = rows.map_reduce_with_state(_assign, None, centers, space.anchor)
        return NearestAssignment(rows, space, centers, labels, totals.dense())
    radii = _neighborhood_radii(centers, rows.n_rows)
    states, totals = rows.map_reduce_with_state(_assign_with_bounds, radii, centers, space.anchor)
    return HamerlyAssignment(rows, space, centers, states.field(0), totals.dense(), states, radii)


class NearestAssignment(Assignment):
    """Each row is with its nearest center, and a tie goes to the lowest number.

    The totals are running sums, which follow only the rows that change cluster.
    """

    def moved_to(self, centers: Floats) -> NearestAssignment:
        rows, space = self.rows, self.space
        labels, change = rows.map_reduce_with_state(_assign, self.labels, centers, space.anchor)
        return NearestAssignment(rows, space, centers, labels, self._updated_totals(labels, change))

    def _updated_totals(self, labels: PerBlock, change: ClusterTotals) -> ClusterTotals:
        totals, k = self.totals + change, len(self.centers)
        if np.count_nonzero(totals.weight < CANCELED_SHARE * self.totals.weight):
            return self.rows.map_reduce(cluster_totals, labels, k, self.space.anchor).dense()
        return totals


def _assign(
    block: Rows, before: Ints | None, centers: Floats, anchor: Floats
) -> tuple[Ints, ClusterTotals]:
    """The block's new labels, and what they add to the totals of any labels from before."""
    labels = block.nearest(centers)
    return labels, cluster_totals(block, labels, len(centers), anchor, before)


# --- Hamerly bounds ---

# Margins are float32. Derived: this share of a length is eight roundings, which is more than a
# margin goes through in a step.
FLOAT32_SLACK = 2.0**-21
# To gather a row costs as much as to measure it against this many centers (a heuristic of speed).
GATHER_CENTERS = 8
# The limits on neighborhoods are heuristics of speed, and change no label. At first, a neighborhood
# takes in this many other centers.
N_NEIGHBORS = 8
# With more columns, a row is too far from its own center for R − 2u to be positive.
NEIGHBORHOOD_MAX_COLUMNS = 4
# Each step measures all pairs of centers, which must be little beside the work on the rows.
NEIGHBORHOOD_MIN_ROWS_PER_CENTER = 100
NEIGHBORHOOD_MAX_CENTERS = 1024

# The labels and the margins of a block's rows.
RowState = tuple[Ints, Floats]
# Each center's R, or None if there are no neighborhoods.
Radii = Floats | None


class HamerlyAssignment(NearestAssignment):
    """The nearest centers, from a look at only the rows that may have changed (Hamerly, 2010).

    Hamerly keeps two bounds for each row: u, above the distance to its own center, and l, below the
    distance to any other. Here a row keeps only their difference, the *margin* l − u. By the
    triangle inequality, a step takes from it no more than the move of the row's own center plus the
    largest move of any. While the margin is positive, the row cannot have changed cluster.

    With few columns and many centers, most centers are far away, and it is a waste to pay for their
    moves. So, beyond Hamerly, each center has a neighborhood of radius R, and l is capped at R − u.
    A center outside the neighborhood is at least that far from the row, however far it has just
    moved. Then only the largest move inside the neighborhood counts.
    """

    # Each block's `RowState`. On Dask, to pass its two parts separately would take two more tasks.
    states: PerBlock
    radii: Radii

    def moved_to(self, centers: Floats) -> HamerlyAssignment:
        moves = np.sqrt(squared_norms(centers - self.centers))
        if self.radii is None:
            losses = moves + moves.max()
        else:
            is_neighbor = squared_distances(centers, centers) <= self.radii[:, None] ** 2
            losses = moves + (moves * is_neighbor).max(axis=1)
        arguments = self.states, losses, self.radii, centers, self.space.anchor
        states, change = self.rows.map_reduce_with_state(_reassign_with_bounds, *arguments)
        labels = states.field(0)
        totals = self._updated_totals(labels, change)
        return replace(self, centers=centers, labels=labels, totals=totals, states=states)

    def renumbered(self, order: Ints) -> Assignment:
        """The margins stay valid, so a step of no length measures little but the tied rows."""
        radii = None if self.radii is None else self.radii[order]
        states = self.rows.map_state(self.states, _renumber, np.argsort(order))
        centers, totals = self.centers[order], self.totals[order]
        same = replace(self, centers=centers, totals=totals, states=states, radii=radii)
        return same.moved_to(centers)


def _renumber(state: RowState, new_numbers: Ints) -> RowState:
    labels, margins = state
    return new_numbers.astype(labels.dtype).take(labels), margins


def _neighborhood_radii(centers: Floats, n_rows: int) -> Radii:
    """Each center's R, or None where neighborhoods would cost more than they save.

    The radii stay as they are for the whole run, since the margins were capped by them.
    """
    k, d = centers.shape
    most_centers = min(n_rows / NEIGHBORHOOD_MIN_ROWS_PER_CENTER, NEIGHBORHOOD_MAX_CENTERS)
    if d > NEIGHBORHOOD_MAX_COLUMNS or not 4 * N_NEIGHBORS <= k <= most_centers:
        return None
    squares = squared_distances(centers, centers)
    return np.sqrt(np.partition(squares, N_NEIGHBORS, axis=1)[:, N_NEIGHBORS])


def _assign_with_bounds(
    block: Rows, radii: Radii, centers: Floats, anchor: Floats
) -> tuple[RowState, ClusterTotals]:
    labels, margins = _measure(block, ALL, radii, centers)
    return (labels, margins), cluster_totals(block, labels, len(centers), anchor)


def _measure(block: Rows, index: Index, radii: Radii, centers: Floats) -> RowState:
    """The nearest centers of the indexed rows, and their margins."""
    labels, upper, lower = block.nearest_with_bounds(centers, index)
    if radii is not None:
        lower = np.minimum(lower, _to_float32(radii * (1 - FLOAT32_SLACK)).take(labels) - upper)
    return labels, lower - upper


def _reassign_with_bounds(
    block: Rows, old: RowState, losses: Floats, radii: Radii, centers: Floats, anchor: Floats
) -> tuple[RowState, ClusterTotals]:
    """Take each cluster's loss from its rows' margins, and measure the rows that have none left."""
    before, old_margins = old
    margins = _to_float32(losses * (1 + FLOAT32_SLACK))[before]
    np.subtract(old_margins, margins, out=margins)
    margins *= 1 - FLOAT32_SLACK
    is_stale, k = margins <= 0, len(centers)
    are_most = np.count_nonzero(is_stale) * (k + GATHER_CENTERS) > len(block) * k
    stale, labels = ALL if are_most else is_stale.nonzero()[0], before.copy()
    labels[stale], margins[stale] = _measure(block, stale, radii, centers)
    return (labels, margins), cluster_totals(block, labels, len(centers), anchor, before)


def _to_float32(lengths: Floats) -> Floats:
    """Lengths are clipped so as not to overflow. No margin is as long as those that are clipped."""
    return np.minimum(lengths, FLOAT32_LIMIT).astype(np.float32)


# --- Momentum ---

# After t steps in one direction, the share t / (t + MOMENTUM_RAMP) of the last move is kept. This
# is a heuristic, in the form of Nesterov's schedule.
MOMENTUM_RAMP = 2
# After so many restarts the end is near, and plain steps, which cannot cycle, take over. The number
# is a heuristic.
MAX_RESTARTS = 10


class Momentum:
    """Heavy-ball momentum for the centers, with a restart from rest whenever it overshoots.

    Where clusters overlap, the centers creep the same way for hundreds of steps. Adding most of the
    last move to each step covers that ground in half of them. The fixed points are Lloyd's.
    """

    def __init__(self) -> None:
        self._velocity: Floats = np.zeros((1, 1))
        self._n_steps = self._n_restarts = 0

    def extrapolate(self, means: Floats, assignment: Assignment) -> Floats:
        """The next centers, means + t / (t + MOMENTUM_RAMP) · velocity, or the means on a restart.

        It restarts unless Lloyd's step goes the same way: Σⱼ weightⱼ · stepⱼ · velocityⱼ > 0.
        """
        step = means - assignment.centers
        agrees = np.einsum("ij,ij,i->", step, self._velocity, assignment.totals.weight) > 0
        # The jump that relocates an empty cluster is no direction to go on in.
        if not agrees or assignment.totals.has_empty or self._n_restarts == MAX_RESTARTS:
            self._n_restarts += self._n_steps > 1
            self._velocity, self._n_steps = step, 0
            return means
        carried = self._n_steps / (self._n_steps + MOMENTUM_RAMP) * self._velocity
        self._velocity = step + carried
        self._n_steps += 1
        return assignment.space.project(means + carried, means)


# --- Empty clusters ---


def _relocate_empty_clusters(assignment: Assignment) -> ClusterTotals:
    """The totals, once each empty cluster has the farthest row of a cluster that can spare one.

    A row moves together with its copies, so the outcome is the same whether duplicates come as
    repeats or as weights, and however the rows are cut into blocks.
    """
    totals, labels = assignment.totals, assignment.labels
    empty = np.flatnonzero(totals.count == 0).tolist()
    found = assignment.rows.map_reduce(_farthest_rows, labels, assignment.centers, len(empty))
    sums, weight, count = totals.sums.copy(order="K"), totals.weight.copy(), totals.count.copy()
    # Sorting puts together the copies of a row that different blocks have found.
    distinct = groupby(sorted(found, reverse=True), key=attrgetter("label", "values"))
    for (donor, values), copies in islice(distinct, len(empty)):
        far_weight, n_copies = np.sum([(far.weight, far.n_copies) for far in copies], axis=0)
        if count[donor] > n_copies and weight[donor] > far_weight:
            cluster = empty.pop(0)
            sums[cluster] = far_weight * (np.frombuffer(values) - assignment.space.anchor)
            weight[cluster], count[cluster] = far_weight, n_copies
            for total in sums, weight, count:
                total[donor] -= total[cluster]
    return ClusterTotals(sums, weight, count)


class FarRow(NamedTuple):
    """A row far from its center, with the total weight and the number of its copies."""

    # Its error, and what breaks a tie in that.
    rank: tuple[float, float]
    label: int
    # The row as bytes, which compare as a whole.
    values: bytes
    weight: float
    n_copies: int


def _farthest_rows(block: Rows, labels: Ints, centers: Floats, n_wanted: int) -> list[FarRow]:
    """The block's distinct rows of greatest error, among those that have weight and any error."""
    weights = block.weights_of()
    # Rows at both ends of a cluster can be equally far. Rounding must not choose between them, so
    # errors are cut to 30 bits, and ties go by the distance to a point off to one side.
    fraction, exponent = np.frexp(np.where(weights > 0, block.squared_errors(centers, labels), 0))
    errors = np.ldexp(np.rint(fraction * 2**30), exponent - 30)
    found: list[FarRow] = []
    while len(found) < n_wanted and errors.any():
        tied = np.flatnonzero(errors == errors.max())
        tie_breakers = block.distances(np.pi * centers[:1], tied)[0]
        far = tied[tie_breakers.argmax()]
        row = block.read(slice(far, far + 1)) + 0.0  # Adding 0 turns −0 into 0.
        copies = tied[block.distances(row, tied)[0] == 0]
        rank = errors[far], tie_breakers.max()
        found.append(FarRow(rank, labels[far], row.tobytes(), weights[copies].sum(), len(copies)))
        errors[copies] = 0
    return found
