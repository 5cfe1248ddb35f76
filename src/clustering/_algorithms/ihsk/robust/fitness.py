"""How much likelier a harmony's clusters make a row than one cluster does, on the same columns.

All of these are mean log-likelihoods, in nats for each row, with one value for each harmony.
"""

import numpy as np

from clustering._algorithms.ihsk.harmony import Harmonies
from clustering._algorithms.ihsk.robust import em
from clustering._algorithms.ihsk.robust.gaussian import raised
from clustering._algorithms.ihsk.robust.table import SearchTable
from clustering._core.types import Bools, Floats, Ints

# A skewed, flat or heaped column gains from any cut, and would beat clusters that many columns
# agree on. So where one number gains more alone than the others add, this share of its lead is
# taken back. The candidates are this many numbers, with the most variance between the clusters.
LONE_DISCOUNT, LONE_CANDIDATES = 0.8, 2


def gain(table: SearchTable, harmonies: Harmonies, covariance: Floats, linear: Floats) -> Floats:
    """The gain over one cluster. `linear` is the part that the E step has worked out."""
    masks = harmonies.masks[:, : table.n_numbers]
    if not masks.size:
        return linear
    between = em.between_variances(table, harmonies.centers, harmonies.shares)
    unearned = (_unearned(table.variances - between, table.floor) * masks).sum(axis=1)
    clustered = linear + _log_density(table, covariance, masks) - unearned
    whole = clustered - _as_one_cluster(table, harmonies)

    between = between * masks
    candidates = np.argsort(-between, axis=1)[:, :LONE_CANDIDATES]
    lone = np.max([_lone_gain(table, harmonies, between, own) for own in candidates.T], axis=0)
    added_by_others = np.maximum(whole - lone, 0)
    return whole - LONE_DISCOUNT * np.maximum(lone - added_by_others, 0)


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


def _lone_gain(table: SearchTable, harmonies: Harmonies, between: Floats, column: Ints) -> Floats:
    """The gain in one number of each harmony, all alone."""
    batch = np.arange(len(between))
    total, floor = table.variances[column], table.floor[column]
    within = total - between[batch, column]
    variance, one_variance = raised(within, floor), raised(total, floor)

    values, means = table.features.T[column], harmonies.centers[batch, :, column]
    exponents = np.square(values[:, None, :] - means[:, :, None])
    exponents *= (-0.5 / variance[:, None, None]).astype(np.float32)
    heights = np.exp(np.maximum(exponents, em.NEGLIGIBLE, out=exponents), out=exponents)
    density = em.evened(harmonies.shares)[:, None, :] @ heights
    clustered = np.log(density).mean(axis=(1, 2)) - np.log(variance) / 2 - _unearned(within, floor)
    as_one = -(total / one_variance + np.log(one_variance)) / 2

    counts = (between[batch, column] > 0) & ~table.is_lone_evidence[column]
    return np.where(counts, np.maximum(clustered - as_one, 0), 0)
