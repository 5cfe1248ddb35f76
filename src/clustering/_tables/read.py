"""The way in: from whatever the caller passed, through a schema, to checked blocks of rows."""

import operator
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
from sklearn.utils.validation import check_array

from clustering._core.blocks import ArrayBlocks, RowBlocks
from clustering._core.rows import Rows
from clustering._core.types import Floats, Ints
from clustering._tables import checks
from clustering._tables.cells import Cells
from clustering._tables.census import Census
from clustering._tables.checks import Survey, ValueCheck
from clustering._tables.dtypes import FLOATS, cells_of
from clustering._tables.encode import encode, numbers_only
from clustering._tables.frames import as_sparse, column_names, header_of, in_usual_form, is_lazy
from clustering._tables.headers import refuse_columns_in_index
from clustering._tables.learn import learn_schema
from clustering._tables.margins import find_margins
from clustering._tables.names import FROM_DTYPE, named_categories, plain_names
from clustering._tables.relearn import categories_of, with_new_levels
from clustering._tables.schema import Schema
from clustering._tables.weights import leaving_out, survey_weights, weight_unit, weights_for


@dataclass(frozen=True)
class Table:
    """The caller's X, as checked float columns: one for each of its own, then the made ones."""

    rows: RowBlocks
    schema: Schema
    # float32 if X is, and otherwise float64.
    dtype: np.dtype[Any]
    # The columns' names as the caller has them, if they have any.
    names: list[Any] | None
    # What learning the schema has left in doubt.
    note: str = ""
    # A power of two to divide the weights by.
    weight_unit: float = 1.0
    first_survey: Survey | None = None
    # The rows of units and of totals, whose weight is 0.
    left_out: tuple[int, ...] = ()

    @cached_property
    def survey(self) -> Survey:
        """The size of the values."""
        return self.first_survey or self.rows.sweep(Survey.of)

    @cached_property
    def unit(self) -> float:
        """A power of two to divide the values by, so that their squares stay in range."""
        return checks.distance_unit(self.rows, self.survey)

    def gap_shares(self) -> Floats:
        """For each column, the share of gaps among the rows that have weight."""
        if not self.survey.has_gaps:
            return np.zeros(self.rows.n_columns)
        n_rows, *n_gaps = self.rows.sweep(_count_rows_and_gaps)
        return np.array(n_gaps) / n_rows


def _count_rows_and_gaps(block: Rows) -> Ints:
    has_weight = block.weights_of() > 0
    return np.r_[has_weight.sum(), np.isnan(block.X).sum(axis=0, where=has_weight[:, None])]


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
        source = _Partitions(X, names, self) if is_lazy(X) else _InMemory(X, matrix, names, self)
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

    def census(self, categories: Collection[int]) -> Census:
        return Census.of(self.cells, categories)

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
            survey = rows.sweep(Survey.of)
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


class _Partitions:
    """A Dask array or frame. Dask is imported only when one arrives."""

    def __init__(self, X: Any, names: list[Any] | None, reader: Reader) -> None:
        from clustering._tables import lazy as dask

        self.X, self.names, self.reader = dask.two_dimensional(X), names, reader
        self.parts, self.sizes = dask.partitions_of(self.X)
        self.n_columns = self.X.shape[1]

    def census(self, categories: Collection[int]) -> Census:
        from clustering._core.dask_blocks import compute_each

        look = partial(Census.of, categories=categories, n_parts=len(self.parts))
        census = Census.joined(compute_each(partial(_on_cells, look, self.reader.user), self.parts))
        self._refuse_if_empty(census.n_rows)
        return census

    def table(self, schema: Schema, sample_weight: Any, lazy: bool) -> Table:
        from clustering._core.dask_blocks import compute_each
        from clustering._tables import lazy as dask
        from clustering._tables.assigning import blocks_of

        X, names, user = self.X, self.names, self.reader.user
        encoded = partial(self.reader.encoded, schema=schema, is_dask=not dask.is_array(X))
        convert = partial(_on_cells, encoded, user)
        # The types of the columns may be enough to refuse X, before anything is computed.
        no_rows = np.empty((0, self.n_columns), X.dtype) if dask.is_array(X) else header_of(X)
        dtype = convert(no_rows).dtype
        rows = blocks_of(X, self.parts, self.sizes, convert, schema.n_encoded)
        check = ValueCheck(names, user, allows_gaps=schema.is_mixed)
        if lazy:
            return Table(rows.map(check.passed), schema, dtype, names)

        rows, surveys = rows.first_look(Survey.of)
        self._refuse_if_empty(len(surveys))
        survey, unit = reduce(operator.add, surveys), 1.0
        check.enforce(rows, survey)
        if sample_weight is not None:
            if is_lazy(sample_weight):
                weights = dask.as_vector(sample_weight)
            else:
                weights = weights_for(sample_weight, rows.n_rows)
            pieces = rows.split(weights, "sample_weight")
            unit = weight_unit(compute_each(survey_weights, pieces))
            rows = rows.weighted(pieces)
        return Table(rows, schema, dtype, names, weight_unit=unit, first_survey=survey)

    def _refuse_if_empty(self, count: int) -> None:
        if not count:
            raise ValueError(f"X has no rows, but {self.reader.user} needs at least 1.")


def _on_cells(function: Callable[[Cells], Any], user: str, part: Any) -> Any:
    """`function` of a partition's cells."""
    if not isinstance(part, np.ndarray) and header_of(part) is None:
        raise TypeError(
            f"The chunks of X are {type(part).__name__} objects, but must be dense NumPy arrays. "
            "Convert them with X.map_blocks, or pass a SciPy sparse matrix in memory to KMeans."
        )
    return function(cells_of(part, user))
