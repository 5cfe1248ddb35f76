"""What can be asked of a table without reading its values."""

from collections import Counter
from collections.abc import Callable
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals import dependencies
from scipy import sparse

from clustering._core.types import Ints
from clustering._tables.messages import listed


def is_lazy(X: object) -> bool:
    """Whether X is a Dask collection. If Dask was never imported, it is not."""
    dask = dependencies.get_dask()
    return dask is not None and not isinstance(X, np.ndarray) and dask.is_dask_collection(X)


def is_frame(X: object) -> bool:
    """Whether X is a frame in memory, of pandas, polars, Arrow or the like."""
    return not isinstance(X, np.ndarray) and dependencies.is_into_dataframe(X)


def is_one_row(X: Any) -> bool:
    """Whether X is a single row, which is not worth waking any thread for."""
    if isinstance(X, list):
        return len(X) == 1
    return not is_lazy(X) and getattr(X, "shape", ())[:1] == (1,)


def header_of(X: Any) -> Any:
    """A frame in memory with the columns of X; None if X is no frame."""
    if isinstance(X, np.ndarray):
        return None
    if dependencies.is_polars_lazyframe(X):
        raise TypeError("X is a polars LazyFrame. Call X.collect() first.")
    if dependencies.is_dask_dataframe(X):
        from clustering._tables.lazy import empty_like

        return empty_like(X)
    return X if is_frame(X) else None


def column_names(X: Any) -> list[Any] | None:
    """The names of a frame's columns, which must differ."""
    header = header_of(X)
    if header is None:
        return None
    # narwhals refuses repeated names in its own words, so they are read without it.
    is_arrow = dependencies.is_pyarrow_table(header)
    names = list(header.column_names if is_arrow else header.columns)
    repeated = [repr(name) for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise ValueError(
            f"X has duplicate column names: {listed(repeated)}. Rename or drop the repeats."
        )
    return names


def as_sparse(X: Any, from_frame: bool) -> Any:
    """X if it is a sparse matrix; with `from_frame`, a pandas frame of sparse columns as one."""
    if from_frame and dependencies.is_pandas_dataframe(X):
        is_sparse = X.shape[1] and all(map(_leaves_out_zeros, X.dtypes))
        return X.sparse.to_coo() if is_sparse else None
    return X if sparse.issparse(X) else None


def _leaves_out_zeros(dtype: Any) -> bool:
    """Whether a pandas type is sparse as a matrix is. By default it leaves out NaN instead."""
    left_out = getattr(dtype, "fill_value", None)
    return isinstance(left_out, Real | np.bool_) and bool(left_out == 0)


def converts_whole(dtype: Any) -> bool:
    """Whether NumPy has this narwhals type, so that a frame of such becomes an array at once."""
    is_real = dtype.is_integer() or dtype.is_float() or dtype == nw.Boolean
    return is_real and dtype not in (nw.Int128, nw.UInt128)


def is_plain(X: Any) -> bool:
    """Whether `np.asarray` makes numbers of an array or a frame, and loses no gap."""
    if is_frame(X):
        dtypes = nw.from_native(X, eager_only=True).schema.dtypes()
        if not all(map(converts_whole, set(dtypes))):
            return False
    return not np.ma.isMaskedArray(X) and np.asarray(X).dtype.kind in "biuf"


def as_vector(values: Any) -> Any:
    """One value for each row, as `RowBlocks.split` takes them: Dask's become an array."""
    if is_lazy(values):
        from clustering._tables import lazy

        return lazy.as_vector(values)
    return values


def assignable(values: Any, X: Any, of_rows: Callable[[Any], Any] | None = None) -> Any:
    """One value for each row of X, fit to become a column of it.

    `of_rows` gives the values of any rows in memory. Without it, all values are held at once.
    """
    if dependencies.is_dask_dataframe(X):
        from clustering._tables import lazy

        return lazy.assignable(values, X, of_rows)
    return values


def take_rows(X: Any, indices: Ints) -> Any:
    """The rows at these rising positions, in the kind of container that X is."""
    if is_lazy(X):
        from clustering._tables import lazy

        return lazy.take_rows(X, indices)
    if is_frame(X) or dependencies.is_into_series(X):
        return nw.from_native(X, allow_series=True)[indices].to_native()
    if isinstance(X, list | tuple):
        return [X[i] for i in indices]
    return X.tocsr()[indices] if sparse.issparse(X) else np.asanyarray(X)[indices]


def take_columns(X: Any, positions: Ints) -> Any:
    """The columns at these positions, in the kind of container that X is."""
    if dependencies.is_dask_dataframe(X):
        return X[list(X.columns[positions])]
    if is_frame(X):
        return nw.from_native(X, eager_only=True)[:, positions.tolist()].to_native()
    if is_lazy(X) or sparse.issparse(X):
        return X[:, positions]
    array = np.asanyarray(X)
    is_mixed_list = array.dtype.kind == "U" and not isinstance(X, np.ndarray)
    return (np.asarray(X, object) if is_mixed_list else array)[:, positions]


def in_library(frame: Any, library: str) -> Any:
    """A frame as one of "pandas" or "polars", with the types of its columns."""
    wrapped = nw.from_native(frame, eager_only=True)
    return wrapped.to_pandas() if library == "pandas" else wrapped.to_polars()


def as_objects(frame: Any) -> Any:
    """A frame as an array of Python objects."""
    wrapped = nw.from_native(frame, eager_only=True)
    objects = np.empty(wrapped.shape, object)
    for position, series in enumerate(wrapped.iter_columns()):
        objects[:, position] = series.to_list()
    return objects
