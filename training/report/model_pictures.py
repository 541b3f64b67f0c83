"""Pictures of what a model has learnt."""

from collections.abc import Mapping, Sequence
from math import inf

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.stats import rankdata
from sklearn.manifold import TSNE

from wardwatch.engine.models.additive import Curves
from wardwatch.engine.models.manifest import Manifest
from wardwatch.engine.models.nomogram import Formula
from wardwatch.engine.terminology.analytes import ANALYTES, short
from wardwatch.training.data.arrays import Floats, Mask, logit
from wardwatch.training.data.dataset import Dataset
from wardwatch.training.learners.gnam import Gnam
from wardwatch.training.learners.tree import Node
from wardwatch.training.pipeline.features import feature_matrix, label, label_with_unit
from wardwatch.training.pipeline.fitting import Fitted, Selection
from wardwatch.training.pipeline.preparation import NORMAL
from wardwatch.training.report.canvas import BLUE, GREEN, GREY, RED, canvas, legend, name

_MOST_BARS = 22


def importance_picture(selections: Mapping[str, Selection], measure: str, top: int | None = None) -> Figure:
    bars = min(_MOST_BARS, max(len(each.scores) for each in selections.values()))
    figure, grid = canvas(len(selections), across=2, width=4.8, height=0.9 + 0.19 * bars)
    for axes, (title, selection) in zip(grid, selections.items(), strict=True):
        shown, kept = list(selection.scores)[:bars], selection.features[:top]
        axes.barh(
            list(map(label, shown)),
            [selection.scores[f] for f in shown],
            color=[BLUE if f in kept else "#c9d1d9" for f in shown],
        )
        axes.set_ylim(len(shown) - 0.4, -0.6)
        name(axes, title, measure)
    return figure


def _ruler(axes: Axes, row: int, title: str, ends: Sequence[float], ticks: Mapping[float, str]) -> None:
    axes.plot(ends, [row, row], color="black", linewidth=1)
    axes.text(-0.45, row, title, ha="right", va="center", fontsize=9)
    last = -inf
    for position, text in sorted(ticks.items()):
        axes.plot([position] * 2, [row, row - 0.12], color="black", linewidth=0.8)
        if position - last > 0.085 * len(text) + 0.08:  # labels must not touch
            axes.text(position, row - 0.17, text, ha="center", va="bottom", fontsize=7.5)
            last = position


def nomogram_picture(manifest: Manifest, formula: Formula) -> Figure:
    figure, (axes,) = canvas(width=9.6, height=0.58 * (len(manifest.inputs) + 3.5))
    _ruler(axes, 0, "Points", (0, 10), {point: str(point) for point in range(11)})
    per_logit, total = formula.points.per_logit, 0.0
    for row, spec in enumerate(manifest.inputs, 1):
        (low, high), slope = spec.training_range or (0, 1), formula.coefficients[spec.name] * per_logit
        origin, length, analyte = low if slope > 0 else high, abs(slope) * (high - low), ANALYTES[spec.name]
        round_values = np.asarray(
            MaxNLocator(max(3, int(length * 1.8)), steps=[1, 2, 5, 10]).tick_values(low, high)
        ).tolist()
        values = (
            [low, high]
            if analyte.choices or length < 1
            else [v for v in round_values if low - 0.005 * (high - low) <= v <= high]
        )
        ticks = {slope * (value - origin): analyte.show(value) if analyte.choices else short(value) for value in values}
        _ruler(axes, row, label_with_unit(spec.name), (0, length), ticks)
        total += length
    # The total's ruler is as long as the others, and so has a scale of its own. It ends where death is all but certain.
    total = min(total, max(formula.points.at_even_odds + 7.2 * per_logit, 1))
    row, shrink = len(manifest.inputs) + 1, 10 / max(total, 1e-9)
    totals = np.asarray(MaxNLocator(20, steps=[1, 2, 5, 10]).tick_values(0, total)).tolist()
    _ruler(axes, row, "Total points", (0, 10), {shrink * each: short(each) for each in totals if 0 <= each <= total})
    risks = (0.001, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95, 0.99, 0.999)
    marks = {
        shrink * (formula.points.at_even_odds + per_logit * float(logit(risk))): f"{100 * risk:g}%" for risk in risks
    }
    marks = {position: text for position, text in marks.items() if 0 <= position <= 10}
    _ruler(axes, row + 1, "Risk of death", (min(marks, default=0), max(marks, default=0)), marks)
    axes.set(xlim=(-2.4, 10.3), ylim=(row + 1.4, -0.7))
    axes.axis("off")
    return figure


def _sides(feature: str) -> tuple[str, str]:
    analyte = ANALYTES[feature]
    if analyte.choices:
        return analyte.choices if feature == "sex" else (f"no {analyte.label}", analyte.label)
    low, high = NORMAL[feature]
    if low == -inf:
        return f"{analyte.label} ≤ {short(high)}", f"{analyte.label} > {short(high)}"
    return f"{analyte.label} {short(low)}–{short(high)}", f"{analyte.label} not {short(low)}–{short(high)}"


def tree_picture(fitted: Fitted, root: Node) -> Figure:
    def depth(node: Node) -> int:
        return 1 + max(map(depth, node.branches), default=0)

    figure, (axes,) = canvas(width=1.65 * depth(root) + 0.2, height=0.47 * len(root.leaves()) + 0.3)
    rows = iter(range(len(root.leaves())))

    def draw(node: Node, column: int, text: str) -> float:
        words = _sides(fitted.features[node.column]) if node.branches else ()
        ends = [draw(branch, column + 1, side) for branch, side in zip(node.branches, words, strict=True)]
        row, risk = float(np.mean(ends)) if ends else next(rows), float(fitted.calibrated(node.risk))
        for end in ends:
            axes.plot([column, column + 0.5, column + 0.5, column + 1], [row, row, end, end], color=GREY, linewidth=0.9)
        box = {
            "boxstyle": "round,pad=0.3",
            "facecolor": colormaps["Oranges"](0.7 * risk),
            "edgecolor": GREY if ends else "black",
        }
        axes.text(
            column, row, f"{text}\n{risk:.1%} of {node.total:,.0f}", ha="center", va="center", fontsize=8, bbox=box
        )
        return row

    draw(root, 0, "All patients")
    axes.set(xlim=(-0.5, depth(root) - 0.5), ylim=(len(root.leaves()) - 0.4, -0.6))
    axes.axis("off")
    return figure


def shapes_picture(fitted: Fitted, gnam: Gnam, data: Dataset) -> Figure:
    raw = feature_matrix(data, fitted.features)
    grid = np.linspace(np.nanpercentile(raw, 1, axis=0), np.nanpercentile(raw, 99, axis=0), 150)
    members = fitted.slope * np.array(list(gnam.member_terms(fitted.preparation.scaled(grid))))
    figure, panels = canvas(len(fitted.features), across=4, width=2.5, height=2.2, sharey=True)
    for index, (axes, feature) in enumerate(zip(panels, fitted.features, strict=True)):
        values = raw[~np.isnan(raw[:, index]), index]
        counts, edges = np.histogram(values, 20, (grid[0, index], grid[-1, index] + 1e-9))
        for count, left, right in zip(counts, edges, edges[1:], strict=False):
            axes.axvspan(left, right, color=GREEN, alpha=0.5 * count / counts.max(), linewidth=0)
        axes.plot(grid[:, index], members[:, :, index].T, color=RED, alpha=0.15, linewidth=0.5)
        axes.plot(grid[:, index], members[:, :, index].mean(axis=0), color="#8c2d04", linewidth=1.8)
        axes.set_xlim(edges[0], edges[-1])
        name(axes, "", f"{label_with_unit(feature)}, n = {len(values):,}", "Log-odds" if index % 4 == 0 else "")
    return figure


def curves_picture(curves: Curves) -> Figure:
    ranked = sorted(curves.curves.items(), key=lambda item: -item[1].effect)
    figure, panels = canvas(len(ranked), across=5, width=1.95, height=1.6, sharey=True)
    for index, (axes, (feature, curve)) in enumerate(zip(panels, ranked, strict=True)):
        effects = curve.effect * np.array(curve.heights)
        axes.plot(curve.knots, effects - effects.min(), "o-", color=BLUE, markersize=2.5, linewidth=1.3)
        if curve.knots[0] > 0 and curve.knots[-1] > 25 * curve.knots[0]:
            axes.set_xscale("log")
        name(axes, "", label_with_unit(feature), "Log-odds" if index % 5 == 0 else "")
        axes.xaxis.label.set_fontsize(8)
    return figure


def shap_picture(features: Sequence[str], panels: Mapping[str, tuple[Floats, Floats]]) -> Figure:
    """Each panel has patients' values and their SHAP values."""
    figure, grid = canvas(
        len(panels), width=3.3 if len(panels) > 1 else 6, height=1.2 + 0.42 * len(features), sharex=True
    )
    random = np.random.default_rng(0)
    for axes, (title, (values, effects)) in zip(grid, panels.items(), strict=True):
        order = np.argsort(np.abs(effects).mean(axis=0))
        for row, column in enumerate(order):
            effect, known = effects[:, column], ~np.isnan(values[:, column])
            counts, edges = np.histogram(effect, 30)
            height = (
                row
                + 0.38
                * random.uniform(-1, 1, len(effect))
                * np.sqrt(counts / counts.max())[np.digitize(effect, edges[1:-1])]
            )
            axes.scatter(effect[~known], height[~known], 4, "#c9d1d9", linewidths=0, rasterized=True)
            rank = rankdata(values[known, column]) / max(known.sum(), 1)
            dots = axes.scatter(
                effect[known], height[known], 5, rank, cmap="coolwarm", vmin=0, vmax=1, linewidths=0, rasterized=True
            )
        axes.axvline(0, color=GREY, linewidth=0.8)
        axes.set_yticks(range(len(order)), [label(features[column]) for column in order])
        name(axes, title, "SHAP value (log-odds)")
    bar = figure.colorbar(dots, ax=grid, aspect=30)
    bar.set_ticks([0, 1], labels=["Low", "High"], fontsize=8)
    return figure


def tsne_picture(died: Mask, spaces: Mapping[str, Floats], seed: int) -> Figure:
    figure, grid = canvas(len(spaces), width=4.6, height=4)
    for axes, (title, rows) in zip(grid, spaces.items(), strict=True):
        points = TSNE(perplexity=min(30, len(rows) / 4), init="random", random_state=seed).fit_transform(rows)
        for outcome, colour, marker, group in (("Survived", BLUE, "o", ~died), ("Died", RED, "^", died)):
            axes.scatter(
                points[group, 0],
                points[group, 1],
                9,
                colour,
                marker=marker,
                alpha=0.7,
                linewidths=0,
                label=outcome,
                rasterized=True,
            )
        axes.set(xticks=[], yticks=[])
        name(axes, title)
    legend(grid[0])
    return figure
