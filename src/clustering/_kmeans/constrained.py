"""A whole fit under limits on size, after Bradley, Bennett and Demiriz (2000).

It is Lloyd's iteration with another assignment step: each row goes to its cheapest center, where
every cluster has a price that keeps its size within the limits.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import sparse
from scipy.cluster.hierarchy import leaves_list, ward
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.spatial.distance import pdist

from clustering._core.blocks import ArrayBlocks, RowBlocks, count_and_weight, sample_rows
from clustering._core.rows import Rows
from clustering._core.summaries import cluster_totals, inertia, order_by_size
from clustering._core.types import Floats, Ints, Progress
from clustering._kmeans.fit import KMeansSettings, Result, without_empty
from clustering._kmeans.init import spin
from clustering._kmeans.lloyd import Assignment, CenterSpace, StoppingRule, lloyd, tolerance_for
from clustering._kmeans.transport import (
    ROUNDING,
    Border,
    Limits,
    Market,
    Smoothed,
    first_ranks,
    sizes_of,
    transport,
)

# The default start searches among this many rows for each cluster.
SEARCH_ROWS = 50
# If the table has LARGE_TABLE rows for each, it goes on with a sample of SAMPLE_ROWS for each.
LARGE_TABLE = 2_500
SAMPLE_ROWS = 600
SAMPLE_ITERATIONS = 30
# After the default start, iterations end once one gains less than this many times `tol`. On a
# large table the sample has done the fine work, and a pass costs far more.
GAIN_PER_TOL = 10
GAIN_PER_TOL_IF_LARGE = 100


class SmallGain(NamedTuple):
    """Stop when the rows' mean squared distance falls by little.

    Clusters that limits have cut out of one cloud can turn about it for a hundred iterations, each
    a costly one, and gain next to nothing.
    """

    least_gain: float

    def is_met(self, centers: Floats, squared_moves: Floats) -> bool:
        # A center's move to the mean lowers its rows' squared distances by the move's square.
        return bool(squared_moves.mean() <= self.least_gain)


def limited_kmeans(
    rows: RowBlocks, limits: Limits, settings: KMeansSettings, rng: Generator, progress: Progress
) -> Result:
    """Return the best of `n_init` runs. With weights, its sizes may yet miss the limits.

    A start that the caller chose is not adapted to the limits. Under the cosine metric, rows of
    zeros cost the same anywhere and add nothing to a direction, so they count only toward sizes.
    """
    k = len(limits.low)
    rows = rows.cache(lambda block: block)  # Where they must be read, read them once.
    directed = rows.map(without_empty) if settings.spherical else rows
    space = CenterSpace.of(rows, settings.spherical)
    shares = limits.scaled(1 / rows.map_reduce(count_and_weight)[1])

    def run() -> Result:
        centers = settings.start(directed, space, k, rng)
        if settings.has_default_start and k > 1:
            centers, prices, rule = _adapted(
                centers, directed, space, shares, settings, rng, progress
            )
        else:
            prices, rule = np.zeros(k), tolerance_for(directed, space, settings.tol)

        assign = partial(CheapestCenter.to, limits, prices)
        best, n_iter, converged = lloyd(
            rows,
            space,
            centers,
            settings.max_iter,
            rule,
            assign=assign,
            stored_as=settings.dtype,
            progress=progress,
        )
        assert isinstance(best, CheapestCenter)  # An assignment moves to one of its own kind.
        if limits.breaches(best.totals.weight).any():
            best = _repacked(best, settings)
        if not settings.keep_order:
            best = best.renumbered(order_by_size(best.totals.weight, best.centers))
        return Result(
            centers=best.centers,
            labels=rows.map_concat(_final_labels, best.labels, best.centers, dtype=np.int32),
            inertia=directed.map_reduce(inertia, best.labels, best.centers),
            n_filled=int(np.count_nonzero(best.totals.count)),
            n_iter=n_iter,
            converged=converged,
            sizes=best.totals.weight,
        )

    def rank(result: Result) -> tuple[float, float]:
        return float(np.abs(limits.breaches(result.sizes)).sum()), result.inertia

    return min((run() for _ in range(settings.n_init)), key=rank)


def _adapted(
    centers: Floats,
    rows: RowBlocks,
    space: CenterSpace,
    shares: Limits,
    settings: KMeansSettings,
    rng: Generator,
    progress: Progress,
) -> tuple[Floats, Floats, StoppingRule]:
    """Centers and prices that suit the limits, and the rule by which to stop from there."""
    best = swap_and_anneal(Sample.of(rows, space, shares, SEARCH_ROWS, rng), centers, rng, progress)
    mean_error = best.inertia() / best.rows.n_rows
    rule = SmallGain(GAIN_PER_TOL * settings.tol * mean_error)
    if rows.n_rows < LARGE_TABLE * len(centers):
        return best.centers, best.market.prices, rule

    sample = Sample.of(rows, space, shares, SAMPLE_ROWS, rng)
    assign = partial(CheapestCenter.to, sample.limits, best.market.prices)
    last = lloyd(sample.rows, space, best.centers, SAMPLE_ITERATIONS, rule, assign=assign)[0]
    assert isinstance(last, CheapestCenter)
    rule = SmallGain(GAIN_PER_TOL_IF_LARGE * settings.tol * mean_error)
    return last.centers, last.market.prices, rule


def _repacked(rounded: CheapestCenter, settings: KMeansSettings) -> CheapestCenter:
    """Rows moved to mend a breach that rounding left, and the centers at their new means."""
    space, limits = rounded.space, rounded.limits
    whole = CheapestCenter.of(packed(rounded.market, limits), space, limits)
    centers = space.project(whole.totals.means(space.anchor, whole.centers), whole.centers)
    return replace(whole, centers=centers.astype(settings.dtype).astype(np.float64))


def _final_labels(block: Rows, labels: Ints, centers: Floats) -> Ints:
    """A row of no weight takes up no room, so it goes to its nearest center."""
    weightless = block.weights_of() == 0
    return np.where(weightless, block.nearest(centers), labels) if weightless.any() else labels


# --- The assignment step under limits: each row to its cheapest center, prices included.
#
# There are only k prices, however many rows there are, and they are up to the rows near a border.
# Newton's method on a sample of those brings the prices near, and the exact transport plan of the
# very nearest finishes the job.


# With this many misplaced rows for each cluster, it is quicker to move them one by one.
FEW_ROWS = 4
# Or with this share of all rows, since a round of Newton's method goes over them all.
FEW_SHARE = 5e-4
# A round draws about this many times the root of a cluster's rows from those that have to move.
DRAWS = 1.5
# A far row stands for many, so it is smoothed over this share of its own margin.
FAR_SMOOTHING = 1 / 12
# A round aims to leave this share of the misplaced weight. The sample is good for no less.
AIM = 0.1
# Equal rows change cluster together, so prices may never place them. Rounds end after this many
# that leave more than half of the misplaced weight.
MAX_FAILURES = 3
# The exact plan starts with this many rows of each cluster.
BORDER_ROWS = 50


@dataclass(frozen=True)
class CheapestCenter(Assignment):
    """The labels of least inertia under the limits. A row split by weight goes with most of it."""

    limits: Limits
    market: Market

    @classmethod
    def to(
        cls, limits: Limits, prices: Floats, rows: RowBlocks, space: CenterSpace, centers: Floats
    ) -> CheapestCenter:
        """Assign every row, starting from a guess at the prices."""
        market = Market.at(rows, centers, prices)
        market = nearly_cleared(market, limits)
        market = cleared(market, limits)
        return cls.of(market, space, limits)

    @classmethod
    def of(cls, market: Market, space: CenterSpace, limits: Limits) -> CheapestCenter:
        rows, centers, labels = market.rows, market.centers, market.choices.field(0)
        totals = rows.map_reduce(cluster_totals, labels, len(centers), space.anchor).dense()
        return cls(rows, space, centers, labels, totals, limits, market)

    def moved_to(self, centers: Floats) -> CheapestCenter:
        moved = self.to(self.limits, self.market.prices, self.rows, self.space, centers)
        if self.limits.misplaced(moved.market.sizes, moved.market.prices):
            # Weighted rows were rounded, which could go in circles. So new labels must gain.
            return min(replace(self, centers=centers), moved, key=CheapestCenter.inertia)
        return moved


def nearly_cleared(market: Market, limits: Limits) -> Market:
    """The market at prices that misplace only a few rows."""
    n_rows, total = market.rows.n_rows, market.sizes.sum()
    few = total * max(FEW_ROWS * len(market.centers) / n_rows, FEW_SHARE)
    misplaced, failures = limits.misplaced(market.sizes, market.prices), 0
    while misplaced > few and failures < MAX_FAILURES:
        # Each row that has to move is misplaced twice: where it is, and where it should be.
        problem = _sampled_problem(market, limits, moving_share=min(misplaced / total, 1) / 2)
        if not problem.temperatures.all():  # So many rows are tied that no price can part them.
            break
        market = market.repriced(problem.solve(market.prices, AIM * misplaced).prices)
        before, misplaced = misplaced, limits.misplaced(market.sizes, market.prices)
        failures += misplaced > before / 2
    return market


def _sampled_problem(market: Market, limits: Limits, moving_share: float) -> Smoothed:
    """A small problem whose sizes answer to the prices about as those of all rows do."""
    cluster_rows = market.rows.n_rows / len(market.centers)
    n_drawn, n_moving = DRAWS * cluster_rows**0.5, moving_share * cluster_rows
    sample = market.border(lambda ranks: np.maximum(n_drawn / (ranks + n_moving), ranks == 0))
    # Each cluster's sample is scaled to the cluster's true size.
    weights = sample.weights * market.sizes[sample.labels] / sample.sizes[sample.labels]
    # Smooth over about as many rows as have to move.
    order = sample.margins.argsort()
    last_moving = order[weights[order].cumsum().searchsorted(moving_share * weights.sum())]
    temperatures = np.maximum(sample.margins[last_moving], FAR_SMOOTHING * sample.margins)
    return Smoothed(np.ascontiguousarray(sample.costs), weights, temperatures, limits)


def cleared(market: Market, limits: Limits) -> Market:
    """The best labels for all rows, and prices that prove it.

    The transport problem is solved for the rows nearest to a border. If its prices tempt other
    rows to move, or it cannot meet the limits, then the border takes those in and widens.
    """
    if not limits.misplaced(market.sizes, market.prices):
        return market
    k, rows_each = len(market.centers), BORDER_ROWS
    while True:
        border = market.border(first_ranks(rows_each))
        room = limits.less(market.sizes - border.sizes)
        flow, prices = transport(border.costs, border.weights, border.labels, market.prices, room)
        labels = flow.argmax(axis=0)
        trial = market.repriced(prices).relabeled(border.positions, labels)

        split_sizes = trial.sizes - sizes_of(labels, border.weights, k) + flow.sum(axis=1)
        is_best = limits.misplaced(split_sizes, prices) <= ROUNDING * k * market.sizes.sum()
        if is_best or rows_each >= market.rows.n_rows:
            return trial
        market, rows_each = market.doubting(trial), 2 * rows_each


# --- The default start under limits: anneal on a sample, and try centers in other places.
#
# Limits can call for several centers where plain k-means has one, and Lloyd's iteration cannot
# carry them there. If many have to move, all are dealt out anew, by where the rows are. Then one
# center at a time is moved from where rows must be lured in to where they are turned away, as in
# random swap (Fränti 2018), and the move is kept if it pays. After each move the centers settle by
# deterministic annealing (Rose 1998), which is quicker than exact steps.


# A sample is taken evenly from the cells around this many random rows for each cluster, out of a
# pool of POOL_ROWS for each. It then has each region's share of the rows right.
CELLS = 4
POOL_ROWS = 1000

# If more centers than this have to move, all are first dealt out anew.
FEW_CENTERS = 3
# The rounds in which dealing scales the clusters' sizes until they suit the centers.
SCALINGS = 30
# The search ends after k swaps, or this many, that gain less than MIN_GAIN of the inertia.
START_MAX_FAILURES = 8
MIN_GAIN = 0.005
# A swap's work grows as k², and its gain falls. So failures × k² may be no more than this.
SWAP_WORK = 10_000
# A swap draws the jth lowest and the jth highest price with a chance in proportion to this ** j.
RANK_DECAY = 0.6

# Annealing starts at this share of the rows' margins, and each step keeps this share of the heat.
FIRST_HEAT = 0.25
COOLING = 0.6
# After a swap it starts this much colder, to leave the other centers where they are.
SWAP_HEAT = 0.3
# It is cold once the average row has this share in one cluster, and then ends at the first step
# that gains less than SETTLED of the cost.
COLD = 0.9
SETTLED = 1e-3
MAX_STEPS = 50
# The share of the rows that may be misplaced during annealing.
LOOSE = 0.03
# A cluster with shares of less than this in all has no rows in the sample.
NO_ROWS = 1e-3


class Sample(NamedTuple):
    """Rows of weight 1 that stand for all, with neighbors together, and the limits for them."""

    X: Any
    rows: RowBlocks
    limits: Limits
    space: CenterSpace

    @classmethod
    def of(
        cls, rows: RowBlocks, space: CenterSpace, shares: Limits, rows_each: int, rng: Generator
    ) -> Sample:
        """Draw by weight, at even steps along a list in which neighbors stand together."""
        k = len(shares.low)
        X, weights = sample_rows(rows, POOL_ROWS * k, rng)
        pool = ArrayBlocks.of(X)
        sites = pool.take(spin(weights, rng.random(CELLS * k)))
        sites = sites[leaves_list(ward(pdist(sites)))]  # Like the leaves of a dendrogram.
        cells = pool.map_concat(lambda block: block.nearest(sites), dtype=np.intp)
        order = cells.argsort(kind="stable")
        size = rows_each * k if np.ptp(weights) else min(rows_each * k, len(weights))
        steps = (np.arange(size) + rng.random()) / size
        X = X[order[spin(weights[order], steps)]]
        return cls(X, ArrayBlocks.of(X), shares.in_whole_rows(X.shape[0]), space)

    def costs(self, centers: Floats) -> Floats:
        """The (k, rows) table of squared distances."""
        parts = self.rows.map_reduce(lambda block: [block.distances(centers)])
        return np.ascontiguousarray(np.hstack(parts))

    def means(self, shares: Floats, centers: Floats) -> Floats:
        """The mean of each cluster's shares of the rows, or its center if it has none."""
        sizes = shares.sum(axis=1, keepdims=True)
        means = np.divide(shares @ self.X, sizes, out=centers.copy(), where=sizes > NO_ROWS)
        return self.space.project(means, centers)

    def assigned(self, centers: Floats, prices: Floats) -> CheapestCenter:
        return CheapestCenter.to(self.limits, prices, self.rows, self.space, centers)


def swap_and_anneal(
    sample: Sample, centers: Floats, rng: Generator, progress: Progress
) -> CheapestCenter:
    """From good centers without limits, good ones with limits."""
    k, costs = len(centers), sample.costs(centers)
    least, next_least = np.partition(costs, 1, axis=0)[:2]
    nearest = costs.argmin(axis=0)
    sizes = np.bincount(nearest, minlength=k).astype(np.float64)
    breaches = np.abs(sample.limits.breaches(sizes)).sum()
    # A row's heat follows the margins in its cluster, which are finer in town than in the country.
    heat = FIRST_HEAT * np.bincount(nearest, next_least - least)[nearest] / sizes[nearest]
    if not breaches or not heat.all():
        return sample.assigned(centers, np.zeros(k))

    if breaches / 2 > FEW_CENTERS * sizes.mean():  # A row leaves one cluster, and joins another.
        centers = _dealt_out(sample, centers, nearest)
    best = _anneal(sample, centers, np.zeros(k), heat)
    failures, patience = 0, min(k, START_MAX_FAILURES, SWAP_WORK // k**2)
    # Limits cannot lower the inertia, so there is no gain to be had below that without them.
    while failures < patience and (1 - 2 * MIN_GAIN) * best.inertia() > least.sum():
        trial = _anneal(sample, *_swapped(best, rng), SWAP_HEAT * heat)
        failures += trial.inertia() > (1 - MIN_GAIN) * best.inertia()
        best = min(best, trial, key=CheapestCenter.inertia)
        progress()
    return best


def _dealt_out(sample: Sample, centers: Floats, nearest: Ints) -> Floats:
    """The means of runs of the sample, which give each region as many centers as it needs.

    A row whose cluster has s rows claims 1 / s of a center. All sizes are scaled, within the
    limits, until the claims add up to the centers that there are.
    """
    # A center that no sampled row has may serve a few far rows, so it is left where it is.
    filled, sizes = np.unique(nearest), np.bincount(nearest)[nearest]
    for _ in range(SCALINGS):
        claims = 1 / np.clip(sizes, sample.limits.low.max(), sample.limits.high.min())
        sizes = sizes * claims.sum() / len(filled)
    middles = (claims.cumsum() - claims / 2) / claims.sum()
    labels = filled[(len(filled) * middles).astype(np.intp)]
    return sample.means(np.eye(len(centers))[:, labels], centers)


def _swapped(present: CheapestCenter, rng: Generator) -> tuple[Floats, Floats]:
    """The centers and prices, with a cheap cluster's center moved to a row of a dear one."""
    centers, prices = present.centers.copy(), present.market.prices.copy()
    filled = np.flatnonzero(present.totals.count)
    by_price = filled[prices[filled].argsort(kind="stable")]
    ranks = spin(RANK_DECAY ** np.arange(len(by_price)), rng.random(2))
    cheap, dear = by_price[ranks[0]], by_price[-1 - ranks[1]]
    row = rng.choice(np.flatnonzero(np.concatenate(present.labels) == dear), 1)
    centers[cheap], prices[cheap] = present.rows.take(row)[0], prices[dear]
    return centers, prices


def _anneal(sample: Sample, centers: Floats, prices: Floats, heat: Floats) -> CheapestCenter:
    """Move the centers to the means of shared rows, ever colder; and then make one exact step."""
    weights, last_cost = np.ones(sample.rows.n_rows), np.inf
    for _ in range(MAX_STEPS):
        problem = Smoothed(sample.costs(centers), weights, heat, sample.limits)
        prices, shares, _, cost = problem.solve(prices, LOOSE * len(weights))
        centers = sample.means(shares.astype(np.float64), centers)
        if shares.max(axis=0).mean() < COLD:
            heat = COOLING * heat
        elif last_cost - cost <= SETTLED * abs(cost):
            break
        else:
            last_cost = cost
    return sample.assigned(centers, prices)


# --- Whole rows under limits on weight.
#
# The transport problem splits a few weighted rows between clusters. Each goes whole to one of them,
# and that can breach a limit. To mend that is bin packing, which is NP-hard. Exchanges between two
# clusters nearly always do it. Where they fail on a small problem, an integer program settles it.


# Only this many rows of each cluster may move: those nearest to a border.
MOVABLE_ROWS = 100
# An exchange tries every subset of this many rows from each side, those cheapest to move; and
# this many partners of each kind.
EXCHANGE_ROWS = 7
PARTNERS = 4
# It must mend this share of a squared breach.
MIN_MENDING = 0.01
MAX_ROUNDS = 50
# No exchange is quite free, so that among equal rows the one that mends most is the cheapest.
LEAST_COST = 1e-150
# The integer program takes up to this many rows × clusters, and this many seconds.
MAX_CHOICES = 10_000
TIME_LIMIT = 20
# It ends at a packing whose cost is provably within this share of the least.
GAP = 0.5


def packed(market: Market, limits: Limits) -> Market:
    """The market with a few rows moved to meet the limits; or else the nearest miss."""
    border = market.border(first_ranks(MOVABLE_ROWS))
    room = limits.less(market.sizes - border.sizes)
    exchanged = market.relabeled(border.positions, exchange(border, market.prices, room))
    if not limits.breaches(exchanged.sizes).any() or border.costs.size > MAX_CHOICES:
        return exchanged
    solution = integer_program(border, room)
    return exchanged if solution is None else market.relabeled(border.positions, solution)


def integer_program(border: Border, limits: Limits) -> Ints | None:
    """Labels of low cost that meet the limits; None if there are none, or time runs out."""
    k, n = border.costs.shape
    # The solver's tolerances are absolute, so it gets weights and costs of about 1.
    unit = border.weights.mean()
    weights, costs = border.weights / unit, border.costs * border.weights
    # Variable (j, i) is 1 if row i is in cluster j.
    one_cluster_each = LinearConstraint(sparse.kron(np.ones(k), sparse.eye(n)), 1, 1)
    sizes = LinearConstraint(sparse.kron(sparse.eye(k), weights), *limits.scaled(1 / unit))
    result = milp(
        costs.ravel() / (costs.mean() or 1),
        integrality=np.ones(k * n),
        bounds=Bounds(0, 1),
        constraints=[one_cluster_each, sizes],
        options={"time_limit": TIME_LIMIT, "mip_rel_gap": GAP},
    )
    return None if result.x is None else result.x.reshape(k, n).argmax(axis=0)


def exchange(border: Border, prices: Floats, limits: Limits) -> Ints:
    """Exchange rows between two clusters at a time, for as long as that shrinks the breaches."""
    paid = (border.costs + prices[:, None]) * border.weights
    for _ in range(MAX_ROUNDS):
        before = border.labels
        for a in np.flatnonzero(limits.breaches(border.sizes)).tolist():
            partners = _partners(a, border, paid, limits)
            offers = [_offer(a, b, border, paid, limits) for b in partners]
            _, labels = min(offers, key=itemgetter(0))
            border = border._replace(labels=labels)
        if (border.labels == before).all():
            break
    return border.labels


def _partners(a: int, border: Border, paid: Floats, limits: Limits) -> Ints:
    """The clusters nearest to a, and the nearest of those that have room for its breach."""
    own = paid[:, border.labels == a]
    by_nearness = (own - own[a]).min(axis=1, initial=np.inf).argsort()
    by_nearness, sizes = by_nearness[by_nearness != a], border.sizes
    breach = limits.breaches(sizes)[a]
    room = limits.high - sizes if breach > 0 else sizes - limits.low
    has_room = room >= min(abs(breach), room.max()) / 2
    return np.union1d(by_nearness[:PARTNERS], by_nearness[has_room[by_nearness]][:PARTNERS])


def _offer(a: int, b: int, border: Border, paid: Floats, limits: Limits) -> tuple[float, Ints]:
    """The least cost for each unit of breach that some rows mend by changing sides; and the labels.

    Breaches count squared, so that a large one may be passed on in parts that others can mend.
    """
    labels, sizes = border.labels.copy(), border.sizes
    other_side = np.where(labels == a, b, a)
    everyone = np.arange(len(labels))
    rises = paid[other_side, everyone] - paid[labels, everyone]
    sides = np.flatnonzero(labels == a), np.flatnonzero(labels == b)
    rows = np.concatenate([side[rises[side].argsort()[:EXCHANGE_ROWS]] for side in sides])

    gained = _subset_sums(np.where(labels[rows] == a, -1, 1) * border.weights[rows])
    left_in_a = Limits(limits.low[a], limits.high[a]).breaches(sizes[a] + gained) ** 2
    left_in_b = Limits(limits.low[b], limits.high[b]).breaches(sizes[b] - gained) ** 2
    mended = left_in_a[0] - left_in_a + left_in_b[0] - left_in_b
    helps = mended > MIN_MENDING * left_in_a[0]
    spent = np.maximum(_subset_sums(rises[rows]), LEAST_COST)
    rates = np.divide(spent, mended, out=np.full(len(mended), np.inf), where=helps)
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
