"""Mean shift without a given bandwidth: search a summary of the rows at every scale."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from clustering._algorithms.mean_shift.ladder import elect, first_bandwidth, ladder
from clustering._algorithms.mean_shift.summary import as_evidence, summarize
from clustering._core.blocks import RowBlocks
from clustering._core.dense_rows import DenseRows
from clustering._core.distances import squared_distances
from clustering._core.duplicates import distinct_rows
from clustering._core.labeling import Landmarks
from clustering._core.sampling import sample
from clustering._core.types import Floats, Tick
from clustering._core.views import View, principal_axes

# The sample has at most this many rows, and fewer if that makes too many entries.
MAX_ROWS, MAX_ENTRIES = 50_000, 2**23
SUMMARY_SIZE = 1_000
# Density is thin in many columns, so this many principal components are searched too.
FEW_COLUMNS = 6
# With more columns than this, as many principal components stand for them all.
MANY_COLUMNS = 64
# Rows go to the nearest center if that agrees with the basins for this share of the weight.
AGREEMENT = 0.95


@dataclass(frozen=True)
class Choice:
    """The clusters at the chosen bandwidth."""

    bandwidth: float
    landmarks: Landmarks
    # The modes, if they are known in the table's own columns.
    centers: Floats | None
    # The number of clusters at each bandwidth that was tried.
    counts: dict[float, int]
    n_iter: int = 1
    converged: bool = True


@dataclass(frozen=True)
class Search:
    """The settings of a search."""

    n_rings: int
    max_iter: int
    tick: Tick

    def run(self, rows: RowBlocks, rng: Generator, *, allow_projection: bool) -> Choice:
        """Search the columns, and their leading components; keep whichever shows more clusters."""
        d = rows.n_columns
        size = min(MAX_ROWS, max(MAX_ENTRIES // d, SUMMARY_SIZE))
        X, weights = sample(rows, size, rng)
        points, weights, _ = distinct_rows(X.astype(np.float64, copy=False), weights)
        origin = np.median(points, axis=0)
        points = points - origin
        if len(points) == 1 or (len(points) <= 8 and weights.sum() > 2 * len(points)):
            return _each_a_cluster(points, origin)
        weights = as_evidence(weights)
        views: list[Floats | None] = [None]
        if d > FEW_COLUMNS:
            axes = principal_axes(points, weights, MANY_COLUMNS)
            views = [axes if d > MANY_COLUMNS else None]
            if allow_projection and axes.shape[1] > FEW_COLUMNS:
                views.append(axes[:, :FEW_COLUMNS].copy())
        choices = [self._in_view(points, weights, origin, axes) for axes in views]
        return max(choices, key=lambda choice: choice.landmarks.labels.max())

    def _in_view(
        self, points: Floats, weights: Floats, origin: Floats, axes: Floats | None
    ) -> Choice:
        points, weights = summarize(
            points if axes is None else points @ axes, weights, SUMMARY_SIZE
        )
        # A summary is already smooth, so it starts from a nearer neighbor than plain rows do.
        neighbor = 4 if len(points) == SUMMARY_SIZE else int(np.clip(len(points) // 10, 1, 10))
        start = first_bandwidth(points, neighbor)
        levels = list(ladder(points, weights, start, self.n_rings, self.max_iter, self.tick))
        counts = {level.bandwidth: len(level.centers) for level in levels}
        level, view = elect(levels), View(origin=origin, axes=axes)
        if level is None:
            landmarks = Landmarks.at_centers(points[:1], view)
            last = levels[-1]
            return Choice(last.bandwidth, landmarks, None, counts, last.n_iter, last.converged)
        landmarks = Landmarks(points, level.labels, view)
        agree = DenseRows(points).nearest(level.centers) == level.labels
        if weights @ agree >= AGREEMENT * weights.sum():
            landmarks = Landmarks.at_centers(level.centers, view)
        centers = level.centers + origin if axes is None else None
        return Choice(level.bandwidth, landmarks, centers, counts, level.n_iter, level.converged)


def matching_bandwidth(bandwidth: float, kernel: str, d: int) -> float:
    """The bandwidth at which a kernel smooths d columns about as much as the weighted one does."""
    if kernel == "flat":  # The same mean squared radius.
        return bandwidth * ((d + 1) * (d + 2) / ((d + 3) * (d + 4))) ** 0.5
    return bandwidth / 3 if kernel == "gaussian" else bandwidth


def _each_a_cluster(points: Floats, origin: Floats) -> Choice:
    """A few distinct rows, each of them repeated, are the clusters."""
    squares = squared_distances(points, points)
    bandwidth = float(np.sqrt(squares[squares > 0].min()) / 2) if squares.any() else 1.0
    landmarks = Landmarks.at_centers(points, View(origin=origin))
    return Choice(bandwidth, landmarks, points + origin, {bandwidth: len(points)})
