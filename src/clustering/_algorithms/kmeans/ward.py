"""Ward's merging of weighted centers."""

import numpy as np

from clustering._core.distances import accurate_distances, tiles
from clustering._core.types import Floats, Ints


def ward_merge(centers: Floats, weights: Floats, k: int) -> Floats:
    """Merge the pair that raises the sum of squares least, until k centers are left.

    A merge never makes another one cheaper, so many can be made in one round: every pair of
    mutual best partners that is among the cheapest merges still to be made.
    """
    kept = np.argsort(-weights, kind="stable")[: max(k, np.count_nonzero(weights > 0))]
    centers, weights = centers[kept], weights[kept]
    while len(centers) > k:
        partner, cost = _best_partners(centers, weights)
        cheapest = np.argsort(cost, kind="stable")[: len(centers) - k]
        first = cheapest[(partner[partner[cheapest]] == cheapest) & (cheapest < partner[cheapest])]
        first = first if len(first) else cheapest[:1]  # Rounding can hide that a pair is mutual.
        second = partner[first]
        weights[first] += weights[second]
        pull = weights[second] / weights[first]
        centers[first] += pull[:, None] * (centers[second] - centers[first])
        left = np.ones(len(centers), bool)
        left[second] = False
        centers, weights = centers[left], weights[left]
    return centers


def _best_partners(centers: Floats, weights: Floats) -> tuple[Ints, Floats]:
    """Each center's cheapest partner, at the cost wᵢ·wⱼ/(wᵢ + wⱼ)·|cᵢ − cⱼ|²."""
    partner, cost = np.empty(len(centers), np.intp), np.empty(len(centers))
    for tile in tiles(len(centers), len(centers)):
        table = accurate_distances(centers[tile], centers) / (1 / weights[tile, None] + 1 / weights)
        np.fill_diagonal(table[:, tile], np.inf)
        partner[tile], cost[tile] = table.argmin(axis=1), table.min(axis=1)
    return partner, cost
