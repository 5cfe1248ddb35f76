"""The look that all plots share."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from clustering._core.types import Bools, Ints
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


def axes_or_new(ax: Axes | Figure | None, width: float = 0, height: float = 0) -> Axes:
    """`ax`; or the axes of a new or an empty figure, made these inches in size if they are more."""
    if isinstance(ax, Axes):
        return ax
    figure = plt.figure(layout="constrained") if ax is None else ax
    figure.set_size_inches(np.maximum(figure.get_size_inches(), (width, height)))
    return figure.subplots()


def styles_of(is_noise: Bools) -> Ints:
    """A number for each cluster's color and marker, which cycle out of step; -1 for noise."""
    rank_among_real = np.cumsum(~is_noise) - 1
    return np.where(is_noise, -1, rank_among_real % (len(COLORS) * len(MARKERS)))


def add_note(ax: Axes, text: str) -> None:
    """Say what a picture leaves out. The title in the middle stays free for the caller."""
    ax.set_title(text, loc="left", fontsize="small", color="#555555", parse_math=False)


def short(name: Any) -> str:
    """A name that fits beside an axis."""
    return shortened(str(name), MAX_NAME_LENGTH)
