"""The KMeans estimator."""

from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from clustering._algorithms.kmeans import directions
from clustering._algorithms.kmeans.counting import choose_k
from clustering._algorithms.kmeans.fit import Result, Settings, kmeans
from clustering._algorithms.kmeans.limited.fit import limited_kmeans
from clustering._algorithms.kmeans.model import Centers
from clustering._algorithms.kmeans.stream.fit import update, ward_start
from clustering._core.blocks import RowBlocks
from clustering._core.model import to_plain
from clustering._core.sampling import census, new_seed
from clustering._core.statistics import inertia
from clustering._core.types import Floats, Tick
from clustering._core.units import in_units, normalized
from clustering._estimators import parameters
from clustering._estimators.base import (
    Clusterer,
    not_converged,
    restore_units,
    too_few_clusters,
    warn,
)
from clustering._estimators.counts import best_at_limit, read_candidates
from clustering._estimators.kmeans_settings import (
    is_spherical,
    read_settings,
    refuse_too_much,
    widest_auto,
)
from clustering._estimators.kmeans_sizes import LimitedRows, read_limits, refuse_breaches
from clustering._estimators.kmeans_stream import Stream, first_stream, streamed_count
from clustering._tables.messages import counted
from clustering._tables.read import Reader, Table


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Clusterer):
    """K-means clustering, with a start that rarely misses a cluster.

    Takes dense and sparse arrays, pandas and polars frames, and Dask collections.

    Parameters
    ----------
    n_clusters : int, "auto" or sequence of int, default=8
        The number of clusters. Given a sequence, the count whose clusters are tightest and most
        clearly apart wins, with a warning if it is the largest. "auto" tries 2 to 10, and goes on
        up to 128 if there are signs of more.
    init : {"auto", "k-means++", "random", "tournament"}, array or callable, default="auto"
        Where the centers start. "auto" seeds too many and merges them, in place of many
        restarts of k-means++. The other names run exactly that textbook seeder: the roulette
        wheel, Forgy's random rows, or tournaments. An array of shape (n_clusters, n_features)
        gives the centers and their order. A callable is called as
        ``init(X, n_clusters, random_state=...)`` and returns such an array.
    n_init : "auto" or int, default="auto"
        The number of starts, of which the lowest inertia wins. "auto" is 10 for "random" and a
        callable, and otherwise 1.
    n_local_trials : int, default=None
        For "k-means++", the spins of the wheel for each center, of which the best is kept.
        1 is plain k-means++; None is ``2 + int(log(n_clusters))``.
    tournament_size : float or int, default=0.8
        For "tournament", the entrants: a share of the rows if a float, a count if an int.
        Large tournaments chase outliers; about 32 does better.
    metric : {"euclidean", "cosine"}, default="euclidean"
        "cosine" clusters directions (spherical k-means), as text and embeddings want. The
        centers then have length 1. A row of zeros has no part in them, and gets cluster 0.
    size_min, size_max : int or float, default=None
        Limits on the size of every cluster in `labels_`: a number of rows, or a weight if
        `sample_weight` is given. A float below 1 is that share of the total. `predict` gives
        each row its nearest center, whatever the limits.
    max_iter : int, default=300
        The most Lloyd iterations in one run. Reaching it gives a ``ConvergenceWarning``.
    tol : float, default=1e-5
        Stop when the centers' squared moves add up to at most `tol` times the mean variance of
        the columns, and each is at most `tol` times the squared distance to the next center.
        0 runs until no row changes cluster. With size limits and the default start, stop when an
        iteration gains less than 10 × `tol` of the inertia, or 100 × on a large table.
    verbose : int, default=0
        If positive, show a progress bar.
    random_state : int, RandomState or Generator, default=None
        Pass an int for the same result every time, on any number of threads.
    copy_x : bool, default=True
        Accepted for scikit-learn's sake. X is never written to.
    algorithm : {"lloyd", "elkan"}, default="lloyd"
        Accepted for scikit-learn's sake. The result is Lloyd's either way.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The centers, largest cluster first unless `init` is an array.
    labels_ : ndarray of shape (n_samples,)
        The cluster of each row. After a fit on Dask it is lazy, and is left out of pickles.
    inertia_ : float
        The weighted sum of the rows' squared distances to their centers; under "cosine", of
        their cosine distances.
    n_clusters_ : int
        The number of clusters, as given or chosen.
    n_clusters_scores_ : dict of int to float
        The score of each count tried, highest for the chosen one, and negative where the clusters
        are slices of one cloud. Empty if there was no choice to make.
    n_iter_ : int
        The Lloyd iterations of the winning run over all rows.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if they were all strings.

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

    _spherical = False  # For code that assigns `cluster_centers_` in place of fitting.
    # The weight of each cluster after `fit`, and the summary of all rows after `partial_fit`.
    _sizes: Floats | None = None
    _stream: Stream | None = None
    # None unless `labels_` were made under size limits.
    _limited_rows: LimitedRows | None = None

    def __init__(
        self,
        n_clusters: Any = 8,
        *,
        init: Any = "auto",
        n_init: int | str = "auto",
        n_local_trials: int | None = None,
        tournament_size: float = 0.8,
        metric: str = "euclidean",
        size_min: float | None = None,
        size_max: float | None = None,
        max_iter: int = 300,
        tol: float = 1e-5,
        verbose: int = 0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.n_local_trials = n_local_trials
        self.tournament_size = tournament_size
        self.metric = metric
        self.size_min = size_min
        self.size_max = size_max
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> "KMeans":
        """Find the clusters.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows to cluster.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts. A row of weight 0 only gets a label.

        Returns
        -------
        KMeans
            This estimator, fitted.
        """
        with self._drafting(X) as (draft, tick):
            draft._fit(X, sample_weight, tick)
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> "KMeans":
        """Take in one more batch of rows, in memory that does not grow.

        Batches may be of any size and in any order, and may follow a `fit`. Afterward the centers
        are those of all rows so far, while `labels_` and `inertia_` are this batch's. There are no
        centers until `n_clusters` distinct rows have arrived. Clusters are numbered by their sizes
        so far, so numbers can change from batch to batch, unless `init` is an array.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The batch.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts. A row of weight 0 only gets a label.

        Returns
        -------
        KMeans
            This estimator, updated; or as it was, if the call fails.
        """
        with self._drafting(X) as (draft, tick):
            draft._fit_batch(X, draft._read(X, sample_weight, reset=self._schema is None))
            tick()
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Call `fit`, and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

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
            Euclidean or cosine distances; a lazy Dask array if X is a Dask collection.
        """
        self._output_library(X)
        with self._reading(X, lazy=True) as table:
            distances = self._distances(table)
            self._warn_of_empty_rows(table, lazy=True)
            return distances

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the inertia of X, so that higher is better.

        It always rises with `n_clusters`: choose that with `clustering.metrics.cluster_scorer`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Rows with the columns that `fit` saw.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts.

        Returns
        -------
        float
            The score.
        """
        with self._reading(X, sample_weight, lazy=False) as table:
            model = self._centers_for(table)
            self._warn_of_empty_rows(table)
            return -restore_units(table.rows.sweep(model.inertia), model.unit)

    def _reader(self) -> Reader:
        return Reader(type(self).__name__, takes_sparse=True)

    def _fit(self, X: Any, sample_weight: Any, tick: Tick) -> None:
        """Set all fitted attributes, from nothing."""
        table = self._read(X, sample_weight, reset=True)
        candidates = read_candidates(self.n_clusters, table.rows.n_rows, widest_auto(table.rows))
        self._spherical = is_spherical(self)
        # The fit sees the rows divided by this, which is 1 for all but huge or minute values.
        unit = 1.0 if self._spherical else table.unit
        settings = read_settings(self, X, table.dtype, unit)
        refuse_too_much(self, table.rows, candidates.counts[-1])
        limits = read_limits(self.size_min, self.size_max, table, candidates)
        rng = parameters.generator(self.random_state)
        rows = in_units(self._in_metric(table.rows), unit, table.weight_unit)
        if self._spherical and not rows.sweep(census)[0]:
            raise ValueError(
                "Every row of X that has weight is all zero, and so has no direction for "
                "metric='cosine'. Give some other rows, or use metric='euclidean'."
            )
        n_empty = self._warn_of_empty_rows(table)

        choice = choose_k(rows, candidates, settings, rng, tick)
        if limits is None:
            result = kmeans(rows, choice.best, settings, rng, tick)
        else:
            if n_empty:  # Rows of zeros take up room, so they keep their weight.
                rows = in_units(table.rows.map(normalized), unit, table.weight_unit)
            result = limited_kmeans(rows, limits, settings, rng, tick)
            refuse_breaches(limits, result.sizes, table.weight_unit)

        self._warn_about(result, settings)
        if choice.at_limit:
            warn(best_at_limit(choice.best), UserWarning)
        self.cluster_centers_ = np.ascontiguousarray(result.centers * unit, table.dtype)
        self.inertia_ = self._as_inertia(result.inertia, unit, table.weight_unit)
        self.n_clusters_, self.n_clusters_scores_ = choice.best, choice.scores
        self.n_iter_ = result.n_iter
        self._sizes, self._stream = result.sizes * table.weight_unit, None
        # Without limits, a row of zeros gets the label that `predict` gives it.
        is_labeled = limits is not None or (result.labels is not None and not n_empty)
        self.labels_ = result.labels if is_labeled else self._nearest(table)
        self._remember_limited_rows(table, is_weighted=sample_weight is not None)

    def _remember_limited_rows(self, table: Table, is_weighted: bool) -> None:
        self._limited_rows = None
        if self.size_min is not None or self.size_max is not None:
            rows, centers = self._in_metric(table.rows), self.cluster_centers_
            self._limited_rows = LimitedRows.of(rows, self.labels_, centers, is_weighted)

    def _labels_under_limits(self, X: Any) -> Any:
        """`labels_` for the very rows that were fitted under size limits; otherwise `predict`."""
        if self._limited_rows is None or not hasattr(self, "labels_"):
            return self.predict(X)
        with self._reading(X, lazy=False) as table:
            rows = self._in_metric(table.rows)
            are_same = self._limited_rows.are(rows, self.labels_, self.cluster_centers_)
            return self.labels_ if are_same else self._label(table)

    def _fit_batch(self, X: Any, table: Table) -> None:
        """Bring the stream and the fitted attributes up to date."""
        if self.size_min is not None or self.size_max is not None:
            raise ValueError(
                "partial_fit does not take size_min or size_max, since the labels of earlier "
                "batches are gone. Set both to None, or call fit on all rows."
            )
        fitted_count = getattr(self, "n_clusters_", None)
        k = streamed_count(self.n_clusters, fitted_count, table.rows.n_columns)
        stream = self._stream or self._first_stream(table)
        if len(stream.points) and is_spherical(self) != self._spherical:
            raise ValueError("partial_fit cannot go on under another metric. Start from a clone.")
        self._spherical = is_spherical(self)
        unit = 1.0 if self._spherical else stream.unit_beside(table)
        weight_unit = stream.weight_unit_beside(table)
        settings = read_settings(self, X, table.dtype, unit, default_start=ward_start)
        rng = np.random.default_rng(stream.seed)
        rows = in_units(self._in_metric(table.rows), unit, weight_unit)
        self._warn_of_empty_rows(table)

        before = getattr(self, "cluster_centers_", np.empty(0, table.dtype))
        state = stream.state(before if len(before) == k else None, unit, weight_unit)
        state, n_iter = update(state, rows, k, settings, rng)

        self._stream = Stream.of(state, unit, weight_unit, new_seed(rng))
        self._limited_rows = None
        if state.centers is not None:
            dtype = np.result_type(before, table.dtype)
            self.cluster_centers_ = np.ascontiguousarray(state.centers * unit, dtype)
            self.n_clusters_, self.n_iter_ = k, n_iter
            self.n_clusters_scores_ = getattr(self, "n_clusters_scores_", {})
        if self.__sklearn_is_fitted__():
            self.labels_ = self._nearest(table)
            centers = np.divide(self.cluster_centers_, unit, dtype=np.float64)
            squares = rows.sweep(inertia, rows.split(self.labels_), centers)
            self.inertia_ = self._as_inertia(squares, unit, weight_unit)

    def _first_stream(self, table: Table) -> Stream:
        seed = new_seed(parameters.generator(self.random_state))
        return first_stream(getattr(self, "cluster_centers_", None), self._sizes, table, seed)

    def _warn_about(self, result: Result, settings: Settings) -> None:
        if result.n_filled < len(result.centers):
            warn(too_few_clusters(result.n_filled, len(result.centers)))
        if not result.converged:
            warn(not_converged(self.max_iter))
        if settings.keep_order and self.n_init not in ("auto", 1):
            message = "Explicit initial center position passed: performing only one init in KMeans"
            warn(f"{message} instead of n_init={self.n_init}.", RuntimeWarning)

    def _warn_of_empty_rows(self, table: Table, lazy: bool = False) -> int:
        """Count the rows that have no direction, unless that would compute a lazy result."""
        if not self._spherical or (lazy and not table.rows.in_memory):
            return 0
        n_empty = table.rows.sweep(directions.count_empty)
        if n_empty:
            warn(
                f"X has {counted(n_empty, 'row')} of nothing but zeros. Under metric='cosine' such "
                "a row has no direction: it has no part in the centers, and its label means "
                "nothing. Drop those rows if that matters.",
                UserWarning,
            )
        return n_empty

    def _label(self, table: Table) -> Any:
        labels = self._nearest(table)
        self._warn_of_empty_rows(table, lazy=True)
        return labels

    def _nearest(self, table: Table) -> Any:
        return table.rows.join(self._centers_for(table).label, dtype=np.int32)

    def _distances(self, table: Table) -> Any:
        model = self._centers_for(table)
        return table.rows.join(model.distances, dtype=table.dtype, width=len(model.points))

    def _as_inertia(self, squares: float, unit: float, weight_unit: float) -> float:
        # Between points of length 1, the cosine distance is half the squared distance.
        return restore_units(squares / 2 if self._spherical else squares, unit, weight_unit)

    def _in_metric(self, rows: RowBlocks) -> RowBlocks:
        return rows.map(directions.on_sphere) if self._spherical else rows

    def _centers_for(self, table: Table) -> Centers:
        """The model is made anew for each call, as code may assign `cluster_centers_`."""
        if self._stream is not None and not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"partial_fit has seen {counted(len(self._stream.points), 'distinct row')}, and "
                f"needs n_clusters={self.n_clusters} before there are centers. Give it more rows."
            )
        kind = directions.Directions if self._spherical else Centers
        by_column = table.rows.is_sparse and table.rows.n_rows > 1
        return kind.of(self.cluster_centers_, by_column)

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if self._stream is not None and self.__sklearn_is_fitted__():
            state["_stream"] = to_plain(self._stream.anonymous(self.cluster_centers_))
        return state

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "cluster_centers_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
