"""The rows that a fit learns from: in an order and in units that owe nothing to the caller's."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from clustering._core.blocks import RowBlocks, gather_rows, sample_rows
from clustering._core.distances import squared_norms, tiles
from clustering._core.model import Projection
from clustering._core.rows import Rows, group_duplicates
from clustering._core.stats import column_resolution
from clustering._core.summaries import BoundingBox
from clustering._core.types import Bools, Floats, Ints
from clustering._ihsk.distributions import WARY, WITH_EXAMPLES, Trust
from clustering._ihsk.mixture import Mixture, Problem
from clustering._ihsk.model import MixtureModel
from clustering._ihsk.screening import bulk, rounded, sample_size, varying_columns

# A fit holds several copies of its sample, so a very wide table gives fewer rows, down to these.
MAX_ENTRIES, MIN_ROWS = 2**23, 300
# All other rows together weigh as much as the examples, or as this many rows for each name if that
# is more. With more still, the table's strongest grouping would take over from the one meant.
OTHERS_PER_NAME = 10


@dataclass(frozen=True)
class Sample:
    """Any examples, and then rows in a well-mixed order. A *column* is one of the view's."""

    # From the caller's values to the mixture's positions, in the columns that may form clusters.
    view: Projection
    columns: Ints
    # 0 for a number. Two values are two levels, even where the caller's column is no category.
    n_levels: Ints
    is_category: Bools
    column_weights: Floats
    is_named: Bools
    unfitted: Mixture

    # In all the caller's columns.
    values: Floats
    positions: Floats
    # They average 1, and are the caller's over `weight_unit`. The examples have 0.
    weights: Floats
    weight_unit: float
    # The cluster of each example.
    held: Ints
    # Whether the table is a few points, each repeated many times.
    are_few_points: bool

    @classmethod
    def of(cls, rows: RowBlocks, n_levels: Ints, steering: Steering, rng: Generator) -> Sample:
        """Draw the sample, and learn its scaling."""
        # 1. Draw rows, and merge those that are copies.
        size = min(sample_size(rows.n_columns), max(MAX_ENTRIES // rows.n_columns, MIN_ROWS))
        values, weights = even_sample(rows, steering.column_weights > 0, size, rng)
        values = _without_rare_levels(values, n_levels)
        columns = varying_columns(BoundingBox.around_observed(values))
        columns = columns[steering.column_weights[columns] > 0]
        is_kept = ~np.isnan(values[:, columns]).all(axis=1) | (len(columns) == 0)
        values, weights = values[is_kept], weights[is_kept]
        merged = observations(values[:, columns], weights, n_levels[columns] == 0)
        values, weight_unit = values[merged.rows], float(merged.weights.mean())
        # In single precision, the weights keep no trace of their unit.
        weights = (merged.weights / weight_unit).astype(np.float32).astype(float)

        # 2. Put rows and columns in their canonical order.
        view, own_levels, order = _canonical(values, weights, n_levels, columns)
        assert view.columns is not None
        column_weights = steering.column_weights[view.columns]

        # 3. Put the examples first.
        examples = rows.take(steering.example_rows) if steering.n_names else values[:0]
        values = np.vstack([examples, values[order]])
        weights = np.append(np.zeros(len(examples)), weights[order])
        positions = rounded(view.of(values))
        unfitted = Mixture.unfitted(positions, weights, own_levels, column_weights)
        return cls(
            view=view,
            columns=view.columns,
            n_levels=own_levels,
            is_category=n_levels[view.columns] > 0,
            column_weights=column_weights,
            is_named=steering.is_named[view.columns],
            unfitted=unfitted.with_trust(steering.trust),
            values=values,
            positions=positions,
            weights=weights,
            weight_unit=weight_unit,
            held=steering.example_labels,
            are_few_points=merged.are_few_points,
        )

    @property
    def n_rows(self) -> int:
        """Without the examples."""
        return len(self.values) - len(self.held)

    @property
    def n_names(self) -> int:
        """The number of clusters that have examples."""
        return int(self.held.max(initial=-1)) + 1

    def problem(self, mask: Bools) -> Problem:
        """The rows in some of the columns, for EM."""
        weights = self.fit_weights
        return Problem.of(
            self.unfitted.unfitted_in(mask), self.positions[:, mask], weights, self.held
        )

    @property
    def fit_weights(self) -> Floats:
        """The weights, with room made for any examples."""
        if not len(self.held):
            return self.weights
        of_others = max(len(self.held), OTHERS_PER_NAME * self.n_names)
        weights = self.weights * min(of_others / self.weights.sum(), 1)
        weights[: len(self.held)] = 1
        return weights

    def thinned(self, size: int) -> Sample:
        """A smaller sample, which is as fair."""
        places, weights = evenly_drawn(self.weights, size)
        kept = np.append(np.arange(len(self.held)), places)
        weights = np.append(np.zeros(len(self.held)), weights / weights.mean())
        return replace(
            self, values=self.values[kept], positions=self.positions[kept], weights=weights
        )

    def relevance(self, memberships: Floats) -> Floats:
        """How well each column tells these clusters apart, beyond chance."""
        return self.unfitted.relevance(self._cells, memberships * self.weights, len(self.columns))

    @cached_property
    def _cells(self) -> list[Any]:
        return self.unfitted.read(self.positions)

    def view_of(self, mask: Bools, margin: float | None = None) -> Projection:
        """From the caller's values to the positions in some columns, held within any margin."""
        assert self.view.origin is not None
        assert self.view.scale is not None
        origin, scale, limits = self.view.origin[mask], self.view.scale[mask], None
        if margin is not None:
            limits = np.sort(origin + np.outer([-margin, 1 + margin], scale), axis=0)
        return Projection(self.columns[mask], origin, scale, limits=limits)

    def in_callers_columns(self, per_column: NDArray[Any]) -> NDArray[Any]:
        """A value for each column, as one for each of the caller's; 0 for the rest."""
        spread = np.zeros(self.values.shape[1], per_column.dtype)
        spread[self.columns] = per_column
        return spread


def _without_rare_levels(values: Floats, n_levels: Ints) -> Floats:
    """A level that has no code of its own tells nothing, like a gap."""
    return np.where((n_levels > 0) & (values < 0), np.nan, values)


def _canonical(
    values: Floats, weights: Floats, n_levels: Ints, columns: Ints
) -> tuple[Projection, Ints, Ints]:
    """The view, the number of levels in each of its columns, and the order of the rows."""
    values, is_coded = values[:, columns], n_levels[columns] > 0
    box = bulk(values, values[systematic_resample(weights)])
    ranges = box.high - box.low
    order = canonical_order(rounded((values - box.low) / ranges - 0.5).clip(-1, 1))

    # A number runs from 0 to 1, in the canonical direction. Codes stay as they are.
    origins = np.where(is_coded, 0, np.where(order.signs > 0, box.low, box.high))
    scales = np.where(is_coded, 1, order.signs * ranges)
    has_third_value = ((values != box.low) & (values != box.high) & ~np.isnan(values)).any(axis=0)
    n_levels = np.where(is_coded | has_third_value, n_levels[columns], 2)
    view = Projection(columns[order.columns], origins[order.columns], scales[order.columns])
    return view, n_levels[order.columns], order.rows


# --- What the caller has said about the clusters that they mean.


@dataclass(frozen=True)
class Steering:
    """Weights on columns, rows that are held to a cluster, and a start."""

    # A column of weight 0 never forms clusters. One that is named is always selected.
    column_weights: Floats
    is_named: Bools
    # The positions of the examples in the table, and their clusters, from 0 with none unused.
    example_rows: Ints
    example_labels: Ints
    # The model to start from.
    previous: MixtureModel | None = None

    @property
    def trust(self) -> Trust:
        """How far to trust correlations. A warm start goes on as its model began."""
        if self.n_names:
            return WITH_EXAMPLES
        return WARY if self.previous is None else self.previous.clusters.trust

    @property
    def n_names(self) -> int:
        """The number of clusters that have examples."""
        return int(self.example_labels.max(initial=-1)) + 1

    def unsettled(self, columns: Ints) -> tuple[int, ...]:
        """Those of the columns of which the caller has not said whether they matter."""
        if self.n_names or self.previous or (self.column_weights > 1).any():
            return ()
        return tuple(sorted(columns[~self.is_named[columns]].tolist()))


# --- Equal rows: copies of one observation, or a natural coincidence.
#
# Copies count for means and shares, but only once as evidence, or noise that was pasted in five
# times would be five times as convincing. Among a few categories, equal rows are to be expected,
# and all count.


# Equal rows are copies if independent numbers would give a row a twin with less than this chance.
TWIN_CHANCE = 0.1
# A table is a few points if each of its continuous rows is there at least this many times.
MANY_COPIES = 10


class Observations(NamedTuple):
    """The rows that count as evidence, by position, and the weight of each with its copies."""

    rows: Ints
    weights: Floats
    are_few_points: bool = False


def observations(values: Floats, weights: Floats, is_number: Bools) -> Observations:
    """Merge the rows that are copies."""
    if not is_number.any():
        return Observations(np.arange(len(values)), weights)
    distinct, groups = group_duplicates(np.where(np.isnan(values), np.inf, values))
    if len(distinct) < len(values):
        steps = column_resolution(values[distinct][:, is_number])
        is_continuous = bool((~steps.is_even & (steps.n_values > len(distinct) / 2)).any())
        log_twins = np.log(len(values)) - np.log(steps.n_values.clip(1)).sum()
        if is_continuous or log_twins < np.log(TWIN_CHANCE):
            are_few = is_continuous and bool(np.bincount(groups).min() >= MANY_COPIES)
            return Observations(distinct, np.bincount(groups, weights).astype(float), are_few)
    return Observations(np.arange(len(values)), weights)


# --- Samples that depend on what a table holds, and not on the order of its rows or columns.
#
# Rows and columns are both sorted by fingerprints of their content. A fingerprint is a smooth
# function of the values, not a hash of their bits, so a change of unit leaves the order alone too.


# Sorting gathers two numbers for each row. Longer tables are sampled at random instead.
MAX_SORTED_ROWS = 2**22
# The sine of a number times this looks random, yet rounding errors hardly change it.
SCRAMBLE = 1e3
# Rows and columns refine each other's fingerprints this many times.
REFINEMENTS = 2


@dataclass(frozen=True)
class ColumnTotals:
    """Of the rows that have weight: the box, sum and count of each column's known values."""

    box: BoundingBox
    sums: Floats
    counts: Floats
    weight: float

    @classmethod
    def of(cls, block: Rows) -> ColumnTotals:
        first, *rest = (cls._of_tile(*tile) for tile in _tiles(block))
        return sum(rest, first)

    @classmethod
    def _of_tile(cls, values: Floats, weights: Floats) -> ColumnTotals:
        values = values if weights.all() else values[weights > 0]
        is_known = ~np.isnan(values)
        sums = np.ones(len(values)) @ np.where(is_known, values, 0)
        return cls(BoundingBox.around_observed(values), sums, is_known.sum(axis=0), weights.sum())

    def __add__(self, other: ColumnTotals) -> ColumnTotals:
        box, sums = self.box + other.box, self.sums + other.sums
        return ColumnTotals(box, sums, self.counts + other.counts, self.weight + other.weight)


def even_sample(
    rows: RowBlocks, is_used: Bools, size: int, rng: Generator
) -> tuple[Floats, Floats]:
    """Rows at even intervals in the order of their fingerprints, and the weight each stands for."""
    if rows.n_rows <= size:
        return gather_rows(rows)
    if rows.n_rows > MAX_SORTED_ROWS:
        values, weights = sample_rows(rows, size, rng)
        return values.astype(float), weights
    whole = rows.map_reduce(ColumnTotals.of)
    varying = varying_columns(whole.box)
    varying = varying[is_used[varying]]
    means = whole.sums / np.maximum(whole.counts, 1)
    low, high = whole.box.low[varying], whole.box.high[varying]
    lean = (means[varying] - low) / (high - low) - 0.5
    multipliers = np.zeros(rows.n_columns)
    multipliers[varying] = np.sin(SCRAMBLE * lean) / (high - low)

    fingerprints, weights = np.hstack(rows.map_reduce(_fingerprints, means, multipliers))
    order = np.argsort(fingerprints)
    places, weights = evenly_drawn(weights[order], size)
    return rows.take(order[places]), weights


def _fingerprints(block: Rows, means: Floats, multipliers: Floats) -> list[Floats]:
    return [
        np.array([np.where(np.isnan(values), means, values) @ multipliers, weights])
        for values, weights in _tiles(block)
    ]


def _tiles(block: Rows) -> Iterator[tuple[Floats, Floats]]:
    weights = block.weights_of()
    return ((block.read(tile), weights[tile]) for tile in tiles(len(block), 4 * block.n_columns))


def evenly_drawn(weights: Floats, size: int) -> tuple[Ints, Floats]:
    """The places of up to `size` rows at even intervals, and the weight that each stands for.

    They go half by weight and half by row, so that neither heavy nor light rows are lost.
    """
    present = np.flatnonzero(weights)
    weights = weights[present]
    if len(present) <= size:
        return present, weights
    chances = np.minimum(size * (weights / weights.sum() + 1 / len(weights)) / 2, 1)
    drawn = np.unique(_at_each_half(chances))
    return present[drawn], weights[drawn] / chances[drawn]


def systematic_resample(weights: Floats) -> Ints:
    """As many places as there are rows, each about as often as its weight calls for."""
    return _at_each_half(weights / weights.mean())


def _at_each_half(lengths: Floats) -> Ints:
    """Laid end to end, the lengths that lie over ½, 1½, 2½ and so on."""
    ends = lengths.cumsum()
    # A little short of the half, which whole weights would otherwise meet to within rounding.
    return np.searchsorted(ends, np.arange(0.499, ends[-1]))


class Order(NamedTuple):
    """An order of the rows, one of the columns, and the columns that are to be turned over."""

    rows: Ints
    columns: Ints
    signs: Floats


def canonical_order(centered: Floats) -> Order:
    """The order that any shuffled or mirrored copy of these points, from −½ to ½, also gets.

    The rows come out well mixed, so that the first of them are a fair sample.
    """
    is_gap = np.isnan(centered)
    filled = np.where(is_gap, 0, centered)
    row_prints = squared_norms(filled)
    for _ in range(REFINEMENTS):
        # Mirroring a column changes the sign of its print, and so leaves the rows' prints alone.
        column_prints = (2 + np.cos(row_prints)) @ filled / len(filled)
        angles = SCRAMBLE * column_prints
        row_prints = filled @ np.sin(angles) + is_gap @ np.cos(angles)
    mixing = np.random.default_rng(0).permutation(len(filled))
    return Order(
        rows=np.argsort(row_prints, kind="stable")[mixing],
        columns=np.argsort(np.abs(column_prints), kind="stable"),
        signs=np.where(column_prints < 0, -1.0, 1.0),
    )


Overview, repeated_by_weight = ColumnTotals, systematic_resample  # TEMP
