"""The MeanShift estimator."""

from dataclasses import replace
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from sklearn.utils import check_array

from clustering._algorithms.mean_shift.automatic import Search, matching_bandwidth
from clustering._algorithms.mean_shift.fixed import (
    OutOfReachError,
    Seeding,
    mean_shift,
    norm_bandwidth,
)
from clustering._algorithms.mean_shift.kernels import Flat, Gaussian, Kernel, Weighted
from clustering._core.blocks import RowBlocks
from clustering._core.labeling import Landmarks, numbered_by_size
from clustering._core.types import Ints, Tick
from clustering._core.units import in_units
from clustering._estimators import parameters
from clustering._estimators.base import Clusterer, not_converged, restore_units, warn
from clustering._estimators.parameters import ParameterError
from clustering._tables.read import Table

KERNELS = ("auto", "flat", "weighted", "gaussian")


class MeanShift(Clusterer):
    """Mean shift: clusters are the peaks of the density, however many there are.

    Takes dense arrays, pandas and polars frames, and Dask collections.

    Parameters
    ----------
    bandwidth : float, None or "norm", default=None
        The distance at which a row's weight reaches 0; for the Gaussian kernel, σ. None tries
        every scale, and keeps the finest clusters that are significant and persist. "norm" is the
        length of the mean row, a published rule that depends on where the origin is.
    kernel : {"auto", "flat", "weighted", "gaussian"}, default="auto"
        How a row's weight falls with distance. "auto" is "flat" for a numeric bandwidth, which
        gives scikit-learn's result, and otherwise "weighted".
    n_rings : int, default=100
        For the weighted kernel, the number of steps in which the weight falls.
    seeds : array-like of shape (n_seeds, n_features), default=None
        Where to climb from. None is every row, or a grid with `bin_seeding`.
    bin_seeding : bool, default=False
        Climb only from the occupied points of a grid whose pitch is the bandwidth. Set this for
        a given bandwidth on millions of rows. The default search has no need of it.
    min_bin_freq : int, default=1
        With `bin_seeding`, the rows that a grid point needs to be a seed.
    cluster_all : bool, default=True
        If False, a row farther than `bandwidth_` from its cluster's center gets the label -1.
    max_iter : int, default=300
        The most steps in a climb. Reaching it gives a ``ConvergenceWarning``.
    n_jobs : int, default=None
        The most threads, counted as joblib does. None is as many as BLAS is allowed.
    verbose : int, default=0
        If positive, show a progress bar.
    random_state : int, RandomState, Generator or None, default=0
        Draws the sample from which a bandwidth is chosen for a large table.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The modes, largest cluster first; under the flat kernel, densest first. They are the
        clusters' means where the search used principal components or found one cluster.
    labels_ : ndarray of shape (n_samples,)
        The cluster of each row. After a fit on Dask it is lazy, and is left out of pickles.
    bandwidth_ : float
        The bandwidth, as given or chosen.
    n_clusters_ : int
        The number of clusters.
    n_clusters_by_bandwidth_ : dict of float to int
        The number of significant modes at each bandwidth that the search tried; empty if there
        was no search.
    n_iter_ : int
        The steps of the longest climb at `bandwidth_`.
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

    __module__ = "clustering"  # Pickles name the public module, so that files can move.
    _model: Landmarks

    def __init__(
        self,
        *,
        bandwidth: float | str | None = None,
        kernel: str = "auto",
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
        self.n_rings = n_rings
        self.seeds = seeds
        self.bin_seeding = bin_seeding
        self.min_bin_freq = min_bin_freq
        self.cluster_all = cluster_all
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> "MeanShift":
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
        self._fit_whole_or_not_at_all(X, sample_weight)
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
            return -restore_units(table.rows.sweep(self._model.inertia), self._model.unit)

    def _fit(self, table: Table, tick: Tick) -> Ints | None:
        name = self._kernel_name()
        n_rings = parameters.integer("n_rings", self.n_rings, 2)
        max_iter = parameters.integer("max_iter", self.max_iter, 0)
        cluster_all = parameters.flag("cluster_all", self.cluster_all)
        rng = parameters.generator(self.random_state)
        unit = table.unit
        seeding = self._seeding(table.rows.n_columns, unit, table.weight_unit)
        rows = in_units(table.rows, unit, table.weight_unit)

        choice, centers = None, None
        is_automatic = self.bandwidth is None and name == "weighted" and seeding.seeds is None
        if self.bandwidth is None:
            choice = Search(n_rings, max(max_iter, 1), tick).run(
                rows, rng, allow_projection=is_automatic
            )
            bandwidth = matching_bandwidth(choice.bandwidth, name, rows.n_columns)
        else:
            bandwidth = self._given_bandwidth(rows, unit)
        if choice is not None and is_automatic:
            landmarks, centers = choice.landmarks, choice.centers
            self.n_iter_, converged = choice.n_iter, choice.converged
        else:
            try:
                modes = mean_shift(rows, _kernel(name, bandwidth, n_rings), seeding, max_iter, tick)
            except OutOfReachError:
                raise ValueError(
                    f"No point was within bandwidth={bandwidth * unit:.6g} of any seed. "
                    "Raise the bandwidth, or pass seeds that are nearer to the rows."
                ) from None
            landmarks, centers = Landmarks.at_centers(modes.centers), modes.centers
            self.n_iter_, converged = modes.n_iter, modes.converged
        labels = None
        if name != "flat" or centers is None:
            landmarks, centers, labels = numbered_by_size(rows, landmarks, centers)

        if not converged:
            warn(not_converged(max_iter))
        reach = None if cluster_all else bandwidth
        self._model = replace(landmarks, unit=unit, centers=centers, reach=reach)
        self.cluster_centers_, self.n_clusters_ = (centers * unit).astype(table.dtype), len(centers)
        is_given = parameters.is_number(self.bandwidth)
        self.bandwidth_ = float(self.bandwidth or 0) if is_given else float(bandwidth * unit)
        counts = choice.counts if choice else {}
        self.n_clusters_by_bandwidth_ = {
            float(matching_bandwidth(h, name, rows.n_columns) * unit): k for h, k in counts.items()
        }
        return labels if cluster_all else None

    def _kernel_name(self) -> str:
        name, bandwidth = parameters.choice("kernel", self.kernel, KERNELS), self.bandwidth
        is_number = parameters.is_number(bandwidth) and 0 < float(bandwidth or 0) < np.inf
        if not (
            is_number or bandwidth is None or (isinstance(bandwidth, str) and bandwidth == "norm")
        ):
            raise ParameterError("bandwidth", bandwidth, "None, 'norm' or a number in (0, inf)")
        return name if name != "auto" else "flat" if is_number else "weighted"

    def _given_bandwidth(self, rows: RowBlocks, unit: float) -> float:
        if self.bandwidth == "norm":
            return norm_bandwidth(rows)
        # Beyond these, a window holds every row or only its own, and its square would not fit.
        return min(max(float(self.bandwidth or 0) / unit, 1e-150), 1e150)

    def _seeding(self, n_columns: int, unit: float, weight_unit: float) -> Seeding:
        on_grid = parameters.flag("bin_seeding", self.bin_seeding)
        least = parameters.integer("min_bin_freq", self.min_bin_freq, 1)
        if self.seeds is None:
            return Seeding(None, on_grid, least / weight_unit if least > 1 else 0)
        seeds = check_array(self.seeds, dtype=np.float64, order="C", input_name="seeds")
        if seeds.shape[1] != n_columns:
            raise ValueError(
                f"seeds has {seeds.shape[1]} columns, but X has {n_columns}. Give the columns of X."
            )
        return Seeding(seeds / unit)

    def _thread_limit(self) -> int | None:
        if self.n_jobs is None:
            return None
        if not parameters.is_integer(self.n_jobs) or not self.n_jobs:
            raise ParameterError("n_jobs", self.n_jobs, "None or an integer other than 0")
        return effective_n_jobs(self.n_jobs)


def _kernel(name: str, bandwidth: float, n_rings: int) -> Kernel:
    if name == "weighted":
        return Weighted(bandwidth, n_rings)
    return Flat(bandwidth) if name == "flat" else Gaussian(bandwidth)
