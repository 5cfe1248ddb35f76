"""Between Dask arrays and lists of their chunks.

With Dask's array query planning on, arrays lack `to_delayed` and `dask.array` lacks
`from_delayed`. These functions work either way.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from dask.array.core import concatenate, from_delayed
from dask.core import flatten
from dask.delayed import Delayed
from numpy.typing import DTypeLike


def chunks_of(array: Any) -> list[Delayed]:
    """Each chunk of an array that is cut only between rows."""
    if hasattr(array, "to_delayed"):
        return list(array.to_delayed().ravel())
    planned = array.optimize()
    graph = planned.__dask_graph__()
    return [Delayed(key, graph) for key in flatten(planned.__dask_keys__())]


def stacked(chunks: Sequence[Delayed], shapes: Sequence[tuple[Any, ...]], dtype: DTypeLike) -> Any:
    """The array of these chunks, one below the other. A length is NaN if it is unknown."""
    pairs = zip(chunks, shapes, strict=True)
    return concatenate([from_delayed(chunk, shape, np.dtype(dtype)) for chunk, shape in pairs])
