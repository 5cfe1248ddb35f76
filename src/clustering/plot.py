"""Pictures of a clustering. Each function draws on `ax`, or on a new figure, and returns it.

This module needs the ``plot`` extra.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from clustering._estimators import parameters
from clustering._explain.groups import Groups, labels_for
from clustering._explain.plane import along, best_plane
from clustering._explain.profile import cluster_name
from clustering._tables.frames import column_names

try:
    import matplotlib.pyplot as plt
    from matplotlib.axes import Axes
    from matplotlib.ticker import MaxNLocator
except ImportError as error:
    raise ImportError(
        'clustering.plot needs matplotlib. Run: pip install "path/to/clustering[plot]"'
    ) from error

__all__ = ["bandwidths", "clusters", "history", "importances", "profile", "scores"]

# Okabe and Ito's colors for the color-blind, less the faint yellow. Markers cycle out of step.
_COLORS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#333333")
_MARKERS = "os^Dv<>p"
_BLUE, _RED, _GRAY = _COLORS[0], _COLORS[5], "#BBBBBB"
# Past this many clusters, their names would hide the picture.
_MAX_NAMED = 60
_MAX_NAME_LENGTH = 36


def clusters(
    model: Any, X: Any, *, columns: Sequence[Any] | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the rows by cluster, with each cluster's label at its mean.

    Parameters
    ----------
    model : fitted clusterer or array-like of shape (n_samples,)
        As for `clustering.profile`.
    X : array-like of shape (n_samples, n_features)
        The rows. About 20,000 are drawn at most.
    columns : pair of names or positions, default=None
        The axes. None takes the two columns that keep the clusters apart best, or a projection
        if that does clearly better.
    ax : matplotlib.axes.Axes, default=None
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
        The axes.
    """
    if columns is not None and set(columns) < set(column_names(X) or ()):
        model, X = labels_for(X, model), X[list(columns)]  # The others need not be numbers.
    groups = Groups.of(X, model, "plot.clusters")
    plane = best_plane(groups) if columns is None else along(groups, _pair(columns, groups.names))
    ax = _axes(ax)
    size = float(np.clip(12_000 / len(plane.points), 2, 28))
    is_noise = np.array([cluster_name(label) == "noise" for label in groups.clusters])
    x, y = plane.points[is_noise[plane.codes]].T
    ax.scatter(x, y, s=size, c=_GRAY, marker=".", linewidths=0)
    n_styles = len(_COLORS) * len(_MARKERS)
    styles = np.where(is_noise, -1, (np.arange(len(is_noise)) - is_noise.cumsum()) % n_styles)
    for style in range(styles.max() + 1):
        x, y = plane.points[styles[plane.codes] == style].T
        color, marker = _COLORS[style % len(_COLORS)], _MARKERS[style % len(_MARKERS)]
        ax.scatter(x, y, s=size, c=color, marker=marker, alpha=0.75, linewidths=0, rasterized=True)
    if len(groups.clusters) <= _MAX_NAMED:
        box = {"boxstyle": "round,pad=0.2", "facecolor": "white", "alpha": 0.85, "linewidth": 0.6}
        font: dict[str, Any] = {
            "fontsize": 10 if len(groups.clusters) <= 15 else 7,
            "parse_math": False,
        }
        for label, (x, y) in zip(groups.clusters[~is_noise], plane.centers[~is_noise], strict=True):
            ax.text(x, y, _short(label), ha="center", va="center", bbox=box, **font)
    ax.set_xlabel(plane.names[0], parse_math=False)
    ax.set_ylabel(plane.names[1], parse_math=False)
    if len(groups.names) == 1:
        ax.set_yticks([])
    return ax


def profile(model: Any, X: Any, *, top: int = 15, ax: Axes | None = None) -> Axes:
    """Draw how far each cluster's mean is from the overall mean, in the most telling columns.

    Parameters
    ----------
    model : fitted clusterer or array-like of shape (n_samples,)
        As for `clustering.profile`.
    X : array-like of shape (n_samples, n_features)
        The rows.
    top : int, default=15
        The most columns to show.
    ax : matplotlib.axes.Axes, default=None
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
        The axes.
    """
    top = parameters.integer("top", top, 1)
    groups = Groups.of(X, model, "plot.profile")
    columns, k = groups.most_telling(top), len(groups.clusters)
    effects = groups.effects[:, columns].T
    reach = float(np.clip(np.abs(effects).max(), 0.5, 3))
    ax = _axes(ax)
    image = ax.imshow(effects, "RdBu_r", aspect="auto", vmin=-reach, vmax=reach)
    ax.figure.colorbar(image, ax=ax, label="mean less overall, in standard deviations")
    ax.set_yticks(range(len(columns)), [_short(groups.names[j]) for j in columns], parse_math=False)
    ticks = range(0, k, 1 + k // 16)
    names = [_short(cluster_name(groups.clusters[i])) for i in ticks]
    if k <= 8:
        names = [
            f"{name}\n{size / groups.n:.0%}" for name, size in zip(names, groups.sizes, strict=True)
        ]
        for (row, column), effect in np.ndenumerate(effects):
            color = "white" if abs(effect) > 0.6 * reach else "black"
            ax.text(column, row, f"{effect:+.1f}", ha="center", va="center", color=color, size=8)
    ax.set_xticks(ticks, names, parse_math=False)
    ax.set_xlabel("cluster")
    return ax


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
    top = parameters.integer("top", top, 1)
    model = _having("feature_importances_", model, "a fitted IHSK")
    values, support = model.feature_importances_, model.support_
    names = getattr(model, "feature_names_in_", [f"x{j}" for j in range(len(values))])
    shown = np.argsort(-values, kind="stable")[:top]
    shown = shown[(values[shown] > 0) | support[shown]]
    ax = _axes(ax)
    for kind, label, color in ((True, "selected", _BLUE), (False, "not selected", _GRAY)):
        places = np.flatnonzero(support[shown] == kind)
        if len(places):
            ax.barh(places, values[shown[places]], color=color, label=label)
    ax.set_yticks(range(len(shown)), [_short(names[j]) for j in shown], parse_math=False)
    ax.set_ylim(len(shown) - 0.4, -0.6)
    ax.set(xlabel="importance", title=f"{support.sum():,} of {len(support):,} columns selected")
    ax.legend(loc="lower right")
    return ax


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
    ax = _axes(ax)
    ax.plot(fitness, color=_BLUE, drawstyle="steps-post", marker="o", markevery=[0, -1])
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
    ax = _axes(ax)
    ax.plot(*zip(*model.n_clusters_scores_.items(), strict=True), color=_BLUE, marker="o")
    _mark_choice(ax, model.n_clusters_, f"chosen: {model.n_clusters_}")
    ax.set(xlabel="clusters", ylabel="Calinski-Harabasz score")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return ax


def bandwidths(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the number of clusters that a `MeanShift` found at each bandwidth.

    Parameters
    ----------
    model : MeanShift
        A model fitted with ``bandwidth=None``, or a pipeline that ends in one.
    ax : matplotlib.axes.Axes, default=None
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
        The axes.
    """
    model = _having("n_clusters_by_bandwidth_", model, "a MeanShift fitted with bandwidth=None")
    tried, counts = zip(*model.n_clusters_by_bandwidth_.items(), strict=True)
    ax = _axes(ax)
    ax.plot(tried, counts, color=_BLUE, drawstyle="steps-mid", marker=".")
    _mark_choice(ax, model.bandwidth_, f"chosen: {model.bandwidth_:.3g}")
    ax.set(xscale="log", xlabel="bandwidth", ylabel="clusters", ylim=(0, 1.1 * max(counts) + 0.5))
    ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    return ax


def _axes(ax: Axes | None) -> Axes:
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def _mark_choice(ax: Axes, x: float, label: str) -> None:
    ax.axvline(x, color=_RED, linestyle="--", label=label)
    ax.legend()


def _having(attribute: str, model: Any, wanted: str) -> Any:
    """The model, or a pipeline's last step, if it has something in `attribute` to draw."""
    model = model[-1] if isinstance(model, Pipeline) else model
    check_is_fitted(model)
    if not len(getattr(model, attribute, ())):
        raise ValueError(f"{type(model).__name__} has no {attribute} to draw. Pass {wanted}.")
    return model


def _pair(columns: Sequence[Any], names: list[Any]) -> Any:
    positions = [names.index(column) if column in names else column for column in columns]
    if len(positions) != 2 or not all(
        parameters.is_integer(j) and 0 <= j < len(names) for j in positions
    ):
        raise parameters.ParameterError("columns", columns, "two names or positions of X's columns")
    return np.array(positions)


def _short(name: Any) -> str:
    text = str(name)
    return text if len(text) <= _MAX_NAME_LENGTH else text[: _MAX_NAME_LENGTH - 1] + "…"
