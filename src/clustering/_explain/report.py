"""The report: a clustering explained on one self-contained page of HTML.

This module gathers what the page says, as plain text and numbers, and the Jinja template
`page.html` lays it out. The sections below follow those of the page:

1. The summary: whether the table has clusters at all, their stability, and the rules' fidelity.
2. A card for each cluster, with its traits, a few representative rows, and its rules.
3. The outcomes, which are the columns that the model never saw, with confidence intervals.
4. Two pictures, which `figures` draws.
5. How each column was read.

A page is meant to be passed on. It has only what `_tables.disclosure` allows.

Jinja2 and matplotlib are extras, so they and `figures` are imported only when a page is made.
"""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, NamedTuple
from xml.etree.ElementTree import Element, tostring

import numpy as np

from clustering._base import NONE, Constraint, one_of
from clustering._core.types import Floats
from clustering._explain.cluster_stats import HIGH, IS_LEVEL, IS_TRUE, LOW, VALUE, ClusterStats
from clustering._explain.data import (
    SAMPLE_SEED,
    GroupedTable,
    LabeledTable,
    PublicResult,
    schema_of,
)
from clustering._explain.labels import cluster_names_of, is_noise, n_fitted_clusters, pipeline_steps
from clustering._explain.profile import (
    MAX_OUTCOMES,
    Profile,
    confidence_intervals,
    format_range,
    format_values,
    is_narrow,
    level_of,
    profile_of,
    top_outcomes,
    trait_title,
)
from clustering._explain.rules import Rules, fit_rules
from clustering._explain.segmentation import Segmentation
from clustering._explain.stability import Resampler, Stability, verdict
from clustering._formatting import MAX_LISTED_CLUSTERS, Printout, counted, format_percent, listed
from clustering._ihsk.screening import Verdict, screen
from clustering._tables.columns import BooleanColumn, Column, NumberColumn, SetAsideColumn
from clustering._tables.disclosure import TIMES, coarsened
from clustering._tables.frames import column_names
from clustering._tables.schema import ColumnOverview

DEFAULT_TITLE = "Cluster report"
# The most traits on a cluster's card, and the most levels of an outcome. It is `profile`'s default.
TOP = 4

TEXT = Constraint("a string", lambda value: isinstance(value, str))
TEXTS = Constraint(
    "a dict whose values are strings",
    lambda value: isinstance(value, Mapping) and all(map(TEXT.allows, value.values())),
)
MEASURED = Constraint("a result of metrics.stability", lambda value: isinstance(value, Stability))


def report(
    model: Any,
    X: Any,
    *,
    title: str | None = None,
    sample_weight: Any = None,
    stability: Stability | Literal["auto"] | None = "auto",
    notes: Mapping[str, str] | None = None,
    column_labels: Mapping[Any, str] | None = None,
    row_name: str = "rows",
) -> Report:
    """Explain a clustering on one page, for a reader who has never heard of the method.

    The HTML page says whether the table has cluster structure at all. It gives each cluster's size,
    distinctive columns, rules and a few typical rows, and then two plots and how each column was
    read. It shows no ID or free text, and the same input always gives the same page. It needs
    Jinja2 and matplotlib, which the ``report`` extra installs.

    Parameters
    ----------
    model : fitted clusterer or array-like of shape (n_samples,)
        Any clusterer or pipeline, or the rows' labels, as for `profile`.
    X : table of shape (n_samples, n_features)
        The raw data, as for `profile`. Columns that the model never saw, such as churn, get a
        section of their own.
    title : str, default=None
        The page's heading. If None, it is "Cluster report".
    sample_weight : array-like of shape (n_samples,), default=None
        Each row's weight, as for `profile`.
    stability : "auto", Stability or None, default="auto"
        "auto" measures the clusters' stability by ten refits, if the table has at most 5,000 rows
        and a million cells. For a larger table, pass the result of `metrics.stability`. None saves
        the time of the refits, and the page then says that stability was not tested.
    notes : dict, default=None
        A sentence of your own for some clusters, by name: ``{"gold": "Call these first."}``.
    column_labels : dict, default=None
        Display names for some columns, by their names in X: ``{"body_mass_g": "Weight (g)"}``.
    row_name : str, default="rows"
        What the page calls the rows, in the plural, such as "customers".

    Returns
    -------
    Report
        The page. Jupyter shows it, and its `save` method writes it to a file.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from clustering import KMeans, report
    >>> X = load_iris(as_frame=True).data
    >>> page = report(KMeans(3, random_state=0).fit(X), X, title="Irises")
    >>> page.save("irises.html")  # doctest: +SKIP
    """
    if not find_spec("jinja2") or not find_spec("matplotlib"):
        raise ImportError(
            "report needs Jinja2 and matplotlib, the extra clustering[report]. "
            "Run: pip install jinja2 matplotlib"
        )
    title = (TEXT | NONE).check("title", title) or DEFAULT_TITLE
    row_name = TEXT.check("row_name", row_name).strip() or "rows"
    notes = (TEXTS | NONE).check("notes", notes) or {}
    notes = {str(name): note for name, note in notes.items()}
    column_labels = (TEXTS | NONE).check("column_labels", column_labels) or {}
    (MEASURED | one_of("auto") | NONE).check("stability", stability)

    labeled = LabeledTable.of(model, X, "report", sample_weight)
    labeled = replace(labeled, hides_ids=True, column_labels=column_labels)
    groups, known = labeled.descriptive_tables[0], np.arange(n_fitted_clusters(model))
    _refuse_unknown("notes", notes, groups.cluster_names + cluster_names_of(known, model))
    columns = column_names(labeled.X_full) or [f"x{j}" for j in range(groups.schema.n_columns)]
    _refuse_unknown("column_labels", column_labels, columns)
    if len({column_labels.get(name, name) for name in columns}) < len(set(columns)):
        raise ValueError("column_labels gives two columns the same name. Give each its own.")
    measured = _stability_to_show(stability, labeled)
    profile = profile_of(labeled, TOP)
    html = _render(labeled, profile, measured, title=title, rows=row_name, notes=notes)
    return Report(title, html, profile)


def _refuse_unknown(parameter: str, given: Collection[Any], known: list[Any]) -> None:
    """A misspelled name would otherwise leave the page without the caller's words, in silence."""
    if unknown := [repr(name) for name in given if name not in known]:
        choices = listed([repr(name) for name in dict.fromkeys(known)])
        raise ValueError(f"{parameter} has unknown names: {listed(unknown)}. Use any of {choices}.")


class Report(PublicResult, repr=False):
    """One page that explains a clustering to someone who did not make it.

    This is the result of `report`. Jupyter shows the page, and `save` writes it. In a terminal it
    prints as the clusters' profile, which `to_frame` returns for pandas.

    Attributes
    ----------
    title : str
        The page's heading.
    """

    title: str
    _html: str
    _profile: Profile

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the page as one HTML file that needs no network.

        Parameters
        ----------
        path : str or path-like
            The file to write. An existing file is replaced, but is left intact if writing fails.

        Returns
        -------
        pathlib.Path
            The file's absolute path.
        """
        target = Path(path).expanduser().resolve()
        if not target.parent.is_dir():
            raise FileNotFoundError(f"There is no folder {target.parent}. Create it first.")
        if target.is_dir():
            raise IsADirectoryError(f"{target} is a folder. Give the name of a file in it.")
        # A draft beside the target is on the same file system, so the replacement is atomic.
        with TemporaryDirectory(dir=target.parent) as folder:
            draft = Path(folder, target.name)
            draft.write_text(self._html, "utf-8", "replace")
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        return target

    def _printouts(self) -> list[Printout]:
        first, *others = self._profile._printouts()
        return [replace(first, title=f"{self.title} (call save(path) for the full page)"), *others]

    def _frame_columns(self) -> dict[str, Any]:
        return self._profile._frame_columns()

    def _repr_html_(self) -> str:
        # An iframe keeps the page's styles and the notebook's apart.
        style = "width: 100%; height: 45em; border: 1px solid #ccc"
        frame = Element("iframe", srcdoc=self._html, title=self.title, style=style, sandbox="")
        return tostring(frame, encoding="unicode", method="html")


def _render(
    labeled: LabeledTable, profile: Profile, stability: Stability | None, **callers_words: Any
) -> str:
    """Fill in `page.html`. Every value is escaped, as it may be the caller's text."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    from clustering._explain.figures import cluster_colors, report_pictures

    loader = PackageLoader(__package__, "")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    environment.trim_blocks = environment.lstrip_blocks = True
    environment.filters.update(percent=format_percent, counted=counted, listed=listed)

    groups, inputs, outcomes = labeled.descriptive_tables[0], profile._inputs, profile._outcomes
    rules = _fit_rules_if_possible(labeled, groups)
    cards = list(_make_cards(inputs, groups, rules, stability))
    clusterer = pipeline_steps(labeled.model)[-1]
    without_rows = [j for j in range(n_fitted_clusters(clusterer)) if j not in inputs.clusters]
    is_method = hasattr(clusterer, "fit") and not isinstance(clusterer, Segmentation)
    return environment.get_template("page.html").render(
        **callers_words,
        method=type(clusterer).__name__ if is_method else None,
        n_rows=groups.n_rows,
        n_clusters=int((~is_noise(inputs.clusters)).sum()),
        is_weighted=labeled.sample_weight is not None,
        has_structure=_has_structure(clusterer, groups),
        sliced=clusterer._sliced_segments() if isinstance(clusterer, Segmentation) else [],
        stability=stability,
        rules=rules,
        n_rules=sum(len(card["rules"] + card["minor_rules"]) for card in cards),
        rule_notes=replace(rules, _withheld=())._notes() if rules else [],
        withheld=[str(inputs.names[j]) for j in inputs.withheld],
        cards=cards,
        names=inputs.cluster_names,
        colors=cluster_colors(inputs.clusters),
        n_hidden=len(inputs.clusters) - len(cards),
        empty_clusters=cluster_names_of(without_rows, clusterer),
        outcomes=list(_describe_outcomes(outcomes, cards)) if outcomes else [],
        pictures=report_pictures(labeled, inputs),
        columns=_describe_columns(labeled, groups) if labeled.is_table else None,
    )


# --- The summary ---

# Unless the model has tested for cluster structure, that is done on about this many rows.
SCREENED_ROWS = 5_000
# Limits on the time that a page takes. Stability is measured by this many refits, on a table of up
# to this many rows, which even a quadratic method fits quickly, and this many cells if it is dense.
N_REFITS, MAX_STABILITY_ROWS, MAX_STABILITY_CELLS = 10, 5_000, 10**6


def _has_structure(clusterer: Any, groups: GroupedTable) -> bool | None:
    """The test for cluster structure: the model's own result, or else that of IHSK's screening.

    It is None for words and sparse tables, which the screening does not take.
    """
    if getattr(clusterer, "has_structure_", None) is not None:
        return bool(clusterer.has_structure_)
    columns = np.flatnonzero(groups.schema.may_cluster)
    if groups.rows.is_sparse or groups.is_words or not len(columns):
        return None
    rows = groups.sample(columns, SCREENED_ROWS).X
    shuffled = np.random.default_rng(SAMPLE_SEED).permutation(rows)
    return screen(shuffled, groups.schema.n_levels[columns]).verdict is Verdict.CLUSTERS


def _fit_rules_if_possible(labeled: LabeledTable, groups: GroupedTable) -> Rules | None:
    """Rules on the selected columns; None for text, and for too few or too many clusters."""
    if not labeled.is_table or not 1 < groups.k <= MAX_LISTED_CLUSTERS:
        return None
    is_allowed = groups.schema.to_input_columns(groups.schema.may_cluster)
    if labeled.support is not None:
        is_allowed &= labeled.support
    return fit_rules(groups, is_allowed) if is_allowed.any() else None


def _stability_to_show(asked: Stability | str | None, labeled: LabeledTable) -> Stability | None:
    """The caller's result; or for "auto" a new one, if the table is small and the model refits."""
    groups = labeled.descriptive_tables[0]
    is_real = ~is_noise(groups.clusters)
    if isinstance(asked, Stability):
        own, n_fitted = set(groups.clusters[is_real]), n_fitted_clusters(labeled.model)
        is_same_table = asked.sizes.sum() + asked.n_noise == groups.n_rows
        # On other rows the sizes say nothing, and only the names can tell.
        is_alike = list(asked.cluster_names) == cluster_names_of(asked.clusters, labeled.model)
        if is_same_table:
            is_alike = np.array_equal(asked.sizes, groups.sizes[is_real])
        if not is_alike or not own <= set(asked.clusters) <= own.union(range(n_fitted)):
            raise ValueError("stability is of other clusters. Pass metrics.stability(model, X).")
        return asked
    n_cells = 0 if groups.rows.is_sparse else groups.n_rows * groups.rows.n_columns
    is_small = groups.n_rows <= MAX_STABILITY_ROWS and n_cells <= MAX_STABILITY_CELLS
    if asked and is_small and is_real.sum() > 1 and hasattr(labeled.model, "get_params"):
        rng = np.random.default_rng(SAMPLE_SEED)
        with suppress(ValueError):  # `metrics.stability` names the cause.
            return Resampler(labeled.model, labeled.X, labeled.sample_weight, rng).assess(N_REFITS)
    return None


# --- A card for each cluster ---

# A rule that covers less than this share of its cluster is folded away. It is a heuristic.
MINOR_RULE_SHARE = 0.1


class Bar(NamedTuple):
    """A text, and the two ends of the bar that shows it, in percent of the track's length."""

    text: str
    start: float
    stop: float


def _make_cards(
    stats: ClusterStats, groups: GroupedTable, rules: Rules | None, stability: Stability | None
) -> Iterator[dict[str, Any]]:
    """A card for each cluster, or for the largest of very many. That of noise comes last."""
    noise = is_noise(stats.clusters)
    largest = np.argsort(-stats.shares, kind="stable")[:MAX_LISTED_CLUSTERS].tolist()
    codes = sorted(largest, key=lambda code: (noise[code], code))
    representatives = {} if groups.is_words else _representative_rows(stats, groups, codes)
    all_rules = sorted(rules._summaries() if rules else [], key=lambda x: -x.share_of_cluster)
    jaccard = dict(zip(stability.clusters, stability.jaccard, strict=True)) if stability else {}

    for code in codes:
        label, name = stats.clusters[code], stats.cluster_names[code]
        # A name of only numbers, as unnamed clusters and their edits have, gets a noun.
        title = f"Cluster {name}" if re.fullmatch(r"\d[\d +]*", name) else name
        traits = stats.top_traits(code)[:TOP].tolist() if stats.stands_out(code) else []
        own_rules = [rule for rule in all_rules if rule.cluster == code]
        n_major = max(sum(rule.share_of_cluster >= MINOR_RULE_SHARE for rule in own_rules), 1)
        rating = verdict(jaccard[label]) if label in jaccard else None
        yield {
            "code": code,
            "name": "In no cluster" if noise[code] else title,
            "size": stats.sizes[code],
            "share": stats.shares[code],
            "traits": [_describe_trait(stats, code, trait) for trait in traits],
            "rules": own_rules[:n_major],
            "minor_rules": own_rules[n_major:],
            "representatives": None if noise[code] else representatives.get(code),
            "stability": rating,
            "is_stable": rating in ("stable", "highly stable"),
        }


def _describe_trait(stats: ClusterStats, cluster: int, trait: int) -> dict[str, Any]:
    """One way in which a cluster differs from the whole table, such as "age" and "higher".

    It has a bar for the cluster and one for the table. They show shares; or a number's typical
    ranges, or its means if it has none.
    """
    traits, title, j = stats.traits, trait_title(stats, trait), stats.traits.column[trait]
    means = traits.means[cluster, trait], traits.overall_mean[trait]
    less, more = stats.column(j).comparatives
    # A range for each cluster, and a last one for the whole table. All of them set the scale, so
    # that a column has the same one on every card.
    by_cluster, of_table = stats.quantiles.by_cluster, stats.quantiles.overall
    ranges = np.vstack([by_cluster[..., j].T, of_table[:, j]])[:, [LOW, HIGH]]

    if traits.kind[trait] != VALUE:
        less, more = "less often", "more often"
        bars = [Bar(format_percent(share), 0, 100 * share) for share in means]
    elif np.isnan(ranges[cluster]).any():  # Words, for one, have no quantiles.
        texts, (*stops, zero) = format_values(stats, trait, means), _to_percent([*means, 0])
        bars = [Bar(f"mean {text}", zero, stop) for text, stop in zip(texts, stops, strict=True)]
    else:
        ends = _to_percent(ranges)
        bars = [Bar(format_range(stats, trait, *ranges[i]), *ends[i]) for i in (cluster, -1)]
    direction = (less, "in a narrow middle range", more)[1 + _side_of(stats, cluster, trait)]
    return {"title": title, "direction": direction, "own": bars[0], "overall": bars[1]}


def _side_of(stats: ClusterStats, cluster: int, trait: int) -> int:
    """Whether a cluster is low (-1) or high (1) in a trait, or in the middle (0).

    In a skewed column every mean is near the table's, in standard deviations. So a cluster that
    stands out more by its typical range is on the side where that reaches the end of the table's.
    If it reaches neither, its whole range must be on one side of the table's median.
    """
    by_mean, j = 1 if stats.traits.effects[cluster, trait] > 0 else -1, stats.traits.column[trait]
    low, _, high = stats.quantiles.by_cluster[:, cluster, j].tolist()
    least, median, greatest = stats.quantiles.overall[:, j].tolist()
    if not is_narrow(stats, cluster, trait):
        return by_mean
    if low <= least or high >= greatest:
        return (high >= greatest) - (low <= least) or by_mean
    return int(low > median) - int(high < median)


def _to_percent(values: object) -> Floats:
    """Min-max scaling of all values together, 100 (x − min) / (max − min). NaN stays NaN."""
    halves = np.asarray(values, float) / 2  # The range of the values themselves might overflow.
    least, greatest = np.fmin.reduce(halves, axis=None), np.fmax.reduce(halves, axis=None)
    return (halves - least) / (greatest - least or 1) * 100


# --- Representative rows ---

# A card has room for this many rows, in this many columns.
N_SHOWN_ROWS, N_SHOWN_COLUMNS = 3, 5
# A resource limit: they are chosen from a sample of about this many rows.
CANDIDATE_ROWS = 5_000
# Several numbers of one row say more than one does, so each is rounded to within the values of this
# larger share of its cluster's rows.
SHOWN_NEIGHBOR_SHARE = 0.1


def _representative_rows(
    stats: ClusterStats, groups: GroupedTable, clusters: list[int]
) -> dict[int, list[tuple[Any, list[str]]]]:
    """For each of some clusters, the rows nearest to its mean, as text, column by column.

    The distance is the Manhattan distance over the standardized traits of the columns that are
    shown. A missing value counts as the mean of the whole table, and so would seem near. Hence
    the rows come first whose values are missing only where most of the cluster's are.
    """
    # The columns that set a cluster apart significantly, and then those that set any apart. Those
    # past the end of `groups` are words.
    strengths = np.where(stats.is_significant, stats.strengths, 0)
    greatest = strengths.max(axis=0)
    allowed = np.flatnonzero((greatest > 0) & (stats.traits.column < groups.rows.n_columns))
    columns_of = {}
    for cluster in clusters:
        ranked = allowed[np.lexsort([-greatest[allowed], -strengths[cluster, allowed]])]
        columns_of[cluster] = list(dict.fromkeys(stats.traits.column[ranked]))[:N_SHOWN_COLUMNS]
    columns = np.array(sorted(set().union(*columns_of.values())), np.intp)
    sample = groups.sample(columns, CANDIDATE_ROWS)

    candidates = stats.traits[stats.traits.is_kind(VALUE, IS_TRUE, IS_LEVEL)]
    representatives = {}
    for cluster in np.intersect1d(clusters, sample.codes).tolist():
        shown = columns_of[cluster]
        rows = sample.X[sample.codes == cluster][:, columns.searchsorted(shown)]
        traits = candidates[np.isin(candidates.column, shown)]
        cells = rows[:, [shown.index(j) for j in traits.column]]
        distances = np.abs(traits.standardize(traits.evaluate(cells)) - traits.effects[cluster])
        n_atypical = (np.isnan(rows) != (np.isnan(rows).mean(axis=0) > 1 / 2)).sum(axis=1)
        nearest = rows[np.lexsort([distances.sum(axis=1), n_atypical])[:N_SHOWN_ROWS]]

        is_time = np.isin(shown, groups.schema.positions(*TIMES))
        rounded = coarsened(nearest, np.sort(rows, axis=0), is_time, SHOWN_NEIGHBOR_SHARE)
        nearest = np.where(groups.schema.n_levels[shown], nearest, rounded)
        stds = dict(zip(traits.column, traits.overall_std, strict=True))
        representatives[cluster] = [
            (stats.names[j], [_format_cell(stats.column(j), value, stds[j]) for value in values])
            for j, values in zip(shown, nearest.T, strict=True)
        ]
    return representatives


def _format_cell(column: Column, value: float, std: float) -> str:
    """One value of a real row, in a column whose standard deviation is `std`."""
    if np.isnan(value):
        return "–"
    if column.levels:
        return str(level_of(column, value))
    if isinstance(column, BooleanColumn):
        return "yes" if value else "no"
    # A number keeps every digit that the rounding has left. A latitude needs more than three.
    return column.format(value, std, digits=12 if isinstance(column, NumberColumn) else 3)


# --- Outcomes ---


def _describe_outcomes(stats: ClusterStats, cards: list[Any]) -> Iterator[dict[str, Any]]:
    """The most informative outcomes: the overall mean, and the mean and interval for each card.

    Each outcome has its own scale, and the position of a mean is in percent of that.
    """
    codes = [card["code"] for card in cards]
    all_lows, all_highs = confidence_intervals(stats)
    for trait in top_outcomes(stats, TOP)[:MAX_OUTCOMES]:
        overall, means = stats.traits.overall_mean[trait], stats.traits.means[codes, trait]
        lows, highs = all_lows[codes, trait], all_highs[codes, trait]
        dots, starts, stops, line = _to_percent([means, lows, highs, [overall] * len(codes)])
        overall_text, *texts = format_values(stats, trait, [overall, *means])
        intervals = map(Bar, map(partial(format_range, stats, trait), lows, highs), starts, stops)
        estimates = list(zip(cards, texts, dots, intervals, strict=True))
        title = trait_title(stats, trait)
        yield {"title": title, "overall": overall_text, "position": line[0], "estimates": estimates}


# --- How the columns were read ---

# To keep the page short, in a table of more columns than this, those that were read and used alike
# share a line. Such a line names at most this many of them.
MAX_COLUMN_LINES, MAX_NAMED_COLUMNS = 25, 40


def _describe_columns(labeled: LabeledTable, groups: GroupedTable) -> dict[str, Any]:
    """How the model read the columns or, if it keeps no record of that, how the report did."""
    steps, schema = pipeline_steps(labeled.model), groups.schema
    overview = getattr(steps[-1], "columns_", None) if schema_of(labeled.model) else None
    support = labeled.support if len(steps) == 1 else None
    shows_use = overview is not None or support is not None
    if overview is None:
        not_redundant, missing_shares = np.arange(schema.n_encoded), groups.shares @ groups.missing
        used = schema.may_cluster if support is None else schema.to_encoded_columns(support)
        overview = ColumnOverview.of(schema, used, not_redundant, missing_shares)
    notes = list(overview.notes)
    # A clusterer with no step before it, and no reading of its own, uses every column.
    uses_all = hasattr(labeled.model, "fit") and len(steps) == 1 and not shows_use
    if uses_all and len(schema.positions(SetAsideColumn)):
        notes.append("the model was given the columns that are set aside, and may have used them")
    lines = list(_column_lines(overview._frame_columns(), groups.names, shows_use))
    return {"lines": lines, "notes": notes, "shows_use": shows_use}


def _column_lines(table: dict[str, Any], labels: list[Any], shows_use: bool) -> Iterator[Any]:
    """A line for each column of an overview; or in a wide table, for each set that are alike.

    `labels` are the names that the page has for the columns. A line has some of those, the number
    of its other columns, their share of missing values, their kind, their use and their remarks.
    """
    label_of = dict(zip(map(str, table["column"]), labels, strict=False))
    alike: dict[tuple[str, str, str, int], list[int]] = {}
    for j, use in enumerate(table["use"]):
        lead, phrase, source = use.partition("redundant with ")
        use = f"{lead}{phrase}{label_of.get(source, source)}" if shows_use else ""
        own_line = j if len(table["use"]) <= MAX_COLUMN_LINES else 0
        alike.setdefault((table["read_as"][j], use, table["remarks"][j], own_line), []).append(j)

    for (read_as, use, remarks, _), members in alike.items():
        names = [labels[j] for j in members[:MAX_NAMED_COLUMNS]]
        least, most = (format_percent(end(table["gaps"][members])) for end in (np.min, np.max))
        missing = most if least == most else f"up to {most}"
        yield names, len(members) - len(names), missing, read_as, use, remarks
