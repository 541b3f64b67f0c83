"""From a cohort's records to a dataset, through the same units and timeline code that scoring uses."""

from collections import Counter
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

import numpy as np

from wardwatch.adapters.batch.sources import ReadOptions
from wardwatch.engine.site import Site
from wardwatch.engine.terminology.analytes import ANALYTES
from wardwatch.engine.timeline.charts import Chart
from wardwatch.engine.timeline.index_stay import IndexStay, index_stay
from wardwatch.engine.timeline.inputs import Input
from wardwatch.engine.timeline.panels import Timeline
from wardwatch.training.cohorts import PUBLIC
from wardwatch.training.data.dataset import INPUTS, Dataset, TrainingError
from wardwatch.training.data.history import History, load_history

_ADULT = 18


def load_dataset(
    cohorts: Sequence[str], data: Path | None = None, site: Site | None = None, options: ReadOptions | None = None
) -> Dataset:
    """Each cohort is a public one's name, a path or a store. Each counts as a site."""
    parts = []
    for number, name in enumerate(dict.fromkeys(cohorts), 1):
        history = load_history(name, data, site, options)
        # Not a file's name, which would end up on a card that may be shared.
        parts.append(
            admissions(history, name if name in PUBLIC else "local" if len(cohorts) == 1 else f"local {number}")
        )
    return Dataset.pooled(parts)


def admissions(history: History, label: str) -> Dataset:
    """Each adult's first value of each input, within the labs' time window of the first panel of their index stay."""
    charts = history.charts
    timeline, window = Timeline(INPUTS, charts.site), timedelta(hours=charts.site.windows.lab_hours)
    rows, outcomes, sites, ages = [], [], [], []
    left_out: Counter[str] = Counter()
    refused: Counter[str] = Counter()
    for chart in charts.each(history.patients):
        patient = chart.patient
        refused.update(r.analyte.name for r in chart.readings if r.analyte and r.reason and not r.look_alike)
        stay = index_stay(chart)
        inputs = _first_inputs(chart, stay, timeline, window)
        died = history.died(chart, stay)
        if not any(ANALYTES[name].kind == "lab" for name in inputs):
            left_out["without a usable lab"] += 1
        elif "age" in inputs and inputs["age"].number < _ADULT:
            left_out["under 18"] += 1
        elif died is None:
            left_out["still in hospital or without an outcome"] += 1
        else:
            rows.append([inputs[name].number if name in inputs else np.nan for name in INPUTS])
            outcomes.append(died)
            sites.append(history.hospitals.get(patient) or label)
            band, age = history.age_bands.get(patient), rows[-1][INPUTS.index("age")]
            ages.append((band.low, band.high) if band else (age, age))
    notes = [f"{label}: patients left out, {why}: {count:,}" for why, count in left_out.items()]
    if refused:
        most = ", ".join(f"{count:,} {name}" for name, count in refused.most_common(4))
        notes.append(f"{label}: results refused: {refused.total():,}; most often {most}")
    if not rows:
        hint = "a cohort needs labs, and a 'died' column or FHIR Encounters that have ended"
        raise TrainingError("; ".join(("no patient can be used", *notes, hint)))
    notes += (f"{label}: {note}" for note in history.notes)
    credits = (f"{label}: {history.credit}",) if history.credit else ()
    return Dataset(
        np.array(rows), np.array(outcomes), np.array(sites), np.array(ages, dtype=float), credits, tuple(notes)
    )


def _first_inputs(chart: Chart, stay: IndexStay, timeline: Timeline, window: timedelta) -> dict[str, Input]:
    panels = [
        panel
        for panel in timeline.panels(chart)
        if stay.covers(panel.last, panel.stay) and not chart.stays.is_outpatient(panel.stay)
    ]
    inputs: dict[str, Input] = {}
    for panel in panels:
        if panel.last - panels[0].first <= window:
            inputs = panel.inputs | inputs
    return inputs
