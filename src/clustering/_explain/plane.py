"""The two dimensions in which a clustering is best seen."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from clustering._core.dense_rows import DenseRows
from clustering._core.types import Floats, Ints
from clustering._core.views import principal_axes
from clustering._explain.groups import Groups

MAX_POINTS = 20_000
# This many of the most telling columns are projected, and this many of them are tried in pairs.
PROJECTED, PAIRED = 50, 10
# Real columns are easier to read, so a projection must place this share more of the rows.
MARGIN = 0.05


class Plane(NamedTuple):
    """Sampled rows, their clusters' codes, the clusters' means, and the names of the axes."""

    points: Floats
    codes: Ints
    centers: Floats
    names: list[str]


def along(groups: Groups, columns: Ints) -> Plane:
    """The plane of two columns, in their own units. One column is drawn against the cluster."""
    points, codes = groups.sample(columns, MAX_POINTS)
    points = points * groups.scale[columns] + groups.origin[columns]
    centers, names = (
        groups.in_units(groups.means)[:, columns],
        [str(groups.names[j]) for j in columns],
    )
    if len(columns) == 1:
        heights = codes + np.random.default_rng(0).uniform(-0.3, 0.3, len(codes))
        points, centers = np.c_[points, heights], np.c_[centers, np.arange(len(centers))]
        names.append("cluster")
    return Plane(points, codes, centers, names)


def best_plane(groups: Groups) -> Plane:
    """The pair of columns that keeps the clusters apart best, or a projection that beats it."""
    if len(groups.names) <= 2:
        return along(groups, np.arange(len(groups.names)))
    share = groups.between_share
    columns = groups.most_telling(PROJECTED)
    points, codes = groups.sample(columns, MAX_POINTS)
    # Each column counts for as much as it tells.
    factor = np.sqrt(share[columns] * groups.n / np.maximum(groups.total[columns], 1e-300))
    points, centers = (points - groups.mean[columns]) * factor, groups.offsets[:, columns] * factor

    def placed(axes: Floats) -> float:
        return float(np.mean(DenseRows(points @ axes).nearest(centers @ axes).labels == codes))

    identity = np.eye(len(columns))
    pairs = [list(pair) for pair in combinations(range(min(PAIRED, len(columns))), 2)]
    pair = max(pairs, key=lambda pair: placed(identity[:, pair]))
    axes = principal_axes(points, np.ones(len(points)), 2)
    if axes.shape[1] < 2 or placed(axes) < placed(identity[:, pair]) + MARGIN:
        return along(groups, columns[pair])
    names = [f"component {i} of the most telling columns" for i in (1, 2)]
    return Plane(points @ axes, codes, centers @ axes, names)
