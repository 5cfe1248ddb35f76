"""The databases that the SQL tests run on.

SQLite and DuckDB need no server. PostgreSQL, MariaDB and MySQL are used where POSTGRES_URL,
MARIADB_URL and MYSQL_URL name scratch servers, as `make test-sql` does for the first two. Spark is
used if TEST_SPARK is set. The tests replace tables there.
"""

import atexit
import os
import sqlite3
import tempfile
import warnings
from contextlib import closing
from functools import cache

import duckdb
import pandas as pd
import pytest

SERVERS = [name for name in ("postgres", "mariadb", "mysql") if f"{name.upper()}_URL" in os.environ]
DATABASES = ["sqlite", "duckdb", *SERVERS, *(["spark"] if "TEST_SPARK" in os.environ else [])]

on_each_database = pytest.mark.parametrize("database", DATABASES)


def on(*names):
    """Run a test on those of these databases that are there."""
    return pytest.mark.parametrize("database", [name for name in names if name in DATABASES])


def dialect_of(database):
    return "mysql" if database == "mariadb" else database


def run(database, X, query, table="t", types=None):
    """Store X as a table, with row numbers in `nth`, and return a query's result in that order."""
    X = X.reset_index(drop=True).assign(nth=range(len(X)))
    result = RUNNERS.get(database, _on_server)(database, X, query, table, types)
    return result.sort_values("nth").drop(columns="nth").reset_index(drop=True)


def case_labels(database, X, case, types=None):
    """The labels that the CASE expression of some rules gives."""
    return run(database, X, f"SELECT nth, {case} AS label FROM t", types=types).label.tolist()


def _in_sqlite(_, X, query, table, types):
    with closing(sqlite3.connect(":memory:")) as connection:
        X.to_sql(table, connection, index=False, dtype=types)
        return pd.read_sql(query, connection)


def _in_duckdb(_, X, query, table, types):
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.register(table, X)
        return connection.execute(query).df()


@cache
def engine_of(server):
    import sqlalchemy

    engine = sqlalchemy.create_engine(os.environ[f"{server.upper()}_URL"])
    atexit.register(engine.dispose)
    return engine


def _on_server(server, X, query, table, types):
    from sqlalchemy import MetaData, Table
    from sqlalchemy.dialects import mysql

    if server != "postgres":  # Its plain types would drop digits and fractions of a second.
        exact = {"f": mysql.DOUBLE(asdecimal=False), "M": mysql.DATETIME(fsp=6)}
        kinds = {name: X[name].dtype.kind for name in X}
        types = {name: exact[kind] for name, kind in kinds.items() if kind in exact} | (types or {})
    engine = engine_of(server)
    Table(table, MetaData()).drop(engine, checkfirst=True)
    X.to_sql(table, engine, index=False, dtype=types)
    return pd.read_sql(query, engine)


@cache
def _spark():
    from pyspark.sql import SparkSession

    builder = SparkSession.builder.master("local[1]")
    for key in "spark.driver.bindAddress", "spark.driver.host":
        builder = builder.config(key, "127.0.0.1")
    # A zone with summer time shows up any reading that depends on it.
    builder = builder.config("spark.sql.session.timeZone", "America/New_York")
    builder = builder.config("spark.sql.shuffle.partitions", 1).config("spark.ui.enabled", False)
    return builder.getOrCreate()


def _in_spark(_, X, query, table, types):
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        X.rename(columns=str).to_parquet(f"{folder}/t.parquet", coerce_timestamps="us")
        name = table.replace("`", "``")
        _spark().read.parquet(folder).createOrReplaceTempView(f"`{name}`")
        result = _spark().sql(query)
        return pd.DataFrame(result.collect(), columns=result.columns)


RUNNERS = {"sqlite": _in_sqlite, "duckdb": _in_duckdb, "spark": _in_spark}
