"""Each row's nearest center: float64's answer, at float32's speed.

A float32 table bounds the distance to a row's own center from above, and the distance to any
other from below. Where the first bound is less than the second, the label is proved. The few
rows that are left in doubt are settled from float64 differences.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from clustering._core.distances import (
    locate_minimum,
    own_and_other,
    pick_rows,
    sparse_distances,
    squared_distances,
    tiles,
)
from clustering._core.frame import FLOAT32_REACH, Multiplier, Probe, frame_around, rounding_of
from clustering._core.types import Floats, Ints

if TYPE_CHECKING:
    from clustering._core.rows import Rows

# Below this many multiplications, exact distances cost less than the calls that prove a label.
TINY_JOB = 2**17
# In exact distances, a pair's own bookkeeping costs as much as this many columns.
PAIR_COLUMNS = 2
# A wrong guess costs a second search. That is more than guesses save on a table of fewer entries,
# or on rows so wide that the product is nearly all of the work.
SMALL_TABLE = 2**18
WIDE = 128
# Rows are encoded and bounded in long runs, since threads wait for one another in short calls.
# A row's label and bounds count as ROW_ENTRIES.
RUN_ENTRIES = 2**20
ROW_ENTRIES = 8
# More than float32 can lose to underflow.
UNDERFLOW = np.float32(1 / FLOAT32_REACH)


class Bounded(NamedTuple):
    """Each row's nearest center, and bounds on its distances, in the scale of the frame."""

    labels: Ints
    # The row's own center is no farther than `upper`, and no other is nearer than `lower`.
    upper: Floats
    lower: Floats


def is_tiny(block: "Rows", n_rows: int, k: int) -> bool:
    """Whether exact distances are the quickest way."""
    if block.is_sparse:  # One row is cheap beside the conversion of the centers.
        return len(block) == 1
    return n_rows * k * (block.n_columns + PAIR_COLUMNS) < TINY_JOB


def rounding_for(block: "Rows") -> float:
    """`rounding_of` the block's longest row."""
    n_terms = np.diff(block.X.indptr).max(initial=0) if block.is_sparse else block.n_columns
    return rounding_of(int(n_terms))


def nearest(block: "Rows", centers: Floats) -> Ints:
    """`nearest_labels`, for centers that are used only once."""
    if not is_tiny(block, len(block), len(centers)):
        kept = block.encoding
        frame = frame_around(centers, block.is_sparse) if kept is None else kept[0]
        return nearest_labels(block, Probe.of(centers, frame)).astype(np.intp)
    if block.is_sparse:
        return block.distances(centers).argmin(axis=0)
    return squared_distances(block.read(), centers).argmin(axis=1)


def nearest_labels(block: "Rows", probe: Probe) -> Ints:
    """The nearest center to each row. Ties go to the lowest index."""
    k, rounding = len(probe.centers), rounding_for(block)
    labels, multiplier = np.empty(len(block), np.int32), Multiplier(probe, rounding)
    with np.errstate(over="ignore", invalid="ignore"):
        for run, points, norms in _runs(block, probe, None):
            # The winner is no farther than the shortest center c₀, so its |c| ≤ 2·|z| + |c₀|.
            winner_norms = np.minimum(8 * norms + 2 * probe.norms.min(), probe.norms.max())
            margins = 3 * rounding * (norms + winner_norms) + UNDERFLOW
            winners, n_close = np.empty((2, len(norms)), np.min_scalar_type(k))
            numbers = np.arange(k, dtype=winners.dtype)[:, None]
            for tile, table in multiplier.tables(points):
                is_close = (table <= table.min(axis=0) + margins[tile]).view(np.uint8)
                is_close.sum(axis=0, dtype=n_close.dtype, out=n_close[tile])
                (is_close * numbers).max(axis=0, out=winners[tile])
            labels[run] = winners
            doubtful = run.start + (n_close != 1).nonzero()[0]
            labels[doubtful] = _settle(block, probe, doubtful)
    return labels


def nearest_with_bounds(
    block: "Rows", probe: Probe, index: Ints | None = None, guess: Ints | None = None
) -> Bounded:
    """The nearest center to each indexed row, and by how much. Ties go to the lowest index.

    `guess` holds likely labels for those rows: checking one is cheaper than finding one.
    """
    count = len(block) if index is None else len(index)
    if is_tiny(block, count, len(probe.centers)):
        return _without_bounds(_settle(block, probe, np.arange(count) if index is None else index))
    is_wide = block.is_sparse or block.n_columns >= WIDE
    if is_wide or count * len(probe.centers) < SMALL_TABLE:
        guess = None
    found = estimate(block, probe, index, guess)
    doubtful = (~(found.upper < found.lower)).nonzero()[0]
    if len(doubtful):
        rows = doubtful if index is None else index.take(doubtful)
        if guess is None:
            again = _without_bounds(_settle(block, probe, rows))
        else:
            again = nearest_with_bounds(block, probe, rows)
        found.labels[doubtful], found.upper[doubtful], found.lower[doubtful] = again
    return found


def rough_distances(block: "Rows", centers: Floats) -> Floats:
    """The (centers, rows) table of squares, to at least two digits. Zeros are exact."""
    if block.encoding is None or block.is_sparse or is_tiny(block, len(block), len(centers)):
        return block.distances(centers)
    frame, (points, norms) = block.encoding
    probe, rounding = Probe.of(centers, frame), rounding_for(block)
    squares = np.empty((len(centers), len(block)))
    with np.errstate(over="ignore", invalid="ignore"):
        for tile, table in Multiplier(probe, rounding).tables(points):
            np.add(table, norms[tile], out=squares[:, tile])
        # By |c| ≤ |z| + |z − c|, a small entry is off by at most 6·rounding·|z|².
        is_accurate = squares.min(axis=0) > 600 * rounding * norms + UNDERFLOW
        if frame.scale != 1:
            squares *= frame.scale**2
    doubtful = (~is_accurate).nonzero()[0]
    squares[:, doubtful] = block.distances(centers, doubtful)
    return squares


def estimate(block: "Rows", probe: Probe, index: Ints | None, guess: Ints | None) -> Bounded:
    """The guess, or else the labels by float32; and true bounds for those labels."""
    count = len(block) if index is None else len(index)
    rounding = rounding_for(block)
    labels = np.empty(count, np.int32) if guess is None else guess.copy()
    upper, lower = np.empty(count, np.float32), np.empty(count, np.float32)
    center_errors = 2 * rounding * probe.norms + UNDERFLOW
    multiplier = Multiplier(probe, rounding)
    with np.errstate(over="ignore", invalid="ignore"):
        for run, points, norms in _runs(block, probe, index):
            chosen, own, other = labels[run], upper[run], lower[run]
            for tile, table in multiplier.tables(points):
                if guess is None:
                    chosen[tile] = locate_minimum(table)
                own_and_other(table, chosen[tile], own[tile], other[tile])
            # The tables leave out |z|², which is the same for all centers.
            term = center_errors.take(chosen, mode="clip")
            own += term
            own += np.multiply(norms, 1 + rounding, out=term)
            other += np.multiply(norms, 1 - rounding, out=term)
            other -= UNDERFLOW
            np.minimum(other, FLOAT32_REACH, out=other)  # It may have overflowed.
            np.sqrt(own, out=own)
            np.sqrt(other, out=other)  # The root of a negative bound is NaN, which proves nothing.
    return Bounded(labels, upper, lower)


def _runs(block: "Rows", probe: Probe, index: Ints | None) -> Iterator[tuple[slice, Any, Floats]]:
    """For each run of the indexed rows: its place among them, its points z, and their |z|²."""
    count = len(block) if index is None else len(index)
    width = len(probe.centers) if block.is_sparse else block.n_columns
    runs = tiles(count, width + ROW_ENTRIES, RUN_ENTRIES)
    if block.encoding is None or not block.encoding[0].matches(probe.frame):
        for run in runs:
            yield run, *probe.frame.encode(block.subset(run if index is None else index[run]))
        return
    points, norms = block.encoding[1]
    if index is None or block.is_sparse:
        for run in runs:
            rows = run if index is None else index[run]
            yield run, pick_rows(points, rows), norms[rows]
        return
    room = np.empty((runs[0].stop, points.shape[1]), np.float32)
    for run in runs:
        rows = index[run]
        picked = points.take(rows, axis=0, out=room[: len(rows)], mode="clip")
        yield run, picked, norms.take(rows, mode="clip")


def _without_bounds(labels: Ints) -> Bounded:
    upper = np.full(len(labels), np.inf, np.float32)
    return Bounded(labels, upper, np.zeros(len(labels), np.float32))


def _settle(block: "Rows", probe: Probe, index: Ints) -> Ints:
    """The labels of the indexed rows, from float64 distances."""
    labels = np.empty(len(index), np.int32)
    if not len(index):
        return labels
    width = len(probe.centers) + (0 if block.is_sparse else block.n_columns)
    for tile in tiles(len(index), width):
        if block.is_sparse:
            table = sparse_distances(block.subset(index[tile]), probe.centers, probe.squares)
        else:
            table = squared_distances(block.read(index[tile]), probe.centers)
        labels[tile] = table.argmin(axis=1)
    return labels
