"""How much likelier a harmony's clusters make a row than one cluster does, on the same columns.

All of these are mean log-likelihoods, in nats for each row, with one value for each harmony.
"""

import numpy as np

from clustering._algorithms.ihsk.harmony import Harmonies
from clustering._algorithms.ihsk.robust import em
from clustering._algorithms.ihsk.robust.gaussian import raised
from clustering._algorithms.ihsk.robust.table import SearchTable
from clustering._core.types import Bools, Floats

# This share of what a harmony's best number gains all alone is taken back. A skewed, flat or
# heaped column gains from any cut, and would beat clusters that many columns agree on.
LONE_DISCOUNT = 0.8


def gain(table: SearchTable, harmonies: Harmonies, covariance: Floats, linear: Floats) -> Floats:
    """The gain over one cluster. `linear` is the part that the E step has worked out."""
    masks = harmonies.masks[:, : table.n_numbers]
    if not masks.size:
        return linear
    between = em.between_variances(table, harmonies.centers, harmonies.shares)
    unearned = (_unearned(table.variances - between, table.floor) * masks).sum(axis=1)
    clustered = linear + _log_density(table, covariance, masks) - unearned
    discount = LONE_DISCOUNT * _lone_gain(table, harmonies, between * masks)
    return clustered - _as_one_cluster(table, harmonies) - discount


def _as_one_cluster(table: SearchTable, harmonies: Harmonies) -> Floats:
    """The log-density with no variance between clusters. Harmonies with one mask share it."""
    masks = harmonies.masks[:, : table.n_numbers]
    names = [mask.tobytes() for mask in masks]
    distinct = {name: position for position, name in enumerate(names)}
    positions = list(distinct.values())
    merged = harmonies._replace(shares=np.zeros_like(harmonies.shares)).pick(positions)
    densities = _log_density(table, em.covariances(table, merged), masks[positions])
    by_name = dict(zip(distinct, densities, strict=True))
    return np.array([by_name[name] for name in names])


def _log_density(table: SearchTable, covariance: Floats, masks: Bools) -> Floats:
    """Of the rows' selected numbers under a Gaussian at their center, but for a constant."""
    if covariance.ndim == 2:
        terms = table.variances / covariance + np.log(covariance)
        return (terms * masks).sum(axis=1) / -2
    squares = (np.linalg.inv(covariance) * table.covariance).sum(axis=2)
    _, log_determinant = np.linalg.slogdet(covariance)
    return ((squares * masks).sum(axis=1) + log_determinant) / -2


def _unearned(within: Floats, floor: Floats) -> Floats:
    """What a number gains by being narrower than its floor."""
    return np.maximum(floor - within, 0) / raised(within, floor) / 2


def _lone_gain(table: SearchTable, harmonies: Harmonies, between: Floats) -> Floats:
    """The gain in the one number that has the most variance between the clusters."""
    batch, best = np.arange(len(between)), between.argmax(axis=1)
    total, floor = table.variances[best], table.floor[best]
    within = total - between[batch, best]
    variance, one_variance = raised(within, floor), raised(total, floor)

    values, means = table.features.T[best], harmonies.centers[batch, :, best]
    exponents = np.square(values[:, None, :] - means[:, :, None])
    exponents *= (-0.5 / variance[:, None, None]).astype(np.float32)
    heights = np.exp(np.maximum(exponents, em.NEGLIGIBLE, out=exponents), out=exponents)
    density = em.evened(harmonies.shares)[:, None, :] @ heights
    clustered = np.log(density).mean(axis=(1, 2)) - np.log(variance) / 2 - _unearned(within, floor)
    as_one = -(total / one_variance + np.log(one_variance)) / 2

    counts = (between[batch, best] > 0) & ~table.is_lone_evidence[best]
    return np.where(counts, np.maximum(clustered - as_one, 0), 0)
