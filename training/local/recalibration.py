"""`wardwatch recalibrate`: the fit, its check, and the new model's folder."""

from base64 import b64encode
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np

from wardwatch.adapters.presentation.wording import band_label
from wardwatch.engine.models.folder import assemble, contents, load
from wardwatch.engine.models.manifest import Manifest
from wardwatch.engine.models.model import Model
from wardwatch.engine.models.nomogram import ChartScorer
from wardwatch.engine.models.recalibrated import NEAREST, RecalibratedScorer, Recalibration
from wardwatch.training.data.arrays import Floats, Mask, expit, logit
from wardwatch.training.data.dataset import TrainingError
from wardwatch.training.data.history import History
from wardwatch.training.evaluation import estimates, metrics
from wardwatch.training.export.version import version_of
from wardwatch.training.local.panels import Panels
from wardwatch.training.local.report import Report, left_out
from wardwatch.training.local.verdict import ENOUGH
from wardwatch.training.report.blocks import Picture, Section, Table, as_markdown
from wardwatch.training.report.performance_pictures import performance_picture

FEWEST = 10
_FOLDS, _REPEATS = 10, 5
_AS_IT_IS, _INTERCEPT, _BOTH = "Original", "Intercept", "Intercept and slope"


@dataclass(frozen=True)
class Choice:
    method: str
    intercept: float
    slope: float
    # By method, each patient's risk from fits that left them out.
    held_out: dict[str, Floats]
    log_loss: dict[str, float]


def _fit(method: str, died: Mask, log_odds: Floats) -> tuple[float, float]:
    if method == _BOTH:
        intercept, slope = metrics.logistic_line(died, log_odds)[0]
        return float(intercept), float(slope)
    return (metrics.level(log_odds, died, np.ones(len(died))) if method == _INTERCEPT else 0.0), 1.0


def choose(died: Mask, risk: Floats) -> Choice:
    """The slope is fitted only with enough deaths and survivors, and kept only if it does better on unseen patients."""
    fewest, log_odds = min(died.sum(), (~died).sum()), logit(risk, NEAREST)
    if fewest < FEWEST:
        raise TrainingError(
            f"the model scores {died.sum():,} who died and {(~died).sum():,} who did not; recalibration "
            f"needs {FEWEST} of each"
        )
    if metrics.auroc(died, risk) <= 0.5:
        raise TrainingError("the model ranks these patients no better than chance, which recalibration cannot mend")
    methods = [_AS_IT_IS, _INTERCEPT] + [_BOTH] * bool(fewest >= ENOUGH and 0 < _fit(_BOTH, died, log_odds)[1] <= 20)
    random, held_out = np.random.default_rng(0), {method: np.zeros((_REPEATS, len(died))) for method in methods}
    for repeat in range(_REPEATS):
        fold = np.empty(len(died), dtype=int)
        fold[np.lexsort((random.random(len(died)), died))] = np.arange(len(died)) % _FOLDS
        for outside in (fold == number for number in range(_FOLDS)):
            for method in methods:
                intercept, slope = _fit(method, died[~outside], log_odds[~outside])
                held_out[method][repeat, outside] = intercept + slope * log_odds[outside]
    losses = {method: float(np.logaddexp(0, np.where(died, -each, each)).mean()) for method, each in held_out.items()}
    method = min(methods[1:], key=lambda each: losses[each])
    return Choice(method, *_fit(method, died, log_odds), {k: expit(each[0]) for k, each in held_out.items()}, losses)


def _bands(model: Model) -> list[dict[str, Any]]:
    """By probability. A band of points or of rules starts at the lowest probability that the original gave in it."""
    manifest, scorer = model.manifest, model.scorer
    if manifest.banded_by == "probability":
        return [band.model_dump(exclude_none=True) for band in manifest.bands]
    chart = scorer.chart.probabilities if isinstance(scorer, ChartScorer) else {}
    bands: list[dict[str, Any]] = [{"name": manifest.bands[0].name}]
    for band in manifest.bands[1:]:
        risks = [risk for points, risk in chart.items() if points >= band.lowest]
        risks += [rule.probability for rule in scorer.rules if rule.band == band.name and rule.probability]
        if not bands[-1].get("at_least", 0) < min(risks, default=0) < 1:
            raise TrainingError("its bands cannot be restated as rising probabilities")
        bands.append({"name": band.name, "at_least": min(risks)})
    return bands


def recalibrated(history: History, source: str | PathLike[str], name: str | None = None) -> tuple[Model, bytes, Report]:
    """The new model with its card, its weights, and its report."""
    given, (manifest, weights, _) = load(source), contents(source)
    if isinstance(given.scorer, RecalibratedScorer):  # afresh, from the original
        manifest, weights = given.scorer.recalibration.manifest, given.scorer.recalibration.weights
    original = assemble(manifest, weights)
    if original.scorer.rules and all(rule.probability is None for rule in original.scorer.rules):
        raise TrainingError(f"{original.name} gives no probability, so there is nothing to recalibrate")
    panels = Panels(history, [original])
    scores = panels.scored_by(original)
    rows = scores.rows(panels.at(None) & ~np.isnan(scores.probability))
    died = scores.died(rows)
    choice = choose(died, scores.probability[rows])
    line = {"intercept": round(choice.intercept, 8), "slope": round(choice.slope, 8)}
    wrapped = (
        Recalibration(**line, manifest=manifest, weights=b64encode(weights))
        .model_dump_json(indent=2, exclude_none=True)
        .encode()
    )
    patients = f"{len(died):,} local patients, of whom {died.sum():,} died"
    fields = manifest.model_dump(exclude={"checksums", "version"}) | {
        "name": name or f"{manifest.name[:94]}-local",
        "title": f"{manifest.title}, recalibrated",
        "scorer": "recalibrated",
        "weights": "weights.json",
        "bands": _bands(original),
        "banded_by": "probability",
        "caution": f"Recalibrated at admission on {patients}. Check it again as patients and treatment change.",
    }
    new = Manifest.model_validate(fields | {"version": version_of(wrapped, fields)})
    report = _report(new, manifest, choice, died, patients, panels)
    return assemble(new, wrapped, as_markdown(report.title, report.sections)), wrapped, report


def _report(new: Manifest, old: Manifest, choice: Choice, died: Mask, patients: str, panels: Panels) -> Report:
    checks = {
        method: {
            "observed_over_expected": estimates.observed_over_expected(died, risk),
            "slope": estimates.calibration(died, risk)["slope"],
            "brier": estimates.mean((risk - died) ** 2),
        }
        for method, risk in choice.held_out.items()
    }
    before, after = (checks[each]["observed_over_expected"].value for each in (_AS_IT_IS, choice.method))
    why = "" if _BOTH in checks else f" A slope needs {ENOUGH} deaths and {ENOUGH} survivors."
    verdict = [
        f"{new.name} {new.version} is {old.name} {old.version} with a new {choice.method.lower()}, from "
        f"{patients}.{why}",
        f"Observed over expected deaths goes from {before:.2f} to {after:.2f}, in cross-validation. "
        "Patients keep their order.",
        *left_out(panels.left_out),
    ]
    if choice.log_loss[_AS_IT_IS] <= choice.log_loss[choice.method]:
        verdict.insert(2, "Warning: it does no better than the original on unseen patients. Keep the original.")
    after_risk, thresholds = choice.held_out[choice.method], [band.lowest for band in new.bands]
    in_band = (died[np.searchsorted(thresholds, after_risk, "right") - 1 == n] for n in range(len(thresholds)))
    bands = [
        (band_label(band.name), f"{max(band.lowest, 0):.1%}", len(own), estimates.mortality(own).words(".1%"))
        for band, own in zip(new.bands, in_band, strict=True)
    ]
    rows = [
        (
            method,
            c["observed_over_expected"].words(),
            c["slope"].words(),
            c["brier"].value,
            f"{choice.log_loss[method]:.4f}",
        )
        for method, c in checks.items()
    ]
    curves = {"original": (died, choice.held_out[_AS_IT_IS]), "recalibrated": (died, after_risk)}
    formula = f"New log-odds = {choice.intercept:.4f} + {choice.slope:.4f} × the original's."
    notes = (
        "It was fitted on each patient's first score. Later scores of a stay are adjusted in the same way, unchecked.",
        "Bands keep their probabilities, so other patients now fall in them. Choose the alert threshold again.",
        "Inputs, limits and any points are the original's. Its own card says how it was made.",
        f"The original: {old.source.citation} ({old.source.patients}).",
        *panels.notes,
    )
    sections = [
        Section("", [*verdict, formula]),
        Section(
            f"In {_FOLDS}-fold cross-validation",
            [
                Table(("Method", "Observed / expected", "Slope", "Brier", "Log loss"), rows),
                Picture(performance_picture(curves), "Before and after, on patients whom each fit had not seen."),
                Table(("Band", "From", "Patients", "Mortality"), bands),
            ],
        ),
        Section("Limits", [notes]),
    ]
    facts = {"model": new.name, "version": new.version, "method": choice.method.lower(), "intercept": choice.intercept}
    facts |= {"slope": choice.slope, "patients": len(died), "deaths": int(died.sum()), "cross_validation": checks}
    return Report(f"{new.name}: {new.title}", verdict, sections, facts)
