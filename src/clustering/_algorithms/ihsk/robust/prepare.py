"""The sample that a fit works on: in canonical order, scaled, and without its wild rows."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clustering._algorithms.ihsk.ranges import fences, min_max, rounded
from clustering._algorithms.ihsk.robust.gaussian import variance_floor
from clustering._algorithms.ihsk.robust.neighbors import wild_rows
from clustering._algorithms.ihsk.robust.sample import canonical_order
from clustering._algorithms.ihsk.robust.scaling import Cells, Scaling
from clustering._core.statistics import Box
from clustering._core.types import Bools, Floats, Ints

# Wild rows hide milder ones, so they are looked for this many times at most.
WILD_ROUNDS = 2


class Sample(NamedTuple):
    """Rows in a well-mixed order, in three forms. Columns are those of `scaling`."""

    scaling: Scaling
    # As the caller has them, in all the caller's columns.
    values: Floats
    # Rounded, so that they owe nothing to the caller's units. NaN is unknown, in categories too.
    positions: Floats
    cells: Cells
    # The least variance that each number has within a cluster.
    floor: Floats

    @property
    def n_rows(self) -> int:
        return len(self.values)

    def first_rows(self, count: int) -> "Sample":
        """A smaller sample, which is as fair."""
        if count >= self.n_rows:
            return self
        return self._rows(slice(count))

    def without_wild_rows(self, columns: Ints) -> "Sample":
        """The same without the rows that are wild in these columns, which many others can hide."""
        numbers = columns[columns < self.scaling.n_numbers]
        if len(numbers) > self.scaling.n_numbers / 2:
            return self
        is_wild = wild_rows(self.cells.numbers[:, numbers])
        return self._rows(np.flatnonzero(~is_wild)) if is_wild.any() else self

    def _rows(self, index: Ints | slice) -> "Sample":
        cells = Cells(self.cells.numbers[index], self.cells.levels[index])
        return Sample(self.scaling, self.values[index], self.positions[index], cells, self.floor)

    def only(self, mask: Bools) -> "Sample":
        """The same for some of the columns."""
        if mask.all():
            return self
        scaling, positions = self.scaling.only(mask), self.positions.compress(mask, axis=1)
        floor = self.floor[mask[: len(self.floor)]]
        return Sample(scaling, self.values, positions, scaling.cells(positions), floor)

    def mask_of(self, part: Scaling) -> Bools:
        """Which of the columns the other scaling has."""
        return np.isin(self.scaling.columns, part.columns)

    def in_callers_columns(self, per_column: NDArray[Any]) -> NDArray[Any]:
        """A value for each of these columns, as one for each of the caller's; 0 for the rest."""
        spread = np.zeros(self.values.shape[1], per_column.dtype)
        spread[self.scaling.columns] = per_column
        return spread

    def unrounded(self) -> "Sample":
        """The same with cells that keep every digit."""
        return self._replace(cells=self.scaling.read(self.values))


def prepare(values: Floats, n_levels: Ints, box: Box, varying: Ints, *, linear: bool) -> Sample:
    """Scale the sample, and scale it again without any wild rows, which distort the scales.

    `box` holds all rows. With `linear`, distances are to be the caller's own at a range of 1:
    long tails stay as they are, and two-valued numbers stay numbers.
    """
    sample = _scaled(values, n_levels, box, varying, linear)
    for _ in range(WILD_ROUNDS):
        is_wild = wild_rows(sample.cells.numbers)
        if not is_wild.any():
            break
        sample = _scaled(sample.values[~is_wild], n_levels, box, varying, linear)
    return sample


def _scaled(values: Floats, n_levels: Ints, box: Box, varying: Ints, linear: bool) -> Sample:
    is_coded = n_levels > 0
    limits = np.where(is_coded, [[-np.inf], [np.inf]], fences(box, values))
    if not linear:
        box = _narrowed(box, Box.around_known(values))
        has_middle = ((values > box.low) & (values < box.high)).any(axis=0)
        n_levels = np.where(is_coded | has_middle, n_levels, 2)

    # 1. Bring every column to a range of 1 about 0, and find the canonical order from that.
    view = min_max(box, varying, limits)
    assert view.origin is not None
    assert view.scale is not None
    positions = rounded(view.of(values))
    order = canonical_order(positions)

    # 2. Positions run from 0 to 1, in the canonical direction. Codes stay as they are.
    is_coded, n_levels = is_coded[varying], n_levels[varying]
    scales = np.where(is_coded, 1, order.signs * view.scale)
    origins = np.where(is_coded, 0, view.origin - scales / 2)
    positions *= order.signs
    positions += 0.5
    codes = values[:, varying[is_coded]]
    positions[:, is_coded] = np.where(codes >= 0, codes, np.nan)

    # 3. Put the numbers first, and learn their tails, means and deviations.
    columns = order.columns[np.argsort(n_levels[order.columns] > 0, kind="stable")]
    positions = positions.take(order.rows, axis=0)
    positions = positions.take(columns, axis=1)
    scaling = Scaling.unlearned(varying, n_levels, origins, scales).only(columns)
    scaling = scaling.learned(positions, with_tails=not linear)
    cells = scaling.cells(positions)
    return Sample(scaling, values[order.rows], positions, cells, variance_floor(cells.numbers))


def _narrowed(whole: Box, own: Box) -> Box:
    """The sample's own box, in the columns in which the sample varies."""
    varies = own.high > own.low
    return Box(np.where(varies, own.low, whole.low), np.where(varies, own.high, whole.high))
