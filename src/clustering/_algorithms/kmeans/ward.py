"""Ward's merging of weighted centers."""

import numpy as np

from clustering._core.distances import accurate_distances, tiles
from clustering._core.types import Floats, Ints


def ward_merge(centers: Floats, weights: Floats, k: int) -> Floats:
    """Merge the pair that raises the sum of squares least, until k centers are left.

    A merge never makes another one cheaper. So many can be made in one round, and afterwards only
    the centers that took part, or whose best partner did, need look for a new one.
    """
    n_kept = max(k, int(np.count_nonzero(weights > 0)))
    kept = np.argsort(-weights, kind="stable")[:n_kept]
    centers, weights = centers[kept], weights[kept]
    partner, cost = np.empty(n_kept, np.intp), np.empty(n_kept)
    is_stale = np.ones(n_kept, bool)
    while len(centers) > k:
        stale = np.flatnonzero(is_stale)
        partner[stale], cost[stale] = _best_partners(centers, weights, stale)
        first = _pairs_to_merge(partner, cost, len(centers) - k)
        second = partner[first]

        weights[first] += weights[second]
        share = weights[second] / weights[first]
        centers[first] += share[:, None] * (centers[second] - centers[first])

        took_part, is_left = np.zeros(len(centers), bool), np.ones(len(centers), bool)
        took_part[first] = took_part[second] = True
        is_left[second] = False
        is_stale = (took_part | took_part[partner])[is_left]
        new_position = np.cumsum(is_left) - 1
        partner, cost = new_position[partner[is_left]], cost[is_left]
        centers, weights = centers[is_left], weights[is_left]
    return centers


def _pairs_to_merge(partner: Ints, cost: Floats, n_merges: int) -> Ints:
    """One of each pair of mutual best partners that is among the cheapest merges left to make."""
    cheapest = np.argsort(cost, kind="stable")[:n_merges]
    is_mutual = partner[partner[cheapest]] == cheapest
    first = cheapest[is_mutual & (cheapest < partner[cheapest])]
    return first if len(first) else cheapest[:1]  # Rounding can hide that a pair is mutual.


def _best_partners(centers: Floats, weights: Floats, index: Ints) -> tuple[Ints, Floats]:
    """Each indexed center's cheapest partner, at the cost wᵢ·wⱼ/(wᵢ + wⱼ)·|cᵢ − cⱼ|²."""
    partner, cost = np.empty(len(index), np.intp), np.empty(len(index))
    for tile in tiles(len(index), 4 * len(centers)):
        own = index[tile]
        table = accurate_distances(centers[own], centers)
        table /= 1 / weights[own, None] + 1 / weights
        table[np.arange(len(own)), own] = np.inf
        partner[tile], cost[tile] = table.argmin(axis=1), table.min(axis=1)
    return partner, cost
