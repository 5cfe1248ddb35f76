"""Whether clusters are really apart: is there a valley between each and its nearest neighbor?

K-means cuts any cloud into slices. Along the line between two centers, the rows of two slices are
as dense at the border as at the centers, while those of two real clusters thin out.
"""

import numpy as np

from clustering._core.distances import squared_distances
from clustering._core.rows import Rows
from clustering._core.types import Floats, Ints

# Density is measured with a Gaussian window whose width is this share of the line's length.
WINDOW = 0.15
# It ends at this many widths, or a large cluster's center would fill the gap beside a small one.
REACH = 3
# Where on the line density is measured, and the names of those places.
PLACES = np.array([0, 0.5, 1])
FIRST_CENTER, BORDER, SECOND_CENTER = range(3)


def valley_depths(block: Rows, labels: Ints, centers: Floats) -> Floats:
    """For each cluster, its shallowest valley: near 1 for an empty gap, and 0 or less for none."""
    weights = block.weights_of()
    members = [np.flatnonzero((labels == j) & (weights > 0)) for j in range(len(centers))]
    apart = squared_distances(centers, centers)
    np.fill_diagonal(apart, np.inf)
    pairs = {(min(a, b), max(a, b)) for a, b in enumerate(apart.argmin(axis=1).tolist())}
    depths = np.ones(len(centers))
    for a, b in pairs:
        depth = -1.0
        if apart[a, b] and len(members[a]) and len(members[b]):
            from_a = _positions(block, members[a], centers[[a, b]], apart[a, b])
            from_b = _positions(block, members[b], centers[[b, a]], apart[a, b])
            positions = np.concatenate([from_a, 1 - from_b])
            depth = _depth(positions, weights[np.concatenate([members[a], members[b]])])
        depths[[a, b]] = np.minimum(depths[[a, b]], depth)
    return depths


def _positions(block: Rows, members: Ints, ends: Floats, squared_length: float) -> Floats:
    """Where a cluster's rows lie on the line from its own center, at 0, to the other, at 1."""
    to_own, to_other = block.distances(ends, members) / squared_length
    along = (to_own - to_other + 1) / 2
    # A row draws its center toward itself, which with many columns looks like a gap. Undo that.
    across = to_own - along**2
    return along + across / max(len(members) - 1, 1)


def _depth(positions: Floats, weights: Floats) -> float:
    """The drop in density from the lower center to the border, less its standard error."""
    offsets = (positions - PLACES[:, None]) / WINDOW
    window = np.exp(-(offsets**2) / 2) * (np.abs(offsets) <= REACH)
    parts = weights * window
    density, variance = parts.sum(axis=1), (parts**2).sum(axis=1)
    center = FIRST_CENTER if density[FIRST_CENTER] < density[SECOND_CENTER] else SECOND_CENTER
    higher = max(density[center], density[BORDER])
    if not higher:
        return -1.0
    standard_error = np.sqrt(variance[center] + variance[BORDER])
    drop = density[center] - density[BORDER] - standard_error
    return float(max(drop / higher, -1))
