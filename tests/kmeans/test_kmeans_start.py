"""The default start's parts: seeding in rounds, growing samples, and momentum."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.metrics import adjusted_rand_score

from clustering import KMeans
from clustering._core.blocks import ArrayBlocks, gather_rows, sample_blocks
from clustering._core.rows import SparseRows
from clustering._kmeans import init as start
from clustering._kmeans import textbook as textbook
from clustering._kmeans.init import growing_samples, roulette
from clustering._kmeans.lloyd import CenterSpace, Momentum, lloyd
from tests.support import means_of

CLOUD = np.random.default_rng(0).normal(size=(6000, 2))


def run_from(centers, X, **settings):
    rows = ArrayBlocks.of(X)
    return lloyd(rows, CenterSpace.of(rows), centers, 1000, **settings)


def test_plain_roulette_draws_as_the_textbook_does():
    X, weights = np.array([[0.0], [1], [3], [7]]), np.array([3.0, 1, 2, 1])
    rows, rng = ArrayBlocks.of(X, weights), np.random.default_rng(0)
    ours = [X[roulette(rows, 3, rng, n_trials=1)[-1], 0] for _ in range(600)]
    plain = [textbook.kmeans_plus_plus(X, weights, 3, rng)[-1, 0] for _ in range(600)]
    counts = [np.unique(drawn, return_counts=True)[1] for drawn in (ours, plain)]
    assert stats.chi2_contingency(counts).pvalue > 0.001


def test_rounds_seed_distinct_rows_far_ones_first_and_none_without_weight():
    X = np.vstack([CLOUD[:500], [[1e4, 0], [0, 1e4], [-1e5, 0]]])
    rows = ArrayBlocks.of(X, np.append(np.ones(502), 0))
    for seed in range(5):
        drawn = roulette(rows, 30, np.random.default_rng(seed), n_trials=1, doubling=True)
        seeds = set(map(tuple, X[drawn]))
        assert len(seeds) == 30
        assert {(1e4, 0), (0, 1e4)} <= seeds
        assert (-1e5, 0) not in seeds


def test_growing_samples_stand_for_all_rows_and_keep_the_rare_ones():
    rng = np.random.default_rng(0)
    served, unserved = rng.normal(size=(5, 2)) + 500, rng.normal(size=(5, 2)) - 500
    X = np.vstack([rng.normal(size=(60_000, 2)), served, unserved])
    rows, centers = ArrayBlocks.of(X), np.array([[0.0, 0], [500, 500]])
    samples = growing_samples(rows, sample_blocks(rows, 400, rng), centers, 400, rng)
    assert len(samples) == 3
    assert 100 < samples[0].n_rows < samples[1].n_rows < samples[2].n_rows < len(X) / 5
    for points, weights in map(gather_rows, samples):
        assert weights.sum() == pytest.approx(len(X), rel=0.25)
        assert weights[points[:, 0] > 400].sum() == pytest.approx(5)
        assert weights[points[:, 0] < -400].sum() == pytest.approx(5)


def test_the_start_on_many_rows_is_nearer_to_the_end_than_its_first_sample_could_be():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(240_000, 8)) + 20 * np.eye(8)[rng.integers(2, size=240_000)]
    rows = ArrayBlocks.of(X)
    centers = start.overseed_then_merge(rows, CenterSpace.of(rows), 2, rng)
    squared_error = ((run_from(centers, X).assignment.centers - centers) ** 2).mean()
    assert squared_error < 2 / start.sample_size(2) / 4  # A quarter of that sample's variance.


def test_momentum_ends_at_a_fixed_point_of_lloyds_in_fewer_steps():
    plain, sped = (
        [run_from(CLOUD[i : i + 12], CLOUD, with_momentum=on) for i in (0, 20, 40, 60)]
        for on in (False, True)
    )
    assert sum(run.n_iter for run in sped) < 0.85 * sum(run.n_iter for run in plain)
    for assignment, _, converged in sped:
        labels, centers = textbook.lloyd(CLOUD, np.ones(len(CLOUD)), assignment.centers, 1)
        assert converged
        assert_array_equal(np.concatenate(assignment.labels), labels)
        assert_allclose(assignment.centers, centers)


def test_steps_that_shrink_quickly_are_left_alone():
    X = CLOUD + 4 * np.eye(2)[np.arange(len(CLOUD)) % 2]
    plain, sped = (run_from(X[:2], X, with_momentum=on) for on in (False, True))
    assert sped.n_iter == plain.n_iter > 2


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_default_fit_ends_on_the_means_of_its_labels(metric):
    model = KMeans(9, tol=0, metric=metric, random_state=0).fit(CLOUD)
    X = CLOUD / np.linalg.norm(CLOUD, axis=1, keepdims=True) if metric == "cosine" else CLOUD
    means = means_of(X, model.labels_)
    lengths = np.linalg.norm(means, axis=1, keepdims=True) if metric == "cosine" else 1
    assert_allclose(model.cluster_centers_, means / lengths)


def test_the_default_fit_coasts(monkeypatch):
    X = np.random.default_rng(0).normal(size=(15_000, 10))

    def n_steps():
        return sum(KMeans(5, random_state=seed).fit(X).n_iter_ for seed in range(5))

    with_momentum = n_steps()
    monkeypatch.setattr(Momentum, "beyond", lambda self, means, assignment: means)
    assert with_momentum < 0.85 * n_steps()


def test_too_many_seeds_find_most_clusters_before_any_spare_is_added(monkeypatch):
    monkeypatch.setattr(start, "_improve", lambda sample, space, best, rng: best.centers)
    grid = np.array(list(np.ndindex(6, 6)))
    X = 0.09 * CLOUD[:1800] + grid.repeat(50, axis=0)
    found = [KMeans(36, random_state=seed).fit(X).cluster_centers_ for seed in range(5)]
    assert np.mean([len(np.unique(centers.round(), axis=0)) for centers in found]) > 35.5


def test_spares_find_small_clusters_in_many_noisy_columns():
    n_found = 0
    for seed in range(8):
        rng = np.random.default_rng(seed)
        y = np.repeat(np.arange(6), [1500, 1500, 100, 100, 100, 100])
        X = rng.normal(size=(6, 150))[y] + 1.4 * rng.normal(size=(len(y), 150))
        n_found += adjusted_rand_score(y, KMeans(6, random_state=seed).fit_predict(X)) == 1
    assert n_found >= 6


def test_spares_split_topics_of_sparse_text_that_share_a_center():
    rng = np.random.default_rng(0)
    topics = np.arange(1200) % 3
    is_on_topic = rng.random((1200, 60)) < 0.2
    words = np.where(is_on_topic, 30 * topics[:, None], 100)
    words += rng.integers(np.where(is_on_topic, 30, 5000))
    X = sparse.csr_array((np.ones(words.size), (np.arange(1200).repeat(60), words.ravel())))
    rows = ArrayBlocks.of(X)
    space = CenterSpace.of(rows)
    wasted = np.array([X[topics < 2].mean(axis=0), X[topics == 2].mean(axis=0), X[[0]].sum(0)])
    for seed in range(5):
        stuck = start._settle(rows, space, wasted)
        centers = start._improve(rows, space, stuck, np.random.default_rng(seed))
        assert (
            adjusted_rand_score(topics, rows.map_concat(SparseRows.nearest, centers, dtype=int))
            > 0.95
        )
