"""One batch of a stream: fold it into the summary, and run k-means on the summary."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from clustering._core.blocks import (
    ArrayBlocks,
    PerBlock,
    RowBlocks,
    count_and_weight,
    gather_rows,
    poisson_sample,
    sample_blocks,
)
from clustering._core.distances import accurate_distances, squared_distances, tiles
from clustering._core.rows import DenseRows, Rows, group_duplicates
from clustering._core.summaries import cluster_means, inertia, order_by_size, weighted_errors
from clustering._core.types import Floats, Ints
from clustering._kmeans.fit import KMeansSettings
from clustering._kmeans.init import forgy, spin, ward_merge
from clustering._kmeans.lloyd import Assignment, CenterSpace, NearestCenter, Run, lloyd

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
    state: State, rows: RowBlocks, k: int, settings: KMeansSettings, rng: Generator
) -> tuple[State, int]:
    """The state after a batch of rows, and the Lloyd iterations that its centers took."""
    summary = absorb(state.summary, rows, k, rng)
    if len(summary.points) < k:
        return State(summary, None, 0.0), 0

    best, usual_error, n_iter = _clustered(summary, state, k, settings, rng)
    centers = best.means()
    if not settings.keep_order:
        centers = centers[order_by_size(best.totals.weight, centers)]
    summary = within_room(summary, k)
    if rows.n_rows >= FULL_BATCH:
        summary = anonymous(summary, centers)
    return State(summary, centers, usual_error), n_iter


def _clustered(
    summary: Summary, before: State, k: int, settings: KMeansSettings, rng: Generator
) -> tuple[Assignment, float, int]:
    """The micro-clusters with their centers, the usual error, and the iterations that were made."""
    points = ArrayBlocks.of(summary.points, summary.weights)
    space = CenterSpace.of(points, settings.spherical)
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


def ward_start(points: RowBlocks, space: CenterSpace, k: int, rng: Generator) -> Floats:
    """The default start of a stream. Micro-clusters are spare centers already, so merge them."""
    merged = ward_merge(*gather_rows(points), k)
    return space.project(merged, merged)


def _search(present: Assignment, first_new: int, rng: Generator) -> Run:
    """Add centers at the new micro-clusters and at ill-served ones, and merge back down to k.

    Lloyd's iteration alone would leave a region that the stream reaches late with too few centers.
    """
    points, space, k = present.rows, present.space, len(present.centers)
    errors = points.map_concat(weighted_errors, present.labels, present.centers, dtype=np.float64)
    drawn = spin(errors, rng.random(DRAWN_SPARES))
    spares = points.take(np.union1d(drawn, np.arange(first_new, len(errors))))
    too_many = np.vstack([present.centers, space.project(spares, spares)])
    crowd = NearestCenter.to(points, space, too_many)
    means = crowd.totals.means(space.anchor, crowd.centers)
    merged = ward_merge(means, crowd.totals.weight, k)
    return lloyd(points, space, space.project(merged, merged), SETTLE_ITERATIONS)


# --- A summary of all rows so far: a few weighted points, the micro-clusters, for each cluster.
#
# Rows fold into their nearest micro-cluster. New ones open at rows drawn by squared distance, as in
# online facility location (Meyerson 2001), so a batch from a new region gets many and a familiar
# one gets few.


# The summary has room for this many micro-clusters for each cluster, and this many times √k more.
# So a few clusters get a finer summary, which costs little.
ROOM_PER_CLUSTER = 3
EXTRA_ROOM = 85
# The points are dense, so with very many columns the extra room ends at this many entries.
EXTRA_ENTRIES = 2**20
# A batch with all of the error fills this share of the room, and other batches less in proportion.
OPENED_SHARE = 0.5
# One far region would draw all of a large round, so the first is small and the others grow.
FIRST_ROUND = 16
ROUND_GROWTH = 3
# Two rows of one cloud are twice as far apart, in squares, as either is from its mean. Without this
# discount, in many columns, no row would leave the mean of a wrong cluster for a seed in its own.
SEED_DISCOUNT = 0.5
# A new cluster hardly raises the error there either, so any batch draws a first round of seeds,
# or one for this many rows.
ROWS_PER_SEED = 50


class Summary(NamedTuple):
    """The micro-clusters."""

    points: Floats
    weights: Floats
    # The rows in each, not counting those that came as copies of it.
    counts: Floats
    # The weighted squares from all rows to the points that they were folded into.
    error: float


class Served(NamedTuple):
    """For each row of a block: its nearest site, and its weighted squared distance to that."""

    labels: Ints
    errors: Floats


def room_for(k: int, n_columns: int) -> int:
    """The most micro-clusters that are kept between batches."""
    extra = min(EXTRA_ROOM * np.sqrt(k), EXTRA_ENTRIES / n_columns)
    return ROOM_PER_CLUSTER * k + int(extra)


def absorb(summary: Summary, rows: RowBlocks, k: int, rng: Generator) -> Summary:
    """The summary with these rows in it. The micro-clusters that they opened come last.

    It has fewer than k points only if there have been no more distinct rows than that.
    """
    if not rows.map_reduce(count_and_weight)[0]:
        return summary
    sites = summary.points
    if len(sites):
        served, error = rows.map_reduce_with_state(_serve, sites)
    else:
        sites = _any_row(rows, rng)
        served, error = rows.map_reduce_with_state(_serve, sites, SEED_DISCOUNT)
    room, n_opened = room_for(k, rows.n_columns), 0
    least = min(rows.n_rows / ROWS_PER_SEED, FIRST_ROUND)
    while error:
        # The batch's due by its share of the error; and in any case enough for k clusters.
        deserved = max(OPENED_SHARE * room * error / (summary.error + error), least)
        wanted = max(deserved - n_opened, k - len(sites), 0)
        most = max(ROUND_GROWTH * n_opened, FIRST_ROUND)
        seeds = _drawn(rows, served, min(wanted, most) / error, rng)
        if len(seeds):
            served, error = rows.map_reduce_with_state(_serve_better, served, seeds, len(sites))
            sites = np.vstack([sites, seeds])
            n_opened += len(seeds)
        if wanted <= most and len(sites) >= k:
            break
    return _folded(summary, rows, served, sites, error)


def _any_row(rows: RowBlocks, rng: Generator) -> Floats:
    rows = sample_blocks(rows, rows.max_gathered, rng)
    return rows.take(forgy(rows, 1, rng))


def _drawn(rows: RowBlocks, served: PerBlock, rate: float, rng: Generator) -> Floats:
    """Distinct rows, each drawn with a chance of `rate` times its error."""
    drawn, _ = poisson_sample(rows, rng, lambda _, own: rate * own.errors, served)
    drawn = np.asarray(drawn.toarray() if rows.is_sparse else drawn, np.float64)
    one_of_each, _ = group_duplicates(drawn)
    return drawn[np.sort(one_of_each)]


def _folded(
    old: Summary, rows: RowBlocks, served: PerBlock, sites: Floats, error: float
) -> Summary:
    """Each site, moved to the mean of all that it holds. The first sites are the old points."""
    means, totals = cluster_means(rows, served.field(0), sites)
    n_new = len(sites) - len(old.points)
    weights = totals.weight + np.append(old.weights, np.zeros(n_new))
    counts = rows.map_reduce(_count_others, served, len(sites)) + np.append(
        old.counts, np.ones(n_new)
    )
    kept = np.flatnonzero(weights)
    # With no error, the rows are copies of their sites, and rounding must not move those.
    new_share = totals.weight[kept] / weights[kept] if error else np.zeros(len(kept))
    points = sites[kept] + new_share[:, None] * (means[kept] - sites[kept])
    return Summary(points, weights[kept], counts[kept], old.error + error)


def _count_others(block: Rows, served: Served, n_sites: int) -> Ints:
    return np.bincount(served.labels[served.errors > 0], minlength=n_sites)


def _serve(block: Rows, sites: Floats, discount: float = 1) -> tuple[Served, float]:
    labels = block.nearest(sites)
    errors = discount * weighted_errors(block, labels, sites)
    return Served(labels, errors), float(errors.sum())


def _serve_better(block: Rows, before: Served, new: Floats, first: int) -> tuple[Served, float]:
    """Each row's nearest site, once the new ones, numbered from `first`, have joined."""
    offered, _ = _serve(block, new, SEED_DISCOUNT)
    labels = np.where(offered.errors < before.errors, first + offered.labels, before.labels)
    errors = np.minimum(offered.errors, before.errors)
    return Served(labels, errors), float(errors.sum())


# --- Merging micro-clusters: to keep the summary small, and to keep single rows out of it.


# An overflowing summary is merged down to this share of its room, so that merging is rare.
MERGED_SHARE = 0.625
# The mean of one row is that row, and the mean of two gives each away to whoever knows the other.
FEWEST_ROWS = 3


def within_room(summary: Summary, k: int) -> Summary:
    """The summary, merged down by Ward's cost if it has outgrown its room."""
    room = room_for(k, summary.points.shape[1])
    if len(summary.points) <= room:
        return summary
    sites = ward_merge(summary.points, summary.weights, int(MERGED_SHARE * room))
    return _merged(summary, DenseRows(summary.points).nearest(sites))


def anonymous(summary: Summary, centers: Floats) -> Summary:
    """The summary, with each micro-cluster of too few rows joined to the nearest in its cluster.

    One that is alone in its cluster stays, as the center tells as much.
    """
    while len(exposed := np.flatnonzero(summary.counts < FEWEST_ROWS)):
        n = len(summary.points)
        neighbors = _nearest_in_cluster(summary.points, exposed, centers)
        if (neighbors == exposed).all():
            break
        links = csr_array((np.ones(len(exposed)), (exposed, neighbors)), (n, n))
        summary = _merged(summary, groups=connected_components(links)[1])
    return summary


def _nearest_in_cluster(points: Floats, index: Ints, centers: Floats) -> Ints:
    """For each indexed point, the nearest other one in its cluster; or itself, if there is none."""
    clusters, nearest = DenseRows(points).nearest(centers), index.copy()
    for tile in tiles(len(index), len(points)):
        own = index[tile]
        distances = accurate_distances(points[own], points)
        distances[clusters[own, None] != clusters] = np.inf
        distances[np.arange(len(own)), own] = np.finfo(np.float64).max
        nearest[tile] = distances.argmin(axis=1)
    return nearest


def _merged(summary: Summary, groups: Ints) -> Summary:
    """One micro-cluster for each group."""
    _, firsts, groups = np.unique(groups, return_index=True, return_inverse=True)
    points = ArrayBlocks.of(summary.points, summary.weights)
    labels = points.split(groups)
    means, totals = cluster_means(points, labels, summary.points[firsts])
    counts = np.bincount(groups, summary.counts).astype(np.float64)
    error = summary.error + points.map_reduce(inertia, labels, means)
    return Summary(means, totals.weight, counts, error)
