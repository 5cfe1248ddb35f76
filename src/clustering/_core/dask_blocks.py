"""Blocks that are the partitions of a Dask collection.

Each pass computes the partitions anew, from files or from wherever the caller persisted them,
unless `cache` has found room to keep the blocks. Per-row state always stays on the workers. Tasks
are pure, so the scheduler can rebuild whatever a lost worker held, and releases it all once nothing
refers to it.
"""

from __future__ import annotations

import operator
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple

import numpy as np
from dask.array.core import concatenate, from_array, from_delayed
from dask.base import compute, get_scheduler, is_dask_collection, persist
from dask.core import flatten
from dask.delayed import Delayed, delayed
from dask.sizeof import sizeof
from numpy.typing import DTypeLike

from clustering._core.blocks import PerBlock, RowBlocks, refuse_other_length
from clustering._core.rows import DenseRows, Rows
from clustering._core.types import Floats, StatefulTask, T, Task

# Turns a partition, as its collection holds it, into checked floats.
Convert = Callable[[Any], Floats]

# Summaries are added this many at a time on the workers, and the driver receives no more.
FAN_IN = 32
# Blocks are kept if X in float64 is under this share of the workers' memory. That leaves room for
# a float32 copy, per-row state and the caller's own X, before a worker starts to spill at 60%.
KEPT_SHARE = 0.15
# The memory that is assumed of a worker without a limit, and of Dask's local schedulers.
ASSUMED_MEMORY = 2**30


@dataclass
class DaskBlocks(RowBlocks):
    """Blocks whose tasks run on Dask's active scheduler: one task for each, in each pass."""

    partitions: Sequence[Partition]
    n_columns: int
    # None if the partitions are finished blocks.
    convert: Convert | None
    # What `map` was given, to be applied within each pass's own task.
    steps: tuple[Step, ...] = ()
    in_memory: bool = False
    # The same blocks before `cache` kept them.
    uncached: DaskBlocks | None = None

    @cached_property
    def n_rows(self) -> int:  # type: ignore[override]
        return int(sum(partition.size for partition in self.partitions))

    def measure(self, task: Callable[[Rows], T]) -> tuple[DaskBlocks, list[T]]:
        """Make the pass that a fit begins with, which measures the partitions and runs a task.

        Returns the blocks that have rows, and the task's summary of each.
        """
        look = partial(_measure, self.convert or np.asarray, task)
        seen = compute_each(look, [partition.rows for partition in self.partitions])
        partitions, summaries, start = [], [], 0
        for partition, (size, fingerprint, summary) in zip(self.partitions, seen, strict=True):
            if size:
                partitions.append(Partition(partition.rows, None, start, fingerprint, size))
                summaries.append(summary)
                start += size
        return replace(self, partitions=partitions), summaries

    def weighted(self, weights: PerBlock) -> DaskBlocks:
        """The same blocks, with weights that `split` has cut."""
        pairs = zip(self.partitions, weights, strict=True)
        return replace(self, partitions=[each._replace(weights=own) for each, own in pairs])

    def _tasks(self, task: Task[Any], arguments: Sequence[Any]) -> list[Any]:
        shared = [PerBlock() if isinstance(value, PerBlock) else value for value in arguments]
        own = [value for value in arguments if isinstance(value, PerBlock)]
        # Dask does not look into what all blocks share.
        run = delayed(partial(_run, self.convert, self.steps, Step(task, shared)), traverse=False)
        # As a node of the graph, that is sent once to each worker, but must be waited for.
        # That does not pay for few partitions, where each round trip to the scheduler counts.
        call = run if len(self.partitions) <= FAN_IN else partial(delayed(_call), run)
        inputs = zip(self.partitions, *own, strict=True)
        return [call(*partition[:-1], *values) for partition, *values in inputs]

    def on_any_part(self, task: Task[Any], *arguments: Any) -> Callable[[Any], Any] | None:
        """A task as a function of any raw rows; None if it needs the state of our own."""
        if _has_state(arguments):
            return None
        source = self.uncached or self
        return partial(_run, source.convert, source.steps, Step(task, arguments))

    def cache(self, task: Callable[[Rows], Rows]) -> DaskBlocks:
        size = self.n_rows * self.n_columns * np.dtype(np.float64).itemsize
        if size > KEPT_SHARE * _memory_of_workers():
            return self
        kept = zip(self.partitions, persist(*self._tasks(task, ())), strict=True)
        partitions = [each._replace(rows=block, weights=None) for each, block in kept]
        uncached = self.uncached or self
        return replace(self, partitions=partitions, convert=None, steps=(), uncached=uncached)

    def split(self, values: Any, name: str = "labels") -> PerBlock:
        refuse_other_length(len(values), self.n_rows, name)
        chunks = (tuple(partition.size for partition in self.partitions),)
        array = values if is_dask_collection(values) else from_array(np.asarray(values), chunks)
        return PerBlock(chunks_of(array.rechunk(chunks)))

    def map(self, task: Task[Rows], *arguments: Any, width: int = 0) -> DaskBlocks:
        steps = *self.steps, Step(task, arguments)
        uncached = self.uncached and self.uncached.map(task, *arguments, width=width)
        return replace(self, n_columns=width or self.n_columns, steps=steps, uncached=uncached)

    def map_state(self, state: PerBlock, function: Callable[..., Any], *arguments: Any) -> PerBlock:
        return PerBlock(delayed(function)(own, *arguments) for own in state)

    def map_reduce(self, task: Task[T], *arguments: Any) -> T:
        return _sum(*compute(*_partial_sums(self._tasks(task, arguments))))

    def map_reduce_with_state(self, task: StatefulTask[T], *arguments: Any) -> tuple[PerBlock, T]:
        tasks = self._tasks(task, arguments)
        sums = _partial_sums([task[1] for task in tasks])
        states, sums = persist([task[0] for task in tasks], sums)
        if client := _active_client():  # To compute them would send the scheduler another graph.
            return PerBlock(states), _sum(*client.gather([client.futures_of(s)[0] for s in sums]))
        return PerBlock(states), _sum(*compute(*sums))

    def map_concat(self, task: Task[Any], *arguments: Any, dtype: DTypeLike, width: int = 0) -> Any:
        # A lazy result outlives the call, and should not hold on to the workers' memory.
        source = self if _has_state(arguments) else self.uncached or self
        tasks = source._tasks(partial(_cast, task, dtype), arguments)
        sizes = [partition.size for partition in self.partitions]
        return stacked(tasks, [(size, width) if width else (size,) for size in sizes], dtype)


class Partition(NamedTuple):
    """Where a block's rows and weights come from. The size is NaN where it is unknown."""

    rows: Delayed
    weights: Delayed | None = None
    start: int = 0
    # What the rows must hash to in every pass, as state and weights go by position.
    fingerprint: int | None = None
    size: float = np.nan


class Step(NamedTuple):
    """A task, and its arguments after the block."""

    task: Task[Any]
    arguments: Sequence[Any]


def compute_each(function: Callable[[Any], Any], parts: Sequence[Delayed]) -> tuple[Any, ...]:
    """`function` of each part. It is one node of the graph, which Dask does not look into."""
    shared = delayed(function, traverse=False)
    return compute(*(delayed(_call)(shared, part) for part in parts))


def _has_state(arguments: Sequence[Any]) -> bool:
    return any(isinstance(value, PerBlock) for value in arguments)


def _measure(convert: Convert, task: Callable[[Rows], Any], part: Any) -> tuple[int, int, Any]:
    X = convert(part)
    return len(X), _fingerprint(X), task(DenseRows(X)) if len(X) else None


def _fingerprint(X: Any) -> int:
    return zlib.crc32(X[:: 1 + len(X) // 1024].tobytes(), len(X))


def _as_rows(
    convert: Convert, part: Any, weights: Any = None, start: int = 0, fingerprint: int | None = None
) -> Rows:
    X = convert(part)
    if fingerprint is not None and fingerprint != _fingerprint(X):
        raise ValueError(
            "X gave other rows, or another order, when it was computed again. A merge or a shuffle "
            "can cause that. Call X = X.persist() first, or write X to Parquet and read it back."
        )
    return DenseRows(X, None if weights is None else np.asarray(weights, np.float64), start)


def _run(convert: Convert | None, steps: Sequence[Step], last: Step, *inputs: Any) -> Any:
    """Make a block from the first inputs, and put the others where `last` has a `PerBlock`."""
    block = inputs[0] if convert is None else _as_rows(convert, *inputs[:4])
    own = iter(inputs[4:])
    for task, arguments in steps:
        block = task(block, *arguments)
    return last.task(block, *(next(own) if isinstance(a, PerBlock) else a for a in last.arguments))


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


def _cast(task: Task[Any], dtype: DTypeLike, *arguments: Any) -> Any:
    return task(*arguments).astype(dtype, copy=False)


def _sum(*summaries: Any) -> Any:
    return reduce(operator.add, summaries)


def _partial_sums(summaries: list[Delayed]) -> list[Delayed]:
    while len(summaries) > FAN_IN:
        groups = range(0, len(summaries), FAN_IN)
        summaries = [delayed(_sum)(*summaries[i : i + FAN_IN]) for i in groups]
    return summaries


def _active_client() -> Any:
    """The client of the cluster that tasks go to, or None under a local scheduler."""
    client = getattr(get_scheduler(), "__self__", None)
    return client if hasattr(client, "scheduler_info") else None


def _memory_of_workers() -> int:
    if (client := _active_client()) is None:
        return ASSUMED_MEMORY
    # A large cluster reports on only a few of its workers.
    limits = [worker["memory_limit"] for worker in client.scheduler_info()["workers"].values()]
    return (min(limits, default=0) or ASSUMED_MEMORY) * len(client.nthreads())


# This is what a worker counts against its limit, and may spill to disk.
sizeof.register(Rows, lambda block: sum(map(sizeof, vars(block).values())))


def chunks_of(array: Any) -> list[Delayed]:
    """Each chunk of an array that is cut only between rows.

    The graph is not optimized. Fusing would give its keys other definitions than they have in the
    rest of our graphs, and the scheduler then warns of a deadlock and never forgets those tasks.

    With Dask's array query planning on, arrays lack `to_delayed` and `dask.array` lacks
    `from_delayed`. This function and `stacked` work either way.
    """
    if hasattr(array, "to_delayed"):
        return list(array.to_delayed(optimize_graph=False).ravel())
    planned = array.optimize()
    graph = planned.__dask_graph__()
    return [Delayed(key, graph) for key in flatten(planned.__dask_keys__())]


def stacked(chunks: Sequence[Delayed], shapes: Sequence[tuple[Any, ...]], dtype: DTypeLike) -> Any:
    """The array of these chunks, one below the other. A length is NaN if it is unknown."""
    pairs = zip(chunks, shapes, strict=True)
    return concatenate([from_delayed(chunk, shape, np.dtype(dtype)) for chunk, shape in pairs])
