"""What the mixture asks of each kind of column."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse

from clustering._core.model import Record
from clustering._core.stats import (
    column_resolution,
    correlation_ratio,
    excess_relevance,
    information_correlation,
)
from clustering._core.types import Bools, Floats, Ints


class Part(Protocol):
    """Some columns of k clusters. Its *cells* are some rows in whatever form suits it."""

    @property
    def columns(self) -> Ints: ...

    @property
    def weight(self) -> float:
        """Its evidence counts this many times."""

    @property
    def n_parameters(self) -> int:
        """What one more cluster is charged for."""

    def read(self, positions: Floats) -> Any:
        """The cells of these rows."""

    def log_density(self, cells: Any) -> tuple[Floats, Floats]:
        """Each row's log density in each cluster, but for a constant, and its *pull* on it.

        A gap adds nothing, so a row of nothing but gaps has 0.
        """

    def fitted(self, cells: Any, weights: Floats, pulls: Floats) -> Part:
        """The clusters that suit rows of these weights, (k, n)."""

    def points(self, cells: Any) -> Floats:
        """The rows as coordinates for k-means, with a gap at the center of one cluster of all."""

    def relevance(self, cells: Any, weights: Floats, n_columns: int) -> Floats:
        """Each column's relevance to these weights, `beyond_chance` in a table so wide."""

    def deviance(self, positions: Floats, labels: Ints) -> Floats:
        """(3, n): how far each row is from its cluster, and the mean and the variance of that."""

    def unfitted_in(self, is_kept: Bools, columns: Ints) -> Part:
        """One cluster in some of its columns, which now have these places."""

    def of_clusters(self, clusters: Ints) -> Part:
        """These clusters, in this order."""


# --- The numbers' part of a mixture: one multivariate t distribution for each cluster.
#
# Each cluster has its own means and variances. All share one correlation, which is held as a few
# leading axes: correlation = diag(unique) + loadings · loadingsᵀ.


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
NUMBERS_TINY = 1e-9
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
    def of(cls, numbers: Floats) -> NumberCells:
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
    def unfitted(cls, scaling: Scaling, weight: float) -> Numbers:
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

    def unfitted_in(self, is_kept: Bools, columns: Ints) -> Numbers:
        scaling = replace(self.scaling.only(is_kept), columns=columns)
        return replace(Numbers.unfitted(scaling, self.weight), trust=self.trust)

    def of_clusters(self, clusters: Ints) -> Numbers:
        return replace(self, means=self.means[clusters], variances=self.variances[clusters])

    def gaussian(self, variance: float | Floats) -> Numbers:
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

    def fitted(self, cells: NumberCells, weights: Floats, pulls: Floats) -> Numbers:
        # The pulls average 1, as in Kent, Tyler and Vardi (1994). Otherwise a floor under the
        # variances would raise the pulls, and those the variances, step after step.
        pulled = weights * pulls
        pulled *= weights.sum() / pulled.sum()
        counts, pulled_counts = cells.counts(weights), cells.counts(pulled)
        sums = pulled @ cells.values
        means = sums / (pulled_counts + NUMBERS_TINY)

        squares = np.maximum(pulled @ cells.squares - means * sums, 0)
        pooled = squares.sum(axis=0) / (counts.sum(axis=0) + NUMBERS_TINY)
        own = (squares + PRIOR_ROWS * pooled) / (counts + PRIOR_ROWS)
        floors = self.scaling.floors
        variances = (own + floors) ** OWN_SHARE * (pooled + floors) ** (1 - OWN_SHARE)

        moved = replace(self, means=means, variances=variances)
        n_known = counts.sum(axis=0)
        axes = moved._leading_axes(cells, pulled, n_known)
        total = ((squares / variances).sum(axis=0) / (n_known + NUMBERS_TINY)).sum()
        return replace(moved, loadings=_shrunk(axes, total, n_known.max(), self.trust))

    def points(self, cells: NumberCells) -> Floats:
        return cells.values

    def relevance(self, cells: NumberCells, weights: Floats, n_columns: int) -> Floats:
        counts = cells.counts(weights)
        shares = correlation_ratio(counts, weights @ cells.values, 1 + self.scaling.floors)
        return excess_relevance(shares, len(weights) - 1, counts.sum(axis=0), n_columns)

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
        per_row = 1 / np.sqrt(counts[:, None] + NUMBERS_TINY)
        along = (self._along(cells, self.loadings * per_row) * pulled).reshape(n_axes * k, n)
        sums = (along @ cells.values).reshape(n_axes, k, d)
        sums -= cells.counts(along).reshape(n_axes, k, d) * self.means
        reached = (sums / np.sqrt(self.variances)).sum(axis=1) * per_row.T
        spreads, turn = np.linalg.eigh(reached @ self.loadings)
        return reached.T @ turn / np.sqrt(np.maximum(spreads, NUMBERS_TINY))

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
        axes = axes @ turn * np.sqrt(np.maximum(1 - left_out / (spreads + NUMBERS_TINY), MIN_AXIS))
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


# --- The categories' part of a mixture: in each cluster, a probability for every level.


# Each level gets this many more rows, spread over the clusters by their sizes. So a level of few
# rows says little, and a row cannot hold itself in its cluster by a level of its own.
CATEGORIES_PRIOR_ROWS = 1
# As points, a column has its first levels only, which are the most common.
POINT_LEVELS = 24


@dataclass(frozen=True, eq=False)
class Categories(Record, tag="mixture.categories"):
    """A `Part`. The levels of all its columns stand side by side."""

    columns: Ints
    n_levels: Ints
    # For a number that is heaped at one end, that end: its levels are "in the heap" and "not".
    heaps: Floats
    weight: float
    # (k, levels)
    log_chances: Floats

    @classmethod
    def unfitted(cls, columns: Ints, n_levels: Ints, heaps: Floats, weight: float) -> Categories:
        """One cluster, in which all levels are as likely."""
        return cls(columns, n_levels, heaps, weight, -np.log(n_levels.repeat(n_levels))[None])

    @property
    def n_parameters(self) -> int:
        return int((self.n_levels - 1).sum())

    def unfitted_in(self, is_kept: Bools, columns: Ints) -> Categories:
        return Categories.unfitted(
            columns, self.n_levels[is_kept], self.heaps[is_kept], self.weight
        )

    def of_clusters(self, clusters: Ints) -> Categories:
        return replace(self, log_chances=self.log_chances[clusters])

    def read(self, positions: Floats) -> sparse.csr_array:
        """(n, levels), with a 1 for each level that a row has. One that is unknown is a gap."""
        positions = positions[:, self.columns]
        is_heaped = ~np.isnan(self.heaps + positions)
        codes = np.where(is_heaped, ~is_in_heap(positions, self.heaps), np.rint(positions))
        is_known = (codes >= 0) & (codes < self.n_levels)
        levels = (self._first_levels + codes)[is_known].astype(np.intp)
        row_starts = np.append(0, is_known.sum(axis=1).cumsum())
        shape = len(codes), self.n_levels.sum()
        return sparse.csr_array((np.ones(len(levels)), levels, row_starts), shape)

    def log_density(self, cells: sparse.csr_array) -> tuple[Floats, Floats]:
        return (cells @ self.log_chances.T).T, np.ones(1)

    def fitted(self, cells: sparse.csr_array, weights: Floats, pulls: Floats) -> Categories:
        sizes = weights.sum(axis=1, keepdims=True) + 1
        counts = weights @ cells + CATEGORIES_PRIOR_ROWS * sizes / sizes.sum()
        return replace(self, log_chances=np.log(counts / self._sums_over_columns(counts)))

    def points(self, cells: sparse.csr_array) -> Floats:
        """Indicators less the first cluster's chances. Two levels are √2 apart."""
        column_of = np.arange(len(self.columns)).repeat(self.n_levels)
        is_shown = np.arange(len(column_of)) - self._first_levels[column_of] < POINT_LEVELS
        rows, levels = cells.nonzero()
        is_known = np.zeros((cells.shape[0], len(self.columns)))
        is_known[rows, column_of[levels]] = 1
        expected = is_known[:, column_of[is_shown]] * np.exp(self.log_chances[0, is_shown])
        return cells[:, is_shown].toarray() - expected

    def relevance(self, cells: sparse.csr_array, weights: Floats, n_columns: int) -> Floats:
        counts = weights @ cells
        shares = information_correlation(counts, self.n_levels)
        n_known = np.add.reduceat(counts.sum(axis=0), self._first_levels)
        freedom = (len(weights) - 1) * (self.n_levels - 1)
        return excess_relevance(shares, freedom, n_known, n_columns)

    def deviance(self, positions: Floats, labels: Ints) -> Floats:
        """Twice the log of how much likelier the likeliest level is than the row's."""
        likeliest = np.maximum.reduceat(self.log_chances, self._first_levels, axis=1)
        deviances = 2 * (likeliest.repeat(self.n_levels, axis=1) - self.log_chances)
        chances = np.exp(self.log_chances)
        means = self._sums_over_columns(chances * deviances)
        variances = self._sums_over_columns(chances * (deviances - means) ** 2)
        cells, own = self.read(positions), (np.arange(len(labels)), labels)
        return np.array([(cells @ table.T)[own] for table in (deviances, means, variances)])

    @property
    def _first_levels(self) -> Ints:
        """Where the levels of each column begin."""
        return self.n_levels.cumsum() - self.n_levels

    def _sums_over_columns(self, per_level: Floats) -> Floats:
        """For each level, the sum over all the levels of its column."""
        sums = np.add.reduceat(per_level, self._first_levels, axis=1)
        return sums.repeat(self.n_levels, axis=1)


# --- From positions to the numbers that a mixture models: standardized, and without long tails.


# A column that is more skewed than this has a long tail.
MAX_SKEW = 0.75
# The tail is linear up to a knee, and logarithmic beyond. These are tried, as multiples of the
# distance from the short end to the median.
KNEES = (4, 2, 1, 0.5, 0.25, 0.1)
# The ratios in `_is_skewed_throughout`. A Gaussian has 1 and 1.44.
LEAN, BLUNT = 1.3, 1.1
# A heap is this share of the rows at one end, and this many times as high as the next few values.
HEAP_SHARE, HEAP_HEIGHT, HEAP_NEIGHBORS = 0.2, 4, 3
# A column with no more values than this is a scale, whose end is an answer like any other.
SCALE_VALUES = 12
# No cluster has less than this share of a column's variance, plus the square of this share of its
# recording step. Without the step, a cluster would form on one answer of a rating scale.
FLOOR, STEP_FLOOR = 0.003, 0.5
# A standard deviation under this is an error of floating point.
TINY = 1e-12
# A value counts as at most this many ranges outside the others, so that one sentinel cannot outvote
# the rest of its row.
MARGIN = 1
# Where that is not wanted, as at most this many. Any more could overflow when squared.
REACH = 1e6


@dataclass(frozen=True, eq=False)
class Scaling(Record, tag="mixture.scaling"):
    """How each number is read. Every field has an entry for each."""

    columns: Ints
    # The end, 0 or 1, at which rows are heaped, or NaN. A row in the heap has no amount: a gap.
    heaps: Floats
    # A long tail is drawn in by arcsinh((position − foot) / knee). Other columns have no knee: 0.
    feet: Floats
    knees: Floats
    # Of what that gives.
    means: Floats
    deviations: Floats
    # The least variance of a standardized number within a cluster.
    floors: Floats

    @classmethod
    def learned(cls, positions: Floats, weights: Floats, columns: Ints, heaps: Floats) -> Scaling:
        """The scaling that standardizes these columns."""
        amounts = _without_heaps(positions[:, columns], heaps).clip(-MARGIN, 1 + MARGIN)
        feet, knees = _long_tails(amounts, weights)
        numbers = _drawn_in(amounts, feet, knees)
        means, deviations, _ = moments(numbers, weights)
        steps = column_resolution(numbers).sizes / deviations
        return cls(
            columns, heaps, feet, knees, means, deviations, FLOOR + (STEP_FLOOR * steps) ** 2
        )

    @classmethod
    def centered(cls, positions: Floats, weights: Floats, columns: Ints) -> Scaling:
        """The scaling that leaves these columns at a range of 1, long tails and all."""
        means, _, _ = moments(positions[:, columns].clip(-MARGIN, 1 + MARGIN), weights)
        zeros = np.zeros(len(columns))
        return cls(columns, zeros + np.nan, zeros, zeros, means, zeros + 1, zeros + TINY)

    def only(self, is_kept: Bools) -> Scaling:
        """The same for some of the numbers."""
        return Scaling(*(getattr(self, field.name)[is_kept] for field in fields(self)))

    def numbers(self, positions: Floats) -> Floats:
        """The standardized numbers of these rows."""
        amounts = _without_heaps(positions[:, self.columns], self.heaps)
        return self._standardized(amounts.clip(-MARGIN, 1 + MARGIN))

    def unbounded_numbers(self, positions: Floats) -> Floats:
        """`numbers`, but outside the range that was seen a number goes on in a straight line."""
        amounts = _without_heaps(positions[:, self.columns], self.heaps)
        inside = amounts.clip(0, 1)
        outside = (amounts - inside).clip(-REACH, REACH)
        low, high = self._standardized(np.outer([0.0, 1.0], np.ones(len(self.columns))))
        return self._standardized(inside) + outside * (high - low)

    def _standardized(self, amounts: Floats) -> Floats:
        return (_drawn_in(amounts, self.feet, self.knees) - self.means) / self.deviations


def find_heaps(positions: Floats) -> Floats:
    """For each column, the end at which many rows are heaped, as spending is at 0; or NaN."""
    heaps = np.full(positions.shape[1], np.nan)
    n_known = np.count_nonzero(~np.isnan(positions), axis=0)
    for end in 0, 1:
        n_at_end = np.count_nonzero(positions == end, axis=0)
        for j in np.flatnonzero(n_at_end >= HEAP_SHARE * n_known):
            from_end = np.abs(positions[:, j] - end)
            _, counts = np.unique(from_end[~np.isnan(from_end)], return_counts=True)
            beside = counts[1 : 1 + HEAP_NEIGHBORS].max(initial=0)
            if len(counts) > SCALE_VALUES and counts[0] > HEAP_HEIGHT * beside:
                heaps[j] = end
    return heaps


def is_in_heap(positions: Floats, heaps: Floats) -> Bools:
    """Whether each value is at its column's heap, or beyond it."""
    return positions.clip(0, 1) == heaps


def _without_heaps(positions: Floats, heaps: Floats) -> Floats:
    if np.isnan(heaps).all():
        return positions
    return np.where(is_in_heap(positions, heaps), np.nan, positions)


def _long_tails(amounts: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Each column's foot, and the knee of the gentlest arcsinh that brings its skew down."""
    _, _, skews = moments(amounts.clip(0, 1), weights)
    feet, knees = np.where(skews < 0, 1.0, 0.0), np.zeros(len(skews))
    skewed = np.flatnonzero(np.abs(skews) > MAX_SKEW)
    from_foot = np.abs(amounts[:, skewed].clip(0, 1) - feet[skewed])
    medians = np.array([np.median(column[column > 0]) for column in from_foot.T])
    is_skewed = np.array([_is_skewed_throughout(column) for column in from_foot.T], bool)
    for knee in KNEES:
        knees[skewed[is_skewed]] = knee * medians[is_skewed]
        drawn_in = np.arcsinh(from_foot[:, is_skewed] / knees[skewed[is_skewed]])
        _, _, skews = moments(drawn_in, weights)
        is_skewed[is_skewed] = skews > MAX_SKEW
    return feet, knees


def _is_skewed_throughout(from_foot: Floats) -> bool:
    """Whether the bulk leans as the tail does, and ends bluntly on the other side.

    Incomes and counts do. A small, far cluster skews a column too, and a logarithm would squash it.
    But it leaves the other rows symmetric, or their far side tapering.
    """
    p2, p10, p20, median, p90 = np.nanquantile(
        from_foot, [0.02, 0.1, 0.2, 0.5, 0.9], method="lower"
    )
    leans = p90 - median >= LEAN * (median - p10)
    is_blunt = p20 - p2 <= BLUNT * (median - p20) or p20 == median
    return bool(leans and is_blunt)


def _drawn_in(amounts: Floats, feet: Floats, knees: Floats) -> Floats:
    """arcsinh is a logarithm that also takes 0 and less. The amounts are overwritten."""
    bent = np.flatnonzero(knees)
    amounts[:, bent] = np.arcsinh((amounts[:, bent] - feet[bent]) / knees[bent])
    return amounts


def moments(values: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """The weighted mean, standard deviation and skew of each column's known values."""
    is_known = ~np.isnan(values)
    totals = weights @ is_known + TINY
    means = weights @ np.where(is_known, values, 0) / totals
    offsets = np.where(is_known, values - means, 0)
    squares = offsets * offsets
    deviations = np.sqrt(weights @ squares / totals)
    deviations[deviations < TINY] = 1
    return means, deviations, weights @ (squares * offsets) / totals / deviations**3
