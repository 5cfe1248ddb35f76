"""Blocks of two-valued columns that together code one category."""

import numpy as np

from clustering._algorithms.ihsk.screening.ranks import Ranks
from clustering._core.types import Bools, Floats, Ints

# A block is complete if its lesser levels leave out at most this share of the rows open to them.
MAX_UNCODED = 0.1
# Two columns may exclude each other as a plain matter of fact, so an incomplete block needs three.
MIN_COMPLETE, MIN_INCOMPLETE = 2, 3


def one_hot_blocks(ranks: Ranks, links: Bools) -> list[Ints]:
    """The sets of columns of which no row has more than one turned on.

    Either value may mean "on", so each column has two *sides*. A block that lacks a level must
    exclude no other linked column: if it does, its columns are traits of different clusters.
    """
    binary = np.flatnonzero(ranks.n_distinct == 2)
    is_known, is_high = ranks.is_known[binary], ranks.below[binary] > 0
    sides = np.vstack([is_high, is_known & ~is_high]).astype(np.float32)
    column_of = np.tile(binary, 2)
    shares = sides.sum(axis=1) / ranks.n_known[column_of]
    excludes = (sides @ sides.T == 0) & (column_of[:, None] != column_of)

    blocks: list[Ints] = []
    is_free = np.ones(len(sides), bool)
    common_first = np.lexsort((column_of, -shares))
    for seed in common_first[excludes.any(axis=1)[common_first]]:
        if not is_free[seed]:
            continue
        block = _grow(seed, excludes, common_first[is_free[common_first]])
        columns = column_of[block]
        is_outside = ~np.isin(column_of, columns)
        n_sure = _count_beyond_chance(shares[block], ranks.n_known[columns].min(), len(sides))
        if 1 - shares[block].sum() <= MAX_UNCODED * (1 - shares[seed]):
            is_coding = n_sure >= MIN_COMPLETE
        else:
            rivals = excludes[block] & links[np.ix_(columns, column_of)] & is_outside
            is_coding = n_sure >= MIN_INCOMPLETE and not rivals.any()
        if is_coding:
            blocks.append(columns)
            is_free &= is_outside
    return blocks


def _grow(seed: int, excludes: Bools, candidates: Ints) -> Ints:
    """The seed, and in turn each candidate that excludes all the sides taken so far."""
    block = [seed]
    while len(candidates := candidates[excludes[block[-1], candidates]]):
        block.append(candidates[0])
    return np.array(block)


def _count_beyond_chance(shares: Floats, n: int, n_sides: int) -> int:
    """How many of a block's sides are too common to have avoided the others by chance."""
    expected_meetings = n * shares * (shares.sum() - shares)
    chance_of_none = np.exp(-expected_meetings)
    return int(np.sum(chance_of_none * n_sides**2 < 1))
