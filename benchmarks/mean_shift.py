"""MeanShift beside scikit-learn's MeanShift and HDBSCAN, and mlpack."""

from functools import partial
from importlib.util import find_spec

import numpy as np
import sklearn.cluster
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale

from benchmarks import shapes
from benchmarks.data import blobs, mixture
from benchmarks.harness import duration, main, peak_megabytes, race, timed
from clustering import MeanShift

FIRST_HALF = "s1 a1 unbalance aggregation jain lsun target fuzzyx x1 z1 square iris"
SECOND_HALF = "s3 a3 r15 flame hepta engytime dense mk1 x3 z2 hdbscan wdbc"
RIVALS = {"ours": MeanShift(), "`HDBSCAN()`": sklearn.cluster.HDBSCAN()}


def fixed_bandwidth(data):
    """The flat kernel on all cores. scikit-learn runs once, with `n_jobs=-1`."""
    s1 = [(name, X, 50_000) for name, X, _ in data.each("s1")]
    cases = [(*case, False) for case in [*s1, ("10,000 × 16", blobs(10_000, 16, 10)[0], 6)]]
    cases += [(*case, True) for case in [*s1, ("20,000 × 2", blobs(20_000, 2, 10)[0], 1.5)]]
    sklearn.cluster.MeanShift(n_jobs=-1).fit(blobs(50, 2, 2)[0])  # Starts its worker processes.
    for name, X, bandwidth, binned in cases:
        ours = MeanShift(bandwidth=bandwidth, bin_seeding=binned)
        theirs = sklearn.cluster.MeanShift(
            **{"bandwidth": bandwidth, "bin_seeding": binned}, n_jobs=-1
        )
        runs = {"ours": partial(ours.fit, X)}
        if binned and find_spec("mlpack"):  # It always seeds from bins.
            import mlpack

            runs["mlpack"] = partial(mlpack.mean_shift, X.astype(float), radius=float(bandwidth))
        times, slow = race(runs), timed(partial(theirs.fit, X))[0]
        is_same = np.array_equal(ours.labels_, theirs.labels_)
        is_same = is_same and np.allclose(ours.cluster_centers_, theirs.cluster_centers_)
        yield {
            "data": f"{name}, h = {bandwidth:,}",
            "`bin_seeding`": binned,
            "ours": duration(times["ours"]),
            "scikit-learn's time ÷ ours": f"{slow / times['ours']:.0f}",
            "same result": "yes" if is_same else "no",
            "mlpack's time ÷ ours": f"{times['mlpack'] / times['ours']:.2f}"
            if len(runs) > 1
            else "–",
        }


def _collections(data):
    """Named lists of rows and labels."""
    real = [(scale(X), y) for _, X, y in data.each("wine digits segment glass heart wdbc")]
    return {
        "public sets, first half (design)": [(X, y) for _, X, y in data.each(FIRST_HALF)],
        "public sets, second half (seen once, then design)": [
            (X, y) for _, X, y in data.each(SECOND_HALF)
        ],
        "real tables, standardized (design)": real,
        **{f"{family} (unseen)": list(shapes.tables(family)) for family in shapes.FAMILIES},
        "random mixtures (unseen)": [mixture(seed) for seed in range(3000, 3020)],
    }


def automatic(data):
    """Mean ARI with no arguments. Rows that the reference calls noise are not scored."""
    for name, tables in _collections(data).items():
        row = {"tables": f"{len(tables)} {name}"}
        for who, model in RIVALS.items():
            fits = [(y, model.fit_predict(X)) for X, y in tables]
            scores = [adjusted_rand_score(y[y >= 0], labels[y >= 0]) for y, labels in fits]
            row[who] = f"{np.mean(scores):.3f}"
        yield row


def steadiness(data):
    """Mean ARI between fits on two 80% subsamples, over the rows that they share."""
    rng = np.random.default_rng(0)
    for name, tables in _collections(data).items():
        scores = {who: [] for who in RIVALS}
        for X, _ in tables * 2:
            one, other = rng.random((2, len(X))) < 0.8
            for who, model in RIVALS.items():
                first, second = model.fit_predict(X[one]), model.fit_predict(X[other])
                scores[who].append(adjusted_rand_score(first[other[one]], second[one[other]]))
        means = {who: f"{np.mean(values):.3f}" for who, values in scores.items()}
        yield {"tables": f"{len(tables)} {name}", **means}


def background(data):
    """Shares of rows with the label -1, for four clusters among evenly strewn rows."""
    models = {**RIVALS, "ours": MeanShift(cluster_all=False)}
    for n in shapes.SIZES:
        tables = [shapes.in_noise(np.random.default_rng(seed), n) for seed in range(8000, 8005)]
        is_strewn = np.concatenate([y < 0 for _, y in tables])
        row = {"rows": f"{n:,}"}
        for who, model in models.items():
            is_out = np.concatenate([model.fit_predict(X) < 0 for X, _ in tables])
            row[f"{who}: of the strewn"] = f"{is_out[is_strewn].mean():.0%}"
            row[f"{who}: of the clusters"] = f"{is_out[~is_strewn].mean():.0%}"
        yield row


def against_hdbscan(data):
    """Time with no arguments. On the long tables HDBSCAN runs once."""
    for n in 1000, 50_000:
        tables = {
            "moons": datasets.make_moons(n, noise=0.07, random_state=0)[0],
            "10 blobs, 2 columns": blobs(n, 2, 10)[0],
            "10 blobs, 10 columns": blobs(n, 10, 10)[0],
        }
        for name, X in tables.items():
            runs = {who: partial(model.fit, X) for who, model in RIVALS.items()}
            once = {} if n == 1000 else {"`HDBSCAN()`": timed(runs.pop("`HDBSCAN()`"))[0]}
            ours, theirs = (race(runs, seconds=1) | once).values()
            yield {
                "data": f"{n:,} rows, {name}",
                "ours": duration(ours),
                "HDBSCAN's time ÷ ours": f"{theirs / ours:.2f}",
            }


def counting(data):
    """Draws in which the number of clusters is right."""
    rng = np.random.default_rng(2000)
    for d in 1, 2, 10:
        sizes = [100, 300, 1000] * 16 + [5000, 20_000] * 6
        right = sum(MeanShift().fit(rng.normal(size=(n, d))).n_clusters_ == 1 for n in sizes)
        yield {"data": "one Gaussian, 100 to 20,000 rows", "columns": d, "right": f"{right} of 60"}
    for d in 2, 10, 50:
        angles = np.arange(5) * 2 * np.pi / 5
        centers = 7 * np.c_[np.cos(angles), np.sin(angles)] if d == 2 else 5
        draws = (
            datasets.make_blobs(1000, d, centers=centers, random_state=s)[0] for s in range(10)
        )
        right = sum(MeanShift().fit(X).n_clusters_ == 5 for X in draws)
        yield {"data": "five separate blobs, 1,000 rows", "columns": d, "right": f"{right} of 10"}


def long_tables(data):
    """Ten blobs in 2 columns. ARI is against the exact result with `bin_seeding`."""
    X = blobs(1_000_000, 2, 10, spread=0.5)[0]
    short, h = X[:10_000], 1.0
    exact = MeanShift(bandwidth=h, bin_seeding=True).fit_predict(X)
    runs = {
        "`MeanShift()`, 10,000 rows": lambda: MeanShift().fit_predict(short),
        "`MeanShift()`, 1,000,000 rows": lambda: MeanShift().fit_predict(X),
        "`bin_seeding=True`": lambda: MeanShift(bandwidth=h, bin_seeding=True).fit_predict(X),
        "rounded to h/8": lambda: MeanShift(bandwidth=h).fit_predict(np.round(X * 8 / h) * h / 8),
    }
    for name, time in race(runs).items():
        labels = runs[name]()
        yield {
            "call": name,
            "time": duration(time),
            "extra MB": f"{peak_megabytes(runs[name]):.0f}",
            "ARI": f"{adjusted_rand_score(exact[: len(labels)], labels):.3f}",
        }


if __name__ == "__main__":
    main(fixed_bandwidth, automatic, steadiness, background, against_hdbscan, counting, long_tables)
