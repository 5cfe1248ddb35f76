"""Empty clusters: each takes the farthest row of a cluster that can spare one.

A row moves together with its copies, so the outcome is the same whether duplicates come as
repeats or as weights, and however the rows are cut into blocks.
"""

from typing import NamedTuple

import numpy as np

from clustering._core.blocks import PerBlock, RowBlocks
from clustering._core.duplicates import group_duplicates
from clustering._core.rows import Rows
from clustering._core.statistics import Totals
from clustering._core.types import Floats, Ints


class Stray(NamedTuple):
    """A row far from its center, and the weight and number of its copies."""

    # Its squared distance to its center, and what breaks a tie in that.
    rank: tuple[float, float]
    label: int
    row: Floats
    weight: float
    copies: int


def refill(
    totals: Totals, rows: RowBlocks, labels: PerBlock, centers: Floats, anchor: Floats
) -> Totals:
    """The totals as they would be with far rows moved into the empty clusters."""
    empty = np.flatnonzero(totals.count == 0).tolist()
    strays = _merged(rows.sweep(_farthest, labels, centers, len(empty)))
    sums, weight, count = totals.sums.copy(order="K"), totals.weight.copy(), totals.count.copy()
    for stray in strays[: len(empty)]:
        if count[stray.label] > stray.copies:
            cluster = empty.pop(0)
            sums[cluster] = stray.weight * (stray.row - anchor)
            weight[cluster], count[cluster] = stray.weight, stray.copies
            sums[stray.label] -= sums[cluster]
            weight[stray.label] -= stray.weight
            count[stray.label] -= stray.copies
    return Totals(sums, weight, count)


def _farthest(block: Rows, labels: Ints, centers: Floats, wanted: int) -> list[Stray]:
    weights = block.weights_of()
    # Rows at both ends of a cluster can be equally far. Rounding must not choose between them, so
    # errors are cut to 30 bits, and ties go by the distance to a point off to one side.
    fraction, exponent = np.frexp(np.where(weights > 0, block.errors(centers, labels), 0))
    errors = np.ldexp(np.rint(fraction * 2**30), exponent - 30)
    strays: list[Stray] = []
    while len(strays) < wanted and errors.any():
        tied = np.flatnonzero(errors == errors.max())
        aside = block.distances(np.pi * centers[:1], tied)[0]
        far = tied[aside.argmax()]
        row = block.read(slice(far, far + 1))
        copies = tied[block.distances(row, tied)[0] == 0]
        rank = errors[far], aside.max()
        strays.append(Stray(rank, labels[far], row[0], weights[copies].sum(), len(copies)))
        errors[copies] = 0
    return strays


def _merged(strays: list[Stray]) -> list[Stray]:
    """Farthest first, with the copies that different blocks found made one."""
    if not strays:
        return []
    first, groups = group_duplicates(np.array([stray.row for stray in strays]))
    weights = np.bincount(groups, [stray.weight for stray in strays])
    copies = np.bincount(groups, [stray.copies for stray in strays])
    merged = [strays[i]._replace(weight=weights[j], copies=copies[j]) for j, i in enumerate(first)]
    return sorted(merged, key=lambda stray: stray.rank, reverse=True)
