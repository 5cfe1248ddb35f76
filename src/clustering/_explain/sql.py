"""`to_sql`, which exports a fitted model as one query. Its other modules need the `sql` extra.

sql_models    each model's `predict`, as formulas in the columns of a query
sql_query     the query, which puts those columns into named steps
sql_columns   how a raw column is read, for models and for rules
sql_syntax    how each database's SQL is written
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any


def to_sql(model: Any, table: str | Sequence[str], dialect: str | None = None) -> str:
    """Return a query that labels a table in a database as the model's `predict` does.

    It is the model itself, with its handling of missing values and unseen levels. Only a near tie
    between two clusters may fall the other way.

    Parameters
    ----------
    model : fitted IHSK, KMeans or Segmentation
        A `KMeans` may end a pipeline of scikit-learn's ``StandardScaler``, ``MinMaxScaler``,
        ``MaxAbsScaler`` or ``RobustScaler``. For any other model, use `Rules.to_sql`.
    table : str or sequence of str
        The name of a table or a view, such as "customers" or "sales.customers". If a part of it
        has a dot of its own, give a list of the parts. The table needs the raw columns that the
        model uses, with the types that they had in X. Those of an array are "x0", "x1", ...
    dialect : str, default=None
        One of "sqlite", "duckdb", "postgres", "mysql" (for MariaDB too), "spark", "databricks",
        "bigquery", "snowflake", "redshift" and "tsql". None suits SQLite and DuckDB, but reads no
        dates.

    Returns
    -------
    str
        A SELECT of all the table's columns, and then `cluster` and `cluster_name`. Those two are
        NULL where a `KMeans` meets a missing value, and where a level that an `IHSK` withholds
        could change the label.

    Raises
    ------
    ValueError
        If the model has no exact query, if the database could not read some column as `predict`
        does, or if the query would pass a limit of the database. The message gives the cure.

    Examples
    --------
    >>> import sqlite3
    >>> import pandas as pd
    >>> from clustering import KMeans, to_sql
    >>> X = pd.DataFrame({"spend": [10, 12, 11, 95]})
    >>> database = sqlite3.connect(":memory:")
    >>> _ = X.to_sql("orders", database, index=False)
    >>> query = to_sql(KMeans(2, random_state=0).fit(X), "orders", "sqlite")
    >>> pd.read_sql(query, database).cluster.tolist()
    [0, 0, 0, 1]
    >>> database.close()
    """
    from clustering._explain.sql_models import model_query

    return model_query(model, table, dialect)
