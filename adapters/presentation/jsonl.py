"""An assessment as JSON."""

from typing import Any

from msgspec.structs import asdict

from wardwatch.engine.assessment import PanelAssessment
from wardwatch.engine.models.model import Assessment
from wardwatch.engine.timeline.inputs import stated

_FIELDS_OF_A_PANEL = (
    *("id", "patient", "encounter", "time", "trigger"),
    *("news2", "news2_band", "news2_missing", "critical", "bedside_inputs"),
)


def as_json(assessment: PanelAssessment) -> dict[str, Any]:
    """Return a panel's assessment in a form that `msgspec.json.encode` and `msgspec.to_builtins` take."""
    model = assessment.scored_by
    interval, next_test = assessment.spread()
    return {
        "id": assessment.id,
        "patient": assessment.patient,
        "encounter": assessment.encounter,
        "time": assessment.time,
        "trigger": assessment.trigger,
        "model": model.name,
        "model_version": model.version,
        "outcome": assessment.outcome,
        "status": assessment.status,
        "reason": assessment.reason,
        "probability": assessment.probability,
        "interval": interval,
        "next_test": next_test,
        "band": assessment.band,
        "band_raised_from": assessment.band_raised_from,
        "points": assessment.points,
        "rule": assessment.rule,
        "news2": assessment.news2,
        "news2_band": assessment.news2_band,
        "news2_missing": assessment.news2_missing,
        "critical": assessment.critical,
        "inputs": assessment.inputs,
        "bedside_inputs": assessment.bedside_inputs,
        "missing": assessment.missing,
        "imputed": assessment.imputed,
        "warnings": assessment.warnings,
        "explanation": _explanation(assessment),
    }


def answer_as_json(assessment: Assessment) -> dict[str, Any]:
    """Return the same for an assessment of named values, without the fields that only a panel has."""
    model = assessment.scored_by
    inputs = {
        name: stated(model.analytes[name], value, time=None, source="request")
        for name, value in zip(model.inputs, assessment.row, strict=True)
        if value is not None
    }
    fields = as_json(PanelAssessment(**asdict(assessment), inputs=inputs))
    return {name: value for name, value in fields.items() if name not in _FIELDS_OF_A_PANEL}


def _explanation(assessment: Assessment) -> dict[str, Any] | None:
    attribution = assessment.attribution()
    if attribution is None:
        return None
    scale, baseline, effects = attribution
    contributions = dict(zip(assessment.scored_by.inputs, effects, strict=True))
    return {"scale": scale, "baseline": baseline, "contributions": contributions}
