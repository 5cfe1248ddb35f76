"""Measures of a clustering, for labels from any source.

Every distinct label counts as a cluster, -1 too, except in `stability`.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from sklearn.metrics import euclidean_distances
from sklearn.preprocessing import normalize
from sklearn.utils import check_consistent_length

from clustering._base import N_JOBS, integer_from, random_generator
from clustering._core.blocks import collect, uniforms
from clustering._core.distances import tiles
from clustering._core.model import Projection
from clustering._core.rows import Rows, sums_by_label
from clustering._core.stats import column_resolution, null_threshold
from clustering._core.threads import thread_pool
from clustering._core.types import Floats, Ints
from clustering._explain.cluster_stats import IS_LEVEL, Traits, coordinate_traits
from clustering._explain.data import (
    SAMPLE_SEED,
    GroupedTable,
    absent_unselected_columns,
    one_if_zero,
    read_table,
    schema_of,
)
from clustering._explain.labels import (
    apply_steps,
    as_labels,
    contingency_table,
    labels_for,
    pipeline_steps,
    refuse_model_as_table,
)
from clustering._explain.stability import Resampler, Stability
from clustering._formatting import check_limit
from clustering._ihsk.original import column_relevance, scatter_trace, with_ridge
from clustering._tables.cells import is_frame
from clustering._tables.frames import columns_by_name, with_empty_columns
from clustering._tables.read import Reader

__all__ = ["cluster_scorer", "error_percentage", "relevance", "stability", "trace_criterion"]

# A limit on memory: the trace criterion holds a few square matrices of this side.
_MAX_TRACE_COLUMNS = 10_000
# A limit on time: matching takes time in proportion to classes × clusters, and cannot be
# interrupted.
_MAX_PAIRS = 10**10
# Limits on time: the silhouette is quadratic in the rows. It is computed on a sample of about this
# many, in at most this many of the traits that the clusters explain best.
_SCORED_ROWS, _SCORED_TRAITS = 3_000, 1_000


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

    This is the cluster-wise stability of Hennig (2007), as in R's ``fpc::clusterboot``. Each
    resample is 63% of the rows, drawn without replacement. On those rows, each cluster is matched
    with the refit's most similar one by the Jaccard index, ``|A ∩ B| / |A ∪ B|``. Do not trust a
    cluster whose mean index is under 0.6; from 0.85 it is highly stable.

    A progress bar appears after a second, or at once if the clusterer is `verbose`. The refits'
    warnings are counted in the result, and are not repeated. If an `IHSK` was fitted with
    `examples`, each refit gets as many, drawn at random from the model's own clusters.

    Parameters
    ----------
    estimator : clusterer or pipeline
        Any clusterer that can be cloned, with or without `predict`. It is left as it is. If it is
        fitted, its own clusters are assessed, under their own labels. If not, a copy is first
        fitted on all of X. The labels -1, -2 and -3 are noise, and are not assessed.
    X : table of shape (n_samples, n_features)
        Whatever the estimator takes, such as a raw frame, a list of text or a Dask collection.
    n_resamples : int, default=30
        The number of refits, each of which costs about two thirds of a fit. 10 give a rough
        answer, and 100 settle a cluster whose index is near a threshold.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the resamples, and any step of the estimator that has no seed of its own.
    n_jobs : int, default=None
        The number of refits to run in parallel, as in joblib; -1 uses every core. The result does
        not depend on it. On Dask, the refits run one after another on its scheduler.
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
    jaccard: mean Jaccard index with the most similar cluster in 30 refits
    dissolved: the share of refits in which that index was 0.5 or less
    """
    refuse_model_as_table(X, "stability")
    clusterer = pipeline_steps(estimator)[-1]
    gives_labels = hasattr(clusterer, "fit_predict") or hasattr(clusterer, "predict")
    if isinstance(clusterer, type) or not gives_labels:
        raise TypeError(
            "estimator must be a clusterer, such as KMeans(3), or a pipeline that ends in one, "
            f"since stability has to refit it; got an object of type {type(clusterer).__name__}."
        )
    n_resamples = integer_from(1).check("n_resamples", n_resamples)
    n_jobs = N_JOBS.check("n_jobs", n_jobs)
    rng = random_generator(random_state)
    return Resampler(estimator, X, sample_weight, rng).assess(n_resamples, n_jobs)


def trace_criterion(X: Any, labels: Any) -> float:
    """Return trace(Sw⁻¹·Sb), of the within-cluster and between-cluster scatter matrices.

    Higher is better, and the columns' units do not matter. As in `IHSK`, a ridge of 0.01% of each
    column's total scatter is added to the diagonal of Sw, so the result is always finite.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The data, which must be numeric and have no missing values.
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
    n_columns, cure = len(groups.names), "Select some first, as IHSK.transform does."
    check_limit("For trace_criterion, the number of columns", n_columns, _MAX_TRACE_COLUMNS, cure)
    centering = Projection(origin=groups.unscale(groups.grand_mean), scale=groups.scale)
    with thread_pool():
        total = with_ridge(groups.rows.map_reduce(_scatter_matrix, centering))
    return scatter_trace(total, groups.centered_means, groups.sizes.astype(np.float64))


def relevance(X: Any, labels: Any) -> Floats:
    """Return how well each column tells the clusters apart, from 0 to 1.

    The relevance of a column is max(0, 1 − mean within-cluster variance / overall variance). Both
    are sample variances, and every cluster counts equally in the mean, whatever its size. A
    cluster of one row has no variance, and is left out of the mean.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The data, which must be numeric and have no missing values.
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
    has_variance = groups.sizes > 1
    if not has_variance.any():
        raise ValueError("Every cluster has one row, so none has a variance. Use fewer clusters.")
    within = groups.within_ss[has_variance] / (groups.sizes[has_variance, None] - 1)
    return column_relevance(within, groups.total_ss / (groups.n_rows - 1))


def error_percentage(labels_true: Any, labels_pred: Any) -> float:
    """Return the percentage of rows misplaced by the best matching of clusters with classes.

    This is 100 × (1 − clustering accuracy). Each cluster is matched with at most one class, and
    each class with at most one cluster, by solving the assignment problem.

    Parameters
    ----------
    labels_true : array-like of shape (n_samples,)
        The class of each row.
    labels_pred : array-like of shape (n_samples,)
        The cluster of each row. Rows of a cluster that is left unmatched are errors.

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
        raise ValueError("labels_true and labels_pred are empty. Give one label for each row.")
    n_correct = _max_matching_weight(contingency_table(labels_true, labels_pred))
    return float(100 * (len(labels_true) - n_correct) / len(labels_true))


def cluster_scorer(estimator: Any, X: Any, y: Any = None, *, sample_weight: Any = None) -> float:
    """Score a fitted clusterer without true labels. Pass it as `scoring` to ``GridSearchCV``.

    Each column is weighted by the share of its variance that the clusters explain beyond chance.
    The score is the mean silhouette under those weights, times their sum: it favors clusters that
    are well separated, and in many columns. One cluster scores 0. Units do not matter, and
    irrelevant columns hardly do. A category counts as one column, and a missing value adds nothing.

    For a model with ``metric="cosine"``, whose columns are words or the dimensions of an embedding,
    the score is the plain silhouette of the rows scaled to length 1.

    Parameters
    ----------
    estimator : fitted clusterer or pipeline
        It must have `predict`. A pipeline is scored on the columns that reach its last step.
    X : array-like of shape (n_samples, n_features)
        The rows to score on. Shuffle the folds, so that each has rows of every cluster.
    y : None
        Ignored.
    sample_weight : array-like of shape (n_samples,), default=None
        How much each row counts, as if it were repeated. Only the ratios of the weights matter.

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
    *transformers, clusterer = pipeline_steps(estimator)
    X, schema = apply_steps(transformers, X), schema_of(clusterer)
    labels = clusterer.predict(X)
    if schema is not None:
        X = with_empty_columns(X, absent_unselected_columns(clusterer, X))
        X = columns_by_name(X, schema.names)
    elif transformers and is_frame(X):  # It is read alike under any `transform_output`.
        X = np.asarray(X)
    table = read_table(X, schema, "cluster_scorer", sample_weight)
    is_cosine = getattr(clusterer, "metric", None) == "cosine"
    return (_cosine_silhouette if is_cosine else _weighted_silhouette)(GroupedTable(table, labels))


def _groups_of_numbers(X: Any, labels: Any, caller: str) -> GroupedTable:
    """Group X for a measure that is defined only on numbers with no missing values."""
    refuse_model_as_table(X, caller)
    return GroupedTable(Reader(caller, takes_sparse=True).read(X), labels_for(X, labels))


def _scatter_matrix(block: Rows, centering: Projection) -> Floats:
    """(d, d): Σᵢ (xᵢ − x̄)(xᵢ − x̄)ᵀ over a block's rows, in the coordinates of `centering`."""
    parts = (centering.transform(block.read(tile)) for tile in tiles(len(block), block.n_columns))
    return np.asarray(sum(points.T @ points for points in parts))


def _max_matching_weight(counts: Any) -> int:
    """The assignment problem: the greatest sum of entries, no two in the same row or column.

    `counts` is a sparse contingency table, and is never made dense.
    """
    if counts.shape[0] > counts.shape[1]:
        counts = counts.T.tocsr()
    fewer, more = counts.shape
    cure = "Compare the labels with sklearn.metrics.adjusted_rand_score."
    check_limit("The number of classes × clusters", fewer * more, _MAX_PAIRS, cure)
    # The solver must match every row, so each gets a dummy column of its own. It takes a weight of
    # 0 for no edge, so every edge, the dummies' too, weighs 1 more than its count.
    edges = sparse.csr_array(sparse.hstack([counts + counts.sign(), sparse.identity(fewer)]))
    # Older SciPy takes only 32-bit indices here.
    edges.indices, edges.indptr = edges.indices.astype(np.int32), edges.indptr.astype(np.int32)
    return int(edges[min_weight_full_bipartite_matching(edges, maximize=True)].sum() - fewer)


def _weighted_silhouette(groups: GroupedTable) -> float:
    """The score of `cluster_scorer`: Σₜ wₜ times the silhouette under the metric Σₜ wₜ·(xₜ − yₜ)².

    Each trait t is scaled to [0, 1], with the mean in place of a missing value. Its weight is

        wₜ = portionₜ · max(0, η²ₜ · vₜ / (vₜ + qₜ) − null threshold).

    η² is the share of its variance v that the clusters explain. q is the variance that rounding to
    its resolution has hidden, without which a split along a binary column would explain all of it.
    The portions make a category count as one column.
    """
    if not 1 < groups.k < groups.n_rows:
        return 0.0
    traits = coordinate_traits(groups)
    threshold = null_threshold(groups.k - 1, groups.n_rows, len(traits))
    portions = _portions_of_columns(traits)
    explained = traits.explained_variance(groups.n_rows)
    best = np.argsort(-explained * portions, kind="stable")[:_SCORED_TRAITS]
    traits, portions, explained = traits[best], portions[best], explained[best]

    sample = groups.sample(traits.column, _SCORED_ROWS)
    values = traits.evaluate(sample.X)
    points = traits.standardize(values)
    points = (points - points.min(axis=0)) / one_if_zero(np.ptp(points, axis=0))
    row_weights = sample.weights / sample.weights.mean()

    variances = row_weights @ np.square(points - row_weights @ points / len(points)) / len(points)
    hidden = column_resolution(np.where(np.isnan(values), np.nan, points)).quantization_variances
    explained = explained * (variances / one_if_zero(variances + hidden))
    weights = portions * np.maximum(explained - threshold, 0)
    if not weights.any() or not 1 < len(np.unique(sample.codes)) < len(sample.codes):
        return 0.0
    return float(_silhouette(points * np.sqrt(weights), sample.codes, row_weights) * weights.sum())


def _cosine_silhouette(groups: GroupedTable) -> float:
    """The silhouette of a sample of the rows' directions. Sparse rows stay sparse."""
    points, others = collect(groups.rows, _sample_rows, groups.codes, _SCORED_ROWS / groups.n_rows)
    codes, weights = others.T
    if not 1 < len(np.unique(codes)) < len(codes):
        return 0.0
    return _silhouette(normalize(points), codes, weights / weights.mean())


def _sample_rows(block: Rows, codes: Ints, rate: float) -> list[tuple[Any, Floats]]:
    """A Bernoulli sample of the rows that have weight, and the code and the weight of each."""
    drawn = np.flatnonzero((uniforms(block, SAMPLE_SEED) < rate) & (block.weights_of() > 0))
    return [(block.subset(drawn), np.c_[codes[drawn], block.weights_of(drawn)])]


def _silhouette(points: Floats, labels: Ints, weights: Floats) -> float:
    """The weighted mean of Rousseeuw's (1987) silhouette, (b − a) / max(a, b). Weights average 1.

    a is a row's mean distance to the rest of its cluster, and b that to the nearest other cluster.
    A row that is alone in its cluster has 0. scikit-learn's takes no weights.
    """
    _, labels = np.unique(labels, return_inverse=True)
    sizes, own = np.bincount(labels, weights), (labels, np.arange(len(labels)))
    means = sums_by_label(euclidean_distances(points), labels, len(sizes), weights) / sizes[:, None]
    rest = sizes[labels] - np.minimum(weights, 1)  # A heavy row has copies among the rest.
    a, means[own] = means[own] * sizes[labels] / one_if_zero(rest), np.inf
    b = means.min(axis=0)
    return float(np.average((rest > 0) * (b - a) / one_if_zero(np.maximum(a, b)), weights=weights))


def _portions_of_columns(traits: Traits) -> Floats:
    """1 for a number. The levels of a category share 1, in proportion to their variances."""
    is_level = traits.is_kind(IS_LEVEL)
    variances = np.square(traits.overall_std, out=np.ones(len(traits)), where=is_level)
    return variances / one_if_zero(np.bincount(traits.column, variances)[traits.column])
