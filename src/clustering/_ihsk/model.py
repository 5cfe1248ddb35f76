"""What a fit leaves behind: a model that judges new rows, and the `FitResult` that holds it.

The robust method leaves a `MixtureModel`, and the original method a `NearestCenterModel`. Both
give a row's label, its probabilities and its outlier score. A *blank* row is one with nothing
observed in the selected columns.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import field, replace
from typing import Any

import numpy as np
from scipy.special import softmax

from clustering._core.distances import squared_distances, tiles
from clustering._core.model import Model, Projection, PrototypeModel, projected
from clustering._core.rows import Rows, group_duplicates
from clustering._core.summaries import inertia
from clustering._core.types import Bools, Floats, Frozen, Ints
from clustering._ihsk.distributions import MAX_EXTRAPOLATION
from clustering._ihsk.mixture import Design, Mixture, wilson_hilferty
from clustering._ihsk.screening import ScreenResult, Verdict
from clustering._ihsk.search import SearchResult


class MixtureModel(Model, tag="ihsk.segments"):
    """The robust method's model. A row goes to the cluster of highest posterior probability."""

    # The map from table rows to `X_scaled` in the selected columns, and the mixture in those.
    projection: Projection
    mixture: Mixture
    # The probabilities of a blank row: the mixing weights, arranged so that it goes to the cluster
    # that has the most rows.
    blank_probs: Floats
    # The unselected numbers, as one cluster. They count only in `outlier_score`.
    background_projection: Projection
    background: Mixture
    # For `inertia`: the selected numbers at a range of 1, and the cost of a level that is unknown.
    inertia_projection: Projection
    unseen_cost: float = 1.0
    # For `outlier_score`: each number that was constant, as its jump in standard deviations.
    constants: Projection = field(default_factory=lambda: Projection(np.empty(0, np.intp)))

    @property
    def selected(self) -> Ints:
        """The table columns that the mixture is in."""
        return np.asarray(self.projection.columns)

    def columns_for(self, method: str) -> tuple[list[Any], list[Any]]:
        """The table columns that a method needs, and those that it uses if they are there.

        Each is a list of arrays, which may overlap.
        """
        if method == "inertia":
            return [self.selected, self.inertia_projection.columns], []
        if method == "outlier_score":
            return [self.selected], [self.background_projection.columns, self.constants.columns]
        return [self.selected], []

    def on_columns(self, columns: Ints) -> MixtureModel:
        """The same model, for rows that have only these table columns, in ascending order."""
        fields = {name: x for name, x in vars(self).items() if isinstance(x, Projection)}
        changed: dict[str, Any] = {name: x.on_columns(columns) for name, x in fields.items()}
        return replace(self, **changed)

    def label(self, block: Rows) -> Ints:
        return np.concatenate([self.log_joint(values)[0].argmax(0) for values in self.tiles(block)])

    def probabilities(self, block: Rows) -> Floats:
        """The posterior probability of each cluster, (n, k). The largest is that of the label.

        Categories are taken as independent within a cluster, so it is too sure where they are not.
        """
        log_joints = (self.log_joint(values)[0] for values in self.tiles(block))
        return np.concatenate([softmax(log_joint.T, axis=1) for log_joint in log_joints])

    def outlier_score(self, block: Rows) -> Floats:
        """How unusual each row is for its cluster, as a z-score, (n,).

        The selected columns, the other numbers and the constants are scored apart, and the highest
        score counts. In one sum, many unselected columns would drown the selected ones.
        """
        scores = []
        for values in self.tiles(block, sum(len(part.columns) for part in self.background.parts)):
            labels = self.log_joint(values)[0].argmax(axis=0)
            selected = self.mixture.outlier_score(_scale(self.projection, values), labels)
            unselected = _scale(self.background_projection, values)
            others = self.background.outlier_score(unselected, np.zeros_like(labels))
            jumps = np.fmax.reduce(np.abs(_scale(self.constants, values)), axis=1, initial=0)
            deviances = np.where(jumps > 0, jumps.clip(max=MAX_EXTRAPOLATION) ** 2, np.nan)
            scores.append(np.fmax.reduce([selected, others, wilson_hilferty(deviances, 1, 2)]))
        return np.nan_to_num(np.concatenate(scores))

    def inertia(self, block: Rows, centers: Floats) -> float:
        """The weighted sum of squares about `centers`, in the selected columns at a range of 1.

        A level adds the probability of any other in its cluster, and a missing value adds nothing.
        """
        projection, numbers = self.projection, self.inertia_projection
        is_category = ~np.isin(self.selected, np.asarray(numbers.columns))
        errors, scaled_centers = [], numbers.transform(centers)
        for values in self.tiles(block):
            labels, X_scaled = self.log_joint(values)[0].argmax(axis=0), _scale(projection, values)
            offsets = numbers.transform(values) - scaled_centers[labels]
            n_unseen = (X_scaled[:, is_category] < 0).sum(axis=1)
            squares = np.nansum(offsets**2, axis=1) + self.unseen_cost * n_unseen
            for part in self.mixture.categorical:
                # Hurdles and two-valued numbers have been counted as numbers.
                is_counted = is_category[part.columns].repeat(part.n_levels)
                mismatches = part.design(X_scaled) @ (is_counted * -np.expm1(part.log_probs)).T
                squares += mismatches[np.arange(len(labels)), labels]
            errors.append(squares)
        return float(np.concatenate(errors) @ block.weights_of())

    def renumbered(self, order: Ints, sizes: Floats) -> MixtureModel:
        """The model of these clusters, in this order. `sizes` goes by the numbers before."""
        mixture = self.mixture.take(order)
        ranks = np.argsort(-sizes[order], kind="stable").argsort()
        blank_probs = np.sort(mixture.mixing_weights)[::-1][ranks]
        return replace(self, mixture=mixture, blank_probs=blank_probs)

    def with_background_of(self, earlier: MixtureModel, columns: Ints) -> MixtureModel:
        """This model, with an earlier one's distribution of some unselected numbers that it lacks.

        They count as independent of the others. Only their t distributions are kept, so neither a
        point mass nor a two-valued number is scored.
        """
        own, old = self.background_projection, earlier.background_projection
        mask = np.isin(np.asarray(old.columns), columns)
        numbers = np.asarray(own.columns).size + mask.cumsum() - 1
        parts = [part for part in earlier.background.numeric if mask[part.columns].any()]
        numeric = *self.background.numeric, *(part.restrict(mask, numbers) for part in parts)
        background = replace(self.background, numeric=numeric)
        return replace(self, background_projection=own.extended(old, mask), background=background)

    def ranges(self, n_columns: int) -> Floats:
        """(2, n_columns): each table column's range without its outliers; NaN if it is unknown."""
        ends = np.full((2, n_columns), np.nan)
        projections: Any = self.projection, self.background_projection
        for each in projections:
            ends[:, each.columns] = np.sort([each.origin, each.origin + each.scale], axis=0)
        return ends

    @property
    def column_weights(self) -> dict[int, float]:
        """The weight of each selected table column."""
        return {j: part.weight for part in self.mixture.parts for j in self.selected[part.columns]}

    @property
    def n_levels(self) -> int:
        """The number of levels in all. A hurdle's do not count, as one may come or go by chance."""
        parts = self.mixture.categorical
        return sum(int(part.n_levels[np.isnan(part.point_masses)].sum()) for part in parts)

    def design(self, values: Floats) -> Design:
        """The mixture's design matrices for some table rows."""
        return self.mixture.design(_scale(self.projection, values))

    def log_joint(self, values: Floats) -> tuple[Floats, Bools]:
        """log πⱼ + log fⱼ(xᵢ), (k, n), and whether each row is blank."""
        log_joint, _ = self.mixture.log_density(self.design(values))
        is_blank = np.count_nonzero(log_joint, axis=0) == 0
        log_joint += np.log(self.mixture.mixing_weights)[:, None]
        log_joint[:, is_blank] = np.log(self.blank_probs)[:, None]
        return log_joint, is_blank

    def tiles(self, block: Rows, n_columns: int = 0) -> Iterator[Floats]:
        """Runs of rows whose tables stay in cache: q scores for each cluster, and q² for each Λ."""
        q = max((part.loadings.shape[-1] for part in self.mixture.numeric), default=0)
        k = self.mixture.n_clusters
        n_loadings = k if self.mixture.is_flexible else 1
        width = max(block.n_columns, n_columns) + (1 + q) * (k + q * n_loadings)
        return (block.subset(tile) for tile in tiles(len(block), width))


def _scale(projection: Projection, values: Floats) -> Floats:
    """`X_scaled`. A huge value may overflow to infinity, which the standardizer then clips."""
    with np.errstate(over="ignore"):
        return projection.transform(values)


# --- The original method's model ---

# Coordinates are clipped to this size (a heuristic), so that their squares cannot overflow.
MAX_COORDINATE = 1e6


class NearestCenterModel(Model, tag="ihsk.nearest_center"):
    """Each row goes to its nearest center.

    For probabilities and outlier scores, the clusters are taken as spherical Gaussians with equal
    mixing weights and one variance: the mixture under which the nearest center is the likeliest.
    The methods do what those of `MixtureModel` do.
    """

    # The centers, as prototypes, in the projection in which distances are measured.
    prototypes: PrototypeModel
    # σ², the variance of each coordinate within a cluster. NaN if it is unknown.
    variance: float

    def columns_for(self, method: str) -> tuple[list[Any], list[Any]]:
        columns = self.prototypes.projection.columns
        return [np.arange(self.prototypes.points.shape[1]) if columns is None else columns], []

    def on_columns(self, columns: Ints) -> NearestCenterModel:
        projection = self.prototypes.projection.on_columns(columns)
        return replace(self, prototypes=replace(self.prototypes, projection=projection))

    def label(self, block: Rows) -> Ints:
        return self.prototypes.label(block)

    def probabilities(self, block: Rows) -> Floats:
        return softmax(self._deviances(block) / -2, axis=1)

    def outlier_score(self, block: Rows) -> Floats:
        """The least deviance is about χ²(m) in m coordinates, with mean m and variance 2m."""
        m = self.prototypes.points.shape[1]
        return wilson_hilferty(self._deviances(block).min(axis=1), m, 2 * m)

    def inertia(self, block: Rows, centers: Floats) -> float:
        min_max = replace(self.prototypes.projection, axes=None)
        return inertia(projected(block, min_max), self.label(block), min_max.transform(centers))

    def _deviances(self, block: Rows) -> Floats:
        """|x − cⱼ|² / σ² for each row and cluster, as (n, k)."""
        if np.isnan(self.variance):  # A pickle of format 1 holds only the centers.
            raise ValueError(
                "Probabilities and outlier scores need the clusters' spread, which this IHSK lacks "
                "because it was pickled by clustering 1.0. Refit it: call fit again."
            )
        X = projected(block, self.prototypes.projection).read()
        centers = self.prototypes.points[self.prototypes.labels.argsort()]
        return squared_distances(X.clip(-MAX_COORDINATE, MAX_COORDINATE), centers) / self.variance


# --- The result of either method ---


class FitResult(Frozen):
    """The clusters, their columns, and how they were found. Columns are the table's."""

    model: MixtureModel | NearestCenterModel
    # The mean of each cluster's observed values, (k, columns).
    centers: Floats
    # None if they are not at hand, so that the model must label the rows.
    labels: Ints | None
    support: Bools
    # How well each column separates the clusters, beyond chance. It may be negative.
    relevance: Floats
    search: SearchResult
    verdict: Verdict = Verdict.INDEPENDENT
    # The column that each one is a function of, which may be itself.
    redundant_with: dict[int, int] = field(default_factory=dict)
    # The multimodal columns for which the screen had to guess whether they hold clusters.
    ambiguous: list[int] = field(default_factory=list)
    # Each cluster's share of all rows, where the method has it.
    shares: Floats | None = None
    n_iter: int = 1
    converged: bool = True

    @property
    def importances(self) -> Floats:
        """Each column's share of all relevance beyond chance; if there is none, equal shares."""
        importances = np.maximum(self.relevance, 0)
        if not importances.any():
            importances[self.support if self.support.any() else slice(None)] = 1
        return importances / importances.sum()


def final_verdict(points: Floats, screened: ScreenResult, k: int) -> Verdict:
    """The screen's result, but clusters if the rows are many copies of at most k distinct ones."""
    n_distinct = len(group_duplicates(np.nan_to_num(points, nan=-1))[0]) if points.size else np.inf
    return Verdict.CLUSTERS if n_distinct <= min(k, len(points) / 2) else screened.verdict
