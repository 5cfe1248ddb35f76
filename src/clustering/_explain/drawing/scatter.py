"""Rows as dots, with each cluster's label among them."""

import numpy as np
from matplotlib.axes import Axes
from numpy.random import Generator

from clustering._core.types import Bools, Floats, Ints
from clustering._explain.drawing.plane import Axis, Plane
from clustering._explain.drawing.rulers import lay_out
from clustering._explain.drawing.style import COLORS, GRAY, MARKERS, add_note, short, styles_of
from clustering._explain.groups import Groups
from clustering._explain.labels import is_noise
from clustering._printing.numbers import percent
from clustering._tables.schema import Column, Kind

# The dots share this area, in square points, and each has an area within the limits.
INK, DOT_AREAS = 20_000, (2, 28)
# A row's weight scales its dot's area, within these factors.
WEIGHT_FACTORS = (0.2, 10)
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


def draw_clusters(ax: Axes, plane: Plane, groups: Groups) -> None:
    """Draw the plane's rows. One axis alone is drawn against the cluster."""
    rng = np.random.default_rng(JITTER_SEED)
    names = groups.cluster_names
    across, *others = plane.axes
    up = others[0] if others else _cluster_axis(plane.codes, names)
    x = lay_out(ax.xaxis, across, plane.is_map, rng)
    y = lay_out(ax.yaxis, up, plane.is_map, rng)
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
    if not is_drawn.all():
        add_note(ax, f"not drawn: the {percent(1 - is_drawn.mean())} of the rows that have a gap")
    styles = styles_of(is_noise(groups.clusters))
    _draw_dots(ax, points, styles[codes], plane.weights[is_drawn])
    if len(names) <= MAX_LABELED:
        _draw_labels(ax, points, codes, names, styles)


def _cluster_axis(codes: Ints, names: list[str]) -> Axis:
    return Axis("cluster", Column(Kind.CATEGORY, tuple(names)), codes.astype(float))


def _spread_equal_rows(points: Floats, rng: Generator) -> Floats:
    """Rows of categories repeat, and would hide one another. More repeats spread wider."""
    _, place, repeats = np.unique(points, axis=0, return_inverse=True, return_counts=True)
    reach = PROJECTION_JITTER * np.log10(repeats[place.ravel()])
    return points + np.ptp(points, axis=0) * reach[:, None] * rng.normal(size=points.shape)


def _draw_dots(ax: Axes, points: Floats, styles: Ints, weights: Floats) -> None:
    areas = np.clip(INK / len(points), *DOT_AREAS) * np.clip(weights, *WEIGHT_FACTORS)
    x, y = points.T
    own = styles == -1
    ax.scatter(x[own], y[own], areas[own], GRAY, marker=".", linewidths=0)
    for style in range(styles.max() + 1):
        own = styles == style
        color, marker = COLORS[style % len(COLORS)], MARKERS[style % len(MARKERS)]
        dots = ax.scatter(x[own], y[own], areas[own], color, marker=marker, linewidths=0)
        dots.set(alpha=0.75, rasterized=True)


def _draw_labels(ax: Axes, points: Floats, codes: Ints, names: list[str], styles: Ints) -> None:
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
            short(names[code]),
            ha="center",
            va="center",
            fontsize=10 if len(names) <= len(COLORS) else 7,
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
