"""A whole k-means fit, and the model that it leaves.

`kmeans` makes `n_init` starts, runs Lloyd's iteration from each, and keeps the run of least
inertia. `EuclideanCenters` and `CosineCenters` then label and measure new rows.

The cosine metric is spherical k-means (Dhillon and Modha, 2001): the same fit, with rows and
centers at length 1. There ‖x − c‖² = 2·(1 − cos(x, c)), twice the cosine distance.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import DTypeLike

from clustering._core.blocks import RowBlocks, sample_blocks
from clustering._core.distances import tiles
from clustering._core.model import Model
from clustering._core.rows import Rows, merge_duplicates, unmerge
from clustering._core.summaries import in_unit, inertia, normalized, order_by_size, unit_for_points
from clustering._core.types import Bools, Floats, Frozen, Ints, Progress, no_progress
from clustering._kmeans.hartigan import hartigan_start, has_many_centers, is_wide_continuum
from clustering._kmeans.init import (
    MAX_BREAKS,
    Seeder,
    natural_breaks,
    overseed_then_merge,
    sample_size,
)
from clustering._kmeans.lloyd import CenterSpace, lloyd, tolerance_rule

# With many centers, a pass is not made for less than this many times `tol` of the inertia. Both are
# heuristics. In a wide continuum no bound can skip a row, so a pass costs a third of the start.
GAIN_PER_TOL, WIDE_GAIN_PER_TOL = 30, 1_000

# A start returns the (k, d) first centers.
Start = Callable[[RowBlocks, CenterSpace, int, Generator], Floats]


def kmeans(rows: RowBlocks, k: int, settings: KMeansSettings, rng: Generator) -> KMeansResult:
    """Run Lloyd's iteration from `n_init` starts, and return the run of least inertia."""
    space = CenterSpace.of(rows, settings.spherical)
    starts = [settings.start(rows, space, k, rng) for _ in range(settings.n_init)]
    min_gain = 0.0
    if settings.has_default_start and has_many_centers(rows, k):
        is_wide = is_wide_continuum(rows, starts[0], rng)
        min_gain = settings.tol * (WIDE_GAIN_PER_TOL if is_wide else GAIN_PER_TOL)

    rows = rows.cache(merge_duplicates).prepared()
    # A closure would keep the blocks on Dask's workers as long as a notebook keeps a traceback.
    run_from = partial(
        lloyd,
        rows,
        space,
        max_iter=settings.max_iter,
        stop=None if min_gain else tolerance_rule(rows, space, settings.tol),
        with_momentum=settings.has_default_start,
        min_gain=min_gain,
        stored_as=settings.dtype,
        progress=settings.progress,
    )
    end, n_iter, converged = min(map(run_from, starts), key=lambda run: run.assignment.inertia)
    squares = end.inertia
    # Renumbering can move tied rows, but only to larger clusters, so it comes to an end.
    for _ in range(0 if settings.keep_order else k):
        order = order_by_size(end.totals.weight, end.centers)
        if (order[:-1] < order[1:]).all():
            break
        end = end.renumbered(order)
    labels = rows.map_concat_if_in_memory(unmerge, end.labels, dtype=np.int32)
    sizes = np.where(end.totals.count, end.totals.weight, 0)
    return KMeansResult(end.centers, labels, squares, sizes, n_iter, converged)


class KMeansSettings(Frozen):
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
    progress: Progress = no_progress

    @property
    def has_default_start(self) -> bool:
        """Whether `init` is "auto". Only that has momentum, or a start that suits size limits.

        From any other start, the fit takes exactly the steps of the textbook algorithm.
        """
        return self.start is default_start


class KMeansResult(NamedTuple):
    """One finished run."""

    centers: Floats
    # They may be None on Dask, where the caller makes lazy ones from the centers.
    labels: Ints | None
    inertia: float
    # The weight of each cluster, which is exactly 0 if it is empty.
    sizes: Floats
    n_iter: int
    converged: bool


def default_start(rows: RowBlocks, space: CenterSpace, k: int, rng: Generator) -> Floats:
    """The `Start` for ``init="auto"``, which depends on the table's shape."""
    if rows.n_columns == 1 and k <= MAX_BREAKS and not space.spherical:
        return natural_breaks(rows, space, k, rng)
    start = hartigan_start if has_many_centers(rows, k) else overseed_then_merge
    return start(rows, space, k, rng)


def seeded_start(
    seeder: Seeder, rows: RowBlocks, space: CenterSpace, k: int, rng: Generator
) -> Floats:
    """The rows that `seeder` picks. With the seeder bound, this is a `Start`."""
    rows = seeding_rows(rows, k, rng)
    return rows.take(seeder(rows.prepared(), k, rng))


def seeding_rows(rows: RowBlocks, k: int, rng: Generator) -> RowBlocks:
    """The rows that a seeder sees. It makes a pass for each center, so they must be in memory."""
    return sample_blocks(rows, max(rows.max_gathered, sample_size(k)), rng)


# --- The fitted model ---


class EuclideanCenters(Model):
    """Each row belongs to the nearest center."""

    # The centers, divided by `unit`, as rows are before they are compared with them.
    points: Floats
    unit: float

    @classmethod
    def of(cls, centers: Floats, by_column: bool) -> EuclideanCenters:
        """From centers in the caller's units. Many sparse rows want them stored `by_column`."""
        points = np.asarray(centers, np.float64, "F" if by_column else "C")
        unit = unit_for_points(points)
        return cls(points if unit == 1 else points / unit, unit)

    def label(self, block: Rows) -> Ints:
        return in_unit(block, self.unit).nearest(self.points)

    def inertia(self, block: Rows) -> float:
        """Σᵢ wᵢ minⱼ ‖xᵢ − cⱼ‖², with lengths in `unit`."""
        block = in_unit(block, self.unit)
        return inertia(block, block.nearest(self.points), self.points)

    def distances(self, block: Rows) -> Floats:
        """The (n, k) table of ‖xᵢ − cⱼ‖, in the caller's units."""
        table = self._squared_distances(in_unit(block, self.unit))
        np.sqrt(table, out=table)
        return table if self.unit == 1 else table * self.unit

    def _squared_distances(self, block: Rows) -> Floats:
        table = np.empty((len(block), len(self.points)))
        for tile in tiles(len(block), len(self.points) * (1 if block.is_sparse else 4)):
            table[tile] = block.distances(self.points, tile).T
        return table


class CosineCenters(EuclideanCenters):
    """Centers of length 1, for rows of any length.

    A row of zeros, such as a document of stop words, has no direction. It gets no weight, so it has
    no part in the centers or the inertia. Its cosine distance to every center is 1, and that tie
    goes to cluster 0. Only `inertia` needs rows that have been through `to_sphere`.
    """

    def label(self, block: Rows) -> Ints:
        return np.where(_is_zero_row(block), 0, super().label(normalized(block)))

    def distances(self, block: Rows) -> Floats:
        """The (n, k) table of 1 − cos(xᵢ, cⱼ)."""
        table = self._squared_distances(normalized(block))
        table /= 2
        table[_is_zero_row(block)] = 1
        return table


def to_sphere(block: Rows) -> Rows:
    """The rows at length 1. Rows of zeros stay so, and lose their weight."""
    return normalized(ignore_zero_rows(block))


def ignore_zero_rows(block: Rows) -> Rows:
    """The same rows, with no weight on those that are all zero."""
    zero = _is_zero_row(block)
    return replace(block, weights=np.where(zero, 0, block.weights_of())) if zero.any() else block


def count_zero_rows(block: Rows) -> int:
    return int(np.count_nonzero(_is_zero_row(block)))


def _is_zero_row(block: Rows) -> Bools:
    return (block.X != 0).sum(axis=1) == 0
