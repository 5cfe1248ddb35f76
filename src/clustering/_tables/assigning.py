"""Lazy results that `assign` takes, on any Dask frame. Importing this needs the `dask` extra.

Dask lines an array up with a frame by position, and cannot once its optimizer has rewritten the
frame, as it does after arithmetic, a sort or a merge. A shuffle would even reorder the rows between
the two. But `assign` also takes a function of the frame. So our arrays can be called, and then give
a series that is computed from the very partitions that it joins.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from dask.array.core import Array
from dask.delayed import Delayed, delayed
from narwhals.dependencies import get_pandas, is_dask_dataframe
from numpy.typing import DTypeLike

from clustering._core.blocks import PerBlock
from clustering._core.dask_blocks import DaskBlocks
from clustering._tables.frames import is_lazy
from clustering._tables.lazy import empty_like, keeps_its_order

# The name of our values while they sit among the caller's columns.
VALUES = "__clustering_values"


@dataclass
class FrameBlocks(DaskBlocks):
    """The blocks of a frame. What `join` makes of them can become a column of it."""

    frame: Any = None
    # All of its partitions, as `lazy.partitions_of` plans them.
    parts: Sequence[Delayed] = ()

    def split(self, values: Any, name: str = "labels") -> PerBlock:
        if not is_lazy(values) and not keeps_its_order(self.frame, self.parts):
            raise ValueError(
                "X has its rows in another order each time, as it can after a merge or a shuffle, "
                "so values in memory do not line up with them. Give those as a column of the Dask "
                "frame, or call X = X.persist() first."
            )
        return super().split(values, name)

    def join(
        self, task: Callable[..., Any], *arguments: Any, dtype: DTypeLike, width: int = 0
    ) -> Any:
        values = super().join(task, *arguments, dtype=dtype, width=width)
        if width:
            return values
        result = AssignableArray(values.dask, values.name, values.chunks, values.dtype)  # type: ignore[no-untyped-call]
        of_rows = self.on_any_part(task, *arguments)
        if of_rows is None:
            result.as_series = partial(_looked_up, self.frame, self.parts, values)
        else:
            result.as_series = partial(_computed, self.frame, of_rows, dtype)
        return result


class AssignableArray(Array):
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


def _column(frame: Any, function: Callable[..., Any], dtype: DTypeLike, *arguments: Any) -> Any:
    """A series of `function(part, *arguments)` for each partition.

    It passes through a frame with all the columns. Otherwise Dask may shuffle once for us and again
    for the columns that the caller goes on to use, each time into another order.
    """
    meta = empty_like(frame).assign(**{VALUES: np.empty(0, dtype)})
    shared = delayed(function, traverse=False)  # Sent once, and not hashed.
    return frame.map_partitions(
        _with_values, shared, dtype, *arguments, meta=meta, enforce_metadata=False
    )[VALUES]


def _with_values(part: Any, function: Callable[..., Any], dtype: DTypeLike, *arguments: Any) -> Any:
    values = function(part, *arguments) if len(part) else ()
    return part.assign(**{VALUES: np.asarray(values, dtype)})


def _by_position(_: Any, values: Any) -> Any:
    return values.to_numpy()


def _computed(frame: Any, of_rows: Callable[[Any], Any], dtype: DTypeLike) -> Any:
    """Values that follow from each row alone."""
    return _column(frame, of_rows, dtype)


def _looked_up(frame: Any, parts: Sequence[Delayed], values: Any) -> Any:
    """Values that hold only for the rows of a fit, as labels under size limits do.

    They are gathered, and put in whatever order a shuffle now leaves the rows.
    """
    then = delayed(np.concatenate)([delayed(_hashes)(part) for part in parts])
    hashes = _column(frame, _hashes, np.uint64).to_frame()
    # Unlike `repartition`, a reduction leaves Dask sure that what follows lines up with the frame.
    now = hashes.reduction(_same, meta=empty_like(hashes), split_every=False)[VALUES]
    meta = VALUES, values.dtype
    reordered = now.map_partitions(_reordered, then, delayed(np.asarray)(values), meta=meta)
    row_numbers = _column(frame, _ones, int).cumsum()
    return _column(frame, _by_row_number, values.dtype, row_numbers, reordered)


def _same(part: Any) -> Any:
    return part


def _hashes(part: Any) -> Any:
    return get_pandas().util.hash_pandas_object(part, index=False).to_numpy()


def _reordered(now: Any, then: Any, values: Any) -> Any:
    """Each value at the place where its row's hash now is. Equal rows keep their order."""
    reordered = np.empty_like(values)
    reordered[now.to_numpy().argsort(kind="stable")] = values[then.argsort(kind="stable")]
    return get_pandas().Series(reordered, name=VALUES)


def _ones(part: Any) -> Any:
    return np.ones(len(part), int)


def _by_row_number(_: Any, row_numbers: Any, values: Any) -> Any:
    return values.to_numpy()[row_numbers.to_numpy(int) - 1]
