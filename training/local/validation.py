"""The figures of `wardwatch validate`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import inf

import numpy as np
from msgspec import Struct

from wardwatch.engine.terminology.analytes import ANALYTES
from wardwatch.training.data.arrays import Mask, Rows
from wardwatch.training.evaluation import estimates
from wardwatch.training.evaluation.estimates import Estimate
from wardwatch.training.local.panels import Panels, Scores

_THRESHOLDS = (0.05, 0.1, 0.2, 0.3, 0.5)
_AGES = {"Under 50": (0, 50), "50 to 64": (50, 65), "65 to 79": (65, 80), "80 and over": (80, inf)}
_DAYS = (0, 1, 3, 7, 14, 10_000)
_MOST_GROUPS = 12


class Figures(Struct):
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
    measured: float
    median: float | None
    reference: float | None


class Validation(Struct):
    model: str
    version: str
    # Adults with an outcome, whether or not they could be scored.
    eligible: int
    children: int
    deaths_among_unscored: int
    most_often_missing: dict[str, int]
    overall: Figures
    auprc: Estimate
    calibration: dict[str, Estimate]
    net_benefit: dict[str, dict[str, Estimate]]
    bands: dict[str, tuple[int, int, Estimate]]
    subgroups: dict[str, dict[str, Figures]]
    inputs: dict[str, InputCheck]


def figures(scores: Scores, rows: Rows) -> Figures:
    died, rank, age, risk = (
        scores.died(rows),
        scores.rank[rows],
        scores.panels.column("age")[rows],
        scores.probability[rows],
    )
    aged, priced = ~np.isnan(age), ~np.isnan(risk)
    return Figures(
        len(rows),
        int(died.sum()),
        estimates.auroc(died, rank),
        estimates.auroc(died[aged], age[aged]),
        estimates.auroc_gain(died[aged], rank[aged], age[aged]),
        float(risk[priced].sum()) if priced.any() else None,
        estimates.observed_over_expected(died[priced], risk[priced]),
        estimates.mean((risk[priced] - died[priced]) ** 2),
    )


def validate(scores: Scores, day: float | None) -> Validation:
    panels, model = scores.panels, scores.model
    among = panels.at(day)
    rows, firsts = scores.rows(among), panels.firsts(among)
    # After admission, only those who are still there to have a panel count.
    unscored = np.full(len(panels.died), day is None)
    unscored[panels.patient[firsts]] = True
    children = np.setdiff1d(panels.patient[firsts[scores.child[firsts]]], panels.patient[rows])
    unscored[children], unscored[panels.patient[rows]] = False, False
    failed = firsts[unscored[panels.patient[firsts]]]
    missing = Counter({name: int(mask[failed].sum()) for name, mask in scores.missing.items()})
    priced = rows[~np.isnan(scores.probability[rows])]
    died, risk = scores.died(priced), scores.probability[priced]
    by_band = {each.name: scores.died(rows[scores.band[rows] == n]) for n, each in enumerate(model.manifest.bands)}
    return Validation(
        model.name,
        model.version,
        len(rows) + int(unscored.sum()),
        len(children),
        int(panels.died[unscored].sum()),
        dict((+missing).most_common(5)),
        figures(scores, rows),
        estimates.auprc(scores.died(rows), scores.rank[rows]),
        estimates.calibration(died, risk),
        {
            str(at): {
                "model": estimates.net_benefit(died, risk, at),
                "all": estimates.net_benefit(died, risk * 0 + 1, at),
            }
            for at in (_THRESHOLDS if len(priced) else ())
        },
        {name: (len(own), int(own.sum()), estimates.mortality(own)) for name, own in by_band.items()},
        {
            title: {name: figures(scores, own) for name, own in groups.items() if len(own)}
            for title, groups in _groupings(scores, rows)
        },
        {spec.name: _checked(panels, spec.name, among, len(firsts), spec.reference) for spec in model.manifest.inputs},
    )


def _checked(panels: Panels, name: str, among: Mask, patients: int, reference: float | None) -> InputCheck:
    values = panels.column(name)[panels.firsts(among & ~np.isnan(panels.column(name)))]
    is_number = len(values) and not ANALYTES[name].choices
    return InputCheck(len(values) / max(patients, 1), float(np.median(values)) if is_number else None, reference)


def _groupings(scores: Scores, rows: Rows) -> Iterator[tuple[str, dict[str, Rows]]]:
    panels = scores.panels
    sex, age, owner = panels.column("sex")[rows], panels.column("age")[rows], panels.patient[rows]
    yield "sex", {"Women": rows[sex == 0], "Men": rows[sex == 1]}
    yield "age", {name: rows[(low <= age) & (age < high)] for name, (low, high) in _AGES.items()}
    largest = [name for name, _ in Counter(panels.site[owner].tolist()).most_common(2 * _MOST_GROUPS) if name]
    others = rows[~np.isin(panels.site[owner], largest)]
    yield (
        "site",
        {name: rows[panels.site[owner] == name] for name in sorted(largest)} | ({"Others": others} if largest else {}),
    )
    months = panels.month[owner].tolist()
    for period in (lambda m: m, lambda m: m and f"{m[:4]} Q{(int(m[5:]) + 2) // 3}", lambda m: m[:4]):
        names = {month: period(month) for month in set(months)}  # type: ignore[no-untyped-call]
        if len(set(names.values())) <= _MOST_GROUPS:
            break
    periods = np.array([names[month] for month in months])
    yield "period", {name: rows[periods == name] for name in sorted(set(names.values())) if name}
    spans = {_days(first, end): scores.rows(panels.at(first, end)) for first, end in pairwise(_DAYS)}
    yield "day of stay", spans if sum(len(each) > 0 for each in spans.values()) > 1 else {}


def _days(first: int, end: int) -> str:
    return "Day 0" if not first else f"Day {first} on" if end == _DAYS[-1] else f"Days {first} to {end - 1}"


def on_the_same_patients(everyone: Sequence[Scores], day: float | None) -> dict[str, Rows]:
    """As many models as share half of the patients whom the widest can score, each with its rows for those."""
    rows = {each.model.name: each.rows(each.panels.at(day)) for each in everyone}
    owner, kept = everyone[0].panels.patient, []
    widest = sorted(rows, key=lambda name: -len(rows[name]))
    shared = owner[rows[widest[0]]]
    for name in widest:
        common = np.intersect1d(shared, owner[rows[name]])
        if len(common) >= max(len(rows[widest[0]]) / 2, 1):
            shared = common
            kept.append(name)
    return {name: own[np.isin(owner[own], shared)] for name, own in rows.items() if name in kept}
