"""The weighted sum of the rows around each seed, without a seeds × rows table.

Rows and seeds are both cut into k-d leaves. Where a kernel gives the same pull at the least and
at the greatest distance between two leaves, the rows' stored sum serves; that pull is usually 0.
Only the other leaves are opened.
"""

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from clustering._algorithms.mean_shift.cells import Leaves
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
# The cost of a step is judged from about this many groups of seeds.
N_PROBES = 32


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
        # In many columns few leaves are ruled out, so larger ones cost less.
        self.leaf_size = 32 if rows.shape[1] <= 4 else 128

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

    def cost(self, kernel: Kernel, seeds: Floats) -> float:
        """About how many distances `totals` would compute."""
        groups = self._groups(seeds)
        probes = np.arange(0, len(groups.sizes), 1 + len(groups.sizes) // N_PROBES)
        near, _, must_open = self._prune(kernel, groups, probes)
        rows_opened = must_open @ self.index.leaves.sizes[near]
        return len(seeds) * float(np.average(rows_opened, weights=groups.sizes[probes]))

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
