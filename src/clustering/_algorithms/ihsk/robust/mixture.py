"""The default method's model: a mixture over the selected columns."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from clustering._algorithms.ihsk.model import Judge
from clustering._algorithms.ihsk.robust.gaussian import mahalanobis
from clustering._algorithms.ihsk.robust.scaling import Cells, Scaling
from clustering._algorithms.ihsk.surprise import standard_score
from clustering._core.distances import tiles
from clustering._core.model import Record
from clustering._core.rows import Rows
from clustering._core.types import Bools, Floats, Ints
from clustering._core.views import View

# Evidence that differs by less than this may differ by rounding alone.
TIE = 1e-9


@dataclass(frozen=True, eq=False)
class Components(Record, tag="ihsk.components"):
    """k clusters, each with a mean for every number and a probability for every level."""

    scaling: Scaling
    shares: Floats
    means: Floats
    # The inverse of the covariance that the clusters share, or only its diagonal.
    precision: Floats
    # (k, levels): the logarithms of the probabilities.
    log_levels: Floats

    def evidence(self, cells: Cells) -> Floats:
        """The log-probability of each row with each cluster, (n, k), up to a row's constant."""
        evidence = mahalanobis(cells.numbers, self.means, self.precision) / -2
        if self.log_levels.size:
            evidence += cells.levels @ self.log_levels.T
        return evidence + np.log(self.shares / self.shares.max())

    def strangeness(self, values: Floats, labels: Ints) -> Floats:
        """How far each row is from what its cluster expects, as a `standard_score`."""
        cells, own = self.scaling.read_unbounded(values), (np.arange(len(values)), labels)
        n_known = np.count_nonzero(~np.isnan(cells.numbers), axis=1)
        deviance = mahalanobis(cells.numbers, self.means, self.precision)[own]
        mean, variance = n_known.astype(float), 2.0 * n_known
        level_deviance, level_mean, level_variance = (
            (cells.levels @ table.T)[own] for table in self._level_tables()
        )
        return standard_score(
            deviance + level_deviance, mean + level_mean, variance + level_variance
        )

    def _level_tables(self) -> tuple[Floats, Floats, Floats]:
        """Each level's deviance, and the mean and the variance of that over its category."""
        n_levels = self.scaling.n_levels[self.scaling.n_numbers :]
        first, probabilities = n_levels.cumsum() - n_levels, np.exp(self.log_levels)

        def expected(table: Floats) -> Floats:
            return np.add.reduceat(probabilities * table, first, axis=1).repeat(n_levels, axis=1)

        likeliest = np.maximum.reduceat(self.log_levels, first, axis=1).repeat(n_levels, axis=1)
        deviance = 2 * (likeliest - self.log_levels)
        mean = expected(deviance)
        return deviance, mean, expected(np.square(deviance - mean))

    def only(self, clusters: Ints) -> "Components":
        """These clusters, in this order."""
        return replace(
            self,
            shares=self.shares[clusters] / self.shares[clusters].sum(),
            means=self.means[clusters],
            log_levels=self.log_levels[clusters],
        )


def is_blank(cells: Cells) -> Bools:
    """The rows of which nothing is known."""
    blank: Bools = np.all(np.isnan(cells.numbers[:, :1]), axis=1)  # One number settles most rows.
    if blank.any():
        blank &= np.isnan(cells.numbers).all(axis=1) & (cells.levels.sum(axis=1) == 0)
    return blank


@dataclass(frozen=True, eq=False)
class Mixture(Judge, tag="ihsk.mixture"):
    """Rows go to their likeliest cluster, and those with nothing known to cluster 0."""

    clusters: Components
    # The columns that are not selected, as one cluster. They count only in `strangeness`.
    others: Components
    # The selected columns that are no categories to the caller, at a range of 1.
    selection: View

    def label(self, block: Rows) -> Ints:
        return np.concatenate([self._evidence(part).argmax(axis=1) for part in self._parts(block)])

    def probabilities(self, block: Rows) -> Floats:
        return np.concatenate([softmax(self._evidence(part), 1) for part in self._parts(block)])

    def strangeness(self, block: Rows) -> Floats:
        """The selected columns are scored apart, so that many others cannot drown them."""
        scores = []
        for part in self._parts(block):
            labels = self._evidence(part).argmax(axis=1)
            in_selected = self.clusters.strangeness(part, labels)
            in_others = self.others.strangeness(part, np.zeros_like(labels))
            scores.append(np.fmax(in_selected, in_others))
        return np.nan_to_num(np.concatenate(scores))

    def inertia(self, block: Rows, centers: Floats) -> float:
        """A level adds the chance that a row of its cluster has another, and a gap nothing."""
        scaling, selection = self.clusters.scaling, self.selection
        assert selection.columns is not None
        is_category = ~np.isin(scaling.columns, selection.columns)
        mismatches = is_category.repeat(scaling.n_levels) * -np.expm1(self.clusters.log_levels)
        total, scaled_centers = 0.0, selection.of(centers)
        for part in self._parts(block):
            labels = self._evidence(part).argmax(axis=1)
            total += np.nansum(np.square(selection.of(part) - scaled_centers[labels]))
            by_cluster = scaling.read(part).levels @ mismatches.T
            total += by_cluster[np.arange(len(part)), labels].sum()
        return float(total)

    def sizes(self, block: Rows) -> Ints:
        """The rows that have each cluster as their label, and those that have it as good as tied.

        The result is (2, k). Rows with nothing known are left out.
        """
        k = len(self.clusters.shares)
        labeled, tied = both = np.zeros((2, k), np.intp)
        for part in self._parts(block):
            cells = self.clusters.scaling.read(part)
            evidence = self.clusters.evidence(cells)[~is_blank(cells)]
            labels = evidence.argmax(axis=1)
            best = np.take_along_axis(evidence, labels[:, None], axis=1)
            labeled += np.bincount(labels, minlength=k)
            tied += np.count_nonzero(evidence >= best - TIE, axis=0)
        return both

    def _evidence(self, values: Floats) -> Floats:
        cells = self.clusters.scaling.read(values)
        evidence = self.clusters.evidence(cells)
        # Cluster 0 has the most rows, which a close rival's share could otherwise overrule.
        evidence[is_blank(cells)] = np.log(np.sort(self.clusters.shares)[::-1])
        return evidence

    def _parts(self, block: Rows) -> Iterator[Floats]:
        """Runs of rows whose tables stay in cache."""
        width = block.n_columns + len(self.clusters.shares)
        return (block.subset(tile) for tile in tiles(len(block), 2 * width))
