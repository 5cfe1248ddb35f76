"""How the columns were read: by the model, if it keeps a record of that, or else by the report."""

from typing import NamedTuple

import numpy as np

from clustering._explain.groups import Groups
from clustering._explain.pipelines import steps_of
from clustering._explain.reading import Labeled, schema_of
from clustering._printing.numbers import percent
from clustering._tables.overview import Overview
from clustering._tables.schema import Kind

# In a wider table than this, columns that were read and used alike share a line.
MAX_LINES = 25
# Such a line names this many of them.
MAX_NAMED = 40


class Line(NamedTuple):
    """One column or several. `use` is empty if it is not known what the model made of them."""

    names: list[str]
    n_unnamed: int
    gaps: str
    read_as: str
    use: str
    remarks: str


def of(labeled: Labeled, groups: Groups) -> tuple[list[Line], tuple[str, ...]]:
    """The lines, and notes to go below. Text that is no table has neither."""
    if not labeled.is_table:
        return [], ()
    own = getattr(steps_of(labeled.model)[-1], "columns_", None)
    is_the_models = own is not None and schema_of(labeled.model) is not None
    overview = own if own is not None and is_the_models else _overview(groups)

    table = overview._frame_columns()
    n_columns = len(table["column"])
    alike: dict[tuple[str, str, str, int], list[int]] = {}
    for j in range(n_columns):
        use = table["use"][j] if is_the_models else ""
        apart = j if n_columns <= MAX_LINES else 0
        alike.setdefault((table["read_as"][j], use, table["remarks"][j], apart), []).append(j)

    lines = []
    for (read_as, use, remarks, _), positions in alike.items():
        names = [str(table["column"][j]) for j in positions[:MAX_NAMED]]
        least, most = (percent(end(table["gaps"][positions])) for end in (np.min, np.max))
        gaps = most if least == most else f"up to {most}"
        lines.append(Line(names, len(positions) - len(names), gaps, read_as, use, remarks))
    return lines, overview.notes + (() if is_the_models else _note_on_ids(labeled, groups))


def _note_on_ids(labeled: Labeled, groups: Groups) -> tuple[str, ...]:
    """A clusterer with no step before it, and no reading of its own, uses every column."""
    takes_all = hasattr(labeled.model, "fit") and len(steps_of(labeled.model)) == 1
    if takes_all and len(groups.schema.positions(Kind.SET_ASIDE)):
        return ("the model was given the columns that are set aside here, and may have used them",)
    return ()


def _overview(groups: Groups) -> Overview:
    positions = np.arange(groups.schema.n_encoded)
    gap_shares = groups.shares @ groups.missing
    return Overview.of(groups.schema, groups.schema.may_cluster, positions, gap_shares)
