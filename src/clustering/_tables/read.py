"""The way in: from whatever the caller passed, through a schema, to checked blocks of rows."""

import operator
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils.validation import check_array

from clustering._core.blocks import ArrayBlocks, RowBlocks
from clustering._core.types import Floats
from clustering._tables import checks
from clustering._tables.cells import FLOATS, cells_of
from clustering._tables.census import Census
from clustering._tables.checks import Survey, ValueCheck
from clustering._tables.encode import encode
from clustering._tables.frames import as_sparse, column_names, header_of, is_lazy
from clustering._tables.learn import FROM_DTYPE, learn_schema, named_categories, plain_names
from clustering._tables.messages import listed
from clustering._tables.schema import Schema


@dataclass(frozen=True)
class Table:
    """The caller's X, as one checked float column for each of its own."""

    rows: RowBlocks
    schema: Schema
    # float32 if X is, and otherwise float64.
    dtype: np.dtype[Any]
    # The columns' names as the caller has them, if they have any.
    names: list[Any] | None
    # What learning the schema has set aside, or found misread.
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


@dataclass(frozen=True)
class Reader:
    """What one user of tables can take."""

    # Who is asking, for error messages.
    user: str
    takes_sparse: bool = False
    # Whether a table may have gaps, and columns that are not numbers.
    takes_mixed: bool = False
    categorical_features: Any = FROM_DTYPE

    def read(
        self, X: Any, sample_weight: Any = None, schema: Schema | None = None, *, lazy: bool = False
    ) -> Table:
        """Read X through a schema, or learn one from it.

        With `lazy`, the rows are only to be labeled: nothing on Dask is computed, and its values
        are checked when they are.
        """
        names = column_names(X)
        if is_lazy(X):
            return self._read_partitions(X, sample_weight, names, schema, lazy)
        matrix = as_sparse(X, self.takes_sparse)
        if matrix is None:
            values, schema, note = self._dense(X, names, schema)
        else:
            values, note = self._sparse(matrix), ""
            schema = schema or Schema(values.shape[1], plain_names(names), self.takes_mixed)

        weights = _weights_for(sample_weight, values.shape[0])
        unit = 1.0 if weights is None else checks.weight_unit([checks.survey_weights(weights)])
        rows = ArrayBlocks.of(values, weights)
        check = ValueCheck(names, self.user, allows_gaps=schema.is_mixed)
        survey = None
        if lazy:
            check.enforce_quickly(rows)
        else:
            survey = rows.sweep(Survey.of)
            check.enforce(rows, survey)
        return Table(rows, schema, values.dtype, names, note, unit, survey)

    def _dense(
        self, X: Any, names: list[Any] | None, schema: Schema | None
    ) -> tuple[Floats, Schema, str]:
        cells, note = cells_of(X, self.user), ""
        n_rows, n_columns = cells.values.shape
        if not n_rows or not n_columns:
            check_array(cells.values, estimator=self.user)  # It refuses in scikit-learn's words.
        if schema is None and self.takes_mixed:
            named = named_categories(self.categorical_features, names, n_columns)
            schema, note = learn_schema(Census.of(cells, named or ()), names, named)
        schema = schema or Schema(n_columns, plain_names(names))
        self._refuse_other_width(n_columns, schema)
        return encode(cells, schema, self.user), schema, note

    def _sparse(self, X: Any) -> Any:
        if not self.takes_sparse:
            raise TypeError(
                f"{self.user} does not take sparse input. Pass X.toarray(), reduce X with "
                "sklearn.decomposition.TruncatedSVD, or use KMeans."
            )
        X = check_array(X, "csr", dtype=FLOATS, ensure_all_finite=False, estimator=self.user)
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
        return X

    def _read_partitions(
        self, X: Any, sample_weight: Any, names: list[Any] | None, schema: Schema | None, lazy: bool
    ) -> Table:
        from clustering._core.dask_blocks import DaskBlocks, compute_each
        from clustering._tables import lazy as dask

        X = dask.two_dimensional(X)
        parts, sizes = dask.partitions_of(X)
        n_columns, note = X.shape[1], ""
        if schema is None and self.takes_mixed:
            named = named_categories(self.categorical_features, names, n_columns)
            censuses = compute_each(partial(_census_of, named or (), self.user), parts)
            schema, note = learn_schema(reduce(operator.add, censuses), names, named)
        schema = schema or Schema(n_columns, plain_names(names))
        self._refuse_other_width(n_columns, schema)

        convert = partial(_encoded_part, schema, self.user)
        # The types of the columns may be enough to refuse X, before anything is computed.
        no_rows = np.empty((0, n_columns), X.dtype) if names is None else header_of(X)
        dtype = convert(no_rows).dtype
        rows = DaskBlocks.of(parts, sizes, convert, n_columns)
        check = ValueCheck(names, self.user, allows_gaps=schema.is_mixed)
        if lazy:
            return Table(rows.map(check.passed), schema, dtype, names, note)

        rows, surveys = rows.first_look(Survey.of)
        if not surveys:
            raise ValueError(f"X has no rows, but {self.user} needs at least 1.")
        survey, unit = reduce(operator.add, surveys), 1.0
        check.enforce(rows, survey)
        if sample_weight is not None:
            if is_lazy(sample_weight):
                weights = dask.as_vector(sample_weight)
            else:
                weights = _weights_for(sample_weight, rows.n_rows)
            pieces = rows.split(weights, "sample_weight")
            unit = checks.weight_unit(compute_each(checks.survey_weights, pieces))
            rows = rows.weighted(pieces)
        return Table(rows, schema, dtype, names, note, unit, survey)

    def _refuse_other_width(self, n_columns: int, schema: Schema) -> None:
        if n_columns != schema.n_columns:
            raise ValueError(
                f"X has {n_columns} features, but {self.user} is expecting {schema.n_columns} "
                "features as input. Give the columns that fit saw."
            )


def refuse_other_order(names: list[Any] | None, schema: Schema) -> None:
    """scikit-learn compares only names that are text, so it lets years change places."""
    given, fitted = plain_names(names) or (), schema.names or ()
    if given != fitted and set(given) == set(fitted):
        raise ValueError(
            "X has the columns that fit saw, but in another order. Put them in the order "
            f"{listed([repr(name) for name in fitted])}."
        )


def _census_of(named: Collection[int], user: str, part: Any) -> Census:
    return Census.of(cells_of(_dense_part(part), user), named)


def _encoded_part(schema: Schema, user: str, part: Any) -> Floats:
    return encode(cells_of(_dense_part(part), user), schema, user)


def _dense_part(part: Any) -> Any:
    if not isinstance(part, np.ndarray) and header_of(part) is None:
        raise TypeError(
            f"The chunks of X are {type(part).__name__} objects, but must be dense NumPy arrays. "
            "Convert them with X.map_blocks, or pass a SciPy sparse matrix in memory to KMeans."
        )
    return part


def _weights_for(sample_weight: Any, n_rows: int) -> Floats | None:
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        return np.full(n_rows, float(sample_weight))
    weights = np.ma.filled(np.ma.asarray(sample_weight, dtype=np.float64), np.nan)
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}, but X has {n_rows} rows. "
            "Give one weight for each row of X."
        )
    return np.ascontiguousarray(weights)
