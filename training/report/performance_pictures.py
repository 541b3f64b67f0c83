"""Pictures of how predictions did."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from wardwatch.training.data.arrays import Floats, Mask, Rows, smaller_class
from wardwatch.training.evaluation.metrics import auroc, net_benefit, roc, wilson
from wardwatch.training.report.canvas import BLUE, COLOURS, GREY, RED, canvas, escape_dollars, legend, set_titles

# That module needs scikit-learn, and a local report does not.
if TYPE_CHECKING:
    from wardwatch.training.evaluation.similarity import ExternalEstimate

# By label: who died, and their risks, with NaN for those not scored.
Curves: TypeAlias = Mapping[str, tuple[Mask, Floats]]


class _Line(NamedTuple):
    label: str
    colour: str
    died: Mask
    risk: Floats


def _drawable(curves: Curves) -> list[_Line]:
    """Return the scored patients of each curve that has both deaths and survivors among them."""
    lines: list[_Line] = []
    for label, (died, risk) in curves.items():
        is_scored = ~np.isnan(risk)
        if smaller_class(died[is_scored]):
            colour = COLOURS[len(lines) % len(COLOURS)]
            lines.append(_Line(escape_dollars(label), colour, died[is_scored], risk[is_scored]))
    return lines


def draw_roc(axes: Axes, curves: Curves, title: str = "Discrimination") -> None:
    """Draw each ROC curve, with its AUROC in the legend."""
    axes.plot([0, 1], [0, 1], ":", color=GREY, linewidth=1)
    for label, colour, died, risk in _drawable(curves):
        _, sensitivity, specificity = roc(died, risk)
        axes.plot(
            [*(1 - specificity), 0],
            [*sensitivity, 0],
            color=colour,
            linewidth=1.3,
            label=f"{label} ({auroc(died, risk):.3f})",
        )
    axes.set(xlim=(-0.01, 1), ylim=(0, 1.01))
    set_titles(axes, title, "1 − specificity", "Sensitivity")
    if _drawable(curves):
        legend(axes, "lower right")


def draw_calibration(axes: Axes, curves: Curves) -> None:
    """Draw the observed mortality against the predicted risk, in three to ten groups of about equal size."""
    axes.plot([0, 1], [0, 1], ":", color=GREY, linewidth=1)
    for _, colour, died, risk in _drawable(curves):
        count = np.clip(len(risk) // 40, 3, 10)
        edges = np.unique(np.quantile(risk, np.linspace(0, 1, count + 1)[1:-1]))
        group = np.searchsorted(edges, risk)
        groups = [group == each for each in np.unique(group)]
        size = np.array([members.sum() for members in groups])
        observed = np.array([died[members].mean() for members in groups])
        predicted = [risk[members].mean() for members in groups]
        axes.vlines(predicted, *wilson(observed, size), color=colour, linewidth=0.7, alpha=0.6)
        axes.plot(predicted, observed, "o-", color=colour, markersize=3.5, linewidth=1)
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    set_titles(axes, "Calibration", "Predicted risk", "Observed mortality")


def draw_decision(axes: Axes, curves: Curves) -> None:
    """Draw each decision curve. Acting on all, and on none, are drawn for the first curve's patients."""
    thresholds = np.linspace(0.01, 0.9, 90)
    drawable = _drawable(curves)
    everyone = drawable[0].died
    axes.plot(
        thresholds,
        net_benefit(everyone, np.ones(len(everyone)), thresholds),
        "--",
        color=GREY,
        linewidth=1,
        label="Act on all",
    )
    axes.axhline(0, color="black", linewidth=0.8, label="Act on none")
    for _, colour, died, risk in drawable:
        axes.plot(thresholds, net_benefit(died, risk, thresholds), color=colour, linewidth=1.3)
    axes.set(xlim=(0, 0.9), ylim=(-0.15 * everyone.mean(), 1.15 * everyone.mean()))
    set_titles(axes, "Decision curve", "Risk at which one acts", "Net benefit")
    legend(axes, "upper right")


def performance_picture(curves: Curves, decisions: bool = True) -> Figure:
    """Draw discrimination, calibration and, with `decisions`, the decision curves."""
    figure, panels = canvas(3) if decisions else canvas(2, width=4.2, height=3.8)
    draw_roc(panels[0], curves)
    draw_calibration(panels[1], curves)
    if decisions:
        draw_decision(panels[2], curves)
    return figure


def roc_picture(panels: Mapping[str, Curves]) -> Figure:
    """Draw a plot of ROC curves for each title."""
    figure, grid = canvas(len(panels), across=2, width=4.6, height=4.2)
    for axes, (title, curves) in zip(grid, panels.items(), strict=True):
        draw_roc(axes, curves, title)
    return figure


def confusion_picture(died: Mask, groupings: Mapping[str, tuple[Sequence[str], Rows]]) -> Figure:
    """Draw a confusion matrix for each grouping, which has its groups' names, and each patient's group."""
    figure, grid = canvas(len(groupings), width=4.2, height=2.6)
    for axes, (title, (names, group)) in zip(grid, groupings.items(), strict=True):
        counts = np.array([np.bincount(group[outcome], minlength=len(names)) for outcome in (~died, died)])
        shares = counts / counts.sum(axis=1, keepdims=True)
        axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1, edgecolors="white", linewidth=2)
        for (row, column), count in np.ndenumerate(counts):
            ink = "white" if shares[row, column] > 0.55 else "black"
            axes.text(
                column + 0.5,
                row + 0.5,
                f"{count:,}\n{shares[row, column]:.0%}",
                ha="center",
                va="center",
                color=ink,
                fontsize=9,
            )
        axes.set_xticks(np.arange(len(names)) + 0.5, names)
        axes.set_yticks([0.5, 1.5], ["Survived", "Died"])
        axes.invert_yaxis()
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0)
        set_titles(axes, title, "Predicted")
    return figure


def risk_histogram(died: Mask, risk: Floats, cut_offs: Sequence[float]) -> Figure:
    """Draw the risks of those who survived and of those who died, with a line at each cut-off."""
    figure, (axes,) = canvas(width=7, height=2.6)
    for label, colour, group in (("Survived", BLUE, ~died), ("Died", RED, died)):
        axes.hist(risk[group], np.linspace(0, 1, 41).tolist(), density=True, color=colour, alpha=0.55, label=label)
    for cut_off in cut_offs:
        axes.axvline(cut_off, color="black", linestyle="--", linewidth=0.9)
    axes.set_xlim(0, 1)
    set_titles(axes, "Risk by outcome", "Predicted risk", "Density")
    legend(axes, "upper right")
    return figure


class ExternalTest(NamedTuple):
    """A model's test on another hospital's patients."""

    patients: int
    # How alike they and the training patients are.
    similarity: float
    estimates: Mapping[str, "ExternalEstimate"]


def external_picture(tests: Mapping[str, ExternalTest]) -> Figure:
    """Draw each test's measures against the similarity of its patients."""
    figure, grid = canvas(3, height=3.6, sharey=True)
    spans = {"AUROC": (0.5, 1.0), "Standardised net benefit": (0.0, 1.0), "Brier score": (0.3, 0.0)}
    for axes, (measure, (worst, best)) in zip(grid, spans.items(), strict=True):
        axes.axhspan(0.6, 1, color="#eef1f4", linewidth=0)
        values = [worst, best]
        for colour, (label, (patients, similar, estimates)) in zip(COLOURS, tests.items(), strict=False):
            estimate = estimates[measure]
            fill = colour if patients >= estimate.needed else "white"
            axes.scatter(estimate.value, similar, 90, fill, edgecolors=colour, linewidths=1.8, clip_on=False, zorder=3)
            axes.plot([], [], "o", color=colour, label=escape_dollars(label))
            values.append(estimate.value)
        ends = (min(values), max(values))
        axes.set(xlim=ends if best > worst else ends[::-1], ylim=(0, 1))
        set_titles(
            axes, measure, "Better to the right", "Similarity to the training patients" if axes is grid[0] else ""
        )
    grid[0].text(
        0.02, 0.62, "Too alike to count as external", transform=grid[0].transAxes, fontsize=7.5, color="#57606a"
    )
    legend(grid[0], "lower right")
    return figure
