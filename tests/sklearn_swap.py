"""A pytest plugin that runs scikit-learn's own tests, from its wheel, on our classes."""

import sys

import pytest
import sklearn.cluster

import clustering

# The functions k_means and mean_shift find the classes in the modules that define them.
for name in "KMeans", "MeanShift":
    for module in sys.modules[getattr(sklearn.cluster, name).__module__], sklearn.cluster:
        setattr(module, name, getattr(clustering, name))

# These use `_n_init`, `_tol`, `_init_centroids` or a private function.
PRIVATE = {
    "test_kmeans_init_auto_with_initial_centroids",
    "test_kmeans_blas_limited_in_openmp_loop",
    "test_kmeans_tol_scaled_by_mean_feature_variance",
    "test_n_init_auto",
    "test_sample_weight_init",
    "test_sample_weight_zero",
}
# The docs give the same reasons.
DIFFERENCES = {
    "test_kmeans_verbose": "verbose shows a progress bar, and prints no log",
    "test_score_max_iter": "on small tables, the default start has converged already",
    "test_warning_elkan_1_cluster": "algorithm changes nothing, so there is nothing to warn of",
}


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if uses_ours(item) and item.originalname not in PRIVATE]
    for item in items:
        if reason := DIFFERENCES.get(item.originalname):
            item.add_marker(pytest.mark.xfail(reason=reason))


def uses_ours(item):
    arguments = item.callspec.params.values() if hasattr(item, "callspec") else ()
    classes = {value.__name__ for value in arguments if isinstance(value, type)}
    names = classes.union(item.function.__code__.co_names)
    is_ours = names & {"KMeans", "MeanShift", "k_means", "mean_shift"}
    return is_ours and "MiniBatchKMeans" not in classes
