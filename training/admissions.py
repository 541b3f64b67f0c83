"""From a cohort's records to a dataset, through the same units and timeline code that scoring uses."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import numpy as np

from wardwatch.adapters.files import Portion, find_files
from wardwatch.adapters.report import Report, in_order
from wardwatch.adapters.sources import ReadOptions, read_files
from wardwatch.engine.errors import InvalidValueError
from wardwatch.engine.records import Outcome
from wardwatch.engine.site import Site
from wardwatch.engine.terminology.analytes import ANALYTES
from wardwatch.engine.terminology.values import measure
from wardwatch.engine.timeline.charts import Chart, Charts
from wardwatch.engine.timeline.inputs import Input
from wardwatch.engine.timeline.panels import Timeline
from wardwatch.training.cohorts import PUBLIC, load_cohort
from wardwatch.training.cohorts.cohort import AgeBand
from wardwatch.training.dataset import INPUTS, Dataset, TrainingError

_ADULT = 18


def load_dataset(
    cohorts: Sequence[str], data: Path | None = None, site: Site | None = None, options: ReadOptions | None = None
) -> Dataset:
    """Each cohort is a public one's name, or the path of a table or of FHIR data. Each counts as a site."""
    parts = []
    for number, name in enumerate(dict.fromkeys(cohorts), 1):
        if name in PUBLIC:
            cohort, charts = load_cohort(name, data), Charts()
            charts.add(cohort.records())
            everyone = [patient.id for patient in cohort.patients]
            parts.append(
                replace(
                    admissions(charts, name, everyone, cohort.hospitals, cohort.age_bands),
                    credits=(f"{name}: {cohort.credit}",),
                )
            )
        else:
            # Not the file's name, which would end up on a card that may be shared.
            parts.append(_from_files(name, "local" if len(cohorts) == 1 else f"local {number}", site, options))
    return Dataset.pooled(parts)


def _from_files(path: str, label: str, site: Site | None, options: ReadOptions | None) -> Dataset:
    if path != "-" and not Path(path).exists():
        raise TrainingError(f"{path} is neither a file, a folder, nor a public cohort ({', '.join(PUBLIC)})")
    charts, report = Charts(site), Report()
    for batch in read_files(map(Portion, find_files([path], report)), report, charts.site, options or ReadOptions()):
        charts.add(batch)
    # A model from part of a cohort would look like one from all of it.
    if problems := in_order(report.unreadable):
        more = f" (and {len(problems) - 1:,} more; `wardwatch inspect` lists all)" if len(problems) > 1 else ""
        raise TrainingError(f"part of the cohort cannot be read: {problems[0]}{more}")
    hospitals = {name: max(each.hospital for each in stated) for name, stated in charts.outcomes.items()}
    dataset = admissions(charts, label, sorted({*charts.patients(), *charts.outcomes} - {""}), hospitals, {})
    unused = [problem.place.rpartition(" column ")[2] for problem in report.skipped if " column " in problem.place]
    note = [f"{label}: these columns are not inputs, and were left out: {', '.join(unused)}"] if unused else []
    return replace(dataset, notes=(*dataset.notes, *note))


def admissions(
    charts: Charts, label: str, patients: Sequence[str], hospitals: Mapping[str, str], age_bands: Mapping[str, AgeBand]
) -> Dataset:
    """Each adult's first value of each input, within the labs' time window of their first panel."""
    timeline, window = Timeline(INPUTS, charts.site), timedelta(hours=charts.site.windows.lab_hours)
    rows, outcomes, sites, ages = [], [], [], []
    left_out: Counter[str] = Counter()
    refused: Counter[str] = Counter()
    for patient in patients:
        chart = charts.chart(patient)
        refused.update(r.analyte.name for r in chart.readings if r.analyte and r.reason and not r.look_alike)
        stay, inputs = _first_inputs(chart, timeline, window)
        died = _died(chart, stay, charts.outcomes.get(patient, set()))
        if not any(ANALYTES[name].kind == "lab" for name in inputs):
            left_out["without a usable lab"] += 1
        elif "age" in inputs and inputs["age"].number < _ADULT:
            left_out["under 18"] += 1
        elif died is None:
            left_out["still in hospital or without an outcome"] += 1
        else:
            rows.append([inputs[name].number if name in inputs else np.nan for name in INPUTS])
            outcomes.append(died)
            sites.append(hospitals.get(patient) or label)
            band, age = age_bands.get(patient), rows[-1][INPUTS.index("age")]
            ages.append((band.low, band.high) if band else (age, age))
    notes = [f"{label}: patients left out, {why}: {count:,}" for why, count in left_out.items()]
    if refused:
        most = ", ".join(f"{count:,} {name}" for name, count in refused.most_common(4))
        notes.append(f"{label}: results refused: {refused.total():,}; most often {most}")
    if not rows:
        hint = "a cohort needs labs, and a 'died' column or FHIR Encounters that have ended"
        raise TrainingError("; ".join(("no patient can be used", *notes, hint)))
    return Dataset(np.array(rows), np.array(outcomes), np.array(sites), np.array(ages, dtype=float), notes=tuple(notes))


def _first_inputs(chart: Chart, timeline: Timeline, window: timedelta) -> tuple[str, dict[str, Input]]:
    """And the stay that they are from."""
    panels = [panel for panel in timeline.panels(chart) if not chart.stays.is_outpatient(panel.stay)]
    inputs: dict[str, Input] = {}
    for panel in panels:
        if panel.last - panels[0].first <= window:
            inputs = panel.inputs | inputs
    return (panels[0].stay if panels else ""), inputs


def _died(chart: Chart, stay: str, stated: set[Outcome]) -> bool | None:
    try:
        answers = [measured[0] for each in stated if (measured := measure(ANALYTES["fever"], each.died, None))]
    except InvalidValueError:
        raise TrainingError("the column 'died' must hold 1 or 0, yes or no, true or false, or nothing") from None
    if answers:
        return any(answers)
    return {"died": True, "discharged": False}.get(chart.stays.outcome(stay))
