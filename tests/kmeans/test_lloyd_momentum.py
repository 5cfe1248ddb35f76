"""Momentum in Lloyd's iteration, which follows the default start."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from clustering import KMeans
from clustering._core.blocks import ArrayBlocks
from clustering._kmeans import textbook
from clustering._kmeans.init import overseed_then_merge
from clustering._kmeans.lloyd import CenterSpace, lloyd
from tests.support import means_of

CLOUD = np.random.default_rng(0).normal(size=(6000, 2))


def run_from(centers, X, **settings):
    rows = ArrayBlocks.of(X)
    return lloyd(rows, CenterSpace.of(rows), centers, 1000, **settings)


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


def test_the_default_fit_takes_fewer_iterations_than_plain_ones_from_its_own_start():
    X = np.random.default_rng(0).normal(size=(15_000, 10))
    rows, n_default, n_plain = ArrayBlocks.of(X), 0, 0
    for seed in range(5):
        start = overseed_then_merge(rows, CenterSpace.of(rows), 5, np.random.default_rng(seed))
        n_plain += KMeans(5, init=start).fit(X).n_iter_
        n_default += KMeans(5, random_state=seed).fit(X).n_iter_
    assert n_default < 0.85 * n_plain
