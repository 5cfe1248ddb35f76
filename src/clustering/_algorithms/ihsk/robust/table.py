"""The small, dense table that the search runs on."""

import numpy as np
from numpy.random import Generator

from clustering._algorithms.ihsk.robust.neighbors import borrow_for_gaps
from clustering._algorithms.ihsk.robust.prepare import Sample
from clustering._algorithms.ihsk.robust.selection import Levels, freedom_of
from clustering._algorithms.ihsk.screening.screen import Screen
from clustering._core.types import Bools, Floats, Ints
from clustering._core.views import principal_axes

# The table takes as many of the screened columns as have this many features.
MAX_FEATURES = 512
# For k-means, two levels are as far apart as two standard deviations of a number.
LEVEL_SCALE = 2**0.5


class SearchTable:
    """The screened columns as features: standardized numbers, then an indicator for each level.

    An unknown level has no indicator, which is exact. An unknown number is borrowed from a
    similar row, so that one covariance serves all rows. Only the search sees borrowed values.
    """

    def __init__(self, sample: Sample, screened: Screen, shrinkage: float, rng: Generator) -> None:
        self.shrinkage = shrinkage
        # Chance is reckoned for all columns, as the screened ones are the pick of them.
        self.n_all_columns = len(sample.scaling.columns)
        widths = np.maximum(sample.scaling.n_levels, 1)
        affordable = screened.columns[widths[screened.columns].cumsum() <= MAX_FEATURES]
        self.columns = columns = np.sort(affordable)
        sample = sample.only(np.isin(np.arange(self.n_all_columns), columns))
        self._widths = widths[columns]

        # What the screen found, by the columns' places here.
        by_place = np.argsort(affordable)
        self.dependence = screened.dependence[np.ix_(by_place, by_place)]
        groups = (np.flatnonzero(np.isin(columns, group)) for group in screened.groups)
        self.groups: list[Ints] = [group for group in groups if len(group)]
        # Columns with a valley of their own, where no columns show clusters together.
        self.is_lone_evidence = np.zeros(len(columns), bool)
        if all(len(group) == 1 for group in self.groups):
            self.is_lone_evidence[[group[0] for group in self.groups]] = True

        numbers, indicators = sample.cells.numbers, sample.cells.levels.toarray()
        self.n_rows, self.n_numbers = numbers.shape
        self.has_categories = self.n_numbers < len(columns)
        self.n_known = np.count_nonzero(~np.isnan(sample.positions), axis=0)
        self.freedom, self.floor = freedom_of(sample.scaling.n_levels), sample.floor
        self.levels = Levels(sample.scaling.n_levels[self.n_numbers :], indicators.sum(axis=0))

        # Levels less their shares, so that a gap lies at the center.
        is_known = self.levels.spread(self.levels.per_column(indicators))
        offsets = LEVEL_SCALE * (indicators - is_known * self.levels.shares)
        numbers = borrow_for_gaps(numbers, offsets, rng)
        numbers -= numbers.mean(axis=0)
        self.covariance = numbers.T @ numbers / self.n_rows
        self.variances = self.covariance.diagonal()

        # EM reads the features. k-means, which makes the first harmonies, reads the other two.
        self.features = np.hstack([numbers, indicators], dtype=np.float32)
        points = np.hstack([numbers, offsets])
        axes = principal_axes(points, np.ones(self.n_rows), points.shape[1])
        self.points, self.principal = points.astype(np.float32), (points @ axes).astype(np.float32)

    def centers_at(self, rows: Ints) -> Floats:
        """Centers at these rows. Their levels count half, or they would admit no other row."""
        centers, d = self.features[rows], self.n_numbers
        centers[:, d:] = (centers[:, d:] + self.levels.shares) / 2
        return centers

    def per_feature(self, masks: Bools) -> Bools:
        """Masks of columns as masks of features."""
        return np.repeat(masks, self._widths, axis=-1)

    def per_column(self, masks: Bools) -> Bools:
        """The inverse of `per_feature`."""
        return masks[..., self._widths.cumsum() - 1]
