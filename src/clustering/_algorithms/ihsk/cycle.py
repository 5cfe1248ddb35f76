"""One k-means cycle for a whole batch of harmonies."""

import numpy as np

from clustering._core.distances import TILE_ENTRIES, nearest_in_batch
from clustering._core.threads import parallel_map
from clustering._core.types import Floats


def batches(count: int, entries: int) -> list[slice]:
    """Cut harmonies into runs whose float64 tables, of so many entries each, stay in cache."""
    step = max(TILE_ENTRIES // (2 * entries), 1)
    return [slice(start, start + step) for start in range(0, count, step)]


def cycle(points: Floats, centers: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Assign the points under each harmony's column weights, then average all their columns.

    points is (n, D), centers (batch, k, d) and weights (batch, d), with d ≤ D: columns past the
    d-th are only averaged. Returns means (batch, k, D), 0 for an empty cluster, and sizes.
    """
    batch, k, _ = centers.shape
    used = np.flatnonzero(weights.any(axis=0))
    compared = points if len(used) == points.shape[1] else points.take(used, axis=1)

    def run(part: slice) -> tuple[Floats, Floats]:
        labels = nearest_in_batch(compared, centers[part][..., used], weights[part][:, used])
        members = (labels[:, None] == np.arange(k, dtype=labels.dtype)[:, None]).astype(float)
        sums = members.reshape(-1, len(points)) @ points
        return sums.reshape(len(labels), k, -1), members.sum(axis=2)

    parts = parallel_map(run, batches(batch, k * len(points)))
    sums, sizes = map(np.concatenate, zip(*parts, strict=True))
    return sums / np.maximum(sizes, 1)[..., None], sizes
