"""The pickle format: plain arrays and builtins under names, and the way up from older formats.

An older pickle is converted here, in its plain form, in which a record is a dict of its tag and its
fields. So the rest of the code knows only today's models.
"""

from typing import Any

from clustering._core.model import from_plain, to_plain
from clustering._estimators.pickles import format_1, ihsk, kmeans, mean_shift, schema
from clustering._tables.frames import is_lazy

# Raise this when released state changes its meaning, and convert the older state in `opened`.
PICKLE_FORMAT = 3

UP_FROM_2 = {"IHSK": ihsk.from_2, "KMeans": kmeans.from_2, "MeanShift": mean_shift.from_2}


def saved(state: dict[str, Any]) -> dict[str, Any]:
    """An estimator's attributes, as they are pickled."""
    plain = {name: to_plain(value) if _is_ours(name) else value for name, value in state.items()}
    if is_lazy(plain.get("labels_")):  # They are a recipe that refers to all of X.
        del plain["labels_"]
    return dict(plain, _pickle_format=PICKLE_FORMAT)


def opened(plain: dict[str, Any], defaults: dict[str, Any], estimator: str) -> dict[str, Any]:
    """The inverse of `saved`. A parameter that is newer than the pickle gets its default."""
    plain = plain.copy()
    found = plain.pop("_pickle_format")
    refuse_newer_format(found, estimator)
    if found <= 1:
        format_1.to_2(plain)
    if found <= 2:
        UP_FROM_2[estimator](plain)
        schema.from_2(plain)
    state = {name: from_plain(value) if _is_ours(name) else value for name, value in plain.items()}
    return state | {name: value for name, value in defaults.items() if name not in state}


def refuse_newer_format(found: int, what: str) -> None:
    """Refuse what a later release has pickled."""
    if found > PICKLE_FORMAT:
        raise ValueError(
            f"This {what} was pickled in format {found}, and this version of clustering reads "
            f"formats up to {PICKLE_FORMAT}. Upgrade clustering to open it."
        )


def _is_ours(name: str) -> bool:
    return name.startswith("_") and not name.startswith("_sklearn")
