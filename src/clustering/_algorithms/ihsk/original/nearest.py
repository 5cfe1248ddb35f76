"""The original method's model: each row goes to the nearest center."""

from dataclasses import dataclass, replace

from scipy.special import softmax

from clustering._algorithms.ihsk.result import Judge
from clustering._algorithms.mixture.surprise import standard_score
from clustering._core.distances import squared_distances
from clustering._core.labeling import Landmarks
from clustering._core.rows import Rows
from clustering._core.statistics import inertia
from clustering._core.types import Floats, Ints
from clustering._core.views import viewed

# Farther coordinates count as this far, or their squares would overflow.
REACH = 1e6


@dataclass(frozen=True, eq=False)
class NearestCenter(Judge, tag="ihsk.nearest_center"):
    """Clusters are taken as equally large, round Gaussians in the landmarks' view."""

    landmarks: Landmarks
    # Of each coordinate, within the clusters.
    variance: float

    def label(self, block: Rows) -> Ints:
        return self.landmarks.label(block)

    def probabilities(self, block: Rows) -> Floats:
        return softmax(self._deviances(block) / -2, axis=1)

    def strangeness(self, block: Rows) -> Floats:
        d = self.landmarks.points.shape[1]
        return standard_score(self._deviances(block).min(axis=1), d, 2 * d)

    def inertia(self, block: Rows, centers: Floats) -> float:
        selection = replace(self.landmarks.view, axes=None)
        return inertia(viewed(block, selection), self.label(block), selection.of(centers))

    def _deviances(self, block: Rows) -> Floats:
        points = viewed(block, self.landmarks.view).read().clip(-REACH, REACH)
        centers = self.landmarks.points[self.landmarks.labels.argsort()]
        return squared_distances(points, centers) / self.variance
