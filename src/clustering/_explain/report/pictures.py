"""The page's plots, as images that it carries inside."""

import base64
import io
import warnings
from collections.abc import Callable
from typing import NamedTuple

from matplotlib import style
from matplotlib.figure import Figure

from clustering._explain.drawing.heatmap import draw_profile
from clustering._explain.drawing.plane import best_plane, groups_to_draw
from clustering._explain.drawing.scatter import draw_clusters
from clustering._explain.groups import Groups
from clustering._explain.pipelines import reads_text, steps_of
from clustering._explain.profile.findings import Findings
from clustering._explain.reading import Labeled

# Text stays text, so that the browser draws any alphabet. With a salt, a picture is the same file
# each time.
STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "clustering",
    "axes.spines.top": False,
    "axes.spines.right": False,
}
# The size of the picture of the rows, and the least size of the grid.
ROWS_INCHES, GRID_INCHES = (6.6, 4.8), (5, 3.6)
# Dots are drawn as pixels, at this many to the inch. A browser has 96.
DOTS_PER_INCH, PIXELS_PER_INCH = 160, 96
# The grid has two rows for each cluster, within these limits.
GRID_ROWS = (12, 30)


class Picture(NamedTuple):
    """An SVG image in base64, and its natural width in pixels."""

    data: str
    width: int


class Pictures(NamedTuple):
    """The rows as dots, whether that is a projection, and the profile's grid if there is one."""

    rows: Picture
    is_projection: bool
    grid: Picture | None


def of(labeled: Labeled, groups: Groups, seen: Findings) -> Pictures | None:
    """Draw them without pyplot, whose windows and figures are the caller's."""
    if any(map(reads_text, steps_of(labeled.model))):
        groups = groups_to_draw(labeled)
    if not groups.schema.may_cluster.any():
        return None
    plane = best_plane(groups, labeled.model)
    rows = _picture(lambda figure: draw_clusters(figure.subplots(), plane, groups), ROWS_INCHES)

    k = len(seen.clusters)
    top = min(max(2 * k, GRID_ROWS[0]), GRID_ROWS[1])
    grid = None
    if any(seen.stands_out(cluster) for cluster in range(k)):
        grid = _picture(
            lambda figure: draw_profile(figure, seen, top, labeled.support), GRID_INCHES
        )
    return Pictures(rows, plane.is_projection, grid)


def _picture(draw: Callable[[Figure], object], inches: tuple[float, float]) -> Picture:
    with style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure, image = Figure(inches, layout="constrained"), io.BytesIO()
        draw(figure)
        figure.savefig(image, format="svg", dpi=DOTS_PER_INCH, metadata={"Date": None})
    width = round(PIXELS_PER_INCH * figure.get_figwidth())
    return Picture(base64.b64encode(image.getvalue()).decode(), width)
