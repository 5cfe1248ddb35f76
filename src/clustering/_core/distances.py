"""Squared Euclidean distances in float64: exact from differences, or from one matrix product.

The product expands |x − c|² into |x|² − 2·x·c + |c|², which cancels where x and c are close to
each other and far from the origin. Whatever that leaves in doubt is settled from differences.
"""

import math
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from clustering._core.types import ALL, Bools, Floats, Index, Ints

# A float32 table of this many entries stays in cache, yet keeps NumPy off the GIL for a while.
TILE_ENTRIES = 2**19
# A product of fewer rows is inefficient, so wide tiles may be MAX_OVERRUN times too large.
MIN_TILE_ROWS = 512
MAX_OVERRUN = 8
# Below this many multiplications, differences cost less than the calls that a product takes.
TINY_JOB = 2**17
# With so few columns or points, differences cost less than a product.
FEW_COLUMNS = 8
FEW_POINTS = 2
# An expanded float64 distance under this share of |x|² + |c|² has lost too many digits.
CANCELED = 2.0**-14


def tiles(n_rows: int, width: int, entries: int = TILE_ENTRIES) -> list[slice]:
    """Cut rows into even runs whose tables, `width` entries to a row, stay in cache."""
    fitting = entries // width
    if fitting < MIN_TILE_ROWS:
        fitting = max(min(MIN_TILE_ROWS, MAX_OVERRUN * entries // width), 1)
    if n_rows <= fitting:
        return [slice(0, n_rows)]
    n_tiles = math.ceil(n_rows / fitting)
    size = math.ceil(n_rows / n_tiles)
    if size % MIN_TILE_ROWS == 0:  # A stride of a power of two can halve the speed of a product.
        size += 16
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]


def pick_rows(X: Any, index: Index) -> Any:
    """`X[index]` for an array or a CSR array, by the quickest way."""
    if isinstance(index, slice):
        is_all = index is ALL or index.indices(X.shape[0]) == (0, X.shape[0], 1)
        return X if is_all else X[index]
    if is_plain(X):
        return X.take(index, axis=0)
    is_by_column = isinstance(X, np.ndarray) and is_plain(X.T)
    return X.T.take(index, axis=1).T if is_by_column else X[index]


def is_plain(X: Any) -> bool:
    """Whether X is an array in C order, and aligned: one that Dask has sent may not be.

    Given any other, `take` first copies all of it.
    """
    return isinstance(X, np.ndarray) and X.flags.c_contiguous and X.flags.aligned


def squared_norms(points: Floats) -> Floats:
    """Squared length of each point, along the last axis."""
    return np.einsum("...i,...i->...", points, points)


def squared_distances(a: Floats, b: Floats) -> Floats:
    """The (len(a), len(b)) table from float64 differences: what every fast path must match."""
    return cdist(a, b, "sqeuclidean")


def accurate_distances(a: Floats, b: Floats) -> Floats:
    """`squared_distances` to about ten digits, and faster with many columns."""
    is_small = a.size * len(b) < TINY_JOB
    if is_small or a.shape[1] <= FEW_COLUMNS or min(len(a), len(b)) <= FEW_POINTS:
        return squared_distances(a, b)
    table, size = _expand(a, b)
    canceled = np.flatnonzero(~(table > CANCELED * size))
    for tile in tiles(len(canceled), a.shape[1]):
        i, j = np.divmod(canceled[tile], len(b))
        table[i, j] = squared_norms(a[i] - b[j])
    return table


def within(a: Floats, b: Floats, radius: float) -> Bools:
    """Exactly `squared_distances(a, b) <= radius**2`, and faster with many columns."""
    limit = radius * radius
    if a.shape[1] <= FEW_COLUMNS // 2:  # The product's table is quick to compare.
        return squared_distances(a, b) <= limit
    table, size = _expand(a, b)
    n_roundings = a.shape[1] + 4
    doubt = 4 * n_roundings * np.finfo(np.float64).eps * size.max()
    inside = table <= limit - doubt
    maybe = table <= limit + doubt
    if np.count_nonzero(inside) < np.count_nonzero(maybe):
        rim = np.flatnonzero((inside != maybe).any(axis=0))
        inside[:, rim] = squared_distances(a, b[rim]) <= limit
    return inside


def _expand(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """The float64 table about the middle of `a`, and the size of the terms in each column."""
    origin = a.mean(axis=0)
    # [−2·a, |a|², 1] · [b, 1, |b|²] is the squared distance.
    left, right = np.empty((len(a), a.shape[1] + 2)), np.empty((len(b), a.shape[1] + 2))
    a_norms = squared_norms(np.subtract(a, origin, out=left[:, :-2]))
    b_norms = squared_norms(np.subtract(b, origin, out=right[:, :-2]))
    left[:, :-2] *= -2
    left[:, -2], left[:, -1] = a_norms, 1
    right[:, -2], right[:, -1] = 1, b_norms
    return left @ right.T, b_norms + a_norms.max()


def locate_minimum(table: Floats) -> Ints:
    """Where the minimum of each column lies, along the axis before last; the last, if it repeats.

    Several times faster than `argmin`, as every step vectorizes along the long axis.
    """
    count = table.shape[-2]
    position = np.arange(count, dtype=np.min_scalar_type(count))[:, None]
    is_minimum = table == table.min(axis=-2, keepdims=True)
    return (is_minimum.view(np.uint8) * position).max(axis=-2)


def own_and_other(table: Floats, labels: Ints) -> tuple[Floats, Floats]:
    """Each column's entry at its label, and its least other entry. Overwrites `table`."""
    n_columns = table.shape[1]
    places = np.multiply(labels, n_columns, dtype=np.intp)
    places += np.arange(n_columns)
    entries = table.reshape(-1)
    own = entries.take(places)
    entries[places] = np.inf
    return own, entries.reshape(table.shape).min(axis=0)


def two_least(table: Floats, guess: Ints | None = None) -> tuple[Ints, Floats, Floats]:
    """Where each column's least entry lies, that entry, and the next least. Overwrites `table`.

    Only the columns where the guess is wrong are searched. Among ties, any may win.
    """
    if guess is None:
        places = locate_minimum(table)
        return places, *own_and_other(table, places)
    places, (least, next_least) = guess.copy(), own_and_other(table, guess)
    wrong = (next_least < least).nonzero()[0]
    rest = table.take(wrong, axis=1)
    places[wrong] = locate_minimum(rest)
    guessed = least[wrong]
    least[wrong], third = own_and_other(rest, places[wrong])
    next_least[wrong] = np.minimum(guessed, third)
    return places, least, next_least
