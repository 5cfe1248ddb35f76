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


def vector_fits() -> dict[str, Callable[[np.ndarray, int, int], np.ndarray]]:
    """The default fits that people pick for many float32 vectors. All of them label every row."""
    found = default_fits(np.empty(0))
    del found["scikit-learn"]
    if find_spec("superkmeans"):
        found["SuperKMeans"] = superkmeans_default
    return found | {"`MiniBatchKMeans`": mini_batch_default}


def mini_batch_default(X, k, seed):
    return sklearn.cluster.MiniBatchKMeans(k, random_state=seed).fit(X).cluster_centers_


def superkmeans_default(X, k, seed):
    from superkmeans import SuperKMeans

    model = SuperKMeans(k, X.shape[1], seed=seed)
    centers = model.train(X)
    model.assign(X, centers)
    return centers


def faiss_labels(X, centers):
    import faiss

    return faiss.knn(np.ascontiguousarray(X, np.float32), centers.astype(np.float32), 1)[1]
