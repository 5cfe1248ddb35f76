"""Choosing the number of clusters: one fit for each number, and the figures to judge it by.

1. Fit a copy of the model for each k, on all rows.
2. Measure its clusters' stability on small resamples, and the fidelity of its rules.
3. Cross-tabulate its labels with those of the k before. These *flows* say whether the clusterings
   nest, and `plot.comparison` draws them as a clustering tree (Zappia and Oshlack, 2018).
4. For IHSK, add the information criteria of `_ihsk.model_selection`.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from clustering._base import Clusterer, ParameterError, explicit_counts, read_candidates
from clustering._core.model import Record
from clustering._core.summaries import in_units
from clustering._core.threads import thread_pool
from clustering._core.types import Floats, Ints
from clustering._explain.data import SAMPLE_SEED, PublicResult, select_fitted_columns
from clustering._explain.labels import (
    apply_steps,
    contingency_table,
    pipeline_steps,
    refuse_model_as_table,
)
from clustering._explain.rules import rules
from clustering._explain.stability import (
    Resampler,
    Stability,
    fit_and_label,
    seeded_clone,
    with_progress,
)
from clustering._formatting import Printout, format_percent, warn_caller
from clustering._ihsk.estimator import IHSK
from clustering._ihsk.model_selection import information_criteria
from clustering._tables.frames import count_rows

# Limits on time. The stability of each k comes from refits on at most this many rows. There are
# this many, or twice as many if the whole table has no more rows than that.
MAX_REFIT_ROWS, N_REFITS = 1_000, 4
# A cluster is a part of an earlier one if it has this share of its rows from there. A heuristic.
NESTED_SHARE = 0.8


def compare(
    model: Any, X: Any, n_clusters: Iterable[int] = range(2, 9), *, sample_weight: Any = None
) -> Comparison:
    """Fit a model for several numbers of clusters, and compare the results in one table.

    Look for a number at which even the least stable cluster has a stability of 0.75 or more, and
    the smallest cluster is large enough to use. Several numbers may qualify. A progress bar appears
    after a second, or at once if the model is `verbose`.

    Parameters
    ----------
    model : clusterer or pipeline
        Any model with an `n_clusters` parameter, fitted or not, or a fitted ``GridSearchCV`` of
        one. It is cloned, and not modified. If its `random_state` is None, the clones get a fixed
        seed, so the same call gives the same result.
    X : table of shape (n_samples, n_features)
        Any input that the model accepts. If the model is fitted, only the columns that it saw are
        used.
    n_clusters : sequence of int, default=range(2, 9)
        The numbers of clusters to try. Each costs a fit and a few small refits. ``(4, 8)`` means
        only those two numbers, and ``range(4, 9)`` means 4 to 8.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each row in every figure, and in the fits if the clusterer accepts weights.

    Returns
    -------
    Comparison
        The fitted models, and a table of them. `plot.comparison` draws it.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from clustering import KMeans, compare
    >>> X, _ = make_blobs([150, 100, 50], centers=[[0, 0], [30, 0], [30, 9]], random_state=0)
    >>> found = compare(KMeans(), X, [2, 3])
    >>> found.to_frame()["min_stability"].to_dict()
    {2: 1.0, 3: 1.0}
    >>> found.models[3].n_clusters_
    3
    """
    refuse_model_as_table(X, "compare")
    model = getattr(model, "best_estimator_", model)
    clusterer = pipeline_steps(model)[-1]
    if not hasattr(clusterer, "n_clusters"):
        raise ParameterError(f"{type(clusterer).__name__} has no n_clusters. Use IHSK or KMeans.")
    counts = explicit_counts(n_clusters, 1, "a sequence of integers >= 1, such as range(2, 9)")
    X = select_fitted_columns(model, X)
    read_candidates(counts[-1], count_rows(X))  # This raises if there are too few rows.
    if getattr(clusterer, "_n_examples", ()):
        warn_caller(
            "compare refits without the model's examples, so it may find other clusters. To keep "
            "them, fit each number of clusters yourself, with examples."
        )
    models = {k: _copy_for(model, k) for k in counts}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        solutions = tuple(_solve_each(models, X, sample_weight))
    # The fits share their warnings about the table, and each is worth saying once.
    for message, category in {str(each.message): each.category for each in caught}.items():
        warn_caller(message, category)
    criteria = _criteria(list(models.values()), X, sample_weight)
    choice = _own_choice(model, X, sample_weight, counts)
    return Comparison(models=models, _solutions=solutions, _criteria=criteria, _choice=choice)


class Solution(Record, tag="comparison.solution"):
    """What is known of the clusters for one k. A share is of the weight."""

    stability: Stability
    # NaN where there can be no rules, as for text.
    fidelity: float
    # The share in each cluster of the k before, by row, and of this k, by column. Before the first
    # k, the whole table is one cluster.
    flows: Floats
    # The smaller k whose clusters these only subdivide, and the change from the k before in words.
    nests_in: tuple[int, ...]
    change: str


def _solve_each(models: dict[int, Any], X: Any, sample_weight: Any) -> Iterator[Solution]:
    """Fit each of the models, which are by their numbers of clusters, and yield its solution."""
    earlier_labels: dict[int, Ints] = {}
    for k in with_progress(models, len(models), "compare", "model", models[min(models)]):
        n_rows = len(fit_and_label(models[k], X, sample_weight))
        n_refits = N_REFITS if n_rows > MAX_REFIT_ROWS else 2 * N_REFITS
        found = Resampler(models[k], X, sample_weight, np.random.default_rng(SAMPLE_SEED))
        stability, fidelity = found.assess(n_refits, max_rows=MAX_REFIT_ROWS), np.nan
        with suppress(ValueError):
            fidelity = rules(models[k], X, sample_weight=sample_weight).fidelity

        labels, weights = found.labels, found.weights
        earlier = earlier_labels or {1: np.zeros_like(labels)}
        tables = {j: contingency_table(earlier[j], labels, weights).toarray() for j in earlier}
        nests_in = tuple(j for j in tables if j > 1 and _is_nested(tables[j]))
        flows = tables[max(tables)]
        change = _describe_change(flows) if earlier_labels else ""
        yield Solution(stability, fidelity, flows / flows.sum(), nests_in, change)
        earlier_labels[k] = labels


def _is_nested(flows: Floats) -> bool:
    """Whether each later cluster is a part of one earlier cluster, and each earlier has a part."""
    are_parts = flows.max(axis=0) >= NESTED_SHARE * flows.sum(axis=0)
    return bool(are_parts.all()) and len(set(flows.argmax(axis=0))) == len(flows)


def _describe_change(flows: Floats) -> str:
    """How the earlier clusters became the later, as in "0 split into 0 and 2"."""
    if not _is_nested(flows):
        return "regrouped"
    parents = flows.argmax(axis=0)
    splits = [
        f"{parent} split into {' and '.join(map(str, np.flatnonzero(parents == parent)))}"
        for parent in np.flatnonzero(np.bincount(parents) > 1)
    ]
    return "; ".join(splits) or "the same"


def _copy_for(model: Any, n_clusters: int | list[int]) -> Any:
    """An unfitted copy of the model. All copies get the same seeds where the caller gave none."""
    copy = seeded_clone(model, np.random.default_rng(SAMPLE_SEED))
    pipeline_steps(copy)[-1].set_params(n_clusters=n_clusters)
    return copy


def _own_choice(model: Any, X: Any, sample_weight: Any, counts: list[int]) -> int | None:
    """The count that one of our estimators chooses among these. None if there is no such choice."""
    candidates = [k for k in counts if k > 1]
    if len(candidates) < 2 or not isinstance(pipeline_steps(model)[-1], Clusterer):
        return None
    copy = _copy_for(model, candidates)
    with warnings.catch_warnings(), suppress(ValueError):  # Limits on size allow no choice.
        warnings.simplefilter("ignore")
        fit_and_label(copy, X, sample_weight)
    return getattr(pipeline_steps(copy)[-1], "n_clusters_", None)


def _criteria(models: Sequence[Any], X: Any, sample_weight: Any) -> dict[str, Floats]:
    """The information criteria by name, if the models are mixtures."""
    *steps, first = pipeline_steps(models[0])
    if not isinstance(first, IHSK) or first.method != "robust":
        return {}
    table = first._reader().read(apply_steps(steps, X), sample_weight)
    rows, rng = in_units(table.rows, 1, table.weight_unit), np.random.default_rng(SAMPLE_SEED)
    mixtures = [pipeline_steps(model)[-1]._model for model in models]
    with thread_pool():
        return information_criteria(rows, table.schema.n_levels, mixtures, rng)


# --- The result ---

# How the columns of the frame print: their headings, and their numbers as text.
PRINTED: dict[str, tuple[str, Callable[[Any], str]]] = {
    "smallest_share": ("smallest", format_percent),
    "min_stability": ("least stable", "{:.2f}".format),
    "mean_stability": ("mean", "{:.2f}".format),
    "fidelity": ("rules", format_percent),
    "log_likelihood": ("log L", "{:,.0f}".format),
    "bic": ("BIC", "{:,.0f}".format),
    "icl": ("ICL", "{:,.0f}".format),
    "entropy": ("entropy", lambda value: "" if np.isnan(value) else f"{value:.2f}"),
    "nests_in": ("nests in", lambda counts: ", ".join(map(str, counts))),
    "change": ("change", str),
}


class Comparison(PublicResult, repr=False):
    """One model, fitted for several numbers of clusters.

    This is the result of `compare`. It prints as a table, which `to_frame` returns as a pandas
    DataFrame, and `plot.comparison` draws it.

    Attributes
    ----------
    models : dict
        For each number of clusters, a copy of the model that is fitted on all rows.
    """

    models: dict[int, Any]
    _solutions: tuple[Solution, ...]
    _criteria: dict[str, Floats]
    _choice: int | None

    def to_frame(self) -> Any:
        """Return a pandas DataFrame with a row for each number of clusters, indexed by it.

        Returns
        -------
        pandas.DataFrame
            It has these columns:

            - `smallest_share`: the share of the rows that are in the smallest cluster.
            - `min_stability`, `mean_stability`: the lowest and the mean Jaccard stability of the
              clusters. From 0.75, a cluster counts as stable.
            - `fidelity`: the share of held-out rows that `rules` labels as the model does.
            - `log_likelihood`, `bic`, `icl`, `entropy`: only for IHSK's default method. Lower BIC
              and ICL are better. The relative entropy is 1 if every row's cluster is certain.
            - `nests_in`: the smaller numbers of clusters of which this clustering is a refinement.
            - `change`: how the clusters differ from those in the row above, in words.
            - `chosen`: whether the model itself would choose this number.
        """
        return super().to_frame().set_index("n_clusters")

    def _frame_columns(self) -> dict[str, Any]:
        return {
            "n_clusters": list(self.models),
            "smallest_share": [each.flows.sum(axis=0).min() for each in self._solutions],
            "min_stability": [np.nanmin(each.stability.jaccard) for each in self._solutions],
            "mean_stability": [np.nanmean(each.stability.jaccard) for each in self._solutions],
            "fidelity": [each.fidelity for each in self._solutions],
            **self._criteria,
            "nests_in": [each.nests_in for each in self._solutions],
            "change": [each.change for each in self._solutions],
            "chosen": [k == self._choice for k in self.models],
        }

    def _printouts(self) -> list[Printout]:
        values = self._frame_columns()
        cells = {"k": [f"* {k}" if k == self._choice else str(k) for k in self.models]}
        for name, (heading, as_text) in PRINTED.items():
            if name in values:
                cells[heading] = [as_text(value) for value in values[name]]
        notes = [
            "least stable, mean: the clusters' Jaccard stability in a few refits; 0.75+ is stable",
            "rules: share of held-out rows that simple rules label as the model does",
        ]
        if self._criteria:
            notes.append("BIC, ICL: lower is better; entropy: 1 if every row's cluster is certain")
        if self._choice:
            notes.append("*: the model's own choice")
        lines = list(zip(*cells.values(), strict=True))
        return [Printout(list(cells), lines, notes, words={"nests in", "change"})]
