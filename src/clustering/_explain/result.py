"""The base of what the public jobs return."""

from dataclasses import dataclass, fields
from typing import Any

from clustering._core.model import from_plain, to_plain
from clustering._core.public import PickledByPublicName
from clustering._estimators import pickles
from clustering._printing.printout import Printable


@dataclass(frozen=True, eq=False, repr=False)
class Result(PickledByPublicName, Printable):
    """Frozen fields that print as tables, and pickle as plain values under a format number.

    A subclass is a dataclass with these same options, and `clustering` exports it. Its fields are
    arrays, builtins and Records. No dict among them has the user's text for keys, as one of those
    could be taken for a Record's tag.
    """

    def __getstate__(self) -> dict[str, Any]:
        plain = {field.name: to_plain(getattr(self, field.name)) for field in fields(self)}
        return dict(plain, _pickle_format=pickles.PICKLE_FORMAT)

    def __setstate__(self, state: dict[str, Any]) -> None:
        plain = state.copy()
        found = plain.pop("_pickle_format", None)
        if found is None:
            plain = self._from_unnumbered(plain)
        else:
            pickles.refuse_newer_format(found, type(self).__name__)
        vars(self).update(from_plain(plain))

    @staticmethod
    def _from_unnumbered(state: dict[str, Any]) -> dict[str, Any]:
        """Today's plain fields, from those of a pickle that has no format number."""
        return state
