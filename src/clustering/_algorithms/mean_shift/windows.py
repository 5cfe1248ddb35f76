"""The weighted sum of the rows around each seed, without a seeds × rows table.

Rows and seeds are both cut into k-d leaves. Where a kernel gives the same weight at the least and
at the greatest distance between two leaves, the rows' stored sum serves; that weight is usually 0.
Only the other leaves are opened.
"""

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from clustering._algorithms.mean_shift.kernels import Kernel
from clustering._core.distances import squared_distances, squared_norms, tiles
from clustering._core.threads import parallel_map
from clustering._core.types import Bools, Floats, Ints

# Up to this many pairs, one table costs less than pruning.
SMALL_JOB = 2**16
# Leaves of seeds are pruned, and handed to a thread, this many at a time.
BATCH = 16
# Threads only pay for tables of at least about this many pairs.
THREADED_TABLE = 2**15


class Leaves(NamedTuple):
    """Points in compact groups, and a ball around each."""

    # The points' positions, leaf after leaf.
    order: Ints
    starts: Ints
    sizes: Ints
    centers: Floats
    radii: Floats

    @classmethod
    def of(cls, points: Floats, size: int) -> "Leaves":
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
        sizes, points = np.diff(starts, append=len(points)), points[tree.indices]
        centers = (np.minimum.reduceat(points, starts) + np.maximum.reduceat(points, starts)) / 2
        squares = squared_norms(points - centers.repeat(sizes, axis=0))
        return cls(
            tree.indices, starts, sizes, centers, np.sqrt(np.maximum.reduceat(squares, starts))
        )

    def span(self, which: Ints) -> Ints:
        """The places in `order` that these leaves cover."""
        sizes = self.sizes[which]
        return np.arange(sizes.sum()) + (self.starts[which] - sizes.cumsum() + sizes).repeat(sizes)


class Index(NamedTuple):
    """Rows and their moments in leaf order, and each leaf's summed moments."""

    leaves: Leaves
    rows: Floats
    moments: Floats
    sums: Floats


class Windows:
    """Weighted rows, ready to be summed around any seeds."""

    def __init__(self, rows: Floats, weights: Floats, anchor: Floats) -> None:
        self.rows = rows
        self.moments = np.column_stack([weights, weights[:, None] * (rows - anchor)])
        self.leaf_size = 32 if rows.shape[1] <= 4 else 128

    @cached_property
    def index(self) -> Index:
        leaves = Leaves.of(self.rows, self.leaf_size)
        moments = self.moments[leaves.order]
        return Index(
            leaves, self.rows[leaves.order], moments, np.add.reduceat(moments, leaves.starts)
        )

    def totals(self, kernel: Kernel, seeds: Floats) -> Floats:
        """For each seed, Σ kernel·weight·[1, row − anchor]."""
        if len(seeds) * len(self.rows) <= SMALL_JOB:
            return self.unpruned_totals(kernel, seeds)
        groups = self._groups(seeds)
        batches = np.array_split(np.arange(len(groups.sizes)), 1 + len(groups.sizes) // BATCH)
        work = partial(self._batch_totals, kernel, seeds[groups.order], groups)
        first, pairs = work(batches[0])
        spread = parallel_map if pairs > THREADED_TABLE * len(batches[0]) else map
        totals = np.empty((len(seeds), self.moments.shape[1]))
        totals[groups.order] = np.vstack([first, *(part for part, _ in spread(work, batches[1:]))])
        return totals

    def unpruned_totals(self, kernel: Kernel, seeds: Floats) -> Floats:
        """`totals` from every pair, which spares building the index."""
        return _weigh(kernel, seeds, self.rows, self.moments)

    def estimated_pairs(self, kernel: Kernel, seeds: Floats) -> float:
        """About how many distances `totals` would compute."""
        groups = self._groups(seeds)
        some = np.arange(0, len(groups.sizes), 1 + len(groups.sizes) // 64)
        near, _, opened = self._prune(kernel, groups, some)
        return float((opened @ self.index.leaves.sizes[near]).mean()) * len(seeds)

    def _groups(self, seeds: Floats) -> Leaves:
        # Sparser seeds go in smaller groups, or each group would reach most of the rows.
        return Leaves.of(
            seeds, 1 + int(2 * self.leaf_size * min(len(seeds) / len(self.rows), 1) ** 0.4)
        )

    def _prune(self, kernel: Kernel, groups: Leaves, batch: Ints) -> tuple[Ints, Floats, Bools]:
        """The leaves in reach; and by group and such leaf, the one weight or the need to look."""
        leaves, centers, radii = self.index.leaves, groups.centers[batch], groups.radii[batch]
        reach = (np.sqrt(squared_norms(centers - centers[0])) + radii).max()
        least, _ = _distance_range(centers[:1], leaves.centers, leaves.radii + reach)
        near = kernel.at(least[0]).nonzero()[0]
        least, most = _distance_range(
            centers, leaves.centers[near], leaves.radii[near] + radii[:, None]
        )
        weights = kernel.at(most)
        opened = kernel.at(least) != weights
        return near, weights * ~opened, opened

    def _batch_totals(
        self, kernel: Kernel, seeds: Floats, groups: Leaves, batch: Ints
    ) -> tuple[Floats, int]:
        """The totals for the seeds in some groups, and the number of distances computed."""
        leaves, rows, moments, sums = self.index
        near, weights, opened = self._prune(kernel, groups, batch)
        parts, pairs = [], 0
        for group, whole, opens in zip(batch, weights @ sums[near], opened, strict=True):
            own = seeds[groups.starts[group] :][: groups.sizes[group]]
            cut = leaves.span(near[opens])
            parts.append(whole + _weigh(kernel, own, rows.take(cut, 0), moments.take(cut, 0)))
            pairs += len(own) * len(cut)
        return np.vstack(parts), pairs


def _distance_range(a: Floats, b: Floats, radii: Floats) -> tuple[Floats, Floats]:
    """The least and the greatest distance between balls at a and b whose radii add up to these."""
    apart = np.sqrt(squared_distances(a, b))
    slack = radii + 1e-12 * (apart + radii)
    return np.maximum(apart - slack, 0), apart + slack


def _weigh(kernel: Kernel, seeds: Floats, rows: Floats, moments: Floats) -> Floats:
    totals = np.zeros((len(seeds), moments.shape[1]))
    for tile in tiles(len(rows), 8 * len(seeds)) if len(rows) else ():
        totals += kernel.between(seeds, rows[tile]) @ moments[tile]
    return totals
