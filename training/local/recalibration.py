"""`wardwatch recalibrate`: the new model, and its report."""

from base64 import b64encode
from os import PathLike
from typing import Any

import numpy as np

from wardwatch.engine.models.folder import assemble, load
from wardwatch.engine.models.folder_files import contents
from wardwatch.engine.models.manifest import DEATH_IN_HOSPITAL, Manifest
from wardwatch.engine.models.model import Model
from wardwatch.engine.models.nomogram import ChartScorer
from wardwatch.engine.models.recalibrated import RecalibratedScorer, Recalibration
from wardwatch.training.data.arrays import Floats, Mask
from wardwatch.training.data.dataset import TrainingError
from wardwatch.training.data.episodes import Episodes
from wardwatch.training.data.history import History
from wardwatch.training.data.population import population_of
from wardwatch.training.evaluation import estimates
from wardwatch.training.evaluation.estimates import Estimate
from wardwatch.training.export.version import version_of
from wardwatch.training.local.calibration import FOLDS, INTERCEPT_AND_SLOPE, ORIGINAL, Calibration, choose
from wardwatch.training.local.scores import score_cohort
from wardwatch.training.local.verdict import ENOUGH_EVENTS
from wardwatch.training.report.blocks import Picture, Section, Table, as_markdown
from wardwatch.training.report.local_report import Report, left_out
from wardwatch.training.report.performance_pictures import performance_picture

_LIMITS = (
    "It was fitted on each patient's first score. Later scores of a stay are adjusted in the same way, unchecked.",
    "Bands keep their probabilities, so other patients now fall in them. Choose the alert threshold again.",
    "Inputs, limits and any points are the original's. Its own card says how it was made.",
)


def recalibrated(history: History, source: str | PathLike[str], name: str | None = None) -> tuple[Model, bytes, Report]:
    """Fit the risks of the model `source` to a cohort. Return the new model with its card, its weights and its report.

    Raises `TrainingError` if the model gives no probability, or the cohort is too small.
    """
    original, weights = _original(source)
    if original.scorer.rules and all(rule.probability is None for rule in original.scorer.rules):
        raise TrainingError(
            f"{original.name} gives no probability, so there is nothing to recalibrate; "
            "`wardwatch validate` gives your own patients' mortality in each of its bands"
        )
    old = original.manifest
    condition = old.population.condition or "covid"
    (scores,) = score_cohort(history, [original], condition)
    episodes = scores.patients.episodes
    rows = scores.first_scored(scores.at(None) & ~np.isnan(scores.probability))
    died = scores.died(rows)
    calibration = choose(died, scores.probability[rows])

    recalibration = Recalibration(
        intercept=round(calibration.intercept, 8),
        slope=round(calibration.slope, 8),
        manifest=old,
        weights=b64encode(weights),
    )
    new_weights = recalibration.model_dump_json(indent=2, exclude_none=True).encode()
    fields = old.model_dump(exclude={"checksums", "version"}) | {
        "name": name or f"{old.name[:94]}-local",
        "title": f"{old.title}, recalibrated",
        "scorer": "recalibrated",
        "weights": "weights.json",
        "bands": _bands_by_probability(original),
        "banded_by": "probability",
        # Its risks are now those of this cohort, and of this outcome.
        "population": population_of(
            condition if episodes.all_have_condition else None,
            old.analytes,
            min_age=old.population.min_age,
            max_age=old.population.max_age,
        ),
        "outcome": DEATH_IN_HOSPITAL.model_dump(),
        "caution": f"Recalibrated at admission on {_patients(died)}. Check it again as patients and treatment change.",
    }
    new = Manifest.model_validate(fields | {"version": version_of(new_weights, fields)})
    report = _report(new, old, calibration, died, episodes)
    return assemble(new, new_weights, as_markdown(report.title, report.sections)), new_weights, report


def _original(source: str | PathLike[str]) -> tuple[Model, bytes]:
    """Return a model and its weights. For one that is already recalibrated, return the model inside it."""
    scorer = load(source).scorer
    manifest, weights, _ = contents(source)
    if isinstance(scorer, RecalibratedScorer):
        manifest = scorer.recalibration.manifest
        weights = scorer.recalibration.weights
    return assemble(manifest, weights), weights


def _bands_by_probability(model: Model) -> list[dict[str, Any]]:
    """Return a model's bands. One of points or of rules starts at the lowest probability that the model gave in it."""
    manifest = model.manifest
    if manifest.banded_by == "probability":
        return [band.model_dump(exclude_none=True) for band in manifest.bands]
    by_points = model.scorer.chart.probabilities if isinstance(model.scorer, ChartScorer) else {}
    bands = [band.model_dump(include={"name", "label"}, exclude_none=True) for band in manifest.bands]
    previous_start = 0.0
    for band, restated in zip(manifest.bands[1:], bands[1:], strict=True):
        risks = [risk for points, risk in by_points.items() if points >= band.lowest]
        risks += [rule.probability for rule in model.scorer.rules if rule.band == band.name and rule.probability]
        start = min(risks, default=0)
        if not previous_start < start < 1:
            raise TrainingError("its bands cannot be restated as rising probabilities")
        restated["at_least"] = start
        previous_start = start
    return bands


def _patients(died: Mask) -> str:
    return f"{len(died):,} local patients, of whom {died.sum():,} died"


def _report(new: Manifest, old: Manifest, calibration: Calibration, died: Mask, episodes: Episodes) -> Report:
    checks = {method: _checks(died, risk) for method, risk in calibration.held_out.items()}
    verdict = _verdict(new, old, calibration, died, checks) + left_out(episodes.left_out)
    formula = f"New log-odds = {calibration.intercept:.4f} + {calibration.slope:.4f} × the original's."
    methods = [
        {
            "Method": method,
            "Observed / expected": check["observed_over_expected"].as_text(),
            "Slope": check["slope"].as_text(),
            "Brier": check["brier"].value,
            "Log loss": f"{calibration.log_loss[method]:.4f}",
        }
        for method, check in checks.items()
    ]
    new_risk = calibration.held_out[calibration.method]
    curves = {"original": (died, calibration.held_out[ORIGINAL]), "recalibrated": (died, new_risk)}
    picture = Picture(performance_picture(curves), "Before and after, on patients whom each fit had not seen.")
    about_original = f"The original: {old.source.citation} ({old.source.patients})."
    sections = [
        Section("", [*verdict, formula]),
        Section(f"In {FOLDS}-fold cross-validation", [Table.of(methods), picture, _bands_table(new, died, new_risk)]),
        Section("Limits", [(*_LIMITS, about_original, *episodes.notes)]),
    ]
    figures = {
        "model": new.name,
        "version": new.version,
        "method": calibration.method.lower(),
        "intercept": calibration.intercept,
        "slope": calibration.slope,
        "patients": len(died),
        "deaths": int(died.sum()),
        "cross_validation": checks,
    }
    return Report(f"{new.name}: {new.title}", verdict, sections, figures)


def _checks(died: Mask, risk: Floats) -> dict[str, Estimate]:
    return {
        "observed_over_expected": estimates.observed_over_expected(died, risk),
        "slope": estimates.calibration(died, risk)["slope"],
        "brier": estimates.mean((risk - died) ** 2),
    }


def _verdict(
    new: Manifest, old: Manifest, calibration: Calibration, died: Mask, checks: dict[str, dict[str, Estimate]]
) -> list[str]:
    what = f"{new.name} {new.version} is {old.name} {old.version} with a new {calibration.method.lower()}"
    opening = f"{what}, from {_patients(died)}."
    if INTERCEPT_AND_SLOPE not in checks:
        opening += f" A slope needs {ENOUGH_EVENTS} deaths and {ENOUGH_EVENTS} survivors."
    before = checks[ORIGINAL]["observed_over_expected"].value
    after = checks[calibration.method]["observed_over_expected"].value
    lines = [
        opening,
        f"Observed over expected deaths goes from {before:.2f} to {after:.2f}, in cross-validation. "
        "Patients keep their order.",
    ]
    if calibration.log_loss[ORIGINAL] <= calibration.log_loss[calibration.method]:
        lines.append("Warning: it does no better than the original on unseen patients. Keep the original.")
    if old.population.condition and not new.population.condition:
        lines.append(
            f'The original is for "{old.population.description}". The data do not show that all these patients are, '
            f'so the new model is for "{new.population.description}".'
        )
    return lines


def _bands_table(manifest: Manifest, died: Mask, risk: Floats) -> Table:
    band_of = np.searchsorted([band.lowest for band in manifest.bands], risk, "right") - 1
    rows = []
    for position, band in enumerate(manifest.bands):
        outcomes = died[band_of == position]
        mortality = estimates.mortality(outcomes).as_text(".1%")
        rows.append((manifest.band_label(band.name), f"{max(band.lowest, 0):.1%}", len(outcomes), mortality))
    return Table(("Band", "From", "Patients", "Mortality"), rows)
