"""What a fit leaves behind: the `MixtureModel` that judges new rows, and the `FitResult`.

Both methods return a `FitResult` that holds a `ProbabilisticModel`. The original method's model is
in `original`. A *blank* row is one with nothing observed in the selected columns.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import softmax

from clustering._core.distances import tiles
from clustering._core.model import Model, Projection
from clustering._core.rows import Rows, group_duplicates
from clustering._core.stats import Choice
from clustering._core.types import Bools, Floats, Ints
from clustering._ihsk.distributions import MAX_EXTRAPOLATION
from clustering._ihsk.mixture import Design, Mixture, wilson_hilferty
from clustering._ihsk.screening import ScreenResult, Verdict


@dataclass(frozen=True, eq=False)
class ProbabilisticModel(Model):
    """A model that also says how sure it is of a row's label, and how unusual the row is."""

    @abstractmethod
    def columns_for(self, method: str) -> tuple[list[Any], list[Any]]:
        """The table columns that a method needs, and those that it uses if they are there.

        Each is a list of arrays, which may overlap.
        """

    @abstractmethod
    def on_columns(self, columns: Ints) -> ProbabilisticModel:
        """The same model, for rows that have only these rising table columns."""

    @abstractmethod
    def probabilities(self, block: Rows) -> Floats:
        """The posterior probability of each cluster, (n, k). The largest is that of the label."""

    @abstractmethod
    def outlier_score(self, block: Rows) -> Floats:
        """How unusual each row is for its cluster, as a z-score, (n,)."""

    @abstractmethod
    def inertia(self, block: Rows, centers: Floats) -> float:
        """The weighted sum of squares about `centers`, in the selected columns at a range of 1."""


@dataclass(frozen=True, eq=False)
class MixtureModel(ProbabilisticModel, tag="ihsk.segments"):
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

    def columns_for(self, method: str) -> tuple[list[Any], list[Any]]:
        selected = self.projection.columns
        if method == "inertia":
            return [selected, self.inertia_projection.columns], []
        if method == "outlier_score":
            return [selected], [self.background_projection.columns, self.constants.columns]
        return [selected], []

    def on_columns(self, columns: Ints) -> MixtureModel:
        fields = {name: x for name, x in vars(self).items() if isinstance(x, Projection)}
        changed: dict[str, Any] = {name: x.on_columns(columns) for name, x in fields.items()}
        return replace(self, **changed)

    def label(self, block: Rows) -> Ints:
        return self.label_and_find_blanks(block)[0]

    def label_and_find_blanks(self, block: Rows) -> tuple[Ints, Bools]:
        """The labels, and whether each row is blank."""
        labels, is_blank = zip(*map(self._labels, self._tiles(block)), strict=True)
        return np.concatenate(labels), np.concatenate(is_blank)

    def probabilities(self, block: Rows) -> Floats:
        log_joints = (self._log_joint(values)[0] for values in self._tiles(block))
        return np.concatenate([softmax(log_joint.T, axis=1) for log_joint in log_joints])

    def outlier_score(self, block: Rows) -> Floats:
        """The highest of three scores, so that many unselected columns cannot drown the others."""
        scores = []
        for values in self._tiles(block, sum(len(part.columns) for part in self.background.parts)):
            labels, _ = self._labels(values)
            selected = self.mixture.outlier_score(_scale(self.projection, values), labels)
            others = self.background.outlier_score(
                _scale(self.background_projection, values), 0 * labels
            )
            jumps = np.fmax.reduce(np.abs(_scale(self.constants, values)), axis=1, initial=0)
            deviances = np.where(jumps > 0, jumps.clip(max=MAX_EXTRAPOLATION) ** 2, np.nan)
            scores.append(np.fmax.reduce([selected, others, wilson_hilferty(deviances, 1, 2)]))
        return np.nan_to_num(np.concatenate(scores))

    def inertia(self, block: Rows, centers: Floats) -> float:
        """A level adds the probability of any other in its cluster, and a missing value nothing."""
        projection, numbers = self.projection, self.inertia_projection
        assert projection.columns is not None
        assert numbers.columns is not None
        is_category = ~np.isin(projection.columns, numbers.columns)
        errors, scaled_centers = [], numbers.transform(centers)
        for values in self._tiles(block):
            (labels, _), X_scaled = self._labels(values), _scale(projection, values)
            squares = np.nansum(
                np.square(numbers.transform(values) - scaled_centers[labels]), axis=1
            )
            squares += self.unseen_cost * (X_scaled[:, is_category] < 0).sum(axis=1)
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

    def ranges(self, n_columns: int) -> Floats:
        """(2, n_columns): each table column's range without its outliers; NaN if it is unknown."""
        ends = np.full((2, n_columns), np.nan)
        projections: Any = self.projection, self.background_projection
        for each in projections:
            ends[:, each.columns] = np.sort([each.origin, each.origin + each.scale], axis=0)
        return ends

    @property
    def terms(self) -> dict[int, tuple[float, int]]:
        """Each selected table column's weight and number of levels, which is 0 for a number."""
        selected: Any = self.projection.columns
        terms = {}
        for part in self.mixture.categorical:
            for column, n_levels in zip(selected[part.columns], part.n_levels, strict=True):
                terms[column] = part.weight, n_levels
        for numbers in self.mixture.numeric:  # A hurdle is in both kinds of part, and is a number.
            terms |= dict.fromkeys(selected[numbers.columns], (numbers.weight, 0))
        return terms

    def inseparable_from(self, columns: Ints) -> Ints:
        """These table columns, and all that share a flexible covariance with any of them."""
        selected: Any = self.projection.columns
        for part in self.mixture.numeric:
            if part.is_flexible and np.isin(selected[part.columns], columns).any():
                columns = np.union1d(columns, selected[part.columns])
        return columns

    def extended(self, old: MixtureModel, columns: Ints) -> MixtureModel:
        """This model, with an older one's parameters in some table columns that it lacks."""
        projections: Any = old.projection, old.background_projection, old.inertia_projection
        selected, others, scored = (np.isin(each.columns, columns) for each in projections)
        return replace(
            self,
            projection=self.projection.extended(old.projection, selected),
            mixture=self.mixture.extended(old.mixture, selected),
            background_projection=self.background_projection.extended(projections[1], others),
            background=self.background.extended(old.background, others),
            inertia_projection=self.inertia_projection.extended(old.inertia_projection, scored),
        )

    def design(self, values: Floats) -> Design:
        """The mixture's design matrices for some table rows."""
        return self.mixture.design(_scale(self.projection, values))

    def _labels(self, values: Floats) -> tuple[Ints, Bools]:
        log_joint, is_blank = self._log_joint(values)
        return log_joint.argmax(axis=0), is_blank

    def _log_joint(self, values: Floats) -> tuple[Floats, Bools]:
        """log πⱼ + log fⱼ(xᵢ), (k, n), and whether each row is blank."""
        log_joint, _ = self.mixture.log_density(self.design(values))
        is_blank = np.count_nonzero(log_joint, axis=0) == 0
        log_joint += np.log(self.mixture.mixing_weights)[:, None]
        log_joint[:, is_blank] = np.log(self.blank_probs)[:, None]
        return log_joint, is_blank

    def _tiles(self, block: Rows, n_columns: int = 0) -> Iterator[Floats]:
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


# --- The result of either method ---


@dataclass(frozen=True)
class FitResult:
    """The clusters, their columns, and how they were found. Columns are the table's."""

    model: ProbabilisticModel
    # The mean of each cluster's observed values, (k, columns).
    centers: Floats
    # None if they are not at hand, so that the model must label the rows.
    labels: Ints | None
    support: Bools
    importances: Floats
    choice: Choice
    verdict: Verdict = Verdict.INDEPENDENT
    # The column that each one is a function of, which may be itself.
    redundant_with: dict[int, int] = field(default_factory=dict)
    # The multimodal columns of which it was a guess whether they hold clusters.
    ambiguous: tuple[int, ...] = ()
    # The selected columns that a warm start could learn nothing from, and has left as they were.
    degenerate: tuple[int, ...] = ()
    # Each cluster's share of all rows, where the method has it.
    shares: Floats | None = None
    fitness: float = 0.0
    history: Floats = field(default_factory=lambda: np.zeros(1))
    n_iter: int = 1
    converged: bool = True


def normalize_importances(excess: Floats, support: Bools) -> Floats:
    """Each column's share of all relevance beyond chance; if there is none, equal shares."""
    importances = np.maximum(excess, 0)
    if not importances.any():
        importances[support if support.any() else slice(None)] = 1
    return importances / importances.sum()


def final_verdict(points: Floats, screened: ScreenResult, k: int) -> Verdict:
    """The screen's verdict, unless the rows are many copies of no more than k distinct ones."""
    if not points.size:
        return screened.verdict
    distinct, _ = group_duplicates(np.nan_to_num(points, nan=-1))
    return Verdict.CLUSTERS if len(distinct) <= min(k, len(points) / 2) else screened.verdict
