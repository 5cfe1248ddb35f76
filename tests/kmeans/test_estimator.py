"""KMeans as its users call it."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

from clustering import KMeans
from tests.support import B_LABELS, B, assert_same_partition, means_of

INITS = ["auto", "k-means++", "random", "tournament"]


@pytest.mark.parametrize("init", INITS)
def test_every_seeder_finds_the_blobs(init):
    assert_same_partition(KMeans(3, init=init, random_state=0).fit_predict(B), B_LABELS)


def test_restarts_keep_the_lowest_inertia():
    starts = iter([B[B_LABELS == 0][:3], means_of(B, B_LABELS), B[B_LABELS == 1][:3]])
    model = KMeans(3, init=lambda X, k, random_state: next(starts), n_init=3, max_iter=1).fit(B)
    assert_same_partition(model.labels_, B_LABELS)


def test_clusters_are_numbered_by_size_then_center_unless_the_start_is_given():
    X = [[9], [9], [0], [5], [5], [5], [2], [2]]
    assert KMeans(4, random_state=0).fit(X).cluster_centers_.ravel().tolist() == [5, 2, 9, 0]
    given = [[0], [9], [2], [5]]
    assert KMeans(4, init=given).fit(X).cluster_centers_.tolist() == given


def test_transform_and_score_are_distances_and_minus_inertia():
    model, new, weights = KMeans(3, random_state=0).fit(B), B[:50] + 0.3, np.arange(50)
    distances = cdist(new, model.cluster_centers_)
    assert_allclose(model.transform(new), distances)
    expected = -weights @ distances.min(axis=1) ** 2
    assert model.score(new, sample_weight=weights) == pytest.approx(expected)


@pytest.mark.parametrize("unit", [1e-140, 1e140])
def test_results_are_in_the_callers_units(unit):
    plain = KMeans(3, random_state=0).fit(B)
    model = KMeans(3, random_state=0).fit(B * unit, sample_weight=np.full(300, 1e25))
    assert_allclose(model.cluster_centers_, plain.cluster_centers_ * unit)
    assert_allclose(model.transform(B * unit), plain.transform(B) * unit)
    assert_allclose(model.inertia_, plain.inertia_ * unit**2 * 1e25)


def test_text_clusters_by_topic_under_the_cosine_metric():
    texts = ["cats purr", "cats purr and nap", "cats nap", "rust oil", "oil gears", "rust gears"]
    pipeline = make_pipeline(TfidfVectorizer(), KMeans(2, metric="cosine", random_state=0))
    assert_same_partition(pipeline.fit_predict(texts), [0, 0, 0, 1, 1, 1])


@pytest.mark.parametrize("init", INITS)
@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_sparse_input_gives_the_dense_result(kind, init):
    X = np.vstack([np.where(B > 1.5, B, 0), np.zeros((5, 2))])
    dense = KMeans(3, init=init, random_state=0).fit(X)
    model = KMeans(3, init=init, random_state=0).fit(kind(X))
    assert_array_equal(model.labels_, dense.labels_)
    assert_allclose(model.transform(kind(X)), dense.transform(X), atol=1e-9)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_matrix_too_large_to_be_dense_with_long_indices_and_repeated_entries(metric):
    n, topic = 100_000, np.arange(100_000) % 2
    columns = np.c_[topic, topic, np.random.default_rng(0).integers(2, 400_000, n)].ravel()
    X = sparse.csr_array((np.ones(3 * n), columns, 3 * np.arange(n + 1)), (n, 400_000))
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    assert_same_partition(KMeans(2, metric=metric, random_state=0).fit_predict(X), topic)
    assert X.nnz == 3 * n


@pytest.mark.filterwarnings("ignore:The centers were still moving")
@pytest.mark.parametrize("init", ["auto", "k-means++", "random"])
def test_heavy_rows_draw_the_seeds(init):
    # Only seeds on all three heavy rows can give each its own center in one iteration.
    X, weights = np.arange(300.0)[:, None], np.where(np.arange(300) < 3, 1e12, 1)
    model = KMeans(3, init=init, n_init=1, max_iter=1, random_state=0)
    centers = model.fit(X, sample_weight=weights).cluster_centers_
    assert_allclose(np.sort(centers.ravel()), [0, 1, 2], atol=1e-6)


def test_a_loose_tolerance_stops_sooner():
    X = np.random.default_rng(0).random((2000, 2))
    counts = [KMeans(9, init=X[:9], tol=tol).fit(X).n_iter_ for tol in (1e-1, 1e-2, 0)]
    assert counts == sorted(set(counts))


@pytest.mark.parametrize("init", INITS)
def test_too_few_distinct_rows_end_at_once(init):
    with pytest.warns(ConvergenceWarning, match="distinct clusters"):
        model = KMeans(8, init=init, random_state=0).fit(B[np.arange(10_000) % 3])
    assert model.n_iter_ <= 2


def test_assigned_centers_predict():
    model = KMeans(2)
    model.cluster_centers_ = np.array([[5.0], [0.0]])
    assert model.predict([[1], [4]]).tolist() == [1, 0]


@pytest.mark.parametrize("init", INITS)
def test_a_pickle_holds_no_value_of_a_training_row(init):
    stored = pickle.dumps(KMeans(3, init=init, random_state=0).fit(B))
    assert not any(value.tobytes() in stored for value in B.ravel())


@pytest.mark.parametrize("container", [sparse.csr_matrix, sparse.csc_matrix, sparse.coo_array])
def test_a_callable_init_is_given_the_kind_of_matrix_that_the_caller_has(container):
    seen = []

    def init(X, k, random_state):
        seen.append((type(X), X.dtype))
        return X[:k].toarray()

    X = container(B.astype(np.float32))
    KMeans(3, init=init, n_init=1).fit(X)
    assert seen == [(type(X.tocsr()), np.float32)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_clusters": range(2, 10**9)}, "limit of 1,000 counts"),
        ({"init": "k-means++", "n_local_trials": 10**6}, "n_local_trials must be"),
        ({"init": "k-means++", "n_local_trials": 1000}, "trials × rows"),
    ],
)
def test_endless_work_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        KMeans(**options).fit(np.zeros((300_000, 1)))
