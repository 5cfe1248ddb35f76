"""The score behind `cluster_scorer`: a silhouette in the columns that tell the clusters apart."""

import numpy as np
from scipy import stats
from sklearn.metrics import silhouette_score
from sklearn.preprocessing import minmax_scale

from clustering._core.types import Bools, Floats
from clustering._explain.groups import Groups
from clustering._explain.traits import IS_LEVEL, Traits, coordinates

# The silhouette is quadratic, so it takes about this many rows, in the most telling traits.
SCORED_ROWS, SCORED_TRAITS = 3_000, 1_000
# The chance that some irrelevant column counts.
FALSE_ALARMS = 0.05


def score(groups: Groups) -> float:
    """The silhouette with each trait scaled by what it tells, times all that they tell."""
    k = len(groups.clusters)
    if not 1 < k < groups.n:
        return 0.0
    traits = coordinates(groups)
    chance = _chance_share(groups.n, k, len(traits))
    portions = _portions_of_columns(traits)
    explained = traits.between_share(groups.n)
    best = np.argsort(-explained * portions, kind="stable")[:SCORED_TRAITS]
    traits, portions, explained = traits[best], portions[best], explained[best]

    cells, codes, _ = groups.sample(traits.column, SCORED_ROWS)
    values = traits.measure(cells)
    is_gap = np.isnan(values)
    points = minmax_scale(traits.standardized(values))

    explained = explained * (1 - _rounding_share(points, is_gap))
    told = portions * np.maximum(explained - chance, 0)
    if not told.any() or not 1 < len(np.unique(codes)) < len(codes):
        return 0.0
    return float(silhouette_score(points * np.sqrt(told), codes) * told.sum())


def _chance_share(n: int, k: int, n_traits: int) -> float:
    """The share of its variance that k clusters seldom explain in any irrelevant trait."""
    return float(stats.beta.isf(FALSE_ALARMS / n_traits, (k - 1) / 2, (n - k) / 2))


def _portions_of_columns(traits: Traits) -> Floats:
    """1 for a number. The levels of a category divide 1 by their variances, so it counts once."""
    is_level = traits.asking(IS_LEVEL)
    variances = np.square(traits.spread, out=np.ones(len(traits)), where=is_level)
    of_column = np.bincount(traits.column, variances)[traits.column]
    return np.divide(variances, of_column, out=np.zeros(len(traits)), where=of_column > 0)


def _rounding_share(points: Floats, is_gap: Bools) -> Floats:
    """The share of each trait's variance that no clusters can explain, as rounding has hidden it.

    A value recorded in steps of s has lost a variance of s²/12. Without that, a split along one
    binary column would explain all of it.
    """
    rising = np.sort(np.where(is_gap, np.nan, points), axis=0)
    jumps = np.diff(rising, axis=0)
    is_jump = jumps > 0
    least = jumps.min(axis=0, where=is_jump, initial=1)
    greatest = jumps.max(axis=0, where=is_jump, initial=0)
    # The third of three values is often a mean that was put in for the gaps.
    has_three_values = is_jump.sum(axis=0) == 2
    hidden = np.where(has_three_values, greatest, least) ** 2 / 12
    return hidden / (points.var(axis=0) + hidden)
