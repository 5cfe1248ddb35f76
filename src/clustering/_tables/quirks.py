"""Signs that a file was not read as its author meant. We name them, and parse nothing."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from clustering._tables.census import ColumnCensus

MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
CLOCK = r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([ap]m|z|utc|[+-]\d\d:?\d\d)?"
DAY = (
    r"\d{1,4}(?P<mark>[-/.])\d{1,2}(?P=mark)\d{1,4}|\d{4}-\d\d"
    rf"|(\d{{1,2}}[ -])?{MONTH}\.?[ -](\d{{1,2}},? )?\d{{2,4}}"
)
DATE = re.compile(rf"({DAY})([t ]{CLOCK})?|{CLOCK}", re.IGNORECASE)
# As in "-1.5e3", "1,5", "$1,200", "(40)", "1 200 €", "12%" and "39.1 mm".
DIGITS = r"[.,]?\d[\d.,'\s]*(e[-+]?\d+)?"
NUMBER = re.compile(rf"[-+−($€£¥\s]*{DIGITS}([-)%$€£¥\s]*|\s[a-z°]{{1,3}})", re.IGNORECASE)
# What people type for a missing value, and no one means as a level.
PLACEHOLDERS = {"?", "n/a", "#n/a", "nan", "null"}

NUMBERS, DATES, PLACEHOLDER, CASE = "numbers", "dates", "placeholder", "case"
HINTS = {
    NUMBERS: (
        "Numbers arrived as text, and were not read as numbers, in {}. Read the file with "
        "na_values, decimal or thousands set, or strip the symbols and use pandas.to_numeric. If "
        "they are codes, name them in categorical_features."
    ),
    DATES: (
        "Dates or times arrived as text, and were not read as dates, in {}. Convert them, as with "
        "pandas.to_datetime or parse_dates."
    ),
    PLACEHOLDER: (
        "A mark for a missing value was taken for a level in {}. Read the file with na_values set."
    ),
    CASE: (
        "Levels that differ only in letter case were kept apart in {}. If they are the same, use "
        ".str.lower(); if not, name the column in categorical_features."
    ),
}


class Quirk(NamedTuple):
    """How a column seems to have been misread: a key of HINTS, and the values that show it."""

    hint: str
    evidence: str


def quirk_of(census: ColumnCensus) -> Quirk | None:
    """The quirk of a column of text, if it has one."""
    ranked = census.counts.of_level.most_common() if census.counts else []
    frequent = [str(level) for level, _ in ranked]
    examples = [str(level) for level in census.examples]
    values = [text for text in examples if text and text.casefold() not in PLACEHOLDERS]
    if _mostly(DATE, values):
        return Quirk(DATES, repr(values[0]))
    if _mostly(NUMBER, values):
        culprits = [text for text in frequent + values if not _is_float(text)]
        return Quirk(NUMBERS, repr((culprits or values)[0]))
    first_spelling: dict[str, str] = {}
    for text in frequent:
        if text.casefold() in PLACEHOLDERS:
            return Quirk(PLACEHOLDER, repr(text))
        first = first_spelling.setdefault(text.casefold(), text)
        if first != text:
            return Quirk(CASE, f"{first!r} and {text!r}")
    return None


def refuse_unsplit_lines(names: Sequence[Any] | None, is_text: bool) -> None:
    """Refuse a table whose one column is named after a whole line of a file."""
    if names is None or len(names) != 1:
        return
    # With decimal commas, the last piece of such a line is a number.
    separators = ";\t|," if is_text else ";\t"
    for separator in separators:
        if separator in str(names[0]):
            raise ValueError(
                f"X has one column, {names[0]!r}, which seems to hold whole lines of a file. "
                f"Read the file with sep={separator!r}."
            )


def _mostly(pattern: re.Pattern[str], values: Sequence[str]) -> bool:
    return 2 * sum(bool(pattern.fullmatch(value)) for value in values) > len(values)


def _is_float(text: str) -> bool:
    return bool(re.fullmatch(r"[-+]?\d*\.?\d+", text))
