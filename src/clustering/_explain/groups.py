"""A table grouped by cluster labels: what the profile, the metrics and the plots start from."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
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
from clustering._core.types import ALL, Floats, Ints
from clustering._core.views import View
from clustering._tables.frames import as_vector, is_lazy
from clustering._tables.read import Reader

# The means of all clusters are dense.
MAX_MEAN_ENTRIES = 2**27
MISSING_LABELS = "The labels have missing values or mixed types. Give each row a label."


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
        if hasattr(X, "fit") and not hasattr(X, "shape"):
            raise TypeError(f"{user} got a model in place of X. Swap the arguments.")
        table = Reader(user, takes_sparse=True).read(X)
        rows, d = table.rows, table.rows.n_columns
        split = rows.split(as_vector(labels_for(X, labels)))
        with thread_pool():
            clusters = np.unique(np.concatenate(rows.sweep(lambda _, own: [distinct(own)], split)))
            if len(clusters) * d > MAX_MEAN_ENTRIES:
                raise ValueError(
                    f"{len(clusters):,} clusters of {d:,} columns are past the limit of "
                    f"{MAX_MEAN_ENTRIES:,} entries. Pass fewer columns."
                )
            box = rows.sweep(exact_box)
            origin = box.anchor
            # A power of two rounds nothing.
            scale = np.ldexp(0.5, np.frexp(box.high / 2 - box.low / 2)[1])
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

    def most_telling(self, count: int) -> Ints:
        """Up to `count` columns, by falling `between_share`."""
        return np.argsort(-self.between_share, kind="stable")[:count]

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


def labels_for(X: Any, source: Any) -> Any:
    """The labels that a fitted clusterer gives X; or `source` itself, if it is labels."""
    if hasattr(source, "predict"):
        return source.predict(X)
    if hasattr(source, "fit"):
        model = source[-1] if isinstance(source, Pipeline) else source
        check_is_fitted(model, "labels_")
        return model.labels_
    return source if is_lazy(source) and source.ndim == 1 else as_labels(source)


def as_labels(values: Any) -> Any:
    """The values as a 1-D array."""
    labels = np.asarray(values)
    if labels.ndim != 1:
        raise ValueError("Expected a fitted clusterer, or one label for each row of X.")
    if np.ma.is_masked(values):
        raise ValueError(MISSING_LABELS)
    if labels.dtype.kind == "U":  # NumPy makes text of a NaN in a list of text.
        distinct(np.asarray(values, object))
    return labels


def distinct(labels: Any) -> Any:
    """The distinct labels, rising."""
    try:
        found = np.unique(labels)
        if (found == found).all():
            return found
    except TypeError:
        pass
    raise ValueError(MISSING_LABELS)


def _moments(
    block: Rows, labels: Any, clusters: Any, origin: Floats, scale: Floats
) -> tuple[Ints, Floats]:
    """Each row's code; and for each cluster, its size, its sums and its sums of squares."""
    codes, k, zero = clusters.searchsorted(labels), len(clusters), np.zeros(1)
    moments = np.zeros((k, 1 + 2 * block.n_columns))
    moments[:, 0] = np.bincount(codes, minlength=k)
    sums, squares = np.hsplit(moments[:, 1:], 2)
    for tile, points in _scaled(block, origin, scale):
        sums += tally(points, codes[tile], k, zero).dense().sums
        squares += tally(replace(points, X=points.X * points.X), codes[tile], k, zero).dense().sums
    return codes, moments


def _scaled(block: Rows, origin: Floats, scale: Floats) -> Iterator[tuple[slice, Rows]]:
    if isinstance(block, SparseRows):
        X = block.X.copy()  # A column that leaves out a zero has its origin there.
        X.data = (X.data - origin[X.indices]) / scale[X.indices]
        yield ALL, SparseRows(X)
    else:
        for tile in tiles(len(block), 4 * block.n_columns):
            yield tile, DenseRows((block.subset(tile) - origin) / scale)


def _scatter(block: Rows, view: View) -> Floats:
    parts = (view.of(block.read(tile)) for tile in tiles(len(block), block.n_columns))
    return np.asarray(sum(part.T @ part for part in parts))


def _sample(block: Rows, codes: Ints, chances: Floats, view: View) -> list[tuple[Floats, Ints]]:
    kept = np.flatnonzero(uniforms(block, 0) < chances[codes])
    parts = (kept[tile] for tile in tiles(len(kept), block.n_columns))
    return [(view.of(block.read(part)), codes[part]) for part in parts]
