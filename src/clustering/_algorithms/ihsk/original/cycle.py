"""One k-means cycle for a whole batch of harmonies.

`kmeans/lloyd.py` moves one set of centers over many rows, until they rest. The paper's evaluation
is one step, for hundreds of sets over few rows, each in columns of its own: one matrix product.
"""

import numpy as np

from clustering._core.distances import TILE_ENTRIES, locate_minimum
from clustering._core.threads import parallel_map
from clustering._core.types import Floats, Ints


def batches(count: int, entries: int) -> list[slice]:
    """Cut harmonies into runs whose float64 tables, of so many entries each, stay in cache."""
    step = max(TILE_ENTRIES // (2 * entries), 1)
    return [slice(start, start + step) for start in range(0, count, step)]


def assign(points: Floats, centers: Floats, scales: Floats) -> Ints:
    """Each point's nearest center in each harmony: (batch, n).

    points is (n, d), centered and of moderate size, and centers is (batch, k, d). scales is
    (batch, d): what each column's squared difference counts for.
    """
    batch, k, d = centers.shape
    scaled = centers * scales[:, None]
    # |x − c|²/2 = |x|²/2 − x·c + |c|²/2, and the first term is the same for every center.
    products = (scaled.reshape(batch * k, d) @ points.T).reshape(batch, k, len(points))
    half_norms = (scaled * centers).sum(axis=2, keepdims=True) / 2
    return locate_minimum(np.subtract(half_norms, products, out=products))


def members(labels: Ints, k: int, dtype: np.dtype[np.floating]) -> Floats:
    """Labels (batch, n) as (batch, k, n), with a 1 where a row is in a cluster."""
    clusters = np.arange(k, dtype=labels.dtype)
    return (labels[:, None] == clusters[:, None]).astype(dtype)


def cycle(points: Floats, centers: Floats, scales: Floats) -> tuple[Floats, Floats]:
    """`assign` the points, then average all their columns.

    Points may have more columns than the centers: those are only averaged. Returns the means,
    0 for an empty cluster, and the clusters' sizes.
    """
    batch, k, _ = centers.shape
    used = np.flatnonzero(scales.any(axis=0))
    compared = points if len(used) == points.shape[1] else points.take(used, axis=1)

    def run(part: slice) -> tuple[Floats, Floats]:
        labels = assign(compared, centers[part][..., used], scales[part][:, used])
        belongs = members(labels, k, points.dtype)
        sums = belongs.reshape(-1, len(points)) @ points
        return sums.reshape(len(labels), k, -1), belongs.sum(axis=2)

    parts = parallel_map(run, batches(batch, k * len(points)))
    sums = np.concatenate([sums for sums, _ in parts])
    sizes = np.concatenate([sizes for _, sizes in parts])
    return sums / np.maximum(sizes, 1)[..., None], sizes
