"""The robust method's harmonies: mixtures, scored by how much likelier they make the rows.

Masks are not left to chance. They begin as groups of dependent columns, and after every step of
EM they are chosen afresh from how well each column tells the clusters apart.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from clustering._algorithms.ihsk.cycle import batches, members
from clustering._algorithms.ihsk.harmony import Harmonies, Settings
from clustering._algorithms.ihsk.robust import em
from clustering._algorithms.ihsk.robust.first import principal_scales, promising_masks, rough_labels
from clustering._algorithms.ihsk.robust.fitness import gain
from clustering._algorithms.ihsk.robust.selection import beyond_chance, chance_gain, select
from clustering._algorithms.ihsk.robust.table import SearchTable
from clustering._core.distances import accurate_distances, locate_minimum, squared_norms
from clustering._core.sampling import new_seed
from clustering._core.threads import parallel_map
from clustering._core.types import Bools, Floats, Ints

# The steps of EM before a first harmony is scored, and before an improvised one is.
FIRST_STEPS, STEPS = 1, 4
# The search ends after this many rounds without gain, and one more for each cluster.
PATIENCE = 2
# A harmony has converged when another evaluation changes its fitness by less than this. It gets
# at most so many.
TOLERANCE, MAX_EVALUATIONS = 2e-4, 8


class Draft(NamedTuple):
    """Harmonies whose centers are yet to be fitted, and the covariances to share out rows by."""

    harmonies: Harmonies
    covariances: Floats


class Robust:
    """The robust steps, for k clusters."""

    def __init__(self, table: SearchTable, k: int, settings: Settings) -> None:
        self._table, self._k, self._settings = table, k, settings
        self._chance = chance_gain((k - 1) * table.freedom, table.n_all_columns)
        self.patience = PATIENCE + k

    def first_harmonies(self, count: int, rng: Generator) -> Harmonies:
        """Partitions by k-means: half on promising columns, and half on principal components."""
        table, n_principal = self._table, count // 2
        masks = promising_masks(table.dependence, table.groups, count - n_principal, rng)
        scales = principal_scales(table.principal, self._k, n_principal, rng)
        on_columns = self._started(table.points, table.per_feature(masks).astype(float), rng)
        on_components = self._started(table.principal, scales, rng)
        return Harmonies.joined(on_columns + on_components).pick(rng.permutation(count))

    def _started(self, points: Floats, scales: Floats, rng: Generator) -> list[Harmonies]:
        seed = new_seed(rng)

        def start(part: slice) -> Harmonies:
            own_rng = np.random.default_rng([seed, part.start])
            labels = rough_labels(points, self._k, scales[part], own_rng)
            return self._fitted(members(labels, self._k, points.dtype), FIRST_STEPS)

        return parallel_map(start, self._batches(len(scales)))

    def improvise(self, memory: Harmonies, rng: Generator) -> Draft:
        """Cross each search's best with another; perhaps move a center, or flip a column."""
        table, settings = self._table, self._settings
        n_searches, size, k = memory.shares.shape
        searches = np.arange(n_searches)
        best = memory.pick((searches, memory.fitness.argmax(axis=1)))
        other = memory.pick((searches, rng.integers(size, size=n_searches)))

        # Recall each cluster whole, from either harmony.
        is_others = rng.random((n_searches, k)) < 0.5
        centers = np.where(is_others[..., None], other.centers, best.centers)
        shares = np.where(is_others, other.shares, best.shares)

        # Begin some afresh: those that can best be spared, at rows that are badly served.
        n_fresh = rng.binomial(k, 1 - settings.memory_rate, size=(n_searches, 1))
        is_fresh = _crowding_ranks(centers * best.masks[:, None]) < n_fresh
        for search, cluster in zip(*is_fresh.nonzero(), strict=True):
            centers[search, cluster] = self._far_center(centers[search], best.masks[search], rng)
        shares[is_fresh] = 1 / k

        # Adjust the pitch: add or drop one column, but never the last.
        masks = table.per_column(best.masks)
        column = rng.integers(masks.shape[1], size=n_searches)
        masks[searches, column] ^= rng.random(n_searches) < settings.pitch_rate
        masks[searches, column] |= ~masks.any(axis=1)

        adjusted = best._replace(masks=table.per_feature(masks))
        covariances = em.covariances(table, adjusted)
        return Draft(adjusted._replace(centers=centers, shares=shares), covariances)

    def _far_center(self, centers: Floats, mask: Bools, rng: Generator) -> Floats:
        """Of k random rows, the one that is farthest from all the centers."""
        rows = rng.integers(self._table.n_rows, size=self._k)
        candidates = self._table.centers_at(rows)
        distances = accurate_distances(candidates[:, mask], centers[:, mask])
        return candidates[distances.min(axis=1).argmax()]

    def evaluate(self, draft: Draft) -> Harmonies:
        """Share the rows out among the draft's clusters, and run EM from there."""

        def run(part: slice) -> Harmonies:
            harmonies, covariances = draft.harmonies.pick(part), draft.covariances[part]
            memberships, _ = em.expect(self._table, harmonies, covariances)
            return self._fitted(memberships, STEPS)

        return Harmonies.joined(parallel_map(run, self._batches(len(draft.covariances))))

    def converge(self, harmonies: Harmonies) -> Harmonies:
        """Evaluate each harmony again and again, until its fitness stays put. Works in place."""
        moving = np.flatnonzero(np.isfinite(harmonies.fitness))
        for _ in range(MAX_EVALUATIONS):
            if not len(moving):
                break
            old = harmonies.pick(moving)
            new = self.evaluate(Draft(old, em.covariances(self._table, old)))
            is_valid = np.isfinite(new.fitness)
            for field, new_field in zip(harmonies, new, strict=True):
                field[moving[is_valid]] = new_field[is_valid]
            moving = moving[is_valid & (np.abs(new.fitness - old.fitness) > TOLERANCE)]
        return harmonies

    def bic_gain(self, harmony: Harmonies) -> float:
        """The fitness of a batch of one, as it is fair to compare with other counts of clusters.

        Its parameters have BIC's price in place of chance's. Its shares are not evened, as that
        would pay a large cluster for splitting.
        """
        table = self._table
        selected = table.per_column(harmony.masks[0])
        n_parameters = (self._k - 1) * (1 + table.freedom @ selected)
        surcharge = n_parameters * np.log(table.n_rows) / 2 - self._chance @ selected
        shares = harmony.shares[0]
        refund = shares @ np.log(shares / em.evened(shares))
        return float(harmony.fitness[0] + refund - surcharge / table.n_rows)

    def _fitted(self, memberships: Floats, n_steps: int) -> Harmonies:
        """Run EM. The fitness is the `gain`, less what chance would give the selected columns."""
        table, unscored = self._table, np.zeros(len(memberships))
        for _ in range(n_steps):
            centers, shares = em.maximize(table, memberships)
            selected = self._select(centers, shares)
            harmonies = Harmonies(centers, shares, table.per_feature(selected), unscored)
            covariances = em.covariances(table, harmonies)
            memberships, linear_part = em.expect(table, harmonies, covariances)
        by_chance = selected @ self._chance / table.n_rows
        fitness = gain(table, harmonies, covariances, linear_part) - by_chance
        return harmonies._replace(fitness=np.where(_fills_all(memberships), fitness, -np.inf))

    def _select(self, centers: Floats, shares: Floats) -> Bools:
        table = self._table
        relevances = em.relevances(table, centers, shares)
        excess = beyond_chance(relevances, self._chance, table.n_known, table.n_rows)
        return select(excess, self._settings.selectivity)

    def _batches(self, count: int) -> list[slice]:
        n, width = self._table.features.shape
        return batches(count, self._k * (n + width) + min(width, em.MAX_CORRELATED) ** 2)


def _crowding_ranks(centers: Floats) -> Ints:
    """0 for the center that is nearest to an earlier one, 1 for the next, and so on: (batch, k)."""
    norms, k = squared_norms(centers), centers.shape[1]
    distances = norms[:, :, None] + norms[:, None, :] - 2 * centers @ centers.swapaxes(1, 2)
    is_earlier = np.tri(k, k, -1, bool)
    to_nearest = np.where(is_earlier, distances, np.inf).min(axis=2)
    return to_nearest.argsort(axis=1).argsort(axis=1)


def _fills_all(memberships: Floats) -> Bools:
    """Whether each cluster is the likeliest for some row."""
    labels = locate_minimum(-memberships)
    clusters = np.arange(memberships.shape[1], dtype=labels.dtype)
    is_member = labels[:, None, :] == clusters[:, None]
    return is_member.any(axis=2).all(axis=1)
