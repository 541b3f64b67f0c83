"""From a cohort's records to a dataset, through the same units and timeline code that scoring uses."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wardwatch.adapters.batch.sources import ReadOptions
from wardwatch.engine.models.manifest import Trigger
from wardwatch.engine.site import Site
from wardwatch.engine.timeline.charts import Chart, ChartBatch
from wardwatch.engine.timeline.index_stay import IndexStay, index_stay, panels_of_stay
from wardwatch.engine.timeline.panels import Timeline
from wardwatch.training.cohorts import PUBLIC
from wardwatch.training.data.arrays import Floats
from wardwatch.training.data.dataset import Dataset, TrainingError, trainable_inputs
from wardwatch.training.data.episodes import describe_refusals, refusals_by_input
from wardwatch.training.data.history import History, load_history
from wardwatch.training.data.population import ADULTS


class _Admission(NamedTuple):
    chart: Chart
    stay: IndexStay
    # The first value of each input.
    values: Floats
    # Whether any of them is of the kind that starts an assessment.
    has_measurement: bool


def load_dataset(
    cohorts: Sequence[str],
    data: Path | None = None,
    site: Site | None = None,
    options: ReadOptions | None = None,
    inputs: Sequence[str] = (),
) -> Dataset:
    """Return the patients of some cohorts. Each is a public one's name, a path or a store, and counts as a site.

    `inputs` are the model's, if they are already settled. Where they are vital signs without a lab, a patient needs
    no lab either. Raises `TrainingError` if a cohort cannot be read whole, or has no patient who can be used.
    """
    kinds = {(site or Site()).analytes[name].kind for name in inputs}
    trigger: Trigger = "vitals" if "vital" in kinds and "lab" not in kinds else "labs"
    parts = []
    for number, name in enumerate(dict.fromkeys(cohorts), 1):
        # A file's name is not used, because it would end up on a card that may be shared.
        local_label = "local" if len(cohorts) == 1 else f"local {number}"
        label = name if name in PUBLIC else local_label
        parts.append(admissions(load_history(name, data, site, options), label, trigger))
    return Dataset.pooled(parts)


def admissions(history: History, label: str, trigger: Trigger = "labs") -> Dataset:
    """Return each adult's first value of each input in their index stay, with `label` as their site's name.

    The values are those of the stay's first panel, and of the panels within the time window of their kind after it.
    """
    site = history.charts.site
    inputs = trainable_inputs(site.analytes)
    timeline = Timeline(inputs, site, trigger)
    age_column = inputs.index("age")
    rows = []
    outcomes = []
    sites = []
    age_ranges = []
    all_have_covid = True
    left_out: Counter[str] = Counter()
    refused: Counter[str] = Counter()
    for batch in history.batches():
        refused += refusals_by_input(batch)
        for chart, stay, values, has_measurement in _first_values(batch, timeline, inputs):
            age = values[age_column]
            died = history.died(chart, stay)
            if not has_measurement:
                left_out["without a usable vital sign" if trigger == "vitals" else "without a usable lab"] += 1
            elif ADULTS.excludes_age(age):
                left_out[f"under {ADULTS.min_age:g}"] += 1
            elif died is None:
                left_out["still in hospital or without an outcome"] += 1
            else:
                rows.append(values)
                outcomes.append(died)
                sites.append(history.hospitals.get(chart.patient) or label)
                band = history.age_bands.get(chart.patient)
                age_ranges.append((band.low, band.high) if band else (age, age))
                all_have_covid = all_have_covid and history.has_condition("covid", chart, stay)

    notes = [f"{label}: patients left out, {why}: {count:,}" for why, count in left_out.items()]
    if refused:
        notes.append(f"{label}: results refused: {describe_refusals(refused)}")
    if not rows:
        hint = (
            "a cohort needs labs, and a 'died' column or FHIR Encounters that have ended; "
            "for a model of vital signs alone, name them with --inputs"
        )
        raise TrainingError("; ".join(("no patient can be used", *notes, hint)))
    notes += (f"{label}: {note}" for note in history.notes)
    return Dataset(
        values=np.array(rows),
        died=np.array(outcomes),
        site=np.array(sites),
        age_range=np.array(age_ranges, dtype=float),
        credits=(f"{label}: {history.credit}",) if history.credit else (),
        notes=tuple(notes),
        analytes=site.analytes,
        condition="covid" if all_have_covid else None,
    )


def admission_hours(site: Site, trigger: Trigger) -> float:
    """Return for how long after a stay's first panel the later ones still count as those of admission."""
    return site.windows.vital_hours if trigger == "vitals" else site.windows.lab_hours


def _first_values(batch: ChartBatch, timeline: Timeline, inputs: Sequence[str]) -> Iterator[_Admission]:
    table = timeline.table(batch)
    stays = [index_stay(chart) for chart in batch]
    window = timedelta(hours=admission_hours(timeline.site, timeline.trigger)) // timedelta.resolution
    early: list[int] = []
    for chart, stay in zip(batch, stays, strict=True):
        rows = panels_of_stay(table, chart, stay)
        early += (row for row in rows if table.groups.last[row] - table.groups.first[rows[0]] <= window)

    early_rows = np.array(early, dtype=np.intp)
    firsts = np.full((len(stays), len(inputs)), np.nan)
    for column, name in enumerate(inputs):
        values = table.column(name)
        known_rows = early_rows[~np.isnan(values[early_rows])]
        patients, first = np.unique(table.groups.patient[known_rows], return_index=True)
        firsts[patients, column] = values[known_rows[first]]

    kind = "vital" if timeline.trigger == "vitals" else "lab"
    is_of_kind = [timeline.site.analytes[name].kind == kind for name in inputs]
    has_measurement = (~np.isnan(firsts[:, is_of_kind])).any(axis=1)
    return map(_Admission, batch, stays, firsts, has_measurement.tolist())
