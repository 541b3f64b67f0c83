"""An assessment as JSON."""

from typing import Any

from wardwatch.engine.assessment import PanelAssessment


def as_json(assessment: PanelAssessment) -> dict[str, Any]:
    """For `msgspec.json.encode`, or `msgspec.to_builtins`."""
    explanation, (interval, next_test) = assessment.explain(), assessment.spread()
    return {
        "id": assessment.id,
        "patient": assessment.patient,
        "encounter": assessment.encounter,
        "time": assessment.time,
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
        "inputs": assessment.inputs,
        "missing": assessment.missing,
        "imputed": assessment.imputed,
        "warnings": assessment.warnings,
        "explanation": explanation.scale
        and {"scale": explanation.scale, "baseline": explanation.baseline, "contributions": explanation.contributions},
    }
