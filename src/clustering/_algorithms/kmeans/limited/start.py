"""The default start under limits: anneal on a sample, and try centers in other places.

Limits can call for several centers where plain k-means has one, and Lloyd's iteration cannot carry
them there. If many have to move, all are dealt out anew, by where the rows are. Then one center at
a time is moved from where rows must be lured in to where they are turned away, as in random swap
(Fränti 2018), and the move is kept if it pays. After each move the centers settle by deterministic
annealing (Rose 1998), which is quicker than exact steps.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.cluster.hierarchy import leaves_list, ward
from scipy.spatial.distance import pdist

from clustering._algorithms.kmeans.assignment import Space
from clustering._algorithms.kmeans.limited.cheapest import CheapestCenter
from clustering._algorithms.kmeans.limited.limits import Limits
from clustering._algorithms.kmeans.limited.smoothed import Smoothed
from clustering._algorithms.kmeans.seeding import spin
from clustering._core.blocks import ArrayBlocks, RowBlocks
from clustering._core.sampling import sample
from clustering._core.types import Floats, Ints, Tick

# A sample is taken evenly from the cells around this many random rows for each cluster, out of a
# pool of POOL_ROWS for each. It then has each region's share of the rows right.
CELLS = 4
POOL_ROWS = 1000

# If more centers than this have to move, all are first dealt out anew.
FEW_CENTERS = 3
# The rounds in which dealing scales the clusters' sizes until they suit the centers.
SCALINGS = 30
# The search ends after k swaps, or this many, that gain less than MIN_GAIN of the inertia.
MAX_FAILURES = 8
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
    space: Space

    @classmethod
    def of(
        cls, rows: RowBlocks, space: Space, shares: Limits, rows_each: int, rng: Generator
    ) -> "Sample":
        """Draw by weight, at even steps along a list in which neighbors stand together."""
        k = len(shares.low)
        X, weights = sample(rows, POOL_ROWS * k, rng)
        pool = ArrayBlocks.of(X)
        sites = pool.take(spin(weights, rng.random(CELLS * k)))
        sites = sites[leaves_list(ward(pdist(sites)))]  # Like the leaves of a dendrogram.
        cells = pool.join(lambda block: block.nearest(sites), dtype=np.intp)
        order = cells.argsort(kind="stable")
        size = rows_each * k if np.ptp(weights) else min(rows_each * k, len(weights))
        steps = (np.arange(size) + rng.random()) / size
        X = X[order[spin(weights[order], steps)]]
        return cls(X, ArrayBlocks.of(X), shares.in_whole_rows(X.shape[0]), space)

    def costs(self, centers: Floats) -> Floats:
        """The (k, rows) table of squared distances."""
        parts = self.rows.sweep(lambda block: [block.distances(centers)])
        return np.ascontiguousarray(np.hstack(parts))

    def means(self, shares: Floats, centers: Floats) -> Floats:
        """The mean of each cluster's shares of the rows, or its center if it has none."""
        sizes = shares.sum(axis=1, keepdims=True)
        means = np.divide(shares @ self.X, sizes, out=centers.copy(), where=sizes > NO_ROWS)
        return self.space.project(means, centers)

    def assigned(self, centers: Floats, prices: Floats) -> CheapestCenter:
        return CheapestCenter.to(self.limits, prices, self.rows, self.space, centers)


def swap_and_anneal(sample: Sample, centers: Floats, rng: Generator, tick: Tick) -> CheapestCenter:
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
    failures, patience = 0, min(k, MAX_FAILURES, SWAP_WORK // k**2)
    # Limits cannot lower the inertia, so there is no gain to be had below that without them.
    while failures < patience and (1 - 2 * MIN_GAIN) * best.inertia() > least.sum():
        trial = _anneal(sample, *_swapped(best, rng), SWAP_HEAT * heat)
        failures += trial.inertia() > (1 - MIN_GAIN) * best.inertia()
        best = min(best, trial, key=CheapestCenter.inertia)
        tick()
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
