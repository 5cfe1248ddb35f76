"""Which clusters come back when the model is fitted again on other rows.

The method is that of C. Hennig, "Cluster-wise assessment of cluster stability" (2007).
"""

import math
import sys
import warnings
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted
from tqdm import tqdm

from clustering._core.blocks import refuse_other_length
from clustering._core.types import Floats, Ints
from clustering._estimators.kmeans import KMeans
from clustering._estimators.parameters import is_number
from clustering._explain.labels import (
    as_labels,
    distinct,
    is_noise,
    labels_for,
    names_of,
    overlaps,
)
from clustering._explain.pipelines import steps_of, thawed
from clustering._explain.stability.result import Stability, mean_of_known
from clustering._tables.frames import is_lazy, take_rows

# A resample has as many rows as a bootstrap sample has distinct ones. It repeats none, since
# repeated rows would look like peaks.
RESAMPLED_SHARE = 1 - 1 / math.e
# A run that ends within this many seconds shows no progress bar.
QUIET_SECONDS = 1


class Refit(NamedTuple):
    """Each cluster's Jaccard index in one refit, and its first warning of each category."""

    jaccard: Floats
    warnings: dict[str, str]


def assess(model: Any, X: Any, n_resamples: int, rng: Generator, n_jobs: int | None) -> Stability:
    """Refit the model on resamples of X, and match each of its clusters in each refit."""
    _refuse_limits_on_weight(steps_of(model)[-1])
    labels = _own_labels(model, X, rng)
    clusters = distinct(labels)
    codes = clusters.searchsorted(labels)
    is_real = ~is_noise(clusters)
    if not is_real.any():
        raise ValueError("The model calls every row noise, so it has no cluster to assess.")

    refits = _refits(model, X, codes, rng.integers(2**63, size=n_resamples), n_jobs)

    by_resample = np.array([refit.jaccard[is_real] for refit in refits])
    sizes = np.bincount(codes)
    return Stability(
        clusters=clusters[is_real],
        cluster_names=names_of(clusters[is_real], model),
        sizes=sizes[is_real],
        jaccard=mean_of_known(by_resample),
        by_resample=by_resample,
        n_noise=int(sizes[~is_real].sum()),
        warnings=_count_warnings(refits),
    )


def best_jaccard(codes: Ints, labels: Any, k: int) -> Floats:
    """For each of k clusters, the highest |A ∩ B| / |A ∪ B| with a cluster of `labels`.

    Noise matches nothing. A cluster that has no row among `codes` gets NaN.
    """
    table = overlaps(codes, labels).tocoo()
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


def _refuse_limits_on_weight(clusterer: Any) -> None:
    limited_rows = clusterer._limited_rows if isinstance(clusterer, KMeans) else None
    if limited_rows is not None and limited_rows.is_weighted:
        raise ValueError(
            "stability refits without sample_weight, so it cannot keep size_min or size_max on "
            "weights. Assess a model that was fitted without the weights, or without the limits."
        )


def _own_labels(model: Any, X: Any, rng: Generator) -> Any:
    """A fitted model's labels for X, or those of a copy fitted on all of X."""
    try:
        check_is_fitted(steps_of(model)[-1])
    except NotFittedError:
        return _fit_labels(_seeded_copy(model, rng), X)
    labels = as_labels(labels_for(X, model))
    if not hasattr(model, "predict"):  # Its labels are those of the rows that it was fitted on.
        refuse_other_length(len(labels), X.shape[0] if sparse.issparse(X) else len(X), "labels_")
    return labels


def _refits(model: Any, X: Any, codes: Ints, seeds: Ints, n_jobs: int | None) -> list[Refit]:
    """One refit for each seed, behind a progress bar."""
    # On Dask each fit is parallel already, and other processes could not reach its workers.
    parallel = Parallel(n_jobs=1 if is_lazy(X) else n_jobs, return_as="generator")
    unfitted = clone(thawed(model))
    is_verbose = getattr(steps_of(model)[-1], "verbose", False)
    # Refits that run in threads restore the warning filters out of order.
    with warnings.catch_warnings():
        refits = parallel(delayed(_refit)(unfitted, X, codes, seed) for seed in seeds)
        if sys.stderr is not None:
            delay = 0 if is_verbose else QUIET_SECONDS
            refits = tqdm(refits, "stability", len(seeds), leave=False, unit="refit", delay=delay)
        return list(refits)


def _refit(model: Any, X: Any, codes: Ints, seed: int) -> Refit:
    """Fit a copy of the model on one resample, and compare the clusters on its rows."""
    rng = np.random.default_rng(seed)
    size = math.ceil(RESAMPLED_SHARE * len(codes))
    rows = np.sort(rng.choice(len(codes), size, replace=False))
    resample = take_rows(X, rows)
    if _takes_pairs(model):
        resample = take_rows(resample.T, rows).T
    copy = _seeded_copy(model, rng)
    _adapt_to_resample(copy, size / len(codes))

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            labels = _fit_labels(copy, resample)
        except ValueError as error:
            raise ValueError(
                f"The refit on {size:,} of the {len(codes):,} rows failed: {error}"
            ) from error
    messages = {each.category.__name__: str(each.message) for each in reversed(caught)}
    return Refit(best_jaccard(codes[rows], labels, codes.max() + 1), messages)


def _fit_labels(model: Any, X: Any) -> Any:
    if hasattr(model, "fit_predict"):
        return as_labels(model.fit_predict(X))
    return as_labels(labels_for(X, model.fit(X)))


def _seeded_copy(model: Any, rng: Generator) -> Any:
    """An unfitted copy of the model, with a seed wherever the caller gave none."""
    copy = clone(thawed(model))
    for path, value in _parameters(copy, "random_state").items():
        if value is None:
            copy.set_params(**{path: int(rng.integers(2**32))})
    return copy


def _adapt_to_resample(model: Any, share: float) -> None:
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


def _takes_pairs(model: Any) -> bool:
    """Whether X holds distances or affinities, with a column for each row."""
    first = steps_of(model)[0]
    measures = getattr(first, "metric", None), getattr(first, "affinity", None)
    return any(str(measure).startswith("precomputed") for measure in measures)


def _count_warnings(refits: list[Refit]) -> dict[str, int]:
    """One example of each category of warning, and the number of refits that gave that category."""
    counts = Counter(category for refit in refits for category in refit.warnings)
    examples = {category: text for refit in refits for category, text in refit.warnings.items()}
    return {f"{category}: {examples[category]}": count for category, count in counts.items()}
