"""One block of rows, dense or sparse, and what a task may ask of it.

`Rows` is the interface through which the algorithms read rows, measure distances and sum by
cluster. `DenseRows` and `SparseRows` implement it, so no algorithm is written twice.
"""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import field, replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import csc_array

from clustering._core.distances import (
    CANCELED,
    LONG_SEARCH,
    NARROW,
    TINY_JOB,
    DistanceBounds,
    Float32Rows,
    accurate_distances,
    is_plain,
    pick_rows,
    serves_as_is,
    squared_distances,
    squared_norms,
    tiles,
)
from clustering._core.types import ALL, Floats, Frozen, Index, Ints

# The least width of a long tile, for each row's labels and bounds.
LONG_TILE_WIDTH = 32


class Rows(Frozen, ABC):
    """Consecutive rows of a table. X is the caller's memory, and is never written to.

    An `index` is `ALL`, or an array of positions; `subset`, `read` and `distances` take any slice.
    """

    is_sparse: ClassVar[bool] = False

    X: Any
    # None if all are 1.
    weights: Floats | None = None
    # The position of the first row in the whole table.
    start: int = 0
    # The rows in float32, if `prepared` has kept them. Only dense rows are kept so.
    encoded: Float32Rows | None = field(default=None, kw_only=True)

    def __len__(self) -> int:
        return self.X.shape[0]

    @property
    def n_columns(self) -> int:
        return self.X.shape[1]

    def weights_of(self, index: Index = ALL) -> Floats:
        """The weights of the indexed rows."""
        return np.ones(self.count(index)) if self.weights is None else self.weights[index]

    def count(self, index: Index) -> int:
        """The number of indexed rows."""
        return len(range(self.X.shape[0])[index] if isinstance(index, slice) else index)

    def in_tiles(self, index: Index, width: int) -> list[tuple[slice, Index]]:
        """For each tile of the indexed rows: its place among them, and its index in the block."""
        parts = [tile for tile in tiles(self.count(index), width) if tile.stop]
        return [(tile, tile if isinstance(index, slice) else index[tile]) for tile in parts]

    @abstractmethod
    def prepared(self) -> Rows:
        """The same rows, with whatever is worth keeping for many passes."""

    @abstractmethod
    def read(self, index: Index = ALL) -> Floats:
        """The indexed rows as a dense float64 array, which must not be written to."""

    @abstractmethod
    def subset(self, index: Index) -> Any:
        """The indexed rows as a float array or a sparse matrix, whichever X is."""

    @abstractmethod
    def divided(self, divisors: float | Floats) -> Rows:
        """The rows divided by one number, or each by its own."""

    @abstractmethod
    def distances(self, centers: Floats, index: Index = ALL) -> Floats:
        """The (centers, indexed rows) table of squared distances, to about ten digits."""

    def rough_distances(
        self, centers: Floats, index: Index = ALL, margin: float = 100, by_row: bool = False
    ) -> Floats:
        """`distances` that are at least `margin` times their errors. Zeros are exact.

        `by_row` asks for the layout in which each row's own distances are quick to search.
        """
        if self.encoded is None or self.is_tiny(index, len(centers)):
            return self.distances(centers, index)
        with np.errstate(over="ignore", invalid="ignore"):
            rows = self.to_float32(index)
            rough = rows.rough_distances(rows.encode(centers), by_row)
            uncertain = np.flatnonzero(~(rough.min(axis=0) > margin * rows.small_errors()))
        table = rough.astype(np.float64)
        table[:, uncertain] = self.distances(centers, block_positions(index, uncertain))
        return table

    @abstractmethod
    def to_float32(self, index: Index) -> Float32Rows:
        """The indexed rows, at least one, in float32. The caller silences warnings of overflow."""

    @abstractmethod
    def is_tiny(self, index: Index, k: int) -> bool:
        """Whether float32 would cost more than it saves, for these rows and k centers."""

    @abstractmethod
    def exactly_nearest(self, centers: Floats, index: Index) -> Ints:
        """What `nearest` returns, from float64 alone."""

    def nearest(self, centers: Floats, index: Index = ALL) -> Ints:
        """The nearest center to each indexed row. Ties go to the lowest number."""
        if self.is_tiny(index, len(centers)):
            return self.exactly_nearest(centers, index)
        labels = np.empty(self.count(index), np.intp)
        is_uncertain = np.zeros(len(labels), bool)
        with np.errstate(over="ignore", invalid="ignore"):
            for tile, rows in self.float32_tiles(index, len(centers)):
                labels[tile], is_uncertain[tile] = rows.nearest(centers)
        if len(uncertain := is_uncertain.nonzero()[0]):
            labels[uncertain] = self.exactly_nearest(centers, block_positions(index, uncertain))
        return labels

    def nearest_with_bounds(self, centers: Floats, index: Index = ALL) -> DistanceBounds:
        """`nearest`, with Hamerly's bounds."""
        labels = np.empty(self.count(index), np.int32)
        own, other = np.empty((2, len(labels)), np.float32)
        with np.errstate(over="ignore", invalid="ignore"):
            for tile, rows in self.float32_tiles(index, len(centers)):
                labels[tile], own[tile], other[tile] = rows.bounds(centers)
        if len(uncertain := (~(own < other)).nonzero()[0]):
            labels[uncertain] = self.exactly_nearest(centers, block_positions(index, uncertain))
            own[uncertain], other[uncertain] = np.inf, 0
        return DistanceBounds(labels, own, other)

    def float32_tiles(self, index: Index, k: int) -> Iterator[tuple[slice, Float32Rows]]:
        """Each tile's place among the indexed rows, and its rows, which the next may overwrite."""
        parts = self.in_tiles(index, self.search_width(k))
        if self.encoded is None or k >= LONG_SEARCH or len(parts) < 2:
            return ((tile, self.to_float32(part)) for tile, part in parts)
        scratch = np.empty(self.count(parts[0][1]) * (self.search_width(k) + 1), np.float32)
        return ((tile, self.encoded.subset(part, scratch)) for tile, part in parts)

    def search_width(self, k: int) -> int:
        """The entries that a search holds for each row: its distances, and a dense row's copy.

        Many centers take long to encode, so they get long tiles, whose tables are made in parts.
        """
        if self.is_sparse:
            return k
        return k + self.n_columns if k < LONG_SEARCH else max(self.n_columns // 4, LONG_TILE_WIDTH)

    @abstractmethod
    def squared_errors(self, centers: Floats, labels: Ints) -> Floats:
        """Each row's squared distance to its own center."""

    @abstractmethod
    def sums(self, index: Index, labels: Ints, weights: Floats, k: int, anchor: Floats) -> Any:
        """Σ weight·(row − anchor) over the indexed rows, by label: (k, d), perhaps sparse.

        `anchor` is one point, or one for each label. For sparse rows it is zero, about which they
        stay sparse. The sums of no rows need only broadcast.
        """


def block_positions(index: Index, places: Ints) -> Ints:
    """The positions in the block of the rows at these places among the indexed ones."""
    if isinstance(index, slice):
        return (index.start or 0) + (index.step or 1) * places
    return index[places]


# --- Dense rows ---


# To find the least of a row's distances costs as much as this many more columns.
PAIR_COLUMNS = 4
# A block that is tiny for this many centers will hardly ever need float32.
USUAL_CENTERS = 32
# A block of fewer entries keeps a float32 copy even if that is as large as itself.
SMALL_COPY = 2**19
# Distances of about ten digits may be in the wrong order if they differ by less than this share.
NEAR_TIE = 1e-6


class DenseRows(Rows):
    """Rows of a float32 or float64 array in any memory layout."""

    # Rows are divided by these as they are read, which spares a copy of X.
    divisors: Floats | None = None

    def subset(self, index: Index) -> Floats:
        rows = pick_rows(self.X, index)
        return rows if self.divisors is None else rows / self.divisors[index, None]

    def read(self, index: Index = ALL) -> Floats:
        rows = self.subset(index)
        return rows.astype(np.float64, order="C", copy=not is_plain(rows))

    def divided(self, divisors: float | Floats) -> DenseRows:
        if self.divisors is not None:
            divisors = divisors * self.divisors
        return replace(self, divisors=np.broadcast_to(divisors, len(self)), encoded=None)

    def prepared(self) -> DenseRows:
        """With a float32 copy, if that saves enough time to be worth its memory.

        A long block keeps none if it is narrow, and so quick to convert again, or if the copy would
        be as large as the block itself.
        """
        if self.X.size < SMALL_COPY:
            is_worth_keeping = not self.is_tiny(ALL, USUAL_CENTERS)
        else:
            is_float64 = self.X.dtype == np.float64 or self.divisors is not None
            is_worth_keeping = self.n_columns > NARROW and (is_float64 or serves_as_is(self.X))
        return self.with_float32() if is_worth_keeping else self

    def with_float32(self) -> DenseRows:
        """The same rows, which keep their float32 form."""
        with np.errstate(over="ignore", invalid="ignore"):
            return replace(self, encoded=self.to_float32(ALL))

    def to_float32(self, index: Index) -> Float32Rows:
        if self.encoded is None:
            divisors = None if self.divisors is None else self.divisors[index, None]
            return Float32Rows.of(pick_rows(self.X, index), divisors)
        return self.encoded.subset(index)

    def is_tiny(self, index: Index, k: int) -> bool:
        return self.count(index) * k * (self.n_columns + PAIR_COLUMNS) < TINY_JOB

    def distances(self, centers: Floats, index: Index = ALL) -> Floats:
        return accurate_distances(centers, self.read(index))

    def exactly_nearest(self, centers: Floats, index: Index) -> Ints:
        if self.is_tiny(index, len(centers)):
            return squared_distances(self.subset(index), centers).argmin(axis=1)
        labels = np.empty(self.count(index), np.intp)
        for tile, part in self.in_tiles(index, 4 * (len(centers) + self.n_columns)):
            rows = self.read(part)
            table = accurate_distances(rows, centers)
            # Only differences can tell which of two all but equal distances is the less.
            is_tied = (table <= (1 + NEAR_TIE) * table.min(axis=1, keepdims=True)).sum(axis=1) != 1
            table[is_tied] = squared_distances(rows[is_tied], centers)
            labels[tile] = table.argmin(axis=1)
        return labels

    def squared_errors(self, centers: Floats, labels: Ints) -> Floats:
        errors = np.empty(len(self))
        for tile in tiles(len(self), 4 * self.n_columns):
            differences = centers.take(labels[tile], axis=0)
            differences -= self.subset(tile)
            errors[tile] = squared_norms(differences)
        return errors

    def sums(self, index: Index, labels: Ints, weights: Floats, k: int, anchor: Floats) -> Floats:
        if not len(labels):  # With many centers, each block's table of zeros would be large.
            return np.zeros((1, self.n_columns))
        sums, width = np.zeros((k, self.n_columns)), 4 * self.n_columns
        # If a tile has fewer than k rows, it should meet few of the sums.
        if is_sorted := len(tiles(k, width)) > 1:
            order = labels.argsort(kind="stable")
            index, labels, weights = block_positions(index, order), labels[order], weights[order]
        for tile, part in self.in_tiles(index, width):
            rows = self.read(part)
            if anchor.ndim == 2:
                own = anchor.take(labels[tile], axis=0)
                rows = np.subtract(rows, own, out=own)
            elif np.count_nonzero(anchor):
                rows = rows - anchor
            low, high = (int(labels[tile][0]), int(labels[tile][-1]) + 1) if is_sorted else (0, k)
            sums[low:high] += sums_by_label(rows, labels[tile] - low, high - low, weights[tile])
        return sums


# --- Sparse rows ---


# Expanded distances that differ by less than this share of ‖x‖² + ‖c‖² may be in the wrong order.
TIED = 2.0**-40


class SparseRows(Rows):
    """Rows of a float64 CSR array without repeated entries. The block is never made dense."""

    is_sparse: ClassVar[bool] = True

    # The rows' squared lengths, if they are kept.
    norms: Floats | None = field(default=None, kw_only=True)

    def subset(self, index: Index) -> Any:
        return pick_rows(self.X, index)

    def read(self, index: Index = ALL) -> Floats:
        return self.subset(index).toarray()

    def divided(self, divisors: float | Floats) -> SparseRows:
        for_each_value = np.broadcast_to(divisors, len(self)).repeat(np.diff(self.X.indptr))
        return replace(self, X=_with_values(self.X, self.X.data / for_each_value), norms=None)

    def prepared(self) -> SparseRows:
        return replace(self, norms=self._norms_of(self.X, ALL))

    def _norms_of(self, X: Any, index: Index) -> Floats:
        if self.norms is None:
            return _with_values(X, np.square(X.data)).sum(axis=1)
        return self.norms[index]

    def _expanded(self, centers: Floats, index: Index) -> tuple[Floats, Floats]:
        """The (centers, rows) table of ‖x‖² − 2·x·c + ‖c‖², and that of ‖x‖² + ‖c‖²."""
        X = self.subset(index)
        size = squared_norms(centers)[:, None] + self._norms_of(X, index)
        return size - 2 * _products(X, centers).T, size

    def distances(self, centers: Floats, index: Index = ALL) -> Floats:
        table, size = self._expanded(centers, index)
        near, rows = np.divmod(np.flatnonzero(table < CANCELED * size), table.shape[1])
        table[near, rows] = _from_differences(self.X, block_positions(index, rows), centers, near)
        return table

    def to_float32(self, index: Index) -> Float32Rows:
        X = self.subset(index)
        points = _with_values(X, X.data.astype(np.float32))
        norms = self._norms_of(points, index).astype(np.float32)
        # About zero, the rows stay sparse.
        return Float32Rows(np.zeros(1), points, norms, n_terms=int(np.diff(X.indptr).max()))

    def is_tiny(self, index: Index, k: int) -> bool:
        """Converting the dense centers does not pay for fewer stored values than columns."""
        return bool(self.count(index) * self.X.nnz <= len(self) * self.n_columns)

    def exactly_nearest(self, centers: Floats, index: Index) -> Ints:
        labels = np.empty(self.count(index), np.intp)
        for tile, part in self.in_tiles(index, len(centers)):
            table, size = self._expanded(centers, part)
            labels[tile] = table.argmin(axis=0)
            is_candidate = table <= table.min(axis=0) + TIED * size.max(axis=0)
            if len(tied := np.flatnonzero(is_candidate.sum(axis=0) > 1)):
                accurate = self.distances(centers, block_positions(part, tied))
                labels[tile][tied] = accurate.argmin(axis=0)
        return labels

    def squared_errors(self, centers: Floats, labels: Ints) -> Floats:
        X = self.X
        products = centers.ravel(order="F").take(_flat_positions(X, labels, len(centers)))
        products *= X.data
        size = self._norms_of(X, ALL) + squared_norms(centers).take(labels)
        errors = size - 2 * _with_values(X, products).sum(axis=1)
        canceled = np.flatnonzero(errors < CANCELED * size)
        errors[canceled] = _from_differences(X, canceled, centers, labels[canceled])
        return errors

    def sums(self, index: Index, labels: Ints, weights: Floats, k: int, anchor: Floats) -> Any:
        assert not anchor.any()
        return sums_by_label(self.subset(index), labels, k, weights)


def cut(X: Any, start: int, stop: int) -> Any:
    """Some consecutive rows, which share X's memory if they can. Sparse ones become float64."""
    if not sparse.issparse(X):
        return X[start:stop]
    pointers = X.indptr[start : stop + 1]
    stored = slice(pointers[0], pointers[-1])
    # The constructor would copy a small part of a large array.
    rows = sparse.csr_array((stop - start, X.shape[1]))
    rows.data, rows.indices = X.data[stored].astype(np.float64, copy=False), X.indices[stored]
    rows.indptr = pointers - pointers[0]
    return rows


def _with_values(X: Any, values: Floats) -> Any:
    """A CSR array with other values in the same places."""
    other = copy.copy(X)  # The constructor would check the indices, and perhaps copy them.
    other.data = values
    return other


def _products(X: Any, centers: Floats) -> Floats:
    """The (rows, centers) table of dot products."""
    if centers.flags.f_contiguous or not 0 < X.nnz <= X.shape[1]:
        return X @ centers.T
    # That would copy all of the centers, and these rows meet few of their columns.
    packed = sparse.csr_array((X.data, np.arange(X.nnz), X.indptr), (X.shape[0], X.nnz))
    return packed @ centers.T[X.indices]


def _from_differences(X: Any, rows: Ints, centers: Floats, labels: Ints) -> Floats:
    """The squared distance from each of these rows to one center, where the product canceled."""
    squares = np.empty(len(rows))
    for tile in tiles(len(rows), 64 * X.shape[1]) if len(rows) else ():
        squares[tile] = squared_norms(X[rows[tile]].toarray() - centers[labels[tile]])
    return squares


# --- Sums by label ---


# To set up a sparse array takes as long as to add this many values one at a time.
FEW_VALUES = 2**13


def sums_by_label(rows: Any, labels: Ints, k: int, weights: Floats | None = None) -> Any:
    """Sⱼ = Σ wᵢ xᵢ over the rows i with label j, as (k, d).

    Rows in an array give an array, and rows in a CSR array give `SparseSums`.
    """
    n, d = rows.shape
    weights = np.ones(n) if weights is None else weights
    if not isinstance(rows, np.ndarray):
        are_ones = (weights == 1).all()
        values = rows.data if are_ones else rows.data * weights.repeat(np.diff(rows.indptr))
        return SparseSums((k, d), [(_flat_positions(rows, labels, k), values)])
    if 0 < rows.size < FEW_VALUES:
        places = d * labels.astype(np.intp, copy=False) + np.arange(d)[:, None]
        return np.bincount(places.ravel(), (weights * rows.T).ravel(), k * d).reshape(k, d)
    return csc_array((weights, labels, np.arange(n + 1)), (k, n)) @ rows


class SparseSums(Frozen):
    """A (k, d) table of sums, as lists of terms that are yet to be added up.

    With many columns, a block's terms are far fewer than the entries of a table of its own.
    """

    shape: tuple[int, int]
    # Each is the places of some terms in the table, read by columns, and their values.
    terms: list[tuple[Ints, Floats]]

    def __add__(self, other: SparseSums) -> SparseSums:
        return SparseSums(self.shape, self.terms + other.terms)

    def added_to(self, table: Floats | None = None) -> Floats:
        """The sums as an array, on top of those in `table`."""
        sums = np.zeros(self.shape, order="F") if table is None else table.copy(order="F")
        for places, values in self.terms:
            # Given the dtype of an unpickled array, and not the very same object, `at` is slow.
            np.add.at(sums.T.reshape(-1), places, values.view(np.float64))
        return sums

    # NumPy then leaves `table + sums` to this class.
    __array_ufunc__, __radd__ = None, added_to


def _flat_positions(X: Any, labels: Ints, k: int) -> Ints:
    """For each stored value, the position of (its row's label, its column) in a Fortran (k, d)."""
    kind = np.int32 if k * X.shape[1] < 2**31 else np.int64
    places = np.multiply(X.indices, k, dtype=kind)
    places += labels.astype(kind).repeat(np.diff(X.indptr))
    return places


# --- Duplicate rows ---


# With fewer rows than this, looking for duplicates costs more than it can save.
MIN_ROWS = 10_000
# With more distinct rows than this share, a merged copy and its weights would outgrow X.
MAX_DISTINCT_SHARE = 0.6
# By the birthday paradox, if a third of n rows repeat others, a sample of this many times √n rows
# has some equal pairs.
BIRTHDAY_FACTOR = 8


def group_duplicates(X: Floats) -> tuple[Ints, Ints]:
    """The position of one row from each group of equal rows, and each row's group."""
    order = _order_by_hash(X)
    is_first = np.ones(len(X), bool)
    for tile in tiles(len(X) - 1, 4 * X.shape[1]):  # Equal hashes prove nothing.
        pairs = order[tile.start : tile.stop + 1]
        rows = pick_rows(X, pairs)
        differs = rows[1:] != rows[:-1]
        is_first[1:][tile] = differs @ np.ones(X.shape[1], bool)  # A quick `any` along short rows.
    groups: Ints = np.empty(len(X), np.int32) if len(X) < 2**31 else np.empty(len(X), np.intp)
    groups[order] = np.cumsum(is_first) - 1
    return order[is_first], groups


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
    n_repeats = np.count_nonzero(np.diff(np.sort(_row_hashes(X[sample]))) == 0)
    # That many repeats need at least as many equal pairs, of which the sample sees (size / n)².
    expected = (1 - MAX_DISTINCT_SHARE) * BIRTHDAY_FACTOR**2
    return bool(n_repeats > expected / 2)


def _order_by_hash(X: Floats) -> Ints:
    # Sorting values is several times faster than `argsort`, so the position rides in the low bits.
    low_bits = np.uint64(2 ** len(X).bit_length() - 1)
    tagged = _row_hashes(X) & ~low_bits
    tagged |= np.arange(len(X), dtype=np.uint64)
    tagged.sort()
    return (tagged & low_bits).astype(np.intp)


def _row_hashes(X: Floats) -> NDArray[np.uint64]:
    """A 64-bit hash of each row."""
    multipliers = np.random.default_rng(0).integers(2**64, size=X.shape[1], dtype=np.uint64)
    hashes = np.empty(len(X), np.uint64)
    for tile in tiles(len(X), 4 * X.shape[1]):
        values = np.add(X[tile], 0.0, dtype=np.float64, order="C")  # Adding 0 turns −0 into 0.
        bits = values.view(np.uint64)
        # Round numbers differ only in their high bits, which a product would push out.
        hashes[tile] = (bits ^ bits >> np.uint64(32)) @ (multipliers | np.uint64(1))
    return hashes
