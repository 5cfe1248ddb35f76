"""Row weights, column weights, examples, warm starts and names."""

import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from clustering import IHSK, profile
from clustering._ihsk.distributions import POINT_MASS_SHARE
from tests.support import QUICK, assert_same_partition, degenerate, means_of, planted

HABITS = ["visits", "basket", "channel"]


def members(seed=0, n=500, shares=(0.6, 0.4), shift=0.0):
    """A strong grouping by region in five columns, and a weaker one by habit in three."""
    rng = np.random.default_rng(seed)
    region, habit = rng.integers(3, size=n), rng.choice(2, n, p=shares)
    table = pd.DataFrame({f"geo{j}": rng.normal(7 * ((region + j) % 3)) for j in range(5)})
    table["visits"] = rng.normal(3.5 * habit + shift)
    table["basket"] = rng.normal(-3.5 * habit)
    table["channel"] = np.where(rng.random(n) < 0.1 + 0.8 * habit, "app", "shop")
    table["noise"] = rng.normal(size=n)
    return table, region, habit


X, REGION, HABIT = members()
EXAMPLES = {"weekly": np.flatnonzero(HABIT == 0)[:3], "daily": np.flatnonzero(HABIT == 1)[:3]}


def names_by_row(missing=None):
    names = np.full(len(X), missing, object)
    for name, rows in EXAMPLES.items():
        names[rows] = name
    return names


def test_unsteered_the_strong_grouping_wins():
    model = IHSK(3, random_state=0).fit(X)
    assert_same_partition(model.labels_, REGION)
    assert model.cluster_names_.tolist() == ["0", "1", "2"]


# Row weights


def test_whole_weights_are_repeated_rows_whatever_their_unit():
    table, _ = planted(200, 3, 3, 2, separation=2.5)
    weights = np.random.default_rng(0).integers(0, 5, 200)
    repeated = IHSK(**QUICK).fit(table.repeat(weights, axis=0))
    for unit in 1, 1000, 1e-7:
        weighted = IHSK(**QUICK).fit(table, sample_weight=unit * weights)
        assert weighted.n_clusters_scores_ == pytest.approx(repeated.n_clusters_scores_)
        assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_)
        assert_allclose(weighted.predict_proba(table), repeated.predict_proba(table), atol=1e-9)


@pytest.mark.parametrize("method", ["robust", "original"])
def test_weights_set_the_centers_the_numbering_and_the_score(method):
    table, y = planted(300, 3, 3, 0, separation=6)
    weights = np.array([1, 9, 3])[y] * np.random.default_rng(0).uniform(0.5, 1.5, 300)
    table[0], weights[0] = 1e6, 0
    model = IHSK(3, method=method, selectivity=0, **QUICK).fit(table, sample_weight=weights)
    assert_array_equal(model.labels_[1:], np.array([2, 0, 1])[y[1:]])
    assert_allclose(model.cluster_centers_, means_of(table, model.labels_, weights))
    doubled = model.score(table[1:], sample_weight=np.full(299, 2))
    assert doubled == pytest.approx(2 * model.score(table[1:]))


@degenerate
def test_a_few_heavy_rows_of_a_long_table_are_not_lost():
    table, _ = planted(40_000, 2, 3, 1, separation=6)
    weights = np.ones(len(table))
    table[:4, :3], weights[:4] = np.random.default_rng(0).normal(-20, 1, (4, 3)), 15_000
    model = IHSK(3, random_state=0).fit(table, sample_weight=weights)
    assert np.flatnonzero(model.labels_ == 0).tolist() == [0, 1, 2, 3]


# Column weights


@pytest.mark.parametrize(
    "weights", [{"visits": 3}, {5: 2, 6: 2}, {f"geo{j}": 0 for j in range(5)}], ids=str
)
def test_column_weights_get_the_weaker_grouping(weights):
    model = IHSK(2, feature_weights=weights, random_state=0).fit(X)
    assert adjusted_rand_score(HABIT, model.labels_) > 0.85
    assert model.get_feature_names_out().tolist() == HABITS
    assert not np.isnan(model.cluster_centers_[:, :5]).any()


def test_a_column_with_a_weight_is_always_selected():
    model = IHSK(3, feature_weights={"noise": 0.5}, random_state=0).fit(X)
    assert model.support_[-1]
    assert_same_partition(model.labels_, REGION)


# Examples


@pytest.mark.parametrize(
    "examples",
    [
        EXAMPLES,
        names_by_row(),
        list(names_by_row(np.nan)),
        pd.Series(names_by_row(), dtype="string"),
        pd.Series(names_by_row(), dtype="category"),
        pl.Series(list(names_by_row())),
        dd.from_pandas(pd.Series(names_by_row()), 2),
    ],
    ids=lambda examples: type(examples).__name__,
)
def test_examples_get_the_weaker_grouping_numbered_by_their_names(examples):
    model = IHSK(2, random_state=0).fit(X, examples=examples)
    assert model.cluster_names_.tolist() == ["daily", "weekly"]
    assert np.mean(model.labels_ == 1 - HABIT) > 0.97
    assert model.get_feature_names_out().tolist() == HABITS
    assert_array_equal(model.predict(X), model.labels_)


def test_numbers_as_names_are_sorted_as_numbers_and_minus_1_is_unlabeled():
    examples = np.full(len(X), -1)
    examples[EXAMPLES["weekly"]], examples[EXAMPLES["daily"]] = 10, 9
    assert IHSK(2, random_state=0).fit(X, examples=examples).cluster_names_.tolist() == ["9", "10"]


@pytest.mark.parametrize("n_clusters", [3, "auto"])
@pytest.mark.parametrize("regions", [[2], [2, 0]])
def test_further_clusters_form_beside_the_examples(n_clusters, regions):
    examples = {f"region {r}": np.flatnonzero(r == REGION)[:3] for r in regions}
    model = IHSK(n_clusters, random_state=0).fit(X[X.columns[:5]], examples=examples)
    assert_same_partition(model.labels_, REGION)
    assert model.cluster_names_.tolist() == [*sorted(examples), *["1", "2"][len(regions) - 1 :]]
    for name, rows in examples.items():
        assert set(model.cluster_names_[model.labels_[rows]]) == {name}


def test_a_wrong_example_is_outvoted_and_counted():
    weekly, daily = np.flatnonzero(HABIT == 0), np.flatnonzero(HABIT == 1)
    examples = {"a": [*weekly[:9], daily[20]], "b": daily[:10]}
    with pytest.warns(UserWarning, match="disagrees with 1 of 20 examples"):
        model = IHSK(2, random_state=0).fit(X, examples=examples)
    assert np.mean(model.labels_ == HABIT) > 0.97


def test_y_is_ignored():
    assert_same_partition(IHSK(3, random_state=0).fit_predict(X, HABIT), REGION)


# Warm starts and names


def fitted_to_habits():
    model = IHSK(2, warm_start=True, random_state=0).fit(X, examples=EXAMPLES)
    model.cluster_names_ = ["regulars", "visitors"]
    return model


def test_a_warm_refit_keeps_numbers_names_and_columns():
    model = pickle.loads(pickle.dumps(fitted_to_habits()))
    later, _, habit = members(1, shares=(0.2, 0.8), shift=0.5)
    later.loc[(habit == 1) & (later.noise > 0.5), "channel"] = "phone"
    model.fit(later)
    assert np.mean(model.labels_ == 1 - habit) > 0.97
    assert model.cluster_names_.tolist() == ["regulars", "visitors"]
    assert model.get_feature_names_out().tolist() == HABITS
    assert_allclose(model.cluster_centers_[:, 5], [4, 0.5], atol=0.2)
    by_phone = later[:1].assign(visits=np.nan, basket=np.nan, channel="phone")
    assert model.predict_proba(by_phone)[0, 0] > 0.95


def overlapping(seed, n=300, shift=0.0):
    rng = np.random.default_rng(seed)
    group = rng.integers(3, size=n)
    table = pd.DataFrame(rng.normal(2 * np.eye(3)[group] + [shift, 0, 0]), columns=list("abc"))
    return table.assign(plan=np.where(rng.random(n) < 0.2 + 0.3 * group, "plus", "basic"))


@pytest.mark.filterwarnings("ignore::clustering.NoStructureWarning")
class TestWhatAWarmRefitFollows:
    @pytest.fixture
    def model(self):
        return IHSK(3, selectivity=0, warm_start=True, random_state=0).fit(overlapping(0))

    @pytest.mark.parametrize("n", [40, 300])
    def test_sampling_noise_moves_no_row(self, model, n):
        probe = overlapping(9, 2000)
        before = model.predict(probe)
        for seed in 1, 2, 3:
            assert_array_equal(model.fit(overlapping(seed, n)).predict(probe), before)

    @pytest.mark.parametrize(("n", "shift"), [(300, 0.8), (5000, 0.1)])
    def test_a_real_shift_is_followed(self, model, n, shift):
        later = overlapping(1, n, shift)
        before = model.outlier_score(later).mean()
        assert model.fit(later).outlier_score(later).mean() < before

    def test_a_new_level_is_learned_although_nothing_else_has_changed(self, model):
        later = overlapping(0)
        later.loc[later.a.nlargest(12).index, "plan"] = "trial"
        only_the_plan = later[:2].assign(a=np.nan, b=np.nan, c=np.nan, plan=["trial", None])
        known, missing = model.fit(later).predict_proba(only_the_plan)
        assert np.abs(known - missing).max() > 0.1

    def test_a_new_column_weight_counts_although_the_rows_are_the_same(self, model):
        table = overlapping(0)
        before = model.predict(table)
        model.set_params(feature_weights={"a": 3}).fit(table)
        assert np.mean(model.labels_ != before) > 0.02


@degenerate
def test_a_warm_refit_warns_of_a_cluster_that_has_emptied_and_keeps_it():
    model = fitted_to_habits()
    with pytest.warns(UserWarning, match="all but emptied: 'regulars'"):
        model.fit(members(1, shares=(1, 0))[0])
    assert model.n_clusters_ == 2
    assert np.mean(model.labels_ == 1) > 0.97


def test_a_warm_refit_takes_examples_of_its_own_names():
    model = fitted_to_habits().fit(X, examples={"visitors": EXAMPLES["weekly"]})
    assert np.mean(model.labels_ == 1 - HABIT) > 0.97


def test_names_take_any_length_reach_the_profile_and_go_with_a_cold_fit():
    model = IHSK(3, **QUICK).fit(X)
    model.cluster_names_[0] = "the far north"
    assert "the far north" in str(profile(model, X))
    assert model.fit(X).cluster_names_[0] == "0"
    assert not hasattr(clone(model), "cluster_names_")
    with pytest.raises(NotFittedError):
        clone(model).cluster_names_ = ["a", "b", "c"]


# All together


def test_all_steering_works_together_on_dask_and_through_routing():
    weights = np.random.default_rng(0).uniform(1, 3, len(X))
    model = IHSK(2, feature_weights={"noise": 0, "basket": 2}, warm_start=True, random_state=0)
    expected = clone(model).fit(X, sample_weight=weights, examples=EXAMPLES).predict_proba(X)

    lazy = clone(model).fit(
        dd.from_pandas(X, 3), None, da.from_array(weights, 99), examples=EXAMPLES
    )
    assert_allclose(lazy.predict_proba(X), expected, atol=1e-9)
    with sklearn.config_context(enable_metadata_routing=True):
        asking = clone(model).set_fit_request(sample_weight=True, examples=True)
        pipeline = make_pipeline(FunctionTransformer(), asking)
        labels = pipeline.fit_predict(X, sample_weight=weights, examples=names_by_row())
    assert_array_equal(labels, expected.argmax(axis=1))


ONES = np.ones(len(X))
BAD = {
    "negative, NaN": ({}, {"sample_weight": -ONES}),
    "NaN or infinite": ({}, {"sample_weight": np.append(ONES[1:], np.nan)}),
    "is zero": ({}, {"sample_weight": 0 * ONES}),
    "one weight for each row": ({}, {"sample_weight": ONES[1:]}),
    "does not have: 'age'": ({"feature_weights": {"age": 2}}, {}),
    "does not have: 9": ({"feature_weights": {9: 2}}, {}),
    r"feature_weights\['noise'\] must": ({"feature_weights": {"noise": -1}}, {}),
    "feature_weights must": ({"feature_weights": [1] * 9}, {}),
    "every column a weight of 0": ({"feature_weights": dict.fromkeys(X, 0)}, {}),
    "row 1 more than one name": ({}, {"examples": {"a": [0, 1], "b": [1, 2]}}),
    "3 names, but n_clusters is 2": ({"warm_start": False}, {"examples": {1: 1, 2: 2, 3: 3}}),
    "from 0 to 499": ({}, {"examples": {"a": [500]}}),
    "examples has 2 values": ({}, {"examples": ["a", None]}),
    "names no row": ({}, {"examples": [None] * 500}),
    "clusters lack: 'a'": ({}, {"examples": {"a": [0]}}),
    "keeps the 2 fitted clusters": ({"n_clusters": 3}, {}),
    "lacks columns.*'noise'": ({}, {"X": X.rename(columns={"noise": "other"})}),
    "cannot honor warm_start": ({"method": "original"}, {}),
    "cannot honor examples": ({"method": "original"}, {"examples": EXAMPLES}),
    "cannot honor feature_weights": ({"method": "original", "feature_weights": {0: 1}}, {}),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_steering_is_named_and_leaves_the_model_as_it_was(message):
    parameters, arguments = BAD[message]
    model = fitted_to_habits().set_params(**parameters)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": X} | arguments)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    ("names", "message"), [(["a", "a"], "repeats 'a'"), (["a"], "2 names"), ("ab", "2 names")]
)
def test_bad_names_are_refused(names, message):
    model = fitted_to_habits()
    with pytest.raises(ValueError, match=message):
        model.cluster_names_ = names
    assert model.cluster_names_.tolist() == ["regulars", "visitors"]


@pytest.mark.filterwarnings("ignore:The model disagrees")
def test_examples_get_a_grouping_that_cuts_across_a_stronger_one_in_the_same_columns():
    rng = np.random.default_rng(0)
    kind, sex = rng.integers(2, size=(2, 600))
    table = rng.normal(8 * kind[:, None] + 2 * np.outer(sex, [1, 1, 0, -1]))
    examples = {name: np.flatnonzero(sex == name)[:15] for name in (0, 1)}
    assert np.mean(IHSK(2, random_state=0).fit_predict(table, examples=examples) == sex) > 0.9


def test_examples_on_a_constant_table_are_refused():
    with pytest.raises(ValueError, match="No column of X varies"):
        IHSK(2).fit(np.ones((9, 2)), examples={"a": [0], "b": [1]})


@degenerate
def test_examples_keep_their_numbers_when_no_further_cluster_can_be_filled():
    flag = (np.arange(30) % 3 == 0)[:, None]
    model = IHSK(4, random_state=0).fit(flag, examples={"a": [0, 3], "b": [1, 2]})
    assert_array_equal(model.cluster_names_[model.labels_], np.where(flag[:, 0], "a", "b"))


@pytest.mark.parametrize("mark", [-1, -1.0, np.nan])
def test_marks_that_numpy_has_made_text_are_no_names(mark):
    examples = np.array(list(names_by_row(mark)))
    assert examples.dtype.kind == "U"
    assert IHSK(2, **QUICK).fit(X, examples=examples).cluster_names_.tolist() == ["daily", "weekly"]


def test_an_id_as_examples_is_refused():
    with pytest.raises(ValueError, match="names in examples is 500, past the limit of 256"):
        IHSK().fit(X, examples=X.index.astype(str))


def test_cross_validation_refuses_positions_and_cuts_a_column_of_names():
    model, how = IHSK(2, **QUICK), {"cv": KFold(2, shuffle=True, random_state=0)}
    search = GridSearchCV(make_pipeline(model), {"ihsk__selectivity": [0.3]}, **how)
    with pytest.raises(ValueError, match="Give an array with a name or None"):
        search.fit(X, ihsk__examples=EXAMPLES)
    with pytest.raises(ValueError, match="Give an array with a name or None"):
        cross_val_predict(model, X, params={"examples": EXAMPLES}, **how)
    names = {"examples": np.where(X.index < 40, HABIT, -1)}
    assert np.mean(cross_val_predict(model, X, params=names, **how) == HABIT) > 0.95


def test_positions_that_were_found_within_a_fold_are_taken():
    def score(model, fold, y=None):
        rows = {"weekly": [fold.visits.argmin()], "daily": [fold.visits.argmax()]}
        return clone(model).fit(fold, examples=rows).n_clusters_

    found = cross_validate(IHSK(2, **QUICK), X, scoring=score, cv=2, error_score="raise")
    assert found["test_score"].tolist() == [2, 2]


OUTAGES = {
    "empty": {"visits": np.nan},
    "constant": {"basket": 0.0},
    "all but empty": {"visits": lambda table: table.visits.where(table.index < 3)},
    "empty category": {"channel": None},
    "constant category": {"channel": "app"},
    "constant at a new level": {"channel": "outage"},
    "beside a new level": {"visits": 1.0, "channel": lambda t: t.channel.mask(t.noise > 1, "web")},
    "all": {"visits": np.nan, "basket": np.nan, "channel": None, "noise": 0.0},
}


@degenerate
@pytest.mark.filterwarnings("ignore:'channel' has levels that fit never saw")
@pytest.mark.parametrize("metric", ["auto", "euclidean"])
@pytest.mark.parametrize("outage", OUTAGES)
def test_a_warm_refit_keeps_the_model_through_an_outage(outage, metric):
    weights = {f"geo{j}": 0 for j in range(5)} | {"basket": 1.5, "channel": 1}
    model = IHSK(2, metric=metric, feature_weights=weights, warm_start=True, **QUICK).fit(X)
    before, later = pickle.loads(pickle.dumps(model)), members(seed=3)[0]
    column = next(iter(OUTAGES[outage]))
    for seed in 1, 2:
        table = members(seed)[0].assign(**OUTAGES[outage])
        with pytest.warns(UserWarning, match=f"constant or almost all missing in '{column}'"):
            model.fit(table)
    model = pickle.loads(pickle.dumps(model))
    assert_array_equal(model.labels_, before.predict(table))
    assert model.get_feature_names_out().tolist() == HABITS
    assert_array_equal(model.feature_importances_, before.feature_importances_)
    assert_array_equal(model.cluster_centers_, before.cluster_centers_)
    assert_allclose(model.predict_proba(later), before.predict_proba(later))
    assert model.score(later) == before.score(later)
    assert model.score(table) == before.score(table)
    assert model.outlier_score(later).max() < 5
    assert model.fit(later).get_feature_names_out().tolist() == HABITS


NEW_STEERING = {
    "a weight of 0": ({"basket": 0}, None),
    "another weight": ({"basket": 2}, None),
    "a new column": ({"noise": 1}, None),
    "examples": ({}, {"regulars": EXAMPLES["daily"], "visitors": EXAMPLES["weekly"]}),
}


@degenerate
@pytest.mark.parametrize("steering", NEW_STEERING)
def test_new_steering_is_refused_through_an_outage_until_that_column_is_dropped(steering):
    weights, examples = NEW_STEERING[steering]
    weights = {f"geo{j}": 0 for j in range(5)} | weights
    model, table = fitted_to_habits().set_params(feature_weights=weights), X.assign(visits=1.0)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=r"missing in 'visits'.* cannot apply"):
        model.fit(table, examples=examples)
    assert pickle.dumps(model) == before

    model.set_params(feature_weights=weights | {"visits": 0}).fit(table, examples=examples)
    expected = [name for name in ["basket", "channel"] if weights.get(name) != 0]
    assert model.get_feature_names_out().tolist() == expected + ["noise"] * ("noise" in weights)


def test_a_required_column_that_was_always_constant_is_no_new_steering():
    weights = {f"geo{j}": 0 for j in range(5)} | {"noise": 1}
    model = IHSK(2, feature_weights=weights, warm_start=True, **QUICK).fit(X.assign(noise=0.0))
    with pytest.warns(UserWarning, match="missing in 'visits', so the model was not updated"):
        model.fit(X.assign(noise=0.0, visits=np.nan))


UNSELECTED_OUTAGES = {
    "constant": {"noise": 0.0},
    "empty": {"noise": np.nan},
    "all but empty": {"noise": lambda table: table.noise.where(table.index < 3) / 100},
    "all of them": {"noise": 0.0, "tips": 0.0, "flag": 0} | {f"geo{j}": 1.0 for j in range(5)},
}


@pytest.mark.parametrize("outage", UNSELECTED_OUTAGES)
def test_outlier_scores_outlast_an_outage_of_an_unselected_number(outage):
    def month(seed):
        rng = np.random.default_rng(100 + seed)
        tips = rng.exponential(size=len(X)) * rng.integers(2, size=len(X))
        return members(seed)[0].assign(tips=tips, flag=rng.integers(2, size=len(X)))

    model = IHSK(2, warm_start=True, **QUICK).fit(month(0), examples=EXAMPLES)
    later = month(9)
    for seed in 1, 2, 3:
        model = pickle.loads(
            pickle.dumps(model.fit(month(seed).assign(**UNSELECTED_OUTAGES[outage])))
        )
        assert np.mean(model.outlier_score(later) > 3) < 0.02
        assert model.outlier_score(later.assign(noise=30.0)).min() > 8
        assert model.outlier_score(later.assign(tips=200.0)).min() > 8

    model.set_params(feature_weights={"noise": 0}).fit(month(4).assign(noise=0.0))
    assert np.mean(model.outlier_score(later.assign(noise=30.0)) > 3) < 0.02


@pytest.mark.parametrize("step", [1, -1])
def test_a_point_mass_that_comes_or_goes_by_chance_moves_no_row(step):
    def with_zeros(seed, share):
        table = members(seed)[0][HABITS]
        return table.assign(visits=(table.visits - table.visits.quantile(share)).clip(lower=0))

    earlier, later = [with_zeros(0, 0.95 * POINT_MASS_SHARE), with_zeros(1, POINT_MASS_SHARE)][
        ::step
    ]
    model = IHSK(2, warm_start=True, **QUICK).fit(earlier)
    before = model.predict_proba(later)
    assert_allclose(model.fit(later).predict_proba(later), before)


def test_a_column_of_weight_0_leaves_at_a_warm_refit():
    model = fitted_to_habits().set_params(feature_weights={"visits": 0})
    assert model.fit(X.assign(visits=np.nan)).get_feature_names_out().tolist() == HABITS[1:]


@pytest.mark.filterwarnings("ignore:A value that may be a code")
def test_a_warm_refit_keeps_as_data_what_the_first_fit_did():
    rng, groups = np.random.default_rng(0), np.arange(600) % 3
    tiers = np.where(groups == 2, 99, rng.integers(1, 6, 600))
    table = np.c_[tiers, rng.normal(8 * (groups == 1))]
    model = IHSK(3, warm_start=True, random_state=0).fit(table)
    before = model.labels_
    model.fit(table[(groups != 2) | (rng.random(600) < 0.4)])
    assert model.cluster_centers_[:, 0].max() == 99
    assert np.mean(model.predict(table) == before) > 0.99


def test_a_warm_refit_learns_a_code_for_missing_that_is_new():
    model = fitted_to_habits()
    before, is_coded = model.predict(X), X.index % 20 == 0
    model.fit(X.assign(basket=X.basket.mask(is_coded, -999)))
    assert np.mean(model.labels_ == before) > 0.97
    assert model.cluster_centers_[:, 6].min() > -4
