"""Bands from the decision curve and the burden of alerts."""

from typing import Any

import numpy as np

from wardwatch.training.data.arrays import Floats, Mask
from wardwatch.training.data.dataset import TrainingError
from wardwatch.training.evaluation.metrics import net_benefit
from wardwatch.training.report.blocks import Table

RULE = (
    "Thresholds are multiples of 5%, among those at which acting on the model beats acting on all and on "
    "none. Low ends "
    "at the highest that misses at most a tenth of the deaths. High starts at the lowest that flags at most a fifth of "
    "the patients, and very high at the lowest that flags at most a twentieth. They were chosen on the cross-validated "
    "patients of the two New York sites."
)
_THRESHOLDS = np.arange(1, 16) / 20


def choose_bands(died: Mask, risk: Floats) -> list[dict[str, Any]]:
    """Return a manifest's bands by `RULE`. Raises `TrainingError` if no threshold meets it."""
    on_all = net_benefit(died, np.ones(len(died)), _THRESHOLDS)
    useful = _THRESHOLDS[net_benefit(died, risk, _THRESHOLDS) > np.maximum(on_all, 0)].tolist()
    options = {
        "moderate": [each for each in useful if (risk[died] < each).mean() <= 0.1][::-1],
        "high": [each for each in useful if (risk >= each).mean() <= 0.2],
        "very_high": [each for each in useful if (risk >= each).mean() <= 0.05],
    }
    if lacking := [name for name, thresholds in options.items() if not thresholds]:
        raise TrainingError(f"no useful threshold meets the rule for the band {lacking[0]}")
    return [{"name": "low"}, *({"name": name, "at_least": thresholds[0]} for name, thresholds in options.items())]


def burden_table(died: Mask, risk: Floats, thresholds: list[float]) -> Table:
    """Return how many patients and deaths each threshold flags, and its net benefit."""
    rows = []
    for threshold in thresholds:
        flagged = risk >= threshold
        benefits = (float(net_benefit(died, each, np.array([threshold]))[0]) for each in (risk, np.ones(len(died))))
        per_death = f"{flagged.sum() / max((flagged & died).sum(), 1):.1f}"
        rows.append((f"{threshold:.0%}", f"{flagged.mean():.0%}", f"{flagged[died].mean():.0%}", per_death, *benefits))
    return Table(
        ("Threshold", "Patients flagged", "Deaths flagged", "Flagged per death", "Net benefit", "Of acting on all"),
        rows,
    )
