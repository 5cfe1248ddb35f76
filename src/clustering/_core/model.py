"""A frozen `Model` is the result of a fit. It labels rows, and pickles as plain values."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import field, fields, replace
from functools import cached_property
from importlib import import_module
from typing import Any, ClassVar, SupportsIndex

import numpy as np
from scipy.spatial import cKDTree

from clustering._core.blocks import RowBlocks
from clustering._core.distances import tiles
from clustering._core.rows import DenseRows, Rows
from clustering._core.summaries import (
    ClusterTotals,
    cluster_totals,
    in_unit,
    inertia,
    order_by_size,
    summation_origin,
)
from clustering._core.types import Bools, Floats, Frozen, Ints


class Record(Frozen):
    """Frozen fields that a pickle may hold: arrays, builtins, and other records.

    A subclass gives a tag, as in `class Schema(Record, tag="schema")`. Pickles hold that tag and
    the names of the fields, so the class may move or be renamed. A new field needs a default.
    """

    _tag: ClassVar[str]
    _by_tag: ClassVar[dict[str, type[Record]]] = {}

    def __init_subclass__(cls, tag: str | None = None, **options: bool) -> None:
        super().__init_subclass__(**options)
        if tag is not None:
            cls._tag = tag
            Record._by_tag[tag] = cls


class Model(Record, ABC):
    """All that a fit has learned, and all that it takes to label a row."""

    @abstractmethod
    def label(self, block: Rows) -> Ints:
        """The cluster of each row."""


# --- Nearest-prototype models ---


# Past this many prototypes, a k-d tree beats measuring the distance to all of them.
MANY_PROTOTYPES = 2_000


class Projection(Record, tag="view"):
    """The coordinates (clip(x[columns]) − origin) / scale @ axes. None leaves a step out."""

    columns: Ints | None = None
    origin: Floats | None = None
    scale: Floats | None = None
    axes: Floats | None = None
    # The least values in one row, and the greatest in a second.
    limits: Floats | None = None

    def transform(self, points: Floats) -> Floats:
        """The points in these coordinates, as float64."""
        points = points if self.columns is None else points[:, self.columns]
        points = points.astype(np.float64, copy=False)
        points = points if self.limits is None else np.clip(points, self.limits[0], self.limits[1])
        points = points if self.origin is None else points - self.origin
        points = points if self.scale is None else points / self.scale
        return points if self.axes is None else points @ self.axes

    def on_columns(self, columns: Ints) -> Projection:
        """The same map, for points that have only these rising columns. Any other is missing."""
        if self.columns is None:
            return self
        is_there = np.isin(self.columns, columns)
        origin = np.where(is_there, 0 if self.origin is None else self.origin, np.nan)
        return replace(self, columns=columns.searchsorted(self.columns) * is_there, origin=origin)

    def extended(self, other: Projection, mask: Bools) -> Projection:
        """This map, and then some coordinates of another. Neither may have axes or limits."""
        steps = "columns", "origin", "scale"
        return Projection(*(np.append(getattr(self, x), getattr(other, x)[mask]) for x in steps))


class PrototypeModel(Model, tag="landmarks"):
    """A nearest-prototype classifier: a row gets the label of the nearest of some labeled points.

    Rows are divided by `unit`, projected, and then compared with `points`. k-means has one
    prototype for each cluster, and mean shift has several for a cluster that is not convex.
    """

    points: Floats
    labels: Ints
    projection: Projection = field(default_factory=Projection)
    unit: float = 1.0
    # The clusters' centers, in all columns and divided by `unit`.
    centers: Floats | None = None
    # If given, a row that is farther than this from its cluster's center gets the label -1.
    max_distance: float | None = None
    # If given, so does a row that is farther from its nearest prototype than that one's radius.
    radii: Floats | None = None

    @classmethod
    def at_centers(cls, centers: Floats, projection: Projection | None = None) -> PrototypeModel:
        """One prototype for each cluster."""
        return cls(centers, np.arange(len(centers)), projection or Projection())

    def label(self, block: Rows) -> Ints:
        in_projection = projected(in_unit(block, self.unit), self.projection)
        nearest = self._nearest(in_projection)
        labels = self.labels.take(nearest)
        if self.radii is not None:
            errors = in_projection.squared_errors(self.points, nearest)
            return np.where(np.sqrt(errors) <= self.radii[nearest], labels, -1)
        if self.max_distance is None or self.centers is None:
            return labels
        errors = in_projection.squared_errors(self.projection.transform(self.centers), labels)
        return np.where(np.sqrt(errors) <= self.max_distance, labels, -1)

    def inertia(self, block: Rows) -> float:
        """The weighted squares from all rows to their clusters' centers, in `unit`."""
        assert self.centers is not None
        block = in_unit(block, self.unit)
        return inertia(block, self.nearest_cluster(block), self.centers)

    def nearest_cluster(self, block: Rows) -> Ints:
        """The label of the nearest prototype, however far, for rows that are in `unit`."""
        return self.labels.take(self._nearest(projected(block, self.projection)))

    def _nearest(self, in_projection: Rows) -> Ints:
        if len(self.points) <= MANY_PROTOTYPES:
            return in_projection.nearest(self.points)
        _, nearest = self._tree.query(in_projection.read())
        # The tree answers one past the end for a row so far away that its distance overflows.
        return np.minimum(nearest, len(self.points) - 1)

    @cached_property
    def _tree(self) -> Any:
        return cKDTree(self.points)


def projected(block: Rows, projection: Projection) -> Rows:
    """The block in the projection's coordinates."""
    if all(step is None for step in vars(projection).values()):
        return block
    parts = map(block.subset, tiles(len(block), 4 * block.n_columns))
    X = np.concatenate([projection.transform(part) for part in parts])
    return DenseRows(X, block.weights, block.start)


def numbered_by_size(
    rows: RowBlocks, prototypes: PrototypeModel, centers: Floats | None
) -> tuple[PrototypeModel, Floats, Ints | None]:
    """Renumber the clusters by their weight in all rows, and drop those that have none.

    Returns the new prototypes; the centers, or else the clusters' means; and the rows' labels, if
    they are at hand. The label -1 stays as it is.
    """
    k, anchor = int(prototypes.labels.max()) + 1, summation_origin(rows)
    old_labels, totals = rows.map_reduce_with_state(_labels_and_totals, prototypes, k, anchor)
    if centers is None:
        centers = totals.means(anchor, np.zeros_like(totals.sums))[:k]
    n_filled = max(int(np.count_nonzero(totals.count[:k])), 1)
    order = order_by_size(totals.weight[:k], centers)[:n_filled]
    new_number = np.full(k + 1, -1)
    new_number[order] = np.arange(n_filled)

    renumbered = new_number[prototypes.labels]
    is_kept = renumbered >= 0
    radii = None if prototypes.radii is None else prototypes.radii[is_kept]
    points, labels = prototypes.points[is_kept], renumbered[is_kept]
    prototypes = replace(prototypes, points=points, labels=labels, radii=radii)
    if not is_kept.all():  # A row of weight 0, or of background, may have lost its prototype.
        return prototypes, centers[order], None
    labels = rows.map_concat_if_in_memory(lambda _, old: new_number[old], old_labels, dtype=np.intp)
    return prototypes, centers[order], labels


def _labels_and_totals(
    block: Rows, prototypes: PrototypeModel, k: int, anchor: Floats
) -> tuple[Ints, ClusterTotals]:
    labels = prototypes.label(block) % (k + 1)  # The label -1 counts as one more cluster.
    return labels, cluster_totals(block, labels, k + 1, anchor)


# --- Pickling ---

# In the plain form of a record, the key under which its tag stands.
TAG = "record"
PACKAGE = "clustering"


def to_plain(value: Any) -> Any:
    """The value, with each record in it turned into a dict of its tag and its fields."""
    if isinstance(value, Record):
        named = {field.name: getattr(value, field.name) for field in fields(value)}
        return {TAG: value._tag, **to_plain(named)}
    return map_items(to_plain, value)


def from_plain(value: Any) -> Any:
    """The inverse of `to_plain`."""
    value = map_items(from_plain, value)
    is_record = type(value) is dict and TAG in value
    return Record._by_tag[value.pop(TAG)](**value) if is_record else value


def map_items(function: Callable[[Any], Any], value: Any) -> Any:
    """A new dict, list or tuple, with `function` of each item. Any other value stays as it is."""
    if type(value) is dict:
        return {key: function(item) for key, item in value.items()}
    return type(value)(map(function, value)) if type(value) in (list, tuple) else value


class PickledByPublicName:
    """Base of the exported classes. They pickle under their public names, so files can move.

    Setting `__module__` would do that too, but `inspect.getsource` would then look in the wrong
    file. Users' subclasses pickle as any class does.
    """

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        reduced, kind = super().__reduce_ex__(protocol), type(self)
        # The first two items say how to make an instance, and the rest hold its state.
        return (_blank, (kind.__name__,), *reduced[2:]) if is_public(kind) else reduced


def is_public(kind: type) -> bool:
    """Whether the package exports this class."""
    return getattr(import_module(PACKAGE), kind.__name__, None) is kind


def _blank(name: str) -> Any:
    """An instance of a public class, for a pickle to fill."""
    return object.__new__(getattr(import_module(PACKAGE), name))


_blank.__module__ = PACKAGE
