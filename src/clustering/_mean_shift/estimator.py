"""The MeanShift estimator."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from sklearn.utils import check_array

from clustering._base import (
    Clusterer,
    ParameterError,
    check_choice,
    check_flag,
    check_integer,
    is_integer,
    is_number,
    not_converged,
    random_generator,
    restore_units,
    warn,
)
from clustering._core.blocks import RowBlocks
from clustering._core.model import PrototypeModel
from clustering._core.rows import Rows
from clustering._core.summaries import in_units
from clustering._core.types import Floats, Progress
from clustering._mean_shift.adaptive import at_level, best_factor, nearest_level, search
from clustering._mean_shift.fixed import OutOfReachError, Seeding, at_bandwidth, norm_bandwidth
from clustering._mean_shift.kernels import (
    Fit,
    Globe,
    Places,
    Settings,
    Space,
    degrees_of,
    kernel_named,
    on_globe,
    points_of,
)
from clustering._tables.checks import Table

KERNELS = ("auto", "adaptive", "flat", "weighted", "gaussian")
METRICS = ("euclidean", "haversine")


class MeanShift(Clusterer):
    """Mean shift: clusters are the hills of the density, of any shape and number.

    Takes dense arrays, pandas and polars frames, and Dask collections.

    Parameters
    ----------
    bandwidth : float, None or "norm", default=None
        None finds the clusters that real valleys part; with a fixed kernel, it is the bandwidth
        that best finds those. A number alone is the radius of scikit-learn's flat window; for the
        Gaussian kernel it is σ. With ``kernel="adaptive"``, it picks the nearest of the levels in
        `n_clusters_by_bandwidth_`. "norm" is the length of the mean row, a published rule that
        depends on where the origin is.
    kernel : {"auto", "adaptive", "flat", "weighted", "gaussian"}, default="auto"
        How a row's pull falls with distance. "adaptive" is a window of nearest neighbors, whose
        peaks are joined along ridges. The others are fixed windows; "weighted" is the dynamically
        weighted one. "auto" is "flat" for a number, "weighted" for "norm" or for `seeds` alone,
        and otherwise "adaptive". So to get a default fit back, or a level beside it, write
        ``MeanShift(bandwidth=model.bandwidth_, kernel="adaptive")``.
    metric : {"euclidean", "haversine"}, default="euclidean"
        "haversine" is for places on Earth: X, `seeds` and the centers are latitude and longitude
        in degrees, and bandwidths are in kilometers.
    n_rings : int, default=100
        For the weighted kernel, the number of steps in which the pull falls.
    seeds : array-like of shape (n_seeds, n_features), default=None
        Where to climb from. None is every row, or a grid with `bin_seeding`.
    bin_seeding : bool, default=False
        Climb only from the occupied points of a grid whose pitch is the bandwidth. Set this for
        a fixed kernel on long tables. The adaptive kernel has no need of it.
    min_bin_freq : int, default=1
        With `bin_seeding`, the rows that a grid point needs to be a seed.
    cluster_all : bool, default=True
        If False, rows in the background get the label -1. With the adaptive kernel, those lie much
        more thinly than their cluster's rows. With the others, they are farther than `bandwidth_`
        from their cluster's center.
    max_iter : int, default=300
        The most steps in a climb. Reaching it gives a ``ConvergenceWarning``.
    n_jobs : int, default=None
        The most threads, counted as joblib does. None is as many as BLAS is allowed.
    verbose : int, default=0
        If positive, show a progress bar.
    random_state : int, RandomState, Generator or None, default=0
        Draws the sample on which a large table is searched.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The peaks, largest cluster first; under the flat kernel, densest first. They are the
        clusters' means where the adaptive kernel has one cluster, or more than 16 columns.
    labels_ : ndarray of shape (n_samples,)
        The cluster of each row. After a fit on Dask it is lazy, and is left out of pickles.
    bandwidth_ : float
        The bandwidth, as given or chosen. That of a level is about the distance between two
        rows of one cluster.
    n_clusters_ : int
        The number of clusters.
    n_clusters_by_bandwidth_ : dict of float to int
        The levels that the adaptive kernel can give, finest first; empty if there was no search.
    n_iter_ : int
        The steps of the longest climb to a center.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if they were all strings.

    Examples
    --------
    >>> from clustering import MeanShift
    >>> X = [[1, 2], [1.5, 1.8], [1, 0.6], [5, 8], [8, 8], [9, 11], [8, 2], [10, 2], [9, 3]]
    >>> MeanShift().fit_predict(X).tolist()
    [0, 0, 0, 1, 1, 1, 2, 2, 2]
    """

    _model: PrototypeModel | Places

    def __init__(
        self,
        *,
        bandwidth: float | str | None = None,
        kernel: str = "auto",
        metric: str = "euclidean",
        n_rings: int = 100,
        seeds: Any = None,
        bin_seeding: bool = False,
        min_bin_freq: int = 1,
        cluster_all: bool = True,
        max_iter: int = 300,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Any = 0,
    ) -> None:
        self.bandwidth = bandwidth
        self.kernel = kernel
        self.metric = metric
        self.n_rings = n_rings
        self.seeds = seeds
        self.bin_seeding = bin_seeding
        self.min_bin_freq = min_bin_freq
        self.cluster_all = cluster_all
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> MeanShift:
        """Find the clusters.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows to cluster. Put the columns on one scale first.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts. A row of weight 0 only gets a label.

        Returns
        -------
        MeanShift
            This estimator, fitted.
        """
        with self._drafting(X) as (draft, progress):
            draft._fit(X, sample_weight, progress)
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Call `fit`, and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the sum of squared distances from the rows to their clusters' centers.

        It favors small bandwidths: choose one with `clustering.metrics.cluster_scorer`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows with the columns that `fit` saw. All count, whatever `cluster_all` is.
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
            unit = 1.0 if isinstance(self._model, Places) else self._model.unit
            return -restore_units(self._checked(table).map_reduce(self._model.inertia), unit)

    def _fit(self, X: Any, sample_weight: Any, progress: Progress) -> None:
        table = self._read(X, sample_weight, reset=True)
        is_on_globe = check_choice("metric", self.metric, METRICS) == "haversine"
        settings = Settings(
            space=Globe() if is_on_globe else Space(),
            cluster_all=check_flag("cluster_all", self.cluster_all),
            max_iter=check_integer("max_iter", self.max_iter, 0),
            progress=progress,
        )
        unit = 1.0 if is_on_globe else table.unit
        rows = checked_degrees(table).map(on_globe, width=3) if is_on_globe else table.rows
        rows = in_units(rows, unit, table.weight_unit)

        fit = self._climb(rows, self._seeding(table, unit), settings, unit)
        if not fit.converged:
            warn(not_converged(settings.max_iter))

        centers = fit.model.centers
        assert centers is not None
        self._model = Places(fit.model) if is_on_globe else replace(fit.model, unit=unit)
        centers = degrees_of(centers) if is_on_globe else centers * unit
        self.cluster_centers_ = centers.astype(table.dtype)
        self.n_clusters_ = len(centers)
        self.n_iter_ = fit.n_iter
        self.labels_ = self._label(table) if fit.labels is None else fit.labels

    def _climb(self, rows: RowBlocks, seeding: Seeding, settings: Settings, unit: float) -> Fit:
        """Settle on a bandwidth, record it in the caller's units, and fit with it."""
        name = self._kernel_name()
        n_rings = check_integer("n_rings", self.n_rings, 2)
        rng = random_generator(self.random_state)
        given = self._given_bandwidth(rows, unit)

        if given is not None and name != "adaptive":
            self.bandwidth_, self.n_clusters_by_bandwidth_ = given, {}
        else:
            levels, factor = search(rows, rng, settings.progress), 1.0
            if name != "adaptive":
                factor = best_factor(rows, levels, name, n_rings, settings, rng)
            bandwidths = {
                count: settings.space.distance(chord) * factor * unit
                for count, chord in levels.bandwidths.items()
            }
            count = levels.merged.n_clusters if given is None else nearest_level(bandwidths, given)
            self.bandwidth_ = bandwidths[count]
            self.n_clusters_by_bandwidth_ = {width: count for count, width in bandwidths.items()}
            if name == "adaptive":
                return at_level(rows, levels, count, settings)

        # Beyond these, a window holds every row or only its own, and its square would not fit.
        bandwidth = min(max(self.bandwidth_ / unit, 1e-150), 1e150)
        try:
            return at_bandwidth(rows, kernel_named(name, bandwidth, n_rings), seeding, settings)
        except OutOfReachError:
            raise ValueError(
                f"No point was within bandwidth={self.bandwidth_:.6g} of any seed. "
                "Raise the bandwidth, or pass seeds that are nearer to the rows."
            ) from None

    def _kernel_name(self) -> str:
        name = check_choice("kernel", self.kernel, KERNELS)
        if name == "adaptive" and self.seeds is not None:
            raise ValueError(
                "kernel='adaptive' climbs from every row, so it takes no seeds. Leave seeds out, "
                "or choose another kernel."
            )
        if name != "auto":
            return name
        if self.bandwidth is None and self.seeds is None:
            return "adaptive"
        return "flat" if is_number(self.bandwidth) else "weighted"

    def _given_bandwidth(self, rows: RowBlocks, unit: float) -> float | None:
        bandwidth = self.bandwidth
        if bandwidth is None:
            return None
        if is_number(bandwidth) and 0 < float(bandwidth) < np.inf:
            return float(bandwidth)
        if not (isinstance(bandwidth, str) and bandwidth == "norm"):
            raise ParameterError("bandwidth", bandwidth, "None, 'norm' or a number in (0, inf)")
        if self.metric == "haversine":
            raise ValueError(
                "bandwidth='norm' has no meaning for metric='haversine'. Give a bandwidth in "
                "kilometers, or None."
            )
        return norm_bandwidth(rows) * unit

    def _seeding(self, table: Table, unit: float) -> Seeding:
        on_grid = check_flag("bin_seeding", self.bin_seeding)
        least = check_integer("min_bin_freq", self.min_bin_freq, 1)
        if self.seeds is None:
            return Seeding(None, on_grid, least / table.weight_unit if least > 1 else 0)
        seeds: Floats = check_array(self.seeds, dtype=np.float64, order="C", input_name="seeds")
        if seeds.shape[1] != table.rows.n_columns:
            raise ValueError(
                f"seeds has {seeds.shape[1]} columns, but X has {table.rows.n_columns}. "
                "Give the columns of X."
            )
        if self.metric == "haversine":
            refuse_bad_degrees(seeds, "seeds", None)
            return Seeding(points_of(seeds))
        return Seeding(seeds / unit)

    def _label(self, table: Table) -> Any:
        return self._checked(table).map_concat(self._model.label, dtype=np.intp)

    def _checked(self, table: Table) -> RowBlocks:
        return checked_degrees(table) if isinstance(self._model, Places) else table.rows

    def _thread_limit(self) -> int | None:
        if self.n_jobs is None:
            return None
        if not is_integer(self.n_jobs) or not self.n_jobs:
            raise ParameterError("n_jobs", self.n_jobs, "None or an integer other than 0")
        return effective_n_jobs(self.n_jobs)


# --- Checks on a table of latitudes and longitudes.


# Longitudes run from -180 to 180 in some tables, and from 0 to 360 in others.
LIMITS = {"latitude": 90, "longitude": 360}
LONGITUDE_NAMES = ("lon", "long", "lng", "longitude")
CURE = "metric='haversine' takes two columns: latitude and then longitude, in degrees."


def checked_degrees(table: Table) -> RowBlocks:
    """The table's rows, which refuse a place that is not on Earth when they are read."""
    if table.rows.n_columns != 2:
        raise ValueError(f"X has {table.rows.n_columns} columns, but {CURE}")
    if table.names and _names_longitude(table.names[0]):
        raise ValueError(f"X's first column is {table.names[0]!r}, but {CURE} Swap the columns.")
    return table.rows.map(_passed, table.names)


def refuse_bad_degrees(degrees: Floats, what: str, names: list[Any] | None) -> None:
    """Insist that each row is a latitude and a longitude."""
    for column, (meaning, limit) in enumerate(LIMITS.items()):
        beyond = degrees[np.abs(degrees[:, column]) > limit, column]
        if len(beyond):
            name = names[column] if names else column
            raise ValueError(
                f"{what} has the {meaning} {beyond[0]:.10g} in column {name!r}, which is not "
                f"between -{limit} and {limit}. {CURE}"
            )


def _passed(block: Rows, names: list[Any] | None) -> Rows:
    refuse_bad_degrees(block.read(), "X", names)
    return block


def _names_longitude(name: Any) -> bool:
    last_word = str(name).lower().replace(" ", "_").split("_")[-1]
    return last_word in LONGITUDE_NAMES
