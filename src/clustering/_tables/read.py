"""The way in: from whatever the caller passed, through a schema, to checked blocks of rows."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils.validation import check_array

from clustering._core.blocks import ArrayBlocks
from clustering._core.rows import Rows
from clustering._core.types import Floats, Ints
from clustering._formatting import warn_caller
from clustering._tables.cells import FLOATS, Cells, TableSample, cells_of
from clustering._tables.checks import (
    FROM_DTYPE,
    Table,
    ValueCheck,
    ValueRange,
    leaving_out,
    named_categories,
    plain_names,
    survey_weights,
    weight_unit,
    weights_for,
)
from clustering._tables.encode import encode, numbers_only, refuse_columns_in_index
from clustering._tables.frames import (
    as_sparse,
    column_names,
    converts_whole,
    in_usual_form,
    is_frame,
    is_lazy,
    take_columns,
)
from clustering._tables.infer import categories_of, find_margins, learn_schema, with_new_levels
from clustering._tables.schema import Column, Kind, Schema


@dataclass(frozen=True)
class Reader:
    """What one user of tables can take."""

    # Who is asking, for error messages.
    user: str
    takes_sparse: bool = False
    # Whether a table may have gaps, and columns that are not numbers.
    takes_mixed: bool = False
    categorical_features: Any = FROM_DTYPE
    # Whether to warn of cells that a schema does not know.
    warns: bool = True
    # Whether a table that may have gaps has one for infinity, which is otherwise refused.
    infinity_is_gap: bool = False

    def read(
        self,
        X: Any,
        sample_weight: Any = None,
        schema: Schema | None = None,
        *,
        lazy: bool = False,
        new_levels: bool = False,
    ) -> Table:
        """Read X through a schema, or learn one from it.

        With `lazy`, the rows are only to be labeled: nothing on Dask is computed, and its values
        are checked when they are. With `new_levels`, the table's schema gains the levels of X that
        the given one lacks or has forgotten, after its own.
        """
        X = in_usual_form(X)
        names = column_names(X)
        matrix = as_sparse(X, self.takes_sparse)
        source = self._on_dask(X, names) if is_lazy(X) else _InMemory(X, matrix, names, self)
        note = ""
        if schema is not None:
            self._refuse_other_width(source.n_columns, schema)
            if new_levels and (schema.made or categories_of(schema)):
                schema = with_new_levels(schema, source.census(categories_of(schema)))
        elif self.takes_mixed and matrix is None:
            named = named_categories(self.categorical_features, names, source.n_columns)
            schema, note = learn_schema(source.census(named or ()), names, named)
        else:
            schema = Schema(source.n_columns, plain_names(names), self.takes_mixed)

        left_out: tuple[int, ...] = ()
        if not lazy and (schema.has_units_row or schema.has_totals_row):
            census = source.census(())
            units, totals = find_margins(census, schema)
            left_out = tuple(census.rows[units + totals].tolist())
        table = source.table(schema, sample_weight, lazy)
        rows = table.rows.map(leaving_out, left_out) if left_out else table.rows
        return replace(table, rows=rows, note=note, left_out=left_out)

    def _on_dask(self, X: Any, names: list[Any] | None) -> Any:
        from clustering._tables.dask_read import OnDask  # It imports Dask.

        return OnDask(X, names, self.user, self.encoded)

    def _refuse_other_width(self, n_columns: int, schema: Schema) -> None:
        if n_columns != schema.n_columns:
            raise ValueError(
                f"X has {n_columns} features, but {self.user} is expecting {schema.n_columns} "
                "features as input. Give the columns that fit saw."
            )

    def encoded(self, cells: Cells, schema: Schema, is_dask: bool = False) -> Floats:
        """The floats of a table in memory, or of a partition."""
        if not schema.is_mixed:
            return numbers_only(cells, schema.names, self.user, is_dask)
        values = encode(cells, schema, self.warns)
        if self.infinity_is_gap and (is_infinite := np.isinf(values)).any():
            return np.where(is_infinite, np.nan, values)
        return values


class _InMemory:
    """An array, a frame or a sparse matrix in this process."""

    def __init__(self, X: Any, matrix: Any, names: list[Any] | None, reader: Reader) -> None:
        self.X, self.names, self.reader = X, names, reader
        self.matrix: Any = None if matrix is None else _canonical(matrix, reader)
        self.n_columns = (self.cells.values if matrix is None else matrix).shape[1]

    @cached_property
    def cells(self) -> Cells:
        if self.matrix is not None:
            return Cells(self.matrix.toarray())
        refuse_columns_in_index(self.X, self.names)
        cells = cells_of(self.X, self.reader.user)
        if not cells.values.size:
            check_array(cells.values, estimator=self.reader.user)  # It refuses in its own words.
        return cells

    def census(self, categories: Collection[int]) -> TableSample:
        return TableSample.of(self.cells, categories)

    def table(self, schema: Schema, sample_weight: Any, lazy: bool) -> Table:
        stays_sparse = self.matrix is not None and not schema.readings
        values = self.matrix if stays_sparse else self.reader.encoded(self.cells, schema)
        weights = weights_for(sample_weight, values.shape[0])
        unit = 1.0 if weights is None else weight_unit([survey_weights(weights)])
        rows = ArrayBlocks.of(values, weights)
        check = ValueCheck(self.names, self.reader.user, allows_gaps=schema.is_mixed)
        survey = None
        if lazy:
            check.enforce_quickly(rows)
        else:
            survey = rows.map_reduce(ValueRange.of)
            check.enforce(rows, survey)
        return Table(rows, schema, values.dtype, self.names, weight_unit=unit, first_survey=survey)


def _canonical(matrix: Any, reader: Reader) -> Any:
    """A sparse matrix as CSR, with each entry stored once."""
    if not reader.takes_sparse:
        raise TypeError(
            f"{reader.user} does not take sparse input. Pass X.toarray(), reduce X with "
            "sklearn.decomposition.TruncatedSVD, or use KMeans."
        )
    X = check_array(matrix, "csr", dtype=FLOATS, ensure_all_finite=False, estimator=reader.user)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


# --- Some of the caller's columns, handed back as scikit-learn's selectors do.


def selected_columns(X: Any, table: Table, positions: Ints, library: str) -> Any:
    """Some columns of X. `table` is X as read, and `library` is what `set_output` asks for."""
    if not len(positions) and not is_lazy(X):
        warn_caller("No features were selected, as no column varies.")
        return np.empty((table.rows.n_rows, 0), table.dtype)
    are_numbers = all(_is_read_as_it_is(table.schema.column(j)) for j in positions)

    def as_floats() -> Any:
        return table.rows.map_concat(_floats, positions, dtype=table.dtype, width=len(positions))

    if is_lazy(X):
        return as_floats() if are_numbers else take_columns(X, positions)
    columns = take_columns(X, positions)
    if is_frame(columns) and library != "default":
        frame = nw.from_native(columns, eager_only=True)
        return frame.to_pandas() if library == "pandas" else frame.to_polars()
    if _is_plain(columns):  # Integers stay integers.
        return np.asarray(columns)
    if are_numbers:  # Decimals, objects and gaps become floats.
        return as_floats()
    return _as_objects(columns) if is_frame(columns) else np.asanyarray(columns)


def _is_read_as_it_is(column: Column) -> bool:
    """Whether a column's floats are the caller's own numbers."""
    is_number = column.kind in (Kind.NUMBER, Kind.BOOLEAN)
    return is_number and not column.is_parsed and not column.missing_codes


def _is_plain(X: Any) -> bool:
    """Whether `np.asarray` makes numbers of an array or a frame, and loses no gap."""
    if is_frame(X):
        dtypes = nw.from_native(X, eager_only=True).schema.dtypes()
        if not all(map(converts_whole, set(dtypes))):
            return False
    return not np.ma.isMaskedArray(X) and np.asarray(X).dtype.kind in "biuf"


def _as_objects(frame: Any) -> Any:
    """A frame as an array of Python objects. A list stays one cell."""
    columns: Any = nw.from_native(frame, eager_only=True).iter_columns()
    return np.column_stack([np.fromiter(series.to_list(), object) for series in columns])


def _floats(block: Rows, positions: Ints) -> Floats:
    return block.X[:, positions]
