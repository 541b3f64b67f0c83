"""An assessment as JSON."""

from typing import Any

from wardwatch.engine.assessment import Assessment, PanelAssessment
from wardwatch.engine.terminology.analytes import ANALYTES
from wardwatch.engine.timeline.inputs import Input, stated


def as_json(assessment: PanelAssessment) -> dict[str, Any]:
    """For `msgspec.json.encode`, or `msgspec.to_builtins`."""
    panel = {
        "id": assessment.id,
        "patient": assessment.patient,
        "encounter": assessment.encounter,
        "time": assessment.time,
    }
    return _completed(panel, assessment, assessment.inputs)


def answer_as_json(assessment: Assessment) -> dict[str, Any]:
    """For named values, which have no patient, time or source."""
    given = zip(assessment.scored_by.inputs, assessment.row, strict=True)
    inputs = {name: stated(ANALYTES[name], value, None, "request") for name, value in given if value is not None}
    return _completed({}, assessment, inputs)


def _completed(start: dict[str, Any], assessment: Assessment, inputs: dict[str, Input]) -> dict[str, Any]:
    explanation, (interval, next_test) = assessment.explain(), assessment.spread()
    return {
        **start,
        "model": assessment.scored_by.name,
        "model_version": assessment.scored_by.version,
        "status": assessment.status,
        "reason": assessment.reason,
        "probability": assessment.probability,
        "interval": interval,
        "next_test": next_test,
        "band": assessment.band,
        "points": assessment.points,
        "rule": assessment.rule,
        "inputs": inputs,
        "missing": assessment.missing,
        "imputed": assessment.imputed,
        "warnings": assessment.warnings,
        "explanation": explanation.scale
        and {"scale": explanation.scale, "baseline": explanation.baseline, "contributions": explanation.contributions},
    }
