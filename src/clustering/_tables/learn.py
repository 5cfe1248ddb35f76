"""From a census to a schema: what each column is, and what the caller should know of it."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from clustering._tables.cells import EMPTY, NESTED, TEXT
from clustering._tables.census import Census, ColumnCensus
from clustering._tables.labels import Counts, as_level
from clustering._tables.messages import column_title, counted, listed
from clustering._tables.quirks import DATES, HINTS, NUMBERS, Quirk, quirk_of, refuse_unsplit_lines
from clustering._tables.schema import Column, Kind, Level, Schema

# A category keeps this many of its most frequent levels. The others share one code.
MAX_LEVELS = 128
# Labels are an ID or free text when there are more distinct ones than this share of the rows,
MAX_DISTINCT_SHARE = 0.5
# unless they are so few that a short table could have that many real levels.
FEW_LEVELS = 12

FROM_DTYPE = "from_dtype"


def named_categories(value: Any, names: Sequence[Any] | None, n_columns: int) -> set[int] | None:
    """The positions that `categorical_features` names; None if it leaves that to the types."""
    if isinstance(value, str) and value == FROM_DTYPE:
        return None
    if value is None:
        return set()
    items: list[Any] = list(value) if np.ndim(value) == 1 else [None]
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != n_columns:
            raise ValueError(
                f"categorical_features is a mask of {len(items)} entries, but X has "
                f"{counted(n_columns, 'column')}. Give one for each."
            )
        return set(np.flatnonzero(items).tolist())
    if all(isinstance(item, int | np.integer) and 0 <= item < n_columns for item in items):
        return {int(item) for item in items}
    if all(isinstance(item, str) for item in items):
        absent = [repr(str(item)) for item in items if item not in (names or ())]
        if absent:
            raise ValueError(
                f"categorical_features names columns that X does not have: {listed(absent)}. "
                "Give names of the frame's columns, or positions."
            )
        return {list(names or ()).index(item) for item in items}
    raise ValueError(
        f"categorical_features must be {FROM_DTYPE!r}, None, a mask, or a list of column names or "
        f"of positions from 0 to {n_columns - 1}; got {value!r}."
    )


def plain_names(names: Sequence[Any] | None) -> tuple[Level, ...] | None:
    """Column names as builtins."""
    if names is None:
        return None
    return tuple(str(name) if isinstance(name, str) else as_level(name) for name in names)


def learn_schema(
    census: Census, names: Sequence[Any] | None, named: Collection[int] | None
) -> tuple[Schema, str]:
    """The schema, and a note on what was set aside or seems misread; empty if all is well."""
    n_columns = len(census.numbers.n_known)
    refuse_unsplit_lines(names, is_text=0 in census.columns and census.columns[0].kind == TEXT)
    quirks = {
        position: quirk
        for position, found in sorted(census.columns.items())
        if found.kind == TEXT and position not in (named or ()) and (quirk := quirk_of(found))
    }
    special: dict[int, Column] = {}
    # Why each column is set aside. One of labels has no numbers, but is not empty for that.
    reasons = dict.fromkeys(np.flatnonzero(census.numbers.n_known == 0).tolist(), EMPTY)
    for position, found in census.columns.items():
        is_named = position in (named or ())
        if found.kind == NESTED:
            reasons[position] = f"{NESTED} values"
        elif found.counts is None or not found.counts.n_known:
            special[position] = Column(found.kind)
        elif reason := _why_useless(found.kind, found.counts, is_named, quirks.get(position)):
            reasons[position] = reason
        else:
            reasons.pop(position, None)
            special[position] = _labeled_column(found, found.counts, is_named, named is None)

    counters = [j for j in np.flatnonzero(census.numbers.is_counter).tolist() if j not in special]
    if len(reasons) + len(counters) < n_columns:  # Alone, a counter is all there is to cluster.
        reasons |= dict.fromkeys(counters, "an ID or a row counter")
    special |= dict.fromkeys(reasons, Column(Kind.SET_ASIDE))
    special = {j: special[j] for j in sorted(special) if special[j].kind != Kind.NUMBER}

    sentences = _hints(quirks, names)
    if reasons:
        titles = [f"{column_title(names, j)} ({reasons[j]})" for j in sorted(reasons)]
        aside = f"Set aside {counted(len(titles), 'column')}: {listed(titles)}."
        cure = "Drop them to silence this, or name one in categorical_features to use it."
        sentences.insert(0, f"{aside} {cure}")
    return Schema(n_columns, plain_names(names), True, special), "\n".join(sentences)


def _why_useless(kind: str, counts: Counts, is_named: bool, quirk: Quirk | None) -> str:
    """Why a column of labels can be no category; empty if it can."""
    may_be_doubted = not is_named and kind != Kind.ORDERED and counts.n_distinct > FEW_LEVELS
    if may_be_doubted and quirk and quirk.hint in (NUMBERS, DATES):
        return f"{quirk.hint} as text"
    if may_be_doubted and counts.n_distinct > MAX_DISTINCT_SHARE * counts.n_known:
        return "an ID or free text"
    return "" if counts.of_level else "no level is frequent"


def _labeled_column(found: ColumnCensus, counts: Counts, is_named: bool, by_type: bool) -> Column:
    if found.kind == Kind.ORDERED and not is_named:
        return Column(Kind.ORDERED, found.order)
    holds_numbers = not any(isinstance(level, str) for level in counts.of_level)
    if holds_numbers and not is_named and not by_type:
        return Column(Kind.NUMBER)
    # Ties go by the text, so that the order of the rows cannot change a code.
    ranked = sorted(counts.of_level.items(), key=lambda item: (-item[1], str(item[0])))
    by_text = {str(level): level for level, _ in ranked[:MAX_LEVELS]}
    return Column(Kind.CATEGORY, tuple(by_text.values()))


def _hints(quirks: dict[int, Quirk], names: Sequence[Any] | None) -> list[str]:
    """A sentence for each way in which columns of text seem to have been misread."""
    titles = defaultdict(list)
    for position, quirk in quirks.items():
        titles[quirk.hint].append(f"{column_title(names, position)} (such as {quirk.evidence})")
    return [HINTS[hint].format(listed(columns)) for hint, columns in titles.items()]
