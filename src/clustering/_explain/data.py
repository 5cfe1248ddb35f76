"""From a model and the caller's X to the groups that explain its clusters.

The model is any clusterer or pipeline, or the rows' labels. X may have columns that it never saw.
"""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from clustering import _migrations
from clustering._base import Clusterer
from clustering._core.blocks import PerBlock, RowBlocks, uniforms
from clustering._core.distances import tiles
from clustering._core.model import PickledByPublicName, Projection, from_plain, to_plain
from clustering._core.rows import DenseRows, Rows, sums_by_label
from clustering._core.summaries import BoundingBox, exact_box
from clustering._core.threads import thread_pool
from clustering._core.types import Bools, Floats, Ints
from clustering._explain.labels import (
    VECTORIZERS,
    distinct,
    labels_for,
    names_after,
    names_of,
    refuse_model_as_table,
    steps_of,
    transformed,
    with_one_noise_label,
    words_of,
)
from clustering._formatting import LEAST_DIGITS, Printable, format_number, format_percent
from clustering._migrations import refuse_newer_format
from clustering._tables.checks import Table
from clustering._tables.frames import as_sparse, as_vector, column_names, take_columns
from clustering._tables.read import Reader
from clustering._tables.schema import DAY, OTHER_LEVEL, Column, Kind, Schema


@dataclass(frozen=True)
class LabeledTable:
    """The caller's rows with the model's label for each, and the ways to group them."""

    model: Any
    # All that the caller gave, and the part of it that the model saw.
    whole: Any
    X: Any
    labels: Any
    sample_weight: Any
    # Who is asking, for error messages.
    user: str
    # Whether a frame's IDs are set aside even where the model takes them for numbers.
    hides_ids: bool = False

    @classmethod
    def of(cls, model: Any, X: Any, user: str, sample_weight: Any = None) -> LabeledTable:
        """Ask the model for the labels."""
        refuse_model_as_table(X, user)
        seen = seen_columns(model, X)
        labels = with_one_noise_label(labels_for(seen, model))
        return cls(model, X, seen, labels, sample_weight, user)

    @property
    def support(self) -> Bools | None:
        """Which of the columns that it saw the model has selected; None if it cannot tell."""
        *before, clusterer = steps_of(self.model)
        support = getattr(clusterer, "support_", None)
        if support is None or not before:
            return support
        names, reaching = column_names(self.X), names_after(before)
        keeps_columns = reaching == (names or [f"x{j}" for j in range(len(support))])
        return support if keeps_columns else None

    @property
    def is_table(self) -> bool:
        """Whether X has rows and columns, and is not text or other objects for a pipeline."""
        X = self.X
        if isinstance(steps_of(self.model)[0], VECTORIZERS):
            return False
        if column_names(X) is not None:
            return True
        if isinstance(X, list | tuple) and len(X):
            return np.ndim(X[0]) == 1
        # Not by `shape`, in which a polars Series of arrays hides its second dimension.
        return bool((X.ndim if hasattr(X, "ndim") else np.ndim(X)) == 2)

    def own_columns(self, schema: Schema | None = None) -> GroupedTable:
        """The caller's columns that the model saw, read through this schema or the model's own."""
        if not self.is_table:
            raise ValueError(
                f"{self.user} needs X to be a table with 2 dimensions. Reshape one column with "
                "X.reshape(-1, 1) or X.to_frame(). For text, pass the pipeline that vectorizes it "
                "to profile."
            )
        schema = schema or schema_of(self.model)
        is_frame = column_names(self.X) is not None and as_sparse(self.X, True) is None
        if self.hides_ids and is_frame and not (schema and schema.is_mixed):
            table = _mixed_reader(self.user).read(self.X, self.sample_weight)
            return GroupedTable.of(table, self.labels, self.model)
        return self.grouped(self.X, schema)

    def unseen_columns(self) -> GroupedTable | None:
        """The caller's other columns; None if there are none."""
        if self.whole is self.X:
            return None
        # Only beside the others can a column be told for a counter, or a row for one of totals.
        table = _mixed_reader(self.user).read(self.whole, self.sample_weight)
        names, seen = table.names or [], set(column_names(self.X) or [])
        unseen = [
            position
            for position in range(table.schema.n_encoded)
            if seen.isdisjoint(names[j] for j in table.schema.sources(position))
        ]
        schema, own, _ = table.schema.narrowed(np.array(unseen))
        rows = table.rows.map(_only, unseen, width=len(unseen))
        table = replace(table, rows=rows, schema=schema, names=[names[j] for j in own])
        return GroupedTable.of(table, self.labels, self.model)

    def words(self) -> Iterator[GroupedTable]:
        """The words of each text that a pipeline reads."""
        for words, names in words_of(steps_of(self.model)[:-1], self.X):
            yield replace(self.grouped(words, names=names), is_words=True)

    def as_clustered(self) -> GroupedTable:
        """The columns that reach the clusterer."""
        *before, clusterer = steps_of(self.model)
        if not before:
            return self.own_columns()
        X = transformed(before, self.X)
        return self.grouped(X, schema_of(clusterer), column_names(X) or names_after(before))

    def descriptions(self) -> list[GroupedTable]:
        """What best describes the clusters: the caller's own columns, and then any words."""
        own = [self.own_columns()] if self.is_table else []
        return [*own, *self.words()] or [self.as_clustered()]

    def grouped(
        self, X: Any, schema: Schema | None = None, names: list[Any] | None = None
    ) -> GroupedTable:
        """Any table of the same rows, under the same labels and weights."""
        table = read_raw(X, schema, self.user, self.sample_weight)
        return GroupedTable.of(table, self.labels, self.model, names)

    @property  # TEMP
    def X_full(self) -> Any:
        return self.whole

    input_columns = own_columns  # TEMP
    transformed_columns = as_clustered  # TEMP
    descriptive_tables = descriptions  # TEMP
    group = grouped  # TEMP


def seen_columns(model: Any, X: Any) -> Any:
    """Of a frame that has more columns, those that the model was fitted on, in that order."""
    first = steps_of(model)[0]
    own = first._schema.names if isinstance(first, Clusterer) and first._schema else None
    seen = list(getattr(first, "feature_names_in_", own or ()))
    position_of = {name: position for position, name in enumerate(column_names(X) or [])}
    if not seen or not set(seen) < position_of.keys():
        return X  # If X lacks a column, the model says so itself.
    return take_columns(X, np.array([position_of[name] for name in seen]))


def schema_of(model: Any) -> Schema | None:
    """The schema through which one of our estimators reads X; None if other steps come first."""
    first, *later = steps_of(model)
    return first._schema if isinstance(first, Clusterer) and not later else None


def read_raw(X: Any, schema: Schema | None, user: str, sample_weight: Any = None) -> Table:
    """Read any table, through a fitted model's schema if there is one."""
    numbers = Reader(user, takes_sparse=True)
    if schema is not None or as_sparse(X, True) is not None:
        return numbers.read(X, sample_weight, schema, new_levels=True)
    mixed = _mixed_reader(user)
    if isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "iuf":
        return mixed.read(X, sample_weight, Schema(X.shape[1], is_mixed=True))
    table = mixed.read(X, sample_weight)
    if len(table.schema.positions(Kind.SET_ASIDE)) and not table.left_out:
        # Any clusterer takes a table of nothing but numbers whole, even what looks like a counter.
        with suppress(ValueError):
            return numbers.read(X, sample_weight)
    return table


def _mixed_reader(user: str) -> Reader:
    """A row with an infinite value is noise to HDBSCAN, and its other values are still told."""
    return Reader(user, takes_mixed=True, infinity_is_gap=True)


def _only(block: Rows, positions: list[int]) -> Rows:
    return DenseRows(block.X[:, positions], block.weights, block.start)


# --- A table grouped by cluster labels: what every job in this folder starts from.


# The tables with a row for each cluster are dense.
MAX_ENTRIES = 2**27
# In a sample, each cluster keeps at least this part of an even share of the rows.
SMALL_CLUSTER_SHARE = 0.1
# Not a seed that people use: a sample must be independent of data that they have generated.
SAMPLE_SEED = 0x5A3B_1E71


class RowSample(NamedTuple):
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

    @property  # TEMP
    def inclusion_probs(self) -> Floats:
        return self.chances

    @property  # TEMP
    def design_weights(self) -> Floats:
        return self.stands_for


@dataclass(frozen=True)
class GroupedTable:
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
    box: BoundingBox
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
    ) -> GroupedTable:
        """Group a table by one label for each row.

        The model may have names for the clusters. `names` stands in for those of the columns.
        """
        rows, schema = table.rows, table.schema
        names = names or table.names or [f"x{j}" for j in range(schema.n_columns)]
        names = names + [column.name for column in schema.made]
        own_labels = rows.split(as_vector(labels))
        with thread_pool():
            found = rows.map_reduce(_first_look, own_labels, table.weight_unit)
            labels_of_blocks, counts, weights, boxes = zip(*found, strict=True)
            clusters = distinct(np.concatenate(labels_of_blocks))
            k = len(clusters)
            _refuse_too_many(k, rows.n_columns + sum(_n_levels(schema).values()))
            rows = rows.map(_reweighted, table.weight_unit * (sum(weights) / sum(counts)))
            codes, (sizes, weights, squared_weights) = rows.map_reduce_with_state(
                _codes, own_labels, clusters
            )
            box = sum(boxes[1:], boxes[0])
            origin, scale = _coordinates(box)
            total = rows.map_reduce(moments, codes, k, origin, scale)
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
        view = Projection(origin=self.in_units(self.mean), scale=self.scale)
        with thread_pool():
            return self.rows.map_reduce(_scatter, view)

    def level_counts(self) -> dict[int, Floats]:
        """For each column with levels, the (clusters, 1 + levels) weights. Rare levels lead."""
        n_levels = _n_levels(self.schema)
        if not n_levels:
            return {}
        with thread_pool():
            counts = self.rows.map_reduce(level_counts, self.codes, len(self.clusters), n_levels)
        edges = np.cumsum([1 + count for count in n_levels.values()])
        return dict(zip(n_levels, np.hsplit(counts, edges[:-1]), strict=True))

    def sample(self, columns: Ints, size: int) -> RowSample:
        """About `size` rows in some columns, or all rows if those are no more."""
        least_rows = SMALL_CLUSTER_SHARE * size / len(self.sizes)
        chances = np.maximum(size / self.n, least_rows / self.sizes)
        with thread_pool():
            parts = self.rows.map_reduce(_sample, self.codes, columns, chances)
        return RowSample(*map(np.concatenate, zip(*parts, strict=True)))

    @property  # TEMP
    def n_rows(self) -> int:
        return self.n

    @property  # TEMP
    def observed(self) -> Floats:
        return self.known

    @property  # TEMP
    def within_ss(self) -> Floats:
        return self.within

    @property  # TEMP
    def total_ss(self) -> Floats:
        return self.total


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


def _coordinates(box: BoundingBox) -> tuple[Floats, Floats]:
    """An origin and a scale for each column, with which no square overflows or loses its digits."""
    has_values = box.low <= box.high
    origin = np.where(has_values, box.anchor, 0)
    half_range = np.where(has_values, box.high / 2 - box.low / 2, 0)
    _, exponent = np.frexp(half_range)
    scale = np.ldexp(0.5, exponent)  # A power of two rounds nothing.
    return origin, scale


def _first_look(
    block: Rows, labels: Any, weight_unit: float
) -> list[tuple[Any, int, float, BoundingBox]]:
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


def _scatter(block: Rows, view: Projection) -> Floats:
    scatter = np.zeros((block.n_columns, block.n_columns))
    for tile in tiles(len(block), block.n_columns):
        points = view.of(block.read(tile))
        scatter += points.T @ points
    return scatter


def _sample(block: Rows, codes: Ints, columns: Ints, of_clusters: Floats) -> list[RowSample]:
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
    return [RowSample(points, codes[kept], weights[kept], chances[kept], block.start + kept)]


# --- The tasks that sum a block of rows by cluster. Rows count by weight, and a gap adds nothing.


# The sums of a tile have a row for each cluster. With this many rows to a cluster, they cost less
# than the tile itself, so the time hardly depends on the number of clusters.
ROWS_PER_CLUSTER = 4


@dataclass(frozen=True)
class Moments:
    """For each cluster and column: Σ weight, Σ weight·value and Σ weight·value², without gaps."""

    known: Floats
    sums: Floats
    squares: Floats

    def __add__(self, other: Moments) -> Moments:
        return Moments(
            self.known + other.known, self.sums + other.sums, self.squares + other.squares
        )


def known_box(block: Rows) -> BoundingBox:
    """The least and the greatest value in each column; ∞ and −∞ where there is none."""
    if block.is_sparse:
        return exact_box(block)
    return BoundingBox.around_observed(
        block.X if block.weights is None else block.X[block.weights > 0]
    )


def moments(block: Rows, codes: Ints, k: int, origin: Floats, scale: Floats) -> Moments:
    """The moments of (row − origin) / scale."""
    if block.is_sparse:
        return _sparse_moments(block, codes, k, origin, scale)
    known, sums, squares = np.zeros((3, k, block.n_columns))
    in_cache = tiles(len(block), 4 * block.n_columns)[0].stop
    step = max(in_cache, ROWS_PER_CLUSTER * k)
    for start in range(0, len(block), step):
        tile = slice(start, start + step)
        weights = block.weights_of(tile)
        points = np.subtract(block.subset(tile), origin, order="C")
        points[weights == 0] = 0  # Such a row may lie far outside the range that `scale` is for.
        points /= scale
        is_gap = np.isnan(points)
        if is_gap.any():
            points[is_gap] = 0
            known += sums_by_label(1.0 - is_gap, codes[tile], k, weights)
        else:
            known += np.bincount(codes[tile], weights, k)[:, None]
        sums += sums_by_label(points, codes[tile], k, weights)
        squares += sums_by_label(np.square(points, out=points), codes[tile], k, weights)
    return Moments(known, sums, squares)


def level_counts(block: Rows, codes: Ints, k: int, n_levels: dict[int, int]) -> Floats:
    """Each cluster's weight at each level of some columns, which lie side by side in the result.

    `n_levels` has the number of levels at each position. A column's first count is of OTHER_LEVEL.
    """
    counts, weights = [], block.weights_of()
    for position, n_named in n_levels.items():
        values = block.X[:, position]
        is_known = ~np.isnan(values)
        places = values[is_known].astype(np.intp) - OTHER_LEVEL
        width = n_named + 1
        cells = codes[is_known] * width + places
        counts.append(np.bincount(cells, weights[is_known], k * width).reshape(k, width))
    return np.hstack(counts)


def _sparse_moments(block: Rows, codes: Ints, k: int, origin: Floats, scale: Floats) -> Moments:
    points = block.X.copy()
    # A column that leaves out a zero has its origin there, so only stored values change.
    points.data = (points.data - origin[points.indices]) / scale[points.indices]
    sums = sums_by_label(points, codes, k, block.weights).added_to()
    squares = sums_by_label(points.power(2), codes, k, block.weights).added_to()
    known = np.bincount(codes, block.weights_of(), k)
    return Moments(np.broadcast_to(known[:, None], sums.shape), sums, squares)


# --- A column's floats as text, in the column's own form: a date as a date, a flag as a share.


# Units of time, falling, and their seconds: for a duration, and by NumPy's codes for a date.
DURATION_UNITS = {"days": DAY, "h": 3_600, "min": 60, "s": 1}
DATE_UNITS = {"D": DAY, "m": 60, "s": 1, "ms": 1e-3}
# A time is given in the largest unit of which it, or its column's spread, has this many.
LEAST_UNITS = 2


def in_form(value: float, column: Column, spread: float, digits: int = LEAST_DIGITS) -> str:
    """A mean or a value, in the form of a column that has this standard deviation."""
    if np.isnan(value):
        return ""
    match column.kind:
        case Kind.BOOLEAN:
            return format_percent(value)
        case Kind.DATE:
            local = value + ahead_of_utc(value, column)
            return _date(local, _date_unit(local, spread))
        case Kind.TIME:
            unit = _date_unit(value, spread)
            return _date(value, "m" if unit == "D" else unit).partition(" ")[2]
        case Kind.DURATION:
            unit = unit_of_time(abs(value), DURATION_UNITS)
            return f"{format_number(value / DURATION_UNITS[unit], digits)} {unit}"
    return format_number(value, digits)


def unit_of_time(seconds: float, units: Mapping[str, float]) -> str:
    """The largest of the units that is fine enough for a span of time."""
    for name, length in units.items():
        if seconds >= LEAST_UNITS * length:
            return name
    return name


def ahead_of_utc(seconds: float, column: Column) -> float:
    """By how many seconds the clocks of the column's zone were ahead at that moment."""
    moment = column.value(seconds)
    offset = moment.utcoffset() if isinstance(moment, dt.datetime) else None
    return offset.total_seconds() if offset else 0


def _date_unit(seconds: float, spread: float) -> str:
    """Fine enough for the column's spread; if it has none, for the value itself."""
    if spread > 0:
        return unit_of_time(spread, DATE_UNITS)
    return "D" if seconds % DAY == 0 else "s"


def _date(seconds: float, unit: str) -> str:
    moment = np.datetime64(round(seconds * 1000), "ms")
    return str(moment.astype(f"datetime64[{unit}]")).replace("T", " ")


# --- The base of what the public jobs return.


@dataclass(frozen=True, eq=False, repr=False)
class Result(PickledByPublicName, Printable):
    """Frozen fields that print as tables, and pickle as plain values under a format number.

    A subclass is a dataclass with these same options, and `clustering` exports it. Its fields are
    arrays, builtins and Records. No dict among them has the user's text for keys, as one of those
    could be taken for a Record's tag.
    """

    def __getstate__(self) -> dict[str, Any]:
        plain = {field.name: to_plain(getattr(self, field.name)) for field in fields(self)}
        return dict(plain, _pickle_format=_migrations.PICKLE_FORMAT)

    def __setstate__(self, state: dict[str, Any]) -> None:
        plain = state.copy()
        found = plain.pop("_pickle_format", None)
        if found is None:
            plain = self._from_unnumbered(plain)
        else:
            refuse_newer_format(found, type(self).__name__)
        if found is None or found <= 3:
            plain = _migrations.format_3_to_4(plain, type(self).__name__)
        vars(self).update(from_plain(plain))

    @staticmethod
    def _from_unnumbered(state: dict[str, Any]) -> dict[str, Any]:
        """Format 3's plain fields, from those of a pickle that has no format number."""
        return state


PublicResult = Result  # TEMP
select_fitted_columns = seen_columns  # TEMP
read_table = read_raw  # TEMP
one_if_zero = or_one  # TEMP
