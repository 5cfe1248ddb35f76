"""Pickles that name a class as users import it, so that its file can move.

Setting the class's `__module__` would do that too, but `inspect.getsource` then looks in the wrong
file.
"""

from importlib import import_module
from typing import Any, SupportsIndex

PACKAGE = "clustering"


class PickledByPublicName:
    """Base of the classes that `clustering` exports. Users' subclasses pickle as any class does."""

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        reduced: Any = super().__reduce_ex__(protocol)
        make, arguments, *state = reduced
        if is_public(type(self)):
            make, arguments = _blank, (type(self).__name__,)
        return (make, arguments, *state)


def is_public(kind: type) -> bool:
    """Whether the package exports this class."""
    return getattr(import_module(PACKAGE), kind.__name__, None) is kind


def _blank(name: str) -> Any:
    """An instance of a public class, for a pickle to fill."""
    return object.__new__(getattr(import_module(PACKAGE), name))


_blank.__module__ = PACKAGE
