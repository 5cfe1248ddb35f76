"""The fitted model on categories and missing values: labels, probabilities and outlier scores."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score, roc_auc_score

from clustering import IHSK
from tests.support import QUICK, ROOT, degenerate, planted, seeds

INFORMATIVE = ["size", "price", "color", "shape", "is_new"]


def shop(n=450, seed=0, missing=0.0):
    """Three kinds of goods in two numbers and three categories, beside three columns of noise."""
    rng = np.random.default_rng(seed)
    y = rng.choice(3, n, p=[0.5, 0.3, 0.2])

    def category(names, fidelity):
        return np.array(names)[np.where(rng.random(n) < fidelity, y, rng.integers(3, size=n))]

    frame = pd.DataFrame(
        {
            "size": rng.normal(4 * y, 1),
            "price": rng.lognormal(2.0 * (y == 1), 0.5),
            "color": category(["red", "green", "blue"], 0.8),
            "shape": category(["round", "flat", "long"], 0.8),
            "is_new": category([0, 0, 1], 0.95),
            "turnover": rng.normal(1e9, 1e8, n),
            "aisle": rng.choice(list("abcdefgh"), n),
            "is_sold": rng.integers(2, size=n),
        }
    )
    return frame.mask(rng.random(frame.shape) < missing), y


@pytest.fixture(scope="module")
def fitted():
    frame, y = shop(missing=0.1)
    return IHSK(3, random_state=0).fit(frame), frame, y


def test_numbers_and_categories_are_selected_whole(fitted):
    model, frame, y = fitted
    assert adjusted_rand_score(y, model.labels_) > 0.93
    assert model.get_feature_names_out().tolist() == INFORMATIVE
    assert model.feature_importances_[:5].sum() > 0.98
    assert_array_equal(model.predict(frame), model.labels_)


def test_centers_are_means_of_observed_values_and_nan_for_categories(fitted):
    model, frame, _ = fitted
    means = frame.groupby(model.labels_).mean(numeric_only=True).reindex(columns=frame.columns)
    assert_allclose(model.cluster_centers_, means)


def test_a_row_with_nothing_observed_goes_to_the_largest_cluster_and_changes_no_fit(fitted):
    model, frame, _ = fitted
    padded = frame.reindex(range(len(frame) + 200))
    assert_array_equal(IHSK(3, random_state=0).fit_predict(padded), [*model.labels_] + [0] * 200)
    assert_allclose(model.predict_proba(padded)[-1], [0.5, 0.3, 0.2], atol=0.05)
    assert model.outlier_score(padded)[-1] == 0


@pytest.mark.filterwarnings("ignore:.*'color'")
def test_a_new_level_counts_as_missing(fitted):
    model, frame, _ = fitted
    new, missing = (frame.assign(color=value) for value in ("mauve", None))
    assert_array_equal(model.predict_proba(new), model.predict_proba(missing))
    assert not np.allclose(model.predict_proba(new), model.predict_proba(frame))


def test_the_score_counts_wrong_levels_and_not_missing_values(fitted):
    model, frame, _ = fitted
    scores = [model.score(frame.assign(color=color)) for color in (None, frame.color, "blue")]
    assert 0 > scores[0] > scores[1] > scores[2]


def test_a_mixed_model_survives_a_pickle_and_dask(fitted):
    model, frame, _ = fitted
    lazy = dd.from_pandas(frame, 3)
    other = pickle.loads(pickle.dumps(IHSK(3, random_state=0).fit(lazy)))
    assert_allclose(other.predict_proba(lazy).compute(), model.predict_proba(frame), atol=1e-9)
    assert_allclose(other.outlier_score(lazy).compute(), model.outlier_score(frame), atol=1e-9)


def test_columns_that_are_missing_together_make_no_cluster():
    X, y = planted(600, 2, 6, 2, separation=4)
    X[:250, :4] = np.nan
    assert adjusted_rand_score(y, IHSK(range(2, 5), **QUICK).fit_predict(X)) > 0.97


def test_a_code_beside_its_name_is_no_clustering():
    X, y = planted(400, 3, 3, 1)
    city = np.random.default_rng(1).integers(6, size=400)
    frame = pd.DataFrame(X).add_prefix("x").assign(city=city.astype(str), region=city // 2)
    frame["city"] = "town " + frame.city
    assert adjusted_rand_score(y, IHSK(3, **QUICK).fit_predict(frame)) > 0.97


@degenerate
def test_a_questionnaire_is_not_cut_at_one_item():
    rng = np.random.default_rng(0)
    y = rng.integers(4, size=600)
    answers = (2 + 0.7 * rng.normal(size=(4, 15))[y] + 0.7 * rng.normal(size=(600, 15))).round()
    model = IHSK(4, random_state=0).fit(answers.clip(0, 4))
    assert model.support_.sum() > 7
    assert adjusted_rand_score(y, model.labels_) > 0.8


@degenerate
def test_neither_a_long_tail_nor_zero_inflation_takes_a_cluster():
    rng = np.random.default_rng(0)
    X, y = planted(600, 2, 4, 0, separation=1.8)
    inflated = (rng.random((600, 2)) < 0.1 + 0.15 * y[:, None]) * rng.lognormal(5, 1, (600, 2))
    labels = IHSK(2, random_state=0).fit_predict(np.c_[X, rng.lognormal(y, 2), inflated])
    assert adjusted_rand_score(y, labels) > 0.8


@degenerate
def test_a_few_rows_off_to_one_side_do_not_take_one_of_two_clusters():
    rng = np.random.default_rng(0)
    X, y = planted(600, 2, 4, 0, separation=1.6)
    X[:, :2] += (rng.random((600, 1)) < 0.05) * rng.normal(4, 1, (600, 1))
    assert adjusted_rand_score(y, IHSK(2, random_state=0).fit_predict(X)) > 0.7


def test_a_redundant_category_is_selected_twice_and_counted_once():
    frame, _ = shop()
    twice = frame.assign(farbe=frame.color.map({"red": "rot", "green": "grün", "blue": "blau"}))
    plain, doubled = (IHSK(3, random_state=0).fit(X) for X in (frame, twice))
    assert doubled.get_feature_names_out().tolist() == [*INFORMATIVE, "farbe"]
    assert_allclose(doubled.predict_proba(twice), plain.predict_proba(frame), atol=0.03)


def test_the_original_method_refuses_categories_and_missing_values_by_name():
    frame, _ = shop(missing=0.1)
    with pytest.raises(ValueError, match="'color'"):
        IHSK(3, method="original").fit(frame)
    with pytest.raises(ValueError, match=r"NaN.*'size'"):
        IHSK(3, method="original").fit(frame[["size", "price"]])


@pytest.mark.parametrize("n", [300, 12_000])
def test_the_order_of_rows_and_of_columns_changes_nothing(n):
    frame, _ = shop(n, missing=0.1)
    rng = np.random.default_rng(0)
    rows, columns = rng.permutation(n), rng.permutation(8)
    plain, moved = (IHSK(5, **QUICK).fit(X) for X in (frame, frame.iloc[rows, columns]))
    assert_array_equal(moved.labels_, plain.labels_[rows])
    assert_array_equal(moved.support_, plain.support_[columns])
    assert_array_equal(moved.fitness_history_, plain.fitness_history_)


@degenerate
@pytest.mark.parametrize("method", ["robust", "original"])
def test_probabilities_are_calibrated_and_largest_at_the_label(method):
    X, y = planted(3000, 2, 3, 2, separation=1.3)
    model = IHSK(2, method=method, selectivity=0.3 * (method == "robust"), **QUICK)
    probabilities = model.fit(X).predict_proba(X)
    assert_array_equal(probabilities.argmax(axis=1), model.labels_)
    assert_allclose(probabilities.sum(axis=1), 1)
    right = max(np.mean(model.labels_ == y), np.mean(model.labels_ != y))
    assert probabilities.max(axis=1).mean() == pytest.approx(right, abs=0.04)


@pytest.mark.parametrize("noise", [0, 150])
def test_outliers_take_no_cluster_and_score_highest(noise):
    X, y = planted(510, 3, 3, noise, separation=4)
    X[:10, :3] = np.random.default_rng(1).normal(4, 15, (10, 3))
    model = IHSK(3, **QUICK).fit(X)
    assert adjusted_rand_score(y[10:], model.labels_[10:]) > 0.99
    assert roc_auc_score(np.arange(510) < 10, model.outlier_score(X)) > 0.98


def test_outlier_scores_are_alike_with_and_without_missing_values():
    X, _ = planted(2000, 3, 8, 0)
    X[:1000, :5] = np.nan
    scores = IHSK(3, **QUICK).fit(X).outlier_score(X).reshape(2, 1000)
    assert_allclose(np.quantile(scores, [0.5, 0.975], axis=1), [[0, 0], [2, 2]], atol=0.3)


def test_an_outlying_value_or_level_counts_in_any_column(fitted):
    model, frame, _ = fitted
    usual = frame.dropna().query("color == 'red' and shape == 'round' and size < 1")[:1]
    changes = {}, {"color": "blue", "shape": "flat"}, {"turnover": 3e9}, {"price": 1e300}
    scores = [model.outlier_score(usual.assign(**change))[0] for change in changes]
    assert scores[0] < 2 < scores[1] < scores[2] < scores[3] < np.inf


@pytest.mark.parametrize("method", ["predict_proba", "outlier_score"])
def test_a_model_from_the_first_release_says_to_refit(method):
    model = pickle.loads((ROOT / "tests" / "pickles" / "1-ihsk-euclidean.pickle").read_bytes())
    with pytest.raises(ValueError, match="Refit"):
        getattr(model, method)(np.zeros((2, model.n_features_in_)))


@degenerate
@pytest.mark.parametrize("k", [2, 6])
def test_one_gaussian_is_cut_into_as_many_slices_as_were_asked_for(k):
    X = np.random.default_rng(0).normal(size=(600, 3))
    assert np.bincount(IHSK(k, **QUICK).fit_predict(X), minlength=k).min() > 10


@degenerate
def test_the_euclidean_metric_sends_each_row_to_the_nearest_center_at_a_range_of_1():
    X, _ = planted(45, 3, 2, 2)
    X[:, 0] = np.exp(X[:, 0] / 3)
    model = IHSK(3, metric="euclidean", **QUICK).fit(X)
    new = np.random.default_rng(1).uniform(X.min(axis=0), X.max(axis=0), (300, 4))
    offsets = (new[:, None] - model.cluster_centers_) / np.ptp(X, axis=0)
    assert_array_equal(model.predict(new), (offsets**2 @ model.support_).argmin(axis=1))


@st.composite
def awkward_frames(draw):
    """A few rows of numbers, ties, constants and categories, with any share missing."""
    n, rng = draw(st.integers(4, 70)), np.random.default_rng(draw(seeds))
    kinds = {
        "number": lambda: rng.normal(size=n),
        "tail": lambda: rng.lognormal(0, 8, n),
        "zeros": lambda: rng.poisson(0.3, n) * 1.0,
        "constant": lambda: np.full(n, 7.0),
        "category": lambda: pd.Categorical(rng.choice(list("abc"), n, p=[0.8, 0.15, 0.05])),
    }
    names = draw(st.lists(st.sampled_from(list(kinds)), min_size=1, max_size=5))
    frame = pd.DataFrame({f"{name} {i}": kinds[name]() for i, name in enumerate(names)})
    is_missing = rng.random(frame.shape) < draw(st.sampled_from([0, 0.3, 0.9]))
    is_missing[0, 0] = False
    return frame.mask(is_missing)


@degenerate
@pytest.mark.filterwarnings("ignore:Set aside", "ignore:The best number")
@given(
    awkward_frames(),
    st.sampled_from([1, 2, 4, [2, 3]]),
    st.sampled_from([{}, {"metric": "euclidean"}, {"selectivity": 0}]),
)
@example(
    pd.DataFrame(
        {
            "a": pd.Categorical(["c", None, "a", "a"]),
            "b": [0, 0, 0, None],
            "c": [2, 0, 0, None],
            "d": pd.Categorical([None, "a", None, "a"]),
        }
    ),
    4,
    {"selectivity": 0},
)
def test_awkward_tables_leave_the_results_sound(frame, k, settings):
    model = IHSK(k, **settings, **QUICK).fit(frame)
    probabilities, sizes = model.predict_proba(frame), np.bincount(model.labels_)
    assert_array_equal(probabilities.argmax(axis=1), model.labels_)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert len(sizes) == model.n_clusters_
    assert sizes.all()
    assert (np.diff(sizes) <= 0).all()
    assert np.isfinite([*model.outlier_score(frame), model.score(frame), model.fitness_]).all()
    assert np.isfinite(list(model.n_clusters_scores_.values())).all()
    assert not model.support_[frame.nunique() < 2].any()


@pytest.mark.parametrize(("usual", "jump"), [(12.5, 40), (-3e-9, 1e300), (0, 1), (False, True)])
def test_a_jump_in_a_constant_column_is_an_outlier(usual, jump):
    table = shop()[0].assign(fee=usual, year=2031)
    model = IHSK(3, **QUICK).fit(table)
    plain = model.outlier_score(table.drop(columns=["fee", "year"]))
    assert_array_equal(model.outlier_score(table), plain)
    assert (model.outlier_score(table.assign(year=2032)) > 2).sum() == (plain > 2).sum()
    assert model.outlier_score(table.assign(fee=jump)).min() > 4


@pytest.mark.filterwarnings("ignore::clustering.NoStructureWarning")
@pytest.mark.parametrize("fee", [9.99, 0.1, -4.95, 1234.56])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("dtypes", [("float32", "float64"), ("float64", "float32")])
def test_a_point_mass_is_the_same_value_in_single_and_double_precision(fee, sign, dtypes):
    rng, group = np.random.default_rng(0), np.arange(400) % 2
    pays_more = rng.random(400) < 0.1 + 0.8 * group
    fees = (fee + sign * pays_more * rng.uniform(1, 50, 400)).round(2)
    X = np.c_[rng.normal(group).round(2), fees]
    model = IHSK(2, selectivity=0, random_state=0).fit(X.astype(dtypes[0]))
    assert not np.isnan(model._model.mixture.categorical[0].point_masses).any()
    assert_array_equal(model.predict(X.astype(dtypes[1])), model.labels_)
