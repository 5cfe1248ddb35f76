"""Cluster labels: from a model or from the caller, checked, and compared."""

from __future__ import annotations

from collections.abc import Iterator
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils.validation import check_is_fitted

from clustering._core.types import Bools, Floats
from clustering._kmeans.estimator import KMeans
from clustering._tables.frames import column_names, is_lazy, take_columns

# By scikit-learn's convention, the label of a row that is in no cluster.
NOISE = -1
# HDBSCAN's labels for a row with an infinite value, and for one with a gap.
UNLABELED = (-2, -3)
MISSING_LABELS = "The labels have missing values or mixed types. Give each row a label."
# Pairing takes time in proportion to classes × clusters, and cannot be interrupted.
MAX_PAIRS = 10**10


def labels_for(X: Any, source: Any) -> Any:
    """The labels that a fitted clusterer gives X; or `source` itself, if it is labels."""
    *before, clusterer = steps_of(source)
    if isinstance(clusterer, KMeans) and clusterer._limited_rows is not None:
        return clusterer._labels_under_limits(transformed(before, X))
    if hasattr(source, "predict"):
        return source.predict(X)
    if hasattr(source, "fit"):
        check_is_fitted(clusterer, "labels_")
        return clusterer.labels_
    if is_lazy(source) and source.ndim == 1:
        return source
    return as_labels(source)


def refuse_model_as_table(X: Any, user: str) -> None:
    """Catch arguments in the wrong order, which would otherwise fail far from their cause."""
    if hasattr(X, "fit") and not hasattr(X, "shape"):
        raise TypeError(f"{user} got a model in place of X. Swap the arguments.")


def as_labels(values: Any) -> Any:
    """The values as a 1-D array."""
    labels = np.asarray(values)
    if labels.ndim != 1:
        raise ValueError("Expected a fitted clusterer, or one label for each row of X.")
    if np.ma.is_masked(values):
        raise ValueError(MISSING_LABELS)
    if labels.dtype.kind == "U":  # NumPy makes text of a NaN in a list of text.
        distinct(np.asarray(values, object))
    return labels


def distinct(labels: Any) -> Any:
    """The distinct labels, rising."""
    try:
        found = np.unique(labels)
        has_gaps = (found != found).any()
    except TypeError:
        raise ValueError(MISSING_LABELS) from None
    if has_gaps:
        raise ValueError(MISSING_LABELS)
    return found


def with_one_noise_label(labels: Any) -> Any:
    """The labels, with NOISE for every code that stands for no cluster."""
    if is_lazy(labels) or labels.dtype.kind not in "ifO":
        return labels
    is_unlabeled = np.isin(labels, UNLABELED)
    return np.where(is_unlabeled, NOISE, labels) if is_unlabeled.any() else labels


def is_noise(clusters: Any) -> Bools:
    """Which of these distinct labels stands for noise."""
    return np.array([name == "noise" for name in names_of(clusters)], bool)


def names_of(clusters: Any, model: Any = None) -> list[str]:
    """What to call each distinct label: the model's name for it, or else the label as text."""
    own = getattr(steps_of(model)[-1], "cluster_names_", ())
    names = {str(label): str(name) for label, name in enumerate(own)}
    names |= dict.fromkeys([str(NOISE), str(float(NOISE))], "noise")
    return [names.get(str(label), str(label)) for label in clusters]


def labels_or_names(clusters: Any, names: list[str]) -> Any:
    """A frame's `cluster` column: the labels, unless the clusters have names of their own."""
    return clusters if names == names_of(clusters) else np.array(names, object)


def overlaps(first: Any, second: Any, weights: Floats | None = None) -> Any:
    """The sparse table of how many rows, or how much weight, have each pair of distinct labels."""
    rows = distinct(first).searchsorted(first)
    columns = distinct(second).searchsorted(second)
    return sparse.csr_array((np.ones(len(rows)) if weights is None else weights, (rows, columns)))


def most_paired(overlaps: Any) -> int:
    """The most rows that agree when each label is paired with at most one of the other kind."""
    if overlaps.shape[0] > overlaps.shape[1]:
        overlaps = overlaps.T.tocsr()
    fewer, more = overlaps.shape
    if fewer * more > MAX_PAIRS:
        raise ValueError(
            f"{fewer:,} × {more:,} distinct labels are past the limit of {MAX_PAIRS:,} pairs. "
            "Compare them with sklearn.metrics.adjusted_rand_score."
        )
    # The solver minimizes, pairs every row, and takes a cost of 0 for no edge. So a pair costs a
    # fixed price less its overlap, and each row may take a partner of its own at the full price.
    price = overlaps.max() + 1
    costs = overlaps.copy()
    costs.data = price - costs.data
    unpaired = price * sparse.identity(fewer)
    costs = sparse.csr_array(sparse.hstack([costs, unpaired]))
    # Older SciPy takes only 32-bit indices here.
    costs.indices, costs.indptr = costs.indices.astype(np.int32), costs.indptr.astype(np.int32)
    rows, partners = min_weight_full_bipartite_matching(costs)
    return int(price * fewer - costs[rows, partners].sum())


# --- The steps inside a model, which may be a pipeline, a frozen model or a search, nested at will.


# The steps that make a table out of text. TfidfVectorizer is a CountVectorizer.
VECTORIZERS = (CountVectorizer, HashingVectorizer)


class Features(NamedTuple):
    """A table that some steps made, and their names for its columns, if they have any."""

    X: Any
    names: list[Any] | None


def steps_of(model: Any) -> list[Any]:
    """The estimators that a row passes through, in order. The last is the clusterer."""
    if isinstance(model, FrozenEstimator):
        return steps_of(model.estimator)
    if isinstance(model, Pipeline):
        parts = [part for _, part in model.steps if part not in (None, "passthrough")]
        return [step for part in parts for step in steps_of(part)]
    if hasattr(model, "best_estimator_"):
        return steps_of(model.best_estimator_)
    return [model]


def thawed(model: Any) -> Any:
    """The model with a clusterer that can be fitted again. Frozen steps before it stay frozen."""
    if isinstance(model, FrozenEstimator):
        return thawed(model.estimator)
    if isinstance(model, Pipeline):
        *before, (name, last) = model.steps
        return Pipeline([*before, (name, thawed(last))])
    return model


def transformed(steps: list[Any], X: Any) -> Any:
    """X after each of these steps."""
    for step in steps:
        X = step.transform(X)
    return X


def names_after(steps: list[Any]) -> list[Any] | None:
    """The names of the columns that leave these steps, or None if the steps cannot tell."""
    names = None
    for step in steps:
        incoming = None if hasattr(step, "feature_names_in_") else names
        try:
            names = list(step.get_feature_names_out(incoming))
        except AttributeError:  # The step, or one inside it, does not name its output.
            names = None
    return names


def words_of(steps: list[Any], X: Any) -> Iterator[Features]:
    """What each vectorizer among these steps makes of its text, before later steps mix it up."""
    for position, step in enumerate(steps):
        if not reads_text(step):
            continue
        incoming = transformed(steps[:position], X)
        if isinstance(step, VECTORIZERS):
            yield Features(step.transform(incoming), names_after([step]))
            continue
        for name, branch, column in _branches(step):
            text = incoming if column is None else _one_column(incoming, column)
            prefix = f"{name}__" if step.verbose_feature_names_out else ""
            for words, names in words_of(steps_of(branch), text):
                names = names or [f"x{j}" for j in range(words.shape[1])]
                yield Features(words, [prefix + word for word in names])


def reads_text(step: Any) -> bool:
    """Whether a step is a vectorizer, or has one inside it."""
    return isinstance(step, VECTORIZERS) or bool(_branches(step))


def _branches(step: Any) -> list[tuple[str, Any, Any]]:
    """The name, model and column of each branch that reads text. None stands for all of X."""
    branches = []
    if isinstance(step, ColumnTransformer):
        branches = step.transformers_
    elif isinstance(step, FeatureUnion):
        branches = [(name, branch, None) for name, branch in step.transformer_list]
    return [
        (name, branch, column)
        for name, branch, column in branches
        if isinstance(column, str | Integral | None) and any(map(reads_text, steps_of(branch)))
    ]


def _one_column(X: Any, column: str | int) -> Any:
    position = (column_names(X) or []).index(column) if isinstance(column, str) else column
    return np.asarray(take_columns(X, np.array([position]))).ravel()


unique_labels = distinct  # TEMP
merge_noise_labels = with_one_noise_label  # TEMP
cluster_names_of = names_of  # TEMP
contingency_table = overlaps  # TEMP
pipeline_steps = steps_of  # TEMP
unfreeze = thawed  # TEMP
apply_steps = transformed  # TEMP
feature_names_out = names_after  # TEMP
