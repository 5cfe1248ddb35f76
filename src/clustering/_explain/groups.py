"""A table grouped by cluster labels: what the profile, the metrics and the plots start from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from clustering._core.blocks import PerBlock, RowBlocks
from clustering._core.distances import tiles
from clustering._core.rows import Rows
from clustering._core.sampling import uniforms
from clustering._core.threads import thread_pool
from clustering._core.types import Bools, Floats, Ints
from clustering._core.views import View
from clustering._explain.labels import distinct
from clustering._explain.moments import known_box, level_counts, moments
from clustering._tables.frames import as_vector
from clustering._tables.read import Table
from clustering._tables.schema import Kind, Schema

# The tables with a row for each cluster are dense.
MAX_ENTRIES = 2**27
# In a sample, each cluster keeps at least this part of an even share of the rows.
SMALL_CLUSTER_SHARE = 0.1
# Not a seed that people use: a sample must be independent of data that they have generated.
SAMPLE_SEED = 0x5A3B_1E71


class Sample(NamedTuple):
    """Some rows, in the caller's units, and their clusters' codes."""

    points: Floats
    codes: Ints
    # False for the extra rows of small clusters. The others are a fair sample of the table.
    is_fair: Bools


@dataclass(frozen=True)
class Groups:
    """The moments of each cluster, in coordinates in which every column has a range near 1."""

    rows: RowBlocks
    schema: Schema
    names: list[Any]
    # The distinct labels, rising, and each row's position among them.
    clusters: Any
    codes: PerBlock
    sizes: Ints
    origin: Floats
    scale: Floats
    # For each cluster and column: the rows with a value, their mean (0 if there are none), and
    # their sum of squares about it.
    known: Floats
    means: Floats
    within: Floats
    # Whether a vectorizer made the table out of text.
    is_words: bool = False

    @classmethod
    def of(cls, table: Table, labels: Any, names: list[Any] | None = None) -> "Groups":
        """Group a table by one label for each row. `names` stands in for the table's own."""
        rows, schema = table.rows, table.schema
        names = names or table.names or [f"x{j}" for j in range(rows.n_columns)]
        own_labels = rows.split(as_vector(labels))
        with thread_pool():
            clusters = distinct(np.concatenate(rows.sweep(_distinct, own_labels)))
            k = len(clusters)
            _refuse_too_many(k, rows.n_columns + sum(_n_levels(schema).values()))
            codes, sizes = rows.advance(_codes, own_labels, clusters)
            origin, scale = _coordinates(rows)
            total = rows.sweep(moments, codes, k, origin, scale)
        known = sizes[:, None] - total.gaps
        means = total.sums / np.maximum(known, 1)
        within = np.maximum(total.squares - total.sums * means, 0)
        return cls(rows, schema, names, clusters, codes, sizes, origin, scale, known, means, within)

    @property
    def n(self) -> int:
        return int(self.sizes.sum())

    @property
    def is_all_set_aside(self) -> bool:
        return len(self.schema.positions(Kind.SET_ASIDE)) == self.schema.n_columns

    @cached_property
    def n_known(self) -> Floats:
        """The rows with a value in each column; at least 1, so that it can divide."""
        return np.maximum(self.known.sum(axis=0), 1)

    @cached_property
    def mean(self) -> Floats:
        """The mean of each column."""
        return (self.known * self.means).sum(axis=0) / self.n_known

    @cached_property
    def offsets(self) -> Floats:
        """The clusters' means about `mean`; 0 where a cluster has no value."""
        return np.where(self.known > 0, self.means - self.mean, 0)

    @cached_property
    def total(self) -> Floats:
        """The sum of squares of each column about its mean."""
        between = self.known * self.offsets**2
        return self.within.sum(axis=0) + between.sum(axis=0)

    def in_units(self, points: Floats) -> Floats:
        """Points from these coordinates in the units of X."""
        return points * self.scale + self.origin

    def scatter(self) -> Floats:
        """The total scatter matrix of a table without gaps."""
        view = View(origin=self.in_units(self.mean), scale=self.scale)
        with thread_pool():
            return self.rows.sweep(_scatter, view)

    def level_counts(self) -> dict[int, Ints]:
        """For each column with levels, the (clusters, 1 + levels) counts. Rare levels are first."""
        n_levels = _n_levels(self.schema)
        if not n_levels:
            return {}
        with thread_pool():
            counts = self.rows.sweep(level_counts, self.codes, len(self.clusters), n_levels)
        edges = np.cumsum([1 + count for count in n_levels.values()])
        return dict(zip(n_levels, np.hsplit(counts, edges[:-1]), strict=True))

    def sample(self, columns: Ints, size: int) -> Sample:
        """About `size` rows in some columns, or all rows if those are no more."""
        fair_chance = size / self.n
        least_rows = SMALL_CLUSTER_SHARE * size / len(self.sizes)
        chances = np.maximum(fair_chance, least_rows / self.sizes)
        with thread_pool():
            parts = self.rows.sweep(_sample, self.codes, columns, chances, fair_chance)
        return Sample(*map(np.concatenate, zip(*parts, strict=True)))


def _n_levels(schema: Schema) -> dict[int, int]:
    positions = schema.positions(Kind.CATEGORY, Kind.ORDERED).tolist()
    return {position: len(schema.column(position).levels) for position in positions}


def _refuse_too_many(k: int, width: int) -> None:
    if k * width > MAX_ENTRIES:
        raise ValueError(
            f"{k:,} clusters of {width:,} columns and levels are past the limit of "
            f"{MAX_ENTRIES:,} entries. Pass fewer columns."
        )


def _coordinates(rows: RowBlocks) -> tuple[Floats, Floats]:
    """An origin and a scale for each column, with which no square overflows or loses its digits."""
    box = rows.sweep(known_box)
    has_values = box.low <= box.high
    origin = np.where(has_values, box.anchor, 0)
    half_range = np.where(has_values, box.high / 2 - box.low / 2, 0)
    _, exponent = np.frexp(half_range)
    scale = np.ldexp(0.5, exponent)  # A power of two rounds nothing.
    return origin, scale


def _distinct(_: Rows, labels: Any) -> list[Any]:
    return [distinct(labels)]


def _codes(_: Rows, labels: Any, clusters: Any) -> tuple[Ints, Ints]:
    codes = clusters.searchsorted(labels)
    return codes, np.bincount(codes, minlength=len(clusters))


def _scatter(block: Rows, view: View) -> Floats:
    scatter = np.zeros((block.n_columns, block.n_columns))
    for tile in tiles(len(block), block.n_columns):
        points = view.of(block.read(tile))
        scatter += points.T @ points
    return scatter


def _sample(
    block: Rows, codes: Ints, columns: Ints, chances: Floats, fair_chance: float
) -> list[Sample]:
    draws = uniforms(block, SAMPLE_SEED)
    kept = np.flatnonzero(draws < chances[codes])
    if sparse.issparse(block.X):
        points = block.X[kept][:, columns].toarray()
    else:
        points = np.empty((len(kept), len(columns)))
        for tile in tiles(len(kept), block.n_columns):
            points[tile] = block.X[kept[tile]].take(columns, axis=1)
    return [Sample(points, codes[kept], draws[kept] < fair_chance)]
