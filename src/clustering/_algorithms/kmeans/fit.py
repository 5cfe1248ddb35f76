"""A whole k-means fit: starts, Lloyd's iteration, and the choice among them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.random import Generator
from numpy.typing import DTypeLike

from clustering._algorithms.kmeans.assignment import Assignment, Space
from clustering._algorithms.kmeans.lloyd import Tolerance, lloyd, tolerance_for
from clustering._algorithms.kmeans.seeding import Seeder
from clustering._algorithms.kmeans.start import overseed_then_merge, sample_size
from clustering._core.blocks import RowBlocks
from clustering._core.duplicates import merge_duplicates, unmerge
from clustering._core.sampling import sampled
from clustering._core.statistics import by_falling_size
from clustering._core.types import Floats, Ints, Tick, silent

# Returns k first centers.
Start = Callable[[RowBlocks, Space, int, Generator], Floats]


@dataclass(frozen=True)
class Settings:
    """Everything about a fit but the rows and k."""

    start: Start
    n_init: int = 1
    max_iter: int = 300
    tol: float = 0.0
    spherical: bool = False
    # Whether centers keep the order of the start, or are numbered by falling size.
    keep_order: bool = False
    # The type that the centers will be stored in.
    dtype: DTypeLike = np.float64

    @property
    def has_default_start(self) -> bool:
        """Any other start promises the very steps of the textbook, from the very centers given."""
        return self.start is overseed_then_merge


@dataclass(frozen=True)
class Result:
    """The best of the runs. `labels` is None on Dask, where the caller gets lazy ones."""

    centers: Floats
    labels: Ints | None
    inertia: float
    # The number of clusters that have rows.
    n_filled: int
    n_iter: int
    converged: bool
    # The weight of each cluster.
    sizes: Floats


def seeding_rows(rows: RowBlocks, k: int, rng: Generator) -> RowBlocks:
    """The rows that a seeder sees. It makes a pass for each center, so they are gathered."""
    return sampled(rows, max(rows.max_gathered, sample_size(k)), rng)


def from_seeder(seeder: Seeder) -> Start:
    """The start that takes the rows that `seeder` picks."""

    def start(rows: RowBlocks, space: Space, k: int, rng: Generator) -> Floats:
        rows = seeding_rows(rows, k, rng)
        return rows.take(seeder(rows.prepared(), k, rng))

    return start


def kmeans(
    rows: RowBlocks, k: int, settings: Settings, rng: Generator, tick: Tick = silent
) -> Result:
    """Run Lloyd's iteration from `n_init` starts, and return the run of least inertia."""
    space = Space.of(rows, settings.spherical)
    starts = [settings.start(rows, space, k, rng) for _ in range(settings.n_init)]

    rows = rows.cache(merge_duplicates).prepared()
    tolerance = tolerance_for(rows, space, settings.tol)
    # Not a closure, which a notebook's last traceback would keep, and with it the workers' blocks.
    run = partial(_run, rows, space, tolerance=tolerance, settings=settings, tick=tick)
    return min(map(run, starts), key=lambda result: result.inertia)


def _run(
    rows: RowBlocks,
    space: Space,
    centers: Floats,
    tolerance: Tolerance,
    settings: Settings,
    tick: Tick,
) -> Result:
    assignment, n_iter, converged = lloyd(
        rows,
        space,
        centers,
        settings.max_iter,
        tolerance,
        with_momentum=settings.has_default_start,
        stored_as=settings.dtype,
        tick=tick,
    )
    if not settings.keep_order:
        assignment = numbered_by_size(assignment)
    return Result(
        centers=assignment.centers,
        inertia=assignment.inertia(),
        labels=rows.join_now(unmerge, assignment.labels, dtype=np.int32),
        n_filled=int(np.count_nonzero(assignment.totals.count)),
        n_iter=n_iter,
        converged=converged,
        sizes=assignment.totals.weight,
    )


def numbered_by_size(assignment: Assignment) -> Assignment:
    """The same clusters, the heaviest first."""
    # Renumbering can move tied rows, but only to larger clusters, so it comes to an end.
    for _ in assignment.centers:
        order = by_falling_size(assignment.totals.weight, assignment.centers)
        if (order[:-1] < order[1:]).all():
            break
        assignment = assignment.renumbered(order)
    return assignment
