"""A decision tree, drawn as a flowchart."""

from math import inf

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from wardwatch.engine.terminology.analytes import Analyte, short
from wardwatch.training.learners.tree import Node
from wardwatch.training.pipeline.fitting import Fitted
from wardwatch.training.pipeline.preparation import cut_offs
from wardwatch.training.report.canvas import GREY, canvas, escape_dollars


def tree_picture(fitted: Fitted, root: Node) -> Figure:
    """Draw a tree from left to right, with a row for each leaf."""
    leaves = len(root.leaves())
    figure, (axes,) = canvas(width=1.65 * _depth(root) + 0.2, height=0.47 * leaves + 0.3)
    free_rows = iter(range(leaves))

    def draw(node: Node, column: int, title: str) -> float:
        """Draw a node and all below it, and return its row."""
        titles = _branch_titles(fitted.preparation.analytes[fitted.features[node.column]]) if node.branches else ()
        branch_rows = [draw(branch, column + 1, each) for branch, each in zip(node.branches, titles, strict=True)]
        row = float(np.mean(branch_rows)) if branch_rows else next(free_rows)
        for end in branch_rows:
            axes.plot([column, column + 0.5, column + 0.5, column + 1], [row, row, end, end], color=GREY, linewidth=0.9)
        risk = float(fitted.calibrated(node.risk))
        box = {
            "boxstyle": "round,pad=0.3",
            "facecolor": colormaps["Oranges"](0.7 * risk),
            "edgecolor": GREY if node.branches else "black",
        }
        text = f"{escape_dollars(title)}\n{risk:.1%} of {node.total:,.0f}"
        axes.text(column, row, text, ha="center", va="center", fontsize=8, bbox=box)
        return row

    draw(root, 0, "All patients")
    axes.set(xlim=(-0.5, _depth(root) - 0.5), ylim=(leaves - 0.4, -0.6))
    axes.axis("off")
    return figure


def _depth(node: Node) -> int:
    return 1 + max(map(_depth, node.branches), default=0)


def _branch_titles(analyte: Analyte) -> tuple[str, ...]:
    """Return the words for lying inside an input's cut-offs, and for lying outside."""
    label = analyte.label
    if analyte.choices:
        if analyte.name == "sex":
            return analyte.choices
        if analyte.choices == ("no", "yes"):
            return f"no {label}", label
        return f"{label} {analyte.choices[0]}", f"{label} not {analyte.choices[0]}"
    low, high = cut_offs(analyte) or (-inf, inf)
    if low == -inf:
        return f"{label} ≤ {short(high)}", f"{label} > {short(high)}"
    if high == inf:
        return f"{label} ≥ {short(low)}", f"{label} < {short(low)}"
    return f"{label} {short(low)}–{short(high)}", f"{label} not {short(low)}–{short(high)}"
