"""The IHSK estimator."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from clustering._base import (
    Clusterer,
    ParameterError,
    best_at_limit,
    check_choice,
    check_flag,
    check_integer,
    check_number,
    is_integer,
    not_converged,
    random_generator,
    read_candidates,
    too_few_clusters,
    warn,
)
from clustering._core.blocks import refuse_other_length
from clustering._core.rows import DenseRows
from clustering._core.stats import Candidates
from clustering._core.types import Bools, Floats, Ints, Progress
from clustering._formatting import column_title, counted, listed
from clustering._ihsk.fit import ihsk, search_rows
from clustering._ihsk.model import FitResult, MixtureModel, ProbabilisticModel, default_names
from clustering._ihsk.original import original_ihsk
from clustering._ihsk.sample import Steering, evenly_drawn
from clustering._ihsk.screening import Verdict
from clustering._ihsk.search import IHSKSettings
from clustering._tables.cells import as_level, cells_of
from clustering._tables.checks import Table
from clustering._tables.frames import beside_rows
from clustering._tables.infer import refuse_all_set_aside
from clustering._tables.read import Reader, selected_columns
from clustering._tables.schema import Level, Overview, Schema

# n_clusters="auto" widens no further than this.
AUTO_LIMIT = 64


class IHSK(SelectorMixin, Clusterer):
    """Harmony search and k-means: finds the clusters, and the columns that define them.

    It takes a table as it is: numbers in any units, categories, dates and gaps, as an array or as
    a pandas, polars, Arrow or Dask frame. It is also a feature selector. It learns from a sample
    of up to 5,000 rows, so a cluster with under 1% of the rows may be missed unless it is far from
    the others.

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
        The distance in the selected columns. "mahalanobis" allows for stretched clusters and, in
        the robust method, for unequal spreads. "euclidean" is k-means with each number at a range
        of 1, long tails and all. "auto" is the first for the robust method, and the second for the
        original.
    categorical_features : "from_dtype", None, mask, or list of names or positions
        The columns that are categories whatever their type, such as postal codes. The default,
        "from_dtype", takes text, category, enum and boolean columns. With any other value, a
        category column of numbers that is not named counts as numbers.
    feature_weights : dict, default=None
        A weight for some columns, by name or position. A column of weight 0 never forms clusters.
        One of weight w > 0 is always selected, and its evidence counts w times. Above 1, it also
        sends the search to the grouping that this column belongs to.
    warm_start : bool, default=False
        Whether the next `fit` brings the fitted clusters up to date, in place of a new search. They
        keep their numbers, names and columns, and the table is read as it was.
    n_init : int, default=10
        The number of harmonies that are converged at the end: the best of so many independent
        searches in the original method, and of one search in the robust one. The paper's BMRS.
    memory_size : int, default=25
        The harmonies that each search remembers. The paper's HMS.
    memory_rate : float in [0, 1], default=0.95
        The chance that a coordinate of a new harmony, or in the robust method a whole cluster, is
        recalled and not drawn afresh. The paper's HMCR.
    pitch_rate : float in [0, 1], default=0.35
        The chance of an adjustment: of a recalled coordinate in the original method, and of
        the most dispensable cluster, which starts afresh, in the robust one. The paper's PAR.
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
        The clusters' means in all columns, in the units of X. Gaps are left out. Categories, and
        columns that were set aside, have NaN. Clusters are numbered by falling size, except for
        those that examples or a warm start have fixed.
    cluster_names_ : ndarray of str of shape (n_clusters,)
        "0", "1", ... unless examples named them. Assign your own: `profile`, `rules`, `drift`,
        `report` and the plots use them, and a warm start keeps them.
    support_ : ndarray of bool of shape (n_features,)
        Whether each column is selected.
    feature_importances_ : ndarray of shape (n_features,)
        How well each column tells the clusters apart, beyond chance, scaled to sum to 1. For a
        number, that is the share of its variance that lies between them.
    columns_ : table
        A line for each column: how it was read, its share of gaps, what was done to it, and whether
        it was selected, restates another or was set aside. It prints, renders in Jupyter, and has
        ``to_frame()``.
    has_structure_ : bool
        False, after a `NoStructureWarning`, if the table has no more structure than independent
        columns or one continuous cloud would.
    n_clusters_ : int
        The number of clusters, as given or chosen; fewer if there are fewer distinct rows.
    n_clusters_scores_ : dict of int to float
        The score of each candidate; empty if there was no choice to make. It is the fitness less
        BIC's price, over √k, or over the root of a larger count whose clusters are all apart. For
        the original method it is Calinski-Harabasz.
    fitness_ : float
        The fitness of the winning harmony once converged; 0 if there was nothing to search. For
        the robust method, it is a row's gain over one cluster, in log-likelihood less the entropy
        of its memberships, and at least 0.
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

    _model: ProbabilisticModel
    # How many examples each cluster was given, so that `stability` can steer its refits alike.
    _n_examples: tuple[int, ...] = ()

    def __init__(
        self,
        n_clusters: Any = "auto",
        *,
        method: str = "robust",
        selectivity: float = 0.3,
        metric: str = "auto",
        categorical_features: Any = "from_dtype",
        feature_weights: Any = None,
        warm_start: bool = False,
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
        self.feature_weights = feature_weights
        self.warm_start = warm_start
        self.n_init = n_init
        self.memory_size = memory_size
        self.memory_rate = memory_rate
        self.pitch_rate = pitch_rate
        self.pitch_step = pitch_step
        self.n_improvisations = n_improvisations
        self.max_iter = max_iter
        self.verbose = verbose
        self.random_state = random_state

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, examples: Any = None
    ) -> IHSK:
        """Find the clusters and their columns.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows to cluster, in any units.
        y : None
            Ignored, so that a pipeline leaks no target. See `examples`.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts, as from a survey or by its revenue. Their scale means
            nothing. A row of weight 0 is only labeled.
        examples : array-like of shape (n_samples,) or dict, default=None
            A name for a few rows and a gap (or -1) for the rest, or a dict from each name to the
            positions of its rows. Each name anchors one cluster, and these come first, in the
            sorted order of the names. An example's label is the model's own opinion, and a warning
            counts those that disagree.

        Returns
        -------
        IHSK
            This estimator, fitted.
        """
        with self._drafting(X) as (draft, progress):
            draft._fit_steered(X, sample_weight, examples, progress)
        return self

    def fit_predict(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, examples: Any = None
    ) -> Any:
        """Fit, and return `labels_`. The parameters are those of `fit`."""
        return self.fit(X, y, sample_weight, examples=examples).labels_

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

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the inertia of X in the selected columns, each scaled to a range of 1.

        A gap adds nothing, and a category the chance that a row of the cluster has another level:
        1 for a level that `fit` never saw. The score favors many clusters and few columns: choose
        those with `clustering.metrics.cluster_scorer`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows with the columns that `fit` saw.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            What each row's part of the inertia is multiplied by.

        Returns
        -------
        float
            The score.
        """
        with self._reading(X, sample_weight, lazy=False) as table:
            if not self.support_.any():
                return 0.0
            return -table.rows.map_reduce(self._model.inertia, self._centers)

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
            task = self._model.probabilities
            return table.rows.map_concat(task, dtype=np.float64, width=self.n_clusters_)

    def outlier_score(self, X: Any) -> Any:
        """Return how strange each row is for its cluster. Higher is stranger.

        The score is in standard deviations, whatever gaps a row has: most rows are under 2, and
        one over 4 deserves a look. A strange number in a column that is not selected counts too,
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
            return table.rows.map_concat(self._model.outlier_score, dtype=np.float64)

    @property
    def columns_(self) -> Overview:
        """How each column was read, and what became of it."""
        check_is_fitted(self)
        return self._overview

    @property
    def cluster_names_(self) -> Any:
        """Each cluster's name."""
        check_is_fitted(self)
        return self._cluster_names

    @cluster_names_.setter
    def cluster_names_(self, names: Any) -> None:
        check_is_fitted(self)
        self._cluster_names = checked_names(names, self.n_clusters_)

    def _reader(self) -> Reader:
        """Only a mixture takes categories and gaps."""
        model = getattr(self, "_model", None)
        takes_mixed = (
            self.method != "original" if model is None else isinstance(model, MixtureModel)
        )
        return Reader(type(self).__name__, False, takes_mixed, self.categorical_features)

    def _fit_steered(self, X: Any, sample_weight: Any, examples: Any, progress: Progress) -> None:
        robust = check_choice("method", self.method, ("robust", "original")) == "robust"
        if not robust:
            self._refuse_steering(examples)
        settings, rng = self._settings(robust), random_generator(self.random_state)
        previous = self._model_to_start_from()
        is_warm = previous is not None
        table = self._read(X, sample_weight, reset=not is_warm, new_levels=is_warm)
        refuse_all_set_aside(table.schema, table.note)
        given = read_examples(beside_rows(examples, X), table.rows.n_rows)
        given = given.of_clusters(list(self._cluster_names)) if is_warm else given
        candidates = self._candidates(table.rows.n_rows, len(given.names), is_warm)
        refuse_too_much(table, candidates.counts[-1], settings, robust)
        column_weights, is_named = read_column_weights(self.feature_weights, table.schema)
        if table.note:
            warn(table.note, UserWarning)

        if robust:
            used = given.thinned()
            steered = Steering(column_weights, is_named, used.rows, used.labels, previous)
            result = ihsk(
                table.rows, table.schema.n_levels, steered, candidates, settings, rng, progress
            )
        else:
            result = original_ihsk(table.rows, candidates.counts, settings, rng, progress)

        warn_of_result(result, settings)
        warn_of_doubtful(result, table)
        if len(given.rows):
            opinions = result.model.label(DenseRows(table.rows.take(given.rows)))
            warn_of_disagreement(int((opinions != given.labels).sum()), len(opinions))
        if previous is not None and result.shares is not None:
            warn_of_emptied(given.names, previous.clusters.shares, result.shares)
        if len(given.rows) or not is_warm:
            self._n_examples = tuple(np.bincount(given.labels).tolist())
        self._adopt(result, table, given)

    def _adopt(self, result: FitResult, table: Table, examples: Examples) -> None:
        """Set the fitted attributes."""
        schema, k = table.schema, len(result.centers)
        self._model, self._centers = result.model, result.centers
        self.labels_ = self._label(table) if result.labels is None else result.labels
        self.cluster_centers_ = schema.folded_centers(result.centers).astype(table.dtype)
        self.n_clusters_, self.n_clusters_scores_ = k, result.choice.scores
        self._cluster_names = default_names(examples.names, k)
        self.support_ = schema.folded(result.support)
        self.feature_importances_ = schema.folded(result.importances)
        self.fitness_, self.fitness_history_ = result.fitness, result.history
        self.has_structure_ = result.verdict is Verdict.CLUSTERS
        self.n_iter_ = result.n_iter
        restates = np.arange(schema.n_encoded)
        restates[list(result.restates)] = list(result.restates.values())
        gap_shares = table.gap_shares()
        self._overview = Overview.of(schema, result.support, restates, gap_shares, table.left_out)
        # People share models, so the text of a column that no label depends on is not kept.
        self._schema = schema.forgetting(result.support)

    def _model_to_start_from(self) -> MixtureModel | None:
        """The fitted model, for a warm start. Otherwise it goes, so that `method` reads X."""
        model = self.__dict__.get("_model")
        if not check_flag("warm_start", self.warm_start) or model is None:
            self.__dict__.pop("_model", None)
            return None
        if not isinstance(model, MixtureModel):
            raise ValueError(
                "warm_start needs a model that was fitted with method='robust', by clustering 1.1 "
                "or later. Fit once with warm_start=False."
            )
        return model

    def _candidates(self, n_rows: int, n_names: int, is_warm: bool) -> Candidates:
        """The numbers of clusters that are asked for, and that have room for all names."""
        is_auto = isinstance(self.n_clusters, str)
        candidates = read_candidates(self.n_clusters, n_rows, AUTO_LIMIT)
        if is_warm and not (is_auto or candidates.allow(n_names)):
            raise ValueError(
                f"warm_start keeps the {n_names} fitted clusters, but n_clusters is "
                f"{self.n_clusters!r}. Set n_clusters={n_names}, or warm_start=False."
            )
        counts = [k for k in candidates.counts if k >= n_names]
        if is_warm or (is_auto and not counts):
            return Candidates([n_names], n_names if is_warm else max(n_names, candidates.limit))
        if not counts:
            raise ValueError(
                f"examples has {n_names} names, but n_clusters is {self.n_clusters!r}. Each name "
                f"needs a cluster: set n_clusters to {n_names} or more."
            )
        return Candidates(counts, candidates.limit)

    def _refuse_steering(self, examples: Any) -> None:
        given = {
            "examples": examples is not None,
            "feature_weights": self.feature_weights is not None,
            "warm_start": self.warm_start,
        }
        for name in filter(given.get, given):
            raise ValueError(f"method='original' cannot honor {name}. Use method='robust'.")

    def _settings(self, robust: bool) -> IHSKSettings:
        metric = check_choice("metric", self.metric, ("auto", "euclidean", "mahalanobis"))
        return IHSKSettings(
            n_init=check_integer("n_init", self.n_init, 1),
            memory_size=check_integer("memory_size", self.memory_size, 1),
            memory_rate=check_number("memory_rate", self.memory_rate, 0, 1),
            pitch_rate=check_number("pitch_rate", self.pitch_rate, 0, 1),
            pitch_step=check_number("pitch_step", self.pitch_step, 0, 1),
            n_improvisations=check_integer("n_improvisations", self.n_improvisations, 0),
            selectivity=check_number("selectivity", self.selectivity, 0, 1, "[)"),
            max_iter=check_integer("max_iter", self.max_iter, 1),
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


# --- What an IHSK refuses before a fit, and what it warns of afterwards.


# The search sees at most 5,000 rows, and its time grows with the square of the clusters.
MAX_CLUSTERS = 256
# The original method solves a system in its selected columns for every harmony.
MAX_ORIGINAL_COLUMNS = 2_000
# A search holds a few tables of this many entries.
MAX_MEMORY_ENTRIES = 2**26
# Sums of values past this could overflow.
MAX_MAGNITUDE = 1e290
# After a warm start, a cluster has all but emptied if it has under this much of its former share.
EMPTIED = 0.1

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


def refuse_too_much(table: Table, k: int, settings: IHSKSettings, robust: bool) -> None:
    """Refuse a fit that is past a limit."""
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
    per_cluster = min(search_rows(k), table.rows.n_rows) if robust else settings.n_init * d
    if settings.memory_size * k * per_cluster > MAX_MEMORY_ENTRIES:
        raise ValueError(
            f"The harmonies would be past the limit of {MAX_MEMORY_ENTRIES:,} entries. Lower "
            f"{'' if robust else 'n_init, '}memory_size or n_clusters."
        )
    magnitude = table.survey.magnitude
    if magnitude > MAX_MAGNITUDE:
        raise ValueError(
            f"X has a value of size {magnitude:.3g}, past the limit of {MAX_MAGNITUDE:.0e}. If it "
            "marks missing data, drop or impute those rows; otherwise rescale the column."
        )


def warn_of_result(result: FitResult, settings: IHSKSettings) -> None:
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


def warn_of_doubtful(result: FitResult, table: Table) -> None:
    """Name the columns whose own valleys may be clusters, or may be as idle as postal codes'."""
    used = [column_title(table.names, j) for j in result.doubtful if result.support[j]]
    unused = [column_title(table.names, j) for j in result.doubtful if not result.support[j]]
    cause = "The values fall into groups that no other column bears out, in"
    if used:
        warn(
            f"{cause} {listed(used)}. The clusters follow those groups. If such a column is a "
            "code or a date that should not count, give it 0 in feature_weights; if it should, 1.",
            UserWarning,
        )
    if unused:
        warn(
            f"{cause} {listed(unused)}. The clusters ignore those groups, as is right for postal "
            "codes. If such a column should count, give it 1 in feature_weights; if not, 0.",
            UserWarning,
        )


def warn_of_disagreement(n_disagreeing: int, n_examples: int) -> None:
    """Count the examples that the model puts in another cluster than their own."""
    if n_disagreeing:
        warn(
            f"The model disagrees with {n_disagreeing} of {n_examples} examples: they are more "
            "like another cluster, and have its label. Check their names, or give more examples.",
            UserWarning,
        )


def warn_of_emptied(names: list[str], before: Floats, now: Floats) -> None:
    """Name the clusters that have all but emptied since the last fit."""
    emptied = [
        f"{names[j]!r} ({before[j]:.1%} of the rows before, and {now[j]:.1%} now)"
        for j in np.flatnonzero(now < EMPTIED * before)
    ]
    if emptied:
        warn(
            f"A cluster has all but emptied: {listed(emptied)}. It keeps its number. To find the "
            "clusters anew, fit with warm_start=False.",
            UserWarning,
        )


# --- The checks of what steers an IHSK: column weights, examples, and the names of clusters.


# A fit learns from at most this many examples of each name.
MAX_EXAMPLES = 200
# scikit-learn's mark for a row that has no label.
UNLABELED = -1


class Examples(NamedTuple):
    """The rows that have a name, each one's place among the names, and the names in order."""

    rows: Ints
    labels: Ints
    names: list[str]

    def of_clusters(self, cluster_names: list[str]) -> Examples:
        """The same, for clusters that already have names."""
        unknown = [repr(name) for name in self.names if name not in cluster_names]
        if unknown:
            raise ValueError(
                f"examples has names that the fitted clusters lack: {listed(unknown)}. A warm "
                "start keeps the clusters: use their cluster_names_, or set warm_start=False."
            )
        numbers = np.array([cluster_names.index(name) for name in self.names], np.intp)
        return Examples(self.rows, numbers[self.labels], cluster_names)

    def thinned(self) -> Examples:
        """As many as a fit needs."""
        own = (
            evenly_drawn(1.0 * (self.labels == j), MAX_EXAMPLES)[0] for j in range(len(self.names))
        )
        kept = np.concatenate([np.empty(0, np.intp), *own])
        return Examples(self.rows[kept], self.labels[kept], self.names)


def read_examples(examples: Any, n_rows: int) -> Examples:
    """From None, a name or a gap for each row, or a mapping from names to positions."""
    if examples is None:
        return Examples(np.empty(0, np.intp), np.empty(0, np.intp), [])
    if isinstance(examples, Mapping):
        rows_of = {as_level(name): _positions(name, at, n_rows) for name, at in examples.items()}
    else:
        rows_of = _rows_of_names(examples, n_rows)
    if not rows_of:
        raise ValueError("examples names no row. Give a name to a few rows, or leave examples out.")
    names = sorted(rows_of, key=lambda name: (isinstance(name, str), name))
    rows = np.concatenate([rows_of[name] for name in names])
    labels = np.arange(len(names)).repeat([len(rows_of[name]) for name in names])

    distinct, counts = np.unique(rows, return_counts=True)
    if (counts > 1).any():
        row = distinct[counts.argmax()]
        given = [repr(names[label]) for label in labels[rows == row]]
        raise ValueError(f"examples gives row {row} more than one name: {listed(given)}. Keep one.")
    return Examples(rows, labels, [str(name) for name in names])


def _positions(name: Any, given: Any, n_rows: int) -> Ints:
    positions = np.ravel(list(given) if isinstance(given, set) else np.asarray(given))
    if positions.dtype == bool and len(positions) == n_rows:
        positions = np.flatnonzero(positions)
    is_valid = positions.dtype.kind in "iu" and ((positions >= 0) & (positions < n_rows)).all()
    if not len(positions) or not is_valid:
        raise ValueError(
            f"examples[{name!r}] must be one or more row positions, from 0 to {n_rows - 1}. "
            "For the labels of a frame's index, use X.index.get_indexer(labels)."
        )
    return np.unique(positions).astype(np.intp)


def _rows_of_names(examples: Any, n_rows: int) -> dict[Level, Ints]:
    column = np.asarray(examples, dtype=object if isinstance(examples, list | tuple) else None)
    if column.ndim != 1:
        raise ValueError(
            "examples must have a name or a gap for each row, or map names to row positions; "
            f"got an array of shape {column.shape}."
        )
    refuse_other_length(len(column), n_rows, "examples")
    labels = cells_of(column[:, None], "examples").labels(0)
    names = list(labels.counts().keys() - {UNLABELED})
    places = labels.mapped(lambda name: names.index(name) if name in names else np.nan)
    return {name: np.flatnonzero(places == place) for place, name in enumerate(names)}


def read_column_weights(feature_weights: Any, schema: Schema) -> tuple[Floats, Bools]:
    """For each encoded column, its weight, and whether the caller has asked for it."""
    given = np.full(schema.n_columns, np.nan)
    if feature_weights is not None and not hasattr(feature_weights, "items"):
        allowed = "None or a dict from a column's name or position to a number"
        raise ParameterError("feature_weights", feature_weights, allowed)
    for key, weight in ({} if feature_weights is None else feature_weights).items():
        name = f"feature_weights[{key!r}]"
        given[_position_of(key, schema)] = check_number(name, weight, 0, np.inf, "[)")

    is_used = schema.folded(schema.may_cluster)
    for position in np.flatnonzero((given > 0) & ~is_used).tolist():
        column = schema.column(position)
        raise ValueError(
            f"feature_weights asks for {column.name!r}, which is set aside ({column.reason}). "
            "Leave it out, or name it in categorical_features to use it."
        )
    given = schema.unfolded(given)
    weights = np.nan_to_num(given, nan=1) * schema.may_cluster
    if not weights.any():
        raise ValueError("feature_weights gives every column a weight of 0. Leave some to cluster.")
    return weights, (given > 0) & schema.may_cluster


def _position_of(key: Any, schema: Schema) -> int:
    names = schema.names or tuple(f"x{j}" for j in range(schema.n_columns))
    if key in names:
        return names.index(key)
    if is_integer(key) and 0 <= key < schema.n_columns:
        return int(key)
    raise ValueError(
        f"feature_weights names a column that X does not have: {key!r}. Give one of its names, or "
        f"a position from 0 to {schema.n_columns - 1}."
    )


def checked_names(names: Any, k: int) -> NDArray[np.object_]:
    """A different name for each cluster. They are objects, so that a longer one fits in place."""
    if np.ndim(names) != 1 or len(names) != k:
        raise ValueError(
            f"cluster_names_ needs a list of {counted(k, 'name')}, one for each cluster; "
            f"got {names!r}."
        )
    texts = [str(name) for name in names]
    repeated = sorted({repr(text) for text in texts if texts.count(text) > 1})
    if repeated:
        raise ValueError(f"cluster_names_ repeats {listed(repeated)}. Give each cluster its own.")
    return np.array(texts, object)
