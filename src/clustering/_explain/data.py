"""From a model and the caller's X to a table grouped by cluster, where every explanation starts.

1. `LabeledTable` asks the model for the rows' labels, and knows which tables can describe them:
   the *input* columns, which the model saw; the *outcome* columns, which it did not; the words of
   any text; or the transformed columns that reach a pipeline's last step.
2. `GroupedTable` reads one of those tables, and holds each cluster's size and moments. It can also
   count levels and draw a sample. Each of these is a pass over blocks of rows, so they work alike
   in memory and on Dask.
3. `PublicResult` is the base of what the explanations return.

Shapes are in terms of k clusters and d encoded columns. A missing value is NaN.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields, replace
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from clustering._core.blocks import RowBlocks, uniforms
from clustering._core.distances import TILE_ENTRIES, tiles
from clustering._core.model import PickledByPublicName, Projection, projected
from clustering._core.rows import DenseRows, Rows, sums_by_label
from clustering._core.summaries import BoundingBox, exact_box, in_units, observed_sums
from clustering._core.threads import thread_pool
from clustering._core.types import ALL, Bools, Floats, Frozen, Ints
from clustering._explain.labels import (
    VECTORIZERS,
    apply_steps,
    cluster_names_of,
    document_term_matrices,
    feature_names_out,
    labels_for,
    merge_noise_labels,
    pipeline_steps,
    reads_text,
    refuse_model_as_table,
    unique_labels,
)
from clustering._formatting import Printable, check_limit
from clustering._migrations import from_pickle_state, to_pickle_state
from clustering._tables.checks import Table, plain_names
from clustering._tables.columns import SetAsideColumn
from clustering._tables.disclosure import is_disclosable_word, is_pseudonym, suppressed
from clustering._tables.frames import (
    as_sparse,
    as_vector,
    column_names,
    columns_by_name,
    positions_by_name,
    with_empty_columns,
)
from clustering._tables.read import Reader
from clustering._tables.schema import Schema


class LabeledTable(Frozen):
    """The caller's rows, the model's label for each, and the tables that can describe them."""

    # Any clusterer or pipeline, or the labels themselves.
    model: Any
    # All the columns that the caller gave, and those of them that the model saw.
    X_full: Any
    X: Any
    labels: Any
    sample_weight: Any
    # The name of the public function, for error messages.
    caller: str
    # Whether a frame's IDs are set aside even where the model takes them for numbers.
    hides_ids: bool = False
    # Whether levels that may not be disclosed are pooled. If not, the caller must not quote them.
    suppresses: bool = False
    # What to call some columns in place of their names.
    column_labels: Mapping[Any, str] | None = None

    @classmethod
    def of(cls, model: Any, X: Any, caller: str, sample_weight: Any = None) -> LabeledTable:
        """Ask the model for the labels of X."""
        refuse_model_as_table(X, caller)
        X = with_empty_columns(X, absent_unselected_columns(model, X))
        inputs = select_fitted_columns(model, X)
        labels = merge_noise_labels(labels_for(inputs, model))
        return cls(model, X, inputs, labels, sample_weight, caller, suppresses=True)

    @property
    def support(self) -> Bools | None:
        """Which input columns the model has selected.

        None if it does no feature selection, or if a pipeline changes the columns before that.
        """
        *transformers, clusterer = pipeline_steps(self.model)
        support = getattr(clusterer, "support_", None)
        if support is None or not transformers:
            return support
        names = column_names(self.X) or [f"x{j}" for j in range(len(support))]
        return support if feature_names_out(transformers) == names else None

    @property
    def is_table(self) -> bool:
        """Whether X has rows and columns, and is not text or other objects for a pipeline."""
        X = self.X
        if isinstance(pipeline_steps(self.model)[0], VECTORIZERS):
            return False
        if isinstance(X, list | tuple) and len(X):
            return np.ndim(X[0]) == 1
        # Not by `shape`, in which a polars Series of arrays hides its second dimension.
        return column_names(X) is not None or (X.ndim if hasattr(X, "ndim") else np.ndim(X)) == 2

    @cached_property
    def descriptive_tables(self) -> list[GroupedTable]:
        """The tables that best describe the clusters: the input columns, then each text's words.

        Only if there are neither are they described by the transformed columns.
        """
        tables = [self.input_columns()] if self.is_table else []
        for matrix, words in document_term_matrices(pipeline_steps(self.model)[:-1], self.X):
            if words and (kept := np.flatnonzero(is_disclosable_word(matrix, words))).size:
                tables.append(self.group(matrix[:, kept], names=[words[j] for j in kept]))
            else:
                tables.append(self.group(matrix))
            tables[-1].is_words = True
        return tables or [self.transformed_columns()]

    def input_columns(self, schema: Schema | None = None) -> GroupedTable:
        """The caller's columns that the model saw, read through this schema or the model's own."""
        if not self.is_table:
            raise ValueError(
                f"{self.caller} needs X to be a table with 2 dimensions. Reshape one column with "
                "X.reshape(-1, 1) or X.to_frame(). For text, pass the pipeline that vectorizes it "
                "to profile."
            )
        schema = schema or schema_of(self.model)
        is_frame = column_names(self.X) is not None and as_sparse(self.X, True) is None
        if self.hides_ids and is_frame and not (schema and schema.is_mixed):
            return self._grouped(_mixed_reader(self.caller).read(self.X, self.sample_weight))
        return self.group(self.X, schema)

    def transformed_columns(self) -> GroupedTable:
        """The columns that reach the clusterer, at the end of any pipeline."""
        *transformers, clusterer = pipeline_steps(self.model)
        if not transformers:
            return self.input_columns()
        X = apply_steps(transformers, self.X)
        names = column_names(X) or feature_names_out(transformers)
        if names and reads_text(self.model):
            is_kept = is_disclosable_word(X, names)
            names = [name if is_kept[j] else f"x{j}" for j, name in enumerate(names)]
        return self.group(X, schema_of(clusterer), names)

    def outcome_columns(self) -> GroupedTable:
        """The caller's columns that the model never saw. There must be some."""
        # The whole table is read, because it takes the other columns to recognize a column as a
        # row counter, or a row as one of totals.
        table = _mixed_reader(self.caller).read(self.X_full, self.sample_weight)
        names, inputs = table.names or [], set(column_names(self.X) or [])
        is_input = table.schema.to_encoded_columns(np.array([name in inputs for name in names]))
        outcomes = np.flatnonzero(~is_input)
        schema, sources, _ = table.schema.subset(outcomes)
        rows = table.rows.map(projected, Projection(outcomes), width=len(outcomes))
        return self._grouped(replace(table, rows=rows, schema=schema), [names[j] for j in sources])

    def group(self, X: Any, schema: Schema | None = None, names: Any = None) -> GroupedTable:
        """Read any table of the same rows, and group it under the same labels and weights."""
        return self._grouped(read_table(X, schema, self.caller, self.sample_weight), names)

    def _grouped(self, table: Table, names: list[Any] | None = None) -> GroupedTable:
        table = replace(table, names=names or table.names)
        groups = GroupedTable(table, self.labels, self.model, self.suppresses)
        # What may be disclosed goes by a column's own name, so its label comes only now.
        if self.column_labels:
            groups.rename_columns(self.column_labels)
        return groups


def select_fitted_columns(model: Any, X: Any) -> Any:
    """The columns that the model was fitted on, in that order; X itself if it has just those."""
    first = pipeline_steps(model)[0]
    schema = schema_of(first)
    names: Any = getattr(first, "feature_names_in_", schema.names if schema else None)
    fitted = plain_names(names)
    if schema_of(model) is None and not set(fitted or ()) <= set(column_names(X) or ()):
        return X  # The model says itself whether it can do without a column.
    return columns_by_name(X, fitted)


def absent_unselected_columns(model: Any, X: Any) -> list[Any]:
    """The names that a frame lacks and an IHSK can do without. They are to count as empty."""
    schema = schema_of(model)
    if not (schema and schema.names and schema.is_mixed):
        return []
    positions = positions_by_name(X, schema.names)
    is_absent = False if positions is None else positions < 0
    return list(compress(schema.names, is_absent & ~model.support_))


def schema_of(model: Any) -> Schema | None:
    """The schema through which one of our estimators reads X; None if other steps come first."""
    first, *later = pipeline_steps(model)
    return None if later else getattr(first, "_schema", None)


def read_table(X: Any, schema: Schema | None, caller: str, sample_weight: Any = None) -> Table:
    """Read any table, through a fitted model's schema if there is one, or else by inferring one."""
    numbers = Reader(caller, takes_sparse=True)
    if schema is not None or as_sparse(X, True) is not None:
        return numbers.read(X, sample_weight, schema, new_levels=True)
    if isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "iuf":
        return _mixed_reader(caller).read(X, sample_weight, Schema(X.shape[1], is_mixed=True))
    table = _mixed_reader(caller).read(X, sample_weight)
    if len(table.schema.positions(SetAsideColumn)) and not table.summary_rows:
        # If the table is all numbers, the clusterer used every column, even one that looks like a
        # row counter. So none is set aside.
        with suppress(ValueError):
            return numbers.read(X, sample_weight)
    return table


def _mixed_reader(caller: str) -> Reader:
    """A reader for columns of any kind.

    Infinity is read as missing: HDBSCAN labels such a row as noise, and its other values are still
    worth describing.
    """
    return Reader(caller, takes_mixed=True, infinity_is_missing=True)


# --- A table grouped by cluster ---


# A limit on memory: the statistics are dense arrays of clusters × (columns and levels).
MAX_ENTRIES = 2**27
# Each cluster gets at least this fraction of an equal share of a sample, so that small clusters
# are represented. A heuristic.
SMALL_CLUSTER_SHARE = 0.1
# Not a seed that people use: a sample must be independent of data that they have generated.
SAMPLE_SEED = 0x5A3B_1E71


class RowSample(NamedTuple):
    """A sample of rows, drawn with unequal probabilities."""

    # (n, d): the encoded values, dense and unscaled.
    X: Floats
    # Each row's position in `GroupedTable.clusters`.
    codes: Ints
    # Horvitz–Thompson weights, w / π for a row that was drawn with probability π: the weight in the
    # table that each row stands for. Any estimate from the sample must be weighted by them.
    weights: Floats
    # The rows' weights in the table, w.
    own_weights: Floats

    def take(self, rows: Ints | Bools | slice) -> RowSample:
        return RowSample._make(field[rows] for field in self)


class GroupedTable:
    """A table's rows, the cluster of each, and the sums of a one-way analysis of variance.

    It is made in three passes, which find the clusters, code the rows, and sum the moments. The
    model may have names for the clusters. With `suppresses`, the result knows no level that may not
    be disclosed. A row of weight 0 is in no sum, size or sample, but keeps its place in `rows`.

    Attributes
    ----------
    rows, schema, names
        The encoded table. Its positive weights are scaled to a mean of 1, and add up to `n_rows`.
    k, clusters, cluster_names, codes
        The k distinct labels in increasing order, their names, and each row's position among them.
    sizes, weights, squared_weights, shares : (k,)
        Each cluster's number of rows, their Σ w, their Σ w², and its share of the weight.
    box : (d,)
        The least and greatest values, in the units of X.
    origin, scale : (d,)
        The *scaled* coordinates are (x − origin) / scale. In them every column has a range near 1,
        so that no square overflows or loses its digits. All moments are in these coordinates.
    observed, means, within_ss : (k, d)
        The weight of the rows in which the column is observed, their mean (0 if there are none),
        and their sum of squares about it.
    grand_mean, total_ss : (d,)
        The mean of all observed values, and their sum of squares: that within the clusters plus
        that between them.
    """

    # Whether the table is a document-term matrix.
    is_words = False

    def __init__(self, table: Table, labels: Any, model: Any = None, suppresses: bool = False):
        rows, schema = in_units(table.rows, 1, table.weight_unit), table.schema
        labels = rows.split(as_vector(labels))
        with thread_pool():
            surveys = rows.map_reduce(_survey_block, labels)
            block_clusters, block_sizes, block_weights, boxes = zip(*surveys, strict=True)
            self.clusters = unique_labels(np.concatenate(block_clusters))
            self.n_rows: int = sum(block_sizes)
            self.box: BoundingBox = sum(boxes[1:], boxes[0])
            k, width = len(self.clusters), rows.n_columns + int(schema.n_levels.sum())
            cure = "Pass fewer columns, or fewer clusters."
            check_limit("Clusters × (columns + levels)", k * width, MAX_ENTRIES, cure)

            rows = in_units(rows, 1, sum(block_weights) / self.n_rows)
            self.codes, totals = rows.map_reduce_with_state(_code_rows, labels, self.clusters)
            if suppresses:
                schema, rows = _suppress_levels(schema.pseudonymized(rows, self.codes, k), rows)

            self.origin, self.scale = _origin_and_scale(self.box)
            moments = rows.map_reduce(_raw_moments, self.codes, k, self.origin, self.scale)

        self.rows, self.schema, self.k = rows, schema, k
        names = table.names or [f"x{j}" for j in range(schema.n_columns)]
        self.names = names + [column.name for column in schema.derived]
        self.cluster_names = cluster_names_of(self.clusters, model)
        self.sizes, self.weights, self.squared_weights = totals[0].astype(np.intp), *totals[1:]
        self.shares = self.weights / self.weights.sum()

        # The raw moments become central ones in place, as a (k, d) array may take a gigabyte.
        self.observed, sums, squares = moments
        self.grand_mean = sums.sum(axis=0) / one_if_zero(self.observed.sum(axis=0))
        self.means = np.divide(sums, one_if_zero(self.observed), out=sums)
        self.within_ss = np.maximum(squares - self.observed * self.means**2, 0, out=squares)
        self.total_ss = (self.observed * self.centered_means**2 + self.within_ss).sum(axis=0)

    def rename_columns(self, new_names: Mapping[Any, str]) -> None:
        """Give other names to some columns. A tag follows its column."""
        schema, names, tags = self.schema, [new_names.get(name, name) for name in self.names], {}
        for j, column in enumerate(schema.derived, schema.n_columns):
            if column.tag is not None:
                names[j] = f"{names[column.sources[0]]}: {column.tag}"
                tags[j] = replace(column, name=names[j])
        self.names = names
        self.schema = replace(schema.with_columns(tags), names=tuple(names[: schema.n_columns]))

    @cached_property
    def missing(self) -> Floats:
        """(k, d): the share of each cluster's weight in which each column is missing."""
        # The two sums of weights add in different orders, so they may differ in their last digits.
        # Adding 0 turns −0.0 into 0.0.
        return (1 - self.observed / self.weights[:, None]).round(12) + 0

    @property
    def centered_means(self) -> Floats:
        """(k, d): the clusters' means minus the grand mean; 0 where nothing is observed."""
        return np.where(self.observed > 0, self.means - self.grand_mean, 0)

    def unscale(self, points: Floats) -> Floats:
        """Points from the scaled coordinates back in the units of X."""
        return points * self.scale + self.origin

    def level_counts(self) -> dict[int, Floats]:
        """The (k, 1 + levels) contingency table of each column that has levels, by its position.

        The entries are weights. The first column of a table pools the rare levels, OTHER_LEVEL.
        """
        with thread_pool():
            return self.schema.level_counts(self.rows, self.codes, self.k, is_weighted=True)

    def sample(self, columns: Ints, size: int) -> RowSample:
        """A Poisson sample of about `size` rows in some columns; all rows if there are no more.

        Each row is drawn independently, at a rate that is higher in small clusters and for heavy
        rows. The same table always gives the same sample.
        """
        min_rows = SMALL_CLUSTER_SHARE * size / self.k
        rates = np.maximum(size / self.n_rows, min_rows / self.sizes)
        with thread_pool():
            parts = self.rows.map_reduce(_sample_block, self.codes, columns, rates)
        return RowSample(*map(np.concatenate, zip(*parts, strict=True)))


def one_if_zero(divisors: Floats | Ints) -> Floats:
    """The divisors with 1 in place of 0 or NaN, so that 0 / 0 comes out as 0."""
    return np.where(divisors > 0, divisors, 1)


def _suppress_levels(schema: Schema, rows: RowBlocks) -> tuple[Schema, RowBlocks]:
    """A pseudonymized schema and its rows, without the levels that have pseudonyms."""
    columns, new_codes = {}, {}
    for j, column in schema.readings.items():
        if column.levels and any(map(is_pseudonym, column.levels + column.na_values)):
            columns[j], new_codes[j] = suppressed(column)
    return schema.with_columns(columns), rows.map(_recode, new_codes) if columns else rows


def _origin_and_scale(box: BoundingBox) -> tuple[Floats, Floats]:
    """The point of each column's range that is nearest to 0, and a power of two near its size."""
    is_observed = box.low <= box.high
    origin = np.where(is_observed, box.anchor, 0)
    _, exponent = np.frexp(np.where(is_observed, box.high / 2 - box.low / 2, 0))
    return origin, np.ldexp(0.5, exponent)  # Dividing by a power of two is exact.


# --- The tasks for one block of rows ---


# The sums of a tile have a row for each cluster. With at least this many rows to a cluster, they
# cost less than the tile itself, so the time hardly depends on the number of clusters.
ROWS_PER_CLUSTER = 4


def _survey_block(block: Rows, labels: Any) -> list[tuple[Any, int, float, BoundingBox]]:
    """Of the rows of positive weight: their distinct labels, number, weight and bounding box."""
    weights = block.weights_of()
    labels = labels[weights > 0]
    # A sparse block's moments take in all of its stored values, so its box does too.
    box = exact_box(block, ALL if block.is_sparse or weights.all() else np.flatnonzero(weights))
    return [(unique_labels(labels), len(labels), weights.sum(), box)]


def _code_rows(block: Rows, labels: Any, clusters: Any) -> tuple[Ints, Floats]:
    """Each row's position in `clusters`; and each cluster's rows, Σ w and Σ w², as (3, k)."""
    weights = block.weights_of()
    has_weight = weights > 0
    codes = np.zeros(len(block), np.intp)
    codes[has_weight] = clusters.searchsorted(labels[has_weight])
    terms = has_weight, weights, weights**2
    return codes, np.array([np.bincount(codes, term, len(clusters)) for term in terms])


def _raw_moments(block: Rows, codes: Ints, k: int, origin: Floats, scale: Floats) -> Floats:
    """(3, k, d): each cluster's Σ w, Σ w·z and Σ w·z² of the observed z = (x − origin) / scale."""
    observed, sums, squares = moments = np.zeros((3, k, block.n_columns))
    if block.is_sparse:
        points = block.X.copy()
        # A column with an implicit zero has its origin at zero, so only the stored values change.
        points.data = (points.data - origin[points.indices]) / scale[points.indices]
        observed += np.bincount(codes, block.weights_of(), k)[:, None]
        sums += sums_by_label(points, codes, k, block.weights).added_to()
        squares += sums_by_label(points.power(2), codes, k, block.weights).added_to()
        return moments

    width = 4 * block.n_columns
    for tile in tiles(len(block), width, max(TILE_ENTRIES, ROWS_PER_CLUSTER * k * width)):
        weights = block.weights_of(tile)
        points = np.subtract(block.subset(tile), origin, order="C")
        points[weights == 0] = 0  # Such a row may lie far outside the range that `scale` is for.
        points /= scale
        tile_observed, tile_sums = observed_sums(points, codes[tile], k, weights)
        observed += tile_observed
        sums += tile_sums
        squares += sums_by_label(np.square(points, out=points), codes[tile], k, weights)
    return moments


def _recode(block: Rows, new_codes: dict[int, Floats]) -> Rows:
    X = block.X.copy(order="K")
    for position, codes in new_codes.items():
        has_level = X[:, position] >= 0
        X[has_level, position] = codes[X[has_level, position].astype(np.intp)]
    return DenseRows(X, block.weights, block.start)


def _sample_block(block: Rows, codes: Ints, columns: Ints, rates: Floats) -> list[RowSample]:
    """Draw each row with probability min(1, its cluster's rate · max(w, 1)).

    A row that is heavier than the mean is likelier in proportion, so none that matters is lost.
    """
    weights = block.weights_of()
    probs = np.minimum(rates[codes] * np.maximum(weights, 1), 1)
    drawn = np.flatnonzero((uniforms(block, SAMPLE_SEED) < probs) & (weights > 0))
    points = block.X[np.ix_(drawn, columns)].astype(float, copy=False)
    points = points.toarray() if block.is_sparse else points
    return [RowSample(points, codes[drawn], weights[drawn] / probs[drawn], weights[drawn])]


# --- The base of the results ---


class PublicResult(PickledByPublicName, Printable, Frozen, repr=False):
    """Frozen fields that print as tables, and pickle as plain values under a format number.

    `clustering` exports each subclass. Its fields are arrays and builtins, and the private ones may
    be Records. No private dict may have the user's text for keys, as such a key could be taken for
    a Record's tag.
    """

    def __getstate__(self) -> dict[str, Any]:
        return to_pickle_state({field.name: getattr(self, field.name) for field in fields(self)})

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(from_pickle_state(state, type(self).__name__))
