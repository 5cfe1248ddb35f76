"""The pickle format: plain arrays and builtins under names, and the way up from older formats.

An older pickle is converted here, in its plain form, in which a record is a dict of its tag and its
fields. So the rest of the code knows only today's models.
"""

from __future__ import annotations

from typing import Any

from clustering._core.model import TAG, from_plain, to_plain
from clustering._migrations import delivering, ihsk, kmeans, mean_shift, profile, tables
from clustering._migrations.figures import stability_2_to_3 as stability_2_to_3
from clustering._migrations.ihsk import ihsk_2_to_3
from clustering._migrations.kmeans import kmeans_2_to_3
from clustering._migrations.mean_shift import mean_shift_2_to_3
from clustering._migrations.tables import schema_2_to_3
from clustering._tables.frames import is_lazy

# Raise this when released state changes its meaning, and convert the older state in
# `from_pickle_state`.
PICKLE_FORMAT = 4

_PARTS = delivering, ihsk, kmeans, mean_shift, profile, tables
# The old and new names of fields, under format 3's tag of a record or the name of a public class.
RENAMED_IN_4 = {tag: names for part in _PARTS for tag, names in part.RENAMED_IN_4.items()}
# What else changed, as a function of the renamed fields.
RESHAPED_IN_4 = {tag: change for part in _PARTS for tag, change in part.RESHAPED_IN_4.items()}

UP_FROM_2 = {"IHSK": ihsk_2_to_3, "KMeans": kmeans_2_to_3, "MeanShift": mean_shift_2_to_3}


def to_pickle_state(state: dict[str, Any]) -> dict[str, Any]:
    """An estimator's attributes, as they are pickled."""
    plain = {name: to_plain(value) if _is_ours(name) else value for name, value in state.items()}
    if is_lazy(plain.get("labels_")):  # They are a recipe that refers to all of X.
        del plain["labels_"]
    return dict(plain, _pickle_format=PICKLE_FORMAT)


def from_pickle_state(
    plain: dict[str, Any], defaults: dict[str, Any], estimator: str
) -> dict[str, Any]:
    """Invert `to_pickle_state`. A parameter that is newer than the pickle gets its default."""
    plain = plain.copy()
    found = plain.pop("_pickle_format")
    refuse_newer_format(found, estimator)
    if found <= 1:
        _format_1_to_2(plain)
    if found <= 2:
        UP_FROM_2[estimator](plain)
        schema_2_to_3(plain)
    if found <= 3:
        ours = {name: plain.pop(name) for name in list(plain) if _is_ours(name)}
        plain |= format_3_to_4(ours, estimator)
    state = {name: from_plain(value) if _is_ours(name) else value for name, value in plain.items()}
    return state | {name: value for name, value in defaults.items() if name not in state}


def format_3_to_4(plain: Any, public_class: str | None = None) -> Any:
    """Rename and reshape every record in a plain value, the innermost first."""
    if type(plain) in (list, tuple):
        return type(plain)(map(format_3_to_4, plain))
    if type(plain) is not dict:
        return plain
    tag = plain.get(TAG, public_class)
    new_names = RENAMED_IN_4.get(tag, {})
    renamed = {new_names.get(name, name): format_3_to_4(value) for name, value in plain.items()}
    return RESHAPED_IN_4[tag](renamed) if tag in RESHAPED_IN_4 else renamed


def refuse_newer_format(found: int, what: str) -> None:
    """Refuse what a later release has pickled."""
    if found > PICKLE_FORMAT:
        raise ValueError(
            f"This {what} was pickled in format {found}, and this version of clustering reads "
            f"formats up to {PICKLE_FORMAT}. Upgrade clustering to open it."
        )


def _is_ours(name: str) -> bool:
    return name.startswith("_") and not name.startswith("_sklearn")


# --- From format 1 to format 2.


def _format_1_to_2(plain: dict[str, Any]) -> None:
    """Format 1 had no schema, as all columns were numbers, and held landmarks by position."""
    if "n_features_in_" in plain:
        names = plain.get("feature_names_in_")
        plain["_schema"] = {
            TAG: "schema",
            "n_columns": plain["n_features_in_"],
            "names": None if names is None else tuple(map(str, names)),
            "is_mixed": False,
            "special": {},
        }
    if "_landmarks" in plain:
        points, labels, *steps = plain.pop("_landmarks")
        view = dict(zip(["columns", "origin", "scale", "axes", "limits"], steps, strict=True))
        plain["_model"] = {
            TAG: "landmarks",
            "points": points,
            "labels": labels,
            "view": {TAG: "view", **view},
            "unit": plain.pop("_unit", 1.0),
            "centers": plain.pop("_centers", None),
            "reach": plain.pop("_reach", None),
        }
