"""Rows as dots, with each cluster's label among them."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from itertools import combinations, zip_longest
from typing import Any, NamedTuple

import matplotlib.dates
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis as Ruler
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter
from numpy.random import Generator
from scipy.optimize import minimize
from scipy.special import log_softmax

from clustering._core.rows import DenseRows
from clustering._core.stats import principal_axes
from clustering._core.summaries import means_and_shares
from clustering._core.types import Bools, Floats, Ints
from clustering._explain.cluster_stats import IS_LEVEL, VALUE, ClusterStats, Traits, coordinates
from clustering._explain.data import (
    DURATION_UNITS,
    GroupedTable,
    LabeledTable,
    RowSample,
    schema_of,
    unit_of_time,
)
from clustering._explain.labels import is_noise, reads_text, steps_of
from clustering._explain.profile import level_of, title, title_of, worded
from clustering._explain.stability import VERDICTS, Stability, verdict
from clustering._formatting import (
    format_aligned,
    format_number,
    format_percent,
    one_line,
    shortened,
)
from clustering._tables.frames import column_names, take_columns
from clustering._tables.schema import DAY, EPOCH, Column, Kind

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


def draw_clusters(ax: Axes, plane: Plane, groups: GroupedTable) -> None:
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
        add_note(
            ax, f"not drawn: the {format_percent(1 - is_drawn.mean())} of the rows that have a gap"
        )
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


# --- The two dimensions in which a clustering is best seen.


MAX_POINTS = 20_000
# This many of the most telling traits are projected, and this many numbers are tried in pairs.
PROJECTED, PAIRED = 200, 10
# A plane is judged by about this many distances from a row to a cluster's center.
JUDGED_DISTANCES = 10**6
# A plane that is harder to read must place this share more of the rows, to be chosen.
MARGIN = 0.05
# A second column is drawn only if it has a value in this share of the rows that the first has.
LEAST_SHARED = 0.5
# A value is far at this many standard deviations.
FAR = 3
# A projection's axis is named after this many traits, each in this many characters.
NAMED_TRAITS, MAX_TITLE_LENGTH = 2, 26
# The names of a place's two columns, as in "lat" or "pickup_longitude".
LATITUDE = re.compile(r"latitude|(?<![a-z])lat(?![a-z])", re.IGNORECASE)
LONGITUDE = re.compile(r"longitude|(?<![a-z])(lon|long|lng)(?![a-z])", re.IGNORECASE)


class Axis(NamedTuple):
    """One direction of a picture: its title, what its values mean, and each row's value."""

    title: str
    column: Column
    values: Floats


class Plane(NamedTuple):
    """Sampled rows on one or two axes, with their clusters' codes and their weights."""

    axes: list[Axis]
    codes: Ints
    weights: Floats
    is_projection: bool = False
    is_map: bool = False


def groups_to_draw(labeled: LabeledTable) -> GroupedTable:
    """The caller's own columns; or where they are text, what a pipeline makes of them."""
    if labeled.is_table and not any(map(reads_text, steps_of(labeled.model))):
        return labeled.own_columns()
    return labeled.as_clustered()


def groups_in_columns(labeled: LabeledTable, columns: Sequence[Any]) -> GroupedTable:
    """Groups that have these columns, which the model need not have seen."""
    names = column_names(labeled.whole) or []
    are_named = len(columns) and set(columns) <= set(names)
    are_seen = set(columns) <= set(column_names(labeled.X) or [])
    if are_named and not (are_seen and schema_of(labeled.model)):
        positions = np.unique([names.index(column) for column in columns])
        return labeled.grouped(take_columns(labeled.whole, positions))
    return labeled.descriptions()[0]


def along(groups: GroupedTable, columns: Ints) -> Plane:
    """The plane of one or two columns, in their own units."""
    sample = groups.sample(columns, MAX_POINTS)
    axes = [
        Axis(one_line(str(groups.names[j])), groups.schema.column(j), values)
        for j, values in zip(columns.tolist(), sample.points.T, strict=True)
    ]
    return Plane(axes, sample.codes, sample.weights)


def best_plane(groups: GroupedTable, model: Any) -> Plane:
    """The pair of columns that keeps the clusters apart best, or a projection that beats it."""
    traits = coordinates(groups)
    columns = np.unique(traits.column)
    if len(columns) <= 2:
        is_place = str(getattr(steps_of(model)[-1], "metric", "")) == "haversine"
        return _readable(along(groups, columns), is_place)

    told = traits.between_share(groups.n)
    telling = np.argsort(-told, kind="stable")[:PROJECTED]
    traits, told = traits[telling], told[telling]
    sample = groups.sample(traits.column, MAX_POINTS)
    cells, codes = sample.points, sample.codes
    # Each trait counts for as much as it tells.
    points = _held_in(traits.standardized(traits.measure(cells)), traits) * np.sqrt(told)
    centers, _ = means_and_shares(points, codes, len(groups.clusters))

    judged = slice(None, None, 1 + len(codes) * len(centers) // JUDGED_DISTANCES)

    def placed_by_pair(pair: list[int]) -> float:
        is_drawn = ~np.isnan(cells[judged, pair]).any(axis=1)
        is_placed = _is_placed(points[judged, pair], centers[:, pair], codes[judged])
        return float(np.mean(is_drawn & is_placed))

    numbers = np.flatnonzero(traits.asking(VALUE) & _has_many_values(cells))[:PAIRED]
    pairs = [list(pair) for pair in combinations(numbers, 2)]
    pair = max(pairs, key=placed_by_pair, default=None)

    best_directions = None
    to_beat = placed_by_pair(pair) + MARGIN if pair else 0.0
    for directions in projections(points, centers, codes):
        placed = _is_placed(points[judged] @ directions, centers @ directions, codes[judged]).mean()
        if placed >= to_beat:
            best_directions, to_beat = directions, placed + MARGIN

    if best_directions is not None:
        return _projected(groups, traits, points, best_directions, sample)
    chosen = traits.column[pair] if pair else _first_two_columns(traits, columns)
    return _readable(along(groups, chosen), is_place=False)


def _readable(plane: Plane, is_place: bool) -> Plane:
    """Places as on a map; and the fuller column alone, where the two have few rows in common.

    With `is_place`, the plane is known to be of latitude and longitude, whatever their names.
    """
    if len(plane.axes) < 2:
        return plane
    is_known = ~np.isnan([axis.values for axis in plane.axes])
    n_known = is_known.sum(axis=1)
    if is_known.all(axis=0).sum() < LEAST_SHARED * n_known.max():
        return plane._replace(axes=[plane.axes[n_known.argmax()]])
    for up, across in plane.axes, plane.axes[::-1]:
        if is_place or (LATITUDE.search(up.title) and LONGITUDE.search(across.title)):
            return plane._replace(axes=[across, up], is_map=True)
    return plane


def _held_in(effects: Floats, traits: Traits) -> Floats:
    """Clip far values, or a few rows would take the whole picture. No cluster's mean is far."""
    low = np.minimum(traits.effects.min(axis=0) - FAR / 2, -FAR)
    high = np.maximum(traits.effects.max(axis=0) + FAR / 2, FAR)
    return np.clip(effects, low, high)


def _is_placed(points: Floats, centers: Floats, codes: Ints) -> Bools:
    """Which rows are nearest to their own cluster's center."""
    return DenseRows(points).nearest(centers) == codes


def _has_many_values(cells: Floats) -> Bools:
    """Two values on each axis would leave a picture of four dots."""
    low, high = np.fmin.reduce(cells), np.fmax.reduce(cells)
    return ((low < cells) & (cells < high)).any(axis=0)


def _first_two_columns(traits: Traits, others: Ints) -> Ints:
    """The columns of the first traits, made up from `others` if they are all of one."""
    in_order = dict.fromkeys([*traits.column, *others])
    return np.array(list(in_order)[:2])


def _projected(
    groups: GroupedTable, traits: Traits, points: Floats, directions: Floats, sample: RowSample
) -> Plane:
    """Name each axis after the traits that rise most along it."""

    def title(trait: int) -> str:
        position = traits.column[trait]
        name, column = groups.names[position], groups.schema.column(position)
        whole = title_of(name, column, traits.question[trait], traits.level[trait])
        return shortened(whole, MAX_TITLE_LENGTH)

    axes = []
    for i, loadings in enumerate(directions.T):
        sign = np.sign(loadings[np.abs(loadings).argmax()])
        rising = np.argsort(-sign * loadings, kind="stable")[:NAMED_TRAITS]
        titles = ", ".join(title(trait) for trait in rising if sign * loadings[trait] > 0)
        axes.append(Axis(f"component {i + 1}\n{titles}, …", Column(), sign * points @ loadings))
    return Plane(axes, sample.codes, sample.weights, is_projection=True)


# --- Two directions along which clusters lie apart.


# The plane is turned among this many principal axes, with this many rows for each at least, so
# that it cannot fit itself to chance.
MAX_AXES, ROWS_PER_AXIS = 20, 20
# The search sees about this many rows, for this many steps, and takes on this many clusters.
SEARCHED_ROWS, MAX_STEPS, MAX_CLUSTERS = 2_000, 60, 60


def projections(points: Floats, centers: Floats, codes: Ints) -> list[Floats]:
    """Candidates, each (columns, 2): the principal plane, and that plane turned to part clusters.

    There is none if the points lie on a line.
    """
    n_axes = np.clip(len(points) // ROWS_PER_AXIS, 2, MAX_AXES)
    axes = principal_axes(points, np.ones(len(points)), n_axes)
    if axes.shape[1] < 2:
        return []
    # Two clusters differ in one direction only, and turning would flatten the plane onto it.
    if axes.shape[1] == 2 or not 2 < len(centers) <= MAX_CLUSTERS:
        return [axes[:, :2]]
    some = slice(None, None, 1 + len(points) // SEARCHED_ROWS)
    turn = _least_confusing(points[some] @ axes, centers @ axes, codes[some])
    return [axes[:, :2], axes @ turn]


def confusion(plane: Floats, points: Floats, centers: Floats, codes: Ints) -> tuple[float, Floats]:
    """The mean of −log p(own cluster) and its gradient, with p ∝ exp(−distance² in the plane)."""
    rows = np.arange(len(points))
    differences = (points @ plane)[:, None] - centers @ plane
    log_p = log_softmax(-np.square(differences).sum(axis=2), axis=1)

    errors = -np.exp(log_p)
    errors[rows, codes] += 1
    by_difference = 2 * errors[:, :, None] * differences
    gradient = points.T @ by_difference.sum(axis=1) - centers.T @ by_difference.sum(axis=0)
    return float(-log_p[rows, codes].mean()), gradient / len(points)


def _least_confusing(points: Floats, centers: Floats, codes: Ints) -> Floats:
    """Descend from the plane of the first two columns."""
    start = np.eye(points.shape[1], 2) / points[:, 0].std()

    def objective(flat: Floats) -> tuple[float, Floats]:
        value, gradient = confusion(flat.reshape(start.shape), points, centers, codes)
        return value, gradient.ravel()

    options = {"maxiter": MAX_STEPS}
    found = minimize(objective, start.ravel(), jac=True, method="L-BFGS-B", options=options)
    return found.x.reshape(start.shape)


# --- The scale and the ticks of an axis, in the form of the column that it shows.


# Values that repeat and are no more than this many are spread out, by this share of their step.
FEW_VALUES, JITTER = 20, 0.3
# A ruler is logarithmic if no value is negative, and one in 100 is this many times the median.
LONG_TAIL = 10
# Over more decades than this, plain numbers would run together, and powers of ten stay.
MAX_PLAIN_DECADES = 4.5
MAX_LEVEL_TICKS = 25


def lay_out(ruler: Ruler, axis: Axis, is_map: bool, rng: Generator) -> Floats:
    """Mark a ruler in the column's own form, and return where each row lies along it."""
    ruler.set_label_text(axis.title, parse_math=False)
    values = axis.values
    if is_map:  # No place is moved, and no degree is longer than another.
        return values
    distinct = np.unique(values[~np.isnan(values)])
    kind = axis.column.kind
    if kind in (Kind.CATEGORY, Kind.ORDERED, Kind.BOOLEAN):
        ticks = distinct[:: 1 + len(distinct) // MAX_LEVEL_TICKS]
        names = [short(level_of(axis.column, x)) for x in ticks]
        ruler.set_ticks(ticks, names, parse_math=False)
        return values + rng.uniform(-JITTER, JITTER, len(values))
    has_few_values = len(distinct) <= min(FEW_VALUES, len(values) / 4)
    if has_few_values and len(distinct) > 1:
        step = np.diff(distinct).min()
        values = values + step * rng.uniform(-JITTER, JITTER, len(values))

    if kind in (Kind.DATE, Kind.TIME):
        return _lay_out_dates(ruler, values, axis.column)
    if kind == Kind.DURATION:
        unit = unit_of_time(np.abs(distinct).max(initial=0), DURATION_UNITS)
        ruler.set_label_text(f"{axis.title} ({unit})", parse_math=False)
        return values / DURATION_UNITS[unit]
    if len(distinct) > FEW_VALUES and _has_long_tail(values):
        _make_logarithmic(ruler, distinct)
    elif (distinct == distinct.round()).all():
        ruler.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    return values


def plain_log_ticks(ruler: Ruler, low: float, high: float) -> None:
    """Mark a logarithmic ruler with plain numbers: the more in a decade, the fewer decades."""
    decades = np.log10(high) - np.log10(low)
    if decades > MAX_PLAIN_DECADES:
        return
    if decades < 1:
        ruler.set_major_locator(MaxNLocator(6))
    elif decades < 3:
        ruler.set_major_locator(LogLocator(subs=(1, 2, 5)))
    ruler.set_major_formatter(FuncFormatter(_tick_text))
    ruler.set_minor_formatter(NullFormatter())


def _has_long_tail(values: Floats) -> bool:
    """Whether a few large amounts would press all others against the edge."""
    least, median, high = np.nanquantile(values, [0, 0.5, 0.99])
    return bool(least >= 0 and high > LONG_TAIL * median)


def _make_logarithmic(ruler: Ruler, distinct: Floats) -> None:
    """Zero has no logarithm, so a ruler that must show it is linear up to the next value."""
    ax = ruler.axes
    set_scale = ax.set_xscale if ruler is ax.xaxis else ax.set_yscale
    if distinct[0] > 0:
        set_scale("log")
        plain_log_ticks(ruler, distinct[0], distinct[-1])
    else:
        set_scale("symlog", linthresh=10 ** np.ceil(np.log10(distinct[1])))


def _tick_text(value: float, _position: int) -> str:
    return format_number(value)


def _lay_out_dates(ruler: Ruler, seconds: Floats, column: Column) -> Floats:
    dates: Any = matplotlib.dates  # It has no annotations.
    locator = dates.AutoDateLocator(column.tzinfo)
    ruler.set_major_locator(locator)
    if column.kind == Kind.DATE:
        ruler.set_major_formatter(dates.ConciseDateFormatter(locator, column.tzinfo))
    else:
        ruler.set_major_formatter(dates.DateFormatter("%H:%M"))
    return dates.date2num(EPOCH) + seconds / DAY


# --- The profile as a grid: a row for each trait, and a column for each cluster.


# The colors run to the strongest effect, held within these limits.
COLOR_REACH = (0.5, 3)
# Past this share of that reach, a cell is dark enough for white text.
DARK = 0.6
# Past this many clusters, the cells have no numbers, and about this many have names.
MAX_NUMBERED, MAX_NAMED = 30, 12
# The clusters' names are slanted if together they are longer than this.
MAX_NAME_CHARACTERS = 60
# Font sizes, in points, and the width of a digit as a share of the size.
FONT_SIZE, LEAST_FONT_SIZE, DIGIT_WIDTH = 9, 5, 0.68
POINTS_PER_INCH = 72
NO_VALUE = "–"
# The inches of a new figure: for a row, for the clusters' names, and for what is right of the grid.
ROW_HEIGHT, FOOT_HEIGHT, RIGHT_WIDTH = 0.3, 1, 2


class CellText(Text):
    """A number that shrinks to fit its cell whenever it is drawn, and hides if it cannot."""

    def __init__(self, x: int, y: int, text: str, longest_in_row: int, color: str) -> None:
        super().__init__(x, y, text, color=color, ha="center", va="center", size=FONT_SIZE)
        self.longest_in_row = longest_in_row
        self.set_in_layout(False)

    def draw(self, renderer: RendererBase) -> None:
        corner, opposite = self.get_transform().transform([(0, 0), (1, 1)])
        width, height = np.abs(opposite - corner) / renderer.points_to_pixels(1)
        size = min(FONT_SIZE, width / (DIGIT_WIDTH * self.longest_in_row), height)
        if size >= LEAST_FONT_SIZE:
            self.set_fontsize(size)
            super().draw(renderer)


def draw_profile(
    ax: Axes | Figure | None, findings: ClusterStats, top: int, support: Bools | None
) -> Axes:
    """Color each cell by its effect, and write the cluster's mean or share in it.

    `support` has the columns that the model selected, if it selects any.
    """
    traits, k = findings.traits, len(findings.clusters)
    shown = own_top_traits(findings, top)
    if support is not None:
        shown += _of_other_selected_columns(findings, shown, support)[: top - len(shown)]
    titles = [short(title(findings, trait)) for trait in shown]
    n_numbered = k if k <= MAX_NUMBERED else 0
    texts = [_numbers(findings, trait, n_numbered) for trait in shown]
    ticks = range(0, k, 1 if k <= MAX_NUMBERED else 1 + k // MAX_NAMED)
    names = [short(findings.cluster_names[i]) for i in ticks]
    ax = axes_or_new(ax, *_inches_needed(titles, texts, names))

    effects = traits.effects[:, shown].T
    reach = float(np.clip(np.abs(effects).max(), *COLOR_REACH))
    image = ax.imshow(effects, "RdBu_r", aspect="auto", vmin=-reach, vmax=reach)
    for row, (_, *cells) in enumerate(texts):
        longest = max(map(len, cells), default=0)
        for column, cell in enumerate(cells):
            color = "white" if abs(effects[row, column]) > DARK * reach else "black"
            ax.add_artist(CellText(column, row, cell or NO_VALUE, max(longest, 1), color))

    ax.set_yticks(range(len(shown)), titles, parse_math=False)
    _name_clusters(ax, ticks, names)
    if n_numbered:
        _add_shares(ax, findings, row=len(shown))
    margin = ax.secondary_yaxis("right")
    margin.set_ticks(range(len(shown)), [overall for overall, *_ in texts], size=FONT_SIZE)
    margin.tick_params(length=0)
    above: dict[str, Any] = {
        "xycoords": "axes fraction",
        "textcoords": "offset points",
        "size": FONT_SIZE,
    }
    ax.annotate("overall", (1, 1), (3, 3), style="italic", **above)
    _note_hidden_columns(ax, findings, shown, support)
    ax.figure.colorbar(image, ax=ax, label="mean less overall, in standard deviations")
    return ax


def own_top_traits(findings: ClusterStats, top: int) -> list[int]:
    """Up to `top` traits: every cluster's strongest, then every cluster's second, and so on.

    They are returned cluster by cluster, so that the strong cells run down the diagonal.
    """
    largest_first = np.argsort(-findings.shares, kind="stable")[:MAX_NUMBERED].tolist()
    rankings = [findings.worth_telling(cluster)[:top].tolist() for cluster in largest_first]
    owner_of: dict[int, int] = {}
    for one_of_each in zip_longest(*rankings):
        for cluster, trait in zip(largest_first, one_of_each, strict=True):
            if trait is not None and len(owner_of) < top and _is_new(findings, trait, owner_of):
                owner_of[trait] = cluster
    return sorted(owner_of, key=owner_of.__getitem__)


def _of_other_selected_columns(
    findings: ClusterStats, shown: list[int], support: Bools
) -> list[int]:
    """The strongest trait of each selected column that is not shown yet, strongest first."""
    strengths = findings.strengths.max(axis=0)
    ranked = findings.traits.strongest_of_each(0, strengths, findings.traits.column).tolist()
    hidden = set(np.flatnonzero(support)) - _columns_behind(findings, shown)
    return [j for j in ranked if strengths[j] >= 0 and hidden & _columns_behind(findings, [j])]


def _note_hidden_columns(
    ax: Axes, findings: ClusterStats, shown: list[int], support: Bools | None
) -> None:
    if support is None:
        wanted, kind = _columns_behind(findings, range(len(findings.traits))), "columns"
    else:
        wanted, kind = set(np.flatnonzero(support)), "selected columns"
    n_shown = len(wanted & _columns_behind(findings, shown))
    if n_shown < len(wanted):
        add_note(ax, f"the {n_shown:,} most telling of {len(wanted):,} {kind}")


def _columns_behind(findings: ClusterStats, traits: Collection[int]) -> set[int]:
    """The caller's columns that some traits are about."""
    positions = findings.traits.column[list(traits)].tolist()
    return {source for j in positions for source in findings.column(j).sources or [j]}


def _is_new(findings: ClusterStats, trait: int, shown: Collection[int]) -> bool:
    """Whether a trait is not shown yet, nor mirrored by the other level of a column with two."""
    traits = findings.traits
    levels = np.flatnonzero((traits.column == traits.column[trait]) & traits.asking(IS_LEVEL))
    alike = levels.tolist() if len(levels) == 2 and trait in levels else [trait]
    return not any(each in shown for each in alike)


def _numbers(findings: ClusterStats, trait: int, n_clusters: int) -> list[str]:
    """A trait's overall mean, and then its means in the first clusters."""
    traits = findings.traits
    means = [traits.overall[trait], *traits.means[:n_clusters, trait]]
    is_plain = traits.question[trait] == VALUE and traits.column[trait] not in findings.special
    return format_aligned(means) if is_plain else worded(findings, trait, means)


def _inches_needed(
    titles: list[str], texts: list[list[str]], names: list[str]
) -> tuple[float, float]:
    """The width and height of a figure in which every number has its full size."""
    character = DIGIT_WIDTH * FONT_SIZE / POINTS_PER_INCH
    longest_name = max(map(len, names))
    flat, slanted = (0, longest_name) if _are_long(names) else (longest_name, 0)
    cell = character * max(len("100%"), flat, *(len(text) for row in texts for text in row))
    width = character * max(map(len, titles)) + 1.1 * cell * len(texts[0]) + RIGHT_WIDTH
    return width, ROW_HEIGHT * (len(titles) + 1) + FOOT_HEIGHT + character * slanted / 2


def _are_long(names: list[str]) -> bool:
    return max(map(len, names)) * len(names) > MAX_NAME_CHARACTERS


def _name_clusters(ax: Axes, ticks: range, names: list[str]) -> None:
    slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(
        ticks, names, parse_math=False, size=FONT_SIZE, **(slant if _are_long(names) else {})
    )
    ax.set_xlabel("cluster")


def _add_shares(ax: Axes, findings: ClusterStats, row: int) -> None:
    """A last row, without color, for the clusters' shares of the table."""
    shares = [format_percent(share) for share in findings.shares]
    longest = max(map(len, shares))
    for column, share in enumerate(shares):
        ax.add_artist(CellText(column, row, share, longest, "black"))
    ax.set_ylim(row + 0.5, -0.5)
    ax.set_yticks([row], ["share of rows"], minor=True, style="italic")


# --- Bars that lie on their side: one for each column, or for each cluster.


# The inches of a new figure: for each bar, and for all else.
BAR_HEIGHT, REST_HEIGHT = 0.25, 1.2
# Past this many bars, only some are named.
BARS_MAX_NAMED = 60
# The refits' dots spread over this share of the distance between two bars.
DOTS_HEIGHT = 0.5


# --- The look that all plots share.


# Okabe and Ito's colors for the color-blind, less the faint yellow.
SAFE_COLORS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#333333")
BLUE, ORANGE, _, _, SKY, RED, _ = SAFE_COLORS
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
    ticks = range(0, len(names), 1 + len(names) // (BARS_MAX_NAMED + 1))
    ax = axes_or_new(ax, height=BAR_HEIGHT * len(ticks) + REST_HEIGHT)
    ax.set_yticks(ticks, [names[i] for i in ticks], parse_math=False)
    ax.set_ylim(len(names) - 0.4, -0.6)
    return ax


# More clusters than that are told apart by these too, and by their markers.
MORE_COLORS = (
    *("#8C564B", "#9467BD", "#BCBD22", "#E41A1C", "#7FDB8A"),
    *("#F4A6C6", "#1B2A80", "#17BECF", "#FFD23F", "#8A0F5E"),
)
COLORS = SAFE_COLORS + MORE_COLORS
MARKERS = "os^Dv<>p"
GRAY = "#BBBBBB"
MAX_NAME_LENGTH = 36


def axes_or_new(ax: Axes | Figure | None, width: float = 0, height: float = 0) -> Axes:
    """`ax`; or the axes of a new or an empty figure, made these inches in size if they are more."""
    if isinstance(ax, Axes):
        return ax
    figure = plt.figure(layout="constrained") if ax is None else ax
    figure.set_size_inches(np.maximum(figure.get_size_inches(), (width, height)))
    return figure.subplots()


def styles_of(is_noise: Bools) -> Ints:
    """A number for each cluster's color and marker, which cycle out of step; -1 for noise."""
    rank_among_real = np.cumsum(~is_noise) - 1
    return np.where(is_noise, -1, rank_among_real % (len(COLORS) * len(MARKERS)))


def add_note(ax: Axes, text: str) -> None:
    """Say what a picture leaves out. The title in the middle stays free for the caller."""
    ax.set_title(text, loc="left", fontsize="small", color="#555555", parse_math=False)


def short(name: Any) -> str:
    """A name that fits beside an axis."""
    return shortened(str(name), MAX_NAME_LENGTH)
