"""A summary of all rows so far: a few weighted points, the micro-clusters, for each cluster.

Rows fold into their nearest micro-cluster. New ones open at rows drawn by squared distance, as in
online facility location (Meyerson 2001), so a batch from a new region gets many and a familiar one
gets few.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from clustering._algorithms.kmeans.seeding import forgy
from clustering._core.blocks import PerBlock, RowBlocks
from clustering._core.duplicates import group_duplicates
from clustering._core.rows import Rows
from clustering._core.sampling import census, draw, sampled
from clustering._core.statistics import cluster_means, weighted_errors
from clustering._core.types import Floats, Ints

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
    if not rows.sweep(census)[0]:
        return summary
    sites = summary.points
    if len(sites):
        served, error = rows.advance(_serve, sites)
    else:
        sites = _any_row(rows, rng)
        served, error = rows.advance(_serve, sites, SEED_DISCOUNT)
    room, n_opened = room_for(k, rows.n_columns), 0
    least = min(rows.n_rows / ROWS_PER_SEED, FIRST_ROUND)
    while error:
        # The batch's due by its share of the error; and in any case enough for k clusters.
        deserved = max(OPENED_SHARE * room * error / (summary.error + error), least)
        wanted = max(deserved - n_opened, k - len(sites), 0)
        most = max(ROUND_GROWTH * n_opened, FIRST_ROUND)
        seeds = _drawn(rows, served, min(wanted, most) / error, rng)
        if len(seeds):
            served, error = rows.advance(_serve_better, served, seeds, len(sites))
            sites = np.vstack([sites, seeds])
            n_opened += len(seeds)
        if wanted <= most and len(sites) >= k:
            break
    return _folded(summary, rows, served, sites, error)


def _any_row(rows: RowBlocks, rng: Generator) -> Floats:
    rows = sampled(rows, rows.max_gathered, rng)
    return rows.take(forgy(rows, 1, rng))


def _drawn(rows: RowBlocks, served: PerBlock, rate: float, rng: Generator) -> Floats:
    """Distinct rows, each drawn with a chance of `rate` times its error."""
    drawn, _ = draw(rows, rng, lambda _, own: rate * own.errors, served)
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
    counts = rows.sweep(_count_others, served, len(sites)) + np.append(old.counts, np.ones(n_new))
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
