"""The two steps of EM, for a whole batch of harmonies on the search's table.

A harmony is read as a mixture. Its centers are the clusters' mean features: means of numbers, and
shares of levels. The covariance needs no pass over the rows, as it is the table's own less that
of the centers. Memberships are (batch, k, n).
"""

import numpy as np

from clustering._algorithms.ihsk.harmony import Harmonies
from clustering._algorithms.ihsk.robust.gaussian import regularized
from clustering._algorithms.ihsk.robust.table import SearchTable
from clustering._core.types import Bools, Floats

# Past this many numbers, a system of equations for each harmony costs too much, and the search
# takes them as independent.
MAX_CORRELATED = 64
# Evidence further than this below a row's best adds nothing, and would underflow slowly.
NEGLIGIBLE = -30


def maximize(table: SearchTable, memberships: Floats) -> tuple[Floats, Floats]:
    """The M step: each cluster's center and share."""
    batch, k, n = memberships.shape
    sizes = np.maximum(memberships.sum(axis=2), np.float32(1e-3))
    sums = memberships.reshape(batch * k, n) @ table.features
    return sums.reshape(batch, k, -1) / sizes[..., None], sizes / n


def relevances(table: SearchTable, centers: Floats, shares: Floats) -> Floats:
    """For each column, the share of its variance that lies between the clusters."""
    d = table.n_numbers
    between = np.einsum("bk,bkd->bd", shares, np.square(centers[..., :d]))
    of_numbers = between / (table.covariance.diagonal() + table.floor)
    if d == centers.shape[2]:
        return of_numbers
    counts = centers[..., d:] * (table.n_rows * shares[..., None])
    return np.hstack([of_numbers, table.levels.relevance(counts)])


def covariances(table: SearchTable, clusters: Harmonies) -> Floats:
    """The covariance within each harmony's clusters: (batch, d, d), or (batch, d) if diagonal.

    A number that is not selected has a variance of 1, and no correlations.
    """
    d = table.n_numbers
    means, masks = clusters.centers[..., :d].astype(float), clusters.masks[:, :d]
    shared_out = means * clusters.shares[..., None]
    if d > MAX_CORRELATED:
        within = table.covariance.diagonal() - (shared_out * means).sum(axis=1)
        return np.where(masks, within + table.floor, 1)
    within = table.covariance - shared_out.swapaxes(1, 2) @ means
    both_selected = masks[:, :, None] & masks[:, None, :]
    return np.where(both_selected, regularized(within, table.floor), np.eye(d))


def expect(table: SearchTable, clusters: Harmonies, covariance: Floats) -> tuple[Floats, Floats]:
    """The E step: the memberships; and the mean log of their normalizer, for `gain`.

    With one covariance for all clusters, the evidence for each is linear in a row's features.
    """
    (centers, shares, masks, _), d = clusters, table.n_numbers
    batch, k, width = centers.shape
    means = centers[..., :d] * masks[:, None, :d]
    slopes = np.empty_like(centers)
    if covariance.ndim == 2:
        slopes[..., :d] = means / covariance[:, None]
    else:
        slopes[..., :d] = np.linalg.solve(covariance, means.swapaxes(1, 2)).swapaxes(1, 2)
    if d < width:
        counts = centers[..., d:] * (table.n_rows * shares[..., None])
        slopes[..., d:] = table.levels.lifts(counts) * masks[:, None, d:]
    intercepts = np.log(shares) - np.einsum("bkd,bkd->bk", slopes[..., :d], means) / 2

    evidence = (slopes.reshape(batch * k, width) @ table.features.T).reshape(batch, k, -1)
    evidence += intercepts[..., None]
    best = evidence.max(axis=1, keepdims=True)
    evidence -= best
    odds = np.exp(np.maximum(evidence, NEGLIGIBLE, out=evidence), out=evidence)
    totals = odds.sum(axis=1, keepdims=True)
    odds /= totals
    return odds, (best + np.log(totals)).mean(axis=(1, 2), dtype=float)


def gain(table: SearchTable, clusters: Harmonies, covariance: Floats, normalizer: Floats) -> Floats:
    """The log-likelihood of a row, over what one cluster on the same columns gives it."""
    one_cluster = clusters._replace(shares=np.zeros_like(clusters.shares))
    masks = clusters.masks[:, : table.n_numbers]
    alone = _log_density(table, covariances(table, one_cluster), masks)
    return normalizer + _log_density(table, covariance, masks) - alone


def _log_density(table: SearchTable, covariance: Floats, masks: Bools) -> Floats:
    """The mean log-density of the rows under a Gaussian at their center, but for a constant."""
    if covariance.ndim == 2:
        terms = table.covariance.diagonal() / covariance + np.log(covariance)
        return (terms * masks).sum(axis=1) / -2
    squares = np.einsum("bij,ij,bi->b", np.linalg.inv(covariance), table.covariance, masks)
    return (squares + np.linalg.slogdet(covariance)[1]) / -2
