"""An assessment as JSON."""

from typing import Any

from msgspec.structs import astuple

from wardwatch.engine.assessment import Assessment, PanelAssessment
from wardwatch.engine.terminology.analytes import ANALYTES
from wardwatch.engine.timeline.inputs import stated


def as_json(assessment: PanelAssessment) -> dict[str, Any]:
    """For `msgspec.json.encode`, or `msgspec.to_builtins`."""
    model, (interval, next_test), attribution = assessment.scored_by, assessment.spread(), assessment.attribution()
    return {
        "id": assessment.id,
        "patient": assessment.patient,
        "encounter": assessment.encounter,
        "time": assessment.time,
        "model": model.name,
        "model_version": model.version,
        "status": assessment.status,
        "reason": assessment.reason,
        "probability": assessment.probability,
        "interval": interval,
        "next_test": next_test,
        "band": assessment.band,
        "points": assessment.points,
        "rule": assessment.rule,
        "inputs": assessment.inputs,
        "missing": assessment.missing,
        "imputed": assessment.imputed,
        "warnings": assessment.warnings,
        "explanation": attribution
        and {
            "scale": attribution[0],
            "baseline": attribution[1],
            "contributions": dict(zip(model.inputs, attribution[2], strict=True)),
        },
    }


def answer_as_json(assessment: Assessment) -> dict[str, Any]:
    """For named values, which have no patient, time or source."""
    given = zip(assessment.scored_by.inputs, assessment.row, strict=True)
    inputs = {name: stated(ANALYTES[name], value, None, "request") for name, value in given if value is not None}
    whole = as_json(PanelAssessment(*astuple(assessment), inputs=inputs))  # type: ignore[misc]
    return {key: value for key, value in whole.items() if key not in ("id", "patient", "encounter", "time")}
