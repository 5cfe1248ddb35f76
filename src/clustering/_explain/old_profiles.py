"""The way up for profiles that were pickled without a format number.

Those of release 1.1 name private classes, in modules that are gone. This module answers to those
modules' names, with classes that only hold what the pickle gives them.
"""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

import numpy as np

from clustering._core.model import to_plain
from clustering._core.types import Floats
from clustering._explain.cluster_stats import (
    IS_TRUE,
    MEDIAN,
    VALUE,
    ClusterStats,
    Ranges,
    Traits,
    strengths,
)
from clustering._explain.labels import names_of
from clustering._tables.schema import Column, Kind

for _gone in "findings", "medians", "traits":
    sys.modules[f"clustering._explain.{_gone}"] = sys.modules[__name__]


class Findings:
    def __init__(self, **fields: Any) -> None:
        vars(self).update(fields)


PicklesTraits = Findings


class Medians(NamedTuple):
    of_clusters: Floats
    overall: Floats
    is_sampled: bool


def profile_fields(state: dict[str, Any]) -> dict[str, Any]:
    """A profile's plain fields. It knew no ranges, no restatements and nothing of chance."""
    old, medians = state.get("_details") or _details_of_numbers(state)
    k, d = old.missing.shape
    special = {j: Column(column.kind, column.levels) for j, column in old.special.items()}
    booleans = [j for j, column in special.items() if column.kind == Kind.BOOLEAN]
    is_flag = np.isin(old.traits.column, booleans) & (old.traits.question == VALUE)
    shape = old.traits.means.shape
    changed = {
        "question": np.where(is_flag, IS_TRUE, old.traits.question),
        "spreads": np.full(shape, np.nan),
    }
    new_traits = Traits(**vars(old.traits) | changed)

    ranges = Ranges.unknown(k, d)
    ranges.of_clusters[MEDIAN], ranges.overall[MEDIAN] = medians.of_clusters, medians.overall
    if medians.is_sampled:
        ranges.sampled[:] = 0  # The share is not known, only that it was less than all.
    narrowness = np.zeros(shape)
    seen = ClusterStats(
        clusters=state["clusters"],
        cluster_names=names_of(state["clusters"]),
        sizes=state["sizes"],
        shares=state["shares"],
        names=state["columns"],
        special=special,
        restates=np.arange(d),
        ranges=ranges,
        missing=old.missing,
        traits=new_traits,
        n_effective=new_traits.known,
        narrowness=narrowness,
        strengths=strengths(new_traits, state["sizes"], special, old.is_word, narrowness),
        is_beyond_chance=np.ones(shape, bool),
    )
    return {"_seen": to_plain(seen), "_unseen": None, "top": state["top"]}


def _details_of_numbers(state: dict[str, Any]) -> tuple[Any, Medians]:
    """A profile of release 1.0 was of numbers without gaps, and had only its public attributes."""
    k, d = state["means"].shape
    values = PicklesTraits(
        column=np.arange(d),
        question=np.full(d, VALUE),
        level=np.zeros(d, np.intp),
        known=np.outer(state["sizes"], np.ones(d)),
        means=state["means"],
        overall=state["overall"],
        spread=np.full(d, np.nan),
        effects=state["effects"],
    )
    old = Findings(special={}, traits=values, missing=np.zeros((k, d)), is_word=np.zeros(d, bool))
    return old, Medians(np.full((k, d), np.nan), np.full(d, np.nan), is_sampled=False)
