"""The two dimensions in which a clustering is best seen."""

import re
from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from clustering._core.dense_rows import DenseRows
from clustering._core.statistics import means_and_shares
from clustering._core.types import Bools, Floats, Ints
from clustering._explain.drawing.projection import projections
from clustering._explain.groups import Groups, Sample
from clustering._explain.pipelines import reads_text, steps_of
from clustering._explain.profile.traits import VALUE, Traits, coordinates
from clustering._explain.profile.wording import title_of
from clustering._explain.reading import Labeled, schema_of
from clustering._printing.text import one_line, shortened
from clustering._tables.frames import column_names, take_columns
from clustering._tables.schema import Column

MAX_POINTS = 20_000
# This many of the most telling traits are projected, and this many numbers are tried in pairs.
PROJECTED, PAIRED = 200, 10
# A plane is judged by about this many distances from a row to a cluster's center.
JUDGED_DISTANCES = 10**6
# A plane that is harder to read must place this share more of the rows, to be chosen.
MARGIN = 0.05
# A second column is drawn only if it has a value in this share of the rows that the first has.
LEAST_SHARED = 0.5
# A value is far at this many standard deviations.
FAR = 3
# A projection's axis is named after this many traits, each in this many characters.
NAMED_TRAITS, MAX_TITLE_LENGTH = 2, 26
# The names of a place's two columns, as in "lat" or "pickup_longitude".
LATITUDE = re.compile(r"latitude|(?<![a-z])lat(?![a-z])", re.IGNORECASE)
LONGITUDE = re.compile(r"longitude|(?<![a-z])(lon|long|lng)(?![a-z])", re.IGNORECASE)


class Axis(NamedTuple):
    """One direction of a picture: its title, what its values mean, and each row's value."""

    title: str
    column: Column
    values: Floats


class Plane(NamedTuple):
    """Sampled rows on one or two axes, with their clusters' codes and their weights."""

    axes: list[Axis]
    codes: Ints
    weights: Floats
    is_projection: bool = False
    is_map: bool = False


def groups_to_draw(labeled: Labeled) -> Groups:
    """The caller's own columns; or where they are text, what a pipeline makes of them."""
    if labeled.is_table and not any(map(reads_text, steps_of(labeled.model))):
        return labeled.own_columns()
    return labeled.as_clustered()


def groups_in_columns(labeled: Labeled, columns: Sequence[Any]) -> Groups:
    """Groups that have these columns, which the model need not have seen."""
    names = column_names(labeled.whole) or []
    are_named = len(columns) and set(columns) <= set(names)
    are_seen = set(columns) <= set(column_names(labeled.X) or [])
    if are_named and not (are_seen and schema_of(labeled.model)):
        positions = np.unique([names.index(column) for column in columns])
        return labeled.grouped(take_columns(labeled.whole, positions))
    return labeled.descriptions()[0]


def along(groups: Groups, columns: Ints) -> Plane:
    """The plane of one or two columns, in their own units."""
    sample = groups.sample(columns, MAX_POINTS)
    axes = [
        Axis(one_line(str(groups.names[j])), groups.schema.column(j), values)
        for j, values in zip(columns.tolist(), sample.points.T, strict=True)
    ]
    return Plane(axes, sample.codes, sample.weights)


def best_plane(groups: Groups, model: Any) -> Plane:
    """The pair of columns that keeps the clusters apart best, or a projection that beats it."""
    traits = coordinates(groups)
    columns = np.unique(traits.column)
    if len(columns) <= 2:
        is_place = str(getattr(steps_of(model)[-1], "metric", "")) == "haversine"
        return _readable(along(groups, columns), is_place)

    told = traits.between_share(groups.n)
    telling = np.argsort(-told, kind="stable")[:PROJECTED]
    traits, told = traits[telling], told[telling]
    sample = groups.sample(traits.column, MAX_POINTS)
    cells, codes = sample.points, sample.codes
    # Each trait counts for as much as it tells.
    points = _held_in(traits.standardized(traits.measure(cells)), traits) * np.sqrt(told)
    centers, _ = means_and_shares(points, codes, len(groups.clusters))

    judged = slice(None, None, 1 + len(codes) * len(centers) // JUDGED_DISTANCES)

    def placed_by_pair(pair: list[int]) -> float:
        is_drawn = ~np.isnan(cells[judged, pair]).any(axis=1)
        is_placed = _is_placed(points[judged, pair], centers[:, pair], codes[judged])
        return float(np.mean(is_drawn & is_placed))

    numbers = np.flatnonzero(traits.asking(VALUE) & _has_many_values(cells))[:PAIRED]
    pairs = [list(pair) for pair in combinations(numbers, 2)]
    pair = max(pairs, key=placed_by_pair, default=None)

    best_directions = None
    to_beat = placed_by_pair(pair) + MARGIN if pair else 0.0
    for directions in projections(points, centers, codes):
        placed = _is_placed(points[judged] @ directions, centers @ directions, codes[judged]).mean()
        if placed >= to_beat:
            best_directions, to_beat = directions, placed + MARGIN

    if best_directions is not None:
        return _projected(groups, traits, points, best_directions, sample)
    chosen = traits.column[pair] if pair else _first_two_columns(traits, columns)
    return _readable(along(groups, chosen), is_place=False)


def _readable(plane: Plane, is_place: bool) -> Plane:
    """Places as on a map; and the fuller column alone, where the two have few rows in common.

    With `is_place`, the plane is known to be of latitude and longitude, whatever their names.
    """
    if len(plane.axes) < 2:
        return plane
    is_known = ~np.isnan([axis.values for axis in plane.axes])
    n_known = is_known.sum(axis=1)
    if is_known.all(axis=0).sum() < LEAST_SHARED * n_known.max():
        return plane._replace(axes=[plane.axes[n_known.argmax()]])
    for up, across in plane.axes, plane.axes[::-1]:
        if is_place or (LATITUDE.search(up.title) and LONGITUDE.search(across.title)):
            return plane._replace(axes=[across, up], is_map=True)
    return plane


def _held_in(effects: Floats, traits: Traits) -> Floats:
    """Clip far values, or a few rows would take the whole picture. No cluster's mean is far."""
    low = np.minimum(traits.effects.min(axis=0) - FAR / 2, -FAR)
    high = np.maximum(traits.effects.max(axis=0) + FAR / 2, FAR)
    return np.clip(effects, low, high)


def _is_placed(points: Floats, centers: Floats, codes: Ints) -> Bools:
    """Which rows are nearest to their own cluster's center."""
    return DenseRows(points).nearest(centers) == codes


def _has_many_values(cells: Floats) -> Bools:
    """Two values on each axis would leave a picture of four dots."""
    low, high = np.fmin.reduce(cells), np.fmax.reduce(cells)
    return ((low < cells) & (cells < high)).any(axis=0)


def _first_two_columns(traits: Traits, others: Ints) -> Ints:
    """The columns of the first traits, made up from `others` if they are all of one."""
    in_order = dict.fromkeys([*traits.column, *others])
    return np.array(list(in_order)[:2])


def _projected(
    groups: Groups, traits: Traits, points: Floats, directions: Floats, sample: Sample
) -> Plane:
    """Name each axis after the traits that rise most along it."""

    def title(trait: int) -> str:
        position = traits.column[trait]
        name, column = groups.names[position], groups.schema.column(position)
        whole = title_of(name, column, traits.question[trait], traits.level[trait])
        return shortened(whole, MAX_TITLE_LENGTH)

    axes = []
    for i, loadings in enumerate(directions.T):
        sign = np.sign(loadings[np.abs(loadings).argmax()])
        rising = np.argsort(-sign * loadings, kind="stable")[:NAMED_TRAITS]
        titles = ", ".join(title(trait) for trait in rising if sign * loadings[trait] > 0)
        axes.append(Axis(f"component {i + 1}\n{titles}, …", Column(), sign * points @ loadings))
    return Plane(axes, sample.codes, sample.weights, is_projection=True)
