"""Blocks that are the partitions of a Dask collection. No other module knows Dask.

X is never stored by us: each pass computes its partitions anew, from files or from wherever the
caller persisted them. Only per-row state is persisted. Kernels are pure, so the scheduler can
rebuild whatever a lost worker held, and releases it all once nothing refers to it.
"""

import operator
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple, TypeVar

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


class Partition(NamedTuple):
    """Where a block's rows and weights come from. The size is NaN where it is unknown."""

    rows: Delayed
    weights: Delayed | None
    start: int
    # What the rows must hash to in every pass, as state and weights go by position.
    fingerprint: int | None
    size: float


class Step(NamedTuple):
    """A kernel, and its arguments after the block."""

    kernel: Callable[..., Any]
    arguments: Sequence[Any]


@dataclass
class DaskBlocks(RowBlocks):
    """Blocks whose kernels run on Dask's active scheduler: one task for each, in each pass."""

    partitions: Sequence[Partition]
    n_columns: int
    dtype: DTypeLike
    # What `map` was given, to be applied within each pass's own task.
    steps: tuple[Step, ...] = ()
    in_memory: bool = False

    @property
    def n_rows(self) -> int:
        return int(sum(partition.size for partition in self.partitions))

    @classmethod
    def of(cls, X: Any, dtype: DTypeLike, weights: Any = None, *, lazy: bool) -> "DaskBlocks":
        """Wrap a Dask array or DataFrame. Unless `lazy`, that takes a pass over it."""
        parts, sizes = _partitions(X)
        starts, fingerprints = [0] * len(parts), [None] * len(parts)
        if not lazy:
            seen = compute(*(delayed(_first_look)(part, dtype) for part in parts))
            sizes, fingerprints = map(list, zip(*seen, strict=True))
            starts = np.cumsum([0, *sizes[:-1]]).tolist()
        shares: Sequence[Delayed | None] = [None] * len(parts)
        if weights is not None:
            shares = _aligned(weights, sizes, "sample_weight")
        partitions = map(Partition, parts, shares, starts, fingerprints, sizes)
        # Fits skip empty partitions. Lazy results keep them, to line up with the caller's X.
        return cls([each for each in partitions if each.size or lazy], X.shape[1], dtype)

    def _tasks(self, kernel: Callable[..., Any], arguments: Sequence[Any]) -> list[Any]:
        # What all blocks share is one node of the graph, which Dask does not look into.
        shared = [PerBlock() if isinstance(value, PerBlock) else value for value in arguments]
        run = delayed(partial(_run, self.dtype, self.steps, Step(kernel, shared)), traverse=False)
        own = [value for value in arguments if isinstance(value, PerBlock)]
        call = delayed(_call)
        return [
            call(run, *partition[:-1], *values)
            for partition, *values in zip(self.partitions, *own, strict=True)
        ]

    def split(self, values: Any) -> PerBlock:
        return PerBlock(_aligned(values, [each.size for each in self.partitions], "labels"))

    def map(self, kernel: Callable[..., Rows], *arguments: Any, width: int = 0) -> "DaskBlocks":
        steps = *self.steps, Step(kernel, arguments)
        return replace(self, n_columns=width or self.n_columns, steps=steps)

    def sweep(self, kernel: Callable[..., Summary], *arguments: Any) -> Summary:
        return _total(self._tasks(kernel, arguments)).compute()

    def advance(
        self, kernel: Callable[..., tuple[Any, Summary]], *arguments: Any
    ) -> tuple[PerBlock, Summary]:
        tasks = self._tasks(kernel, arguments)
        total, *states = persist(_total([task[1] for task in tasks]), *(task[0] for task in tasks))
        return PerBlock(states), total.compute()

    def join(
        self, kernel: Callable[..., Any], *arguments: Any, dtype: DTypeLike, width: int = 0
    ) -> Any:
        tasks = self._tasks(partial(_cast, kernel, dtype), arguments)
        return da.concatenate(
            [
                da.from_delayed(task, (size, width) if width else (size,), np.dtype(dtype))
                for task, (*_, size) in zip(tasks, self.partitions, strict=True)
            ]
        )


def _partitions(collection: Any) -> tuple[list[Delayed], list[float]]:
    """The parts of a collection, whole rows in each, and their lengths: NaN where unknown."""
    if isinstance(collection, da.Array):
        collection = collection.rechunk({1: -1}) if collection.ndim == 2 else collection
        return list(collection.to_delayed().ravel()), list(collection.chunks[0])
    parts = collection.to_delayed()
    return parts, [np.nan] * len(parts)


def _aligned(values: Any, sizes: Sequence[float], name: str) -> list[Delayed]:
    """One value for each row, cut where X is."""
    if np.isscalar(values):
        values = da.full(sum(sizes), values, chunks=(tuple(sizes),))
    elif is_dask_collection(values):
        parts, lengths = _partitions(values)
        if np.isnan(lengths).any():
            lengths = list(compute(*map(delayed(len), parts)))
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
    if not isinstance(part, np.ndarray):
        raise TypeError(
            f"The chunks of X are {type(part).__name__} objects, but must be dense NumPy arrays. "
            "Convert them with X.map_blocks, or pass a SciPy sparse matrix in memory to KMeans."
        )
    return np.ma.filled(part.astype(dtype, copy=False), np.nan)


def _first_look(part: Any, dtype: DTypeLike) -> tuple[int, int]:
    return len(part), _fingerprint(_as_array(part, dtype))


def _fingerprint(X: Any) -> int:
    return zlib.crc32(X[:: 1 + len(X) // 1024].tobytes(), len(X))


def _as_rows(
    dtype: DTypeLike, part: Any, weights: Any, start: int, fingerprint: int | None
) -> Rows:
    X = _as_array(part, dtype)
    if fingerprint is not None and fingerprint != _fingerprint(X):
        raise ValueError(
            "X gave other rows, or another order, when it was computed again, as it can after a "
            "merge or a shuffle. Call X = X.persist() first, or write X to Parquet and read that."
        )
    return DenseRows(X, None if weights is None else _as_array(weights, np.float64), start)


def _run(dtype: DTypeLike, steps: Sequence[Step], last: Step, *inputs: Any) -> Any:
    """Make a block from the first inputs, and put the others where `last` has a `PerBlock`."""
    block, own = _as_rows(dtype, *inputs[:4]), iter(inputs[4:])
    for kernel, arguments in steps:
        block = kernel(block, *arguments)
    return last.kernel(
        block, *(next(own) if isinstance(a, PerBlock) else a for a in last.arguments)
    )


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


def _cast(kernel: Callable[..., Any], dtype: DTypeLike, *arguments: Any) -> Any:
    return kernel(*arguments).astype(dtype, copy=False)


def _add(*summaries: Any) -> Any:
    return reduce(operator.add, summaries)


def _total(summaries: list[Delayed]) -> Delayed:
    while len(summaries) > 1:
        groups = range(0, len(summaries), FAN_IN)
        summaries = [delayed(_add)(*summaries[i : i + FAN_IN]) for i in groups]
    return summaries[0]
