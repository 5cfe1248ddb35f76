"""Copies of any clusterer or pipeline, made ready for a resample, and fitted on it."""

import math
from typing import Any

import numpy as np
from numpy.random import Generator
from sklearn import config_context
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from clustering._core.types import Floats, Ints
from clustering._estimators.parameters import is_number
from clustering._explain.labels import as_labels, labels_for, with_one_noise_label
from clustering._explain.pipelines import steps_of, thawed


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
