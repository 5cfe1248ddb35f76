"""KMeans beside scikit-learn, faiss, scikit-learn-intelex and bkmeans."""

import sysconfig
from functools import partial
from importlib.util import find_spec
from time import perf_counter, sleep

import numpy as np
import sklearn.cluster
from joblib import cpu_count
from scipy import sparse
from sklearn.metrics import pairwise_distances_argmin, pairwise_distances_argmin_min
from threadpoolctl import threadpool_limits

from benchmarks import peers
from benchmarks.data import blobs, count_classes, documents
from benchmarks.harness import duration, main, peak_megabytes, timed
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


def in_bursts(runs, seconds=0.25):
    """Each run's least time in three bursts of calls, with a rest before each.

    Libraries' idle threads spin for a while, and would take a core from a short call of the next.
    """
    best = dict.fromkeys(runs, np.inf)
    for name in [*runs] * 3:
        sleep(0.2)
        end = perf_counter() + seconds
        while perf_counter() < end:
            best[name] = min(best[name], timed(runs[name])[0])
    return best


def workloads(data):
    yield from data.lloyd_workloads()
    yield "sparse", documents(), 20


def titled(name, X, k):
    return f"{name}, {X.shape[0]:,} × {X.shape[1]:,}, k = {k:,}"


def lloyd(data):
    """Up to 50 iterations from the same centers: a peer's time ÷ ours (its inertia ÷ ours)."""
    for name, X, k in workloads(data):
        start = first_centers(X, k)
        n_iter = KMeans(k, init=start, max_iter=50, tol=0).fit(X).n_iter_
        runs = {
            peer: partial(run, X, start, n_iter, CORES) for peer, run in peers.lloyds(X).items()
        }
        first = {peer: timed(run) for peer, run in runs.items()}
        errors = {peer: inertia(X, centers) for peer, (_, centers) in first.items()}
        slower, faster = sorted(["lloyd", "elkan"], key=lambda peer: -first[peer][0])
        if first[slower][0] > 1:  # A short first run may only have been cold.
            del runs[slower]
        times = in_bursts(runs, 0.4)
        faster = min(faster, slower, key=lambda peer: times.get(peer, np.inf))
        row = {"data": titled(name, X, k), "ours": duration(times["ours"])}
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
    """Each library's default fit, over 3 seeds: a peer's time ÷ ours (its inertia ÷ ours)."""
    for name, X, k in [*workloads(data), ("long", blobs(2_000_000, 3, 50, spread=6)[0], 50)]:
        fits = peers.default_fits(X)
        seconds, errors = dict.fromkeys(fits, 0), dict.fromkeys(fits, 0)
        for seed in range(3):
            for who, fit in fits.items():
                sleep(0.05)  # OpenMP and BLAS threads spin for a while after their work.
                time, centers = timed(partial(fit, X, k, seed))
                seconds[who] += time
                errors[who] += inertia(X, centers)
        row = {"data": titled(name, X, k), "ours": duration(seconds["ours"] / 3)}
        for peer in "scikit-learn", "faiss":
            row[peer] = "–"
            if peer in fits:
                ratios = seconds[peer] / seconds["ours"], errors[peer] / errors["ours"]
                row[peer] = "{:.2f} ({:.3f})".format(*ratios)
        yield row


def _trials(make, X, y, n_seeds):
    """The share of fits that find every cluster, their mean inertia, and their median time."""
    fits = [timed(partial(make(count_classes(y), seed).fit, X)) for seed in range(n_seeds)]
    found = np.mean([finds_every_cluster(X, y, model.cluster_centers_) for _, model in fits])
    return found, np.mean([m.inertia_ for _, m in fits]), np.median([time for time, _ in fits])


def quality(data):
    """Runs that find every cluster, and their time: 20 seeds, or 3 for the slow peers."""
    makers = {
        "ours": (lambda k, seed: KMeans(k, random_state=seed), 20),
        "scikit-learn": (lambda k, seed: sklearn.cluster.KMeans(k, random_state=seed), 20),
        "with `n_init=10`": (lambda k, s: sklearn.cluster.KMeans(k, n_init=10, random_state=s), 3),
    }
    if find_spec("bkmeans"):
        from bkmeans import BKMeans

        makers["bkmeans"] = lambda k, seed: BKMeans(n_clusters=k, random_state=seed), 3
    for name, X, y in data.or_blobs(QUALITY):
        results = {who: _trials(make, X, y, n_seeds) for who, (make, n_seeds) in makers.items()}
        row = {who: f"{found:.0%}, {duration(time)}" for who, (found, _, time) in results.items()}
        ratio = results["ours"][2] / results["with `n_init=10`"][2]
        yield {"data": name, **row, "our time ÷ `n_init=10`": f"{ratio:.2f}"}


def seeders(data):
    """One start of each kind, 10 seeds, averaged over the quality sets; ratios are to "auto"."""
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

        results = np.array([_trials(make, X, y, 10) for _, X, y in tables])
        base = results if base is None else base
        errors, time = (results[:, 1:] / base[:, 1:]).mean(axis=0)
        found = f"{results[:, 0].mean():.0%}"
        yield {"start": name, "finds all": found, "inertia": f"{errors:.2f}", "time": f"{time:.2f}"}


def _on_threads(count, run):
    with threadpool_limits(count):
        run()


def threads(data):
    """Two threads against one, beside what a bare matrix product gains in the same run."""
    square = np.ones((1500, 1500), np.float32)
    long = [("long", blobs(2_000_000, d, 50, spread=6)[0], 50) for d in (3, 32)]
    for name, X, k in [*workloads(data), *long]:
        model = KMeans(k, init=first_centers(X, k), max_iter=20 if name == "long" else 50, tol=0)
        jobs = {"fit": partial(model.fit, X), "product": lambda: square @ square}
        runs = {(j, t): partial(_on_threads, t, run) for j, run in jobs.items() for t in (1, 2)}
        times = in_bursts(runs, 0.1)
        yield {
            "data": titled(name, X, k),
            "one thread": duration(times["fit", 1]),
            "two": duration(times["fit", 2]),
            "speed-up": f"{times['fit', 1] / times['fit', 2]:.2f}",
            "a product's": f"{times['product', 1] / times['product', 2]:.2f}",
        }


def free_threads(data):
    """The same table, under a Python without the GIL."""
    return threads(data)


def predict(data):
    """A peer's time ÷ ours, with the same centers. The peer is scikit-learn unless it is named."""
    for name, X, k in workloads(data):
        start = first_centers(X, k)
        ours, theirs = (
            kind(k, init=start, n_init=1, max_iter=2).fit(X)
            for kind in (KMeans, sklearn.cluster.KMeans)
        )
        runs = {"ours": partial(ours.predict, X), "theirs": partial(theirs.predict, X)}
        if find_spec("faiss") and not sparse.issparse(X):
            runs["faiss"] = partial(peers.faiss_labels, X, ours.cluster_centers_)
        times = in_bursts(runs)
        row = {"data": name, "ours": duration(times["ours"])}
        row["all rows"] = f"{times['theirs'] / times['ours']:.2f}"
        row["faiss"] = f"{times['faiss'] / times['ours']:.2f}" if "faiss" in times else "–"
        for heading, method, rows in ("one row", "predict", X[:1]), ("`transform`", "transform", X):
            times = in_bursts({m: partial(getattr(m, method), rows) for m in (ours, theirs)}, 0.1)
            row[heading] = f"{times[theirs] / times[ours]:.2f}"
        yield row


def memory(data):
    """The peak of a default fit, beyond X."""
    shapes = (2_000_000, 3, 50), (500_000, 2, 1000), (1_000_000, 32, 50)
    long = [("long", blobs(n, d, k, spread=6)[0], k) for n, d, k in shapes]
    for name, X, k in [*workloads(data), *long]:
        size = (X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes) / 1e6
        peak = peak_megabytes(partial(KMeans(k, max_iter=10, random_state=0).fit, X))
        yield {"data": titled(name, X, k), "X, MB": f"{size:.1f}", "extra MB": f"{peak:.1f}"}


def growth(data):
    """The time of a default fit as k grows tenfold."""
    for n, d in (20_000, 16), (100_000, 8), (200_000, 2):
        X = blobs(n, d, 100, spread=3)[0]
        few, many = (timed(partial(KMeans(k, random_state=0).fit, X))[0] for k in (80, 800))
        times = {"k = 80": duration(few), "k = 800": duration(many)}
        yield {"data": f"{n:,} × {d}", **times, "ratio": f"{many / few:.1f}"}


if __name__ == "__main__":
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        main(free_threads)
    else:
        main(lloyd, default_fit, quality, seeders, threads, predict, memory, growth)
