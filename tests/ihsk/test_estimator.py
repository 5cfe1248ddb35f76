"""`IHSK` on tables of numbers: the clusters, the columns and the verdict."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score

from clustering import IHSK, NoStructureWarning
from clustering.metrics import error_percentage
from tests.support import QUICK, assert_same_partition, degenerate, means_of, planted, seeds, tables

METHODS = ["robust", "original"]
WINE, CULTIVARS = datasets.load_wine(return_X_y=True)
CLUTTER = {
    "gaussian": lambda rng: rng.normal(size=(178, 500)),
    "skewed": lambda rng: rng.lognormal(0, 1.5, (178, 100)),
    "binary": lambda rng: rng.random((178, 20)) < 0.4,
    "bimodal": lambda rng: rng.normal(size=(178, 40)) + 8 * rng.integers(2, size=(178, 40)),
    "correlated": lambda rng: rng.normal(size=(178, 30)) + 2 * rng.normal(size=(178, 1)),
}


@pytest.mark.filterwarnings("ignore:The values have several modes")
@pytest.mark.parametrize("kind", CLUTTER)
def test_wine_is_found_among_clutter(kind):
    X = np.hstack([WINE, CLUTTER[kind](np.random.default_rng(0))])
    model = IHSK(3, random_state=0).fit(X)
    assert adjusted_rand_score(CULTIVARS, model.labels_) >= 0.8
    assert not model.support_[13:].any()


@pytest.mark.parametrize(
    ("method", "n", "noise"), [("original", 300, 8), ("robust", 20_000, 20), ("robust", 120, 6000)]
)
def test_planted_columns_and_clusters_are_recovered(method, n, noise):
    X, y = planted(n, 3, 5, noise)
    model = IHSK(3, method=method, random_state=0).fit(X)
    assert model.get_support(indices=True).tolist() == [0, 1, 2, 3, 4]
    assert adjusted_rand_score(y, model.labels_) > 0.98
    assert model.feature_importances_[:5].sum() > 0.99
    assert_allclose(model.cluster_centers_, means_of(X, model.labels_), atol=1e-12)


def test_more_relevant_columns_than_the_search_takes_are_all_selected():
    X, _ = planted(100, 2, 400, 100)
    assert IHSK(2, **QUICK).fit(X).support_.tolist() == [True] * 400 + [False] * 100


def test_the_original_method_matches_the_paper_on_iris():
    X, y = datasets.load_iris(return_X_y=True)
    model = IHSK(3, method="original", random_state=0).fit(X)
    assert error_percentage(y, model.labels_) < 6
    assert len(model.fitness_history_) == 501


@pytest.mark.parametrize("method", ["robust", pytest.param("original", marks=pytest.mark.thorough)])
def test_selectivity_lowers_the_number_of_columns(method):
    X, _ = datasets.load_breast_cancer(return_X_y=True)
    models = [
        IHSK(2, method=method, selectivity=s, n_init=3, random_state=0) for s in (0, 0.3, 0.9)
    ]
    every, some, few = (model.fit(X).support_.sum() for model in models)
    assert 30 == every > some > few


def test_the_mahalanobis_step_follows_stretched_clusters():
    X, y = datasets.load_iris(return_X_y=True)
    plain, shaped = (
        IHSK(3, metric=m, random_state=0).fit_predict(X) for m in ("euclidean", "auto")
    )
    assert error_percentage(y, shaped) < 5 < error_percentage(y, plain)


@pytest.mark.thorough
@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.normal(size=(200, 30)),
        lambda rng: rng.random((2000, 2)),
        lambda rng: rng.normal(size=(300, 8)) @ rng.normal(size=(8, 8)),
        lambda rng: rng.normal(size=(200, 60)) + rng.normal(size=(200, 1)),
        lambda rng: rng.integers(2, size=(300, 10)),
    ],
    ids=["gaussian", "uniform", "correlated", "one factor", "binary"],
)
def test_a_table_without_structure_gets_a_warning(draw):
    rng = np.random.default_rng(0)
    with pytest.warns(NoStructureWarning) as caught:
        verdicts = [IHSK(3, **QUICK).fit(draw(rng)).has_structure_ for _ in range(20)]
    assert verdicts.count(False) == len(caught) >= 18  # Each kind of test errs one time in 100.
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("X", "k"),
    [
        (datasets.load_breast_cancer().data, 2),
        pytest.param(datasets.load_digits().data, 10, marks=pytest.mark.thorough),
        (planted(500, 2, 1, 50, separation=5)[0], 2),
        (planted(200, 2, 100, 1500, separation=1)[0], 2),
    ],
    ids=["wdbc", "digits", "one column", "faint"],
)
def test_a_table_with_structure_gets_none(X, k):
    assert IHSK(k, random_state=0).fit(X).has_structure_ is True


def test_transform_and_score_use_the_selected_columns():
    X, _ = planted(200, 3, 3, 6)
    model = IHSK(3, **QUICK).fit(X)
    assert_array_equal(model.transform(X), X[:, :3])
    assert model.get_feature_names_out().tolist() == ["x0", "x1", "x2"]
    ordered = np.sort(X, axis=0)
    ranges = 1.01 * np.ptp(X, axis=0) - 0.01 * (ordered[-20] - ordered[19])  # A little widened.
    scaled = (X - model.cluster_centers_[model.labels_]) / ranges
    assert model.score(X) == pytest.approx(-(scaled[:, :3] ** 2).sum())


# Once the copies are merged, the far row weighs less than half the average.
COPIES_AND_A_FAR_ROW = np.repeat(
    [[0.1, 3.4, 1.1], [0.5, 1.2, 1.9], [1.3, 2.9, 0.2], [2.2, 0.3, 0.8], [9.7, 2.1, 8.3]],
    [4, 3, 3, 2, 1],
    axis=0,
)


@degenerate
@pytest.mark.filterwarnings("ignore:The values have several modes")
@pytest.mark.parametrize("method", METHODS)
@given(X=tables(max_rows=120, ties=False), k=st.integers(2, 4), seed=seeds)
@example(X=COPIES_AND_A_FAR_ROW[:, :1], k=2, seed=0)
@example(X=COPIES_AND_A_FAR_ROW, k=3, seed=6)
def test_rescaling_or_shifting_any_column_changes_nothing(method, X, k, seed):
    rng, d = np.random.default_rng(seed), X.shape[1]
    scales = rng.choice([-1, 1], d) * 10 ** rng.uniform(-150, 150, d)
    plain = IHSK(k, method=method, **QUICK).fit(X)
    moved = IHSK(k, method=method, **QUICK).fit((X + rng.uniform(-100, 100, d)) * scales)
    assert_array_equal(moved.support_, plain.support_)
    assert_same_partition(moved.labels_, plain.labels_)


@degenerate
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("selectivity", [0, 0.3])
@given(X=tables(min_rows=4, max_rows=60, max_columns=70), k=st.integers(1, 4))
def test_awkward_columns_leave_the_results_sound(method, selectivity, X, k):
    X = X + 0.25  # A far spike at 99 would be read as a code for missing values.
    X = np.column_stack([np.full(len(X), 1.7e9), X, X[:, 0], X[:, 0] > 0])
    model = IHSK(k, method=method, selectivity=selectivity, **QUICK).fit(X)
    assert not model.support_[0]
    assert np.isfinite([model.fitness_, *model.fitness_history_]).all()
    assert (np.diff(model.fitness_history_) >= 0).all()
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert_allclose(model.cluster_centers_, means_of(X, model.labels_), atol=1e-9)


def triangle(n=600):
    """Three clusters in the first two columns of six."""
    rng = np.random.default_rng(0)
    y, X = rng.integers(3, size=n), rng.normal(size=(n, 6))
    X[:, :2] += np.array([[0, 0], [8, 0], [4, 8]])[y]
    return X, y


@pytest.mark.parametrize("n", [100, 20_000])
@pytest.mark.parametrize("sentinel", [999, -1e12])
def test_one_sentinel_does_not_flatten_its_column(n, sentinel):
    X, y = triangle(n)
    X[0, 0] = X[1, 3] = sentinel
    model = IHSK(3, random_state=0).fit(X)
    assert adjusted_rand_score(y[2:], model.labels_[2:]) > 0.99
    assert_array_equal(model.predict(X), model.labels_)


BOOKKEEPING = {
    "one-hot pair": lambda rng: np.eye(2)[rng.integers(2, size=600)],
    "one-hot": lambda rng: np.eye(4)[rng.choice(4, 600, p=[0.6, 0.2, 0.1, 0.1])],
    "ID and time": lambda rng: np.c_[np.arange(600), 1.7e9 + rng.exponential(60, 600).cumsum()],
    "copies": lambda rng: rng.integers(4, size=(600, 1)) * [1, -3],
    "imputed": lambda rng: np.r_[0.4, rng.random(599) < 0.4],
    "rounding": lambda rng: (lambda x: (x + 0.1) - x)(rng.normal(size=600)),
}


@pytest.mark.parametrize("kind", BOOKKEEPING)
@pytest.mark.filterwarnings("ignore:Set aside")
def test_bookkeeping_columns_do_not_take_over(kind):
    X, y = triangle()
    extra = BOOKKEEPING[kind](np.random.default_rng(1))
    model = IHSK(**QUICK).fit(np.c_[X, extra])
    assert model.get_support(indices=True).tolist() == [0, 1]
    assert adjusted_rand_score(y, model.labels_) > 0.99
    X, y = planted(600, 2, 1, 5, separation=8)
    assert_same_partition(IHSK(2, random_state=0).fit_predict(np.c_[X, extra]), y)


@pytest.mark.parametrize("seed", range(3))
def test_a_cluster_of_one_row_in_a_hundred_is_found(seed):
    X = np.random.default_rng(0).normal(size=(20_000, 10))
    X[:200, :3] += 12
    assert_same_partition(IHSK(2, random_state=seed).fit_predict(X), np.arange(20_000) < 200)


def test_the_verdict_on_tiny_and_on_exact_tables():
    with pytest.warns(NoStructureWarning):
        IHSK(2).fit(triangle()[0][:2])
    assert IHSK(3, **QUICK).fit(np.repeat([[0], [10], [20]], 100, axis=0)).has_structure_
