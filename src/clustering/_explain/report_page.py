"""Gather all that the page tells, as plain text and numbers, and fill the template with it."""

from __future__ import annotations

import base64
import io
import math
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib import style
from matplotlib.figure import Figure

from clustering._core.types import Floats
from clustering._explain.cluster_stats import (
    HIGH,
    IS_LEVEL,
    IS_TRUE,
    LOW,
    MANY_LEVELS,
    VALUE,
    ClusterStats,
    Traits,
)
from clustering._explain.data import SAMPLE_SEED, GroupedTable, LabeledTable, in_form, schema_of
from clustering._explain.figures import (
    COLORS,
    GRAY,
    best_plane,
    draw_clusters,
    draw_profile,
    groups_to_draw,
    styles_of,
)
from clustering._explain.labels import is_noise, names_of, reads_text, steps_of
from clustering._explain.profile import (
    MAX_OUTCOMES,
    intervals,
    is_narrow,
    level_of,
    span,
    title,
    worded,
    worth_telling,
)
from clustering._explain.rules import Line, Rules, rules_of
from clustering._explain.stability import Stability, assess, verdict
from clustering._formatting import MAX_LISTED_CLUSTERS, counted, format_percent, listed
from clustering._ihsk.screening import Verdict, screen
from clustering._tables.schema import Column, Kind, Overview


def render(
    title: str,
    labeled: LabeledTable,
    groups: GroupedTable,
    seen: ClusterStats,
    unseen: ClusterStats | None,
    top: int,
) -> str:
    """The page. `groups` is the first of the tables that `seen` describes."""
    column_lines, column_notes = columns_of(labeled, groups)
    has_structure = evidence_has_structure(labeled, groups)
    groups, seen = _without_people(groups, seen)
    rules = _rules(labeled, groups)
    stability = quick_stability(labeled, groups)
    shown = of(seen, groups, rules, stability, top)
    n_real = int((~is_noise(seen.clusters)).sum())
    model = steps_of(labeled.model)[-1]

    environment = Environment(
        loader=PackageLoader(__package__, ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(percent=format_percent, counted=counted, listed=listed)
    return environment.get_template("page.html").render(
        title=title,
        method=type(model).__name__ if hasattr(model, "fit") else None,
        n_rows=groups.n,
        n_clusters=n_real,
        is_weighted=labeled.sample_weight is not None,
        has_structure=has_structure,
        stability=stability,
        rules=rules,
        n_rules=sum(len(card.rules + card.minor_rules) for card in shown),
        rule_notes=rules._notes() if rules else [],
        cards=shown,
        n_hidden=len(seen.clusters) - len(shown),
        empty_clusters=_clusters_without_rows(model, seen),
        outcomes=outcomes_of(unseen, shown, top) if unseen else [],
        pictures=pictures_of(labeled, groups, seen),
        columns=column_lines,
        column_notes=column_notes,
    )


def _without_people(groups: GroupedTable, seen: ClusterStats) -> tuple[GroupedTable, ClusterStats]:
    """A minor level may be a person, so none is told, and a column of nothing else is set aside."""
    traits, is_minor = seen.traits, seen.is_minor_level
    with_others = traits.column[traits.asking(IS_LEVEL) & ~is_minor]
    like_ids = np.setdiff1d(traits.column[is_minor], with_others).tolist()
    own = (j for j in like_ids if j < groups.schema.n_columns)
    schema = groups.schema.with_columns(dict.fromkeys(own, Column(Kind.SET_ASIDE)))
    strengths = np.where(is_minor, -1, seen.strengths)
    return replace(groups, schema=schema), replace(seen, strengths=strengths)


def _rules(labeled: LabeledTable, groups: GroupedTable) -> Rules | None:
    """None for text, which no rule can read, and where there are too few or too many clusters."""
    is_allowed = groups.schema.folded(groups.schema.may_cluster)
    if labeled.is_table and labeled.support is not None:
        is_allowed &= labeled.support
    if labeled.is_table and is_allowed.any() and 1 < len(groups.clusters) <= MAX_LISTED_CLUSTERS:
        return rules_of(groups, is_allowed)
    return None


def _clusters_without_rows(model: Any, seen: ClusterStats) -> list[str]:
    n_fitted = len(getattr(model, "cluster_centers_", ()))
    return names_of([label for label in range(n_fitted) if label not in seen.clusters], model)


# --- What the page says of each cluster: words, and the places of small bars.


# A rule that finds less than this share of its cluster is folded away.
MINOR_RULE = 0.1
# The words for less and for more of a value, by the kind of its column.
DIRECTIONS = {
    Kind.DATE: ("earlier", "later"),
    Kind.TIME: ("earlier", "later"),
    Kind.DURATION: ("shorter", "longer"),
}


class Bar(NamedTuple):
    """A text, and the stretch of a track that stands for it, in percent of the track's length."""

    text: str
    start: float
    stop: float


class Trait(NamedTuple):
    """One way in which a cluster differs from all rows."""

    title: str
    direction: str
    own: Bar
    overall: Bar


class Card(NamedTuple):
    """One cluster."""

    code: int
    name: str
    color: str
    is_noise: bool
    size: int
    share: float
    traits: list[Trait]
    rules: list[Line]
    minor_rules: list[Line]
    typical: list[Cells]
    # The verdict of `stability`, if it was measured.
    stability: str | None

    @property
    def is_stable(self) -> bool:
        return self.stability in ("stable", "highly stable")


class Estimate(NamedTuple):
    """A cluster's mean in a column that the model never saw, its place, and its interval."""

    card: Card
    mean: str
    place: float
    interval: Bar


class Outcome(NamedTuple):
    """A column that the model never saw: its overall mean and place, and each card's."""

    title: str
    overall: str
    place: float
    estimates: list[Estimate]


def of(
    seen: ClusterStats,
    groups: GroupedTable,
    rules: Rules | None,
    stability: Stability | None,
    top: int,
) -> list[Card]:
    """A card for each cluster, or for the largest of very many. That of noise comes last."""
    noise = is_noise(seen.clusters)
    largest = np.argsort(-seen.shares, kind="stable")[:MAX_LISTED_CLUSTERS].tolist()
    codes = sorted(largest, key=lambda code: (noise[code], code))
    colors = [GRAY if style < 0 else COLORS[style % len(COLORS)] for style in styles_of(noise)]
    typical = typical_rows(seen, groups, codes)
    lines = rules._lines() if rules else []
    jaccard = dict(zip(stability.clusters, stability.jaccard, strict=True)) if stability else {}

    def card(code: int) -> Card:
        label, name = seen.clusters[code], seen.cluster_names[code]
        told = seen.worth_telling(code)[:top].tolist() if seen.stands_out(code) else []
        own = [line for line in lines if line.cluster == code]
        own.sort(key=lambda line: -line.share_of_cluster)
        n_major = max(sum(line.share_of_cluster >= MINOR_RULE for line in own), 1)
        return Card(
            code=code,
            name="In no cluster" if noise[code] else f"Cluster {name}" if name.isdigit() else name,
            color=colors[code],
            is_noise=noise[code],
            size=seen.sizes[code],
            share=seen.shares[code],
            traits=[_trait(seen, code, trait) for trait in told],
            rules=own[:n_major],
            minor_rules=own[n_major:],
            typical=[] if noise[code] else typical[code],
            stability=verdict(jaccard[label]) if label in jaccard else None,
        )

    return [card(code) for code in codes]


def outcomes_of(unseen: ClusterStats, cards: list[Card], top: int) -> list[Outcome]:
    """Each mean or share that is worth telling, for the clusters that have cards."""
    codes = [card.code for card in cards]
    all_low, all_high = intervals(unseen)
    found = []
    for trait in worth_telling(unseen, top)[:MAX_OUTCOMES]:
        overall, means = unseen.traits.overall[trait], unseen.traits.means[codes, trait]
        low, high = all_low[codes, trait], all_high[codes, trait]
        overall_text, *texts = worded(unseen, trait, [overall, *means])
        places, starts, stops, overall_places = _places([means, low, high, [overall] * len(codes)])
        estimates = [
            Estimate(card, texts[i], places[i], Bar(span(unseen, trait, low[i], high[i]), *ends))
            for i, (card, *ends) in enumerate(zip(cards, starts, stops, strict=True))
        ]
        found.append(Outcome(title(unseen, trait), overall_text, overall_places[0], estimates))
    return found


def _trait(seen: ClusterStats, cluster: int, trait: int) -> Trait:
    traits = seen.traits
    position, is_more = traits.column[trait], int(traits.effects[cluster, trait] > 0)
    means = traits.means[cluster, trait], traits.overall[trait]
    if traits.question[trait] != VALUE:
        own, overall = (Bar(worded(seen, trait, [mean])[0], 0, 100 * mean) for mean in means)
        return Trait(title(seen, trait), ("less often", "more often")[is_more], own, overall)

    column = seen.column(position)
    direction = DIRECTIONS.get(column.kind, ("lower", "higher"))[is_more]
    if is_narrow(seen, cluster, trait):
        direction = "in a narrow range"
    # A row for the whole table, and one for each cluster: a column has one scale on every card.
    ranges = np.vstack([seen.ranges.overall[:, position], seen.ranges.of_clusters[..., position].T])
    ends, places = ranges[:, [LOW, HIGH]], _places(ranges[:, [LOW, HIGH]])
    if np.isnan(ends[1 + cluster]).any():  # As for words.
        texts, lengths = worded(seen, trait, means), _places([*means, 0])
        own, overall = (Bar(f"mean {texts[i]}", lengths[-1], lengths[i]) for i in range(2))
        return Trait(title(seen, trait), direction, own, overall)

    def bar(row: int) -> Bar:
        low, high = (rounded(seen, position, end) for end in ends[row])
        return Bar(span(seen, trait, low, high), *places[row])

    return Trait(title(seen, trait), direction, bar(1 + cluster), bar(0))


def _places(values: object) -> Floats:
    """Where values lie between the least and the greatest of them, in percent. NaN stays."""
    halves = np.asarray(values, float) / 2  # Their whole range might overflow.
    least, greatest = np.fmin.reduce(halves, axis=None), np.fmax.reduce(halves, axis=None)
    return (halves - least) / (greatest - least or 1) * 100


# --- A few rows from the heart of each cluster, with nothing in them that names a row.


N_ROWS, N_COLUMNS = 3, 5
# They are chosen from about this many rows.
SAMPLED_ROWS = 5_000


class Cells(NamedTuple):
    """One column of a cluster's typical rows."""

    name: str
    texts: list[str]


def typical_rows(
    seen: ClusterStats, groups: GroupedTable, clusters: list[int]
) -> dict[int, list[Cells]]:
    """For each of some clusters, its most central rows, in the columns that tell most of it."""
    if groups.is_words:
        return {cluster: [] for cluster in clusters}
    traits = seen.traits
    shown = _columns_to_show(seen, clusters, groups.rows.n_columns)
    columns = np.array(sorted(set().union(*shown.values())), np.intp)
    sample = groups.sample(columns, SAMPLED_ROWS)

    found = {}
    for cluster, own in shown.items():
        rows = sample.points[sample.codes == cluster]
        own_traits = traits[np.isin(traits.column, own) & traits.asking(VALUE, IS_TRUE, IS_LEVEL)]
        cells = rows[:, columns.searchsorted(own_traits.column)]
        central = rows[np.argsort(_distances(cells, own_traits, cluster), kind="stable")[:N_ROWS]]
        spreads = dict(zip(own_traits.column, own_traits.spread, strict=True))
        found[cluster] = [
            Cells(str(seen.names[j]), [_text(seen, j, x, spreads[j]) for x in values])
            for j, values in zip(own, central[:, columns.searchsorted(own)].T, strict=True)
            if len(central)
        ]
    return found


def rounded(seen: ClusterStats, position: int, value: float) -> float:
    """A number to the digits that matter in its column, which are too few to look a row up by."""
    ranges = seen.ranges.of_clusters[..., position]
    half_widths = ranges[HIGH] / 2 - ranges[LOW] / 2
    if seen.column(position).kind != Kind.NUMBER or not (half_widths > 0).any():
        return value
    # Two digits of the narrowest typical range remain.
    return round(float(value), 1 - math.floor(math.log10(half_widths[half_widths > 0].min())))


def _columns_to_show(
    seen: ClusterStats, clusters: list[int], n_columns: int
) -> dict[int, list[int]]:
    """The columns that set each cluster apart beyond chance, and then those that set any apart."""
    strengths = np.where(seen.is_beyond_chance, seen.strengths, 0)
    greatest, columns = strengths.max(axis=0), seen.traits.column
    long = [j for j, column in seen.special.items() if len(column.levels) > MANY_LEVELS]
    allowed = np.flatnonzero((greatest > 0) & (columns < n_columns) & ~np.isin(columns, long))
    shown = {}
    for cluster in clusters:
        strongest_first = allowed[np.lexsort([-greatest[allowed], -strengths[cluster, allowed]])]
        shown[cluster] = list(dict.fromkeys(columns[strongest_first].tolist()))[:N_COLUMNS]
    return shown


def _distances(cells: Floats, traits: Traits, cluster: int) -> Floats:
    """How far each row is from the cluster's means. A gap counts as the whole table's mean."""
    return np.abs(traits.standardized(traits.measure(cells)) - traits.effects[cluster]).sum(axis=1)


def _text(seen: ClusterStats, position: int, value: float, spread: float) -> str:
    column = seen.column(position)
    if np.isnan(value):
        return "–"
    if column.levels:
        return str(level_of(column, value))
    if column.kind == Kind.BOOLEAN:
        return "yes" if value else "no"
    value = rounded(seen, position, value)
    # Beyond three digits, as in a latitude, all that the rounding has left are needed.
    return in_form(value, column, spread, digits=12 if column.kind == Kind.NUMBER else 3)


# --- Whether to believe the clusters: does the table have any, and do these come back?


# The verdict of a model that has none of its own comes from about this many rows, as IHSK's does.
SCREENED_ROWS = 5_000
# Stability is tried on tables of up to this many rows, which even a quadratic method fits quickly.
QUICK_ROWS = 5_000
# It takes this many refits, if the first shows that they need no more than this many seconds.
N_REFITS, QUICK_SECONDS = 10, 10


def evidence_has_structure(labeled: LabeledTable, groups: GroupedTable) -> bool | None:
    """Whether the table has clusters at all; None for words and sparse tables."""
    own = getattr(steps_of(labeled.model)[-1], "has_structure_", None)
    if own is not None:
        return bool(own)
    columns = np.flatnonzero(groups.schema.may_cluster)
    if groups.rows.is_sparse or groups.is_words or not len(columns):
        return None
    rows = groups.sample(columns, SCREENED_ROWS).points
    shuffled = np.random.default_rng(SAMPLE_SEED).permutation(rows)
    return screen(shuffled, groups.schema.n_levels[columns]).verdict is Verdict.CLUSTERS


def quick_stability(labeled: LabeledTable, groups: GroupedTable) -> Stability | None:
    """The model's stability; None if it would take long, or the model cannot be refitted."""
    is_small = groups.rows.in_memory and groups.n <= QUICK_ROWS
    has_several = (~is_noise(groups.clusters)).sum() > 1
    if not (is_small and has_several and hasattr(labeled.model, "get_params")):
        return None

    def assessed(n_refits: int) -> Stability:
        rng = np.random.default_rng(SAMPLE_SEED)
        return assess(labeled.model, labeled.X, labeled.sample_weight, n_refits, rng, n_jobs=None)

    try:
        start = time.process_time()
        assessed(1)
        is_quick = N_REFITS * (time.process_time() - start) <= QUICK_SECONDS
        return assessed(N_REFITS) if is_quick else None
    except ValueError:  # The page tells how to call `stability`, which then names the cause.
        return None


# --- How the columns were read: by the model, if it keeps a record of that, or else by the report.


# In a wider table than this, columns that were read and used alike share a line.
MAX_LINES = 25
# Such a line names this many of them.
MAX_NAMED = 40


class ColumnsLine(NamedTuple):
    """One column or several. `use` is empty if it is not known what the model made of them."""

    names: list[str]
    n_unnamed: int
    gaps: str
    read_as: str
    use: str
    remarks: str


def columns_of(
    labeled: LabeledTable, groups: GroupedTable
) -> tuple[list[ColumnsLine], tuple[str, ...]]:
    """The lines, and notes to go below. Text that is no table has neither."""
    if not labeled.is_table:
        return [], ()
    own = getattr(steps_of(labeled.model)[-1], "columns_", None)
    is_the_models = own is not None and schema_of(labeled.model) is not None
    overview = own if own is not None and is_the_models else _overview(groups)

    table = overview._frame_columns()
    n_columns = len(table["column"])
    alike: dict[tuple[str, str, str, int], list[int]] = {}
    for j in range(n_columns):
        use = table["use"][j] if is_the_models else ""
        apart = j if n_columns <= MAX_LINES else 0
        alike.setdefault((table["read_as"][j], use, table["remarks"][j], apart), []).append(j)

    lines = []
    for (read_as, use, remarks, _), positions in alike.items():
        names = [str(table["column"][j]) for j in positions[:MAX_NAMED]]
        least, most = (format_percent(end(table["gaps"][positions])) for end in (np.min, np.max))
        gaps = most if least == most else f"up to {most}"
        lines.append(ColumnsLine(names, len(positions) - len(names), gaps, read_as, use, remarks))
    return lines, overview.notes + (() if is_the_models else _note_on_ids(labeled, groups))


def _note_on_ids(labeled: LabeledTable, groups: GroupedTable) -> tuple[str, ...]:
    """A clusterer with no step before it, and no reading of its own, uses every column."""
    takes_all = hasattr(labeled.model, "fit") and len(steps_of(labeled.model)) == 1
    if takes_all and len(groups.schema.positions(Kind.SET_ASIDE)):
        return ("the model was given the columns that are set aside here, and may have used them",)
    return ()


def _overview(groups: GroupedTable) -> Overview:
    positions = np.arange(groups.schema.n_encoded)
    gap_shares = groups.shares @ groups.missing
    return Overview.of(groups.schema, groups.schema.may_cluster, positions, gap_shares)


# --- The page's plots, as images that it carries inside.


# Text stays text, so that the browser draws any alphabet. With a salt, a picture is the same file
# each time.
STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "clustering",
    "axes.spines.top": False,
    "axes.spines.right": False,
}
# The size of the picture of the rows, and the least size of the grid.
ROWS_INCHES, GRID_INCHES = (6.6, 4.8), (5, 3.6)
# Dots are drawn as pixels, at this many to the inch. A browser has 96.
DOTS_PER_INCH, PIXELS_PER_INCH = 160, 96
# The grid has two rows for each cluster, within these limits.
GRID_ROWS = (12, 30)


class Picture(NamedTuple):
    """An SVG image in base64, and its natural width in pixels."""

    data: str
    width: int


class Pictures(NamedTuple):
    """The rows as dots, whether that is a projection, and the profile's grid if there is one."""

    rows: Picture
    is_projection: bool
    grid: Picture | None


def pictures_of(labeled: LabeledTable, groups: GroupedTable, seen: ClusterStats) -> Pictures | None:
    """Draw them without pyplot, whose windows and figures are the caller's."""
    if any(map(reads_text, steps_of(labeled.model))):
        groups = groups_to_draw(labeled)
    if not groups.schema.may_cluster.any():
        return None
    plane = best_plane(groups, labeled.model)
    rows = _picture(lambda figure: draw_clusters(figure.subplots(), plane, groups), ROWS_INCHES)

    k = len(seen.clusters)
    top = min(max(2 * k, GRID_ROWS[0]), GRID_ROWS[1])
    grid = None
    if any(seen.stands_out(cluster) for cluster in range(k)):
        grid = _picture(
            lambda figure: draw_profile(figure, seen, top, labeled.support), GRID_INCHES
        )
    return Pictures(rows, plane.is_projection, grid)


def _picture(draw: Callable[[Figure], object], inches: tuple[float, float]) -> Picture:
    with style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure, image = Figure(inches, layout="constrained"), io.BytesIO()
        draw(figure)
        figure.savefig(image, format="svg", dpi=DOTS_PER_INCH, metadata={"Date": None})
    width = round(PIXELS_PER_INCH * figure.get_figwidth())
    return Picture(base64.b64encode(image.getvalue()).decode(), width)
