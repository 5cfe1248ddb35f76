"""KMeans beside scikit-learn, faiss, scikit-learn-intelex and bkmeans."""

from functools import partial
from importlib.util import find_spec
from unittest import mock

import numpy as np
import sklearn.cluster
from joblib import cpu_count
from scipy import sparse
from sklearn.metrics import pairwise_distances_argmin, pairwise_distances_argmin_min
from threadpoolctl import threadpool_limits

from benchmarks import peers
from benchmarks.data import blobs, count_classes, documents
from benchmarks.harness import duration, main, peak_megabytes, race, timed
from clustering import KMeans

QUALITY = "s1 s3 a1 a3 unbalance r15 birch1"
CORES = cpu_count()


def first_centers(X, k):
    rows = X[np.random.default_rng(0).choice(X.shape[0], 2 * k, replace=False)]
    rows = rows.toarray() if sparse.issparse(rows) else rows
    return rows[np.sort(np.unique(rows, axis=0, return_index=True)[1])[:k]]


def inertia(X, centers):
    return (pairwise_distances_argmin_min(X.astype(float), centers.astype(float))[1] ** 2).sum()


def finds_every_cluster(X, y, centers):
    """Whether each true center and each found one is the nearest to one of the other kind."""
    true = np.array([X[y == label].mean(axis=0) for label in range(count_classes(y))])
    pairs = (true, centers), (centers, true)
    return all(len(set(pairwise_distances_argmin(a, b))) == len(b) for a, b in pairs)


def lloyd(data):
    """Up to 50 iterations from the same centers: a peer's time ÷ ours (its inertia ÷ ours)."""
    for name, X, k in [*data.lloyd_workloads(), ("sparse", documents(), 20)]:
        start, runs = first_centers(X, k), peers.lloyds(X)
        n_iter = KMeans(k, init=start, max_iter=50, tol=0).fit(X).n_iter_
        errors = {peer: inertia(X, run(X, start, n_iter, CORES)) for peer, run in runs.items()}
        for threads in 1, CORES:
            with threadpool_limits(threads):
                times = race(
                    {p: partial(run, X, start, n_iter, threads) for p, run in runs.items()}, 8
                )
            faster = min("lloyd", "elkan", key=times.get)
            row = {"data": f"{name}, {X.shape[0]:,} × {X.shape[1]:,}, k = {k}", "threads": threads}
            row["ours"] = duration(times["ours"])
            for heading, peer in {
                "scikit-learn": faster,
                "faiss": "faiss",
                "intelex": "intelex",
            }.items():
                row[heading] = "–"
                if peer in times:
                    ratios = times[peer] / times["ours"], errors[peer] / errors["ours"]
                    row[heading] = "{:.2f} ({:.3f})".format(*ratios)
            yield row


def default_fit(data):
    """Each library's default fit on all cores, over 5 seeds."""
    for name, X, k in data.lloyd_workloads():
        kinds = {"ours": KMeans, "theirs": sklearn.cluster.KMeans}
        seconds, errors = dict.fromkeys(kinds, 0), dict.fromkeys(kinds, 0)
        for seed in range(5):
            models = {who: kind(k, random_state=seed) for who, kind in kinds.items()}
            for who, time in race({w: partial(m.fit, X) for w, m in models.items()}, 1).items():
                seconds[who] += time / 5
                errors[who] += models[who].inertia_
        yield {
            "data": name,
            "ours": duration(seconds["ours"]),
            "scikit-learn's time ÷ ours": f"{seconds['theirs'] / seconds['ours']:.2f}",
            "our inertia ÷ its": f"{errors['ours'] / errors['theirs']:.4f}",
        }


def _trials(make, X, y, n_seeds):
    """The share of fits that find every cluster, their mean inertia, and their median time."""
    fits = [timed(partial(make(count_classes(y), seed).fit, X)) for seed in range(n_seeds)]
    found = np.mean([finds_every_cluster(X, y, model.cluster_centers_) for _, model in fits])
    return found, np.mean([m.inertia_ for _, m in fits]), np.median([time for time, _ in fits])


def quality(data):
    """Runs that find every cluster, and their time: 50 seeds, or 10 for the slow peers."""
    makers = {
        "ours": (lambda k, seed: KMeans(k, random_state=seed), 50),
        "scikit-learn": (lambda k, seed: sklearn.cluster.KMeans(k, random_state=seed), 50),
        "with `n_init=10`": (lambda k, s: sklearn.cluster.KMeans(k, n_init=10, random_state=s), 10),
    }
    if find_spec("bkmeans"):
        from bkmeans import BKMeans

        makers["bkmeans"] = lambda k, seed: BKMeans(n_clusters=k, random_state=seed), 10
    for name, X, y in data.or_blobs(QUALITY):
        results = {who: _trials(make, X, y, n_seeds) for who, (make, n_seeds) in makers.items()}
        row = {who: f"{found:.0%}, {duration(time)}" for who, (found, _, time) in results.items()}
        ratio = results["ours"][2] / results["with `n_init=10`"][2]
        yield {"data": name, **row, "our time ÷ `n_init=10`": f"{ratio:.2f}"}


def seeders(data):
    """One start of each kind, 30 seeds, averaged over the quality sets; ratios are to "auto"."""
    settings = {
        "auto": {},
        "k-means++": {"init": "k-means++"},
        "k-means++, 1 trial": {"init": "k-means++", "n_local_trials": 1},
        "tournament, 0.8": {"init": "tournament"},
        "tournament, 32": {"init": "tournament", "tournament_size": 32},
        "random": {"init": "random", "n_init": 1},
    }
    tables, base = data.or_blobs(QUALITY), None
    for name, own in settings.items():

        def make(k, seed, own=own):
            return KMeans(k, random_state=seed, **own)

        results = np.array([_trials(make, X, y, 30) for _, X, y in tables])
        base = results if base is None else base
        errors, time = (results[:, 1:] / base[:, 1:]).mean(axis=0)
        found = f"{results[:, 0].mean():.0%}"
        yield {"start": name, "finds all": found, "inertia": f"{errors:.2f}", "time": f"{time:.2f}"}


def choosing_k(data):
    """The number of clusters chosen from 2 up to twice the true number."""
    for name, X, y in data.or_blobs(QUALITY):
        k = count_classes(y)
        time, model = timed(partial(KMeans(range(2, 2 * k + 1), random_state=0).fit, X))
        yield {"data": name, "true": k, "chosen": model.n_clusters_, "time": duration(time)}


def _on_threads(count, run):
    with threadpool_limits(count):
        run()


def _serial_share(run):
    """The share of a one-thread run that is spent outside the passes that threads would share."""
    shared = []

    def timed_map(function, items):
        time, results = timed(lambda: [function(item) for item in items])
        shared.append(time)
        return results

    with mock.patch("clustering._core.blocks.parallel_map", timed_map):
        total, _ = timed(partial(_on_threads, 1, run))
    return 1 - sum(shared) / total


def threads(data):
    """Two threads against one, beside what a bare matrix product gains in the same run."""
    square = np.ones((1500, 1500), np.float32)
    for n, d in (2_000_000, 3), (2_000_000, 32), (2_000, 8):
        X = blobs(n, d, 50, spread=6)[0]
        lloyd = KMeans(50, init=first_centers(X, 50), max_iter=50, tol=0)
        for name, model in ("default", KMeans(50, random_state=0)), ("50 iterations", lloyd):
            jobs = {"fit": partial(model.fit, X), "product": lambda: square @ square}
            runs = {(j, t): partial(_on_threads, t, run) for j, run in jobs.items() for t in (1, 2)}
            times = race(runs, 20 if n > 10**4 else 5)
            yield {
                "data": f"{n:,} × {d}, k = 50",
                "fit": name,
                "one thread": duration(times["fit", 1]),
                "speed-up": f"{times['fit', 1] / times['fit', 2]:.2f}",
                "a product's": f"{times['product', 1] / times['product', 2]:.2f}",
                "serial share": f"{_serial_share(jobs['fit']):.1%}",
            }


def predict(data):
    """Our time ÷ scikit-learn's, on all cores."""
    for name, X, k in data.lloyd_workloads():
        models = [kind(k, random_state=0).fit(X) for kind in (KMeans, sklearn.cluster.KMeans)]
        row = {"data": name}
        for heading, rows in ("all rows", X), ("one row", X[:1]):
            times = race({model: partial(model.predict, rows) for model in models}, 3)
            row[heading] = f"{times[models[0]] / times[models[1]]:.2f}"
        yield row


def growth(data):
    """Memory of a default fit beside X + 50 bytes a row + 50 MB, and time for each iteration."""
    for n, d, k in (200_000, 32, 50), (2_000_000, 32, 50), (2_000_000, 3, 50), (500_000, 2, 1000):
        X = blobs(n, d, k, spread=6)[0]
        lloyd = KMeans(k, init=first_centers(X, k), max_iter=20, tol=0)
        time = race({"fit": partial(lloyd.fit, X)}, 6)["fit"] / lloyd.n_iter_
        yield {
            "data": f"{n:,} × {d}, k = {k:,}",
            "extra MB": f"{peak_megabytes(partial(KMeans(k, random_state=0).fit, X)):.0f}",
            "allowance": f"{(X.nbytes + 50 * n) / 1e6 + 50:.0f}",
            "an iteration": duration(time),
        }


if __name__ == "__main__":
    main(lloyd, default_fit, quality, seeders, choosing_k, threads, predict, growth)
