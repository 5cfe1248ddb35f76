"""Merging and splitting clusters: what moves, what must not, and what is refused."""

import pickle
import warnings

import dask.array as da
import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster as sk
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from clustering import (
    IHSK,
    KMeans,
    MeanShift,
    NoStructureWarning,
    Segmentation,
    drift,
    merge,
    metrics,
    plot,
    profile,
    report,
    rules,
    split,
)
from clustering._tables.frames import column_names
from tests.explain.customers import CUSTOMERS
from tests.support import QUICK, assert_same_partition, degenerate, seeds

NAMES = ["gold", "silver", "bronze"]
NUMBERS = ["spend", "visits", "age", "tenure"]


def shoppers(seed=0, n=600):
    """Three tiers by spend and visits. The first has two kinds, by age, tenure and channel.

    Returns the table, and each row's tier and kind.
    """
    rng = np.random.default_rng(seed)
    tier = rng.choice(3, n, p=[0.5, 0.3, 0.2])
    kind = rng.integers(2, size=n) * (tier == 0)
    sign = np.where(tier == 0, 2 * kind - 1, 0)
    noise = np.where(tier == 0, 1, 4)
    X = pd.DataFrame(
        {
            "spend": rng.normal(30 * tier, 1),
            "visits": rng.normal(30 * (tier == 1), 1),
            "age": rng.normal(40 + 4 * sign, noise),
            "tenure": rng.normal(20 - 4 * sign, noise),
            "channel": np.where(np.where(tier == 0, kind, rng.integers(2, size=n)), "web", "shop"),
        },
        index=rng.permutation(n) + 1_000,
    )
    return X, tier, kind


X, TIER, KIND = shoppers()
LATER, LATER_TIER, LATER_KIND = shoppers(1)
MAKERS = {
    "ihsk": lambda: IHSK(3, feature_weights={"spend": 2, "visits": 2}, **QUICK),
    "kmeans": lambda: KMeans(3, random_state=0),
    "sklearn": lambda: sk.KMeans(3, n_init=5, random_state=0),
    "pipeline": lambda: make_pipeline(StandardScaler(with_std=False), KMeans(3, random_state=0)),
}
each_model = pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)


def tiers(table=X):
    """An IHSK of the tiers, which selects none of the columns that tell the kinds apart."""
    weights = {name: int(name in ("spend", "visits")) for name in column_names(table)}
    model = IHSK(3, feature_weights=weights, **QUICK).fit(table)
    model.set_params(feature_weights=None)  # So that a copy of it is free to find the kinds.
    model.cluster_names_ = NAMES
    assert_array_equal(model.labels_, TIER)
    assert model.get_feature_names_out().tolist() == ["spend", "visits"]
    return model


def names_of(model, table):
    labels = np.asarray(model.predict(table))
    names = getattr(model, "cluster_names_", np.arange(99).astype(str))
    return np.where(labels < 0, "noise", np.array(names, object)[labels])


@pytest.fixture(scope="module")
def edited():
    return merge(split(tiers(), X, "gold"), ["silver", "bronze"], name="rest")


@degenerate
@given(st.sampled_from(sorted(MAKERS)), seeds, st.data())
def test_no_chain_of_edits_moves_a_row_outside_the_edited_clusters(maker, seed, data):
    table = shoppers(seed, 200)[0][NUMBERS]
    wild = pd.DataFrame(np.random.default_rng(seed).normal(25, 25, (300, 4)), columns=NUMBERS)
    model = MAKERS[maker]().fit(table)
    names = ["0", "1", "2"]
    for step in range(data.draw(st.integers(1, 4))):
        before = [names_of(model, each) for each in (table, wild)]
        if len(names) > 2 and data.draw(st.booleans()):
            some = st.lists(
                st.sampled_from(names), min_size=2, max_size=len(names) - 1, unique=True
            )
            old, new = data.draw(some), [f"merge {step}"]
            model = merge(model, old, name=new[0])
        else:
            large = [name for name in names if (before[0] == name).sum() >= 10]
            old, n_parts = [data.draw(st.sampled_from(large))], data.draw(st.integers(2, 3))
            new = [f"{old[0]} {part + 1}" for part in range(n_parts)]
            model = split(model, table, old[0], n_parts)

        first = min(map(names.index, old))
        names = names[:first] + new + [name for name in names[first:] if name not in old]
        assert model.cluster_names_.tolist() == names
        assert_array_equal(model.labels_, model.predict(table))
        for each, was in zip((table, wild), before, strict=True):
            now, is_edited = names_of(model, each), np.isin(was, old)
            assert_array_equal(now[~is_edited], was[~is_edited])
            assert set(now[is_edited]) <= set(new)


@each_model
def test_the_parts_are_those_of_a_fit_on_the_clusters_rows(make):
    model = make().fit(X[NUMBERS])
    gold = model.predict(X[NUMBERS])[TIER == 0][0]
    into = KMeans(2, random_state=0)
    parts = split(model, X, gold, into)
    assert_same_partition(parts.labels_, 2 * TIER + KIND)
    assert_same_partition(parts.predict(LATER), 2 * LATER_TIER + LATER_KIND)
    assert not hasattr(into, "labels_")


def test_parts_use_columns_that_the_first_model_did_not_select():
    parts = split(tiers(), X.assign(churned=KIND), "gold")
    assert parts.cluster_names_.tolist() == ["gold 1", "gold 2", "silver", "bronze"]
    assert_same_partition(parts.predict(LATER), 2 * LATER_TIER + LATER_KIND)
    assert X.columns[parts.support_].tolist() == [*NUMBERS, "channel"]


def test_parts_read_a_column_as_the_first_model_did():
    """Only the other clusters show that the dates have the day first, and that -999 is a code."""
    days = pd.to_datetime(np.where(KIND, "2020-11-01", "2020-02-01"))
    days += pd.to_timedelta(np.arange(600) % np.where(TIER == 0, 12, 28), "D")
    raw = X.assign(joined=days.strftime("%d/%m/%Y"))
    raw["age"] = raw.age.mask((TIER > 0) & (np.arange(600) % 5 == 0), -999)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model = tiers(raw)
    divider = split(model, raw, "gold")._nodes[1].model
    assert divider.columns_.remarks[2] == model.columns_.remarks[2] == "-999 read as missing"
    months = pd.to_datetime(divider.cluster_centers_[:, 5], unit="s").month
    assert sorted(months) == [2, 11]


def test_a_divider_may_declare_its_own_reading():
    table = X.assign(code=np.array([3, 5, 9])[KIND + np.arange(600) % 2 * KIND])
    into = IHSK(2, categorical_features=["code"], **QUICK)
    divider = split(tiers(table), table, "gold", into)._nodes[1].model
    assert divider.columns_.to_frame().read_as.iloc[-1] == "category"


def test_a_merged_segment_is_split_as_one():
    again = split(merge(tiers(), ["bronze", "silver"]), X, "silver + bronze")
    assert again.cluster_names_.tolist() == ["gold", "silver + bronze 1", "silver + bronze 2"]
    assert_array_equal(again.predict(LATER), LATER_TIER)


def test_probabilities_add_up_in_a_merge_and_multiply_in_a_split(edited):
    rows = LATER.assign(spend=LATER.spend.mask(LATER_KIND == 0), visits=np.nan)
    first, second = (node.model.predict_proba(rows) for node in edited._nodes)
    expected = np.column_stack([first[:, :1] * second, first[:, 1] + first[:, 2]])
    assert 0.1 < first[:, 0].mean() < 0.9
    assert_allclose(edited.predict_proba(rows), expected)
    assert not hasattr(split(tiers(X[NUMBERS]), X, 0, KMeans(2)), "predict_proba")


def test_the_model_and_the_segmentation_do_not_change_each_other():
    model = tiers()
    before = pickle.dumps(model)
    first = split(model, X, "gold")
    second = merge(first, [2, 3])
    second.fit(LATER.assign(age=LATER.age + 3)).cluster_names_[0] = "renamed"
    assert pickle.dumps(model) == before
    expected = first.predict_proba(LATER)
    model.set_params(n_clusters=2).fit(LATER)
    assert first.cluster_names_[0] == "gold 1"
    assert_array_equal(expected, split(tiers(), X, "gold").predict_proba(LATER))
    assert_array_equal(expected, first.predict_proba(LATER))


def test_text_is_a_name_and_an_integer_is_a_number():
    model = tiers()
    model.cluster_names_ = ["2", "0", "1"]
    assert merge(model, ["0", "1"]).cluster_names_.tolist() == ["2", "0 + 1"]
    assert merge(model, np.array([0, 1])).cluster_names_.tolist() == ["2 + 0", "1"]


def test_names_are_assigned_from_a_list_or_a_dict():
    for model in tiers(), split(merge(tiers(), [1, 2]), X, 1):
        model.cluster_names_ = ["a", "b", "c"]
        model.cluster_names_ = {"a": "b", 1: "a"}
        for bad, message in [({"z": "y"}, "no cluster 'z'"), ({"c": "a"}, "taken"), (["a"], "3 n")]:
            with pytest.raises(ValueError, match=message):
                model.cluster_names_ = bad
        assert model.cluster_names_.tolist() == ["b", "a", "c"]


@pytest.mark.parametrize("form", [dict, np.array, pd.Series])
def test_examples_name_the_parts(form):
    names = np.where(np.arange(600) < 60, np.array(["young", "old"])[KIND], None)
    examples = {name: np.flatnonzero((names == name) & (TIER == 0)) for name in ("young", "old")}
    parts = split(tiers(), X, "gold", examples=examples if form is dict else form(names))
    assert parts.cluster_names_.tolist() == ["old", "young", "silver", "bronze"]
    assert_array_equal(parts.labels_[TIER == 0], 1 - KIND[TIER == 0])


def test_weights_shape_the_parts_and_a_row_of_weight_0_is_only_labeled():
    table, model = X[NUMBERS].copy(), KMeans(3, random_state=0).fit(X[NUMBERS])
    is_wild = (TIER == 0) & (np.arange(600) < 20)
    table.loc[is_wild, "age"] = 900
    for heavy in 0, 1:
        weights = ~is_wild * np.where(heavy == KIND, 9, 1)
        labels = split(model, table, 0, sample_weight=weights).labels_
        assert_array_equal(labels[(TIER == 0) & ~is_wild], (heavy != KIND)[(TIER == 0) & ~is_wild])


def test_noise_stays_noise():
    table = np.vstack([X[["spend", "visits"]], [[15, 100]]])
    model = MeanShift(bandwidth=8, bin_seeding=True, min_bin_freq=3, cluster_all=False).fit(table)
    assert model.labels_[-1] == -1
    for result in merge(model, [0, 2]), split(model, table, 2, KMeans(2)):
        assert_array_equal(result.labels_ == -1, model.labels_ == -1)
        assert_array_equal(result.predict(table), result.labels_)


def test_rows_that_were_fitted_under_size_limits_keep_their_segments():
    table = X[NUMBERS]
    model = KMeans(3, size_max=200, random_state=0).fit(table)
    assert (model.labels_ != model.predict(table)).any()
    parts = split(model, table, 2, 3)
    assert_array_equal(parts.labels_.clip(max=2), model.labels_)
    assert_array_equal(parts.predict(table).clip(max=2), model.predict(table))
    assert profile(merge(model, [0, 1]), table).sizes.tolist() == [400, 200]


@pytest.mark.parametrize("model", [GaussianMixture(3, random_state=0), sk.Birch(n_clusters=3)])
def test_other_clusterers_that_predict(model):
    labels = model.fit(X[NUMBERS]).predict(X[NUMBERS])
    assert_array_equal(merge(model, [1, 2]).predict(X[NUMBERS]), labels.clip(max=1))


CONVERSIONS = {
    "polars": pl.from_pandas,
    "arrow": lambda table: pa.Table.from_pandas(table, preserve_index=False),
    "dask": lambda table: dd.from_pandas(table, 3, sort=False),
}


@pytest.mark.parametrize("convert", CONVERSIONS.values(), ids=CONVERSIONS)
def test_any_frame_gives_the_same_segments(convert, edited):
    table, later, weights = convert(X), convert(LATER), np.ones(600)
    result = merge(split(tiers(table), table, "gold", sample_weight=weights), [2, 3])
    assert_array_equal(np.asarray(result.labels_), edited.labels_)
    assert_array_equal(np.asarray(result.predict(later)), edited.predict(LATER))
    assert_allclose(np.asarray(result.predict_proba(later)), edited.predict_proba(LATER), atol=1e-6)
    result = pickle.loads(pickle.dumps(result.fit(later)))
    assert_same_partition(result.predict(LATER), np.where(LATER_TIER, 2, LATER_KIND))


def test_labels_on_dask_are_lazy_and_can_be_assigned_after_a_shuffle():
    table = dd.from_pandas(X[NUMBERS].reset_index(drop=True), 4).sort_values("age")
    model = KMeans(3, random_state=0).fit(table)
    merged = merge(model, [1, 2])
    parts = merge(split(merged, table, 0), [1, 2])
    some = table[table.age > 44]  # Its first partitions are empty.
    assert isinstance(parts.predict(some), da.Array)
    assert len(parts.predict(some).compute()) == (X.age > 44).sum()
    for result, labels in (merged, merged.labels_), (parts, parts.labels_):
        rows = table.assign(segment=labels).compute()
        assert_array_equal(rows.segment, result.predict(rows[NUMBERS]))


def test_a_dask_array():
    array = da.from_array(X[NUMBERS].to_numpy(), (250, 2))
    parts = split(KMeans(3, random_state=0).fit(array), array, 0)
    assert_same_partition(parts.fit(array).labels_.compute(), 2 * TIER + KIND)


def test_a_later_table_needs_only_the_columns_that_are_used():
    table = X.assign(noise=np.random.default_rng(0).normal(size=600))
    parts = split(tiers(table), table, "gold")
    later = LATER[LATER.columns[::-1]]
    assert_same_partition(parts.predict(later), 2 * LATER_TIER + LATER_KIND)
    assert profile(parts, later).cluster_names == parts.cluster_names_.tolist()
    assert_same_partition(parts.fit(later).labels_, 2 * LATER_TIER + LATER_KIND)
    with pytest.raises(ValueError, match=r"lacks columns.*'age'"):
        parts.predict(later.drop(columns="age"))


def test_a_row_of_totals_is_in_no_part():
    table = X.assign(name=[f"shopper {i}" for i in range(600)]).reset_index(drop=True)
    table.loc[600] = [*table[NUMBERS].sum(), None, "Total"]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model = IHSK(2, **QUICK).fit(table)
        parts = split(model, table, model.labels_[600])
    assert len(parts._nodes[1].model.labels_) == (model.labels_ == model.labels_[600]).sum() - 1


# --- The monthly refit ---


def mean_spend(model):
    return model.cluster_centers_[model.labels_, 0].mean()


@each_model
@degenerate
def test_a_refit_keeps_the_edits_and_the_names_and_follows_the_rows(make):
    result = merge(split(make().fit(X[NUMBERS]), X, 0, 3), [3, 4], name="rest")
    later = LATER.assign(spend=LATER.spend + 0.3, churned=1)
    before, text = result.predict(later), repr(result)
    parameters = [repr(node.model.get_params()) for node in result._nodes]
    spend = mean_spend(result._nodes[1].model)
    assert result.fit(later) is result
    assert np.mean(result.labels_ == before) >= 0.95
    assert_array_equal(result.labels_, result.predict(later))
    assert repr(result) == text
    assert [repr(node.model.get_params()) for node in result._nodes] == parameters
    first_spend = np.sort(result._nodes[0].model.cluster_centers_[:, 0])[0]
    assert mean_spend(result._nodes[1].model) == pytest.approx(spend + 0.3, abs=0.2)
    assert first_spend == pytest.approx(spend + 0.3, abs=0.2)


def test_the_parts_of_a_cluster_without_rows_stay_as_they_were():
    parts = split(tiers(), X, "gold")
    expected, others = parts._nodes[1].model.predict_proba(X), LATER[LATER_TIER > 0]
    assert drift(parts, others, others).cluster_names == parts.cluster_names_.tolist()
    assert "is in cluster gold 1, gold 2." in report(parts, others, stability=None)._html
    with pytest.warns(UserWarning, match="all but emptied|parts stay as they were") as caught:
        parts.fit(others)
    assert "only 0 rows" in str(caught[-1].message)
    assert_array_equal(parts._nodes[1].model.predict_proba(X), expected)


def test_a_model_that_cannot_start_warm_refuses_the_refit_and_stays_whole():
    result = split(KMeans(3, random_state=0).fit(X[NUMBERS]), X, 0, MeanShift())
    before = pickle.dumps(result)
    with pytest.raises(ValueError, match="MeanShift cannot start warm"):
        result.fit(LATER)
    assert pickle.dumps(result) == before


def test_a_clone_searches_anew_and_matches_the_old_clusters(edited):
    copy = clone(edited)
    with pytest.raises(NotFittedError):
        copy.predict(X)
    assert not hasattr(copy, "labels_")
    with pytest.raises(ValueError, match="Invalid parameter"):
        copy.set_params(n_clusters=2)
    # The clusters have other sizes here, and so a new fit gives them other numbers.
    table = LATER[(LATER_TIER > 0) | (np.arange(600) < 150)]
    assert_array_equal(copy.fit(table).labels_, edited.predict(table))


def test_a_clone_has_names_of_its_own_before_it_is_fitted(edited):
    copy, names = clone(edited), edited.cluster_names_.tolist()
    copy.cluster_names_ = {0: "renamed"}
    assert copy.fit(X).cluster_names_.tolist() == ["renamed", *names[1:]]
    assert edited.cluster_names_.tolist() == names


@degenerate
def test_stability_tells_a_real_split_from_an_arbitrary_one():
    rng = np.random.default_rng(0)
    table = X[NUMBERS].assign(**{f"noise {j}": rng.normal(size=600) for j in range(4)})
    table.loc[TIER > 0, ["age", "tenure"]] = rng.normal([40, 20], 1, ((TIER > 0).sum(), 2))
    result = split(split(KMeans(3, random_state=0).fit(table), table, 1), table, 0)
    jaccard = metrics.stability(result, table, n_resamples=10, random_state=0).jaccard
    assert_array_equal(jaccard > 0.95, [True, True, False, False, True])


@pytest.mark.parametrize("weight", [None, 3])
@pytest.mark.parametrize("wrap", [lambda model: model, make_pipeline])
def test_stability_scales_each_models_size_limits_to_the_rows_that_reach_it(weight, wrap):
    table, unit = np.linspace(0, 1, 400)[:, None] ** 2, weight or 1
    weights = weight and np.full(400, weight)
    halves = KMeans(2, size_min=195 * unit, size_max=205 * unit).fit(table, sample_weight=weights)
    quarters = KMeans(2, size_min=100 * unit, size_max=105 * unit)
    parts = split(halves, table, 0, quarters, sample_weight=weights)
    options = {"n_resamples": 3, "random_state": 0, "sample_weight": weights}
    result = metrics.stability(wrap(parts), table, **options)
    assert result.sizes.tolist() == [105, 100, 195]
    assert result.jaccard.min() > 0.8
    with pytest.raises(ValueError, match="size_min"):  # Outside a resample, they hold as given.
        clone(parts).fit(table[::2])


# --- What takes a segmentation ---


def test_the_explanations_take_it(edited):
    names, table = ["gold 1", "gold 2", "rest"], X.assign(churned=KIND)
    assert profile(edited, table).cluster_names == names
    assert profile(edited, table).to_frame().query("not seen").column.unique() == ["churned"]
    assert rules(edited, table).fidelity > 0.99
    assert not drift(edited, X, LATER).changed
    page = report(edited, table)._html
    assert page.count('class="badge') == 3
    assert page.count("<b>selected") == 5
    assert "Segmentation" not in page
    assert set(names) <= {text.get_text() for text in plot.clusters(edited, X).texts}
    assert [tick.get_text() for tick in plot.profile(edited, X).get_xticklabels()] == names
    plt.close("all")


def test_edited_topics_are_described_by_their_words():
    reviews = CUSTOMERS.review.tolist()
    topics = make_pipeline(TfidfVectorizer(), KMeans(3, random_state=0)).fit(reviews)
    result = split(merge(topics, [1, 2]), reviews, 1).fit(reviews)
    assert adjusted_rand_score(result.labels_, topics[-1].labels_) == 1
    assert "wine" in profile(result, reviews).columns


def test_it_is_the_last_step_of_a_pipeline(edited):
    pipeline = make_pipeline("passthrough", edited)
    assert_array_equal(merge(pipeline, [0, 1]).predict(X), TIER > 0)
    assert_array_equal(clone(pipeline).fit_predict(X), edited.labels_)


def test_it_prints_as_its_tree_and_pickles(edited):
    assert repr(edited).splitlines() == [
        "Segmentation of 3 segments, from IHSK",
        "  cluster gold → split by IHSK",
        "      cluster 0 → segment 0: gold 1",
        "      cluster 1 → segment 1: gold 2",
        "  cluster silver → segment 2: rest",
        "  cluster bronze → segment 2: rest",
    ]
    saved = pickle.dumps(edited)
    assert b"_explain" not in saved
    copy = pickle.loads(saved)
    assert repr(copy) == repr(edited)
    assert_array_equal(copy.predict_proba(LATER), edited.predict_proba(LATER))
    copy.cluster_names_ = {"rest": "<b>"}
    assert "<b>" not in copy._repr_html_()


def test_a_pickle_has_no_level_that_a_model_may_not_keep():
    table = X.assign(agent=[f"agent{i % 9}@example.com" for i in range(600)])
    table["town"] = np.array(["Lima", "Oslo", "Pune"])[np.arange(600) // 7 % 3]
    saved = pickle.dumps(split(tiers(table), table, "gold"))
    assert b"example.com" not in saved
    assert b"Oslo" not in saved


# --- Bad input ---


@pytest.mark.parametrize("model", [KMeans(3, random_state=0), sk.KMeans(3, random_state=0)])
@pytest.mark.parametrize("shift", [0, 2])
def test_a_kmeans_refit_follows_a_shift_more_than_it_does_noise(model, shift):
    rng, y = np.random.default_rng(0), np.arange(90) % 3
    earlier, later = rng.normal(20 * y[:, None], 1, (2, 90, 30))
    later += shift
    before, labels = model.fit(earlier).cluster_centers_, model.predict(later)
    means = np.array([later[labels == j].mean(axis=0) for j in range(3)])
    after = merge(model, [0, 1]).fit(later)._nodes[0].model.cluster_centers_
    followed = np.linalg.norm(after - before) / np.linalg.norm(means - before)
    assert followed == (pytest.approx(1, abs=0.02) if shift else pytest.approx(0.5, abs=0.15))


def test_a_split_without_structure_warns_and_so_does_its_report():
    with pytest.warns(NoStructureWarning):
        sliced = split(split(tiers(), X, "gold"), X, "silver")
    assert (
        "would do as well: silver 1, silver 2." in report(sliced, X, stability=None)._repr_html_()
    )
    undone = merge(sliced, ["silver 1", "silver 2"])
    assert "come from cutting" not in report(undone, X, stability=None)._repr_html_()


THREE_POINTS = np.repeat([[0.0, 0], [1, 1], [9, 9]], 20, axis=0)


@pytest.mark.parametrize("model", [IHSK(2, **QUICK), KMeans(2), sk.KMeans(2)])
@degenerate
def test_a_cluster_needs_as_many_distinct_rows_as_parts(model):
    labels = model.fit(THREE_POINTS).labels_
    for table, row, into in (THREE_POINTS, -1, 2), (THREE_POINTS, 0, 3), (THREE_POINTS[:5], -1, 2):
        with pytest.raises(ValueError, match=f"too few distinct rows for {into} parts"):
            split(model, table, labels[row], into)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda m: merge(m, ["gold", "tin"]), "no cluster 'tin'.* 0 to 2.*'gold', 'silver'"),
        (lambda m: merge(m, [0, 3]), "no cluster 3"),
        (lambda m: merge(m, [0, -1]), "no cluster -1"),
        (lambda m: merge(m, [True, False]), "no cluster True"),
        (lambda m: merge(m, "gold"), "two or more"),
        (lambda m: merge(m, ["gold", 0]), "two or more different"),
        (lambda m: merge(m, NAMES), "all clusters"),
        (lambda m: merge(m, [0, 1], name="bronze"), "taken.*'bronze'"),
        (lambda m: split(merge(m, [1, 2], name="gold 2"), X, 0), "taken.*'gold 2'"),
        (lambda m: merge(m.labels_, [0, 1]), "ndarray cannot"),
        (lambda m: merge(sk.DBSCAN().fit(X[NUMBERS]), [0, 1]), "DBSCAN cannot predict"),
        (lambda m: merge(KMeans(3), [0, 1]), "not fitted"),
        (lambda m: split(m, X, 0, sk.DBSCAN()), "DBSCAN cannot predict"),
        (lambda m: split(m, X, 0, 1), "into must be an integer >= 2"),
        (lambda m: split(m, X, 0, KMeans), "into must be"),
        (lambda m: split(MeanShift().fit(X[NUMBERS]), X, 0), "MeanShift has no n_clusters"),
        (lambda m: split(m, X, 0, KMeans(2), examples={"a": [0]}), "KMeans takes no examples"),
        (lambda m: split(m, X, 0, examples={"a": range(50)}), "outside the cluster"),
        (lambda m: split(m, X, 0, sample_weight=[1, 2]), "sample_weight has shape"),
        (lambda m: split(m, X, 0, sample_weight=TIER), "has 0 rows"),
        (lambda m: split(m, X.drop(columns="spend"), 0), "lacks columns"),
        (lambda m: split(X, m, 0), "Swap"),
    ],
)
def test_refusals(edit, message):
    with pytest.raises((ValueError, TypeError), match=message):
        edit(tiers())


@pytest.mark.parametrize("kind", [KMeans, sk.KMeans, sk.MiniBatchKMeans])
def test_a_kmeans_segment_without_rows_keeps_its_center_in_a_refit(kind):
    X = np.random.default_rng(0).normal(10 * (np.arange(200) % 4)[:, None], 1, (200, 2))
    segments = merge(kind(4, n_init=5, random_state=0).fit(X), [0, 1])
    before = segments.predict(X)
    with pytest.warns(UserWarning, match="has no row in X"):
        segments.fit(X[before != 2])
    assert_array_equal(segments.predict(X), before)


def test_a_column_that_a_split_needs_is_asked_for_whatever_rows_come():
    X, tier, _ = shoppers()
    model = IHSK(3, **QUICK).fit(X)
    segments, others = split(model, X, 0), X[tier > 0][model.get_feature_names_out()]
    for table in others, dd.from_pandas(others, npartitions=2):
        with pytest.raises(ValueError, match="lacks columns"):
            segments.predict(table)


def test_a_split_leaves_behind_the_centers_that_scikit_learns_kmeans_began_at():
    X = np.array([[0.0], [1], [8], [9], [50], [51]])
    model = sk.KMeans(2, init=X[[0, -1]], n_init=1).fit(X)
    assert_same_partition(split(model, X, 0).labels_, [0, 0, 1, 1, 2, 2])


def test_too_few_parts_and_a_segmentation_of_nothing_are_refused_with_the_cure():
    X = shoppers()[0]
    model = IHSK(3, **QUICK).fit(X)
    with pytest.raises(ValueError, match="would split nothing"):
        split(model, X, 0, IHSK(1))
    with pytest.raises(ValueError, match="Split into that many"):
        split(model, X, 0, examples=np.resize(["a", "b", "c"], len(X)))
    with pytest.raises(ValueError, match="Use merge or split"):
        Segmentation().fit(X)


def test_the_report_refuses_the_stability_of_the_unedited_model_on_other_rows():
    X = shoppers()[0]
    model = IHSK(3, **QUICK).fit(X)
    measured = metrics.stability(model, X, n_resamples=2)
    with pytest.raises(ValueError, match="of other clusters"):
        report(split(merge(model, [1, 2]), X, 0), X[:300], stability=measured)
    with pytest.raises(ValueError, match="the same name"):
        report(model, X, column_labels={"spend": "visits"})
