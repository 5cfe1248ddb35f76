"""Measures of a clustering, for labels from any source.

Every distinct label counts as a cluster, -1 too, except in `stability`.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.metrics import silhouette_score
from sklearn.preprocessing import minmax_scale
from sklearn.utils import check_consistent_length

from clustering._base import ParameterError, check_integer, is_integer, random_generator
from clustering._core.stats import column_resolution, null_threshold
from clustering._core.types import Floats
from clustering._explain.cluster_stats import IS_LEVEL, Traits, coordinates
from clustering._explain.data import GroupedTable, read_raw, schema_of
from clustering._explain.labels import (
    as_labels,
    labels_for,
    most_paired,
    overlaps,
    refuse_model_as_table,
    steps_of,
    transformed,
)
from clustering._explain.stability import Stability, assess
from clustering._ihsk.original import column_relevance, scatter_trace, with_ridge
from clustering._tables.read import Reader

__all__ = ["cluster_scorer", "error_percentage", "relevance", "stability", "trace_criterion"]

# The trace criterion holds a few square tables of this side.
_MAX_TRACE_COLUMNS = 10_000


def stability(
    estimator: Any,
    X: Any,
    *,
    n_resamples: int = 30,
    random_state: Any = None,
    n_jobs: int | None = None,
    sample_weight: Any = None,
) -> Stability:
    """Refit a clusterer on resamples of X, and measure how well each cluster comes back.

    The method is Hennig's (2007), as in R's ``fpc::clusterboot``.
    Each resample is 63% of the rows, without repeats. On those rows, each cluster is matched with
    the refit's most similar one, by the Jaccard index: the rows in both over the rows in either.
    Do not trust a cluster whose mean is under 0.6; from 0.85 it is highly stable.

    A progress bar appears after a second, or at once if the clusterer is `verbose`. The refits'
    warnings are counted in the result, and are not repeated. If an `IHSK` was fitted with
    `examples`, each refit gets as many, drawn at random from the model's own clusters.

    Parameters
    ----------
    estimator : clusterer or pipeline
        Any that scikit-learn can clone, with or without `predict`. It is left as it is. If it is
        fitted, its own clusters are assessed, under their own labels. If not, a copy is first
        fitted on all of X. The labels -1, -2 and -3 are noise, and no cluster.
    X : table of shape (n_samples, n_features)
        Whatever the estimator takes, such as a raw frame, a list of text or a Dask collection.
    n_resamples : int, default=30
        The number of refits.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the resamples, and any step of the estimator that has no seed of its own.
    n_jobs : int, default=None
        The refits to run at once, as in joblib; -1 uses every core. The result does not depend
        on it. On Dask, the refits run one after another on its scheduler.
    sample_weight : array-like of shape (n_samples,), default=None
        The weights that the model was fitted with. Rows count by them in the index, and the refits
        get them if the clusterer takes any. A row of weight 0 is left out.

    Returns
    -------
    Stability
        It prints as a table, which ``to_frame()`` returns for pandas, and `plot.stability` draws.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from clustering import KMeans
    >>> from clustering.metrics import stability
    >>> X, _ = make_blobs([200, 100], centers=[[0, 0], [9, 9]], random_state=0)
    >>> stability(KMeans(2), X, random_state=0)
    cluster  size  jaccard  dissolved  verdict
          0   200     1.00         0%  highly stable
          1   100     1.00         0%  highly stable
    jaccard: mean overlap with the most similar cluster in 30 refits
    dissolved: refits in which that overlap was 0.5 or less
    """
    refuse_model_as_table(X, "stability")
    clusterer = steps_of(estimator)[-1]
    gives_labels = hasattr(clusterer, "fit_predict") or hasattr(clusterer, "predict")
    if isinstance(clusterer, type) or not gives_labels:
        raise TypeError(
            "estimator must be a clusterer, such as KMeans(3), or a pipeline that ends in one, "
            f"since stability has to refit it; got an object of type {type(clusterer).__name__}."
        )
    n_resamples = check_integer("n_resamples", n_resamples, 1)
    if n_jobs is not None and not (is_integer(n_jobs) and n_jobs != 0):
        raise ParameterError("n_jobs", n_jobs, "None or an integer other than 0")
    rng = random_generator(random_state)
    return assess(estimator, X, sample_weight, n_resamples, rng, n_jobs)


def trace_criterion(X: Any, labels: Any) -> float:
    """Return trace(Sw⁻¹·Sb): the scatter between the clusters, over the scatter within them.

    Higher is better, and the columns' units do not matter. As in `IHSK`, 0.01% of each column's
    total scatter is added within the clusters, so the result is always finite.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The rows: numbers without gaps.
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
    groups = _groups_of_numbers(X, labels, "trace_criterion")
    if len(groups.names) > _MAX_TRACE_COLUMNS:
        raise ValueError(
            f"X has {len(groups.names):,} columns, past the limit of {_MAX_TRACE_COLUMNS:,} for "
            "trace_criterion. Select some first, as IHSK.transform does."
        )
    total = with_ridge(groups.scatter())
    return scatter_trace(total, groups.offsets, groups.sizes.astype(np.float64))


def relevance(X: Any, labels: Any) -> Floats:
    """Return how well each column tells the clusters apart, from 0 to 1.

    It is 1 less the ratio of the mean variance within a cluster to the overall variance, and at
    least 0. Clusters of one row have no variance, and are left out of that mean.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The rows: numbers without gaps.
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
    groups = _groups_of_numbers(X, labels, "relevance")
    large = groups.sizes > 1
    if not large.any():
        raise ValueError("Every cluster has one row, so none has a variance. Use fewer clusters.")
    within = groups.within[large] / (groups.sizes[large, None] - 1)
    return column_relevance(within, groups.total / (groups.n - 1))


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
    placed = most_paired(overlaps(labels_true, labels_pred))
    return float(100 * (len(labels_true) - placed) / len(labels_true))


def cluster_scorer(estimator: Any, X: Any, y: Any = None) -> float:
    """Score a fitted clusterer without true labels. Pass it as `scoring` to ``GridSearchCV``.

    Each column is scaled by the share of its variance that the clusters explain beyond chance.
    The score is the silhouette on those scales, times the sum of the shares: it wants clusters
    that are well apart, and in many columns. One cluster scores 0. Units do not matter, and
    irrelevant columns hardly do. A category counts as one column, and a gap tells nothing.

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
    *before, clusterer = steps_of(estimator)
    X = transformed(before, X)
    labels = clusterer.predict(X)
    table = read_raw(X, schema_of(clusterer), "cluster_scorer")
    return score(GroupedTable.of(table, labels))


def _groups_of_numbers(X: Any, labels: Any, user: str) -> GroupedTable:
    """For the measures that are defined only on numbers without gaps."""
    refuse_model_as_table(X, user)
    table = Reader(user, takes_sparse=True).read(X)
    return GroupedTable.of(table, labels_for(X, labels))


# --- The score behind `cluster_scorer`: a silhouette in the columns that tell the clusters apart.


# The silhouette is quadratic, so it takes about this many rows, in the most telling traits.
SCORED_ROWS, SCORED_TRAITS = 3_000, 1_000


def score(groups: GroupedTable) -> float:
    """The silhouette with each trait scaled by what it tells, times all that they tell."""
    k = len(groups.clusters)
    if not 1 < k < groups.n:
        return 0.0
    traits = coordinates(groups)
    chance = null_threshold(k - 1, groups.n, max(len(traits), 1))
    portions = _portions_of_columns(traits)
    explained = traits.between_share(groups.n)
    best = np.argsort(-explained * portions, kind="stable")[:SCORED_TRAITS]
    traits, portions, explained = traits[best], portions[best], explained[best]

    cells, codes, *_ = groups.sample(traits.column, SCORED_ROWS)
    values = traits.measure(cells)
    is_gap = np.isnan(values)
    points = minmax_scale(traits.standardized(values))

    seen = points.var(axis=0)
    hidden = column_resolution(np.where(is_gap, np.nan, points)).quantization_variances
    explained = explained * np.divide(seen, seen + hidden, out=np.zeros_like(seen), where=seen > 0)
    told = portions * np.maximum(explained - chance, 0)
    if not told.any() or not 1 < len(np.unique(codes)) < len(codes):
        return 0.0
    return float(silhouette_score(points * np.sqrt(told), codes) * told.sum())


def _portions_of_columns(traits: Traits) -> Floats:
    """1 for a number. The levels of a category divide 1 by their variances, so it counts once."""
    is_level = traits.asking(IS_LEVEL)
    variances = np.square(traits.spread, out=np.ones(len(traits)), where=is_level)
    of_column = np.bincount(traits.column, variances)[traits.column]
    return np.divide(variances, of_column, out=np.zeros(len(traits)), where=of_column > 0)
