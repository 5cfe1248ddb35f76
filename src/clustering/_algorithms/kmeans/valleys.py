"""Whether clusters are really apart: is there a valley between each and its nearest neighbor?

K-means cuts any cloud into slices. Along the line between two centers, the rows of two slices are
as dense at the border as at the centers, while those of two real clusters thin out.
"""

import numpy as np

from clustering._core.distances import squared_distances
from clustering._core.rows import Rows
from clustering._core.types import Floats, Ints
from clustering._stats.valleys import valley_depth

# The line has this many bins from one center to the other, and goes on for BEYOND past each.
BETWEEN, BEYOND = 20, 8
N_BINS = BETWEEN + 2 * BEYOND + 1
# Density is measured with a window whose width is this many bins.
WINDOW = 3
# Rows are equally near the line if their squared distances from it differ by less than this share
# of its squared length. Otherwise a curve, which leaves the line midway, would seem to thin out.
TIE = 0.1


def valley_depths(block: Rows, labels: Ints, centers: Floats) -> Floats:
    """For each cluster, its shallowest valley: near 1 for an empty gap, and 0 or less for none."""
    apart = squared_distances(centers, centers)
    np.fill_diagonal(apart, np.inf)
    neighbors = np.column_stack([np.arange(len(centers)), apart.argmin(axis=1)])
    depths = np.ones(len(centers))
    for a, b in np.unique(np.sort(neighbors), axis=0):
        depth = -1.0
        if apart[a, b] and a in labels and b in labels:
            from_a = _histogram(block, np.flatnonzero(labels == a), centers[[a, b]], apart[a, b])
            from_b = _histogram(block, np.flatnonzero(labels == b), centers[[b, a]], apart[a, b])
            counts, variances = from_a + from_b[:, ::-1]
            depth = valley_depth(counts, variances, WINDOW)[N_BINS // 2]
        depths[[a, b]] = np.minimum(depths[[a, b]], depth)
    return depths


def _histogram(block: Rows, members: Ints, ends: Floats, squared_length: float) -> Floats:
    """The weights of a cluster's rows, and their squares, along the line from its own center."""
    to_own, to_other = block.distances(ends, members) / squared_length
    along = (to_own - to_other + 1) / 2
    across = to_own - along**2
    # A row draws its center toward itself, which with many columns looks like a gap. Undo that.
    along += across / max(len(members) - 1, 1)
    # A row far from the line, such as a text with no word of either topic, is not between the two.
    # So the nearest counts fully, and the farthest hardly at all.
    share_nearer = np.sort(across).searchsorted(across - TIE) / len(members)
    weights = block.weights_of(members) * (1 - share_nearer)

    bins = np.round(BETWEEN * along) + BEYOND
    is_on_line = (bins >= 0) & (bins < N_BINS)
    bins, weights = bins[is_on_line].astype(np.intp), weights[is_on_line]
    return np.array([np.bincount(bins, weights, N_BINS), np.bincount(bins, weights**2, N_BINS)])
