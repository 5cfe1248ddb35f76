"""Dask's arrays and frames, partition by partition. Importing this needs the `dask` extra.

A collection is taken apart into a list of delayed partitions, each of which is read where it is
computed. The hard part is the order of the rows: after a shuffle, Dask may give them in another
order each time. So we plan each frame ourselves, in an order that repeats (*our order*), and refuse
labels or weights that go by another.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any
from uuid import uuid4

import numpy as np
from dask import config
from dask.array.core import Array
from dask.base import compute, is_dask_collection
from dask.delayed import Delayed, delayed
from narwhals.dependencies import get_pandas, is_dask_dataframe
from numpy.typing import DTypeLike

from clustering._core.blocks import PerBlock
from clustering._core.dask_blocks import DaskBlocks, Partition, chunks_of, compute_each, stacked
from clustering._core.types import Floats, Ints, Task
from clustering._tables.cells import TableSample, cells_of, is_frame
from clustering._tables.checks import (
    Table,
    ValueRange,
    as_weights,
    check_values,
    checked_block,
    summarize_weights,
    weight_unit,
)
from clustering._tables.schema import Schema


class DaskSource:
    """A Dask array or frame that is to be read. `read.MemorySource` is its counterpart."""

    def __init__(self, X: Any, user: str, encode: Callable[..., Floats]) -> None:
        if getattr(X, "ndim", 1) != 2 or not X.shape[1] > 0:
            raise ValueError(
                "X must have 2 dimensions and a known number of columns. Reshape your data with "
                "X.reshape(-1, 1) or X.to_frame() if it is one column, or call "
                "X.compute_chunk_sizes()."
            )
        self.X, self.n_columns, self.user, self.encode = X, X.shape[1], user, encode

    def sample(self, categories: Collection[int], sample_weight: Any) -> TableSample:
        parts, lengths = _partitions(self.X, measures=sample_weight is not None)
        weights: Sequence[Any] = [None] * len(parts)
        if sample_weight is not None:
            sized = [Partition(part, size=n) for part, n in zip(parts, lengths, strict=True)]
            weights = _split_weights(DaskBlocks(sized, self.n_columns, None), sample_weight)
        of_part = delayed(partial(_on_cells, TableSample.of, self.user), traverse=False)
        tasks = [of_part(x, categories, len(parts), w) for x, w in zip(parts, weights, strict=True)]
        sample = TableSample.concatenate(compute(*tasks))
        self._refuse_if_empty(sample.n_rows)
        return sample

    def table(self, schema: Schema, names: Any, sample_weight: Any, lazy: bool) -> Table:
        """The encoded rows. With `lazy`, nothing is computed, and they are checked when it is."""
        encode = partial(self.encode, schema=schema, is_dask=not _is_array(self.X))
        convert = partial(_on_cells, encode, self.user)
        # The types of the columns may be enough to refuse X, before anything is computed.
        dtype = convert(empty_like(self.X)).dtype
        rows = _blocks(self.X, schema.n_encoded, convert)
        if lazy:
            return Table(rows.map(checked_block, schema, self.user), schema, dtype, names)

        rows, ranges = rows.measure(ValueRange.of)
        self._refuse_if_empty(rows.n_rows)
        value_range, unit = reduce(operator.add, ranges), 1.0
        check_values(rows, value_range, schema, self.user)
        if sample_weight is not None:
            weights = _split_weights(rows, sample_weight)
            rows = rows.weighted(weights)
            unit = weight_unit(compute_each(summarize_weights, weights))
        rows = rows.cache(lambda block: block)  # So that later passes need not read and encode.
        return Table(rows, schema, dtype, names, unit, value_range)

    def _refuse_if_empty(self, n_rows: int) -> None:
        if not n_rows:
            raise ValueError(f"X has no rows, but {self.user} needs at least 1.")


def _blocks(X: Any, n_columns: int, convert: Callable[[Any], Any]) -> DaskBlocks:
    """A block for each partition, whose rows are `convert` of it."""
    parts = [Partition(part, size=length) for part, length in zip(*_partitions(X), strict=True)]
    if _is_array(X):
        return DaskBlocks(parts, n_columns, convert)
    # It keeps a new frame, which a later `X[name] = values` does not change.
    return FrameBlocks(parts, n_columns, convert, frame=_with_own_columns(X))


def _split_weights(rows: DaskBlocks, weights: Any) -> PerBlock:
    if is_dask_collection(weights):
        return rows.split(lazy_vector(weights), "sample_weight")
    return rows.split(as_weights(weights, rows.n_rows))


def _on_cells(function: Callable[..., Any], user: str, part: Any, *arguments: Any) -> Any:
    """`function` of a partition's cells, and of any other arguments."""
    if not isinstance(part, np.ndarray) and not is_frame(part):
        raise TypeError(
            f"The chunks of X are {type(part).__name__} objects, but must be dense NumPy arrays. "
            "Convert them with X.map_blocks, or pass a SciPy sparse matrix in memory to KMeans."
        )
    return function(cells_of(part, user), *arguments)


# --- Partitions, and the order of their rows ---


def _is_array(collection: Any) -> bool:
    return hasattr(collection, "numblocks")


def empty_like(collection: Any) -> Any:
    """An array or a pandas frame with no rows, and the columns of a Dask one."""
    if _is_array(collection):
        return np.empty((0, collection.shape[1]), collection.dtype)
    from dask.dataframe.dispatch import make_meta

    return make_meta(collection)


def _partitions(collection: Any, measures: bool = False) -> tuple[list[Delayed], Sequence[Any]]:
    """The parts of a collection, whole rows in each, and their lengths.

    An unknown length is NaN, or with `measures` is found by a pass over the collection.
    """
    if _is_array(collection):
        whole_rows = collection.rechunk({1: -1}) if collection.ndim == 2 else collection
        parts, lengths = chunks_of(whole_rows), whole_rows.chunks[0]
    else:
        # Dask's other ways to shuffle leave a partition's rows in a new order each time.
        with config.set({"dataframe.shuffle.method": "tasks"}):
            parts = _plan(collection)
        lengths = [np.nan] * len(parts)
    is_unknown = np.isnan(lengths).any()
    return parts, compute(*map(delayed(len), parts)) if measures and is_unknown else lengths


def _plan(frame: Any) -> list[Delayed]:
    """The partitions of a frame or a series, under Dask's present settings."""
    # Simplifying skips the columns that are not used. Optimizing would also merge small files,
    # but our results must line up with the partitions that the caller sees. Lowering once
    # settles the names of a shuffle on disk, which are random.
    return _with_own_columns(frame).simplify().lower_completely().to_delayed(optimize_graph=False)


def _with_own_columns(frame: Any, names: list[Any] | None = None) -> Any:
    """A frame whose partitions have just its columns, or these, in order; a series as it is.

    Dask does not see to that: those of `(X - X.mean())[["a"]]` have all the columns of X.
    """
    if frame.ndim == 1:
        return frame
    names = names or list(frame.columns)
    meta = empty_like(frame)[names]
    return frame.map_partitions(operator.getitem, names, meta=meta, enforce_metadata=False)


class InOurOrder(Array):
    """Values for each row of a frame, in the order in which `_partitions` gives the rows."""

    @staticmethod
    def __dask_optimize__(graph: Any, keys: Any, **_: Any) -> Any:
        """Leave the graph as it is, because our passes over the frame send the same keys unfused.

        Fusing would redefine those keys, and the scheduler would warn of a "different run_spec".
        """
        return graph

    @classmethod
    def of(cls, array: Any, **attributes: Any) -> Any:
        result = cls(array.dask, array.name, array.chunks, array.dtype)
        vars(result).update(attributes)
        return result


def _is_in_our_order(values: Any) -> bool:
    """A series is, as we plan its shuffles ourselves. A plain array has been planned by Dask."""
    is_series = is_dask_collection(values) and not _is_array(values)
    return is_series or isinstance(values, InOurOrder)


# A shuffle gives our order by chance in a few runs of a hundred, so one run proves little. An exact
# test would have to read Dask's plan, which is private.
N_SHUFFLE_TRIALS = 3


def refuse_misaligned(values: Any, frame: Any) -> None:
    """Refuse values that go by the caller's order of rows, if a shuffle makes that not ours."""
    if _is_in_our_order(values):
        return
    pairs = zip(_partitions(frame)[0], _plan(frame), strict=True)
    checks = [delayed(_are_equal)(ours, theirs) for ours, theirs in pairs if ours.key != theirs.key]
    if not all(all(compute(*checks)) for _ in range(N_SHUFFLE_TRIALS)):
        raise ValueError(
            "X has its rows in another order each time that it is computed, as it can after a "
            "merge or a shuffle, so labels, weights or examples cannot be matched to them by "
            "position. Give those as a column of the Dask frame, or call X = X.persist() first."
        )


def _are_equal(first: Any, second: Any) -> bool:
    return first.reset_index(drop=True).equals(second.reset_index(drop=True))


def lazy_vector(values: Any) -> Any:
    """A Dask series or 1-D array, as an array whose chunks have known lengths."""
    if values.ndim != 1:
        raise ValueError("sample_weight and labels must have 1 dimension: one value for each row.")
    parts, lengths = _partitions(values, measures=True)
    # Only the lengths matter here: the type is whatever each part turns out to have.
    arrays = [delayed(np.asanyarray)(part) for part in parts]
    vector = stacked(arrays, [(length,) for length in lengths], float)
    return InOurOrder.of(vector) if _is_in_our_order(values) else vector


def gather(values: Any) -> Any:
    """A Dask series or array in memory, in our order."""
    return np.concatenate(compute(*map(delayed(np.asarray), _partitions(values)[0])))


def take_lazy_rows(collection: Any, indices: Ints, take: Callable[[Any, Ints], Any]) -> Any:
    """The rows at these rising positions, each left in its partition. `take` works on one."""
    parts, lengths = _partitions(collection, measures=True)
    starts = np.cumsum([0, *lengths])
    groups = np.split(indices, indices.searchsorted(starts[1:-1]))
    within_parts = [group - start for group, start in zip(groups, starts, strict=False)]
    taken = list(map(delayed(take), parts, within_parts))
    if _is_array(collection):
        shapes = [(len(group), *collection.shape[1:]) for group in groups]
        return stacked(taken, shapes, collection.dtype)
    import dask.dataframe as dd

    # `from_delayed` would make text of objects, and refuse booleans with missing values.
    graph, keys = dict(delayed(list)(taken).dask), [part.key for part in taken]
    unknown_divisions = (None,) * (len(keys) + 1)
    return dd.from_graph(graph, empty_like(collection), unknown_divisions, keys, "taken")


# --- Lazy results that `assign` takes, on any Dask frame ---

# The name of our values while they sit among the caller's columns.
VALUES = "__clustering_values"


@dataclass
class FrameBlocks(DaskBlocks):
    """The blocks of a frame. What `map_concat` makes of them can become a column of it."""

    frame: Any = None

    def part_of(self, whole: Any) -> FrameBlocks:
        """The same blocks, whose results are to join a frame that has more columns than ours.

        Dask would plan the two frames apart, and might shuffle each into another order.
        """
        return replace(self, frame=_with_own_columns(whole, list(self.frame.columns)))

    def split(self, values: Any, name: str = "labels") -> PerBlock:
        refuse_misaligned(values, self.frame)
        return super().split(values, name)

    def map_concat(self, task: Task[Any], *arguments: Any, dtype: DTypeLike, width: int = 0) -> Any:
        values = InOurOrder.of(super().map_concat(task, *arguments, dtype=dtype, width=width))
        if width:
            return values
        if of_rows := self.on_any_part(task, *arguments):
            as_series = partial(_map_to_series, self.frame, of_rows, dtype)
            return AssignableArray.of(values, as_series=as_series)
        return AssignableArray.of(values, as_series=partial(_series_by_hash, self.frame, values))


def map_partitions(function: Callable[[Any], Any], X: Any, dtype: DTypeLike, width: int) -> Any:
    """The lazy array of a function's values for each partition, as the caller holds it."""
    results = _blocks(X, width, function)
    return results.map_concat(operator.attrgetter("X"), dtype=dtype, width=width)


def map_lazy_labels(function: Callable[[Ints], Ints], labels: Any) -> Any:
    """A function of each chunk of labels. If `assign` took the old ones, it takes the new."""
    mapped = labels.map_blocks(function, meta=np.empty(0, np.intp))
    if isinstance(labels, AssignableArray):
        return labels.of(mapped, as_series=labels.as_series, steps=(*labels.steps, function))
    return mapped


class AssignableArray(InOurOrder):
    """A lazy array with a value for each row of a frame, which `frame.assign` takes.

    Dask lines an array up with a frame by position, and cannot once its optimizer has rewritten the
    frame, as it does after arithmetic, a sort or a merge. A shuffle would even reorder the rows
    between the two. But `assign` also takes a function of the frame. So this array can be called,
    and then gives a series that is computed from the very partitions that it joins.
    """

    as_series: Callable[[], Any]
    # The functions that lead from the values of that series to ours, in turn.
    steps: tuple[Callable[[Any], Any], ...] = ()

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
        return _map_to_series(target, partial(_by_position, self.steps), self.dtype, series)


def _by_position(steps: Sequence[Callable[[Any], Any]], _: Any, series: Any) -> Any:
    return reduce(lambda values, step: step(values), steps, series.to_numpy())


def _map_to_series(frame: Any, function: Callable[..., Any], dtype: DTypeLike, *others: Any) -> Any:
    """A series of `function` of each partition, and of those of some other series.

    It passes through a frame with all the columns. Otherwise Dask may shuffle once for us and again
    for the columns that the caller goes on to use, each time into another order.
    """

    def add(part: Any, *others: Any) -> Any:
        values = function(part, *others) if len(part) else ()
        return part.assign(**{VALUES: np.asarray(values, dtype)})

    # Without a token, Dask would hash the whole model, and fail if it pickles in two ways.
    add.__dask_tokenize__ = partial(str, uuid4())  # type: ignore[attr-defined]
    meta = add(empty_like(frame))
    added = frame.map_partitions(add, *others, meta=meta, enforce_metadata=False, token="values")
    return added[VALUES]


def _series_by_hash(frame: Any, values: Any) -> Any:
    """A series of values that hold only for the rows of a fit, as labels under size limits do.

    They are gathered, and matched by the hash of each row to the order that a shuffle next leaves.
    """
    values, *hashes = compute(values, *map(delayed(_row_hashes), _partitions(frame)[0]))
    by_hash = values[np.concatenate(hashes).argsort(kind="stable")]

    def in_order_of_rows(hashes: Any) -> Any:
        """Each value at the rank of its row's hash. Equal rows keep their order."""
        return by_hash[hashes[VALUES].to_numpy().argsort(kind="stable").argsort()]

    next_hashes = _map_to_series(frame, _row_hashes, np.uint64).to_frame()
    # Unlike `repartition`, a reduction leaves Dask sure that what follows lines up with the frame.
    whole = next_hashes.reduction(copy, meta=empty_like(next_hashes), split_every=False)
    in_order = _map_to_series(whole, in_order_of_rows, values.dtype)
    row_numbers = _map_to_series(frame, lambda part: np.ones(len(part), int), int).cumsum()
    return _map_to_series(frame, _by_row_number, values.dtype, row_numbers, in_order)


def _row_hashes(part: Any) -> Any:
    return get_pandas().util.hash_pandas_object(part, index=False).to_numpy()


def _by_row_number(_: Any, row_numbers: Any, values: Any) -> Any:
    return values.to_numpy()[row_numbers.to_numpy(int) - 1]
