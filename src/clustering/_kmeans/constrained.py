"""Constrained k-means (Bradley, Bennett and Demiriz, 2000): limits on the size of every cluster.

It is Lloyd's iteration with another assignment step, which `transport` solves: each row goes where
its squared distance plus the cluster's potential is least. A size is a number of rows, or a weight.

1. Start as plain k-means does. Adapt the default start to the limits on a sample, by deterministic
   annealing and random swaps. A start that the caller chose is used as it is.
2. Run Lloyd's iteration with `ConstrainedAssignment`.
3. The optimum may split a weighted row between clusters. If giving it to one of them violates a
   limit, repack a few rows.

The constants are heuristics, unless they say otherwise.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property, partial
from operator import attrgetter, itemgetter
from typing import Any, cast

import numpy as np
from numpy.random import Generator
from scipy import sparse
from scipy.cluster.hierarchy import leaves_list, ward
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.spatial.distance import pdist

from clustering._core.blocks import ArrayBlocks, RowBlocks, count_and_weight, sample_rows
from clustering._core.model import Record
from clustering._core.rows import Rows
from clustering._core.stats import Candidates
from clustering._core.summaries import (
    cluster_totals,
    in_units,
    inertia,
    order_by_size,
    unit_for_points,
)
from clustering._core.types import Floats, Frozen, Ints, Progress
from clustering._formatting import check_limit
from clustering._kmeans.fit import KMeansResult, KMeansSettings, ignore_zero_rows
from clustering._kmeans.init import spin
from clustering._kmeans.lloyd import Assignment, CenterSpace, StoppingRule, iterate, tolerance_rule
from clustering._kmeans.transport import (
    WEIGHT_ROUNDING,
    BoundaryRows,
    DualAssignment,
    EntropicTransport,
    SizeLimits,
    solve_transport,
)


def constrained_kmeans(
    rows: RowBlocks, limits: SizeLimits, settings: KMeansSettings, rng: Generator
) -> KMeansResult:
    """The best of `n_init` runs. With weights, its sizes may still violate the limits.

    Under the cosine metric, rows of zeros cost the same anywhere and add nothing to a direction, so
    they count only toward sizes.
    """
    rows = rows.cache(lambda block: block)  # Where they must be read, read them once.
    space = CenterSpace.of(rows, settings.spherical)
    problem = ConstrainedProblem(rows, space, limits)
    k, nonzero = len(limits.low), problem.nonzero_rows

    def run() -> KMeansResult:
        centers = settings.start(nonzero, space, k, rng)
        if settings.has_default_start and k > 1:
            centers, potentials, stop = _adapt_start(problem, centers, settings, rng)
        else:
            potentials, stop = np.zeros(k), tolerance_rule(nonzero, space, settings.tol)

        assign = partial(problem.assign, centers, potentials)
        end, n_iter, converged = iterate(
            assign, settings.max_iter, stop, stored_as=settings.dtype, progress=settings.progress
        )
        assert isinstance(end, ConstrainedAssignment)  # An assignment moves to one of its own kind.
        if limits.violations(end.totals.weight).any():
            end = problem.assignment_of(_repack(end.dual, limits))
            centers = space.project(end.totals.means(space.anchor, end.centers), end.centers)
            end = replace(end, centers=centers.astype(settings.dtype).astype(np.float64))
        squares = nonzero.map_reduce(inertia, end.labels, end.centers)
        sizes = end.totals.weight
        order = np.arange(k) if settings.keep_order else order_by_size(sizes, end.centers)
        labels = rows.map_concat(_final_labels, end.labels, end.centers, order, dtype=np.int32)
        return KMeansResult(end.centers[order], labels, squares, sizes[order], n_iter, converged)

    runs = (run() for _ in range(settings.n_init))
    return min(runs, key=lambda end: (np.abs(limits.violations(end.sizes)).sum(), end.inertia))


class ConstrainedProblem(Frozen):
    """Rows to cluster, where their centers live, and the limits on the clusters' sizes."""

    rows: RowBlocks
    space: CenterSpace
    limits: SizeLimits

    @cached_property
    def nonzero_rows(self) -> RowBlocks:
        """The rows that place the centers: under the cosine metric, not those that are all zero."""
        return self.rows.map(ignore_zero_rows) if self.space.spherical else self.rows

    def assign(self, centers: Floats, potentials: Floats) -> ConstrainedAssignment:
        """Assign every row within the limits, starting from a guess at the potentials."""
        return self.assignment_of(solve_transport(self.rows, centers, self.limits, potentials))

    def assignment_of(self, dual: DualAssignment) -> ConstrainedAssignment:
        """The labels of a solved transport problem, with the totals of their clusters."""
        rows, space, centers, labels = self.rows, self.space, dual.centers, dual.choices.field(0)
        totals = rows.map_reduce(cluster_totals, labels, len(centers), space.anchor).dense()
        return ConstrainedAssignment(rows, space, centers, labels, totals, self, dual)


class ConstrainedAssignment(Assignment):
    """The labels of least inertia within the limits. Each step starts from the last potentials."""

    problem: ConstrainedProblem
    dual: DualAssignment

    def moved_to(self, centers: Floats) -> ConstrainedAssignment:
        new = self.problem.assign(centers, self.dual.potentials)
        if self.problem.limits.misplaced(new.dual.sizes, new.dual.potentials):
            # Weighted rows were made whole, which can cycle. So new labels must lower the inertia.
            return min(replace(self, centers=centers), new, key=attrgetter("inertia"))
        return new


def _final_labels(block: Rows, labels: Ints, centers: Floats, order: Ints) -> Ints:
    """The labels, with `order[j]` as cluster j. A row of no weight goes to its nearest center."""
    labels, weightless = np.argsort(order)[labels], np.flatnonzero(block.weights_of() == 0)
    labels[weightless] = block.nearest(centers[order], weightless)
    return labels


# --- Adapting the default start ---

# The search for centers has this many rows for each cluster.
SEARCH_ROWS = 50
# If the table has LARGE_TABLE_ROWS for each, Lloyd's iteration goes on with REFINE_ROWS for each.
LARGE_TABLE_ROWS = 2_500
REFINE_ROWS = 600
REFINE_ITERATIONS = 30
# Iterations then end once one gains less than this many times `tol` of the inertia. On a large
# table the sample has done the fine work, and a pass costs far more.
GAIN_PER_TOL = 10
GAIN_PER_TOL_IF_LARGE = 100
# A sample's strata are the Voronoi cells of this many random rows for each cluster. It is drawn
# from a pool of POOL_ROWS for each.
STRATA_PER_CLUSTER = 4
POOL_ROWS = 1000
# A cluster whose responsibilities add up to less than this has no rows in the sample.
MIN_SOFT_SIZE = 1e-3

# If more centers than this have to move, all are first apportioned anew.
FEW_CENTERS = 3
# The rounds in which apportioning scales the clusters' sizes until they suit the centers.
APPORTION_ROUNDS = 30
# The search ends after k swaps, or this many, that gain less than MIN_SWAP_GAIN of the inertia.
MAX_FAILED_SWAPS = 8
MIN_SWAP_GAIN = 0.005
# A swap's work grows as k², and its gain falls. So failures × k² may be no more than this.
MAX_SWAP_WORK = 10_000
# A swap draws the jth lowest and the jth highest potential with a probability ∝ this ** j.
RANK_DECAY = 0.6

# The temperature starts at this share of the rows' margins, and each step keeps COOLING of it.
FIRST_TEMPERATURE = 0.25
COOLING = 0.6
# After a swap it starts at this share of that, to leave the other centers where they are.
SWAP_TEMPERATURE = 0.3
# Cooling ends once the average row has this responsibility in one cluster. Annealing then ends at
# the first step that gains less than ANNEALING_TOL of the objective.
COLD_RESPONSIBILITY = 0.9
ANNEALING_TOL = 1e-3
MAX_ANNEALING_STEPS = 50
# The share of the rows that may be misplaced during annealing.
MISPLACED_SHARE = 0.03


def _adapt_start(
    problem: ConstrainedProblem, centers: Floats, settings: KMeansSettings, rng: Generator
) -> tuple[Floats, Floats, StoppingRule | None]:
    """Centers and potentials that suit the limits, and the stopping rule from there on."""
    sample = stratified_sample(problem, SEARCH_ROWS, rng)
    best = _swap_and_anneal(sample, centers, rng, settings.progress)
    tolerance = settings.tol * best.inertia / best.rows.n_rows
    stop = partial(_gain_is_small, GAIN_PER_TOL * tolerance)
    if problem.rows.n_rows >= LARGE_TABLE_ROWS * len(centers):
        larger = stratified_sample(problem, REFINE_ROWS, rng)
        assign = partial(larger.assign, best.centers, best.dual.potentials)
        best = cast("ConstrainedAssignment", iterate(assign, REFINE_ITERATIONS, stop).assignment)
        stop = partial(_gain_is_small, GAIN_PER_TOL_IF_LARGE * tolerance)
    return best.centers, best.dual.potentials, stop


def _gain_is_small(min_gain: float, centers: Floats, squared_moves: Floats) -> bool:
    """Whether the rows' mean error fell by little. A move to the mean lowers it by ‖Δc‖².

    Clusters that limits have cut out of one unimodal group can rotate about its center for a
    hundred costly iterations, and gain next to nothing.
    """
    return bool(squared_moves.mean() <= min_gain)


def stratified_sample(problem: ConstrainedProblem, rows_each: int, rng: Generator) -> SampleProblem:
    """Systematic sampling by weight, along a list in which neighbors stand together.

    The sample has `rows_each` rows for each cluster, and has each region's share of the rows right.
    """
    k, total = len(problem.limits.low), problem.rows.map_reduce(count_and_weight)[1]
    X, weights = sample_rows(problem.nonzero_rows, POOL_ROWS * k, rng)
    pool = ArrayBlocks.of(X)
    sites = pool.take(spin(weights, rng.random(STRATA_PER_CLUSTER * k)))
    sites = sites[leaves_list(ward(pdist(sites)))]  # In the order of a dendrogram's leaves.
    order = pool.map_concat(Rows.nearest, sites, dtype=np.intp).argsort(kind="stable")
    n = rows_each * k if np.ptp(weights) else min(rows_each * k, len(weights))
    steps = (np.arange(n) + rng.random()) / n
    X = X[order[spin(weights[order], steps)]]
    # These are the nearest limits that n rows can meet without being split.
    low, high = np.round(problem.limits.scaled(n / total))
    limits = SizeLimits(np.minimum(low, np.floor(n / k)), np.maximum(high, np.ceil(n / k)))
    return SampleProblem(ArrayBlocks.of(X), problem.space, limits, X)


class SampleProblem(ConstrainedProblem):
    """The problem for rows of weight 1 that stand for all, in which neighbors stand together."""

    X: Any

    def costs(self, centers: Floats) -> Floats:
        """The (k, n) table of squared distances."""
        parts = self.rows.map_reduce(lambda block: [block.distances(centers)])
        return np.ascontiguousarray(np.hstack(parts))

    def means(self, responsibilities: Floats, centers: Floats) -> Floats:
        """Soft means, μⱼ = Σᵢ rⱼᵢ xᵢ / Σᵢ rⱼᵢ, for r of (k, n). An empty cluster's center stays."""
        sums, sizes = responsibilities @ self.X, responsibilities.sum(axis=1, keepdims=True)
        means = np.divide(sums, sizes, out=centers.copy(), where=sizes > MIN_SOFT_SIZE)
        return self.space.project(means, centers)


def _swap_and_anneal(
    sample: SampleProblem, centers: Floats, rng: Generator, progress: Progress
) -> ConstrainedAssignment:
    """Turn centers that are good without limits into ones that are good with them.

    Limits can call for several centers where plain k-means has one, and Lloyd's iteration cannot
    carry them there. If many have to move, all are apportioned anew, by where the rows are. Then
    one center at a time moves from a cluster that has too few rows (a low potential) to one that
    has too many, as in random swap (Fränti, 2018). The move is kept if it lowers the inertia.
    """
    k, costs = len(centers), sample.costs(centers)
    least, next_least = np.partition(costs, 1, axis=0)[:2]
    nearest = costs.argmin(axis=0)
    sizes = np.bincount(nearest, minlength=k).astype(np.float64)
    violation = np.abs(sample.limits.violations(sizes)).sum()
    # A row's temperature follows the mean margin in its cluster, which is less in dense regions.
    margin_sums = np.bincount(nearest, next_least - least)
    temperatures = FIRST_TEMPERATURE * margin_sums[nearest] / sizes[nearest]
    if not violation or not temperatures.all():
        return sample.assign(centers, potentials=np.zeros(k))

    if violation / 2 > FEW_CENTERS * sizes.mean():  # A row leaves one cluster, and joins another.
        centers = apportion_centers(sample, centers, nearest)
    best = _anneal(sample, centers, np.zeros(k), temperatures)
    n_failures, patience = 0, min(k, MAX_FAILED_SWAPS, MAX_SWAP_WORK // k**2)
    # Limits cannot lower the inertia, so there is no gain to be had below that without them.
    while n_failures < patience and (1 - 2 * MIN_SWAP_GAIN) * best.inertia > least.sum():
        trial = _anneal(sample, *_random_swap(best, rng), SWAP_TEMPERATURE * temperatures)
        n_failures += trial.inertia > (1 - MIN_SWAP_GAIN) * best.inertia
        best = min(best, trial, key=attrgetter("inertia"))
        progress()
    return best


def apportion_centers(sample: SampleProblem, centers: Floats, nearest: Ints) -> Floats:
    """New centers, of which each region gets as many as its rows need under the limits.

    A row whose cluster has s rows claims 1 / s of a center. All sizes are scaled, within the
    limits, until the claims add up to the number of centers. The sample, in which neighbors stand
    together, is then cut into runs of consecutive rows that each claim one center.
    """
    # A center that no sampled row has may serve a few far rows, so it is left where it is.
    nonempty, sizes = np.unique(nearest), np.bincount(nearest)[nearest]
    for _ in range(APPORTION_ROUNDS):
        claims = 1 / np.clip(sizes, sample.limits.low.max(), sample.limits.high.min())
        sizes = sizes * claims.sum() / len(nonempty)
    midpoints = (claims.cumsum() - claims / 2) / claims.sum()
    labels = nonempty[(len(nonempty) * midpoints).astype(np.intp)]
    return sample.means(np.eye(len(centers))[:, labels], centers)


def _anneal(
    sample: SampleProblem, centers: Floats, potentials: Floats, temperatures: Floats
) -> ConstrainedAssignment:
    """Deterministic annealing (Rose, 1998): soft Lloyd steps, ever colder, and then an exact one.

    Each soft step is an entropic transport, which is quicker than an exact one.
    """
    weights, last_objective = np.ones(sample.rows.n_rows), np.inf
    for _ in range(MAX_ANNEALING_STEPS):
        problem = EntropicTransport(sample.costs(centers), weights, temperatures, sample.limits)
        soft = problem.solve(potentials, MISPLACED_SHARE * len(weights))
        potentials = soft.potentials
        centers = sample.means(soft.responsibilities.astype(np.float64), centers)
        if soft.responsibilities.max(axis=0).mean() < COLD_RESPONSIBILITY:
            temperatures = COOLING * temperatures
        elif last_objective - soft.objective <= ANNEALING_TOL * abs(soft.objective):
            break
        else:
            last_objective = soft.objective
    return sample.assign(centers, potentials)


def _random_swap(present: ConstrainedAssignment, rng: Generator) -> tuple[Floats, Floats]:
    """The centers and potentials, with a center of low potential moved to a row of a high one."""
    centers, potentials = present.centers.copy(), present.dual.potentials.copy()
    nonempty = np.flatnonzero(present.totals.count)
    by_potential = nonempty[potentials[nonempty].argsort(kind="stable")]
    ranks = spin(RANK_DECAY ** np.arange(len(by_potential)), rng.random(2))
    low, high = by_potential[ranks[0]], by_potential[-1 - ranks[1]]
    row = rng.choice(np.flatnonzero(np.concatenate(present.labels) == high), 1)
    centers[low], potentials[low] = present.rows.take(row)[0], potentials[high]
    return centers, potentials


# --- Repacking weighted rows ---

# Only this many rows of each cluster may move: those nearest to a boundary.
MOVABLE_ROWS = 100
# An exchange tries every subset of this many rows from each side, those cheapest to move; and
# this many partners of each kind.
EXCHANGE_ROWS = 7
N_PARTNERS = 4
# It must remove this share of a squared violation.
MIN_REPAIR = 0.01
MAX_EXCHANGE_ROUNDS = 50
# No exchange is quite free, so that among equal rows the one that repairs most is the cheapest.
MIN_EXCHANGE_COST = 1e-150
# Resource limits: the integer program takes up to this many rows × clusters, and seconds.
MILP_MAX_VARIABLES = 10_000
MILP_SECONDS = 20
# It ends at a packing whose cost is provably within this share of the least.
MILP_RELATIVE_GAP = 0.5


def _repack(dual: DualAssignment, limits: SizeLimits) -> DualAssignment:
    """The assignment with a few whole rows moved to meet the limits; or else the nearest miss.

    This is bin packing, which is NP-hard. Exchanges between two clusters nearly always do it. Where
    they fail on a small problem, an integer program settles it.
    """
    movable = dual.boundary(MOVABLE_ROWS)
    room = limits.minus(dual.sizes - movable.sizes)
    exchanged = dual.with_labels(movable.positions, exchange_rows(movable, dual.potentials, room))
    if not limits.violations(exchanged.sizes).any() or movable.costs.size > MILP_MAX_VARIABLES:
        return exchanged
    labels = integer_program(movable, room)
    return exchanged if labels is None else dual.with_labels(movable.positions, labels)


def exchange_rows(movable: BoundaryRows, potentials: Floats, limits: SizeLimits) -> Ints:
    """Local search: exchange rows between two clusters at a time, while violations shrink."""
    costs = (movable.costs + potentials[:, None]) * movable.weights
    for _ in range(MAX_EXCHANGE_ROUNDS):
        before = movable.labels
        for a in np.flatnonzero(limits.violations(movable.sizes)).tolist():
            partners = _exchange_partners(a, movable, costs, limits)
            offers = [_best_exchange(a, b, movable, costs, limits) for b in partners]
            _, labels = min(offers, key=itemgetter(0))
            movable = movable._replace(labels=labels)
        if (movable.labels == before).all():
            break
    return movable.labels


def _exchange_partners(a: int, movable: BoundaryRows, costs: Floats, limits: SizeLimits) -> Ints:
    """The clusters nearest to a, and the nearest of those that have room for its violation."""
    own = costs[:, movable.labels == a]
    by_nearness = (own - own[a]).min(axis=1, initial=np.inf).argsort()
    by_nearness, sizes = by_nearness[by_nearness != a], movable.sizes
    violation = limits.violations(sizes)[a]
    room = limits.high - sizes if violation > 0 else sizes - limits.low
    has_room = room >= min(abs(violation), room.max()) / 2
    return np.union1d(by_nearness[:N_PARTNERS], by_nearness[has_room[by_nearness]][:N_PARTNERS])


def _best_exchange(
    a: int, b: int, movable: BoundaryRows, costs: Floats, limits: SizeLimits
) -> tuple[float, Ints]:
    """The least cost for each unit of violation that rows repair by changing sides; and the labels.

    Violations count squared, so that a large one may be passed on in parts that others can repair.
    """
    labels, sizes = movable.labels.copy(), movable.sizes
    other_side = np.where(labels == a, b, a)
    everyone = np.arange(len(labels))
    rises = costs[other_side, everyone] - costs[labels, everyone]
    sides = np.flatnonzero(labels == a), np.flatnonzero(labels == b)
    rows = np.concatenate([side[rises[side].argsort()[:EXCHANGE_ROWS]] for side in sides])

    # These arrays have an entry for each subset of the rows. The first is for the empty one.
    gained_by_a = _subset_sums(np.where(labels[rows] == a, -1, 1) * movable.weights[rows])
    left_in_a = SizeLimits(limits.low[a], limits.high[a]).violations(sizes[a] + gained_by_a) ** 2
    left_in_b = SizeLimits(limits.low[b], limits.high[b]).violations(sizes[b] - gained_by_a) ** 2
    repaired = left_in_a[0] - left_in_a + left_in_b[0] - left_in_b
    helps = repaired > MIN_REPAIR * left_in_a[0]
    spent = np.maximum(_subset_sums(rises[rows]), MIN_EXCHANGE_COST)
    rates = np.divide(spent, repaired, out=np.full(len(repaired), np.inf), where=helps)
    best = rates.argmin()  # If none helps, this is the empty subset.
    moved = rows[(best >> np.arange(len(rows))) % 2 == 1]
    labels[moved] = other_side[moved]
    return rates[best], labels


def _subset_sums(values: Floats) -> Floats:
    """Entry s is the sum of the values whose bits are set in s."""
    sums = np.zeros(1)
    for value in values:
        sums = np.concatenate([sums, sums + value])
    return sums


def integer_program(movable: BoundaryRows, limits: SizeLimits) -> Ints | None:
    """The generalized assignment problem: labels of low cost that meet the limits.

    None if there are no such labels, or time runs out.
    """
    k, n = movable.costs.shape
    # The solver's tolerances are absolute, so it gets weights and costs of about 1.
    unit = movable.weights.mean()
    weights, costs = movable.weights / unit, movable.costs * movable.weights
    # Variable (j, i) is 1 if row i is in cluster j.
    one_cluster_each = LinearConstraint(sparse.kron(np.ones(k), sparse.eye(n)), 1, 1)
    sizes = LinearConstraint(sparse.kron(sparse.eye(k), weights), *limits.scaled(1 / unit))
    result = milp(
        costs.ravel() / (costs.mean() or 1),
        integrality=np.ones(k * n),
        bounds=Bounds(0, 1),
        constraints=[one_cluster_each, sizes],
        options={"time_limit": MILP_SECONDS, "mip_rel_gap": MILP_RELATIVE_GAP},
    )
    return None if result.x is None else result.x.reshape(k, n).argmax(axis=0)


# --- Limits that cannot be met ---

# Resource limits: each step solves a system over the clusters, and at worst holds a table of
# rows × clusters.
MAX_CLUSTERS, MAX_PAIRS = 500, 5 * 10**8


def feasible_limits(
    size_min: float | None, size_max: float | None, rows: RowBlocks, candidates: Candidates
) -> SizeLimits:
    """The parameters as limits on weight, or an error that shows why they cannot be met.

    A value below 1 is that share of the total.
    """
    k = candidates.limit
    if candidates.counts[0] != k:
        raise ValueError(
            "size_min and size_max do not work with n_clusters='auto' or a sequence, because "
            "limits hide how well the clusters are separated. Set n_clusters to an integer."
        )
    cure = "Cluster X into a few large regions first, and then cluster each region."
    check_limit("With size_min or size_max, n_clusters", k, MAX_CLUSTERS, cure)
    check_limit("With size_min or size_max, rows × clusters", rows.n_rows * k, MAX_PAIRS, cure)
    totals, maxima, are_whole, are_given = zip(*rows.map_reduce(_describe_weights), strict=True)
    total, heaviest, are_integers = sum(totals), max(maxima), all(are_whole)
    low = 0.0 if size_min is None else float(size_min) * (total if size_min < 1 else 1)
    high = total if size_max is None else float(size_max) * (total if size_max < 1 else 1)
    if are_integers:
        low, high = np.ceil(low * (1 - WEIGHT_ROUNDING)), np.floor(high * (1 + WEIGHT_ROUNDING))

    noun = "of weight" if any(are_given) else "rows"
    at_least = f"at least {_format(low)} {noun} (size_min={size_min!r})"
    at_most = f"at most {_format(high)} {noun} (size_max={size_max!r})"
    has = f"but X has {_format(total)} {noun}"
    if k * low > total * (1 + WEIGHT_ROUNDING):
        most = np.floor(total / k) if are_integers else total / k
        raise ValueError(
            f"{k} clusters of {at_least} need {k} × {_format(low)} = {_format(k * low)}, {has}. "
            f"Lower size_min to {_format(most)} or less, or ask for fewer clusters."
        )
    if k * high < total * (1 - WEIGHT_ROUNDING):
        least = np.ceil(total / k) if are_integers else total / k
        raise ValueError(
            f"{k} clusters of {at_most} hold {k} × {_format(high)} = {_format(k * high)}, {has}. "
            f"Raise size_max to {_format(least)} or more, or ask for more clusters."
        )
    if heaviest > high * (1 + WEIGHT_ROUNDING):
        raise ValueError(
            f"A cluster holds {at_most}, but one row weighs {_format(heaviest)}. "
            "Raise size_max, or split that row into lighter ones."
        )
    return SizeLimits(np.full(k, low), np.full(k, min(high, total)))


def _describe_weights(block: Rows) -> list[tuple[float, float, bool, bool]]:
    """The total and the largest weight, and whether they are all integers, and were given."""
    weights = block.weights_of()
    are_integers = bool((weights == np.floor(weights)).all())
    return [(weights.sum(), weights.max(initial=0), are_integers, block.weights is not None)]


def refuse_violations(violations: Floats) -> None:
    """Raise an error if the best packing of whole rows misses the limits by these amounts."""
    worst = {"over size_max": violations.max(), "under size_min": -violations.min()}
    misses = [f"a cluster {_format(by)} {limit}" for limit, by in worst.items() if by > 0]
    if misses:
        raise ValueError(
            "No assignment of these weighted rows was found that meets the size limits. The "
            f"closest leaves {' and '.join(misses)}. Widen the limits by at least that much."
        )


def _format(amount: float) -> str:
    """Ten digits, so that a message shows even a narrow miss."""
    return f"{amount:,.10g}"


# --- Recognizing the fitted rows ---

# A fingerprint has up to this many sums, each over enough rows to tell nothing of any one.
MAX_SUMS = 16
ROWS_PER_SUM = 100
# A sum must match to this share, as a pipeline's `transform` may not round as its `fit` did.
SUM_TOLERANCE = 1e-4


class RowsFingerprint(Record, tag="limited rows"):
    """How a model knows the rows of its constrained fit, whose labels `predict` cannot give."""

    # Each adds up, over evenly spaced rows, the squared distance to the center of the row's label.
    sums: Floats
    is_weighted: bool

    def matches(self, rows: RowBlocks, labels: Any, centers: Floats) -> bool:
        """Whether these are the same rows, in an order that the same labels fit."""
        if rows.n_rows != len(labels):
            return False
        sums = error_sums(rows, labels, centers, len(self.sums))
        return np.allclose(sums, self.sums, rtol=SUM_TOLERANCE, atol=0)


def error_sums(rows: RowBlocks, labels: Any, centers: Floats, n_sums: int | None = None) -> Floats:
    """The sums of a `RowsFingerprint`; by default, as many as there are rows for."""
    n_sums = n_sums or min(max(rows.n_rows // ROWS_PER_SUM, 1), MAX_SUMS)
    centers = np.asarray(centers, np.float64)
    unit, labels = unit_for_points(centers), rows.split(labels)
    return in_units(rows, unit).map_reduce(_block_error_sums, labels, centers / unit, n_sums)


def _block_error_sums(block: Rows, labels: Ints, centers: Floats, n_sums: int) -> Any:
    positions = block.start + np.arange(len(block))
    return np.bincount(positions % n_sums, block.squared_errors(centers, labels), n_sums)
