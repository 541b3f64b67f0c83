"""Tables of figures that cards and reports share."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from wardwatch.engine.models.manifest import Manifest
from wardwatch.engine.terminology.analytes import ANALYTES, short
from wardwatch.training.data.arrays import Floats, Mask, Rows
from wardwatch.training.data.dataset import Dataset
from wardwatch.training.evaluation.metrics import at_threshold, auroc, performance
from wardwatch.training.evaluation.validation import Trial
from wardwatch.training.report.blocks import Block, Table, cell


def performance_table(groups: Iterable[tuple[str, Dataset, Floats]]) -> Table:
    """Each group has its name, its patients and their risks."""
    rows = []
    for title, data, risk in groups:
        p = performance(data.died, risk, data.column("age"))
        area = "-" if np.isnan(p.auroc) else f"{p.auroc:.3f} ({cell(p.interval[0])} to {cell(p.interval[1])})"
        ratios = ("-" if np.isnan(value) else f"{value:.2f}" for value in (p.slope, p.observed_over_expected))
        rows.append(
            (
                title,
                f"{p.scored:,} ({p.scored / max(p.patients, 1):.0%})",
                p.deaths,
                area,
                p.age_alone,
                p.brier,
                *ratios,
            )
        )
    return Table(
        ("Patients", "Scored", "Deaths", "AUROC (95% CI)", "Age alone", "Brier", "Slope", "Observed / expected"), rows
    )


def subgroups(data: Dataset, risk: Floats, masks: Mapping[str, Mask]) -> list[tuple[str, Dataset, Floats]]:
    return [(title, data.take(mask), risk[mask]) for title, mask in masks.items() if mask.any()]


def by_site(data: Dataset, title: str = "{}") -> dict[str, Mask]:
    return {title.format(site): data.site == site for site in sorted(data.sites)} if len(data.sites) > 1 else {}


def by_sex(data: Dataset) -> dict[str, Mask]:
    return {"Women": data.column("sex") == 0, "Men": data.column("sex") == 1}


def sites_table(data: Dataset) -> Table:
    groups = ((site, data.died[data.site == site]) for site in data.sites)
    return Table(("Site", "Patients", "Deaths"), [(s, len(d), f"{int(d.sum()):,} ({d.mean():.0%})") for s, d in groups])


def inputs_table(manifest: Manifest, data: Dataset) -> Table:
    rows = []
    for spec in manifest.inputs:
        analyte, known = ANALYTES[spec.name], int((~np.isnan(data.column(spec.name))).sum())
        span = (
            f"{short(spec.training_range[0])} to {analyte.show(spec.training_range[1])}" if spec.training_range else ""
        )
        rows.append((spec.name, "yes" if spec.required else "no", span or " or ".join(analyte.choices or ()), known))
    return Table(("Input", "Required", "Training range", "Patients who had it"), rows)


def band_of(manifest: Manifest, risk: Floats) -> Rows:
    return np.asarray(sum(risk >= band.lowest for band in manifest.bands) - 1)


def bands_table(manifest: Manifest, groups: Mapping[str, tuple[Mask, Floats]]) -> Table:
    rows = []
    for index, band in enumerate(manifest.bands):
        inside = (died[band_of(manifest, risk) == index] for died, risk in groups.values())
        counts = (f"{int(d.sum()):,} / {len(d):,} ({d.mean():.1%})" if len(d) else "-" for d in inside)
        rows.append((band.name, f"{max(band.lowest, 0):.1%}", *counts))
    return Table(("Band", "From", *(f"Deaths / patients, {title}" for title in groups)), rows)


def comparison(data: Dataset, results: Mapping[str, Sequence[Trial]], measures: Sequence[str]) -> list[Block]:
    """Means over the splits, with classes taken at each fit's threshold. Then the methods that could not be fitted."""
    rows, failures = [], {}
    for label, trials in results.items():
        if failure := next((trial.failure for trial in trials if trial.failure), None):
            failures[label] = failure
            continue
        figures = [_measures(data, trial) for trial in trials]
        spread = f" ± {np.std([each['AUROC'] for each in figures]):.3f}" if len(trials) > 1 else ""
        means = {name: _mean([each[name] for each in figures]) for name in ("Tested", "AUROC", *measures)}
        rows.append((label, round(means.pop("Tested")), cell(means.pop("AUROC")) + spread, *means.values()))
    reasons = tuple(f"{label} could not be fitted: {why}." for label, why in failures.items())
    return [Table(("Method", "Tested", "AUROC", *measures), rows), reasons]


def _mean(values: list[float]) -> float:
    known = [value for value in values if not np.isnan(value)]
    return float(np.mean(known)) if known else np.nan


def _measures(data: Dataset, trial: Trial) -> dict[str, float]:
    scored = ~np.isnan(trial.risk)
    died, risk = data.died[trial.rows][scored], trial.risk[scored]
    counts = at_threshold(died, risk, trial.threshold)
    own = {"Tested": len(died), "AUROC": auroc(died, risk), "Brier": _mean(((risk - died) ** 2).tolist())}
    own |= {
        "Threshold": trial.threshold,
        "Recall of deaths": counts.sensitivity,
        "Recall of survivors": counts.specificity,
    }
    return own | counts.measures() | {name: auroc(died, other[scored]) for name, other in trial.altered.items()}


def pooled_curves(data: Dataset, results: Mapping[str, Sequence[Trial]]) -> dict[str, tuple[Mask, Floats]]:
    """Each method's test rows of all splits together."""
    return {
        label: (np.concatenate([data.died[t.rows] for t in trials]), np.concatenate([t.risk for t in trials]))
        for label, trials in results.items()
    }
