"""The profile's speed, the scorer's choices, and what stability tells."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.metrics.cluster import contingency_matrix
from sklearn.model_selection import GridSearchCV, KFold

from benchmarks import mixed
from benchmarks.data import blobs, cluttered, count_classes, mixture
from benchmarks.harness import duration, main, race
from clustering import IHSK, KMeans, profile
from clustering.metrics import cluster_scorer, stability


def profiling(data):
    """`profile(model, X)` on 1,000,000 × 50, beside the fit."""
    X = blobs(1_000_000, 50, 8)[0]
    for model in KMeans(8, random_state=0), IHSK(8, random_state=0):
        times = race({"fit": partial(model.fit, X), "profile": partial(profile, model, X)})
        cells = {name: duration(time) for name, time in times.items()}
        yield {
            "model": type(model).__name__,
            **cells,
            "ratio": f"{times['profile'] / times['fit']:.2f}",
        }


def profiling_by_k(data):
    """`profile(labels, X)` on 100,000 × 200, beside pandas's means and medians by group."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.standard_normal((100_000, 200)))
    for k in 10, 1_000, 10_000:
        labels = rng.integers(k, size=len(X))
        runners = {"profile": partial(profile, labels, X), "pandas": partial(_by_pandas, labels, X)}
        times = race(runners, seconds=1)
        yield {"clusters": f"{k:,}", **{name: duration(time) for name, time in times.items()}}


def _by_pandas(labels, X):
    groups = X.groupby(labels)
    return groups.mean(), groups.median()


def _silhouette(model, X, y=None):
    labels = model.predict(X)
    return silhouette_score(X, labels) if len(set(labels)) > 1 else 0


def scorer(data):
    """Mean ARI of the setting that a grid search picks, on 12 mixtures not used in design."""
    clean = [mixture(seed) for seed in range(1000, 1012)]
    noisy = [(cluttered(X[::3], "binary")[0], y[::3]) for X, y in clean]
    scorers = {"`cluster_scorer`": cluster_scorer, "silhouette": _silhouette}
    for kind, name, values, tables in [
        (KMeans, "n_clusters", range(2, 16), clean),
        (IHSK, "n_clusters", range(2, 16), noisy),
        (IHSK, "selectivity", [0, 0.3, 0.6, 0.9], noisy),
    ]:
        results = []
        for X, y in tables:
            model, folds = (
                kind(count_classes(y), random_state=0),
                KFold(3, shuffle=True, random_state=0),
            )
            search = GridSearchCV(model, {name: values}, scoring=scorers, refit=False, cv=folds)
            means = search.fit(X).cv_results_
            fits = (clone(model).set_params(**{name: value}).fit_predict(X) for value in values)
            scores = [adjusted_rand_score(y[y >= 0], labels[y >= 0]) for labels in fits]
            results.append(
                [*(scores[means[f"mean_test_{s}"].argmax()] for s in scorers), max(scores)]
            )
        cells = zip([*scorers, "best possible"], np.mean(results, axis=0), strict=True)
        yield {
            "choice": f"{kind.__name__}'s `{name}`",
            **{key: f"{value:.2f}" for key, value in cells},
        }


def scorer_raw(data):
    """Mean ARI of the number of clusters that a grid search picks for IHSK, on raw tables."""
    counts, folds = range(2, 8), KFold(3, shuffle=True, random_state=0)
    for kind, tables in ("public", mixed.public(data)), ("generated", mixed.generated()):
        results = []
        for _, frame, y in tables:
            frame, y = frame.iloc[:: 1 + len(y) // 1_000], y[:: 1 + len(y) // 1_000]
            grid = {"n_clusters": counts}
            search = GridSearchCV(IHSK(random_state=0), grid, scoring=cluster_scorer, cv=folds)
            picked = search.fit(frame).best_estimator_
            others = IHSK(random_state=0), IHSK(count_classes(y), random_state=0)
            fits = [picked, *(model.fit(frame) for model in others)]
            results.append([adjusted_rand_score(y, model.labels_) for model in fits])
        if results:
            names = "`cluster_scorer`", "IHSK's own choice", "the reference k"
            means = zip(names, np.mean(results, axis=0), strict=True)
            cells = {name: f"{mean:.2f}" for name, mean in means}
            yield {"tables": f"{len(results)} {kind}", **cells}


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
    main(profiling, profiling_by_k, scorer, scorer_raw, verdicts)
