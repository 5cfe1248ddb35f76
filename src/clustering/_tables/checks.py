"""Checks of the values, and the unit that extreme ones call for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from clustering._core.blocks import RowBlocks
from clustering._core.distances import tiles
from clustering._core.rows import Rows
from clustering._core.statistics import Box, rough_box
from clustering._core.types import Floats
from clustering._core.units import SAFE_EXPONENT, unit_for
from clustering._tables.messages import column_title, counted, listed

# So few distinct huge values are marks, not measurements.
MAX_MARKS = 8


@dataclass(frozen=True)
class Survey:
    """What one pass shows of the size of the values."""

    # Around a few of the rows.
    box: Box
    # The largest absolute value, gaps aside.
    magnitude: float
    has_gaps: bool

    @classmethod
    def of(cls, block: Rows) -> "Survey":
        ends = [(part.max(initial=0), -part.min(initial=0)) for part in _parts(block)]
        magnitude = float(np.max(ends))
        has_gaps = bool(np.isnan(magnitude))
        if has_gaps:
            largest = (np.fmax.reduce(np.abs(part), None, initial=0) for part in _parts(block))
            magnitude = float(max(largest))
        return cls(rough_box(block), magnitude, has_gaps)

    def __add__(self, other: "Survey") -> "Survey":
        magnitude = max(self.magnitude, other.magnitude)
        return Survey(self.box + other.box, magnitude, self.has_gaps or other.has_gaps)


@dataclass(frozen=True)
class ValueCheck:
    """What is allowed of a table's values, and the words to refuse them in."""

    names: Sequence[Any] | None
    user: str
    allows_gaps: bool

    def enforce(self, rows: RowBlocks, survey: Survey) -> None:
        """Refuse infinity, and gaps where they are not allowed."""
        if np.isinf(survey.magnitude) or (survey.has_gaps and not self.allows_gaps):
            self._refuse(rows.sweep(_count_not_finite), rows.n_rows)

    def enforce_quickly(self, rows: RowBlocks) -> None:
        """`enforce`, where no survey is wanted. A sum is finite only if every term is."""
        if not np.isfinite(rows.sweep(_sum)):
            self.enforce(rows, rows.sweep(Survey.of))

    def passed(self, block: Rows) -> Rows:
        """The block, if it passes. For rows that are checked only when they are computed."""
        if not np.isfinite(_sum(block)):
            self._refuse(_count_not_finite(block), n_rows=0)
        return block

    def _refuse(self, counts: Floats, n_rows: int) -> None:
        n_gaps, n_infinite = counts.astype(int)
        if n_infinite.any():
            raise ValueError(
                f"X has infinity in {self._columns(n_infinite)}. Drop those rows, or replace the "
                "values with finite ones."
            )
        if self.allows_gaps or not n_gaps.any():
            return
        empty = np.flatnonzero(n_gaps == n_rows) if n_rows > 1 else np.empty(0, int)
        if len(empty):
            titles = listed([column_title(self.names, j) for j in empty.tolist()])
            raise ValueError(
                f"X has {counted(len(empty), 'empty column')}, with nothing but NaN: {titles}. "
                "Drop such columns; a file whose lines end in a separator makes one."
            )
        raise ValueError(
            f"X has NaN in {self._columns(n_gaps)}. Missing and masked entries count as NaN. Use "
            "IHSK with its default method, which takes them as unknown; or drop those rows; or "
            f"fill them first: make_pipeline(SimpleImputer(), {self.user}())"
        )

    def _columns(self, counts: Any) -> str:
        titles = [
            f"{column_title(self.names, j)} ({counted(counts[j], 'row')})"
            for j in np.flatnonzero(counts).tolist()
        ]
        return f"{counted(len(titles), 'column')}: {listed(titles)}"


def _parts(block: Rows) -> list[Floats]:
    """All stored values, in pieces that stay in cache."""
    if sparse.issparse(block.X):
        return [block.X.data]
    return [block.X[tile] for tile in tiles(len(block), 4 * block.n_columns)]


def _sum(block: Rows) -> float:
    values = block.X.data if sparse.issparse(block.X) else block.X
    with np.errstate(over="ignore", invalid="ignore"):
        # BLAS adds up squares twice as fast as NumPy does values, but would copy strided ones.
        return float(np.vdot(values, values) if values.flags.c_contiguous else values.sum())


def _count_not_finite(block: Rows) -> Floats:
    """The (2, columns) counts of NaN and of infinity."""
    counts = np.zeros((2, block.n_columns))
    for count, test in zip(counts, (np.isnan, np.isinf), strict=True):
        if sparse.issparse(block.X):
            count += np.bincount(block.X.indices[test(block.X.data)], minlength=len(count))
        else:
            count += sum(test(part).sum(axis=0) for part in _parts(block))
    return counts


@dataclass(frozen=True)
class Extremes:
    """The values on either side of a threshold: the range of the small, and the huge."""

    small: Box
    n_small: int
    # Some of the distinct huge values: enough to know whether there are over MAX_MARKS.
    huge: Floats
    n_huge: int

    @classmethod
    def of(cls, block: Rows, threshold: float) -> "Extremes":
        first, *rest = (cls._of_values(part, threshold) for part in _parts(block))
        return sum(rest, first)

    @classmethod
    def _of_values(cls, values: Floats, threshold: float) -> "Extremes":
        is_small = np.abs(values) < threshold
        low = values.min(axis=0, where=is_small, initial=np.inf)
        high = values.max(axis=0, where=is_small, initial=-np.inf)
        huge = values[~is_small]
        return cls(Box(low, high), int(is_small.sum()), np.unique(huge)[: MAX_MARKS + 1], len(huge))

    def __add__(self, other: "Extremes") -> "Extremes":
        huge = np.union1d(self.huge, other.huge)[: MAX_MARKS + 1]
        n_small, n_huge = self.n_small + other.n_small, self.n_huge + other.n_huge
        return Extremes(self.small + other.small, n_small, huge, n_huge)


def distance_unit(rows: RowBlocks, survey: Survey) -> float:
    """The unit to compute distances in. Refuses huge values beside which the others vanish."""
    unit = unit_for(survey.box, survey.magnitude)
    least_spread = unit * 2.0**-SAFE_EXPONENT
    spread = survey.box.radius
    if unit > 1:
        # A huge value among the surveyed rows would pass for their spread.
        extremes = rows.sweep(Extremes.of, unit)
        are_strays = len(extremes.huge) <= MAX_MARKS or extremes.n_huge < extremes.n_small
        if are_strays and extremes.small.radius > 0:
            spread = extremes.small.radius
    if 0 < spread < least_spread:
        raise ValueError(
            f"X has a value of size {survey.magnitude:.3g}, while others differ by about "
            f"{spread:.3g}, and float64 cannot hold the squares of both. If it marks missing "
            "data, drop or impute those rows."
        )
    return unit
