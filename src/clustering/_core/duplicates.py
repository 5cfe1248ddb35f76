"""Finding equal rows."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from clustering._core.dense_rows import DenseRows
from clustering._core.distances import pick_rows, tiles
from clustering._core.rows import Rows
from clustering._core.types import Floats, Ints

# With fewer rows than this, looking for duplicates costs more than it can save.
MIN_ROWS = 10_000
# With more distinct rows than this share, a merged copy and its weights would outgrow X.
MAX_DISTINCT_SHARE = 0.6
# If a third of n rows repeat others, a sample of this many times √n has some equal pairs.
BIRTHDAY_FACTOR = 8


@dataclass(frozen=True, eq=False)
class MergedRows(DenseRows):
    """The distinct rows of a block, each with the weight of all its copies."""

    # Where each row of that block went.
    groups: Ints = field(kw_only=True)


def merge_duplicates(block: Rows) -> Rows:
    """The block with equal rows merged into weights, where that pays. See `unmerge`."""
    if not isinstance(block, DenseRows) or not _has_many_duplicates(block.X):
        return block
    first, groups = group_duplicates(block.X)
    if len(first) > MAX_DISTINCT_SHARE * len(block):
        return block
    weights = np.bincount(groups, block.weights).astype(float)
    divisors = None if block.divisors is None else block.divisors[first]
    return MergedRows(block.X[first], weights, block.start, divisors, groups=groups)


def unmerge(block: Rows, values: Ints) -> Ints:
    """Turn a value for each row of the block into one for each row before the merge."""
    return values.take(block.groups) if isinstance(block, MergedRows) else values


def _has_many_duplicates(X: Floats) -> bool:
    if len(X) < MIN_ROWS:
        return False
    size = int(BIRTHDAY_FACTOR * len(X) ** 0.5)
    sample = np.random.default_rng(0).choice(len(X), size, replace=False)
    n_repeats = np.count_nonzero(np.diff(np.sort(_keys(X[sample]))) == 0)
    # That many repeats need at least as many equal pairs, of which the sample sees (size / n)².
    expected = (1 - MAX_DISTINCT_SHARE) * BIRTHDAY_FACTOR**2
    return bool(n_repeats > expected / 2)


def group_duplicates(X: Floats) -> tuple[Ints, Ints]:
    """The position of one row from each group of equal rows, and each row's group."""
    order = _order_by_key(X)
    is_first = np.ones(len(X), bool)
    for tile in tiles(len(X) - 1, 4 * X.shape[1]):  # Equal keys prove nothing.
        pairs = order[tile.start : tile.stop + 1]
        rows = pick_rows(X, pairs)
        differs = rows[1:] != rows[:-1]
        is_first[1:][tile] = differs @ np.ones(X.shape[1], bool)  # A quick `any` along short rows.
    groups: Ints = np.empty(len(X), np.int32) if len(X) < 2**31 else np.empty(len(X), np.intp)
    groups[order] = np.cumsum(is_first) - 1
    return order[is_first], groups


def _order_by_key(X: Floats) -> Ints:
    # Sorting values is several times faster than `argsort`, so the position rides in the low bits.
    low_bits = np.uint64(2 ** len(X).bit_length() - 1)
    tagged = _keys(X) & ~low_bits
    tagged |= np.arange(len(X), dtype=np.uint64)
    tagged.sort()
    return (tagged & low_bits).astype(np.intp)


def _keys(X: Floats) -> NDArray[np.uint64]:
    """A 64-bit hash of each row."""
    multipliers = np.random.default_rng(0).integers(2**64, size=X.shape[1], dtype=np.uint64)
    keys = np.empty(len(X), np.uint64)
    for tile in tiles(len(X), 4 * X.shape[1]):
        values = np.add(X[tile], 0.0, dtype=np.float64, order="C")  # Adding 0 turns −0 into 0.
        bits = values.view(np.uint64)
        # Round numbers differ only in their high bits, which a product would push out.
        keys[tile] = (bits ^ bits >> np.uint64(32)) @ (multipliers | np.uint64(1))
    return keys
