"""From format 1 to format 2."""

from typing import Any

from clustering._core.model import TAG


def to_2(plain: dict[str, Any]) -> None:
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
