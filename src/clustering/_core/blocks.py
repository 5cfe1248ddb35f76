"""A table as blocks of rows, and map-reduce over them: the one seam for threads and Dask.

Every pass over all rows is a *task*: a pure function `task(block, *arguments)` of one block. The
algorithms are written against `RowBlocks`. `ArrayBlocks` runs their tasks on threads, and
`dask_blocks.DaskBlocks` runs the same tasks on a cluster.
"""

from __future__ import annotations

import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.random import PCG64, Generator
from numpy.typing import DTypeLike
from scipy import sparse

from clustering._core.distances import tiles
from clustering._core.rows import DenseRows, Rows, SparseRows, cut
from clustering._core.threads import OrderedSum, parallel_map
from clustering._core.types import ALL, Floats, Ints, StatefulTask, T, Task


class RowBlocks(ABC):
    """A table cut into blocks of rows."""

    n_rows: int
    n_columns: int
    # Otherwise the blocks are on Dask, and results for each row are lazy.
    in_memory: bool
    # The most rows, seeds or cells that an algorithm may gather from the blocks in one place.
    max_gathered: float = 100_000
    is_sparse: bool = False

    @abstractmethod
    def map(self, task: Task[Rows], *arguments: Any, width: int = 0) -> RowBlocks:
        """Replace each block by `task`'s, which has `width` columns if that number changes."""

    @abstractmethod
    def map_reduce(self, task: Task[T], *arguments: Any) -> T:
        """Run `task` on each block, and add up the results with `+`, in block order.

        To collect the results, let the task return a list of one item.
        """

    @abstractmethod
    def map_reduce_with_state(self, task: StatefulTask[T], *arguments: Any) -> tuple[PerBlock, T]:
        """`map_reduce` for a task that returns (state, summary). Each state stays by its block."""

    @abstractmethod
    def map_concat(self, task: Task[Any], *arguments: Any, dtype: DTypeLike, width: int = 0) -> Any:
        """Concatenate `task`'s results, as (n,) or (n, width). On Dask, the array is lazy.

        With a `width`, the task may be given a few rows at a time, so it can use neither their
        weights nor a `PerBlock`.
        """

    @abstractmethod
    def split(self, values: Any) -> PerBlock:
        """Cut one value for each row where the blocks are cut."""

    def map_state(self, state: PerBlock, function: Callable[..., Any], *arguments: Any) -> PerBlock:
        """Apply `function` to each block's own state. That takes no pass over the rows."""
        return PerBlock(function(own, *arguments) for own in state)

    def cache(self, task: Callable[[Rows], Rows]) -> RowBlocks:
        """`map`, for a task that only speeds up later passes. Dask may have no room for that."""
        return self.map(task)

    def prepared(self) -> RowBlocks:
        """The same rows, ready for many passes."""
        return self.cache(operator.methodcaller("prepared"))

    def part_of(self, whole: Any) -> RowBlocks:
        """The same rows, given the caller's table, of which they may be only some columns."""
        return self

    def gathered(self) -> ArrayBlocks:
        """The same rows, where a pass is cheap enough for a search to make thousands."""
        return ArrayBlocks.of(*collect(self))

    def map_concat_if_in_memory(self, task: Task[Any], *arguments: Any, dtype: DTypeLike) -> Any:
        """`map_concat`, or None if its result would be lazy and so keep the per-row state alive."""
        return self.map_concat(task, *arguments, dtype=dtype) if self.in_memory else None

    def take(self, indices: Ints) -> Floats:
        """The rows at these positions, dense."""
        rows = np.empty((len(indices), self.n_columns))
        for places, found in self.map_reduce(_take, indices):
            rows[places] = found
        return rows


class PerBlock(tuple[Any, ...]):
    """One value for each block. Passed to a task, it arrives as that block's own value."""

    @staticmethod
    def pick(arguments: Sequence[Any], position: int) -> list[Any]:
        """The arguments as the block at `position` sees them."""
        return [value[position] if isinstance(value, PerBlock) else value for value in arguments]

    def field(self, position: int) -> PerBlock:
        """One part of each block's value, where that is a tuple."""
        return PerBlock(value[position] for value in self)


def refuse_other_length(length: int, n_rows: int, name: str) -> None:
    """Insist on one value for each row."""
    if length != n_rows:
        raise ValueError(f"{name} has {length} values, but X has {n_rows} rows. Give one for each.")


def _contents(block: Rows) -> list[tuple[Any, Floats]]:
    return [(block.subset(ALL), block.weights_of())]


def collect(rows: RowBlocks, task: Task[Any] = _contents, *arguments: Any) -> tuple[Any, Floats]:
    """Stack the rows and the weights that `task` picks from each block; by default, all of them."""
    parts, weights = zip(*rows.map_reduce(task, *arguments), strict=True)
    X = sparse.vstack(parts, format="csr") if sparse.issparse(parts[0]) else np.concatenate(parts)
    return X, np.concatenate(weights)


def _take(block: Rows, indices: Ints) -> list[tuple[Ints, Floats]]:
    places = np.flatnonzero((indices >= block.start) & (indices < block.start + len(block)))
    return [(places, block.read(indices[places] - block.start))]


# --- Blocks in memory ---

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


class ArrayBlocks(RowBlocks):
    """Blocks in this process, whose tasks run on the thread pool."""

    in_memory = True
    max_gathered = np.inf

    def __init__(self, blocks: Sequence[Rows], X: Any = None) -> None:
        # X is the array that the blocks are cut from, if they still are.
        self._blocks, self._X = blocks, X
        self.n_columns = blocks[0].n_columns
        self.is_sparse = blocks[0].is_sparse
        self.n_rows = sum(map(len, blocks))

    @classmethod
    def of(cls, X: Any, weights: Floats | None = None) -> ArrayBlocks:
        """Cut an array or a CSR matrix into blocks.

        The edges depend on X alone, so sums add in the same order on any number of threads.
        """
        X, kind = (X.tocsr(), SparseRows) if sparse.issparse(X) else (X, DenseRows)
        n_rows, count = X.shape[0], _block_count(X)
        edges = [n_rows * position // count for position in range(count + 1)]
        blocks: list[Rows] = []
        for start, stop in pairwise(edges):
            own_weights = None if weights is None else weights[start:stop]
            blocks.append(kind(cut(X, start, stop), own_weights, start))
        return cls(blocks, X)

    def _run(self, task: Task[T], arguments: Sequence[Any]) -> list[T]:
        blocks, positions = self._blocks, range(len(self._blocks))
        return parallel_map(lambda i: task(blocks[i], *PerBlock.pick(arguments, i)), positions)

    def take(self, indices: Ints) -> Floats:
        return self._blocks[0].read(indices) if len(self._blocks) == 1 else super().take(indices)

    def gathered(self) -> ArrayBlocks:
        return self

    def joined(self) -> DenseRows:
        """All of the dense rows as one block, without a copy if they are cut from one array."""
        blocks: Any = self._blocks
        X = np.concatenate([block.X for block in blocks]) if self._X is None else self._X
        weights, divisors = np.concatenate([block.weights_of() for block in blocks]), None
        if any(block.divisors is not None for block in blocks):
            divisors = np.concatenate([block.divided(1.0).divisors for block in blocks])
        return DenseRows(X, weights, 0, divisors)

    def split(self, values: Any) -> PerBlock:
        values = np.asarray(values)
        refuse_other_length(len(values), self.n_rows, "labels")
        return PerBlock(values[block.start : block.start + len(block)] for block in self._blocks)

    def map(self, task: Task[Rows], *arguments: Any, width: int = 0) -> ArrayBlocks:
        blocks = self._run(task, arguments)
        are_views = all(new.X is old.X for new, old in zip(blocks, self._blocks, strict=True))
        return ArrayBlocks(blocks, self._X if are_views else None)

    def map_reduce(self, task: Task[T], *arguments: Any) -> T:
        return reduce(operator.add, self._run(task, arguments))

    def map_reduce_with_state(self, task: StatefulTask[T], *arguments: Any) -> tuple[PerBlock, T]:
        if len(self._blocks) == 1:  # A small table's time goes to such overhead.
            state, summary = task(self._blocks[0], *PerBlock.pick(arguments, 0))
            return PerBlock([state]), summary
        total, positions = OrderedSum(), PerBlock(range(len(self._blocks)))

        def run(block: Rows, position: int, *own: Any) -> Any:
            state, summary = task(block, *own)
            total.add(position, summary)
            return state

        return PerBlock(self._run(run, (positions, *arguments))), total.value

    def map_concat(self, task: Task[Any], *arguments: Any, dtype: DTypeLike, width: int = 0) -> Any:
        if not width:
            return np.concatenate(self._run(task, arguments), dtype=dtype)
        table = np.empty((self.n_rows, width), dtype)

        def fill(block: Rows) -> None:
            # The table is filled in place and by tiles, so that it is held only once.
            results = table[block.start : block.start + len(block)]
            entries = width if block.is_sparse else 4 * max(width, block.n_columns)
            for tile in tiles(len(block), entries):
                part = type(block)(block.subset(tile), start=block.start + tile.start)
                results[tile] = task(part, *arguments)

        parallel_map(fill, self._blocks)
        return table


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


# --- Sampling ---


def sample_rows(rows: RowBlocks, size: float, rng: Generator) -> tuple[Any, Floats]:
    """About `size` rows, or all that have weight if those are no more, and weights for them."""
    count, weight = rows.map_reduce(count_and_weight)
    size = size if count > size else np.inf
    return poisson_sample(rows, rng, _inclusion_probabilities, size, count, weight)


def sample_blocks(rows: RowBlocks, size: float, rng: Generator) -> RowBlocks:
    """`sample_rows` as blocks in memory; or all the rows, if they are hardly more."""
    if rows.n_rows <= 2 * size:
        return rows.gathered()
    return ArrayBlocks.of(*sample_rows(rows, size, rng))


def count_and_weight(block: Rows) -> Floats:
    """The number of rows with positive weight, and their total weight."""
    weights = block.weights_of()
    return np.array([np.count_nonzero(weights), weights.sum()])


def _inclusion_probabilities(block: Rows, size: float, count: float, weight: float) -> Floats:
    """πᵢ = size · (wᵢ / Σw + 1 / n) / 2, so neither heavy nor light rows crowd out the rest."""
    weights = block.weights_of()
    share = (weights / weight + 1 / count) / 2
    return np.where(weights > 0, size * share, 0)


def poisson_sample(
    rows: RowBlocks, rng: Generator, probabilities: Task[Floats], *arguments: Any
) -> tuple[Any, Floats]:
    """Poisson sampling: keep row i independently with probability πᵢ, at the weight wᵢ / πᵢ.

    With those Horvitz–Thompson weights, a sum over the sample is unbiased for the sum over all
    rows. `probabilities` is a task that gives π.
    """
    return collect(rows, _sample_block, new_seed(rng), probabilities, *arguments)


def _sample_block(
    block: Rows, seed: int, probabilities: Task[Floats], *arguments: Any
) -> list[tuple[Any, Floats]]:
    probability = np.minimum(probabilities(block, *arguments), 1)
    kept = np.flatnonzero(uniforms(block, seed) < probability)
    return [(block.subset(kept), block.weights_of(kept) / probability[kept])]


def uniforms(block: Rows, seed: int) -> Floats:
    """One uniform draw for each row, which does not depend on where blocks begin."""
    return Generator(PCG64(seed).advance(block.start)).random(len(block))


def new_seed(rng: Generator) -> int:
    """A seed for `uniforms`: tasks are pure, so their randomness comes from the caller."""
    return int(rng.integers(2**63))


def gather_rows(rows: RowBlocks) -> tuple[Floats, Floats]:
    """All rows that have weight, as one float64 array, and their weights."""
    return collect(rows, _rows_with_weight)


def _rows_with_weight(block: Rows) -> list[tuple[Floats, Floats]]:
    kept = block.weights_of().nonzero()[0]
    return [(block.read(kept), block.weights_of(kept))]
