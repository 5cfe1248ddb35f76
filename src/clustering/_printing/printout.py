"""A table of text, laid out for a terminal or for Jupyter, and the base of what prints as one."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

from clustering._printing.text import one_line, width_of

# A printout stops after this many clusters. `to_frame` has them all.
MAX_LISTED_CLUSTERS = 60


@dataclass(frozen=True)
class Printout:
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
        notes = [one_line(note) for note in self.notes]
        return "\n".join(title + table + notes)

    def html(self) -> str:
        """The table for Jupyter."""
        # Without these classes, Jupyter would typeset text between dollar signs.
        whole = Element("div", {"class": "tex2jax_ignore mathjax_ignore"})
        if self.title:
            _add_text(whole, "strong", self.title)
        table = SubElement(whole, "table")
        self._add_line(SubElement(table, "thead"), self.headings, "th")
        body = SubElement(table, "tbody")
        for line in self.lines:
            self._add_line(body, line, "td")
        for note in self.notes:
            _add_text(whole, "div", note, style="font-size: smaller")
        return tostring(whole, encoding="unicode", method="html")

    def _text_line(self, line: Sequence[str], widths: list[int]) -> str:
        cells = []
        for heading, cell, width in zip(self.headings, line, widths, strict=True):
            padding = " " * (width - width_of(cell))
            cells.append(cell + padding if heading in self.words else padding + cell)
        return "  ".join(cells).rstrip()

    def _add_line(self, parent: Element, line: Sequence[str], tag: str) -> None:
        row = SubElement(parent, "tr", {"style": "border-top: 1px solid #999"} if line[0] else {})
        for heading, cell in zip(self.headings, line, strict=True):
            side = "left" if heading in self.words else "right"
            _add_text(row, tag, cell, style=f"text-align: {side}")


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


def note_on_hidden_clusters(n_clusters: int) -> list[str]:
    """The note for a printout that stops at MAX_LISTED_CLUSTERS; none if it has them all."""
    n_hidden = n_clusters - MAX_LISTED_CLUSTERS
    return [f"see to_frame() for {n_hidden:,} more clusters"] if n_hidden > 0 else []


def _add_text(parent: Element, tag: str, text: str, **attributes: Any) -> None:
    """Some notebooks typeset between dollar signs anyway, unless each is an element of its own."""
    element = SubElement(parent, tag, attributes)
    element.text, *after_dollars = text.split("$")
    for rest in after_dollars:
        dollar = SubElement(element, "span")
        dollar.text, dollar.tail = "$", rest
