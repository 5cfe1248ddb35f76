"""Reading a Dask array or frame, partition by partition. Importing this needs the `dask` extra."""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection
from functools import partial, reduce
from typing import Any

import numpy as np

from clustering._core.blocks import PerBlock
from clustering._core.dask_blocks import Convert, DaskBlocks, Partition, compute_each
from clustering._core.types import Floats
from clustering._tables.cells import Cells, TableSample, cells_of
from clustering._tables.checks import (
    Table,
    ValueCheck,
    ValueRange,
    survey_weights,
    weight_unit,
    weights_for,
)
from clustering._tables.dask_frames import (
    FrameBlocks,
    as_promised,
    empty_like,
    is_array,
    partitions_of,
)
from clustering._tables.frames import as_vector, is_frame, is_lazy, without_labels
from clustering._tables.schema import Schema


class OnDask:
    """The source of a table whose partitions are read where they are computed."""

    def __init__(
        self, X: Any, names: list[Any] | None, user: str, encoded: Callable[..., Floats]
    ) -> None:
        X = without_labels(X)
        if getattr(X, "ndim", 1) != 2 or not X.shape[1] > 0:
            raise ValueError(
                "X must have 2 dimensions and a known number of columns. Reshape your data with "
                "X.reshape(-1, 1) or X.to_frame() if it is one column, or call "
                "X.compute_chunk_sizes()."
            )
        self.X, self.names, self.user, self.encoded = X, names, user, encoded
        self.parts, self.sizes = partitions_of(X)
        self.n_columns = X.shape[1]

    def census(self, categories: Collection[int]) -> TableSample:
        look = partial(TableSample.of, categories=categories, n_parts=len(self.parts))
        census = TableSample.joined(compute_each(partial(_on_cells, look, self.user), self.parts))
        self._refuse_if_empty(census.n_rows)
        return census

    def table(self, schema: Schema, sample_weight: Any, lazy: bool) -> Table:
        """With `lazy`, nothing is computed, and the values are checked when they are."""
        encoded = partial(self.encoded, schema=schema, is_dask=not is_array(self.X))
        convert = partial(_on_cells, encoded, self.user)
        # The types of the columns may be enough to refuse X, before anything is computed.
        dtype = convert(empty_like(self.X)).dtype
        rows = self._blocks(convert, schema.n_encoded)
        check = ValueCheck(self.names, self.user, allows_gaps=schema.is_mixed)
        if lazy:
            return Table(rows.map(check.passed), schema, dtype, self.names)

        rows, surveys = rows.first_look(ValueRange.of)
        self._refuse_if_empty(rows.n_rows)
        survey = reduce(operator.add, surveys)
        check.enforce(rows, survey)
        unit = 1.0
        if sample_weight is not None:
            weights = _weights_by_block(sample_weight, rows)
            rows, unit = rows.weighted(weights), weight_unit(compute_each(survey_weights, weights))
        rows = rows.cache(lambda block: block)  # So that later passes need not read and encode.
        return Table(rows, schema, dtype, self.names, weight_unit=unit, first_survey=survey)

    def _blocks(self, convert: Convert, n_columns: int) -> DaskBlocks:
        pairs = zip(self.parts, self.sizes, strict=True)
        partitions = [Partition(part, size=size) for part, size in pairs]
        if is_array(self.X):
            return DaskBlocks(partitions, n_columns, convert)
        # This is a new frame, which `X[name] = values` does not change.
        frame = as_promised(self.X)
        return FrameBlocks(partitions, n_columns, convert, frame=frame)

    def _refuse_if_empty(self, n_rows: int) -> None:
        if not n_rows:
            raise ValueError(f"X has no rows, but {self.user} needs at least 1.")


def _weights_by_block(sample_weight: Any, rows: DaskBlocks) -> PerBlock:
    if is_lazy(sample_weight):
        return rows.split(as_vector(sample_weight), "sample_weight")
    return rows.split(weights_for(sample_weight, rows.n_rows))


def _on_cells(function: Callable[[Cells], Any], user: str, part: Any) -> Any:
    """`function` of a partition's cells."""
    if not isinstance(part, np.ndarray) and not is_frame(part):
        raise TypeError(
            f"The chunks of X are {type(part).__name__} objects, but must be dense NumPy arrays. "
            "Convert them with X.map_blocks, or pass a SciPy sparse matrix in memory to KMeans."
        )
    return function(cells_of(part, user))
