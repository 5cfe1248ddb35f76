"""Thin background: rows that lie much farther apart than those of their cluster do."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from clustering._algorithms.mean_shift.adaptive.basins import Graph
from clustering._algorithms.mean_shift.adaptive.landmarks import landmarks_of
from clustering._algorithms.mean_shift.adaptive.repeats import PILE
from clustering._algorithms.mean_shift.cells import halved
from clustering._core.dense_rows import DenseRows
from clustering._core.labeling import Landmarks
from clustering._core.rows import Rows
from clustering._core.statistics import by_falling_size
from clustering._core.types import Bools, Floats, Ints
from clustering._core.units import in_unit
from clustering._core.views import View, viewed

# A small window, so that a row just outside a cluster does not borrow the cluster's density.
N_NEIGHBORS = 6
# A cluster's own density is the one that this share of its points exceed. A median would be the
# background's, in a cluster that has gathered much of it.
CORE_SHARE = 0.3
# Rows are thin at 1 + SPARSER/√d times their cluster's own spacing, in d dimensions. Distances
# vary less in more dimensions, so a smaller excess tells.
SPARSER = 3
# A cluster is all background if this share of its links lead into clusters so much denser.
LEANING = 0.03
# A footprint covers at most this many points, and about half as many at least.
LARGEST_CELL = 16


def find_thin(graph: Graph, clusters: Ints) -> Bools:
    """Whether each point is background."""
    heights, k = graph.heights_within(N_NEIGHBORS), clusters.max() + 1
    cores = np.array([np.quantile(heights[clusters == j], 1 - CORE_SHARE) for j in range(k)])
    margin = np.log(1 + SPARSER / np.sqrt(graph.n_dimensions))

    # A stretch of background may have become a cluster. It is judged by those that it leans on.
    leads_to_denser = cores[clusters[graph.neighbors]] > cores[clusters, None] + margin
    leans = np.bincount(clusters, leads_to_denser.mean(axis=1)) > LEANING * np.bincount(clusters)
    is_thin = (heights < cores[clusters] - margin) | leans[clusters]
    return is_thin & (graph.counts < PILE)


def all_over(points: Floats, clusters: Ints, view: View) -> Landmarks:
    """Landmarks that cover the points, and do not only line the borders."""
    cells = clusters
    while (is_cut := np.bincount(cells) > LARGEST_CELL).any():
        cells = halved(points, cells, is_cut)
    return landmarks_of(points, clusters, cells, view)


@dataclass(frozen=True, eq=False)
class Footprints(Landmarks, tag="footprints"):
    """Landmarks that each have a reach. A row beyond that of its nearest gets the label -1."""

    reaches: Floats = field(kw_only=True)

    @classmethod
    def of(cls, model: Landmarks, graph: Graph, is_core: Bools) -> "Footprints":
        """Let each landmark reach past its core points. Number the clusters by their cores."""
        assert model.centers is not None
        core = DenseRows(graph.points[is_core])
        nearest = core.nearest(model.points)
        # A pile is far from its neighbors, and that says nothing of its own extent.
        spacings = np.where(graph.counts < PILE, graph.lengths[:, 0], graph.lengths.min() / 2)
        to_next_row = np.sqrt(core.errors(model.points, nearest)) + spacings[is_core]
        reaches = np.zeros(len(model.points))
        np.maximum.at(reaches, nearest, to_next_row)

        sizes = np.bincount(model.labels[nearest], graph.weights[is_core], len(model.centers))
        order = by_falling_size(sizes.astype(float), model.centers)
        labels, centers = order.argsort()[model.labels], model.centers[order]
        return cls(model.points, labels, model.view, centers=centers, reaches=reaches)

    def label(self, block: Rows) -> Ints:
        seen = viewed(in_unit(block, self.unit), self.view)
        nearest = self._each_by_itself.label(seen)
        distances = np.sqrt(seen.errors(self.points, nearest))
        return np.where(distances <= self.reaches[nearest], self.labels[nearest], -1)

    @cached_property
    def _each_by_itself(self) -> Landmarks:
        return Landmarks.at_centers(self.points)
