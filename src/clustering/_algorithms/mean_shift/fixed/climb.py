"""The climbing loop: seeds move to the means of their windows, and merge where they meet."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from clustering._algorithms.mean_shift.kernels import Kernel
from clustering._algorithms.mean_shift.spaces import Space
from clustering._core.distances import squared_norms
from clustering._core.duplicates import group_duplicates
from clustering._core.types import Bools, Floats, Ints, Tick

# A seed has arrived when a step is this share of the bandwidth, as in scikit-learn.
ARRIVAL = 1e-3


@dataclass(frozen=True)
class Terrain:
    """What seeds climb on."""

    # For each seed, Σ pull·weight·[1, row − anchor].
    totals: Callable[[Kernel, Floats], Floats]
    anchor: Floats
    space: Space

    def shift(self, kernel: Kernel, seeds: Floats) -> tuple[Floats, Floats]:
        """The pull of each seed's window, and its mean; or the seed, if the window is empty."""
        totals = self.totals(kernel, seeds)
        heights, sums = totals[:, :1], totals[:, 1:]
        has_rows = heights > 0
        means = self.space.snapped(self.anchor + sums / np.where(has_rows, heights, 1))
        # Rounding alone must not carry a seed out of a very small window.
        rounding = 2.0**-50 * (np.abs(seeds) + np.abs(self.anchor))
        moves = has_rows & (np.abs(means - seeds) > rounding)
        return heights[:, 0], np.where(moves, means, seeds)


@dataclass(frozen=True)
class Climbers:
    """Seeds on their way up."""

    positions: Floats
    # The weight of the first seeds that have merged into each.
    weights: Floats
    # The whole pull of each one's last window.
    heights: Floats
    moving: Bools

    @classmethod
    def at(cls, seeds: Floats, weights: Floats) -> "Climbers":
        n = len(seeds)
        return cls(seeds.copy(), weights, np.zeros(n), np.ones(n, bool))

    def merged(self, radius: float) -> "Climbers":
        """Let the heavier climber absorb those within `radius`.

        At radius 0 only climbers with the same future merge, which changes no result.
        """
        if radius:
            kept, into = absorb(self.positions, self.weights, radius)
        else:
            final_heights = np.where(self.moving, -1, self.heights)
            kept, into = group_duplicates(np.column_stack([final_heights, self.positions]))
        weights = np.bincount(into, self.weights).astype(float)
        return Climbers(self.positions[kept], weights, self.heights[kept], self.moving[kept])


def climb(
    climbers: Climbers, terrain: Terrain, kernel: Kernel, max_steps: int, tick: Tick
) -> tuple[Climbers, int]:
    """Move the climbers until all have arrived. Return what is left of them, and the steps."""
    step = 0
    while step < max_steps and climbers.moving.any():
        step += 1
        active = climbers.moving.nonzero()[0]
        before = climbers.positions[active]
        climbers.heights[active], after = terrain.shift(kernel, before)
        lengths = np.sqrt(squared_norms(after - before))
        climbers.moving[active] = lengths > ARRIVAL * kernel.bandwidth
        climbers.positions[active] = after
        climbers = climbers.merged(kernel.merge_radius)
        tick()
    return climbers, step


def absorb(points: Floats, priority: Floats, radius: float) -> tuple[Ints, Ints]:
    """By falling priority, each point that is still free takes the free ones within `radius`.

    Returns the positions of the points that are kept, and each point's place among those.
    """
    tree = cKDTree(points)
    owner = np.arange(len(points))
    free = np.ones(len(points), bool)
    if len(points) > 16:  # Lone points need no turn. Any neighbor will do, and eps finds one soon.
        to_neighbor, _ = tree.query(points, [2], eps=1, distance_upper_bound=4 * radius)
        free = to_neighbor[:, 0] <= 2 * radius
    order = np.argsort(-priority, kind="stable")
    crowded = order[free[order]]
    for point in crowded.tolist():
        if free[point]:
            close = np.array(tree.query_ball_point(points[point], radius))
            close = close[free[close]]
            owner[close], free[close] = point, False
    kept, into = np.unique(owner, return_inverse=True)
    return kept, into
