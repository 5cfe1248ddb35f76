"""The small, dense table that the search runs on."""

import numpy as np
from numpy.random import Generator

from clustering._algorithms.ihsk.robust.prepare import Sample
from clustering._algorithms.ihsk.robust.selection import Levels
from clustering._algorithms.ihsk.robust.wild import gap_distances
from clustering._algorithms.ihsk.screening.screen import Screen
from clustering._core.types import Bools, Floats, Ints
from clustering._core.views import principal_axes

# Distances between rows that differ by less than this are tied, and chance decides.
TIE = 1e-3
LEVEL_SCALE = 2**0.5
MAX_FEATURES = 512


class SearchTable:
    """Rows as features: standardized numbers, and then one indicator for each level.

    An unknown level has no indicator, which is exact. An unknown number is borrowed from a
    similar row, so that one covariance serves all rows. Only the search sees borrowed values.
    """

    def __init__(self, sample: Sample, screened: Screen, n_rows: int, rng: Generator) -> None:
        # Chance is reckoned for all columns, as these are the pick of them.
        self.n_columns = len(sample.scaling.columns)
        self.mask = _affordable(screened, sample.scaling.n_levels)
        place = self.mask.cumsum() - 1
        is_kept = self.mask[screened.columns]
        kept = np.flatnonzero(is_kept)[np.argsort(screened.columns[is_kept])]
        self.dependence = screened.dependence[np.ix_(kept, kept)]
        groups = [place[group[self.mask[group]]] for group in screened.groups]
        self.groups = [group for group in groups if len(group)]

        sample = sample.rows(slice(n_rows)).only(self.mask)
        numbers, levels = sample.cells.numbers, sample.cells.levels.toarray()
        self.n_rows, self.n_numbers = numbers.shape
        n_levels = sample.scaling.n_levels
        self.floor = sample.floor
        self.levels = Levels(n_levels[self.n_numbers :], levels.sum(axis=0))
        # How many features each column has, and how many free parameters in a cluster.
        self._widths, self.freedom = np.maximum(n_levels, 1), np.maximum(n_levels - 1, 1)
        self.known = np.count_nonzero(~np.isnan(sample.positions), axis=0)

        # Levels less their shares, so that a gap lies at the center as it does in a number.
        is_known = self.levels.spread(self.levels.per_column(levels))
        offsets = LEVEL_SCALE * (levels - is_known * self.levels.shares)
        numbers = borrow_for_gaps(numbers, offsets, rng)
        numbers -= numbers.mean(axis=0)
        self.covariance = numbers.T @ numbers / self.n_rows
        self.features = np.hstack([numbers, levels], dtype=np.float32)
        # The same for k-means, which goes by distances.
        self.points = np.hstack([numbers, offsets], dtype=np.float32)
        axes = principal_axes(self.points.astype(float), np.ones(self.n_rows), self.points.shape[1])
        self.principal = (self.points @ axes).astype(np.float32)

    def center_at(self, rows: Ints) -> Floats:
        """Centers at these rows. Their levels count half, or they would admit no other row."""
        centers = self.features[rows]
        centers[:, self.n_numbers :] = (centers[:, self.n_numbers :] + self.levels.shares) / 2
        return centers

    def per_feature(self, masks: Bools) -> Bools:
        """Masks of columns as masks of features."""
        return np.repeat(masks, self._widths, axis=-1)

    def per_column(self, masks: Bools) -> Bools:
        """The inverse of `per_feature`."""
        return masks[..., self._widths.cumsum() - 1]


def _affordable(screened: Screen, n_levels: Ints) -> Bools:
    """The screened columns, or as many of the most dependent as have MAX_FEATURES features."""
    ranked = screened.columns[np.argsort(-screened.dependence.sum(axis=1), kind="stable")]
    n_features = np.maximum(n_levels[ranked], 1).cumsum()
    mask = np.zeros(len(n_levels), bool)
    mask[ranked[n_features <= MAX_FEATURES]] = True
    return mask


def borrow_for_gaps(numbers: Floats, offsets: Floats, rng: Generator) -> Floats:
    """Fill each gap from the nearest row that has the value.

    A mean in its place would pile the rows with gaps on one spot, and make a cluster of them.
    """
    is_gap = np.isnan(numbers)
    filled = np.nan_to_num(numbers)
    takers = np.flatnonzero(is_gap.any(axis=1))
    if not len(takers):
        return filled
    points = np.hstack([numbers, offsets])
    distances = gap_distances(points[takers], points)
    distances += TIE * rng.random(distances.shape, np.float32)
    for j in np.flatnonzero(is_gap.any(axis=0) & ~is_gap.all(axis=0)):
        needs = is_gap[takers, j]
        barred = np.where(is_gap[:, j], np.float32(np.inf), np.float32(0))
        givers = (distances[needs] + barred).argmin(axis=1)
        filled[takers[needs], j] = numbers[givers, j]
    return filled
