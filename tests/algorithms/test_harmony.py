import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from clustering._algorithms.ihsk.criteria import penalty
from clustering._algorithms.ihsk.harmony import Harmonies, Memory, Settings
from clustering._algorithms.ihsk.original import Original
from clustering._algorithms.ihsk.robust import Robust, between_share, chance_share, select
from clustering._algorithms.ihsk.scaling import Standardized, step_sizes
from clustering._algorithms.ihsk.shape import learn_shape
from tests import oracles
from tests.support import means_of, planted, seeds

selectivities = st.sampled_from([0.1, 0.3, 0.8])


def problem(seed, k=3, count=6):
    """Centered min-max points, one column of them binary, and harmonies to evaluate."""
    rng = np.random.default_rng(seed)
    X, _ = planted(60, 3, 3, 4, seed)
    X[:, -1] = X[:, 0] > X[:, 0].mean()
    X = (X - X.mean(axis=0)) / np.ptp(X, axis=0)
    rows = np.array([rng.choice(60, k, replace=False) for _ in range(count)])
    masks = rng.random((count, 7)) < 0.5
    masks[:, 0] = True
    return X, rows, masks


def methods(X, k=3, **settings):
    table, settings = Standardized.of(X, step_sizes(X)), Settings(**settings)
    return Original(X, k, settings), Robust(table, np.zeros((7, 7)), 0.1, k, settings), table


@given(st.lists(st.sampled_from([0.0, 0.1, 0.35, 0.9]), min_size=1), st.floats(0, 0.99))
def test_the_penalty_is_the_plain_loops(relevances, selectivity):
    mask = np.array([[True] * len(relevances) + [False]])
    found = penalty(np.array([[*relevances, 1]]), mask, selectivity)
    assert found[0] == pytest.approx(oracles.penalty(relevances, selectivity))


@given(seeds, st.integers(2, 8), selectivities)
def test_the_original_fitness_is_the_plain_loops(seed, k, selectivity):
    X, rows, masks = problem(seed, k)
    found = methods(X, k, selectivity=selectivity)[0].evaluate(X[rows], masks)
    for own, mask, centers, fitness in zip(rows, masks, found.centers, found.fitness, strict=True):
        assert fitness == pytest.approx(oracles.original_fitness(X, X[own], mask, selectivity))
        assert_allclose(centers, means_of(X, oracles.nearest(X[:, mask], X[own][:, mask])), 0, 1e-9)


@given(seeds, st.integers(2, 8), selectivities)
def test_the_robust_fitness_is_the_plain_loops(seed, k, selectivity):
    X, rows, masks = problem(seed, k)
    _, method, table = methods(X, k, selectivity=selectivity)
    found = method.evaluate(table.points[rows], masks)
    for i, (own, mask) in enumerate(zip(rows, masks, strict=True)):
        labels = oracles.nearest(X[:, mask], X[own][:, mask])
        mask, fitness = oracles.robust_fitness(table.points, table.floor, labels, 0.1, selectivity)
        assert_array_equal(found.masks[i], mask)
        assert found.fitness[i] == pytest.approx(fitness)


@pytest.mark.parametrize("which", [0, 1], ids=["original", "robust"])
def test_a_batch_equals_one_harmony_at_a_time(which):
    X, rows, masks = problem(0, count=2000)  # More than one tile of them.
    method = methods(X)[which]
    batch = method.evaluate(X[rows], masks)
    for i in range(0, 2000, 37):
        alone = method.evaluate(X[rows[[i]]], masks[[i]])
        for part, whole in zip(alone, batch, strict=True):
            assert_allclose(part[0], whole[i], atol=1e-12)


@pytest.mark.parametrize("which", [0, 1], ids=["original", "robust"])
def test_an_empty_cluster_keeps_its_center_and_is_invalid(which):
    X, rows, masks = problem(0, count=1)
    centers = X[rows]
    centers[0, 1] = 99
    found = methods(X)[which].evaluate(centers, masks)
    assert found.fitness[0] == -np.inf
    assert (found.centers[0, 1] == 99).all()


def test_a_binary_column_has_the_floor_of_its_step():
    points = np.array([[-0.5, -0.5], [0.5, 0.5], [-0.5, 0.4], [0.5, 0.0]])
    assert_allclose(step_sizes(points), [1, 0.1])
    assert Standardized.of(points, step_sizes(points)).floor[0] == pytest.approx(0.25)


def test_selection_stops_at_the_first_column_that_falls_short():
    excess = np.array([[0.1, 0.8, 0.3, -0.1, 0.7], [-0.3, -0.1, -0.2, -0.4, -0.5]])
    assert select(excess, 0.3).astype(int).tolist() == [[0, 1, 1, 0, 1], [0, 1, 0, 0, 0]]
    assert select(excess, 0.6).astype(int).tolist()[0] == [0, 1, 0, 0, 1]
    assert select(excess, 0).all()


def test_noise_columns_pass_the_chance_level_one_time_in_twenty():
    noise = np.random.default_rng(0).normal(size=(60, 20 * 2000))
    noise = (noise - noise.mean(axis=0)) / noise.std(axis=0)
    relevances = between_share(means_of(noise, np.arange(60) % 3), np.full(3, 1 / 3))
    passes = relevances.reshape(2000, 20).max(axis=1) > chance_share(60, 3, 20)
    assert passes.mean() == pytest.approx(0.05, abs=0.012)


def marked_memory(n_searches=2000):
    """Harmony h of each memory has every coordinate at 10·(h + 1), and every column selected."""
    centers = np.broadcast_to(10.0 * np.arange(1, 5)[:, None, None], (n_searches, 4, 3, 7))
    return Harmonies(centers, np.ones((n_searches, 4, 7), bool), np.zeros((n_searches, 4)))


def test_the_original_improvisation_has_its_rates():
    method = methods(problem(0)[0], memory_rate=0.8, pitch_rate=0.3, pitch_step=0.1)[0]
    centers, masks = method.improvise(marked_memory(), np.random.default_rng(0))
    recalled = centers[centers > 5]
    moves = np.abs(recalled - recalled.round())
    assert len(recalled) / centers.size == pytest.approx(0.8, abs=0.01)
    assert (np.mean(moves > 0), moves.max()) == pytest.approx((0.3, 0.1), abs=0.01)
    assert recalled.mean() == pytest.approx(25, abs=0.3)
    assert masks.mean() == pytest.approx(0.9, abs=0.01)


def test_the_robust_improvisation_recalls_whole_columns_at_its_rates():
    method = methods(problem(0)[0], memory_rate=0.8, pitch_rate=0.3)[1]
    centers, masks = method.improvise(marked_memory(), np.random.default_rng(0))
    is_recalled = (centers > 5).all(axis=2)
    assert is_recalled.mean() == pytest.approx(0.8, abs=0.02)
    assert not np.ptp(centers[is_recalled.all(axis=1)], axis=1).any()
    assert np.mean(7 - masks.sum(axis=1)) == pytest.approx(0.3, abs=0.03)


@pytest.mark.parametrize("which", [0, 1], ids=["original", "robust"])
def test_an_improvised_mask_is_never_empty(which):
    memory = marked_memory()
    memory.masks[:, 1:] = memory.masks[:, :, 1:] = False
    method = methods(problem(0)[0], pitch_rate=1)[which]
    assert method.improvise(memory, np.random.default_rng(0))[1].any(axis=1).all()


def test_memory_replaces_only_a_less_fit_harmony_and_matches_its_clusters():
    centers = np.array([[[0.0], [9]], [[8], [1]]] * 2)
    memory = Memory(
        Harmonies(centers, np.ones((4, 1), bool), np.array([5.0, 3] * 2)), 2, np.ones(1)
    )
    new = np.array([[[7.0], [2]]] * 2)
    memory.replace_worst(Harmonies(new, np.ones((2, 1), bool), np.array([4.0, 2])))
    assert memory.harmonies.fitness.tolist() == [[5, 4], [5, 3]]
    assert memory.harmonies.centers[:, 1, :, 0].tolist() == [[2, 7], [1, 8]]
    assert memory.best().fitness.tolist() == [5, 5]


@pytest.mark.parametrize(("n", "d"), [(300, 2), (300, 6), (20, 50)])
def test_the_learned_axes_give_the_pooled_mahalanobis_distance(n, d):
    X, y = planted(n, 3, 2, d - 2, separation=9)
    X = X @ np.random.default_rng(0).normal(size=(d, d))
    axes, centers = learn_shape(X, y)
    means = means_of(X, y)
    within = (X - means[y]).T @ (X - means[y]) / n + 0.02 * np.diag(X.var(axis=0))
    apart = X[:, None] - means
    expected = np.einsum("nkd,de,nke->nk", apart, np.linalg.inv(within), apart)
    found = (((X @ axes)[:, None] - centers) ** 2).sum(axis=2)
    assert_allclose(np.diff(found), np.diff(expected), atol=1e-6)
