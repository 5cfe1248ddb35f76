"""From a model and the caller's X to the groups that explain its clusters.

The model is any clusterer or pipeline, or the rows' labels. X may have columns that it never saw.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clustering._core.dense_rows import DenseRows
from clustering._core.rows import Rows
from clustering._core.types import Bools
from clustering._estimators.base import Clusterer
from clustering._explain.groups import Groups
from clustering._explain.labels import labels_for, refuse_model_as_table, with_one_noise_label
from clustering._explain.pipelines import VECTORIZERS, names_after, steps_of, transformed, words_of
from clustering._tables.frames import as_sparse, column_names, take_columns
from clustering._tables.read import Reader, Table
from clustering._tables.schema import Kind, Schema


@dataclass(frozen=True)
class Labeled:
    """The caller's rows with the model's label for each, and the ways to group them."""

    model: Any
    # All that the caller gave, and the part of it that the model saw.
    whole: Any
    X: Any
    labels: Any
    sample_weight: Any
    # Who is asking, for error messages.
    user: str
    # Whether a frame's IDs are set aside even where the model takes them for numbers.
    hides_ids: bool = False

    @classmethod
    def of(cls, model: Any, X: Any, user: str, sample_weight: Any = None) -> "Labeled":
        """Ask the model for the labels."""
        refuse_model_as_table(X, user)
        seen = seen_columns(model, X)
        labels = with_one_noise_label(labels_for(seen, model))
        return cls(model, X, seen, labels, sample_weight, user)

    @property
    def support(self) -> Bools | None:
        """Which of the columns that it saw the model has selected; None if it cannot tell."""
        *before, clusterer = steps_of(self.model)
        support = getattr(clusterer, "support_", None)
        if support is None or not before:
            return support
        names, reaching = column_names(self.X), names_after(before)
        keeps_columns = reaching == (names or [f"x{j}" for j in range(len(support))])
        return support if keeps_columns else None

    @property
    def is_table(self) -> bool:
        """Whether X has rows and columns, and is not text or other objects for a pipeline."""
        X = self.X
        if isinstance(steps_of(self.model)[0], VECTORIZERS):
            return False
        if column_names(X) is not None:
            return True
        if isinstance(X, list | tuple) and len(X):
            return np.ndim(X[0]) == 1
        # Not by `shape`, in which a polars Series of arrays hides its second dimension.
        return bool((X.ndim if hasattr(X, "ndim") else np.ndim(X)) == 2)

    def own_columns(self, schema: Schema | None = None) -> Groups:
        """The caller's columns that the model saw, read through this schema or the model's own."""
        if not self.is_table:
            raise ValueError(
                f"{self.user} needs X to be a table with 2 dimensions. Reshape one column with "
                "X.reshape(-1, 1) or X.to_frame(). For text, pass the pipeline that vectorizes it "
                "to profile."
            )
        schema = schema or schema_of(self.model)
        is_frame = column_names(self.X) is not None and as_sparse(self.X, True) is None
        if self.hides_ids and is_frame and not (schema and schema.is_mixed):
            table = _mixed_reader(self.user).read(self.X, self.sample_weight)
            return Groups.of(table, self.labels, self.model)
        return self.grouped(self.X, schema)

    def unseen_columns(self) -> Groups | None:
        """The caller's other columns; None if there are none."""
        if self.whole is self.X:
            return None
        # Only beside the others can a column be told for a counter, or a row for one of totals.
        table = _mixed_reader(self.user).read(self.whole, self.sample_weight)
        names, seen = table.names or [], set(column_names(self.X) or [])
        unseen = [
            position
            for position in range(table.schema.n_encoded)
            if seen.isdisjoint(names[j] for j in table.schema.sources(position))
        ]
        schema, own, _ = table.schema.narrowed(np.array(unseen))
        rows = table.rows.map(_only, unseen, width=len(unseen))
        table = replace(table, rows=rows, schema=schema, names=[names[j] for j in own])
        return Groups.of(table, self.labels, self.model)

    def words(self) -> Iterator[Groups]:
        """The words of each text that a pipeline reads."""
        for words, names in words_of(steps_of(self.model)[:-1], self.X):
            yield replace(self.grouped(words, names=names), is_words=True)

    def as_clustered(self) -> Groups:
        """The columns that reach the clusterer."""
        *before, clusterer = steps_of(self.model)
        if not before:
            return self.own_columns()
        X = transformed(before, self.X)
        return self.grouped(X, schema_of(clusterer), column_names(X) or names_after(before))

    def descriptions(self) -> list[Groups]:
        """What best describes the clusters: the caller's own columns, and then any words."""
        own = [self.own_columns()] if self.is_table else []
        return [*own, *self.words()] or [self.as_clustered()]

    def grouped(
        self, X: Any, schema: Schema | None = None, names: list[Any] | None = None
    ) -> Groups:
        """Any table of the same rows, under the same labels and weights."""
        table = read_raw(X, schema, self.user, self.sample_weight)
        return Groups.of(table, self.labels, self.model, names)


def seen_columns(model: Any, X: Any) -> Any:
    """Of a frame that has more columns, those that the model was fitted on, in that order."""
    first = steps_of(model)[0]
    own = first._schema.names if isinstance(first, Clusterer) and first._schema else None
    seen = list(getattr(first, "feature_names_in_", own or ()))
    position_of = {name: position for position, name in enumerate(column_names(X) or [])}
    if not seen or not set(seen) < position_of.keys():
        return X  # If X lacks a column, the model says so itself.
    return take_columns(X, np.array([position_of[name] for name in seen]))


def schema_of(model: Any) -> Schema | None:
    """The schema through which one of our estimators reads X; None if other steps come first."""
    first, *later = steps_of(model)
    return first._schema if isinstance(first, Clusterer) and not later else None


def read_raw(X: Any, schema: Schema | None, user: str, sample_weight: Any = None) -> Table:
    """Read any table, through a fitted model's schema if there is one."""
    numbers = Reader(user, takes_sparse=True)
    if schema is not None or as_sparse(X, True) is not None:
        return numbers.read(X, sample_weight, schema, new_levels=True)
    mixed = _mixed_reader(user)
    if isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "iuf":
        return mixed.read(X, sample_weight, Schema(X.shape[1], is_mixed=True))
    table = mixed.read(X, sample_weight)
    if len(table.schema.positions(Kind.SET_ASIDE)) and not table.left_out:
        # Any clusterer takes a table of nothing but numbers whole, even what looks like a counter.
        with suppress(ValueError):
            return numbers.read(X, sample_weight)
    return table


def _mixed_reader(user: str) -> Reader:
    """A row with an infinite value is noise to HDBSCAN, and its other values are still told."""
    return Reader(user, takes_mixed=True, infinity_is_gap=True)


def _only(block: Rows, positions: list[int]) -> Rows:
    return DenseRows(block.X[:, positions], block.weights, block.start)
