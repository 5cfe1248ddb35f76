"""Where climbs start: at given seeds, on a grid, or at every row."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from clustering._core.blocks import RowBlocks
from clustering._core.distances import squared_norms
from clustering._core.duplicates import group_duplicates
from clustering._core.rows import Rows
from clustering._core.types import Floats


class Seeds(NamedTuple):
    """Starting points, and the weight of the rows that each stands for."""

    points: Floats
    weights: Floats


@dataclass(frozen=True)
class Seeding:
    """What the caller asked for: the given seeds, else a grid, else every row."""

    seeds: Floats | None = None
    on_grid: bool = False
    min_bin_weight: float = 0

    def start(self, rows: RowBlocks, pitch: float) -> tuple[Seeds | None, Seeds | None]:
        """The seeds, or None for every row; and spare ones, for rows that those may not reach."""
        if self.seeds is not None:
            return Seeds(self.seeds, np.ones(len(self.seeds))), None
        if not self.on_grid:
            return None, None
        bins = rows.sweep(Bins.of, pitch, rows.max_gathered)
        is_full = bins.weights >= self.min_bin_weight
        if not is_full.any():
            raise ValueError("No bin holds min_bin_freq rows. Lower it, or raise the bandwidth.")
        if is_full.sum() == bins.n_rows and rows.n_rows <= rows.max_gathered:
            return None, None  # No two rows share a bin, so the rows are the better seeds.
        points, members = _grid_points(bins.cells[is_full], pitch), bins.members[is_full]
        weights = bins.weights[is_full]
        # A row may be √d/2 pitches from its grid point, which is out of reach past 4 columns.
        is_far = squared_norms(members - points) > pitch**2
        return Seeds(points, weights), Seeds(members[is_far], weights[is_far])


@dataclass(frozen=True)
class Bins:
    """The grid points that rows are nearest to, in units of the pitch."""

    cells: Floats
    # One row in each bin, and the weight of them all.
    members: Floats
    weights: Floats
    n_rows: int
    max_bins: float

    @classmethod
    def of(cls, block: Rows, pitch: float, max_bins: float) -> "Bins":
        present = np.flatnonzero(block.weights_of())
        points, weights = block.read(present), block.weights_of(present)
        return cls(np.round(points / pitch), points, weights, len(present), max_bins)._merged()

    def __add__(self, other: "Bins") -> "Bins":
        cells = np.vstack([self.cells, other.cells])
        members = np.vstack([self.members, other.members])
        weights = np.append(self.weights, other.weights)
        return Bins(cells, members, weights, self.n_rows + other.n_rows, self.max_bins)._merged()

    def _merged(self) -> "Bins":
        first, groups = group_duplicates(self.cells)
        if len(first) > self.max_bins:
            raise ValueError(
                f"bin_seeding gives more than {self.max_bins:,} seeds, the limit on Dask. Raise "
                "the bandwidth, pass seeds, or use MeanShift() with no kernel and no bandwidth."
            )
        weights = np.bincount(groups, self.weights).astype(float)
        return Bins(self.cells[first], self.members[first], weights, self.n_rows, self.max_bins)


def _grid_points(cells: Floats, pitch: float) -> Floats:
    """scikit-learn's seeds are float32. Follow it wherever that is only a matter of rounding."""
    fits_float32 = 1e-30 < pitch < 1e30 and np.abs(cells).max() < 2**13
    if not fits_float32:
        return cells * pitch
    return (cells.astype(np.float32) * np.float32(pitch)).astype(np.float64)
