"""What a fit leaves behind: the `MixtureModel` that judges new rows, and the `FitResult`.

Both methods return a `FitResult` that holds a `ProbabilisticModel`. The original method's model is
in `original`. A *blank* row is one with nothing observed in the selected columns.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import softmax

from clustering._core.distances import tiles
from clustering._core.model import Model, Projection
from clustering._core.rows import Rows, group_duplicates
from clustering._core.stats import Choice
from clustering._core.types import Bools, Floats, Ints
from clustering._ihsk.mixture import Mixture
from clustering._ihsk.screening import ScreenResult, Verdict


@dataclass(frozen=True, eq=False)
class ProbabilisticModel(Model):
    """A model that also says how sure it is of a row's label, and how unusual the row is."""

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
        """The higher of two scores, so that many unselected columns cannot drown the selected."""
        scores = []
        for values in self._tiles(block):
            labels, _ = self._labels(values)
            selected = self.mixture.outlier_score(_scale(self.projection, values), labels)
            others = self.background.outlier_score(
                _scale(self.background_projection, values), 0 * labels
            )
            scores.append(np.fmax(selected, others))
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

    def _labels(self, values: Floats) -> tuple[Ints, Bools]:
        log_joint, is_blank = self._log_joint(values)
        return log_joint.argmax(axis=0), is_blank

    def _log_joint(self, values: Floats) -> tuple[Floats, Bools]:
        """log πⱼ + log fⱼ(xᵢ), (k, n), and whether each row is blank."""
        log_joint, _ = self.mixture.log_density(
            self.mixture.design(_scale(self.projection, values))
        )
        is_blank = np.count_nonzero(log_joint, axis=0) == 0
        log_joint += np.log(self.mixture.mixing_weights)[:, None]
        log_joint[:, is_blank] = np.log(self.blank_probs)[:, None]
        return log_joint, is_blank

    def _tiles(self, block: Rows) -> Iterator[Floats]:
        """Runs of rows whose tables stay in cache: about (1 + q)(k + q) numbers for q factors."""
        q = max((part.loadings.shape[1] for part in self.mixture.numeric), default=0)
        width = block.n_columns + (1 + q) * (self.mixture.n_clusters + q)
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
