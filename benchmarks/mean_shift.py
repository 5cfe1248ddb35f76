"""MeanShift beside scikit-learn's MeanShift and HDBSCAN, and mlpack."""

from functools import partial
from importlib.util import find_spec

import numpy as np
import sklearn.cluster
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale

from benchmarks.data import blobs, mixture
from benchmarks.harness import duration, main, peak_megabytes, race, timed
from clustering import MeanShift

BATTERY = (
    "s1 s3 a1 a3 unbalance r15 aggregation flame jain hepta lsun engytime target dense fuzzyx "
    "mk1 x1 x3 z1 z2 square hdbscan iris wdbc"
)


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


def _shapes():
    for seed in range(1000, 1003):
        X, y = datasets.make_blobs(
            1000, centers=4, cluster_std=[0.4, 0.7, 1, 1.4], random_state=seed
        )
        yield X, y
        yield X @ [[0.6, -0.6], [-0.4, 0.8]], y
        yield datasets.make_moons(1000, noise=0.07, random_state=seed)
        yield datasets.make_circles(1000, noise=0.05, factor=0.4, random_state=seed)


def automatic(data):
    """Mean ARI with no arguments. Rows that the reference calls noise are not scored."""
    collections = {
        "public sets, used in design": [(X, y) for _, X, y in data.each(BATTERY)],
        "random mixtures, not used": [mixture(seed) for seed in range(1000, 1030)],
        "blobs, moons and rings, not used": list(_shapes()),
        "real tables, standardized, not used": [
            (scale(X), y) for _, X, y in data.each("wine digits segment glass heart")
        ],
    }
    models = {
        "ours": MeanShift(),
        "`HDBSCAN()`": sklearn.cluster.HDBSCAN(),
        "scikit-learn's `MeanShift`, binned": sklearn.cluster.MeanShift(bin_seeding=True),
    }
    for name, tables in collections.items():
        row = {"tables": f"{len(tables)} {name}"}
        for who, model in models.items():
            fits = [(y, *timed(partial(model.fit_predict, X))) for X, y in tables]
            scores = [adjusted_rand_score(y[y >= 0], labels[y >= 0]) for y, _, labels in fits]
            row[who] = f"{np.mean(scores):.3f}, {duration(np.median([fit[1] for fit in fits]))}"
        yield row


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
    main(fixed_bandwidth, automatic, counting, long_tables)
