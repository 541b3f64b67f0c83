"""Tables of figures that cards and reports share."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from wardwatch.engine.models.manifest import Manifest
from wardwatch.engine.terminology.analytes import short
from wardwatch.training.data.arrays import Floats, Mask, Rows, known
from wardwatch.training.data.dataset import Dataset
from wardwatch.training.evaluation.metrics import at_threshold, auroc, performance
from wardwatch.training.evaluation.validation import Trial, first_failure
from wardwatch.training.report.blocks import Block, Table, cell, number


class Group(NamedTuple):
    """Some patients with their risks, which are NaN for those who were not scored."""

    title: str
    patients: Dataset
    risk: Floats


def performance_table(groups: Iterable[Group]) -> Table:
    """Return the discrimination and calibration in each of one or more groups."""
    records = []
    for title, patients, risk in groups:
        measures = performance(patients.died, risk, patients.column("age"))
        low, high = measures.interval
        area = "-" if np.isnan(measures.auroc) else f"{measures.auroc:.3f} ({cell(low)} to {cell(high)})"
        record = {
            "Patients": title,
            "Scored": f"{measures.scored:,} ({measures.scored / max(measures.patients, 1):.0%})",
            "Deaths": measures.deaths,
            "AUROC (95% CI)": area,
            "Age alone": measures.age_alone,
            "Brier": measures.brier,
            "Slope": number(measures.slope, ".2f"),
            "Observed / expected": number(measures.observed_over_expected, ".2f"),
        }
        records.append(record)
    return Table.of(records)


def subgroups(data: Dataset, risk: Floats, masks: Mapping[str, Mask]) -> list[Group]:
    """Return a group for each mask that marks anyone."""
    return [Group(title, data.take(mask), risk[mask]) for title, mask in masks.items() if mask.any()]


def by_site(data: Dataset, title: str = "{}") -> dict[str, Mask]:
    """Return a mask for each of several sites. Its name takes the place of the braces in `title`."""
    return {title.format(site): data.site == site for site in sorted(data.sites)} if len(data.sites) > 1 else {}


def by_sex(data: Dataset) -> dict[str, Mask]:
    return {"Women": data.column("sex") == 0, "Men": data.column("sex") == 1}


def sites_table(data: Dataset) -> Table:
    """Return the patients and deaths of each site."""
    rows = []
    for site in data.sites:
        died = data.died[data.site == site]
        rows.append((site, len(died), f"{int(died.sum()):,} ({died.mean():.0%})"))
    return Table(("Site", "Patients", "Deaths"), rows)


def inputs_table(manifest: Manifest, data: Dataset) -> Table:
    """Return each of a model's inputs with its range, and how many of the training patients had it."""
    rows = []
    for spec in manifest.inputs:
        analyte = data.analytes[spec.name]
        values = " or ".join(analyte.choices or ())
        if spec.training_range:
            low, high = spec.training_range
            values = f"{short(low)} to {analyte.show(high)}"
        rows.append((spec.name, "yes" if spec.required else "no", values, len(known(data.column(spec.name)))))
    return Table(("Input", "Required", "Training range", "Patients who had it"), rows)


def band_of(manifest: Manifest, risk: Floats) -> Rows:
    """Return the position of each risk's band, or -1 where it is NaN."""
    return np.asarray(sum(risk >= band.lowest for band in manifest.bands) - 1)


def bands_table(manifest: Manifest, groups: Mapping[str, tuple[Mask, Floats]]) -> Table:
    """Return the mortality in each band. Each group has its patients' outcomes and risks."""
    rows = []
    for position, band in enumerate(manifest.bands):
        cells = [_mortality(died[band_of(manifest, risk) == position]) for died, risk in groups.values()]
        rows.append((band.name, f"{max(band.lowest, 0):.1%}", *cells))
    return Table(("Band", "From", *(f"Deaths / patients, {title}" for title in groups)), rows)


def _mortality(died: Mask) -> str:
    return f"{int(died.sum()):,} / {len(died):,} ({died.mean():.1%})" if len(died) else "-"


def comparison(data: Dataset, results: Mapping[str, Sequence[Trial]], measures: Sequence[str]) -> list[Block]:
    """Return each method's means over the splits, and then why any method could not be fitted.

    Classes are taken at each fit's own threshold.
    """
    rows = []
    failures = []
    for label, trials in results.items():
        if failure := first_failure(trials):
            failures.append(f"{label} could not be fitted: {failure}.")
            continue
        by_split = [_measures(data, trial) for trial in trials]
        means = {name: _mean([each[name] for each in by_split]) for name in ("Tested", "AUROC", *measures)}
        area = cell(means["AUROC"])
        if len(trials) > 1:
            area += f" ± {np.std([each['AUROC'] for each in by_split]):.3f}"
        rows.append((label, round(means["Tested"]), area, *(means[name] for name in measures)))
    return [Table(("Method", "Tested", "AUROC", *measures), rows), tuple(failures)]


def _mean(values: list[float] | Floats) -> float:
    defined = known(np.asarray(values, dtype=float))
    return float(defined.mean()) if len(defined) else np.nan


def _measures(data: Dataset, trial: Trial) -> dict[str, float]:
    is_scored = ~np.isnan(trial.risk)
    died = data.died[trial.rows][is_scored]
    risk = trial.risk[is_scored]
    confusion = at_threshold(died, risk, trial.threshold)
    return {
        "Tested": len(died),
        "AUROC": auroc(died, risk),
        "Brier": _mean((risk - died) ** 2),
        "Threshold": trial.threshold,
        "Recall of deaths": confusion.sensitivity,
        "Recall of survivors": confusion.specificity,
        **confusion.measures(),
        **{name: auroc(died, altered[is_scored]) for name, altered in trial.altered.items()},
    }


def pooled_curves(data: Dataset, results: Mapping[str, Sequence[Trial]]) -> dict[str, tuple[Mask, Floats]]:
    """Return each method's outcomes and risks, for the test rows of all its splits together."""
    curves = {}
    for label, trials in results.items():
        rows = np.concatenate([trial.rows for trial in trials])
        curves[label] = (data.died[rows], np.concatenate([trial.risk for trial in trials]))
    return curves
