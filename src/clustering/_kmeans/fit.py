"""A whole k-means fit: starts, Lloyd's iteration, and the choice among them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.random import Generator
from numpy.typing import DTypeLike

from clustering._core.blocks import RowBlocks, sample_blocks
from clustering._core.distances import tiles
from clustering._core.model import Model
from clustering._core.rows import Rows, merge_duplicates, unmerge
from clustering._core.summaries import in_unit, inertia, normalized, order_by_size, unit_for_points
from clustering._core.types import Bools, Floats, Ints, Progress, no_progress
from clustering._kmeans.init import Seeder, overseed_then_merge, sample_size
from clustering._kmeans.lloyd import Assignment, CenterSpace, Tolerance, lloyd, tolerance_for

# Returns k first centers.
Start = Callable[[RowBlocks, CenterSpace, int, Generator], Floats]


@dataclass(frozen=True)
class KMeansSettings:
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
    return sample_blocks(rows, max(rows.max_gathered, sample_size(k)), rng)


def from_seeder(seeder: Seeder) -> Start:
    """The start that takes the rows that `seeder` picks."""

    def start(rows: RowBlocks, space: CenterSpace, k: int, rng: Generator) -> Floats:
        rows = seeding_rows(rows, k, rng)
        return rows.take(seeder(rows.prepared(), k, rng))

    return start


def kmeans(
    rows: RowBlocks,
    k: int,
    settings: KMeansSettings,
    rng: Generator,
    progress: Progress = no_progress,
) -> Result:
    """Run Lloyd's iteration from `n_init` starts, and return the run of least inertia."""
    space = CenterSpace.of(rows, settings.spherical)
    starts = [settings.start(rows, space, k, rng) for _ in range(settings.n_init)]

    rows = rows.cache(merge_duplicates).prepared()
    tolerance = tolerance_for(rows, space, settings.tol)
    # Not a closure, which a notebook's last traceback would keep, and with it the workers' blocks.
    run = partial(_run, rows, space, tolerance=tolerance, settings=settings, progress=progress)
    return min(map(run, starts), key=lambda result: result.inertia)


def _run(
    rows: RowBlocks,
    space: CenterSpace,
    centers: Floats,
    tolerance: Tolerance,
    settings: KMeansSettings,
    progress: Progress,
) -> Result:
    assignment, n_iter, converged = lloyd(
        rows,
        space,
        centers,
        settings.max_iter,
        tolerance,
        with_momentum=settings.has_default_start,
        stored_as=settings.dtype,
        progress=progress,
    )
    if not settings.keep_order:
        assignment = numbered_by_size(assignment)
    return Result(
        centers=assignment.centers,
        inertia=assignment.inertia(),
        labels=rows.map_concat_eagerly(unmerge, assignment.labels, dtype=np.int32),
        n_filled=int(np.count_nonzero(assignment.totals.count)),
        n_iter=n_iter,
        converged=converged,
        sizes=assignment.totals.weight,
    )


def numbered_by_size(assignment: Assignment) -> Assignment:
    """The same clusters, the heaviest first."""
    # Renumbering can move tied rows, but only to larger clusters, so it comes to an end.
    for _ in assignment.centers:
        order = order_by_size(assignment.totals.weight, assignment.centers)
        if (order[:-1] < order[1:]).all():
            break
        assignment = assignment.renumbered(order)
    return assignment


# --- A fitted k-means: its centers, and what they say of new rows.


@dataclass(frozen=True, eq=False)
class Centers(Model):
    """Each row belongs to the nearest center."""

    # Divided by `unit`, as rows are before they are compared.
    points: Floats
    unit: float

    @classmethod
    def of(cls, centers: Floats, by_column: bool) -> Centers:
        """From centers in the caller's units. Many sparse rows want them stored `by_column`."""
        points = np.asarray(centers, np.float64, "F" if by_column else "C")
        unit = unit_for_points(points)
        return cls(points if unit == 1 else points / unit, unit)

    def label(self, block: Rows) -> Ints:
        return in_unit(block, self.unit).nearest(self.points)

    def inertia(self, block: Rows) -> float:
        """The weighted squares from the rows to their centers, in `unit`."""
        return inertia(in_unit(block, self.unit), self.label(block), self.points)

    def distances(self, block: Rows) -> Floats:
        """The (rows, centers) table of distances, in the caller's units."""
        table = self._squares(in_unit(block, self.unit))
        np.sqrt(table, out=table)
        return table if self.unit == 1 else table * self.unit

    def _squares(self, block: Rows) -> Floats:
        table = np.empty((len(block), len(self.points)))
        for tile in tiles(len(block), len(self.points) * (1 if block.is_sparse else 4)):
            table[tile] = block.distances(self.points, tile).T
        return table


# --- Rows as directions, for the cosine metric.
#
# A row of zeros, such as a document of stop words, has no direction. It gets no weight, so it has
# no part in the centers or the inertia. Its cosine distance to every center is 1, and that tie goes
# to cluster 0.


def are_empty(block: Rows) -> Bools:
    """Which rows are all zero."""
    return (block.X != 0).sum(axis=1) == 0


def count_empty(block: Rows) -> int:
    return int(np.count_nonzero(are_empty(block)))


def without_empty(block: Rows) -> Rows:
    """The same rows, with no weight on those that are all zero."""
    empty = are_empty(block)
    return replace(block, weights=np.where(empty, 0, block.weights_of())) if empty.any() else block


def on_sphere(block: Rows) -> Rows:
    """The rows at length 1."""
    return normalized(without_empty(block))


@dataclass(frozen=True, eq=False)
class Directions(Centers):
    """Centers of length 1, for rows of any length."""

    def label(self, block: Rows) -> Ints:
        return np.where(are_empty(block), 0, super().label(normalized(block)))

    def inertia(self, block: Rows) -> float:
        """The weighted cosine distances, which on the sphere are half the squares."""
        block = on_sphere(block)
        return inertia(block, super().label(block), self.points) / 2

    def distances(self, block: Rows) -> Floats:
        table = self._squares(normalized(block))
        table /= 2
        table[are_empty(block)] = 1
        return table
