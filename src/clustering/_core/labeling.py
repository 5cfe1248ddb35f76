"""From rows to clusters: each row follows its nearest landmark."""

from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from clustering._core.blocks import RowBlocks
from clustering._core.rows import Rows
from clustering._core.statistics import Totals, anchor_of, by_falling_size, tally
from clustering._core.types import Floats, Ints
from clustering._core.views import View, viewed

# Past this many landmarks, a k-d tree beats measuring the distance to all of them.
MANY_LANDMARKS = 2_000


class Landmarks(NamedTuple):
    """Labeled points, in the coordinates of a view."""

    points: Floats
    labels: Ints
    view: View = View()

    @classmethod
    def at_centers(cls, centers: Floats, view: View = View()) -> "Landmarks":  # noqa: B008
        return cls(centers, np.arange(len(centers)), view)

    @classmethod
    def restored(cls, state: tuple[Any, ...]) -> "Landmarks":
        """The inverse of `state`."""
        return cls(state[0], state[1], View(*state[2:]))

    def state(self) -> tuple[Any, ...]:
        """The same as a plain tuple of arrays, so that a pickle of it names no private class."""
        return self.points, self.labels, *self.view

    def tree(self) -> Any:
        """What `label` needs to be quick."""
        return cKDTree(self.points) if len(self.points) > MANY_LANDMARKS else None


def label(block: Rows, landmarks: Landmarks, tree: Any) -> Ints:
    """The cluster of each row."""
    block = viewed(block, landmarks.view)
    if tree is None:
        return landmarks.labels.take(block.nearest(landmarks.points).labels)
    # The tree answers one past the end for a row so far away that its distance overflows.
    return landmarks.labels.take(tree.query(block.read())[1], mode="clip")


def label_near(block: Rows, landmarks: Landmarks, tree: Any, centers: Floats, reach: float) -> Ints:
    """The cluster of each row, or -1 if it is beyond `reach` of that cluster's center."""
    labels, view = label(block, landmarks, tree), landmarks.view
    return np.where(
        np.sqrt(viewed(block, view).errors(view.of(centers), labels)) <= reach, labels, -1
    )


def numbered_by_size(
    rows: RowBlocks, landmarks: Landmarks, centers: Floats | None
) -> tuple[Landmarks, Floats, Ints | None]:
    """Renumber the clusters by their weight in all rows, and drop those that have none.

    Returns the new landmarks; the centers, or else the clusters' means; and the rows' labels, if
    they are at hand.
    """
    k, anchor = int(landmarks.labels.max()) + 1, anchor_of(rows)
    old, totals = rows.advance(_label_and_tally, landmarks, landmarks.tree(), k, anchor)
    if centers is None:
        centers = totals.means(anchor, np.zeros_like(totals.sums))
    order = by_falling_size(totals.weight, centers)[: np.count_nonzero(totals.count)]
    number = np.full(k, -1)
    number[order] = np.arange(len(order))
    kept = number[landmarks.labels] >= 0
    landmarks = Landmarks(landmarks.points[kept], number[landmarks.labels[kept]], landmarks.view)
    labels = None
    if rows.in_memory and kept.all():
        labels = rows.join(lambda _, own: number.take(own), old, dtype=np.intp)
    return landmarks, centers[order], labels


def _label_and_tally(
    block: Rows, landmarks: Landmarks, tree: Any, k: int, anchor: Floats
) -> tuple[Ints, Totals]:
    labels = label(block, landmarks, tree)
    return labels, tally(block, labels, k, anchor)
