"""The answer of a fit, and the plain form in which it is pickled."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import Any, ClassVar

from clustering._core.rows import Rows
from clustering._core.types import Ints

# In the plain form of a record, the key under which its tag stands.
TAG = "record"


@dataclass(frozen=True, eq=False)
class Record:
    """Frozen fields: arrays, builtins, and other records.

    A subclass gives a tag, as in `class View(Record, tag="view")`. Pickles hold that tag and the
    names of the fields, so the class may move or be renamed. A new field needs a default.
    """

    _tag: ClassVar[str]
    _by_tag: ClassVar[dict[str, type["Record"]]] = {}

    def __init_subclass__(cls, tag: str | None = None) -> None:
        if tag is not None:
            cls._tag = tag
            Record._by_tag[tag] = cls


@dataclass(frozen=True, eq=False)
class Model(Record, ABC):
    """All that a fit has learned, and all that it takes to label a row."""

    @abstractmethod
    def label(self, block: Rows) -> Ints:
        """The cluster of each row."""


def to_plain(value: Any) -> Any:
    """The value, with each record in it turned into a dict of its tag and its fields."""
    if isinstance(value, Record):
        named = {field.name: getattr(value, field.name) for field in fields(value)}
        return {TAG: value._tag, **to_plain(named)}
    if type(value) is dict:
        return {key: to_plain(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(to_plain, value))
    return value


def from_plain(value: Any) -> Any:
    """The inverse of `to_plain`."""
    if type(value) is dict:
        named = {key: from_plain(item) for key, item in value.items()}
        if TAG not in named:
            return named
        kind = Record._by_tag[named.pop(TAG)]
        return kind(**named)
    if type(value) in (list, tuple):
        return type(value)(map(from_plain, value))
    return value
