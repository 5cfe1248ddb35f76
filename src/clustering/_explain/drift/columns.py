"""How one column moved: its gaps, and its values or levels, in all rows and in each cluster."""

from collections.abc import Iterator

import numpy as np

from clustering._core.types import Floats
from clustering._explain.drift.moves import LEAST_EFFECT, Aspect, Move, known_counts, share_moves
from clustering._explain.drift.numbers import number_moves
from clustering._explain.drift.periods import Sampled
from clustering._explain.drift.statistics import compare_shares
from clustering._explain.groups import or_one
from clustering._tables.schema import OTHER_LEVEL, Column, Kind

MAX_NAMED_LEVELS = 3


def compare_column(rows: Sampled, position: int, column: Column, alpha: float) -> Aspect:
    """All of a column's moves. If nothing changed, the chance of finding any is under `alpha`."""
    values = rows.points[:, position]
    is_gap = np.isnan(values)
    alpha /= 2 if is_gap.any() else 1
    aspects = [share_moves(*rows.counts(is_gap, 2), {1: "missing"}, alpha)] if is_gap.any() else []
    if column.kind == Kind.CATEGORY:
        aspects += _levels(rows, values, column, alpha)
    elif column.kind != Kind.ORDERED and np.isin(values[~is_gap], (0, 1)).all():
        measure = f"has {column.tag}" if column.tag is not None else f"is {_yes(column)}"
        counts = known_counts(rows, values, 2)
        aspects.append(share_moves(*counts, {1: measure}, alpha))
    else:
        aspects += number_moves(rows, values, column, alpha)
    moves = [move for aspect in aspects for move in aspect.moves]
    return Aspect(moves, max((aspect.size for aspect in aspects if aspect.moves), default=0))


def _yes(column: Column) -> str:
    return "true" if column.kind == Kind.BOOLEAN else "1"


def _levels(rows: Sampled, codes: Floats, column: Column, alpha: float) -> Iterator[Aspect]:
    """Each level's share; and unless one new level stands out, that of all new levels together."""
    n_levels = len(column.levels)
    bins = np.where(codes == OTHER_LEVEL, n_levels, codes)
    overall, by_cluster = known_counts(rows, bins, n_levels + 1)
    n_before, n_after = by_cluster.sum(axis=1)
    is_new = n_before == 0
    measures = {
        code: f"{'new level' if is_new[code] else 'is'} {column.levels[code]}"
        for code in np.flatnonzero((n_before + n_after)[:n_levels]).tolist()
    }
    if measures:
        yield (each := share_moves(overall, by_cluster, measures, alpha / 2))
        if any(move.measure.startswith("new level") for move in each.moves):
            return

    # A long tail of levels brings new ones by chance: as many as it had levels of one row before
    # (Good and Turing).
    is_unfamiliar = np.array([n_before == 1, is_new])
    is_unfamiliar[:, n_levels] = True
    counts, totals = (overall * is_unfamiliar).sum(axis=1), overall.sum(axis=1)
    effect, is_found = compare_shares(counts[:, None], totals[:, None], LEAST_EFFECT, alpha / 2)
    before, after = (counts / or_one(totals)).tolist()
    if is_found[0] and after > before:
        common = np.argsort(-(n_after * is_new)[:n_levels], kind="stable")[:MAX_NAMED_LEVELS]
        names = [str(column.levels[code]) for code in common if is_new[code] and n_after[code]]
        measure = f"new levels, such as {', '.join(names)}" if names else "new levels"
        yield Aspect([Move(None, measure, True, before, after, effect[0])], 2 * effect[0])
