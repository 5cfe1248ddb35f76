"""Measures of a clustering, for labels from any source.

X may be whatever the estimators take. Every distinct label counts as a cluster, -1 too.
"""

from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import silhouette_score
from sklearn.metrics.cluster import contingency_matrix
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import minmax_scale
from sklearn.utils import check_consistent_length

from clustering._algorithms.ihsk import criteria
from clustering._algorithms.ihsk.scaling import Standardized, chance_share, step_sizes
from clustering._core.types import Floats
from clustering._explain.groups import Groups, as_labels, distinct

__all__ = ["cluster_scorer", "error_percentage", "relevance", "trace_criterion"]

# The trace criterion holds a few square tables of this side.
_MAX_TRACE_COLUMNS = 10_000
# The silhouette is quadratic, so the scorer takes about this many rows, in the best columns.
_SCORED_ROWS, _SCORED_COLUMNS = 3_000, 1_000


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
    labels_true, labels_pred = as_labels(labels_true), as_labels(labels_pred)
    check_consistent_length(labels_true, labels_pred)
    if not len(labels_true):
        raise ValueError("There are no labels to compare. Give one of each kind for each row.")
    table = contingency_matrix(*(distinct(a).searchsorted(a) for a in (labels_true, labels_pred)))
    placed = table[linear_sum_assignment(table, maximize=True)].sum()
    return float(100 * (len(labels_true) - placed) / len(labels_true))


def cluster_scorer(estimator: Any, X: Any, y: Any = None) -> float:
    """Score a fitted clusterer without true labels. Pass it as `scoring` to ``GridSearchCV``.

    Each column is weighted by the share of its variance that the clusters explain beyond chance.
    The score is the silhouette under those weights, times their sum: it wants clusters that are
    well apart, and in many columns. One cluster scores 0. Units do not matter, and irrelevant
    columns hardly do.

    Parameters
    ----------
    estimator : fitted clusterer or pipeline
        It must have `predict`. A pipeline is scored on the columns that reach its last step.
    X : array-like of shape (n_samples, n_features)
        The rows to score on. Shuffle the folds, so that each has rows of every cluster.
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
    if isinstance(estimator, Pipeline) and len(estimator) > 1:
        estimator, X = estimator[-1], estimator[:-1].transform(X)
    groups = Groups.of(X, estimator.predict(X), "cluster_scorer")
    (k, d), share = groups.means.shape, groups.between_share
    if not 1 < k < groups.n:
        return 0.0
    columns = groups.most_telling(_SCORED_COLUMNS)
    points, codes = groups.sample(columns, _SCORED_ROWS)
    points = minmax_scale(points)
    # Without the floor, a split along one binary column would explain all of it.
    floor = Standardized.of(points, step_sizes(points)).floor
    told = np.maximum(share[columns] * (1 - floor) - chance_share(groups.n, k, d), 0)
    if not told.any() or not 1 < len(np.unique(codes)) < len(codes):
        return 0.0
    return float(silhouette_score(points * np.sqrt(told), codes) * told.sum())
