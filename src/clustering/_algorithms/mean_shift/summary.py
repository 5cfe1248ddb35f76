"""A few weighted points that stand for many rows."""

import heapq
from typing import NamedTuple

import numpy as np

from clustering._core.types import Bools, Floats, Ints


class Cell(NamedTuple):
    """Some rows, and how they would be cut. Cells sort by falling squared error."""

    minus_error: float
    first: int
    members: Ints
    below: Bools
    mean: Floats
    weight: float


def summarize(rows: Floats, weights: Floats, size: int) -> tuple[Floats, Floats]:
    """The means and weights of at most `size` cells. The rows must be distinct.

    The cell of largest squared error is cut, again and again, at the mean of its widest column.
    So sparse regions and small clusters keep more detail than a sample would leave them.
    """
    if len(rows) <= size:
        return rows, weights

    def cell(members: Ints) -> Cell:
        points, mass = rows.take(members, axis=0), weights.take(members)
        weight = mass.sum()
        mean = mass @ points / weight
        errors = mass @ np.square(points - mean)
        widest = errors.argmax()
        below = points[:, widest] < mean[widest]
        can_be_cut = 0 < np.count_nonzero(below) < len(members)
        return Cell(-errors.sum() * can_be_cut, members[0], members, below, mean, weight)

    heap = [cell(np.arange(len(rows)))]
    while len(heap) < size and heap[0].minus_error < 0:
        worst = heapq.heappop(heap)
        heapq.heappush(heap, cell(worst.members[worst.below]))
        heapq.heappush(heap, cell(worst.members[~worst.below]))
    heap.sort(key=lambda cell: cell.first)
    return np.array([cell.mean for cell in heap]), np.array([cell.weight for cell in heap])


def as_evidence(weights: Floats) -> Floats:
    """The weights in units of one observation, for tests of significance.

    Whole numbers are counts, though repeating all rows alike adds nothing. Other weights are
    worth their effective sample size, (Σw)²/Σw².
    """
    multiples = weights / weights.min()
    if (weights % 1 == 0).all() or np.allclose(multiples, multiples.round(), rtol=0, atol=1e-9):
        return multiples
    return weights * (weights.sum() / (weights @ weights))
