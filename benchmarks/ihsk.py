"""IHSK on cluttered tables, beside k-means and sparse k-means."""

from functools import partial

import numpy as np
import sklearn.cluster
from joblib import Parallel, delayed
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score, precision_score, recall_score
from sklearn.preprocessing import minmax_scale

from benchmarks.data import CLUTTER, among, cluttered, count_classes, mixture, planted
from benchmarks.harness import duration, main, peak_megabytes, race
from benchmarks.peers import sparse_k_means
from clustering import IHSK

BATTERY = "iris wine wdbc digits segment glass heart hepta unbalance aggregation r15 x3"
UNSEEN = "s1 a1 flame jain lsun engytime target dense fuzzyx mk1 x1 z1 z2 square letter"
# The slow baselines would take hours on more rows.
MAX_UNSEEN_ROWS = 1500


def k_means(X, k):
    return sklearn.cluster.KMeans(k, n_init=10, random_state=0).fit_predict(minmax_scale(X))


def ihsk(X, k, **settings):
    return IHSK(k, random_state=0, **settings).fit_predict(X)


def _ari(method, X, y):
    return adjusted_rand_score(y[y >= 0], method(X, count_classes(y))[y >= 0])


def _mean_ari(method, tables):
    return np.mean(Parallel(-1)(delayed(_ari)(method, X, y) for X, y in tables))


def _unseen(data):
    """Tables that played no part in the design: public sets, and two kinds of generated ones."""
    tables = [(X, y) for _, X, y in data.each(UNSEEN)] + [mixture(s) for s in range(1000, 1005)]
    for seed in range(1000, 1005):
        X, y = datasets.make_blobs(400, 8, centers=4, cluster_std=5, random_state=seed)
        tables.append((np.where(np.arange(8) % 2, np.exp(X / 12), (X / 4).round()), y))
    for X, y in tables:
        kept = np.random.default_rng(0).permutation(len(X))[:MAX_UNSEEN_ROWS]
        yield X[kept], y[kept]


def _against_clutter(tables):
    methods = {
        "IHSK": ihsk,
        "k-means": k_means,
        "sparse k-means": sparse_k_means,
        "original method": partial(ihsk, method="original"),
    }
    told, rows = _mean_ari(k_means, tables), []
    for kind in (*CLUTTER, "mean"):
        if kind == "mean":
            scores = np.mean(rows, axis=0)
        else:
            noisy = [(cluttered(X, kind)[0], y) for X, y in tables]
            rows.append(scores := [_mean_ari(method, noisy) for method in methods.values()])
        cells = {name: f"{score:.3f}" for name, score in zip(methods, scores, strict=True)}
        yield {
            "clutter": kind,
            **cells,
            "IHSK ÷ k-means told the columns": f"{scores[0] / told:.0%}",
        }


def clutter(data):
    """Mean ARI with the true k, on the tables that the method was designed with."""
    return _against_clutter([(X, y) for _, X, y in data.each(BATTERY)])


def unseen_clutter(data):
    """The same on tables that it was not designed with."""
    return _against_clutter(list(_unseen(data)))


def parts(data):
    """Mean ARI over all kinds of clutter, with a part left out."""
    collections = {
        "design": [(X, y) for _, X, y in data.each(BATTERY)],
        "unseen": list(_unseen(data)),
    }
    variants = {
        "default": {},
        "`n_improvisations=0`": {"n_improvisations": 0},
        '`metric="euclidean"`': {"metric": "euclidean"},
        "`n_init=1`": {"n_init": 1},
    }
    for name, settings in variants.items():
        row = {"setting": name}
        for heading, tables in collections.items():
            noisy = [(cluttered(X, kind)[0], y) for X, y in tables for kind in CLUTTER]
            row[f"{heading} tables"] = f"{_mean_ari(partial(ihsk, **settings), noisy):.3f}"
        yield row


def columns(data):
    """Recall and precision of the selected columns, over 12 seeds."""
    wine, cultivars = datasets.load_wine(return_X_y=True)

    def noisy_wine(seed):
        rng = np.random.default_rng(seed)
        X, mask = among(wine, rng.normal(size=(len(wine), 500)), rng)
        return X, cultivars, mask

    draws = {
        f"5 planted + {noise:,}": lambda seed, noise=noise: planted(
            300, 2 + seed % 6, 5, noise, seed
        )
        for noise in (50, 200, 1000)
    }
    for name, draw in (draws | {"wine + 500": noisy_wine}).items():
        results = []
        for X, y, mask in map(draw, range(1000, 1012)):
            model = IHSK(count_classes(y), random_state=0).fit(X)
            found = recall_score(mask, model.support_), precision_score(mask, model.support_)
            scores = (
                adjusted_rand_score(y, z) for z in (model.labels_, k_means(X, model.n_clusters))
            )
            results.append([*found, *scores])
        recall, precision, ours, theirs = np.mean(results, axis=0)
        yield {
            "columns": name,
            "recall": f"{recall:.1%}",
            "precision": f"{precision:.1%}",
            "ARI": f"{ours:.2f}",
            "k-means' ARI": f"{theirs:.2f}",
        }


def auto_clusters(data):
    """`n_clusters="auto"`."""
    tables = [planted(500, 2 + seed % 6, 5, 100, seed) for seed in range(1000, 1030)]
    fits = [(IHSK(random_state=0).fit(X), y) for X, y, _ in tables]
    exact = sum(model.n_clusters_ == count_classes(y) for model, y in fits)
    score = np.mean([adjusted_rand_score(y, model.labels_) for model, y in fits])
    yield {
        "data": "planted",
        "true": "2 to 7",
        "chosen": f"exact in {exact} of 30",
        "ARI": f"{score:.2f}",
    }
    for name, X, y in data.each(BATTERY):
        model = IHSK(random_state=0).fit(X)
        score = f"{adjusted_rand_score(y, model.labels_):.2f}"
        yield {"data": name, "true": count_classes(y), "chosen": model.n_clusters_, "ARI": score}


def verdict(data):
    """Fits that warn of no structure."""
    rng = np.random.default_rng(1000)
    shapes = [(n, d) for n in (60, 200, 1000, 4000) for d in (1, 2, 10, 50, 200)] * 5
    mixing = {d: rng.normal(size=(d, d)) for _, d in shapes}
    kinds = {
        "Gaussian": ((rng.normal(size=shape), 3) for shape in shapes),
        "uniform": ((rng.random(shape), 3) for shape in shapes),
        "one correlated Gaussian": ((rng.normal(size=(n, d)) @ mixing[d], 3) for n, d in shapes),
        "iris, wine, WDBC, digits, segment": (
            (X, count_classes(y)) for _, X, y in data.each("iris wine wdbc digits segment")
        ),
    }
    for n in 200, 500, 1000:
        kinds[f"2 or 3 clusters 3σ apart in 1 column of 21, {n:,} rows"] = [
            (planted(n, 2 + seed % 2, 1, 20, seed)[0], 2 + seed % 2) for seed in range(1000, 1020)
        ]
    for name, tables in kinds.items():
        warned = [not IHSK(k, random_state=0).fit(X).has_structure_ for X, k in tables]
        yield {"tables": name, "warns": f"{sum(warned)} of {len(warned)}"}


def scaling(data):
    """Four planted clusters in 10 columns, k given, beside scikit-learn's `KMeans(n_init=10)`."""
    for n, d in (
        (10_000, 50),
        (100_000, 50),
        (1_000_000, 50),
        (200, 200),
        (200, 2_000),
        (200, 20_000),
    ):
        X, y, _ = planted(n, 4, 10, d - 10)
        ours, theirs = IHSK(4, random_state=0), sklearn.cluster.KMeans(4, n_init=10, random_state=0)
        times = race({"ours": partial(ours.fit, X), "theirs": partial(theirs.fit, X)})
        yield {
            "table": f"{n:,} × {d:,}",
            "time": duration(times["ours"]),
            "÷ scikit-learn's": f"{times['ours'] / times['theirs']:.2f}",
            "extra MB": f"{peak_megabytes(partial(ours.fit, X)):.0f}",
            "ARI": f"{adjusted_rand_score(y, ours.labels_):.2f}",
        }


if __name__ == "__main__":
    main(clutter, unseen_clutter, parts, columns, auto_clusters, verdict, scaling)
