"""The seam between the algorithms and wherever the rows are.

Every pass over all rows is a task: a pure function `task(block, *arguments)` of one block.
The algorithms are written against `RowBlocks`, so they run on threads and on Dask alike.
"""

import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from clustering._core.dense_rows import DenseRows
from clustering._core.distances import tiles
from clustering._core.rows import Rows
from clustering._core.sparse_rows import SparseRows, cut
from clustering._core.threads import parallel_map
from clustering._core.types import ALL, Floats, Ints

Summary = TypeVar("Summary")
Result = TypeVar("Result")

# A block needs about this many entries for threads to gain more than they lose waiting for the
# GIL. A row's own bookkeeping counts as ROW_ENTRIES of them, and a sparse value as SPARSE_COST.
BLOCK_ENTRIES = 3 * 2**18
ROW_ENTRIES = 16
SPARSE_COST = 8
MIN_BLOCK_ROWS = 256
# Each block goes over all of the dense centers. That is little beside a sparse block's own work if
# it has this many values for each column.
MIN_COLUMN_VALUES = 16
# Past FEW_BLOCKS, blocks grow as fast as their number does, up to MAX_GROWTH times that size.
FEW_BLOCKS = 2
MAX_GROWTH = 8
# Under this many, the number of blocks is a power of two, to divide evenly among cores.
MANY_BLOCKS = 64


class PerBlock(tuple[Any, ...]):
    """One value for each block. Passed to a task, it arrives as that block's own value."""

    @staticmethod
    def pick(arguments: Sequence[Any], position: int) -> list[Any]:
        """The arguments as the block at `position` sees them."""
        return [value[position] if isinstance(value, PerBlock) else value for value in arguments]

    def field(self, position: int) -> "PerBlock":
        """One part of each block's value, where that is a tuple."""
        return PerBlock(value[position] for value in self)


class RowBlocks(ABC):
    """A table cut into blocks of rows."""

    n_columns: int
    # For the estimators, whose results are lazy otherwise. Algorithms never ask.
    in_memory: bool
    # The most rows, seeds or cells that an algorithm may gather from the blocks in one place.
    max_gathered: float = 100_000
    is_sparse: bool = False

    @property
    @abstractmethod
    def n_rows(self) -> int: ...

    @abstractmethod
    def map(self, task: Callable[..., Rows], *arguments: Any, width: int = 0) -> "RowBlocks":
        """Replace each block by `task`'s, which has `width` columns if that number changes."""

    @abstractmethod
    def sweep(self, task: Callable[..., Summary], *arguments: Any) -> Summary:
        """Add up `task`'s summaries with `+`, in block order."""

    @abstractmethod
    def advance(
        self, task: Callable[..., tuple[Any, Summary]], *arguments: Any
    ) -> tuple[PerBlock, Summary]:
        """`sweep`, for a task that also returns per-row state, which stays with its block."""

    @abstractmethod
    def join(
        self, task: Callable[..., Any], *arguments: Any, dtype: DTypeLike, width: int = 0
    ) -> Any:
        """Stack `task`'s results: one value for each row, or `width` values."""

    @abstractmethod
    def revise(self, state: PerBlock, function: Callable[..., Any], *arguments: Any) -> PerBlock:
        """`function` of each block's own state. That takes no pass over the rows."""

    @abstractmethod
    def split(self, values: Any) -> PerBlock:
        """Cut one value for each row where the blocks are cut."""

    @abstractmethod
    def cache(self, task: Callable[[Rows], Rows]) -> "RowBlocks":
        """`map`, for a task that only speeds up later passes. Skipped if there is no room."""

    def prepared(self) -> "RowBlocks":
        """The same rows, ready for many passes."""
        return self.cache(operator.methodcaller("prepared"))

    def gathered(self) -> "RowBlocks":
        """The same rows, where a pass is cheap enough for a search to make thousands."""
        parts, weights = zip(*self.sweep(_contents), strict=True)
        return ArrayBlocks.of(np.concatenate(parts), np.concatenate(weights))

    def join_now(self, task: Callable[..., Any], *arguments: Any, dtype: DTypeLike) -> Any:
        """`join`, or None if its result would be lazy and so keep the per-row state alive."""
        return None

    def take(self, indices: Ints) -> Floats:
        """The rows at these positions, dense."""
        rows = np.empty((len(indices), self.n_columns))
        for places, found in self.sweep(_take, indices):
            rows[places] = found
        return rows


def refuse_other_length(length: int, n_rows: int, name: str) -> None:
    """Insist on one value for each row."""
    if length != n_rows:
        raise ValueError(f"{name} has {length} values, but X has {n_rows} rows. Give one for each.")


def _contents(block: Rows) -> list[tuple[Floats, Floats]]:
    return [(block.subset(ALL), block.weights_of())]


def _take(block: Rows, indices: Ints) -> list[tuple[Ints, Floats]]:
    places = np.flatnonzero((indices >= block.start) & (indices < block.start + len(block)))
    return [(places, block.read(indices[places] - block.start))]


def _block_count(X: Any) -> int:
    n_rows, n_columns = X.shape
    entries, most = X.size + ROW_ENTRIES * n_rows, n_rows // MIN_BLOCK_ROWS
    if sparse.issparse(X):
        entries = SPARSE_COST * X.nnz + ROW_ENTRIES * n_rows
        most = min(most, X.nnz // (MIN_COLUMN_VALUES * n_columns))
    count = entries // BLOCK_ENTRIES
    # Threads wait for one another in a block's many short calls, so blocks grow with the table.
    if count > FEW_BLOCKS:
        count = max(math.isqrt(count * FEW_BLOCKS), count // MAX_GROWTH)
    count = max(min(count, most), 1)
    return count if count >= MANY_BLOCKS else 2 ** (count.bit_length() - 1)


class ArrayBlocks(RowBlocks):
    """Blocks in this process, whose tasks run on the thread pool."""

    in_memory = True
    max_gathered = np.inf

    def __init__(self, blocks: Sequence[Rows]) -> None:
        self._blocks = blocks
        self.n_columns = blocks[0].n_columns
        self.is_sparse = blocks[0].is_sparse
        self._n_rows = sum(map(len, blocks))

    @property
    def n_rows(self) -> int:
        return self._n_rows

    @classmethod
    def of(cls, X: Any, weights: Floats | None = None) -> "ArrayBlocks":
        """Cut an array or a CSR matrix into blocks.

        The edges depend on X alone, so sums add in the same order on any number of threads.
        """
        is_sparse = sparse.issparse(X)
        X = X.tocsr() if is_sparse else X
        n_rows, count = X.shape[0], _block_count(X)
        edges = [n_rows * position // count for position in range(count + 1)]
        blocks: list[Rows] = []
        for start, stop in pairwise(edges):
            own_weights = None if weights is None else weights[start:stop]
            if is_sparse:
                blocks.append(SparseRows(cut(X, start, stop), own_weights, start))
            else:
                blocks.append(DenseRows(X[start:stop], own_weights, start))
        return cls(blocks)

    def _run(self, task: Callable[..., Result], arguments: Sequence[Any]) -> list[Result]:
        if len(self._blocks) == 1:
            return [task(self._blocks[0], *PerBlock.pick(arguments, 0))]
        return parallel_map(
            lambda i: task(self._blocks[i], *PerBlock.pick(arguments, i)),
            range(len(self._blocks)),
        )

    def cache(self, task: Callable[[Rows], Rows]) -> "ArrayBlocks":
        return self.map(task)

    def revise(self, state: PerBlock, function: Callable[..., Any], *arguments: Any) -> PerBlock:
        return PerBlock(function(own, *arguments) for own in state)

    def take(self, indices: Ints) -> Floats:
        return self._blocks[0].read(indices) if len(self._blocks) == 1 else super().take(indices)

    def gathered(self) -> "ArrayBlocks":
        return self

    def join_now(self, task: Callable[..., Any], *arguments: Any, dtype: DTypeLike) -> Any:
        return self.join(task, *arguments, dtype=dtype)

    def split(self, values: Any) -> PerBlock:
        values = np.asarray(values)
        refuse_other_length(len(values), self.n_rows, "labels")
        return PerBlock(values[block.start : block.start + len(block)] for block in self._blocks)

    def map(self, task: Callable[..., Rows], *arguments: Any, width: int = 0) -> "ArrayBlocks":
        return ArrayBlocks(self._run(task, arguments))

    def sweep(self, task: Callable[..., Summary], *arguments: Any) -> Summary:
        return reduce(operator.add, self._run(task, arguments))

    def advance(
        self, task: Callable[..., tuple[Any, Summary]], *arguments: Any
    ) -> tuple[PerBlock, Summary]:
        states, summaries = zip(*self._run(task, arguments), strict=True)
        return PerBlock(states), reduce(operator.add, summaries)

    def join(
        self, task: Callable[..., Any], *arguments: Any, dtype: DTypeLike, width: int = 0
    ) -> Any:
        if not width:
            return np.concatenate(self._run(task, arguments), dtype=dtype)
        table = np.empty((self.n_rows, width), dtype)
        has_state = any(isinstance(value, PerBlock) for value in arguments)

        def fill(block: Rows, *own: Any) -> None:
            # Filled in place and by tiles, the table is held only once.
            results = table[block.start : block.start + len(block)]
            parts = tiles(len(block), width if block.is_sparse else 4 * max(width, block.n_columns))
            if has_state or len(parts) == 1:
                results[:] = task(block, *own)
                return
            for tile in parts:
                weights = None if block.weights is None else block.weights[tile]
                part = type(block)(block.subset(tile), weights, block.start + tile.start)
                results[tile] = task(part, *own)

        self._run(fill, arguments)
        return table
