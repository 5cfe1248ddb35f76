"""Whether a raw cell has one of some levels, however it is spelled."""

from collections.abc import Collection, Sequence
from typing import Any

from sqlglot import exp

from clustering._explain.rules.sql.cells import LARGEST, RawColumn, number, replaced
from clustering._tables.labels import MAX_EXACT_INTEGER


def has_level(raw: RawColumn, codes: Collection[int]) -> Any:
    """The cell is the level of one of these codes."""
    column = raw.column
    levels: list[Any] = [column.levels[code] for code in sorted(codes)]
    if not _is_text(raw):
        if any(isinstance(each, bool) or abs(each) > MAX_EXACT_INTEGER for each in levels):
            return is_among(raw.stored(), levels)
        # pandas stores a category in SQLite as text, whatever its levels are.
        return is_among(exp.cast(raw.stored(), "DOUBLE"), [number(float(each)) for each in levels])

    others = [text for text, code in column.spellings.items() if code in codes]
    spellings = [*map(str, levels), *others]
    if not column.ignores_case:
        return is_among(raw.text(), spellings)
    text = raw.text()
    if any(" " in each for each in spellings):
        text = replaced(text, "  ", " ")
        spellings = [each.replace("  ", " ") for each in spellings]
    return is_among(exp.Lower(this=text), _in_lower_case(spellings))


def has_other_level(raw: RawColumn, codes: Collection[int]) -> Any:
    """The cell is no gap, and none of these levels."""
    if _is_text(raw):
        gap_words = raw.gap_words - {str(level).casefold() for level in raw.column.levels}
        is_known = exp.not_(is_among(exp.Lower(this=raw.text()), sorted(gap_words)))
    elif all(isinstance(level, bool) for level in raw.column.levels):
        is_known = exp.not_(raw.stored().is_(exp.null()))
    else:
        is_known = exp.cast(raw.stored(), "DOUBLE") <= number(LARGEST)
    return exp.and_(exp.not_(has_level(raw, codes)), is_known)


def is_among(value: Any, options: Sequence[Any]) -> Any:
    """Options are nodes, or builtins to make literals of."""
    if len(options) == 1:
        return value.eq(options[0])
    return value.isin(*options) if options else exp.false()


def _is_text(raw: RawColumn) -> bool:
    return any(isinstance(level, str) for level in raw.column.levels)


def _in_lower_case(spellings: list[str]) -> list[Any]:
    """Databases differ on the case of letters beyond ASCII. SQLite leaves them as they are.

    So the database lowers such text on both sides, and is given each usual way to write it.
    """
    ways = str, str.lower, str.upper, str.title, str.capitalize
    texts = {way(text) for text in spellings for way in ways}
    plain = sorted({text.lower() for text in texts if text.isascii()})
    return [
        *plain,
        *(exp.Lower(this=exp.convert(text)) for text in sorted(texts) if not text.isascii()),
    ]
