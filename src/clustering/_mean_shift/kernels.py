"""The fixed kernels, and their sums over the rows.

A kernel K(r) is the weight that a row at distance r has in a seed's window, and the bandwidth h
sets its scale. One step of mean shift needs, for each seed x, the sums

    Σᵢ wᵢ K(‖xᵢ − x‖)  and  Σᵢ wᵢ K(‖xᵢ − x‖) xᵢ.

`KernelSums` computes them exactly, but without a seeds × rows table. It relies on the fact that no
kernel here rises with distance.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import partial

import numpy as np

from clustering._core.distances import (
    accurate_distances,
    squared_distances,
    squared_norms,
    tiles,
    within_radius,
)
from clustering._core.threads import parallel_map
from clustering._core.types import Bools, Floats, Frozen, Ints
from clustering._mean_shift.partition import KDLeaves


def make_kernel(name: str, h: float, n_rings: int = 100) -> Kernel:
    """The kernel that "flat", "weighted" or "gaussian" stands for, at the bandwidth h."""
    if name == "flat":  # Merging any more seeds would depart from scikit-learn's result.
        return FlatKernel(h, merge_radius=0, mode_radius=h)
    if name == "weighted":  # h/3 is about the σ of a Gaussian that smooths as much.
        return WeightedKernel(h, merge_radius=h / n_rings, mode_radius=h / 3, n_rings=n_rings)
    return GaussianKernel(h, merge_radius=h / 100, mode_radius=h)


def equivalent_bandwidth(name: str, d: int) -> float:
    """The bandwidth at which a kernel smooths d dimensions about as much as a flat one of 1 does.

    The mean squared radius is d/(d + 2) under the flat kernel, and d(d + 1)/((d + 3)(d + 4)) under
    (1 − r)², the weighted kernel with many rings. Equating them gives the weighted kernel's
    bandwidth. The Gaussian's σ is taken as a third of that, which matches best in few dimensions.
    """
    weighted = ((d + 3) * (d + 4) / ((d + 1) * (d + 2))) ** 0.5
    return {"weighted": weighted, "gaussian": weighted / 3}.get(name, 1.0)


class Kernel(Frozen, ABC):
    """A function K(r) of distance that never rises. It need not integrate to 1."""

    bandwidth: float
    # Seeds that come this close during the climb go on as one.
    merge_radius: float
    # Seeds that end this close are at one mode, whose top was too flat for them to meet.
    mode_radius: float

    @abstractmethod
    def evaluate(self, distances: Floats) -> Floats:
        """K at each distance. May overwrite `distances`."""

    def pairwise(self, seeds: Floats, rows: Floats) -> Floats:
        """The (seeds, rows) table of K(‖row − seed‖)."""
        squares = accurate_distances(seeds, rows)
        return self.evaluate(np.sqrt(squares, out=squares))


class FlatKernel(Kernel):
    """K(r) = 1 for r ≤ h, and 0 beyond. This is scikit-learn's kernel."""

    def evaluate(self, distances: Floats) -> Floats:
        return (distances <= self.bandwidth).astype(np.float64)

    def pairwise(self, seeds: Floats, rows: Floats) -> Floats:
        return within_radius(seeds, rows, self.bandwidth).astype(np.float64)


class WeightedKernel(Kernel):
    """K(r) = max(R − 1 − ⌊R·r/h⌋, 0)², which is constant on each of R rings of width h/R.

    It is from the tutorial *Dynamically Weighted Bandwidth for Mean Shift*.
    """

    n_rings: int

    def evaluate(self, distances: Floats) -> Floats:
        distances *= self.n_rings / self.bandwidth
        ring = np.floor(np.minimum(distances, self.n_rings - 1, out=distances), out=distances)
        return np.square(np.subtract(self.n_rings - 1, ring, out=ring), out=ring)


class GaussianKernel(Kernel):
    """K(r) = exp(−r²/2h²), so the bandwidth is σ."""

    # At this many σ, K is under half of float64's epsilon, and counts as 0.
    CUTOFF = 8.6

    def evaluate(self, distances: Floats) -> Floats:
        u = np.minimum(distances / self.bandwidth, self.CUTOFF)
        return np.exp(-0.5 * u * u) * (u < self.CUTOFF)


# --- Kernel sums, pruned by k-d leaves ---

# These are heuristics for speed.
# Up to this many pairs of a seed and a row, one table costs less than pruning.
MAX_DIRECT_PAIRS = 2**16
# Groups of seeds are pruned, and handed to a thread, about this many at a time.
GROUPS_PER_BATCH = 16
# Threads only pay if a group's table has at least about this many pairs.
MIN_THREADED_PAIRS = 2**15
# The cost of a step is estimated from about this many groups of seeds.
N_PROBED_GROUPS = 32


class KernelSums:
    """Sums a kernel over (n, d) weighted rows, around any seeds.

    The rows are cut into k-d leaves, and so are the seeds, whose leaves are called *groups* here.
    If K is the same at the least and at the greatest distance between a group and a leaf, it is
    constant between them, and usually 0. The leaf's stored sum then serves. Only the other leaves
    are *opened*, to visit their rows. This is the pruning rule of dual-tree algorithms (Gray and
    Moore, 2001), applied to the leaves alone and with no approximation.

    Rows are summed as offsets from `origin`, so that a table far from 0 loses no digits.
    """

    def __init__(self, kernel: Kernel, rows: Floats, weights: Floats, origin: Floats) -> None:
        self.kernel = kernel
        # In many columns few leaves are pruned, so larger ones cost less.
        self.leaf_size = 32 if rows.shape[1] <= 4 else 128
        self.leaves = KDLeaves.build(rows, self.leaf_size)
        self.rows = rows[self.leaves.order]
        self.moments = row_moments(self.rows, weights[self.leaves.order], origin)
        self.leaf_sums = np.add.reduceat(self.moments, self.leaves.starts)

    def pruned(self, seeds: Floats) -> Floats:
        """Σᵢ wᵢ K(‖xᵢ − x‖)·[1, xᵢ − origin] for each seed x, as (seeds, 1 + d)."""
        if len(seeds) * len(self.rows) <= MAX_DIRECT_PAIRS:
            return direct_sums(self.kernel, seeds, self.rows, self.moments)
        groups = self._group(seeds)
        n_groups = len(groups.sizes)
        batches = np.array_split(np.arange(n_groups), 1 + n_groups // GROUPS_PER_BATCH)
        sum_batch = partial(self._sum_batch, seeds[groups.order], groups)
        first, n_pairs = sum_batch(batches[0])
        threads_pay = n_pairs > MIN_THREADED_PAIRS * len(batches[0])
        others = (parallel_map if threads_pay else map)(sum_batch, batches[1:])
        sums = np.empty((len(seeds), self.moments.shape[1]))
        sums[groups.order] = np.vstack([first, *(part for part, _ in others)])
        return sums

    def estimate_pairs(self, seeds: Floats) -> float:
        """About how many distances `pruned` would compute."""
        groups = self._group(seeds)
        probes = np.arange(0, len(groups.sizes), 1 + len(groups.sizes) // N_PROBED_GROUPS)
        near, _, must_open = self._prune(groups, probes)
        rows_opened = must_open @ self.leaves.sizes[near]
        return len(seeds) * float(np.average(rows_opened, weights=groups.sizes[probes]))

    def _group(self, seeds: Floats) -> KDLeaves:
        """Group the seeds. Sparser ones go in smaller groups, or each would open most leaves."""
        seeds_per_row = min(len(seeds) / len(self.rows), 1)
        return KDLeaves.build(seeds, 1 + int(2 * self.leaf_size * seeds_per_row**0.4))

    def _sum_batch(self, seeds: Floats, groups: KDLeaves, batch: Ints) -> tuple[Floats, int]:
        """The sums for some groups of the sorted seeds, and the number of distances computed."""
        near, constants, must_open = self._prune(groups, batch)
        closed_sums = constants @ self.leaf_sums[near]
        parts, n_pairs = [], 0
        for group, from_closed, opens in zip(batch, closed_sums, must_open, strict=True):
            start, opened = groups.starts[group], self.leaves.span(near[opens])
            own = seeds[start : start + groups.sizes[group]]
            rows, moments = self.rows.take(opened, axis=0), self.moments.take(opened, axis=0)
            parts.append(from_closed + direct_sums(self.kernel, own, rows, moments))
            n_pairs += len(own) * len(opened)
        return np.vstack(parts), n_pairs

    def _prune(self, groups: KDLeaves, batch: Ints) -> tuple[Ints, Floats, Bools]:
        """Decide which leaves each group of a batch must open.

        Returns the leaves near the batch, and two (groups, near leaves) tables: the constant value
        of K, or 0 if it varies; and whether it varies.
        """
        leaves, centers, radii = self.leaves, groups.centers[batch], groups.radii[batch]
        # One ball around the whole batch rules out most leaves at once.
        batch_radius = (np.sqrt(squared_norms(centers - centers[0])) + radii).max()
        least, _ = _distance_bounds(centers[:1], leaves.centers, leaves.radii + batch_radius)
        near = np.flatnonzero(self.kernel.evaluate(least[0]))

        both_radii = leaves.radii[near] + radii[:, None]
        least, greatest = _distance_bounds(centers, leaves.centers[near], both_radii)
        upper, lower = self.kernel.evaluate(least), self.kernel.evaluate(greatest)
        must_open = upper != lower
        return near, np.where(must_open, 0, lower), must_open


def row_moments(rows: Floats, weights: Floats, origin: Floats) -> Floats:
    """Each row's moments of order 0 and 1, wᵢ·[1, xᵢ − origin], as (n, 1 + d)."""
    return np.column_stack([weights, weights[:, None] * (rows - origin)])


def direct_sums(kernel: Kernel, seeds: Floats, rows: Floats, moments: Floats) -> Floats:
    """K(seeds, rows) @ moments, in tiles that stay in the cache."""
    sums = np.zeros((len(seeds), moments.shape[1]))
    if len(rows):
        for tile in tiles(len(rows), 8 * len(seeds)):
            sums += kernel.pairwise(seeds, rows[tile]) @ moments[tile]
    return sums


def _distance_bounds(a: Floats, b: Floats, radii: Floats) -> tuple[Floats, Floats]:
    """The least and the greatest distance between balls at a and b, whose radii add up to `radii`.

    These are ‖a − b‖ ∓ radii by the triangle inequality, widened to allow for rounding.
    """
    distances = np.sqrt(squared_distances(a, b))
    slack = radii + 1e-12 * (distances + radii)
    return np.maximum(distances - slack, 0), distances + slack
