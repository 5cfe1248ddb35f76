"""Every container, crossed with every kind of column and every public call.

The quick tests put all kinds in one table. The thorough ones take one kind at a time, so that the
model cannot do without it.
"""

import pickle
import re

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score

from clustering import IHSK, KMeans, MeanShift, drift, metrics, plot, profile, report, rules
from clustering._tables.frames import is_lazy, take_columns, take_rows
from clustering._tables.read import Reader
from tests.support import QUICK, assert_same_partition
from tests.tables.matrix import COLUMNS, COMPLETE_NUMBERS, CONTAINERS, GROUPS, IS_MISSING, N_ROWS

# The second is of the lists that Dask makes text of.
pytestmark = pytest.mark.filterwarnings(
    "ignore:Nested values were set aside", "ignore:Each cell seems to hold several tags"
)
every_container = pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)
every_pair = pytest.mark.parametrize(
    ("container", "name"),
    [
        pytest.param(container, name, id=f"{title}-{name}")
        for title, container in CONTAINERS.items()
        for name in container.names()
    ],
)
SOME_ROWS = np.flatnonzero(np.arange(N_ROWS) % 7 < 4)


def column_of(X, values):
    """One value for each row, by the way that a user of this container has to them."""
    if is_lazy(X) and hasattr(X, "assign"):
        return X.assign(result=values)["result"].compute().to_numpy()
    return np.asarray(values)


def floats_of(X, schema=None):
    table = Reader("test", takes_mixed=True).read(X, schema=schema)
    return table.rows.take(np.arange(table.rows.n_rows)), table.schema


def check_reading(container, names):
    X = container.make(names)
    floats, schema = floats_of(X)
    for position, name in enumerate(names, 2):
        kind = container.kind(name)
        if kind == "tags":
            assert {
                derived.tag for derived in schema.derived if position in derived.sources
            } == set("xyz")
            continue
        assert (name, schema.column(position).kind) == (name, kind)
        if kind != "set aside":
            is_missing = IS_MISSING & (name not in COMPLETE_NUMBERS)
            assert_array_equal(np.isnan(floats[:, position]), is_missing, name)
    assert_array_equal(floats_of(take_rows(X, SOME_ROWS), schema)[0], floats[SOME_ROWS])


def check_ihsk(X):
    model = IHSK(3, **QUICK).fit(X)
    labels = column_of(X, model.labels_)
    assert_same_partition(labels, GROUPS)
    assert_array_equal(column_of(X, pickle.loads(pickle.dumps(model)).predict(X)), labels)
    assert_array_equal(np.asarray(model.predict_proba(X)).argmax(axis=1), labels)
    assert np.median(column_of(X, model.outlier_score(X))) < 2
    assert len(model.columns_.to_frame()) == model.n_features_in_
    assert -np.inf < model.score(X) < 0
    assert np.asarray(model.transform(X)).shape == (N_ROWS, model.support_.sum())
    return model


def check_steering(X):
    """Weights and examples come as a user of this container would have them."""
    weights = 1.0 + (GROUPS == 2)
    names = np.where(np.arange(N_ROWS) % 10 == 0, np.array(["p", "q", "r"])[GROUPS], None)
    if is_lazy(X):
        weights, names = (dd.from_pandas(pd.Series(values), 2) for values in (weights, names))
    model = IHSK(3, warm_start=True, feature_weights={0: 2}, **QUICK)
    assert_array_equal(model.fit_predict(X, sample_weight=weights, examples=names), GROUPS)
    assert_array_equal(model.fit_predict(take_rows(X, SOME_ROWS)), GROUPS[SOME_ROWS])
    assert model.cluster_names_.tolist() == ["p", "q", "r"]
    shares = np.bincount(GROUPS, np.asarray(weights))
    assert_allclose(profile(model, X, sample_weight=weights).shares, shares / shares.sum())


def check_explanations(model, X):
    labels = np.asarray(model.predict(X))
    sizes = np.bincount(labels)
    assert_array_equal(profile(model, X).sizes, sizes)
    assert_array_equal(profile(labels, X).sizes, sizes)
    # A few rows with missing values may not be worth a rule of their own.
    by_rules = np.asarray(column_of(X, rules(model, X).predict(X)))
    assert_array_equal(by_rules[~IS_MISSING], labels[~IS_MISSING])
    moved = drift(model, X, take_rows(X, SOME_ROWS))
    assert not moved.changed
    assert_allclose(moved.shares[0], sizes / N_ROWS)
    assert metrics.stability(model, X, n_resamples=1, random_state=0).jaccard.min() > 0.9
    assert metrics.cluster_scorer(model, X) > 0
    dots = plot.clusters(model, X, ax=Figure().subplots()).collections
    assert sum(len(each.get_offsets()) for each in dots) >= N_ROWS - IS_MISSING.sum()
    assert plot.profile(model, X, ax=Figure().subplots()).has_data()


def check_estimators_of_numbers(X):
    kmeans = KMeans(3, random_state=0)
    models = kmeans, KMeans(3, size_max=N_ROWS - 1, random_state=0), MeanShift()
    for model in models:
        assert_same_partition(column_of(X, model.fit_predict(X)), GROUPS)
    distances = np.asarray(kmeans.transform(X))
    assert_array_equal(distances.argmin(axis=1), column_of(X, kmeans.predict(X)))
    assert kmeans.score(X) == pytest.approx(-kmeans.inertia_, rel=1e-4)
    assert_same_partition(KMeans(3, random_state=0).partial_fit(X).labels_, GROUPS)
    assert metrics.relevance(X, GROUPS).min() > 0.9
    assert metrics.trace_criterion(X, GROUPS) > 100


def numbers_in(container):
    """Dask makes text of decimals, which only IHSK reads."""
    lost = {"decimal"} if container is CONTAINERS["Dask"] else set()
    return [name for name in COMPLETE_NUMBERS if name not in container.lacks | lost]


@every_container
def test_all_kinds_are_read_and_their_rows_taken(container):
    check_reading(container, container.names())


@every_container
def test_all_kinds_go_through_ihsk_and_its_explanations(container):
    X = container.make(container.names())
    check_explanations(check_ihsk(X), X)


@every_container
def test_all_kinds_can_be_steered(container):
    check_steering(container.make(container.names()))


@pytest.mark.parametrize(
    "title",
    [
        title if title in ("Arrow", "Dask") else pytest.param(title, marks=pytest.mark.thorough)
        for title in CONTAINERS
    ],
)
def test_all_kinds_make_a_report(title, tmp_path):
    X = CONTAINERS[title].make(CONTAINERS[title].names())
    report(IHSK(3, **QUICK).fit(X), X, title="Shops").save(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert all(words in page for words in ["Shops", *map(str, np.bincount(GROUPS))])


@every_container
def test_all_numbers_go_through_the_other_estimators(container):
    check_estimators_of_numbers(container.make(numbers_in(container)))


@every_container
def test_the_other_estimators_name_what_they_refuse(container):
    X = container.make(["text view"])
    for model in KMeans(3), MeanShift():
        with pytest.raises(ValueError, match="'text view'" if container.has_names else "column 2"):
            model.fit(X)


@pytest.mark.parametrize("title", [title for title in CONTAINERS if CONTAINERS[title].has_names])
def test_swapped_columns_are_refused(title):
    X = CONTAINERS[title].make([])
    model = KMeans(3, random_state=0).fit(X)
    assert model.feature_names_in_.tolist() == ["a", "b"]
    swapped = X.select(["b", "a"]) if title == "RecordBatch" else take_columns(X, np.array([1, 0]))
    with pytest.raises(ValueError, match="order"):
        model.predict(swapped)


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("title", ["pandas", "pandas on Arrow", "polars", "Arrow", "RecordBatch"])
def test_selected_columns_of_all_kinds_become_the_frame_that_is_asked_for(title, library):
    cannot_cross = {"sparse", "run ends", "interval", "period"}  # From one library to another.
    X = CONTAINERS[title].make([name for name in COLUMNS if name not in cannot_cross])
    model = IHSK(3, selectivity=0, **QUICK).set_output(transform=library)
    selected = model.fit_transform(X)
    assert type(selected).__module__.startswith(library)
    assert list(selected.columns) == model.get_feature_names_out().tolist()
    assert len(selected) == N_ROWS


@pytest.mark.thorough
@every_pair
@pytest.mark.filterwarnings("ignore::clustering.NoStructureWarning")
def test_each_kind_alone(container, name):
    X = container.make([name])
    if container is not CONTAINERS["lists"] or name != "boolean":  # NumPy makes floats of all.
        check_reading(container, [name])
    check_explanations(check_ihsk(X), X)
    if name in numbers_in(container):
        check_estimators_of_numbers(X)
    else:
        with pytest.raises((ValueError, TypeError), match=f"{re.escape(name)}|column 2"):
            KMeans(3).fit(X)
    if COLUMNS[name].kind != "set aside":
        alone = take_columns(X, np.array([2]))
        k = 2 if COLUMNS[name].kind == "boolean" else 3
        labels = np.asarray(IHSK(k, **QUICK).fit_predict(alone))
        assert adjusted_rand_score(np.minimum(GROUPS, k - 1)[~IS_MISSING], labels[~IS_MISSING]) == 1
