"""Dask's arrays and frames, as lists of partitions. Importing this needs the `dask` extra."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from dask.array.core import Array
from dask.base import compute
from dask.delayed import Delayed, delayed
from narwhals.dependencies import get_pandas

from clustering._core.dask_arrays import chunks_of, stacked
from clustering._core.types import Ints


def unwrapped(collection: Any) -> Any:
    """The Dask array inside an xarray DataArray; any other collection as it is."""
    return collection.data if hasattr(collection, "dims") else collection


def two_dimensional(collection: Any) -> Any:
    """A Dask frame or array of rows."""
    X = unwrapped(collection)
    if getattr(X, "ndim", 1) != 2 or not X.shape[1] > 0:
        raise ValueError(
            "X must have 2 dimensions and a known number of columns. Reshape your data with "
            "X.reshape(-1, 1) or X.to_frame() if it is one column, or call X.compute_chunk_sizes()."
        )
    return X


def is_array(collection: Any) -> bool:
    return hasattr(collection, "numblocks")


def empty_like(frame: Any) -> Any:
    """A pandas frame with no rows, and the columns of a Dask frame."""
    from dask.dataframe.dispatch import make_meta

    return make_meta(frame)


def partitions_of(collection: Any) -> tuple[list[Delayed], list[float]]:
    """The parts of a collection, whole rows in each, and their lengths: NaN where unknown."""
    if is_array(collection):
        whole_rows = collection.rechunk({1: -1}) if collection.ndim == 2 else collection
        return chunks_of(whole_rows), list(whole_rows.chunks[0])
    if _will_be_merged(collection):
        # Our results must line up with the partitions that the caller sees. Simplifying still
        # skips the columns that are not used.
        parts = collection.simplify().to_delayed(optimize_graph=False)
    else:
        parts = collection.to_delayed()
    return parts, [np.nan] * len(parts)


def _will_be_merged(frame: Any) -> bool:
    return frame.optimize().npartitions != frame.npartitions


def measured_partitions(collection: Any) -> tuple[list[Delayed], list[int]]:
    """`partitions_of`, with a pass over the collection if that is the way to know the lengths."""
    parts, lengths = partitions_of(collection)
    if np.isnan(lengths).any():
        lengths = list(compute(*map(delayed(len), parts)))
    return parts, [int(length) for length in lengths]


def as_vector(values: Any) -> Any:
    """A Dask series or 1-D array, as an array whose chunks have known lengths."""
    if values.ndim != 1:
        raise ValueError("sample_weight and labels must have 1 dimension: one value for each row.")
    parts, lengths = measured_partitions(unwrapped(values))
    # Only the lengths matter here: the type is whatever each part turns out to have.
    arrays = [delayed(np.asanyarray)(part) for part in parts]
    return stacked(arrays, [(length,) for length in lengths], float)


class AssignableArray(Array):
    """A lazy array that can become a column of a frame whose partitions Dask will merge.

    Dask merges those of a Parquet file when few columns are read, and can then line up no array
    with the frame. But `assign` also takes a function, so this array can be called, and then
    gives a series that is merged along with the frame.
    """

    series: Any

    def __call__(self, _: Any) -> Any:
        return self.series


def assignable(values: Any, frame: Any, of_rows: Callable[[Any], Any] | None) -> Any:
    """One value for each row of a Dask frame, made such that `frame.assign` takes them."""
    if not _will_be_merged(frame):
        return values
    meta = None, values.dtype
    if of_rows is None:
        ones = frame.map_partitions(partial(_as_series, _ones, int), meta=(None, int))
        whole = delayed(np.asarray)(values)
        series = ones.cumsum().map_partitions(_by_row_number, whole, meta=meta)
    else:
        series = frame.map_partitions(partial(_as_series, of_rows, values.dtype), meta=meta)
    parts = values.dask, values.name, values.chunks, values.dtype
    result = AssignableArray(*parts)  # type: ignore[no-untyped-call]
    result.series = series
    return result


def _as_series(of_rows: Callable[[Any], Any], dtype: Any, part: Any) -> Any:
    """The values of a partition's rows, under its index."""
    values = of_rows(part) if len(part) else np.empty(0, dtype)
    return get_pandas().Series(values, index=part.index)


def _ones(part: Any) -> Ints:
    return np.ones(len(part), int)


def _by_row_number(numbers: Any, values: Any) -> Any:
    """The values of the rows that have these numbers, counted from 1."""
    return get_pandas().Series(values[numbers.to_numpy(int) - 1], index=numbers.index)


def take_rows(collection: Any, indices: Ints) -> Any:
    """The rows at these rising positions, each left in its partition."""
    collection = unwrapped(collection)
    parts, lengths = measured_partitions(collection)
    starts = np.cumsum([0, *lengths])
    groups = np.split(indices, indices.searchsorted(starts[1:-1]))
    taken = [
        delayed(_take)(part, group - start)
        for part, group, start in zip(parts, groups, starts, strict=False)
    ]
    if is_array(collection):
        shapes = [(len(group), *collection.shape[1:]) for group in groups]
        return stacked(taken, shapes, collection.dtype)
    import dask.dataframe as dd

    return dd.from_delayed(taken, meta=empty_like(collection))


def _take(part: Any, positions: Ints) -> Any:
    return part.take(positions, axis=0)
