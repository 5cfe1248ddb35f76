"""The KMeans estimator: scikit-learn's interface, between the caller's table and the algorithms.

`fit` checks the parameters, reads the table, lets `choose_k` settle the number of clusters, and
calls `kmeans`, or `constrained_kmeans` under size limits. `partial_fit` calls `update_stream`.

The algorithms see the rows divided by `unit` and the weights by `weight_unit`. Both are powers of
two, so that dividing rounds nothing, and they keep squares and sums of extreme data in range.
"""

from __future__ import annotations

import sys
from dataclasses import field
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_array
from sklearn.utils.metaestimators import available_if

from clustering._base import (
    AUTO_LIMIT,
    BOOLEAN,
    NONE,
    Clusterer,
    Constraint,
    Params,
    checked,
    integer_from,
    is_integer,
    is_number,
    number_in,
    one_of,
    random_generator,
    read_candidates,
    restore_units,
    warn_of_count,
    warn_unless_converged,
    with_parameters,
)
from clustering._core.blocks import RowBlocks, collect, count_and_weight, new_seed
from clustering._core.model import to_plain
from clustering._core.rows import DenseRows
from clustering._core.summaries import in_units, inertia, normalized
from clustering._core.types import Floats, Progress
from clustering._formatting import check_limit, counted, warn_caller
from clustering._kmeans.choose_k import choose_k
from clustering._kmeans.constrained import (
    RowsFingerprint,
    constrained_kmeans,
    error_sums,
    feasible_limits,
    refuse_violations,
)
from clustering._kmeans.fit import (
    CosineCenters,
    EuclideanCenters,
    KMeansSettings,
    Start,
    count_zero_rows,
    default_start,
    kmeans,
    seeded_start,
    seeding_rows,
    to_sphere,
)
from clustering._kmeans.init import forgy, roulette, sample_size, tournament
from clustering._kmeans.lloyd import CenterSpace
from clustering._kmeans.streaming import Stream, refuse_large_summary, update_stream, ward_start
from clustering._tables.checks import Table, distance_unit
from clustering._tables.read import Reader

# Resource limits. The centers are dense, and a fit holds about ten tables of their size.
MAX_CENTER_ENTRIES = 2**28
# Seeding makes one pass for each center. This many rows × centers is a matter of hours.
MAX_SEEDING_WORK = 10**11
# k-means++ holds two tables of trials × rows.
MAX_TRIAL_ENTRIES = 2**28

ARRAY = Constraint("an array", lambda value: np.ndim(value) > 0 or sparse.issparse(value))
CALLABLE = Constraint("a callable", callable)
NAMED_START = one_of("auto", "k-means++", "random", "tournament")
# k-means++ gains nothing from more trials than this.
N_TRIALS = Constraint("an integer in [1, 1000]", lambda n: is_integer(n) and 1 <= n <= 1000, int)
SIZE = Constraint("a count, weight or fraction >= 0", lambda size: is_number(size) and size >= 0)


def _has_no_size_limits(model: KMeans) -> bool:
    if model.size_min is not None or model.size_max is not None:
        raise AttributeError(
            "partial_fit is not available with size_min or size_max, because it cannot reassign "
            "the rows of earlier batches. Set both to None, or call fit on all rows."
        )
    return True


@with_parameters
class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Clusterer):
    """K-means clustering, with an initialization that rarely misses a cluster.

    It accepts dense and sparse arrays, pandas and polars frames, and Dask collections.

    Parameters
    ----------
    n_clusters : int, "auto" or sequence of int, default=8
        The number of clusters. If you do not know it, pass a sequence such as ``range(2, 20)``.
        The number that gives the most compact and best separated clusters is then chosen, with a
        warning if it is the largest one tried. "auto" tries 2 to 10, and continues up to 128 if
        the data suggests more.
    init : {"auto", "k-means++", "random", "tournament"}, array or callable, default="auto"
        How the initial centers are chosen. Change it to reproduce a published algorithm, or to
        continue from known centers.

        - "auto" places more centers than needed and merges them by Ward's criterion, which does
          the work of many restarts of k-means++. With one column and up to 32 clusters, it uses
          Fisher's natural breaks.
        - "k-means++" draws each center with probability proportional to the squared distance
          from the centers so far (roulette-wheel selection).
        - "random" draws `n_clusters` different rows (Forgy's method).
        - "tournament" takes each center as the farthest of `tournament_size` random rows.
        - An array of shape (n_clusters, n_features) gives the centers and their order.
        - A callable ``init(X, n_clusters, random_state=...)`` must return such an array.
    n_init : "auto" or int, default="auto"
        The number of runs from different initial centers. The run with the lowest inertia is kept.
        "auto" means 10 for ``init="random"`` or a callable, and 1 otherwise. One run is usually
        enough for ``init="auto"``; use about 10 with "k-means++" or "tournament".
    n_local_trials : int, default=None
        The number of candidates that ``init="k-means++"`` draws for each center, of which it keeps
        the best. None means ``2 + int(log(n_clusters))``, as in scikit-learn. Use 1 for the
        original k-means++. The maximum is 1000.
    tournament_size : float or int, default=0.8
        The number of rows in each tournament of ``init="tournament"``: a fraction of the rows if a
        float, or a count if an int. Large tournaments tend to pick outliers, so a count of about 32
        usually gives a lower inertia than the default.
    metric : {"euclidean", "cosine"}, default="euclidean"
        Use "cosine" (spherical k-means) if only the direction of a row matters, as with TF-IDF
        vectors and embeddings. The centers then have length 1. A row of zeros has no direction, so
        it does not affect the centers, and it is assigned to cluster 0.
    size_min, size_max : int or float, default=None
        The smallest and largest allowed size of a cluster in `labels_` (constrained k-means). Set
        them if clusters must be balanced, as sales territories must. A size is a number of rows,
        or a total weight if `sample_weight` is given, and a float below 1 is a fraction of the
        total. `predict` ignores the limits, and returns each row's nearest center.
    max_iter : int, default=300
        The maximum number of Lloyd iterations in one run. Raise it if `fit` gives a
        ``ConvergenceWarning`` that the centers were still moving.
    tol : float, default=1e-5
        The tolerance for convergence. Raise it to about 1e-3 for a faster and rougher fit, or use 0
        to iterate until no row changes cluster. A run stops when the squared moves of the centers
        add up to at most `tol` times the mean variance of the columns, and each of them is at most
        `tol` times the squared distance to the nearest other center.

        With ``init="auto"``, two kinds of fit instead stop when an iteration lowers the inertia by
        less than some fraction:

        - With size limits, the fraction is 10 × `tol`, or 100 × `tol` on a large table.
        - On a large dense table with at least 256 clusters (or 64 clusters in 64 or more columns),
          it is 30 × `tol`, or 1,000 × `tol` if the clusters are not separated, as is usual for
          embeddings. The centers are then close to the means of their clusters, but not equal to
          them.
    verbose : int, default=0
        If positive, show a progress bar.
    random_state : int, RandomState or Generator, default=None
        Controls the initialization. Pass an int to get the same result every time, on any number
        of threads.
    copy_x : bool, default=True
        Accepted for compatibility with scikit-learn, and ignored. X is never modified.
    algorithm : {"lloyd", "elkan"}, default="lloyd"
        Accepted for compatibility with scikit-learn, and ignored. Both give the same clusters.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The centers. `fit` orders them by decreasing cluster size, unless `init` is an array.
    labels_ : ndarray of shape (n_samples,)
        The cluster of each row. After a fit on Dask it is a lazy array, and is not pickled.
    inertia_ : float
        The weighted sum of the squared distances from the rows to their centers. With
        ``metric="cosine"``, it is the weighted sum of the cosine distances.
    n_clusters_ : int
        The number of clusters, as given or chosen.
    n_clusters_scores_ : dict of int to float
        The score of each number of clusters that was tried, or empty if `n_clusters` is one number.
        The highest score is chosen. A negative score means that the density does not drop between
        neighboring clusters, so they are arbitrary parts of one unimodal group.
    n_iter_ : int
        The number of Lloyd iterations over all rows in the best run.
    n_features_in_ : int
        The number of columns seen during `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the columns seen during `fit`. It is set only if they are all strings.

    Examples
    --------
    >>> from clustering import KMeans
    >>> X = [[1, 2], [1, 4], [1, 0], [10, 2], [10, 4]]
    >>> model = KMeans(2, random_state=0).fit(X)
    >>> model.cluster_centers_
    array([[ 1.,  2.],
           [10.,  3.]])
    >>> model.predict([[0, 0], [12, 3]]).tolist()
    [0, 1]
    """

    n_clusters: Any = field(default=8, kw_only=False)
    init: Any = checked("auto", ARRAY | CALLABLE | NAMED_START)
    n_init: int | str = checked("auto", one_of("auto") | integer_from(1))
    n_local_trials: int | None = checked(None, NONE | N_TRIALS)
    tournament_size: float = checked(0.8, integer_from(1) | number_in(0, 1, "(]"))
    metric: str = checked("euclidean", one_of("euclidean", "cosine"))
    size_min: float | None = checked(None, NONE | SIZE)
    size_max: float | None = checked(None, NONE | SIZE)
    max_iter: int = checked(300, integer_from(1))
    tol: float = checked(1e-5, number_in(0, np.inf, "[)"))
    verbose: int = 0
    random_state: Any = None
    copy_x: bool = checked(True, BOOLEAN)
    algorithm: str = checked("lloyd", one_of("lloyd", "elkan"))

    # Whether the fit was under the cosine metric. This default serves code that assigns
    # `cluster_centers_` in place of fitting.
    _spherical: bool = field(default=False, init=False)
    # The weight of each cluster after `fit`, and the summary of all rows after `partial_fit`.
    _sizes: Floats | None = field(default=None, init=False)
    _stream: Stream | None = field(default=None, init=False)
    # None unless `labels_` were made under size limits.
    _constrained_rows: RowsFingerprint | None = field(default=None, init=False)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> KMeans:
        """Find the clusters.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows to cluster.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row. A row of weight 0 is labeled, but does not affect the centers.

        Returns
        -------
        KMeans
            This estimator, fitted.
        """
        return self._fit_all_or_nothing(KMeans._fit, X, sample_weight)

    @available_if(_has_no_size_limits)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> KMeans:
        """Update the clusters with one more batch of rows, in constant memory.

        Batches may be of any size and in any order, and may follow a call to `fit`. The centers
        then describe all rows so far, while `labels_` and `inertia_` describe only this batch.
        There are no centers until `n_clusters` distinct rows have been seen. A cluster keeps its
        number from batch to batch. This method is not available if `size_min` or `size_max` is set.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The batch.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row. A row of weight 0 is labeled, but does not affect the centers.

        Returns
        -------
        KMeans
            This estimator, updated. If the call raises an error, the estimator is unchanged.
        """
        return self._fit_all_or_nothing(KMeans._fit_batch, X, sample_weight)

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Call `fit`, and return the `transform` of X."""
        self._output_library(X)
        with self.fit(X, sample_weight=sample_weight)._reading(X, lazy=True) as table:
            return self._distances(table)

    def transform(self, X: Any) -> Any:
        """Return the distance from each row to each center.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Rows with the columns that `fit` saw.

        Returns
        -------
        ndarray of shape (n_samples, n_clusters)
            The Euclidean or cosine distances, as a lazy Dask array if X is a Dask collection.
        """
        self._output_library(X)
        with self._reading(X, lazy=True) as table:
            self._warn_of_zero_rows(table, lazy=True)
            return self._distances(table)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the negative inertia of X, so that higher is better.

        This score keeps rising with `n_clusters`, so it cannot choose that parameter in a grid
        search. Use `clustering.metrics.cluster_scorer` for that.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Rows with the columns that `fit` saw.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.

        Returns
        -------
        float
            The score.
        """
        with self._reading(X, sample_weight, lazy=False) as table:
            model = self._model_for(table)
            self._warn_of_zero_rows(table)
            squares = self._in_metric(table.rows).map_reduce(model.inertia)
            return -self._as_inertia(squares, model.unit)

    def _reader(self) -> Reader:
        return Reader(type(self).__name__, takes_sparse=True)

    def _fit(self, X: Any, sample_weight: Any, params: Params, progress: Progress) -> None:
        """Set all fitted attributes, from nothing."""
        table = self._read(X, sample_weight, reset=True)
        most_clusters = min(AUTO_LIMIT, MAX_CENTER_ENTRIES // table.rows.n_columns)
        candidates = read_candidates(self.n_clusters, table.rows.n_rows, most_clusters)
        self._spherical = params.metric == "cosine"
        unit, weight_unit = 1.0 if self._spherical else distance_unit(table), table.weight_unit
        settings = _settings(params, X, table.dtype, unit, default_start, progress)
        _refuse_excessive_work(params, table.rows, candidates.counts[-1])
        limits = None
        if params.size_min is not None or params.size_max is not None:
            limits = feasible_limits(params.size_min, params.size_max, table.rows, candidates)
            limits = limits.scaled(1 / weight_unit)
        rng = random_generator(self.random_state)
        rows = in_units(self._in_metric(table.rows), unit, weight_unit)
        if self._spherical and not rows.map_reduce(count_and_weight)[0]:
            raise ValueError(
                "Every row of X that has weight is all zero, so its cosine distance is undefined. "
                "Pass rows with nonzero values, or use metric='euclidean'."
            )
        n_zero_rows = self._warn_of_zero_rows(table)

        choice = choose_k(rows, candidates, settings, rng)
        if limits is None:
            result = kmeans(rows, choice.best, settings, rng)
        else:
            if n_zero_rows:  # They take up room, so they keep their weight.
                rows = in_units(table.rows.map(normalized), unit, weight_unit)
            result = constrained_kmeans(rows, limits, settings, rng)
            refuse_violations(limits.violations(result.sizes) * weight_unit)

        warn_of_count(int(np.count_nonzero(result.sizes)), choice.best, choice.at_limit)
        warn_unless_converged(result.converged, params.max_iter)
        if settings.keep_order and params.n_init not in ("auto", 1):
            message = "Explicit initial center position passed: performing only one init in KMeans"
            warn_caller(f"{message} instead of n_init={self.n_init}. Set n_init=1.", RuntimeWarning)
        self.cluster_centers_ = np.ascontiguousarray(result.centers * unit, table.dtype)
        self.inertia_ = self._as_inertia(result.inertia, unit, weight_unit)
        self.n_clusters_, self.n_clusters_scores_ = choice.best, choice.scores
        self.n_iter_, self._sizes = result.n_iter, result.sizes * weight_unit
        self._stream = self._constrained_rows = None
        self.labels_ = result.labels
        if limits is not None:
            sums = error_sums(self._in_metric(table.rows), self.labels_, self.cluster_centers_)
            self._constrained_rows = RowsFingerprint(sums, is_weighted=sample_weight is not None)
        elif result.labels is None or n_zero_rows:
            # Lazy labels, and those of rows of zeros, are made as `predict` makes them.
            self.labels_ = self._nearest(table)

    def _fit_batch(self, X: Any, sample_weight: Any, params: Params, progress: Progress) -> None:
        """Bring the stream and the fitted attributes up to date."""
        table = self._read(X, sample_weight, reset=self._schema is None)
        k = self._n_clusters_of_stream()
        refuse_large_summary(k, table.rows.n_columns)
        before = getattr(self, "cluster_centers_", None)
        stream = self._stream or Stream.begin(
            before, self._sizes, table.rows, new_seed(random_generator(self.random_state))
        )
        if len(stream.points) and (params.metric == "cosine") != self._spherical:
            raise ValueError("partial_fit cannot switch to another metric. Start a new KMeans.")
        self._spherical = params.metric == "cosine"
        # This refuses a batch that no unit suits.
        unit = 1.0 if self._spherical else distance_unit(table)
        if len(stream.points) and not self._spherical:
            unit = stream.common_unit(table.value_range.box, table.value_range.magnitude)
        weight_unit = stream.common_weight_unit(table.weight_unit)
        settings = _settings(params, X, table.dtype, unit, ward_start, progress)
        rows = in_units(self._in_metric(table.rows), unit, weight_unit)
        self._warn_of_zero_rows(table)

        centers = None  # If `n_clusters` has changed, the summary is clustered from a new start.
        if before is not None and len(before) == k:
            centers = np.divide(before, unit, dtype=np.float64)
        stream = stream.rescaled(np.divide, unit, weight_unit)
        stream, centers, n_iter = update_stream(stream, centers, rows, k, settings)
        progress()

        self._stream, self._constrained_rows = stream.rescaled(np.multiply, unit, weight_unit), None
        if centers is not None:
            dtype = table.dtype if before is None else np.result_type(before, table.dtype)
            self.cluster_centers_ = np.ascontiguousarray(centers * unit, dtype)
            self.n_clusters_, self.n_iter_ = k, n_iter
            self.n_clusters_scores_ = getattr(self, "n_clusters_scores_", {})
        if self.__sklearn_is_fitted__():
            self.labels_ = self._nearest(table)
            centers = np.divide(self.cluster_centers_, unit, dtype=np.float64)
            squares = rows.map_reduce(inertia, rows.split(self.labels_), centers)
            self.inertia_ = self._as_inertia(squares, unit, weight_unit)

    def _n_clusters_of_stream(self) -> int:
        """The number of clusters that was given, or that `fit` chose. A stream cannot choose."""
        counts, limit = read_candidates(self.n_clusters, n_rows=sys.maxsize)
        if counts[0] == limit:
            return limit
        if not hasattr(self, "n_clusters_"):
            raise ValueError(
                "partial_fit cannot choose the number of clusters. Set n_clusters to an integer, "
                "or call fit on a first sample and then continue with partial_fit."
            )
        return self.n_clusters_

    def _in_metric(self, rows: RowBlocks) -> RowBlocks:
        """The rows as the metric sees them: under "cosine", at length 1."""
        return rows.map(to_sphere) if self._spherical else rows

    def _as_inertia(self, squares: float, unit: float, weight_unit: float = 1.0) -> float:
        """A weighted sum of squared distances, in the caller's units and metric."""
        # Between points of length 1, the cosine distance is half the squared distance.
        return restore_units(squares / 2 if self._spherical else squares, unit, weight_unit)

    def _warn_of_zero_rows(self, table: Table, lazy: bool = False) -> int:
        """Count the rows that have no direction, unless that would compute a lazy result."""
        if not self._spherical or (lazy and not table.rows.in_memory):
            return 0
        n_zero_rows = table.rows.map_reduce(count_zero_rows)
        if n_zero_rows:
            warn_caller(
                f"X has {counted(n_zero_rows, 'row')} of nothing but zeros. With metric='cosine' "
                "such a row has no direction, so it does not affect the centers and its label is "
                "arbitrary. Drop these rows, or ignore their labels."
            )
        return n_zero_rows

    def _label(self, table: Table) -> Any:
        self._warn_of_zero_rows(table, lazy=True)
        return self._nearest(table)

    def _constrained_labels(self, X: Any) -> Any:
        """`labels_` if X is the table that was fitted under size limits; otherwise `predict`."""
        if self._constrained_rows is None or not hasattr(self, "labels_"):
            return self.predict(X)
        with self._reading(X, lazy=False) as table:
            rows = self._in_metric(table.rows)
            are_same = self._constrained_rows.matches(rows, self.labels_, self.cluster_centers_)
            return self.labels_ if are_same else self._label(table)

    def _nearest(self, table: Table) -> Any:
        return table.rows.map_concat(self._model_for(table).label, dtype=np.int32)

    def _distances(self, table: Table) -> Any:
        model = self._model_for(table)
        return table.rows.map_concat(model.distances, dtype=table.dtype, width=len(model.points))

    def _model_for(self, table: Table) -> EuclideanCenters:
        """The model is made anew for each call, as code may assign `cluster_centers_`."""
        if self._stream is not None and not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"partial_fit has seen {counted(len(self._stream.points), 'distinct row')}, and "
                f"needs n_clusters={self.n_clusters} to place the centers. Pass it more rows."
            )
        kind = CosineCenters if self._spherical else EuclideanCenters
        by_column = table.rows.is_sparse and table.rows.n_rows > 1
        return kind.of(self.cluster_centers_, by_column)

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if self._stream is not None and self.__sklearn_is_fitted__():
            state["_stream"] = to_plain(self._stream.anonymized(self.cluster_centers_))
        return state

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "cluster_centers_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


# --- From parameters to settings ---


def _settings(
    params: Params, X: Any, dtype: np.dtype[Any], unit: float, auto: Start, progress: Progress
) -> KMeansSettings:
    """The settings for a fit on X, whose rows will be divided by `unit`.

    `auto` is the start that ``init="auto"`` stands for.
    """
    init, start, is_array = params.init, auto, ARRAY.allows(params.init)
    if not isinstance(init, str):
        container = sparse.csr_matrix if isinstance(X, sparse.spmatrix) else sparse.csr_array
        start = _callers_start(init, container, dtype, unit)
    elif init == "random":
        start = partial(seeded_start, forgy)
    elif init == "tournament":
        start = partial(seeded_start, partial(tournament, size=params.tournament_size))
    elif init == "k-means++":
        start = partial(seeded_start, partial(roulette, n_trials=params.n_local_trials))

    n_init = 1 if is_array else params.n_init
    if n_init == "auto":  # As in scikit-learn, a start that may be poor is repeated.
        n_init = 10 if callable(init) or init == "random" else 1
    spherical = params.metric == "cosine"
    keep_order = is_array  # The caller has numbered the clusters.
    return KMeansSettings(
        start, n_init, params.max_iter, params.tol, spherical, keep_order, dtype, progress
    )


def _callers_start(init: Any, container: type, dtype: np.dtype[Any], unit: float) -> Start:
    """The start for an array or a callable as `init`. Both are in the caller's types and units."""

    def start(rows: RowBlocks, space: CenterSpace, k: int, rng: Generator) -> Floats:
        centers = init
        if callable(init):
            X, _ = collect(seeding_rows(rows, k, rng))
            X = ((container(X) if rows.is_sparse else X) * unit).astype(dtype, copy=False)
            centers = init(X, k, random_state=np.random.RandomState(rng.integers(2**32)))
        return _checked_centers(centers, k, rows.n_columns, space.spherical) / unit

    return start


def _checked_centers(given: Any, k: int, n_columns: int, spherical: bool) -> Floats:
    """The caller's initial centers as a (k, n_columns) array; if `spherical`, at length 1."""
    centers = np.ascontiguousarray(given.toarray() if sparse.issparse(given) else given, np.float64)
    if centers.ndim != 2 or not np.isfinite(centers).all():
        check_array(centers, input_name="init")  # This raises its usual error.
    shape = f"The shape of the initial centers {centers.shape} does not match the number of"
    if len(centers) != k:
        raise ValueError(f"{shape} clusters {k}. Give one row for each cluster.")
    if centers.shape[1] != n_columns:
        raise ValueError(f"{shape} features of the data {n_columns}. Give the columns of X.")
    if spherical and len(zero_rows := np.flatnonzero(~centers.any(axis=1))):
        raise ValueError(
            f"Row {zero_rows[0]} of init is all zero, so its cosine distance is undefined. "
            "Pass centers with nonzero values, or use metric='euclidean'."
        )
    return normalized(DenseRows(centers)).read() if spherical else centers


def _refuse_excessive_work(params: Params, rows: RowBlocks, k: int) -> None:
    """Raise an error if a fit could not finish, or would not fit in memory."""
    cure = "Ask for fewer clusters, or reduce the columns with sklearn.decomposition.TruncatedSVD."
    check_limit("The number of clusters × columns", k * rows.n_columns, MAX_CENTER_ENTRIES, cure)
    if not isinstance(params.init, str) or params.init == "random":
        return
    most_rows = sample_size(k) if params.init == "auto" else max(rows.max_gathered, sample_size(k))
    n = int(min(rows.n_rows, most_rows))
    cure = "Use init='random' with n_init=1."
    check_limit(f"For init={params.init!r}, centers × rows", k * n, MAX_SEEDING_WORK, cure)
    if params.init == "k-means++" and params.n_local_trials:
        cure = "Ask for fewer trials, or use init='auto'."
        check_limit("n_local_trials × rows", params.n_local_trials * n, MAX_TRIAL_ENTRIES, cure)
