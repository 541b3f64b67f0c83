"""The figures of `wardwatch validate`."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from math import inf

import numpy as np
from msgspec import Struct

from wardwatch.engine.models.manifest import InputSpec
from wardwatch.training.data.arrays import Mask, Rows
from wardwatch.training.evaluation import estimates
from wardwatch.training.evaluation.estimates import Estimate
from wardwatch.training.local.scores import Scores

_THRESHOLDS = (0.05, 0.1, 0.2, 0.3, 0.5)
_AGES = {"Under 50": (0, 50), "50 to 64": (50, 65), "65 to 79": (65, 80), "80 and over": (80, inf)}
# The days on which the parts of a stay begin. The last is beyond any stay.
_DAYS = (0, 1, 3, 7, 14, 10_000)
_MOST_PERIODS = 12
_MOST_SITES = 24


class Figures(Struct):
    """How a model did on one group of patients."""

    patients: int
    deaths: int
    auroc: Estimate
    # On those of the same patients who have an age.
    age_alone: Estimate
    gain_over_age: Estimate
    # The rest are for those who got a probability.
    expected_deaths: float | None
    observed_over_expected: Estimate
    brier: Estimate


class InputCheck(Struct):
    """The share of patients who have an input, their median, and the value of the model's typical patient."""

    measured: float
    median: float | None
    reference: float | None


class LowerBounds(Struct):
    """The patients whose score is only a lower bound, because their set of inputs is incomplete."""

    patients: int
    most_often_missing: dict[str, int]
    # The patients, deaths and mortality of those whose bound is too low to have a band.
    without_band: tuple[int, int, Estimate]


class Validation(Struct):
    """All the figures of one model."""

    model: str
    version: str
    # Those of the model's ages who have an outcome, whether or not they could be scored.
    eligible: int
    # Those outside the model's ages.
    children: int
    deaths_among_unscored: int
    most_often_missing: dict[str, int]
    overall: Figures
    auprc: Estimate
    calibration: dict[str, Estimate]
    net_benefit: dict[str, dict[str, Estimate]]
    # The patients, deaths and mortality of each band.
    bands: dict[str, tuple[int, int, Estimate]]
    subgroups: dict[str, dict[str, Figures]]
    inputs: dict[str, InputCheck]
    lower_bounds: LowerBounds | None = None


def figures(scores: Scores, rows: Rows) -> Figures:
    """Return the figures of some scored panels, of which each patient has at most one."""
    died = scores.died(rows)
    rank = scores.rank[rows]
    age = scores.column("age")[rows]
    risk = scores.probability[rows]
    has_age = ~np.isnan(age)
    has_risk = ~np.isnan(risk)
    return Figures(
        patients=len(rows),
        deaths=int(died.sum()),
        auroc=estimates.auroc(died, rank),
        age_alone=estimates.auroc(died[has_age], age[has_age]),
        gain_over_age=estimates.auroc_gain(died[has_age], rank[has_age], age[has_age]),
        expected_deaths=float(risk[has_risk].sum()) if has_risk.any() else None,
        observed_over_expected=estimates.observed_over_expected(died[has_risk], risk[has_risk]),
        brier=estimates.mean((risk[has_risk] - died[has_risk]) ** 2),
    )


def validate(scores: Scores, day: float | None) -> Validation:
    """Judge each patient's first score at admission, or from a day of the stay on."""
    manifest = scores.model.manifest
    in_period = scores.at(day)
    rows = scores.first_scored(in_period)
    first_panels = scores.first_panels(in_period)
    outside_ages = np.setdiff1d(
        scores.patient[first_panels[scores.is_outside_ages[first_panels]]], scores.patient[rows]
    )

    # After admission, only those who are still there to have a panel count.
    is_unscored = np.full(len(scores.patients.died), day is None)
    is_unscored[scores.patient[first_panels]] = True
    is_unscored[outside_ages] = False
    is_unscored[scores.patient[rows]] = False
    unscored_rows = first_panels[is_unscored[scores.patient[first_panels]]]
    missing = Counter(dict.fromkeys(scores.model.inputs, 0))
    missing.update(name for names in scores.missing[unscored_rows] for name in names)

    with_risk = rows[~np.isnan(scores.probability[rows])]
    died = scores.died(with_risk)
    risk = scores.probability[with_risk]
    net_benefit = {
        str(threshold): {
            "model": estimates.net_benefit(died, risk, threshold),
            "all": estimates.net_benefit(died, np.ones(len(died)), threshold),
        }
        for threshold in (_THRESHOLDS if len(with_risk) else ())
    }
    bands: dict[str, tuple[int, int, Estimate]] = {
        band.name: _mortality(scores, rows[scores.band[rows] == position])
        for position, band in enumerate(manifest.bands)
    }
    subgroups = {
        title: {name: figures(scores, own) for name, own in groups.items() if len(own)}
        for title, groups in _subgroups(scores, rows).items()
    }
    return Validation(
        model=manifest.name,
        version=manifest.version,
        eligible=len(rows) + int(is_unscored.sum()),
        children=len(outside_ages),
        deaths_among_unscored=int(scores.patients.died[is_unscored].sum()),
        most_often_missing={name: count for name, count in missing.most_common(5) if count},
        overall=figures(scores, rows),
        auprc=estimates.auprc(scores.died(rows), scores.rank[rows]),
        calibration=estimates.calibration(died, risk),
        net_benefit=net_benefit,
        bands=bands,
        subgroups=subgroups,
        inputs={spec.name: _input_check(scores, spec, in_period, len(first_panels)) for spec in manifest.inputs},
        lower_bounds=_lower_bounds(scores, rows[scores.is_lower_bound[rows]]),
    )


def _mortality(scores: Scores, rows: Rows) -> tuple[int, int, Estimate]:
    outcomes = scores.died(rows)
    return len(outcomes), int(outcomes.sum()), estimates.mortality(outcomes)


def _lower_bounds(scores: Scores, rows: Rows) -> LowerBounds | None:
    if not len(rows):
        return None
    missing = Counter({name: int(np.isnan(scores.column(name)[rows]).sum()) for name in scores.counted_inputs})
    return LowerBounds(
        patients=len(rows),
        most_often_missing={name: count for name, count in missing.most_common() if count},
        without_band=_mortality(scores, rows[scores.band[rows] < 0]),
    )


def _input_check(scores: Scores, spec: InputSpec, in_period: Mask, patients: int) -> InputCheck:
    column = scores.column(spec.name)
    values = column[scores.first_panels(in_period & ~np.isnan(column))]
    has_median = len(values) and not scores.analytes[spec.name].choices
    return InputCheck(
        measured=len(values) / max(patients, 1),
        median=float(np.median(values)) if has_median else None,
        reference=spec.reference,
    )


def _subgroups(scores: Scores, rows: Rows) -> dict[str, dict[str, Rows]]:
    sex = scores.column("sex")[rows]
    age = scores.column("age")[rows]
    is_bound = scores.is_lower_bound[rows]
    by_completeness = {"Complete sets": rows[~is_bound], "Lower bounds": rows[is_bound]}
    return ({"completeness": by_completeness} if is_bound.any() else {}) | {
        "sex": {"Women": rows[sex == 0], "Men": rows[sex == 1]},
        "age": {name: rows[(low <= age) & (age < high)] for name, (low, high) in _AGES.items()},
        "site": _by_site(scores, rows),
        "period": _by_period(scores, rows),
        "day of stay": _by_day_of_stay(scores),
    }


def _by_site(scores: Scores, rows: Rows) -> dict[str, Rows]:
    site = scores.patients.site[scores.patient[rows]]
    largest = sorted(name for name, _ in Counter(site.tolist()).most_common(_MOST_SITES) if name)
    if not largest:
        return {}
    return {name: rows[site == name] for name in largest} | {"Others": rows[~np.isin(site, largest)]}


def _by_period(scores: Scores, rows: Rows) -> dict[str, Rows]:
    """Group by month, or by quarter or year if there would be too many groups."""
    months = scores.month[rows].tolist()
    period_of = {month: month for month in set(months)}
    if len(period_of) > _MOST_PERIODS:
        period_of = {month: month and f"{month[:4]} Q{(int(month[5:]) + 2) // 3}" for month in period_of}
    if len(set(period_of.values())) > _MOST_PERIODS:
        period_of = {month: month[:4] for month in period_of}
    periods = np.array([period_of[month] for month in months])
    return {name: rows[periods == name] for name in sorted(set(period_of.values())) if name}


def _by_day_of_stay(scores: Scores) -> dict[str, Rows]:
    """Return each patient's first score in each part of the stay, unless all scores lie in one part."""
    parts = {_days_in_words(first, end): scores.first_scored(scores.at(first, end)) for first, end in pairwise(_DAYS)}
    return parts if sum(len(rows) > 0 for rows in parts.values()) > 1 else {}


def _days_in_words(first: int, end: int) -> str:
    if first == 0:
        return "Day 0"
    return f"Day {first} on" if end == _DAYS[-1] else f"Days {first} to {end - 1}"


def on_the_same_patients(models: Sequence[Scores], day: float | None) -> dict[str, Rows]:
    """Return each model's rows for the patients whom they all score.

    A model is left out if it would leave fewer than half of those whom the widest model can score.
    """
    rows = {scores.model.name: scores.first_scored(scores.at(day)) for scores in models}
    patients = {scores.model.name: scores.patient[rows[scores.model.name]] for scores in models}
    widest_first = sorted(rows, key=lambda name: -len(rows[name]))
    shared = patients[widest_first[0]]
    fewest = max(len(shared) / 2, 1)
    kept = []
    for name in widest_first:
        common = np.intersect1d(shared, patients[name])
        if len(common) >= fewest:
            shared = common
            kept.append(name)
    return {name: rows[name][np.isin(patients[name], shared)] for name in rows if name in kept}
