"""Signs that a file's header was lost, under a title or to a wrong separator."""

import re
from collections.abc import Sequence
from typing import Any

from narwhals import dependencies

from clustering._tables.cells import TEXT, Cells
from clustering._tables.census import END_ROWS
from clustering._tables.messages import listed

# What pandas and polars call a column whose heading is blank, or repeats another's.
MADE_UP_NAME = re.compile(r"|Unnamed: \d+|.*_duplicated_\d+|(?P<repeated>.+)\.\d+")
# With this share of its columns headed from a row below, a table has lost its header.
MIN_HEADLESS_SHARE = 1 / 4


def refuse_lost_header(names: Sequence[Any] | None, cells: Cells) -> None:
    """Refuse a table whose column names are not the ones that its file has."""
    if names is None:
        return
    # With decimal commas, the last piece of a whole line is a number.
    _refuse_whole_lines(names, ";\t|," if cells.kind(0) == TEXT else ";\t")
    headings = [
        heading
        for position in range(1, len(names))  # A saved index has no name.
        if cells.kind(position) == TEXT and _is_made_up(names[position], names)
        if (heading := _heading_in(cells, position))
    ]
    if headings and len(headings) >= MIN_HEADLESS_SHARE * len(names):
        raise ValueError(
            f"X seems to have the names of its columns in a row, such as {listed(headings)}. If "
            "the file has a title above its header, read it with skiprows. If it has a header of "
            "two rows, read it with header=1. In polars, both take skip_rows."
        )


def refuse_columns_in_index(X: Any, names: Sequence[Any] | None) -> None:
    """Under a title of one cell, pandas makes an index of all columns but the last."""
    if names is None or len(names) != 1 or not dependencies.is_pandas_dataframe(X) or len(X) < 2:
        return
    _refuse_whole_lines(names, ";\t")
    heading = X.iloc[0, 0]
    has_headings = isinstance(X.index[0], str | tuple) and isinstance(heading, str)
    if has_headings and not any(X.index.names) and (X.iloc[:, 0] == heading).sum() == 1:
        raise ValueError(
            f"X has one column, {names[0]!r}, and seems to have the others in its index. If that "
            "is a title above the file's header, read the file with skiprows."
        )


def _refuse_whole_lines(names: Sequence[Any], separators: str) -> None:
    first = str(names[0])
    if hint := re.fullmatch(r"sep=(.?)", first):
        raise ValueError(
            f"X has a column named {first!r}, which is a hint for Excel and no header. Read the "
            f"file with skiprows=1 and sep={hint[1] or ','!r}."
        )
    for separator in separators:
        if len(names) == 1 and separator in first:
            raise ValueError(
                f"X has one column, {first!r}, which seems to hold whole lines of a file. Read "
                f"the file with sep={separator!r}; or if that is a title, with skiprows."
            )


def _is_made_up(name: Any, names: Sequence[Any]) -> bool:
    found = MADE_UP_NAME.fullmatch(str(name))
    return found is not None and (found["repeated"] is None or found["repeated"] in names)


def _heading_in(cells: Cells, position: int) -> str:
    """A column's first value, if it stands near the top of a full column and never comes again."""
    labels = cells.labels(position)
    counts = labels.counts()
    first = next(filter(None, map(labels.at, range(min(END_ROWS, len(labels.places))))), None)
    is_full = 2 * counts.total() > len(labels.places)
    return repr(first) if is_full and counts[first] == 1 else ""
