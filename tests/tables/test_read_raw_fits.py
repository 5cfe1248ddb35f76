"""IHSK from end to end on a customer table, in every library."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score

from clustering import IHSK
from tests.support import QUICK
from tests.tables.reading import each_library, on_dask


def customers(n=450):
    """Three segments in four columns, three columns that say nothing, and missing values."""
    rng = np.random.default_rng(0)
    segment = rng.integers(3, size=n)

    def mostly_by_segment():
        return np.where(rng.random(n) < 0.8, segment, rng.integers(3, size=n))

    days = 400 * segment + rng.normal(0, 90, n)
    table = pd.DataFrame(
        {
            "spend": rng.normal(np.array([20, 80, 50])[segment], 8),
            "plan": np.array(["basic", "plus", "team"])[mostly_by_segment()],
            "size": pd.Categorical.from_codes(mostly_by_segment(), [*"SML"], ordered=True),
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(days.round(), "D"),
            "age": rng.normal(40, 10, n),
            "color": rng.choice(["red", "green", "blue"], n),
            "mail": pd.array(rng.random(n) < 0.5),
        }
    )
    return table.mask(rng.random(table.shape) < 0.05), segment


TABLE, SEGMENT = customers()
TELLING = ["spend", "plan", "size", "joined"]


@pytest.fixture(scope="module")
def model():
    return IHSK(3, **QUICK).fit(TABLE)


@each_library
def test_every_library_gives_the_segments_and_their_columns(wrap):
    X = wrap(TABLE)
    fitted = IHSK(3, **QUICK).fit(X)
    assert adjusted_rand_score(SEGMENT, np.asarray(fitted.labels_)) > 0.9
    assert fitted.get_feature_names_out().tolist() == TELLING
    assert_array_equal(pickle.loads(pickle.dumps(fitted)).predict(X), fitted.labels_)


def test_centers_are_means_of_observed_values_and_nan_for_categories(model):
    centers = pd.DataFrame(model.cluster_centers_, columns=TABLE.columns)
    by_cluster = TABLE.groupby(model.labels_)
    assert centers[["plan", "color"]].isna().all(axis=None)
    assert_allclose(centers[["spend", "mail"]], by_cluster[["spend", "mail"]].mean().astype(float))
    seconds = (by_cluster.joined.mean() - pd.Timestamp(0)).dt.total_seconds()
    assert_allclose(centers.joined, seconds)


@pytest.mark.filterwarnings("ignore:.plan. has levels that fit never saw")
def test_a_new_level_is_as_unknown_as_a_missing_value(model):
    new, missing = TABLE.assign(plan="gold"), TABLE.assign(plan=np.nan)
    assert_array_equal(model.predict_proba(new), model.predict_proba(missing))
    assert_array_equal(model.outlier_score(new), model.outlier_score(missing))
    assert not np.allclose(model.predict_proba(missing), model.predict_proba(TABLE))


def test_set_aside_columns_change_no_label(model):
    X = TABLE.assign(
        row=range(len(TABLE)), email=[f"{i}@example.org" for i in TABLE.index], blank=None
    )
    cluttered = IHSK(3, **QUICK).fit(X)
    assert_array_equal(cluttered.labels_, model.labels_)
    assert not cluttered.support_[-3:].any()
    assert not cluttered.feature_importances_[-3:].any()


def test_empty_rows_go_to_the_largest_cluster_and_change_no_other_label(model):
    labels = IHSK(3, **QUICK).fit_predict(TABLE.reindex(range(len(TABLE) + 20)))
    assert_array_equal(labels, [*model.labels_, *[0] * 20])


def test_a_table_with_nothing_to_cluster_by_is_refused():
    with pytest.raises(ValueError, match=r"no column to cluster by.*'note' \(an ID or free text"):
        IHSK().fit(pd.DataFrame({"note": [f"remark {i}" for i in range(50)]}))


def test_transform_hands_back_the_callers_own_columns(model):
    objects = model.transform(TABLE)
    assert (objects.dtype, objects.shape) == (object, (len(TABLE), 4))
    assert pd.Series(objects[:, 1]).fillna("").tolist() == TABLE.plan.fillna("").tolist()
    pd.testing.assert_frame_equal(model.transform(on_dask(TABLE)).compute(), TABLE[TELLING])
    framed, shuffled = pickle.loads(pickle.dumps(model)), TABLE[::-1]
    result = framed.set_output(transform="pandas").transform(shuffled)
    pd.testing.assert_frame_equal(result, shuffled[TELLING])
    result = framed.set_output(transform="polars").transform(pl.from_pandas(TABLE))
    assert result.equals(pl.from_pandas(TABLE[TELLING]))


def test_fitting_leaves_the_frame_alone():
    X = TABLE.copy(deep=True)
    IHSK(3, categorical_features=["plan", "mail"], **QUICK).fit(X)
    pd.testing.assert_frame_equal(X, TABLE)
