"""Older formats of a Profile. Releases 1.0 and 1.1 pickled it without a format number."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from clustering._core.model import TAG
from clustering._core.types import Floats

RENAMED_IN_4: dict[str, dict[str, str]] = {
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
}
RESHAPED_IN_4: dict[str, Callable[[dict[str, Any]], dict[str, Any]]] = {}


class _Attributes:
    """Holds whatever attributes a pickle gives it."""

    def __init__(self, **attributes: Any) -> None:
        vars(self).update(attributes)


class _Medians(NamedTuple):
    of_clusters: Floats
    overall: Floats
    is_sampled: bool


# A profile of release 1.1 names three private classes, in modules that are gone. Stand-ins answer
# to those names. It also names `_tables.schema.Column`, of which only the attributes are read.
for _name, _class in {"Findings": _Attributes, "Traits": _Attributes, "Medians": _Medians}.items():
    _module = ModuleType(f"clustering._explain.{_name.lower()}")
    setattr(_module, _name, _class)
    sys.modules[_module.__name__] = _module

# Format 3's codes for the kinds of trait.
_VALUE, _IS_MISSING, _IS_TRUE = 0, 3, 4


def profile_2_to_3(state: dict[str, Any]) -> dict[str, Any]:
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

    ranges: dict[str, Any] = {
        TAG: "ranges",
        "of_clusters": np.full((3, k, d), np.nan),
        "overall": np.full((3, d), np.nan),
        "own_inside": np.full((k, d), np.nan),
        "all_inside": np.full((k, d), np.nan),
        # The share that was sampled is not known, only whether it was less than all.
        "sampled": np.full(k, 0.0 if medians.is_sampled else 1.0),
    }
    ranges["of_clusters"][1], ranges["overall"][1] = medians.of_clusters, medians.overall
    findings = {name: state[name] for name in ("clusters", "sizes", "shares")} | {
        TAG: "findings",
        "cluster_names": cluster_names_in_2(state["clusters"]),
        "names": state["columns"],
        "special": {j: {TAG: "column", **vars(column)} for j, column in old.special.items()},
        "restates": np.arange(d),
        "ranges": ranges,
        "missing": old.missing,
        "traits": traits,
        "n_effective": known,
        "narrowness": np.zeros(effects.shape),
        "strengths": strengths,
        "is_beyond_chance": np.ones(effects.shape, bool),
    }
    return {"_seen": findings, "_unseen": None, "top": state["top"]}


def cluster_names_in_2(clusters: Any) -> list[str]:
    """No model had names for its clusters, so each is called by its label, and -1 is noise."""
    return ["noise" if str(label) in ("-1", "-1.0") else str(label) for label in clusters]


def _profile_1_to_2(state: dict[str, Any]) -> tuple[Any, _Medians]:
    """Release 1.0 took only complete tables of numbers, and kept only the public attributes."""
    k, d = state["means"].shape
    traits = _Attributes(
        column=np.arange(d),
        question=np.full(d, _VALUE),
        level=np.zeros(d, np.intp),
        known=np.outer(state["sizes"], np.ones(d)),
        spread=np.full(d, np.nan),
        **{name: state[name] for name in ("means", "overall", "effects")},
    )
    is_word = np.zeros(d, bool)
    findings = _Attributes(special={}, traits=traits, missing=np.zeros((k, d)), is_word=is_word)
    return findings, _Medians(np.full((k, d), np.nan), np.full(d, np.nan), is_sampled=False)
