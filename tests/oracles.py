"""Slow and obvious versions of the algorithms, to check the fast ones against."""

import numpy as np

from clustering._kmeans import textbook as textbook_kmeans


def nearest(X, centers):
    return np.array([((centers - row) ** 2).sum(axis=1).argmin() for row in X])


def lloyd(X, centers, weights, n_iter):
    """The textbook's labels and centers; None if a cluster empties, or a row is tied."""
    # About a row of their own, the means lose no digits to an offset.
    origin = X[0]
    for step in range(n_iter + 1):
        table = textbook_kmeans.squared_distances(X, centers)
        labels = table.argmin(axis=1)
        # Sums differ in their last digit with the order of summing, which would decide a tie.
        best, second = np.sqrt(np.partition(table, 1, axis=1)[:, :2].T)
        if (second - best <= 1e-14 * np.abs(X).max()).any():
            return None
        if not np.bincount(labels, weights, len(centers)).all():
            return None
        if step < n_iter:
            centers = origin + textbook_kmeans.lloyd(X - origin, weights, centers - origin, 1)[1]
    return labels, centers


def relevance(X, labels):
    within = np.mean([X[labels == j].var(axis=0, ddof=1) for j in set(labels)], axis=0)
    return np.maximum(0, 1 - within / X.var(axis=0, ddof=1))


def penalty(relevances, selectivity):
    if selectivity == 0:
        return 1
    wanted, needed = (1 - selectivity) * sum(relevances), 0
    for value in sorted(relevances, reverse=True):
        if value > 0 and wanted > 0:
            needed += min(wanted / value, 1)
            wanted -= value
    return needed / len(relevances)


def trace_criterion(X, labels):
    d, mean = X.shape[1], X.mean(axis=0)
    within, between = np.zeros((d, d)), np.zeros((d, d))
    for row, label in zip(X, labels, strict=True):
        center = X[labels == label].mean(axis=0)
        within += np.outer(row - center, row - center)
        between += np.outer(center - mean, center - mean)
    within += 1e-4 * np.diag(np.diag(within + between))
    return np.trace(np.linalg.inv(within) @ between)
