"""Rows as dots, with each cluster's label among them."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.random import Generator

from clustering._core.types import Bools, Floats, Ints
from clustering._explain.drawing.plane import Axis, Plane
from clustering._explain.drawing.rulers import lay_out
from clustering._explain.drawing.style import COLORS, GRAY, MARKERS, short
from clustering._explain.labels import is_noise, names_of
from clustering._tables.schema import Column, Kind

# The dots share this area, in square points, and each has an area within the limits.
INK, DOT_AREAS = 20_000, (2, 28)
# Past this many clusters, their labels would hide the picture.
MAX_LABELED = 60
# Labels keep this share of the picture's width and height from one another.
LABEL_CLEARANCE = 0.045
# Above, below, right and left.
BESIDE = np.array([[0, 1], [0, -1], [1, 0], [-1, 0]])
# Equal rows of a projection are spread by this share of its extent.
PROJECTION_JITTER = 0.012
# Not a seed that people use, or the jitter would echo data that they have generated.
JITTER_SEED = 0x717E_4ED5
# More names of levels than this are turned upright.
MAX_FLAT_NAMES = 4


def draw_clusters(ax: Axes, plane: Plane, clusters: Any) -> None:
    """Draw the plane's rows. One axis alone is drawn against the cluster."""
    rng = np.random.default_rng(JITTER_SEED)
    across, *others = plane.axes
    up = others[0] if others else _cluster_axis(plane.codes, clusters)
    x = lay_out(ax.xaxis, across, rng)
    y = lay_out(ax.yaxis, up, rng)
    points = np.column_stack([x, y])
    if plane.is_projection:
        points = _spread_equal_rows(points, rng)
        for ruler in ax.xaxis, ax.yaxis:
            ruler.set_ticks([])  # Its units mean nothing.
            ruler.label.set_fontsize("small")
    if len(across.column.levels) > MAX_FLAT_NAMES:
        ax.tick_params("x", labelrotation=90)

    is_drawn = ~np.isnan(points).any(axis=1)
    if not is_drawn.any():
        raise ValueError(
            f"No row has values in both {across.title!r} and {up.title!r}. Choose other columns, "
            "and no ID or free text."
        )
    points, codes = points[is_drawn], plane.codes[is_drawn]
    styles = _styles(clusters)
    _draw_dots(ax, points, styles[codes])
    if len(clusters) <= MAX_LABELED:
        _draw_labels(ax, points, codes, clusters, styles)


def _cluster_axis(codes: Ints, clusters: Any) -> Axis:
    levels = tuple(names_of(clusters))
    return Axis("cluster", Column(Kind.CATEGORY, levels), codes.astype(float))


def _spread_equal_rows(points: Floats, rng: Generator) -> Floats:
    """Rows of categories repeat, and would hide one another. More repeats spread wider."""
    _, place, repeats = np.unique(points, axis=0, return_inverse=True, return_counts=True)
    reach = PROJECTION_JITTER * np.log10(repeats[place.ravel()])
    return points + np.ptp(points, axis=0) * reach[:, None] * rng.normal(size=points.shape)


def _styles(clusters: Any) -> Ints:
    """A number for each cluster's color and marker, which cycle out of step; -1 for noise."""
    noise = is_noise(clusters)
    rank_among_real = np.cumsum(~noise) - 1
    return np.where(noise, -1, rank_among_real % (len(COLORS) * len(MARKERS)))


def _draw_dots(ax: Axes, points: Floats, styles: Ints) -> None:
    area = float(np.clip(INK / len(points), *DOT_AREAS))
    x, y = points[styles == -1].T
    ax.scatter(x, y, s=area, c=GRAY, marker=".", linewidths=0)
    for style in range(styles.max() + 1):
        x, y = points[styles == style].T
        color, marker = COLORS[style % len(COLORS)], MARKERS[style % len(MARKERS)]
        ax.scatter(x, y, s=area, c=color, marker=marker, alpha=0.75, linewidths=0, rasterized=True)


def _draw_labels(ax: Axes, points: Floats, codes: Ints, clusters: Any, styles: Ints) -> None:
    points = ax.transScale.transform(points)  # As they are seen, if a ruler is logarithmic.
    extent = np.ptp(points, axis=0)
    extent[extent == 0] = 1
    taken: list[Floats] = []
    for code in np.unique(codes[styles[codes] >= 0]):
        spot = _spot_for_label(points / extent, codes == code, taken)
        taken.append(spot)
        color = COLORS[styles[code] % len(COLORS)]
        x, y = ax.transScale.inverted().transform(spot * extent)
        ax.update_datalim([(x, y)])
        ax.text(
            x,
            y,
            short(clusters[code]),
            ha="center",
            va="center",
            fontsize=10 if len(clusters) <= len(COLORS) else 7,
            parse_math=False,
            bbox={"boxstyle": "round,pad=0.2", "fc": "white", "ec": color, "lw": 1.5, "alpha": 0.9},
        )


def _spot_for_label(points: Floats, is_own: Bools, taken: list[Floats]) -> Floats:
    """A cluster's mean or, where that is taken by another label, the nearest row that is not."""
    own = points[is_own]
    mean = own.mean(axis=0)
    to_mean = np.linalg.norm(own - mean, axis=1)
    rows = own[np.argsort(to_mean)]
    if np.median(to_mean) < LABEL_CLEARANCE / 3:  # A label would hide the cluster.
        spots = mean + LABEL_CLEARANCE * BESIDE
    elif to_mean.min() > LABEL_CLEARANCE:  # The mean is in a hole, as that of a ring is.
        spots = rows
    else:
        spots = np.vstack([mean, rows])
    is_clear = np.ones(len(spots), bool)
    for other in taken:
        is_clear &= np.abs(spots - other).max(axis=1) >= LABEL_CLEARANCE
    return spots[is_clear.argmax()]
