"""Size limits beside k-means-constrained, streams beside MiniBatchKMeans, and the choice of k."""

import time
from functools import partial

import numpy as np
from sklearn.cluster import MiniBatchKMeans
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score, calinski_harabasz_score, silhouette_score
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

from benchmarks.data import blobs, count_classes, mixture, planted
from benchmarks.harness import duration, main, race
from clustering import KMeans

QUALITY = "s1 s3 a1 a3 unbalance r15 birch1"
BATCH_ROWS = 4096
# For each set: the number of clusters, and how far a size may be from the mean size.
LIMITED_DESIGN = {
    "iris": (3, 0),
    "r15": (10, 0.1),
    "aggregation": (7, 0.1),
    "digits": (10, 0.1),
    "s1": (10, 0),
    "unbalance": (8, 0.2),
    "a3": (30, 0.05),
    "letter": (26, 0.1),
}
LIMITED_UNSEEN = {
    "wdbc": (5, 0),
    "target": (6, 0.2),
    "segment": (7, 0),
    "hdbscan": (12, 0.05),
    "a1": (14, 0),
    "engytime": (9, 0.1),
    "s3": (20, 0.1),
}
FLAT_UNSEEN = (
    "aggregation flame jain hepta lsun engytime target dense fuzzyx mk1 x1 x3 z1 z2 square hdbscan"
)
WIDE_UNSEEN = "wdbc segment glass heart"


def uneven_blobs(n, d, k, seed, spread=1):
    """Blobs whose sizes differ severalfold, so that limits must send rows across gaps."""
    rng = np.random.default_rng(seed)
    sizes = rng.multinomial(n, rng.dirichlet(np.full(k, 3)))
    return make_blobs(sizes, d, cluster_std=spread, random_state=seed)[0]


def addresses(n, seed):
    """Points in the plane, in towns of very different size and in the country between."""
    rng = np.random.default_rng(seed)
    sizes = rng.multinomial(n, rng.dirichlet(np.full(30, 0.7)))
    spreads = rng.lognormal(-0.3, 0.7, 30)
    return make_blobs(sizes, cluster_std=spreads, random_state=seed)[0]


def limited(k, room, n, kind=KMeans, **options):
    low, high = int(np.floor(n / k * (1 - room))), int(np.ceil(n / k * (1 + room)))
    return kind(k, size_min=low, size_max=high, **options)


def _limited_cases(data):
    for role, cases in ("design", LIMITED_DESIGN), ("unseen", LIMITED_UNSEEN):
        for name, X, _ in data.each(" ".join(cases)):
            yield role, name, X.astype(float), *cases[name]
    yield "unseen", "uneven blobs", uneven_blobs(20_000, 6, 8, seed=7), 8, 0.1
    yield "unseen", "addresses", addresses(20_000, seed=7), 12, 0.05
    yield "unseen", "overlapping blobs", uneven_blobs(30_000, 10, 20, seed=7, spread=4), 20, 0


def _mean_fit(make, X, n_seeds):
    """The mean processor time and inertia of some fits, each checked against its limits."""
    results = []
    for seed in range(n_seeds):
        start = time.process_time()
        model = make(random_state=seed).fit(X)
        results.append((time.process_time() - start, model.inertia_))
        sizes = np.bincount(model.labels_)
        assert model.size_min <= sizes.min() <= sizes.max() <= model.size_max
    return np.mean(results, axis=0)


def size_limits(data):
    """One start each, on one thread: means over 3 seeds, or 1 for the peer from 20,000 rows."""
    from k_means_constrained import KMeansConstrained

    for role, name, X, k, room in _limited_cases(data):
        make = partial(limited, k, room, len(X))
        with threadpool_limits(1):
            ours = _mean_fit(make, X, 3)
            peer = partial(make, KMeansConstrained, n_init=1)
            theirs = _mean_fit(peer, X, 3 if len(X) < 20_000 else 1)
        yield {
            "data": f"{name}, {len(X):,} × {X.shape[1]}",
            "role": role,
            "k, limits": f"{k}, ±{room:.0%}" if room else f"{k}, equal",
            "ours": duration(ours[0]),
            "its time ÷ ours": f"{theirs[0] / ours[0]:.1f}",
            "our inertia ÷ its": f"{ours[1] / theirs[1]:.3f}",
        }


def limits_at_scale(data):
    """A million rows, 50 clusters within 10% of the mean size, beside the fit without limits."""
    n, k = 10**6, 50
    for name, make in {
        "even blobs, 16 columns": lambda: blobs(n, 16, k, spread=4, seed=7)[0],
        "addresses": lambda: addresses(n, seed=7),
        "uneven overlapping blobs, 10 columns": lambda: uneven_blobs(n, 10, k, seed=7, spread=4),
        "uneven far blobs, 16 columns": lambda: uneven_blobs(n, 16, k, seed=7),
    }.items():
        X = make()
        free, bound = KMeans(k, random_state=0), limited(k, 0.1, n, random_state=0)
        times = race({"free": partial(free.fit, X), "bound": partial(bound.fit, X)}, 0)
        yield {
            "data": name,
            "without limits": duration(times["free"]),
            "with": duration(times["bound"]),
            "ratio": f"{times['bound'] / times['free']:.1f}",
            "inertia, with ÷ without": f"{bound.inertia_ / free.inertia_:.2f}",
        }


def one_pass(kind, X, k, seed=0):
    model = kind(k, random_state=seed)
    for start in range(0, len(X), BATCH_ROWS):
        model.partial_fit(X[start : start + BATCH_ROWS])
    return model


def streams(data):
    """One pass in batches of 4,096: inertia ÷ our fit's, mean (worst) of 5 seeds, and speed."""
    design = [("design", *case) for case in data.or_blobs(QUALITY)]
    unseen = [("unseen", *case) for case in data.each("digits segment letter")]
    unseen.append(("unseen", "30 blobs in 20 columns", *blobs(100_000, 20, 30, spread=4, seed=7)))
    for role, name, X, y in design + unseen:
        X, k = X.astype(float), count_classes(y)
        best = KMeans(k, random_state=0).fit(X).inertia_
        shuffled = np.random.default_rng(0).permutation(len(X))
        for order, index in ("shuffled", shuffled), ("sorted", y.argsort(kind="stable")):
            row = {"data": f"{name}, k = {k}", "role": role, "order": order}
            runs = {
                "ours": partial(one_pass, KMeans, X[index], k),
                "MiniBatchKMeans": partial(one_pass, MiniBatchKMeans, X[index], k),
            }
            for who, run in runs.items():
                ratios = [-run(seed).score(X) / best for seed in range(5)]
                row[who] = f"{np.mean(ratios):.3f} ({max(ratios):.3f})"
            times = race(runs, 0.5)
            yield row | {"our speed ÷ its": f"{times['MiniBatchKMeans'] / times['ours']:.2f}"}


def _counted_groups(data):
    rng = np.random.default_rng(7)
    counts = range(2, 31)
    yield "s1, s3, a1, a3, unbalance, r15", "design", [c[1:] for c in data.or_blobs(QUALITY)[:6]]
    tables = [
        tuple(planted(k * rng.integers(30, 80), k, rng.integers(3, 9), 0, seed=100 + k))[:2]
        for k in counts
    ]
    yield "planted, k from 2 to 30", "unseen", tables
    tables = [blobs(50 * k, rng.choice([6, 10, 30]), k, seed=100 + k) for k in counts]
    yield "blobs, k from 2 to 30", "unseen", tables
    yield "mixtures of unequal clusters", "unseen", [mixture(seed) for seed in range(100, 120)]
    yield "public, 2 or 3 columns", "unseen", [c[1:] for c in data.each(FLAT_UNSEEN)]
    yield "public, standardized", "unseen", [(scale(X), y) for _, X, y in data.each(WIDE_UNSEEN)]


def _rival_labels(X, k):
    """The labels that two common scores choose, from a range that has the true k well inside."""
    counts = range(2, max(10, int(1.2 * k) + 1) + 1)
    fits = [KMeans(count, tol=1e-4, random_state=0).fit_predict(X) for count in counts]
    few = np.random.default_rng(0).permutation(len(X))[:1000]
    return {
        "silhouette": max(fits, key=lambda labels: silhouette_score(X[few], labels[few])),
        "variance ratio": max(fits, key=partial(calinski_harabasz_score, X)),
        "k given": fits[k - 2],
    }


def choosing_k(data):
    """The share of tables on which k is exact, and in brackets the mean ARI."""
    for name, role, tables in _counted_groups(data):
        results = {}
        for X, y in tables:
            k, known = count_classes(y), y >= 0
            ours = {'"auto"': KMeans("auto", random_state=0).fit_predict(X)}
            for who, labels in (ours | _rival_labels(X, k)).items():
                agreement = adjusted_rand_score(y[known], labels[known])
                results.setdefault(who, []).append((labels.max() + 1 == k, agreement))
        if results:
            means = {who: np.mean(pairs, axis=0) for who, pairs in results.items()}
            cells = {who: f"{exact:.0%} ({ari:.2f})" for who, (exact, ari) in means.items()}
            yield {"tables": f"{name} ({len(tables)})", "role": role, **cells}


if __name__ == "__main__":
    main(size_limits, limits_at_scale, streams, choosing_k)
