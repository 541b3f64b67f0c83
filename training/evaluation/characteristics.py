"""The table of patient characteristics."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import fisher_exact, mannwhitneyu

from wardwatch.engine.terminology.analytes import ANALYTES, short
from wardwatch.training.data.arrays import Floats
from wardwatch.training.data.dataset import Dataset
from wardwatch.training.pipeline.features import label_with_unit

TITLES = ("Input", "Missing", "Survived", "Died", "P")


def characteristics(data: Dataset, names: Sequence[str]) -> list[tuple[str, ...]]:
    """Medians and quartiles with the rank-sum test, or counts with Fisher's."""
    rows = []
    for name in names:
        values, choices = data.column(name), ANALYTES[name].choices
        known = ~np.isnan(values)
        groups = values[known & ~data.died], values[known & data.died]
        if not all(map(len, groups)):
            continue
        p = (fisher_exact([[g.sum(), len(g) - g.sum()] for g in groups]) if choices else mannwhitneyu(*groups)).pvalue
        cells = (f"{int(g.sum()):,} ({g.mean():.0%})" if choices else _quartiles(g) for g in groups)
        title = "male" if name == "sex" else label_with_unit(name)
        rows.append((title, f"{1 - known.mean():.0%}", *cells, "<0.001" if p < 0.001 else f"{p:.3f}"))
    return rows


def _quartiles(values: Floats) -> str:
    middle, low, high = (short(float(f"{value:.3g}")) for value in np.percentile(values, (50, 25, 75)))
    return f"{middle} ({low} to {high})"
