"""How faithful rules are, how often drift errs either way, and what both cost beside a profile."""

from functools import cache, partial

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold
from sklearn.tree import DecisionTreeClassifier

from benchmarks import mixed
from benchmarks.data import blobs
from benchmarks.harness import duration, main, race
from clustering import IHSK, KMeans, drift, profile, rules

LEAST_ROWS = 300


@cache
def _fitted(data):
    """The name, frame and IHSK of each table in the folder's `real`, or of generated ones."""
    if data.folder:
        paths = sorted((data.folder / "real").glob("*.csv"))
        tables = [(path.stem, pd.read_csv(path).drop(columns="reference")) for path in paths]
    else:
        tables = [(name, frame) for name, frame, _ in mixed.generated(range(1))]
    return [(name, X, IHSK(random_state=0).fit(X)) for name, X in tables if len(X) >= LEAST_ROWS]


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
        "new gaps in 10% of rows": (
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
    main(rules_fidelity, drift_alarms, drift_power, delivering_cost)
