"""Runs a recipe: checks, validation, the final fit, its export, and the card and report."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from math import isnan
from pathlib import Path
from typing import Any

import numpy as np

from wardwatch.engine.models.conformance import check_model
from wardwatch.engine.models.folder import save
from wardwatch.engine.models.model import Model
from wardwatch.training.data.arrays import Floats
from wardwatch.training.data.dataset import Dataset, TrainingError
from wardwatch.training.evaluation.metrics import performance
from wardwatch.training.evaluation.missing_labs import fewer_labs, fewest_labs
from wardwatch.training.evaluation.validation import Trial, first_failure, folds, held_out_risk, leave_one_site_out
from wardwatch.training.export.artifact import check_export, export, model_inputs, required_inputs, unseen_rows
from wardwatch.training.pipeline.checks import check_events, check_leaks
from wardwatch.training.pipeline.features import inputs_of
from wardwatch.training.pipeline.fitting import Fitted, Fitter
from wardwatch.training.pipeline.study import Recipe, Study, Trained
from wardwatch.training.report.blocks import as_html, as_markdown
from wardwatch.training.report.card import card_sections, validation_sections


def train(recipe_class: type[Recipe], study: Study, out: Path, external: Dataset | None = None) -> Trained:
    """Write a model's folder to `out`, with `report.html` and `report.json`. `external` is only tested on.

    Raises `TrainingError`, and writes nothing, if these patients cannot give this model.
    """
    data = study.data
    check_events(data.died, recipe_class.fewest_events, recipe_class.name)
    recipe = recipe_class(study)
    check_leaks(data, inputs_of((*recipe.offered, *(recipe.fixed or ()))))

    method = recipe.method(final=False)
    splits = folds(data, study.seed)
    trials = study.compare([method], [*splits, *leave_one_site_out(data)], "Validating", keep=True)[method.label]
    by_fold = trials[: len(splits)]
    by_site = trials[len(splits) :]
    if failure := first_failure(by_fold):
        raise TrainingError(failure)

    study.progress("Fitting the model on all patients")
    fitted = Fitter(data, study.seed).fit(recipe.method(final=True))
    if not _takes_measurements(fitted, data):
        raise TrainingError(
            f"the inputs ({', '.join(fitted.inputs)}) include no lab or vital sign, so nothing would ever start an "
            "assessment; name some with --inputs"
        )
    inputs = model_inputs(fitted, data)
    with_fewer_labs = fewer_labs(data, inputs, by_fold, study.seed, required_inputs(fitted, data))
    labs_needed = fewest_labs(with_fewer_labs, len(data.labs_among(inputs)))
    about = _about(recipe, held_out_risk(by_fold, len(data)))
    artifact = export(fitted, data, labs_needed, about)
    trained = Trained(
        method=method,
        fitted=fitted,
        model=artifact.model,
        cross_validated=_risks_as_exported(by_fold, data, labs_needed),
        left_out_by_site=_risks_as_exported(by_site, data, labs_needed),
        fewer_labs=with_fewer_labs,
        external=external,
        export_error=_export_error(artifact.model, fitted, by_fold, study, about),
    )
    check_model(trained.model)
    is_scored = ~np.isnan(trained.cross_validated)
    if not (is_scored[data.died].any() and is_scored[~data.died].any()):
        raise TrainingError(
            f"too few patients have all of {', '.join(fitted.inputs)} together; name others with --inputs"
        )
    _write(out, recipe, trained, artifact.weights)
    return trained


def _takes_measurements(fitted: Fitted, data: Dataset) -> bool:
    return any(data.analytes[name].is_measurement for name in fitted.inputs)


def _about(recipe: Recipe, risk: Floats) -> dict[str, Any]:
    """Return the parts of the manifest that follow from the recipe, given the held-out risks."""
    data = recipe.study.data
    options = recipe.study.options
    is_scored = ~np.isnan(risk)
    mortality = data.died[data.site == data.sites[0]].mean()
    caution = f"Its risks are for a hospital where {mortality:.0%} died. Check it on your own patients."
    return {
        "name": options.name or f"{recipe.name}-local",
        "title": recipe.title,
        "bands": recipe.bands(data.died[is_scored], risk[is_scored]),
        "source": {
            "citation": f"The method of: {recipe.citation}",
            "patients": f"{len(data):,} at {', '.join(data.sites)}; {int(data.died.sum()):,} died",
        },
        "caution": f"A quick trial run, not for use. {caution}" if options.quick else caution,
    }


def _export_error(model: Model, fitted: Fitted, by_fold: Sequence[Trial], study: Study, about: dict[str, Any]) -> float:
    """Return the largest difference between an export and its learner, on patients that the learner has not seen."""
    data = study.data
    errors = [check_export(model, fitted, unseen_rows(data, fitted.inputs, study.seed), study.seed)]
    # The final learner has seen every real patient. So a fold's is exported too, and checked on those it left out.
    for trial in by_fold:
        if trial.fitted and _takes_measurements(trial.fitted, data):
            fold_model = export(trial.fitted, data, 0, about).model
            errors.append(check_export(fold_model, trial.fitted, data.take(trial.rows), study.seed))
            break
    return max(errors)


def _risks_as_exported(trials: Sequence[Trial], data: Dataset, labs_needed: int) -> Floats:
    """Return the held-out risks, without the patients whom each trial's own model would not score."""
    return held_out_risk([_without_unscorable(trial, data, labs_needed) for trial in trials], len(data))


def _without_unscorable(trial: Trial, data: Dataset, labs_needed: int) -> Trial:
    if trial.fitted is None:
        return trial
    patients = data.take(trial.rows)
    inputs = model_inputs(trial.fitted, data)
    labs = data.labs_among(inputs)
    required = sorted(required_inputs(trial.fitted, data).intersection(inputs))
    has_enough_labs = (~np.isnan(patients.matrix(labs))).sum(axis=1) >= min(labs_needed, len(labs))
    has_required = ~np.isnan(patients.matrix(required)).any(axis=1)
    return replace(trial, risk=np.where(has_enough_labs & has_required, trial.risk, np.nan))


def _write(out: Path, recipe: Recipe, trained: Trained, weights: bytes) -> None:
    manifest = trained.model.manifest
    title = f"{manifest.name}: {manifest.title}"
    card = card_sections(recipe, trained)
    # The page is made first, because its comparisons can still fail.
    page = as_html(title, [*card, *validation_sections(recipe, trained), *recipe.sections(trained)])
    save(out, manifest, weights, as_markdown(title, card))
    (out / "report.html").write_text(page, encoding="utf-8")
    (out / "report.json").write_text(json.dumps(_figures(recipe.study, trained), indent=2) + "\n", encoding="utf-8")


def _figures(study: Study, trained: Trained) -> dict[str, Any]:
    measures = asdict(performance(study.data.died, trained.cross_validated, study.data.column("age")))
    undefined = [name for name, value in measures.items() if isinstance(value, float) and isnan(value)]
    return {
        "model": trained.model.name,
        "version": trained.model.version,
        "options": asdict(study.options),
        "inputs": trained.model.inputs,
        "selection": trained.fitted.selection.scores,
        "cross_validation": measures | dict.fromkeys(undefined),
        "export_error": trained.export_error,
    }
