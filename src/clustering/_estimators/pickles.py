"""The pickle format: plain arrays and builtins under names, and the way up from older formats."""

from typing import Any

from clustering._core.labeling import Landmarks
from clustering._core.model import from_plain, to_plain
from clustering._core.views import View
from clustering._tables.frames import is_lazy
from clustering._tables.learn import plain_names
from clustering._tables.schema import Schema

# Raise this when released state changes its meaning, and convert the older state in `opened`.
PICKLE_FORMAT = 2


def saved(state: dict[str, Any]) -> dict[str, Any]:
    """An estimator's attributes, as they are pickled."""
    plain = {name: to_plain(value) if _is_ours(name) else value for name, value in state.items()}
    if is_lazy(plain.get("labels_")):  # They are a recipe that refers to all of X.
        del plain["labels_"]
    return dict(plain, _pickle_format=PICKLE_FORMAT)


def opened(plain: dict[str, Any], defaults: dict[str, Any], user: str) -> dict[str, Any]:
    """The inverse of `saved`. A parameter that is newer than the pickle gets its default."""
    state = {name: from_plain(value) if _is_ours(name) else value for name, value in plain.items()}
    found = state.pop("_pickle_format")
    if found > PICKLE_FORMAT:
        raise ValueError(
            f"This {user} was pickled in format {found}, and this version of clustering reads "
            f"formats up to {PICKLE_FORMAT}. Upgrade clustering to open it."
        )
    if found == 1:
        _upgrade_from_1(state)
    return state | {name: value for name, value in defaults.items() if name not in state}


def _is_ours(name: str) -> bool:
    return name.startswith("_") and not name.startswith("_sklearn")


def _upgrade_from_1(state: dict[str, Any]) -> None:
    """Format 1 had no schema, as all columns were numbers, and held landmarks by position."""
    if "n_features_in_" in state:
        names = plain_names(state.get("feature_names_in_"))
        state["_schema"] = Schema(state["n_features_in_"], names)
    if "_landmarks" in state:
        points, labels, columns, origin, scale, axes, limits = state.pop("_landmarks")
        state["_model"] = Landmarks(
            points=points,
            labels=labels,
            view=View(columns=columns, origin=origin, scale=scale, axes=axes, limits=limits),
            unit=state.pop("_unit", 1.0),
            centers=state.pop("_centers", None),
            reach=state.pop("_reach", None),
        )
