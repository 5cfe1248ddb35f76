"""How exact and quick the SQL is, how faithful rules are, and how often drift errs either way."""

import os
import sqlite3
from contextlib import closing
from functools import cache, partial

import duckdb
import numpy as np
import pandas as pd
from sklearn.model_selection import KFold
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

from benchmarks import mixed
from benchmarks.data import blobs
from benchmarks.harness import duration, main, race
from clustering import IHSK, KMeans, drift, profile, rules, to_sql

LEAST_ROWS = 300
MOST_SQL_COLUMNS = 40
# The servers that `tools/with_sql_servers.sh` starts: each one's dialect, and its URL's variable.
SERVERS = {"PostgreSQL": ("postgres", "POSTGRES_URL"), "MariaDB": ("mysql", "MARIADB_URL")}


@cache
def _fitted(data):
    """The name, frame and IHSK of each table in the folder's `real`, or of generated ones."""
    if data.folder:
        paths = sorted((data.folder / "real").glob("*.csv"))
        tables = [(path.stem, pd.read_csv(path).drop(columns="reference")) for path in paths]
    else:
        tables = [(name, frame) for name, frame, _ in mixed.generated(range(1))]
    return [(name, X, IHSK(random_state=0).fit(X)) for name, X in tables if len(X) >= LEAST_ROWS]


def _tables_for_sql(data):
    if not data.folder:
        return [frame for _, frame, _ in mixed.generated(range(1))]
    paths = sorted([*data.folder.glob("real/*.csv"), *data.folder.glob("raw/*.csv")])
    tables = [pd.read_csv(path).drop(columns="reference") for path in paths]
    # MariaDB takes no name that ends in a space.
    return [X.rename(columns=str.strip) for X in tables if X.shape[1] <= MOST_SQL_COLUMNS]


def _run_query(engine, model, X):
    """The result of a model's query on X, in any order of the rows."""
    if engine == "DuckDB":
        with duckdb.connect(config={"threads": 1}) as database:
            database.from_df(X).create("t")
            return database.execute(to_sql(model, "t", "duckdb")).df()
    if engine == "SQLite":
        with closing(sqlite3.connect(":memory:")) as database:
            X.to_sql("t", database, index=False)
            return pd.read_sql(to_sql(model, "t", "sqlite"), database)

    import sqlalchemy

    dialect, variable = SERVERS[engine]
    server = sqlalchemy.create_engine(os.environ[variable], poolclass=sqlalchemy.NullPool)
    X.to_sql("t", server, index=False, if_exists="replace")
    return pd.read_sql(to_sql(model, "t", dialect), server.execution_options(no_parameters=True))


def _agreement_row(cells, labeled_by, pairs):
    """Counts over pairs of a table's labels and those of `predict`."""
    n_rows, n_different, n_null = np.transpose(
        [(len(labels), np.sum(labels != own), np.isnan(labels).sum()) for labels, own in pairs]
    )
    return {
        "cells": cells,
        "labeled by": labeled_by,
        "rows": f"{n_rows.sum():,}",
        "another label": n_different.sum() - n_null.sum(),
        "NULL": n_null.sum(),
        "tables with 99.9% alike": f"{np.sum(1000 * n_different <= n_rows)} of {len(pairs)}",
    }


def sql_agreement(data):
    """The query of an IHSK in each database, and its rules, beside `predict`."""
    servers = [name for name, (_, variable) in SERVERS.items() if variable in os.environ]
    for title, share in ("as they are", 0), ("a tenth removed", 0.1):
        fits = []
        for X in _tables_for_sql(data):
            X = X.mask(np.random.default_rng(0).random(X.shape) < share)
            fits.append((IHSK(random_state=0).fit(X), X))
        for engine in "SQLite", "DuckDB", *servers:
            pairs = []
            for model, X in fits:
                result = _run_query(engine, model, X.assign(nth=range(len(X)))).sort_values("nth")
                pairs.append((result.cluster.astype(float).to_numpy(), model.predict(X)))
            yield _agreement_row(title, engine, pairs)
        pairs = [(rules(model, X).predict(X), model.predict(X)) for model, X in fits]
        yield _agreement_row(title, "rules", pairs)


def _labels_in(database, query):
    return database.execute(f"SELECT cluster FROM ({query})").fetchnumpy()


def sql_speed(data):
    """A million rows of 20 numbers in 6 clusters, on one thread."""
    X = pd.DataFrame(blobs(1_000_000, 20, 6, spread=3)[0]).add_prefix("c")
    mixture = IHSK(6, selectivity=0, random_state=0).fit(X[:5_000])
    for title, model, table in [
        ("IHSK", mixture, X),
        ("IHSK, a tenth missing", mixture, X.mask(np.random.default_rng(0).random(X.shape) < 0.1)),
        ("KMeans", KMeans(6, random_state=0).fit(X[:5_000]), X),
    ]:
        with duckdb.connect(config={"threads": 1}) as database, threadpool_limits(1):
            database.from_df(table).create("t")
            query = partial(_labels_in, database, to_sql(model, "t", "duckdb"))
            times = race({"predict": partial(model.predict, table), "query": query}, seconds=0)
        ratio = f"{times['query'] / times['predict']:.1f}"
        yield {"model": title, "`predict`": duration(times["predict"]), "DuckDB ÷ that": ratio}


def sql_size(data):
    """The length of an IHSK's query, and the time that DuckDB takes to plan it."""
    for d, k in (10, 3), (20, 6), (40, 12), (80, 24):
        X = pd.DataFrame(blobs(200 * k, d, k, spread=3)[0]).add_prefix("c")
        query = to_sql(IHSK(k, selectivity=0, random_state=0).fit(X), "t", "duckdb")
        with duckdb.connect(config={"threads": 1}) as database:
            database.from_df(X).create("t")
            seconds = race({"plan": partial(database.execute, f"EXPLAIN {query}")}, 0)["plan"]
        yield {
            "columns × clusters": f"{d} × {k}",
            "characters": f"{len(query):,}",
            "÷ that product": f"{len(query) / (d * k):.0f}",
            "planning": duration(seconds),
            "÷ that product, in ms": f"{1000 * seconds / (d * k):.1f}",
        }


def rules_fidelity(data):
    """Rules made from three quarters of a table and tried on the rest, in turn."""
    every = []
    for name, X, model in _fitted(data):
        numbers, labels, k = (
            pd.get_dummies(X.select_dtypes(exclude="datetime")),
            model.labels_,
            model.n_clusters_,
        )
        results = []
        for train, test in KFold(4, shuffle=True, random_state=0).split(X):
            found = rules(model, X.iloc[train])
            texts = found.to_frame().rule
            tree = DecisionTreeClassifier(max_leaf_nodes=3 * k, random_state=0)
            tree.fit(numbers.iloc[train], labels[train])
            measured = np.mean(found.predict(X.iloc[test]) == labels[test])
            n_conditions = len(texts) + texts.str.count(" and ").sum()
            peer = tree.score(numbers.iloc[test], labels[test])
            results.append([len(X), k, len(texts), n_conditions, found.fidelity, measured, peer])
        every.append(np.mean(results, axis=0))
        yield _fidelity_row(name, every[-1])
    yield _fidelity_row("**mean**", np.mean(every, axis=0))


def _fidelity_row(name, means):
    counts = zip(["rows", "clusters", "rules", "conditions"], means[:4], strict=True)
    shares = zip(["`fidelity`", "measured", "a tree of 3k leaves"], means[4:], strict=True)
    return {
        "table": name,
        **{key: f"{count:,.0f}" for key, count in counts},
        **{key: f"{share:.3f}" for key, share in shares},
    }


def _customers(n, seed):
    """Four segments in skewed amounts, counts and levels, beside columns that have none."""
    people = mixed.Population([seed, 25], n, 4)
    X = pd.DataFrame({"age": (45 + 6 * people.number(2)).round()})
    X["spend"] = np.exp(4 + 0.4 * people.number(2)).round(2)
    X["orders"] = people.rng.poisson(np.exp(1.5 + 0.3 * people.number(1.5)))
    X["score"], X["height"] = people.number(2), people.number()
    X["plan"], X["browser"] = people.category(3, 1.5), people.category(6)
    X["town"] = np.char.add("town ", people.rng.zipf(1.5, n).astype(str))
    X["age"] = X["age"].mask(people.rows(0.1))
    return X


def _halves(X, seed):
    order = np.random.default_rng(seed).permutation(len(X))
    return X.iloc[order[: len(X) // 2]], X.iloc[order[len(X) // 2 :]]


def drift_alarms(data):
    """How often random halves of a table set `changed`."""
    found = [
        drift(model, *_halves(X, s)).changed for _, X, model in _fitted(data) for s in range(10)
    ]
    yield _alarm_row("the tables above", "all rows", found)
    found = []
    for seed in range(20):
        before, after = _halves(_customers(300, seed), seed)
        found.append(drift(IHSK(random_state=0).fit(before), before, after).changed)
    yield _alarm_row("customers, 300 rows", "the first half", found)
    for n, n_splits in (3_000, 100), (30_000, 20), (1_000_000, 3):
        X = _customers(n, 0)
        model = IHSK(random_state=0).fit(X[:1_000])
        found = [drift(model, *_halves(X, seed)).changed for seed in range(n_splits)]
        yield _alarm_row(f"customers, {n:,} rows", "1,000 rows", found)


def _alarm_row(tables, fitted_on, found):
    return {
        "tables": tables,
        "IHSK fitted on": fitted_on,
        "splits": len(found),
        "alarms": sum(found),
    }


def _first(X, share):
    return np.arange(len(X)) < share * len(X)


def _shifted(X, name):
    return X.assign(**{name: X[name] + X[name].std() / 2})


def _with_strangers(X, name):
    """A twentieth of the rows, beyond all but a thousandth of the others in one column."""
    return X.assign(
        **{name: X[name].mask(_first(X, 0.05), X[name].quantile(0.999) + X[name].std())}
    )


def drift_power(data):
    """Changes to one column in half of 3,000 rows, on 10 tables."""
    numbers, levels = ["age", "spend", "orders", "score", "height"], ["plan", "browser", "town"]
    changes = {
        "a shift of half a standard deviation": (_shifted, numbers),
        "a new level in 5% of rows": (
            lambda X, name: X.assign(**{name: X[name].mask(_first(X, 0.05), "new")}),
            levels,
        ),
        "new missing values in 10% of rows": (
            lambda X, name: X.assign(**{name: X[name].mask(_first(X, 0.1))}),
            numbers + levels,
        ),
        "a new group of 5% of rows": (_with_strangers, numbers),
    }
    pairs = [_halves(_customers(3_000, seed), seed) for seed in range(10)]
    models = [IHSK(random_state=0).fit(before) for before, _ in pairs]
    for title, (change, names) in changes.items():
        found = [
            (drift(model, before, change(after, name)), name)
            for model, (before, after) in zip(models, pairs, strict=True)
            for name in names
        ]
        yield {
            "change": title,
            "trials": len(found),
            "`changed`": sum(result.changed for result, _ in found),
            "column named first": sum(result.columns[:1] == [name] for result, name in found),
        }


def delivering_cost(data):
    """A million rows. `drift` gets them as two halves."""
    for title, X, kind in [
        ("5 numbers", blobs(1_000_000, 5, 8, spread=3)[0], KMeans),
        ("50 numbers", blobs(1_000_000, 50, 8, spread=8)[0], KMeans),
        ("customers", _customers(1_000_000, 0), IHSK),
    ]:
        model = kind(8 if kind is KMeans else 4, random_state=0).fit(X[:5_000])
        runners = {
            "profile": partial(profile, model, X),
            "rules": partial(rules, model, X),
            "drift": partial(drift, model, X[:500_000], X[500_000:]),
        }
        times = race(runners, seconds=0)
        ratios = {f"`{name}` ÷ that": f"{times[name] / times['profile']:.1f}" for name in runners}
        del ratios["`profile` ÷ that"]
        yield {
            "table": title,
            "model": kind.__name__,
            "`profile`": duration(times["profile"]),
            **ratios,
        }


if __name__ == "__main__":
    main(
        sql_agreement,
        sql_speed,
        sql_size,
        rules_fidelity,
        drift_alarms,
        drift_power,
        delivering_cost,
    )
