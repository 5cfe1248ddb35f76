"""One batch of a stream: fold it into the summary, and run k-means on the summary."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.optimize import linear_sum_assignment

from clustering._algorithms.kmeans.assignment import Assignment, Space
from clustering._algorithms.kmeans.fit import Settings
from clustering._algorithms.kmeans.lloyd import Run, lloyd
from clustering._algorithms.kmeans.nearest import NearestCenter
from clustering._algorithms.kmeans.seeding import spin
from clustering._algorithms.kmeans.stream.merging import anonymous, within_room
from clustering._algorithms.kmeans.stream.summary import Summary, absorb
from clustering._algorithms.kmeans.ward import ward_merge
from clustering._core.blocks import ArrayBlocks, RowBlocks
from clustering._core.distances import squared_distances
from clustering._core.sampling import gather
from clustering._core.statistics import by_falling_size, weighted_errors
from clustering._core.types import Floats

# A search for better places is due when the mean error has risen by this share. Otherwise its
# chance is this many times the batch's share of all weight, so it grows rare in a steady stream.
SEARCH_RISE = 0.005
SEARCH_RATE = 2
# Beside the new micro-clusters, it draws this many spare centers where the error is.
DRAWN_SPARES = 2
# Lloyd iterations on the summary after a search. Any other batch gets one.
SETTLE_ITERATIONS = 4
# A batch of this many rows fills most of the micro-clusters that it opens, so the rest are merged
# at once. Those of a smaller batch wait for later rows, or until the stream is pickled.
FULL_BATCH = 100


class State(NamedTuple):
    """A stream between batches. There are no centers until k distinct rows have arrived."""

    summary: Summary
    centers: Floats | None
    # The least mean squared distance from the summary to the centers since the last search.
    usual_error: float


def update(
    state: State, rows: RowBlocks, k: int, settings: Settings, rng: Generator
) -> tuple[State, int]:
    """The state after a batch of rows, and the Lloyd iterations that its centers took."""
    summary = absorb(state.summary, rows, k, rng)
    if len(summary.points) < k:
        return State(summary, None, 0.0), 0

    best, usual_error, n_iter = _clustered(summary, state, k, settings, rng)
    centers = best.means()
    if not settings.keep_order:
        centers = centers[by_falling_size(best.totals.weight, centers)]
    summary = within_room(summary, k)
    if rows.n_rows >= FULL_BATCH:
        summary = anonymous(summary, centers)
    return State(summary, centers, usual_error), n_iter


def _clustered(
    summary: Summary, before: State, k: int, settings: Settings, rng: Generator
) -> tuple[Assignment, float, int]:
    """The micro-clusters with their centers, the usual error, and the iterations that were made."""
    points = ArrayBlocks.of(summary.points, summary.weights)
    space = Space.of(points, settings.spherical)
    centers, first_new = before.centers, len(before.summary.points)
    if centers is None:
        centers, first_new = settings.start(points, space, k, rng), len(summary.points)
    present = NearestCenter.to(points.prepared(), space, centers)

    weight = summary.weights.sum()
    error, batch_share = present.inertia() / weight, 1 - before.summary.weights.sum() / weight
    has_risen = error > (1 + SEARCH_RISE) * before.usual_error
    if not has_risen and rng.random() >= SEARCH_RATE * batch_share:
        return present, min(before.usual_error, error), 1

    trial, n_iter, _ = _search(present, first_new, rng)
    if settings.keep_order:  # Each new center takes the number of an old one near it.
        _, order = linear_sum_assignment(squared_distances(centers, trial.centers))
        trial = trial.renumbered(order)
    best = min(present, trial, key=Assignment.inertia)
    return best, best.inertia() / weight, n_iter


def ward_start(points: RowBlocks, space: Space, k: int, rng: Generator) -> Floats:
    """The default start of a stream. Micro-clusters are spare centers already, so merge them."""
    merged = ward_merge(*gather(points), k)
    return space.project(merged, merged)


def _search(present: Assignment, first_new: int, rng: Generator) -> Run:
    """Add centers at the new micro-clusters and at ill-served ones, and merge back down to k.

    Lloyd's iteration alone would leave a region that the stream reaches late with too few centers.
    """
    points, space, k = present.rows, present.space, len(present.centers)
    errors = points.join(weighted_errors, present.labels, present.centers, dtype=np.float64)
    drawn = spin(errors, rng.random(DRAWN_SPARES))
    spares = points.take(np.union1d(drawn, np.arange(first_new, len(errors))))
    too_many = np.vstack([present.centers, space.project(spares, spares)])
    crowd = NearestCenter.to(points, space, too_many)
    means = crowd.totals.means(space.anchor, crowd.centers)
    merged = ward_merge(means, crowd.totals.weight, k)
    return lloyd(points, space, space.project(merged, merged), SETTLE_ITERATIONS)
