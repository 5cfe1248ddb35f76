"""Other coordinates for the same rows."""

from dataclasses import dataclass, fields

import numpy as np

from clustering._core.dense_rows import DenseRows
from clustering._core.distances import tiles
from clustering._core.model import Record
from clustering._core.rows import Rows
from clustering._core.types import Floats, Ints

# A variance under this share of the largest is rounding error.
NEGLIGIBLE_VARIANCE = 1e-12


@dataclass(frozen=True, eq=False)
class View(Record, tag="view"):
    """The coordinates (clip(x[columns]) − origin) / scale @ axes. None leaves a step out."""

    columns: Ints | None = None
    origin: Floats | None = None
    scale: Floats | None = None
    axes: Floats | None = None
    # The least values in one row, and the greatest in a second.
    limits: Floats | None = None

    def of(self, points: Floats) -> Floats:
        """The points in these coordinates, as float64."""
        points = points if self.columns is None else points[:, self.columns]
        points = points.astype(np.float64, copy=False)
        points = points if self.limits is None else np.clip(points, self.limits[0], self.limits[1])
        points = points if self.origin is None else points - self.origin
        points = points if self.scale is None else points / self.scale
        return points if self.axes is None else points @ self.axes


def viewed(block: Rows, view: View) -> Rows:
    """The block in the view's coordinates."""
    if all(getattr(view, step.name) is None for step in fields(view)):
        return block
    parts = [view.of(block.subset(tile)) for tile in tiles(len(block), 4 * block.n_columns)]
    return DenseRows(np.concatenate(parts), block.weights, block.start)


def principal_axes(points: Floats, weights: Floats, count: int) -> Floats:
    """Up to `count` directions of most variance, as columns. Works on the shorter side."""
    mean = weights @ points / weights.sum()
    centered = (points - mean) * np.sqrt(weights)[:, None]
    is_wide = points.shape[1] > len(points)
    gram = centered @ centered.T if is_wide else centered.T @ centered
    # All are computed, as LAPACK returns too few of a subset whose edge falls among tied values.
    variances, vectors = np.linalg.eigh(gram)
    is_real = variances > NEGLIGIBLE_VARIANCE * variances[-1]
    leading = np.flatnonzero(is_real)[::-1][:count]
    if is_wide:
        return centered.T @ vectors[:, leading] / np.sqrt(variances[leading])
    return vectors[:, leading]
