"""The KMeans estimator."""

from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_array

from clustering._algorithms.kmeans import seeding
from clustering._algorithms.kmeans.fit import (
    Settings,
    Start,
    from_seeder,
    kmeans,
    score_candidates,
    seeding_rows,
)
from clustering._algorithms.kmeans.lloyd import Space
from clustering._algorithms.kmeans.model import Centers
from clustering._algorithms.kmeans.start import overseed_then_merge, sample_size
from clustering._core.blocks import RowBlocks
from clustering._core.dense_rows import DenseRows
from clustering._core.rows import Rows
from clustering._core.types import ALL, Floats, Ints, Tick
from clustering._core.units import in_units
from clustering._estimators import parameters
from clustering._estimators.base import (
    Clusterer,
    not_converged,
    restore_units,
    too_few_clusters,
    warn,
)
from clustering._tables.read import Reader, Table

INITS = ("auto", "k-means++", "random", "tournament")
# The centers are dense, and a fit holds about ten tables of their size.
MAX_CENTER_ENTRIES = 2**28
# Seeding makes one pass for each center. This many rows × centers is a matter of hours.
MAX_SEEDING_WORK = 10**11


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Clusterer):
    """K-means clustering, with a start that rarely misses a cluster.

    Takes dense and sparse arrays, pandas and polars frames, and Dask collections.

    Parameters
    ----------
    n_clusters : int, "auto" or sequence of int, default=8
        The number of clusters. Given a sequence, the candidate with the highest
        Calinski-Harabasz score wins; "auto" tries 2 to 10.
    init : {"auto", "k-means++", "random", "tournament"}, array or callable, default="auto"
        Where the centers start. "auto" seeds twice too many and merges them, which beats ten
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
        centers then have length 1.
    max_iter : int, default=300
        The most Lloyd iterations in one run. Reaching it gives a ``ConvergenceWarning``.
    tol : float, default=1e-5
        Stop when the centers' squared moves add up to at most `tol` times the mean variance of
        the columns, and each is at most `tol` times the squared distance to the next center.
        0 runs until no row changes cluster.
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
        The score of each candidate; empty if there was no choice to make.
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

    __module__ = "clustering"  # Pickles name the public module, so that files can move.
    _spherical = False  # For code that assigns `cluster_centers_` in place of fitting.

    def __init__(
        self,
        n_clusters: Any = 8,
        *,
        init: Any = "auto",
        n_init: int | str = "auto",
        n_local_trials: int | None = None,
        tournament_size: float = 0.8,
        metric: str = "euclidean",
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
        self._fit_whole_or_not_at_all(X, sample_weight)
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Call `fit`, and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Call `fit`, and return the `transform` of X."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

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
            model = self._centers_for(table)
            rows = self._in_metric(table.rows)
            return rows.join(model.distances, dtype=table.dtype, width=len(model.points))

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
            return -self._as_inertia(self._in_metric(table.rows).sweep(model.inertia), model.unit)

    def _reader(self) -> Reader:
        return Reader(type(self).__name__, takes_sparse=True)

    def _fit(self, table: Table, tick: Tick) -> Ints | None:
        candidates = parameters.cluster_counts(self.n_clusters, table.rows.n_rows)
        self._spherical = (
            parameters.choice("metric", self.metric, ("euclidean", "cosine")) == "cosine"
        )
        self._refuse_too_much(table.rows, candidates[-1])
        rng = parameters.generator(self.random_state)
        unit = 1.0 if self._spherical else table.unit
        settings = self._settings(unit, table.dtype)
        rows = in_units(self._in_metric(table.rows), unit, table.weight_unit)

        scores: dict[int, float] = {}
        if len(candidates) > 1:
            scores = score_candidates(rows, candidates, settings, rng, tick)
        k = max(candidates, key=lambda count: scores.get(count, 0))
        result = kmeans(rows, k, settings, rng, tick)

        if result.n_filled < k:
            warn(too_few_clusters(result.n_filled, k))
        if not result.converged:
            warn(not_converged(self.max_iter))
        if settings.keep_order and self.n_init not in ("auto", 1):
            message = "Explicit initial center position passed: performing only one init in KMeans"
            warn(f"{message} instead of n_init={self.n_init}.", RuntimeWarning)
        self.cluster_centers_ = np.ascontiguousarray(result.centers * unit, table.dtype)
        self.inertia_ = self._as_inertia(result.inertia, unit, table.weight_unit)
        self.n_clusters_, self.n_clusters_scores_, self.n_iter_ = k, scores, result.n_iter
        return result.labels

    def _settings(self, unit: float, dtype: np.dtype[Any]) -> Settings:
        parameters.flag("copy_x", self.copy_x)
        parameters.choice("algorithm", self.algorithm, ("lloyd", "elkan"))
        is_array = np.ndim(self.init) > 0 or sparse.issparse(self.init)
        if isinstance(self.n_init, str) and self.n_init == "auto":
            n_init = 10 if callable(self.init) or (not is_array and self.init == "random") else 1
        else:
            n_init = parameters.integer("n_init", self.n_init, 1, "'auto' or ")
        seeders = self._seeders()
        if is_array or callable(self.init):
            start: Start = partial(_given_start, self.init, unit)
        else:
            name = parameters.choice("init", self.init, INITS, "an array, a callable or ")
            start = overseed_then_merge if name == "auto" else from_seeder(seeders[name])
        return Settings(
            start,
            n_init=1 if is_array else n_init,
            max_iter=parameters.integer("max_iter", self.max_iter, 1),
            tol=parameters.number("tol", self.tol, 0, np.inf, "[)"),
            spherical=self._spherical,
            keep_order=is_array,
            dtype=dtype,
        )

    def _seeders(self) -> dict[str, seeding.Seeder]:
        trials, size = self.n_local_trials, self.tournament_size
        if trials is not None:
            trials = parameters.integer("n_local_trials", trials, 1, "None or ")
        if parameters.is_integer(size):
            size = parameters.integer("tournament_size", size, 1, "a share in (0, 1] or ")
        else:
            size = parameters.number("tournament_size", size, 0, 1, "(]")
        return {
            "random": seeding.forgy,
            "k-means++": partial(seeding.roulette, n_trials=trials),
            "tournament": partial(seeding.tournament, size=size),
        }

    def _refuse_too_much(self, rows: RowBlocks, k: int) -> None:
        if k * rows.n_columns > MAX_CENTER_ENTRIES:
            raise ValueError(
                f"{k:,} centers of {rows.n_columns:,} columns are past the limit of "
                f"{MAX_CENTER_ENTRIES:,} entries. Ask for fewer clusters, or reduce the columns "
                "with sklearn.decomposition.TruncatedSVD."
            )
        if isinstance(self.init, str) and self.init != "random":
            is_sampled = self.init == "auto" or not rows.in_memory
            n = min(rows.n_rows, sample_size(k)) if is_sampled else rows.n_rows
            if k * n > MAX_SEEDING_WORK:
                raise ValueError(
                    f"Seeding {k:,} centers among {n:,} rows with init={self.init!r} is past the "
                    f"limit of {MAX_SEEDING_WORK:.0e} pairs. Use init='random' with n_init=1."
                )

    def _label(self, table: Table) -> Any:
        model = self._centers_for(table)
        return self._in_metric(table.rows).join(model.label, dtype=np.int32)

    def _in_metric(self, rows: RowBlocks) -> RowBlocks:
        return rows.map(_on_sphere) if self._spherical else rows

    def _centers_for(self, table: Table) -> Centers:
        """The model is made anew for each call, as code may assign `cluster_centers_`."""
        return Centers.of(self.cluster_centers_, self._spherical, table.rows.is_sparse)

    def _as_inertia(self, squares: float, unit: float, weight_unit: float = 1.0) -> float:
        # Between points of length 1, the cosine distance is half the squared distance.
        return restore_units(squares / 2 if self._spherical else squares, unit, weight_unit)

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _given_start(
    init: Any, unit: float, rows: RowBlocks, space: Space, k: int, rng: Generator
) -> Floats:
    """The caller's centers, or those that the caller's function returns."""
    if callable(init):
        parts = seeding_rows(rows, k, rng).sweep(lambda block: [block.subset(ALL)])
        X = (sparse.vstack(parts) if rows.is_sparse else np.concatenate(parts)) * unit
        init = init(X, k, random_state=np.random.RandomState(rng.integers(2**32)))
    centers = init.toarray() if sparse.issparse(init) else init
    centers = check_array(centers, dtype=np.float64, order="C", input_name="init")
    shape = f"The shape of the initial centers {centers.shape} does not match the number of"
    if len(centers) != k:
        raise ValueError(f"{shape} clusters {k}. Give one row for each cluster.")
    if centers.shape[1] != rows.n_columns:
        raise ValueError(f"{shape} features of the data {rows.n_columns}. Give the columns of X.")
    return _on_sphere(DenseRows(centers), "init").read() if space.spherical else centers / unit


def _on_sphere(block: Rows, name: str = "X") -> Rows:
    zero = np.flatnonzero((block.X != 0).sum(axis=1) == 0)
    if len(zero):
        raise ValueError(
            f"{name} has rows that are all zero, such as row {block.start + zero[0]}, and these "
            "have no direction for metric='cosine'. Drop them, or use metric='euclidean'."
        )
    return block.normalized()
