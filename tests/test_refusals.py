"""Bad input gets an error that names the cause, and leaves a fitted model as it was."""

import pickle
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError

from clustering import IHSK, KMeans, MeanShift
from tests.support import MODELS, ONE_OF_EACH, B, each

FRAME = pd.DataFrame(B, columns=["a", "b"])


@contextmanager
def refused(model, message, error=(ValueError, TypeError)):
    before = pickle.dumps(model)
    with pytest.raises(error, match=message):
        yield
    assert pickle.dumps(model) == before


def spoiled(value, count=2):
    X = B.copy()
    X[-count:, 1] = value
    return X


BAD_TABLES = {
    "nan": (spoiled(np.nan), r"NaN in 1 column: column 1 \(2 rows\).*SimpleImputer"),
    "infinity": (spoiled(-np.inf, 1), r"infinity in 1 column: column 1 \(1 row\)"),
    "masked": (np.ma.masked_equal(spoiled(7), 7), r"NaN in 1 column: column 1 \(2 rows\)"),
    "named nan": (FRAME.assign(b=spoiled(np.nan)[:, 1]), r"'b' \(2 rows\)"),
    "pandas null": (FRAME.assign(b=pd.array([None] + [1] * 299, "Int64")), r"'b' \(1 row\)"),
    "object null": (FRAME.assign(b=pd.array([pd.NA] + [1] * 299, object)), r"'b' \(1 row\)"),
    "polars null": (pl.DataFrame({"a": B[:, 0], "b": [None] + [1] * 299}), r"'b' \(1 row\)"),
    "text": (FRAME.assign(b="1"), r"not numbers: 'b'.*OneHotEncoder"),
    "category": (FRAME.assign(b=pd.Categorical([1] * 300)), r"'b' \(category\)"),
    "date": (FRAME.assign(b=pd.Timestamp("2020-01-01")), r"'b' \(date\)"),
    "polars text": (pl.DataFrame({"a": B[:, 0], "b": ["1"] * 300}), r"'b' \(text\)"),
    "text array": (B.astype(str), "text"),
    "date array": (np.zeros((9, 2), "datetime64[s]"), "date"),
    "complex": (B + 1j, "Complex"),
    "no rows": (B[:0], "0 sample"),
    "no columns": (B[:, :0], "0 feature"),
    "1-D": (B[:, 0], "Reshape"),
}

NOT_EVEN_FOR_IHSK = {"infinity", "complex", "no rows", "no columns", "1-D"}


@each(ONE_OF_EACH)
@pytest.mark.parametrize("name", BAD_TABLES)
def test_bad_tables(make, name):
    X, message = BAD_TABLES[name]
    if isinstance(make(), IHSK) and name not in NOT_EVEN_FOR_IHSK:
        make = MODELS["original"]
    model = make().fit(FRAME[:60] if hasattr(X, "columns") else B[:60])
    for method in "fit", "predict", "score", "transform":
        if hasattr(model, method):
            with refused(model, message):
                getattr(model, method)(X)


@each("kmeans automatic flat")
@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([-1] + [1] * 299, "1 negative"),
        ([np.nan] * 2 + [1] * 298, "2 negative, NaN"),
        ([np.inf] + [1] * 299, "infinite"),
        ([0] * 300, "zero"),
        ([1] * 299, "one weight for each row"),
        (np.ones((300, 2)), "one weight for each row"),
    ],
)
def test_bad_weights(make, weights, message):
    model = make().fit(B[:60])
    for method in model.fit, model.score:
        with refused(model, message):
            method(B, sample_weight=weights)


BAD_PARAMETERS = {
    KMeans: {
        "n_clusters": [0, 2.0, True, "many", [], [1, 2], 301],
        "init": ["best", None, np.zeros((8, 3)), np.zeros((2, 2)), np.full((8, 2), np.nan)],
        "n_init": [0, "all"],
        "n_local_trials": [0],
        "tournament_size": [0, 1.5],
        "metric": ["manhattan"],
        "max_iter": [0],
        "tol": [-1, np.nan],
        "verbose": [-1],
        "random_state": [-1, "seed"],
        "copy_x": [1],
        "algorithm": ["full"],
    },
    MeanShift: {
        "bandwidth": [0, -1, np.inf, np.nan, "wide", True],
        "kernel": ["box"],
        "metric": ["cosine"],
        "n_rings": [1],
        "seeds": [[[0, 0, 0]], [[np.nan, 0]]],
        "bin_seeding": ["yes"],
        "min_bin_freq": [0],
        "cluster_all": [None],
        "max_iter": [-1],
        "n_jobs": [0, 1.5],
    },
    IHSK: {
        "n_clusters": [0, [2, 2.5], 257],
        "method": ["new"],
        "selectivity": [-0.1, 1],
        "metric": ["cosine"],
        "n_init": [0],
        "memory_size": [0, 10**9],
        "memory_rate": [1.1],
        "pitch_rate": [-1],
        "pitch_step": [np.inf],
        "n_improvisations": [-1],
        "max_iter": [0],
    },
}


@pytest.mark.parametrize("kind", BAD_PARAMETERS)
def test_bad_parameters_are_named(kind):
    model = kind(random_state=0).fit(FRAME[:90])
    good = model.get_params()
    for name, values in BAD_PARAMETERS[kind].items():
        for value in values:
            with refused(model.set_params(**good | {name: value}), name):
                model.fit(B)


@each(ONE_OF_EACH)
def test_other_columns_than_at_fit(make):
    with pytest.raises(NotFittedError):
        make().predict(B)
    with pytest.raises(ValueError, match=r"3 features.*expecting 2"):
        make().fit(B).predict(np.ones((4, 3)))


@each("kmeans automatic")
def test_another_order_of_columns_than_at_fit(make):
    with pytest.raises(ValueError, match="same order"):
        make().fit(FRAME).predict(FRAME[["b", "a"]])


@each("automatic robust")
def test_sparse_input_where_it_is_not_supported(make):
    with pytest.raises(TypeError, match=r"sparse.*toarray"):
        make().fit(sparse.csr_array(B))


@each(ONE_OF_EACH)
def test_a_sentinel_too_large_to_compute_with(make):
    with pytest.raises(ValueError, match="missing data"):
        make().fit(spoiled(np.finfo(float).max, 1))


def test_seeds_and_bins_that_reach_nothing():
    with pytest.raises(ValueError, match="No point was within bandwidth=1 of any seed"):
        MeanShift(bandwidth=1, seeds=[[99, 99]]).fit(B)
    with pytest.raises(ValueError, match="min_bin_freq"):
        MeanShift(bandwidth=1, bin_seeding=True, min_bin_freq=999).fit(B)


@each(f"{ONE_OF_EACH} flat")
def test_ctrl_c_in_the_middle_of_fit(make, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    model = make().fit(FRAME).set_params(verbose=1)
    monkeypatch.setattr("tqdm.std.tqdm.update", interrupt)
    with refused(model, None, KeyboardInterrupt):
        model.fit(np.c_[B, B])


PAST_THE_LIMITS = """
import resource
import numpy as np, pytest
from scipy import sparse
from clustering import IHSK, KMeans, MeanShift

resource.setrlimit(resource.RLIMIT_DATA, (3 * 2**30,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (120,) * 2)
long = np.random.default_rng(0).random((600_000, 8))
for model, X in [
    (KMeans(1000), sparse.eye(10**6, format="csr")),
    (KMeans(500_000), long),
    (MeanShift(bandwidth=0.7), long),
    (IHSK(5000), long),
    (IHSK(2, method="original"), long.reshape(-1, 10_000)),
]:
    with pytest.raises(ValueError, match="limit"):
        model.fit(X)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="sets Linux's resource limits")
def test_work_past_the_limits_is_refused_within_a_cap_on_memory_and_time(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")  # Each thread reserves memory.
    result = subprocess.run([sys.executable, "-c", PAST_THE_LIMITS], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
