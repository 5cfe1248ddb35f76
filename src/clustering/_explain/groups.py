"""A table grouped by cluster labels: what every job in this folder starts from."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from clustering._core.blocks import PerBlock, RowBlocks
from clustering._core.distances import tiles
from clustering._core.rows import Rows
from clustering._core.sampling import uniforms
from clustering._core.statistics import Box
from clustering._core.threads import thread_pool
from clustering._core.types import Floats, Ints
from clustering._core.views import View
from clustering._explain.labels import distinct, names_of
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
    """Some rows, in the caller's units: their clusters' codes, weights and chances to be drawn."""

    points: Floats
    codes: Ints
    weights: Floats
    chances: Floats
    # Where the rows are in the table.
    positions: Ints

    @property
    def stands_for(self) -> Floats:
        """The weight in the whole table that each row stands for. Weigh any estimate by it."""
        return self.weights / self.chances


@dataclass(frozen=True)
class Groups:
    """A table's rows, and the cluster of each.

    A row of weight 0 is in no sum, size or sample. It keeps its place in `rows`, under any code.
    The moments are in coordinates in which every column has a range near 1.
    """

    # The weights of the rows that have any are scaled to a mean of 1, so they add up to `n`.
    rows: RowBlocks
    schema: Schema
    names: list[Any]
    # The distinct labels, rising, what to call them, and each row's position among them.
    clusters: Any
    cluster_names: list[str]
    codes: PerBlock
    # Each cluster's number of rows, their Σ weight, and their Σ weight².
    sizes: Ints
    weights: Floats
    squared_weights: Floats
    # The least and the greatest values, in the units of X.
    box: Box
    origin: Floats
    scale: Floats
    # For each cluster and column: the weight of the rows with a value, their mean (0 if there are
    # none), and their sum of squares about it.
    known: Floats
    means: Floats
    within: Floats
    # Whether a vectorizer made the table out of text.
    is_words: bool = False

    @classmethod
    def of(
        cls, table: Table, labels: Any, model: Any = None, names: list[Any] | None = None
    ) -> "Groups":
        """Group a table by one label for each row.

        The model may have names for the clusters. `names` stands in for those of the columns.
        """
        rows, schema = table.rows, table.schema
        names = names or table.names or [f"x{j}" for j in range(schema.n_columns)]
        names = names + [column.name for column in schema.made]
        own_labels = rows.split(as_vector(labels))
        with thread_pool():
            found = rows.sweep(_first_look, own_labels, table.weight_unit)
            labels_of_blocks, counts, weights, boxes = zip(*found, strict=True)
            clusters = distinct(np.concatenate(labels_of_blocks))
            k = len(clusters)
            _refuse_too_many(k, rows.n_columns + sum(_n_levels(schema).values()))
            rows = rows.map(_reweighted, table.weight_unit * (sum(weights) / sum(counts)))
            codes, (sizes, weights, squared_weights) = rows.advance(_codes, own_labels, clusters)
            box = sum(boxes[1:], boxes[0])
            origin, scale = _coordinates(box)
            total = rows.sweep(moments, codes, k, origin, scale)
        means = total.sums / or_one(total.known)
        return cls(
            rows=rows,
            schema=schema,
            names=names,
            clusters=clusters,
            cluster_names=names_of(clusters, model),
            codes=codes,
            sizes=sizes.astype(np.intp),
            weights=weights,
            squared_weights=squared_weights,
            box=box,
            origin=origin,
            scale=scale,
            known=total.known,
            means=means,
            within=np.maximum(total.squares - total.sums * means, 0),
        )

    @property
    def n(self) -> int:
        return int(self.sizes.sum())

    @property
    def shares(self) -> Floats:
        """Each cluster's share of the weight."""
        return self.weights / self.weights.sum()

    @cached_property
    def missing(self) -> Floats:
        """Each cluster's share of gaps in each column."""
        # The two sums of weights add in other orders, so they may differ in their last digits.
        return (1 - self.known / self.weights[:, None]).round(12) + 0

    @cached_property
    def n_known(self) -> Floats:
        """The weight of the rows with a value in each column; 1 for none, so that it can divide."""
        return or_one(self.known.sum(axis=0))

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
        """The total scatter matrix of a table without gaps or weights."""
        view = View(origin=self.in_units(self.mean), scale=self.scale)
        with thread_pool():
            return self.rows.sweep(_scatter, view)

    def level_counts(self) -> dict[int, Floats]:
        """For each column with levels, the (clusters, 1 + levels) weights. Rare levels lead."""
        n_levels = _n_levels(self.schema)
        if not n_levels:
            return {}
        with thread_pool():
            counts = self.rows.sweep(level_counts, self.codes, len(self.clusters), n_levels)
        edges = np.cumsum([1 + count for count in n_levels.values()])
        return dict(zip(n_levels, np.hsplit(counts, edges[:-1]), strict=True))

    def sample(self, columns: Ints, size: int) -> Sample:
        """About `size` rows in some columns, or all rows if those are no more."""
        least_rows = SMALL_CLUSTER_SHARE * size / len(self.sizes)
        chances = np.maximum(size / self.n, least_rows / self.sizes)
        with thread_pool():
            parts = self.rows.sweep(_sample, self.codes, columns, chances)
        return Sample(*map(np.concatenate, zip(*parts, strict=True)))


def or_one(divisors: Floats) -> Floats:
    """1 in place of 0, for a quotient whose numerator is then 0 too."""
    return np.where(divisors > 0, divisors, 1)


def _n_levels(schema: Schema) -> dict[int, int]:
    positions = schema.positions(Kind.CATEGORY, Kind.ORDERED).tolist()
    return {position: len(schema.column(position).levels) for position in positions}


def _refuse_too_many(k: int, width: int) -> None:
    if k * width > MAX_ENTRIES:
        raise ValueError(
            f"{k:,} clusters of {width:,} columns and levels are past the limit of "
            f"{MAX_ENTRIES:,} entries. Pass fewer columns."
        )


def _coordinates(box: Box) -> tuple[Floats, Floats]:
    """An origin and a scale for each column, with which no square overflows or loses its digits."""
    has_values = box.low <= box.high
    origin = np.where(has_values, box.anchor, 0)
    half_range = np.where(has_values, box.high / 2 - box.low / 2, 0)
    _, exponent = np.frexp(half_range)
    scale = np.ldexp(0.5, exponent)  # A power of two rounds nothing.
    return origin, scale


def _first_look(block: Rows, labels: Any, weight_unit: float) -> list[tuple[Any, int, float, Box]]:
    """Of the rows that have weight: their distinct labels, number, weight and box."""
    weights = block.weights_of() / weight_unit
    labels = labels[weights > 0]
    return [(distinct(labels), len(labels), weights.sum(), known_box(block))]


def _reweighted(block: Rows, mean_weight: float) -> Rows:
    return block if block.weights is None else replace(block, weights=block.weights / mean_weight)


def _codes(block: Rows, labels: Any, clusters: Any) -> tuple[Ints, Floats]:
    """Each row's code; and for each cluster, its rows, their weights and the squares of those."""
    weights = block.weights_of()
    counts = weights > 0
    codes = np.zeros(len(block), np.intp)
    codes[counts] = clusters.searchsorted(labels[counts])
    terms = counts, weights, weights**2
    return codes, np.array([np.bincount(codes, each, len(clusters)) for each in terms])


def _scatter(block: Rows, view: View) -> Floats:
    scatter = np.zeros((block.n_columns, block.n_columns))
    for tile in tiles(len(block), block.n_columns):
        points = view.of(block.read(tile))
        scatter += points.T @ points
    return scatter


def _sample(block: Rows, codes: Ints, columns: Ints, of_clusters: Floats) -> list[Sample]:
    # A row that is heavier than the mean is likelier by as much, so that none that matters is lost.
    weights = block.weights_of()
    chances = np.minimum(of_clusters[codes] * np.maximum(weights, 1), 1)
    kept = np.flatnonzero((uniforms(block, SAMPLE_SEED) < chances) & (weights > 0))
    if sparse.issparse(block.X):
        points = block.X[kept][:, columns].toarray()
    else:
        points = np.empty((len(kept), len(columns)))
        for tile in tiles(len(kept), block.n_columns):
            points[tile] = block.X[kept[tile]].take(columns, axis=1)
    return [Sample(points, codes[kept], weights[kept], chances[kept], block.start + kept)]
