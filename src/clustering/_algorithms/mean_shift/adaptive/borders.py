"""Where basins meet: how closely they are linked, and the highest pass between them."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

from clustering._algorithms.mean_shift.adaptive.basins import MAX_DIMENSIONS, TINY, Graph
from clustering._core.distances import squared_distances
from clustering._core.types import Floats, Ints

# A stretched link may cross a gap. The rows at its middle count as sparser by this power of its
# stretch, and the link as weaker by the square of that.
GAP_POWER = 2


@dataclass(frozen=True)
class Borders:
    """The borders between basins. They connect all of the basins."""

    # (borders, 2): the points on either side of each border's pass, the highest pass first.
    passes: Ints
    # The density at each pass, in any unit. No link crosses a bridge, so there it is 0.
    densities: Floats
    # (basins, basins): the weight of the links from either to the other.
    links: Floats


def find_borders(graph: Graph, peaks: Ints, basins: Ints) -> Borders:
    """The borders that links cross, and bridges between the parts that no link joins."""
    here, slot = np.nonzero(basins[graph.neighbors] != basins[:, None])
    there = graph.neighbors[here, slot]
    thinning = graph.stretch[here, slot] ** -GAP_POWER

    link_weights = np.sqrt(graph.weights[here] * graph.weights[there]) * thinning**2
    links = np.zeros((len(peaks), len(peaks)))
    np.add.at(links, (basins[here], basins[there]), link_weights)

    lower_end = np.minimum(graph.heights[here], graph.heights[there])
    heights = lower_end - GAP_POWER * np.log(graph.stretch[here, slot])
    crossings = np.column_stack([here, there])[np.argsort(-heights, kind="stable")]
    passes = _first_on_each_border(crossings, basins)
    bridges = _bridges(graph.points, peaks, basins, passes)
    from_top = graph.heights[passes].min(axis=1) - graph.heights.max()
    densities = np.exp(min(graph.n_dimensions, MAX_DIMENSIONS) * from_top)
    densities = np.append(densities, np.zeros(len(bridges)))
    return Borders(np.vstack([passes, bridges]), densities, links + links.T)


def _first_on_each_border(crossings: Ints, basins: Ints) -> Ints:
    low, high = np.sort(basins[crossings], axis=1).T
    _, firsts = np.unique(low * len(basins) + high, return_index=True)
    return crossings[np.sort(firsts)]


def _bridges(points: Floats, peaks: Ints, basins: Ints, passes: Ints) -> Ints:
    """Pairs of points that connect what the passes leave apart, the closest pair first."""
    touches = np.zeros((len(peaks), len(peaks)), bool)
    touches[tuple(basins[passes].T)] = True
    n_islands, islands = connected_components(sparse.csr_array(touches), directed=False)
    if n_islands == 1:
        return np.empty((0, 2), np.intp)

    between_peaks = squared_distances(points[peaks], points[peaks]) + TINY**2
    tree = minimum_spanning_tree(sparse.csr_array(between_peaks))
    bridges = []
    for one, other in zip(*tree.nonzero(), strict=True):
        if islands[one] != islands[other]:
            shore, far_shore = np.flatnonzero(basins == one), np.flatnonzero(basins == other)
            spans = squared_distances(points[shore], points[far_shore])
            start, end = np.unravel_index(spans.argmin(), spans.shape)
            bridges.append((spans.min(), shore[start], far_shore[end]))
    return np.array([ends for _, *ends in sorted(bridges)])
