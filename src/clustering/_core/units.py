"""Units in which squares of the data neither overflow nor vanish."""

from dataclasses import replace

import numpy as np

from clustering._core.blocks import RowBlocks
from clustering._core.distances import tiles
from clustering._core.rows import Rows
from clustering._core.statistics import Box
from clustering._core.types import Floats

# Squares of values within 2**±SAFE_EXPONENT leave room for weights and for sums over all rows.
SAFE_EXPONENT = 400
# Spreads this near to 1 leave room for differences that are very much smaller than the spread.
PLAIN_EXPONENT = 100
# A squared length this near to 1 is 1, but for the rounding of its sum.
UNIT_ERROR = 1e-14


def unit_for(box: Box, magnitude: float) -> float:
    """A power of two to divide by, which is exact; 1 for all but extreme data.

    `box` surrounds typical rows, and `magnitude` is the largest absolute value in any row.
    """
    spread = box.radius or magnitude
    exponent = int(np.frexp(spread)[1])
    exponent = exponent if exponent < -PLAIN_EXPONENT else 0
    return 2.0 ** max(exponent, int(np.frexp(magnitude)[1]) - SAFE_EXPONENT)


def unit_for_points(points: Floats) -> float:
    """The unit for distances to a fitted model's points."""
    # Most models show at a glance that they are plain, which keeps `predict` quick.
    values = points.ravel(order="K")
    with np.errstate(over="ignore"):
        is_moderate = values @ values < 4.0**SAFE_EXPONENT
    if is_moderate and np.abs(points[0] - points[-1]).max() > 2.0**-PLAIN_EXPONENT:
        return 1.0
    return unit_for(Box.around(points), max(points.max(), -points.min()))


def in_unit(block: Rows, unit: float) -> Rows:
    """One block's rows, divided by a power of two."""
    return block if unit == 1 else block.divided(unit)


def in_units(rows: RowBlocks, unit: float, weight_unit: float = 1.0) -> RowBlocks:
    """The rows and their weights, divided by powers of two."""
    if unit != 1:
        rows = rows.map(in_unit, unit)
    if weight_unit != 1:
        rows = rows.map(lambda block: replace(block, weights=block.weights_of() / weight_unit))
    return rows


def normalized(block: Rows) -> Rows:
    """The rows at length 1, but for those that are zero."""
    if block.is_sparse:
        with np.errstate(over="ignore"):
            is_unit = np.abs(block.X.power(2).sum(axis=1) - 1) < UNIT_ERROR
        if (is_unit | (np.diff(block.X.indptr) == 0)).all():  # As in TF-IDF. That spares a copy.
            return block
        largest = abs(block.X).max(axis=1).toarray().ravel()
    else:
        parts = tiles(len(block), 4 * block.n_columns)
        largest = np.concatenate([np.abs(block.read(tile)).max(axis=1) for tile in parts])
    moderate = block.divided(np.where(largest > 0, largest, 1))  # Its squares are in range.
    origin = np.zeros((1, block.n_columns))
    lengths = np.sqrt(moderate.errors(origin, np.zeros(len(block), np.int32)))
    return moderate.divided(np.where(lengths > 0, lengths, 1))
