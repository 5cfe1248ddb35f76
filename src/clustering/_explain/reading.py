"""From a model and the caller's X to the groups that explain its clusters."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from clustering._estimators.base import Clusterer
from clustering._explain.groups import Groups
from clustering._explain.labels import labels_for, refuse_model_as_table
from clustering._explain.pipelines import (
    VECTORIZERS,
    names_after,
    reads_text,
    steps_of,
    transformed,
    words_of,
)
from clustering._tables.frames import as_sparse, column_names, take_columns
from clustering._tables.read import Reader, Table
from clustering._tables.schema import Kind, Schema


def groups_to_describe(model: Any, X: Any, user: str) -> list[Groups]:
    """The caller's own columns, and then the words of any text that a pipeline reads."""
    refuse_model_as_table(X, user)
    steps = steps_of(model)
    labels = labels_for(X, model)
    parts = []
    if _is_table(X, steps):
        parts.append(Groups.of(read_raw(X, schema_of(model), user), labels))
    for words, names in words_of(steps[:-1], X):
        groups = Groups.of(read_raw(words, None, user), labels, names)
        parts.append(replace(groups, is_words=True))
    return parts or [_as_clustered(steps, X, labels, user)]


def groups_to_draw(model: Any, X: Any, user: str) -> Groups:
    """The caller's own columns; or where they are text, what a pipeline makes of them."""
    refuse_model_as_table(X, user)
    steps = steps_of(model)
    labels = labels_for(X, model)
    if not _is_table(X, steps) or any(map(reads_text, steps)):
        return _as_clustered(steps, X, labels, user)
    return Groups.of(read_raw(X, schema_of(model), user), labels)


def groups_in_columns(model: Any, X: Any, columns: Sequence[Any], user: str) -> Groups:
    """Groups that have these columns. Where they have names, no other column is read."""
    names = column_names(X) or []
    if schema_of(model) is None and len(columns) and set(columns) < set(names):
        positions = np.unique([names.index(column) for column in columns])
        model, X = labels_for(X, model), take_columns(X, positions)
    return groups_to_describe(model, X, user)[0]


def groups_of_numbers(X: Any, labels: Any, user: str) -> Groups:
    """For the measures that are defined only on numbers without gaps."""
    refuse_model_as_table(X, user)
    table = Reader(user, takes_sparse=True).read(X)
    return Groups.of(table, labels_for(X, labels))


def schema_of(model: Any) -> Schema | None:
    """The schema through which one of our estimators reads X; None if other steps come first."""
    first, *later = steps_of(model)
    return first._schema if isinstance(first, Clusterer) and not later else None


def read_raw(X: Any, schema: Schema | None, user: str) -> Table:
    """Read any table, through a fitted model's schema if there is one."""
    numbers = Reader(user, takes_sparse=True)
    if schema is not None or as_sparse(X, True) is not None:
        return numbers.read(X, schema=schema)
    mixed = Reader(user, takes_mixed=True)
    if isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "iuf":
        return mixed.read(X, schema=Schema(X.shape[1], is_mixed=True))
    table = mixed.read(X)
    if len(table.schema.positions(Kind.SET_ASIDE)):
        # Any clusterer takes a table of nothing but numbers whole, even what looks like a counter.
        with suppress(ValueError):
            return numbers.read(X)
    return table


def _is_table(X: Any, steps: list[Any]) -> bool:
    """Whether X has rows and columns, and is not text or other objects for a pipeline to read."""
    if isinstance(steps[0], VECTORIZERS):
        return False
    if column_names(X) is not None:
        return True
    if isinstance(X, list | tuple) and len(X):
        return np.ndim(X[0]) == 1
    # Not by `shape`, in which a polars Series of arrays hides its second dimension.
    return bool((X.ndim if hasattr(X, "ndim") else np.ndim(X)) == 2)


def _as_clustered(steps: list[Any], X: Any, labels: Any, user: str) -> Groups:
    """The columns that reach the clusterer."""
    *before, clusterer = steps
    if not before:
        raise ValueError(
            f"{user} needs X to be a table with 2 dimensions. Reshape one column with "
            "X.reshape(-1, 1) or X.to_frame(). For text, pass the pipeline that vectorizes it."
        )
    table = read_raw(transformed(before, X), schema_of(clusterer), user)
    return Groups.of(table, labels, table.names or names_after(before))
