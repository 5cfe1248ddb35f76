"""Cells: groups of points that lie close together, and the means that stand for them."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from clustering._core.distances import squared_norms
from clustering._core.duplicates import group_duplicates
from clustering._core.sums import sums_by_label
from clustering._core.types import Bools, Floats, Ints


def distinct(points: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """One of each point, with the weight of all its copies.

    They are sorted, so that neither the order of the rows nor their unit can decide a tie.
    """
    first, groups = group_duplicates(points)
    order = np.lexsort(points[first].T[::-1])
    return points[first[order]], np.bincount(groups, weights).astype(float)[order]


def cell_means(points: Floats, weights: Floats, cells: Ints) -> Floats:
    """The weighted mean of each cell's points. With no weight, it is 0."""
    totals = np.bincount(cells, weights)
    sums: Floats = sums_by_label(points, cells, len(totals), weights)
    return sums / np.where(totals > 0, totals, 1)[:, None]


def scatter(points: Floats, weights: Floats, cells: Ints) -> Floats:
    """Each point's squared distance from the mean of its cell."""
    return squared_norms(points - cell_means(points, weights, cells)[cells])


def n_dimensions(points: Floats) -> int:
    """The number of directions in which the points vary, or 1 if there is none."""
    return max(int(np.linalg.matrix_rank(points - points[0])), 1)


def halved(points: Floats, cells: Ints, is_cut: Bools) -> Ints:
    """The cell of each point, once some cells are cut at the median of their widest column."""
    sizes = np.bincount(cells)
    offsets = points - cell_means(points, np.ones(len(points)), cells)[cells]
    widest = sums_by_label(offsets**2, cells, len(sizes)).argmax(axis=1)
    along_widest = offsets[np.arange(len(points)), widest[cells]]
    ranks = np.lexsort([along_widest, cells]).argsort()
    median_ranks = sizes.cumsum() - sizes // 2
    is_upper_half = is_cut[cells] & (ranks >= median_ranks[cells])
    return np.unique(2 * cells + is_upper_half, return_inverse=True)[1]


class Leaves(NamedTuple):
    """The leaves of a k-d tree, as cells, and a ball around each."""

    # The points' positions, leaf after leaf.
    order: Ints
    starts: Ints
    sizes: Ints
    centers: Floats
    radii: Floats

    @classmethod
    def of(cls, points: Floats, size: int) -> "Leaves":
        """Leaves of at most `size` points."""
        # Cuts at the middle of a box fall between clusters, where cuts at the median mix them.
        tree = cKDTree(points, leafsize=size, balanced_tree=False)
        edges, nodes = [], [tree.tree]
        while nodes:
            node = nodes.pop()
            if node.split_dim < 0:
                edges.append(node.start_idx)
            else:
                nodes += [node.greater, node.lesser]
        starts = np.unique(edges)
        sizes = np.diff(starts, append=len(points))
        points = points[tree.indices]
        centers = (np.minimum.reduceat(points, starts) + np.maximum.reduceat(points, starts)) / 2
        squares = squared_norms(points - centers.repeat(sizes, axis=0))
        radii = np.sqrt(np.maximum.reduceat(squares, starts))
        return cls(tree.indices, starts, sizes, centers, radii)

    @property
    def cells(self) -> Ints:
        """The leaf of each point."""
        return np.arange(len(self.sizes)).repeat(self.sizes)[self.order.argsort()]

    def span(self, which: Ints) -> Ints:
        """The places in `order` that these leaves cover."""
        sizes = self.sizes[which]
        starts_in_result = sizes.cumsum() - sizes
        shifts = self.starts[which] - starts_in_result
        return np.arange(sizes.sum()) + shifts.repeat(sizes)
