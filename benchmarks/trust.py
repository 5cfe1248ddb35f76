"""How far IHSK's answers can be trusted: its k, its seeds, its probabilities, and its search."""

import time
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.ensemble import IsolationForest
from sklearn.metrics import adjusted_rand_score, roc_auc_score, silhouette_score
from sklearn.metrics.cluster import contingency_matrix
from sklearn.mixture import GaussianMixture

from benchmarks import mixed
from benchmarks.data import count_classes, planted
from benchmarks.harness import main
from benchmarks.ihsk import BATTERY, ihsk, ihsk_choosing_k, mean_ari, unseen_generated, unseen_real
from benchmarks.raw_peers import prepared
from clustering import IHSK

PEER_COUNTS = range(2, 11)
# The peers are quadratic or cubic, so they choose k on this many rows.
PEER_ROWS = 1200


def _collections(data):
    found = {
        "numbers, design": [(pd.DataFrame(X), y) for _, X, y in data.each(BATTERY)],
        "raw, design": [(frame, y) for _, frame, y in mixed.public(data)],
        "real numbers, unseen": [(pd.DataFrame(X), y) for X, y in unseen_real()],
        "generated numbers, unseen": [(pd.DataFrame(X), y) for X, y in unseen_generated()],
    }
    return {name: tables for name, tables in found.items() if tables}


def _encoded(frame):
    """Imputed, standardized and one-hot, without IDs; and a sample of that."""
    frame = prepared(frame)
    numbers = frame.select_dtypes(np.float64)
    parts = [((numbers - numbers.mean()) / numbers.std()).fillna(0)]
    parts += [pd.get_dummies(frame[name]) for name in frame.columns.difference(numbers.columns)]
    X = np.hstack(parts, dtype=float)
    return X, np.random.default_rng(0).permutation(X)[:PEER_ROWS]


def _by_bic(frame, _):
    X, some = _encoded(frame)
    models = (GaussianMixture(k, reg_covar=1e-3, random_state=0).fit(some) for k in PEER_COUNTS)
    return min(models, key=lambda model: model.bic(some)).predict(X)


def _by_silhouette(frame, _):
    X, some = _encoded(frame)
    models = (KMeans(k, n_init=3, random_state=0).fit(some) for k in PEER_COUNTS)
    return max(models, key=lambda model: silhouette_score(some, model.labels_)).predict(X)


def trust_count(data):
    """Mean ARI when k is not given."""
    for name, tables in _collections(data).items():
        given, chosen = mean_ari(ihsk, tables), mean_ari(ihsk_choosing_k, tables)
        yield {
            "tables": name,
            "k given": f"{given:.3f}",
            "k chosen": f"{chosen:.3f}",
            "ratio": f"{chosen / given:.0%}",
            "Gaussian mixture by BIC": f"{mean_ari(_by_bic, tables):.3f}",
            "k-means by silhouette": f"{mean_ari(_by_silhouette, tables):.3f}",
        }


def trust_planted_count(data):
    """Runs in which "auto" finds exactly the planted k, one for each k from 2 to 30."""
    draws = {
        "4 columns among 24, 50 rows a cluster": lambda k: planted(50 * k, k, 4, 20, 3000 + k)[0],
        "blobs in 10 columns, of uneven size": lambda k: make_blobs(
            np.random.default_rng(k).integers(25, 120, k), 10, random_state=3000 + k
        )[0],
    }
    for name, draw in draws.items():
        found = {k: IHSK(random_state=0).fit(draw(k)).n_clusters_ for k in range(2, 31)}
        misses = [f"{chosen} for {k}" for k, chosen in found.items() if chosen != k]
        exact = f"{len(found) - len(misses)} of {len(found)}"
        yield {"tables": name, "exact": exact, "misses": ", ".join(misses) or "none"}


def _is_same_when_shuffled(frame, k, labels):
    rng = np.random.default_rng(0)
    rows, columns = rng.permutation(len(frame)), rng.permutation(frame.shape[1])
    return np.array_equal(ihsk(frame.iloc[rows, columns], k), labels[rows])


def trust_seeds(data):
    """ARI between three seeds, with k given; and tables whose labels survive shuffling."""
    for name, tables in _collections(data).items():
        agreements, n_same = [], 0
        for frame, y in tables:
            k = count_classes(y)
            runs = [IHSK(k, random_state=seed).fit_predict(frame) for seed in range(3)]
            agreements.append(np.mean([adjusted_rand_score(*two) for two in combinations(runs, 2)]))
            n_same += _is_same_when_shuffled(frame, k, runs[0])
        yield {
            "tables": name,
            "mean ARI between seeds": f"{np.mean(agreements):.3f}",
            "worst table": f"{min(agreements):.2f}",
            "same labels with rows and columns shuffled": f"{n_same} of {len(tables)}",
        }


def _overlapping(rng, shares=(1, 1, 1), correlation=0.0):
    """Clusters 1.4 apart in each of four columns, beside six of noise."""
    n, k = 4000, len(shares)
    y = rng.choice(k, n, p=np.divide(shares, sum(shares)))
    X = rng.normal(size=(n, 10))
    X[:, :4] = np.sqrt(1 - correlation) * X[:, :4] + np.sqrt(correlation) * rng.normal(size=(n, 1))
    X[:, :4] += 1.4 * np.column_stack([rng.permutation(k) for _ in range(4)])[y]
    return pd.DataFrame(X), y


def trust_calibration(data):
    """The confidence of `predict_proba` against how often it is right, in ten bins; five draws."""

    def changed(change):
        return lambda rng: (lambda X, y: (change(X), y))(*_overlapping(rng))

    def as_levels(X):
        return X.apply(lambda column: pd.qcut(column, 4, labels=list("abcd")).astype(str))

    draws = {
        "three even clusters": _overlapping,
        "shares of 70, 20 and 10%": lambda rng: _overlapping(rng, (7, 2, 1)),
        "columns correlated at 0.5": lambda rng: _overlapping(rng, correlation=0.5),
        "rounded to whole numbers": changed(np.round),
        "20% of the cells missing": changed(mixed.with_gaps),
        "cut into categories": changed(as_levels),
    }
    for name, draw in draws.items():
        results = []
        for seed in range(3000, 3005):
            X, y = draw(np.random.default_rng(seed))
            probabilities = IHSK(3, random_state=0).fit(X).predict_proba(X)
            labels, confidence = probabilities.argmax(axis=1), probabilities.max(axis=1)
            _, meaning = linear_sum_assignment(contingency_matrix(labels, y), maximize=True)
            is_right = meaning[labels] == y
            by_bin = np.bincount((10 * confidence).astype(int).clip(0, 9), is_right - confidence)
            results.append([confidence.mean(), is_right.mean(), np.abs(by_bin).sum() / len(y)])
        means = (f"{value:.3f}" for value in np.mean(results, axis=0))
        cells = dict(zip(("confidence", "right", "calibration error"), means, strict=True))
        yield {"tables": name, **cells, "in the worst draw": f"{np.max(results, axis=0)[2]:.3f}"}


def _with_wild_rows(X, kind, rng):
    count, (n, d) = len(X) // 50, X.shape
    if kind == "one cell far out":
        wild, column = X[rng.integers(n, size=count)], rng.choice(X.std(axis=0).nonzero()[0], count)
        wild[np.arange(count), column] += X.std(axis=0)[column] * rng.uniform(10, 50, count)
    else:
        width = np.ptp(X, axis=0) * (3 if kind == "uniform in 3 times the range" else 1)
        wild = (X.min(axis=0) + X.max(axis=0)) / 2 + width * rng.uniform(-0.5, 0.5, (count, d))
    return np.vstack([X, wild])


def trust_wild_rows(data):
    """With 2% wild rows added: the mean ARI of the others, and how well the wild ones rank."""
    collections = {
        "planted": [planted(1000, 2 + s % 5, 4, 3 * (s % 4), s)[:2] for s in range(3000, 3008)],
        "real, unseen": list(unseen_real()),
    }
    for name, tables in collections.items():
        for kind in "uniform in 3 times the range", "uniform in the range", "one cell far out":
            results = []
            for X, y in tables:
                spoiled = _with_wild_rows(X, kind, np.random.default_rng(0))
                is_wild = np.arange(len(spoiled)) >= len(X)
                model = IHSK(count_classes(y), random_state=0).fit(spoiled)
                forest = IsolationForest(random_state=0).fit(spoiled)
                results.append(
                    [
                        adjusted_rand_score(y, model.labels_[~is_wild]),
                        roc_auc_score(is_wild, model.outlier_score(spoiled)),
                        roc_auc_score(is_wild, -forest.score_samples(spoiled)),
                    ]
                )
            if results:
                score, ours, theirs = np.mean(results, axis=0)
                yield {
                    "tables": name,
                    "wild rows": kind,
                    "change in ARI": f"{score - mean_ari(ihsk, tables):+.3f}",
                    "AUC of `outlier_score`": f"{ours:.3f}",
                    "of `IsolationForest`": f"{theirs:.3f}",
                }


def _rivals(rng):
    """Six clusters in 3 columns, and six others, less far apart, in 9."""
    y, other = rng.integers(6, size=(2, 600))
    strong = 4 * np.column_stack([rng.permutation(6) for _ in range(3)])[y]
    weak = rng.normal(size=(6, 9))[other] * 1.5
    return np.hstack([strong, weak]) + rng.normal(size=(600, 12)), y


def _only_together(rng):
    """Five clusters side by side in a long cloud, in 6 columns among 16."""
    y = rng.integers(5, size=800)
    X = rng.normal(size=(800, 16))
    X[:, :6] += 2.5 * rng.normal(size=(5, 6))[y] + 4 * rng.normal(size=(800, 1))
    return X, y


def _many_blobs(rng):
    sizes = rng.integers(15, 70, 25)
    return make_blobs(sizes, 6, cluster_std=1.3, random_state=rng.integers(2**31))


def _many_classes(rng):
    """Twenty classes of uneven size, in 20 categories of 4 levels."""
    y = np.repeat(np.arange(20), rng.integers(15, 80, 20))
    usual = rng.integers(4, size=(20, 20))[y]
    levels = np.where(rng.random(usual.shape) < 0.6, usual, rng.integers(4, size=usual.shape))
    return pd.DataFrame(np.array(list("abcd"))[levels]), y


def trust_search(data):
    """Mean ARI of six draws: improvising, against spending as long on more first harmonies."""
    draws = {
        "two rival groupings": _rivals,
        "columns that matter only together": _only_together,
        "25 blobs of uneven size": _many_blobs,
        "20 classes in categories": _many_classes,
    }
    for name, draw in draws.items():
        tables = [draw(np.random.default_rng(seed)) for seed in range(3000, 3006)]

        def run(tables=tables, **settings):
            start = time.process_time()
            score = mean_ari(lambda X, k: ihsk(X, k, **settings), tables)
            return score, (time.process_time() - start) / len(tables)

        searched, greedy = run(), run(n_improvisations=0)
        n_init = int(np.ceil(10 * searched[1] / greedy[1]))
        runs = {
            "default": searched,
            "`n_improvisations=0`": greedy,
            "the same, with `n_init` raised": run(n_improvisations=0, n_init=n_init),
        }
        cells = {key: f"{score:.3f} in {seconds:.2f} s" for key, (score, seconds) in runs.items()}
        yield {"tables": name, **cells}


if __name__ == "__main__":
    main(
        trust_count,
        trust_planted_count,
        trust_seeds,
        trust_calibration,
        trust_wild_rows,
        trust_search,
    )
