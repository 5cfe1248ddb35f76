"""IHSK: one harmony search, after Cobos, León and Mendoza (2010).

X has a range of 1 in every column. We had the paper's prose without its equations, so `penalty`
is our reconstruction.
"""

from __future__ import annotations

import numpy as np
from numpy.random import Generator

from clustering._core.types import Bools, Floats

# The paper's parameters, under its names.
HMS, HMCR, PAR, BW, FI = 25, 0.95, 0.35, 0.0005, 0.3

# Its fitness, its centers in all columns, and a mask of the columns that it selects.
Harmony = tuple[float, Floats, Bools]


def harmony_search(X: Floats, k: int, n_improvisations: int, rng: Generator) -> Harmony:
    """Fill a memory at random, and then replace its worst harmony by any fitter improvisation."""
    d, memory = X.shape[1], []
    for _ in range(HMS):
        mask = rng.permutation(d) <= rng.integers(d)
        memory.append(evaluate(X, rng.choice(X, k, replace=False), mask))
    for _ in range(n_improvisations):
        memory.append(evaluate(X, *improvise(X, memory, rng)))
        memory.sort(key=lambda harmony: -harmony[0])
        memory.pop()
    return max(memory, key=lambda harmony: harmony[0])


def improvise(X: Floats, memory: list[Harmony], rng: Generator) -> tuple[Floats, Bools]:
    """Recall each coordinate and each bit from a random harmony, or else draw it afresh."""
    k, d = memory[0][1].shape
    centers, mask = np.empty((k, d)), np.empty(d, bool)
    for column in range(d):
        for cluster in range(k):
            _, recalled, _ = memory[rng.integers(HMS)]
            pitch = rng.uniform(-BW, BW) if rng.random() < PAR else 0
            adjusted, fresh = recalled[cluster, column] + pitch, rng.choice(X[:, column])
            centers[cluster, column] = adjusted if rng.random() < HMCR else fresh
        _, _, bits = memory[rng.integers(HMS)]
        mask[column] = bits[column] if rng.random() < HMCR else rng.random() < 0.5
    return centers, mask


def evaluate(X: Floats, centers: Floats, mask: Bools) -> Harmony:
    """Run one k-means cycle under the mask. The fitness is trace(Sw⁻¹·Sb) times the penalty."""
    distances = [((X - center)[:, mask] ** 2).sum(axis=1) for center in centers]
    labels = np.argmin(distances, axis=0)
    clusters = [X[labels == cluster] for cluster in range(len(centers))]
    if min(len(rows) for rows in clusters) < 2:
        return -np.inf, centers, mask
    centers = np.array([rows.mean(axis=0) for rows in clusters])
    within = (X - centers[labels])[:, mask]
    between = (centers[labels] - X.mean(axis=0))[:, mask]
    trace = np.trace(np.linalg.solve(within.T @ within, between.T @ between))
    variances = np.mean([rows.var(axis=0, ddof=1) for rows in clusters], axis=0)
    relevances = np.maximum(1 - variances / X.var(axis=0, ddof=1), 0)
    return trace * penalty(relevances[mask]), centers, mask


def penalty(relevances: Floats) -> float:
    """The share of the selected columns that it takes to hold 1 − FI of their relevance."""
    wanted, needed = (1 - FI) * relevances.sum(), 0.0
    for relevance in sorted(relevances[relevances > 0], reverse=True):
        needed += np.clip(wanted / relevance, 0, 1)
        wanted -= relevance
    return needed / len(relevances)
