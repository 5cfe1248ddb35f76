"""The look that all plots share."""

from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

from clustering._printing.text import shortened

# Okabe and Ito's colors for the color-blind, less the faint yellow.
SAFE_COLORS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#333333")
# More clusters than that are told apart by these too, and by their markers.
MORE_COLORS = (
    *("#8C564B", "#9467BD", "#BCBD22", "#E41A1C", "#7FDB8A"),
    *("#F4A6C6", "#1B2A80", "#17BECF", "#FFD23F", "#8A0F5E"),
)
COLORS = SAFE_COLORS + MORE_COLORS
MARKERS = "os^Dv<>p"
BLUE, ORANGE, _, _, SKY, RED, _ = SAFE_COLORS
GRAY = "#BBBBBB"
MAX_NAME_LENGTH = 36


def axes_or_new(ax: Axes | None, width: float = 0, height: float = 0) -> Axes:
    """`ax`, or the axes of a new figure of the usual size, or of these inches if they are more."""
    if ax is not None:
        return ax
    usual_width, usual_height = plt.rcParams["figure.figsize"]
    size = max(width, usual_width), max(height, usual_height)
    return plt.subplots(figsize=size, layout="constrained")[1]


def short(name: Any) -> str:
    """A name that fits beside an axis."""
    return shortened(str(name), MAX_NAME_LENGTH)
