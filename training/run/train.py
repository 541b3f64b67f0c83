"""Runs a recipe: checks, validation, the final fit, its export, and the card and report."""

import json
from dataclasses import asdict, replace
from math import isnan
from pathlib import Path
from typing import Any

import numpy as np

from wardwatch.engine.models.conformance import check_model
from wardwatch.engine.models.folder import save
from wardwatch.training.data.dataset import Dataset, TrainingError, labs_among
from wardwatch.training.evaluation.metrics import performance
from wardwatch.training.evaluation.missing_labs import fewer_labs, fewest_labs
from wardwatch.training.evaluation.validation import Trial, folds, held_out_risk, leave_one_site_out
from wardwatch.training.export.artifact import check_export, export, model_inputs, required_inputs, unseen_rows
from wardwatch.training.pipeline.checks import check_events, check_leaks
from wardwatch.training.pipeline.features import inputs_of
from wardwatch.training.pipeline.fitting import Fitter
from wardwatch.training.pipeline.study import Recipe, Study, Trained
from wardwatch.training.report.blocks import as_html, as_markdown
from wardwatch.training.report.card import card_sections, validation_sections


def train(kind: type[Recipe], study: Study, out: Path, external: Dataset | None = None) -> Trained:
    """Writes a model's folder with `report.html` and `report.json`, or nothing at all."""
    data, seed = study.data, study.seed
    check_events(data.died, kind.fewest_events, kind.name)
    recipe = kind(study)
    check_leaks(data, inputs_of((*recipe.offered, *(recipe.fixed or ()))))
    method, splits = recipe.method(final=False), folds(data, seed)
    trials = study.compare([method], [*splits, *leave_one_site_out(data)], "Validating", keep=True)[method.label]
    by_fold, by_site = trials[: len(splits)], trials[len(splits) :]
    if failure := next((trial.failure for trial in by_fold if trial.failure), None):
        raise TrainingError(failure)

    study.progress("Fitting the model on all patients")
    fitted = Fitter(data, seed).fit(recipe.method(final=True))
    labs = labs_among(model_inputs(fitted))
    if not labs:
        raise TrainingError(
            f"the inputs ({', '.join(fitted.inputs)}) include no lab, so no panel would ever be scored; "
            "name some with --inputs"
        )
    risk = held_out_risk(by_fold, len(data))
    thinned = fewer_labs(data, model_inputs(fitted), by_fold, seed, required_inputs(fitted))
    about = _about(recipe, recipe.bands(data.died[~np.isnan(risk)], risk[~np.isnan(risk)]))
    fewest = fewest_labs(thinned, len(labs))
    artifact = export(fitted, data, fewest, about)
    model = artifact.model

    # The final learner has seen every patient. So a fold's learner is exported too, and checked on those it left out.
    fold = by_fold[0].fitted
    assert fold is not None
    error = max(
        check_export(model, fitted, unseen_rows(data, fitted.inputs, seed), seed),
        check_export(export(fold, data, 0, about).model, fold, data.take(by_fold[0].rows), seed),
    )
    check_model(model)

    held_out = (
        held_out_risk([_as_shipped(trial, data, fewest) for trial in part], len(data)) for part in (by_fold, by_site)
    )
    trained = Trained(method, fitted, model, next(held_out), next(held_out), thinned, external, error)
    if np.isnan(trained.cross_validated[data.died]).all() or np.isnan(trained.cross_validated[~data.died]).all():
        raise TrainingError(
            f"too few patients have all of {', '.join(fitted.inputs)} together; name others with --inputs"
        )
    title, card = f"{model.name}: {model.manifest.title}", card_sections(recipe, trained)
    page = as_html(title, [*card, *validation_sections(recipe, trained), *recipe.sections(trained)])
    save(out, model.manifest, artifact.weights, as_markdown(title, card))
    (out / "report.html").write_text(page, encoding="utf-8")
    (out / "report.json").write_text(json.dumps(_figures(study, trained), indent=2) + "\n", encoding="utf-8")
    return trained


def _as_shipped(trial: Trial, data: Dataset, fewest: int) -> Trial:
    """Without the patients whom this fold's own model would turn away."""
    if trial.fitted is None:
        return trial
    patients, inputs = data.take(trial.rows), model_inputs(trial.fitted)
    labs, required = labs_among(inputs), sorted(required_inputs(trial.fitted).intersection(inputs))
    enough = (~np.isnan(patients.matrix(labs))).sum(axis=1) >= min(fewest, len(labs))
    return replace(trial, risk=np.where(enough & ~np.isnan(patients.matrix(required)).any(axis=1), trial.risk, np.nan))


def _about(recipe: Recipe, bands: list[dict[str, Any]]) -> dict[str, Any]:
    data, options = recipe.study.data, recipe.study.options
    level = data.died[data.site == data.sites[0]].mean()
    return {
        "name": options.name or f"{recipe.name}-local",
        "title": recipe.title,
        "bands": bands,
        "population": {"description": "Adults in hospital with COVID-19"},
        "source": {
            "citation": f"The method of: {recipe.citation}",
            "patients": f"{len(data):,} at {', '.join(data.sites)}; {int(data.died.sum()):,} died",
        },
        "caution": "A quick trial run, not for use. " * options.quick
        + f"Its risks are for a hospital where {level:.0%} died. Check it on your own patients.",
    }


def _figures(study: Study, trained: Trained) -> dict[str, Any]:
    data = study.data
    measured = asdict(performance(data.died, trained.cross_validated, data.column("age")))
    return {
        "model": trained.model.name,
        "version": trained.model.version,
        "options": asdict(study.options),
        "inputs": trained.model.inputs,
        "selection": trained.fitted.selection.scores,
        "cross_validation": {k: None if isinstance(v, float) and isnan(v) else v for k, v in measured.items()},
        "export_error": trained.export_error,
    }
