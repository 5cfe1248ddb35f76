"""The KMeans estimator."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from functools import partial
from math import sqrt
from typing import Any, Protocol

import numpy as np
from numpy.random import Generator
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_array

from clustering._base import (
    AUTO_LIMIT,
    Clusterer,
    ParameterError,
    best_at_limit,
    check_choice,
    check_flag,
    check_integer,
    check_number,
    is_integer,
    is_number,
    not_converged,
    random_generator,
    read_candidates,
    restore_units,
    too_few_clusters,
    warn,
)
from clustering._core.blocks import RowBlocks, count_and_weight, new_seed
from clustering._core.model import Record, to_plain
from clustering._core.rows import DenseRows, Rows
from clustering._core.stats import Candidates
from clustering._core.summaries import (
    BoundingBox,
    in_units,
    inertia,
    normalized,
    unit_for,
    unit_for_points,
)
from clustering._core.types import ALL, Floats, Ints, Progress
from clustering._formatting import counted
from clustering._kmeans.choose_k import choose_k
from clustering._kmeans.constrained import limited_kmeans
from clustering._kmeans.fit import (
    Centers,
    Directions,
    KMeansSettings,
    Result,
    Start,
    count_empty,
    from_seeder,
    kmeans,
    on_sphere,
    seeding_rows,
)
from clustering._kmeans.init import (
    Seeder,
    forgy,
    overseed_then_merge,
    roulette,
    sample_size,
    tournament,
)
from clustering._kmeans.lloyd import CenterSpace
from clustering._kmeans.streaming import State, Summary, anonymous, room_for, update, ward_start
from clustering._kmeans.transport import ROUNDING, Limits
from clustering._tables.checks import Table
from clustering._tables.read import Reader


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

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> KMeans:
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
        with self._drafting(X) as (draft, progress):
            draft._fit(X, sample_weight, progress)
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> KMeans:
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
        with self._drafting(X) as (draft, progress):
            draft._fit_batch(X, draft._read(X, sample_weight, reset=self._schema is None))
            progress()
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
            return -restore_units(table.rows.map_reduce(model.inertia), model.unit)

    def _reader(self) -> Reader:
        return Reader(type(self).__name__, takes_sparse=True)

    def _fit(self, X: Any, sample_weight: Any, progress: Progress) -> None:
        """Set all fitted attributes, from nothing."""
        table = self._read(X, sample_weight, reset=True)
        candidates = read_candidates(self.n_clusters, table.rows.n_rows, widest_auto(table.rows))
        self._spherical = is_spherical(self)
        # The fit sees the rows divided by this, which is 1 for all but huge or minute values.
        unit = 1.0 if self._spherical else table.unit
        settings = read_settings(self, X, table.dtype, unit)
        refuse_too_much(self, table.rows, candidates.counts[-1])
        limits = read_limits(self.size_min, self.size_max, table, candidates)
        rng = random_generator(self.random_state)
        rows = in_units(self._in_metric(table.rows), unit, table.weight_unit)
        if self._spherical and not rows.map_reduce(count_and_weight)[0]:
            raise ValueError(
                "Every row of X that has weight is all zero, and so has no direction for "
                "metric='cosine'. Give some other rows, or use metric='euclidean'."
            )
        n_empty = self._warn_of_empty_rows(table)

        choice = choose_k(rows, candidates, settings, rng, progress)
        if limits is None:
            result = kmeans(rows, choice.best, settings, rng, progress)
        else:
            if n_empty:  # Rows of zeros take up room, so they keep their weight.
                rows = in_units(table.rows.map(normalized), unit, table.weight_unit)
            result = limited_kmeans(rows, limits, settings, rng, progress)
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
            squares = rows.map_reduce(inertia, rows.split(self.labels_), centers)
            self.inertia_ = self._as_inertia(squares, unit, weight_unit)

    def _first_stream(self, table: Table) -> Stream:
        seed = new_seed(random_generator(self.random_state))
        return first_stream(getattr(self, "cluster_centers_", None), self._sizes, table, seed)

    def _warn_about(self, result: Result, settings: KMeansSettings) -> None:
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
        n_empty = table.rows.map_reduce(count_empty)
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
        return table.rows.map_concat(self._centers_for(table).label, dtype=np.int32)

    def _distances(self, table: Table) -> Any:
        model = self._centers_for(table)
        return table.rows.map_concat(model.distances, dtype=table.dtype, width=len(model.points))

    def _as_inertia(self, squares: float, unit: float, weight_unit: float) -> float:
        # Between points of length 1, the cosine distance is half the squared distance.
        return restore_units(squares / 2 if self._spherical else squares, unit, weight_unit)

    def _in_metric(self, rows: RowBlocks) -> RowBlocks:
        return rows.map(on_sphere) if self._spherical else rows

    def _centers_for(self, table: Table) -> Centers:
        """The model is made anew for each call, as code may assign `cluster_centers_`."""
        if self._stream is not None and not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"partial_fit has seen {counted(len(self._stream.points), 'distinct row')}, and "
                f"needs n_clusters={self.n_clusters} before there are centers. Give it more rows."
            )
        kind = Directions if self._spherical else Centers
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


# --- From the parameters of KMeans to the settings of a fit, refusing what cannot work.


INITS = ("auto", "k-means++", "random", "tournament")
# The centers are dense, and a fit holds about ten tables of their size.
MAX_CENTER_ENTRIES = 2**28
# Seeding makes one pass for each center. This many rows × centers is a matter of hours.
MAX_SEEDING_WORK = 10**11
# k-means++ holds two tables of trials × rows, and gains nothing from this many trials.
MAX_TRIALS = 1_000
MAX_TRIAL_ENTRIES = 2**28


class Parameters(Protocol):
    """The parameters of KMeans, as the caller gave them."""

    init: Any
    n_init: int | str
    n_local_trials: int | None
    tournament_size: float
    metric: str
    max_iter: int
    tol: float
    copy_x: bool
    algorithm: str


def is_spherical(model: Parameters) -> bool:
    return check_choice("metric", model.metric, ("euclidean", "cosine")) == "cosine"


def read_settings(
    model: Parameters,
    X: Any,
    dtype: np.dtype[Any],
    unit: float,
    default_start: Start = overseed_then_merge,
) -> KMeansSettings:
    """The checked settings for a fit on X, whose rows will be divided by `unit`."""
    check_flag("copy_x", model.copy_x)
    check_choice("algorithm", model.algorithm, ("lloyd", "elkan"))
    init = model.init
    is_array = np.ndim(init) > 0 or sparse.issparse(init)
    if isinstance(model.n_init, str) and model.n_init == "auto":
        n_init = 10 if callable(init) or (not is_array and init == "random") else 1
    else:
        n_init = check_integer("n_init", model.n_init, 1, "'auto' or ")
    seeders = _seeders(model)
    if is_array:
        start: Start = partial(_given_start, init, unit)
    elif callable(init):
        container = sparse.csr_matrix if isinstance(X, sparse.spmatrix) else sparse.csr_array
        start = partial(_called_start, init, container, dtype, unit)
    else:
        name = check_choice("init", init, INITS, "an array, a callable or ")
        start = default_start if name == "auto" else from_seeder(seeders[name])
    return KMeansSettings(
        start,
        n_init=1 if is_array else n_init,
        max_iter=check_integer("max_iter", model.max_iter, 1),
        tol=check_number("tol", model.tol, 0, np.inf, "[)"),
        spherical=is_spherical(model),
        keep_order=is_array,
        dtype=dtype,
    )


def widest_auto(rows: RowBlocks) -> int:
    """The most clusters that "auto" may widen to."""
    return min(AUTO_LIMIT, MAX_CENTER_ENTRIES // rows.n_columns)


def refuse_too_much(model: Parameters, rows: RowBlocks, k: int) -> None:
    """Refuse a fit that could not finish, or not fit in memory."""
    if k * rows.n_columns > MAX_CENTER_ENTRIES:
        raise ValueError(
            f"{k:,} centers of {rows.n_columns:,} columns are past the limit of "
            f"{MAX_CENTER_ENTRIES:,} entries. Ask for fewer clusters, or reduce the columns "
            "with sklearn.decomposition.TruncatedSVD."
        )
    if not isinstance(model.init, str) or model.init == "random":
        return
    most_seen = sample_size(k) if model.init == "auto" else max(rows.max_gathered, sample_size(k))
    n = int(min(rows.n_rows, most_seen))
    if k * n > MAX_SEEDING_WORK:
        raise ValueError(
            f"Seeding {k:,} centers among {n:,} rows with init={model.init!r} is past the "
            f"limit of {MAX_SEEDING_WORK:.0e} pairs. Use init='random' with n_init=1."
        )
    if model.init == "k-means++" and (model.n_local_trials or 0) * n > MAX_TRIAL_ENTRIES:
        raise ValueError(
            f"n_local_trials={model.n_local_trials:,} on {n:,} rows is past the limit of "
            f"{MAX_TRIAL_ENTRIES:,} trials × rows. Ask for fewer trials, or use init='auto'."
        )


def _seeders(model: Parameters) -> dict[str, Seeder]:
    trials, size = model.n_local_trials, model.tournament_size
    if trials is not None:
        trials = check_integer("n_local_trials", trials, 1, "None or ")
        if trials > MAX_TRIALS and isinstance(model.init, str) and model.init == "k-means++":
            allowed = f"None or an integer from 1 to {MAX_TRIALS:,}"
            raise ParameterError("n_local_trials", trials, allowed)
    if is_integer(size):
        size = check_integer("tournament_size", size, 1, "a share in (0, 1] or ")
    else:
        size = check_number("tournament_size", size, 0, 1, "(]")
    return {
        "random": forgy,
        "k-means++": partial(roulette, n_trials=trials),
        "tournament": partial(tournament, size=size),
    }


def _called_start(
    init: Any,
    container: type,
    dtype: np.dtype[Any],
    unit: float,
    rows: RowBlocks,
    space: CenterSpace,
    k: int,
    rng: Generator,
) -> Floats:
    """The centers that the caller's function returns, given rows of the caller's own type."""
    parts = seeding_rows(rows, k, rng).map_reduce(lambda block: [block.subset(ALL)])
    X = container(sparse.vstack(parts)) if rows.is_sparse else np.concatenate(parts)
    X = (X * unit).astype(dtype, copy=False)
    centers = init(X, k, random_state=np.random.RandomState(rng.integers(2**32)))
    return _given_start(centers, unit, rows, space, k, rng)


def _given_start(
    init: Any, unit: float, rows: RowBlocks, space: CenterSpace, k: int, rng: Generator
) -> Floats:
    """The caller's centers, checked."""
    centers = init.toarray() if sparse.issparse(init) else init
    is_plain = type(centers) is np.ndarray and centers.dtype == np.float64 and centers.ndim == 2
    if not (is_plain and np.isfinite(centers).all()):  # The check costs a tenth of a small fit.
        centers = check_array(centers, dtype=np.float64, input_name="init")
    centers = np.ascontiguousarray(centers)
    shape = f"The shape of the initial centers {centers.shape} does not match the number of"
    if len(centers) != k:
        raise ValueError(f"{shape} clusters {k}. Give one row for each cluster.")
    if centers.shape[1] != rows.n_columns:
        raise ValueError(f"{shape} features of the data {rows.n_columns}. Give the columns of X.")
    if not space.spherical:
        return centers / unit
    empty = np.flatnonzero(~centers.any(axis=1))
    if len(empty):
        raise ValueError(
            f"init has rows that are all zero, such as row {empty[0]}, and these have no direction "
            "for metric='cosine'. Give other centers, or use metric='euclidean'."
        )
    return normalized(DenseRows(centers)).read()


# --- The parameters `size_min` and `size_max`, and the arithmetic of limits that cannot be met.


# Each step solves a system over the clusters, and at worst holds a table of rows × clusters.
MAX_CLUSTERS = 500
MAX_PAIRS = 5 * 10**8
# A table is known again by up to this many sums, each over enough rows to tell nothing of one.
MAX_SUMS = 16
ROWS_PER_SUM = 100
# A sum must match to this share, as a pipeline's `transform` may not round as its `fit` did.
SAME_SUM = 1e-4


@dataclass(frozen=True)
class Load:
    """What some rows have to share out."""

    total: float
    heaviest: float
    # Whether every weight is a whole number, as it is when rows are counted.
    is_whole: bool
    is_weighted: bool

    @classmethod
    def of(cls, block: Rows) -> Load:
        weights = block.weights_of()
        is_whole = bool((weights == np.floor(weights)).all())
        return cls(weights.sum(), weights.max(initial=0), is_whole, block.weights is not None)

    def __add__(self, other: Load) -> Load:
        return Load(
            total=self.total + other.total,
            heaviest=max(self.heaviest, other.heaviest),
            is_whole=self.is_whole and other.is_whole,
            is_weighted=self.is_weighted or other.is_weighted,
        )


@dataclass(frozen=True, eq=False)
class LimitedRows(Record, tag="limited rows"):
    """What a model remembers of the rows that it shared out, whose labels `predict` cannot give."""

    # Each adds up, over evenly spaced rows, the squared distance to the center of its label.
    sums: Floats
    is_weighted: bool

    @classmethod
    def of(cls, rows: RowBlocks, labels: Any, centers: Floats, is_weighted: bool) -> LimitedRows:
        n_sums = min(max(rows.n_rows // ROWS_PER_SUM, 1), MAX_SUMS)
        return cls(_error_sums(rows, labels, centers, n_sums), is_weighted)

    def are(self, rows: RowBlocks, labels: Any, centers: Floats) -> bool:
        """Whether these are the same rows, in an order that the same labels fit."""
        if rows.n_rows != len(labels):
            return False
        sums = _error_sums(rows, labels, centers, len(self.sums))
        return np.allclose(sums, self.sums, rtol=SAME_SUM, atol=0)


def read_limits(
    size_min: Any, size_max: Any, table: Table, candidates: Candidates
) -> Limits | None:
    """The limits in the table's unit of weight, or None if there are none."""
    if size_min is None and size_max is None:
        return None
    k = _one_count(candidates, table.rows.n_rows)
    load = table.rows.map_reduce(Load.of)
    total = load.total
    low = 0.0 if size_min is None else _amount("size_min", size_min, total)
    high = total if size_max is None else _amount("size_max", size_max, total)
    if load.is_whole:
        low, high = np.ceil(low * (1 - ROUNDING)), np.floor(high * (1 + ROUNDING))

    noun = "of weight" if load.is_weighted else "rows"
    at_least = f"at least {_shown(low)} {noun} (size_min={size_min!r})"
    at_most = f"at most {_shown(high)} {noun} (size_max={size_max!r})"
    has = f"but X has {_shown(total)} {noun}"
    if k * low > total * (1 + ROUNDING):
        most = np.floor(total / k) if load.is_whole else total / k
        raise ValueError(
            f"{k} clusters of {at_least} need {k} × {_shown(low)} = {_shown(k * low)}, {has}. "
            f"Lower size_min to {_shown(most)} or less, or ask for fewer clusters."
        )
    if k * high < total * (1 - ROUNDING):
        least = np.ceil(total / k) if load.is_whole else total / k
        raise ValueError(
            f"{k} clusters of {at_most} hold {k} × {_shown(high)} = {_shown(k * high)}, {has}. "
            f"Raise size_max to {_shown(least)} or more, or ask for more clusters."
        )
    if load.heaviest > high * (1 + ROUNDING):
        raise ValueError(
            f"A cluster holds {at_most}, but one row weighs {_shown(load.heaviest)}. "
            "Raise size_max, or split that row into lighter ones."
        )
    return Limits(np.full(k, low), np.full(k, min(high, total))).scaled(1 / table.weight_unit)


def refuse_breaches(limits: Limits, sizes: Floats, weight_unit: float) -> None:
    """Insist that whole rows were found that meet the limits."""
    breaches = limits.breaches(sizes) * weight_unit
    misses = []
    if breaches.max() > 0:
        misses.append(f"a cluster {_shown(breaches.max())} over size_max")
    if breaches.min() < 0:
        misses.append(f"a cluster {_shown(-breaches.min())} under size_min")
    if misses:
        raise ValueError(
            "No way was found to share out these weighted rows, whole, within the limits: the "
            f"nearest leaves {' and '.join(misses)}. Widen the limits by that much."
        )


def _one_count(candidates: Candidates, n_rows: int) -> int:
    k = candidates.limit
    if candidates.counts[0] != k:
        raise ValueError(
            "size_min and size_max do not work with n_clusters='auto' or a sequence, since limits "
            "cut through clusters that are apart. Give one number of clusters."
        )
    if k > MAX_CLUSTERS or k * n_rows > MAX_PAIRS:
        raise ValueError(
            f"{k:,} clusters of {n_rows:,} rows are past the limit for size_min and size_max, of "
            f"{MAX_CLUSTERS:,} clusters and {MAX_PAIRS:.0e} rows × clusters. Cut X into regions "
            "with fewer clusters first, and then cut each region."
        )
    return k


def _amount(name: str, value: Any, total: float) -> float:
    """A count or weight; a fraction is that share of the total."""
    if not (is_number(value) and value >= 0):
        allowed = "None, a count or weight >= 1, or a share of the total in [0, 1)"
        raise ParameterError(name, value, allowed)
    return float(value) * total if value < 1 else float(value)


def _error_sums(rows: RowBlocks, labels: Any, centers: Floats, n_sums: int) -> Floats:
    points = np.asarray(centers, np.float64)
    unit = unit_for_points(points)
    return in_units(rows, unit).map_reduce(
        _block_error_sums, rows.split(labels), points / unit, n_sums
    )


def _block_error_sums(block: Rows, labels: Ints, centers: Floats, n_sums: int) -> Floats:
    positions = block.start + np.arange(len(block))
    return np.bincount(positions % n_sums, block.errors(centers, labels), n_sums).astype(np.float64)


def _shown(amount: float) -> str:
    return f"{amount:,.10g}"


# --- What KMeans keeps between calls of `partial_fit`.


# The micro-clusters are dense, and a batch holds about five tables of their size.
MAX_SUMMARY_ENTRIES = 2**27
# Merging them takes time in proportion to the square of their number.
MAX_STREAM_CLUSTERS = 4_096


@dataclass(frozen=True, eq=False)
class Stream(Record, tag="stream"):
    """The summary of all rows so far, in the caller's units, since each batch picks its own."""

    points: Floats
    weights: Floats
    counts: Floats
    # Where the next batch's randomness starts.
    seed: int
    # The two errors of a `State`, as roots of mean squares, which stay in range where sums may not.
    spread: float = 0.0
    usual_spread: float = 0.0

    @classmethod
    def of(cls, state: State, unit: float, weight_unit: float, seed: int) -> Stream:
        """From a state in these units."""
        points, weights, counts, error = state.summary
        return cls(
            points=points if unit == 1 else points * unit,
            weights=weights * weight_unit,
            counts=counts,
            seed=seed,
            spread=unit * sqrt(error / weights.sum()) if error else 0.0,
            usual_spread=unit * sqrt(state.usual_error),
        )

    def state(self, centers: Floats | None, unit: float, weight_unit: float) -> State:
        """The inverse of `of`, with the model's centers if it has any."""
        points = self.points if unit == 1 else self.points / unit
        weights = self.weights / weight_unit
        error = (self.spread / unit) ** 2 * weights.sum()
        if centers is not None:
            centers = np.divide(centers, unit, dtype=np.float64)
        return State(
            Summary(points, weights, self.counts, error), centers, (self.usual_spread / unit) ** 2
        )

    def anonymous(self, centers: Floats) -> Stream:
        """The stream as it is pickled, in which no micro-cluster gives away a row."""
        unit, weight_unit = unit_for_points(self.points), _power_of_two(self.weights.max())
        state = self.state(centers, unit, weight_unit)
        assert state.centers is not None
        summary = anonymous(state.summary, state.centers)
        if len(summary.points) == len(self.points):
            return self
        return self.of(state._replace(summary=summary), unit, weight_unit, self.seed)

    def unit_beside(self, table: Table) -> float:
        """A unit of length that suits both the summary and the batch."""
        batch_unit = table.unit  # It refuses a batch that no unit suits.
        if not len(self.points):
            return batch_unit
        box = BoundingBox.around(self.points)
        magnitude = max(box.high.max(), -box.low.min(), table.survey.magnitude)
        return unit_for(box + table.survey.box, magnitude)

    def weight_unit_beside(self, table: Table) -> float:
        """A unit of weight that suits both."""
        return _power_of_two(max(self.weights.max(initial=0), table.weight_unit))


def first_stream(centers: Floats | None, sizes: Floats | None, table: Table, seed: int) -> Stream:
    """The stream before its first batch: empty, or a fitted model's centers at their sizes."""
    if centers is None:
        return Stream(np.empty((0, table.rows.n_columns)), np.empty(0), np.empty(0), seed)
    if sizes is None or len(sizes) != len(centers):  # Then the past counts as much as this batch.
        sizes = np.full(len(centers), table.rows.map_reduce(count_and_weight)[1] / len(centers))
    points = np.asarray(centers, np.float64)[sizes > 0]
    return Stream(points, sizes[sizes > 0], np.ones(len(points)), seed)


def streamed_count(n_clusters: Any, fitted_count: int | None, n_columns: int) -> int:
    """The number of clusters for `partial_fit`, which cannot choose it."""
    counts, limit = read_candidates(n_clusters, n_rows=sys.maxsize)
    k = fitted_count if counts[0] < limit else limit
    if k is None:
        raise ValueError(
            "partial_fit cannot choose among numbers of clusters. Give one number as "
            "n_clusters, or call fit on a first sample and go on from there."
        )
    room = room_for(k, n_columns)
    if k > MAX_STREAM_CLUSTERS or room * n_columns > MAX_SUMMARY_ENTRIES:
        raise ValueError(
            f"partial_fit keeps {room:,} dense points of {n_columns:,} columns for {k:,} "
            f"clusters. The limits are {MAX_STREAM_CLUSTERS:,} clusters and "
            f"{MAX_SUMMARY_ENTRIES:,} "
            "entries. Use fewer clusters or columns, as with HashingVectorizer(n_features=2**16)."
        )
    return k


def _power_of_two(value: float) -> float:
    """The largest that is no more than the value."""
    return float(2.0 ** (np.frexp(value)[1] - 1))
