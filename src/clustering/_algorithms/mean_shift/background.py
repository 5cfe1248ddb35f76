"""Thin background: rows that lie much farther apart than those of their cluster do."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from clustering._algorithms.mean_shift.basins import Graph, log_density
from clustering._core.dense_rows import DenseRows
from clustering._core.labeling import Landmarks
from clustering._core.rows import Rows
from clustering._core.statistics import by_falling_size
from clustering._core.types import Bools, Floats, Ints
from clustering._core.units import in_unit
from clustering._core.views import viewed

# A small window, so that a row just outside a cluster does not borrow the cluster's density.
N_NEIGHBORS = 6
# A cluster's own density is the one that this share of its rows exceed. A median would be the
# background's, in a cluster that has gathered much of it.
CORE_SHARE = 0.3
# Rows are thin at 1 + SPARSER/√d times their cluster's own spacing, in d dimensions.
SPARSER = 3
# A cluster is all background if this share of its links lead into clusters so much denser.
LEANING = 0.03


def find_thin(graph: Graph, clusters: Ints) -> Bools:
    """Whether each landmark is background."""
    neighbors, lengths = graph.neighbors[:, :N_NEIGHBORS], graph.lengths[:, :N_NEIGHBORS]
    heights = log_density(graph.weights, neighbors, lengths, graph.n_dimensions)
    cores = np.array(
        [_core_height(heights[own], graph.weights[own]) for own in _members_of_each(clusters)]
    )
    margin = np.log(_sparser(graph))

    # A stretch of background may have become a cluster. It is judged by those that it leans on.
    links = np.zeros((len(cores), len(cores)))
    np.add.at(links, (clusters[:, None], clusters[graph.neighbors]), 1)
    is_far_denser = cores > cores[:, None] + margin
    leans = (links * is_far_denser).sum(axis=1) > LEANING * links.sum(axis=1)
    return (heights < cores[clusters] - margin) | leans[clusters]


def _reaches(graph: Graph, clusters: Ints) -> Floats:
    """For each landmark, how far from it a row is still in its cluster; -1 for the background."""
    is_thin = find_thin(graph, clusters)
    radii = graph.lengths[:, :N_NEIGHBORS].max(axis=1)
    reaches = np.full(len(clusters), -1.0)
    for own in _members_of_each(clusters) & ~is_thin:
        if own.any():
            reaches[own] = _sparser(graph) * np.median(radii[own])
    return reaches


def _sparser(graph: Graph) -> float:
    """Distances vary less in more columns, so a smaller excess tells."""
    return 1 + SPARSER / graph.n_dimensions**0.5


def _members_of_each(clusters: Ints) -> Bools:
    return clusters == np.arange(clusters.max() + 1)[:, None]


def _core_height(heights: Floats, weights: Floats) -> float:
    if not len(heights):
        return -np.inf
    falling = np.argsort(-heights)
    weight_above = np.cumsum(weights[falling])
    place = weight_above.searchsorted(CORE_SHARE * weight_above[-1])
    return float(heights[falling[place]])


@dataclass(frozen=True, eq=False)
class Footprints(Landmarks, tag="footprints"):
    """Landmarks that each have a reach. A row beyond that of its nearest gets the label -1."""

    reaches: Floats = field(kw_only=True)

    @classmethod
    def of(cls, model: Landmarks, graph: Graph) -> "Footprints":
        """The model's clusters less their background, numbered by the weight that is left."""
        assert model.centers is not None
        points = DenseRows(graph.points)
        clusters = Landmarks(model.points, model.labels).label(points)
        reaches = _reaches(graph, clusters)

        left = np.bincount(clusters, graph.weights * (reaches >= 0), len(model.centers))
        order = by_falling_size(left.astype(float), model.centers)[: np.count_nonzero(left)]
        centers = model.centers[order]
        numbers = np.full(len(left), -1)
        numbers[order] = np.arange(len(order))
        # A cluster that was all background is gone, but `inertia` needs a center for its rows.
        nearest_center = points.nearest(model.view.of(centers))
        labels = np.where(numbers[clusters] >= 0, numbers[clusters], nearest_center)
        return cls(graph.points, labels, model.view, centers=centers, reaches=reaches)

    def label(self, block: Rows) -> Ints:
        seen = viewed(in_unit(block, self.unit), self.view)
        nearest = self._each_by_itself.label(seen)
        distances = np.sqrt(seen.errors(self.points, nearest))
        return np.where(distances <= self.reaches[nearest], self.labels[nearest], -1)

    @cached_property
    def _each_by_itself(self) -> Landmarks:
        return Landmarks.at_centers(self.points)
