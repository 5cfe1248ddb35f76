"""A summary of all rows so far: a few weighted points, the micro-clusters, for each cluster.

Rows fold into their nearest micro-cluster. New ones open at rows drawn by squared distance, as in
online facility location (Meyerson 2001), so a batch from a new region gets many and a familiar one
gets next to none. When there are too many, those that Ward's cost finds cheapest are merged.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from clustering._algorithms.kmeans.seeding import forgy
from clustering._algorithms.kmeans.ward import ward_merge
from clustering._core.blocks import ArrayBlocks, PerBlock, RowBlocks
from clustering._core.rows import Rows
from clustering._core.sampling import draw, sampled
from clustering._core.statistics import cluster_means
from clustering._core.types import Floats, Ints

# The summary has room for this many micro-clusters for each cluster, and this many times √k more.
# So a few clusters get a finer summary, which costs little.
ROOM_PER_CLUSTER = 3
EXTRA_ROOM = 85
# A batch with all of the error fills this share of the room, and other batches less in proportion.
OPENED_SHARE = 0.5
# An overflowing summary is merged down to this share, so that merging is rare.
MERGED_SHARE = 0.625
# One far region would draw all of a large round, so the first is small and the others grow.
FIRST_ROUND = 16
ROUND_GROWTH = 3


class Summary(NamedTuple):
    """The micro-clusters."""

    points: Floats
    weights: Floats
    # The weighted squares from all rows to the points that they were folded into.
    error: float


class Served(NamedTuple):
    """For each row of a block: its nearest site, and its weighted squared distance to that."""

    labels: Ints
    errors: Floats


def room_for(k: int) -> int:
    """The most micro-clusters that are kept between batches."""
    return int(ROOM_PER_CLUSTER * k + EXTRA_ROOM * np.sqrt(k))


def absorb(summary: Summary, rows: RowBlocks, k: int, rng: Generator) -> Summary:
    """The summary with these rows in it. The micro-clusters that they opened come last.

    It has fewer than k points only if there have been no more distinct rows than that.
    """
    sites = summary.points if len(summary.points) else _any_row(rows, rng)
    served, error = rows.advance(_serve, sites)
    n_opened = 0
    while error:
        share = error / (summary.error + error)
        deserved = max(OPENED_SHARE * room_for(k) * share - n_opened, k - len(sites))
        most = max(ROUND_GROWTH * n_opened, FIRST_ROUND)
        new = _drawn(rows, served, np.clip(deserved, 0, most) / error, rng)
        if len(new):
            served, error = rows.advance(_serve_better, served, new, len(sites))
            sites = np.vstack([sites, new])
            n_opened += len(new)
        if deserved <= most and len(sites) >= k:
            break
    return _folded(summary, rows, served.field(0), sites, error)


def thinned(summary: Summary, k: int) -> Summary:
    """The summary, merged down if it has outgrown its room."""
    if len(summary.points) <= room_for(k):
        return summary
    sites = ward_merge(summary.points, summary.weights, int(MERGED_SHARE * room_for(k)))
    rows = ArrayBlocks.of(summary.points, summary.weights)
    served, error = rows.advance(_serve, sites)
    nothing = Summary(sites[:0], np.zeros(0), summary.error)
    return _folded(nothing, rows, served.field(0), sites, error)


def _any_row(rows: RowBlocks, rng: Generator) -> Floats:
    rows = sampled(rows, rows.max_gathered, rng)
    return rows.take(forgy(rows, 1, rng))


def _drawn(rows: RowBlocks, served: PerBlock, rate: float, rng: Generator) -> Floats:
    """Distinct rows, each drawn with a chance of `rate` times its error."""
    drawn, _ = draw(rows, rng, lambda _, own: rate * own.errors, served)
    drawn = np.asarray(drawn.toarray() if rows.is_sparse else drawn, np.float64)
    one_of_each = {row.tobytes(): position for position, row in enumerate(drawn + 0.0)}
    return drawn[list(one_of_each.values())]


def _folded(
    old: Summary, rows: RowBlocks, labels: PerBlock, sites: Floats, error: float
) -> Summary:
    """Each site, moved to the mean of all that it holds. The first sites are the old points."""
    means, totals = cluster_means(rows, labels, sites)
    weights = totals.weight.astype(np.float64)
    weights[: len(old.weights)] += old.weights
    kept = np.flatnonzero(weights)
    # With no error, the rows are copies of their sites, and rounding must not move those.
    new_share = totals.weight[kept] / weights[kept] if error else np.zeros(len(kept))
    points = sites[kept] + new_share[:, None] * (means[kept] - sites[kept])
    return Summary(points, weights[kept], old.error + error)


def _serve(block: Rows, sites: Floats) -> tuple[Served, float]:
    labels = block.nearest(sites)
    errors = block.weights_of() * block.errors(sites, labels)
    return Served(labels, errors), float(errors.sum())


def _serve_better(block: Rows, before: Served, new: Floats, first: int) -> tuple[Served, float]:
    """Each row's nearest site, once the new ones, numbered from `first`, have joined."""
    offered, _ = _serve(block, new)
    labels = np.where(offered.errors < before.errors, first + offered.labels, before.labels)
    errors = np.minimum(offered.errors, before.errors)
    return Served(labels, errors), float(errors.sum())
