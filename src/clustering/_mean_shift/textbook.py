"""Mean shift in plain NumPy, to be read. The tests check the tuned code against it.

`mean_shift` has a fixed kernel (Fukunaga and Hostetler, 1975), and is the plain form of `fixed`.
`adaptive_mean_shift` is the plain form of the default: hill climbing on a nearest-neighbor graph
(Koontz, Narendra and Fukunaga, 1976), and then mode merging. X is (n, d) throughout.

In up to three columns its basins are those of the tuned code. Its merging is simpler, and may give
other clusters: `mode_merging` also weighs a border's length in the order of the merges, and has a
multiscale test, which combines four kinds of evidence of a valley.
"""

from __future__ import annotations

import numpy as np
from scipy.spatial import KDTree

from clustering._core.types import Floats, Ints

# --- A fixed kernel ---


def mean_shift(X: Floats, kernel: str, bandwidth: float, mode_radius: float) -> tuple[Ints, Floats]:
    """Climb from every row. Ends within `mode_radius` of a denser one are the same mode."""
    ends = [climb(X, row, kernel, bandwidth) for row in X]
    ends.sort(key=lambda end: (end[1], *end[0]), reverse=True)
    modes: list[Floats] = []
    for end, _ in ends:
        if all(np.linalg.norm(end - mode) > mode_radius for mode in modes):
            modes.append(end)
    distances = np.column_stack([np.linalg.norm(X - mode, axis=1) for mode in modes])
    return distances.argmin(axis=1), np.array(modes)


def climb(X: Floats, seed: Floats, kernel: str, bandwidth: float) -> tuple[Floats, float]:
    """Move the seed to the mean of its window until it stays. Return it, and its density."""
    for _ in range(300):
        window = kernel_weights(np.linalg.norm(X - seed, axis=1), kernel, bandwidth)
        before, seed = seed, np.average(X, axis=0, weights=window)
        if np.linalg.norm(seed - before) <= bandwidth / 1000:
            break
    return seed, float(window.sum())


def kernel_weights(distances: Floats, kernel: str, bandwidth: float, n_rings: int = 100) -> Floats:
    """The kernel K(r): how much a row counts at each of these distances."""
    if kernel == "flat":
        return np.where(distances <= bandwidth, 1.0, 0.0)
    if kernel == "gaussian":
        return np.exp(-(distances**2) / (2 * bandwidth**2))
    ring = np.floor(n_rings * distances / bandwidth)
    return np.maximum(n_rings - 1 - ring, 0) ** 2


# --- The adaptive kernel ---


def adaptive_mean_shift(X: Floats, k: int = 16, z_threshold: float = 3) -> Ints:
    """Climb to the modes of the kNN density, and merge those that no valley separates."""
    neighbors, log_density = knn_density(X, k)
    basins = hill_climb(X, neighbors, log_density)
    clusters = merge_modes(X, neighbors, log_density, basins, z_threshold)
    return np.unique(clusters, return_inverse=True)[1]


def knn_density(X: Floats, k: int) -> tuple[Ints, Floats]:
    """Each row's k nearest neighbors, and the log of its density, (k + 1) / rᵈ up to a constant.

    r is the root mean square of the distances to those neighbors.
    """
    distances, neighbors = KDTree(X).query(X, range(2, k + 2))  # The nearest is the row itself.
    radii = np.sqrt(np.mean(distances**2, axis=1))
    return neighbors, np.log(k + 1) - X.shape[1] * np.log(radii)


def hill_climb(X: Floats, neighbors: Ints, log_density: Floats) -> Ints:
    """The index of each row's mode. A row steps to the denser neighbor nearest its window's mean.

    It keeps to mutual neighbors if it has any, as another may lie across a valley.
    """
    modes = np.arange(len(X))
    for i in np.argsort(-log_density):  # Denser rows know their modes already.
        mutual = [j for j in neighbors[i] if i in neighbors[j]]
        uphill = [j for j in mutual or neighbors[i] if log_density[j] > log_density[i]]
        if uphill:
            mean = X[[i, *neighbors[i]]].mean(axis=0)
            modes[i] = modes[uphill[np.linalg.norm(X[uphill] - mean, axis=1).argmin()]]
    return modes


def merge_modes(
    X: Floats, neighbors: Ints, log_density: Floats, basins: Ints, z_threshold: float
) -> Ints:
    """Merge clusters in order of saddle height, unless the valley between them is significant.

    An edge is as high as its lower end, and two clusters' saddle is the highest edge between them.
    A narrow valley shows in a few rows, and a shallow one in many, so it is sought at three scales.
    """
    edges = [(i, j) for i in range(len(X)) for j in neighbors[i] if basins[i] != basins[j]]
    edges.sort(key=lambda edge: min(log_density[edge[0]], log_density[edge[1]]), reverse=True)
    clusters, tested = basins.copy(), set()
    for i, j in edges:
        a, b = sorted([clusters[i], clusters[j]])
        if a != b and (a, b) not in tested:
            tested.add((a, b))
            saddle = (X[i] + X[j]) / 2
            A, B = X[clusters == a] - saddle, X[clusters == b] - saddle
            if all(valley_test(A, B, n_nearest) < z_threshold for n_nearest in (32, 64, 128)):
                clusters[clusters == b] = a
    return clusters


def valley_test(A: Floats, B: Floats, n_nearest: int) -> float:
    """The z-score of the dip between two clusters, whose saddle is at the origin.

    Project each side's rows nearest to the saddle onto the axis through the two means. Count them
    in three equal bins: at each mean, and midway. The difference of two Poisson counts has their
    sum as its variance.
    """
    m = min(len(A), len(B), n_nearest)
    A, B = (side[np.linalg.norm(side, axis=1).argsort()[:m]] for side in (A, B))
    rows, axis = np.vstack([A, B]), B.mean(axis=0) - A.mean(axis=0)
    positions = (rows - A.mean(axis=0)) @ axis / (axis @ axis)

    # A ridge that bends away would pile up in the outer bins, so count only rows near the axis.
    off_axis = np.linalg.norm(rows - np.outer(rows @ axis, axis) / (axis @ axis), axis=1)
    at_saddle = np.tile(np.arange(m) <= m // 4, 2)
    is_near = off_axis <= 2.5 * np.sqrt(np.mean(off_axis[at_saddle] ** 2)) + 1e-9  # For d = 1.

    (at_a, floor, at_b), _ = np.histogram(positions[is_near], [-0.25, 0.25, 0.75, 1.25])
    lower_side = min(at_a, at_b)
    return float((lower_side - floor) / np.sqrt(max(lower_side + floor, 1)))
