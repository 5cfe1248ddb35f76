"""The score behind `cluster_scorer`: a silhouette in the columns that tell the clusters apart."""

import numpy as np
from sklearn.metrics import silhouette_score
from sklearn.preprocessing import minmax_scale

from clustering._core.types import Floats
from clustering._explain.groups import Groups
from clustering._explain.profile.traits import IS_LEVEL, Traits, coordinates
from clustering._stats.relevance import by_chance
from clustering._stats.steps import recording_steps

# The silhouette is quadratic, so it takes about this many rows, in the most telling traits.
SCORED_ROWS, SCORED_TRAITS = 3_000, 1_000


def score(groups: Groups) -> float:
    """The silhouette with each trait scaled by what it tells, times all that they tell."""
    k = len(groups.clusters)
    if not 1 < k < groups.n:
        return 0.0
    traits = coordinates(groups)
    chance = by_chance(k - 1, groups.n, max(len(traits), 1))
    portions = _portions_of_columns(traits)
    explained = traits.between_share(groups.n)
    best = np.argsort(-explained * portions, kind="stable")[:SCORED_TRAITS]
    traits, portions, explained = traits[best], portions[best], explained[best]

    cells, codes, *_ = groups.sample(traits.column, SCORED_ROWS)
    values = traits.measure(cells)
    is_gap = np.isnan(values)
    points = minmax_scale(traits.standardized(values))

    seen = points.var(axis=0)
    hidden = recording_steps(np.where(is_gap, np.nan, points)).hidden_variances
    explained = explained * np.divide(seen, seen + hidden, out=np.zeros_like(seen), where=seen > 0)
    told = portions * np.maximum(explained - chance, 0)
    if not told.any() or not 1 < len(np.unique(codes)) < len(codes):
        return 0.0
    return float(silhouette_score(points * np.sqrt(told), codes) * told.sum())


def _portions_of_columns(traits: Traits) -> Floats:
    """1 for a number. The levels of a category divide 1 by their variances, so it counts once."""
    is_level = traits.asking(IS_LEVEL)
    variances = np.square(traits.spread, out=np.ones(len(traits)), where=is_level)
    of_column = np.bincount(traits.column, variances)[traits.column]
    return np.divide(variances, of_column, out=np.zeros(len(traits)), where=of_column > 0)
