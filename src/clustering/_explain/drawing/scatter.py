"""Rows as dots, with each cluster's label among them."""

from typing import Any

import matplotlib.dates
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis as Ruler
from matplotlib.ticker import MaxNLocator
from numpy.random import Generator

from clustering._core.types import Bools, Floats, Ints
from clustering._explain.drawing.style import COLORS, GRAY, MARKERS, short
from clustering._explain.findings import RARE_LEVELS
from clustering._explain.formats import DURATION_UNITS, unit_of_time
from clustering._explain.labels import cluster_name, is_noise
from clustering._explain.plane import Axis, Plane
from clustering._tables.schema import EPOCH, OTHER_LEVEL, Column, Kind

# The dots share this area, in square points, and each has an area within the limits.
INK, DOT_AREAS = 20_000, (2, 28)
# Past this many clusters, their labels would hide the picture.
MAX_LABELED = 60
# Labels keep this share of the picture's width and height from one another.
LABEL_CLEARANCE = 0.045
# Above, below, right and left.
BESIDE = np.array([[0, 1], [0, -1], [1, 0], [-1, 0]])
# Values that repeat and are no more than this many are spread out, by this share of their step.
FEW_VALUES, JITTER = 20, 0.3
# Equal rows of a projection are spread by this share of its extent.
PROJECTION_JITTER = 0.012
# Not a seed that people use, or the jitter would echo data that they have generated.
JITTER_SEED = 0x717E_4ED5
# A ruler is logarithmic if the values reach this many times farther above their median than below.
LONG_TAIL = 10
MAX_LEVEL_TICKS = 25
# More names of levels than this are turned upright.
MAX_FLAT_NAMES = 4
DAY = 86_400


def draw_clusters(ax: Axes, plane: Plane, clusters: Any) -> None:
    """Draw the plane's rows. One axis alone is drawn against the cluster."""
    rng = np.random.default_rng(JITTER_SEED)
    across, *others = plane.axes
    up = others[0] if others else _cluster_axis(plane.codes, clusters)
    x = _lay_out(ax.xaxis, across, rng)
    y = _lay_out(ax.yaxis, up, rng)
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
    levels = tuple(cluster_name(label) for label in clusters)
    return Axis("cluster", Column(Kind.CATEGORY, levels), codes.astype(float))


def _lay_out(ruler: Ruler, axis: Axis, rng: Generator) -> Floats:
    """Mark a ruler in the column's own form, and return where each row lies along it."""
    ruler.set_label_text(axis.title, parse_math=False)
    values = axis.values
    distinct = np.unique(values[~np.isnan(values)])
    kind = axis.column.kind
    if kind in (Kind.CATEGORY, Kind.ORDERED, Kind.BOOLEAN):
        ticks = distinct[:: 1 + len(distinct) // MAX_LEVEL_TICKS]
        names = [RARE_LEVELS if x == OTHER_LEVEL else short(axis.column.value(x)) for x in ticks]
        ruler.set_ticks(ticks, names, parse_math=False)
        return values + rng.uniform(-JITTER, JITTER, len(values))
    has_few_values = len(distinct) <= min(FEW_VALUES, len(values) / 4)
    if has_few_values and len(distinct) > 1:
        step = np.diff(distinct).min()
        values = values + step * rng.uniform(-JITTER, JITTER, len(values))

    if kind in (Kind.DATE, Kind.TIME):
        return _lay_out_dates(ruler, values, kind)
    if kind == Kind.DURATION:
        unit = unit_of_time(np.abs(distinct).max(initial=0), DURATION_UNITS)
        ruler.set_label_text(f"{axis.title} ({unit})", parse_math=False)
        return values / DURATION_UNITS[unit]
    if len(distinct) > FEW_VALUES and _has_long_tail(values):
        _make_logarithmic(ruler, distinct)
    elif (distinct == distinct.round()).all():
        ruler.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    return values


def _has_long_tail(values: Floats) -> bool:
    """Whether a few large amounts would press all others against the edge."""
    least, median, high = np.nanquantile(values, [0, 0.5, 0.99])
    return bool(least >= 0 and high - median > LONG_TAIL * (median - least))


def _make_logarithmic(ruler: Ruler, distinct: Floats) -> None:
    """Zero has no logarithm, so a ruler that must show it is linear up to the next value."""
    ax = ruler.axes
    set_scale = ax.set_xscale if ruler is ax.xaxis else ax.set_yscale
    if distinct[0] > 0:
        set_scale("log")
    else:
        set_scale("symlog", linthresh=10 ** np.ceil(np.log10(distinct[1])))


def _lay_out_dates(ruler: Ruler, seconds: Floats, kind: str) -> Floats:
    dates: Any = matplotlib.dates  # It has no annotations.
    locator = dates.AutoDateLocator()
    ruler.set_major_locator(locator)
    if kind == Kind.DATE:
        ruler.set_major_formatter(dates.ConciseDateFormatter(locator))
    else:
        ruler.set_major_formatter(dates.DateFormatter("%H:%M"))
    return dates.date2num(EPOCH) + seconds / DAY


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
