"""Measures of a clustering, for labels from any source.

X may be whatever the estimators take. Every distinct label counts as a cluster, -1 too.
"""

from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.metrics.cluster import contingency_matrix
from sklearn.utils import check_consistent_length, column_or_1d

from clustering._algorithms.ihsk import criteria
from clustering._algorithms.ihsk.robust import chance_share
from clustering._algorithms.ihsk.scaling import step_sizes
from clustering._core.types import Floats
from clustering._groups import Groups

__all__ = ["cluster_scorer", "error_percentage", "relevance", "trace_criterion"]

# The trace criterion holds a few square tables of this side.
_MAX_TRACE_COLUMNS = 10_000
# The scorer takes at most this many columns, and one for every so many rows.
_MAX_SCORED_COLUMNS, _ROWS_PER_COLUMN = 200, 5


def trace_criterion(X: Any, labels: Any) -> float:
    """Return trace(Sw⁻¹·Sb): the scatter between the clusters, over the scatter within them.

    Higher is better, and the columns' units do not matter. As in `IHSK`, 0.01% of each column's
    total scatter is added within the clusters, so the result is always finite.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The rows.
    labels : array-like of shape (n_samples,)
        The cluster of each row.

    Returns
    -------
    float
        The criterion.

    Examples
    --------
    >>> from clustering.metrics import trace_criterion
    >>> round(trace_criterion([[0], [2], [4], [6]], [0, 0, 1, 1]), 2)
    4.0
    """
    groups = Groups.of(X, labels, "trace_criterion")
    if len(groups.names) > _MAX_TRACE_COLUMNS:
        raise ValueError(
            f"X has {len(groups.names):,} columns, past the limit of {_MAX_TRACE_COLUMNS:,} for "
            "trace_criterion. Select some first, as IHSK.transform does."
        )
    total = criteria.with_ridge(groups.scatter(np.arange(len(groups.names))))
    return criteria.trace_criterion(total, groups.offsets, groups.sizes)


def relevance(X: Any, labels: Any) -> Floats:
    """Return how well each column tells the clusters apart, from 0 to 1.

    It is 1 less the ratio of the mean variance within a cluster to the overall variance, and at
    least 0. Clusters of one row have no variance, and are left out of that mean.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The rows.
    labels : array-like of shape (n_samples,)
        The cluster of each row.

    Returns
    -------
    ndarray of shape (n_features,)
        The relevances; 0 for a constant column.

    Examples
    --------
    >>> from clustering.metrics import relevance
    >>> relevance([[0, 1], [2, 5], [4, 1], [6, 5]], [0, 0, 1, 1]).round(2)
    array([0.7, 0. ])
    """
    groups = Groups.of(X, labels, "relevance")
    large = groups.sizes > 1
    if not large.any():
        raise ValueError("Every cluster has one row, so none has a variance. Use fewer clusters.")
    within = groups.within[large] / (groups.sizes[large, None] - 1)
    return criteria.relevance(within, groups.total / (groups.n - 1))


def error_percentage(labels_true: Any, labels_pred: Any) -> float:
    """Return the percentage of rows misplaced by the best pairing of clusters with classes.

    Parameters
    ----------
    labels_true : array-like of shape (n_samples,)
        The class of each row.
    labels_pred : array-like of shape (n_samples,)
        The cluster of each row. Rows of a cluster that is left unpaired are errors.

    Returns
    -------
    float
        From 0 to 100.

    Examples
    --------
    >>> from clustering.metrics import error_percentage
    >>> error_percentage(["a", "a", "b", "b"], [1, 1, 0, 1])
    25.0
    """
    labels_true, labels_pred = column_or_1d(labels_true), column_or_1d(labels_pred)
    check_consistent_length(labels_true, labels_pred)
    if not len(labels_true):
        raise ValueError("There are no labels to compare. Give one of each kind for each row.")
    table = contingency_matrix(labels_true, labels_pred)
    placed = table[linear_sum_assignment(table, maximize=True)].sum()
    return float(100 * (len(labels_true) - placed) / len(labels_true))


def cluster_scorer(estimator: Any, X: Any, y: Any = None) -> float:
    """Score a fitted clusterer without true labels. Pass it as `scoring` to ``GridSearchCV``.

    The score is what knowing a row's cluster saves in describing the row, less what it costs to
    name the cluster, in nats for each row. Rows are described by Gaussians of one shape, in the
    columns whose means differ beyond chance. One cluster scores 0, and splitting a real cluster
    lowers the score. Units and irrelevant columns do not matter.

    Parameters
    ----------
    estimator : fitted clusterer or pipeline
        It must have `predict`. Shuffle the folds, so that each has rows of every cluster.
    X : array-like of shape (n_samples, n_features)
        The rows to score on, which must be numbers.
    y : None
        Ignored.

    Returns
    -------
    float
        The score; higher is better.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from sklearn.model_selection import GridSearchCV
    >>> from clustering import KMeans
    >>> from clustering.metrics import cluster_scorer
    >>> X, _ = make_blobs(600, centers=4, cluster_std=0.5, random_state=0)
    >>> grid = {"n_clusters": range(2, 8)}
    >>> GridSearchCV(KMeans(random_state=0), grid, scoring=cluster_scorer).fit(X).best_params_
    {'n_clusters': 4}
    """
    groups = Groups.of(X, estimator.predict(X), "cluster_scorer")
    n, (k, d), shares = groups.n, groups.means.shape, groups.sizes / groups.n
    if k == 1:
        return 0.0
    share = groups.between_share
    most = min(_MAX_SCORED_COLUMNS, (n - k) // _ROWS_PER_COLUMN + 1)
    columns = np.argsort(-share)[: min(most, np.count_nonzero(share > chance_share(n, k, d)))]
    saved = 0.0
    if len(columns):
        points = groups.sample(columns, 5_000)[0]
        # Without the variance that rounding hides, a split along a binary column saves no end.
        floor = np.diag(n * step_sizes(points) ** 2 / 12)
        total = criteria.with_ridge(groups.scatter(columns)) + floor
        root = np.sqrt(groups.sizes) * groups.offsets[:, columns].T
        saved = (np.linalg.slogdet(total)[1] - np.linalg.slogdet(total - root @ root.T)[1]) / 2
    fitted = (k - 1) * (len(columns) + 1) / n  # Akaike's charge for the means and the shares.
    return float(saved + shares @ np.log(shares) - fitted)
