"""A table grouped by cluster labels: what the profile, the metrics and the plots start from."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from clustering._core.blocks import PerBlock, RowBlocks
from clustering._core.dense_rows import DenseRows
from clustering._core.distances import tiles
from clustering._core.rows import Rows
from clustering._core.sampling import uniforms
from clustering._core.sparse_rows import SparseRows
from clustering._core.statistics import exact_box, tally
from clustering._core.threads import thread_pool
from clustering._core.types import Floats, Ints
from clustering._core.views import View
from clustering._estimators.validation import read_table

# The means of all clusters are dense.
MAX_MEAN_ENTRIES = 2**27


@dataclass(frozen=True)
class Groups:
    """The moments of each cluster, in coordinates in which every column has a range near 1."""

    rows: RowBlocks
    names: list[Any]
    # The distinct labels, rising, and each row's position among them.
    clusters: Any
    codes: PerBlock
    origin: Floats
    scale: Floats
    sizes: Floats
    means: Floats
    # Each cluster's sum of squares about its mean, in each column.
    within: Floats

    @classmethod
    def of(cls, X: Any, labels: Any, user: str) -> "Groups":
        """Group X by an array of labels, or by those that a fitted clusterer gives it."""
        table = read_table(X, user=user, allow_sparse=True)
        rows, d = table.rows, table.rows.n_columns
        with thread_pool():
            magnitude = table.checked().magnitude
        split = rows.split(_labels_for(X, labels))
        with thread_pool():
            clusters = np.unique(np.concatenate(rows.sweep(_distinct, split)))
            if len(clusters) * d > MAX_MEAN_ENTRIES:
                raise ValueError(
                    f"{len(clusters):,} clusters of {d:,} columns are past the limit of "
                    f"{MAX_MEAN_ENTRIES:,} entries. Pass fewer columns."
                )
            origin: Floats = np.zeros(d)
            reach: Floats = np.full(d, magnitude / 2)
            if not rows.is_sparse:
                box = rows.sweep(exact_box)
                origin, reach = box.anchor, box.high / 2 - box.low / 2
            scale = np.ldexp(0.5, np.frexp(reach)[1])  # A power of two rounds nothing.
            codes, moments = rows.advance(_moments, split, clusters, origin, scale)
        sizes, sums, squares = moments[:, 0], moments[:, 1 : d + 1], moments[:, d + 1 :]
        means = sums / sizes[:, None]
        within = np.maximum(squares - sums * means, 0)
        names = table.names or [f"x{j}" for j in range(d)]
        return cls(rows, names, clusters, codes, origin, scale, sizes, means, within)

    @property
    def n(self) -> int:
        return int(self.sizes.sum())

    @property
    def mean(self) -> Floats:
        """The mean of all rows."""
        return self.sizes @ self.means / self.n

    @property
    def offsets(self) -> Floats:
        """The clusters' means about the mean of all rows."""
        return self.means - self.mean

    @property
    def total(self) -> Floats:
        """The sum of squares of each column about its mean."""
        return self.within.sum(axis=0) + self.sizes @ self.offsets**2

    @property
    def effects(self) -> Floats:
        """`offsets` in standard deviations; 0 in a constant column."""
        spread = np.sqrt(self.total / self.n)
        return self.offsets / np.where(spread > 0, spread, 1)

    @property
    def between_share(self) -> Floats:
        """The share of each column's variance that lies between the clusters."""
        return self.sizes @ self.effects**2 / self.n

    def in_units(self, points: Floats) -> Floats:
        """Points from these coordinates in the units of X."""
        return points * self.scale + self.origin

    def scatter(self, columns: Ints) -> Floats:
        """The total scatter matrix of some columns."""
        view = View(columns, self.in_units(self.mean)[columns], self.scale[columns])
        with thread_pool():
            return self.rows.sweep(_scatter, view)

    def sample(self, columns: Ints, size: int) -> tuple[Floats, Ints]:
        """About `size` rows in some columns, and their codes. A small cluster keeps a few rows."""
        chances = np.maximum(size / self.n, size / 10 / len(self.sizes) / self.sizes)
        view = View(columns, self.origin[columns], self.scale[columns])
        points, codes = zip(*self.rows.sweep(_sample, self.codes, chances, view), strict=True)
        return np.concatenate(points), np.concatenate(codes)


def _labels_for(X: Any, source: Any) -> Any:
    if hasattr(source, "predict"):
        return source.predict(X)
    if hasattr(source, "fit"):
        model = source[-1] if isinstance(source, Pipeline) else source
        check_is_fitted(model, "labels_")
        return model.labels_
    if (source.ndim if hasattr(source, "ndim") else np.ndim(source)) != 1:
        raise ValueError("Expected a fitted clusterer, or one label for each row of X.")
    return source


def _distinct(block: Rows, labels: Any) -> list[Any]:
    try:
        distinct = np.unique(labels)
        if (distinct == distinct).all():
            return [distinct]
    except TypeError:
        pass
    raise ValueError("The labels have missing values or mixed types. Give each row a label.")


def _moments(
    block: Rows, labels: Any, clusters: Any, origin: Floats, scale: Floats
) -> tuple[Ints, Floats]:
    """Each row's code; and for each cluster, its size, its sums and its sums of squares."""
    codes, k, zero = clusters.searchsorted(labels), len(clusters), np.zeros(1)
    moments = np.zeros((k, 1 + 2 * block.n_columns))
    moments[:, 0] = np.bincount(codes, minlength=k)
    sums, squares = np.hsplit(moments[:, 1:], 2)
    is_sparse = isinstance(block, SparseRows)
    for tile in [slice(None)] if is_sparse else tiles(len(block), 4 * block.n_columns):
        points = block.X / scale[0] if is_sparse else (block.subset(tile) - origin) / scale
        kind = SparseRows if is_sparse else DenseRows
        sums += tally(kind(points), codes[tile], k, zero).dense().sums
        squares += tally(kind(points * points), codes[tile], k, zero).dense().sums
    return codes, moments


def _scatter(block: Rows, view: View) -> Floats:
    parts = (view.of(block.read(tile)) for tile in tiles(len(block), block.n_columns))
    return np.asarray(sum(part.T @ part for part in parts))


def _sample(block: Rows, codes: Ints, chances: Floats, view: View) -> list[tuple[Floats, Ints]]:
    kept = np.flatnonzero(uniforms(block, 0) < chances[codes])
    parts = (kept[tile] for tile in tiles(len(kept), block.n_columns))
    return [(view.of(block.read(part)), codes[part]) for part in parts]
