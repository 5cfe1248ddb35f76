"""The pickle format, and the conversion of older formats when a pickle is opened.

A pickle holds only arrays and builtins. In this *plain* form, a `Record` is a dict of its tag and
its fields. An older pickle goes up one format at a time, still in its plain form, so no other
module knows anything but today's models.

    format   release   how it differs from the one before
    1        1.0
    2        1.1       a schema, and models as records
    3        2.0       a t mixture in place of a Gaussian one; results are plain, and numbered
    4        3.0       renamed fields, and a class for each kind of column
"""

from __future__ import annotations

import re
import sys
from dataclasses import fields
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from clustering._core.model import PACKAGE, TAG, Record, from_plain, map_items, to_plain
from clustering._core.types import Floats
from clustering._tables.frames import is_lazy
from clustering._tables.schema import ColumnOverview

# Raise this when released state changes its names or its meaning, and add a step for it below.
PICKLE_FORMAT = 4

Plain: TypeAlias = dict[str, Any]


def to_pickle_state(state: Plain) -> Plain:
    """The attributes of an estimator or of a result, as they are pickled."""
    plain = {name: to_plain(value) if _is_ours(name) else value for name, value in state.items()}
    if is_lazy(plain.get("labels_")):  # Their Dask graph refers to all of X.
        del plain["labels_"]
    return dict(plain, _pickle_format=PICKLE_FORMAT)


def from_pickle_state(plain: Plain, public_class: str) -> Plain:
    """The inverse of `to_pickle_state`, for a pickle of any released format."""
    plain = plain.copy()
    found = plain.pop("_pickle_format", 2)  # Before format 3, a result had no number.
    if found > PICKLE_FORMAT:
        raise ValueError(
            f"This {public_class} was pickled in format {found}, and this version of clustering "
            f"reads formats up to {PICKLE_FORMAT}. Upgrade clustering to open it."
        )
    if found <= 1:
        _format_1_to_2(plain)
    if found <= 2:
        plain = _format_2_to_3(plain, public_class)
    if found <= 3:
        ours = {name: plain.pop(name) for name in list(plain) if _is_ours(name)}
        plain |= _format_3_to_4(ours, public_class)
    return {name: from_plain(value) if _is_ours(name) else value for name, value in plain.items()}


def _is_ours(name: str) -> bool:
    """Whether an attribute may hold records. Parameters never do, whatever they look like."""
    return name == "columns_" or (name.startswith("_") and not name.startswith("_sklearn"))


# --- From format 3 to format 4 ---

# Two tags joined others: that of prototypes with radii, and of an IHSK of 1.0 that 2.0 saved again.
MERGED_IN_4 = {"footprints": "landmarks", "ihsk.centers_without_spread": "ihsk.nearest_center"}
# The old and new names of fields, under the tag of a record or the name of a public class.
RENAMED_IN_4 = {
    # Models
    "landmarks": {"view": "projection", "reach": "max_distance", "reaches": "radii"},
    "places": {"landmarks": "prototypes"},
    "ihsk.nearest_center": {"landmarks": "prototypes"},
    "ihsk.segments": {
        "clusters": "mixture",
        "blank_shares": "blank_probs",
        "other_view": "background_projection",
        "others": "background",
        "selection": "inertia_projection",
        "view": "projection",
    },
    "mixture": {"shares": "mixing_weights"},
    "mixture.numbers": {"scaling": "standardizer", "freedom": "dof", "trust": "shrinkage"},
    "mixture.trust": {"at_most": "max_retained"},
    "mixture.categories": {"heaps": "point_masses", "log_chances": "log_probs"},
    "mixture.scaling": {
        "heaps": "point_masses",
        "feet": "asinh_shift",
        "knees": "asinh_scale",
        "deviations": "stds",
        "floors": "variance_floors",
    },
    "IHSK": {"_overview": "columns_"},
    "KMeans": {"_limited_rows": "_constrained_rows"},
    "stream": {"spread": "rms_error", "usual_spread": "rms_baseline"},
    # Tables
    "column": {"gap_words": "na_values", "is_forgotten": "is_redacted"},
    "schema": {"gap_words": "na_values", "made": "derived"},
    "overview": {"gap_shares": "missing_shares"},
    # Results
    "Profile": {"_seen": "_inputs", "_unseen": "_outcomes"},
    "findings": {
        "restates": "redundant_with",
        "ranges": "quantiles",
        "is_beyond_chance": "is_significant",
    },
    "traits": {
        "question": "kind",
        "known": "observed",
        "spreads": "stds",
        "overall": "overall_mean",
        "spread": "overall_std",
    },
    "ranges": {
        "of_clusters": "by_cluster",
        "own_inside": "cluster_coverage",
        "all_inside": "overall_coverage",
        "sampled": "sampled_share",
    },
    "Rules": {"_habits": "_column_stats"},
    "habits": {"has_gaps": "has_missing", "is_flag": "is_binary"},
    "range": {"takes_gaps": "takes_missing"},
    "among": {"takes_gaps": "takes_missing"},
    "Drift": {
        "_misfits": "_outlier_shares",
        "_has_more_misfits": "_has_more_outliers",
        "_moved": "_drifted",
        "_clocks": "_time_indexes",
    },
    "moved column": {"reading": "column", "moves": "changes"},
}


def _format_3_to_4(plain: Any, public_class: str = "") -> Any:
    """Rename and reshape every record in a plain value, the innermost first."""
    if type(plain) is not dict:
        return map_items(_format_3_to_4, plain)
    if plain.get(TAG) in MERGED_IN_4:
        plain = plain | {TAG: MERGED_IN_4[plain[TAG]]}
    tag = plain.get(TAG, public_class)
    new_names: Any = RENAMED_IN_4.get(tag, {})
    record = {new_names.get(name, name): _format_3_to_4(value) for name, value in plain.items()}
    match tag:
        case "column":
            return _column_3_to_4(record)
        case "mixture":
            parts = record.pop("parts")
            record["numeric"] = tuple(part for part in parts if part[TAG] == "mixture.numbers")
            record["categorical"] = tuple(part for part in parts if part[TAG] != "mixture.numbers")
        case "overview":
            for texts in record["uses"], record["remarks"]:
                texts.update({j: _reworded_in_4(text) for j, text in texts.items()})
    return record


def _reworded_in_4(text: str) -> str:
    """A use or a remark of the overview of columns. A column's name in it is left alone."""
    text = re.sub(r"^(selected, )?restates ", r"\1redundant with ", text)
    return re.sub(r"(^|(?<=; ))gaps for ([^;]+)", r"\2 read as missing", text)


def _column_3_to_4(column: Plain) -> Plain:
    """Format 3 had one class with the fields of every kind of column. Keep those of its kind."""
    kind = column["kind"].replace(" ", "_")
    if column.get("sources"):
        kind = "tag" if kind == "boolean" else "dummy_category"
    own = {field.name for field in fields(Record._by_tag[f"column.{kind}"])}
    return {TAG: f"column.{kind}"} | {name: column[name] for name in own & column.keys()}


# --- From format 2 to format 3 ---

# A category with this many levels may have had any number of rows in the rarer ones.
MAX_LEVELS_IN_2 = 128
# Format 3's codes for the kinds of trait.
_VALUE, _IS_MISSING, _IS_TRUE = 0, 3, 4


def _format_2_to_3(plain: Plain, public_class: str) -> Plain:
    if schema := plain.get("_schema"):
        # No word meant "missing". The defaults of the other new fields read as format 2 did.
        schema["gap_words"] = ()
        for column in schema["special"].values():
            column["unseen_share"] = float(len(column["levels"]) == MAX_LEVELS_IN_2)
    match public_class:
        case "IHSK" if plain.get("_model"):
            _ihsk_2_to_3(plain)
        case "KMeans":
            _kmeans_2_to_3(plain)
        case "Profile":
            return _profile_2_to_3(plain)
        case "Stability":
            plain["cluster_names"] = _cluster_names_in_2(plain["clusters"])
    return plain


def _kmeans_2_to_3(plain: Plain) -> None:
    if stream := plain.get("_stream"):
        # Micro-clusters had no counts of rows. To be safe, the lightest is taken for one row.
        stream["counts"] = stream["weights"] / stream["weights"].min(initial=np.inf)
    elif plain.get("_sizes") is None and "labels_" in plain:  # Format 1 had no sizes.
        sizes = np.bincount(plain["labels_"], minlength=len(plain["cluster_centers_"]))
        plain["_sizes"] = sizes.astype(np.float64)


def _ihsk_2_to_3(plain: Plain) -> None:
    model, schema = plain["_model"], plain["_schema"]
    if model[TAG] == "landmarks":  # Format 1 kept the centers, and not their spread.
        plain["_model"] = {TAG: "ihsk.nearest_center", "landmarks": model, "variance": np.nan}
    elif model[TAG] == "ihsk.mixture":
        view, clusters = _mixture_2_to_3(model["clusters"])
        other_view, others = _mixture_2_to_3(model["others"])
        model |= {TAG: "ihsk.segments", "blank_shares": np.sort(clusters["shares"])[::-1]}
        model.update(view=view, clusters=clusters, other_view=other_view, others=others)
        model["unseen_cost"] = 0.0
    plain["_centers"] = plain["cluster_centers_"]
    plain["_cluster_names"] = np.array([str(j) for j in range(plain["n_clusters_"])], object)

    # The overview is made as `fit` makes it today, and later steps leave a finished record alone.
    # Format 2 kept no shares of missing values, and no redundant columns.
    today, d = from_plain(_format_3_to_4(schema)), schema["n_columns"]
    unknown = np.full(d, np.nan)
    plain["_overview"] = ColumnOverview.of(today, plain["support_"], np.arange(d), unknown)


def _mixture_2_to_3(old: Plain) -> tuple[Plain, Plain]:
    """The view and the mixture. Format 2 had one scaling for all columns, with the numbers first.

    Its clusters were Gaussians with one covariance. Those are t distributions with infinite
    degrees of freedom, in which all clusters have the same variances.
    """
    scaling, (k, d) = old["scaling"], old["means"].shape
    columns = np.arange(len(scaling["columns"]))
    no_heaps, parts = np.full(len(columns), np.nan), []
    if d:
        steps = {name: scaling[name][:d] for name in ("feet", "knees", "means", "deviations")}
        steps.update(columns=columns[:d], heaps=no_heaps[:d], floors=np.zeros(d))
        variances, loadings = _variances_and_loadings(old["precision"])
        part = {TAG: "mixture.numbers", "scaling": {TAG: "mixture.scaling", **steps}, "weight": 1.0}
        part.update(means=old["means"], variances=np.tile(variances, (k, 1)), loadings=loadings)
        parts.append(part | {"freedom": 1e30})
    if d < len(columns):
        part = {TAG: "mixture.categories", "columns": columns[d:], "heaps": no_heaps[d:]}
        part.update(n_levels=scaling["n_levels"][d:], weight=1.0, log_chances=old["log_levels"])
        parts.append(part)
    view = {"columns": scaling["columns"], "origin": scaling["origins"], "scale": scaling["scales"]}
    return {TAG: "view", **view}, {TAG: "mixture", "shares": old["shares"], "parts": tuple(parts)}


def _variances_and_loadings(precision: Floats) -> tuple[Floats, Floats]:
    """The factor form: any correlation is its least eigenvalue times I, plus Λ Λᵀ."""
    if precision.ndim == 1:
        return 1 / precision, np.zeros((len(precision), 0))
    covariance = np.linalg.inv(precision)
    stds = np.sqrt(covariance.diagonal())
    eigenvalues, axes = np.linalg.eigh(covariance / np.outer(stds, stds))
    return stds**2, axes[:, 1:] * np.sqrt(eigenvalues[1:] - eigenvalues[0])


def _profile_2_to_3(state: Plain) -> Plain:
    """These releases had no percentiles but the median, no redundant columns and no tests."""
    old, medians = state.get("_details") or _profile_1_to_2(state)
    k, d = old.missing.shape
    traits = {TAG: "traits", **vars(old.traits), "spreads": np.full(old.traits.means.shape, np.nan)}
    kinds = np.array([vars(old.special[j])["kind"] if j in old.special else "" for j in range(d)])
    kinds, is_value = kinds[traits["column"]], traits["question"] == _VALUE
    traits["question"] = np.where(is_value & (kinds == "boolean"), _IS_TRUE, traits["question"])

    # The strengths, by which these releases ranked the traits each time that they printed them.
    effects, known, question = traits["effects"], traits["known"], traits["question"]
    strengths = np.abs(effects) * np.sqrt(known / state["sizes"][:, None])
    is_absent = ((question == _IS_MISSING) | old.is_word[traits["column"]]) & (effects < 0)
    is_one_row = (question != _VALUE) & (np.rint(traits["means"] * known) == 1) & (known > 1)
    strengths[is_absent | is_one_row & (effects > 0)] = 0
    strengths[:, is_value & (kinds == "ordered")] = -1

    # Of the three quantiles, only the median is known. Of the sample, only whether it was all rows.
    unknown = np.full((k, d), np.nan)
    ranges: Plain = {TAG: "ranges", "own_inside": unknown, "all_inside": unknown}
    ranges["of_clusters"] = np.stack([unknown, medians.of_clusters, unknown])
    ranges["overall"] = np.stack([unknown[0], medians.overall, unknown[0]])
    ranges["sampled"] = np.full(k, 0.0 if medians.is_sampled else 1.0)

    findings = {TAG: "findings", **{name: state[name] for name in ("clusters", "sizes", "shares")}}
    findings.update(names=state["columns"], cluster_names=_cluster_names_in_2(state["clusters"]))
    findings["special"] = {j: {TAG: "column", **vars(column)} for j, column in old.special.items()}
    findings.update(ranges=ranges, missing=old.missing, traits=traits, strengths=strengths)
    # No column is redundant, no range is narrow, and every trait is significant.
    findings.update(restates=np.arange(d), narrowness=np.zeros(effects.shape), n_effective=known)
    findings["is_beyond_chance"] = np.ones(effects.shape, bool)
    return {"_seen": findings, "_unseen": None, "top": state["top"]}


def _cluster_names_in_2(clusters: Any) -> list[str]:
    """No model had names for its clusters, so each is called by its label, and -1 is noise."""
    return ["noise" if str(label) in ("-1", "-1.0") else str(label) for label in clusters]


# --- From format 1 to format 2 ---


VIEW_FIELDS_IN_1 = "columns", "origin", "scale", "axes", "limits"


def _format_1_to_2(plain: Plain) -> None:
    """Format 1 had no schema, as all columns were numbers, and held its prototypes in a tuple."""
    if "n_features_in_" in plain:
        names = plain.get("feature_names_in_")
        plain["_schema"] = {TAG: "schema", "n_columns": plain["n_features_in_"], "special": {}}
        plain["_schema"]["names"] = None if names is None else tuple(map(str, names))
    if "_landmarks" in plain:
        points, labels, *steps = plain.pop("_landmarks")
        view = dict(zip(VIEW_FIELDS_IN_1, steps, strict=True)) | {TAG: "view"}
        model = {TAG: "landmarks", "points": points, "labels": labels, "view": view}
        moved = [name for name in ("unit", "centers", "reach") if f"_{name}" in plain]
        plain["_model"] = model | {name: plain.pop(f"_{name}") for name in moved}


def _profile_1_to_2(state: Plain) -> tuple[Any, Medians]:
    """Release 1.0 took only complete tables of numbers, and kept only the public attributes."""
    k, d = state["means"].shape
    traits = Traits(means=state["means"], overall=state["overall"], effects=state["effects"])
    traits.column, traits.level = np.arange(d), np.zeros(d, np.intp)
    traits.question = np.full(d, _VALUE)
    traits.known, traits.spread = np.outer(state["sizes"], np.ones(d)), np.full(d, np.nan)
    findings = Findings(special={}, traits=traits, missing=np.zeros((k, d)))
    findings.is_word = np.zeros(d, bool)
    return findings, Medians(np.full((k, d), np.nan), np.full(d, np.nan), is_sampled=False)


# --- Classes that older pickles name, in modules that are gone ---

# Only attributes are read from these, and from the `_tables.schema.Column` of a profile of 1.1.
Findings = Traits = SimpleNamespace


class Medians(NamedTuple):
    of_clusters: Floats
    overall: Floats
    is_sampled: bool


class Overview(ColumnOverview):
    """An `IHSK.columns_` that release 2.0 pickled on its own. It becomes a `ColumnOverview`."""

    def __setstate__(self, state: Plain) -> None:
        vars(self).update(_format_3_to_4(state, "overview"))
        object.__setattr__(self, "__class__", ColumnOverview)


# This module stands in for those that had the classes above, and the package for `Stability`'s.
for _module in "_explain.findings", "_explain.traits", "_explain.medians", "_tables.overview":
    sys.modules[f"{PACKAGE}.{_module}"] = sys.modules[__name__]
sys.modules[f"{PACKAGE}._explain.verdicts"] = sys.modules[PACKAGE]
