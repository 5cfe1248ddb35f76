"""Other libraries' k-means behind one signature. Those that are not installed are left out."""

from collections.abc import Callable
from importlib.util import find_spec

import numpy as np
import sklearn.cluster
from scipy import sparse

import clustering

# Takes X, the first centers, the iterations and the threads; returns the last centers.
Lloyd = Callable[[np.ndarray, np.ndarray, int, int], np.ndarray]


def like_sklearn(kind: type, **settings: object) -> Lloyd:
    def run(X, start, n_iter, threads):
        model = kind(len(start), init=start, n_init=1, max_iter=n_iter, tol=0, **settings)
        return model.fit(X).cluster_centers_

    return run


def with_faiss(X, start, n_iter, threads):
    import faiss

    model = faiss.Kmeans(X.shape[1], len(start), niter=n_iter, max_points_per_centroid=len(X))
    model.train(np.ascontiguousarray(X, np.float32), init_centroids=start.astype(np.float32))
    return model.centroids


def with_intelex(X, start, n_iter, threads):
    from sklearnex.cluster import KMeans

    return like_sklearn(KMeans, n_jobs=threads)(X, start, n_iter, threads)


def lloyds(X: np.ndarray) -> dict[str, Lloyd]:
    """Every Lloyd's iteration that can take X."""
    found = {"ours": like_sklearn(clustering.KMeans)}
    for algorithm in "lloyd", "elkan":
        found[algorithm] = like_sklearn(sklearn.cluster.KMeans, algorithm=algorithm)
    for name, module, run in ("faiss", "faiss", with_faiss), ("intelex", "sklearnex", with_intelex):
        if find_spec(module) and not sparse.issparse(X):
            __import__(module)  # Before any limit on threads is set.
            found[name] = run
    return found


def default_fits(X: np.ndarray) -> dict[str, Callable[[np.ndarray, int, int], np.ndarray]]:
    """Every default fit that can take X. Each takes X, k and a seed, and returns the centers."""

    def fit_of(kind):
        return lambda X, k, seed: kind(k, random_state=seed).fit(X).cluster_centers_

    found = {"ours": fit_of(clustering.KMeans), "scikit-learn": fit_of(sklearn.cluster.KMeans)}
    if find_spec("faiss") and not sparse.issparse(X):
        __import__("faiss")
        found["faiss"] = faiss_default
    return found


def faiss_default(X, k, seed):
    import faiss

    model = faiss.Kmeans(X.shape[1], k, seed=seed)
    model.train(np.ascontiguousarray(X, np.float32))
    faiss_labels(X, model.centroids)  # It trains on a sample, and the others label every row.
    return model.centroids


def faiss_labels(X, centers):
    import faiss

    return faiss.knn(np.ascontiguousarray(X, np.float32), centers.astype(np.float32), 1)[1]


def sparse_k_means(X: np.ndarray, k: int, seed: int = 0) -> np.ndarray:
    """The labels of Witten and Tibshirani's method, its L1 bound chosen by their gap statistic."""
    X = (X - X.mean(axis=0)) / np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
    rng, bounds = np.random.default_rng(seed), np.geomspace(1.2, 0.9 * X.shape[1] ** 0.5, 5)
    nulls = [rng.permuted(X, axis=0) for _ in range(2)]
    fits = [_sparse_fit(X, k, bound) for bound in bounds]
    chance = [np.mean([_sparse_fit(null, k, bound)[0] for null in nulls]) for bound in bounds]
    return fits[np.argmax([fit[0] - level for fit, level in zip(fits, chance, strict=True)])][1]


def _sparse_fit(X: np.ndarray, k: int, bound: float) -> tuple[float, np.ndarray]:
    """Alternate k-means with soft-thresholded column weights. Returns log objective and labels."""
    weights = np.ones(X.shape[1])
    for _ in range(4):
        used = weights > 0
        model = sklearn.cluster.KMeans(k, n_init=3, random_state=0)
        labels = model.fit_predict(X[:, used] * np.sqrt(weights[used]))
        between = sum(np.sum(labels == j) * X[labels == j].mean(axis=0) ** 2 for j in set(labels))
        low, high = 0.0, between.max()
        for _ in range(20):
            cut = (low + high) / 2
            weights = np.maximum(between - cut, 0)
            weights /= np.linalg.norm(weights)
            low, high = (cut, high) if weights.sum() > bound else (low, cut)
    return float(np.log(weights @ between)), labels
