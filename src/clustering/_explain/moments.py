"""The tasks that sum a block of rows by cluster. Rows count by weight, and a gap adds nothing."""

from dataclasses import dataclass

import numpy as np

from clustering._core.distances import tiles
from clustering._core.rows import Rows
from clustering._core.statistics import Box, exact_box
from clustering._core.sums import sums_by_label
from clustering._core.types import Floats, Ints
from clustering._tables.schema import OTHER_LEVEL

# The sums of a tile have a row for each cluster. With this many rows to a cluster, they cost less
# than the tile itself, so the time hardly depends on the number of clusters.
ROWS_PER_CLUSTER = 4


@dataclass(frozen=True)
class Moments:
    """For each cluster and column: Σ weight, Σ weight·value and Σ weight·value², without gaps."""

    known: Floats
    sums: Floats
    squares: Floats

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(
            self.known + other.known, self.sums + other.sums, self.squares + other.squares
        )


def known_box(block: Rows) -> Box:
    """The least and the greatest value in each column; ∞ and −∞ where there is none."""
    if block.is_sparse:
        return exact_box(block)
    return Box.around_known(block.X if block.weights is None else block.X[block.weights > 0])


def moments(block: Rows, codes: Ints, k: int, origin: Floats, scale: Floats) -> Moments:
    """The moments of (row − origin) / scale."""
    if block.is_sparse:
        return _sparse_moments(block, codes, k, origin, scale)
    known, sums, squares = np.zeros((3, k, block.n_columns))
    in_cache = tiles(len(block), 4 * block.n_columns)[0].stop
    step = max(in_cache, ROWS_PER_CLUSTER * k)
    for start in range(0, len(block), step):
        tile = slice(start, start + step)
        weights = block.weights_of(tile)
        points = np.subtract(block.subset(tile), origin, order="C")
        points[weights == 0] = 0  # Such a row may lie far outside the range that `scale` is for.
        points /= scale
        is_gap = np.isnan(points)
        if is_gap.any():
            points[is_gap] = 0
            known += sums_by_label(1.0 - is_gap, codes[tile], k, weights)
        else:
            known += np.bincount(codes[tile], weights, k)[:, None]
        sums += sums_by_label(points, codes[tile], k, weights)
        squares += sums_by_label(np.square(points, out=points), codes[tile], k, weights)
    return Moments(known, sums, squares)


def level_counts(block: Rows, codes: Ints, k: int, n_levels: dict[int, int]) -> Floats:
    """Each cluster's weight at each level of some columns, which lie side by side in the result.

    `n_levels` has the number of levels at each position. A column's first count is of OTHER_LEVEL.
    """
    counts, weights = [], block.weights_of()
    for position, n_named in n_levels.items():
        values = block.X[:, position]
        is_known = ~np.isnan(values)
        places = values[is_known].astype(np.intp) - OTHER_LEVEL
        width = n_named + 1
        cells = codes[is_known] * width + places
        counts.append(np.bincount(cells, weights[is_known], k * width).reshape(k, width))
    return np.hstack(counts)


def _sparse_moments(block: Rows, codes: Ints, k: int, origin: Floats, scale: Floats) -> Moments:
    points = block.X.copy()
    # A column that leaves out a zero has its origin there, so only stored values change.
    points.data = (points.data - origin[points.indices]) / scale[points.indices]
    sums = sums_by_label(points, codes, k, block.weights).added_to()
    squares = sums_by_label(points.power(2), codes, k, block.weights).added_to()
    known = np.bincount(codes, block.weights_of(), k)
    return Moments(np.broadcast_to(known[:, None], sums.shape), sums, squares)
