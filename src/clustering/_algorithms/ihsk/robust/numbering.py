"""The passes over all rows: number the clusters by size, and take their means.

`_core.labeling.numbered_by_size` does this for landmarks. A mixture differs in its gaps, and in
that rows with nothing known must follow the largest cluster, and so cannot help to choose it.
"""

from dataclasses import replace

import numpy as np

from clustering._algorithms.ihsk.robust.mixture import Mixture
from clustering._algorithms.ihsk.robust.sample import Overview
from clustering._core.blocks import RowBlocks
from clustering._core.dense_rows import DenseRows
from clustering._core.distances import tiles
from clustering._core.rows import Rows
from clustering._core.statistics import by_falling_size, tally
from clustering._core.types import Floats, Ints


def numbered_by_size(rows: RowBlocks, mixture: Mixture) -> Mixture:
    """The mixture with its largest cluster first, and without any that has no rows."""
    # A tied row goes to the first of its clusters. Renumbering can move it, but only to a larger
    # cluster, so this comes to an end.
    for _ in mixture.clusters.shares:
        sizes, with_ties = rows.sweep(mixture.sizes).astype(float)
        clusters = mixture.clusters
        order = by_falling_size(sizes, np.hstack([clusters.means, clusters.log_levels]))
        order = order[: max(int(np.count_nonzero(sizes)), 1)]
        mixture = replace(mixture, clusters=clusters.only(order))
        if np.array_equal(sizes, with_ties) or np.array_equal(order, np.arange(len(sizes))):
            break
    return mixture


def means_and_labels(
    rows: RowBlocks, mixture: Mixture, whole: Overview
) -> tuple[Floats, Ints | None]:
    """Each cluster's mean of the known values, or NaN; and the labels, if they are at hand."""
    anchor = np.where(whole.counts > 0, whole.box.anchor, 0)
    has_gaps = bool((whole.counts < rows.n_rows).any())
    labels, (sums, counts) = rows.advance(_label_and_sum, mixture, anchor, has_gaps)
    means = anchor + sums / np.where(counts > 0, counts, np.nan)
    return means, rows.join_now(lambda _, own: own, labels, dtype=np.intp)


def _label_and_sum(
    block: Rows, mixture: Mixture, anchor: Floats, has_gaps: bool
) -> tuple[Ints, Floats]:
    """The labels; and the sums about the anchor beside the counts of known values, (2, k, d)."""
    labels, k = mixture.label(block), len(mixture.clusters.shares)
    sums, counts = both = np.zeros((2, k, block.n_columns))
    if not has_gaps:
        totals = tally(block, labels, k, anchor)
        sums += totals.sums
        counts += totals.count[:, None]
        return labels, both
    for tile in tiles(len(block), 4 * block.n_columns):
        values = block.read(tile)
        is_known = ~np.isnan(values)
        sums += tally(DenseRows(np.where(is_known, values, anchor)), labels[tile], k, anchor).sums
        counts += tally(DenseRows(is_known.astype(float)), labels[tile], k, np.zeros(1)).sums
    return labels, both
