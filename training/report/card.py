"""What every trained model's card and report say."""

from dataclasses import astuple

import numpy as np

from wardwatch.engine.models.model import Model
from wardwatch.training.data.arrays import Floats, expit, logit
from wardwatch.training.data.dataset import Dataset, labs_among
from wardwatch.training.evaluation.characteristics import TITLES, characteristics
from wardwatch.training.evaluation.metrics import at_threshold, recalibration
from wardwatch.training.evaluation.missing_labs import TOLERATED_LOSS
from wardwatch.training.pipeline.features import inputs_of
from wardwatch.training.pipeline.study import Recipe, Trained
from wardwatch.training.report import tables
from wardwatch.training.report.blocks import Block, Picture, Section, Table
from wardwatch.training.report.performance_pictures import performance_picture

INTENDED_USE = (
    "It estimates the risk of death in hospital for adults with COVID-19. It supports a clinician's "
    "judgement, and must "
    "not decide care. It is not a certified medical device."
)
FROM_2020 = (
    "These patients are from 2020, mostly before vaccines and current treatment. Absolute risk must be recalibrated "
    "locally before anyone relies on it."
)
AGE_BANDS = (
    "Where a site gives only bands of age, training draws an exact age from similar patients in that band, and "
    "validation uses the band's typical age. That also lowers the figure for age alone."
)
_GAPS = {
    "complete": "It was fitted on complete cases, and needs every input.",
    "mean": "A gap is filled with the training mean.",
    "constant": "A gap is filled with a constant below all real values.",
    "iterative": "A gap is estimated from the other inputs, by chained regressions.",
    "draw": "A patient who lacks a test's input gets the risk of all who reached that test.",
    "native": "The trees have a branch for a gap.",
}


def risks(model: Model, data: Dataset) -> Floats:
    return model.score_many(data.named_columns(model.inputs)).probability


def patients_section(data: Dataset) -> Section:
    blocks: list[Block] = [tables.sites_table(data)]
    if len(data.sites) > 1:
        blocks.append(
            f"Each site has its own intercept in training. The model gives risks at the level of {data.sites[0]}."
        )
    if (data.age_range[:, 0] < data.age_range[:, 1]).any():
        blocks.append(AGE_BANDS)
    return Section("Patients", [*blocks, *([FROM_2020] if data.credits else []), (*data.credits, *data.notes)])


def card_sections(recipe: Recipe, trained: Trained) -> list[Section]:
    data, options, manifest = recipe.study.data, recipe.study.options, trained.model.manifest
    risk, external = trained.cross_validated, trained.external
    groups = [("Cross-validation", data, risk), *tables.subgroups(data, risk, tables.by_site(data, "of whom {}"))]
    groups += tables.subgroups(data, trained.left_out_by_site, tables.by_site(data, "Site left out: {}"))
    banded = {"cross-validated": (data.died, risk)}
    if external:
        outside = risks(trained.model, external)
        groups.append(("External", external, outside))
        banded["external"] = external.died, outside
    chosen = (
        "the paper's inputs"
        if options.inputs == "paper"
        else "the given inputs"
        if recipe.fixed
        else "inputs selected by the paper's method"
    )
    summary = (
        "This is a paper's method, refitted on other patients, and not the paper's own model. The paper: "
        f"{recipe.citation}. "
        f"Learner: {trained.method.label}, on {chosen}; treatment of imbalance: {trained.method.imbalance}; "
        f"seed {options.seed}."
    )
    figures = (
        "Cross-validation has five folds, with selection, imputation and calibration inside each. Age "
        "alone is the AUROC of "
        "age among the same patients. The slope and the ratio of observed to expected deaths should be 1."
    )
    tested_on = (
        (f"External patients: {text}" for text in external.credits or ("the cohort given with --external",))
        if external
        else ()
    )
    notes = (*tested_on, f"The paper's own figure, for its own model and patients: {recipe.paper_figure}.")
    return [
        Section("", [manifest.caution, INTENDED_USE, summary]),
        Section("Figures", [tables.performance_table(groups), figures, notes]),
        patients_section(data),
        Section("Inputs", [tables.inputs_table(manifest, data), *_unused(recipe, trained), *_gaps(trained)]),
        Section("Bands", [recipe.bands_rule, tables.bands_table(manifest, banded)]),
        Section("How it departs from the paper", [recipe.departures]),
    ]


def _unused(recipe: Recipe, trained: Trained) -> list[Block]:
    papers = recipe.paper_inputs if recipe.study.options.inputs == "paper" else ()
    reasons = {
        "Too few patients had these of the paper's inputs": [
            name for name in papers if name not in trained.fitted.inputs
        ],
        "One site alone measured these, so only a value outside the reference range counts": [
            name
            for name, high in zip(trained.fitted.features, trained.fitted.preparation.alike[1], strict=True)
            if high
        ],
        "Pruning removed every test of": [name for name in trained.fitted.inputs if name not in trained.model.inputs],
    }
    return [f"{reason}: {', '.join(names)}." for reason, names in reasons.items() if names]


def _gaps(trained: Trained) -> list[Block]:
    manifest = trained.model.manifest
    if all(spec.required for spec in manifest.inputs):
        return ["It needs every input."]
    labs = len(labs_among(manifest.input_names))
    needed = f"{labs - manifest.max_missing} of its {labs} labs" if manifest.max_missing else "all its labs"
    limit = (
        f"{_GAPS[trained.method.missing]} It needs {needed}. A lab may be missing only if hiding labs at random cost "
        f"held-out patients at most {TOLERATED_LOSS} of AUROC, or left two thirds of what the labs add."
    )
    titles = ("Labs kept", "Patients who had more", "AUROC with all theirs", "With those kept", "With none")
    return [limit, Table(titles, [astuple(test) for test in trained.fewer_labs])]


def validation_sections(recipe: Recipe, trained: Trained) -> list[Section]:
    data, risk = recipe.study.data, trained.cross_validated
    scored = ~np.isnan(risk)
    curves = {trained.model.name: (data.died, risk)}
    age = data.column("age")
    if (aged := scored & ~np.isnan(age)).any():
        intercept, slope = recalibration(data.died[aged], age[aged] / 125)
        curves["Age alone"] = data.died[aged], expit(intercept + slope * logit(age[aged] / 125))
    blocks: list[Block] = [
        Picture(performance_picture(curves), "Held-out patients of the cross-validation. Bars are 95% intervals.")
    ]
    if (
        trained.external
        and (outside := risks(trained.model, trained.external)).size
        and np.nansum(outside[trained.external.died])
    ):
        blocks.append(
            Picture(
                performance_picture({trained.model.name: (trained.external.died, outside)}), "The external patients."
            )
        )
    counts = {
        band.lowest: at_threshold(data.died[scored], risk[scored], band.lowest)
        for band in trained.model.manifest.bands[1:]
    }
    measures = {threshold: each.measures() for threshold, each in counts.items()}
    titles = ("Threshold", *next(iter(measures.values())))
    blocks += [Table(titles, [(f"{threshold:.1%}", *each.values()) for threshold, each in measures.items()])]
    if by_sex := tables.subgroups(data, risk, tables.by_sex(data)):
        blocks.append(tables.performance_table(by_sex))
    blocks.append(
        "On patients that its learner had not seen, with gaps, the export differed from it by at most "
        f"{trained.export_error:.1g}."
    )
    names = inputs_of((*trained.fitted.inputs, *recipe.offered))
    described: list[Block] = [
        "Median and quartiles with the rank-sum test, or counts with Fisher's test.",
        Table(TITLES, characteristics(data, names)),
    ]
    return [Section("Validation", blocks), Section("Patient characteristics", described)]
