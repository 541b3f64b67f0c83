"""An assessment as a FHIR RiskAssessment, and an alert as a Flag."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from wardwatch.adapters.presentation.bedside import critical_values, news2_cautions, news2_figure, vital_signs
from wardwatch.adapters.presentation.wording import capitalized, iso_time, percent_range, printable
from wardwatch.engine.assessment import PanelAssessment
from wardwatch.engine.models.manifest import DEATH_IN_HOSPITAL, Outcome

_RISK_PROBABILITY_SYSTEM = "http://terminology.hl7.org/CodeSystem/risk-probability"
_UNKNOWN_VALUE = {
    "extension": [{"url": "http://hl7.org/fhir/StructureDefinition/data-absent-reason", "valueCode": "unknown"}]
}
# FHIR allows an id 64 characters, but real servers' ids are longer.
_ID = re.compile(r"[A-Za-z0-9.-]{1,255}")
_REFERENCE = re.compile(rf"[A-Z][A-Za-z]+/{_ID.pattern}")
_IDENTIFIER_SYSTEM = re.compile(r"(https?|urn):[!-~]+")
_MARKDOWN_SIGN = re.compile(r"([\\`*\[\]<>])")

_FLAG_WORDS_BY_REASON = {"high": "is high", "rise": "has risen steeply", "worse": "has risen further"}
_FLAG_STATUS_BY_STATE = {"open": "active", "withdrawn": "entered-in-error"}


def risk_assessment(assessment: PanelAssessment) -> dict[str, Any]:
    """Return a RiskAssessment that is valid in R4, R4B and R5.

    An assessment that is not scored has no prediction, and a note that says why.
    """
    method = {"system": "urn:wardwatch:model", "code": assessment.model, "version": assessment.model_version}
    resource = {
        "resourceType": "RiskAssessment",
        "id": assessment.id,
        "status": "preliminary" if assessment.preliminary else "final",
        "method": {"coding": [method], "text": f"wardwatch {assessment.model} {assessment.model_version}"},
        "subject": _reference("Patient", assessment.patient),
        "encounter": _reference("Encounter", assessment.encounter) if assessment.encounter else None,
        "occurrenceDateTime": iso_time(assessment.time),
        "basis": _basis(assessment),
        "prediction": [_prediction(assessment, assessment.band)] if assessment.band else None,
        "note": [{"text": _as_markdown(note)} for note in _notes(assessment)],
    }
    # FHIR forbids empty elements.
    return {element: value for element, value in resource.items() if value}


def retracted_assessment(assessment_id: str, patient: str) -> dict[str, Any]:
    """Return the RiskAssessment that replaces one that no longer stands."""
    subject = _reference("Patient", patient)
    return {"resourceType": "RiskAssessment", "id": assessment_id, "status": "entered-in-error", "subject": subject}


def alert_flag(alert: dict[str, Any], outcome: Outcome = DEATH_IN_HOSPITAL) -> dict[str, Any]:
    """Return the Flag for an alert, given the alert as JSON and the outcome that its model predicts."""
    reasons = alert.get("reasons") or [alert["reason"]]
    findings = alert.get("findings", [])
    is_of_risk = not findings or "high" in reasons or "rise" in reasons
    of_risk = [reason for reason in reasons if reason in _FLAG_WORDS_BY_REASON and is_of_risk]
    risk = [f"the risk of {outcome.words} {_FLAG_WORDS_BY_REASON[reason]}" for reason in of_risk[:1]]
    sender = f"wardwatch {alert['model']}" if risk else "wardwatch"
    return {
        "resourceType": "Flag",
        "id": alert["id"],
        "status": _FLAG_STATUS_BY_STATE.get(alert["state"], "inactive"),
        "code": {"text": f"{sender}: {'; '.join((*risk, *findings))}"},
        "subject": _reference("Patient", alert["patient"]),
        "period": {"start": alert["time"]},
    }


def bundle_entry(assessment: PanelAssessment) -> bytes:
    """Return a batch Bundle's entry as JSON. It is a PUT to a fixed id, so sending it twice makes no duplicate."""
    request = {"method": "PUT", "url": f"RiskAssessment/{assessment.id}"}
    return msgspec.json.encode({"resource": risk_assessment(assessment), "request": request})


def batch_bundle(entries: Iterable[bytes]) -> Iterator[bytes]:
    """Yield one Bundle of these entries piece by piece, so that it is never held whole."""
    yield b'{"resourceType":"Bundle","type":"batch"'
    has_entries = False
    for entry in entries:
        yield (b"," if has_entries else b',"entry":[') + entry
        has_entries = True
    yield b"]}\n" if has_entries else b"}\n"


def _reference(resource_type: str, resource_id: str) -> dict[str, Any]:
    """Refer by id only where FHIR allows the id, so that one from a table cannot point somewhere else."""
    if _ID.fullmatch(resource_id) and resource_id.strip("."):
        return {"reference": f"{resource_type}/{resource_id}"}
    system, _, value = resource_id.rpartition("|")
    if _IDENTIFIER_SYSTEM.fullmatch(system) and value.strip():
        return {"type": resource_type, "identifier": {"system": system, "value": printable(value)}}
    return {"type": resource_type, "identifier": {"value": printable(resource_id)}}


def _basis(assessment: PanelAssessment) -> list[dict[str, str]]:
    # A contained result can only be pointed at through its container.
    sources = dict.fromkeys(source.partition("#")[0] or source for source in assessment.sources)
    return [
        {"reference": source} if _REFERENCE.fullmatch(source) else {"display": printable(source)} for source in sources
    ]


def _notes(assessment: PanelAssessment) -> list[str]:
    notes = [str(assessment.explain()), *_bedside_notes(assessment), *assessment.warnings]
    interval, next_test = assessment.spread()
    # The interval is a note, because `probabilityRange` would take the probability's place.
    if interval:
        advice = f" Measuring {next_test} would narrow it most." if next_test else ""
        notes.append(f"90% interval, given what is missing: {percent_range(interval)}.{advice}")
    if assessment.imputed:
        notes.append(f"Filled in: {', '.join(assessment.imputed)}")
    return notes


def _bedside_notes(assessment: PanelAssessment) -> list[str]:
    notes = []
    if critical := critical_values(assessment):
        notes.append(f"Critical: {', '.join(critical)}")
    news2 = assessment.bedside.news2
    signs = vital_signs(assessment)
    if news2:
        sentences = (f"NEWS2 {news2_figure(news2, news2.label)}", ", ".join(signs.scoring), news2.response)
        notes.append(". ".join(map(capitalized, filter(None, sentences))))
    return [*notes, *map(capitalized, news2_cautions(news2, signs))]


def _prediction(assessment: PanelAssessment, band: str) -> dict[str, Any]:
    manifest = assessment.scored_by.manifest
    prediction: dict[str, Any] = {"outcome": {"text": _outcome_text(manifest.outcome)}}
    if assessment.probability is not None:
        # FHIR wants a percentage here, and no validator catches a fraction.
        prediction["probabilityDecimal"] = round(100 * assessment.probability, 4)
    # The code system has no "very high".
    coding = {"system": _RISK_PROBABILITY_SYSTEM, "code": band.removeprefix("very_")}
    prediction["qualitativeRisk"] = {"coding": [coding], "text": manifest.band_label(band)}
    # Without a period, a prediction means lifetime risk.
    prediction["whenPeriod"] = {"start": iso_time(assessment.time)} if assessment.time else _UNKNOWN_VALUE
    if assessment.rule:
        prediction["rationale"] = assessment.rule
    elif assessment.points is not None:
        prediction["rationale"] = f"{round(assessment.points, 2):g} points"
    return prediction


def _outcome_text(outcome: Outcome) -> str:
    """The resource outlives the stay in the patient's record, so "in hospital" must say which stay it means."""
    return f"{outcome.title} during this stay" if outcome.when == DEATH_IN_HOSPITAL.when else outcome.title


def _as_markdown(text: str) -> str:
    """Escape a note. Notes are Markdown, and a warning can quote a unit from the feed."""
    lines = (printable(line.strip()) for line in text.split("\n"))
    return "  \n".join(_MARKDOWN_SIGN.sub(r"\\\1", line) for line in lines)
