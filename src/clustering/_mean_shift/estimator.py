"""The MeanShift estimator: it checks the parameters, and runs `adaptive` or `fixed`.

The algorithms see the rows divided by a `unit`, which is 1 for all but extreme data. Under
`metric="haversine"` they see points on a sphere. Rows and centers are converted here.
"""

from __future__ import annotations

from dataclasses import field, replace
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from sklearn.utils import check_array

from clustering._base import (
    BOOLEAN,
    N_JOBS,
    NONE,
    Clusterer,
    Params,
    checked,
    integer_from,
    number_in,
    one_of,
    random_generator,
    restore_units,
    warn_unless_converged,
    with_parameters,
)
from clustering._core.blocks import RowBlocks
from clustering._core.model import PrototypeModel
from clustering._core.rows import DenseRows, Rows
from clustering._core.summaries import in_units
from clustering._core.types import Floats, Progress
from clustering._mean_shift.adaptive import (
    build_hierarchy,
    fit_level,
    level_bandwidths,
    select_bandwidth_factor,
)
from clustering._mean_shift.fixed import (
    MeanShiftResult,
    MeanShiftSettings,
    fit_fixed,
    norm_bandwidth,
)
from clustering._mean_shift.haversine import (
    HaversineModel,
    block_to_sphere,
    degrees_to_points,
    points_to_degrees,
)
from clustering._tables.checks import Table, distance_unit

POSITIVE = number_in(0, np.inf, "()")


@with_parameters
class MeanShift(Clusterer):
    """Mean shift clustering, which finds clusters of any shape and number as modes of the density.

    By default no bandwidth is needed. Each row climbs to a mode of the k-nearest-neighbor density,
    and neighboring modes are merged unless a test finds a significant dip in density between them.
    Discrete columns that are independent of the others are ignored. Given only a `bandwidth`, it
    returns what scikit-learn's ``MeanShift`` does.

    It takes dense arrays, pandas and polars frames, and Dask collections.

    Parameters
    ----------
    bandwidth : float, None or "norm", default=None
        The size of the kernel's window, in the units of X. A larger one gives fewer clusters.

        - None chooses it from the data. Start here.
        - A number is the radius of the window, or σ for the Gaussian kernel. Give one if you know
          how far apart the rows of one cluster may be. With ``kernel="adaptive"``, it selects the
          nearest bandwidth in `n_clusters_by_bandwidth_`, for more or fewer clusters than None.
        - "norm" is the length of the mean row, the rule that was published with the weighted
          kernel. It depends on where the origin is, so it fails on centered data.
    kernel : {"auto", "adaptive", "flat", "weighted", "gaussian"}, default="auto"
        How a row's weight in the window falls with its distance.

        - "adaptive" uses each row's nearest neighbors as its window. Choose it for curved clusters,
          and for those of unequal density.
        - "flat" (scikit-learn's), "weighted" (which falls quadratically) and "gaussian" have one
          bandwidth for all rows. They give each row to its nearest center, so they suit round
          clusters.
        - "auto" is "flat" if `bandwidth` is a number; "weighted" if it is "norm", or if only
          `seeds` are given; and "adaptive" otherwise. So to reproduce a default fit from its
          bandwidth, write ``MeanShift(bandwidth=model.bandwidth_, kernel="adaptive")``.
    metric : {"euclidean", "haversine"}, default="euclidean"
        Use "haversine" for places on Earth. Then X, `seeds` and the centers are latitude and
        longitude in degrees, and bandwidths are in kilometers.
    n_rings : int, default=100
        The number of steps in which the weighted kernel falls to 0. The default is the published
        value, and there is seldom a reason to change it. Other kernels ignore it.
    seeds : array-like of shape (n_seeds, n_features), default=None
        The points from which a fixed kernel starts to climb. None starts from every row, or from a
        grid with `bin_seeding`. Give them to save time if you know about where the modes are.
    bin_seeding : bool, default=False
        If True, start only from the occupied points of a grid whose spacing is the bandwidth. Set
        it for a fixed kernel on more than some ten thousand rows, as the time otherwise grows with
        the square of their number. The adaptive kernel ignores it.
    min_bin_freq : int, default=1
        With `bin_seeding`, the number of rows that a grid point needs to be a seed. Raise it, say
        to 5, so that outliers do not become clusters of their own.
    cluster_all : bool, default=True
        Set it to False to label noise as -1. With the adaptive kernel, a row is noise if the
        density around it is far below that at its cluster's peak. With a fixed kernel, it is noise
        if it is farther than `bandwidth_` from its cluster's center.
    max_iter : int, default=300
        The maximum number of steps for each seed. Raise it if there is a ``ConvergenceWarning``.
        With the adaptive kernel, it affects only the centers and not the labels.
    n_jobs : int, default=None
        The maximum number of threads, where -1 means all cores, as in joblib. None uses as many as
        BLAS is allowed. The result does not depend on it.
    verbose : int, default=0
        If positive, show a progress bar.
    random_state : int, RandomState, Generator or None, default=0
        Seeds the sample of rows on which the adaptive kernel works if there are over 50,000, or
        fewer in a very wide table; and that on which a fixed kernel's bandwidth is chosen.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The mode of each cluster. The largest cluster comes first, or with the flat kernel the
        densest. If the adaptive kernel finds one cluster, or uses more than 16 columns, these are
        the clusters' means instead.
    labels_ : ndarray of shape (n_samples,)
        The cluster of each row. After a fit on Dask it is lazy, and is left out of pickles.
    bandwidth_ : float
        The bandwidth that was given or chosen. For the adaptive kernel, it is about the typical
        distance between two rows of one cluster.
    n_clusters_ : int
        The number of clusters.
    n_clusters_by_bandwidth_ : dict of float to int
        Some bandwidths in increasing order, and the number of clusters that ``kernel="adaptive"``
        gives at each. With a fixed kernel the bandwidths are rescaled for that kernel, whose counts
        may differ, and the dict is empty if a bandwidth was given.
    n_iter_ : int
        The greatest number of steps that any seed took.
    n_features_in_ : int
        The number of columns seen during `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those columns, if they were all strings.

    Examples
    --------
    >>> from clustering import MeanShift
    >>> X = [[1, 2], [1.5, 1.8], [1, 0.6], [5, 8], [8, 8], [9, 11], [8, 2], [10, 2], [9, 3]]
    >>> MeanShift().fit_predict(X).tolist()
    [0, 0, 0, 1, 1, 1, 2, 2, 2]
    """

    bandwidth: float | str | None = checked(None, NONE | one_of("norm") | POSITIVE)
    kernel: str = checked("auto", one_of("auto", "adaptive", "flat", "weighted", "gaussian"))
    metric: str = checked("euclidean", one_of("euclidean", "haversine"))
    n_rings: int = checked(100, integer_from(2))
    seeds: Any = None
    bin_seeding: bool = checked(False, BOOLEAN)
    min_bin_freq: int = checked(1, integer_from(1))
    cluster_all: bool = checked(True, BOOLEAN)
    max_iter: int = checked(300, integer_from(0))
    n_jobs: int | None = checked(None, N_JOBS)
    verbose: int = 0
    random_state: Any = 0

    _model: PrototypeModel | HaversineModel = field(init=False)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> MeanShift:
        """Find the clusters.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows to cluster. If the columns are in different units, standardize them first.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row. A row of weight 0 gets a label, but does not affect the fit.

        Returns
        -------
        MeanShift
            This estimator, fitted.
        """
        return self._fit_all_or_nothing(MeanShift._fit, X, sample_weight)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the sum of squared distances from the rows to their clusters' centers.

        This always favors smaller bandwidths. To choose one in a grid search, use
        `clustering.metrics.cluster_scorer` instead.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows with the columns that `fit` saw. Those that would be labeled as noise count too.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.

        Returns
        -------
        float
            The score, which is higher for tighter clusters.
        """
        with self._reading(X, sample_weight, lazy=False) as table:
            unit = 1.0 if isinstance(self._model, HaversineModel) else self._model.unit
            return -restore_units(self._rows_of(table).map_reduce(self._model.inertia), unit)

    def _fit(self, X: Any, sample_weight: Any, params: Params, progress: Progress) -> None:
        table = self._read(X, sample_weight, reset=True)
        on_sphere = params.metric == "haversine"
        unit = 1.0 if on_sphere else distance_unit(table)
        rows = _rows_in_degrees(table).map(block_to_sphere, width=3) if on_sphere else table.rows
        rows = in_units(rows, unit, table.weight_unit)
        min_bin_weight = params.min_bin_freq / table.weight_unit if params.min_bin_freq > 1 else 0
        settings = MeanShiftSettings(
            on_sphere=on_sphere,
            unit=unit,
            kernel_name=self._kernel_name(params),
            n_rings=params.n_rings,
            seeds=None if self.seeds is None else _read_seeds(self.seeds, table, on_sphere, unit),
            bin_seeding=params.bin_seeding,
            min_bin_weight=min_bin_weight,
            cluster_all=params.cluster_all,
            max_iter=params.max_iter,
            progress=progress,
        )

        model, labels, self.n_iter_, converged = self._cluster(rows, params.bandwidth, settings)
        warn_unless_converged(converged, params.max_iter)

        assert model.centers is not None
        self._model = HaversineModel(model) if on_sphere else replace(model, unit=unit)
        centers = points_to_degrees(model.centers) if on_sphere else model.centers * unit
        self.cluster_centers_ = centers.astype(table.dtype)
        self.n_clusters_ = len(centers)
        self.labels_ = self._label(table) if labels is None else labels

    def _cluster(self, rows: RowBlocks, given: Any, settings: MeanShiftSettings) -> MeanShiftResult:
        """Settle on a bandwidth from the `given` parameter, record it, and fit."""
        is_adaptive, rng = settings.kernel_name == "adaptive", random_generator(self.random_state)
        given = norm_bandwidth(rows) * settings.unit if given == "norm" else given
        if given is not None and not is_adaptive:
            self.bandwidth_, self.n_clusters_by_bandwidth_ = given, {}
            return fit_fixed(rows, given, settings)

        dendrogram = build_hierarchy(rows, rng, settings.progress)
        level, bandwidths = dendrogram.n_clusters, level_bandwidths(dendrogram, settings)
        if not is_adaptive:
            factor = select_bandwidth_factor(rows, dendrogram, bandwidths[level], settings, rng)
            bandwidths = {k: factor * h for k, h in bandwidths.items()}
        elif given is not None:  # Take the level whose bandwidth is nearest by ratio.
            level = min(bandwidths, key=lambda k: abs(np.log(bandwidths[k]) - np.log(given)))
        self.bandwidth_ = bandwidths[level]
        self.n_clusters_by_bandwidth_ = {h: k for k, h in bandwidths.items()}
        if is_adaptive:
            return fit_level(rows, dendrogram, level, settings)
        return fit_fixed(rows, self.bandwidth_, settings)

    def _kernel_name(self, params: Params) -> str:
        """The `kernel` parameter, with "auto" resolved. It refuses parameters that conflict."""
        if params.bandwidth == "norm" and params.metric == "haversine":
            raise ValueError(
                "bandwidth='norm' has no meaning for metric='haversine'. Give a bandwidth in "
                "kilometers, or None."
            )
        if params.kernel == "adaptive" and self.seeds is not None:
            raise ValueError(
                "kernel='adaptive' starts from every row, so it takes no seeds. Leave seeds out, "
                "or choose another kernel."
            )
        if params.kernel != "auto":
            return params.kernel
        if params.bandwidth is None and self.seeds is None:
            return "adaptive"
        return "weighted" if params.bandwidth in (None, "norm") else "flat"

    def _label(self, table: Table) -> Any:
        return self._rows_of(table).map_concat(self._model.label, dtype=np.intp)

    def _rows_of(self, table: Table) -> RowBlocks:
        """The rows, as the fitted model takes them."""
        return _rows_in_degrees(table) if isinstance(self._model, HaversineModel) else table.rows

    def _thread_limit(self) -> int | None:
        return None if self.n_jobs is None else effective_n_jobs(self.n_jobs)


def _read_seeds(seeds: Any, table: Table, on_sphere: bool, unit: float) -> Floats:
    """The caller's seeds, checked, in the coordinates in which the rows are clustered."""
    points: Floats = check_array(seeds, dtype=np.float64, order="C", input_name="seeds")
    if points.shape[1] != table.rows.n_columns:
        raise ValueError(
            f"seeds has {points.shape[1]} columns, but X has {table.rows.n_columns}. "
            "Give each seed a value for every column of X."
        )
    if on_sphere:
        _check_degrees(DenseRows(points), "seeds", None)
        return degrees_to_points(points)
    return points / unit


# --- Checks of latitudes and longitudes ---

# Longitudes run from -180 to 180 in some tables, and from 0 to 360 in others.
MAX_DEGREES = {"latitude": 90, "longitude": 360}
# A column is taken for a longitude if one of these is the last word of its name.
LONGITUDE_NAMES = ("lon", "long", "lng", "longitude")
USAGE = "metric='haversine' takes two columns: latitude and then longitude, in degrees."


def _rows_in_degrees(table: Table) -> RowBlocks:
    """The table's rows, with a check of their latitudes and longitudes as they are read."""
    if table.rows.n_columns != 2:
        raise ValueError(f"X has {table.rows.n_columns} columns, but {USAGE}")
    first = table.names[0] if table.names else ""
    if str(first).lower().replace(" ", "_").split("_")[-1] in LONGITUDE_NAMES:
        raise ValueError(f"X's first column is {first!r}, but {USAGE} Swap the columns.")
    return table.rows.map(_check_degrees, "X", table.names)


def _check_degrees(block: Rows, what: str, names: list[Any] | None) -> Rows:
    """Return the block, if each of its rows is a latitude and a longitude."""
    degrees = block.read()
    for column, (meaning, limit) in enumerate(MAX_DEGREES.items()):
        beyond = degrees[np.abs(degrees[:, column]) > limit, column]
        if len(beyond):
            name = names[column] if names else column
            raise ValueError(
                f"{what} has the {meaning} {beyond[0]:.10g} in column {name!r}, which is not "
                f"between -{limit} and {limit}. {USAGE}"
            )
    return block
