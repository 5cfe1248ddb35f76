"""The robust method's harmonies: mixtures, scored by how much likelier they make the rows.

Masks are not left to chance. They begin as groups of dependent columns, and after every step of
EM they are chosen afresh from how well each column tells the clusters apart.
"""

import numpy as np
from numpy.random import Generator

from clustering._algorithms.ihsk.cycle import batches, members
from clustering._algorithms.ihsk.harmony import Harmonies, Settings
from clustering._algorithms.ihsk.robust import em
from clustering._algorithms.ihsk.robust.first import (
    principal_scales,
    promising_masks,
    rough_labels,
)
from clustering._algorithms.ihsk.robust.selection import beyond_chance, chance_gain, select
from clustering._algorithms.ihsk.robust.table import SearchTable
from clustering._core.distances import locate_minimum
from clustering._core.threads import parallel_map
from clustering._core.types import Bools, Floats

# A new harmony is scored after this many steps of EM.
STEPS = 3
# One harmony in this many starts from principal components, and the others from a mask.
PRINCIPAL_EVERY = 2
# A harmony has converged when STEPS more steps change its fitness by less than this.
TOLERANCE = 2e-4
MAX_ROUNDS = 10
PATIENCE = 10


class Robust:
    """The robust steps. A draft is a harmony whose fitness is not yet known, and its covariance."""

    def __init__(self, table: SearchTable, k: int, settings: Settings) -> None:
        self._table, self._k, self._settings = table, k, settings
        self._chance = chance_gain((k - 1) * table.freedom, table.n_columns)
        self.patience = PATIENCE

    def first_harmonies(self, count: int, rng: Generator) -> Harmonies:
        """Partitions from k-means, on promising columns or on principal components."""
        table, k = self._table, self._k
        n_principal = count // PRINCIPAL_EVERY
        masks = promising_masks(table.dependence, table.groups, count - n_principal, rng)
        spaces: list[tuple[Floats, Floats]] = [
            (table.points, table.per_feature(masks).astype(float)),
            (table.principal, principal_scales(table.principal, k, n_principal, rng)),
        ]
        jobs = [
            (points, scales[part], np.random.default_rng(rng.integers(2**63)))
            for points, scales in spaces
            for part in self._batches(len(scales))
        ]

        def start(job: tuple[Floats, Floats, Generator]) -> Harmonies:
            points, scales, own_rng = job
            labels = rough_labels(points, k, scales, own_rng)
            return self._fit(members(labels, k, points.dtype))

        return Harmonies.joined(parallel_map(start, jobs)).pick(rng.permutation(count))

    def improvise(self, memory: Harmonies, rng: Generator) -> tuple[Harmonies, Floats]:
        """Cross a good harmony with another; perhaps move a center to a row, or flip a column."""
        table, settings = self._table, self._settings
        n_searches, size, k = memory.shares.shape
        searches = np.arange(n_searches)
        mother = memory.pick((searches, np.argmax(memory.fitness, axis=1)))
        father = memory.pick((searches, rng.integers(size, size=n_searches)))
        is_fathers = rng.random((n_searches, k)) < 0.5
        centers = np.where(is_fathers[..., None], father.centers, mother.centers)
        shares = np.where(is_fathers, father.shares, mother.shares)

        is_fresh = rng.random((n_searches, k)) >= settings.memory_rate
        centers[is_fresh] = table.center_at(rng.integers(table.n_rows, size=is_fresh.sum()))
        shares[is_fresh] = 1 / k

        masks = table.per_column(mother.masks)
        column = rng.integers(masks.shape[1], size=n_searches)
        masks[searches, column] ^= rng.random(n_searches) < settings.pitch_rate
        masks[searches, column] |= ~masks.any(axis=1)
        mother = mother._replace(masks=table.per_feature(masks))
        return mother._replace(centers=centers, shares=shares), em.covariances(table, mother)

    def evaluate(self, draft: tuple[Harmonies, Floats]) -> Harmonies:
        """Share the rows out among the draft's clusters, and go on from there."""
        harmonies, covariances = draft

        def run(part: slice) -> Harmonies:
            return self._fit(em.expect(self._table, harmonies.pick(part), covariances[part])[0])

        return Harmonies.joined(parallel_map(run, self._batches(len(covariances))))

    def converge(self, harmonies: Harmonies) -> Harmonies:
        """Evaluate each harmony again and again, until its fitness stays put."""
        harmonies = Harmonies.joined([harmonies])
        moving = np.flatnonzero(np.isfinite(harmonies.fitness))
        for _ in range(MAX_ROUNDS):
            if not len(moving):
                break
            old = harmonies.pick(moving)
            new = self.evaluate((old, em.covariances(self._table, old)))
            is_valid = np.isfinite(new.fitness)
            for field, new_field in zip(harmonies, new, strict=True):
                field[moving[is_valid]] = new_field[is_valid]
            moving = moving[is_valid & (np.abs(new.fitness - old.fitness) > TOLERANCE)]
        return harmonies

    def memberships(self, harmonies: Harmonies) -> Floats:
        """How far each row belongs to each cluster: (batch, k, n)."""
        return em.expect(self._table, harmonies, em.covariances(self._table, harmonies))[0]

    def bic_gain(self, harmony: Harmonies) -> float:
        """The gain of one harmony over a single cluster by BIC, for each row."""
        table, selected = self._table, self._table.per_column(harmony.masks[0])
        n_parameters = (self._k - 1) * (1 + table.freedom @ selected)
        price = n_parameters * np.log(table.n_rows) / 2 - self._chance @ selected
        return float(harmony.fitness[0] - price / table.n_rows)

    def _fit(self, memberships: Floats) -> Harmonies:
        """A few steps of EM. The fitness is the gain for each row, less what chance would give."""
        table = self._table
        for _ in range(STEPS):
            centers, shares = em.maximize(table, memberships)
            selected = self._select(centers, shares)
            harmonies = Harmonies(centers, shares, table.per_feature(selected), np.zeros(0))
            covariances = em.covariances(table, harmonies)
            memberships, normalizer = em.expect(table, harmonies, covariances)
        gain = em.gain(table, harmonies, covariances, normalizer)
        fitness = gain - selected @ self._chance / table.n_rows
        return harmonies._replace(fitness=np.where(_fills_all(memberships), fitness, -np.inf))

    def _select(self, centers: Floats, shares: Floats) -> Bools:
        table = self._table
        relevances = em.relevances(table, centers, shares)
        excess = beyond_chance(relevances, self._chance, table.known, table.n_rows)
        return select(excess, self._settings.selectivity)

    def _batches(self, count: int) -> list[slice]:
        n, width = self._table.features.shape
        return batches(count, self._k * (n + width) + min(width, em.MAX_CORRELATED) ** 2)


def _fills_all(memberships: Floats) -> Bools:
    """Whether each cluster is the likeliest for some row."""
    labels = locate_minimum(-memberships)
    clusters = np.arange(memberships.shape[1], dtype=labels.dtype)
    return (labels[:, None] == clusters[:, None]).any(axis=2).all(axis=1)
