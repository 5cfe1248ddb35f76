"""The default start under limits: anneal on a sample, and try centers in other places.

Limits can call for several centers where plain k-means has one, and Lloyd's iteration cannot carry
them there. So one center at a time is moved from where rows must be lured in to where they are
turned away, as in random swap (Fränti 2018), and the move is kept if it pays. After each move the
centers settle by deterministic annealing (Rose 1998), which is quicker than exact steps.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from clustering._algorithms.kmeans.assignment import Space
from clustering._algorithms.kmeans.limited.limits import Limits, sizes_of
from clustering._algorithms.kmeans.limited.offers import Market
from clustering._algorithms.kmeans.limited.prices import nearly_cleared
from clustering._algorithms.kmeans.limited.smoothed import Smoothed
from clustering._algorithms.kmeans.limited.transport import transport
from clustering._algorithms.kmeans.seeding import spin
from clustering._core.blocks import ArrayBlocks, RowBlocks
from clustering._core.sampling import sample
from clustering._core.types import Floats, Ints, Tick

ROWS_PER_CLUSTER = 50
# The sample is taken evenly from the cells around this many random rows for each cluster, out of
# a pool that is this many times its size. It then has each region's share of the rows right.
CELLS_PER_CLUSTER = 4
POOL = 20

# The search ends after k swaps, or this many, that gain less than MIN_GAIN of the cost.
MAX_FAILURES = 8
MIN_GAIN = 0.005
# A swap's work grows as k², and its gain falls. So failures × k² may be no more than this.
SWAP_WORK = 10_000
# A swap draws the jth lowest and the jth highest price with a chance in proportion to this ** j.
RANK_DECAY = 0.6

# Annealing starts at this share of the median margin, and each step keeps this share of the heat.
FIRST_HEAT = 0.25
COOLING = 0.6
# After a swap it starts this much colder, to leave the other centers where they are.
SWAP_HEAT = 0.3
# It is cold once the average row has this share in one cluster.
COLD = 0.93
# The share of the rows that may be misplaced during annealing.
LOOSE = 0.03
MAX_STEPS = 50
# A cluster with shares of less than this in all has no rows in the sample.
NO_ROWS = 1e-3
# Centers that have run together are shaken apart by this share of √temperature.
JITTER = 0.05
# Annealing ends once it is cold and a step gains less than this share of the cost.
SETTLED = 1e-3


class Trial(NamedTuple):
    """Centers; and the prices, labels and errors of the sample's best plan for them."""

    centers: Floats
    prices: Floats
    labels: Ints
    # The sum of squares of each cluster.
    errors: Floats

    @property
    def cost(self) -> float:
        return float(self.errors.sum())


class Start(NamedTuple):
    """First centers and prices, and the mean squared distance to expect in each cluster."""

    centers: Floats
    prices: Floats
    errors: Floats


class Sample(NamedTuple):
    """Rows of weight 1 that stand for all, and the limits that they must meet."""

    X: Any
    blocks: RowBlocks
    limits: Limits
    space: Space

    def costs(self, centers: Floats) -> Floats:
        """The (k, rows) table of squared distances."""
        parts = self.blocks.sweep(lambda block: [block.distances(centers)])
        return np.ascontiguousarray(np.hstack(parts))

    def means(self, shares: Floats, centers: Floats) -> Floats:
        """The mean of each cluster's shares of the rows, or its center if it has none."""
        sizes = shares.sum(axis=1, keepdims=True)
        means = np.divide(shares @ self.X, sizes, out=centers.copy(), where=sizes > NO_ROWS)
        return self.space.project(means, centers)


def swap_and_anneal(
    rows: RowBlocks, space: Space, centers: Floats, shares: Limits, rng: Generator, tick: Tick
) -> Start:
    """From good centers without limits, good ones with limits.

    `shares` are the limits as shares of the total weight.
    """
    k = len(centers)
    X = _even_sample(rows, k, rng)
    sample = Sample(X, ArrayBlocks.of(X), _in_whole_rows(shares, X.shape[0]), space)
    costs = sample.costs(centers)
    least, next_least = np.partition(costs, 1, axis=0)[:2]
    heat = FIRST_HEAT * float(np.median(next_least - least))
    no_prices = np.zeros(k)
    nearest = costs.argmin(axis=0)
    n = len(nearest)
    sizes = sizes_of(nearest, np.ones(n), k)
    if not heat or not sample.limits.breaches(sizes).any():
        errors = np.bincount(nearest, least, k)
        return Start(centers, no_prices, errors * k / n)

    best = _anneal(sample, centers, no_prices, heat, rng)
    patience = min(k, MAX_FAILURES, SWAP_WORK // k**2)
    failures = 0
    # Limits cannot lower the cost, so there is no gain to be had below the cost without them.
    while failures < patience and (1 - 2 * MIN_GAIN) * best.cost > least.sum():
        centers, prices = _swapped(sample, best, rng)
        trial = _anneal(sample, centers, prices, heat * SWAP_HEAT, rng)
        if trial.cost > (1 - MIN_GAIN) * best.cost:
            failures += 1
        if trial.cost < best.cost:
            best = trial
        tick()
    return Start(best.centers, best.prices, best.errors * k / n)


def _even_sample(rows: RowBlocks, k: int, rng: Generator) -> Any:
    """Rows drawn by weight at even steps along a list in which neighbors stand together."""
    X, weights = sample(rows, POOL * ROWS_PER_CLUSTER * k, rng)
    size = ROWS_PER_CLUSTER * k
    if len(weights) <= size and np.ptp(weights) == 0:
        return X
    pool = ArrayBlocks.of(X)
    sites = pool.take(spin(weights, rng.random(CELLS_PER_CLUSTER * k)))
    cells = pool.join(lambda block: block.nearest(sites), dtype=np.intp)
    order = cells.argsort(kind="stable")
    steps = (np.arange(size) + rng.random()) / size
    return X[order[spin(weights[order], steps)]]


def _in_whole_rows(shares: Limits, n_rows: int) -> Limits:
    """The nearest limits that n rows can meet unsplit, which spares the exact step much work."""
    low, high = shares.scaled(n_rows)
    mean = n_rows / len(low)
    return Limits(np.minimum(low.round(), np.floor(mean)), np.maximum(high.round(), np.ceil(mean)))


def _swapped(sample: Sample, trial: Trial, rng: Generator) -> tuple[Floats, Floats]:
    """The centers and prices, with a cheap cluster's center moved to a row of a dear one."""
    # A center that no sampled row has may serve a few far rows, so it is left where it is.
    filled = np.unique(trial.labels)
    by_price = filled[trial.prices[filled].argsort(kind="stable")]
    ranks = spin(RANK_DECAY ** np.arange(len(by_price)), rng.random(2))
    cheap, dear = by_price[ranks[0]], by_price[-1 - ranks[1]]
    row = spin((trial.labels == dear).astype(float), rng.random(1))
    centers, prices = trial.centers.copy(), trial.prices.copy()
    centers[cheap], prices[cheap] = sample.blocks.take(row)[0], prices[dear]
    return centers, prices


def _anneal(
    sample: Sample, centers: Floats, prices: Floats, temperature: float, rng: Generator
) -> Trial:
    """Lloyd's iteration with shared rows, ever colder; and then one exact step."""
    weights = np.ones(sample.X.shape[0])
    costs, last_cost = sample.costs(centers), np.inf
    for _ in range(MAX_STEPS):
        problem = Smoothed(costs, weights, temperature * weights, sample.limits)
        sharing = problem.solve(prices, LOOSE * len(weights))
        centers = sample.means(sharing.shares, centers)
        is_cold = sharing.shares.max(axis=0).mean() >= COLD
        if not is_cold:
            temperature *= COOLING
            shake = JITTER * np.sqrt(temperature / centers.shape[1])
            centers += shake * rng.standard_normal(centers.shape)
        costs = sample.costs(centers)
        prices = problem.offsetting(sharing, costs)
        if is_cold:
            if last_cost - sharing.dual <= SETTLED * abs(sharing.dual):
                break
            last_cost = sharing.dual
    # The exact step moves rows one by one, so the prices are first brought near.
    market = Market.at(sample.blocks, centers, prices)
    near_prices = nearly_cleared(market, sample.limits).prices
    flow, prices = transport(costs, weights, sample.limits, near_prices)
    return Trial(centers, prices, flow.argmax(axis=0), (flow * costs).sum(axis=1))
