"""The estimators beside other libraries' containers and contracts."""

import os
import subprocess
import sys
import warnings
from decimal import Decimal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from clustering import IHSK, KMeans, MeanShift
from clustering._tables.frames import take_rows
from tests.support import B_LABELS, ONE_OF_EACH, QUICK, B, assert_same_partition, each

FRAME = pd.DataFrame(B, columns=["a", "b"])
DIGITS = [str(label) for label in B_LABELS]
LONG = np.tile(B, (20, 1))


@pytest.mark.parametrize("kind", [KMeans, MeanShift])
@pytest.mark.parametrize(
    ("X", "words"),
    [
        (pa.table({"a": B[:, 0], "b": DIGITS}), r"'b' \(text\)"),
        (pa.table({"a": B[:, 0], "b": pa.array(B_LABELS).dictionary_encode()}), r"'b' \(category"),
        (pa.table({"a": B[:, 0], "b": pa.array(B_LABELS.astype("M8[D]"))}), r"'b' \(date\)"),
        ([[1.0, "2"], [3.0, "4"]], r"column 1 \(text\)"),
        (np.array([[1.0, "2"], [3.0, "4"]], object), r"column 1 \(text\)"),
        (FRAME.assign(last=np.nan), "1 empty column.*'last'"),
        (FRAME.assign(last=None), "1 empty column.*'last'"),
        (pl.from_pandas(FRAME).lazy(), r"\.collect\(\)"),
        (FRAME.set_axis(["a", "a"], axis=1), "duplicate column names: 'a'"),
        (pa.table([B[:, 0], B[:, 1]], names=["a", "a"]), "duplicate column names: 'a'"),
    ],
)
def test_what_is_not_numbers_is_refused_by_name(kind, X, words):
    with pytest.raises((ValueError, TypeError), match=words):
        kind().fit(X)


@pytest.mark.parametrize("model", [KMeans(), MeanShift()], ids=repr)
@pytest.mark.parametrize("text", [False, True])
def test_the_pipeline_that_an_error_suggests_works(model, text):
    X = FRAME.assign(a=[np.nan, *B[1:, 0]])
    X = X.assign(c=[None, *DIGITS[1:]]) if text else X
    with pytest.raises(ValueError, match="IHSK") as caught:
        model.fit(X)
    tools = [make_pipeline, make_column_selector, make_column_transformer, type(model)]
    tools += [SimpleImputer, StandardScaler, OneHotEncoder]
    code = str(caught.value).rpartition("first: ")[2]
    assert len(eval(code, {tool.__name__: tool for tool in tools}).fit_predict(X)) == len(X)


@each("kmeans automatic flat")
@pytest.mark.parametrize("rows", [[0], [1], slice(0, None, 2), slice(5, None)], ids=str)
@pytest.mark.parametrize("sentinel", [np.finfo(float).max, -1e300])
def test_a_sentinel_is_refused_wherever_it_sits_and_however_often(make, rows, sentinel):
    X = LONG.copy()
    X[rows, 0] = sentinel
    with pytest.raises(ValueError, match="missing data"):
        make().fit(X)


def test_a_sentinel_in_a_sparse_matrix_is_refused():
    X = LONG.copy()
    X[0, 0] = np.finfo(float).max
    with pytest.raises(ValueError, match="missing data"):
        KMeans(4).fit(sparse.csr_array(X))


def test_huge_measurements_beside_a_column_of_small_ones_are_no_sentinel():
    X = np.c_[B * 1e300, np.arange(300) % 2]
    assert_same_partition(KMeans(3, random_state=0).fit_predict(X), B_LABELS)


def test_wide_integers_beside_booleans_and_frames_of_sparse_columns():
    wide = pl.DataFrame({"a": pl.Series(10 * B_LABELS, dtype=pl.Int128), "b": B_LABELS == 1})
    for X in wide, FRAME.astype(pd.SparseDtype(float, 0)):
        assert_same_partition(KMeans(3, random_state=0).fit_predict(X), B_LABELS)


def test_selected_numbers_keep_a_plain_type_and_otherwise_become_floats():
    model, whole = IHSK(3, **QUICK).fit(FRAME), (100 * FRAME).astype(np.int32)
    assert model.transform(whole).dtype == np.int32
    for X in whole.map(Decimal), whole.astype(object):
        assert model.transform(X).dtype == np.float64
        assert_array_equal(model.transform(X), whole)


@each(ONE_OF_EACH)
def test_missing_names_warn_once(make):
    model = make().fit(FRAME)
    for method in "predict", "transform", "score":
        if hasattr(model, method):
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                getattr(model, method)(B)
            assert [str(each.message)[:21] for each in caught] == ["X does not have valid"]


def test_a_warning_points_at_the_caller_through_a_pipeline():
    with pytest.warns(UserWarning, match="distinct clusters") as caught:
        make_pipeline(StandardScaler(), KMeans(2)).fit_predict(np.ones((5, 1)))
    assert caught[0].filename == __file__


@each(ONE_OF_EACH)
def test_a_progress_bar_needs_no_console(make, monkeypatch):
    monkeypatch.setattr(sys, "stderr", None)
    assert_same_partition(make().set_params(verbose=1).fit_predict(B), B_LABELS)


def test_labels_line_up_with_a_frame_that_dask_would_repartition(tmp_path):
    others = {f"other{j}": 0.0 for j in range(8)}
    dd.from_pandas(FRAME.assign(**others), 6).to_parquet(tmp_path)
    Z = dd.read_parquet(tmp_path)[["a", "b"]].fillna(0)
    model = KMeans(3, random_state=0).fit(Z)
    for labels in model.predict(Z), model.labels_:
        assert isinstance(labels, da.Array)
        assert_array_equal(labels.compute(), model.predict(FRAME))
        assert_array_equal(Z.assign(k=labels).compute().k, model.predict(FRAME))
    ihsk = IHSK(3, **QUICK).fit(FRAME)
    assert_allclose(Z.assign(odd=ihsk.outlier_score(Z)).compute().odd, ihsk.outlier_score(FRAME))
    whole = dd.read_parquet(tmp_path)
    whole["k"] = model.predict(whole[["a", "b"]])
    assert_array_equal(whole.compute().k, model.predict(FRAME))


@pytest.mark.parametrize("model", [KMeans(3), IHSK(3, **QUICK)], ids=repr)
@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_set_output_on_a_dask_frame_is_refused_with_the_cure(model, library):
    model.set_output(transform=library).fit(FRAME)
    with pytest.raises(ValueError, match=r"set_output.*map_partitions"):
        model.transform(dd.from_pandas(FRAME, 2))


@pytest.mark.parametrize("is_lazy", [False, True])
def test_an_xarray_in_memory_or_on_dask(is_lazy):
    import xarray

    X = xarray.DataArray(da.from_array(B, 100) if is_lazy else B)
    assert_same_partition(KMeans(3, random_state=0).fit_predict(X), B_LABELS)


@pytest.mark.skipif(dask.__version__.startswith("2025.1."), reason="that Dask has no planning")
def test_dask_arrays_with_query_planning_on():
    code = (
        "import dask.array as da, numpy as np; from clustering import KMeans\n"
        "X = da.from_array(np.array([[0.0], [1], [2], [10], [11]]), 2)\n"
        "model = KMeans(2).fit(X, sample_weight=da.ones(5, chunks=3))\n"
        "print(model.labels_.compute(), model.transform(X).compute()[0])"
    )
    environment = os.environ | {"DASK_ARRAY__QUERY_PLANNING": "True"}
    result = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert result.stdout.split() == b"[0 0 0 1 1] [ 1. 10.5]".split(), result.stderr.decode()


@pytest.mark.parametrize(
    "wrap",
    [
        np.asarray,
        pl.from_pandas,
        pa.Table.from_pandas,
        lambda frame: frame.set_axis(range(300, 0, -1)),
        lambda frame: frame.to_numpy().tolist(),
        lambda frame: dd.from_pandas(frame, 4),
        lambda frame: da.from_array(frame.to_numpy(), 70),
    ],
)
def test_rows_are_taken_by_position_in_the_same_container(wrap):
    X, positions = wrap(FRAME), np.array([0, 69, 70, 299])
    taken = take_rows(X, positions)
    assert type(taken) is type(X)
    assert_array_equal(np.asarray(taken), B[positions])
    assert_same_partition(KMeans(4).fit(taken).predict(taken), range(4))
