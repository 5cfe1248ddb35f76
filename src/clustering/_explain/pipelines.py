"""The steps inside a model, which may be a pipeline, a frozen model or a search, nested at will."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline

from clustering._tables.frames import column_names, take_columns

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
