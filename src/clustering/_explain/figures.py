"""The two pictures that `plot` and the report share: a scatter plot, and the profile's heat map.

The scatter plot shows a sample of the rows, colored by cluster. It is made in two steps:

1. `best_plane` chooses the two coordinates: a pair of columns, the first two principal components,
   or a projection that is fitted to separate the clusters.
2. `draw_clusters` gives each axis a scale and ticks that suit its column, draws the dots, and puts
   each cluster's name among them.

The heat map, `draw_profile`, has a row for each of the strongest traits and a column for each
cluster. `report_pictures` renders both as SVG.

A row's *code* is the index of its cluster among the distinct labels. A constant is a heuristic for
legibility, unless its comment says otherwise. The caller's text is drawn with `parse_math=False`,
as matplotlib would take its dollar signs for mathematics.

This module imports matplotlib, so `import clustering` must not import it.
"""

from __future__ import annotations

import base64
import io
import re
import warnings
from collections.abc import Callable, Collection
from datetime import MAXYEAR, MINYEAR
from itertools import combinations, permutations, zip_longest
from typing import Any, NamedTuple

import matplotlib.dates
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import LogLocator, MaxNLocator
from numpy.random import Generator
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.special import log_softmax

from clustering._core.rows import DenseRows
from clustering._core.stats import principal_axes
from clustering._core.summaries import means_and_shares
from clustering._core.types import Bools, Floats, Ints
from clustering._explain.cluster_stats import VALUE, ClusterStats, Traits, coordinate_traits
from clustering._explain.data import GroupedTable, LabeledTable, RowSample, one_if_zero
from clustering._explain.labels import is_noise, pipeline_steps, reads_text
from clustering._explain.profile import (
    format_trait,
    format_values,
    level_of,
    short_name,
    trait_title,
)
from clustering._formatting import format_aligned, format_percent, one_line, shortened
from clustering._tables.columns import (
    DURATION_UNITS,
    BooleanColumn,
    CategoryColumn,
    Column,
    DateColumn,
    DurationColumn,
    InstantColumn,
    LevelColumn,
    NumberColumn,
    time_unit,
)
from clustering._tables.text import DAY, EPOCH

# --- Choosing the plane of the scatter plot ---

# Resource limits: about this many rows are drawn, and a plane is scored on about this many
# distances from a row to a centroid.
MAX_POINTS, SCORED_DISTANCES = 20_000, 10**6
# Resource limits too: of the most informative traits, this many are projected, and this many
# numeric ones are tried in pairs.
MAX_PROJECTED, MAX_PAIRED = 200, 10
# A plane that is harder to read is chosen only if its accuracy is higher by this much.
ACCURACY_MARGIN = 0.05
# A standardized value is an outlier beyond this many standard deviations.
OUTLIER_Z = 3
# Two columns are drawn together only if they share this part of the fuller one's observed rows.
MIN_SHARED_ROWS = 0.5
# The names of geographic coordinates, as in "lat" or "pickup_longitude".
LATITUDE = re.compile(r"latitude|(?<![a-z])lat(?![a-z])", re.IGNORECASE)
LONGITUDE = re.compile(r"longitude|(?<![a-z])(lon|long|lng)(?![a-z])", re.IGNORECASE)


class Coordinate(NamedTuple):
    """What one axis shows: its title, the kind of column that it is, and each row's value."""

    title: str
    column: Column
    values: Floats


class Plane(NamedTuple):
    """A sample of a table's rows, in one or two coordinates: x, then y."""

    groups: GroupedTable
    sample: RowSample
    coordinates: list[Coordinate]
    is_projection: bool = False
    is_map: bool = False


def table_to_draw(labeled: LabeledTable) -> GroupedTable:
    """The input columns; or if any are text, the columns that a pipeline makes of them."""
    has_text = reads_text(labeled.model)
    return labeled.transformed_columns() if has_text else labeled.descriptive_tables[0]


def best_plane(groups: GroupedTable, model: Any) -> Plane:
    """The plane that separates the clusters best, with a preference for one that is easy to read.

    The candidates, from the easiest, are the best pair of numeric columns and the `_projections`.
    Each is scored by its nearest-centroid accuracy: the share of the rows that lie nearest to their
    own cluster's mean. For that, and for the projections, each trait is standardized and weighted
    by √R², where R² is the share of its variance that the clusters explain.
    """
    traits = coordinate_traits(groups)
    columns = np.unique(traits.column)
    if len(columns) <= 2:
        is_geographic = str(getattr(pipeline_steps(model)[-1], "metric", "")) == "haversine"
        return _make_readable(plane_of_columns(groups, columns), is_geographic)

    r_squared = traits.explained_variance(groups.n_rows)
    best_first = np.argsort(-r_squared, kind="stable")[:MAX_PROJECTED]
    traits, r_squared = traits[best_first], r_squared[best_first]
    sample = groups.sample(traits.column, MAX_POINTS)
    cells, codes = sample.X, sample.codes
    points = _winsorize(traits.standardize(traits.evaluate(cells)), traits) * np.sqrt(r_squared)
    centers, _ = means_and_shares(points, codes, groups.k)
    scored = slice(None, None, 1 + len(codes) * len(centers) // SCORED_DISTANCES)

    def accuracy_of_pair(pair: list[int]) -> float:
        """A row with a missing value would not be drawn, so it counts as an error."""
        is_drawn = ~np.isnan(cells[scored, pair]).any(axis=1)
        nearest = DenseRows(points[scored, pair]).nearest(centers[:, pair])
        return float(np.mean(is_drawn & (nearest == codes[scored])))

    # With only two values on each axis, the picture would be of four dots.
    low, high = np.fmin.reduce(cells), np.fmax.reduce(cells)
    has_third_value = ((low < cells) & (cells < high)).any(axis=0)
    numeric = np.flatnonzero(traits.is_kind(VALUE) & has_third_value)[:MAX_PAIRED]
    pair = max(map(list, combinations(numeric, 2)), key=accuracy_of_pair, default=None)

    best_projection = None
    to_beat = accuracy_of_pair(pair) + ACCURACY_MARGIN if pair else 0.0
    for projection in _projections(points, centers, codes):
        nearest = DenseRows(points[scored] @ projection).nearest(centers @ projection)
        accuracy = np.mean(nearest == codes[scored])
        if accuracy >= to_beat:
            best_projection, to_beat = projection, accuracy + ACCURACY_MARGIN

    if best_projection is not None:
        components = _name_components(groups, traits, points, best_projection)
        return Plane(groups, sample, components, is_projection=True)
    # Without a pair, take the two most informative columns.
    chosen = traits.column[pair] if pair else list(dict.fromkeys([*traits.column, *columns]))[:2]
    return _make_readable(plane_of_columns(groups, np.array(chosen)), is_geographic=False)


def plane_of_columns(groups: GroupedTable, columns: Ints) -> Plane:
    """The plane of one or two columns, in their own units."""
    sample = groups.sample(columns, MAX_POINTS)
    titles = [one_line(str(groups.names[j])) for j in columns]
    readings = map(groups.schema.column, columns.tolist())
    return Plane(groups, sample, list(map(Coordinate, titles, readings, sample.X.T)))


def _make_readable(plane: Plane, is_geographic: bool) -> Plane:
    """Keep only the fuller of two columns that share few rows, and orient places as on a map.

    With `is_geographic`, the coordinates are latitude and longitude, whatever their names.
    """
    is_observed = ~np.isnan([coordinate.values for coordinate in plane.coordinates])
    n_observed = is_observed.sum(axis=1)
    if is_observed.all(axis=0).sum() < MIN_SHARED_ROWS * n_observed.max():
        return plane._replace(coordinates=[plane.coordinates[n_observed.argmax()]])
    for y, x in permutations(plane.coordinates, 2):
        if is_geographic or (LATITUDE.search(y.title) and LONGITUDE.search(x.title)):
            return plane._replace(coordinates=[x, y], is_map=True)
    return plane


def _winsorize(z_scores: Floats, traits: Traits) -> Floats:
    """Clip (n, traits) standardized values, so that a few outliers do not take the whole picture.

    The limits are ±OUTLIER_Z, widened to stay half of that beyond every cluster's mean.
    """
    low = np.minimum(traits.effects.min(axis=0) - OUTLIER_Z / 2, -OUTLIER_Z)
    high = np.maximum(traits.effects.max(axis=0) + OUTLIER_Z / 2, OUTLIER_Z)
    return np.clip(z_scores, low, high)


# --- Projections ---

# A projection is fitted within this many principal components, and with at least this many rows
# for each, so that it cannot overfit.
MAX_COMPONENTS, ROWS_PER_COMPONENT = 20, 20
# Resource limits of that fit: its approximate number of rows, its iterations, and its clusters.
FITTED_ROWS, MAX_ITERATIONS, MAX_FITTED_CLUSTERS = 2_000, 60, 60
# A component is named after this many traits, each in this many characters.
NAMED_TRAITS, MAX_TITLE_LENGTH = 2, 26


def _projections(points: Floats, centers: Floats, codes: Ints) -> list[Floats]:
    """Candidate (d, 2) projections of (n, d) points. There is none if the points lie on a line.

    The first is onto the first two principal components. The second starts from there, and
    minimizes the `cross_entropy` by L-BFGS within the span of the leading components.
    """
    n_components = np.clip(len(points) // ROWS_PER_COMPONENT, 2, MAX_COMPONENTS)
    axes = principal_axes(points, np.ones(len(points)), n_components)
    if axes.shape[1] < 2:
        return []
    # Two clusters differ in one direction only, and the fit would flatten the plane onto it.
    if axes.shape[1] == 2 or not 2 < len(centers) <= MAX_FITTED_CLUSTERS:
        return [axes[:, :2]]

    rows = slice(None, None, 1 + len(points) // FITTED_ROWS)
    scores = points[rows] @ axes
    start = np.eye(axes.shape[1], 2) / scores[:, 0].std()
    data, options = (scores, centers @ axes, codes[rows]), {"maxiter": MAX_ITERATIONS}
    fit = minimize(cross_entropy, start.ravel(), data, "L-BFGS-B", jac=True, options=options)
    return [axes[:, :2], axes @ fit.x.reshape(start.shape)]


def cross_entropy(
    parameters: Floats, points: Floats, centers: Floats, codes: Ints
) -> tuple[float, Floats]:
    """Cross-entropy of a soft nearest-centroid classifier in a projection W, and its gradient.

        L(W) = −(1/n) Σᵢ log p(cᵢ | xᵢ),   p(j | x) = softmaxⱼ(−‖Wᵀ(x − μⱼ)‖²)
        ∇L = (2/n) Σᵢ Σⱼ ([j = cᵢ] − p(j | xᵢ)) (xᵢ − μⱼ)(xᵢ − μⱼ)ᵀ W

    The points x are (n, d), the centers μ are (k, d), and the codes c are (n,). W is (d, 2); it
    and the gradient are flattened, as the optimizer needs them.
    """
    projection, rows = parameters.reshape(-1, 2), np.arange(len(points))
    differences = (points @ projection)[:, None] - centers @ projection
    log_probs = log_softmax(-np.square(differences).sum(axis=2), axis=1)

    residuals = -np.exp(log_probs)
    residuals[rows, codes] += 1
    by_difference = 2 * residuals[:, :, None] * differences
    gradient = points.T @ by_difference.sum(axis=1) - centers.T @ by_difference.sum(axis=0)
    return float(-log_probs[rows, codes].mean()), gradient.ravel() / len(points)


def _name_components(
    groups: GroupedTable, traits: Traits, points: Floats, projection: Floats
) -> list[Coordinate]:
    """The projected coordinates, each named after the traits with the largest positive loadings.

    The sign of a component is arbitrary, and is chosen to make its largest loading positive.
    """
    components = []
    for number, loadings in enumerate(projection.T, start=1):
        loadings = loadings * np.sign(loadings[np.abs(loadings).argmax()])
        largest = np.argsort(-loadings, kind="stable")[: min(NAMED_TRAITS, np.sum(loadings > 0))]
        names = (format_trait(traits, j, groups.names, groups.schema.column) for j in largest)
        title = f"component {number}\n{', '.join(shortened(x, MAX_TITLE_LENGTH) for x in names)}, …"
        components.append(Coordinate(title, NumberColumn(), points @ loadings))
    return components


# --- Drawing the scatter plot ---

# Not a seed that people use, or the jitter would echo data that they have generated.
JITTER_SEED = 0x717E_4ED5
# Equal rows of a projection are jittered by this share of its extent, times log₁₀ of their number.
DUPLICATE_JITTER = 0.012
# The names of more levels than this are written vertically.
MAX_HORIZONTAL_NAMES = 4
# The dots share this area, in square points, and each has an area within the limits.
TOTAL_DOT_AREA, DOT_AREA_LIMITS = 20_000, (2, 28)
# A row's weight scales its dot's area, by a factor within these limits.
WEIGHT_LIMITS = (0.2, 10)
# Past this many clusters, their names would hide the picture.
MAX_LABELED_CLUSTERS = 60
# Those names keep this share of the picture's width or height from one another.
LABEL_CLEARANCE = 0.045


def draw_clusters(ax: Axes, plane: Plane) -> None:
    """Draw the plane's rows as dots. A single coordinate is drawn against the cluster."""
    rng = np.random.default_rng(JITTER_SEED)
    groups, codes, names = plane.groups, plane.sample.codes, tuple(plane.groups.cluster_names)
    cluster = Coordinate("cluster", CategoryColumn(names), codes.astype(float))
    x, y, *_ = *plane.coordinates, cluster
    axes = (ax.xaxis, x), (ax.yaxis, y)
    points = np.column_stack([_set_up_axis(axis, shown, plane.is_map, rng) for axis, shown in axes])
    if plane.is_projection:
        points = _jitter_duplicates(points, rng)
        for axis in ax.xaxis, ax.yaxis:
            axis.set_ticks([])  # A component has no unit.
            axis.label.set_fontsize("small")
    if len(x.column.levels) > MAX_HORIZONTAL_NAMES:
        ax.tick_params("x", labelrotation=90)

    is_drawn = ~np.isnan(points).any(axis=1)
    if not is_drawn.any():
        raise ValueError(
            f"No row has values in both {x.title!r} and {y.title!r}. Choose other columns. "
            "An ID or free text cannot be an axis."
        )
    if not is_drawn.all():
        share = format_percent(1 - is_drawn.mean())
        _add_note(ax, f"not drawn: the {share} of the rows that have a missing value")
    points, codes, weights = points[is_drawn], codes[is_drawn], plane.sample.own_weights[is_drawn]
    _draw_dots(ax, points, _cluster_styles(groups.clusters)[codes], weights)
    if len(names) <= MAX_LABELED_CLUSTERS:
        _label_clusters(ax, points, codes, groups)


def _jitter_duplicates(points: Floats, rng: Generator) -> Floats:
    """Add Gaussian noise to equal points, as rows of categories would hide one another."""
    _, inverse, counts = np.unique(points, axis=0, return_inverse=True, return_counts=True)
    scale = DUPLICATE_JITTER * np.log10(counts[inverse.ravel()])
    return points + np.ptp(points, axis=0) * scale[:, None] * rng.normal(size=points.shape)


def _draw_dots(ax: Axes, points: Floats, styles: Ints, weights: Floats) -> None:
    """Draw each row in its cluster's style. Noise comes first, so that it lies underneath."""
    area = np.clip(TOTAL_DOT_AREA / len(points), *DOT_AREA_LIMITS)
    areas = area * np.clip(weights, *WEIGHT_LIMITS)
    for style, (color, marker) in enumerate(STYLES[: styles.max() + 1]):
        (x, y), own_areas = points[styles == style].T, areas[styles == style]
        dots = ax.scatter(x, y, own_areas, color, marker=marker, linewidths=0)
        dots.set(alpha=0.75, rasterized=True)


def _label_clusters(ax: Axes, points: Floats, codes: Ints, groups: GroupedTable) -> None:
    """Write each cluster's name among its dots. Noise gets none."""
    points = ax.transScale.transform(points)  # As they are seen, if an axis is logarithmic.
    extent, colors = one_if_zero(np.ptp(points, axis=0)), cluster_colors(groups.clusters)
    size = 10 if len(colors) <= len(COLORS) else 7
    box = {"boxstyle": "round,pad=0.2", "fc": "white", "lw": 1.5, "alpha": 0.9}
    taken: list[Floats] = []
    for code in np.unique(codes[~is_noise(groups.clusters)[codes]]):
        taken.append(_label_position(points[codes == code] / extent, taken))
        x, y = ax.transScale.inverted().transform(taken[-1] * extent)
        ax.update_datalim([(x, y)])
        name, own_box = short_name(groups.cluster_names[code]), box | {"ec": colors[code]}
        ax.text(x, y, name, ha="center", va="center", size=size, bbox=own_box, parse_math=False)


def _label_position(points: Floats, taken: list[Floats]) -> Floats:
    """The mean of a cluster's points or, if another label is there, the nearest point that is free.

    The unit is the picture's extent. If no candidate is free, the first is taken.
    """
    mean = points.mean(axis=0)
    distances = np.linalg.norm(points - mean, axis=1)
    candidates = points[np.argsort(distances)]
    if np.median(distances) < LABEL_CLEARANCE / 3:
        # The label would hide the cluster, so it goes above, below, right or left of it.
        candidates = mean + LABEL_CLEARANCE * np.array([[0, 1], [0, -1], [1, 0], [-1, 0]])
    elif distances.min() <= LABEL_CLEARANCE:  # Otherwise the mean is in a hole, as a ring's is.
        candidates = np.vstack([mean, candidates])
    is_free = cdist(candidates, np.reshape(taken, (-1, 2)), "chebyshev") >= LABEL_CLEARANCE
    return candidates[is_free.all(axis=1).argmax()]


# --- Axis scales and ticks ---

# A column of at most this many values, which repeat, is jittered by this share of its least step.
FEW_VALUES, JITTER = 20, 0.3
# An axis is logarithmic if no value is negative, and the 99th percentile is this many medians.
LONG_TAIL = 10
# Over more decades than this, plain numbers would run together, so the ticks are powers of ten.
MAX_PLAIN_DECADES = 4.5
# The most levels that are named along an axis.
MAX_LEVEL_TICKS = 25
# The seconds of a mean year of the Gregorian calendar.
YEAR = 365.2425 * DAY


def _set_up_axis(axis: Axis, coordinate: Coordinate, is_map: bool, rng: Generator) -> Floats:
    """Give an axis the title, scale and ticks of its column, and return the rows' positions."""
    title, column, values = coordinate
    axis.set_label_text(title, parse_math=False)
    if is_map:  # Places are not jittered, and degrees stay linear.
        return values
    distinct = np.unique(values[~np.isnan(values)])
    if isinstance(column, LevelColumn | BooleanColumn):
        ticks = distinct[:: 1 + len(distinct) // MAX_LEVEL_TICKS]
        axis.set_ticks(ticks, [short_name(level_of(column, x)) for x in ticks], parse_math=False)
        return values + rng.uniform(-JITTER, JITTER, len(values))
    if 1 < len(distinct) <= min(FEW_VALUES, len(values) / 4):
        values = values + np.diff(distinct).min() * rng.uniform(-JITTER, JITTER, len(values))

    if isinstance(column, DateColumn) and _nears_end_of_calendar(values):
        axis.set_label_text(f"{title} (year)", parse_math=False)
        return EPOCH.year + values / YEAR
    if isinstance(column, InstantColumn):
        return _set_date_ticks(axis, values, column)
    if isinstance(column, DurationColumn):
        unit = time_unit(np.abs(distinct).max(initial=0), DURATION_UNITS)
        axis.set_label_text(f"{title} ({unit})", parse_math=False)
        return values / DURATION_UNITS[unit]
    if len(distinct) > FEW_VALUES and _has_long_tail(values):
        _set_log_scale(axis, distinct)
    elif (distinct == distinct.round()).all():
        axis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    return values


def _nears_end_of_calendar(seconds: Floats) -> bool:
    """Whether an axis could reach past the years 1 to 9999, where matplotlib has no dates.

    Its margins and its outer ticks add less than half of the dates' range, and ten years.
    """
    first, last = (EPOCH.year + end.reduce(seconds) / YEAR for end in (np.fmin, np.fmax))
    margin = (last - first) / 2 + 10
    return bool(first - margin < MINYEAR or last + margin > MAXYEAR)


def _set_date_ticks(axis: Axis, seconds: Floats, column: InstantColumn) -> Floats:
    """Mark an axis with dates or times of day, and convert seconds to matplotlib's days."""
    dates: Any = matplotlib.dates  # It has no annotations.
    locator, formatter = dates.AutoDateLocator(), dates.DateFormatter("%H:%M")
    if isinstance(column, DateColumn):
        locator = dates.AutoDateLocator(column.tzinfo)
        formatter = dates.ConciseDateFormatter(locator, column.tzinfo)
    axis.set(major_locator=locator, major_formatter=formatter)
    return dates.date2num(EPOCH) + seconds / DAY


def _has_long_tail(values: Floats) -> bool:
    """Whether a few large amounts would press all others against the edge of a linear axis."""
    least, median, high = np.nanquantile(values, [0, 0.5, 0.99])
    return bool(least >= 0 and high > LONG_TAIL * median)


def _set_log_scale(axis: Axis, distinct: Floats) -> None:
    """Make an axis logarithmic.

    Zero has no logarithm, so an axis that shows it is linear up to the least positive value, which
    is rounded up to a power of ten.
    """
    set_scale = axis.axes.set_xscale if axis is axis.axes.xaxis else axis.axes.set_yscale
    if distinct[0] > 0:
        set_scale("log")
        set_log_ticks(axis, distinct[0], distinct[-1])
    else:
        set_scale("symlog", linthresh=10 ** np.ceil(np.log10(distinct[1])))


def set_log_ticks(axis: Axis, low: float, high: float) -> None:
    """Mark a logarithmic axis with plain numbers. The fewer its decades, the more ticks in each."""
    decades = np.log10(high) - np.log10(low)
    if decades <= MAX_PLAIN_DECADES:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if decades < 3 else (1,)))
        axis.set(major_formatter="{x:,.12g}", minor_formatter="")


# --- The profile's heat map ---

# The color scale runs to the largest effect, held within these limits, in standard deviations.
COLOR_LIMITS = (0.5, 3)
# Past this share of the scale, a cell is dark enough for white text.
DARK_SHARE = 0.6
# Past this many clusters, the cells have no numbers, and only about this many clusters are named.
MAX_NUMBERED_CLUSTERS, MAX_NAMED_CLUSTERS = 30, 12
# The clusters' names are slanted if together they take more characters than this.
MAX_UNSLANTED_LENGTH = 60
# Font sizes, in points, and the width of a digit as a share of the size.
FONT_SIZE, MIN_FONT_SIZE, DIGIT_WIDTH = 9, 5, 0.68
POINTS_PER_INCH = 72
# The inches of a new figure: for a row, for the clusters' names, and for what is right of the map.
ROW_HEIGHT, FOOT_HEIGHT, RIGHT_WIDTH = 0.3, 1, 2


def draw_profile(
    ax: Axes | Figure | None, stats: ClusterStats, top: int, support: Bools | None
) -> Axes:
    """Color each cell by its effect, and write the cluster's mean or share in it.

    The overall means go to the right, and the clusters' shares of the table below. `support` marks
    the columns that the model selected, if it selects any.
    """
    k = len(stats.clusters)
    has_numbers = k <= MAX_NUMBERED_CLUSTERS
    shown = _round_robin_traits(stats, top)
    wanted, noun = _source_columns(stats, range(len(stats.traits))), "columns"
    if support is not None:
        wanted, noun = set(np.flatnonzero(support)), "selected columns"
        hidden = wanted - _source_columns(stats, shown)
        shown += _strongest_traits_of(stats, hidden)[: top - len(shown)]
    titles = [short_name(trait_title(stats, trait)) for trait in shown]
    texts = [_format_means(stats, trait, k if has_numbers else 0) for trait in shown]
    ticks = range(0, k, 1 if has_numbers else 1 + k // MAX_NAMED_CLUSTERS)
    names = [short_name(stats.cluster_names[i]) for i in ticks]
    are_slanted = max(map(len, names)) * len(names) > MAX_UNSLANTED_LENGTH
    ax = axes_or_new(ax, *_heat_map_inches(titles, texts, names, are_slanted))

    effects = stats.traits.effects[:, shown].T
    limit = float(np.clip(np.abs(effects).max(), *COLOR_LIMITS))
    image = ax.imshow(effects, "RdBu_r", aspect="auto", vmin=-limit, vmax=limit)
    ax.set_yticks(range(len(shown)), titles, parse_math=False)
    slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(ticks, names, parse_math=False, size=FONT_SIZE, **(slant if are_slanted else {}))
    ax.set_xlabel("cluster")
    if has_numbers:
        for row, (_, *means) in enumerate(texts):
            _write_row(ax, row, means, is_dark=np.abs(effects[row]) > DARK_SHARE * limit)
        _write_row(ax, len(shown), list(map(format_percent, stats.shares)), np.zeros(k, bool))
        ax.set_ylim(len(shown) + 0.5, -0.5)
        ax.set_yticks([len(shown)], ["share"], minor=True, style="italic")

    margin = ax.secondary_yaxis("right")
    margin.set_ticks(range(len(shown)), [overall for overall, *_ in texts], size=FONT_SIZE)
    margin.tick_params(length=0)
    heading = ax.annotate("overall", (1, 1), (3, 3), "axes fraction", "offset points")
    heading.set(style="italic", size=FONT_SIZE)
    if (n_shown := len(wanted & _source_columns(stats, shown))) < len(wanted):
        _add_note(ax, f"the top {n_shown:,} of {len(wanted):,} {noun}")
    ax.figure.colorbar(image, ax=ax, label="standard deviations from overall")
    return ax


def _round_robin_traits(stats: ClusterStats, top: int) -> list[int]:
    """Up to `top` traits: every cluster's strongest, then every cluster's second, and so on.

    Larger clusters choose first. The traits are returned cluster by cluster, so that the strong
    cells run down the diagonal.
    """
    largest_first = np.argsort(-stats.shares, kind="stable")[:MAX_NUMBERED_CLUSTERS].tolist()
    rankings = [stats.top_traits(cluster)[:top].tolist() for cluster in largest_first]
    complements = stats.traits.complements()
    chosen_by: dict[int, int] = {}
    for one_of_each in zip_longest(*rankings):
        for cluster, trait in zip(largest_first, one_of_each, strict=True):
            if trait is not None and complements[trait] not in chosen_by:
                chosen_by.setdefault(trait, cluster)
    return sorted(list(chosen_by)[:top], key=chosen_by.__getitem__)


def _strongest_traits_of(stats: ClusterStats, columns: set[int]) -> list[int]:
    """The strongest trait of each of some input columns, in any cluster, strongest first."""
    strengths = stats.strengths.max(axis=0)
    ranked = stats.traits.strongest_per_group(0, strengths, stats.traits.column).tolist()
    return [j for j in ranked if strengths[j] >= 0 and columns & _source_columns(stats, [j])]


def _source_columns(stats: ClusterStats, traits: Collection[int]) -> set[int]:
    """The input columns that some traits are about. A derived column stands for its sources."""
    positions = stats.traits.column[list(traits)].tolist()
    return {source for j in positions for source in stats.column(j).sources or [j]}


def _format_means(stats: ClusterStats, trait: int, n_clusters: int) -> list[str]:
    """A trait's overall mean, and then its means in the first clusters, as text."""
    traits = stats.traits
    means = [traits.overall_mean[trait], *traits.means[:n_clusters, trait]]
    is_plain = traits.kind[trait] == VALUE and traits.column[trait] not in stats.special
    return format_aligned(means) if is_plain else format_values(stats, trait, means)


def _heat_map_inches(
    titles: list[str], texts: list[list[str]], names: list[str], are_slanted: bool
) -> tuple[float, float]:
    """The width and height of a figure in which every number has its full size."""
    character = DIGIT_WIDTH * FONT_SIZE / POINTS_PER_INCH
    longest_name = max(map(len, names))
    flat, slanted = (0, longest_name) if are_slanted else (longest_name, 0)
    cell = character * max(len("100%"), flat, *(len(text) for row in texts for text in row))
    width = character * max(map(len, titles)) + 1.1 * cell * len(texts[0]) + RIGHT_WIDTH
    return width, ROW_HEIGHT * (len(titles) + 1) + FOOT_HEIGHT + character * slanted / 2


def _write_row(ax: Axes, row: int, texts: list[str], is_dark: Bools) -> None:
    """Write a text in each cell of a row, all in one size. A dash stands for no value."""
    texts = [text or "–" for text in texts]
    longest = max(map(len, texts))
    for column, text in enumerate(texts):
        ax.add_artist(CellText(column, row, text, longest, "white" if is_dark[column] else "black"))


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
        if size >= MIN_FONT_SIZE:
            self.set_fontsize(size)
            super().draw(renderer)


# --- The pictures of the report ---

# Text stays text, so that the browser draws any alphabet. With a fixed salt for the elements' IDs,
# a picture is the same file each time.
SVG_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "clustering"}
OPEN_FRAME = {"axes.spines.top": False, "axes.spines.right": False}
# The size of the scatter plot, and the least size of the heat map.
SCATTER_INCHES, HEAT_MAP_INCHES = (6.6, 4.8), (5, 3.6)
# The dots are rasterized at the first resolution. The second is that of CSS.
RASTER_DPI, CSS_DPI = 160, 96
# The heat map has two rows for each cluster, within these limits.
MIN_HEAT_MAP_ROWS, MAX_HEAT_MAP_ROWS = 12, 30


def report_pictures(labeled: LabeledTable, stats: ClusterStats) -> dict[str, Any]:
    """The `scatter` plot, whether it `is_projection`, and the `heat_map`, for `page.html`.

    The heat map is None if no cluster stands out. There is nothing if no column can be drawn.
    """
    groups = table_to_draw(labeled)
    if not groups.schema.may_cluster.any():
        return {}
    plane = best_plane(groups, labeled.model)
    scatter = _to_svg(lambda fig: draw_clusters(fig.subplots(), plane), SCATTER_INCHES)

    k, support, heat_map = len(stats.clusters), labeled.support, None
    if any(stats.stands_out(cluster) for cluster in range(k)):
        top = min(max(2 * k, MIN_HEAT_MAP_ROWS), MAX_HEAT_MAP_ROWS)
        heat_map = _to_svg(lambda fig: draw_profile(fig, stats, top, support), HEAT_MAP_INCHES)
    return {"scatter": scatter, "is_projection": plane.is_projection, "heat_map": heat_map}


def _to_svg(draw: Callable[[Figure], object], inches: tuple[float, float]) -> dict[str, Any]:
    """A picture's `data`, which is an SVG file in base64, and its natural `width` in pixels.

    It is drawn in a fixed style, on a figure that is not among pyplot's, which are the caller's.
    """
    with plt.style.context(["default", SVG_STYLE, OPEN_FRAME]), warnings.catch_warnings():
        # The browser supplies the glyphs that matplotlib's fonts lack.
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure, file = Figure(inches, layout="constrained"), io.BytesIO()
        draw(figure)
        figure.savefig(file, format="svg", dpi=RASTER_DPI, metadata={"Date": None})
    width = round(CSS_DPI * figure.get_figwidth())
    return {"data": base64.b64encode(file.getvalue()).decode(), "width": width}


# --- The look that all plots share ---

# Okabe and Ito's palette for the color-blind, without its faint yellow.
SAFE_COLORS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#333333")
BLUE, ORANGE, _, _, SKY, RED, _ = SAFE_COLORS
GRAY = "#BBBBBB"
# Further clusters take further colors, and are told apart by their markers too.
COLORS = (
    *SAFE_COLORS,
    *("#8C564B", "#9467BD", "#BCBD22", "#E41A1C", "#7FDB8A"),
    *("#F4A6C6", "#1B2A80", "#17BECF", "#FFD23F", "#8A0F5E"),
)
MARKERS = "os^Dv<>p"
# The color and the marker of noise, and then of each cluster. The numbers of colors and of markers
# are coprime, so every pair occurs once.
STYLES = [(GRAY, "."), *zip(COLORS * len(MARKERS), MARKERS * len(COLORS), strict=True)]


def axes_or_new(ax: Axes | Figure | None, width: float = 0, height: float = 0) -> Axes:
    """`ax` itself; or the axes of a new or an empty figure, enlarged to at least these inches."""
    if isinstance(ax, Axes):
        return ax
    figure = plt.figure(layout="constrained") if ax is None else ax
    figure.set_size_inches(np.maximum(figure.get_size_inches(), (width, height)))
    return figure.subplots()


def cluster_colors(clusters: Any) -> list[str]:
    """The color of each of these distinct labels. Noise is gray."""
    return [STYLES[style][0] for style in _cluster_styles(clusters)]


def _cluster_styles(clusters: Any) -> Ints:
    """For each distinct label, its position in STYLES."""
    noise = is_noise(clusters)
    return np.where(noise, 0, 1 + (np.cumsum(~noise) - 1) % (len(STYLES) - 1))


def _add_note(ax: Axes, text: str) -> None:
    """Say what a picture leaves out. The title in the middle stays free for the caller."""
    ax.set_title(text, loc="left", fontsize="small", color="#555555", parse_math=False)
