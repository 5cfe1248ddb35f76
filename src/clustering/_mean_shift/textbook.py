"""Mean shift (Fukunaga and Hostetler, 1975), with a flat, Gaussian or ring-weighted kernel."""

from __future__ import annotations

import numpy as np

from clustering._core.types import Floats, Ints


def pulls(distances: Floats, kernel: str, bandwidth: float, n_rings: int = 100) -> Floats:
    """How much a row counts at each of these distances."""
    if kernel == "flat":
        return np.where(distances <= bandwidth, 1.0, 0.0)
    if kernel == "gaussian":
        return np.exp(-(distances**2) / (2 * bandwidth**2))
    ring = np.floor(n_rings * distances / bandwidth)
    return np.maximum(n_rings - 1 - ring, 0) ** 2


def climb(X: Floats, seed: Floats, kernel: str, bandwidth: float) -> tuple[Floats, float]:
    """Move the seed to the mean of its window until it stays. Return where, and how high."""
    for _ in range(300):
        window = pulls(np.linalg.norm(X - seed, axis=1), kernel, bandwidth)
        mean = np.average(X, axis=0, weights=window)
        step = np.linalg.norm(mean - seed)
        seed = mean
        if step <= bandwidth / 1000:
            break
    return seed, float(window.sum())


def mean_shift(X: Floats, kernel: str, bandwidth: float, resolution: float) -> tuple[Ints, Floats]:
    """Climb from every row. Ends within `resolution` of a higher one are the same peak."""
    ends = [climb(X, row, kernel, bandwidth) for row in X]
    ends.sort(key=lambda end: (end[1], *end[0]), reverse=True)
    peaks: list[Floats] = []
    for end, _ in ends:
        if all(np.linalg.norm(end - peak) > resolution for peak in peaks):
            peaks.append(end)
    distances = np.column_stack([np.linalg.norm(X - peak, axis=1) for peak in peaks])
    return distances.argmin(axis=1), np.array(peaks)
