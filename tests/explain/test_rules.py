"""Rules: what they say, whom they label, and how honest their fidelity is."""

import pickle
import re
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.cluster import DBSCAN
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from clustering import IHSK, KMeans, rules
from clustering._explain.data import RowSample
from clustering._explain.rule_tree import LevelSubset, grow_tree, pruning_path
from tests.explain.customers import CUSTOMERS, SEGMENTS

BLOBS, BLOB_LABELS = make_blobs(600, 3, centers=3, random_state=1)
TIDY = CUSTOMERS.drop(columns=["id", "review"])


def texts(labels, X, **options):
    return rules(labels, pd.DataFrame(X), **options).to_frame().rule.tolist()


def messy(seed, n=150):
    """Numbers and levels with missing values, and labels that follow them only loosely."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "a": rng.normal(size=n).round(1),
            "b": rng.integers(6, size=n).astype(float),
            "c": rng.choice(list("pqrst"), n),
        }
    )
    labels = ((X.a > 0) + 1 * X.c.isin(["p", "s"]) + (X.b > 3) + (rng.random(n) < 0.1)) % 3
    return X.mask(rng.random(X.shape) < 0.15), labels.to_numpy()


def as_read(rule, row):
    """Whether a row meets a printed rule, by nothing but its words."""

    def meets(phrase):
        first, *others = (phrase[1:-1] if phrase[0] == "(" else phrase).split(" or ")
        name = re.search(r"\b[abc]\b", first)[0]
        if pd.isna(row[name]):
            return "missing" in others or first.endswith("is missing")
        if first.endswith("missing"):
            return "not" in first
        if row[name] == "z" and "a new level" in others:
            return True
        return eval(first.replace(" = ", " == "), {each: each for each in "pqrst"}, dict(row))

    return all(map(meets, rule.split(" and ")))


@settings(max_examples=15, deadline=None)
@given(st.integers(0, 1000))
def test_every_row_meets_one_printed_rule_and_predict_gives_its_cluster(seed):
    X, labels = messy(seed)
    found = rules(labels, X, max_rules=12)
    frame = found.to_frame()
    new = messy(seed + 1, 60)[0].replace({"c": {"t": "z"}})
    for label, (_, row) in zip(found.predict(new), new.iterrows(), strict=True):
        assert frame.cluster[[as_read(rule, row) for rule in frame.rule]].tolist() == [label]


def test_coverage_and_purity_are_those_of_the_printed_rule():
    X, labels = messy(0)
    weights = np.random.default_rng(0).integers(4, size=len(X))
    for line in rules(labels, X, sample_weight=weights).to_frame().itertuples():
        meets = np.array([as_read(line.rule, row) for _, row in X.iterrows()])
        right = weights @ (meets & (labels == line.cluster))
        assert line.coverage == pytest.approx(weights @ meets / weights.sum())
        assert line.purity == pytest.approx(right / (weights @ meets))
        assert line.share_of_cluster == pytest.approx(right / (weights @ (labels == line.cluster)))


def test_a_missing_value_in_a_column_that_had_none_counts_as_the_value_in_the_note():
    found = rules(BLOB_LABELS, pd.DataFrame(BLOBS, columns=list("abc")))
    typical = {name: float(x) for name, x in re.findall(r"(\w) = ([-\d.]+)", repr(found))}
    assert set(typical) == set(found.columns)
    for name, value in typical.items():
        X = pd.DataFrame(BLOBS, columns=list("abc"))
        missing, filled = X.assign(**{name: np.nan}), X.assign(**{name: value})
        assert (found.predict(missing) == found.predict(filled)).all()


def test_a_long_table_sends_missing_values_where_its_note_says():
    x = np.random.default_rng(0).normal(size=30_000)
    # The median is in the smallest cluster, so the larger side of a split is the wrong one.
    found = rules(np.digitize(x, [-0.3, 0.3]), x[:, None])
    typical = float(repr(found).rpartition("= ")[2])
    assert found.predict([[np.nan]]) == found.predict([[typical]])
    assert found.fidelity > 0.99


def test_thresholds_are_round_and_conditions_on_a_column_are_merged():
    x = np.random.default_rng(0).uniform(0, 90_000, 3000)
    expected = ["pay < 20,000", "20,000 <= pay < 55,000", "pay >= 55,000"]
    assert texts(np.digitize(x, [20_013, 54_980]), {"pay": x}) == expected


def test_a_threshold_is_no_rounder_than_the_clusters_allow():
    x = np.random.default_rng(0).uniform(38.4, 38.5, 1000)
    assert texts(x >= 38.437, {"lat": x})[0] == "lat < 38.437"


def test_a_threshold_stays_near_the_middle_of_a_valley():
    x = np.r_[np.linspace(7, 9.9, 50), np.linspace(16, 19, 50)]
    assert texts(x > 12, {"x": x})[0] == "x < 13"


@pytest.mark.parametrize(
    ("values", "first"),
    [
        (np.arange(200) // 10 + 4, "v < 14"),
        (np.arange(200) // 100, "v = 0"),
        (np.arange(200) >= 100, "v = False"),
        (np.float32(np.arange(200) // 20 / 10 + 0.2), "v < 0.7"),
        (pd.date_range("2021-02-21", periods=200), "v < 2021-06-01"),
        (pd.date_range("2021-02-21 08:50", periods=200, freq="min"), "v < 2021-02-21 10:30"),
        (pd.date_range("2021-02-21", periods=200, tz="Asia/Tokyo"), "v < 2021-06-01"),
        (pd.to_timedelta(np.arange(200) + 20, "min"), "v < 2 h"),
        (np.repeat(list("abcde"), [50, 50, 40, 30, 30]), "v in (a, b)"),
        (np.repeat(["a,b", "c", "d"], [100, 50, 50]), "v = 'a,b'"),
        (pd.Categorical.from_codes(np.arange(200) // 50, list("SMLX"), True), "v in (S, M)"),
        (np.r_[np.full(100, np.nan), np.linspace(0, 1, 100)], "v is missing"),
    ],
)
def test_each_kind_of_column_is_written_in_its_own_form(values, first):
    assert texts(np.arange(200) // 100, {"v": values})[0] == first


def test_the_last_level_is_named_where_that_is_shorter():
    found = texts(np.arange(90) // 30, {"v": np.repeat(["a", "b", "c"], 30)})
    assert sorted(found)[0] == "v = a"
    assert sum(rule.endswith(" or a new level") for rule in found) == 1


def test_separate_clusters_get_one_rule_each():
    found = rules(BLOB_LABELS, BLOBS)
    assert found.to_frame().cluster.tolist() == [0, 1, 2]
    assert found.fidelity > 0.99


def test_a_cluster_of_three_rows_in_a_long_table_gets_its_rule():
    X = np.random.default_rng(0).normal(size=(60_000, 2))
    X[:3, 1] += 9
    labels = np.where(X[:, 1] > 6, 2, X[:, 0] > 0)
    assert rules(labels, X).predict(X[:3]).tolist() == [2, 2, 2]


@pytest.mark.parametrize("max_rules", [4, 5, 30])
def test_max_rules_is_kept_and_every_cluster_has_a_rule(max_rules):
    rng = np.random.default_rng(0)
    frame = rules(rng.integers(4, size=300), rng.random((300, 3)), max_rules=max_rules).to_frame()
    assert len(frame) <= max_rules
    assert set(frame.cluster) == {0, 1, 2, 3}


def test_more_rules_follow_an_oblique_boundary_better():
    X = np.random.default_rng(0).random((3000, 2))
    few, many = (rules(X[:, 0] > X[:, 1], X, max_rules=count) for count in (4, 40))
    assert many.fidelity > few.fidelity + 0.05


@pytest.mark.parametrize("copies", [1, 6])
def test_fidelity_to_random_labels_is_that_of_chance_even_with_copied_rows(copies):
    rng = np.random.default_rng(0)
    X, labels = rng.random((80, 20)), rng.integers(2, size=80)
    found = rules(np.tile(labels, copies), np.tile(X, (copies, 1)), max_rules=20)
    assert (found.predict(X) == labels).mean() > 0.95
    assert found.fidelity < 0.65


def test_rows_that_repeat_by_nature_are_not_taken_for_copies():
    X = pd.DataFrame({name: np.repeat(list("xyz"), 40) for name in "abcdefgh"})
    assert rules(np.arange(120) // 40, X).fidelity == 1


def test_fidelity_is_what_new_rows_get():
    X = np.random.default_rng(0).normal(size=(21_000, 4))
    model = KMeans(5, random_state=0).fit(X[:1000])
    found = rules(model, X[:1000])
    on_new_rows = (found.predict(X[1000:]) == model.predict(X[1000:])).mean()
    assert found.fidelity == pytest.approx(on_new_rows, abs=0.03)


@settings(max_examples=20, deadline=None)
@given(st.integers(0, 1000))
def test_each_step_of_pruning_removes_the_leaf_that_costs_least(seed):
    rng = np.random.default_rng(seed)
    data = RowSample(rng.random((80, 3)), rng.integers(3, size=80), rng.random(80), np.ones(80))
    steps = list(pruning_path(grow_tree(data, [False] * 3, 12), data))
    assert len(steps[-1][0].leaves) == 3

    def correct(tree):
        return data.weights @ tree.is_correct(data, np.arange(80), tree.root)

    for (tree, _), (smaller, lost) in pairwise(steps):
        clusters = list(tree.leaves.values())
        removable = [leaf for leaf, cluster in tree.leaves.items() if clusters.count(cluster) > 1]
        best = max(correct(tree.without_leaf(leaf)) for leaf in removable)
        assert correct(smaller) == pytest.approx(best)
        assert correct(smaller) == pytest.approx(correct(steps[0][0]) - lost)


SUBSETS = st.builds(
    LevelSubset, st.just(0), st.booleans(), st.sets(st.integers(0, 4)).map(tuple), st.booleans()
)


@given(SUBSETS, SUBSETS)
def test_two_subsets_of_levels_merge_into_one(first, second):
    codes = np.array([np.nan, -1, 0, 1, 2, 3, 4, 5])
    assert ((first & second).holds(codes) == (first.holds(codes) & second.holds(codes))).all()


def test_predict_needs_only_the_columns_of_the_rules_in_any_order_and_library():
    found = rules(SEGMENTS, TIDY[["member", "city", "born", "session"]])
    labels = found.predict(CUSTOMERS)
    assert len(found.columns) < 4
    assert (found.predict(TIDY[found.columns[::-1]]) == labels).all()
    assert (found.predict(pl.from_pandas(TIDY)) == labels).all()
    assert (pickle.loads(pickle.dumps(found)).predict(TIDY) == labels).all()
    with pytest.raises(ValueError, match=f"lacks columns .* '{found.columns[0]}'"):
        found.predict(TIDY.drop(columns=found.columns[0]))


def test_arrays_are_found_by_position():
    found = rules(BLOB_LABELS, sparse.csr_array(BLOBS))
    for X in BLOBS, BLOBS.tolist(), sparse.coo_array(BLOBS), pd.DataFrame(BLOBS):
        assert (found.predict(X) == BLOB_LABELS).mean() > 0.99
    with pytest.raises(ValueError, match="made from 3 columns"):
        found.predict(BLOBS[:, :2])


def test_a_frame_of_numbered_columns_is_matched_with_named_ones_by_position():
    found = rules(BLOB_LABELS, pd.DataFrame(BLOBS, columns=list("abc")))
    assert (found.predict(pd.DataFrame(BLOBS)) == found.predict(BLOBS)).all()
    with pytest.raises(ValueError, match="made from 3 columns"):
        found.predict(pd.DataFrame(BLOBS[:, :2]))


def test_a_pipeline_gets_rules_in_raw_units_without_columns_that_it_never_saw():
    X = pd.DataFrame({"pay": np.r_[np.linspace(1e3, 2e3, 50), np.linspace(8e3, 9e3, 50)]})
    model = make_pipeline(StandardScaler(), KMeans(2, random_state=0)).fit(X)
    found = rules(model, X.assign(churn=model.predict(X)))
    assert sorted(found.to_frame().rule) == ["pay < 5000", "pay >= 5000"]


def test_noise_gets_rules_and_keeps_its_label():
    X = np.r_[BLOBS, 30 + 9 * np.arange(15.0).reshape(5, 3)]
    found = rules(DBSCAN(2.0).fit(X), X)
    assert found.predict(X[-5:]).tolist() == [-1] * 5
    assert "noise" in repr(found)


def test_named_clusters_print_by_name_and_predict_by_number():
    model = IHSK(3, random_state=0).fit(TIDY)
    model.cluster_names_ = np.array(["<b>old", "mid", "new"])
    found = rules(model, TIDY)
    assert set(found.to_frame().cluster) == {"<b>old", "mid", "new"}
    assert "<b>" not in found._repr_html_()
    assert (found.predict(TIDY) == model.labels_).mean() > 0.95


def test_rules_use_only_the_columns_that_the_model_selected():
    rng = np.random.default_rng(0)
    X = np.repeat([[0, 0], [20, 2]], 100, axis=0) + rng.normal(size=(200, 2))
    model = KMeans(2, random_state=0).fit(X)
    assert rules(model, X).columns == ["x0"]
    model.support_ = np.array([False, True])
    assert rules(model, X).columns == ["x1"]


@pytest.mark.parametrize("n_rows", [1, 2, 240])
def test_a_single_cluster_has_one_rule_and_needs_no_column(n_rows):
    found = rules(["all"] * n_rows, TIDY[:n_rows])
    assert found.to_frame().rule.tolist() == ["every row"]
    assert (found.fidelity, found.columns) == (1, [])
    assert found.predict(CUSTOMERS[["id"]][:2]).tolist() == ["all", "all"]


def test_a_cluster_that_no_column_sets_apart_is_named():
    found = rules([0, 0, 1] * 10, np.ones((30, 2)))
    assert "no rule, as these columns do not set its rows apart: 1" in repr(found)


def test_rows_of_weight_zero_shape_no_rule():
    x = np.linspace(0, 1, 400)
    labels = np.r_[x > 0.3, x > 0.7]
    assert texts(labels, {"x": np.r_[x, x]}, sample_weight=np.arange(800) >= 400)[0] == "x < 0.7"


def test_the_relevant_column_of_a_wide_table_is_found():
    X = np.random.default_rng(0).normal(size=(200, 500))
    assert rules(X[:, 321] > 0, X).columns == ["x321"]


@pytest.mark.parametrize("size", [1e-300, 1e300])
def test_extreme_units_change_nothing(size):
    assert (rules(BLOB_LABELS, BLOBS * size).predict(BLOBS * size) == BLOB_LABELS).mean() > 0.99


def test_dask_gives_the_same_rules_and_lazy_labels():
    dd = pytest.importorskip("dask.dataframe")
    X = pd.DataFrame(make_blobs(30_000, 3, cluster_std=3, random_state=0)[0], columns=list("abc"))
    model, lazy = KMeans(3, random_state=0).fit(X), dd.from_pandas(X, npartitions=4)
    found, expected = rules(model, lazy), rules(model, X)
    assert repr(found) == repr(expected)
    assert (lazy.assign(label=found.predict(lazy)).compute().label == expected.predict(X)).all()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda model: rules(KMeans(2), BLOBS), NotFittedError, "not fitted"),
        (lambda model: rules(model, BLOBS[:, :2]), ValueError, "2 features"),
        (lambda model: rules(model, BLOBS[:0]), ValueError, "0 sample"),
        (lambda model: rules(BLOBS, model), TypeError, "Swap"),
        (lambda model: rules(model, BLOBS, max_rules=2), ValueError, "at least 3"),
        (lambda model: rules(model, BLOBS, max_rules=3.5), ValueError, "max_rules"),
        (lambda model: rules(np.arange(600), BLOBS), ValueError, "past the limit of 250"),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call(KMeans(3, random_state=0).fit(BLOBS))
