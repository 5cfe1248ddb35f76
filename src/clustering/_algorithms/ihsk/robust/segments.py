"""The default method's model: a mixture in the selected columns."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from clustering._algorithms.ihsk.result import Judge
from clustering._algorithms.mixture.categories import Categories
from clustering._algorithms.mixture.model import Mixture
from clustering._core.distances import tiles
from clustering._core.rows import Rows
from clustering._core.types import Bools, Floats, Ints
from clustering._core.views import View


@dataclass(frozen=True, eq=False)
class Segments(Judge, tag="ihsk.segments"):
    """Rows go to their likeliest cluster, and those with nothing known to the largest."""

    # From the caller's values to the positions that the clusters are in.
    view: View
    clusters: Mixture
    # What a row with nothing known gets: the shares, in the order of the clusters' sizes.
    blank_shares: Floats
    # The numbers that are not selected, as one cluster. They count only in `strangeness`.
    other_view: View
    others: Mixture
    # For `inertia`: the selected numbers at a range of 1, and what an unknown level costs.
    selection: View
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

    def strangeness(self, block: Rows) -> Floats:
        """The selected columns are scored apart, so that many others cannot drown them."""
        scores = []
        for values in self._tiles(block):
            labels = self._labels(values)
            in_selected = self.clusters.strangeness(_positions(self.view, values), labels)
            in_others = self.others.strangeness(_positions(self.other_view, values), 0 * labels)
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

    def numbered(self, order: Ints, sizes: Floats) -> "Segments":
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


def _positions(view: View, values: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return view.of(values)
