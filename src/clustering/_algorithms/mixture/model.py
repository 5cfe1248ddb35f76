"""The mixture. A cluster is a product of parts, so it only adds up their log densities."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clustering._algorithms.mixture.categories import Categories
from clustering._algorithms.mixture.numbers import WARY, Numbers, Trust
from clustering._algorithms.mixture.part import Part
from clustering._algorithms.mixture.scaling import Scaling, find_heaps
from clustering._algorithms.mixture.surprise import standard_score
from clustering._core.model import Record
from clustering._core.types import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Mixture(Record, tag="mixture"):
    """k clusters. Wherever a method takes `cells` or `pulls`, it takes those of each part."""

    shares: Floats
    parts: tuple[Part, ...]

    @classmethod
    def unfitted(
        cls, positions: Floats, weights: Floats, n_levels: Ints, column_weights: Floats
    ) -> "Mixture":
        """One cluster, with a scaling that is learned from these rows.

        `n_levels` is 0 for a number. One that is heaped at an end is in two parts: as a yes or no,
        and as an amount that only the yeses have.
        """
        heaps = np.full(len(n_levels), np.nan)
        heaps[n_levels == 0] = find_heaps(positions[:, n_levels == 0])

        def scaling(columns: Ints) -> Scaling:
            return Scaling.learned(positions, weights, columns, heaps[columns])

        return cls.of_columns(n_levels, heaps, column_weights, scaling)

    @classmethod
    def of_columns(
        cls, n_levels: Ints, heaps: Floats, weights: Floats, scaling: Callable[[Ints], Scaling]
    ) -> "Mixture":
        """One cluster. The columns of each weight have a part for numbers and one for levels."""
        n_kinds = np.where(np.isnan(heaps), n_levels, 2)
        parts: list[Part] = []
        for weight in np.unique(weights).tolist():
            numbers = np.flatnonzero((weights == weight) & (n_levels == 0))
            if len(numbers):
                parts.append(Numbers.unfitted(scaling(numbers), weight))
            kinds = np.flatnonzero((weights == weight) & (n_kinds > 0))
            if len(kinds):
                parts.append(Categories.unfitted(kinds, n_kinds[kinds], heaps[kinds], weight))
        return cls(np.ones(1), tuple(parts))

    def unfitted_in(self, mask: Bools) -> "Mixture":
        """One cluster, for a table that has only these of the columns."""
        new_place = mask.cumsum() - 1
        parts = []
        for part in self.parts:
            is_kept = mask[part.columns]
            if is_kept.any():
                parts.append(part.unfitted_in(is_kept, new_place[part.columns[is_kept]]))
        return Mixture(np.ones(1), tuple(parts))

    @property
    def trust(self) -> Trust:
        return next((part.trust for part in self.parts if isinstance(part, Numbers)), WARY)

    def with_trust(self, trust: Trust) -> "Mixture":
        """The same, for later fits to trust the numbers' correlation this much."""
        parts = (replace(p, trust=trust) if isinstance(p, Numbers) else p for p in self.parts)
        return Mixture(self.shares, tuple(parts))

    def of_clusters(self, clusters: Ints) -> "Mixture":
        """These clusters, in this order."""
        shares = self.shares[clusters]
        return Mixture(shares / shares.sum(), tuple(p.of_clusters(clusters) for p in self.parts))

    @property
    def n_parameters(self) -> int:
        """What one more cluster is charged for: its share, means, variances and chances."""
        return 1 + sum(part.n_parameters for part in self.parts)

    @property
    def width(self) -> int:
        """About how many numbers it takes to judge one row."""
        n_axes = max((p.loadings.shape[1] for p in self.parts if isinstance(p, Numbers)), default=0)
        return (1 + n_axes) * (len(self.shares) + n_axes)

    def read(self, positions: Floats) -> list[Any]:
        """The cells of these rows."""
        return [part.read(positions) for part in self.parts]

    def log_density(self, cells: Sequence[Any], n_rows: int) -> tuple[Floats, list[Floats]]:
        """Each row's log density in each cluster, and its pulls."""
        total, pulls = np.zeros((len(self.shares), n_rows)), []
        for part, own_cells in zip(self.parts, cells, strict=True):
            densities, own_pulls = part.log_density(own_cells)
            total += part.weight * densities
            pulls.append(own_pulls)
        return total, pulls

    def fitted(
        self, cells: Sequence[Any], weights: Floats, pulls: Sequence[Floats], evenness: float
    ) -> "Mixture":
        """The clusters that suit rows of these weights, (k, n). See `Problem.evenness`."""
        sizes = weights.sum(axis=1) + 1  # With the 1, no cluster is impossible.
        sizes += evenness * (sizes.mean() - sizes)
        own = zip(self.parts, cells, pulls, strict=True)
        parts = (part.fitted(own_cells, weights, own_pulls) for part, own_cells, own_pulls in own)
        return Mixture(sizes / sizes.sum(), tuple(parts))

    def points(self, cells: Sequence[Any], level_scale: float) -> Floats:
        """The rows as coordinates for k-means. A level's indicator is scaled as given."""
        points = []
        for part, own_cells in zip(self.parts, cells, strict=True):
            scale = level_scale if isinstance(part, Categories) else 1
            points.append(scale * part.weight**0.5 * part.points(own_cells))
        return np.hstack(points)

    def relevance(self, cells: Sequence[Any], weights: Floats, n_columns: int) -> Floats:
        """Each column's relevance beyond chance. One that half the rows have counts half."""
        total = np.zeros(n_columns)
        for part, own_cells in zip(self.parts, cells, strict=True):
            total[part.columns] += part.relevance(own_cells, weights, n_columns)
        return total / weights.sum()

    def strangeness(self, positions: Floats, labels: Ints) -> Floats:
        """How far each row is from what its cluster expects, as a `standard_score`."""
        total = np.zeros((3, len(labels)))
        for part in self.parts:
            total += part.deviance(positions, labels)
        return standard_score(*total)
