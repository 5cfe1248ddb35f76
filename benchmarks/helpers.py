"""The profile's speed and the scorer's choices."""

from functools import partial

import numpy as np
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.model_selection import GridSearchCV, KFold

from benchmarks.data import blobs, cluttered, count_classes, mixture
from benchmarks.harness import duration, main, race
from clustering import IHSK, KMeans, profile
from clustering.metrics import cluster_scorer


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
            search = GridSearchCV(
                model, {name: values}, scoring=scorers, refit=False, cv=folds, n_jobs=-1
            )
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


if __name__ == "__main__":
    main(profiling, scorer)
