"""The numbers' part of a mixture: one multivariate t distribution for each cluster.

Each cluster has its own means and variances. All share one correlation, which is held as a few
leading axes: correlation = diag(unique) + loadings · loadingsᵀ.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from clustering._algorithms.mixture.scaling import Scaling
from clustering._core.model import Record
from clustering._core.types import Bools, Floats, Ints
from clustering._stats import relevance

# The tails are this heavy, so that a wild row pulls little. 4 to 30 do about as well.
FREEDOM = 8.0
# With this freedom, a t distribution is the Gaussian to the last digit.
GAUSSIAN = 1e30
# A cluster's variance has this many rows of the pooled one added. Its logarithm is then this much
# its own, and the rest pooled.
PRIOR_ROWS, OWN_SHARE = 5, 0.8
# The correlation has this many axes at most.
N_AXES = 4
# Keeps the mean of no rows at 0, the table's own, and a system of too low a rank solvable.
TINY = 1e-9
# An axis keeps this much of its variance in any case, so that the next step has its direction.
MIN_AXIS = 1e-3


@dataclass(frozen=True, eq=False)
class Trust(Record, tag="mixture.trust"):
    """How much of a measured correlation counts."""

    at_most: float
    # With this many rows for each column, it is half of that.
    rows_per_column: float


# Trusted in full, a correlation would explain away the very differences that most real clusters
# consist of. Where examples hold the clusters apart, it cannot.
WARY, WITH_EXAMPLES = Trust(0.75, 4), Trust(0.95, 0.3)


class NumberCells(NamedTuple):
    """Standardized numbers, (n, d), with 0 for a gap."""

    values: Floats
    squares: Floats
    # 1 where a value is known. If all are, one row stands for all.
    known: Floats

    @classmethod
    def of(cls, numbers: Floats) -> "NumberCells":
        """From numbers that have NaN for a gap."""
        is_gap = np.isnan(numbers)
        if not is_gap.any():
            return cls(numbers, numbers**2, np.ones((1, numbers.shape[1])))
        values = np.where(is_gap, 0, numbers)
        return cls(values, values**2, 1.0 - is_gap)

    def counts(self, weights: Floats) -> Floats:
        """For each row of weights, the weight of each column's known values."""
        if len(self.known) == 1:
            return weights.sum(axis=1, keepdims=True) * self.known
        return weights @ self.known


@dataclass(frozen=True, eq=False)
class Numbers(Record, tag="mixture.numbers"):
    """A `Part`. Means and variances are (k, d), and loadings (d, axes)."""

    scaling: Scaling
    weight: float
    means: Floats
    variances: Floats
    loadings: Floats
    freedom: float = FREEDOM
    trust: Trust = WARY

    @classmethod
    def unfitted(cls, scaling: Scaling, weight: float) -> "Numbers":
        """One cluster, with any axes to begin from."""
        d = len(scaling.columns)
        axes = np.random.default_rng(0).uniform(-1, 1, (d, min(d, N_AXES))) / N_AXES
        return cls(scaling, weight, np.zeros((1, d)), np.ones((1, d)), axes)

    @property
    def columns(self) -> Ints:
        return self.scaling.columns

    @property
    def n_parameters(self) -> int:
        return 2 * len(self.columns)

    def unfitted_in(self, is_kept: Bools, columns: Ints) -> "Numbers":
        scaling = replace(self.scaling.only(is_kept), columns=columns)
        return replace(Numbers.unfitted(scaling, self.weight), trust=self.trust)

    def of_clusters(self, clusters: Ints) -> "Numbers":
        return replace(self, means=self.means[clusters], variances=self.variances[clusters])

    def gaussian(self, variance: float | Floats) -> "Numbers":
        """The same means, as Gaussians of independent columns that all have these variances."""
        variances, no_axes = np.ones_like(self.variances) * variance, self.loadings[:, :0]
        return replace(self, variances=variances, loadings=no_axes, freedom=GAUSSIAN)

    def read(self, positions: Floats) -> NumberCells:
        return NumberCells.of(self.scaling.numbers(positions))

    def log_density(self, cells: NumberCells) -> tuple[Floats, Floats]:
        """A row's pull on a cluster falls with its distance, as in Peel and McLachlan (2000)."""
        distances, log_volumes = self.distances(cells)
        exponent = self.freedom + cells.known.sum(axis=1)
        densities = -(log_volumes + exponent * np.log1p(distances / self.freedom)) / 2
        return densities, exponent / (self.freedom + distances)

    def distances(self, cells: NumberCells) -> tuple[Floats, Floats]:
        """Squared Mahalanobis distances and log-determinants, over the numbers that each row has.

        By Woodbury's identity, they are those of independent columns, less what the axes explain.
        """
        unique = 1 - np.square(self.loadings).sum(axis=1)
        precisions = 1 / (self.variances * unique)
        distances = precisions @ cells.squares.T
        distances -= 2 * precisions * self.means @ cells.values.T
        distances += precisions * self.means**2 @ cells.known.T
        log_volumes = -np.log(precisions) @ cells.known.T

        (d, n_axes), directions = self.loadings.shape, self.loadings / unique[:, None]
        if len(cells.known) == 1:
            system = np.eye(n_axes) + (directions.T * cells.known) @ self.loadings
            root = np.linalg.cholesky(system)
            along = self._along(cells, directions @ np.linalg.inv(root).T)
            pivots = np.square(root.diagonal())[:, None]
        else:
            products = (directions.T[:, None] * self.loadings.T).reshape(n_axes**2, d)
            systems = (products @ cells.known.T).reshape(n_axes, n_axes, len(cells.known))
            systems += np.eye(n_axes)[..., None]
            along, pivots = _eliminated(systems, self._along(cells, directions))
        distances -= np.square(along, out=along).sum(axis=0)
        return np.maximum(distances, 0), log_volumes + np.log(pivots).sum(axis=0)

    def fitted(self, cells: NumberCells, weights: Floats, pulls: Floats) -> "Numbers":
        # The pulls average 1, as in Kent, Tyler and Vardi (1994). Otherwise a floor under the
        # variances would raise the pulls, and those the variances, step after step.
        pulled = weights * pulls
        pulled *= weights.sum() / pulled.sum()
        counts, pulled_counts = cells.counts(weights), cells.counts(pulled)
        sums = pulled @ cells.values
        means = sums / (pulled_counts + TINY)

        squares = np.maximum(pulled @ cells.squares - means * sums, 0)
        pooled = squares.sum(axis=0) / (counts.sum(axis=0) + TINY)
        own = (squares + PRIOR_ROWS * pooled) / (counts + PRIOR_ROWS)
        floors = self.scaling.floors
        variances = (own + floors) ** OWN_SHARE * (pooled + floors) ** (1 - OWN_SHARE)

        moved = replace(self, means=means, variances=variances)
        n_known = counts.sum(axis=0)
        axes = moved._leading_axes(cells, pulled, n_known)
        total = ((squares / variances).sum(axis=0) / (n_known + TINY)).sum()
        return replace(moved, loadings=_shrunk(axes, total, n_known.max(), self.trust))

    def points(self, cells: NumberCells) -> Floats:
        return cells.values

    def relevance(self, cells: NumberCells, weights: Floats, n_columns: int) -> Floats:
        counts = cells.counts(weights)
        shares = relevance.of_numbers(counts, weights @ cells.values, 1 + self.scaling.floors)
        return relevance.beyond_chance(shares, len(weights) - 1, counts.sum(axis=0), n_columns)

    def relevance_beside_others(self, shares: Floats) -> Floats:
        """The relevance of what is left of each number, once the others have predicted it.

        A number that is alike in all clusters matters if it tells how large another should be.
        """
        unique = 1 - np.square(self.loadings).sum(axis=1)
        directions = self.loadings / unique[:, None]
        system = np.eye(directions.shape[1]) + directions.T @ self.loadings
        explained = np.linalg.solve(system, directions.T).T
        offsets = (self.means - shares @ self.means) / np.sqrt(shares @ self.variances)
        slopes = offsets / unique - offsets @ explained @ directions.T
        precisions = 1 / unique - (explained * directions).sum(axis=1)
        between_over_within = shares @ np.square(slopes) / precisions
        return between_over_within / (1 + between_over_within)

    def deviance(self, positions: Floats, labels: Ints) -> Floats:
        """The squared distance, which is χ² in a Gaussian cluster.

        A t distribution fits such a cluster with variances about 1 / freedom too small.
        """
        cells = NumberCells.of(self.scaling.unbounded_numbers(positions))
        distances, _ = self.distances(cells)
        n_known = np.broadcast_to(cells.known.sum(axis=1), len(labels))
        own = distances[labels, np.arange(len(labels))] / (1 + 1 / self.freedom)
        return np.array([own, n_known, 2 * n_known])

    def _leading_axes(self, cells: NumberCells, pulled: Floats, counts: Floats) -> Floats:
        """One step of the power method, toward the leading axes of the standardized offsets.

        With C their correlation and Q the axes so far, C·Q·(Qᵀ·C·Q)⁻¹·Qᵀ·C is the part of C that
        those axes reach. It is all of C if there are as many axes as columns.
        """
        (d, n_axes), (k, n) = self.loadings.shape, pulled.shape
        per_row = 1 / np.sqrt(counts[:, None] + TINY)
        along = (self._along(cells, self.loadings * per_row) * pulled).reshape(n_axes * k, n)
        sums = (along @ cells.values).reshape(n_axes, k, d)
        sums -= cells.counts(along).reshape(n_axes, k, d) * self.means
        reached = (sums / np.sqrt(self.variances)).sum(axis=1) * per_row.T
        spreads, turn = np.linalg.eigh(reached @ self.loadings)
        return reached.T @ turn / np.sqrt(np.maximum(spreads, TINY))

    def _along(self, cells: NumberCells, directions: Floats) -> Floats:
        """Each row's standardized offset from each cluster, along each direction: (axes, k, n)."""
        (d, n_axes), k = directions.shape, len(self.means)
        slopes = directions.T[:, None] / np.sqrt(self.variances)
        along = slopes.reshape(n_axes * k, d) @ cells.values.T
        along -= (slopes * self.means).reshape(n_axes * k, d) @ cells.known.T
        return along.reshape(n_axes, k, len(cells.values))


def _shrunk(axes: Floats, total: float, n_rows: float, trust: Trust) -> Floats:
    """The loadings: what is trusted of the leading axes of a correlation whose trace is `total`.

    An axis counts only for what it has beyond the average of those that are left out, as in
    probabilistic PCA (Tipping and Bishop, 1999).
    """
    d, n_axes = axes.shape
    if d > n_axes:
        spreads, turn = np.linalg.eigh(axes.T @ axes)
        left_out = max(total - spreads.sum(), 0) / (d - n_axes)
        axes = axes @ turn * np.sqrt(np.maximum(1 - left_out / (spreads + TINY), MIN_AXIS))
    lengths = np.square(axes).sum(axis=1, keepdims=True)
    share = trust.at_most * n_rows / (n_rows + trust.rows_per_column * d)
    return axes * np.sqrt(share / np.maximum(lengths, 1))


def _eliminated(systems: Floats, vectors: Floats) -> tuple[Floats, Floats]:
    """Cholesky's elimination for all rows at once, which is far quicker than a call for each.

    systems is (axes, axes, n) and vectors (axes, k, n), and both are overwritten. Returns vectors
    whose squares sum to vᵀ·system⁻¹·v, and pivots whose product is the determinant.
    """
    for i in range(len(systems)):
        factors = systems[i + 1 :, i, None] / systems[i, i]
        systems[i + 1 :, i + 1 :] -= factors * systems[i, i + 1 :]
        vectors[i + 1 :] -= factors * vectors[i]
    pivots = systems.diagonal().T
    vectors /= np.sqrt(pivots)[:, None]
    return vectors, pivots
