"""A pytest plugin that runs scikit-learn's own tests, from its wheel, on our classes."""

import pytest
import sklearn.cluster

import clustering

sklearn.cluster.KMeans, sklearn.cluster.MeanShift = clustering.KMeans, clustering.MeanShift

# The tests that are expected to fail, and why. The docs list the same differences.
DIFFERENCES = {}


def pytest_collection_modifyitems(items):
    """Keep the tests that name one of our classes."""

    def is_ours(item):
        arguments = getattr(item, "callspec", None)
        classes = [value for value in arguments.params.values() if isinstance(value, type)] if arguments else []
        if {"MiniBatchKMeans"} & {kind.__name__ for kind in classes}:
            return False
        names = {*item.function.__code__.co_names, *(kind.__name__ for kind in classes)}
        return bool(names & {"KMeans", "MeanShift"})

    items[:] = filter(is_ours, items)
    for item in items:
        if reason := DIFFERENCES.get(item.originalname):
            item.add_marker(pytest.mark.xfail(reason=reason))
