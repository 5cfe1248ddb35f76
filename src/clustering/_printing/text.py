"""Users' text, made fit for one cell of a table."""

import unicodedata

# Unicode's categories of characters that take no room: combining marks and format codes.
ZERO_WIDTH = ("Mn", "Me", "Cf")
# Its East Asian widths of characters that take two cells: wide and full-width.
DOUBLE_WIDTH = ("W", "F")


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
