"""The rows that a fit learns from: in an order and in units that owe nothing to the caller's."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from clustering._algorithms.ihsk.drawing import (
    canonical_order,
    even_sample,
    evenly_drawn,
    repeated_by_weight,
)
from clustering._algorithms.ihsk.ranges import bulk, rounded, sample_size, varying_columns
from clustering._algorithms.ihsk.robust.repeats import observations
from clustering._algorithms.ihsk.robust.steering import Steering
from clustering._algorithms.mixture.em import Problem
from clustering._algorithms.mixture.model import Mixture
from clustering._core.blocks import RowBlocks
from clustering._core.statistics import Box
from clustering._core.types import Bools, Floats, Ints
from clustering._core.views import View

# A fit holds several copies of its sample, so a very wide table gives fewer rows, down to these.
MAX_ENTRIES, MIN_ROWS = 2**23, 300
# All other rows together weigh as much as the examples, or as this many rows for each name if that
# is more. With more still, the table's strongest grouping would take over from the one meant.
OTHERS_PER_NAME = 10


@dataclass(frozen=True)
class Sample:
    """Any examples, and then rows in a well-mixed order. A *column* is one of the view's."""

    # From the caller's values to the mixture's positions, in the columns that may form clusters.
    view: View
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
    def of(cls, rows: RowBlocks, n_levels: Ints, steering: Steering, rng: Generator) -> "Sample":
        """Draw the sample, and learn its scaling."""
        # 1. Draw rows, and merge those that are copies.
        size = min(sample_size(rows.n_columns), max(MAX_ENTRIES // rows.n_columns, MIN_ROWS))
        values, weights = even_sample(rows, steering.column_weights > 0, size, rng)
        values = _without_rare_levels(values, n_levels)
        columns = varying_columns(Box.around_known(values))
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

    def thinned(self, size: int) -> "Sample":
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

    def view_of(self, mask: Bools, margin: float | None = None) -> View:
        """From the caller's values to the positions in some columns, held within any margin."""
        assert self.view.origin is not None
        assert self.view.scale is not None
        origin, scale, limits = self.view.origin[mask], self.view.scale[mask], None
        if margin is not None:
            limits = np.sort(origin + np.outer([-margin, 1 + margin], scale), axis=0)
        return View(self.columns[mask], origin, scale, limits=limits)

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
) -> tuple[View, Ints, Ints]:
    """The view, the number of levels in each of its columns, and the order of the rows."""
    values, is_coded = values[:, columns], n_levels[columns] > 0
    box = bulk(values, values[repeated_by_weight(weights)])
    ranges = box.high - box.low
    order = canonical_order(rounded((values - box.low) / ranges - 0.5).clip(-1, 1))

    # A number runs from 0 to 1, in the canonical direction. Codes stay as they are.
    origins = np.where(is_coded, 0, np.where(order.signs > 0, box.low, box.high))
    scales = np.where(is_coded, 1, order.signs * ranges)
    has_third_value = ((values != box.low) & (values != box.high) & ~np.isnan(values)).any(axis=0)
    n_levels = np.where(is_coded | has_third_value, n_levels[columns], 2)
    view = View(columns[order.columns], origins[order.columns], scales[order.columns])
    return view, n_levels[order.columns], order.rows
