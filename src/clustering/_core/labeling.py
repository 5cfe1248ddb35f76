"""The model in which each row follows its nearest landmark."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial import cKDTree

from clustering._core.blocks import RowBlocks
from clustering._core.model import Model
from clustering._core.rows import Rows
from clustering._core.statistics import Totals, anchor_of, by_falling_size, inertia, tally
from clustering._core.types import Floats, Ints
from clustering._core.units import in_unit
from clustering._core.views import View, viewed

# Past this many landmarks, a k-d tree beats measuring the distance to all of them.
MANY_LANDMARKS = 2_000


@dataclass(frozen=True, eq=False)
class Landmarks(Model, tag="landmarks"):
    """Labeled points. Rows are divided by `unit`, and then compared with them in `view`."""

    points: Floats
    labels: Ints
    view: View = field(default_factory=View)
    unit: float = 1.0
    # The clusters' centers, in all columns and divided by `unit`.
    centers: Floats | None = None
    # If given, a row that is farther than this from its cluster's center gets the label -1.
    reach: float | None = None

    @classmethod
    def at_centers(cls, centers: Floats, view: View | None = None) -> "Landmarks":
        """One landmark for each cluster."""
        return cls(centers, np.arange(len(centers)), view or View())

    def label(self, block: Rows) -> Ints:
        seen = viewed(in_unit(block, self.unit), self.view)
        labels = self._nearest(seen)
        if self.reach is None or self.centers is None:
            return labels
        distances = np.sqrt(seen.errors(self.view.of(self.centers), labels))
        return np.where(distances <= self.reach, labels, -1)

    def inertia(self, block: Rows) -> float:
        """The weighted squares from all rows to their clusters' centers, in `unit`."""
        assert self.centers is not None
        block = in_unit(block, self.unit)
        return inertia(block, self._nearest(viewed(block, self.view)), self.centers)

    def _nearest(self, seen: Rows) -> Ints:
        if len(self.points) <= MANY_LANDMARKS:
            return self.labels.take(seen.nearest(self.points))
        _, nearest = self._tree.query(seen.read())
        # The tree answers one past the end for a row so far away that its distance overflows.
        return self.labels.take(nearest, mode="clip")

    @cached_property
    def _tree(self) -> Any:
        return cKDTree(self.points)


def numbered_by_size(
    rows: RowBlocks, landmarks: Landmarks, centers: Floats | None
) -> tuple[Landmarks, Floats, Ints | None]:
    """Renumber the clusters by their weight in all rows, and drop those that have none.

    Returns the new landmarks; the centers, or else the clusters' means; and the rows' labels, if
    they are at hand.
    """
    k, anchor = int(landmarks.labels.max()) + 1, anchor_of(rows)
    old_labels, totals = rows.advance(_label_and_tally, landmarks, k, anchor)
    if centers is None:
        centers = totals.means(anchor, np.zeros_like(totals.sums))
    n_filled = np.count_nonzero(totals.count)
    order = by_falling_size(totals.weight, centers)[:n_filled]
    new_number = np.full(k, -1)
    new_number[order] = np.arange(n_filled)

    renumbered = new_number[landmarks.labels]
    is_kept = renumbered >= 0
    landmarks = replace(landmarks, points=landmarks.points[is_kept], labels=renumbered[is_kept])
    labels = None
    if is_kept.all():  # Otherwise a row of weight 0 may have lost its landmark.
        labels = rows.join_now(lambda _, own: new_number.take(own), old_labels, dtype=np.intp)
    return landmarks, centers[order], labels


def _label_and_tally(
    block: Rows, landmarks: Landmarks, k: int, anchor: Floats
) -> tuple[Ints, Totals]:
    labels = landmarks.label(block)
    return labels, tally(block, labels, k, anchor)
