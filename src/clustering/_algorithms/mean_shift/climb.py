"""The one climbing loop: seeds move to the means of their windows, and merge where they meet."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from clustering._algorithms.mean_shift.kernels import Kernel
from clustering._core.distances import squared_norms
from clustering._core.duplicates import distinct_rows
from clustering._core.types import Bools, Floats, Ints, Tick, silent

# A seed has arrived when a step is this share of the bandwidth, as in scikit-learn.
ARRIVAL = 1e-3


@dataclass(frozen=True)
class Terrain:
    """What seeds climb on."""

    # For each seed, Σ kernel·weight·[1, row − anchor].
    totals: Callable[[Kernel, Floats], Floats]
    anchor: Floats

    def shift(self, kernel: Kernel, seeds: Floats) -> tuple[Floats, Floats]:
        """The weight in each seed's window, and its mean; or the seed, if it is empty."""
        totals = self.totals(kernel, seeds)
        weights = totals[:, :1]
        means = totals[:, 1:] / np.where(weights > 0, weights, 1) + self.anchor
        # Rounding alone must not carry a seed out of a very small window.
        noise = 2.0**-50 * (np.abs(seeds) + np.abs(self.anchor))
        moves = (weights > 0) & (np.abs(means - seeds) > noise)
        return weights[:, 0], np.where(moves, means, seeds)


@dataclass(frozen=True)
class Climbers:
    """Seeds on their way up."""

    positions: Floats
    # The weight of the first seeds that have merged into each.
    mass: Floats
    # The weight in each one's last window.
    heights: Floats
    moving: Bools
    # Which climber each of the first seeds has become.
    basin: Ints

    @classmethod
    def at(cls, seeds: Floats, mass: Floats) -> "Climbers":
        n = len(seeds)
        return cls(seeds.copy(), mass, np.zeros(n), np.ones(n, bool), np.arange(n))

    def merged(self, radius: float) -> "Climbers":
        """Let the heavier climber absorb those within `radius`.

        At radius 0 only climbers with the same future merge, which changes no result.
        """
        if radius:
            kept, into = absorb(self.positions, self.mass, radius)
        else:
            state = np.column_stack([np.where(self.moving, -1, self.heights), self.positions])
            distinct, _, into = distinct_rows(state, self.mass)
            kept = np.empty(len(distinct), np.intp)
            kept[into] = np.arange(len(into))
        mass, basin = np.bincount(into, self.mass).astype(float), into[self.basin]
        return Climbers(self.positions[kept], mass, self.heights[kept], self.moving[kept], basin)


def climb(
    climbers: Climbers,
    terrain: Terrain,
    kernel: Kernel,
    max_steps: int,
    merge_radius: float = 0,
    merge_every: int = 1,
    tick: Tick = silent,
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
        if step % merge_every == 0:
            climbers = climbers.merged(merge_radius)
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
    for point in order[free[order]].tolist():
        if free[point]:
            close = np.array(tree.query_ball_point(points[point], radius))
            close = close[free[close]]
            owner[close], free[close] = point, False
    kept, into = np.unique(owner, return_inverse=True)
    return kept, into
