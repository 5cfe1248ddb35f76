"""Which peaks of the density stand above their saddles by more than chance."""

import numpy as np

from clustering._algorithms.mean_shift.kernels import Density
from clustering._algorithms.mean_shift.windows import Windows
from clustering._core.distances import accurate_distances, tiles
from clustering._core.types import Floats, Ints

# Each peak is joined to this many of the nearest.
NEIGHBORS = 5
# The saddle between two peaks is the lowest of these points on the line between them.
STOPS = np.arange(1, 8) / 8


def real_peaks(peaks: Floats, windows: Windows, bandwidth: float) -> tuple[Ints, float]:
    """The surviving peak that each belongs to, and the largest z-score of a survivor.

    The water sinks. When a saddle joins two islands, the lower one survives only if its peak
    is significantly above that saddle.
    """
    owner, first_z = np.arange(len(peaks)), np.zeros(len(peaks))
    if len(peaks) < 2:
        return owner, 0.0
    kernel, weights = Density(bandwidth), windows.moments[:, 0]
    n = weights.sum()
    strictness = 1 if peaks.shape[1] == 1 else 0.75  # On a line, there is no way around a dip.
    threshold = min(strictness * np.sqrt(np.log(max(n, 1))), 0.2 * np.sqrt(n))
    at_peaks = kernel.between(peaks, windows.rows)
    heights = at_peaks @ weights
    a, b = _edges(peaks, heights)
    paths = peaks[a, None] + STOPS[:, None] * (peaks[b] - peaks[a])[:, None]
    along = windows.totals(kernel, np.concatenate(paths))[:, 0].reshape(len(a), -1)
    order = np.argsort(-along.min(axis=1), kind="stable")
    saddles = paths[order, along[order].argmin(axis=1)]
    for tile in tiles(len(order), len(weights)):
        at_saddles = kernel.between(saddles[tile], windows.rows)
        for edge, at_saddle in zip(order[tile], at_saddles, strict=True):
            low, high = sorted((owner[a[edge]], owner[b[edge]]), key=heights.__getitem__)
            if low == high:
                continue
            drop = at_peaks[low] - at_saddle
            z = drop @ weights / np.sqrt(max(drop**2 @ weights, 1e-12))
            if z <= threshold:
                owner[owner == low] = high
            elif not first_z[low]:
                first_z[low] = z
    return owner, float(first_z[owner].max())


def _edges(peaks: Floats, heights: Floats) -> tuple[Ints, ...]:
    """Each peak with its neighbors, and with its nearest higher peak, which connects them all."""
    apart = accurate_distances(peaks, peaks)
    linked = np.zeros(apart.shape, bool)
    np.put_along_axis(linked, apart.argsort(axis=1, kind="stable")[:, 1 : NEIGHBORS + 1], True, 1)
    top, *others = np.argsort(-heights, kind="stable")
    rank = np.argsort([top, *others])
    linked[others, np.where(rank < rank[others, None], apart[others], np.inf).argmin(axis=1)] = True
    return np.nonzero(np.triu(linked | linked.T, 1))
