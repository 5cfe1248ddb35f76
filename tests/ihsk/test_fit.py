"""IHSK on clusters of unequal spread and size, on zero-inflated columns, and on repeated rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from clustering import IHSK, NoStructureWarning
from tests.support import assert_same_partition, degenerate, planted

pytestmark = pytest.mark.filterwarnings("ignore:The values have several modes")


@degenerate
def test_tight_clusters_beside_a_wide_one_are_found():
    X, y = make_blobs(
        750, centers=[[0, 0], [0, 2.5], [9, 4]], cluster_std=[0.4, 0.4, 2.5], random_state=0
    )
    assert adjusted_rand_score(y, IHSK(3, random_state=0).fit_predict(X)) > 0.95


@degenerate
def test_zero_inflated_spending_is_clustered_by_its_amounts():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=500)
    is_favorite = np.arange(10) % 2 == y[:, None]
    spending = rng.lognormal(1 + 2.5 * is_favorite, 0.7) * (rng.random((500, 10)) < 0.55)
    assert adjusted_rand_score(y, IHSK(2, random_state=0).fit_predict(spending)) > 0.9


def with_small_group(n_far, n=30_000):
    """Two large clusters in two columns, and a small one that is far away in two others."""
    rng = np.random.default_rng(0)
    y = np.where(np.arange(n) < n_far, 2, rng.integers(2, size=n))
    return rng.normal(np.array([[0, 0, 0, 0, 0], [7, 7, 0, 0, 0], [0, 0, 20, -20, 0]])[y]), y


@pytest.mark.parametrize("n_clusters", [3, "auto"])
@pytest.mark.parametrize("n_far", [20, 120])
def test_a_small_far_group_gets_a_cluster(n_clusters, n_far):
    X, y = with_small_group(n_far)
    model = IHSK(n_clusters, random_state=0).fit(X)
    assert_array_equal(model.labels_ == 2, y == 2)
    assert adjusted_rand_score(y, model.labels_) > 0.99
    assert model.get_support(indices=True).tolist() == [0, 1, 2, 3]


def test_a_small_far_group_does_not_displace_a_large_cluster():
    X, y = with_small_group(60)
    assert_same_partition(IHSK(2, random_state=0).fit_predict(X)[60:], y[60:])


@pytest.mark.parametrize(("n", "n_wild"), [(30_000, 150), (1_000, 50)])
def test_scattered_wild_rows_get_no_cluster(n, n_wild):
    X, y = with_small_group(0, n)
    X[:n_wild] = np.random.default_rng(1).normal(0, 30, (n_wild, 5))
    labels = IHSK(random_state=0).fit_predict(X)
    assert_same_partition(labels[n_wild:], y[n_wild:])
    assert set(labels[:n_wild]) <= set(labels[n_wild:])


@pytest.mark.parametrize("n_clusters", [3, "auto"])
@pytest.mark.parametrize(("n", "share"), [(300, 0.04), (1_000, 0.01), (20_000, 0.03)])
def test_amounts_typed_in_cents_change_no_other_rows_cluster(n, share, n_clusters):
    rng, y, n_typos = np.random.default_rng(0), np.arange(n) % 3, int(share * n)
    X = rng.normal(np.c_[50 + 8 * y, 50 + 8 * (y == 1), np.full(n, 20)])
    X[:n_typos, 0] *= 100
    X[-n_typos:, 2] *= 100
    labels = IHSK(n_clusters, random_state=0).fit_predict(X)
    assert adjusted_rand_score(y[n_typos:-n_typos], labels[n_typos:-n_typos]) > 0.99


def test_amounts_typed_in_cents_take_no_cluster_that_is_needed():
    y = np.arange(1000) % 6
    X = np.random.default_rng(0).normal(50 + 5.5 * np.c_[y, y % 2])
    X[:40, 0] *= 100
    assert adjusted_rand_score(y[40:], IHSK(6, random_state=0).fit_predict(X)[40:]) > 0.98


def with_big_spenders(n_big, rng):
    y = np.where(np.arange(1000) < n_big, 2, np.arange(1000) % 2)
    spend = np.where(y == 2, rng.normal(5000, 800, 1000), rng.normal(100 + 60 * y, 10))
    return np.c_[spend, rng.normal(5 + 16 * (y > 0), 2), rng.normal(30 + 25 * (y > 0), 5)], y


@pytest.mark.parametrize("n_clusters", [3, "auto"])
@pytest.mark.parametrize("n_big", [20, 45])
def test_a_few_big_spenders_get_a_cluster_that_is_to_spare(n_big, n_clusters):
    X, y = with_big_spenders(n_big, np.random.default_rng(0))
    assert_same_partition(IHSK(n_clusters, random_state=0).fit_predict(X), y)


def test_big_spenders_keep_their_cluster_in_a_month_when_they_are_few():
    rng = np.random.default_rng(0)
    model = IHSK(3, warm_start=True, random_state=0).fit(with_big_spenders(100, rng)[0])
    X, y = with_big_spenders(40, rng)
    assert_same_partition(model.fit_predict(X), y)


def test_a_few_rows_that_are_huge_in_several_columns_are_a_cluster():
    rng, y = np.random.default_rng(0), np.arange(1000) % 2
    y[:30] = 2
    spending = rng.lognormal(np.array([[0, 2, 0], [2, 0, 0], [6, 6, 6]])[y], 0.3)
    assert_same_partition(IHSK(3, random_state=0).fit_predict(spending), y)


@pytest.mark.parametrize("digits", [1, 9])
def test_a_table_that_is_pasted_in_again_gives_the_same_model(digits):
    X = planted(150, 3, 3, 2, separation=2.5)[0].round(digits)
    once, thrice = IHSK(random_state=0).fit(X), IHSK(random_state=0).fit(np.tile(X, (3, 1)))
    assert once.n_clusters_scores_ == thrice.n_clusters_scores_
    assert_allclose(thrice.predict_proba(X), once.predict_proba(X))


def test_repeated_noise_has_no_structure():
    noise = np.random.default_rng(0).normal(size=(150, 4))
    with pytest.warns(NoStructureWarning):
        IHSK(2, random_state=0).fit(noise.repeat(8, axis=0))


@pytest.mark.parametrize(("n_points", "d"), [(3, 1), (7, 2), (15, 3)])
def test_a_few_repeated_points_have_a_cluster_each(n_points, d):
    points = np.random.default_rng(0).normal(size=(n_points, d))
    y = np.arange(n_points).repeat(20)
    model = IHSK(random_state=0).fit(points[y])
    assert_same_partition(model.labels_, y)
    assert model.has_structure_


def test_repeats_among_categories_all_count():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=600)
    answers = pd.DataFrame(
        np.where(rng.random((600, 5)) < 0.06, 1 - y[:, None], y[:, None])
    ).add_prefix("q")
    model = IHSK(random_state=0).fit(
        answers.assign(price=np.array([9.99, 19.99, 49.99])[answers.q0])
    )
    assert model.has_structure_
    assert adjusted_rand_score(y, model.labels_) > 0.95


@degenerate
@pytest.mark.parametrize(
    ("seed", "centers"),
    [
        (0, [[1, 2, 0, 0], [2, 0, 2, 1], [0, 1, 1, 2]]),
        (2, [[1, 0, 1, 1], [0, 2, 0, 2], [2, 1, 2, 0]]),
    ],
)
def test_a_large_cluster_is_not_split_to_even_the_mixing_weights(seed, centers):
    rng = np.random.default_rng(seed)
    y, X = rng.choice(3, 4000, p=[0.7, 0.2, 0.1]), rng.normal(size=(4000, 10))
    X[:, :4] += 1.4 * np.array(centers)[y]
    assert np.mean(IHSK(3, random_state=0).fit_predict(X) == y) > 0.9


def test_a_redundant_column_counts_where_its_source_is_missing():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=500)
    inches = rng.normal(10 + 8 * y)
    X = np.column_stack([inches, 2.54 * inches, rng.normal(size=500)])
    X[:150, 0] = X[-150:, 1] = np.nan
    assert_same_partition(IHSK(2, random_state=0).fit_predict(X), y)
