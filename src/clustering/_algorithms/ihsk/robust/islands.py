"""Islands: sets of clusters that a valley in the numbers parts from all the others."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from clustering._algorithms.ihsk.harmony import Harmonies
from clustering._algorithms.ihsk.robust import em
from clustering._algorithms.ihsk.robust.table import SearchTable
from clustering._core.statistics import means_and_shares
from clustering._core.types import Floats, Ints

# Two clusters are apart if their means are this many standard deviations from each other. The
# halves of one Gaussian are 2.7 apart, and those of a uniform cloud 3.5.
APART = 4.0
# A cluster of fewer rows may be apart by chance, and is not counted.
MIN_ROWS = 8


def count_islands(separations: Floats, labels: Ints) -> int:
    """The number of islands. It is k if every two clusters are apart."""
    is_large = np.bincount(labels, minlength=len(separations)) >= MIN_ROWS
    touch = separations[np.ix_(is_large, is_large)] < APART
    n_islands, _ = connected_components(touch, directed=False)
    return int(n_islands)


def separations(table: SearchTable, harmony: Harmonies, labels: Ints) -> Floats:
    """(k, k): how far apart two clusters are on the line that parts them, in their own spread."""
    d, k = table.n_numbers, harmony.shares.shape[1]
    slopes, _ = em.linear_evidence(table, harmony, em.covariances(table, harmony))
    slopes = slopes[0, :, :d].astype(float)

    # The line from cluster b to cluster a has the direction slopes[a] − slopes[b].
    scores = table.features[:, :d] @ slopes.T
    own_scores = scores[np.arange(len(labels)), labels]
    along = own_scores[:, None] - scores
    # Entry (a, b) of each is about the rows of a, along the line from b.
    means, _ = means_and_shares(along, labels, k)
    variances, _ = means_and_shares(np.square(along - means[labels]), labels, k)
    floors = np.square(slopes[:, None] - slopes[None, :]) @ table.floor

    distances = means + means.T
    spreads = np.sqrt((variances + variances.T) / 2 + floors)
    return np.divide(distances, spreads, out=np.zeros((k, k)), where=spreads > 0)
