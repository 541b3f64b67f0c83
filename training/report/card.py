"""What every trained model's card and report say."""

from dataclasses import astuple

import numpy as np

from wardwatch.engine.models.manifest import Manifest
from wardwatch.engine.models.model import Model
from wardwatch.training.data.arrays import Floats, Mask, expit, logit
from wardwatch.training.data.dataset import Dataset
from wardwatch.training.evaluation.characteristics import TITLES, characteristics
from wardwatch.training.evaluation.metrics import at_threshold, calibration_line
from wardwatch.training.evaluation.missing_labs import TOLERATED_LOSS
from wardwatch.training.pipeline.features import inputs_of
from wardwatch.training.pipeline.study import Recipe, Trained
from wardwatch.training.report import tables
from wardwatch.training.report.blocks import Block, Picture, Section, Table
from wardwatch.training.report.performance_pictures import performance_picture
from wardwatch.training.report.tables import Group

FROM_2020 = (
    "These patients are from 2020, mostly before vaccines and current treatment. Absolute risk must be recalibrated "
    "locally before anyone relies on it."
)
AGE_BANDS = (
    "Where a site gives only bands of age, training draws an exact age from similar patients in that band, and "
    "validation uses the band's typical age. That also lowers the figure for age alone."
)
_HOW_TO_READ = (
    "Cross-validation has five folds, with selection, imputation and calibration inside each. Age alone is the AUROC "
    "of age among the same patients. The slope and the ratio of observed to expected deaths should be 1."
)
_GAPS = {
    "complete": "It was fitted on complete cases, and needs every input.",
    "mean": "A gap is filled with the training mean.",
    "constant": "A gap is filled with a constant below all real values.",
    "iterative": "A gap is estimated from the other inputs, by chained regressions.",
    "draw": "A patient who lacks a test's input gets the risk of all who reached that test.",
    "native": "The trees have a branch for a gap.",
}
# Dividing by this age makes any other a probability, which is what a calibration line starts from.
_OLDEST = 125


def risks(model: Model, data: Dataset) -> Floats:
    """Return a model's risk for each patient, with NaN for those whom it does not score."""
    return model.score_many(data.named_columns(model.inputs)).probability


def intended_use(manifest: Manifest) -> str:
    """Return what a card says about a model's purpose."""
    patients = "adults with COVID-19" if manifest.population.condition == "covid" else "adults"
    return (
        f"It estimates the risk of {manifest.outcome.words} for {patients}. It supports a clinician's judgement, and "
        "must not decide care. It is not a certified medical device."
    )


def card_sections(recipe: Recipe, trained: Trained) -> list[Section]:
    """Return the sections of a model's card. Its report starts with the same."""
    data = recipe.study.data
    manifest = trained.model.manifest
    risk = trained.cross_validated
    groups = [
        Group("Cross-validation", data, risk),
        *tables.subgroups(data, risk, tables.by_site(data, "of whom {}")),
        *tables.subgroups(data, trained.left_out_by_site, tables.by_site(data, "Site left out: {}")),
    ]
    banded = {"cross-validated": (data.died, risk)}
    notes = []
    if external := trained.external:
        external_risk = risks(trained.model, external)
        groups.append(Group("External", external, external_risk))
        banded["external"] = (external.died, external_risk)
        notes += [f"External patients: {text}" for text in external.credits or ("the cohort given with --external",)]
    notes.append(f"The paper's own figure, for its own model and patients: {recipe.paper_figure}.")
    inputs: list[Block] = [tables.inputs_table(manifest, data), *_about_inputs(recipe, trained), *_gaps(trained, data)]
    return [
        Section("", [manifest.caution, intended_use(manifest), _summary(recipe, trained)]),
        Section("Figures", [tables.performance_table(groups), _HOW_TO_READ, tuple(notes)]),
        _patients(data),
        Section("Inputs", inputs),
        Section("Bands", [recipe.bands_rule, tables.bands_table(manifest, banded)]),
        Section("How it departs from the paper", [recipe.departures]),
    ]


def _summary(recipe: Recipe, trained: Trained) -> str:
    options = recipe.study.options
    inputs = "the given inputs" if recipe.fixed else "inputs selected by the paper's method"
    if options.inputs == "paper":
        inputs = "the paper's inputs"
    return (
        "This is a paper's method, refitted on other patients, and not the paper's own model. "
        f"The paper: {recipe.citation}. Learner: {trained.method.label}, on {inputs}; "
        f"treatment of imbalance: {trained.method.imbalance}; seed {options.seed}."
    )


def _patients(data: Dataset) -> Section:
    blocks: list[Block] = [tables.sites_table(data)]
    if len(data.sites) > 1:
        blocks.append(
            f"Each site has its own intercept in training. The model gives risks at the level of {data.sites[0]}."
        )
    if (data.age_range[:, 0] < data.age_range[:, 1]).any():
        blocks.append(AGE_BANDS)
    if data.credits:
        blocks.append(FROM_2020)
    return Section("Patients", [*blocks, (*data.credits, *data.notes)])


def _about_inputs(recipe: Recipe, trained: Trained) -> list[Block]:
    """Return a sentence for each way in which some inputs count differently from what a reader would expect."""
    fitted = trained.fitted
    papers = recipe.paper_inputs if recipe.study.options.inputs == "paper" else ()
    too_rare = [name for name in papers if name not in fitted.inputs]
    merged = [name for name, high in zip(fitted.features, fitted.preparation.merged_high, strict=True) if high]
    pruned = [name for name in fitted.inputs if name not in trained.model.inputs]
    ranked = [name for name in trained.model.inputs if len(trained.model.analytes[name].choices or ()) > 2]
    as_ranked = "Each choice of these counts as its position in the declared order"
    if fitted.preparation.scale == "cuts":
        as_ranked = "The first choice of these is set against all the others"
    sentences = {
        "Too few patients had these of the paper's inputs": too_rare,
        "One site alone measured these, so only a value outside the reference range counts": merged,
        "Pruning removed every test of": pruned,
        as_ranked: ranked,
    }
    return [f"{sentence}: {', '.join(names)}." for sentence, names in sentences.items() if names]


def _gaps(trained: Trained, data: Dataset) -> list[Block]:
    manifest = trained.model.manifest
    if all(spec.required for spec in manifest.inputs):
        return ["It needs every input."]
    treatment = _GAPS[trained.method.missing]
    labs = len(data.labs_among(manifest.input_names))
    if not labs:
        return [f"{treatment} It needs all its vital signs."]
    needed = f"{labs - manifest.max_missing} of its {labs} labs" if manifest.max_missing else "all its labs"
    limit = (
        f"{treatment} It needs {needed}. A lab may be missing only if hiding labs at random cost held-out patients at "
        f"most {TOLERATED_LOSS} of AUROC, or left two thirds of what the labs add."
    )
    titles = ("Labs kept", "Patients who had more", "AUROC with all theirs", "With those kept", "With none")
    return [limit, Table(titles, [astuple(test) for test in trained.fewer_labs])]


def validation_sections(recipe: Recipe, trained: Trained) -> list[Section]:
    """Return the sections that every report has beyond the card's."""
    data = recipe.study.data
    risk = trained.cross_validated
    is_scored = ~np.isnan(risk)
    curves = {trained.model.name: (data.died, risk)}
    age = data.column("age")
    has_age = is_scored & ~np.isnan(age)
    if has_age.any():
        curves["Age alone"] = (data.died[has_age], _risk_from_age(data.died[has_age], age[has_age]))
    caption = "Held-out patients of the cross-validation. Bars are 95% intervals."
    blocks: list[Block] = [Picture(performance_picture(curves), caption)]
    if external := trained.external:
        external_risk = risks(trained.model, external)
        if np.nansum(external_risk[external.died]):
            picture = performance_picture({trained.model.name: (external.died, external_risk)})
            blocks.append(Picture(picture, "The external patients."))
    blocks.append(_thresholds_table(trained.model.manifest, data.died[is_scored], risk[is_scored]))
    if by_sex := tables.subgroups(data, risk, tables.by_sex(data)):
        blocks.append(tables.performance_table(by_sex))
    blocks.append(
        "On patients that its learner had not seen, with gaps, the export differed from it by at most "
        f"{trained.export_error:.1g}."
    )
    described: list[Block] = [
        "Median and quartiles with the rank-sum test, or counts with Fisher's test.",
        Table(TITLES, characteristics(data, inputs_of((*trained.fitted.inputs, *recipe.offered)))),
    ]
    return [Section("Validation", blocks), Section("Patient characteristics", described)]


def _risk_from_age(died: Mask, age: Floats) -> Floats:
    intercept, slope = calibration_line(died, age / _OLDEST)
    return expit(intercept + slope * logit(age / _OLDEST))


def _thresholds_table(manifest: Manifest, died: Mask, risk: Floats) -> Table:
    thresholds = [band.lowest for band in manifest.bands[1:]]
    return Table.of([{"Threshold": f"{each:.1%}", **at_threshold(died, risk, each).measures()} for each in thresholds])
