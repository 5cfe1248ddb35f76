"""Pictures of a clustering. Each function draws on `ax`, or on a new figure, and returns it.

This module needs matplotlib, which the ``plot`` extra installs.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from clustering._base import ParameterError, check_integer, is_integer
from clustering._core.types import Ints
from clustering._explain.cluster_stats import ClusterStats
from clustering._explain.data import LabeledTable
from clustering._explain.labels import names_after, steps_of
from clustering._explain.stability import Stability
from clustering._formatting import counted, format_number

try:
    from matplotlib.axes import Axes
    from matplotlib.ticker import MaxNLocator

    from clustering._explain.figures import (
        BLUE,
        RED,
        along,
        axes_or_new,
        best_plane,
        draw_clusters,
        draw_importances,
        draw_profile,
        draw_stability,
        groups_in_columns,
        groups_to_draw,
        plain_log_ticks,
    )
except ImportError as error:
    raise ImportError("clustering.plot needs matplotlib. Run: pip install matplotlib") from error

__all__ = ["bandwidths", "clusters", "history", "importances", "profile", "scores", "stability"]

# The first and the last step of `bandwidths` reach this factor beyond their own bandwidths.
_END_STEP = 1.15


def clusters(
    model: Any,
    X: Any,
    *,
    columns: Sequence[Any] | None = None,
    sample_weight: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the rows by cluster, with each cluster's name at its mean.

    Categories, and numbers with few values, are spread a little so that rows do not hide one
    another. A row with a gap on either axis is not drawn, and a note says how many are not.

    Parameters
    ----------
    model : fitted clusterer or array-like of shape (n_samples,)
        As for `clustering.profile`.
    X : table of shape (n_samples, n_features)
        The rows, as for `clustering.profile`. About 20,000 are drawn at most.
    columns : pair of names or positions, default=None
        The axes, which may be categories or dates. None takes the two numbers that keep the
        clusters apart best, or a projection of the telling columns if that does clearly better.
        Places are then drawn as on a map.
    sample_weight : array-like of shape (n_samples,), default=None
        Each row's weight, which sizes its dot. A row of weight 0 is left out.
    ax : matplotlib.axes.Axes, default=None
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
        The axes.
    """
    labeled = LabeledTable.of(model, X, "plot.clusters", sample_weight)
    if columns is None:
        groups = groups_to_draw(labeled)
        plane = best_plane(groups, model)
    else:
        groups = groups_in_columns(labeled, columns)
        plane = along(groups, _pair(columns, groups.names))
    ax = axes_or_new(ax)
    draw_clusters(ax, plane, groups)
    return ax


def profile(
    model: Any, X: Any, *, top: int = 15, sample_weight: Any = None, ax: Axes | None = None
) -> Axes:
    """Draw what sets each cluster apart: its means and shares, colored by their effects.

    The rows are each cluster's own strongest column or level, then each one's second, and so on.
    Any other columns that the model selected follow, and a note counts those that are left out.

    Parameters
    ----------
    model : fitted clusterer or array-like of shape (n_samples,)
        As for `clustering.profile`.
    X : table of shape (n_samples, n_features)
        The rows, as for `clustering.profile`.
    top : int, default=15
        The most rows to show. With many clusters, raise it to about twice their number.
    sample_weight : array-like of shape (n_samples,), default=None
        As for `clustering.profile`.
    ax : matplotlib.axes.Axes, default=None
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
        The axes.
    """
    top = check_integer("top", top, 1)
    labeled = LabeledTable.of(model, X, "plot.profile", sample_weight)
    return draw_profile(ax, ClusterStats.of_seen(labeled), top, labeled.support)


def stability(result: Stability, *, ax: Axes | None = None) -> Axes:
    """Draw each cluster's mean Jaccard index as a bar, and that of each refit as a dot.

    Parameters
    ----------
    result : Stability
        What `clustering.metrics.stability` returned.
    ax : matplotlib.axes.Axes, default=None
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
        The axes.
    """
    if not isinstance(result, Stability):
        raise TypeError(
            f"plot.stability got a {type(result).__name__}. Pass it the result of "
            "metrics.stability(estimator, X)."
        )
    return draw_stability(ax, result)


def importances(model: Any, *, top: int = 20, ax: Axes | None = None) -> Axes:
    """Draw the most important columns of a fitted `IHSK`, and mark those that it selected.

    Parameters
    ----------
    model : IHSK
        The fitted model, or a pipeline that ends in one.
    top : int, default=20
        The most columns to show.
    ax : matplotlib.axes.Axes, default=None
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
        The axes.
    """
    top = check_integer("top", top, 1)
    ihsk = _having("feature_importances_", model, "a fitted IHSK")
    names = getattr(ihsk, "feature_names_in_", None)
    if names is None:
        names = names_after(steps_of(model)[:-1]) or [f"x{j}" for j in range(len(ihsk.support_))]
    return draw_importances(ax, ihsk.feature_importances_, ihsk.support_, names, top)


def history(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the best fitness of a fitted `IHSK` over the rounds of its search.

    Parameters
    ----------
    model : IHSK
        The fitted model, or a pipeline that ends in one.
    ax : matplotlib.axes.Axes, default=None
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
        The axes.
    """
    fitness = _having("fitness_history_", model, "a fitted IHSK").fitness_history_
    ax = axes_or_new(ax)
    ax.plot(fitness, color=BLUE, drawstyle="steps-post", marker="o", markevery=[0, -1])
    ax.set(xlabel="improvisations", ylabel="best fitness", ylim=(0, 1.1 * fitness.max() or 1))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return ax


def scores(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the score of each number of clusters that a `KMeans` or `IHSK` tried.

    Parameters
    ----------
    model : KMeans or IHSK
        A model fitted with "auto" or a sequence as `n_clusters`, or a pipeline that ends in one.
    ax : matplotlib.axes.Axes, default=None
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
        The axes.
    """
    model = _having("n_clusters_scores_", model, "a KMeans or IHSK fitted with n_clusters='auto'")
    ax = axes_or_new(ax)
    ax.plot(*zip(*model.n_clusters_scores_.items(), strict=True), color=BLUE, marker="o")
    _mark_choice(ax, model.n_clusters_, f"chosen: {model.n_clusters_}")
    ax.set(xlabel="clusters", ylabel="score (higher is better)")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return ax


def bandwidths(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the number of clusters that a `MeanShift` found at each bandwidth.

    A long step is a number of clusters that lasts. To fit another step, pass a bandwidth on it
    with ``kernel="adaptive"``; a bandwidth alone means the flat kernel, which is another method.

    Parameters
    ----------
    model : MeanShift
        A model fitted with ``bandwidth=None`` or ``kernel="adaptive"``, or a pipeline that ends
        in one.
    ax : matplotlib.axes.Axes, default=None
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
        The axes.
    """
    wanted = "a MeanShift fitted with bandwidth=None or kernel='adaptive'"
    model = _having("n_clusters_by_bandwidth_", model, wanted)
    tried, counts = np.array(sorted(model.n_clusters_by_bandwidth_.items())).T
    ax = axes_or_new(ax)
    ax.plot(tried, counts, "o", color=BLUE, markersize=4)
    # A bandwidth stands for all that are nearer to it than to another, by their ratio.
    midpoints = np.sqrt(tried[:-1]) * np.sqrt(tried[1:])
    edges = [tried[0] / _END_STEP, *midpoints, tried[-1] * _END_STEP]
    ax.stairs(counts, edges, baseline=None, color=BLUE, linewidth=1.5)
    found = counted(model.n_clusters_, "cluster")
    _mark_choice(ax, model.bandwidth_, f"chosen: {format_number(model.bandwidth_)} ({found})")

    unit = " (km)" if getattr(model, "metric", None) == "haversine" else ""
    title = f'bandwidth{unit}\nfor another: MeanShift(bandwidth=…, kernel="adaptive")'
    ax.set(xscale="log", xlabel=title, ylabel="clusters", ylim=(0, 1.1 * max(counts) + 0.5))
    plain_log_ticks(ax.xaxis, edges[0], edges[-1])
    ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    return ax


def _mark_choice(ax: Axes, x: float, label: str) -> None:
    ax.axvline(x, color=RED, linestyle="--", label=label)
    ax.legend()


def _having(attribute: str, model: Any, wanted: str) -> Any:
    """The model, or a pipeline's last step, if it has something in `attribute` to draw."""
    model = steps_of(model)[-1]
    check_is_fitted(model)
    if not len(getattr(model, attribute, ())):
        raise ValueError(f"{type(model).__name__} has no {attribute} to draw. Pass {wanted}.")
    return model


def _pair(columns: Sequence[Any], names: list[Any]) -> Ints:
    """The positions of two columns, each given by its name or its position."""
    positions = [names.index(column) if column in names else column for column in columns]
    is_valid = [is_integer(j) and 0 <= j < len(names) for j in positions]
    if is_valid != [True, True]:
        raise ParameterError("columns", columns, "two names or positions of X's columns")
    return np.array(positions)
