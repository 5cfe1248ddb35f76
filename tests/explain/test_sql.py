"""The SQL of rules, run in SQLite and DuckDB on the raw table, beside `Rules.predict`."""

import datetime as dt
import sqlite3
import subprocess
import sys
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sqlglot

from clustering import rules

N = 480
# Twelve values of each kind, with missing values where a kind can have them.
STEPS = np.arange(12)
MOMENTS = pd.Timestamp("2021-10-30 22:00") + pd.to_timedelta(STEPS * 30, "min")
DAYS = pd.date_range("2020-12-26", periods=12)
NATIVE = {
    "tenths": [*(STEPS / 10), np.nan],
    "float32": np.float32([*(STEPS / 10), np.nan]),
    "large float32": np.float32(STEPS * 1e11),
    "integers": STEPS - 4,
    "nullable": pd.array([*STEPS, None], "Int64"),
    "tiny": STEPS * 1e-9,
    "codes": [*(STEPS + 20), -999],
    "booleans": [True, False],
    "nullable booleans": pd.array([True, False, None]),
    "days": [*DAYS, pd.NaT],
    "dates": [*DAYS.date, None],
    "moments": [*MOMENTS, *(MOMENTS - pd.Timedelta(1, "ms")), pd.NaT],
    "zoned": [*MOMENTS.tz_localize("UTC").tz_convert("Europe/Oslo"), pd.NaT],
    "zoned days": DAYS.tz_localize("America/Lima"),
    "ends of days": DAYS.append(DAYS - pd.Timedelta(1, "us")).tz_localize("Asia/Tokyo"),
    "large codes": pd.Categorical([2**60, 2**60 + 1, 2**60 + 2, 7]),
    "digit dates": [*map(int, DAYS.strftime("%Y%m%d")), 0],
    "digit months": [*map(int, pd.date_range("2020", periods=15, freq="MS").strftime("%Y%m"))],
    "times": [*(dt.time((19 + hour) % 24) for hour in STEPS.tolist()), None],
    "levels": ["it's", 'a "b"', "back\\slash", "ends\\", "100%", "a_b", "--;", "select", None],
    "spellings": ["Basic", "BASIC", " basic\t", "Été", "ÉTÉ", "été\xa0", "Pro X", "pro  x", "z\r"],
    "na words": ["red", "green", "blue", "black", "?", "N/A", "", " ", "null", None],
    "countries": ["NA", "US", "DE", "FR", "n/a", None],
    "categorical": pd.Categorical(["a", "b", "c", "d", None]),
    "coded": pd.Categorical([10, 20, 30, 40, None]),
    "ordered": pd.Categorical([*"SMLX", None], list("SMLX"), ordered=True),
}
PARSED = {
    "numbers": [*map(str, STEPS / 10), " 2 ", "?", "n/a", "#DIV/0!", None],
    "money": [*(f"${1000 * step:,}" for step in range(13)), "($40)", "-$3.50", "-", None],
    "strays": [*(f"{step},000" for step in range(1, 30)), "1,5"],
    "percents": [*(f"{step}%" for step in range(14)), ""],
    "commas": [*(f"{step},5 kg" for step in range(13)), "1.200,25 kg", "refused"],
    "truths": ["True", "FALSE", "true ", "false", "?", None],
    "iso days": [*DAYS.strftime("%Y-%m-%d"), "2021-02-01", "n/a", None],
    "iso moments": [*MOMENTS.strftime("%Y-%m-%dT%H:%M"), "2021-11-01 00:00:00", "?"],
}


def in_sqlite(X, sql):
    with closing(sqlite3.connect(":memory:")) as database:
        X.to_sql("t", database, index=False)
        return [label for (label,) in database.execute(f"SELECT {sql} FROM t ORDER BY rowid")]


def in_duckdb(X, sql):
    with duckdb.connect(config={"threads": 1}) as database:
        database.register("t", X)
        return [label for (label,) in database.execute(f"SELECT {sql} FROM t").fetchall()]


ENGINES = {"sqlite": in_sqlite, "duckdb": in_duckdb}


def labeled_by_value(values, seed, name="v"):
    """A column in which each value has a random label, so that rules must separate nearly all."""
    rng = np.random.default_rng(seed)
    picks = rng.permutation(N) % len(values)
    labels = rng.permutation(len(values)) % 3
    return pd.Series(values).iloc[picks].to_frame(name).reset_index(drop=True), labels[picks]


@pytest.mark.parametrize("kind", NATIVE | PARSED)
def test_every_kind_of_column_gets_the_labels_of_predict(kind):
    for seed in range(3):
        X, labels = labeled_by_value((NATIVE | PARSED)[kind], seed)
        found = rules(labels, X, max_rules=20)
        expected = found.predict(X).tolist()
        assert len(set(expected)) > 1
        for engine, run in ENGINES.items():
            assert run(X, found.to_sql(engine)) == expected
            if kind != "zoned":
                assert run(X, found.to_sql()) == expected


@pytest.mark.parametrize("seed", range(4))
def test_many_columns_with_missing_values_and_levels_that_the_rules_never_saw(seed):
    kinds = ["tenths", "levels", "days", "nullable booleans", "ordered", "na words"]
    parts = [labeled_by_value(NATIVE[kind], 10 * seed + j, kind) for j, kind in enumerate(kinds)]
    X = pd.concat([column for column, _ in parts], axis=1)
    labels = sum(labels == 0 for _, labels in parts)
    is_seen = X.notna().all(axis=1) & (X.levels != "select") if seed % 2 else X.levels != "select"
    found = rules(labels[is_seen], X[is_seen], max_rules=40)
    X.loc[::7, "na words"] = " RED"
    for engine, run in ENGINES.items():
        assert run(X, found.to_sql(engine)) == found.predict(X).tolist()


@pytest.mark.parametrize("seed", range(4))
def test_nan_is_missing_as_null_is(seed):
    X, labels = labeled_by_value(NATIVE["tenths"], seed)
    found = rules(labels, X, max_rules=20)
    table = pa.table({"v": pa.array([*NATIVE["tenths"], None], from_pandas=False)})
    assert table["v"].null_count == 1
    assert in_duckdb(table, found.to_sql("duckdb")) == found.predict(table).tolist()


@pytest.mark.parametrize("engine", ENGINES)
def test_rules_from_float64_label_a_float32_table(engine):
    X, labels = labeled_by_value(NATIVE["tenths"], 0)
    found, X = rules(labels, X, max_rules=20), X.astype(np.float32)
    assert ENGINES[engine](X, found.to_sql(engine)) == found.predict(X).tolist()


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", ["order", 'a "b"', "it's", "a.b", "x\\", "`[é]`", "x --", 2021])
def test_any_name_stays_a_name(name, engine):
    X, labels = labeled_by_value(STEPS, 0, name)
    found = rules(labels, X, max_rules=20)
    assert ENGINES[engine](X, found.to_sql(engine)) == labels.tolist()


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("labels", [[0] * 6, [-1, -1, -1, 4, 4, 4], ["it's"] * 3 + ["b"] * 3])
def test_one_cluster_noise_and_labels_that_are_text(labels, engine):
    X = pd.DataFrame({"v": [0.5, 1.5, 2.5, 7.5, 8.5, 9.5]})
    assert ENGINES[engine](X, rules(labels, X).to_sql(engine)) == labels


@pytest.mark.parametrize(
    "values",
    [
        [*pd.to_timedelta(STEPS * 500, "ms"), pd.NaT],
        [*MOMENTS.strftime("%Y-%m-%dT%H:%M:%S+01:00"), "2021-11-01T00:00:00+01:00", "?"],
    ],
)
def test_durations_and_text_with_zones_run_in_duckdb(values):
    X, labels = labeled_by_value(values, 0)
    assert in_duckdb(X, rules(labels, X, max_rules=20).to_sql("duckdb")) == labels.tolist()


@pytest.mark.parametrize(
    ("values", "dialect", "reason"),
    [
        (pd.to_timedelta(STEPS, "h"), "sqlite", "durations"),
        ([["jazz"], ["soul", "jazz"], ["folk"], []], "duckdb", "lists"),
        (pd.date_range("2021-01-10", periods=20).strftime("%d/%m/%Y"), "sqlite", "cast to a date"),
        (DAYS.strftime("%Y-%m-%dT%H:%M+01:00"), None, "cast to a date"),
        ([f"${step}k" for step in range(20)], "duckdb", "both sides"),
    ],
)
def test_a_column_that_the_database_cannot_read_is_named(values, dialect, reason):
    X, labels = labeled_by_value(values, 0, "odd")
    with pytest.raises(ValueError, match=f"'odd'.*{reason}"):
        rules(labels, X).to_sql(dialect)


@pytest.mark.parametrize("dialect", ["postgres", "mysql", "bigquery", "snowflake", "tsql", "spark"])
def test_other_dialects_read_back_the_same_levels(dialect):
    X, labels = labeled_by_value(NATIVE["levels"], 0, "a b")
    sql = rules(labels, X).to_sql(dialect)
    assert in_duckdb(X, sqlglot.transpile(sql, dialect, "duckdb")[0]) == labels.tolist()


@pytest.mark.parametrize("dialect", ["oracel", 3])
def test_an_unknown_dialect_is_named_beside_the_known(dialect):
    with pytest.raises(ValueError, match=f"duckdb.*got {dialect!r}"):
        rules([0, 1], [[0.5], [1.5]]).to_sql(dialect)


def test_only_to_sql_needs_sqlglot():
    code = (
        "import sys; sys.modules['sqlglot'] = None; import clustering\n"
        "found = clustering.rules([0, 1], [[0.5], [1.5]]); print(found.columns); found.to_sql()"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout == "['x0']\n"
    assert 'pip install "clustering[sql]"' in result.stderr
