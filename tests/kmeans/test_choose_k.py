"""KMeans choosing its number of clusters."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_digits, make_blobs
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import scale

from clustering import KMeans
from clustering._core.rows import DenseRows
from clustering._kmeans.choose_k import valley_depths
from tests.support import B, means_of, planted


def chosen(X, n_clusters="auto", **options):
    model = KMeans(n_clusters, random_state=0, **options).fit(X)
    scores = model.n_clusters_scores_
    assert model.n_clusters_ == max(scores, key=scores.get) == len(model.cluster_centers_)
    assert list(scores) == sorted(scores)
    return model.n_clusters_


@pytest.mark.parametrize(("k", "columns"), [(2, 2), (7, 3), (10, 20), (14, 5), (27, 4)])
def test_planted_clusters_are_counted(k, columns):
    assert chosen(planted(50 * k, k, columns, 0)[0]) == k


def test_a_grid_is_found_though_its_first_ten_slices_show_no_valleys():
    grid = 6 * np.indices((6, 6)).reshape(2, -1).T
    assert chosen(make_blobs(1800, centers=grid, random_state=0)[0]) == 36


def test_small_clusters_beside_large_ones_are_counted():
    places = [[0, 0], [10, 0], [60, 0], [70, 0], [65, 9]]
    assert chosen(make_blobs([500, 500, 40, 40, 40], centers=places, random_state=0)[0]) == 5


def test_a_skewed_column_beside_its_logarithm_is_not_sliced_finely():
    x = np.random.default_rng(0).lognormal(size=600)
    model = KMeans("auto", random_state=0).fit(np.column_stack([x, np.log(x)]))
    assert model.n_clusters_ <= 3
    assert max(model.n_clusters_scores_.values()) < 0


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_sparse_rows_are_counted(metric):
    X = np.eye(4).repeat(30, axis=0) + 0.2 * np.random.default_rng(0).random((120, 4))
    assert chosen(sparse.csr_array(X), range(2, 7), metric=metric) == 4


def test_a_few_distinct_rows_are_that_many_clusters():
    assert chosen(B[:4].repeat(50, axis=0)) == 4


def test_the_top_of_the_callers_range_warns():
    X, _ = planted(400, 8, 4, 0)
    with pytest.warns(UserWarning, match=r"6, is the largest that was tried.*range\(6, 13\)"):
        assert chosen(X, range(2, 7)) == 6


def depths(X, labels):
    return valley_depths(DenseRows(X), labels, means_of(X, labels))


def test_empty_space_is_a_deep_valley_and_a_cut_through_a_cloud_is_none():
    X = np.random.default_rng(0).normal(size=(2000, 2))
    labels = (X[:, 0] > 0).astype(int)
    labels[:1000], X[:1000] = 2, X[:1000] + 20
    first_half, second_half, far = depths(X, labels)
    assert first_half == second_half < 0
    assert far > 0.9


def test_many_columns_do_not_make_a_valley_between_random_halves():
    X = np.random.default_rng(0).normal(size=(60, 2000))
    assert depths(X, np.arange(60) % 2).max() < 0


def test_a_handful_of_rows_cannot_show_a_deep_valley():
    assert depths(np.array([[0.0], [0.1], [9], [9.1]]), np.array([0, 0, 1, 1])).max() < 0.35


def test_topics_are_counted_though_documents_share_few_words_with_their_center():
    rng = np.random.default_rng(0)
    chances = np.full((5, 500), 0.02) + 0.12 * np.eye(5).repeat(100, axis=1)
    X = rng.random((500, 500)) < chances.repeat(100, axis=0)
    assert chosen(sparse.csr_array(X), range(2, 8), metric="cosine") == 5


def short_texts(n_topics, n_words, seed):
    """Words by Zipf's law, four in five from the text's own topic, so that many texts repeat."""
    rng = np.random.default_rng(seed)
    topics = np.arange(400 * n_topics) % n_topics
    shape = len(topics), n_words
    own = 1000 + 100 * topics[:, None] + (25 ** rng.random(shape)).astype(int)
    words = np.where(rng.random(shape) < 0.8, own, (300 ** rng.random(shape)).astype(int))
    return TfidfVectorizer(analyzer=list).fit_transform(words.tolist())


@pytest.mark.parametrize(("n_topics", "n_words"), [(3, 3), (5, 3), (7, 4)])
def test_the_frequent_words_of_short_texts_are_not_taken_for_topics(n_topics, n_words):
    assert n_topics <= chosen(short_texts(n_topics, n_words, seed=0), metric="cosine") <= 10


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_copies_of_every_row_change_no_count(container):
    X, _ = make_blobs(80, centers=[[0, 0], [9, 0], [0, 9], [9, 9]], random_state=0)
    assert chosen(container(X.repeat(20, axis=0))) == chosen(container(X)) == 4


def test_in_many_columns_the_falling_variance_ratio_does_not_force_two_clusters():
    assert chosen(load_digits().data, [2, 3, 10, 20]) == 10


@pytest.mark.parametrize("n_columns", [1, 2])
def test_the_steps_of_rounded_values_are_no_valleys(n_columns):
    centers = np.array([[0, 0], [8, 3], [16, -2]])[:, :n_columns]
    X, _ = make_blobs(900, centers=centers, random_state=0)
    assert KMeans("auto", random_state=0).fit(X.round()).n_clusters_ == 3


def test_one_far_row_takes_a_cluster_and_hides_no_other():
    X, _ = make_blobs(900, centers=[[0, 0], [8, 3], [3, 9]], random_state=0)
    model = KMeans("auto", random_state=0).fit(np.vstack([X, [1e6, 1e6]]))
    assert np.bincount(model.labels_).tolist() == [300, 300, 300, 1]


def test_one_long_cloud_in_many_columns_gets_few_slices():
    X = scale(load_breast_cancer().data)
    assert KMeans("auto", random_state=0).fit(X).n_clusters_ == 2


def test_the_number_of_clusters_is_chosen_in_one_column():
    X, _ = make_blobs(600, centers=[[0], [5], [10]], random_state=0)
    assert KMeans("auto", random_state=0).fit(X).n_clusters_ == 3


@pytest.mark.parametrize(("candidates", "tried"), [("auto", range(2, 11)), ([7, 4, 2], [2, 4, 7])])
def test_the_number_of_clusters_is_the_one_of_highest_score(candidates, tried):
    X, _ = make_blobs(400, centers=list(np.ndindex(2, 2)), cluster_std=0.09, random_state=0)
    model = KMeans(candidates, random_state=0).fit(X)
    assert (model.n_clusters_, list(model.n_clusters_scores_)) == (4, list(tried))
    assert model.n_clusters_scores_[4] == max(model.n_clusters_scores_.values())
