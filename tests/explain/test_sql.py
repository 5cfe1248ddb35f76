"""The SQL that reads a column, and that of rules, run in each database on the raw table."""

import datetime as dt
import logging
import subprocess
import sys

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sqlglot
from numpy.testing import assert_allclose

from clustering import IHSK, rules
from clustering._explain.sql_columns import column_sql
from clustering._explain.sql_syntax import SYNTAXES, syntax_of
from clustering._tables.cells import cells_of
from tests.explain.databases import (
    DATABASES,
    case_labels,
    dialect_of,
    engine_of,
    on,
    on_each_database,
    run,
)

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
    "accents": ["Pena", "Peña", "Soto", "Sotó", None],
    "genotypes": ["AA", "Aa", "aa", None],
    "spaces": ["東京\u3000", "\u2003大阪", "京都\u202f", "東京", "\x85奈良\v", None],
    "category of booleans": pd.Categorical([True, False]),
    "category of dates": pd.Categorical(DAYS[:4].date),
    "durations": [*pd.to_timedelta(STEPS * 500, "ms"), pd.NaT],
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
    "thin spaces": [f"{step}\u2009500" for step in range(1, 14)],
    "percents": [*(f"{step}%" for step in range(14)), ""],
    "commas": [*(f"{step},5 kg" for step in range(13)), "1.200,25 kg", "refused"],
    "truths": ["True", "FALSE", "true ", "false", "?", None],
    "iso days": [*DAYS.strftime("%Y-%m-%d"), "2021-02-01", "n/a", None],
    "iso moments": [*MOMENTS.strftime("%Y-%m-%dT%H:%M"), "2021-11-01 00:00:00", "?"],
    "iso zones": [*MOMENTS.strftime("%Y-%m-%dT%H:%M:%S+01:00"), "2021-11-01T00:00:00+01:00", "?"],
}
KINDS = NATIVE | PARSED
ZONED = {"zoned", "zoned days", "ends of days", "iso zones"}
# The kinds that each dialect refuses.
REFUSED = {
    None: {*ZONED, "durations"},
    "sqlite": {"iso zones", "durations"},
    "mysql": {*ZONED, "durations"},
    "spark": {"durations"},
}
# The kinds that pandas cannot store there in their own type.
NOT_STORED = {"postgres": {"durations"}, "spark": {"times"}}
if duckdb.__version__.startswith("1."):  # DuckDB 2 is not built for Python 3.10.
    NOT_STORED["duckdb"] = {"category of dates"}


def labeled_by_value(values, seed, name="v"):
    """A column in which each value has a random label, so that rules must separate nearly all."""
    rng = np.random.default_rng(seed)
    picks = rng.permutation(N) % len(values)
    labels = rng.permutation(len(values)) % 3
    return pd.Series(values).iloc[picks].to_frame(name).reset_index(drop=True), labels[picks]


def assert_same_labels(database, found, X, types=None):
    case = found.to_sql(dialect_of(database))
    assert case_labels(database, X, case, types) == found.predict(X).tolist()


def kinds_on_each_database():
    pairs = [(kind, database) for kind in KINDS for database in DATABASES]
    return [(kind, db) for kind, db in pairs if kind not in NOT_STORED.get(db, ())]


@pytest.mark.parametrize(("kind", "database"), kinds_on_each_database())
def test_every_kind_of_column_gets_the_labels_of_predict(kind, database):
    dialects = [dialect_of(database), *([None] if database in ("sqlite", "duckdb") else [])]
    for seed in range(3):
        X, labels = labeled_by_value(KINDS[kind], seed)
        found = rules(labels, X, max_rules=20)
        expected = found.predict(X).tolist()
        assert len(set(expected)) > 1
        for dialect in dialects:
            if kind in REFUSED.get(dialect, ()):
                with pytest.raises(ValueError, match="the column 'v'"):
                    found.to_sql(dialect)
            else:
                assert case_labels(database, X, found.to_sql(dialect)) == expected


@pytest.mark.parametrize(("kind", "database"), kinds_on_each_database())
def test_every_kind_of_column_is_read_as_the_float_of_its_schema(kind, database):
    X, labels = labeled_by_value(KINDS[kind], 0)
    schema, sql = rules(labels, X)._schema, syntax_of(dialect_of(database))
    if kind in REFUSED.get(sql.name, ()) or kind.startswith("digit"):
        with pytest.raises(ValueError, match="the column 'v'"):
            column_sql(schema, 0, sql).encoded()
        return
    read = case_labels(database, X, column_sql(schema, 0, sql).encoded().sql(sql.dialect))
    expected = schema.encode(cells_of(X, "test"), warns=False)[:, 0]
    # Some databases give a 4-byte float as its shortest text.
    assert_allclose(pd.Series(read, dtype="Float64"), expected, 1e-7 if "32" in kind else 1e-15)


@on_each_database
@pytest.mark.parametrize("seed", range(4))
def test_many_columns_with_missing_values_and_levels_that_the_rules_never_saw(seed, database):
    kinds = ["tenths", "levels", "days", "nullable booleans", "ordered", "na words"]
    parts = [labeled_by_value(NATIVE[kind], 10 * seed + j, kind) for j, kind in enumerate(kinds)]
    X = pd.concat([column for column, _ in parts], axis=1)
    labels = sum(labels == 0 for _, labels in parts)
    is_seen = X.notna().all(axis=1) & (X.levels != "select") if seed % 2 else X.levels != "select"
    found = rules(labels[is_seen], X[is_seen], max_rules=40)
    X.loc[::7, "na words"] = " RED"
    assert_same_labels(database, found, X)


@pytest.mark.parametrize("dialect", ["duckdb", None])
@pytest.mark.parametrize("seed", range(4))
def test_nan_is_missing_as_null_is(seed, dialect):
    X, labels = labeled_by_value(NATIVE["tenths"], seed)
    found = rules(labels, X, max_rules=20)
    table = pa.table({"v": pa.array([*NATIVE["tenths"], None], from_pandas=False)})
    assert table["v"].null_count == 1
    with duckdb.connect() as database:
        database.register("t", table)
        read = database.execute(f"SELECT {found.to_sql(dialect)} FROM t").fetchall()
    assert np.ravel(read).tolist() == found.predict(table).tolist()


@on("postgres", "spark")
def test_nan_is_missing_on_a_server(database):
    x = np.r_[np.linspace(0, 1, 50), [np.nan] * 10]
    found = rules(x > 0.5, x[:, None])
    source = "(SELECT nth, CAST('NaN' AS FLOAT) AS x0 FROM t) AS t"
    query = f"SELECT nth, {found.to_sql(database)} AS label FROM {source}"
    assert run(database, pd.DataFrame({"v": [0]}), query).label.tolist() == [False]


@on("sqlite", "duckdb", "spark")
def test_rules_from_float64_label_a_float32_table(database):
    X, labels = labeled_by_value(NATIVE["tenths"], 0)
    assert_same_labels(database, rules(labels, X, max_rules=20), X.astype(np.float32))


@on("postgres", "mariadb", "mysql")
def test_a_4_byte_float_is_the_number_that_pandas_reads_back(database):
    from sqlalchemy import FLOAT, REAL

    X = pd.DataFrame({"v": np.resize(STEPS / 10, N)})
    labels = np.digitize(X.v, [0.7, 0.9])
    types = {"v": REAL if database == "postgres" else FLOAT}
    pd.testing.assert_frame_equal(run(database, X, "SELECT * FROM t", types=types), X)
    assert_same_labels(database, rules(labels, X, max_rules=20), X, types)


@on("postgres")
def test_enum_uuid_and_interval_columns(database):
    from sqlalchemy import Enum, Interval, Uuid

    for values, sql_type in [
        (["low", "mid", "high"], Enum("low", "mid", "high", name="grade")),
        ([f"{step:08}-aaaa-bbbb-cccc-dddddddddddd" for step in range(3)], Uuid(as_uuid=False)),
        (NATIVE["durations"], Interval),
    ]:
        X, labels = labeled_by_value(values, 0)
        model = IHSK(3, categorical_features=["v"] if len(values) == 3 else None, random_state=0)
        found = rules(model.fit(X) if len(values) == 3 else labels, X, max_rules=20)
        stored = X.astype(object).where(X.notna(), None)
        assert found.columns == ["v"]
        assert case_labels(database, stored, found.to_sql(database), {"v": sql_type}) == list(
            found.predict(X)
        )


@on("postgres", "mariadb", "mysql")
@pytest.mark.parametrize("kind", ["moments", "iso moments"])
def test_the_zone_of_the_session_moves_no_date(kind, database):
    X, labels = labeled_by_value(KINDS[kind], 0)
    found = rules(labels, X, max_rules=20)
    assert_same_labels(database, found, X)
    with engine_of(database).connect() as connection:
        setting = "TIME ZONE 'Asia/Tokyo'" if database == "postgres" else "time_zone = '+09:00'"
        connection.exec_driver_sql(f"SET {setting}")
        query = f"SELECT {found.to_sql(dialect_of(database))} FROM t ORDER BY nth"
        read = connection.exec_driver_sql(query).scalars().all()
        connection.invalidate()
    assert read == found.predict(X).tolist()


@on_each_database
@pytest.mark.parametrize("word", ["refused", "12 or so", "inf", "NaN", "-", "1e", "", "1d"])
@pytest.mark.filterwarnings("ignore:.*has text that is not a number")
def test_a_new_word_among_numbers_is_missing_and_not_zero(word, database):
    X, labels = pd.DataFrame({"v": [str(x / 10) for x in range(300)]}), np.arange(300) // 100
    found = rules(labels, X)
    X.loc[:2, "v"] = word
    assert found.predict(X)[0] == 1
    assert_same_labels(database, found, X)


@on("sqlite", "mariadb", "mysql")
def test_blank_text_in_what_was_a_column_of_numbers_is_missing(database):
    found = rules(np.arange(300) // 100, pd.DataFrame({"v": np.arange(300) / 10}))
    assert_same_labels(database, found, pd.DataFrame({"v": ["0.5", "", "29.5", "n/a"]}))


def test_sqlite_fails_on_a_column_that_the_table_lacks():
    X, labels = labeled_by_value(STEPS, 0)
    with pytest.raises(pd.errors.DatabaseError, match="no such column: v"):
        case_labels("sqlite", X.rename(columns={"v": "w"}), rules(labels, X).to_sql("sqlite"))


@on_each_database
@pytest.mark.parametrize("name", ["order", 'a "b"', "it's", "a.b", "x\\", "`[é]`", "x --", 2021])
def test_any_name_stays_a_name(name, database):
    X, labels = labeled_by_value(STEPS, 0, name)
    case = rules(labels, X, max_rules=20).to_sql(dialect_of(database))
    assert case_labels(database, X, case) == labels.tolist()


@on_each_database
@pytest.mark.parametrize("labels", [[0] * 6, [-1, -1, -1, 4, 4, 4], ["it's"] * 3 + ["5%"] * 3])
def test_one_cluster_noise_and_labels_that_are_text(labels, database):
    X = pd.DataFrame({"v": [0.5, 1.5, 2.5, 7.5, 8.5, 9.5]})
    assert case_labels(database, X, rules(labels, X).to_sql(dialect_of(database))) == labels


@pytest.mark.parametrize(
    ("values", "dialect", "reason"),
    [
        (pd.to_timedelta(STEPS, "h"), "tsql", "durations"),
        ([["jazz"], ["soul", "jazz"], ["folk"], []], "duckdb", "lists"),
        (pd.date_range("2021-01-10", periods=20).strftime("%d/%m/%Y"), "sqlite", "Make it a date"),
        (DAYS.strftime("%Y-%m-%dT%H:%M+01:00"), None, "dialect='sqlite'"),
        (NATIVE["zoned"], "mysql", "time zone"),
        ([f"{hour:02}:30" for hour in range(20)], "postgres", "Make it a time"),
        ([f"${step}k" for step in range(20)], "duckdb", "both sides"),
    ],
)
def test_a_column_that_the_database_cannot_read_is_named(values, dialect, reason):
    X, labels = labeled_by_value(values, 0, "odd")
    with pytest.raises(ValueError, match=f"'odd'.*{reason}"):
        rules(labels, X).to_sql(dialect)


@pytest.mark.parametrize("dialect", ["bigquery", "snowflake", "trino"])
def test_other_dialects_read_back_the_same_levels(dialect):
    X, labels = labeled_by_value(NATIVE["levels"], 0, "a b")
    sql = sqlglot.transpile(rules(labels, X).to_sql(dialect), dialect, "duckdb")[0]
    assert case_labels("duckdb", X, sql) == labels.tolist()


@pytest.mark.parametrize("dialect", [*SYNTAXES, "trino", "oracle", "clickhouse"])
def test_every_dialect_can_be_parsed_and_logs_nothing(dialect, caplog):
    for kind in "tenths", "booleans", "days", "times", "spellings", "money", "iso moments":
        X, labels = labeled_by_value(KINDS[kind], 0)
        with caplog.at_level(logging.WARNING):
            sqlglot.parse_one(rules(labels, X).to_sql(dialect), read=dialect)
    assert caplog.messages == []


def test_sql_server_gets_unicode_literals_and_a_binary_collation():
    case = rules(*labeled_by_value(["東京", "it's", "京都"], 0)[::-1]).to_sql("tsql")
    texts = sqlglot.parse_one(case, read="tsql").find_all(sqlglot.exp.National)
    assert len({text.name for text in texts} & {"東京", "it's", "京都"}) == 2
    assert "COLLATE Latin1_General_100_BIN2" in case


def test_sql_server_moves_a_date_to_utc_before_it_drops_the_zone():
    case = rules(*labeled_by_value(NATIVE["zoned"], 0)[::-1]).to_sql("tsql")
    assert "AS DATETIMEOFFSET) AT TIME ZONE 'UTC' AS DATETIME2)" in case


@pytest.mark.parametrize(("name", "held"), [("spend", "SPEND"), ("Spend", "Spend"), ("a b", "a b")])
def test_snowflake_gets_a_name_as_sqlalchemy_stores_it(name, held):
    assert f'"{held}"' in rules(*labeled_by_value(STEPS, 0, name)[::-1]).to_sql("snowflake")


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
