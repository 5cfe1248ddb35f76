"""The sample that a fit works on: in canonical order, scaled, and without its wild rows."""

from typing import NamedTuple

import numpy as np

from clustering._algorithms.ihsk.ranges import fences, min_max, rounded
from clustering._algorithms.ihsk.robust.sample import canonical_order
from clustering._algorithms.ihsk.robust.scaling import (
    Cells,
    Scaling,
    draw_in,
    long_tails,
    moments,
    recording_variance,
)
from clustering._algorithms.ihsk.robust.wild import isolated
from clustering._core.statistics import Box
from clustering._core.types import Bools, Floats, Ints

# Every cluster has at least this share of a column's variance, which limits what one tight
# column can score.
MIN_VARIANCE = 0.01
STEP = 1.0
WILD = True


class Sample(NamedTuple):
    """Rows in a well-mixed order. Columns are those of `scaling`."""

    scaling: Scaling
    # NaN where unknown, in categories too.
    positions: Floats
    cells: Cells
    # What is added to each number's variance within a cluster.
    floor: Floats
    # The fences of all the caller's columns.
    limits: Floats
    # The same rows as the caller has them.
    values: Floats

    def unrounded(self) -> "Sample":
        """The same with the numbers to their last digit."""
        return self._replace(cells=self.scaling.cells(self.scaling.positions(self.values)))

    def mask_of(self, part: Scaling) -> Bools:
        """Which of the columns the other scaling has."""
        return np.isin(self.scaling.columns, part.columns)

    def only(self, mask: Bools) -> "Sample":
        """The same for some of the columns."""
        scaling, positions = self.scaling.only(mask), self.positions.compress(mask, axis=1)
        floor = self.floor[mask[: len(self.floor)]]
        return Sample(scaling, positions, scaling.cells(positions), floor, self.limits, self.values)

    def rows(self, index: Ints | slice) -> "Sample":
        """The same for some of the rows."""
        return self._replace(
            positions=self.positions[index], cells=self.cells.rows(index), values=self.values[index]
        )


def prepare(values: Floats, n_levels: Ints, box: Box, varying: Ints, plain: bool) -> Sample:
    """Scale the sample, and scale it again without any wild rows, which distort the scales."""
    sample, order = _scaled(values, n_levels, box, varying, plain)
    is_wild = isolated(sample.cells.numbers)
    if WILD and is_wild.any():
        sample, _ = _scaled(values[order[~is_wild]], n_levels, box, varying, plain)
    return sample


def _scaled(
    values: Floats, n_levels: Ints, box: Box, varying: Ints, plain: bool
) -> tuple[Sample, Ints]:
    """The sample, and which of the values' rows it holds in turn."""
    limits = fences(box, values)
    view = min_max(box, varying, np.where(n_levels > 0, [[-np.inf], [np.inf]], limits))
    assert view.origin is not None
    assert view.scale is not None
    centered = rounded(view.of(values))
    order = canonical_order(centered)

    is_coded = n_levels[varying] > 0
    is_binary = (
        ~is_coded
        & ~((values > box.low) & (values < box.high))[:, varying].any(axis=0)
        & (not plain)
    )
    own_levels = np.where(is_binary, 2, n_levels[varying])
    scales = np.where(is_coded, 1, order.signs * view.scale)
    origins = np.where(is_coded, 0, view.origin - scales / 2)
    # A number may lie a whole range outside those that were seen.
    lowest = np.where(is_binary, 0, -1)
    highest = np.where(own_levels > 0, own_levels - 1, 2)

    numbers_first = order.columns[np.argsort(own_levels[order.columns] > 0, kind="stable")]
    positions = np.where(is_coded, values[:, varying], 0.5 + order.signs * centered)
    positions = positions[np.ix_(order.rows, numbers_first)]
    positions[positions < 0] = np.nan

    d = np.count_nonzero(own_levels == 0)
    feet, knees, means, deviations = np.zeros((4, len(varying)))
    if not plain:
        feet[:d], knees[:d] = long_tails(positions[:, :d])
    means[:d], deviations[:d] = moments(draw_in(positions[:, :d].copy(), feet[:d], knees[:d]))
    scaling = Scaling(
        columns=varying[numbers_first],
        n_levels=own_levels[numbers_first],
        origins=origins[numbers_first],
        scales=scales[numbers_first],
        lowest=lowest[numbers_first],
        highest=highest[numbers_first],
        feet=feet,
        knees=knees,
        means=means,
        deviations=deviations,
    )
    cells = scaling.cells(positions)
    floor = STEP * recording_variance(cells.numbers) + MIN_VARIANCE
    return Sample(scaling, positions, cells, floor, limits, values[order.rows]), order.rows
