"""The Mahalanobis step: measure distance as the trace criterion does."""

import numpy as np

from clustering._core.dense_rows import DenseRows
from clustering._core.statistics import means_and_shares
from clustering._core.types import Floats, Ints

MAX_ROUNDS = 30
# This share of each column's variance is added to the covariance within the clusters.
RIDGE = 0.02


def learn_shape(points: Floats, labels: Ints) -> tuple[Floats, Floats]:
    """Reassign the points under their clusters' pooled covariance, until none moves.

    Labels run from 0, with none unused. Returns at most k axes, along which that distance is the
    Euclidean one, and the centers on those axes.
    """
    k, mean, spread = int(labels.max()) + 1, points.mean(axis=0), points.std(axis=0)
    spread[spread == 0] = 1
    _, values, vectors = np.linalg.svd((points - mean) / spread, full_matrices=False)
    whitening = vectors.T / spread[:, None] / np.sqrt(values**2 / len(points) + RIDGE)
    white = (points - mean) @ whitening
    for _ in range(MAX_ROUNDS):
        means, shares = means_and_shares(white, labels, k)
        axes = _unit_within(means, shares)
        moved = DenseRows(white @ axes).nearest(means @ axes)
        if np.array_equal(moved, labels) or not np.bincount(moved, minlength=k).all():
            break
        labels = moved
    return whitening @ axes, (means + mean @ whitening) @ axes


def _unit_within(means: Floats, shares: Floats) -> Floats:
    """Axes that span the means and whiten the covariance within clusters, if the total is I."""
    span = np.linalg.qr(means.T)[0]
    spanned = means @ span
    within = np.eye(span.shape[1]) - spanned.T * shares @ spanned
    return span @ np.linalg.inv(np.linalg.cholesky(within)).T
