"""Which clusters come back when the model is fitted again on other rows.

The method is that of C. Hennig, "Cluster-wise assessment of cluster stability" (2007).
"""

from __future__ import annotations

import math
import sys
import warnings
from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted, has_fit_parameter
from tqdm import tqdm

from clustering._base import is_number
from clustering._core.blocks import refuse_other_length
from clustering._core.types import Floats, Ints
from clustering._explain.data import Result, read_raw, schema_of, seen_columns
from clustering._explain.labels import (
    as_labels,
    distinct,
    is_noise,
    labels_for,
    labels_or_names,
    names_of,
    overlaps,
    steps_of,
    thawed,
    with_one_noise_label,
)
from clustering._formatting import (
    MAX_LISTED_CLUSTERS,
    Printout,
    format_percent,
    note_on_hidden_clusters,
)
from clustering._kmeans.estimator import KMeans
from clustering._tables.checks import survey_weights, weight_unit, weights_for
from clustering._tables.frames import beside_rows, is_lazy, take_rows

# A resample has as many rows as a bootstrap sample has distinct ones. It repeats none, since
# repeated rows would look like peaks.
RESAMPLED_SHARE = 1 - 1 / math.e
# A run that ends within this many seconds shows no progress bar.
QUIET_SECONDS = 1


class Refit(NamedTuple):
    """Each cluster's Jaccard index in one refit, and its first warning of each category."""

    jaccard: Floats
    warnings: dict[str, str]


class Baseline(NamedTuple):
    """What the refits are compared with: the rows that count, and their codes and weights."""

    positions: Ints
    codes: Ints
    # None if the caller gave none.
    weights: Floats | None
    # How many examples steered each cluster.
    n_examples: list[int]


def assess(
    model: Any, X: Any, sample_weight: Any, n_resamples: int, rng: Generator, n_jobs: int | None
) -> Stability:
    """Refit the model on resamples of X, and match each of its clusters in each refit."""
    X = seen_columns(model, X)
    n_rows = X.shape[0] if sparse.issparse(X) else len(X)
    weights = _checked(beside_rows(sample_weight, X), n_rows)
    _refuse_limits_in_other_units(steps_of(model)[-1], is_weighted=weights is not None)
    given = sample_weight if is_lazy(sample_weight) else weights  # They follow X through a shuffle.
    fitted, labels = _fitted_and_labels(model, X, given, rng)
    refuse_other_length(len(labels), n_rows, "labels_")

    is_counted = np.ones(n_rows, bool) if weights is None else weights > 0
    is_counted[_rows_left_out(fitted, X)] = False
    clusters = distinct(labels[is_counted])
    codes = clusters.searchsorted(labels[is_counted])
    is_real = ~is_noise(clusters)
    if not is_real.any():
        raise ValueError("The model calls every row noise, so it has no cluster to assess.")

    n_examples = dict(enumerate(getattr(steps_of(fitted)[-1], "_n_examples", ())))
    baseline = Baseline(
        positions=np.flatnonzero(is_counted),
        codes=codes,
        weights=None if weights is None else weights[is_counted],
        n_examples=[n_examples.get(label, 0) for label in clusters.tolist()] if n_examples else [],
    )
    refits = _refits(model, X, baseline, rng.integers(2**63, size=n_resamples), n_jobs)

    by_resample = np.array([refit.jaccard[is_real] for refit in refits])
    sizes = np.bincount(codes)
    return Stability(
        clusters=clusters[is_real],
        cluster_names=names_of(clusters[is_real], fitted),
        sizes=sizes[is_real],
        jaccard=mean_of_known(by_resample),
        by_resample=by_resample,
        n_noise=int(sizes[~is_real].sum()),
        warnings=_count_warnings(refits),
    )


def best_jaccard(codes: Ints, labels: Any, k: int, weights: Floats | None = None) -> Floats:
    """For each of k clusters, the highest |A ∩ B| / |A ∪ B| with a cluster of `labels`.

    Rows count by weight, and noise matches nothing. A cluster with no row among `codes` gets NaN.
    """
    table = overlaps(codes, labels, weights).tocoo()
    own_sizes = table.sum(axis=1)
    other_sizes = table.sum(axis=0)
    shared = table.data
    union = own_sizes[table.row] + other_sizes[table.col] - shared
    is_match = ~is_noise(distinct(labels))[table.col]

    best = np.zeros(len(own_sizes))
    np.maximum.at(best, table.row[is_match], (shared / union)[is_match])
    jaccard = np.full(k, np.nan)
    jaccard[distinct(codes)] = best
    return jaccard


def _checked(sample_weight: Any, n_rows: int) -> Floats | None:
    weights = weights_for(sample_weight, n_rows)
    if weights is not None:
        weight_unit([survey_weights(weights)])  # It refuses bad ones.
    return weights


def _refuse_limits_in_other_units(clusterer: Any, is_weighted: bool) -> None:
    limited_rows = clusterer._limited_rows if isinstance(clusterer, KMeans) else None
    if limited_rows is not None and limited_rows.is_weighted != is_weighted:
        unit, cure = ("rows", "Pass no") if is_weighted else ("weight", "Pass the same")
        raise ValueError(
            f"The model was fitted with size_min or size_max on {unit}, and its refits must be "
            f"too. {cure} sample_weight to stability."
        )


def _fitted_and_labels(
    model: Any, X: Any, weights: Floats | None, rng: Generator
) -> tuple[Any, Any]:
    """The model if it is fitted, or else a copy that is fitted on all of X; and its labels."""
    try:
        check_is_fitted(steps_of(model)[-1])
    except NotFittedError:
        copy = seeded_copy(model, rng)
        return copy, fit_labels(copy, X, weights)
    return model, with_one_noise_label(as_labels(labels_for(X, model)))


def _rows_left_out(model: Any, X: Any) -> list[int]:
    """The rows of units and of totals, which are no part of any resample."""
    schema = schema_of(model)
    if schema is None or not (schema.has_units_row or schema.has_totals_row):
        return []
    return list(read_raw(X, schema, "stability").left_out)


def _refits(model: Any, X: Any, baseline: Baseline, seeds: Ints, n_jobs: int | None) -> list[Refit]:
    """One refit for each seed, behind a progress bar."""
    # On Dask each fit is parallel already, and other processes could not reach its workers.
    parallel = Parallel(n_jobs=1 if is_lazy(X) else n_jobs, return_as="generator")
    unfitted = clone(thawed(model))
    is_verbose = getattr(steps_of(model)[-1], "verbose", False)
    # Refits that run in threads restore the warning filters out of order.
    with warnings.catch_warnings():
        refits = parallel(delayed(_refit)(unfitted, X, baseline, seed) for seed in seeds)
        if sys.stderr is not None:
            delay = 0 if is_verbose else QUIET_SECONDS
            refits = tqdm(refits, "stability", len(seeds), leave=False, unit="refit", delay=delay)
        return list(refits)


def _refit(model: Any, X: Any, baseline: Baseline, seed: int) -> Refit:
    """Fit a copy of the model on one resample, and compare the clusters on its rows."""
    positions, codes, all_weights, n_examples = baseline
    rng = np.random.default_rng(seed)
    size = math.ceil(RESAMPLED_SHARE * len(codes))
    rows = np.sort(rng.choice(len(codes), size, replace=False))
    resample = take_rows(X, positions[rows])
    if takes_pairs(model):
        resample = take_rows(resample.T, positions[rows]).T
    copy = seeded_copy(model, rng)
    weights, share = None, size / len(codes)
    if all_weights is not None:
        weights = all_weights[rows]
        share = weights.sum() / all_weights.sum()
    adapt_to_resample(copy, share)
    examples = drawn_examples(codes[rows], n_examples, rng)

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            labels = fit_labels(copy, resample, weights, examples)
        except ValueError as error:
            raise ValueError(
                f"The refit on {size:,} of the {len(codes):,} rows failed: {error}"
            ) from error
    messages = {each.category.__name__: str(each.message) for each in reversed(caught)}
    return Refit(best_jaccard(codes[rows], labels, codes.max() + 1, weights), messages)


def _count_warnings(refits: list[Refit]) -> dict[str, int]:
    """One example of each category of warning, and the number of refits that gave that category."""
    counts = Counter(category for refit in refits for category in refit.warnings)
    examples = {category: text for refit in refits for category, text in refit.warnings.items()}
    return {f"{category}: {examples[category]}": count for category, count in counts.items()}


# --- What `metrics.stability` found, and the verdict on each cluster.


# The least mean Jaccard index that earns each verdict, falling.
VERDICTS = {0.85: "highly stable", 0.75: "stable", 0.6: "doubtful", 0.0: "unstable"}
# At this Jaccard index or less, a cluster has dissolved.
DISSOLVED = 0.5

# Pickles that have no format number look for Stability under this name.
sys.modules["clustering._explain.verdicts"] = sys.modules[__name__]


@dataclass(frozen=True, eq=False, repr=False)
class Stability(Result):
    """How well each cluster came back when the model was fitted again on other rows.

    `metrics.stability` makes these. One prints as a table, which `to_frame` returns for pandas,
    and `plot.stability` draws it.

    Attributes
    ----------
    clusters : ndarray of shape (n_clusters,)
        The labels, rising. Noise is not among them.
    cluster_names : list of str
        The model's names for them, or else the labels as text.
    sizes : ndarray of shape (n_clusters,)
        The rows in each cluster.
    jaccard : ndarray of shape (n_clusters,)
        Each cluster's mean Jaccard index with its best match in a refit.
    by_resample : ndarray of shape (n_resamples, n_clusters)
        The indices of each refit; NaN where a cluster had no row in the resample.
    n_noise : int
        The rows in no cluster.
    warnings : dict
        A warning of each category that the refits gave, and how many of them did.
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
            "dissolved": mean_of_known(dissolved),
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
            f"jaccard: mean overlap with the most similar cluster in {n_resamples} refits",
            f"dissolved: refits in which that overlap was {DISSOLVED} or less",
        ]
        if self.n_noise:
            notes.append(f"rows of noise, in no cluster: {self.n_noise:,}")
        for message, count in self.warnings.items():
            notes.append(f"{count} of {n_resamples} refits gave {message}")
        notes += note_on_hidden_clusters(len(lines))
        return [Printout(list(columns), lines[:MAX_LISTED_CLUSTERS], notes, words={"verdict"})]

    @staticmethod
    def _from_unnumbered(state: dict[str, Any]) -> dict[str, Any]:
        return dict(state, cluster_names=names_of(state["clusters"]))


def verdict(jaccard: float) -> str:
    """A mean Jaccard index in words. It is judged as it prints."""
    earned = (word for least, word in VERDICTS.items() if round(jaccard, 2) >= least)
    return next(earned, "never drawn")


def mean_of_known(values: Floats) -> Floats:
    """The mean of each column's values other than NaN; NaN where it has none."""
    return np.ma.masked_invalid(values).mean(axis=0).filled(np.nan)


# --- Copies of any clusterer or pipeline, made ready for a resample, and fitted on it.


def fit_labels(model: Any, X: Any, weights: Floats | None, examples: Any = None) -> Any:
    """Fit the model, with the weights if its clusterer takes any, and return the rows' labels."""
    path, clusterer = "", model
    while isinstance(clusterer, Pipeline):
        name, clusterer = clusterer.steps[-1]
        path += f"{name}__"
    given = {}
    if weights is not None and has_fit_parameter(clusterer, "sample_weight"):
        given[f"{path}sample_weight"] = weights
    if examples:
        given[f"{path}examples"] = examples
    # Sent by its path, an argument needs no request from the clusterer.
    with config_context(enable_metadata_routing=False):
        if hasattr(model, "fit_predict"):
            labels = model.fit_predict(X, **given)
        else:
            labels = labels_for(X, model.fit(X, **given))
    return with_one_noise_label(as_labels(labels))


def drawn_examples(codes: Ints, counts: list[int], rng: Generator) -> dict[int, Ints]:
    """For each cluster, as many random rows of it as it was given examples, or all that it has."""
    drawn = {
        code: rng.permutation(np.flatnonzero(codes == code))[:count]
        for code, count in enumerate(counts)
    }
    return {code: rows for code, rows in drawn.items() if len(rows)}


def seeded_copy(model: Any, rng: Generator) -> Any:
    """An unfitted copy of the model, with a seed wherever the caller gave none."""
    copy = clone(thawed(model))
    for path, value in _parameters(copy, "random_state").items():
        if value is None:
            copy.set_params(**{path: int(rng.integers(2**32))})
    return copy


def adapt_to_resample(model: Any, share: float) -> None:
    """Silence the model's own progress, and shrink its limits on sizes as the table has shrunk."""
    for path, value in _parameters(model, "verbose").items():
        if value:
            model.set_params(**{path: False})
    for name, outward in ("size_min", math.floor), ("size_max", math.ceil):
        for path, limit in _parameters(model, name).items():
            if is_number(limit) and 1 < limit < math.inf:
                model.set_params(**{path: outward(limit * share)})


def _parameters(model: Any, name: str) -> dict[str, Any]:
    """The parameters of this name in all of the model's steps, by their paths."""
    everything = model.get_params(deep=True)
    return {path: value for path, value in everything.items() if path.split("__")[-1] == name}


def takes_pairs(model: Any) -> bool:
    """Whether X holds distances or affinities, with a column for each row."""
    first = steps_of(model)[0]
    measures = getattr(first, "metric", None), getattr(first, "affinity", None)
    return any(str(measure).startswith("precomputed") for measure in measures)
