"""Blocks that are the partitions of a Dask collection. No other module knows Dask.

X is never stored by us: each pass computes its partitions anew, from files or from wherever the
caller persisted them. Only per-row state is persisted. Kernels are pure, so the scheduler can
rebuild whatever a lost worker held, and releases it all once nothing refers to it.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, TypeVar

import dask.array as da
import numpy as np
from dask.base import compute, is_dask_collection, persist
from dask.delayed import Delayed, delayed
from numpy.typing import DTypeLike

from clustering._core.blocks import PerBlock, RowBlocks, refuse_other_length
from clustering._core.dense_rows import DenseRows
from clustering._core.rows import Rows

Summary = TypeVar("Summary")

# Summaries are added this many at a time on the workers, so the driver receives just one.
FAN_IN = 32


class DaskBlocks(RowBlocks):
    """Blocks whose kernels run on Dask's active scheduler."""

    in_memory = False

    def __init__(self, blocks: Sequence[Delayed], sizes: Sequence[float], n_columns: int) -> None:
        self._blocks, self._sizes = blocks, sizes
        self.n_columns = n_columns

    @property
    def n_rows(self) -> int:
        return int(sum(self._sizes))

    @classmethod
    def of(cls, X: Any, dtype: DTypeLike, weights: Any = None, *, lazy: bool) -> "DaskBlocks":
        """Wrap a Dask array or DataFrame. Unless `lazy`, unknown lengths are counted."""
        parts, sizes = _partitions(X, count=not lazy)
        starts = np.zeros(len(sizes), int) if lazy else np.cumsum([0, *sizes[:-1]])
        shares = (
            [None] * len(parts) if weights is None else _aligned(weights, sizes, "sample_weight")
        )
        blocks = [
            delayed(_as_rows)(part, share, int(start), np.dtype(dtype))
            for part, share, start in zip(parts, shares, starts, strict=True)
        ]
        # Fits skip empty partitions. Lazy results keep them, to line up with the caller's X.
        kept = [i for i, size in enumerate(sizes) if size or lazy]
        return cls([blocks[i] for i in kept], [sizes[i] for i in kept], X.shape[1])

    def _tasks(self, kernel: Callable[..., Any], arguments: Sequence[Any]) -> list[Delayed]:
        # What all blocks share is one node of the graph, which Dask does not look into.
        shared = [None if isinstance(value, PerBlock) else value for value in arguments]
        call = delayed(partial(_call, kernel, shared), traverse=False)
        own = {i: value for i, value in enumerate(arguments) if isinstance(value, PerBlock)}
        return [
            delayed(_apply)(call, block, {i: values[position] for i, values in own.items()})
            for position, block in enumerate(self._blocks)
        ]

    def split(self, values: Any) -> PerBlock:
        return PerBlock(_aligned(values, self._sizes, "labels"))

    def map(self, kernel: Callable[..., Rows], *arguments: Any, width: int = 0) -> "DaskBlocks":
        return DaskBlocks(self._tasks(kernel, arguments), self._sizes, width or self.n_columns)

    def sweep(self, kernel: Callable[..., Summary], *arguments: Any) -> Summary:
        return _total(self._tasks(kernel, arguments)).compute()

    def advance(
        self, kernel: Callable[..., tuple[Any, Summary]], *arguments: Any
    ) -> tuple[PerBlock, Summary]:
        tasks: list[Any] = self._tasks(kernel, arguments)
        total, *states = persist(_total([task[1] for task in tasks]), *(task[0] for task in tasks))
        return PerBlock(states), total.compute()

    def join(
        self, kernel: Callable[..., Any], *arguments: Any, dtype: DTypeLike, width: int = 0
    ) -> Any:
        tasks = self._tasks(partial(_cast, kernel, dtype), arguments)
        return da.concatenate(
            [
                da.from_delayed(task, (size, width) if width else (size,), np.dtype(dtype))
                for task, size in zip(tasks, self._sizes, strict=True)
            ]
        )


def _partitions(collection: Any, *, count: bool) -> tuple[list[Delayed], list[float]]:
    """The parts of a collection, whole rows in each, and their lengths: NaN where unknown."""
    if isinstance(collection, da.Array):
        collection = collection.rechunk({1: -1}) if collection.ndim == 2 else collection
        parts, sizes = list(collection.to_delayed().ravel()), list(collection.chunks[0])
    else:
        parts = collection.to_delayed()
        sizes = [np.nan] * len(parts)
    if count and np.isnan(sizes).any():
        sizes = list(compute(*(delayed(len)(part) for part in parts)))
    return parts, sizes


def _aligned(values: Any, sizes: Sequence[float], name: str) -> list[Delayed]:
    """One value for each row, cut where X is."""
    if np.isscalar(values):
        values = da.full(sum(sizes), values, chunks=(tuple(sizes),))
    elif is_dask_collection(values):
        parts, lengths = _partitions(values, count=True)
        values = da.concatenate(
            [  # Only the lengths matter here: the type is whatever each part turns out to have.
                da.from_delayed(delayed(np.asanyarray)(part), (length,), float)
                for part, length in zip(parts, lengths, strict=True)
            ]
        )
    refuse_other_length(len(values), int(sum(sizes)), name)
    chunks = (tuple(sizes),)
    is_lazy = isinstance(values, da.Array)
    cut = values.rechunk(chunks) if is_lazy else da.from_array(np.asarray(values), chunks)
    return list(cut.to_delayed())


def _as_array(part: Any, dtype: DTypeLike) -> Any:
    """A partition as floats, with NaN for whatever is missing or masked."""
    if hasattr(part, "to_numpy"):
        return part.to_numpy(dtype, na_value=np.nan)
    return np.ma.filled(part.astype(dtype, copy=False), np.nan)


def _as_rows(part: Any, weights: Any, start: int, dtype: DTypeLike) -> Rows:
    X = _as_array(part, dtype)
    if not isinstance(X, np.ndarray):
        raise TypeError(
            f"The chunks of X are {type(X).__name__} objects, but must be dense NumPy arrays. "
            "Convert them with X.map_blocks, or pass a SciPy sparse matrix in memory to KMeans."
        )
    return DenseRows(X, None if weights is None else _as_array(weights, np.float64), start)


def _call(kernel: Callable[..., Any], shared: list[Any], block: Rows, own: dict[int, Any]) -> Any:
    return kernel(block, *(own.get(i, value) for i, value in enumerate(shared)))


def _apply(call: Callable[..., Any], block: Rows, own: dict[int, Any]) -> Any:
    return call(block, own)


def _cast(kernel: Callable[..., Any], dtype: DTypeLike, *arguments: Any) -> Any:
    return kernel(*arguments).astype(dtype, copy=False)


def _add(*summaries: Any) -> Any:
    return reduce(operator.add, summaries)


def _total(summaries: list[Delayed]) -> Delayed:
    while len(summaries) > 1:
        groups = range(0, len(summaries), FAN_IN)
        summaries = [delayed(_add)(*summaries[i : i + FAN_IN]) for i in groups]
    return summaries[0]
