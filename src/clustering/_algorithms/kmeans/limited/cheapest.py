"""The assignment step under limits: each row to its cheapest center, prices included.

At nearly right prices, only rows near a border can be in the wrong cluster. The transport problem
is solved for those alone. If its prices tempt no other row to move, the result is the best for all
rows; otherwise the tempted rows join the border, and it is solved again.
"""

from dataclasses import dataclass, replace

import numpy as np

from clustering._algorithms.kmeans.assignment import Assignment, Space
from clustering._algorithms.kmeans.limited.limits import Limits
from clustering._algorithms.kmeans.limited.offers import Border, Market, Offers
from clustering._algorithms.kmeans.limited.prices import nearly_cleared
from clustering._algorithms.kmeans.limited.transport import transport
from clustering._core.blocks import PerBlock, RowBlocks
from clustering._core.rows import Rows
from clustering._core.statistics import tally
from clustering._core.types import Bools, Floats, Ints

# The border starts with about this many rows of each cluster.
BORDER_ROWS = 40
# A border that cannot meet the limits is made this many times as wide.
WIDENING = 4


@dataclass(frozen=True)
class CheapestCenter(Assignment):
    """The labels of least inertia under the limits. A row split by weight goes with most of it."""

    limits: Limits
    prices: Floats

    @classmethod
    def to(
        cls, limits: Limits, prices: Floats, rows: RowBlocks, space: Space, centers: Floats
    ) -> "CheapestCenter":
        """Assign every row, starting from a guess at the prices."""
        market = nearly_cleared(Market.at(rows, centers, prices), limits)
        labels, prices = _cleared(market, limits)
        totals = rows.sweep(tally, labels, len(centers), space.anchor).dense()
        return cls(rows, space, centers, labels, totals, limits, prices)

    def moved_to(self, centers: Floats, squared_moves: Floats) -> "CheapestCenter":
        moved = self.to(self.limits, self.prices, self.rows, self.space, centers)
        if self.limits.misplaced(moved.totals.weight, moved.prices):
            # Weighted rows were rounded, which could go in circles. So new labels must gain.
            unchanged = replace(self, centers=centers, prices=moved.prices)
            return min(unchanged, moved, key=CheapestCenter.inertia)
        return moved

    def renumbered(self, order: Ints) -> "CheapestCenter":
        plain = Assignment.renumbered(self, order)
        return replace(
            self,
            centers=plain.centers,
            labels=plain.labels,
            totals=plain.totals,
            prices=self.prices[order],
        )


def _cleared(market: Market, limits: Limits) -> tuple[PerBlock, Floats]:
    """The best labels for all rows, and prices that prove it."""
    rows, offers, centers = market.rows, market.offers, market.centers
    if not limits.misplaced(market.sizes, market.prices):
        return offers.field(0), market.prices
    border, room = _wide_enough_border(market, limits)
    while True:
        flow, prices = transport(border.costs, border.weights, room, market.prices)
        renewed = market.repriced(prices).offers
        tempted = Border.joined(rows.sweep(_tempted, offers, renewed, border.positions, centers))
        if not len(tempted.positions):
            labels = relabeled(rows, offers.field(0), border.positions, flow.argmax(axis=0))
            return labels, prices
        border, room = Border.joined([border, tempted]), room.less(-tempted.sizes)


def _wide_enough_border(market: Market, limits: Limits) -> tuple[Border, Limits]:
    """Rows near the borders whose moves can meet the limits, and the limits for these alone."""
    share = BORDER_ROWS * len(market.centers) / market.rows.n_rows
    while True:
        border = nearest_to_borders(market, share)
        room = limits.less(market.sizes - border.sizes)
        if share >= 1 or room.can_hold(border.weights.sum()):
            return border, room
        share *= WIDENING


def nearest_to_borders(market: Market, share: float) -> Border:
    """That share of each cluster's rows which has the least margins."""
    return Border.joined(market.rows.sweep(_nearest, market.offers, market.centers, share))


def relabeled(rows: RowBlocks, labels: PerBlock, positions: Ints, new_labels: Ints) -> PerBlock:
    """The labels, with new ones for the rows at these positions."""
    return rows.advance(_relabeled, labels, positions, new_labels)[0]


def _nearest(block: Rows, offers: Offers, centers: Floats, share: float) -> list[Border]:
    index = np.flatnonzero(block.weights_of())
    if share < 1:
        labels = offers.labels[index].astype(np.min_scalar_type(len(centers)))  # Quick to sort.
        ends = np.bincount(labels, minlength=len(centers)).cumsum()
        clusters = np.split(index[labels.argsort(kind="stable")], ends[:-1])
        index = np.concatenate([_least(members, offers.margins, share) for members in clusters])
    return [Border.within(block, index, offers.labels, centers)]


def _least(members: Ints, margins: Floats, share: float) -> Ints:
    count = int(np.ceil(share * len(members)))
    return members[margins[members].argpartition(count - 1)[:count]] if count else members


def _tempted(block: Rows, old: Offers, new: Offers, border: Ints, centers: Floats) -> list[Border]:
    """The rows outside the border that take another offer at the new prices."""
    is_tempted = (new.labels != old.labels) & (block.weights_of() > 0)
    is_tempted[border[_are_in(block, border)] - block.start] = False
    return [Border.within(block, np.flatnonzero(is_tempted), old.labels, centers)]


def _relabeled(block: Rows, labels: Ints, positions: Ints, new_labels: Ints) -> tuple[Ints, int]:
    here = _are_in(block, positions)
    labels = labels.copy()
    labels[positions[here] - block.start] = new_labels[here]
    return labels, 0


def _are_in(block: Rows, positions: Ints) -> Bools:
    return (positions >= block.start) & (positions < block.start + len(block))
