"""Clusterwise Jaccard stability: which clusters come back when the model is fitted on other rows.

The method is from C. Hennig, "Cluster-wise assessment of cluster stability", Computational
Statistics & Data Analysis 52 (2007), as R's `fpc::clusterboot` implements it.

1. The model's clusters of the whole table are the reference clustering.
2. Draw a resample S of the rows, and fit a copy of the model on it.
3. Score each reference cluster C by its best match among the refit's clusters D:
   max_D J(C ∩ S, D), where J(A, B) = |A ∩ B| / |A ∪ B| is the Jaccard index.
4. Repeat steps 2 and 3. The stability of C is its mean score over the resamples that have any of
   its rows.

The resamples are subsets, and not bootstrap samples, whose repeated rows would look like modes of
the density. Rows may have weights, and |A| is then the weight of A. Noise is not a cluster.

`compare` and `Segmentation` share the functions here that refit any clusterer or pipeline.
"""

from __future__ import annotations

import math
import sys
import warnings
from collections import ChainMap, Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.random import Generator
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted, has_fit_parameter
from tqdm import tqdm

from clustering._base import is_number
from clustering._core.blocks import refuse_other_length
from clustering._core.types import Bools, Floats, Ints, T
from clustering._explain.data import PublicResult, read_table, schema_of, select_fitted_columns
from clustering._explain.labels import (
    as_labels,
    cluster_names_of,
    contingency_table,
    is_noise,
    labels_for,
    labels_or_names,
    merge_noise_labels,
    pipeline_steps,
    takes_pairwise_matrix,
    unfreeze,
    unique_labels,
)
from clustering._formatting import MAX_LISTED_CLUSTERS, Printout, format_percent, note_on_hidden
from clustering._kmeans.estimator import KMeans
from clustering._tables.checks import as_weights, summarize_weights, weight_unit
from clustering._tables.disclosure import without_quotes
from clustering._tables.frames import (
    aligned_with_rows,
    column_names,
    count_rows,
    is_lazy,
    take_rows,
)

# Derived: a resample has as many rows as a bootstrap sample has distinct ones, about 63%.
RESAMPLED_SHARE = 1 - 1 / math.e
# The least mean Jaccard index that earns each verdict, after the manual of `fpc::clusterboot`.
VERDICTS = {0.85: "highly stable", 0.75: "stable", 0.6: "doubtful", 0.0: "unstable"}
# At this Jaccard index or less, a cluster has dissolved (Hennig, 2007).
DISSOLVED = 0.5
# A run that ends within this many seconds shows no progress bar, which would only flicker.
PROGRESS_DELAY = 1


class Resampler:
    """A model's clusters of a table, which are the reference, and the refits to compare with them.

    If the model is not fitted, a copy of it is fitted on all of X first.

    Attributes
    ----------
    rows, labels, weights : (n,)
        The positions in X of the rows that may be drawn, their labels, and any weights of theirs.
    clusters, cluster_names, codes
        The distinct labels, with any noise; their names; and each row's position among them.
    n_examples
        The number of `examples` that an IHSK was given for each cluster.
    """

    def __init__(self, model: Any, X: Any, sample_weight: Any, rng: Generator):
        self.model, self.X, self.rng = clone(unfreeze(model)), select_fitted_columns(model, X), rng
        _check_unit_of_size_limits(pipeline_steps(model)[-1], is_weighted=sample_weight is not None)
        try:
            check_is_fitted(pipeline_steps(model)[-1])
        except NotFittedError:
            model = seeded_clone(model, rng)
            labels = fit_and_label(model, self.X, sample_weight)
        else:
            labels = merge_noise_labels(as_labels(labels_for(self.X, model)))
        is_counted, weights = counted_rows(model, self.X, sample_weight)
        refuse_other_length(len(labels), len(is_counted), "labels_")

        self.rows = np.flatnonzero(is_counted)
        self.labels, self.weights = weighted_subset(labels, weights, self.rows)
        self.clusters, self.codes = np.unique(self.labels, return_inverse=True)
        self.cluster_names = np.array(cluster_names_of(self.clusters, model), object)
        self.n_examples = getattr(pipeline_steps(model)[-1], "_n_examples", ())

    def assess(self, n_resamples: int, n_jobs: int | None = None, max_rows: int = 0) -> Stability:
        """Refit the model on resamples, and match each of its clusters in each refit.

        `max_rows` limits the resamples, for a quick estimate that shows no progress bar.
        """
        sizes, is_real = np.bincount(self.codes), ~is_noise(self.clusters)
        if not is_real.any():
            raise ValueError("The model labels every row noise. Tune it until it finds a cluster.")
        size = min(math.ceil(RESAMPLED_SHARE * len(self.rows)), max_rows or len(self.rows))
        seeds = self.rng.integers(2**63, size=n_resamples)
        # On Dask each fit is parallel already, and other processes could not reach its workers.
        parallel = Parallel(n_jobs=1 if is_lazy(self.X) else n_jobs, return_as="generator")
        with warnings.catch_warnings():  # Refits in threads restore the filters out of order.
            refits = parallel(delayed(self._refit)(size, seed) for seed in seeds)
            if not max_rows:
                refits = with_progress(refits, n_resamples, "stability", "refit", self.model)
            jaccards, messages = zip(*refits, strict=True)

        by_resample, examples = np.array(jaccards)[:, is_real], ChainMap(*messages)
        counts = Counter(category for by_category in messages for category in by_category)
        return Stability(
            clusters=self.clusters[is_real],
            cluster_names=self.cluster_names[is_real].tolist(),
            sizes=sizes[is_real],
            jaccard=_nanmean(by_resample),
            by_resample=by_resample,
            n_noise=int(sizes[~is_real].sum()),
            warnings={f"{category}: {examples[category]}": n for category, n in counts.items()},
        )

    def _refit(self, size: int, seed: int) -> tuple[Floats, dict[str, str]]:
        """Fit a copy of the model on `size` random rows, and match the clusters on those rows.

        Returns each reference cluster's Jaccard index, and the first warning of each category.
        """
        rng, n_rows = np.random.default_rng(seed), len(self.rows)
        drawn = np.sort(rng.choice(n_rows, size, replace=False))
        resample, weights, share = take_rows(self.X, self.rows[drawn]), None, size / n_rows
        if takes_pairwise_matrix(pipeline_steps(self.model)[0]):  # Its columns are rows too.
            resample = take_rows(resample.T, self.rows[drawn]).T
        if self.weights is not None:
            weights, share = self.weights[drawn], self.weights[drawn].sum() / self.weights.sum()

        copy = seeded_clone(self.model, rng)
        adapt_to_resample(copy, share)
        examples = draw_examples(self.labels[drawn], self.n_examples, rng)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                labels = fit_and_label(copy, resample, weights, examples)
            except ValueError as error:
                message = f"The refit on {size:,} of the {n_rows:,} rows failed: {error}"
                raise ValueError(message) from error
        names = column_names(self.X) or ()
        texts = {w.category.__name__: without_quotes(str(w.message), names) for w in caught[::-1]}
        return best_jaccard(self.codes[drawn], labels, len(self.clusters), weights), texts


def _check_unit_of_size_limits(clusterer: Any, is_weighted: bool) -> None:
    """Refuse to apply limits on the number of rows to weights, or limits on weights to rows."""
    fitted_rows = clusterer._constrained_rows if isinstance(clusterer, KMeans) else None
    if fitted_rows is not None and fitted_rows.is_weighted != is_weighted:
        given, cure = ("without", "Pass no") if is_weighted else ("with", "Pass the same")
        raise ValueError(
            f"The model was fitted {given} sample_weight, which decides whether size_min and "
            f"size_max count rows or weight. {cure} sample_weight to stability."
        )


def with_progress(items: Iterable[T], total: int, title: str, unit: str, model: Any) -> Iterable[T]:
    """The items, behind a bar that appears after a while, or at once if the model is verbose."""
    delay = 0 if getattr(pipeline_steps(model)[-1], "verbose", False) else PROGRESS_DELAY
    # A program with no console has no stderr to draw on.
    return tqdm(items, title, total, leave=False, disable=not sys.stderr, unit=unit, delay=delay)


def best_jaccard(codes: Ints, labels: Any, k: int, weights: Floats | None = None) -> Floats:
    """Maximum Jaccard index: for each cluster C of `codes`, max_D |C ∩ D| / |C ∪ D|.

    D runs over the clusters of `labels`, without noise. `codes`, `labels` and `weights` are (n,),
    and the result is (k,). Rows count by weight. A cluster with no row among `codes` gets NaN.
    """
    table = contingency_table(codes, labels, weights).tocoo()
    union = table.sum(axis=1)[table.row] + table.sum(axis=0)[table.col] - table.data
    may_match = ~is_noise(unique_labels(labels))[table.col]
    best = np.full(k, np.nan)
    np.fmax.at(best, np.unique(codes)[table.row], np.where(may_match, table.data / union, 0))
    return best


# --- Refitting any clusterer or pipeline ---


def counted_rows(model: Any, X: Any, sample_weight: Any) -> tuple[Bools, Floats | None]:
    """Which rows a refit may learn from, and the weights of all rows, checked and in memory.

    Those are the rows that have weight, and are not of units or totals.
    """
    is_counted, schema = np.ones(count_rows(X), bool), schema_of(model)
    weights = as_weights(aligned_with_rows(sample_weight, X), len(is_counted))
    if weights is not None:
        weight_unit([summarize_weights(weights)])  # This raises if any weight is invalid.
        is_counted &= weights > 0
    if schema is not None and (schema.has_units_row or schema.has_totals_row):
        is_counted[list(read_table(X, schema, type(model).__name__).summary_rows)] = False
    return is_counted, weights


def weighted_subset(X: Any, weights: Floats | None, rows: Ints) -> tuple[Any, Floats | None]:
    """These rows of a table or of its labels, and their weights."""
    return take_rows(X, rows), None if weights is None else weights[rows]


def seeded_clone(model: Any, rng: Generator) -> Any:
    """An unfitted copy of the model, with a seed wherever the caller gave none."""
    copy = clone(unfreeze(model))
    for path, value in copy.get_params().items():
        if path.split("__")[-1] == "random_state" and value is None:
            copy.set_params(**{path: int(rng.integers(2**32))})
    return copy


def adapt_to_resample(model: Any, share: float) -> None:
    """Silence the model, and scale its limits on cluster sizes to this share of the table.

    The limits are rounded outward, so that they stay feasible. A limit of at most 1 is left alone,
    as a fraction needs no scaling. A `Segmentation` is told to do this for each of its models, as
    only its fit can tell what share of their rows reaches them.
    """
    round_outward = {"size_min": math.floor, "size_max": math.ceil}
    for path, value in {"": model, **model.get_params()}.items():
        name = path.split("__")[-1]  # That of a step's parameter is `step__name`.
        if name == "verbose" and value:
            model.set_params(**{path: False})
        elif name in round_outward and is_number(value) and 1 < value < math.inf:
            model.set_params(**{path: round_outward[name](value * share)})
        elif hasattr(value, "_fits_resample"):
            value._fits_resample = True


def draw_examples(labels: Ints, counts: Sequence[int], rng: Generator) -> dict[int, Ints]:
    """For each cluster, as many random rows of it as it was given examples, or all that it has."""
    drawn = (rng.permutation(np.flatnonzero(labels == j))[:n] for j, n in enumerate(counts))
    return {j: rows for j, rows in enumerate(drawn) if len(rows)}


def fit_and_label(model: Any, X: Any, weights: Any, examples: Any = None) -> Any:
    """Fit the model, with the weights if its clusterer takes any, and return the rows' labels."""
    path, clusterer = "", model
    while isinstance(clusterer, Pipeline):
        name, clusterer = clusterer.steps[-1]
        path += f"{name}__"
    arguments = {f"{path}examples": examples} if examples else {}
    if weights is not None and has_fit_parameter(clusterer, "sample_weight"):
        arguments[f"{path}sample_weight"] = weights
    # Without metadata routing, an argument goes by its path, and the clusterer need not request it.
    with config_context(enable_metadata_routing=False):
        if hasattr(model, "fit_predict"):
            labels = model.fit_predict(X, **arguments)
        else:
            labels = labels_for(X, model.fit(X, **arguments))
    return merge_noise_labels(as_labels(labels))


# --- The result ---


class Stability(PublicResult, repr=False):
    """How well each cluster came back when the model was fitted again on other rows.

    This is the result of `metrics.stability`. It prints as a table, which `to_frame` returns for
    pandas, and `plot.stability` draws it. The column `verdict` rates each mean Jaccard index:
    "highly stable" from 0.85, "stable" from 0.75, "doubtful" from 0.6, and "unstable" below.

    Attributes
    ----------
    clusters : ndarray of shape (n_clusters,)
        The labels, in ascending order. Noise is not among them.
    cluster_names : list of str
        The model's names for them, or else the labels as text.
    sizes : ndarray of shape (n_clusters,)
        The number of rows in each cluster.
    jaccard : ndarray of shape (n_clusters,)
        Each cluster's mean Jaccard index with its best match in a refit.
    by_resample : ndarray of shape (n_resamples, n_clusters)
        The Jaccard indices in each refit; NaN where a cluster had no row in the resample.
    n_noise : int
        The number of rows in no cluster.
    warnings : dict
        For each category of warning that the refits raised, one message and the number of refits
        that raised that category. Any values of X that the message quoted are removed.
    """

    clusters: Any
    cluster_names: list[str]
    sizes: Ints
    jaccard: Floats
    by_resample: Floats
    n_noise: int
    warnings: dict[str, int]

    def _frame_columns(self) -> dict[str, Any]:
        was_drawn = ~np.isnan(self.by_resample)
        dissolved = np.where(was_drawn, self.by_resample <= DISSOLVED, np.nan)
        return {
            "cluster": labels_or_names(self.clusters, self.cluster_names),
            "size": self.sizes,
            "jaccard": self.jaccard,
            "dissolved": _nanmean(dissolved),
            "verdict": [verdict(jaccard) for jaccard in self.jaccard],
        }

    def _printouts(self) -> list[Printout]:
        columns = self._frame_columns() | {"cluster": self.cluster_names}
        lines = [
            (name, f"{size:,}", f"{jaccard:.2f}", format_percent(dissolved), word)
            for name, size, jaccard, dissolved, word in zip(*columns.values(), strict=True)
        ]
        n_resamples = len(self.by_resample)
        notes = [
            f"jaccard: mean Jaccard index with the most similar cluster in {n_resamples} refits",
            f"dissolved: the share of refits in which that index was {DISSOLVED} or less",
        ]
        if self.n_noise:
            notes.append(f"rows that are noise, in no cluster: {self.n_noise:,}")
        for message, count in self.warnings.items():
            notes.append(f"{count} of {n_resamples} refits gave {message}")
        notes += note_on_hidden(len(lines), MAX_LISTED_CLUSTERS, "cluster")
        return [Printout(list(columns), lines[:MAX_LISTED_CLUSTERS], notes, words={"verdict"})]


def verdict(jaccard: float) -> str:
    """A mean Jaccard index in words. It is rounded first, to agree with the printed number."""
    earned = (word for least, word in VERDICTS.items() if round(jaccard, 2) >= least)
    return next(earned, "never drawn")


def _nanmean(values: Floats) -> Floats:
    """The mean of each column without its NaN. A column of only NaN gets NaN, and no warning."""
    return np.ma.masked_invalid(values).mean(axis=0).filled(np.nan)
