"""Where every row would go at given prices, and how narrowly."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from clustering._algorithms.kmeans.limited.limits import sizes_of
from clustering._core.blocks import PerBlock, RowBlocks
from clustering._core.distances import two_least
from clustering._core.rows import Rows, among
from clustering._core.sampling import uniforms
from clustering._core.types import ALL, Floats, Index, Ints

# The chance that a row is drawn, from its rank by margin among the rows of its cluster.
Chances = Callable[[Floats], Floats]


def first_ranks(count: int) -> Chances:
    """The chances that draw so many rows of each cluster: those nearest to a border."""
    return lambda ranks: np.where(ranks < count, 1.0, 0.0)


class Choices(NamedTuple):
    """For each row of a block: its cheapest cluster, and how much more the next costs at least."""

    labels: Ints
    margins: Floats


class Border(NamedTuple):
    """A sample of the rows near the borders between clusters."""

    positions: Ints
    labels: Ints
    margins: Floats
    # Each row's weight, over the chance with which it was drawn.
    weights: Floats
    # (k, n): the squared distances.
    costs: Floats

    @property
    def sizes(self) -> Floats:
        """The weight of these rows in each cluster."""
        return sizes_of(self.labels, self.weights, len(self.costs))


@dataclass(frozen=True)
class Market:
    """Centers with prices, the choices of all rows, and the sizes that result."""

    rows: RowBlocks
    centers: Floats
    prices: Floats
    choices: PerBlock
    sizes: Floats

    @classmethod
    def at(cls, rows: RowBlocks, centers: Floats, prices: Floats) -> "Market":
        return cls(rows, centers, prices, *rows.advance(_choose, centers, prices))

    def repriced(self, prices: Floats) -> "Market":
        """The same at other prices."""
        choices, sizes = self.rows.advance(
            _choose_again, self.choices, self.centers, self.prices, prices
        )
        return replace(self, prices=prices, choices=choices, sizes=sizes)

    def relabeled(self, positions: Ints, labels: Ints) -> "Market":
        """The same, with these labels for the rows at these positions."""
        k = len(self.centers)
        choices, sizes = self.rows.advance(_relabel, self.choices, positions, labels, k)
        return replace(self, choices=choices, sizes=sizes)

    def doubting(self, other: "Market") -> "Market":
        """The same, with no margin for the rows that choose otherwise in the other market."""
        choices, _ = self.rows.advance(_doubt, self.choices, other.choices)
        return replace(self, choices=choices)

    def border(self, chances: Chances) -> Border:
        """The rows that have no margin, and others drawn by their chances."""
        parts = self.rows.sweep(_draw, self.choices, chances, self.centers, self.sizes)
        return Border._make(np.concatenate(field, axis=-1) for field in zip(*parts, strict=True))


def _cheapest(block: Rows, index: Index, centers: Floats, prices: Floats) -> Choices:
    """The choices that float32 can prove, and the others from float64."""
    k, n_rows = len(centers), block.count(index)
    labels, margins = np.empty(n_rows, np.intp), np.empty(n_rows)
    for tile, part in block.in_tiles(index, block.search_width(k)):
        if block.is_tiny(part, k):
            labels[tile], margins[tile] = _exactly_cheapest(block, part, centers, prices)
            continue
        with np.errstate(over="ignore", invalid="ignore"):
            found = block.encode(part).bounds(centers, None, prices - prices.min())
            least, next_least = np.square([found.own, found.other], dtype=np.float64)
        labels[tile], margins[tile] = found.labels, next_least - least
        if len(doubtful := found.doubtful()):
            exact = _exactly_cheapest(block, among(part, doubtful), centers, prices)
            labels[tile][doubtful], margins[tile][doubtful] = exact
    return Choices(labels, margins)


def _exactly_cheapest(block: Rows, index: Index, centers: Floats, prices: Floats) -> Choices:
    paid = np.add(block.distances(centers, index), prices[:, None], order="C")
    labels, least, next_least = two_least(paid)
    return Choices(labels, next_least - least)


def _with_sizes(block: Rows, choices: Choices, k: int) -> tuple[Choices, Floats]:
    return choices, sizes_of(choices.labels, block.weights_of(), k)


def _choose(block: Rows, centers: Floats, prices: Floats) -> tuple[Choices, Floats]:
    choices = _cheapest(block, ALL, centers, prices)
    return _with_sizes(block, choices, len(centers))


def _choose_again(
    block: Rows, before: Choices, centers: Floats, old_prices: Floats, prices: Floats
) -> tuple[Choices, Floats]:
    """Only rows whose margin the new prices may have halved are looked at."""
    rises = prices - old_prices
    lost = (rises - rises.min()).take(before.labels)
    labels, margins = before.labels.copy(), before.margins - lost
    doubtful = np.flatnonzero(margins < lost)
    labels[doubtful], margins[doubtful] = _cheapest(block, doubtful, centers, prices)
    return _with_sizes(block, Choices(labels, margins), len(centers))


def _relabel(
    block: Rows, before: Choices, positions: Ints, new_labels: Ints, k: int
) -> tuple[Choices, Floats]:
    is_here = (positions >= block.start) & (positions < block.start + len(block))
    labels = before.labels.copy()
    labels[positions[is_here] - block.start] = new_labels[is_here]
    return _with_sizes(block, before._replace(labels=labels), k)


def _doubt(block: Rows, own: Choices, other: Choices) -> tuple[Choices, int]:
    return own._replace(margins=np.where(own.labels == other.labels, own.margins, 0)), 0


def _draw(
    block: Rows, choices: Choices, chances: Chances, centers: Floats, sizes: Floats
) -> list[Border]:
    weights, k = block.weights_of(), len(centers)
    by_margin = choices.margins.argsort()
    by_margin = by_margin[weights[by_margin] > 0]
    order = by_margin[choices.labels[by_margin].astype(np.int16).argsort(kind="stable")]
    labels, margins, weights = choices.labels[order], choices.margins[order], weights[order]

    ranks_in_block = np.arange(len(order)) - labels.searchsorted(np.arange(k))[labels]
    ranks = ranks_in_block * sizes[labels] / sizes_of(labels, weights, k)[labels]
    chance = np.where(margins > 0, np.minimum(chances(ranks), 1), 1)
    drawn = np.flatnonzero(uniforms(block, seed=0)[order] < chance)
    positions, costs = block.start + order[drawn], block.distances(centers, order[drawn])
    return [Border(positions, labels[drawn], margins[drawn], weights[drawn] / chance[drawn], costs)]
