"""Older pickles of an IHSK, in their plain form."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from clustering._core.model import TAG
from clustering._core.types import Floats

# --- From format 2 to format 3 ---


def ihsk_2_to_3(plain: dict[str, Any]) -> None:
    """Convert the plain state in place."""
    model = plain.get("_model")
    if model is None:
        return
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


def _mixture_2_to_3(old: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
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


# --- From format 3 to format 4 ---

RENAMED_IN_4: dict[str, dict[str, str]] = {
    "ihsk.segments": {
        "clusters": "mixture",
        "blank_shares": "blank_probs",
        "other_view": "background_view",
        "others": "background",
        "selection": "inertia_view",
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
}


def _parts_by_kind(mixture: dict[str, Any]) -> dict[str, Any]:
    parts = mixture.pop("parts")
    mixture["numeric"] = tuple(part for part in parts if part[TAG] == "mixture.numbers")
    mixture["categorical"] = tuple(part for part in parts if part[TAG] == "mixture.categories")
    return mixture


RESHAPED_IN_4: dict[str, Callable[[dict[str, Any]], dict[str, Any]]] = {
    "mixture": _parts_by_kind,
    # A model of format 1 that was saved again in format 3. Its variance is NaN.
    "ihsk.centers_without_spread": lambda model: model | {TAG: "ihsk.nearest_center"},
}
