"""Lazy results that `assign` takes, on any Dask frame. Importing this needs the `dask` extra.

Dask lines an array up with a frame by position, and cannot once its optimizer has rewritten the
frame, as it does after arithmetic, a sort or a merge. A shuffle would even reorder the rows between
the two. But `assign` also takes a function of the frame. So our arrays can be called, and then give
a series that is computed from the very partitions that it joins.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any
from uuid import uuid4

import numpy as np
from dask.base import compute
from dask.delayed import delayed
from narwhals.dependencies import get_pandas, is_dask_dataframe
from numpy.typing import DTypeLike

from clustering._core.blocks import PerBlock
from clustering._core.dask_blocks import DaskBlocks
from clustering._tables.lazy import InOurOrder, empty_like, partitions_of, refuse_misaligned

# The name of our values while they sit among the caller's columns.
VALUES = "__clustering_values"


@dataclass
class FrameBlocks(DaskBlocks):
    """The blocks of a frame. What `join` makes of them can become a column of it."""

    frame: Any = None

    def split(self, values: Any, name: str = "labels") -> PerBlock:
        refuse_misaligned(values, self.frame)
        return super().split(values, name)

    def join(
        self, task: Callable[..., Any], *arguments: Any, dtype: DTypeLike, width: int = 0
    ) -> Any:
        values = super().join(task, *arguments, dtype=dtype, width=width)
        if width:
            return values
        result = AssignableArray.of(values)
        of_rows = self.on_any_part(task, *arguments)
        if of_rows is None:
            result.as_series = partial(_looked_up, self.frame, values)
        else:
            result.as_series = partial(_column, self.frame, of_rows, dtype)
        return result


class AssignableArray(InOurOrder):
    """A lazy array with a value for each row of a frame."""

    as_series: Callable[[], Any]

    def __call__(self, target: Any) -> Any:
        """The values as a column for `target`: that frame, or another with the same rows."""
        if not is_dask_dataframe(target):
            return np.asarray(self)
        series = self.as_series()
        if series.npartitions != target.npartitions:
            raise ValueError(
                f"These values are for a frame of {series.npartitions} partitions, but this one "
                f"has {target.npartitions}. Assign them first, and repartition afterward."
            )
        return _column(target, _by_position, self.dtype, series)


def _column(frame: Any, function: Callable[..., Any], dtype: DTypeLike, *others: Any) -> Any:
    """A series of `function` of each partition, and of those of some other series.

    It passes through a frame with all the columns. Otherwise Dask may shuffle once for us and again
    for the columns that the caller goes on to use, each time into another order.
    """
    add = _AddValues(function, dtype)
    meta = add(empty_like(frame))
    added = frame.map_partitions(add, *others, meta=meta, enforce_metadata=False, token="values")
    return added[VALUES]


class _AddValues:
    """Puts a function's values beside the columns of a partition."""

    def __init__(self, function: Callable[..., Any], dtype: DTypeLike) -> None:
        self.function, self.dtype, self.token = function, dtype, uuid4().hex

    def __call__(self, part: Any, *others: Any) -> Any:
        values = self.function(part, *others) if len(part) else ()
        return part.assign(**{VALUES: np.asarray(values, self.dtype)})

    def __dask_tokenize__(self) -> str:
        """Dask would otherwise hash the whole model, and fail if it pickles in two ways."""
        return self.token


def _by_position(_: Any, values: Any) -> Any:
    return values.to_numpy()


def _looked_up(frame: Any, values: Any) -> Any:
    """Values that hold only for the rows of a fit, as labels under size limits do.

    They are gathered, and put in whatever order a shuffle now leaves the rows.
    """
    values, *hashes = compute(values, *map(delayed(_hashes), partitions_of(frame)[0]))
    by_hash = values[np.concatenate(hashes).argsort(kind="stable")]

    own = _column(frame, _hashes, np.uint64).to_frame()
    # Unlike `repartition`, a reduction leaves Dask sure that what follows lines up with the frame.
    whole = own.reduction(_same, meta=empty_like(own), split_every=False)
    in_order = _column(whole, partial(_in_order_of_rows, by_hash), values.dtype)
    row_numbers = _column(frame, _ones, int).cumsum()
    return _column(frame, _by_row_number, values.dtype, row_numbers, in_order)


def _hashes(part: Any) -> Any:
    return get_pandas().util.hash_pandas_object(part, index=False).to_numpy()


def _same(part: Any) -> Any:
    return part


def _in_order_of_rows(by_hash: Any, hashes: Any) -> Any:
    """Each value at the place where its row's hash is. Equal rows keep their order."""
    in_order = np.empty_like(by_hash)
    in_order[hashes[VALUES].to_numpy().argsort(kind="stable")] = by_hash
    return in_order


def _ones(part: Any) -> Any:
    return np.ones(len(part), int)


def _by_row_number(_: Any, row_numbers: Any, values: Any) -> Any:
    return values.to_numpy()[row_numbers.to_numpy(int) - 1]
