"""Streaming k-means: a bounded summary of all rows so far, and k-means on that summary.

The summary is a few weighted points for each cluster, the *micro-clusters*. For each batch:

1. Absorb it. New micro-clusters open at rows drawn by squared distance, as in online facility
   location (Meyerson, 2001), so a batch from a new region gets many and a familiar one gets few.
   Every row folds into its nearest.
2. Move the centers by one Lloyd step on the micro-clusters. If they fit worse than they did, first
   search for better places, by over-seeding and merging.
3. Merge micro-clusters, to keep the summary small and to keep single rows out of it.

Here a row's *error* includes its weight: it is wᵢ‖xᵢ − p‖², where p is the point that stands for
the row. The *baseline* is the least mean squared distance from the summary to the centers since the
last search. The constants are heuristics, unless they say otherwise.
"""

from __future__ import annotations

from dataclasses import replace
from math import sqrt
from operator import attrgetter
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
    new_seed,
    poisson_sample,
    sample_blocks,
)
from clustering._core.distances import accurate_distances, tiles
from clustering._core.model import Record
from clustering._core.rows import DenseRows, Rows, group_duplicates
from clustering._core.summaries import (
    BoundingBox,
    cluster_means,
    inertia,
    order_by_size,
    unit_for,
    unit_for_points,
    weighted_errors,
)
from clustering._core.types import Floats, Ints
from clustering._formatting import check_limit
from clustering._kmeans.fit import KMeansSettings
from clustering._kmeans.init import forgy, merge_down, spin, ward_merge
from clustering._kmeans.lloyd import Assignment, CenterSpace, assign_nearest, lloyd

# A search is due when the mean error has risen by this share over the baseline. Otherwise its
# probability is SEARCH_RATE × the batch's share of all weight, so it grows rare in a steady stream.
SEARCH_RISE = 0.005
SEARCH_RATE = 2
# A batch of this many rows fills most of the micro-clusters that it opens, so the rest are merged
# at once. Those of a smaller batch wait for later rows, or until the stream is pickled.
FULL_BATCH_ROWS = 100
# The summary has capacity for this many micro-clusters for each cluster, and this many times √k
# more. So a few clusters get a finer summary, which costs little.
CAPACITY_PER_CLUSTER = 3
EXTRA_CAPACITY = 85
# Resource limits. The points are dense, so with very many columns the extra capacity ends at this
# many entries.
MAX_EXTRA_ENTRIES = 2**20
# A batch holds about five tables of the summary's size.
MAX_SUMMARY_ENTRIES = 2**27
# Merging micro-clusters takes time in proportion to the square of their number.
MAX_CLUSTERS = 4_096


def update_stream(
    before: Stream, centers: Floats | None, rows: RowBlocks, k: int, settings: KMeansSettings
) -> tuple[Stream, Floats | None, int]:
    """The stream and its centers after a batch of rows, and the Lloyd iterations that they took.

    There are no centers until k distinct rows have arrived. All arguments are in the same units.
    """
    rng = np.random.default_rng(before.seed)
    summary = _absorb(before, rows, k, rng)
    if len(summary.points) < k:
        return replace(summary, seed=new_seed(rng), rms_baseline=0.0), None, 0

    # Cluster the summary. Its points from `first_new` on are those that the centers have not seen.
    points = ArrayBlocks.of(summary.points, summary.weights)
    space, first_new = CenterSpace.of(points, settings.spherical), len(before.points)
    if is_first := centers is None:
        centers, first_new = settings.start(points, space, k, rng), len(summary.points)
    best, n_iter = assign_nearest(points.prepared(), space, centers), 1

    weight, baseline = summary.weights.sum(), summary.rms_baseline**2
    mean_error, batch_share = best.inertia / weight, 1 - before.weights.sum() / weight
    if mean_error > (1 + SEARCH_RISE) * baseline or rng.random() < SEARCH_RATE * batch_share:
        best, n_iter = _search(best, first_new, rng)
        baseline = best.inertia / weight
    centers = best.means()
    if is_first and not settings.keep_order:
        centers = centers[order_by_size(best.totals.weight, centers)]

    summary = _compress(summary, k)
    if rows.n_rows >= FULL_BATCH_ROWS:
        summary = _anonymize(summary, centers)
    rms_baseline = sqrt(min(baseline, mean_error))
    return replace(summary, seed=new_seed(rng), rms_baseline=rms_baseline), centers, n_iter


class Stream(Record, tag="stream"):
    """The summary: (m, d) micro-clusters, with (m,) weights and counts.

    Between batches it is kept in the caller's units, since each batch picks its own.
    """

    points: Floats
    weights: Floats
    # The rows in each micro-cluster, not counting those that came as copies of it.
    counts: Floats
    # Where the next batch's randomness starts.
    seed: int
    # `error` and the baseline, as root mean squares. Those stay in range where sums may not.
    rms_error: float = 0.0
    rms_baseline: float = 0.0

    @classmethod
    def begin(
        cls, centers: Floats | None, sizes: Floats | None, batch: RowBlocks, seed: int
    ) -> Stream:
        """The stream before its first batch: empty, or a fitted model's centers at their sizes."""
        if centers is None:
            return cls(np.empty((0, batch.n_columns)), np.empty(0), np.empty(0), seed)
        if sizes is None or len(sizes) != len(centers):
            # Then the past weighs as much as the batch.
            sizes = np.full(len(centers), batch.map_reduce(count_and_weight)[1] / len(centers))
        points = np.asarray(centers, np.float64)[sizes > 0]
        return cls(points, sizes[sizes > 0], np.ones(len(points)), seed)

    @property
    def error(self) -> float:
        """The sum of all rows' errors, from the points that they were folded into."""
        return self.rms_error**2 * self.weights.sum()

    def with_points(self, points: Floats, weights: Floats, counts: Floats, error: float) -> Stream:
        """The stream with other micro-clusters, the making of which has added `error`."""
        rms_error = sqrt((self.error + error) / weights.sum())
        return replace(self, points=points, weights=weights, counts=counts, rms_error=rms_error)

    def rescaled(self, operation: np.ufunc, unit: float, weight_unit: float) -> Stream:
        """The stream in these units, by `np.divide`; or back from them, by `np.multiply`."""
        points = self.points if unit == 1 else operation(self.points, unit)
        roots = operation([self.rms_error, self.rms_baseline], unit).tolist()
        return Stream(points, operation(self.weights, weight_unit), self.counts, self.seed, *roots)

    def common_unit(self, batch_box: BoundingBox, batch_magnitude: float) -> float:
        """A unit of length that suits both the summary, which has points, and a batch."""
        box = BoundingBox.around_observed(self.points)
        return unit_for(box + batch_box, max(box.high.max(), -box.low.min(), batch_magnitude))

    def common_weight_unit(self, batch_unit: float) -> float:
        """The largest power of two that is no more than the heaviest point or a batch's unit."""
        _, exponent = np.frexp(max(self.weights.max(initial=0), batch_unit))
        return float(2.0 ** (exponent - 1))

    def anonymized(self, centers: Floats) -> Stream:
        """The stream as it is pickled, in which no micro-cluster gives away a row."""
        unit, weight_unit = unit_for_points(self.points), self.common_weight_unit(0)
        summary = self.rescaled(np.divide, unit, weight_unit)
        summary = _anonymize(summary, np.divide(centers, unit, dtype=np.float64))
        return summary.rescaled(np.multiply, unit, weight_unit)


def refuse_large_summary(k: int, n_columns: int) -> None:
    """Raise an error if the summary for k clusters would take too much memory or time."""
    check_limit("For partial_fit, n_clusters", k, MAX_CLUSTERS, "Ask for fewer, or call fit.")
    cure = "Use fewer clusters or columns, as with HashingVectorizer(n_features=2**16)."
    n_entries = _capacity(k, n_columns) * n_columns
    check_limit("For partial_fit, micro-clusters × columns", n_entries, MAX_SUMMARY_ENTRIES, cure)


def _capacity(k: int, n_columns: int) -> int:
    """The most micro-clusters that are kept between batches."""
    extra = min(EXTRA_CAPACITY * np.sqrt(k), MAX_EXTRA_ENTRIES / n_columns)
    return CAPACITY_PER_CLUSTER * k + int(extra)


# --- Absorbing a batch ---

# A batch opens OPENED_SHARE × capacity × (its share of the total error) new micro-clusters.
OPENED_SHARE = 0.5
# One far region would draw all of a large round of seeds, so the first is small and the rest grow.
FIRST_ROUND_SEEDS = 16
ROUND_GROWTH = 3
# Derived: two rows of one cluster are twice as far apart, in squares, as either is from its mean.
# Without this discount, in many columns, no row would leave the mean of a wrong cluster for a seed
# in its own.
SEED_DISCOUNT = 0.5
# In many columns a new cluster hardly raises the error. So a batch opens at least min(rows /
# ROWS_PER_SEED, FIRST_ROUND_SEEDS) in any case.
ROWS_PER_SEED = 50


def _absorb(summary: Stream, rows: RowBlocks, k: int, rng: Generator) -> Stream:
    """The summary with these rows in it. The micro-clusters that they opened come last.

    The *sites* are the old points and the new seeds. There are fewer than k only if there have been
    no more distinct rows than that.
    """
    if not rows.map_reduce(count_and_weight)[0]:
        return summary
    sites, discount = summary.points, 1.0
    if not len(sites):
        sample = sample_blocks(rows, rows.max_gathered, rng)
        sites, discount = sample.take(forgy(sample, 1, rng)), SEED_DISCOUNT
    nearest, error = rows.map_reduce_with_state(_offer_sites, NO_SITES, sites, 0, discount)

    capacity, n_opened = _capacity(k, rows.n_columns), 0
    fewest = min(rows.n_rows / ROWS_PER_SEED, FIRST_ROUND_SEEDS)
    while error:
        # Open them in proportion to the batch's share of the error, and at least enough for k.
        n_due = max(OPENED_SHARE * capacity * error / (summary.error + error), fewest)
        n_wanted = max(n_due - n_opened, k - len(sites), 0)
        round_size = max(ROUND_GROWTH * n_opened, FIRST_ROUND_SEEDS)
        seeds = _draw_seeds(rows, nearest, min(n_wanted, round_size) / error, rng)
        if len(seeds):
            nearest, error = rows.map_reduce_with_state(_offer_sites, nearest, seeds, len(sites))
            sites = np.vstack([sites, seeds])
            n_opened += len(seeds)
        if n_wanted <= round_size and len(sites) >= k:
            break
    return _fold_rows(summary, rows, nearest, sites, error)


class NearestSites(NamedTuple):
    """For each row of a block: its nearest site, and its error from that."""

    labels: Ints
    errors: Floats


# The state of every row before any site has been offered.
NO_SITES = NearestSites(np.array(0), np.array(np.inf))


def _offer_sites(
    block: Rows, old: NearestSites, sites: Floats, first_label: int, discount: float = SEED_DISCOUNT
) -> tuple[NearestSites, float]:
    """Each row's nearest site once these have joined, numbered from `first_label`."""
    nearest = block.nearest(sites)
    offered = discount * weighted_errors(block, nearest, sites)
    labels = np.where(offered < old.errors, first_label + nearest, old.labels)
    errors = np.minimum(offered, old.errors)
    return NearestSites(labels, errors), float(errors.sum())


def _draw_seeds(rows: RowBlocks, nearest: PerBlock, rate: float, rng: Generator) -> Floats:
    """Distinct rows, each drawn with a probability of `rate` times its error."""
    drawn, _ = poisson_sample(rows, rng, lambda _, own: rate * own.errors, nearest)
    drawn = np.asarray(drawn.toarray() if rows.is_sparse else drawn, np.float64)
    one_of_each, _ = group_duplicates(drawn)
    return drawn[np.sort(one_of_each)]


def _fold_rows(
    old: Stream, rows: RowBlocks, nearest: PerBlock, sites: Floats, error: float
) -> Stream:
    """Move each site to the mean of all that it holds. The first sites are the old points."""
    means, totals = cluster_means(rows, nearest.field(0), sites)
    n_new = len(sites) - len(old.points)
    weights = totals.weight + np.append(old.weights, np.zeros(n_new))
    counts = np.append(old.counts, np.ones(n_new))
    counts += rows.map_reduce(_count_rows_off_site, nearest, len(sites))
    kept = np.flatnonzero(weights)
    # With no error, the rows are copies of their sites, and rounding must not move those.
    new_share = totals.weight[kept] / weights[kept] if error else np.zeros(len(kept))
    points = sites[kept] + new_share[:, None] * (means[kept] - sites[kept])
    return old.with_points(points, weights[kept], counts[kept], error)


def _count_rows_off_site(block: Rows, nearest: NearestSites, n_sites: int) -> Ints:
    return np.bincount(nearest.labels[nearest.errors > 0], minlength=n_sites)


# --- Clustering the summary ---

# Beside the new micro-clusters, a search draws this many spare centers where the error is.
N_DRAWN_SPARES = 2
# Lloyd iterations on the summary after a search. Any other batch gets one.
SEARCH_ITERATIONS = 4


def ward_start(points: RowBlocks, space: CenterSpace, k: int, rng: Generator) -> Floats:
    """The default start of a stream. Micro-clusters are spare centers already, so merge them."""
    return space.project(ward_merge(*gather_rows(points), k))


def _search(present: Assignment, first_new: int, rng: Generator) -> tuple[Assignment, int]:
    """Add centers at the new micro-clusters and at some drawn by error, and merge down to k.

    Lloyd's iteration alone would leave a region that the stream reaches late with too few centers.
    Returns the better of the outcome and `present`, and the Lloyd iterations that were made.
    """
    points, space, k = present.rows, present.space, len(present.centers)
    errors = points.map_concat(weighted_errors, present.labels, present.centers, dtype=np.float64)
    drawn = spin(errors, rng.random(N_DRAWN_SPARES))
    spares = points.take(np.union1d(drawn, np.arange(first_new, len(errors))))
    merged = merge_down(points, space, np.vstack([present.centers, space.project(spares)]), k)
    trial, n_iter, _ = lloyd(points, space, merged, SEARCH_ITERATIONS)
    # The Hungarian method numbers the clusters so that most of the old points keep their labels.
    old, new = (np.concatenate(each.labels)[:first_new] for each in (present, trial))
    weights = points.map_concat(Rows.weights_of, dtype=np.float64)[:first_new]
    shared = csr_array((weights, (old, new)), (k, k)).toarray()
    _, order = linear_sum_assignment(shared, maximize=True)
    return min(present, trial.renumbered(order), key=attrgetter("inertia")), n_iter


# --- Merging micro-clusters ---

# An overflowing summary is merged down to this share of its capacity, so that merging is rare.
COMPRESSED_SHARE = 0.625
# Derived: the mean of one row is that row, and the mean of two gives each away to whoever knows the
# other.
MIN_ANONYMOUS_ROWS = 3


def _compress(summary: Stream, k: int) -> Stream:
    """The summary, merged down by Ward's criterion if it has outgrown its capacity."""
    capacity = _capacity(k, summary.points.shape[1])
    if len(summary.points) <= capacity:
        return summary
    sites = ward_merge(summary.points, summary.weights, int(COMPRESSED_SHARE * capacity))
    return _merge_groups(summary, DenseRows(summary.points).nearest(sites))


def _anonymize(summary: Stream, centers: Floats) -> Stream:
    """Microaggregation: join each micro-cluster of too few rows to the nearest in its cluster.

    One that is alone in its cluster stays, since the center reveals the same values.
    """
    while len(exposed := np.flatnonzero(summary.counts < MIN_ANONYMOUS_ROWS)):
        n = len(summary.points)
        neighbors = _nearest_in_cluster(summary.points, exposed, centers)
        if (neighbors == exposed).all():
            break
        links = csr_array((np.ones(len(exposed)), (exposed, neighbors)), (n, n))
        summary = _merge_groups(summary, groups=connected_components(links)[1])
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


def _merge_groups(summary: Stream, groups: Ints) -> Stream:
    """One micro-cluster for each group, at its mean."""
    _, firsts, groups = np.unique(groups, return_index=True, return_inverse=True)
    points = ArrayBlocks.of(summary.points, summary.weights)
    labels = points.split(groups)
    means, totals = cluster_means(points, labels, summary.points[firsts])
    counts = np.bincount(groups, summary.counts).astype(np.float64)
    error = points.map_reduce(inertia, labels, means)
    return summary.with_points(means, totals.weight, counts, error)
