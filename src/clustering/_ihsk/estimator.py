"""The `IHSK` estimator: scikit-learn's interface to both methods of harmony search.

`IHSK._fit` reads the table, and hands its rows to `fit.robust_ihsk` or to `original.original_ihsk`.
It then warns of anything doubtful in the result, and sets the fitted attributes. The caller's
columns may differ from the *encoded* ones that the methods see, and the table's `Schema` converts
between the two.
"""

from __future__ import annotations

import traceback
from collections.abc import Mapping
from dataclasses import field, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from clustering._base import (
    BOOLEAN,
    NONE,
    Clusterer,
    ClusterNamesMixin,
    Constraint,
    Params,
    checked,
    integer_from,
    number_in,
    one_of,
    random_generator,
    read_candidates,
    warn_of_count,
    warn_unless_converged,
    with_parameters,
)
from clustering._core.blocks import refuse_other_length
from clustering._core.rows import DenseRows
from clustering._core.stats import Candidates
from clustering._core.types import Bools, Floats, Ints, Progress
from clustering._formatting import check_limit, column_title, listed, warn_caller
from clustering._ihsk.fit import NotUpdated, robust_ihsk
from clustering._ihsk.model import FitResult, MixtureModel, NearestCenterModel
from clustering._ihsk.model_selection import search_rows
from clustering._ihsk.original import original_ihsk
from clustering._ihsk.sample import Steering, systematic_sample
from clustering._ihsk.screening import Verdict
from clustering._ihsk.search import IHSKSettings
from clustering._tables.cells import Level, as_level, cells_of
from clustering._tables.checks import Table, column_position
from clustering._tables.frames import aligned_with_rows, columns_by_name, positions_by_name
from clustering._tables.infer import refuse_all_set_aside
from clustering._tables.read import Reader, selected_columns
from clustering._tables.schema import ColumnOverview, Schema

# A resource limit: n_clusters="auto" widens no further than this.
AUTO_LIMIT = 64


@with_parameters
class IHSK(ClusterNamesMixin, SelectorMixin, Clusterer):
    """Clustering with feature selection: finds the clusters, and the columns that define them.

    Harmony search is an evolutionary search, whose candidate solutions are called harmonies. By
    default each is a mixture model, and with ``method="original"`` a set of k-means centers.

    It takes a table as it is: numbers in any units, categories, dates and missing values, as an
    array or as a pandas, polars, Arrow or Dask frame. It is also a feature selector. It learns from
    a sample of up to 5,000 rows, so a cluster with under 1% of the rows may be missed unless it is
    far from the others.

    Parameters
    ----------
    n_clusters : int, "auto" or sequence of int, default="auto"
        The number of clusters. Give it if you know it, and use `compare` to see several numbers
        side by side. "auto" tries 2 to 10, and the robust method goes on up to 64 if there seem to
        be more. A small, far group may then get one more cluster. Given a sequence, the candidate
        with the highest score wins, with a warning if that is the largest. ``(4, 8)`` tries only
        those two: for 4 to 8, give ``range(4, 9)``.
    method : {"robust", "original"}, default="robust"
        "robust" fits each harmony by EM, as a mixture of t distributions and categorical ones.
        "original" is the method of Cobos, León and Mendoza (2010), for complete tables of numbers.
        Use it to reproduce the paper: many irrelevant columns, or one binary column, can defeat it.
        Its fitness is our reconstruction from the paper's prose, as we lacked the equations.
    selectivity : float in [0, 1), default=0.3
        How strict the selection of columns is: higher values select fewer columns. A column is
        selected if it separates the clusters at least ``selectivity**2`` times as well as the best
        column does, as `feature_importances_` measures it: 9% as well, by default. Try 0.5 to 0.8
        for a short list of the strongest columns, 0.1 to keep weak ones too, and 0 to select every
        column that varies. The final clusters are fitted in the selected columns, so they may
        change with it. In the original method it is the paper's FI, which penalizes weak columns
        during the search; there too, higher values select fewer.
    metric : {"auto", "euclidean", "mahalanobis"}, default="auto"
        The distance in the selected columns. "mahalanobis" allows for elongated clusters and, in
        the robust method, for clusters that differ in spread or orientation. Choose "euclidean" if
        each row must go to its nearest center: k-means then makes the final partition, with each
        number scaled to a range of 1, though the robust method still searches among mixtures.
        "auto" is "mahalanobis" for the robust method, and "euclidean" for the original.
    categorical_features : "from_dtype", None, mask, or list of names or positions
        The columns that are categories whatever their type, such as postal codes. The default,
        "from_dtype", takes text, category, enum and boolean columns. With any other value, a
        category column of numbers that is not named counts as numbers.
    numeric_features : mask, or list of names or positions, default=None
        The columns to read as plain numbers. Name a column here if `columns_` shows that it was
        mistaken for an ID, a date or a dummy variable, or one of its values for a missing value.
    feature_weights : dict, default=None
        A weight for some columns, by name or position. Give 0 to keep a column out of the
        clustering, and 1 to make sure that it is selected. Give 2 or 3 if the clusters should be
        about that column: above 1, the search also leaves out the columns that are unrelated to it.
        The log density of a column of weight w counts w times. Columns of different weight are
        modeled as independent within a cluster, so give strongly correlated ones the same weight.
    warm_start : bool, default=False
        Whether the next `fit` updates the fitted clusters, in place of a new search. Use it for a
        periodic refit: the clusters keep their numbers, names and columns, and each column is read
        as it was. They move only if the rows have changed by more than sampling noise.
    n_init : int, default=10
        The number of harmonies that are run to convergence at the end: the best of so many
        independent searches in the original method, and of one search in the robust one. Lower it
        to 1 to 3 to speed up the original method. The paper's BMRS.
    memory_size : int, default=25
        The number of harmonies that each search remembers, and starts from. Raise it to 50 or 100
        if different seeds give different clusters, or lower it to 5 for speed. The paper's HMS.
    memory_rate : float in [0, 1], default=0.95
        The probability that a coordinate of a new harmony, or in the robust method a whole cluster,
        is taken from the memory and not drawn at random. Lower values explore more. It seldom needs
        changing. The paper's HMCR.
    pitch_rate : float in [0, 1], default=0.35
        The probability of a random adjustment. The original method moves a coordinate a little, and
        the robust one restarts the cluster that adds least to the likelihood. It seldom needs
        changing. The paper's PAR.
    pitch_step : float, default=0.0005
        The largest adjustment of a coordinate, as a share of its column's range. Only the original
        method uses it. The paper's BW.
    n_improvisations : int, default=500
        The greatest number of new harmonies in each search. The robust method stops much sooner,
        once they no longer improve the fit, and 0 makes it faster at little cost. The original
        method tries them all, and needs more for many columns. The paper's NI.
    max_iter : int, default=300
        The greatest number of iterations in one run of EM or k-means. Raise it if `fit` gives a
        ``ConvergenceWarning`` that names it.
    verbose : int, default=0
        If positive, show a progress bar.
    random_state : int, RandomState or Generator, default=None
        Pass an int for the same result every time, on any number of threads. Where a table shows no
        cluster structure, the robust method ignores it, so that every seed gives the same segments.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        The cluster of each row. After a fit on Dask it is lazy, and is left out of pickles.
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The clusters' means in all columns, in the units of X. Missing values are left out.
        Categories, and columns that were set aside, have NaN. Clusters are numbered by descending
        size, except for those whose numbers come from examples or from a warm start.
    cluster_names_ : ndarray of str of shape (n_clusters,)
        "0", "1", ... unless examples named them. Assign your own, as a list or as a dict from old
        names to new: `profile`, `rules`, `drift`, `report` and the plots use them, and a warm start
        keeps them.
    support_ : ndarray of bool of shape (n_features,)
        Whether each column is selected: the model uses it, or it is redundant with one that is
        used.
    feature_importances_ : ndarray of shape (n_features,)
        How well each column separates the clusters, beyond chance, scaled to sum to 1. For a
        number, that is the correlation ratio: the share of its variance that lies between them.
    columns_ : table
        A line for each column: how it was read, its share of missing values, what was done to it,
        and whether it was selected, is redundant with another or was set aside. It prints, renders
        in Jupyter, and has ``to_frame()``.
    has_structure_ : bool
        The result of the test for cluster structure. It is False, after a `NoStructureWarning`, if
        the table looks like independent columns, or like one unimodal group with correlated columns
        (a Gaussian copula), and the fitted clusters are not well separated either. True does not
        say that the number of clusters is right.
    n_clusters_ : int
        The number of clusters, as given or chosen; fewer if there are fewer distinct rows.
    n_clusters_scores_ : dict of int to float
        The score of each number of clusters that was tried, where higher is better; empty if there
        was no choice to make. It is the mean gain in log-likelihood over one cluster, less BIC's
        penalty, divided by √max(k, k₀), where k₀ is the best number whose clusters are all well
        separated. For the original method it is the Calinski-Harabasz index.
    fitness_ : float
        The fitness of the winning harmony once converged; 0 if there was nothing to search. For
        the robust method, it is the mean gain over one cluster in ICL (the log-likelihood less the
        entropy of the responsibilities), and at least 0. That is measured on the search's rows and
        columns, before the final selection of columns.
    fitness_history_ : ndarray of shape (n_rounds + 1,)
        The best fitness so far, at the start of the search and after each new harmony.
    n_iter_ : int
        The number of iterations in the last run of EM or k-means.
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

    n_clusters: Any = field(default="auto", kw_only=False)
    method: str = checked("robust", one_of("robust", "original"))
    selectivity: float = checked(0.3, number_in(0, 1, "[)"))
    metric: str = checked("auto", one_of("auto", "euclidean", "mahalanobis"))
    categorical_features: Any = "from_dtype"
    numeric_features: Any = None
    feature_weights: Any = None
    warm_start: bool = checked(False, BOOLEAN)
    n_init: int = checked(10, integer_from(1))
    memory_size: int = checked(25, integer_from(1))
    memory_rate: float = checked(0.95, number_in(0, 1))
    pitch_rate: float = checked(0.35, number_in(0, 1))
    pitch_step: float = checked(0.0005, number_in(0, 1))
    n_improvisations: int = checked(500, integer_from(0))
    max_iter: int = checked(300, integer_from(1))
    verbose: int = 0
    random_state: Any = None

    _model: MixtureModel | NearestCenterModel = field(init=False)
    # How many examples each cluster was given, so that `stability` can steer its refits alike.
    _n_examples: tuple[int, ...] = field(default=(), init=False)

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
            How much each row counts, such as a survey weight or its revenue. Only the ratios of
            the weights matter. A row of weight 0 gets a label, but does not affect the fit.
        examples : array-like of shape (n_samples,) or dict, default=None
            Labeled rows, for a semi-supervised fit: a name for a few rows and a missing value (or
            -1) for the rest, or a dict from each name to the positions of its rows. Each name
            anchors one cluster, and these come first, in the sorted order of the names. An
            example's label is the model's own prediction, and a warning counts those that disagree.
            In cross-validation or a grid search, give the array: a dict cannot be split into folds.

        Returns
        -------
        IHSK
            This estimator, fitted.
        """
        return self._fit_all_or_nothing(IHSK._fit, X, sample_weight, examples)

    def fit_predict(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, examples: Any = None
    ) -> Any:
        """Fit, and return `labels_`. The parameters are those of `fit`."""
        return self.fit(X, y, sample_weight, examples=examples).labels_

    def predict(self, X: Any) -> Any:
        """Return the cluster of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            A frame needs only the selected columns, in any order, and no other is read. It may
            even lack one that is redundant with another. An array needs all that `fit` saw.

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels; a lazy Dask array if X is a Dask collection.
        """
        return self._for_each_row(X, "label", np.intp)

    def transform(self, X: Any) -> Any:
        """Return the selected columns of X.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            A frame with all the selected columns, or an array with all that `fit` saw.

        Returns
        -------
        array-like of shape (n_samples, n_selected)
            The columns as X has them: an array, of objects if they are not all numbers, or the
            frame that `set_output` asks for. On Dask it is a lazy array, or a lazy frame if they
            are not all numbers.
        """
        library = self._output_library(X)
        schema, columns = self._columns_to_read(X, "transform")
        positions = columns.searchsorted(self.get_support(indices=True))
        with self._reading(X, lazy=True, by_name=schema) as table:
            X = columns_by_name(X, schema.names) if schema else X
            return selected_columns(X, table, positions, library)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the inertia of X in the selected columns, each scaled to a range of 1.

        The range is a little wider than the training rows', so that it discloses no row's value.
        A missing value adds nothing. A category adds the probability that a row of the cluster has
        another level, which is 1 for a level that `fit` never saw. The score favors many clusters
        and few columns: choose those with `clustering.metrics.cluster_scorer`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            As for `transform`.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            What each row's part of the inertia is multiplied by.

        Returns
        -------
        float
            The score.
        """
        schema, columns = self._columns_to_read(X, "inertia")
        with self._reading(X, sample_weight, by_name=schema) as table:
            if not self.support_.any():
                return 0.0
            inertia = self._model.on_columns(columns).inertia
            return -table.rows.map_reduce(inertia, self._centers[:, columns])

    def predict_proba(self, X: Any) -> Any:
        """Return the posterior probability that each row belongs to each cluster.

        A row is judged on the selected columns that it has, so missing values make it less certain.
        The probabilities assume that the clusters are real: see `has_structure_`. They also assume
        that categories are independent within a cluster, and are overconfident where they are not.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            As for `predict`.

        Returns
        -------
        ndarray of shape (n_samples, n_clusters)
            Each row sums to 1, and is largest at the cluster that `predict` gives. It is a lazy
            Dask array if X is a Dask collection.
        """
        return self._for_each_row(X, "probabilities", np.float64, has_clusters=True)

    def outlier_score(self, X: Any) -> Any:
        """Return how unusual each row is for its cluster. Outliers score high.

        The score is the row's deviance as a z-score, on one scale whatever values are missing: most
        rows are under 2, and one over 4 deserves a look. Except with ``method="original"``, an
        outlying number in an unselected column counts too. So does a change in a number that was
        constant at `fit`, whose standard deviation is taken to be a tenth of its size, or 0.1 if it
        was 0. A row with nothing observed scores 0.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            As for `predict`. An unselected number that a frame lacks counts as missing.

        Returns
        -------
        ndarray of shape (n_samples,)
            The scores; a lazy Dask array if X is a Dask collection.
        """
        return self._for_each_row(X, "outlier_score", np.float64)

    def _fit(self, X: Any, weights: Any, examples: Any, params: Params, progress: Progress) -> None:
        # 1. Read the table and the examples, and check the parameters against them.
        optional = {"examples": examples, "feature_weights": self.feature_weights}
        optional["warm_start"] = params.warm_start or None
        given = [name for name, value in optional.items() if value is not None]
        if params.method == "original" and given:
            raise ValueError(f"method='original' cannot honor {given[0]}. Use method='robust'.")
        rng, previous = random_generator(self.random_state), self._previous_model()
        is_warm = previous is not None
        names = self._schema.names if self._schema and is_warm else None
        by_name = None if positions_by_name(X, names) is None else self._schema
        known_range = None if previous is None else previous.ranges(self._centers.shape[1])
        updates = {"new_levels": is_warm, "known_range": known_range}
        table = self._read(X, weights, reset=not is_warm, by_name=by_name, **updates)
        rows, schema = table.rows, table.schema
        refuse_all_set_aside(schema, table.warning)
        labeled = read_examples(aligned_with_rows(examples, X), rows.n_rows)
        labeled = labeled.renumbered(list(self._cluster_names)) if is_warm else labeled
        candidates = self._candidates(rows.n_rows, len(labeled.names), is_warm)
        settings = IHSKSettings(candidates, rng, progress, **vars(params))
        _check_limits(table, settings)
        column_weights, is_required = _read_feature_weights(self.feature_weights, schema)

        # 2. Run the method.
        if settings.method == "robust":
            steering = Steering(column_weights, is_required, *labeled.subsample(), previous)
            result = robust_ihsk(rows, schema.n_levels, steering, settings)
        else:
            result = original_ihsk(rows, settings)
        if isinstance(result, NotUpdated):
            _report_degenerate_columns(result, schema)
            self.labels_ = self.predict(X)
            return

        # 3. Warn, and set the fitted attributes.
        if table.warning:
            warn_caller(table.warning)
        _warn_of_clusters(result, settings)
        _warn_of_columns(result, table)
        _warn_of_steering(result, table, labeled, previous)
        if is_warm:  # A redundant column stays selected too.
            selected = np.flatnonzero(self.support_)
            result.support[selected] |= column_weights[selected] > 0
        if len(labeled.rows) or not is_warm:
            self._n_examples = tuple(np.bincount(labeled.labels).tolist())
        self._set_attributes(result, table, labeled.names)

    def _previous_model(self) -> MixtureModel | None:
        """Return the model to start warm from, if any."""
        model = getattr(self, "_model", None) if self.warm_start else None
        if model is not None and not isinstance(model, MixtureModel):
            raise ValueError(
                "warm_start needs a model that was fitted with method='robust', by clustering 1.1 "
                "or later. Fit once with warm_start=False."
            )
        return model

    def _reader(self) -> Reader:
        """Only a mixture takes categories and missing values. After `fit`, the schema decides."""
        return Reader(
            type(self).__name__,
            takes_mixed=self.method != "original",
            categorical_features=self.categorical_features,
            numeric_features=self.numeric_features,
        )

    def _columns_to_read(self, X: Any, method: str) -> tuple[Schema | None, Any]:
        """The schema of what a method uses of a frame, and the encoded columns that this gives.

        `method` is "transform" or one of the model's. The schema is None if X must have all
        columns, in their order, as an array must.
        """
        check_is_fitted(self)
        schema: Any = self._schema
        positions, everything = positions_by_name(X, schema.names), np.arange(schema.n_encoded)
        if positions is None:
            return None, everything
        used, optional = self._model.columns_for(method)
        needed = self.get_support(indices=True) if method == "transform" else np.concatenate(used)
        # Any column may show that a row is a summary, and without any there would be no rows.
        summaries = {"has_units_row": schema.has_units_row, "has_totals_row": schema.has_totals_row}
        if not len(needed) or (method == "inertia" and any(summaries.values())):
            optional = [everything]
        is_there = ~schema.to_encoded_columns(positions < 0)
        wanted = np.concatenate([needed, *(columns[is_there[columns]] for columns in optional)])
        part, inputs, _ = schema.subset(wanted if len(wanted) else everything)
        return replace(part, **summaries), np.union1d(inputs, wanted)

    def _for_each_row(self, X: Any, method: str, dtype: type, has_clusters: bool = False) -> Any:
        """What one of the model's methods gives for each row, or for each row and cluster."""
        schema, columns = self._columns_to_read(X, method)
        task = getattr(self._model.on_columns(columns) if schema else self._model, method)
        with self._reading(X, lazy=True, by_name=schema) as table:
            return table.rows.map_concat(task, dtype=dtype, width=has_clusters * self.n_clusters_)

    def _candidates(self, n_rows: int, n_names: int, is_warm: bool) -> Candidates:
        """The numbers of clusters that are asked for, and that have room for all names."""
        is_auto = isinstance(self.n_clusters, str)
        candidates = read_candidates(self.n_clusters, n_rows, AUTO_LIMIT)
        if is_warm:
            if is_auto or candidates.allow(n_names):
                return Candidates([n_names], n_names)
            raise ValueError(
                f"warm_start keeps the {n_names} fitted clusters, but n_clusters is "
                f"{self.n_clusters!r}. Set n_clusters={n_names}, or warm_start=False."
            )
        counts = [k for k in candidates.counts if k >= n_names]
        if not (counts or is_auto):
            raise ValueError(
                f"examples has {n_names} names, but n_clusters is {self.n_clusters!r}. Each name "
                f"needs a cluster: set n_clusters to {n_names} or more."
            )
        return Candidates(counts or [n_names], max(n_names, candidates.limit))

    def _set_attributes(self, result: FitResult, table: Table, names: list[str]) -> None:
        schema, k, search = table.schema, len(result.centers), result.search
        self._model, self._centers = result.model, result.centers
        self.labels_ = self._label(table) if result.labels is None else result.labels
        self.cluster_centers_ = schema.input_centers(result.centers).astype(table.dtype)
        self.n_clusters_, self.n_clusters_scores_ = k, search.choice.scores
        # A cluster that no example names is called by its number, unless that name is taken.
        numbers = [f"cluster {j}" if str(j) in names else str(j) for j in range(len(names), k)]
        self._cluster_names = np.array(names + numbers, object)
        self.support_ = schema.to_input_columns(result.support)
        self.feature_importances_ = schema.to_input_columns(result.importances)
        self.fitness_, self.fitness_history_ = max(search.fitness, 0.0), search.history.clip(0)
        self.has_structure_, self.n_iter_ = result.verdict is Verdict.CLUSTERS, result.n_iter
        sources = np.array([result.redundant_with.get(j, j) for j in range(schema.n_encoded)])
        missing, summary_rows = table.missing_shares(), table.summary_rows
        self.columns_ = ColumnOverview.of(schema, result.support, sources, missing, summary_rows)
        # People share models, so one keeps no text that it can do without, or may not disclose.
        self._schema = schema.redacted(result.support).pseudonymized(table.rows)

    def _get_support_mask(self) -> Bools:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.allow_nan = self.method != "original"
        return tags


# --- Examples ---

# A resource limit: a fit learns from at most this many examples of each name.
MAX_EXAMPLES = 200
# scikit-learn's mark for a row that has no label, and what an array of text makes of it or of NaN.
UNLABELED = {-1, "-1", "-1.0", "nan"}


class LabeledRows(NamedTuple):
    """The examples: their positions in the table, and for each an index into `names`."""

    rows: Ints
    labels: Ints
    names: list[str]

    def renumbered(self, cluster_names: list[str]) -> LabeledRows:
        """The same examples, for clusters that already have these names."""
        if unknown := [repr(name) for name in self.names if name not in cluster_names]:
            raise ValueError(
                f"examples has names that the fitted clusters lack: {listed(unknown)}. A warm "
                "start keeps the clusters: use their cluster_names_, or set warm_start=False."
            )
        numbers = np.array([cluster_names.index(name) for name in self.names], np.intp)
        return LabeledRows(self.rows, numbers[self.labels], cluster_names)

    def subsample(self) -> tuple[Ints, Ints]:
        """The rows and labels of up to `MAX_EXAMPLES` examples of each name."""
        kept = np.empty(0, np.intp)
        for j in range(len(self.names)):
            kept = np.append(kept, systematic_sample(1.0 * (self.labels == j), MAX_EXAMPLES)[0])
        return self.rows[kept], self.labels[kept]


def read_examples(examples: Any, n_rows: int) -> LabeledRows:
    """From None, a mapping from names to positions, or a name or a missing value for each row."""
    if examples is None:
        return LabeledRows(np.empty(0, np.intp), np.empty(0, np.intp), [])
    if isinstance(examples, Mapping):
        _refuse_in_cross_validation(examples)
        rows_of = {as_level(name): _read_rows(name, at, n_rows) for name, at in examples.items()}
    else:
        rows_of = _rows_by_name(examples, n_rows)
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
    return LabeledRows(rows, labels, [str(name) for name in names])


def _refuse_in_cross_validation(examples: Mapping[Any, Any]) -> None:
    """scikit-learn cuts a column to each fold's rows, but hands every fold the same dict.

    Nothing in the arguments of `fit` shows that, so the dict is looked for among those of its
    callers. One that was made for the fold, by an estimator that wraps ours, is not there.
    """
    for frame, _ in traceback.walk_stack(None):
        if frame.f_globals.get("__name__", "").startswith("sklearn.model_selection"):
            arguments = [each for each in frame.f_locals.values() if isinstance(each, dict)]
            if any(value is examples for each in arguments for value in each.values()):
                raise ValueError(
                    "examples gives positions in all of X, but cross-validation fits on some of "
                    "its rows. Give an array with a name or None for each row, so it can be split."
                )


def _read_rows(name: Any, given: Any, n_rows: int) -> Ints:
    """The distinct rows of one name, from positions or from a mask."""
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


def _rows_by_name(examples: Any, n_rows: int) -> dict[Level, Ints]:
    """The rows of each name, from a column that has a name or a missing value for each row."""
    column = np.asarray(examples, dtype=object if isinstance(examples, list | tuple) else None)
    if column.ndim != 1:
        raise ValueError(
            "examples must have a name or a missing value for each row, or map names to row "
            f"positions; got an array of shape {column.shape}."
        )
    refuse_other_length(len(column), n_rows, "examples")
    factor = cells_of(column[:, None], "examples").factorize(0)
    code_of = {name: code for code, name in enumerate(factor.counts().keys() - UNLABELED)}
    cure = "Give a cluster's name to a few rows, and a missing value to the rest."
    check_limit("The number of names in examples", len(code_of), MAX_CLUSTERS, cure)
    codes = factor.mapped(lambda name: code_of.get(name, np.nan))
    return {name: np.flatnonzero(codes == code) for name, code in code_of.items()}


# --- Column weights ---

BY_COLUMN = Constraint("a dict from columns to weights", lambda x: hasattr(x, "items"), dict)


def _read_feature_weights(feature_weights: Any, schema: Schema) -> tuple[Floats, Bools]:
    """For each encoded column, its weight, and whether the caller has asked for it."""
    n = schema.n_columns
    given, names = np.full(n, np.nan), schema.names or tuple(f"x{j}" for j in range(n))
    weight_of = (NONE | BY_COLUMN).check("feature_weights", feature_weights) or {}
    for key, weight in weight_of.items():
        # Here a name comes before a position, even if it is a number.
        j = names.index(key) if key in names else column_position("feature_weights", key, None, n)
        given[j] = number_in(0, np.inf, "[)").check(f"feature_weights[{key!r}]", weight)

    is_refused = (given > 0) & ~schema.to_input_columns(schema.may_cluster)
    if is_refused.any():
        column = schema.column(int(is_refused.argmax()))
        raise ValueError(
            f"feature_weights asks for {column.name!r}, which is set aside "
            f"({column.remarks()[0]}). Leave it out; or to use it, name it in numeric_features or "
            "categorical_features."
        )
    given = schema.to_encoded_columns(given)
    weights = np.nan_to_num(given, nan=1) * schema.may_cluster
    if not weights.any():
        raise ValueError("feature_weights gives every column a weight of 0. Leave some to cluster.")
    return weights, (given > 0) & schema.may_cluster


# --- Resource limits ---

# The search sees at most 5,000 rows, so each cluster has few of them past this.
MAX_CLUSTERS = 256
# The original method solves a linear system in its selected columns for every harmony.
MAX_ORIGINAL_COLUMNS = 2_000
# A search holds a few tables of this many entries.
MAX_MEMORY_ENTRIES = 2**26
# Sums of values past this could overflow.
MAX_MAGNITUDE = 1e290


def _check_limits(table: Table, settings: IHSKSettings) -> None:
    """Refuse a fit that is past a limit."""
    k, d = settings.candidates.counts[-1], table.rows.n_columns
    is_robust = settings.method == "robust"
    cure = "Select columns with fewer clusters, and pass the result of transform to KMeans."
    check_limit("For IHSK, n_clusters", k, MAX_CLUSTERS, cure)
    if not is_robust:
        cure = "Use method='robust'."
        check_limit("For method='original', the number of columns", d, MAX_ORIGINAL_COLUMNS, cure)
    per_cluster = min(search_rows(k), table.rows.n_rows) if is_robust else settings.n_init * d
    n_entries = settings.memory_size * k * per_cluster
    cure = f"Lower {'' if is_robust else 'n_init, '}memory_size or n_clusters."
    check_limit("The number of entries in the harmony memory", n_entries, MAX_MEMORY_ENTRIES, cure)
    cure = "If it marks missing data, drop or impute those rows; otherwise rescale the column."
    check_limit("The largest absolute value in X", table.value_range.magnitude, MAX_MAGNITUDE, cure)


# --- Warnings ---

# After a warm start, a cluster is almost empty if it has under this much of its former share (a
# heuristic).
EMPTIED_SHARE = 0.1

NO_STRUCTURE = {
    Verdict.INDEPENDENT: (
        "X shows no more structure than independent columns would, so these clusters may be due "
        "to chance. Try other columns, or more rows if there are few."
    ),
    Verdict.GAUSSIAN_COPULA: (
        "X shows no more structure than one unimodal group with correlated columns would, so these "
        "clusters are slices of a continuum. Check metrics.stability before using them as segments."
    ),
}


class NoStructureWarning(UserWarning):
    """`IHSK`'s test for cluster structure found none, so its clusters may not be natural groups."""


def _warn_of_clusters(result: FitResult, settings: IHSKSettings) -> None:
    """Warn of too few clusters, of no structure or of a k at its limit; and of no convergence."""
    found, (wanted, _, is_at_limit) = len(result.centers), result.search.choice
    if found >= wanted > 1 and result.verdict is not Verdict.CLUSTERS:
        warn_caller(NO_STRUCTURE[result.verdict], NoStructureWarning)
    else:
        warn_of_count(found, wanted, is_at_limit)
    warn_unless_converged(result.converged, settings.max_iter)


def _warn_of_columns(result: FitResult, table: Table) -> None:
    """Name the ambiguous columns, whose modes may or may not be clusters."""
    for is_used, action in (True, "follow"), (False, "ignore"):
        columns = [j for j in result.ambiguous if result.support[j] == is_used]
        if titles := [column_title(table.names, j) for j in columns]:
            warn_caller(
                "The values have several modes that are unrelated to the other columns, in "
                f"{listed(titles)}. The clusters {action} those modes. In feature_weights, give 1 "
                "to a column that should form clusters, and 0 to a code or a date that should not."
            )


def _report_degenerate_columns(result: NotUpdated, schema: Schema) -> None:
    """Warn that a warm start keeps its model; or refuse, if that would ignore what was asked."""
    titles = [repr(schema.column(j).name) for j in result.columns]
    cause = f"X is constant or almost all missing in {listed(titles)}"
    cure = "Check the source of the data. To stop using a column, give it 0 in feature_weights."
    if result.has_new_steering:
        raise ValueError(f"{cause}, so a warm start cannot apply examples or new weights. {cure}")
    warn_caller(f"{cause}, so the model was not updated. {cure}")


def _warn_of_steering(
    result: FitResult, table: Table, labeled: LabeledRows, previous: MixtureModel | None
) -> None:
    """Warn of examples that end up in another cluster, and of clusters that a refit has emptied."""
    if len(labeled.rows):
        predicted = result.model.label(DenseRows(table.rows.take(labeled.rows)))
        if n_wrong := np.count_nonzero(predicted != labeled.labels):
            warn_caller(
                f"The model disagrees with {n_wrong} of {len(predicted)} examples: they are more "
                "like another cluster, and have its label. Check their names, or add examples."
            )
    if previous is not None and result.shares is not None:
        before, after = previous.mixture.mixing_weights, result.shares
        emptied = [
            f"{labeled.names[j]!r} ({before[j]:.1%} of the rows before, and {after[j]:.1%} now)"
            for j in np.flatnonzero(after < EMPTIED_SHARE * before)
        ]
        if emptied:
            warn_caller(
                f"A cluster has all but emptied: {listed(emptied)}. It keeps its number. To search "
                "for new clusters, fit with warm_start=False."
            )
