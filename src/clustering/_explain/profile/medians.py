"""The median of each column, in each cluster and in all rows."""

from typing import NamedTuple

import numpy as np

from clustering._core.types import Floats
from clustering._explain.groups import Groups
from clustering._tables.schema import Kind

# Medians do not add up over blocks. They come from a sample of about this many cells, though of
# this many rows at least, and so from all rows of a table that is no larger.
SAMPLED_CELLS, SAMPLED_ROWS = 2**22, 2_000
# A sample of a cluster needs this many rows to give a median.
LEAST_ROWS = 20

RANKED_KINDS = (Kind.NUMBER, Kind.DATE, Kind.TIME, Kind.DURATION, Kind.ORDERED, Kind.BOOLEAN)


class Medians(NamedTuple):
    """NaN for a category, a sparse table, or a cluster of which too little is known."""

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
    size = max(SAMPLED_CELLS // len(columns), SAMPLED_ROWS)
    points, codes, _, chances, _ = groups.sample(columns, size)
    is_fair = chances == chances.min()
    overall[columns] = _median(points[is_fair])

    by_cluster = np.argsort(codes, kind="stable")
    counts = np.bincount(codes, minlength=k)
    ends = counts.cumsum()
    has_enough = counts >= np.minimum(groups.sizes, LEAST_ROWS)
    for cluster in np.flatnonzero(has_enough):
        rows = by_cluster[ends[cluster] - counts[cluster] : ends[cluster]]
        of_clusters[cluster, columns] = _median(points[rows])
    return Medians(of_clusters, overall, is_sampled=size < groups.n)


def _median(points: Floats) -> Floats:
    """`np.nanmedian` of each column, but faster, and silent where all are gaps. Sorts in place."""
    points.sort(axis=0)  # Gaps go last.
    n_known = len(points) - np.isnan(points).sum(axis=0)
    columns = np.arange(points.shape[1])
    below = points[(n_known - 1) // 2, columns]
    above = points[n_known // 2, columns]
    return below / 2 + above / 2
