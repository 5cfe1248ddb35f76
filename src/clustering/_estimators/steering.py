"""The checks of what steers an IHSK: column weights, examples, and the names of clusters."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clustering._algorithms.ihsk.drawing import evenly_drawn
from clustering._core.blocks import refuse_other_length
from clustering._core.types import Bools, Floats, Ints
from clustering._estimators import parameters
from clustering._tables.dtypes import cells_of
from clustering._tables.labels import as_level
from clustering._tables.messages import counted, listed
from clustering._tables.schema import Level, Schema

# A fit learns from at most this many examples of each name.
MAX_EXAMPLES = 200
# scikit-learn's mark for a row that has no label.
UNLABELED = -1


class Examples(NamedTuple):
    """The rows that have a name, each one's place among the names, and the names in order."""

    rows: Ints
    labels: Ints
    names: list[str]

    def of_clusters(self, cluster_names: list[str]) -> "Examples":
        """The same, for clusters that already have names."""
        unknown = [repr(name) for name in self.names if name not in cluster_names]
        if unknown:
            raise ValueError(
                f"examples has names that the fitted clusters lack: {listed(unknown)}. A warm "
                "start keeps the clusters: use their cluster_names_, or set warm_start=False."
            )
        numbers = np.array([cluster_names.index(name) for name in self.names], np.intp)
        return Examples(self.rows, numbers[self.labels], cluster_names)

    def thinned(self) -> "Examples":
        """As many as a fit needs."""
        own = (
            evenly_drawn(1.0 * (self.labels == j), MAX_EXAMPLES)[0] for j in range(len(self.names))
        )
        kept = np.concatenate([np.empty(0, np.intp), *own])
        return Examples(self.rows[kept], self.labels[kept], self.names)


def read_examples(examples: Any, n_rows: int) -> Examples:
    """From None, a name or a gap for each row, or a mapping from names to positions."""
    if examples is None:
        return Examples(np.empty(0, np.intp), np.empty(0, np.intp), [])
    if isinstance(examples, Mapping):
        rows_of = {as_level(name): _positions(name, at, n_rows) for name, at in examples.items()}
    else:
        rows_of = _rows_of_names(examples, n_rows)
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
    return Examples(rows, labels, [str(name) for name in names])


def _positions(name: Any, given: Any, n_rows: int) -> Ints:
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


def _rows_of_names(examples: Any, n_rows: int) -> dict[Level, Ints]:
    column = np.asarray(examples, dtype=object if isinstance(examples, list | tuple) else None)
    if column.ndim != 1:
        raise ValueError(
            "examples must have a name or a gap for each row, or map names to row positions; "
            f"got an array of shape {column.shape}."
        )
    refuse_other_length(len(column), n_rows, "examples")
    labels = cells_of(column[:, None], "examples").labels(0)
    names = list(labels.counts().keys() - {UNLABELED})
    places = labels.mapped(lambda name: names.index(name) if name in names else np.nan)
    return {name: np.flatnonzero(places == place) for place, name in enumerate(names)}


def read_column_weights(feature_weights: Any, schema: Schema) -> tuple[Floats, Bools]:
    """For each encoded column, its weight, and whether the caller has asked for it."""
    given = np.full(schema.n_columns, np.nan)
    if feature_weights is not None and not hasattr(feature_weights, "items"):
        allowed = "None or a dict from a column's name or position to a number"
        raise parameters.ParameterError("feature_weights", feature_weights, allowed)
    for key, weight in ({} if feature_weights is None else feature_weights).items():
        name = f"feature_weights[{key!r}]"
        given[_position_of(key, schema)] = parameters.number(name, weight, 0, np.inf, "[)")

    is_used = schema.folded(schema.may_cluster)
    for position in np.flatnonzero((given > 0) & ~is_used).tolist():
        column = schema.column(position)
        raise ValueError(
            f"feature_weights asks for {column.name!r}, which is set aside ({column.reason}). "
            "Leave it out, or name it in categorical_features to use it."
        )
    given = schema.unfolded(given)
    weights = np.nan_to_num(given, nan=1) * schema.may_cluster
    if not weights.any():
        raise ValueError("feature_weights gives every column a weight of 0. Leave some to cluster.")
    return weights, (given > 0) & schema.may_cluster


def _position_of(key: Any, schema: Schema) -> int:
    names = schema.names or tuple(f"x{j}" for j in range(schema.n_columns))
    if key in names:
        return names.index(key)
    if parameters.is_integer(key) and 0 <= key < schema.n_columns:
        return int(key)
    raise ValueError(
        f"feature_weights names a column that X does not have: {key!r}. Give one of its names, or "
        f"a position from 0 to {schema.n_columns - 1}."
    )


def checked_names(names: Any, k: int) -> NDArray[np.object_]:
    """A different name for each cluster. They are objects, so that a longer one fits in place."""
    if np.ndim(names) != 1 or len(names) != k:
        raise ValueError(
            f"cluster_names_ needs a list of {counted(k, 'name')}, one for each cluster; "
            f"got {names!r}."
        )
    texts = [str(name) for name in names]
    repeated = sorted({repr(text) for text in texts if texts.count(text) > 1})
    if repeated:
        raise ValueError(f"cluster_names_ repeats {listed(repeated)}. Give each cluster its own.")
    return np.array(texts, object)


def default_names(given: list[str], k: int) -> NDArray[np.object_]:
    """The given names, and then the number of each further cluster."""
    names = list(given)
    for number in range(len(given), k):
        names.append(f"cluster {number}" if str(number) in given else str(number))
    return np.array(names, object)
