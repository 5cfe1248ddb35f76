"""The profile as a grid: a row for each trait, and a column for each cluster."""

from collections.abc import Collection
from itertools import zip_longest
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.text import Text

from clustering._core.types import Bools
from clustering._explain.drawing.style import add_note, axes_or_new, short
from clustering._explain.profile.findings import Findings
from clustering._explain.profile.traits import IS_LEVEL, VALUE
from clustering._explain.profile.wording import title, worded
from clustering._printing.numbers import in_one_row, percent

# The colors run to the strongest effect, held within these limits.
COLOR_REACH = (0.5, 3)
# Past this share of that reach, a cell is dark enough for white text.
DARK = 0.6
# Past this many clusters, the cells have no numbers, and about this many have names.
MAX_NUMBERED, MAX_NAMED = 30, 12
# The clusters' names are slanted if together they are longer than this.
MAX_NAME_CHARACTERS = 60
# Font sizes, in points, and the width of a digit as a share of the size.
FONT_SIZE, LEAST_FONT_SIZE, DIGIT_WIDTH = 9, 5, 0.68
POINTS_PER_INCH = 72
NO_VALUE = "–"
# The inches of a new figure: for a row, for the clusters' names, and for what is right of the grid.
ROW_HEIGHT, FOOT_HEIGHT, RIGHT_WIDTH = 0.3, 1, 2


class CellText(Text):
    """A number that shrinks to fit its cell whenever it is drawn, and hides if it cannot."""

    def __init__(self, x: int, y: int, text: str, longest_in_row: int, color: str) -> None:
        super().__init__(x, y, text, color=color, ha="center", va="center", size=FONT_SIZE)
        self.longest_in_row = longest_in_row
        self.set_in_layout(False)

    def draw(self, renderer: RendererBase) -> None:
        corner, opposite = self.get_transform().transform([(0, 0), (1, 1)])
        width, height = np.abs(opposite - corner) / renderer.points_to_pixels(1)
        size = min(FONT_SIZE, width / (DIGIT_WIDTH * self.longest_in_row), height)
        if size >= LEAST_FONT_SIZE:
            self.set_fontsize(size)
            super().draw(renderer)


def draw_profile(
    ax: Axes | Figure | None, findings: Findings, top: int, support: Bools | None
) -> Axes:
    """Color each cell by its effect, and write the cluster's mean or share in it.

    `support` has the columns that the model selected, if it selects any.
    """
    traits, k = findings.traits, len(findings.clusters)
    shown = own_top_traits(findings, top)
    if support is not None:
        shown += _of_other_selected_columns(findings, shown, support)[: top - len(shown)]
    titles = [short(title(findings, trait)) for trait in shown]
    n_numbered = k if k <= MAX_NUMBERED else 0
    texts = [_numbers(findings, trait, n_numbered) for trait in shown]
    ticks = range(0, k, 1 if k <= MAX_NUMBERED else 1 + k // MAX_NAMED)
    names = [short(findings.cluster_names[i]) for i in ticks]
    ax = axes_or_new(ax, *_inches_needed(titles, texts, names))

    effects = traits.effects[:, shown].T
    reach = float(np.clip(np.abs(effects).max(), *COLOR_REACH))
    image = ax.imshow(effects, "RdBu_r", aspect="auto", vmin=-reach, vmax=reach)
    for row, (_, *cells) in enumerate(texts):
        longest = max(map(len, cells), default=0)
        for column, cell in enumerate(cells):
            color = "white" if abs(effects[row, column]) > DARK * reach else "black"
            ax.add_artist(CellText(column, row, cell or NO_VALUE, max(longest, 1), color))

    ax.set_yticks(range(len(shown)), titles, parse_math=False)
    _name_clusters(ax, ticks, names)
    if n_numbered:
        _add_shares(ax, findings, row=len(shown))
    margin = ax.secondary_yaxis("right")
    margin.set_ticks(range(len(shown)), [overall for overall, *_ in texts], size=FONT_SIZE)
    margin.tick_params(length=0)
    above: dict[str, Any] = {
        "xycoords": "axes fraction",
        "textcoords": "offset points",
        "size": FONT_SIZE,
    }
    ax.annotate("overall", (1, 1), (3, 3), style="italic", **above)
    _note_hidden_columns(ax, findings, shown, support)
    ax.figure.colorbar(image, ax=ax, label="mean less overall, in standard deviations")
    return ax


def own_top_traits(findings: Findings, top: int) -> list[int]:
    """Up to `top` traits: every cluster's strongest, then every cluster's second, and so on.

    They are returned cluster by cluster, so that the strong cells run down the diagonal.
    """
    largest_first = np.argsort(-findings.shares, kind="stable")[:MAX_NUMBERED].tolist()
    rankings = [findings.worth_telling(cluster)[:top].tolist() for cluster in largest_first]
    owner_of: dict[int, int] = {}
    for one_of_each in zip_longest(*rankings):
        for cluster, trait in zip(largest_first, one_of_each, strict=True):
            if trait is not None and len(owner_of) < top and _is_new(findings, trait, owner_of):
                owner_of[trait] = cluster
    return sorted(owner_of, key=owner_of.__getitem__)


def _of_other_selected_columns(findings: Findings, shown: list[int], support: Bools) -> list[int]:
    """The strongest trait of each selected column that is not shown yet, strongest first."""
    strengths = findings.strengths.max(axis=0)
    ranked = findings.traits.strongest_of_each(0, strengths, findings.traits.column).tolist()
    hidden = set(np.flatnonzero(support)) - _columns_behind(findings, shown)
    return [j for j in ranked if strengths[j] >= 0 and hidden & _columns_behind(findings, [j])]


def _note_hidden_columns(
    ax: Axes, findings: Findings, shown: list[int], support: Bools | None
) -> None:
    if support is None:
        wanted, kind = _columns_behind(findings, range(len(findings.traits))), "columns"
    else:
        wanted, kind = set(np.flatnonzero(support)), "selected columns"
    n_shown = len(wanted & _columns_behind(findings, shown))
    if n_shown < len(wanted):
        add_note(ax, f"the {n_shown:,} most telling of {len(wanted):,} {kind}")


def _columns_behind(findings: Findings, traits: Collection[int]) -> set[int]:
    """The caller's columns that some traits are about."""
    positions = findings.traits.column[list(traits)].tolist()
    return {source for j in positions for source in findings.column(j).sources or [j]}


def _is_new(findings: Findings, trait: int, shown: Collection[int]) -> bool:
    """Whether a trait is not shown yet, nor mirrored by the other level of a column with two."""
    traits = findings.traits
    levels = np.flatnonzero((traits.column == traits.column[trait]) & traits.asking(IS_LEVEL))
    alike = levels.tolist() if len(levels) == 2 and trait in levels else [trait]
    return not any(each in shown for each in alike)


def _numbers(findings: Findings, trait: int, n_clusters: int) -> list[str]:
    """A trait's overall mean, and then its means in the first clusters."""
    traits = findings.traits
    means = [traits.overall[trait], *traits.means[:n_clusters, trait]]
    is_plain = traits.question[trait] == VALUE and traits.column[trait] not in findings.special
    return in_one_row(means) if is_plain else worded(findings, trait, means)


def _inches_needed(
    titles: list[str], texts: list[list[str]], names: list[str]
) -> tuple[float, float]:
    """The width and height of a figure in which every number has its full size."""
    character = DIGIT_WIDTH * FONT_SIZE / POINTS_PER_INCH
    longest_name = max(map(len, names))
    flat, slanted = (0, longest_name) if _are_long(names) else (longest_name, 0)
    cell = character * max(len("100%"), flat, *(len(text) for row in texts for text in row))
    width = character * max(map(len, titles)) + 1.1 * cell * len(texts[0]) + RIGHT_WIDTH
    return width, ROW_HEIGHT * (len(titles) + 1) + FOOT_HEIGHT + character * slanted / 2


def _are_long(names: list[str]) -> bool:
    return max(map(len, names)) * len(names) > MAX_NAME_CHARACTERS


def _name_clusters(ax: Axes, ticks: range, names: list[str]) -> None:
    slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(
        ticks, names, parse_math=False, size=FONT_SIZE, **(slant if _are_long(names) else {})
    )
    ax.set_xlabel("cluster")


def _add_shares(ax: Axes, findings: Findings, row: int) -> None:
    """A last row, without color, for the clusters' shares of the table."""
    shares = [percent(share) for share in findings.shares]
    longest = max(map(len, shares))
    for column, share in enumerate(shares):
        ax.add_artist(CellText(column, row, share, longest, "black"))
    ax.set_ylim(row + 0.5, -0.5)
    ax.set_yticks([row], ["share of rows"], minor=True, style="italic")
