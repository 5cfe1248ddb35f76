"""The IHSK paper's experiments, with `method="original"`, each the mean of 10 seeds."""

from functools import partial

import numpy as np
import sklearn.cluster
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import precision_score, recall_score
from sklearn.preprocessing import minmax_scale

from benchmarks.data import count_classes, planted
from benchmarks.harness import main
from clustering import IHSK
from clustering.metrics import error_percentage

SEEDS = range(10)


def _original(k, seed, **settings):
    return IHSK(k, method="original", random_state=seed, **settings)


def _columns_and_error(X, y, **settings):
    models = [_original(count_classes(y), seed, **settings).fit(X) for seed in SEEDS]
    results = [(model.support_.sum(), error_percentage(y, model.labels_)) for model in models]
    n_columns, error = np.mean(results, axis=0)
    return {"columns": f"{n_columns:.1f}", "error %": f"{error:.1f}"}


def real_tables(data):
    """Error beside k-means from one random start."""
    for name, X, y in data.each("iris wdbc segment"):
        row = {"data": name, **_columns_and_error(X, y)}
        k_means = partial(sklearn.cluster.KMeans, count_classes(y), init="random", n_init=1)
        for heading, rows in ("k-means, raw", X), ("k-means, min-max", minmax_scale(X)):
            errors = [error_percentage(y, k_means(random_state=s).fit_predict(rows)) for s in SEEDS]
            row[heading] = f"{np.mean(errors):.1f}"
        yield row


def planted_columns(data):
    """500 rows, with 5 relevant columns among 15."""
    for k in 3, 4, 5:
        tables = [planted(500, k, 5, 10, seed) for seed in SEEDS]
        models = [_original(k, 0).fit(X) for X, _, _ in tables]
        pairs = [(mask, model.support_) for (_, _, mask), model in zip(tables, models, strict=True)]
        yield {
            "clusters": k,
            "recall": f"{np.mean([recall_score(*pair) for pair in pairs]):.0%}",
            "precision": f"{np.mean([precision_score(*pair) for pair in pairs]):.0%}",
        }


def selectivity(data):
    """WDBC as FI rises."""
    X, y = load_breast_cancer(return_X_y=True)
    for value in 0, 0.1, 0.5, 0.8:
        yield {"FI": value, **_columns_and_error(X, y, selectivity=value)}


if __name__ == "__main__":
    main(planted_columns, real_tables, selectivity)
