"""Seeds on a grid."""

import numpy as np

from clustering._core.blocks import RowBlocks
from clustering._core.duplicates import distinct_rows
from clustering._core.rows import Rows
from clustering._core.types import Floats

# More occupied cells than this are no summary of rows that are not in memory.
MAX_REMOTE_CELLS = 100_000


def bin_seeds(rows: RowBlocks, pitch: float, min_weight: float) -> tuple[Floats, Floats] | None:
    """The grid points nearest to enough rows, and their weights; None if no rows share one."""
    grid = rows.sweep(_occupied, pitch, np.inf if rows.in_memory else MAX_REMOTE_CELLS)
    full = grid.weights >= min_weight
    if not full.any():
        raise ValueError("No bin holds min_bin_freq rows. Lower it, or raise the bandwidth.")
    if np.count_nonzero(full) == grid.n_rows and rows.in_memory:
        return None
    seeds = grid.cells[full] * pitch
    if 1e-30 < pitch < 1e30 and np.abs(grid.cells).max() < 2**13:
        # scikit-learn's seeds are float32. Follow it wherever that is only a matter of rounding.
        seeds = (grid.cells[full].astype(np.float32) * np.float32(pitch)).astype(np.float64)
    return seeds, grid.weights[full]


class Grid:
    """The occupied cells, and the weight in each."""

    def __init__(self, cells: Floats, weights: Floats, n_rows: int, limit: float) -> None:
        self.cells, self.weights, _ = distinct_rows(cells, weights)
        self.n_rows, self.limit = n_rows, limit
        if len(self.cells) > limit:
            raise ValueError(
                f"bin_seeding gives more than {limit:,} seeds, the limit on Dask. Raise the "
                "bandwidth, pass seeds, or let MeanShift() choose the bandwidth."
            )

    def __add__(self, other: "Grid") -> "Grid":
        cells = np.vstack([self.cells, other.cells])
        weights = np.append(self.weights, other.weights)
        return Grid(cells, weights, self.n_rows + other.n_rows, self.limit)


def _occupied(block: Rows, pitch: float, limit: float) -> Grid:
    present = block.weights_of().nonzero()[0]
    cells = np.round(block.read(present) / pitch)
    return Grid(cells, block.weights_of(present), len(present), limit)
