"""Text for people: printed tables, numbers, and the wording that errors and warnings share."""

from __future__ import annotations

import inspect
import math
import re
import unicodedata
import warnings
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from html import escape
from typing import Any, TypeAlias

import numpy as np

from clustering._core.types import Frozen

# A printout stops after this many clusters. `to_frame` has them all.
MAX_LISTED_CLUSTERS = 60


class Printable(ABC):
    """What prints as one table or a few, in a terminal and in Jupyter, and has `to_frame`."""

    @abstractmethod
    def _printouts(self) -> list[Printout]:
        """The tables to print."""

    @abstractmethod
    def _frame_columns(self) -> dict[str, Any]:
        """The columns of `to_frame`, by name."""

    def to_frame(self) -> Any:
        """Return the table as a pandas DataFrame."""
        try:
            import pandas as pd
        except ImportError as error:
            raise ImportError("to_frame needs pandas. Run: pip install pandas") from error
        return pd.DataFrame(self._frame_columns())

    def __repr__(self) -> str:
        return "\n\n".join(printout.text() for printout in self._printouts())

    def _repr_html_(self) -> str:
        return "\n".join(printout.html() for printout in self._printouts())


class Printout(Frozen):
    """Headings, lines of cells, and notes to go below. A line with a first cell starts a group.

    All of it is plain text, and may be the user's: nothing needs escaping beforehand.
    """

    headings: Sequence[str]
    lines: Sequence[Sequence[str]]
    notes: Sequence[str] = ()
    # The headings of the columns that hold words. The others hold numbers, aligned on the right.
    words: Collection[str] = ()
    title: str = ""

    def text(self) -> str:
        """The table for a terminal."""
        lines = [[one_line(cell) for cell in line] for line in (self.headings, *self.lines)]
        widths = [max(map(width_of, column)) for column in zip(*lines, strict=True)]
        title = [one_line(self.title)] if self.title else []
        table = [self._text_line(line, widths) for line in lines if line]
        return "\n".join([*title, *table, *map(one_line, self.notes)])

    def html(self) -> str:
        """The table for Jupyter."""
        title = f"<strong>{_escaped(self.title)}</strong>" if self.title else ""
        head = f"<thead>{self._html_line(self.headings, 'th')}</thead>" if self.headings else ""
        body = "".join(self._html_line(line, "td") for line in self.lines)
        notes = "".join(f'<div style="font-size: smaller">{_escaped(x)}</div>' for x in self.notes)
        table = f"<table>{head}<tbody>{body}</tbody></table>"
        # Without these classes, Jupyter would typeset text between dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{title}{table}{notes}</div>'

    def _text_line(self, line: Sequence[str], widths: list[int]) -> str:
        cells = []
        for heading, cell, width in zip(self.headings, line, widths, strict=True):
            padding = " " * (width - width_of(cell))
            cells.append(cell + padding if heading in self.words else padding + cell)
        return "  ".join(cells).rstrip()

    def _html_line(self, line: Sequence[str], tag: str) -> str:
        row = '<tr style="border-top: 1px solid #999">' if line[0] else "<tr>"
        for heading, cell in zip(self.headings, line, strict=True):
            side = "left" if heading in self.words else "right"
            row += f'<{tag} style="text-align: {side}">{_escaped(cell)}</{tag}>'
        return f"{row}</tr>"


def note_on_hidden(total: int, n_shown: int, noun: str) -> list[str]:
    """The note for a printout that stops after `n_shown` items; none if it has them all."""
    hidden = counted(total - n_shown, f"more {noun}")
    return [f"see to_frame() for {hidden}"] if total > n_shown else []


def _escaped(text: str) -> str:
    """Some notebooks typeset between dollar signs anyway, unless each is an element of its own."""
    return escape(text, quote=False).replace("$", "<span>$</span>")


# --- Numbers ---


LEAST_DIGITS = 3
# Two numbers that differ by less than this share of their size differ only by rounding.
ROUNDING = 1e-13
# Thousands are set apart from this size on, so that a year is 1961.
GROUPED_FROM = 10_000
# Between these sizes, numbers read better without an exponent.
FIXED_FROM, FIXED_UP_TO = 1e-3, 1e15


def format_percent(share: float, decimals: int = 0) -> str:
    """A share as a percentage, which is 0% or 100% only if the share is none or all."""
    if np.isnan(share):
        return ""
    from_end = 100 * min(share, 1 - share)
    if from_end > 0:
        if round(share, 3) < 0.1:
            decimals = max(decimals, 1)
        while round(from_end, decimals) == 0:
            decimals += 1
    return f"{share:.{decimals}%}"


def format_number(value: float, digits: int = LEAST_DIGITS) -> str:
    """A number to this many digits, or to the nearest whole if that has more."""
    if 100 <= abs(value) < FIXED_UP_TO:
        whole_digits = len(str(round(abs(value))))
        digits = max(digits, whole_digits)
    separator = "," if abs(value) >= GROUPED_FROM else ""
    return f"{value:{separator}.{digits}g}"


def digits_to_tell_apart(a: float, b: float) -> int:
    """How many significant digits of a and b show the first two digits of their difference."""
    size = max(abs(a), abs(b))
    half_difference = abs(a / 2 - b / 2)  # The whole difference might overflow.
    if not half_difference > ROUNDING * size:
        return LEAST_DIGITS
    shared_digits = int(np.log10(size / half_difference / 2))
    return max(LEAST_DIGITS, shared_digits + 2)


def format_aligned(values: Sequence[float]) -> list[str]:
    """Numbers to compare at a glance: all with the decimals that the largest of them needs."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    size, digits = max(abs(low), abs(high)), digits_to_tell_apart(low, high)
    if not FIXED_FROM <= size < GROUPED_FROM:
        return ["" if np.isnan(value) else format_number(value, digits) for value in values]
    whole_digits = 1 + math.floor(math.log10(size))
    decimals = max(digits - whole_digits, 0)
    # Adding 0 turns the −0 of a rounded number into 0.
    return ["" if np.isnan(x) else f"{round(x, decimals) + 0:.{decimals}f}" for x in values]


# --- Users' text ---


# Unicode's categories of characters that take no room: combining marks and format codes.
ZERO_WIDTH = ("Mn", "Me", "Cf")
# Its East Asian widths of characters that take two cells: wide and full-width.
DOUBLE_WIDTH = ("W", "F")


def one_line(text: str) -> str:
    """The text with a space for each line break, tab or other control character."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", " ", text)


def shortened(text: str, length: int) -> str:
    """The text on one line of at most `length` characters. Names often differ only at the end."""
    text = one_line(text)
    if len(text) <= length:
        return text
    tail = length // 3
    head = length - tail - 1
    return f"{text[:head]}…{text[-tail:]}"


def width_of(text: str) -> int:
    """The number of cells that the text takes in a terminal."""
    visible = [each for each in text if unicodedata.category(each) not in ZERO_WIDTH]
    return sum(2 if unicodedata.east_asian_width(each) in DOUBLE_WIDTH else 1 for each in visible)


# --- Errors and warnings ---


# The names of a table's columns, or None if it has none.
Names: TypeAlias = Sequence[Any] | None
# A message lists no more items than this.
MAX_LISTED = 8
# A warning points at the first caller outside these packages.
INNER_PACKAGES = ("clustering", "sklearn", "joblib", "contextlib")


def column_title(names: Names, position: int) -> str:
    """A column as a message names it."""
    return repr(names[position]) if names else f"column {position}"


def counted(count: int, noun: str) -> str:
    """As in "1 row" and "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Sequence[str]) -> str:
    """The first few items, and the number of the others."""
    shown = ", ".join(items[:MAX_LISTED])
    n_hidden = len(items) - MAX_LISTED
    return f"{shown} and {n_hidden:,} more" if n_hidden > 0 else shown


def check_limit(what: str, amount: float, limit: float, cure: str) -> None:
    """Refuse an amount that is past a resource limit. `what` is the subject of the sentence."""
    if amount > limit:
        raise ValueError(f"{what} is {amount:,.12g}, past the limit of {limit:,.12g}. {cure}")


def warn_caller(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the user's own line, however deep the call is."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in INNER_PACKAGES:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
