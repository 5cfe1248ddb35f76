"""Bars that lie on their side: one for each column, or for each cluster."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from clustering._core.types import Bools, Floats
from clustering._explain.drawing.style import BLUE, GRAY, ORANGE, RED, SKY, axes_or_new, short
from clustering._explain.stability.result import VERDICTS, Stability, verdict

# The inches of a new figure: for each bar, and for all else.
BAR_HEIGHT, REST_HEIGHT = 0.25, 1.2
# Past this many bars, only some are named.
MAX_NAMED = 60
# The refits' dots spread over this share of the distance between two bars.
DOTS_HEIGHT = 0.5
VERDICT_COLORS = dict(zip(VERDICTS.values(), (BLUE, SKY, ORANGE, RED), strict=True))


def draw_importances(
    ax: Axes | None, importances: Floats, support: Bools, names: Sequence[Any], top: int
) -> Axes:
    """The `top` most important columns, less those that are of no importance and not selected."""
    shown = np.argsort(-importances, kind="stable")[:top]
    shown = shown[(importances[shown] > 0) | support[shown]]
    ax = _named_bars(ax, [short(names[j]) for j in shown])
    for is_selected, label, color in (True, "selected", BLUE), (False, "not selected", GRAY):
        places = np.flatnonzero(support[shown] == is_selected)
        if len(places):
            ax.barh(places, importances[shown[places]], color=color, label=label)
    ax.set(xlabel="importance", title=f"{support.sum():,} of {len(support):,} columns selected")
    if len(shown):
        ax.legend(loc="best")
    return ax


def draw_stability(ax: Axes | None, result: Stability) -> Axes:
    """A bar in the color of each cluster's verdict, under a dot for each refit."""
    names_and_sizes = zip(result.cluster_names, result.sizes, strict=True)
    ax = _named_bars(ax, [f"{short(name)} ({size:,})" for name, size in names_and_sizes])
    verdicts = np.array([verdict(jaccard) for jaccard in result.jaccard])
    for word, color in VERDICT_COLORS.items():
        places = np.flatnonzero(verdicts == word)
        if len(places):
            ax.barh(places, result.jaccard[places], 0.7, color=color, alpha=0.8, label=word)

    n_resamples, k = result.by_resample.shape
    offsets = np.linspace(-DOTS_HEIGHT / 2, DOTS_HEIGHT / 2, n_resamples)
    heights = np.arange(k) + offsets[:, None]
    ax.scatter(result.by_resample, heights, s=7, c="#222222", linewidths=0, label="one refit")
    for threshold in filter(None, VERDICTS):
        ax.axvline(threshold, color=GRAY, linestyle=":", zorder=0)
    ax.set(xlim=(0, 1.02), xlabel="Jaccard index", ylabel="cluster (rows)")
    above: dict[str, Any] = {"loc": "lower center", "bbox_to_anchor": (0.5, 1)}
    ax.legend(**above, ncols=5, frameon=False, fontsize=9, handlelength=1, columnspacing=1)
    return ax


def _named_bars(ax: Axes | None, names: list[str]) -> Axes:
    """Axes with a place for each name, from the top down."""
    ticks = range(0, len(names), 1 + len(names) // (MAX_NAMED + 1))
    ax = axes_or_new(ax, height=BAR_HEIGHT * len(ticks) + REST_HEIGHT)
    ax.set_yticks(ticks, [names[i] for i in ticks], parse_math=False)
    ax.set_ylim(len(names) - 0.4, -0.6)
    return ax
