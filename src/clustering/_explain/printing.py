"""A table of text, laid out for a terminal or for Jupyter."""

import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

MAX_LISTED_CLUSTERS = 60
# Unicode's categories of characters that take no room: combining marks and format codes.
ZERO_WIDTH = ("Mn", "Me", "Cf")
# Its East Asian widths of characters that take two cells: wide and full-width.
DOUBLE_WIDTH = ("W", "F")


@dataclass(frozen=True)
class Printout:
    """Headings, lines of cells, and notes to go below. A line with a first cell starts a group."""

    headings: Sequence[str]
    lines: Sequence[Sequence[str]]
    notes: Sequence[str]
    # The headings of the columns that hold words. The others hold numbers, aligned on the right.
    words: Collection[str]

    def text(self) -> str:
        """The table for a terminal."""
        lines = [[one_line(cell) for cell in line] for line in (self.headings, *self.lines)]
        widths = [max(map(width_of, column)) for column in zip(*lines, strict=True)]
        table = [self._text_line(line, widths) for line in lines]
        notes = [one_line(note) for note in self.notes]
        return "\n".join(table + notes)

    def html(self) -> str:
        """The table for Jupyter."""
        head = self._html_line(self.headings, "th")
        body = "".join(self._html_line(line, "td") for line in self.lines)
        caption = "<br>".join(_as_html(note) for note in self.notes)
        return (
            '<table class="tex2jax_ignore mathjax_ignore">'
            f'<caption style="caption-side: bottom; text-align: left">{caption}</caption>'
            f"<thead>{head}</thead><tbody>{body}</tbody></table>"
        )

    def _text_line(self, line: Sequence[str], widths: list[int]) -> str:
        cells = []
        for heading, cell, width in zip(self.headings, line, widths, strict=True):
            padding = " " * (width - width_of(cell))
            cells.append(cell + padding if heading in self.words else padding + cell)
        return "  ".join(cells).rstrip()

    def _html_line(self, line: Sequence[str], tag: str) -> str:
        cells = []
        for heading, cell in zip(self.headings, line, strict=True):
            side = "left" if heading in self.words else "right"
            cells.append(f'<{tag} style="text-align: {side}">{_as_html(cell)}</{tag}>')
        rule = ' style="border-top: 1px solid #999"' if line[0] else ""
        return f"<tr{rule}>{''.join(cells)}</tr>"


def data_frame(columns: dict[str, Any]) -> Any:
    """The columns as a pandas DataFrame."""
    try:
        import pandas as pd
    except ImportError as error:
        raise ImportError("to_frame needs pandas. Run: pip install pandas") from error
    return pd.DataFrame(columns)


def one_line(text: str) -> str:
    """The text with a space for each line break, tab or other control character."""
    breaks = ("Cc", "Zl", "Zp")
    return "".join(" " if unicodedata.category(each) in breaks else each for each in text)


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


def _as_html(text: str) -> str:
    # Jupyter would typeset text between dollar signs, unless they are in separate elements.
    return escape(text).replace("$", "<span>$</span>")
