"""The way in: from whatever the caller passed, through a schema, to checked blocks of rows.

1. X becomes a *source*, in memory or on Dask, which can give a sample of itself and its rows.
2. Unless a schema is given, one is inferred from the sample, which has no row of weight 0.
3. The cells are encoded as floats through the schema, and the values and weights are checked.
4. Summary rows, of units or totals, get a weight of 0.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils.validation import check_array

from clustering._core.blocks import ArrayBlocks
from clustering._core.rows import Rows
from clustering._core.types import Floats, Frozen, Ints
from clustering._formatting import warn_caller
from clustering._tables.cells import (
    NUMERIC_KINDS,
    Cells,
    TableSample,
    as_floats,
    cells_of,
    is_frame,
    is_numpy_number,
)
from clustering._tables.checks import (
    FROM_DTYPE,
    NO_WEIGHT,
    Declared,
    Table,
    ValueRange,
    as_weights,
    check_values,
    plain_names,
    refuse_columns_in_index,
    refuse_non_numbers,
    summarize_weights,
    weight_unit,
)
from clustering._tables.columns import LevelColumn, ScalarColumn
from clustering._tables.frames import (
    as_sparse,
    column_names,
    in_usual_form,
    is_lazy,
    take_columns,
    unwrap_xarray,
)
from clustering._tables.infer import find_summary_rows, infer_schema, with_new_codes
from clustering._tables.infer_text import with_new_levels
from clustering._tables.schema import Schema


class Reader(Frozen):
    """Reads tables for one estimator or function, and knows what that can take."""

    # Who is asking, for error messages.
    user: str
    takes_sparse: bool = False
    # Whether a new schema may have missing values, and columns that are not numbers.
    takes_mixed: bool = False
    categorical_features: Any = FROM_DTYPE
    # The columns that are numbers just as they stand, whatever they look like.
    numeric_features: Any = None
    # Whether to warn of cells that a schema does not know.
    warns: bool = True
    # Whether infinity counts as missing where that is allowed. Otherwise it is refused.
    infinity_is_missing: bool = False

    def read(
        self,
        X: Any,
        sample_weight: Any = None,
        schema: Schema | None = None,
        *,
        lazy: bool = False,
        new_levels: bool = False,
        known_range: Floats | None = None,
    ) -> Table:
        """Read X through a schema, or infer one from it.

        With `lazy`, the rows are only to be labeled: nothing on Dask is computed, and its values
        are checked when they are. With `new_levels`, the table's schema gains the levels of X that
        the given one lacks or has redacted, after its own. With `known_range`, it gains the
        missing-value codes of X that lie outside that range: see `with_new_codes`.
        """
        X = in_usual_form(X)
        names, matrix = column_names(X), as_sparse(X, self.takes_sparse)
        if schema is None:
            refuse_columns_in_index(X, names)
        if is_lazy(X):
            from clustering._tables.dask_frames import DaskSource  # It imports Dask.

            source: Any = DaskSource(unwrap_xarray(X), self.user, self.encode)
            sample_weight = unwrap_xarray(sample_weight)
        else:
            source = MemorySource(X, matrix, self)
        infers = schema is None and self.takes_mixed and matrix is None
        schema = schema or Schema(source.n_columns, plain_names(names), self.takes_mixed)
        if source.n_columns != schema.n_columns:
            raise ValueError(
                f"X has {source.n_columns} features, but {self.user} is expecting "
                f"{schema.n_columns} features as input. Give the columns that fit saw."
            )

        # A sample costs a pass, so it is taken only to learn from it, or to find summary rows.
        declared, warning = Declared(None, set()), ""
        if infers or known_range is not None:
            features = self.categorical_features, self.numeric_features
            declared = Declared.of(*features, names, source.n_columns)
        counted = schema.special_columns(LevelColumn) if new_levels else {}
        learns = infers or known_range is not None or (new_levels and (counted or schema.derived))
        if not learns and (lazy or not (schema.has_units_row or schema.has_totals_row)):
            return source.table(schema, names, sample_weight, lazy)

        sample = source.sample((declared.categories or ()) if infers else [*counted], sample_weight)
        if not sample.n_weighted:
            raise ValueError(NO_WEIGHT)
        if infers:
            schema, warning = infer_schema(sample, names, declared)
        elif new_levels:
            schema = with_new_levels(schema, sample)
        if known_range is not None:
            schema, warning = with_new_codes(schema, sample, declared, known_range)

        # This comes first, because encoding may overwrite the cells that a short sample shares.
        found = find_summary_rows(sample, schema, declared.numbers)
        summary_rows = tuple(sample.rows[found].tolist())
        table = source.table(_lenient(schema, sample), names, sample_weight, lazy)
        rows = table.rows.map(_with_zero_weight, summary_rows) if summary_rows else table.rows
        return replace(table, rows=rows, schema=schema, warning=warning, summary_rows=summary_rows)

    def encode(self, cells: Cells, schema: Schema, is_dask: bool = False) -> Floats:
        """The floats of a table in memory, or of a partition."""
        if not schema.is_mixed:
            refuse_non_numbers(cells, schema.names, self.user, is_dask)
            return cells.values
        values = schema.encode(cells, self.warns)
        if self.infinity_is_missing and (is_infinite := np.isinf(values)).any():
            return np.where(is_infinite, np.nan, values)
        return values


def _lenient(schema: Schema, sample: TableSample) -> Schema:
    """The schema, with no objection to unknown text if its sample left out rows of weight 0."""
    if sample.n_weighted == sample.n_rows:
        return schema
    schema.encode(sample.cells, warns=False)  # The other rows may still be refused.
    scalars, levels = schema.special_columns(ScalarColumn), schema.special_columns(LevelColumn)
    lenient: dict[int, Any] = {j: replace(scalars[j], ignores_strays=True) for j in scalars}
    return schema.with_columns(lenient | {j: replace(levels[j], unseen_share=1.0) for j in levels})


def _with_zero_weight(block: Rows, rows: Sequence[int]) -> Rows:
    """The block, with a weight of 0 for these rows of the table."""
    is_left_out = np.isin(block.start + np.arange(len(block)), rows)
    return replace(block, weights=np.where(is_left_out, 0.0, block.weights_of()))


class MemorySource:
    """An array, a frame or a sparse matrix in this process. `DaskSource` is its counterpart."""

    def __init__(self, X: Any, matrix: Any, reader: Reader) -> None:
        self.X, self.reader = X, reader
        self.matrix: Any = None if matrix is None else _canonical_csr(matrix, reader)
        self.n_columns = (self.cells.values if matrix is None else matrix).shape[1]

    @cached_property
    def cells(self) -> Cells:
        if self.matrix is not None:
            return Cells(self.matrix.toarray())
        cells = cells_of(self.X, self.reader.user)
        if not cells.values.size:
            check_array(cells.values, estimator=self.reader.user)  # This raises its usual error.
        return cells

    def sample(self, categories: Collection[int], sample_weight: Any) -> TableSample:
        weights = as_weights(sample_weight, len(self.cells.values))
        return TableSample.of(self.cells, categories, weights=weights)

    def table(self, schema: Schema, names: Any, sample_weight: Any, lazy: bool) -> Table:
        """The encoded and checked rows. With `lazy`, their value range is not measured."""
        stays_sparse = self.matrix is not None and not schema.readings
        values = self.matrix if stays_sparse else self.reader.encode(self.cells, schema)
        weights = as_weights(sample_weight, values.shape[0])
        unit = 1.0 if weights is None else weight_unit([summarize_weights(weights)])
        rows = ArrayBlocks.of(values, weights)
        measured: Any = None if lazy else rows.map_reduce(ValueRange.of)
        check_values(rows, measured, schema, self.reader.user)
        return Table(rows, schema, values.dtype, names, unit, measured)


def _canonical_csr(matrix: Any, reader: Reader) -> Any:
    """A sparse matrix as CSR, with each entry stored once."""
    if not reader.takes_sparse:
        raise TypeError(
            f"{reader.user} does not take sparse input. Pass X.toarray(), reduce X with "
            "sklearn.decomposition.TruncatedSVD, or use KMeans."
        )
    X = as_floats(matrix, "csr", estimator=reader.user)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


# --- The way out: some input columns, handed back as scikit-learn's selectors do ---


def selected_columns(X: Any, table: Table, positions: Ints, library: str) -> Any:
    """Some columns of X. `table` is X as read, and `library` is what `set_output` asks for."""
    if not len(positions) and not is_lazy(X):
        warn_caller("No features were selected, because no column of X varies.")
        return np.empty((table.rows.n_rows, 0), table.dtype)
    columns = take_columns(X, positions)
    frame: Any = nw.from_native(columns, eager_only=True) if is_frame(columns) else None
    if frame is not None and library != "default":
        return frame.to_pandas() if library == "pandas" else frame.to_polars()
    has_numpy_types = frame is None or all(map(is_numpy_number, set(frame.schema.dtypes())))
    is_convertible = has_numpy_types and not (is_lazy(X) or np.ma.isMaskedArray(columns))
    if is_convertible and (array := np.asarray(columns)).dtype.kind in "biuf":
        return array  # Integers stay integers.
    # Decimals, objects and missing values become floats, if those are the caller's own numbers.
    readings: list[Any] = [table.schema.column(j) for j in positions]
    if all(r.kind in NUMERIC_KINDS and not (r.is_parsed or r.missing_codes) for r in readings):
        rows, width = table.rows, len(positions)
        return rows.map_concat(lambda block: block.X[:, positions], dtype=table.dtype, width=width)
    if frame is None:
        return columns if is_lazy(X) else np.asanyarray(columns)
    # Column by column, so that a list stays one cell.
    return np.column_stack([np.fromiter(each.to_list(), object) for each in frame.iter_columns()])
