"""The two steps of EM, for a whole batch of harmonies on the search's table.

A harmony is read as a mixture. Its centers are the clusters' mean features: means of numbers, and
shares of levels. The covariance needs no pass over the rows, as it is the table's own less that
of the centers. Memberships are (batch, k, n).

`estimate.py` and `mixture.py` have these steps again: for one mixture, with its gaps as they are.
"""

import numpy as np

from clustering._algorithms.ihsk.harmony import Harmonies
from clustering._algorithms.ihsk.robust.gaussian import raised, regularized
from clustering._algorithms.ihsk.robust.table import SearchTable
from clustering._core.types import Floats

# The clusters' shares are moved this far toward equal ones, or a tail would make a cluster.
EVENNESS = 0.5
# Past this many numbers, a system of equations for each harmony costs too much, and the search
# takes them as independent.
MAX_CORRELATED = 64
# Evidence further than this below a row's best adds nothing, and would underflow slowly.
NEGLIGIBLE = -30
# An empty cluster counts as this many rows, so that its center is defined.
MIN_SIZE = 1e-3


def maximize(table: SearchTable, memberships: Floats) -> tuple[Floats, Floats]:
    """The M step: each cluster's center and share."""
    batch, k, n = memberships.shape
    sizes = np.maximum(memberships @ np.ones(n, np.float32), MIN_SIZE)
    sums = memberships.reshape(batch * k, n) @ table.features
    return sums.reshape(batch, k, -1) / sizes[..., None], sizes / n


def expect(table: SearchTable, harmonies: Harmonies, covariance: Floats) -> tuple[Floats, Floats]:
    """The E step: the memberships, and the mean log of what each row's were divided by.

    With one covariance for all clusters, the evidence for each is linear in a row's features.
    """
    slopes, intercepts = linear_evidence(table, harmonies, covariance)
    batch, k, width = slopes.shape
    evidence = slopes.reshape(batch * k, width) @ table.features.T
    evidence = evidence.reshape(batch, k, table.n_rows)
    evidence += intercepts[..., None]

    best = evidence.max(axis=1, keepdims=True)
    evidence -= best
    np.maximum(evidence, NEGLIGIBLE, out=evidence)
    odds = np.exp(evidence, out=evidence)
    totals = odds.sum(axis=1, keepdims=True)
    odds /= totals
    return odds, (best + np.log(totals)).mean(axis=(1, 2), dtype=float)


def linear_evidence(
    table: SearchTable, harmonies: Harmonies, covariance: Floats
) -> tuple[Floats, Floats]:
    """Each cluster's slope in each feature, and its intercept."""
    (centers, shares, masks, _), d = harmonies, table.n_numbers
    slopes = np.empty_like(centers)
    means = centers[..., :d] * masks[:, None, :d]
    if covariance.ndim == 2:
        slopes[..., :d] = means / covariance[:, None]
    else:
        slopes[..., :d] = np.linalg.solve(covariance, means.swapaxes(1, 2)).swapaxes(1, 2)
    if table.has_categories:
        lifts = table.levels.lifts(_level_counts(table, centers, shares))
        slopes[..., d:] = lifts * masks[:, None, d:]
    half_norms = (slopes[..., :d] * means).sum(axis=2) / 2
    return slopes, np.log(evened(shares)) - half_norms


def evened(shares: Floats) -> Floats:
    """The shares that the search goes by."""
    return EVENNESS / shares.shape[-1] + (1 - EVENNESS) * shares


def between_variances(table: SearchTable, centers: Floats, shares: Floats) -> Floats:
    """The variance of each number between the clusters: (batch, numbers)."""
    return np.einsum("bk,bkd->bd", shares, np.square(centers[..., : table.n_numbers]))


def relevances(table: SearchTable, centers: Floats, shares: Floats) -> Floats:
    """For each column, the share of its variance that lies between the clusters."""
    between = between_variances(table, centers, shares)
    within = raised(table.variances - between, table.floor)
    of_numbers = between / (between + within)
    if not table.has_categories:
        return of_numbers
    of_categories = table.levels.relevance(_level_counts(table, centers, shares))
    return np.hstack([of_numbers, of_categories])


def covariances(table: SearchTable, harmonies: Harmonies) -> Floats:
    """The covariance within each harmony's clusters: (batch, d, d), or (batch, d) if diagonal.

    A number that is not selected has a variance of 1, and no correlations.
    """
    d = table.n_numbers
    masks = harmonies.masks[:, :d]
    if d > MAX_CORRELATED:
        between = between_variances(table, harmonies.centers, harmonies.shares)
        return np.where(masks, raised(table.variances - between, table.floor), 1)
    means = harmonies.centers[..., :d].astype(float)
    between = (means * harmonies.shares[..., None]).swapaxes(1, 2) @ means
    within = regularized(table.covariance - between, table.floor, table.shrinkage)
    both_selected = masks[:, :, None] & masks[:, None, :]
    return np.where(both_selected, within, np.eye(d))


def _level_counts(table: SearchTable, centers: Floats, shares: Floats) -> Floats:
    return centers[..., table.n_numbers :] * (table.n_rows * shares[..., None])
