"""The default method's model: a mixture in the selected columns."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from clustering._core.distances import tiles
from clustering._core.model import Model, Projection
from clustering._core.rows import Rows, group_duplicates
from clustering._core.stats import Choice
from clustering._core.types import Bools, Floats, Ints
from clustering._ihsk.distributions import Categories
from clustering._ihsk.mixture import Mixture
from clustering._ihsk.screening import Screen, Verdict

# --- What a fit of either method returns.


@dataclass(frozen=True, eq=False)
class ProbabilisticModel(Model):
    """A model that also says how sure it is of a row's label, and how strange the row is."""

    @abstractmethod
    def probabilities(self, block: Rows) -> Floats:
        """(n, k): the probability of each cluster. The largest is that of the row's label."""

    def outlier_score(self, block: Rows) -> Floats:  # TEMP
        return getattr(self, "strangeness")(block)  # noqa: B009

    @abstractmethod
    def inertia(self, block: Rows, centers: Floats) -> float:
        """The squares from the rows to their `centers`, in the selected columns at a range of 1."""


@dataclass(frozen=True, eq=False)
class MixtureModel(ProbabilisticModel, tag="ihsk.segments"):
    """Rows go to their likeliest cluster, and those with nothing known to the largest."""

    # From the caller's values to the positions that the clusters are in.
    view: Projection
    clusters: Mixture
    # What a row with nothing known gets: the shares, in the order of the clusters' sizes.
    blank_shares: Floats
    # The numbers that are not selected, as one cluster. They count only in `strangeness`.
    other_view: Projection
    others: Mixture
    # For `inertia`: the selected numbers at a range of 1, and what an unknown level costs.
    selection: Projection
    unseen_cost: float = 1.0

    def label(self, block: Rows) -> Ints:
        return self.label_and_find_blanks(block)[0]

    def label_and_find_blanks(self, block: Rows) -> tuple[Ints, Bools]:
        """The labels, and the rows of which nothing is known."""
        found = (self._evidence(values) for values in self._tiles(block))
        labels, blanks = zip(*((e.argmax(axis=0), blank) for e, blank in found), strict=True)
        return np.concatenate(labels), np.concatenate(blanks)

    def probabilities(self, block: Rows) -> Floats:
        found = (self._evidence(values) for values in self._tiles(block))
        return np.concatenate([softmax(evidence.T, axis=1) for evidence, _ in found])

    def outlier_score(self, block: Rows) -> Floats:
        """The selected columns are scored apart, so that many others cannot drown them."""
        scores = []
        for values in self._tiles(block):
            labels = self._labels(values)
            in_selected = self.clusters.outlier_score(_positions(self.view, values), labels)
            in_others = self.others.outlier_score(_positions(self.other_view, values), 0 * labels)
            scores.append(np.fmax(in_selected, in_others))
        return np.nan_to_num(np.concatenate(scores))

    def inertia(self, block: Rows, centers: Floats) -> float:
        """A level adds the chance that a row of its cluster has another, and a gap nothing."""
        assert self.view.columns is not None
        assert self.selection.columns is not None
        is_category = ~np.isin(self.view.columns, self.selection.columns)
        errors, scaled_centers = [], self.selection.of(centers)
        for values in self._tiles(block):
            labels, positions = self._labels(values), _positions(self.view, values)
            squares = np.nansum(np.square(self.selection.of(values) - scaled_centers[labels]), 1)
            squares += self.unseen_cost * (positions[:, is_category] < 0).sum(axis=1)
            for part in self.clusters.parts:
                if isinstance(part, Categories):
                    counts = is_category[part.columns].repeat(part.n_levels)
                    mismatches = part.read(positions) @ (counts * -np.expm1(part.log_chances)).T
                    squares += mismatches[np.arange(len(labels)), labels]
            errors.append(squares)
        return float(np.concatenate(errors) @ block.weights_of())

    def numbered(self, order: Ints, sizes: Floats) -> MixtureModel:
        """These clusters, in this order. `sizes` are those of all, as they are numbered now."""
        clusters = self.clusters.of_clusters(order)
        rank = np.argsort(-sizes[order], kind="stable").argsort()
        return replace(self, clusters=clusters, blank_shares=np.sort(clusters.shares)[::-1][rank])

    def _labels(self, values: Floats) -> Ints:
        return self._evidence(values)[0].argmax(axis=0)

    def _evidence(self, values: Floats) -> tuple[Floats, Bools]:
        """The log-probability of each row with each cluster, (k, n), and the blank rows."""
        cells = self.clusters.read(_positions(self.view, values))
        evidence, _ = self.clusters.log_density(cells, len(values))
        is_blank = np.count_nonzero(evidence, axis=0) == 0
        evidence += np.log(self.clusters.shares)[:, None]
        evidence[:, is_blank] = np.log(self.blank_shares)[:, None]
        return evidence, is_blank

    def _tiles(self, block: Rows) -> Iterator[Floats]:
        """Runs of rows whose tables stay in cache."""
        width = block.n_columns + self.clusters.width
        return (block.subset(tile) for tile in tiles(len(block), width))


def _positions(view: Projection, values: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return view.of(values)


@dataclass(frozen=True)
class FitResult:
    """The clusters, numbered by falling size; their columns; and how they were found."""

    model: ProbabilisticModel
    # The mean of each cluster's known values, in all the caller's columns.
    centers: Floats
    # None if the rows are not in memory.
    labels: Ints | None
    support: Bools
    importances: Floats
    choice: Choice
    verdict: Verdict = Verdict.INDEPENDENT
    # The column that a column restates, which may be itself.
    restates: dict[int, int] = field(default_factory=dict)
    # Columns with a valley, of which it was a guess whether they hold clusters.
    doubtful: tuple[int, ...] = ()
    # Each cluster's share of all rows, where the method has it.
    shares: Floats | None = None
    fitness: float = 0.0
    history: Floats = field(default_factory=lambda: np.zeros(1))
    n_iter: int = 1
    converged: bool = True


def normalize_importances(excess: Floats, support: Bools) -> Floats:
    """Each column's share of all relevance beyond chance; even, if none is beyond."""
    importances = np.maximum(excess, 0)
    if not importances.any():
        importances[support if support.any() else slice(None)] = 1
    return importances / importances.sum()


def final_verdict(points: Floats, screened: Screen, k: int) -> Verdict:
    """The screen's verdict, unless the rows are many copies of no more than k distinct ones."""
    if not points.size:
        return screened.verdict
    distinct, _ = group_duplicates(np.nan_to_num(points, nan=-1))
    return Verdict.CLUSTERS if len(distinct) <= min(k, len(points) / 2) else screened.verdict


def default_names(given: list[str], k: int) -> NDArray[np.object_]:
    """The given names, and then the number of each further cluster."""
    names = list(given)
    for number in range(len(given), k):
        names.append(f"cluster {number}" if str(number) in given else str(number))
    return np.array(names, object)


as_importances, verdict_on = normalize_importances, final_verdict  # TEMP
