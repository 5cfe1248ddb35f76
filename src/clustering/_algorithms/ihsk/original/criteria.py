"""The paper's measures of a clustering and its columns.

The paper's equations were not at hand. `penalty` and the ridge are reconstructions that fit its
prose and its figures.
"""

import numpy as np

from clustering._core.types import Bools, Floats

# The diagonal of the total scatter is raised by this share, as columns may repeat one another.
RIDGE = 1e-4


def relevance(within: Floats, overall: Floats) -> Floats:
    """The share of each column's variance that the average cluster is rid of, at least 0.

    within is (..., k, d) and overall is (d,), both sample variances. A constant column gets 0.
    """
    mean = within.mean(axis=-2)
    return np.maximum(1 - np.divide(mean, overall, out=np.ones_like(mean), where=overall > 0), 0)


def penalty(relevances: Floats, masks: Bools, selectivity: float) -> Floats:
    """NRD / d: the share of the selected columns that holds 1 − FI of their summed relevance."""
    if selectivity == 0:
        return np.ones(len(masks))
    falling = -np.sort(-relevances * masks, axis=1)
    before = falling.cumsum(axis=1) - falling
    wanted = (1 - selectivity) * falling.sum(axis=1, keepdims=True) - before
    needed = np.divide(wanted, falling, out=np.zeros_like(falling), where=falling > 0)
    return needed.clip(0, 1).sum(axis=1) / masks.sum(axis=1)


def with_ridge(scatter: Floats) -> Floats:
    """The total scatter, made safe to invert. A constant column gets a 1, and adds nothing."""
    diagonal = scatter.diagonal()
    return scatter + np.diag(np.where(diagonal > 0, RIDGE * diagonal, 1))


def trace_criterion(total: Floats, centers: Floats, sizes: Floats) -> float:
    """trace(Sw⁻¹·Sb), from the total scatter St = Sw + Sb and centers about the overall mean."""
    root = np.sqrt(sizes) * centers.T  # Sb = root @ root.T
    return float(np.vdot(root, np.linalg.solve(total - root @ root.T, root)))
