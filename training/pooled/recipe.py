"""Builds `covid-pooled`, with its card and report. The external cohort is used only once the model is final."""

from itertools import combinations
from pathlib import Path

import numpy as np

from wardwatch.engine.models.additive import Curves
from wardwatch.engine.models.conformance import check_model
from wardwatch.engine.models.folder import save
from wardwatch.engine.models.model import Model
from wardwatch.training.cohorts.cohort import Cohort
from wardwatch.training.data.arrays import Floats
from wardwatch.training.data.dataset import Dataset
from wardwatch.training.evaluation.metrics import auroc, performance
from wardwatch.training.evaluation.missing_labs import hide_labs
from wardwatch.training.evaluation.validation import folds, leave_one_site_out
from wardwatch.training.pipeline.study import Study
from wardwatch.training.pooled import bands
from wardwatch.training.pooled.candidates import candidates
from wardwatch.training.pooled.model import (
    ABOUT,
    FEWEST_LABS,
    TYPICAL_SITES,
    HeldOut,
    as_artifact,
    fit,
    fitting_variance,
)
from wardwatch.training.pooled.over_the_stay import DAYS, landmarks, worth_of_change
from wardwatch.training.report import tables
from wardwatch.training.report.blocks import Picture, Section, Table, as_html, as_markdown
from wardwatch.training.report.card import AGE_BANDS, FROM_2020, intended_use, risks
from wardwatch.training.report.model_pictures import curves_picture
from wardwatch.training.report.performance_pictures import performance_picture

_BLOOD_COUNT = ("wbc", "neutrophils_pct", "neutrophils_abs", "lymphocytes_pct", "lymphocytes_abs", "monocytes_pct")
_BLOOD_COUNT_AND_AGE = ("age", "platelets", "hemoglobin", "rdw_cv", *_BLOOD_COUNT)
_HOW_IT_WORKS = (
    "It has one curve per input, and adds them up. Each curve is level around normal values, can only rise towards the "
    "abnormal, and is level again beyond the training patients' values. Sodium, potassium and temperature "
    "rise on both sides.",
    f"It needs age and any {FEWEST_LABS} of its labs. A missing input takes the value to be expected from "
    "the known ones, so "
    "whether a test was ordered says nothing by itself.",
    "Each assessment has an interval: where the risk would lie, 9 times in 10, if every input were "
    "measured. It also names "
    "the missing test that would narrow the interval most. The interval does not cover differences between hospitals.",
    "Contributions are exact. A known input's contribution includes what it implies about the missing ones.",
)


def build(study: Study, serial: Cohort, external: Dataset, out: Path) -> Model:
    """Write the model's folder and report to `out`. `serial` is Tongji, with all its days."""
    data = study.data
    seed = study.seed
    progress = study.progress
    by_fold = HeldOut(data, folds(data, seed, count=study.effort(5, 2)), seed, progress)
    by_site = HeldOut(data, leave_one_site_out(data), seed, progress)
    risk = by_fold.risks(data)
    site_risk = by_site.risks(data)
    typical = np.isin(data.site, TYPICAL_SITES) & ~np.isnan(risk)
    variance = fitting_variance(data, seed, repeats=study.effort(30, 2), progress=progress)
    curves = fit(data, seed).model_copy(update={"fitting_variance": variance})
    chosen_bands = bands.choose_bands(data.died[typical], risk[typical])
    artifact = as_artifact(curves, data, {**ABOUT, "bands": chosen_bands, "bedside_floor": True})
    model = artifact.model
    manifest = model.manifest
    check_model(model)

    external_risk = risks(model, external)
    age = external.column("age")
    ages = {"Under 60": age < 60, "60 to 74": (age >= 60) & (age < 75), "75 and over": age >= 75}
    groups = tables.subgroups(external, external_risk, tables.by_site(external) | tables.by_sex(external) | ages)
    internal_groups = [
        *tables.subgroups(data, site_risk, tables.by_site(data, "Site left out: {}")),
        tables.Group("Cross-validation", data, risk),
    ]
    banded = {"New York": (data.died[typical], risk[typical]), "external": (external.died, external_risk)}
    thresholds = [band.lowest for band in manifest.bands[1:]]
    card = [
        Section("", [intended_use(manifest), FROM_2020, _HOW_IT_WORKS]),
        Section(
            "In hospitals that it has never seen",
            [
                f"These patients played no part in fitting or choosing it. {' '.join(external.credits)}.",
                tables.performance_table([tables.Group("All", external, external_risk), *groups]),
                "Age alone is the AUROC of age among the same patients. The slope and observed / expected should be 1.",
            ],
        ),
        Section(
            "In its own hospitals",
            [tables.performance_table(internal_groups), *_candidates_compared(data, candidates(study, site_risk))],
        ),
        Section(
            "Bands",
            [tables.bands_table(manifest, banded), bands.RULE, bands.burden_table(*banded["New York"], thresholds)],
        ),
        _with_gaps(data, model, by_fold, risk, seed),
        _through_the_stay(by_site.without(data, "tongji"), serial, seed),
        _patients(data),
        Section("Inputs", [tables.inputs_table(manifest, data), _rarely_measured(data, curves)]),
    ]
    pictures = [
        Picture(curves_picture(curves, data.analytes), "Each input's effect when all are measured."),
        Picture(
            performance_picture(banded, decisions=False),
            "Cross-validated, and external.",
        ),
        Picture(performance_picture({"New York": banded["New York"]}), "The patients on whom the bands were chosen."),
    ]
    title = f"{model.name}: {manifest.title}"
    save(out, manifest, artifact.weights, as_markdown(title, card))
    (out / "report.html").write_text(as_html(title, [*card, Section("Pictures", pictures)]), encoding="utf-8")
    return model


def _candidates_compared(data: Dataset, rivals: dict[str, Floats]) -> tuple[str, Table]:
    scored = ~np.isnan(list(rivals.values())).any(axis=0)
    rows = []
    for label, risk in (rivals | {"Age alone": data.column("age")}).items():
        areas = [auroc(data.died[own], risk[own]) for own in (scored & (data.site == site) for site in data.sites)]
        rows.append((label, *areas, float(np.mean(areas))))
    return (
        "The first row is this model. These are the AUROCs of the candidates that it was chosen from, on "
        "the same patients of "
        "the site left out. Its settings were also chosen on these sites, so only the external figures are "
        "free of choice.",
        Table(("Candidate", *data.sites, "Mean"), rows),
    )


def _with_gaps(data: Dataset, model: Model, held_out: HeldOut, full_risk: Floats, seed: int) -> Section:
    labs = data.labs_among(model.inputs)
    thinned = {"All that they had": data}
    thinned |= {f"{kept} labs at random": hide_labs(data, labs, seed, keep=kept) for kept in (8, 4, FEWEST_LABS)}
    others = [name for name in model.inputs if name not in _BLOOD_COUNT_AND_AGE]
    thinned["Age and blood count only"] = data.with_columns(others, np.nan)
    records = []
    for label, patients in thinned.items():
        risk = held_out.risks(patients)
        low, high = held_out.intervals(patients).T
        measures = performance(data.died, risk, data.column("age"))
        is_covered = ((low <= full_risk) & (full_risk <= high))[~np.isnan(risk + full_risk)]
        record = {
            "Given": label,
            "Scored": measures.scored,
            "AUROC": measures.auroc,
            "Slope": f"{measures.slope:.2f}",
            "Observed / expected": f"{measures.observed_over_expected:.2f}",
            "Median interval, points": f"{100 * np.nanmedian(high - low):.0f}",
            "Holds their fuller risk": "-" if patients is data else f"{is_covered.mean():.0%}",
        }
        records.append(record)
    losses = {}
    for pair in combinations(labs, 2):
        risk = held_out.risks(data.with_columns(pair, np.nan))
        is_scored = ~np.isnan(risk)
        losses[pair] = auroc(data.died[is_scored], full_risk[is_scored]) - auroc(data.died[is_scored], risk[is_scored])
    worst = max(losses, key=lambda pair: losses[pair])
    pairs = (
        f"Doing without two labs costs {np.mean(list(losses.values())):.3f} of AUROC on average over all pairs, and at "
        f"worst {losses[worst]:.3f} ({' and '.join(worst)})."
    )
    return Section("With fewer inputs", ["Cross-validated patients of all four sites.", Table.of(records), pairs])


def _through_the_stay(model: Model, serial: Cohort, seed: int) -> Section:
    rows = landmarks(model, serial)
    records = []
    for day in DAYS:
        on_day = rows.day == day
        measures = performance(rows.died[on_day], rows.latest[on_day], rows.age[on_day])
        record = {
            "Day": day,
            "Patients": measures.scored,
            "Later died": measures.deaths,
            "AUROC, latest score": measures.auroc,
            "First score": auroc(rows.died[on_day], rows.first[on_day]),
            "Age alone": measures.age_alone,
            "Observed / expected": f"{measures.observed_over_expected:.2f}",
        }
        records.append(record)
    opening = (
        "It was fitted on admission values. This is the version fitted without Tongji, on Tongji's patients who were "
        "still in hospital at the end of each day. Tongji's mortality was 46%, so more died than it expects."
    )
    change = worth_of_change(rows, seed)
    low, high = change.interval
    about_change = (
        f"From day {DAYS[1]} on, adding the change since admission to the latest score takes the cross-validated AUROC "
        f"from {change.without:.3f} to {change.with_change:.3f} (95% interval of the gain: {low:.3f} to {high:.3f}). "
        "The model does not use it."
    )
    return Section("Through the stay", [opening, Table.of(records), about_change])


def _patients(data: Dataset) -> Section:
    sites = (
        "Each site has its own intercept and its own slope in training, so Tongji's 46% mortality and "
        "Mangalore's case-control "
        "design bend no curve. A site counts as the square root of its size. The model has the average "
        "site's slope, and the "
        "mortality of the two New York sites."
    )
    return Section("Patients", [tables.sites_table(data), sites, AGE_BANDS, (*data.credits, *data.notes)])


def _rarely_measured(data: Dataset, curves: Curves) -> str:
    lone = [name for name in curves.curves if len(data.sites_measuring(name)) == 1]
    return f"Only one site measured each of these, so leaving a site out cannot test their curves: {', '.join(lone)}."
