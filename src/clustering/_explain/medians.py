"""The median of each column, in each cluster and in all rows."""

from typing import NamedTuple

import numpy as np

from clustering._core.types import Floats, Ints
from clustering._explain.groups import Groups
from clustering._tables.schema import Kind

# Medians do not add up over blocks, so a table with more rows or cells than this is sampled.
MAX_ROWS = 100_000
MAX_CELLS = 2**25

RANKED_KINDS = (Kind.NUMBER, Kind.DATE, Kind.TIME, Kind.DURATION, Kind.ORDERED, Kind.BOOLEAN)


class Medians(NamedTuple):
    """NaN where there is none: for a category, a cluster with only gaps, or a sparse table."""

    of_clusters: Floats
    overall: Floats
    is_sampled: bool

    @classmethod
    def unknown(cls, k: int, d: int) -> "Medians":
        """No medians, for k clusters and d columns."""
        return cls(np.full((k, d), np.nan), np.full(d, np.nan), is_sampled=False)

    @classmethod
    def joined(cls, parts: list["Medians"]) -> "Medians":
        """The medians of several tables, side by side."""
        of_clusters, overall, is_sampled = zip(*parts, strict=True)
        return cls(np.hstack(of_clusters), np.hstack(overall), any(is_sampled))


def medians(groups: Groups) -> Medians:
    """The medians of the columns whose values have an order."""
    k, d = groups.means.shape
    columns = groups.schema.positions(*RANKED_KINDS)
    if groups.rows.is_sparse or not len(columns):
        return Medians.unknown(k, d)

    of_clusters, overall, _ = Medians.unknown(k, d)
    size = min(MAX_ROWS, MAX_CELLS // len(columns))
    sample = groups.sample(columns, size)
    fair_rows = np.flatnonzero(sample.is_fair)
    overall[columns] = _median(sample.points, fair_rows)
    by_cluster = np.argsort(sample.codes, kind="stable")
    ends = np.bincount(sample.codes, minlength=k).cumsum()
    for cluster, rows in enumerate(np.split(by_cluster, ends[:-1])):
        of_clusters[cluster, columns] = _median(sample.points, rows)
    return Medians(of_clusters, overall, is_sampled=size < groups.n)


def _median(points: Floats, rows: Ints) -> Floats:
    """`np.nanmedian` of some rows, several times as fast, and silent where all are gaps."""
    if not len(rows):
        return np.full(points.shape[1], np.nan)
    rising = points[rows]
    rising.sort(axis=0)  # Gaps go last.
    n_known = len(rows) - np.isnan(rising).sum(axis=0)
    columns = np.arange(points.shape[1])
    below = rising[(n_known - 1) // 2, columns]
    above = rising[n_known // 2, columns]
    return below / 2 + above / 2
