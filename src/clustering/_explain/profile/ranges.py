"""The median and the typical range of each column, in each cluster and in all rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from clustering._core.model import Record
from clustering._core.types import Floats, Ints
from clustering._explain.groups import Groups, Sample, or_one
from clustering._tables.schema import Kind

# The typical range leaves out a tenth of the rows at either end. The median lies between.
QUANTILES = (0.1, 0.5, 0.9)
LOW, MEDIAN, HIGH = range(3)
# A sample of a cluster needs this many rows to give them.
LEAST_ROWS = 20
# Sums of weights that differ by less than this share differ only by rounding.
ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Ranges(Record, tag="ranges"):
    """NaN for a category, a sparse table, or a cluster with too few sampled rows."""

    # The QUANTILES, of shapes (quantiles, clusters, columns) and (quantiles, columns).
    of_clusters: Floats
    overall: Floats
    # For each cluster and column: the share of its own rows that lie in its typical range, which
    # ties make more than 80%, and the share of all rows that do.
    own_inside: Floats
    all_inside: Floats
    # The share of each cluster's rows that were sampled.
    sampled: Floats

    @classmethod
    def unknown(cls, k: int, d: int) -> "Ranges":
        """No ranges, for k clusters and d columns."""
        shapes = (len(QUANTILES), k, d), (len(QUANTILES), d), (k, d), (k, d)
        of_clusters, overall, own_inside, all_inside = (np.full(each, np.nan) for each in shapes)
        return cls(of_clusters, overall, own_inside, all_inside, sampled=np.ones(k))

    @classmethod
    def of(cls, groups: Groups, columns: Ints, sample: Sample) -> "Ranges":
        """The ranges of a table, from a sample of some of its columns."""
        k, d = groups.means.shape
        ranges = cls.unknown(k, d)
        has_order = ~np.isin(columns, groups.schema.positions(Kind.CATEGORY))
        columns, points = columns[has_order], sample.points[:, has_order]
        weights = sample.stands_for

        counts = np.bincount(sample.codes, minlength=k)
        ranges.sampled[:] = counts / groups.sizes
        rows_of = np.split(np.argsort(sample.codes, kind="stable"), counts.cumsum())
        for cluster in np.flatnonzero(counts >= np.minimum(groups.sizes, LEAST_ROWS)):
            own_points, own_weights = points[rows_of[cluster]], weights[rows_of[cluster]]
            found = SortedColumns.of(own_points, own_weights).quantiles()
            inside = own_weights @ ((found[LOW] <= own_points) & (own_points <= found[HIGH]))
            known = own_weights @ ~np.isnan(own_points)
            ranges.of_clusters[:, cluster, columns] = found
            ranges.own_inside[cluster, columns] = inside / or_one(known)

        everything = SortedColumns.of(points, weights)
        low, high = ranges.of_clusters[LOW][:, columns], ranges.of_clusters[HIGH][:, columns]
        ranges.overall[:, columns] = everything.quantiles()
        ranges.all_inside[:, columns] = everything.shares_between(low, high)
        return ranges

    @classmethod
    def joined(cls, parts: list["Ranges"]) -> "Ranges":
        """The ranges of several tables, side by side."""
        return cls(
            of_clusters=np.dstack([part.of_clusters for part in parts]),
            overall=np.hstack([part.overall for part in parts]),
            own_inside=np.hstack([part.own_inside for part in parts]),
            all_inside=np.hstack([part.all_inside for part in parts]),
            sampled=np.min([part.sampled for part in parts], axis=0),
        )


class SortedColumns(NamedTuple):
    """Each column's values, rising and with its gaps last, and the share of its weight so far.

    `np.nanquantile` takes weights only from NumPy 2. For many small clusters it is also a hundred
    times as slow as a sort, as it goes through the columns in Python.
    """

    values: Floats
    # One column stands for all where they are the same.
    so_far: Floats

    @classmethod
    def of(cls, points: Floats, weights: Floats) -> "SortedColumns":
        n_known = len(points) - np.isnan(points).sum(axis=0)
        if weights.min() == weights.max():  # A sort is five times as fast as an argsort.
            counts = np.arange(1, len(points) + 1)[:, None]
            has_gaps = (n_known < len(points)).any()
            so_far = counts / (or_one(n_known) if has_gaps else len(points))
            return cls(np.sort(points, axis=0), so_far)
        order = np.argsort(points, axis=0)
        so_far = weights[order].cumsum(axis=0)
        known_weight = so_far[n_known - 1, np.arange(len(n_known))]
        return cls(np.take_along_axis(points, order, axis=0), so_far / known_weight)

    def quantiles(self) -> Floats:
        """The QUANTILES. One that falls just between two rows is their mean, as a median is."""
        shares = np.array(QUANTILES)[:, None, None]
        below = (self.so_far < shares - ROUNDING).sum(axis=1)
        above = (self.so_far < shares + ROUNDING).sum(axis=1)
        columns = np.arange(self.values.shape[1])
        return self.values[below, columns] / 2 + self.values[above, columns] / 2

    def shares_between(self, low: Floats, high: Floats) -> Floats:
        """For (ranges, columns) ends, the share of each column's weight from one to the other."""
        shares = np.empty(low.shape)
        so_far = np.broadcast_to(self.so_far, self.values.shape)
        for j, values in enumerate(self.values.T):
            before = np.append(0, so_far[:, j])
            start, stop = values.searchsorted(low[:, j]), values.searchsorted(high[:, j], "right")
            shares[:, j] = before[stop] - before[start]
        return np.where(np.isnan(low), np.nan, shares)
