"""The table of patient characteristics."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.stats import fisher_exact, mannwhitneyu

from wardwatch.engine.terminology.analytes import short
from wardwatch.training.data.arrays import Floats, Mask, known
from wardwatch.training.data.dataset import Dataset
from wardwatch.training.pipeline.features import label_with_unit

TITLES = ("Input", "Missing", "Survived", "Died", "P")


def characteristics(data: Dataset, names: Sequence[str]) -> list[tuple[str, ...]]:
    """Return the table's rows: medians and quartiles with the rank-sum test, or counts with Fisher's test."""
    return [row for name in names for row in _rows_for(data, name)]


def _rows_for(data: Dataset, name: str) -> Iterator[tuple[str, ...]]:
    values = data.column(name)
    survivors = known(values[~data.died])
    deaths = known(values[data.died])
    if not (len(survivors) and len(deaths)):
        return
    title = "male" if name == "sex" else label_with_unit(name, data.analytes)
    missing = f"{1 - (~np.isnan(values)).mean():.0%}"
    choices = data.analytes[name].choices
    if not choices:
        yield (
            title,
            missing,
            _quartiles(survivors),
            _quartiles(deaths),
            _p_value(mannwhitneyu(survivors, deaths).pvalue),
        )
    elif len(choices) == 2:
        yield title, missing, *_counts(survivors == 1, deaths == 1)
    else:
        for position, choice in enumerate(choices):
            yield f"{title}: {choice}", missing, *_counts(survivors == position, deaths == position)


def _counts(survivors: Mask, deaths: Mask) -> tuple[str, ...]:
    """Return how many of each group are marked, and the P value of the difference."""
    groups = (survivors, deaths)
    test = fisher_exact([[group.sum(), (~group).sum()] for group in groups])
    return *(f"{int(group.sum()):,} ({group.mean():.0%})" for group in groups), _p_value(test.pvalue)


def _quartiles(values: Floats) -> str:
    median, low, high = (short(float(f"{value:.3g}")) for value in np.percentile(values, (50, 25, 75)))
    return f"{median} ({low} to {high})"


def _p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"
