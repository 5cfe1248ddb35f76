"""Where every row would go at given prices, and how narrowly."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from clustering._algorithms.kmeans.limited.limits import sizes_of
from clustering._core.blocks import PerBlock, RowBlocks
from clustering._core.distances import locate_minimum, own_and_other, tiles
from clustering._core.rows import Rows
from clustering._core.types import Floats, Ints


class Offers(NamedTuple):
    """For each row of a block: its cheapest cluster, and how much more the next would cost."""

    labels: Ints
    # They may be too small, but never too large.
    margins: Floats


class Border(NamedTuple):
    """Some rows near a border: their positions, labels and weights, and their (k, n) costs."""

    positions: Ints
    labels: Ints
    weights: Floats
    costs: Floats

    @classmethod
    def within(cls, block: Rows, index: Ints, labels: Ints, centers: Floats) -> "Border":
        """The indexed rows of one block."""
        costs = np.ascontiguousarray(block.distances(centers, index))
        return cls(block.start + index, labels[index], block.weights_of(index), costs)

    @classmethod
    def joined(cls, parts: list["Border"]) -> "Border":
        return cls._make(np.concatenate(field, axis=-1) for field in zip(*parts, strict=True))

    @property
    def sizes(self) -> Floats:
        """The weight of these rows in each cluster."""
        return sizes_of(self.labels, self.weights, len(self.costs))


@dataclass(frozen=True)
class Market:
    """Centers with prices, the offers that all rows take, and the sizes that result."""

    rows: RowBlocks
    centers: Floats
    prices: Floats
    offers: PerBlock
    sizes: Floats

    @classmethod
    def at(cls, rows: RowBlocks, centers: Floats, prices: Floats) -> "Market":
        return cls(rows, centers, prices, *rows.advance(_offers, centers, prices))

    def repriced(self, prices: Floats) -> "Market":
        """The same at other prices. Only rows whose margin the change may halve are looked at."""
        rises = prices - self.prices
        used = rises - rises.min()
        offers, sizes = self.rows.advance(_renewed_offers, self.offers, used, self.centers, prices)
        return replace(self, prices=prices, offers=offers, sizes=sizes)

    def holding(self, labels: PerBlock) -> "Market":
        """The same, with the rows held in these clusters."""
        offers, sizes = self.rows.advance(_held, self.offers, labels, len(self.centers))
        return replace(self, offers=offers, sizes=sizes)


def _offers(block: Rows, centers: Floats, prices: Floats) -> tuple[Offers, Floats]:
    offers = _cheapest(block, None, centers, prices)
    return offers, sizes_of(offers.labels, block.weights_of(), len(prices))


def _renewed_offers(
    block: Rows, before: Offers, used: Floats, centers: Floats, prices: Floats
) -> tuple[Offers, Floats]:
    lost = used.take(before.labels)
    labels, margins = before.labels.copy(), before.margins - lost
    doubtful = np.flatnonzero(margins < lost)
    labels[doubtful], margins[doubtful] = _cheapest(block, doubtful, centers, prices)
    return Offers(labels, margins), sizes_of(labels, block.weights_of(), len(prices))


def _held(block: Rows, offers: Offers, labels: Ints, k: int) -> tuple[Offers, Floats]:
    margins = np.where(labels == offers.labels, offers.margins, 0)
    return Offers(labels, margins), sizes_of(labels, block.weights_of(), k)


def _cheapest(block: Rows, index: Ints | None, centers: Floats, prices: Floats) -> Offers:
    """The offers to the indexed rows."""
    positions = np.arange(len(block)) if index is None else index
    return _exactly_cheapest(block, positions, centers, prices)


def _exactly_cheapest(block: Rows, index: Ints, centers: Floats, prices: Floats) -> Offers:
    labels, margins = np.empty(len(index), np.intp), np.empty(len(index))
    for tile in tiles(len(index), 8 * len(centers)) if len(index) else ():
        paid = np.add(block.distances(centers, index[tile]), prices[:, None], order="C")
        labels[tile] = locate_minimum(paid)
        least, next_least = own_and_other(paid, labels[tile])
        margins[tile] = next_least - least
    return Offers(labels, margins)
