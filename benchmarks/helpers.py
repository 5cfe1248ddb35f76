"""The speed of the profile and the report, the scorer's choices, and what stability tells."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.metrics.cluster import contingency_matrix
from sklearn.model_selection import GridSearchCV, KFold

from benchmarks.data import cluttered, count_classes, mixture
from benchmarks.harness import duration, main, timed
from clustering import IHSK, KMeans, profile, report
from clustering.metrics import cluster_scorer, stability


def profiling(data):
    """`profile` and `report` of given labels, beside pandas's means and quantiles by group."""
    for n_rows, n_columns, k in (1_000_000, 50, 8), (100_000, 200, 10), (100_000, 200, 10_000):
        rng = np.random.default_rng(0)
        labels = rng.integers(k, size=n_rows)
        centers = rng.normal(0, 2, (k, n_columns))
        X = pd.DataFrame(rng.standard_normal((n_rows, n_columns)) + centers[labels])
        ours, pandas = (timed(partial(run, labels, X))[0] for run in (profile, _by_pandas))
        yield {
            "table": f"{n_rows:,} × {n_columns}",
            "clusters": f"{k:,}",
            "pandas": duration(pandas),
            "`profile`": duration(ours),
            "`report`": duration(timed(partial(report, labels, X))[0]),
        }


def _by_pandas(labels, X):
    groups = X.groupby(labels)
    return groups.mean(), groups.quantile([0.1, 0.5, 0.9])


def _silhouette(model, X, y=None):
    labels = model.predict(X)
    return silhouette_score(X, labels) if len(set(labels)) > 1 else 0


def scorer(data):
    """Mean ARI of the number of clusters that a grid search picks, on 6 mixtures."""
    clean = [mixture(seed) for seed in range(1000, 1006)]
    noisy = [(cluttered(X[::3], "binary")[0], y[::3]) for X, y in clean]
    scorers = {"`cluster_scorer`": cluster_scorer, "silhouette": _silhouette}
    counts, folds = range(2, 14), KFold(2, shuffle=True, random_state=0)
    for kind, tables in (KMeans, clean), (IHSK, noisy):
        results = []
        for X, y in tables:
            grid = {"n_clusters": counts}
            search = GridSearchCV(
                kind(random_state=0), grid, scoring=scorers, refit=False, cv=folds
            )
            means = search.fit(X).cv_results_
            picked = [counts[means[f"mean_test_{name}"].argmax()] for name in scorers]
            fits = (kind(k, random_state=0).fit(X) for k in (*picked, "auto", count_classes(y)))
            results.append([adjusted_rand_score(y[y >= 0], fit.labels_[y >= 0]) for fit in fits])
        names = [*scorers, '`"auto"`', "the planted number"]
        cells = zip(names, np.mean(results, axis=0), strict=True)
        yield {"model": kind.__name__, **{name: f"{mean:.2f}" for name, mean in cells}}


def verdicts(data):
    """How many clusters of each verdict are planted ones, with too few, enough or too many."""
    found = []
    for seed in range(2000, 2020):
        X, y = mixture(seed)
        planted = count_classes(y)
        for k in max(planted - 2, 2), planted, planted + 3:
            model = KMeans(k, random_state=0).fit(X)
            frame = stability(model, X, random_state=0).to_frame()
            found.append(frame.assign(is_planted=_is_planted(model.labels_, y)))
    by_verdict = pd.concat(found).groupby("verdict").is_planted
    for verdict in "highly stable", "stable", "doubtful", "unstable":
        rows = by_verdict.get_group(verdict)
        yield {"verdict": verdict, "clusters": len(rows), "planted": f"{rows.mean():.0%}"}


def _is_planted(labels, y):
    """Which clusters have a Jaccard index of 0.8 with some planted one."""
    shared = contingency_matrix(labels, y)
    union = shared.sum(axis=1, keepdims=True) + shared.sum(axis=0) - shared
    return (shared / union)[:, np.unique(y) >= 0].max(axis=1) >= 0.8


if __name__ == "__main__":
    main(profiling, scorer, verdicts)
