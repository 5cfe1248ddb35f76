"""The assignment step under limits: each row to its cheapest center, prices included.

There are only k prices, however many rows there are, and they are up to the rows near a border.
Newton's method on a sample of those brings the prices near, and the exact transport plan of the
very nearest finishes the job.
"""

from dataclasses import dataclass, replace

import numpy as np

from clustering._algorithms.kmeans.assignment import Assignment, Space
from clustering._algorithms.kmeans.limited.limits import ROUNDING, Limits, sizes_of
from clustering._algorithms.kmeans.limited.market import Market, first_ranks
from clustering._algorithms.kmeans.limited.smoothed import Smoothed
from clustering._algorithms.kmeans.limited.transport import transport
from clustering._core.blocks import RowBlocks
from clustering._core.statistics import tally
from clustering._core.types import Floats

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
        cls, limits: Limits, prices: Floats, rows: RowBlocks, space: Space, centers: Floats
    ) -> "CheapestCenter":
        """Assign every row, starting from a guess at the prices."""
        market = Market.at(rows, centers, prices)
        market = nearly_cleared(market, limits)
        market = cleared(market, limits)
        return cls.of(market, space, limits)

    @classmethod
    def of(cls, market: Market, space: Space, limits: Limits) -> "CheapestCenter":
        rows, centers, labels = market.rows, market.centers, market.choices.field(0)
        totals = rows.sweep(tally, labels, len(centers), space.anchor).dense()
        return cls(rows, space, centers, labels, totals, limits, market)

    def moved_to(self, centers: Floats) -> "CheapestCenter":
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
