"""One batch of a stream: fold it into the summary, and run k-means on the summary."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.optimize import linear_sum_assignment

from clustering._algorithms.kmeans.assignment import Assignment, Space
from clustering._algorithms.kmeans.fit import Settings
from clustering._algorithms.kmeans.lloyd import lloyd
from clustering._algorithms.kmeans.seeding import spin
from clustering._algorithms.kmeans.stream.summary import Summary, absorb, thinned
from clustering._algorithms.kmeans.ward import ward_merge
from clustering._core.blocks import ArrayBlocks, RowBlocks
from clustering._core.distances import squared_distances
from clustering._core.rows import Rows
from clustering._core.sampling import census, gather
from clustering._core.statistics import by_falling_size
from clustering._core.types import Floats, Ints

# Lloyd iterations on the summary: with spare centers, and with k.
SPREAD_ITERATIONS = 2
SETTLE_ITERATIONS = 5
# Beside the new micro-clusters, this share of k spare centers is drawn where the error is.
DRAWN_SPARES = 0.25


class Update(NamedTuple):
    """The stream after a batch. There are no centers until k distinct rows have arrived."""

    summary: Summary
    centers: Floats | None = None
    n_iter: int = 0


def update(
    summary: Summary,
    centers: Floats | None,
    rows: RowBlocks,
    k: int,
    settings: Settings,
    rng: Generator,
) -> Update:
    """Take in a batch of rows. `centers` are those of the rows so far, if there are any."""
    n_before = len(summary.points)
    if rows.sweep(census)[0]:
        summary = absorb(summary, rows, k, rng)
    if len(summary.points) < k:
        return Update(summary)

    points: RowBlocks = ArrayBlocks.of(summary.points, summary.weights)
    space = Space.of(points, settings.spherical)
    points = space.prepare(points)
    opened = summary.points[n_before:]
    if centers is None:
        centers = settings.start(points, space, k, rng)
    best, n_iter, _ = lloyd(points, space, centers, SETTLE_ITERATIONS)
    if len(opened):
        best = min(best, _with_spares(best, opened, rng), key=Assignment.inertia)

    if settings.keep_order:
        order = linear_sum_assignment(squared_distances(centers, best.centers))[1]
    else:
        order = by_falling_size(best.totals.weight, best.centers)
    return Update(thinned(summary, k), best.centers[order], n_iter)


def ward_start(points: RowBlocks, space: Space, k: int, rng: Generator) -> Floats:
    """The default start of a stream. Micro-clusters are spare centers already, so merge them."""
    merged = ward_merge(*gather(points), k)
    return space.project(merged, merged)


def _with_spares(present: Assignment, opened: Floats, rng: Generator) -> Assignment:
    """Add centers at the new micro-clusters and at ill-served ones, and merge back down to k.

    Lloyd's iteration alone would leave a region that the stream reaches late with too few centers.
    """
    points, space, k = present.rows, present.space, len(present.centers)
    errors = points.join(_errors, present.labels, present.centers, dtype=np.float64)
    drawn = points.take(np.unique(spin(errors, rng.random(2 + int(DRAWN_SPARES * k)))))
    centers = np.vstack([present.centers, opened, drawn])
    spread = lloyd(points, space, space.project(centers, centers), SPREAD_ITERATIONS).assignment
    merged = ward_merge(spread.centers, spread.totals.weight, k)
    return lloyd(points, space, space.project(merged, merged), SETTLE_ITERATIONS).assignment


def _errors(block: Rows, labels: Ints, centers: Floats) -> Floats:
    return block.weights_of() * block.errors(centers, labels)
