"""Pictures of what a model has learnt."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from scipy.stats import rankdata
from sklearn.manifold import TSNE

from wardwatch.engine.models.additive import Curves
from wardwatch.engine.terminology.analytes import Analyte
from wardwatch.training.data.arrays import Floats, Mask, known
from wardwatch.training.data.dataset import Dataset
from wardwatch.training.learners.gnam import Gnam
from wardwatch.training.pipeline.features import feature_matrix, label, label_with_unit
from wardwatch.training.pipeline.fitting import Fitted, Selection
from wardwatch.training.report.canvas import BLUE, GREEN, GREY, RED, canvas, escape_dollars, legend, set_titles

_MOST_BARS = 22
_PALE = "#c9d1d9"


def importance_picture(
    selections: Mapping[str, Selection], measure: str, analytes: Mapping[str, Analyte], top: int | None = None
) -> Figure:
    """Draw each selection's scores as bars. Those of the features that it kept, or of its `top` few, are dark."""
    bars = min(_MOST_BARS, max(len(each.scores) for each in selections.values()))
    figure, grid = canvas(len(selections), across=2, width=4.8, height=0.9 + 0.19 * bars)
    for axes, (title, selection) in zip(grid, selections.items(), strict=True):
        shown = list(selection.scores)[:bars]
        kept = selection.features[:top]
        axes.barh(
            [escape_dollars(label(feature, analytes)) for feature in shown],
            [selection.scores[feature] for feature in shown],
            color=[BLUE if feature in kept else _PALE for feature in shown],
        )
        axes.set_ylim(len(shown) - 0.4, -0.6)
        set_titles(axes, title, x=measure)
    return figure


def shapes_picture(fitted: Fitted, gnam: Gnam, data: Dataset) -> Figure:
    """Draw each input's curve in every member of an ensemble, over shading that shows where the patients are."""
    raw = feature_matrix(data, fitted.features)
    grid = np.linspace(np.nanpercentile(raw, 1, axis=0), np.nanpercentile(raw, 99, axis=0), 150)
    members = fitted.slope * np.array(list(gnam.member_terms(fitted.preparation.scaled(grid))))
    figure, panels = canvas(len(fitted.features), across=4, width=2.5, height=2.2, sharey=True)
    for index, (axes, feature) in enumerate(zip(panels, fitted.features, strict=True)):
        values = known(raw[:, index])
        counts, edges = np.histogram(values, 20, (grid[0, index], grid[-1, index] + 1e-9))
        for count, left, right in zip(counts, edges, edges[1:], strict=False):
            axes.axvspan(left, right, color=GREEN, alpha=0.5 * count / counts.max(), linewidth=0)
        axes.plot(grid[:, index], members[:, :, index].T, color=RED, alpha=0.15, linewidth=0.5)
        axes.plot(grid[:, index], members[:, :, index].mean(axis=0), color="#8c2d04", linewidth=1.8)
        axes.set_xlim(edges[0], edges[-1])
        x_title = f"{label_with_unit(feature, data.analytes)}, n = {len(values):,}"
        set_titles(axes, x=x_title, y="Log-odds" if index % 4 == 0 else "")
    return figure


def curves_picture(curves: Curves, analytes: Mapping[str, Analyte]) -> Figure:
    """Draw the curves of an additive model, the strongest first."""
    ranked = sorted(curves.curves.items(), key=lambda item: -item[1].effect)
    figure, panels = canvas(len(ranked), across=5, width=1.95, height=1.6, sharey=True)
    for index, (axes, (feature, curve)) in enumerate(zip(panels, ranked, strict=True)):
        effects = curve.effect * np.array(curve.heights)
        axes.plot(curve.knots, effects - effects.min(), "o-", color=BLUE, markersize=2.5, linewidth=1.3)
        if curve.knots[0] > 0 and curve.knots[-1] > 25 * curve.knots[0]:
            axes.set_xscale("log")
        set_titles(axes, x=label_with_unit(feature, analytes), y="Log-odds" if index % 5 == 0 else "")
        axes.xaxis.label.set_fontsize(8)
    return figure


def shap_picture(labels: Sequence[str], panels: Mapping[str, tuple[Floats, Floats]]) -> Figure:
    """Draw a dot for each patient and feature. Each panel has its patients' values and their SHAP values."""
    width = 3.3 if len(panels) > 1 else 6
    figure, grid = canvas(len(panels), width=width, height=1.2 + 0.42 * len(labels), sharex=True)
    random = np.random.default_rng(0)
    for axes, (title, (values, effects)) in zip(grid, panels.items(), strict=True):
        order = np.argsort(np.abs(effects).mean(axis=0))
        for row, column in enumerate(order):
            dots = _swarm(axes, row, values[:, column], effects[:, column], random)
        axes.axvline(0, color=GREY, linewidth=0.8)
        axes.set_yticks(range(len(order)), [escape_dollars(labels[column]) for column in order])
        set_titles(axes, title, x="SHAP value (log-odds)")
    colour_bar = figure.colorbar(dots, ax=grid, aspect=30)
    colour_bar.set_ticks([0, 1], labels=["Low", "High"], fontsize=8)
    return figure


def _swarm(axes: Axes, row: int, values: Floats, effects: Floats, random: np.random.Generator) -> PathCollection:
    """Draw one feature's dots, spread further from their row where they are many. Return the coloured ones."""
    counts, edges = np.histogram(effects, 30)
    crowding = np.sqrt(counts / counts.max())[np.digitize(effects, edges[1:-1])]
    height = row + 0.38 * random.uniform(-1, 1, len(effects)) * crowding
    is_known = ~np.isnan(values)
    axes.scatter(effects[~is_known], height[~is_known], s=4, c=_PALE, linewidths=0, rasterized=True)
    rank = rankdata(values[is_known]) / max(is_known.sum(), 1)
    return axes.scatter(
        effects[is_known], height[is_known], s=5, c=rank, cmap="coolwarm", vmin=0, vmax=1, linewidths=0, rasterized=True
    )


def tsne_picture(died: Mask, spaces: Mapping[str, Floats], seed: int) -> Figure:
    """Lay the same patients out by t-SNE, once for each matrix in `spaces`."""
    figure, grid = canvas(len(spaces), width=4.6, height=4)
    for axes, (title, rows) in zip(grid, spaces.items(), strict=True):
        points = TSNE(perplexity=min(30, len(rows) / 4), init="random", random_state=seed).fit_transform(rows)
        for outcome, colour, marker, group in (("Survived", BLUE, "o", ~died), ("Died", RED, "^", died)):
            x, y = points[group].T
            axes.scatter(x, y, s=9, c=colour, marker=marker, alpha=0.7, linewidths=0, label=outcome, rasterized=True)
        axes.set(xticks=[], yticks=[])
        set_titles(axes, title)
    legend(grid[0])
    return figure
