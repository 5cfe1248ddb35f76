"""Dask's arrays and frames, as lists of partitions. Importing this needs the `dask` extra."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from dask import config
from dask.array.core import Array
from dask.base import compute, is_dask_collection
from dask.delayed import Delayed, delayed

from clustering._core.dask_arrays import chunks_of, stacked
from clustering._core.types import Ints


class InOurOrder(Array):
    """A value for each row of a frame, in the order in which `partitions_of` gives the rows."""

    @classmethod
    def of(cls, array: Any) -> Any:
        return cls(array.dask, array.name, array.chunks, array.dtype)


def is_array(collection: Any) -> bool:
    return hasattr(collection, "numblocks")


def empty_like(collection: Any) -> Any:
    """An array or a pandas frame with no rows, and the columns of a Dask one."""
    if is_array(collection):
        return np.empty((0, collection.shape[1]), collection.dtype)
    from dask.dataframe.dispatch import make_meta

    return make_meta(collection)


def as_promised(collection: Any) -> Any:
    """A frame whose partitions have just its columns, in their order; a series as it is.

    Dask does not see to that: those of `(X - X.mean())[["a"]]` have all the columns of X.
    """
    if collection.ndim == 1:
        return collection
    names, meta = list(collection.columns), empty_like(collection)
    return collection.map_partitions(operator.getitem, names, meta=meta, enforce_metadata=False)


def partitions_of(collection: Any) -> tuple[list[Delayed], list[float]]:
    """The parts of a collection, whole rows in each, and their lengths: NaN where unknown."""
    if is_array(collection):
        whole_rows = collection.rechunk({1: -1}) if collection.ndim == 2 else collection
        return chunks_of(whole_rows), list(whole_rows.chunks[0])
    # Dask's other ways to shuffle leave a partition's rows in a new order each time.
    with config.set({"dataframe.shuffle.method": "tasks"}):
        parts = _planned(as_promised(collection))
    return parts, [np.nan] * len(parts)


def _planned(frame: Any) -> list[Delayed]:
    # Simplifying skips the columns that are not used. Optimizing would also merge small files,
    # but our results must line up with the partitions that the caller sees. Lowering once
    # settles the names of a shuffle on disk, which are random.
    return frame.simplify().lower_completely().to_delayed(optimize_graph=False)


def _is_in_our_order(values: Any) -> bool:
    """A series is, as we plan its shuffles ourselves. Another array has been planned already."""
    is_series = is_dask_collection(values) and not is_array(values)
    return is_series or isinstance(values, InOurOrder)


def refuse_misaligned(values: Any, frame: Any) -> None:
    """Refuse values that go by the caller's order of rows, if a shuffle makes that not ours."""
    if _is_in_our_order(values):
        return
    pairs = zip(partitions_of(frame)[0], _planned(as_promised(frame)), strict=True)
    shuffled = [(ours, theirs) for ours, theirs in pairs if ours.key != theirs.key]
    if not all(compute(*(delayed(_are_equal)(*pair) for pair in shuffled))):
        raise ValueError(
            "X has its rows in another order each time, as it can after a merge or a shuffle, so "
            "labels, weights or examples by position do not line up with them. Give those as a "
            "column of the Dask frame, or call X = X.persist() first."
        )


def _are_equal(first: Any, second: Any) -> bool:
    return first.reset_index(drop=True).equals(second.reset_index(drop=True))


def _measured_partitions(collection: Any) -> tuple[list[Delayed], list[int]]:
    """`partitions_of`, with a pass over the collection if that is the way to know the lengths."""
    parts, lengths = partitions_of(collection)
    if np.isnan(lengths).any():
        lengths = list(compute(*map(delayed(len), parts)))
    return parts, [int(length) for length in lengths]


def as_vector(values: Any) -> Any:
    """A Dask series or 1-D array, as an array whose chunks have known lengths."""
    if values.ndim != 1:
        raise ValueError("sample_weight and labels must have 1 dimension: one value for each row.")
    parts, lengths = _measured_partitions(values)
    # Only the lengths matter here: the type is whatever each part turns out to have.
    arrays = [delayed(np.asanyarray)(part) for part in parts]
    vector = stacked(arrays, [(length,) for length in lengths], float)
    return InOurOrder.of(vector) if _is_in_our_order(values) else vector


def gathered(values: Any) -> Any:
    """A Dask series or array in memory, in the order in which we read rows."""
    return np.concatenate(compute(*map(delayed(np.asarray), partitions_of(values)[0])))


def take_rows(collection: Any, indices: Ints, take: Callable[[Any, Ints], Any]) -> Any:
    """The rows at these rising positions, each left in its partition. `take` works on one."""
    parts, lengths = _measured_partitions(collection)
    starts = np.cumsum([0, *lengths])
    groups = np.split(indices, indices.searchsorted(starts[1:-1]))
    taken = [
        delayed(take)(part, group - start)
        for part, group, start in zip(parts, groups, starts[:-1], strict=True)
    ]
    if is_array(collection):
        shapes = [(len(group), *collection.shape[1:]) for group in groups]
        return stacked(taken, shapes, collection.dtype)
    import dask.dataframe as dd

    # `from_delayed` would make text of objects, and refuse booleans with gaps.
    whole = delayed(list)(taken)
    keys = [part.key for part in taken]
    unknown_divisions = (None,) * (len(keys) + 1)
    return dd.from_graph(dict(whole.dask), empty_like(collection), unknown_divisions, keys, "taken")
