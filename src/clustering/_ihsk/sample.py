"""The sample that a fit learns from, which does not depend on the table's order or its units.

A search turns on comparisons and random draws, so another order of the rows would send it down
another path. Rows and columns are therefore drawn and sorted by *fingerprints* of their content. A
fingerprint is a smooth function of the values, not a hash of their bits, so that a change of unit
leaves the order alone too. Only a table of over four million rows is sampled at random instead.
The docstring of `fit` says how the columns are numbered.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.random import Generator
from scipy.sparse import csc_array

from clustering._core.blocks import RowBlocks, gather_rows, sample_rows
from clustering._core.distances import squared_norms, tiles
from clustering._core.model import Projection
from clustering._core.rows import Rows, group_duplicates
from clustering._core.stats import column_resolution
from clustering._core.summaries import BoundingBox
from clustering._core.types import ALL, Bools, Floats, Frozen, Ints
from clustering._ihsk.distributions import (
    MARGIN,
    STRONG_SHRINKAGE,
    WEAK_SHRINKAGE,
    Shrinkage,
    Standardizer,
)
from clustering._ihsk.mixture import Design, EMProblem, Mixture
from clustering._ihsk.model import MixtureModel
from clustering._ihsk.screening import ROUNDING, is_varying, n_training_rows, quantize

# A resource limit. A fit holds several copies of its sample, so a very wide table gives only as
# many rows as make this many entries, but no fewer than this.
MAX_ENTRIES, MIN_ROWS = 2**23, 300
# All unlabeled rows together weigh as much as the examples, or as this many rows for each named
# cluster if that is more. A heuristic: with more, the table's strongest grouping would take over
# from the one that the examples mean.
UNLABELED_ROWS_PER_NAME = 10
# A column's far values may be gross errors, or a few big spenders. A search gives them at most this
# share of the weight. A heuristic: they get a cluster if one is to spare, but seldom a needed one.
MAX_FAR_WEIGHT = 0.015


def draw_sample(
    rows: RowBlocks, n_levels: Ints, steering: Steering, rng: Generator
) -> TrainingSample:
    """Draw the sample, put it in canonical form, and learn to standardize it."""
    # 1. Draw rows. A rare level has a negative code and tells nothing, so it counts as missing.
    values, weights = _draw_by_fingerprint(rows, steering.column_weights > 0, rng)
    values = np.where((n_levels > 0) & (values < 0), np.nan, values).astype(float, copy=False)

    # 2. Find the columns that may form clusters. Drop the rows that have none, and merge copies.
    varies = is_varying(BoundingBox.around_observed(values))
    columns = np.flatnonzero(varies & (steering.column_weights > 0))
    is_category = n_levels[columns] > 0
    is_kept = ~np.isnan(values[:, columns]).all(axis=1) | (len(columns) == 0)
    values, weights = values[is_kept], weights[is_kept]
    distinct, weights, are_few_points = _merge_copies(values[:, columns], weights, ~is_category)
    values, mean_weight = values[distinct], float(weights.mean())
    # Rounded to single precision, the weights keep no trace of their unit.
    weights = (weights / mean_weight).astype(np.float32).astype(float)

    # 3. Scale each number to about 0 to 1, in its canonical direction. Codes stay as they are.
    X = values[:, columns]
    box = robust_range(X, weights, ~is_category)
    ranges, ends = box.high - box.low, widened_ends(box, X)
    row_order, order, is_mirrored = _canonical_order(quantize((X - box.low) / ranges - 0.5))
    ends = np.where(is_category, [[0], [1]], np.where(is_mirrored, ends[::-1], ends))
    origin, scale = ends[0, order], (ends[1] - ends[0])[order]
    has_third_value = ((box.low != X) & (box.high != X) & ~np.isnan(X)).any(axis=0)
    modeled_levels = np.where(is_category | has_third_value, n_levels[columns], 2)[order]
    columns = columns[order]

    # 4. Put the examples first, and learn the standardizers from the other rows.
    examples = rows.take(steering.example_rows) if steering.n_names else values[:0]
    values = np.vstack([examples, values[row_order]])
    weights = np.append(np.zeros(len(examples)), weights[row_order])
    X_scaled = quantize(Projection(columns, origin, scale).transform(values))
    return TrainingSample(
        steering=steering,
        columns=columns,
        origin=origin,
        scale=scale,
        n_levels=modeled_levels,
        is_category=is_category[order],
        column_weights=steering.column_weights[columns],
        is_required=steering.is_required[columns],
        standardizer=Standardizer.fit(X_scaled, weights, np.flatnonzero(modeled_levels == 0)),
        values=values,
        X_scaled=X_scaled,
        weights=weights,
        mean_weight=mean_weight,
        are_few_points=are_few_points,
    )


class Steering(Frozen):
    """What the caller has said about the clusters that they mean. Columns are the table's."""

    # A column of weight 0 never forms clusters. A required one is always selected.
    column_weights: Floats
    is_required: Bools
    # The examples, or labeled rows: their positions in the table, and their clusters.
    example_rows: Ints
    example_labels: Ints
    # The model that a warm start goes on from.
    previous: MixtureModel | None = None

    @property
    def n_names(self) -> int:
        """The number of clusters that the examples name. They are the first clusters."""
        return int(self.example_labels.max(initial=-1)) + 1

    @property
    def n_fixed(self) -> int:
        """The number of first clusters that keep their numbers: the named, or all of a model's."""
        return self.previous.mixture.n_clusters if self.previous else self.n_names

    @property
    def shrinkage(self) -> Shrinkage:
        """How far to shrink the correlation. A warm start goes on as its model began."""
        if self.previous and self.previous.mixture.numeric and not self.n_names:
            return self.previous.mixture.numeric[0].shrinkage
        return WEAK_SHRINKAGE if self.n_names else STRONG_SHRINKAGE

    def undecided(self, columns: Ints) -> list[int]:
        """Those of the columns of which the caller has not said whether they matter."""
        has_said = self.n_fixed or (self.column_weights > 1).any()
        return [] if has_said else sorted(columns[~self.is_required[columns]].tolist())


class TrainingSample(Frozen):
    """Any examples, and then the drawn rows in a well-mixed order."""

    steering: Steering

    # For each sample column: its table column, and the map X_scaled = (value − origin) / scale.
    columns: Ints
    origin: Floats
    scale: Floats
    # 0 for a number. One with only two values is modeled as two levels, but is no category.
    n_levels: Ints
    is_category: Bools
    column_weights: Floats
    is_required: Bools
    standardizer: Standardizer

    # The rows in all table columns, and scaled in the sample columns.
    values: Floats
    X_scaled: Floats
    # The caller's weights divided by `mean_weight`, so that they average 1. The examples have 0.
    weights: Floats
    mean_weight: float
    # Whether the table is a few points, each repeated many times.
    are_few_points: bool

    @property
    def n_rows(self) -> int:
        """The number of rows, without the examples."""
        return len(self.values) - len(self.steering.example_rows)

    @property
    def em_weights(self) -> Floats:
        """The weights for EM: each example has 1, and the other rows make room for them."""
        n_examples = len(self.steering.example_rows)
        # Without examples, the other rows keep their weights.
        unlabeled_total = max(n_examples, UNLABELED_ROWS_PER_NAME * self.steering.n_names) or np.inf
        weights = self.weights * min(unlabeled_total / self.weights.sum(), 1)
        weights[:n_examples] = 1
        return weights

    def problem(self, mask: Bools, is_flexible: bool = False) -> EMProblem:
        """The rows in some of the columns, for EM with a shared or a flexible covariance."""
        unfitted, labeled = self._unfitted(mask), self.steering.example_labels
        problem = EMProblem.of(unfitted, self.X_scaled[:, mask], self.em_weights, labeled)
        return problem.as_flexible() if is_flexible else problem

    def projection(self, mask: Bools | slice = ALL, margin: float = 0) -> Projection:
        """The map from table rows to `X_scaled` in some columns, clipped to any margin."""
        origin, scale = self.origin[mask], self.scale[mask]
        limits = np.sort(origin + np.outer([-margin, 1 + margin], scale), 0) if margin else None
        return Projection(self.columns[mask], origin, scale, limits=limits)

    def subsample(self, size: int) -> TrainingSample:
        """The examples and up to `size` other rows, weighted to stand for all."""
        n_examples = len(self.steering.example_rows)
        drawn, weights = systematic_sample(self.weights, size)
        kept = np.append(np.arange(n_examples), drawn)
        weights = np.append(np.zeros(n_examples), weights / weights.mean())
        return self.with_rows(self.values[kept], weights)

    def with_rows(self, values: Floats, weights: Floats) -> TrainingSample:
        """Other rows of the table, in the same columns and units."""
        X_scaled = quantize(self.projection().transform(values))
        return replace(self, values=values, X_scaled=X_scaled, weights=weights)

    def discounted(self) -> TrainingSample:
        """The same rows, but those far beyond any one column's range weigh little together."""
        is_far = (np.abs(self.X_scaled - 0.5) > 0.5 + MARGIN) & ~self.is_category
        limit = MAX_FAR_WEIGHT * self.weights.sum()
        discounts = limit / np.maximum(self.weights @ is_far, limit)
        return replace(self, weights=self.weights * np.where(is_far, discounts, 1).min(axis=1))

    def relevance(self, responsibilities: Floats) -> Floats:
        """How well each sample column separates these clusters, beyond chance."""
        unfitted, design = self._in_all_columns
        return unfitted.relevance(design, responsibilities * self.weights, len(self.columns))

    @cached_property
    def _in_all_columns(self) -> tuple[Mixture, Design]:
        unfitted = self._unfitted(np.ones(len(self.columns), bool))
        return unfitted, unfitted.design(self.X_scaled)

    def _unfitted(self, mask: Bools) -> Mixture:
        """A mixture for `X_scaled[:, mask]`."""
        n_levels, weights = self.n_levels[mask], self.column_weights[mask]
        standardizer = self.standardizer.restrict(mask, mask.cumsum() - 1)
        return Mixture.unfitted(standardizer, n_levels, weights, self.steering.shrinkage)


# --- The ends of a range ---

# The constants of this section are heuristics.
# An outlier is over one width beyond a range that leaves out one in ROWS_PER_OUTLIER values at each
# end, and one more if the column has at least MIN_ROWS_TO_TRIM values.
ROWS_PER_OUTLIER, MIN_ROWS_TO_TRIM = 200, 20
# A far value is over FAR_WIDTHS beyond a range that leaves out FAR_SHARE of the values at each end.
FAR_WIDTHS, FAR_SHARE = 3, 0.05
# Far values are a cluster, and no errors, if this share of their rows are far in another column.
FAR_TOGETHER_SHARE = 0.75
# An end is no secret if this share of the rows have it, and at least this many. A point mass has
# more, so it stays at its end.
SHARED_END_SHARE, SHARED_END_ROWS = 0.1, 5
# This is enough to hide a value, and too little to matter to the clusters.
WIDENING = 0.01


def robust_range(values: Floats, weights: Floats, is_number: Bools) -> BoundingBox:
    """Each column's least and greatest value, but for outliers and far values.

    One sentinel, or a few amounts that were typed in cents, would otherwise set a column's range
    and flatten all else in it. The fences are like Tukey's, but about trimmed ranges. Those lie
    between two weighted quantiles, each counted from its own end, so neither the order of the rows
    nor a column's sign plays a part. The weights average 1.
    """
    order, columns = np.argsort(values, axis=0), np.arange(values.shape[1])
    ordered = np.take_along_axis(values, order, axis=0)
    mass = np.where(np.isnan(ordered), 0, weights[order])
    from_below, from_above = mass.cumsum(axis=0), mass[::-1].cumsum(axis=0)

    def trimmed_range(n_trimmed: Floats) -> tuple[Floats, Floats]:
        depth = n_trimmed // 1 + 0.499  # The middle of a row: a little short, to avoid a tie.
        low = ordered[(from_below > depth).argmax(axis=0), columns]
        return low, ordered[::-1][(from_above > depth).argmax(axis=0), columns]

    def beyond_fences(n_trimmed: Floats, n_widths: int) -> Bools:
        """(2, n, d): below and above. Nothing is far from a range that has no width."""
        low, high = trimmed_range(n_trimmed)
        reach = np.where(high - low > ROUNDING * np.abs(high), n_widths * (high - low), np.inf)
        return np.array([values < low - reach, values > high + reach])

    n_observed = np.rint(mass.sum(axis=0))
    n_outliers = (n_observed >= MIN_ROWS_TO_TRIM) + n_observed / ROWS_PER_OUTLIER
    is_outlier = beyond_fences(n_outliers, 1).any(axis=0)

    # A point mass at the median does not count, or all amounts of a rare purchase would be far.
    median, _ = trimmed_range((n_observed - 1) / 2)
    n_others = n_observed - np.rint(weights @ (values == median))
    is_far = _far_alone(beyond_fences(FAR_SHARE * n_others, FAR_WIDTHS) & is_number)
    return BoundingBox.around_observed(np.where(is_outlier | is_far, np.nan, values))


def _far_alone(sides: Bools) -> Bools:
    """The values that are far in one column only, (n, d). `sides` is (2, n, d): low and high."""
    flags = csc_array(np.hstack(list(sides)), dtype=float)
    together = (flags.T @ flags).tocoo()
    is_shared = together.data > FAR_TOGETHER_SHARE * together.diagonal()[together.row]
    n_columns = np.bincount(together.row, is_shared, flags.shape[1])  # A column counts itself.
    return (sides & (n_columns == 1).reshape(2, 1, -1)).any(axis=0)


def widened_ends(box: BoundingBox, values: Floats) -> Floats:
    """Low and high ends, (2, d), that are no row's values, since a model may be shared.

    Each end moves outward by a share of its distance to the nearest decile of the (n, d) values.
    The model keeps no decile, so the move cannot be undone. Unlike rounding, it is free of units.
    An end that many rows share is no secret, and stays.
    """
    ordered = np.sort(np.where((values >= box.low) & (values <= box.high), values, np.nan), axis=0)
    last, columns = np.count_nonzero(~np.isnan(ordered), axis=0) - 1, np.arange(values.shape[1])
    depth = np.maximum(SHARED_END_SHARE * last, SHARED_END_ROWS - 1).clip(max=last).astype(int)
    ends = np.array([box.low, box.high])
    moves = WIDENING * (ends - ordered[[depth, last - depth], columns])
    return np.where(moves == 0, _in_either_precision(ends, ordered), ends + moves)


def _in_either_precision(ends: Floats, values: Floats) -> Floats:
    """The (2, d) ends, moved inward so that a value at one is at or beyond it as a float32 too.

    A price of 9.99 is 9.98999977 in single precision, and both must be at a point mass there. An
    end stays if single precision could not tell it from the next value.
    """
    with np.errstate(over="ignore"):
        singles = ends.astype(np.float32)
    forms = np.array([ends, singles, singles.astype(str).astype(float)])
    inner = np.array([forms[:, 0].max(axis=0), forms[:, 1].min(axis=0)])
    distances = np.abs(values[:, None] - ends)
    to_next = np.min(distances, axis=0, where=distances > 0, initial=np.inf)
    return np.where(np.abs(inner - ends) < to_next / 2, inner, ends)


# --- Drawing rows by their content ---

# A resource limit: sorting gathers two numbers for each row. Longer tables are sampled at random.
MAX_SORTED_ROWS = 2**22
# The sine of a number times this looks random, yet rounding errors hardly change it.
SCRAMBLE = 1e3


def _draw_by_fingerprint(rows: RowBlocks, is_used: Bools, rng: Generator) -> tuple[Floats, Floats]:
    """A `systematic_sample` of the rows in the order of their fingerprints, and its weights.

    A row's fingerprint is a linear function of its values in the used columns. Each column's
    coefficient comes from where its mean lies in its range, so it is free of units and of order.
    """
    size = min(n_training_rows(rows.n_columns), max(MAX_ENTRIES // rows.n_columns, MIN_ROWS))
    if rows.n_rows <= size:
        return gather_rows(rows)
    if rows.n_rows > MAX_SORTED_ROWS:
        return sample_rows(rows, size, rng)
    box, means = box_and_means(rows)
    # An infinite range gives a coefficient of 0. A column without values has infinite ends.
    ranges = np.where(is_used & is_varying(box), box.high - box.low, np.inf)
    off_center = np.nan_to_num(means - box.low, neginf=0) / ranges - 0.5
    coefficients = np.sin(SCRAMBLE * off_center) / ranges

    fingerprints, weights = np.hstack(rows.map_reduce(_fingerprints, means, coefficients))
    order = np.argsort(fingerprints)
    drawn, weights = systematic_sample(weights[order], size)
    return rows.take(order[drawn]), weights


def box_and_means(rows: RowBlocks) -> tuple[BoundingBox, Floats]:
    """The box and the plain mean of each column's observed values, in the rows that have weight."""
    boxes, sums, counts = zip(*rows.map_reduce(_column_totals), strict=True)
    return sum(boxes[1:], boxes[0]), sum(sums) / np.maximum(sum(counts), 1)


def _column_totals(block: Rows) -> list[tuple[BoundingBox, Floats, Floats]]:
    box = BoundingBox.around_observed(block.read(slice(0)))
    sums, counts = np.zeros((2, block.n_columns))
    for tile in tiles(len(block), 4 * block.n_columns):
        values, weights = block.read(tile), block.weights_of(tile)
        values = values if weights.all() else values[weights > 0]
        box, is_observed = box + BoundingBox.around_observed(values), ~np.isnan(values)
        sums += np.ones(len(values)) @ np.where(is_observed, values, 0)
        counts += is_observed.sum(axis=0)
    return [(box, sums, counts)]


def _fingerprints(block: Rows, means: Floats, coefficients: Floats) -> list[Floats]:
    """The rows' fingerprints and their weights, (2, rows). A missing value counts as the mean."""
    by_tile = map(block.read, tiles(len(block), 4 * block.n_columns))
    prints = [np.where(np.isnan(values), means, values) @ coefficients for values in by_tile]
    return [np.array([np.concatenate(prints), block.weights_of()])]


def systematic_sample(weights: Floats, size: int) -> tuple[Ints, Floats]:
    """Systematic sampling with unequal probabilities: up to `size` rows, and their new weights.

    A row's inclusion probability is half proportional to its weight and half uniform, so that
    neither heavy nor light rows are lost. Its new weight is the old one over that probability, as
    in the Horvitz-Thompson estimator. A row of weight 0 is never drawn.
    """
    present = np.flatnonzero(weights)
    weights = weights[present]
    if len(present) <= size:
        return present, weights
    inclusion_probs = np.minimum(size * (weights / weights.sum() + 1 / len(weights)) / 2, 1)
    drawn = np.unique(systematic_draws(inclusion_probs))
    return present[drawn], weights[drawn] / inclusion_probs[drawn]


def systematic_draws(lengths: Floats) -> Ints:
    """Lay the lengths end to end, and return those that cover ½, 1½, 2½ and so on.

    With weights that average 1 as the lengths, this is systematic resampling.
    """
    ends = lengths.cumsum()
    # A little short of the half, which whole weights would otherwise meet to within rounding.
    return np.searchsorted(ends, np.arange(0.499, ends[-1]))


# --- Duplicate rows ---

# Two heuristics. Equal rows are copies if independent columns would give a row a twin with less
# than this probability. A table is a few points if each distinct row recurs this many times.
MAX_TWIN_PROBABILITY, FEW_POINTS_COPIES = 0.1, 10


def _merge_copies(values: Floats, weights: Floats, is_number: Bools) -> tuple[Ints, Floats, bool]:
    """The rows to keep, their weights with their copies', and whether they are a few points.

    Copies count toward means and mixing weights, but only once toward the number of observations.
    Otherwise noise that was pasted in five times would be five times as convincing. Among
    categories and coarse numbers, equal rows are a natural coincidence, and all count.
    """
    if not is_number.any():
        return np.arange(len(values)), weights, False
    distinct, groups = group_duplicates(np.where(np.isnan(values), np.inf, values))
    if len(distinct) < len(values):
        steps = column_resolution(values[distinct][:, is_number])
        is_continuous = bool((~steps.is_even & (steps.n_values > len(distinct) / 2)).any())
        log_twins = np.log(len(values)) - np.log(steps.n_values.clip(1)).sum()
        if is_continuous or log_twins < np.log(MAX_TWIN_PROBABILITY):
            are_few = is_continuous and bool(np.bincount(groups).min() >= FEW_POINTS_COPIES)
            return distinct, np.bincount(groups, weights).astype(float), are_few
    return np.arange(len(values)), weights, False


# --- The canonical order ---

# Rows and columns refine each other's fingerprints this many times (a heuristic).
REFINEMENTS = 2


def _canonical_order(centered: Floats) -> tuple[Ints, Ints, Bools]:
    """An order of the rows, one of the columns, and the columns to mirror.

    They bring any shuffled or mirrored copy of these points to the same form. The points run from
    −½ to ½, but for outliers. The rows come out well mixed, so the first are a fair sample.
    """
    is_missing = np.isnan(centered)
    filled = np.where(is_missing, 0, centered.clip(-1, 1))
    row_prints = squared_norms(filled)
    for _ in range(REFINEMENTS):
        # Mirroring a column changes the sign of its fingerprint, and so leaves the rows' alone.
        column_prints = (2 + np.cos(row_prints)) @ filled / len(filled)
        angles = SCRAMBLE * column_prints
        row_prints = filled @ np.sin(angles) + is_missing @ np.cos(angles)
    mixing = np.random.default_rng(0).permutation(len(filled))
    row_order = np.argsort(row_prints, kind="stable")[mixing]
    return row_order, np.argsort(np.abs(column_prints), kind="stable"), column_prints < 0
