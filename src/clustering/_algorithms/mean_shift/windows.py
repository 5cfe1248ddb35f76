"""The weighted sum of the rows around each seed, without a seeds × rows table.

Rows and seeds are both cut into k-d leaves. Where a kernel gives the same pull at the least and
at the greatest distance between two leaves, the rows' stored sum serves; that pull is usually 0.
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
# The cost of a step is judged from this many seeds.
N_PROBES = 64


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
        sizes = np.diff(starts, append=len(points))
        points = points[tree.indices]
        centers = (np.minimum.reduceat(points, starts) + np.maximum.reduceat(points, starts)) / 2
        squares = squared_norms(points - centers.repeat(sizes, axis=0))
        radii = np.sqrt(np.maximum.reduceat(squares, starts))
        return cls(tree.indices, starts, sizes, centers, radii)

    def span(self, which: Ints) -> Ints:
        """The places in `order` that these leaves cover."""
        sizes = self.sizes[which]
        starts_in_result = sizes.cumsum() - sizes
        shifts = self.starts[which] - starts_in_result
        return np.arange(sizes.sum()) + shifts.repeat(sizes)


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
        self.leaf_size = _leaf_size(rows.shape[1])

    @cached_property
    def index(self) -> Index:
        leaves = Leaves.of(self.rows, self.leaf_size)
        moments = self.moments[leaves.order]
        sums = np.add.reduceat(moments, leaves.starts)
        return Index(leaves, self.rows[leaves.order], moments, sums)

    def totals(self, kernel: Kernel, seeds: Floats) -> Floats:
        """For each seed, Σ pull·weight·[1, row − anchor]."""
        if len(seeds) * len(self.rows) <= SMALL_JOB:
            return self.unpruned_totals(kernel, seeds)
        groups = self._groups(seeds)
        batches = np.array_split(np.arange(len(groups.sizes)), 1 + len(groups.sizes) // BATCH)
        work = partial(self._batch_totals, kernel, seeds[groups.order], groups)
        first, n_pairs = work(batches[0])
        threads_pay = n_pairs > THREADED_TABLE * len(batches[0])
        others = (parallel_map if threads_pay else map)(work, batches[1:])
        totals = np.empty((len(seeds), self.moments.shape[1]))
        totals[groups.order] = np.vstack([first, *(part for part, _ in others)])
        return totals

    def unpruned_totals(self, kernel: Kernel, seeds: Floats) -> Floats:
        """`totals` from every pair, which spares building the index."""
        return _pulled(kernel, seeds, self.rows, self.moments)

    def _groups(self, seeds: Floats) -> Leaves:
        # Sparser seeds go in smaller groups, or each group would reach most of the rows.
        seeds_per_row = min(len(seeds) / len(self.rows), 1)
        return Leaves.of(seeds, 1 + int(2 * self.leaf_size * seeds_per_row**0.4))

    def _prune(self, kernel: Kernel, groups: Leaves, batch: Ints) -> tuple[Ints, Floats, Bools]:
        """The leaves in reach; and by group and such leaf, the one pull or the need to look."""
        leaves, centers, radii = self.index.leaves, groups.centers[batch], groups.radii[batch]
        # One ball around the whole batch rules out most leaves at once.
        from_first = np.sqrt(squared_norms(centers - centers[0]))
        batch_radius = (from_first + radii).max()
        least, _ = _distance_range(centers[:1], leaves.centers, leaves.radii + batch_radius)
        near = np.flatnonzero(kernel.at(least[0]))

        both_radii = leaves.radii[near] + radii[:, None]
        least, most = _distance_range(centers, leaves.centers[near], both_radii)
        strongest, weakest = kernel.at(least), kernel.at(most)
        must_open = strongest != weakest
        return near, np.where(must_open, 0, weakest), must_open

    def _batch_totals(
        self, kernel: Kernel, seeds: Floats, groups: Leaves, batch: Ints
    ) -> tuple[Floats, int]:
        """The totals for the seeds in some groups, and the number of distances computed."""
        leaves, rows, moments, sums = self.index
        near, pulls, must_open = self._prune(kernel, groups, batch)
        from_closed_leaves = pulls @ sums[near]
        parts, n_pairs = [], 0
        for group, from_closed, opens in zip(batch, from_closed_leaves, must_open, strict=True):
            start = groups.starts[group]
            own_seeds = seeds[start : start + groups.sizes[group]]
            opened = leaves.span(near[opens])
            from_opened = _pulled(kernel, own_seeds, rows.take(opened, 0), moments.take(opened, 0))
            parts.append(from_closed + from_opened)
            n_pairs += len(own_seeds) * len(opened)
        return np.vstack(parts), n_pairs


def share_opened(kernel: Kernel, seeds: Floats, rows: Floats) -> float:
    """About what share of all distances `Windows.totals` computes, without building its index.

    One row in each leaf's worth stands for the leaf, and their spacing for a leaf's radius.
    """
    rng = np.random.default_rng(0)
    n_leaves = 2 + len(rows) // _leaf_size(rows.shape[1])
    leaves = rows[rng.choice(len(rows), min(n_leaves, len(rows)), replace=False)]
    squares = squared_distances(leaves[:N_PROBES], leaves)
    np.fill_diagonal(squares, np.inf)
    radius = np.sqrt(np.median(squares.min(axis=1)))

    probes = seeds[rng.integers(len(seeds), size=N_PROBES)]
    least, most = _distance_range(probes, leaves, 2 * radius)
    return float(np.mean(kernel.at(least) != kernel.at(most)))


def _leaf_size(n_columns: int) -> int:
    """In many columns few leaves are ruled out, so larger ones cost less."""
    return 32 if n_columns <= 4 else 128


def _distance_range(a: Floats, b: Floats, radii: Floats) -> tuple[Floats, Floats]:
    """The least and the greatest distance between balls at a and b whose radii add up to these."""
    apart = np.sqrt(squared_distances(a, b))
    slack = radii + 1e-12 * (apart + radii)
    return np.maximum(apart - slack, 0), apart + slack


def _pulled(kernel: Kernel, seeds: Floats, rows: Floats, moments: Floats) -> Floats:
    totals = np.zeros((len(seeds), moments.shape[1]))
    if len(rows):
        for tile in tiles(len(rows), 8 * len(seeds)):
            totals += kernel.between(seeds, rows[tile]) @ moments[tile]
    return totals
