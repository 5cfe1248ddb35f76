"""The pass over all rows: label them, and take each cluster's size and means."""

from typing import NamedTuple

import numpy as np

from clustering._algorithms.ihsk.robust.segments import Segments
from clustering._core.blocks import RowBlocks
from clustering._core.distances import tiles
from clustering._core.rows import Rows
from clustering._core.statistics import Box, by_falling_size
from clustering._core.sums import sums_by_label
from clustering._core.types import Floats, Ints


class Labeled(NamedTuple):
    """The model with its final numbers, and what it makes of all rows."""

    model: Segments
    # The mean of each cluster's known values, or NaN.
    centers: Floats
    shares: Floats
    # None if they are not at hand.
    labels: Ints | None


def label_all(rows: RowBlocks, model: Segments, some_rows: Floats, n_fixed: int) -> Labeled:
    """Number the clusters by size, and drop the empty ones. The first `n_fixed` stay put."""
    anchor = np.nan_to_num(Box.around_known(some_rows).anchor, posinf=0, neginf=0)
    k = len(model.clusters.shares)
    labels, totals = rows.advance(_label_and_sum, model, anchor)
    sizes, (sums, counts) = totals[:k, 0], np.split(totals[:, 1:], 2, axis=1)

    free = n_fixed + by_falling_size(sizes[n_fixed:], -model.clusters.shares[n_fixed:, None])
    n_filled = max(np.count_nonzero(sizes[free]), n_fixed == 0)
    order = np.append(np.arange(n_fixed), free[:n_filled])
    model = model.numbered(order, sizes)

    # Blank rows follow the largest cluster, and so could not help to choose it.
    largest = order[model.blank_shares.argmax()]
    sums[largest] += sums[k]
    counts[largest] += counts[k]
    centers = anchor + sums[order] / np.where(counts[order] > 0, counts[order], np.nan)
    shares = sizes[order] / (sizes.sum() or 1)

    if len(order) < k:  # A row of weight 0 may have lost its cluster.
        return Labeled(model, centers, shares, None)
    new_numbers = np.append(order.argsort(), model.blank_shares.argmax())
    labels = rows.join_now(lambda _, own: new_numbers.take(own), labels, dtype=np.intp)
    return Labeled(model, centers, shares, labels)


def _label_and_sum(block: Rows, model: Segments, anchor: Floats) -> tuple[Ints, Floats]:
    """The labels, with k for a blank row; and for each: its weight, sums, and known weights."""
    k, d, weights = len(model.clusters.shares), block.n_columns, block.weights_of()
    labels, is_blank = model.label_and_find_blanks(block)
    labels[is_blank] = k
    sizes, sums, known = np.bincount(labels, weights, k + 1)[:, None], *np.zeros((2, k + 1, d))
    for tile in tiles(len(block), 4 * d):
        offsets = block.read(tile) - anchor
        is_gap = np.isnan(offsets)
        offsets[is_gap] = 0
        sums += sums_by_label(offsets, labels[tile], k + 1, weights[tile])
        known += sums_by_label(1.0 - is_gap, labels[tile], k + 1, weights[tile])
    return labels, np.hstack([sizes, sums, known])
