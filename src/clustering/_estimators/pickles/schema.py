"""From format 2 to format 3, for any estimator's schema."""

from typing import Any


def from_2(plain: dict[str, Any]) -> None:
    """In format 2 no word was a gap. Every other new field reads as format 2 did by default."""
    if plain.get("_schema") is not None:
        plain["_schema"] = plain["_schema"] | {"gap_words": ()}
