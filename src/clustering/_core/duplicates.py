"""Finding equal rows."""

import numpy as np

from clustering._core.distances import tiles
from clustering._core.types import Floats, Ints

# With fewer rows than this, looking for duplicates costs more than it can save.
MIN_ROWS = 10_000
# With more distinct rows than this share, a merged copy and its encoding would outgrow X.
MAX_DISTINCT_SHARE = 2 / 3


def few_distinct(X: Floats) -> bool:
    """Whether merging the duplicate rows is likely to pay."""
    if len(X) < MIN_ROWS:
        return False
    # If a third of the rows repeat others, a sample of this size has some equal pairs.
    sample = np.random.default_rng(0).choice(len(X), int(8 * len(X) ** 0.5), replace=False)
    if np.diff(np.sort(_keys(X[sample]))).all():
        return False
    return int(np.count_nonzero(np.diff(np.sort(_keys(X))))) < MAX_DISTINCT_SHARE * len(X)


def group_duplicates(X: Floats) -> tuple[Ints, Ints]:
    """The position of one row from each group of equal rows, and each row's group."""
    # Sorting values is several times faster than `argsort`, so the position rides in the low bits.
    low_bits = np.uint64(2 ** len(X).bit_length() - 1)
    tagged = _keys(X) & ~low_bits | np.arange(len(X), dtype=np.uint64)
    order = (np.sort(tagged) & low_bits).astype(np.intp)
    first = np.ones(len(X), bool)
    for tile in tiles(len(X) - 1, X.shape[1]):  # Equal keys prove nothing.
        rows = X[order[tile.start : tile.stop + 1]]
        first[1:][tile] = (rows[1:] != rows[:-1]) @ np.ones(X.shape[1], bool)
    groups = np.empty(len(X), np.intp)
    groups[order] = np.cumsum(first) - 1
    return order[first], groups


def distinct_rows(X: Floats, weights: Floats) -> tuple[Floats, Floats, Ints]:
    """The distinct rows in sorted order, their summed weights, and each row's place among them."""
    order = np.lexsort(X.T[::-1])
    rows = X[order]
    first = np.ones(len(X), bool)
    first[1:] = (rows[1:] != rows[:-1]).any(axis=1)
    place = np.empty(len(X), np.intp)
    place[order] = np.cumsum(first) - 1
    return rows[first], np.bincount(place, weights).astype(float), place


def _keys(X: Floats) -> np.typing.NDArray[np.uint64]:
    """A 64-bit hash of each row."""
    multipliers = np.random.default_rng(0).integers(2**64, size=X.shape[1], dtype=np.uint64)
    keys = np.empty(len(X), np.uint64)
    for tile in tiles(len(X), 4 * X.shape[1]):
        values = np.add(X[tile], 0.0, dtype=np.float64, order="C")  # Adding 0 turns −0 into 0.
        bits = values.view(np.uint64)
        # Round numbers differ only in their high bits, which a product would push out.
        keys[tile] = (bits ^ bits >> np.uint64(32)) @ (multipliers | np.uint64(1))
    return keys
