"""The look that all pictures share."""

from math import ceil
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE = "#0072b2"
RED = "#d55e00"
GREEN = "#009e73"
ORANGE = "#e69f00"
PINK = "#cc79a7"
SKY = "#56b4e9"
COLOURS = (BLUE, RED, GREEN, ORANGE, PINK, SKY, "#333333", "#8c6d31", "#7b4173", "#999999")
GREY = "#8b949e"


def canvas(
    count: int = 1, across: int = 3, width: float = 3.3, height: float = 3.3, **sharing: Any
) -> tuple[Figure, list[Axes]]:
    """Return a figure with `count` axes, `across` to a row. The width and height are each one's, in inches."""
    columns = min(count, across)
    rows = ceil(count / across)
    figure = Figure((width * columns, height * rows), layout="constrained")
    grid = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    for spare in grid[count:]:
        spare.remove()
    for axes in grid[:count]:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=8)
    return figure, grid[:count]


def set_titles(axes: Axes, title: str = "", x: str = "", y: str = "") -> None:
    """Set a plot's title, and those of its two axes."""
    axes.set_title(escape_dollars(title), fontsize=10, loc="left", fontweight="bold")
    axes.set_xlabel(escape_dollars(x), fontsize=9)
    axes.set_ylabel(y, fontsize=9)


def legend(axes: Axes, where: Any = "best") -> None:
    """Add a small legend without a frame."""
    axes.legend(fontsize=7.5, frameon=False, loc=where)


def escape_dollars(text: str) -> str:
    """Return a user's text, such as a site's name, so that a dollar sign in it starts no formula."""
    return text.replace("$", r"\$")
