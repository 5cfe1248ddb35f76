"""The tasks that sum a block of rows by cluster. A gap adds nothing to any sum."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from clustering._core.distances import tiles
from clustering._core.rows import Rows
from clustering._core.statistics import Box, exact_box
from clustering._core.types import Floats, Ints
from clustering._tables.schema import OTHER_LEVEL

# The sums of a tile have a row for each cluster. With this many rows to a cluster, they cost less
# than the tile itself, so the time hardly depends on the number of clusters.
ROWS_PER_CLUSTER = 4


@dataclass(frozen=True)
class Moments:
    """For each cluster and column: the number of gaps, Σ value and Σ value²."""

    gaps: Floats
    sums: Floats
    squares: Floats

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(self.gaps + other.gaps, self.sums + other.sums, self.squares + other.squares)


def known_box(block: Rows) -> Box:
    """The least and the greatest value in each column; ∞ and −∞ where there is none."""
    return exact_box(block) if block.is_sparse else Box.around_known(block.X)


def moments(block: Rows, codes: Ints, k: int, origin: Floats, scale: Floats) -> Moments:
    """The moments of (row − origin) / scale."""
    if sparse.issparse(block.X):
        return _sparse_moments(block, codes, k, origin, scale)
    gaps, sums, squares = np.zeros((3, k, block.n_columns))
    in_cache = tiles(len(block), 4 * block.n_columns)[0].stop
    step = max(in_cache, ROWS_PER_CLUSTER * k)
    for start in range(0, len(block), step):
        tile = slice(start, start + step)
        members = _members(codes[tile], k)
        points = np.subtract(block.subset(tile), origin, order="C")
        points /= scale
        is_gap = np.isnan(points)
        if is_gap.any():
            points[is_gap] = 0
            gaps += members @ is_gap
        sums += members @ points
        squares += members @ np.square(points, out=points)
    return Moments(gaps, sums, squares)


def level_counts(block: Rows, codes: Ints, k: int, n_levels: dict[int, int]) -> Ints:
    """Each cluster's rows at each level of some columns, which lie side by side in the result.

    `n_levels` has the number of levels at each position. A column's first count is of OTHER_LEVEL.
    """
    counts = []
    for position, n_named in n_levels.items():
        values = block.X[:, position]
        is_known = ~np.isnan(values)
        places = values[is_known].astype(np.intp) - OTHER_LEVEL
        width = n_named + 1
        cells = codes[is_known] * width + places
        counts.append(np.bincount(cells, minlength=k * width).reshape(k, width))
    return np.hstack(counts)


def _sparse_moments(block: Rows, codes: Ints, k: int, origin: Floats, scale: Floats) -> Moments:
    points = block.X.copy()
    # A column that leaves out a zero has its origin there, so only stored values change.
    points.data = (points.data - origin[points.indices]) / scale[points.indices]
    members = _members(codes, k).tocsr()
    sums = (members @ points).toarray()
    squares = (members @ points.power(2)).toarray()
    return Moments(np.zeros_like(sums), sums, squares)


def _members(codes: Ints, k: int) -> sparse.csc_array:
    """The (k, rows) table with a 1 where a row is in a cluster."""
    n = len(codes)
    return sparse.csc_array((np.ones(n), codes, np.arange(n + 1)), shape=(k, n))
