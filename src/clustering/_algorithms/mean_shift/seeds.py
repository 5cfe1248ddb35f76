"""Where climbs start: at given seeds, on a grid, or at every row."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from clustering._algorithms.mean_shift.climb import absorb
from clustering._core.blocks import RowBlocks
from clustering._core.distances import squared_norms
from clustering._core.duplicates import distinct_rows
from clustering._core.rows import Rows
from clustering._core.types import Bools, Floats

# A row is at most √d/2 pitches from its grid point, which is within reach in this many columns.
ALWAYS_IN_REACH = 4


@dataclass(frozen=True)
class Seeding:
    """What the caller asked for: the given seeds, else a grid, else every row."""

    seeds: Floats | None = None
    on_grid: bool = False
    min_bin_weight: float = 0


class Seeds(NamedTuple):
    """Starting points, and the weight of the rows that each stands for."""

    points: Floats
    weights: Floats


@dataclass(frozen=True)
class Grid:
    """The grid points that rows are nearest to, in units of the pitch, and those rows' weight."""

    pitch: float
    cells: Floats
    weights: Floats
    n_rows: int
    max_cells: float

    @classmethod
    def of(cls, rows: RowBlocks, pitch: float, min_weight: float) -> "Grid":
        """The cells that hold at least `min_weight`."""
        grid = rows.sweep(_occupied, pitch, rows.max_gathered)
        is_full = grid.weights >= min_weight
        if not is_full.any():
            raise ValueError("No bin holds min_bin_freq rows. Lower it, or raise the bandwidth.")
        return cls(pitch, grid.cells[is_full], grid.weights[is_full], grid.n_rows, grid.max_cells)

    def __post_init__(self) -> None:
        if len(self.cells) > self.max_cells:
            raise ValueError(
                f"bin_seeding gives more than {self.max_cells:,} seeds, the limit on Dask. Raise "
                "the bandwidth, pass seeds, or let MeanShift() choose the bandwidth."
            )

    def __add__(self, other: "Grid") -> "Grid":
        cells = np.vstack([self.cells, other.cells])
        cells, weights, _ = distinct_rows(cells, np.append(self.weights, other.weights))
        return Grid(self.pitch, cells, weights, self.n_rows + other.n_rows, self.max_cells)

    def seeds(self) -> Seeds:
        """A seed at each grid point."""
        # scikit-learn's seeds are float32. Follow it wherever that is only a matter of rounding.
        fits_float32 = 1e-30 < self.pitch < 1e30 and np.abs(self.cells).max() < 2**13
        if not fits_float32:
            return Seeds(self.cells * self.pitch, self.weights)
        points = self.cells.astype(np.float32) * np.float32(self.pitch)
        return Seeds(points.astype(np.float64), self.weights)

    def stray_seeds(self, rows: RowBlocks, centers: Floats) -> Seeds | None:
        """Seeds for the rows of these cells that neither their own seed nor any center reaches."""
        if rows.n_columns <= ALWAYS_IN_REACH:
            return None
        points, weights = zip(*rows.sweep(self._strays, centers), strict=True)
        seeds = Seeds(np.concatenate(points), np.concatenate(weights))
        return seeds if len(seeds.points) else None

    def _strays(self, block: Rows, centers: Floats) -> list[Seeds]:
        is_far = block.weights_of() > 0
        if len(centers):
            is_far &= block.errors(centers, block.nearest(centers)) > self.pitch**2
        far = np.flatnonzero(is_far)
        points, weights = block.read(far), block.weights_of(far)
        cells = np.round(points / self.pitch)
        is_stray = (squared_norms(points / self.pitch - cells) > 1) & self._has(cells)
        points, weights = points[is_stray], weights[is_stray]
        if not len(points):
            return [Seeds(points, weights)]
        # One seed serves all the strays that it reaches.
        kept, into = absorb(points, weights, self.pitch)
        return [Seeds(points[kept], np.bincount(into, weights).astype(float))]

    def _has(self, cells: Floats) -> Bools:
        both = np.vstack([self.cells, cells])
        _, _, numbers = distinct_rows(both, np.ones(len(both)))
        ours, theirs = np.split(numbers, [len(self.cells)])
        return np.isin(theirs, ours)


def _occupied(block: Rows, pitch: float, max_cells: float) -> Grid:
    present = np.flatnonzero(block.weights_of())
    cells = np.round(block.read(present) / pitch)
    cells, weights, _ = distinct_rows(cells, block.weights_of(present))
    return Grid(pitch, cells, weights, len(present), max_cells)
