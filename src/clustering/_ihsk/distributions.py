"""The component distributions of the mixture: one class for each kind of column.

- `MultivariateT` models numeric columns, which a `Standardizer` has prepared.
- `Categorical` models categories, and numbers that have only two values.
- A zero-inflated column is in both, as a hurdle model: `Categorical` says whether the value is at
  the point mass, and `MultivariateT` how large it is if not.

An instance holds the parameters of all k clusters in some columns. It is called a *part* of the
mixture, and both kinds have these methods, which `mixture.Mixture` only adds up:

    design        the rows as its design matrix, which EM builds once and reuses
    log_density   for the E step, (k, n), with the scale weights that the M step takes
    m_step        the parameters that fit weighted responsibilities
    coordinates   the rows as points for k-means
    relevance     how well each column separates the clusters
    deviance      for outlier scores
    take          some of the clusters
    n_parameters  for BIC

Missing values are taken as missing at random, so a row's density is the marginal one of its
observed columns. The rows come as `X_scaled`, (n, columns): numbers whose bulk runs from 0 to 1,
codes for levels, and NaN for a missing value. Index i is a row, j a cluster, and f a column.
"""

from __future__ import annotations

from dataclasses import field, replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import rel_entr
from typing_extensions import Self

from clustering._core.model import Record
from clustering._core.stats import (
    TINY,
    column_resolution,
    correlation_ratio,
    excess_relevance,
    weighted_moments,
)
from clustering._core.types import Bools, Floats, Ints

# Scale weights of 1, for any number of clusters and rows.
UNSCALED: Floats = np.ones(1)

# --- Numeric columns: the multivariate t distribution ---

# The degrees of freedom, ν. A heuristic: values from 4 to 30 do about as well.
DOF = 8.0
# With this ν, the t distribution equals the Gaussian to the last digit.
GAUSSIAN_DOF = 1e30
# Two heuristics shrink a cluster's variance toward the pooled one. It gets this many pseudo-rows of
# the pooled variance, and then this exponent in a geometric mean with it.
VARIANCE_PRIOR_ROWS, OWN_VARIANCE_EXPONENT = 5, 0.8
# The correlation has at most this many factors, which keeps a step linear in the columns.
N_FACTORS = 4
# A resource limit: in up to this many columns, a flexible covariance is full, with d − 1 factors.
# In more columns it has N_FACTORS.
MAX_FULL_COVARIANCE_COLUMNS = 10
# It gets this many pseudo-rows of the pooled covariance for each column (a heuristic).
COVARIANCE_PRIOR_ROWS_PER_COLUMN = 2
# A factor keeps at least this share of its variance, so that the next step has its direction.
MIN_FACTOR_SHARE = 1e-3
# Added to divisors. It keeps the mean of no rows at 0, which is the table's mean, and a
# rank-deficient system solvable.
EPSILON = 1e-9


class Shrinkage(Record, tag="mixture.trust"):
    """Shrinkage of a correlation matrix toward the identity.

    With n rows and d columns, the off-diagonal entries are multiplied by
    max_retained · n / (n + rows_per_column · d).
    """

    max_retained: float
    rows_per_column: float


# Both are heuristics. The shared correlation is shrunk so that it cannot absorb the differences
# between clusters. Where examples hold the clusters apart it cannot do so, and is shrunk less.
STRONG_SHRINKAGE, WEAK_SHRINKAGE = Shrinkage(0.75, 4), Shrinkage(0.95, 0.3)


class NumericDesign(NamedTuple):
    """The design matrix of standardized numbers, (n, d), with 0 for a missing value."""

    values: Floats
    squares: Floats
    # 1 where a value is observed. If all are, it is (1, d), and that row stands for all.
    observed: Floats

    @classmethod
    def of(cls, standardized: Floats) -> Self:
        """From standardized numbers that have NaN for a missing value."""
        is_missing = np.isnan(standardized)
        if not is_missing.any():
            return cls(standardized, standardized**2, np.ones((1, standardized.shape[1])))
        values = np.where(is_missing, 0, standardized)
        return cls(values, values**2, 1.0 - is_missing)

    def counts(self, weights: Floats) -> Floats:
        """The total weight of each column's observed values: (m, d), for weights (m, n)."""
        if len(self.observed) == 1:
            return weights.sum(axis=1, keepdims=True) * self.observed
        return weights @ self.observed


class MultivariateT(Record, tag="mixture.numbers"):
    """A multivariate t distribution for each cluster (Peel and McLachlan, 2000).

    Cluster j has the location μⱼ and the scale matrix Σⱼ = Dⱼ^½ R Dⱼ^½, where Dⱼ is the diagonal
    matrix of its variances, and R = Ψ + Λ Λᵀ is a correlation matrix. As in factor analysis, Λ
    holds the loadings, and the diagonal Ψ the uniquenesses. ν is fixed, not estimated.

    The covariance has two settings, which differ only in the M step:

    - *Shared*: all clusters have one R, which is shrunk toward the identity. It suits most tables.
    - *Flexible*: each cluster has its own R, unshrunk. That finds thin and tilted clusters, such as
      two trend lines, species that differ in shape while size sets every measurement, or seasonal
      curves of any size. `model_selection` chooses between the two.
    """

    standardizer: Standardizer
    # The weight of these columns: their log density counts this many times.
    weight: float
    means: Floats  # (k, d)
    variances: Floats  # (k, d)
    loadings: Floats  # (d, q) for q factors; (k, d, q) if flexible
    dof: float = DOF
    shrinkage: Shrinkage = STRONG_SHRINKAGE

    @classmethod
    def unfitted(cls, standardizer: Standardizer, weight: float, shrinkage: Shrinkage) -> Self:
        """One standard cluster, with arbitrary loadings for the power method to start from."""
        d = len(standardizer.columns)
        loadings = np.random.default_rng(0).uniform(-1, 1, (d, min(d, N_FACTORS))) / N_FACTORS
        means, variances = np.zeros((1, d)), np.ones((1, d))
        return cls(standardizer, weight, means, variances, loadings, DOF, shrinkage)

    @property
    def columns(self) -> Ints:
        return self.standardizer.columns

    @property
    def uniquenesses(self) -> Floats:
        """The diagonal of Ψ: the share of each column's variance that no factor explains."""
        return 1 - np.square(self.loadings).sum(axis=-1)

    @property
    def n_parameters(self) -> int:
        """The means, the variances, and the loadings, which are fixed only up to a rotation."""
        q, m, d = self._factors.shape
        return 2 * self.means.size + m * min(d * q - q * (q - 1) // 2, d * (d - 1) // 2)

    @property
    def is_flexible(self) -> bool:
        """Whether each cluster has its own correlation."""
        return self.loadings.ndim == 3

    def design(self, X_scaled: Floats) -> NumericDesign:
        """The design matrix of these rows."""
        return NumericDesign.of(self.standardizer.transform(X_scaled))

    def log_density(self, design: NumericDesign) -> tuple[Floats, Floats]:
        """The log densities, and the scale weights u of the E step. Both are (k, n).

        With δ² the squared Mahalanobis distance over the p columns that a row has,

            log f = −(log |Σⱼ| + (ν + p) · log(1 + δ² / ν)) / 2,      u = (ν + p) / (ν + δ²).

        The normalizing constant is the same in every cluster and is left out, so a row with
        nothing observed has 0. u falls with distance, so outliers count for little in the M step.
        """
        distances, log_determinants = self._mahalanobis(design)
        exponent = self.dof + design.observed.sum(axis=1)
        log_densities = -(log_determinants + exponent * np.log1p(distances / self.dof)) / 2
        return log_densities, exponent / (self.dof + distances)

    def m_step(self, design: NumericDesign, weights: Floats, scale_weights: Floats) -> Self:
        """The M step, with shrinkage. `weights` is r, the responsibilities times the row weights.

            μⱼ = Σᵢ rᵢⱼ uᵢⱼ xᵢ / Σᵢ rᵢⱼ uᵢⱼ,      Dⱼ = Σᵢ rᵢⱼ uᵢⱼ (xᵢ − μⱼ)² / Σᵢ rᵢⱼ

        Dⱼ is then shrunk toward the pooled variances, and R toward the identity. r and u are
        (k, n). Each sum runs over the rows that have the column: missing values are skipped, where
        exact EM would put in their conditional expectations.
        """
        # u is rescaled to average 1, as in Kent, Tyler and Vardi (1994). Otherwise the floor under
        # the variances would raise u, and u the variances, step after step.
        robust_weights = weights * scale_weights
        robust_weights *= weights.sum() / robust_weights.sum()
        if self.is_flexible:
            return self._flexible_m_step(design, weights, robust_weights)
        sums = robust_weights @ design.values
        means = sums / (design.counts(robust_weights) + EPSILON)

        counts = design.counts(weights)
        n_observed = counts.sum(axis=0)
        squares = np.maximum(robust_weights @ design.squares - means * sums, 0)
        pooled = squares.sum(axis=0) / (n_observed + EPSILON)
        own = (squares + VARIANCE_PRIOR_ROWS * pooled) / (counts + VARIANCE_PRIOR_ROWS)
        floors, exponent = self.standardizer.variance_floors, OWN_VARIANCE_EXPONENT
        variances = (own + floors) ** exponent * (pooled + floors) ** (1 - exponent)

        moved = replace(self, means=means, variances=variances)
        factors = moved._power_step(design, robust_weights, n_observed)
        trace = ((squares / variances).sum(axis=0) / (n_observed + EPSILON)).sum()
        return replace(moved, loadings=self._shrunk_loadings(factors, trace, n_observed.max()))

    def coordinates(self, design: NumericDesign, level_scale: float) -> Floats:
        """The rows as points for k-means, which are their z-scores."""
        return design.values

    def relevance(self, design: NumericDesign, weights: Floats, n_columns: int) -> Floats:
        """Each column's correlation ratio η², as an `excess_relevance` among `n_columns`."""
        counts, variances = design.counts(weights), 1 + self.standardizer.variance_floors
        ratios = correlation_ratio(counts, weights @ design.values, variances)
        return excess_relevance(ratios, len(weights) - 1, counts.sum(axis=0), n_columns)

    def partial_relevance(self, mixing_weights: Floats) -> Floats:
        """Partial η², (d,): that of each column's residual, once the others have predicted it.

        A column with the same mean in all clusters still matters if it tells how large another
        should be. With mⱼ the standardized offset of cluster j from the overall mean, the ratio of
        the residual's variance between clusters to that within is Σⱼ πⱼ (R⁻¹ mⱼ)_f² / (R⁻¹)_ff.
        """
        pooled = self.pooled(mixing_weights)
        # By Woodbury's identity, R⁻¹ = Ψ⁻¹ − Wᵀ W, where W = L⁻¹ Λᵀ Ψ⁻¹ as in `_mahalanobis`.
        capacitance = pooled._capacitances(np.ones((1, len(self.columns))))
        W = _cholesky_whiten(capacitance, pooled._directions)[0][:, 0]
        precisions = 1 / pooled.uniquenesses - np.square(W).sum(axis=0)

        offsets = (self.means - mixing_weights @ self.means) / np.sqrt(pooled.variances)
        slopes = offsets / pooled.uniquenesses - offsets @ W.T @ W
        between_over_within = mixing_weights @ np.square(slopes) / precisions
        return between_over_within / (1 + between_over_within)

    def deviance(self, X_scaled: Floats, labels: Ints) -> Floats:
        """(3, n): each row's δ² from its own cluster, and the mean and variance expected of it.

        In a Gaussian cluster δ² is χ²(p), with mean p and variance 2p. A t distribution fits such
        a cluster with variances that are about 1/ν too small, which is corrected here.
        """
        design = NumericDesign.of(self.standardizer.extrapolate(X_scaled))
        distances, _ = self._mahalanobis(design)
        n_observed = np.broadcast_to(design.observed.sum(axis=1), len(labels))
        own = distances[labels, np.arange(len(labels))] / (1 + 1 / self.dof)
        return np.array([own, n_observed, 2 * n_observed])

    def take(self, clusters: Ints) -> Self:
        """These clusters, in this order."""
        part = replace(self, means=self.means[clusters], variances=self.variances[clusters])
        return replace(part, loadings=self.loadings[clusters]) if self.is_flexible else part

    def restrict(self, mask: Bools, numbers: Ints) -> Self:
        """The marginal distribution of the columns in the mask. Column f becomes numbers[f]."""
        kept = mask[self.columns]
        means, variances = self.means[:, kept], self.variances[:, kept]
        part = replace(self, means=means, variances=variances, loadings=self.loadings[..., kept, :])
        return replace(part, standardizer=self.standardizer.restrict(mask, numbers))

    def as_flexible(self) -> Self:
        """The same distributions, but the next M step gives each cluster its own correlation."""
        return replace(self, loadings=np.tile(self.loadings, (len(self.means), 1, 1)))

    def pooled(self, mixing_weights: Floats) -> Self:
        """Gaussians at the same means, which share the clusters' mean covariance."""
        variances, loadings = mixing_weights @ self.variances, self.loadings
        if self.is_flexible:
            factors = loadings * np.sqrt(self.variances)[..., None]
            covariance = np.tensordot(mixing_weights, factors @ factors.swapaxes(1, 2), axes=1)
            np.fill_diagonal(covariance, variances)
            (variances,), (loadings,) = _factor_analysis(covariance[None])
        return replace(self.as_gaussian(variances), loadings=loadings)

    def as_gaussian(self, variance: float | Floats) -> Self:
        """Gaussians at the same means, with no correlation, that share this variance: 1 or (d,)."""
        variances = np.ones_like(self.variances) * variance
        no_factors = np.zeros((len(self.columns), 0))
        return replace(self, variances=variances, loadings=no_factors, dof=GAUSSIAN_DOF)

    def _mahalanobis(self, design: NumericDesign) -> tuple[Floats, Floats]:
        """δ² and log |Σⱼ| over each row's observed columns. Both broadcast to (k, n).

        With z = Dⱼ^−½ (x − μⱼ) and the q × q capacitance matrix M = I + Λᵀ Ψ⁻¹ Λ, Woodbury's
        identity and the matrix determinant lemma give

            δ² = zᵀ Ψ⁻¹ z − (Λᵀ Ψ⁻¹ z)ᵀ M⁻¹ (Λᵀ Ψ⁻¹ z),      |Σⱼ| = |Dⱼ Ψ| · |M|.
        """
        observed, precisions = design.observed, 1 / (self.variances * self.uniquenesses)
        distances = precisions @ design.squares.T
        distances -= 2 * precisions * self.means @ design.values.T
        distances += precisions * self.means**2 @ observed.T
        log_determinants = -np.log(precisions) @ observed.T

        capacitances = self._capacitances(observed)
        if len(observed) == 1:  # All rows share one M, so L⁻¹ is applied once, and not to each.
            directions, pivots = _cholesky_whiten(capacitances, self._directions)
            scores = self._project(design, directions)
        else:
            scores, pivots = _cholesky_whiten(capacitances, self._project(design, self._directions))
        distances -= np.square(scores, out=scores).sum(axis=0)
        return np.maximum(distances, 0), log_determinants + np.log(pivots).sum(axis=0)

    @property
    def _factors(self) -> Floats:
        """Λᵀ as (q, m, d), where m is k if each cluster has its own, and otherwise 1."""
        return (self.loadings if self.is_flexible else self.loadings[None]).transpose(2, 0, 1)

    @property
    def _directions(self) -> Floats:
        """Λᵀ Ψ⁻¹, (q, m, d)."""
        return self._factors / self.uniquenesses

    def _capacitances(self, observed: Floats) -> Floats:
        """M = I + Λᵀ Ψ⁻¹ Λ over each row's observed columns, (q, q, m, n)."""
        products = self._directions[:, None] * self._factors
        return _times_transpose(products, observed) + np.eye(len(products))[..., None, None]

    def _project(self, design: NumericDesign, directions: Floats) -> Floats:
        """directions · z for every row and cluster: (q, k, n), for directions (q, m, d)."""
        slopes = directions / np.sqrt(self.variances)
        scores = _times_transpose(slopes, design.values)
        scores -= _times_transpose(slopes * self.means, design.observed)
        return scores

    def _power_step(self, design: NumericDesign, weights: Floats, n_observed: Floats) -> Floats:
        """One step of the block power method on C = Σᵢⱼ wᵢⱼ zᵢⱼ zᵢⱼᵀ / n, which is never formed.

        Returns F, (d, q), such that F Fᵀ = C Λ (Λᵀ C Λ)⁻¹ Λᵀ C. That is the Nyström approximation
        of C from the current loadings, and equals C if there are as many factors as columns.
        """
        (d, q), (k, n) = self.loadings.shape, weights.shape
        per_row = 1 / np.sqrt(n_observed[:, None] + EPSILON)
        scores = (self._project(design, self._factors * per_row.T) * weights).reshape(q * k, n)
        sums = (scores @ design.values).reshape(q, k, d)
        sums -= design.counts(scores).reshape(q, k, d) * self.means
        product = (sums / np.sqrt(self.variances)).sum(axis=1) * per_row.T  # Λᵀ C
        eigenvalues, rotation = np.linalg.eigh(product @ self.loadings)
        return product.T @ rotation / np.sqrt(np.maximum(eigenvalues, EPSILON))

    def _shrunk_loadings(self, factors: Floats, trace: float, n_rows: float) -> Floats:
        """Λ, from the factors F of a matrix C with this trace. See `Shrinkage`.

        As in probabilistic PCA (Tipping and Bishop, 1999), each factor keeps only its variance
        beyond the mean of the eigenvalues that are left out. No communality may exceed 1.
        """
        d, q = factors.shape
        if d > q:
            eigenvalues, rotation = np.linalg.eigh(factors.T @ factors)
            noise = max(trace - eigenvalues.sum(), 0) / (d - q)
            signal_shares = np.maximum(1 - noise / (eigenvalues + EPSILON), MIN_FACTOR_SHARE)
            factors = factors @ rotation * np.sqrt(signal_shares)
        communalities = np.square(factors).sum(axis=1, keepdims=True)
        shrinkage = self.shrinkage
        retained = shrinkage.max_retained * n_rows / (n_rows + shrinkage.rows_per_column * d)
        return factors * np.sqrt(retained / np.maximum(communalities, 1))

    def _flexible_m_step(
        self, design: NumericDesign, weights: Floats, robust_weights: Floats
    ) -> Self:
        """The M step for a full Σⱼ in each cluster. `weights` is r, and `robust_weights` is r·u.

        With Sⱼ = Σᵢ rᵢⱼ uᵢⱼ (xᵢ − μⱼ)(xᵢ − μⱼ)ᵀ, and a prior of n₀ rows of the pooled covariance S,

            Σⱼ = (Sⱼ + n₀ S) / (Σᵢ rᵢⱼ + n₀).

        A missing value enters by its conditional moments, as in exact EM (Ghahramani and Jordan,
        1994). To skip it would blur a thin cluster.
        """
        values, scatters = self.impute(design, weights)
        weighted = values.swapaxes(1, 2) * robust_weights[:, None]
        sums = weighted.sum(axis=2)
        means = sums / (robust_weights.sum(axis=1, keepdims=True) + EPSILON)
        scatters += weighted @ values - means[:, :, None] * sums[:, None]

        sizes = weights.sum(axis=1)[:, None, None]
        pooled = scatters.sum(axis=0) / sizes.sum()
        prior_rows = COVARIANCE_PRIOR_ROWS_PER_COLUMN * len(self.columns)
        covariances = (scatters + prior_rows * pooled) / (sizes + prior_rows)
        covariances += np.diag(self.standardizer.variance_floors)
        variances, loadings = _factor_analysis(covariances)
        return replace(self, means=means, variances=variances, loadings=loadings)

    def impute(self, design: NumericDesign, weights: Floats) -> tuple[Floats, Floats]:
        """The rows with each missing value at its conditional mean, and what that leaves unknown.

        The first is (k, n, d), as each cluster expects other values, or (1, n, d). The second is
        the weighted sum of the rows' conditional covariances, (k, d, d), for weights (k, n). Given
        the observed columns, the factors have the mean M⁻¹ Λᵀ Ψ⁻¹ z and the covariance M⁻¹.
        """
        d = len(self.columns)
        if len(design.observed) == 1:
            return design.values[None], np.zeros((len(weights), d, d))
        rows = np.flatnonzero(~design.observed.all(axis=1))
        incomplete, weights = NumericDesign(*(each[rows] for each in design)), weights[:, rows]
        is_missing, capacitances = 1 - incomplete.observed, self._capacitances(incomplete.observed)

        scores = self._project(incomplete, self._directions)
        scores, _ = _cholesky_whiten(capacitances.copy(), scores)
        slopes: Floats = (self._factors * np.sqrt(self.variances))[..., None] * is_missing.T
        slopes, _ = _cholesky_whiten(capacitances[:, :, :, None], slopes)  # (q, k, d, rows)

        values = np.tile(design.values, (len(self.means), 1, 1))
        values[:, rows] += self.means[:, None] * is_missing
        values[:, rows] += np.einsum("qkdn,qkn->knd", slopes, scores)
        by_factors = ((slopes * weights[:, None]) @ slopes.swapaxes(2, 3)).sum(axis=0)
        by_column = weights @ is_missing * self.variances * self.uniquenesses
        return values, by_factors + by_column[:, None] * np.eye(d)


def _factor_analysis(covariances: Floats) -> tuple[Floats, Floats]:
    """The variances and loadings of some covariances: (m, d, d) to (m, d) and (m, d, q).

    This is Jöreskog's (1969) image factor analysis. Each column is scaled by the standard deviation
    that is left when the others have predicted it, and probabilistic PCA follows. It needs no
    iteration, and is exact if there are d − 1 factors.
    """
    residual_variances = 1 / np.linalg.inv(covariances).diagonal(axis1=1, axis2=2)
    scales = np.sqrt(residual_variances)[..., None]
    eigenvalues, axes = np.linalg.eigh(covariances / scales / scales.swapaxes(1, 2))
    d = covariances.shape[1]
    n_left_out = 1 if d <= MAX_FULL_COVARIANCE_COLUMNS else d - N_FACTORS
    noise = eigenvalues[:, :n_left_out].mean(axis=1, keepdims=True)
    signal = np.maximum(eigenvalues[:, n_left_out:] - noise, 0)
    factors = scales * axes[..., n_left_out:] * np.sqrt(signal)[:, None]
    variances = noise * residual_variances + np.square(factors).sum(axis=2)
    return variances, factors / np.sqrt(variances)[..., None]


def _times_transpose(stacked: Floats, rows: Floats) -> Floats:
    """stacked @ rowsᵀ, (..., d) to (..., n). One matrix product is quicker than a stack of them."""
    return (stacked.reshape(-1, rows.shape[1]) @ rows.T).reshape(*stacked.shape[:-1], len(rows))


def _cholesky_whiten(matrices: Floats, vectors: Floats) -> tuple[Floats, Floats]:
    """L⁻¹ v and the pivots diag(L)², where M = L Lᵀ, for many M at once.

    The squares of L⁻¹ v sum to vᵀ M⁻¹ v, and the product of the pivots is |M|. matrices is
    (q, q, ...) and vectors is (q, ...), and both are overwritten. To eliminate in all of them at
    once is far quicker than a call of LAPACK for each.
    """
    for i in range(len(matrices)):
        multipliers = matrices[i + 1 :, i] / matrices[i, i]
        matrices[i + 1 :, i + 1 :] -= multipliers[:, None] * matrices[i, i + 1 :]
        vectors[i + 1 :] -= multipliers * vectors[i]
    pivots = np.einsum("ii...->i...", matrices)
    vectors /= np.sqrt(pivots)
    return vectors, pivots


# --- Categorical columns: the latent class model ---

# Each level gets this many pseudo-rows, spread over the clusters by their sizes (a heuristic). So a
# rare level says little, and a row cannot hold itself in its cluster by a level of its own.
LEVEL_PRIOR_ROWS = 1
# A resource limit: k-means sees only a column's first levels, which are the most common.
MAX_COORDINATE_LEVELS = 24


class Categorical(Record, tag="mixture.categories"):
    """A probability for each level in each cluster. Columns are independent within a cluster.

    The levels of all columns stand side by side, as in a one-hot encoding.
    """

    columns: Ints
    n_levels: Ints
    # For a hurdle, the place of its point mass; otherwise NaN. Level 0 is "at it", and 1 is "not".
    point_masses: Floats
    # The weight of these columns: their log density counts this many times.
    weight: float
    # (k, levels). It is empty until the first M step.
    log_probs: Floats = field(default_factory=lambda: np.empty((0, 0)))

    @property
    def n_parameters(self) -> int:
        """The probabilities, of which each column's last follows from the others."""
        return len(self.log_probs) * int((self.n_levels - 1).sum())

    def design(self, X_scaled: Floats) -> csr_array:
        """The one-hot design matrix, (n, levels). An unknown level is like a missing value."""
        values = X_scaled[:, self.columns]
        is_hurdle = ~np.isnan(self.point_masses + values)
        codes = np.where(is_hurdle, ~_is_at(self.point_masses, values), np.rint(values))
        is_observed = (codes >= 0) & (codes < self.n_levels)
        levels = (self._first_levels + codes)[is_observed].astype(np.intp)
        row_starts = np.append(0, is_observed.sum(axis=1).cumsum())
        shape = len(codes), self.n_levels.sum()
        return csr_array((np.ones(len(levels)), levels, row_starts), shape)

    def log_density(self, design: csr_array) -> tuple[Floats, Floats]:
        """Σ_f log P(x_f | cluster j) over each row's observed columns, (k, n). No row is scaled."""
        return (design @ self.log_probs.T).T, UNSCALED

    def m_step(self, design: csr_array, weights: Floats, scale_weights: Floats) -> Self:
        """The M step: each level's weighted frequency in each cluster, with additive smoothing."""
        sizes = weights.sum(axis=1, keepdims=True) + 1
        counts = weights @ design + LEVEL_PRIOR_ROWS * sizes / sizes.sum()
        return replace(self, log_probs=np.log(counts / self._column_sums(counts)))

    def coordinates(self, design: csr_array, level_scale: float) -> Floats:
        """The rows as points for k-means: indicators, less the first cluster's probabilities.

        Two levels are √2 · `level_scale` apart, and a missing value is at the origin.
        """
        column_of = np.arange(len(self.columns)).repeat(self.n_levels)
        is_shown = np.arange(len(column_of)) - self._first_levels[column_of] < MAX_COORDINATE_LEVELS
        rows, levels = design.nonzero()
        observed = np.zeros((design.shape[0], len(self.columns)))
        observed[rows, column_of[levels]] = 1
        expected = observed[:, column_of[is_shown]] * np.exp(self.log_probs[0, is_shown])
        return level_scale * (design[:, is_shown].toarray() - expected)

    def relevance(self, design: csr_array, weights: Floats, n_columns: int) -> Floats:
        """Each column's 1 − exp(−2 I(column; cluster)), as an `excess_relevance` among `n_columns`.

        That is Linfoot's informational coefficient of correlation, squared. A Gaussian column with
        the correlation ratio η² has the mutual information I = −log(1 − η²) / 2, so this is the η²
        that would be as informative.
        """
        counts = weights @ design  # The contingency tables of all columns, side by side.
        sizes = self._column_sums(counts) + TINY
        terms = rel_entr(counts, sizes / sizes.sum(axis=0) * counts.sum(axis=0) + TINY)
        totals, n_observed = np.add.reduceat([terms, counts], self._first_levels, 2).sum(axis=1)
        information, dof = totals / (n_observed + TINY), (len(weights) - 1) * (self.n_levels - 1)
        return excess_relevance(-np.expm1(-2 * information), dof, n_observed, n_columns)

    def deviance(self, X_scaled: Floats, labels: Ints) -> Floats:
        """(3, n): each row's deviance in its own cluster, and the mean and variance expected of it.

        The deviance is Σ_f 2 · log(P(the likeliest level) / P(x_f)).
        """
        likeliest = np.maximum.reduceat(self.log_probs, self._first_levels, axis=1)
        deviances = 2 * (likeliest.repeat(self.n_levels, axis=1) - self.log_probs)
        probs = np.exp(self.log_probs)
        means = self._column_sums(probs * deviances)
        variances = self._column_sums(probs * (deviances - means) ** 2)
        design, own = self.design(X_scaled), (np.arange(len(labels)), labels)
        return np.array([(design @ table.T)[own] for table in (deviances, means, variances)])

    def take(self, clusters: Ints) -> Self:
        """These clusters, in this order."""
        return replace(self, log_probs=self.log_probs[clusters])

    @property
    def _first_levels(self) -> Ints:
        """Where the levels of each column begin."""
        return self.n_levels.cumsum() - self.n_levels

    def _column_sums(self, per_level: Floats) -> Floats:
        """For each level, the sum over all the levels of its column. Both are (k, levels)."""
        sums = np.add.reduceat(per_level, self._first_levels, axis=1)
        return sums.repeat(self.n_levels, axis=1)


# --- Standardizing the numeric columns ---

# The thresholds of this section are heuristics, unless they give another reason.

# A value is clipped to this many ranges outside the bulk, so that one sentinel cannot outvote the
# rest of its row.
MARGIN = 1
# For outlier scores it is clipped only here, where its square is still far from overflow.
MAX_EXTRAPOLATION = 1e6
# A cluster's variance gets a floor: this share of the column's variance, plus the square of this
# share of its resolution. Without the second, a cluster would form on one answer of a rating scale.
VARIANCE_FLOOR, RESOLUTION_FLOOR = 0.003, 0.5
# A point mass has at least this share of the rows, and over this many times as many as each of the
# next few distinct values.
POINT_MASS_SHARE, POINT_MASS_RATIO, POINT_MASS_NEIGHBORS = 0.2, 4, 3
# A column with no more values than this is a rating scale, whose end is an answer like any other.
MAX_RATING_VALUES = 12
# A column whose skewness is over this has a long tail.
MAX_SKEWNESS = 0.75
# asinh is linear up to its scale and logarithmic beyond. These scales are tried in turn, as
# multiples of the distance from the column's short end to its median.
ASINH_SCALES = (4, 2, 1, 0.5, 0.25, 0.1)
# The quantile ratios in `_is_skewed_throughout`. A Gaussian has 1 and 1.44.
MIN_UPPER_RATIO, MAX_LOWER_RATIO = 1.3, 1.1


class Standardizer(Record, tag="mixture.scaling"):
    """The map from the numeric columns of `X_scaled` to what `MultivariateT` models.

    1. A value at its column's point mass becomes missing, as the hurdle accounts for it.
    2. A long-tailed column becomes asinh((x − asinh_shift) / asinh_scale).
    3. Every column is standardized to z-scores.

    Every field has one entry for each numeric column.
    """

    columns: Ints
    # The end of the range, 0 or 1, that holds a point mass; NaN if neither does.
    point_masses: Floats
    asinh_shift: Floats
    # 0 for a column that is not transformed.
    asinh_scale: Floats
    means: Floats
    stds: Floats
    # What the M step adds to the variances, in standardized units.
    variance_floors: Floats

    @classmethod
    def fit(cls, X_scaled: Floats, weights: Floats, columns: Ints) -> Self:
        """Learn all three steps for these columns."""
        point_masses = _find_point_masses(X_scaled[:, columns])
        values = _hide_point_masses(point_masses, X_scaled[:, columns]).clip(-MARGIN, 1 + MARGIN)
        shift, scale = _fit_asinh(values, weights)
        # The asinh stretches the step at the short end most, as from 0 to 1 in a column of counts.
        # The floor must suit that step, or the zeros would form a cluster of their own.
        steps = _apply_asinh(column_resolution(values).sizes[None], np.zeros_like(shift), scale)[0]
        means, stds, _ = weighted_moments(_apply_asinh(values, shift, scale), weights)
        floors = VARIANCE_FLOOR + (RESOLUTION_FLOOR * steps / stds) ** 2
        return cls(columns, point_masses, shift, scale, means, stds, floors)

    @classmethod
    def fit_centering(cls, X_scaled: Floats, weights: Floats, columns: Ints) -> Self:
        """Only center these columns. They keep their range of 1, point masses and long tails."""
        means, _, _ = weighted_moments(X_scaled[:, columns].clip(-MARGIN, 1 + MARGIN), weights)
        zeros = np.zeros(len(columns))
        return cls(columns, zeros + np.nan, zeros, zeros, means, zeros + 1, zeros + TINY)

    def restrict(self, mask: Bools, numbers: Ints) -> Self:
        """The same map, for the columns in the mask. Column f becomes numbers[f]."""
        kept = {name: entries[mask[self.columns]] for name, entries in vars(self).items()}
        return replace(self, **kept | {"columns": numbers[kept["columns"]]})

    def transform(self, X_scaled: Floats) -> Floats:
        """The standardized numbers, (n, d), with values beyond the `MARGIN` clipped."""
        values = _hide_point_masses(self.point_masses, X_scaled[:, self.columns])
        return self._z_scores(values.clip(-MARGIN, 1 + MARGIN))

    def extrapolate(self, X_scaled: Floats) -> Floats:
        """As `transform`, but linear outside the range of 0 to 1, so that outliers stay far."""
        values = _hide_point_masses(self.point_masses, X_scaled[:, self.columns])
        inside = values.clip(0, 1)
        outside = (values - inside).clip(-MAX_EXTRAPOLATION, MAX_EXTRAPOLATION)
        low, high = self._z_scores(np.outer([0.0, 1.0], np.ones(len(self.columns))))
        return self._z_scores(inside) + outside * (high - low)

    def _z_scores(self, values: Floats) -> Floats:
        return (_apply_asinh(values, self.asinh_shift, self.asinh_scale) - self.means) / self.stds


def _find_point_masses(values: Floats) -> Floats:
    """For each column, the end that holds a point mass, as 0 does for spending; or NaN."""
    point_masses = np.full(values.shape[1], np.nan)
    values, n_observed = values.clip(0, 1), np.count_nonzero(~np.isnan(values), axis=0)
    for end in 0, 1:
        n_at_end = np.count_nonzero(values == end, axis=0)
        for column in np.flatnonzero(n_at_end >= POINT_MASS_SHARE * n_observed):
            from_end = np.abs(values[:, column] - end)
            _, counts = np.unique(from_end[~np.isnan(from_end)], return_counts=True)
            beside = counts[1 : 1 + POINT_MASS_NEIGHBORS].max(initial=0)
            if len(counts) > MAX_RATING_VALUES and counts[0] > POINT_MASS_RATIO * beside:
                point_masses[column] = end
    return point_masses


def _is_at(point_masses: Floats, values: Floats) -> Bools:
    """Whether each value is at its column's point mass, or beyond it."""
    return values.clip(0, 1) == point_masses


def _hide_point_masses(point_masses: Floats, values: Floats) -> Floats:
    """The values, with NaN for those at a point mass."""
    if np.isnan(point_masses).all():
        return values
    return np.where(_is_at(point_masses, values), np.nan, values)


def _fit_asinh(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Each column's shift and scale, for the mildest asinh that removes its long tail.

    The shift is the column's short end, 0 or 1. A column without a long tail gets a scale of 0.
    """
    _, _, skewness = weighted_moments(values.clip(0, 1), weights)
    shift, scale = np.where(skewness < 0, 1.0, 0.0), np.zeros(len(skewness))
    skewed = np.flatnonzero(np.abs(skewness) > MAX_SKEWNESS)
    from_end = np.abs(values[:, skewed].clip(0, 1) - shift[skewed])
    medians = np.array([np.median(column[column > 0]) for column in from_end.T])
    has_tail = np.array([_is_skewed_throughout(column) for column in from_end.T], bool)
    for multiple in ASINH_SCALES:
        scale[skewed[has_tail]] = multiple * medians[has_tail]
        transformed = np.arcsinh(from_end[:, has_tail] / scale[skewed[has_tail]])
        _, _, skewness = weighted_moments(transformed, weights)
        has_tail[has_tail] = skewness > MAX_SKEWNESS
    return shift, scale


def _is_skewed_throughout(column: Floats) -> bool:
    """Whether the bulk of a right-skewed column leans right too, and ends bluntly on the left.

    Incomes and counts do. A small, far cluster also skews a column, and a logarithm would squash
    it. But it leaves the other rows symmetric, or their left side tapering.
    """
    p2, p10, p20, median, p90 = np.nanquantile(column, [0.02, 0.1, 0.2, 0.5, 0.9], method="lower")
    leans = p90 - median >= MIN_UPPER_RATIO * (median - p10)
    is_blunt = p20 - p2 <= MAX_LOWER_RATIO * (median - p20) or p20 == median
    return bool(leans and is_blunt)


def _apply_asinh(values: Floats, shift: Floats, scale: Floats) -> Floats:
    """asinh((x − shift) / scale) in place, where scale > 0: a logarithm that also takes x ≤ 0."""
    tailed = np.flatnonzero(scale)
    values[:, tailed] = np.arcsinh((values[:, tailed] - shift[tailed]) / scale[tailed])
    return values
