"""The assignment step under size limits, solved as an optimal transport problem.

Send the weight wᵢ of each of n rows to k clusters, at the cost Cⱼᵢ = ‖xᵢ − cⱼ‖² for each unit, so
that every cluster's size lies between its limits and the total cost is least. Tables are (k, n).

The dual problem has only one variable for each cluster, its *potential* vⱼ: a price for joining it,
and so the negative of Kantorovich's. Each row goes where Cⱼᵢ + vⱼ is least. By complementary
slackness, those labels are optimal if every cluster with vⱼ > 0 is at its maximum, and every one
with vⱼ < 0 is at its minimum. A row's *margin* is how much more it would pay for its second choice.
The potentials are up to the rows of small margin, near the boundaries between clusters.

1. Newton's method on an entropic problem (Cuturi, 2013), over a sample of the boundary rows, brings
   the potentials near to the optimum.
2. A minimum-cost flow over the rows nearest to a boundary finishes the job exactly. A pass over all
   rows proves that no other would rather move.

The constants are heuristics of speed, unless they say otherwise. Step 2 is exact from any start.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from clustering._core.blocks import PerBlock, RowBlocks, uniforms
from clustering._core.distances import tiles, two_smallest
from clustering._core.rows import Rows, block_positions
from clustering._core.types import ALL, Floats, Frozen, Index, Ints

# Sums of weights are trusted to this share of themselves, which is some thousands of roundings.
WEIGHT_ROUNDING = 1e-12

# With this many misplaced rows for each cluster, it is quicker to move them one by one.
FEW_ROWS_PER_CLUSTER = 4
# Or with this share of all rows, since a round of Newton's method goes over them all.
FEW_ROWS_SHARE = 5e-4
# A round draws the row whose margin has rank r in its cluster with probability DRAWS_PER_ROOT · √(n
# / k) / (r + the rows that have to move).
DRAWS_PER_ROOT = 1.5
# A far row stands for many, so its temperature is at least this share of its own margin.
FAR_SMOOTHING = 1 / 12
# A round stops at this share of the misplaced weight, as its sample is too noisy to do better.
TARGET_SHARE = 0.1
# Equal rows change cluster together, so potentials may never place them. Rounds end after this many
# that leave more than half of the misplaced weight.
MAX_FAILED_ROUNDS = 3
# The exact solver starts with this many rows of each cluster.
BOUNDARY_ROWS = 50


def solve_transport(
    rows: RowBlocks, centers: Floats, limits: SizeLimits, potentials: Floats
) -> DualAssignment:
    """The labels of least cost within the limits, starting from a guess at the potentials.

    The optimum may split a few weighted rows. Each goes whole to the cluster that has most of it,
    so with weights the sizes may miss the limits by a little.
    """
    dual = approximate_potentials(DualAssignment.at(rows, centers, potentials), limits)
    return _solve_exactly(dual, limits)


def approximate_potentials(dual: DualAssignment, limits: SizeLimits) -> DualAssignment:
    """Step 1: the assignment at potentials that misplace only a few rows."""
    n_rows, total = dual.rows.n_rows, dual.sizes.sum()
    few = total * max(FEW_ROWS_PER_CLUSTER * len(dual.centers) / n_rows, FEW_ROWS_SHARE)
    misplaced, n_failures = limits.misplaced(dual.sizes, dual.potentials), 0
    while misplaced > few and n_failures < MAX_FAILED_ROUNDS:
        # Each row that has to move is misplaced twice: where it is, and where it should be.
        problem = _sampled_problem(dual, limits, moving_share=min(misplaced / total, 1) / 2)
        if not problem.temperatures.all():  # So many rows are tied that no potential parts them.
            break
        solution = problem.solve(dual.potentials, TARGET_SHARE * misplaced)
        dual = dual.with_potentials(solution.potentials)
        before, misplaced = misplaced, limits.misplaced(dual.sizes, dual.potentials)
        n_failures += misplaced > before / 2
    return dual


def _sampled_problem(
    dual: DualAssignment, limits: SizeLimits, moving_share: float
) -> EntropicTransport:
    """A small problem whose sizes answer to the potentials about as those of all rows do."""
    cluster_rows = dual.rows.n_rows / len(dual.centers)
    n_drawn, n_moving = DRAWS_PER_ROOT * cluster_rows**0.5, moving_share * cluster_rows
    sample = dual.sample(lambda ranks: np.maximum(n_drawn / (ranks + n_moving), ranks == 0))
    # Each cluster's sample is scaled to the cluster's true size.
    weights = sample.weights * dual.sizes[sample.labels] / sample.sizes[sample.labels]
    # The temperature smooths over about as many rows as have to move.
    order = sample.margins.argsort()
    last_moving = order[weights[order].cumsum().searchsorted(moving_share * weights.sum())]
    temperatures = np.maximum(sample.margins[last_moving], FAR_SMOOTHING * sample.margins)
    return EntropicTransport(np.ascontiguousarray(sample.costs), weights, temperatures, limits)


def _solve_exactly(dual: DualAssignment, limits: SizeLimits) -> DualAssignment:
    """Step 2: the best labels for all rows, and potentials that prove it.

    The problem is solved for the rows nearest to a boundary, with all others held. If the new
    potentials tempt other rows to move, or the limits cannot be met, then it is solved again with
    those rows in it, and with twice as many.
    """
    if not limits.misplaced(dual.sizes, dual.potentials):
        return dual
    k, rows_per_cluster = len(dual.centers), BOUNDARY_ROWS
    while True:
        near = dual.boundary(rows_per_cluster)
        room = limits.minus(dual.sizes - near.sizes)
        flow, potentials = min_cost_flow(near, dual.potentials, room)
        labels = flow.argmax(axis=0)
        trial = dual.with_potentials(potentials).with_labels(near.positions, labels)

        split_sizes = trial.sizes - _cluster_sizes(labels, near.weights, k) + flow.sum(axis=1)
        rounding = WEIGHT_ROUNDING * k * dual.sizes.sum()
        is_optimal = limits.misplaced(split_sizes, potentials) <= rounding
        if is_optimal or rows_per_cluster >= dual.rows.n_rows:
            return trial
        dual, rows_per_cluster = dual.with_zero_margins(trial), 2 * rows_per_cluster


class SizeLimits(NamedTuple):
    """The least and the most weight that each cluster may hold, (k,) each."""

    low: Floats
    high: Floats

    def minus(self, sizes: Floats) -> SizeLimits:
        """The limits for the other rows, once the clusters hold this much."""
        return SizeLimits(self.low - sizes, self.high - sizes)

    def scaled(self, factor: float) -> SizeLimits:
        """The limits for rows that have `factor` times the weight."""
        return SizeLimits(self.low * factor, self.high * factor)

    def target_sizes(self, sizes: Floats, potentials: Floats) -> Floats:
        """The sizes nearest to `sizes` that meet the limits and complementary slackness."""
        allowed = np.clip(sizes, self.low, self.high)
        return np.where(potentials > 0, self.high, np.where(potentials < 0, self.low, allowed))

    def misplaced(self, sizes: Floats, potentials: Floats) -> float:
        """The misplaced weight, Σⱼ |sizeⱼ − targetⱼ|. It is 0 at the optimum."""
        return float(np.abs(sizes - self.target_sizes(sizes, potentials)).sum())

    def violations(self, sizes: Floats) -> Floats:
        """How far each size is above its maximum, or if negative, below its minimum."""
        violations = sizes - np.clip(sizes, self.low, self.high)
        return np.where(np.abs(violations) > WEIGHT_ROUNDING * np.abs(sizes), violations, 0)


# --- The assignment at given potentials ---

# The probability that a row is drawn, from its rank by margin among the rows of its cluster.
ByRank = Callable[[Floats], Floats]


class DualAssignment(Frozen):
    """Where every row goes at some potentials, how narrowly, and the sizes that result."""

    rows: RowBlocks
    centers: Floats
    potentials: Floats
    # Each block's `RowChoices`.
    choices: PerBlock
    sizes: Floats

    @classmethod
    def at(cls, rows: RowBlocks, centers: Floats, potentials: Floats) -> DualAssignment:
        choices, sizes = rows.map_reduce_with_state(_choose, centers, potentials)
        return cls(rows, centers, potentials, choices, sizes)

    def with_potentials(self, potentials: Floats) -> DualAssignment:
        """The assignment to the same centers at other potentials."""
        arguments = self.choices, self.centers, self.potentials, potentials
        choices, sizes = self.rows.map_reduce_with_state(_choose_again, *arguments)
        return replace(self, potentials=potentials, choices=choices, sizes=sizes)

    def with_labels(self, positions: Ints, labels: Ints) -> DualAssignment:
        """The same, with these labels for the rows at these positions."""
        arguments = self.choices, positions, labels, len(self.centers)
        choices, sizes = self.rows.map_reduce_with_state(_relabel, *arguments)
        return replace(self, choices=choices, sizes=sizes)

    def with_zero_margins(self, other: DualAssignment) -> DualAssignment:
        """The same, with no margin for the rows that have another label in `other`."""
        choices, _ = self.rows.map_reduce_with_state(_zero_margins, self.choices, other.choices)
        return replace(self, choices=choices)

    def boundary(self, rows_per_cluster: int) -> BoundaryRows:
        """About so many rows of each cluster, those of least margin, and all that have none."""
        return self.sample(lambda ranks: np.where(ranks < rows_per_cluster, 1.0, 0.0))

    def sample(self, probability: ByRank) -> BoundaryRows:
        """The rows of no margin, and a Poisson sample of the others."""
        parts = self.rows.map_reduce(_draw, self.choices, probability, self.centers, self.sizes)
        return BoundaryRows(*(np.concatenate(field, axis=-1) for field in zip(*parts, strict=True)))


class RowChoices(NamedTuple):
    """For each row of a block: its cheapest cluster, and a lower bound on its margin."""

    labels: Ints
    margins: Floats


class BoundaryRows(NamedTuple):
    """A sample of the rows near the boundaries between clusters."""

    positions: Ints
    labels: Ints
    margins: Floats
    # Each row's weight, over the probability with which it was drawn.
    weights: Floats
    # The (k, n) squared distances.
    costs: Floats

    @property
    def sizes(self) -> Floats:
        """The weight of these rows in each cluster."""
        return _cluster_sizes(self.labels, self.weights, len(self.costs))


def _choose(block: Rows, centers: Floats, potentials: Floats) -> tuple[RowChoices, Floats]:
    choices = _cheapest(block, ALL, centers, potentials)
    return choices, _cluster_sizes(choices.labels, block.weights_of(), len(centers))


def _choose_again(
    block: Rows, before: RowChoices, centers: Floats, old: Floats, new: Floats
) -> tuple[RowChoices, Floats]:
    """From old potentials to new ones. Only rows whose margin may have halved are measured."""
    rises = new - old
    losses = (rises - rises.min()).take(before.labels)
    labels, margins = before.labels.copy(), before.margins - losses
    stale = np.flatnonzero(margins < losses)
    labels[stale], margins[stale] = _cheapest(block, stale, centers, new)
    sizes = _cluster_sizes(labels, block.weights_of(), len(centers))
    return RowChoices(labels, margins), sizes


def _cheapest(block: Rows, index: Index, centers: Floats, potentials: Floats) -> RowChoices:
    """argminⱼ (Cⱼᵢ + vⱼ) for the indexed rows: from float32 where its bounds prove it."""
    labels, margins = np.empty(block.count(index), np.intp), np.zeros(block.count(index))
    if not block.is_tiny(index, len(centers)):
        with np.errstate(over="ignore", invalid="ignore"):
            for tile, rows in block.float32_tiles(index, len(centers)):
                labels[tile], own, other = rows.bounds(centers, potentials - potentials.min())
                margins[tile] = np.square(other, dtype=float) - np.square(own, dtype=float)
    unproved = np.flatnonzero(~(margins > 0))
    for tile in tiles(len(unproved), block.search_width(len(centers))):
        places = unproved[tile]
        costs = block.distances(centers, block_positions(index, places))
        labels[places], least, second = two_smallest(np.add(costs, potentials[:, None], order="C"))
        margins[places] = second - least
    return RowChoices(labels, margins)


def _relabel(
    block: Rows, before: RowChoices, positions: Ints, new_labels: Ints, k: int
) -> tuple[RowChoices, Floats]:
    is_here = (positions >= block.start) & (positions < block.start + len(block))
    labels = before.labels.copy()
    labels[positions[is_here] - block.start] = new_labels[is_here]
    return before._replace(labels=labels), _cluster_sizes(labels, block.weights_of(), k)


def _zero_margins(block: Rows, own: RowChoices, other: RowChoices) -> tuple[RowChoices, int]:
    return own._replace(margins=np.where(own.labels == other.labels, own.margins, 0)), 0


def _draw(
    block: Rows, choices: RowChoices, probability: ByRank, centers: Floats, sizes: Floats
) -> list[BoundaryRows]:
    weights, k = block.weights_of(), len(centers)
    by_margin = choices.margins.argsort()
    by_margin = by_margin[weights[by_margin] > 0]
    order = by_margin[choices.labels[by_margin].astype(np.int16).argsort(kind="stable")]
    labels, margins, weights = choices.labels[order], choices.margins[order], weights[order]

    # A rank in the block, over the block's share of the cluster, estimates the rank among all rows.
    ranks_in_block = np.arange(len(order)) - labels.searchsorted(np.arange(k))[labels]
    ranks = ranks_in_block * sizes[labels] / _cluster_sizes(labels, weights, k)[labels]
    chances = np.where(margins > 0, np.minimum(probability(ranks), 1), 1)
    drawn = np.flatnonzero(uniforms(block, seed=0)[order] < chances)
    positions, costs = block.start + order[drawn], block.distances(centers, order[drawn])
    weights = weights[drawn] / chances[drawn]
    return [BoundaryRows(positions, labels[drawn], margins[drawn], weights, costs)]


def _cluster_sizes(labels: Ints, weights: Floats, k: int) -> Floats:
    return np.bincount(labels, weights, k).astype(np.float64)


# --- Entropic transport, by Newton's method ---

# Exponents are cut off at minus this. Less is as good as 0, and would slow the arithmetic down.
MAX_EXPONENT = 30.0
MAX_NEWTON_STEPS = 20
# The first step changes no potential by more than this many temperatures. That trust radius grows
# by RADIUS_FACTOR after a step that gains, and shrinks by it after one that loses.
FIRST_RADIUS = 8.0
RADIUS_FACTOR = 4.0
# Raising all potentials alike changes no size, so the Hessian is singular. This share of its
# largest degree is added to its diagonal.
RIDGE = 1e-9


class EntropicTransport(NamedTuple):
    """Transport with an entropy term, in which each row has a weight wᵢ and a temperature Tᵢ.

    Row i is shared among the clusters by a softmax: rⱼᵢ ∝ exp(−(Cⱼᵢ + vⱼ) / Tᵢ). Sizes are then
    smooth in the potentials, and the right potentials maximize the concave dual

        −Σᵢ wᵢ Tᵢ log Σⱼ exp(−(Cⱼᵢ + vⱼ) / Tᵢ) − Σⱼ vⱼ·targetⱼ,

    whose gradient is each cluster's size less its target. The colder, the nearer they are to exact.
    Cuturi (2013) has one temperature, and solves by Sinkhorn's scaling in place of Newton's method.
    """

    costs: Floats
    weights: Floats
    temperatures: Floats
    limits: SizeLimits

    def solve(self, potentials: Floats, tolerance: float) -> SoftAssignment:
        """Raise the dual by damped Newton steps, until at most `tolerance` is misplaced."""
        best = self._soft_assignment(potentials)
        radius = FIRST_RADIUS * self.temperatures.min()
        for _ in range(MAX_NEWTON_STEPS):
            if np.abs(best.gradient).sum() <= tolerance or not radius:
                break
            trial = self._soft_assignment(self._newton_step(best, radius))
            if trial.objective > best.objective:
                best, radius = trial, radius * RADIUS_FACTOR
            else:
                radius = np.abs(trial.potentials - best.potentials).max() / RADIUS_FACTOR
        return best

    def _soft_assignment(self, potentials: Floats) -> SoftAssignment:
        table = self.costs + potentials[:, None]
        least = table.min(axis=0)
        # In place, and then in float32, the table becomes the exponents, and then the softmax.
        np.subtract(least, table, out=table)
        with np.errstate(over="ignore"):
            softmax = np.divide(table, self.temperatures, out=np.empty(table.shape, np.float32))
        np.exp(np.maximum(softmax, -MAX_EXPONENT, out=softmax), out=softmax)
        totals = softmax.sum(axis=0)
        softmax /= totals
        sizes = (softmax @ self.weights.astype(np.float32)).astype(np.float64)
        soft_minimum = self.weights @ (least - self.temperatures * np.log(totals))
        targets = self.limits.target_sizes(sizes, potentials)
        objective = soft_minimum - potentials @ targets
        return SoftAssignment(potentials, softmax, sizes - targets, objective)

    def _newton_step(self, present: SoftAssignment, radius: float) -> Floats:
        """The potentials v + (L + λI)⁻¹·gradient, where λ keeps the step within `radius`.

        L, minus the Hessian, is the Laplacian of a graph on the clusters. The edge from j to l is
        Σᵢ wᵢ rⱼᵢ rₗᵢ / Tᵢ: the weight that passes between them for a unit of potential.
        """
        potentials, responsibilities, gradient, _ = present
        mobility = self.weights / self.temperatures
        scaled = responsibilities * np.sqrt(mobility / mobility.max()).astype(np.float32)
        edges = (scaled @ scaled.T).astype(np.float64) * mobility.max()
        degrees = edges.sum(axis=1)
        damping = np.abs(gradient).max() / radius + RIDGE * degrees.max()
        laplacian = np.diag(degrees + damping) - edges

        # The active set: 1 for a cluster held at its maximum, −1 at its minimum, and 0 if free.
        side = np.sign(np.where(potentials != 0, potentials, gradient))
        has_room = self.limits.low < self.limits.high
        active = np.flatnonzero((side != 0) | ~has_room)
        potentials = potentials.copy()
        potentials[active] += np.linalg.solve(laplacian[active][:, active], gradient[active])
        # Past zero a potential would answer to the other limit, so it stops there.
        return np.where((potentials * side < 0) & has_room, 0, potentials)


class SoftAssignment(NamedTuple):
    """How the rows are shared among the clusters at some potentials, and the dual there."""

    potentials: Floats
    # The (k, n) table of r, in which each row's shares add up to 1.
    responsibilities: Floats
    gradient: Floats
    objective: float


# --- Exact transport, by successive shortest paths ---


def min_cost_flow(
    rows: BoundaryRows, potentials: Floats, limits: SizeLimits
) -> tuple[Floats, Floats]:
    """The (k, n) weight of each row in each cluster at least cost, and potentials that prove it.

    It starts from the rows' labels, their cheapest clusters at `potentials`. Any potentials will
    do, but the work grows with the number of rows that they misplace. Limits that cannot be met are
    missed. If all weights are 1 and the limits are whole numbers, no row is split.
    """
    k, n = rows.costs.shape
    targets = limits.target_sizes(rows.sizes, potentials)
    # Every cluster is filled to its maximum with the help of its slack: one more row, as heavy as
    # the room between the limits. What is not needed of it lies in one more cluster, the reserve.
    slacks, clusters, reserve = n + np.arange(k), np.arange(k), k
    costs, flow = np.full((n + k, k + 1), np.inf), np.zeros((n + k, k + 1), order="F")
    costs[:n, :k] = rows.costs.T
    costs[slacks, clusters] = costs[slacks, reserve] = 0
    flow[np.arange(n), rows.labels] = rows.weights
    flow[slacks, clusters], flow[slacks, reserve] = limits.high - targets, targets - limits.low
    excess = flow.sum(axis=0) - np.append(limits.high, rows.weights.sum() - limits.low.sum())

    potentials = ResidualNetwork(costs, flow, excess).balance(np.append(potentials, 0))
    return flow[:n, :k].T, potentials[:k] - potentials[reserve]


class ResidualNetwork:
    """The residual graph of a flow that is the cheapest for its own sizes.

    The nodes are the clusters alone. The arc from a to b stands for the row of a that is cheapest
    to move to b. Here `costs` and `flow` are (rows, clusters), and `flow` is changed in place.
    """

    def __init__(self, costs: Floats, flow: Floats, excess: Floats) -> None:
        self.costs, self.flow = costs, flow
        # What each cluster must still send away, or if negative, receive.
        self.excess = excess
        self.arcs = np.empty((len(excess), len(excess)))
        # For each cluster: its rows, and what it costs to move each of them to each cluster.
        self.moves: dict[int, tuple[Ints, Floats]] = {}
        for cluster in range(len(excess)):
            self._update_arcs(cluster)

    def balance(self, potentials: Floats) -> Floats:
        """Send every excess along the shortest paths, and return the potentials at the end."""
        negligible = WEIGHT_ROUNDING * self.flow.sum() / len(potentials)
        # The complete graph is made only once, as that takes longer than a search in it.
        m, places = len(self.arcs), np.arange(self.arcs.size + 1, dtype=np.int32)
        graph = csr_array((np.ones(m * m), places[:-1] % m, places[::m].copy()), (m, m))
        search = partial(dijkstra, graph, return_predecessors=True, min_only=True)
        while True:
            # These are the reduced costs, of which none is negative but by rounding.
            graph.data = np.maximum(self.arcs + potentials - potentials[:, None], 0).ravel()
            lengths, previous, _ = search(indices=np.flatnonzero(self.excess > negligible))
            sinks = np.flatnonzero((self.excess < -negligible) & np.isfinite(lengths))
            if not len(sinks):
                return potentials
            # At these potentials the moves along the paths are free, and no other move gains.
            potentials = potentials - np.minimum(lengths, lengths[sinks].max())
            paths = [_path_to(sink, previous) for sink in sinks.tolist()]
            used = [path for path in paths if self._augment(path)]
            for cluster in set().union(*used):
                self._update_arcs(cluster)

    def _augment(self, path: list[int]) -> bool:
        """Send as much as the ends need and the arcs can still carry. False if that is nothing."""
        amount = min(self.excess[path[0]], -self.excess[path[-1]])
        steps = []
        for a, b in pairwise(path):
            rows, rises = self.moves[a]
            cheapest = rows[rises[:, b] <= self.arcs[a, b]].tolist()  # Several, if rows repeat.
            amount = min(amount, sum(self.flow[row, a] for row in cheapest))
            if amount <= 0:
                return False
            steps.append((cheapest, a, b))
        for cheapest, a, b in steps:
            left = amount
            for row in cheapest:
                moved = min(left, self.flow[row, a])
                self.flow[row, a] -= moved
                self.flow[row, b] += moved
                left -= moved
        self.excess[path[0]] -= amount
        self.excess[path[-1]] += amount
        return True

    def _update_arcs(self, cluster: int) -> None:
        rows = self.flow[:, cluster].nonzero()[0]
        costs = self.costs.take(rows, axis=0)
        rises = costs - costs[:, cluster, None]
        self.moves[cluster] = rows, rises
        self.arcs[cluster] = rises.min(axis=0, initial=np.inf)


def _path_to(sink: int, previous: Ints) -> list[int]:
    """The path from a source, whose `previous` node is negative."""
    path = [sink]
    while previous[path[-1]] >= 0:
        path.append(previous.item(path[-1]))
    return path[::-1]
