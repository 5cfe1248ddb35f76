"""From format 2 to format 3, for an IHSK.

Format 2's clusters were Gaussians with one covariance. That is a t distribution of infinite
freedom, in which all clusters have the same variances.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from clustering._core.model import TAG, Projection, from_plain, to_plain
from clustering._core.rows import Rows
from clustering._core.types import Floats
from clustering._ihsk.distributions import GAUSSIAN, Categories, Numbers, Part, Scaling
from clustering._ihsk.mixture import Mixture
from clustering._ihsk.model import MixtureModel, default_names
from clustering._ihsk.original import NearestCenter


def ihsk_2_to_3(plain: dict[str, Any]) -> None:
    """Convert the plain state in place."""
    model = plain.get("_model")
    if model is None:
        return
    if model[TAG] == "landmarks":
        plain["_model"] = to_plain(CentersWithoutSpread(from_plain(model), np.nan))
    elif model[TAG] == "ihsk.mixture":
        plain["_model"] = to_plain(_segments(model))
    plain["_centers"] = plain["cluster_centers_"]
    plain["_cluster_names"] = default_names([], plain["n_clusters_"])


@dataclass(frozen=True, eq=False)
class CentersWithoutSpread(NearestCenter, tag="ihsk.centers_without_spread"):
    """All that format 1 kept."""

    def _deviances(self, block: Rows) -> NoReturn:
        raise ValueError(
            "Probabilities and outlier scores need the clusters' spread, which this IHSK lacks "
            "because it was pickled by clustering 1.0. Refit it: call fit again."
        )


def _segments(model: dict[str, Any]) -> MixtureModel:
    view, clusters = _mixture(model["clusters"])
    other_view, others = _mixture(model["others"])
    blank_shares = np.sort(clusters.shares)[::-1]
    selection = from_plain(model["selection"])
    return MixtureModel(
        view, clusters, blank_shares, other_view, others, selection, unseen_cost=0.0
    )


def _mixture(components: dict[str, Any]) -> tuple[Projection, Mixture]:
    """Format 2 had one scaling for all columns, with the numbers first."""
    old, means = components["scaling"], components["means"]
    places, (k, d) = np.arange(len(old["columns"])), means.shape
    no_heaps = np.full(len(places), np.nan)
    parts: list[Part] = []
    if d:
        steps = (old[name][:d] for name in ("feet", "knees", "means", "deviations"))
        scaling = Scaling(places[:d], no_heaps[:d], *steps, floors=np.zeros(d))  # type: ignore[misc]
        variances, loadings = _variances_and_loadings(components["precision"])
        parts.append(Numbers(scaling, 1.0, means, np.tile(variances, (k, 1)), loadings, GAUSSIAN))
    if d < len(places):
        log_chances = components["log_levels"]
        parts.append(Categories(places[d:], old["n_levels"][d:], no_heaps[d:], 1.0, log_chances))
    view = Projection(old["columns"], old["origins"], old["scales"])
    return view, Mixture(components["shares"], tuple(parts))


def _variances_and_loadings(precision: Floats) -> tuple[Floats, Floats]:
    """Any correlation is its least eigenvalue on the diagonal, plus axes for all the rest."""
    if precision.ndim == 1:
        return 1 / precision, np.zeros((len(precision), 0))
    covariance = np.linalg.inv(precision)
    deviations = np.sqrt(covariance.diagonal())
    spreads, axes = np.linalg.eigh(covariance / np.outer(deviations, deviations))
    return deviations**2, axes[:, 1:] * np.sqrt(spreads[1:] - spreads[0])


RENAMED_IN_4: dict[str, dict[str, str]] = {}
RESHAPED_IN_4: dict[str, Callable[[dict[str, Any]], dict[str, Any]]] = {}
