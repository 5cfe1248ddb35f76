"""The IHSK estimator."""

from typing import Any

import numpy as np
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from clustering._algorithms.ihsk.fit import ihsk
from clustering._algorithms.ihsk.harmony import Settings
from clustering._algorithms.ihsk.model import Judge, Result
from clustering._algorithms.ihsk.original.fit import original_ihsk
from clustering._algorithms.ihsk.original.nearest import landmark_inertia
from clustering._algorithms.ihsk.robust.em import MAX_CORRELATED
from clustering._algorithms.ihsk.robust.mixture import Mixture
from clustering._algorithms.ihsk.robust.table import MAX_FEATURES
from clustering._algorithms.ihsk.screening.screen import SEARCH_COLUMNS, Verdict
from clustering._core.labeling import Landmarks
from clustering._core.types import Bools, Ints, Tick
from clustering._estimators import parameters
from clustering._estimators.base import Clusterer, not_converged, too_few_clusters, warn
from clustering._estimators.counts import best_at_limit, read_candidates
from clustering._tables.learn import refuse_all_set_aside
from clustering._tables.overview import Overview
from clustering._tables.read import Reader, Table
from clustering._tables.select import selected_columns

# The search sees at most 5,000 rows, and its time grows with the square of the clusters.
MAX_CLUSTERS = 256
# The original method solves a system in its selected columns for every harmony.
MAX_ORIGINAL_COLUMNS = 2_000
# A search holds about five tables of this many entries.
MAX_MEMORY_ENTRIES = 2**26
# Sums of values past this could overflow.
MAX_MAGNITUDE = 1e290
# n_clusters="auto" widens no further than this.
AUTO_LIMIT = 64

NO_STRUCTURE = {
    Verdict.INDEPENDENT: (
        "X shows no more structure than independent columns would, so these clusters may be "
        "chance. Try other columns, or more rows if there are few."
    ),
    Verdict.CLOUD: (
        "X shows no more structure than one continuous cloud would, so these clusters are slices "
        "of it, with no gaps between them. They may still be useful as segments."
    ),
}


class NoStructureWarning(UserWarning):
    """`IHSK` found no sign of clusters in the table, so its labels may mean nothing."""


class IHSK(SelectorMixin, Clusterer):
    """Harmony search and k-means: finds the clusters, and the columns that define them.

    It takes a table as it is: numbers in any units, categories, dates and gaps, as an array or as
    a pandas, polars, Arrow or Dask frame. It is also a feature selector. It learns from a sample
    of up to 5,000 rows, so a cluster with under 1% of the rows may be missed.

    Parameters
    ----------
    n_clusters : int, "auto" or sequence of int, default="auto"
        The number of clusters. Given a sequence, the candidate with the highest score wins, with
        a warning if that is the largest. "auto" tries 2 to 10, and the robust method goes on up
        to 64 if there seem to be more. Give the number if you know it.
    method : {"robust", "original"}, default="robust"
        "robust" scores a harmony as a mixture model. "original" is the published method, for
        complete tables of numbers; many irrelevant columns, or one binary column, can defeat it.
        Its fitness is our reconstruction from the paper's prose, as we lacked the equations.
    selectivity : float in [0, 1), default=0.3
        Higher values select fewer columns, and 0 selects all that vary. The paper's FI.
    metric : {"auto", "euclidean", "mahalanobis"}, default="auto"
        The distance in the selected columns. "mahalanobis" allows for clusters that share a
        stretched shape. "euclidean" is k-means with each number at a range of 1, long tails and
        all. "auto" is the first for the robust method, and the second for the original.
    categorical_features : "from_dtype", None, mask, or list of names or positions
        The columns that are categories whatever their type, such as postal codes. The default,
        "from_dtype", takes text, category, enum and boolean columns. With any other value, a
        category column of numbers that is not named counts as numbers.
    n_init : int, default=10
        The number of independent searches. The paper's BMRS.
    memory_size : int, default=25
        The harmonies that each search remembers. The paper's HMS.
    memory_rate : float in [0, 1], default=0.95
        The chance that a part of a new harmony is recalled, not drawn afresh. The paper's HMCR.
    pitch_rate : float in [0, 1], default=0.35
        The chance of an adjustment: of a recalled coordinate in the original method, and of
        adding or dropping a column in the robust one. The paper's PAR.
    pitch_step : float, default=0.0005
        For the original method, the largest adjustment, as a share of a column's range. The
        paper's BW.
    n_improvisations : int, default=500
        The rounds of each search. The robust method stops once they no longer pay. The
        paper's NI.
    max_iter : int, default=300
        The most iterations in one run of EM or k-means. Reaching it in the last run gives a
        ``ConvergenceWarning``.
    verbose : int, default=0
        If positive, show a progress bar.
    random_state : int, RandomState or Generator, default=None
        Pass an int for the same result every time, on any number of threads.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        The cluster of each row. After a fit on Dask it is lazy, and is left out of pickles.
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The clusters' means in all columns, in the units of X, largest cluster first. Gaps are
        left out. Categories, and columns that were set aside, have NaN.
    support_ : ndarray of bool of shape (n_features,)
        Whether each column is selected.
    feature_importances_ : ndarray of shape (n_features,)
        How well each column tells the clusters apart, beyond chance, scaled to sum to 1. For a
        number, that is the share of its variance that lies between them.
    has_structure_ : bool
        False, after a `NoStructureWarning`, if the table has no more structure than independent
        columns or one continuous cloud would.
    n_clusters_ : int
        The number of clusters, as given or chosen; fewer if there are fewer distinct rows.
    n_clusters_scores_ : dict of int to float
        The score of each candidate; empty if there was no choice to make. It is the gain in BIC
        for each row over √k, or Calinski-Harabasz for the original method.
    fitness_ : float
        The fitness of the winning harmony once converged; 0 if there was nothing to search. For
        the robust method, it is a row's gain in log-likelihood over one cluster, and at least 0.
    fitness_history_ : ndarray of shape (n_rounds + 1,)
        The best fitness in any memory, at the start and after each round.
    n_iter_ : int
        The iterations of the last run of EM or k-means.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if they were all strings.

    Examples
    --------
    >>> import numpy as np
    >>> from clustering import IHSK
    >>> X = np.random.default_rng(0).normal(size=(300, 40))
    >>> X[:100, [7, 21]] += 6
    >>> model = IHSK(random_state=0).fit(X)
    >>> np.bincount(model.labels_).tolist(), model.get_support(indices=True).tolist()
    ([200, 100], [7, 21])
    """

    _model: Judge | Landmarks  # Landmarks come from the pickles of version 1.0.

    def __init__(
        self,
        n_clusters: Any = "auto",
        *,
        method: str = "robust",
        selectivity: float = 0.3,
        metric: str = "auto",
        categorical_features: Any = "from_dtype",
        n_init: int = 10,
        memory_size: int = 25,
        memory_rate: float = 0.95,
        pitch_rate: float = 0.35,
        pitch_step: float = 0.0005,
        n_improvisations: int = 500,
        max_iter: int = 300,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.method = method
        self.selectivity = selectivity
        self.metric = metric
        self.categorical_features = categorical_features
        self.n_init = n_init
        self.memory_size = memory_size
        self.memory_rate = memory_rate
        self.pitch_rate = pitch_rate
        self.pitch_step = pitch_step
        self.n_improvisations = n_improvisations
        self.max_iter = max_iter
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> "IHSK":
        """Find the clusters and their columns.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows to cluster, in any units.
        y : None
            Ignored.

        Returns
        -------
        IHSK
            This estimator, fitted.
        """
        self._fit_whole_or_not_at_all(X)
        return self

    def transform(self, X: Any) -> Any:
        """Return the selected columns of X.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows with the columns that `fit` saw.

        Returns
        -------
        array-like of shape (n_samples, n_selected)
            The columns as X has them: an array, of objects if they are not all numbers, or the
            frame that `set_output` asks for. On Dask it is a lazy array, or a lazy frame if they
            are not all numbers.
        """
        library = self._output_library(X)
        with self._reading(X, lazy=True) as table:
            return selected_columns(X, table, self.get_support(indices=True), library)

    def score(self, X: Any, y: Any = None) -> float:
        """Return minus the inertia of X in the selected columns, each scaled to a range of 1.

        A gap adds nothing, and a category the chance that a row of the cluster has another level.
        The score favors many clusters and few columns: choose those with
        `clustering.metrics.cluster_scorer`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows with the columns that `fit` saw.
        y : None
            Ignored.

        Returns
        -------
        float
            The score.
        """
        with self._reading(X, lazy=False) as table:
            if not self.support_.any():
                return 0.0
            if isinstance(self._model, Landmarks):
                return -table.rows.sweep(landmark_inertia, self._model, self.cluster_centers_)
            return -table.rows.sweep(self._model.inertia, self.cluster_centers_)

    def predict_proba(self, X: Any) -> Any:
        """Return the probability that each row belongs to each cluster.

        A row is judged on the selected columns that it has, so gaps make it less certain. The
        probabilities take the clusters as real: see `has_structure_` for whether they are.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows with the columns that `fit` saw.

        Returns
        -------
        ndarray of shape (n_samples, n_clusters)
            Each row sums to 1, and is largest at the cluster that `predict` gives. It is a lazy
            Dask array if X is a Dask collection.
        """
        with self._reading(X, lazy=True) as table:
            task = self._judge("predict_proba").probabilities
            return table.rows.join(task, dtype=np.float64, width=self.n_clusters_)

    def outlier_score(self, X: Any) -> Any:
        """Return how strange each row is for its cluster. Higher is stranger.

        The score is in standard deviations, whatever gaps a row has: most rows are under 2, and
        one over 4 deserves a look. A strange value in a column that is not selected counts too,
        except with ``method="original"``. A row with nothing known scores 0.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows with the columns that `fit` saw.

        Returns
        -------
        ndarray of shape (n_samples,)
            The scores; a lazy Dask array if X is a Dask collection.
        """
        with self._reading(X, lazy=True) as table:
            return table.rows.join(self._judge("outlier_score").strangeness, dtype=np.float64)

    @property
    def columns_(self) -> Overview:
        """How each column was read, and what became of it."""
        check_is_fitted(self)
        return self._overview

    def _judge(self, method: str) -> Judge:
        if isinstance(self._model, Landmarks):
            raise ValueError(
                f"{method} needs the clusters' spread, which this IHSK lacks because it was "
                "pickled by clustering 1.0. Refit it: call fit again."
            )
        return self._model

    def _read(self, X: Any, sample_weight: Any, *, reset: bool, lazy: bool = False) -> Table:
        if reset:
            self.__dict__.pop("_model", None)  # From the draft, so that `method` decides below.
        return super()._read(X, sample_weight, reset=reset, lazy=lazy)

    def _reader(self) -> Reader:
        """Only a mixture takes categories and gaps."""
        model = getattr(self, "_model", None)
        takes_mixed = self.method != "original" if model is None else isinstance(model, Mixture)
        return Reader(type(self).__name__, False, takes_mixed, self.categorical_features)

    def _fit(self, table: Table, tick: Tick) -> Ints | None:
        candidates = read_candidates(self.n_clusters, table.rows.n_rows, AUTO_LIMIT)
        robust = parameters.choice("method", self.method, ("robust", "original")) == "robust"
        settings, rng = self._settings(robust), parameters.generator(self.random_state)
        _refuse_too_much(table, candidates.counts[-1], settings, robust)
        _report_on_columns(table)

        if robust:
            result = ihsk(table.rows, table.schema.n_levels, candidates, settings, rng, tick)
        else:
            result = original_ihsk(table.rows, candidates.counts, settings, rng, tick)
        _report_on_result(result, settings)

        self._model = result.model
        self.cluster_centers_ = table.schema.folded_centers(result.centers).astype(table.dtype)
        self.n_clusters_, self.n_clusters_scores_ = len(result.centers), result.choice.scores
        self.support_ = table.schema.folded(result.support)
        self.feature_importances_ = table.schema.folded(result.importances)
        self.fitness_, self.fitness_history_ = result.fitness, result.history
        self.has_structure_ = result.verdict is Verdict.CLUSTERS
        self.n_iter_ = result.n_iter
        restates = np.arange(table.schema.n_encoded)
        self._overview = Overview.of(table.schema, result.support, restates, table.gap_shares())
        return result.labels

    def _settings(self, robust: bool) -> Settings:
        metric = parameters.choice("metric", self.metric, ("auto", "euclidean", "mahalanobis"))
        return Settings(
            n_searches=parameters.integer("n_init", self.n_init, 1),
            memory_size=parameters.integer("memory_size", self.memory_size, 1),
            memory_rate=parameters.number("memory_rate", self.memory_rate, 0, 1),
            pitch_rate=parameters.number("pitch_rate", self.pitch_rate, 0, 1),
            pitch_step=parameters.number("pitch_step", self.pitch_step, 0, 1),
            n_improvisations=parameters.integer("n_improvisations", self.n_improvisations, 0),
            selectivity=parameters.number("selectivity", self.selectivity, 0, 1, "[)"),
            max_iter=parameters.integer("max_iter", self.max_iter, 1),
            mahalanobis=robust if metric == "auto" else metric == "mahalanobis",
        )

    def _get_support_mask(self) -> Bools:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.allow_nan = self.method != "original"
        return tags


def _report_on_columns(table: Table) -> None:
    """Say what was set aside or seems misread, and refuse a table with nothing left."""
    refuse_all_set_aside(table.schema, table.note)
    if table.note:
        warn(table.note, UserWarning)


def _report_on_result(result: Result, settings: Settings) -> None:
    """Warn of whatever should lower the caller's trust in the clusters."""
    found, wanted = len(result.centers), result.choice.best
    if found < wanted:
        warn(too_few_clusters(found, wanted))
    elif wanted > 1 and result.verdict is not Verdict.CLUSTERS:
        warn(NO_STRUCTURE[result.verdict], NoStructureWarning)
    elif result.choice.at_limit:
        warn(best_at_limit(wanted), UserWarning)
    if not result.converged:
        warn(not_converged(settings.max_iter))


def _refuse_too_much(table: Table, k: int, settings: Settings, robust: bool) -> None:
    d = table.rows.n_columns
    if k > MAX_CLUSTERS:
        raise ValueError(
            f"n_clusters={k} is past IHSK's limit of {MAX_CLUSTERS}. Select columns with fewer "
            "clusters, and pass the result of transform to KMeans."
        )
    if not robust and d > MAX_ORIGINAL_COLUMNS:
        raise ValueError(
            f"X has {d:,} columns, past the limit of {MAX_ORIGINAL_COLUMNS:,} for "
            "method='original'. Use method='robust'."
        )
    if (
        settings.n_searches * _entries_of_one_search(table, k, settings, robust)
        > MAX_MEMORY_ENTRIES
    ):
        raise ValueError(
            f"The harmonies would be past the limit of {MAX_MEMORY_ENTRIES:,} entries. Lower "
            "n_init, memory_size or n_clusters."
        )
    magnitude = table.survey.magnitude
    if magnitude > MAX_MAGNITUDE:
        raise ValueError(
            f"X has a value of size {magnitude:.3g}, past the limit of {MAX_MAGNITUDE:.0e}. If it "
            "marks missing data, drop or impute those rows; otherwise rescale the column."
        )


def _entries_of_one_search(table: Table, k: int, settings: Settings, robust: bool) -> int:
    """The size of its memory; or of the square tables of one harmony, if those are larger."""
    d = table.rows.n_columns
    if not robust:
        return settings.memory_size * k * d
    n_features = min(min(d, SEARCH_COLUMNS) + int(table.schema.n_levels.sum()), MAX_FEATURES)
    return max(settings.memory_size * k * n_features, min(d, MAX_CORRELATED) ** 2, k**2)
