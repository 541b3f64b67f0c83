"""An assessment as a FHIR RiskAssessment, and an alert as a Flag."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from wardwatch.adapters.presentation.wording import band_label, iso_time, percent_range, printable
from wardwatch.engine.assessment import PanelAssessment

_RISK_PROBABILITY = "http://terminology.hl7.org/CodeSystem/risk-probability"
_UNKNOWN = {
    "extension": [{"url": "http://hl7.org/fhir/StructureDefinition/data-absent-reason", "valueCode": "unknown"}]
}
# Longer than FHIR's 64 characters, because real servers' ids are.
_ID = r"[A-Za-z0-9.-]{1,255}"
_REFERENCE = re.compile(rf"[A-Z][A-Za-z]+/{_ID}")


def _reference(kind: str, name: str) -> dict[str, Any]:
    """A literal reference where the id allows one, so that an id from a table cannot point somewhere else."""
    if re.fullmatch(_ID, name) and name.strip("."):
        return {"reference": f"{kind}/{name}"}
    system, _, value = name.rpartition("|")
    identifier = (
        {"system": system, "value": value}
        if re.fullmatch(r"(https?|urn):[!-~]+", system) and value.strip()
        else {"value": name}
    )
    return {"type": kind, "identifier": {key: printable(text) for key, text in identifier.items()}}


def _basis(assessment: PanelAssessment) -> list[dict[str, str]]:
    # A contained result can only be pointed at through its container.
    whole = dict.fromkeys(source.partition("#")[0] or source for source in assessment.sources)
    return [
        {"reference": source} if _REFERENCE.fullmatch(source) else {"display": printable(source)} for source in whole
    ]


def risk_assessment(assessment: PanelAssessment) -> dict[str, Any]:
    """Valid in R4, R4B and R5. One that is not scored has no prediction, and a note that says why."""
    time = iso_time(assessment.time)
    notes = [str(assessment.explain()), *assessment.warnings]
    interval, next_test = assessment.spread()
    if interval:  # not in probabilityRange, which would take the probability's place
        advice = f" Measuring {next_test} would narrow it most." if next_test else ""
        notes.append(f"90% interval, given what is missing: {percent_range(interval)}.{advice}")
    if assessment.imputed:
        notes.append(f"Filled in: {', '.join(assessment.imputed)}")
    method = {"system": "urn:wardwatch:model", "code": assessment.model, "version": assessment.model_version}
    resource = {
        "resourceType": "RiskAssessment",
        "id": assessment.id,
        "status": "preliminary" if assessment.preliminary else "final",
        "method": {"coding": [method], "text": f"wardwatch {assessment.model} {assessment.model_version}"},
        "subject": _reference("Patient", assessment.patient),
        "encounter": assessment.encounter and _reference("Encounter", assessment.encounter),
        "occurrenceDateTime": time,
        "basis": _basis(assessment),
        "prediction": assessment.band and [_prediction(assessment, assessment.band, time)],
        "note": [{"text": _as_markdown(note)} for note in notes],
    }
    return {key: value for key, value in resource.items() if value}


def retracted_assessment(name: str, patient: str) -> dict[str, Any]:
    subject = _reference("Patient", patient)
    return {"resourceType": "RiskAssessment", "id": name, "status": "entered-in-error", "subject": subject}


def alert_flag(alert: dict[str, Any]) -> dict[str, Any]:
    """Takes an alert as JSON."""
    what = {"high": "is high", "rise": "has risen steeply", "worse": "has risen further"}[alert["reason"]]
    return {
        "resourceType": "Flag",
        "id": alert["id"],
        "status": {"open": "active", "withdrawn": "entered-in-error"}.get(alert["state"], "inactive"),
        "code": {"text": f"wardwatch {alert['model']}: the risk of death in hospital {what}"},
        "subject": _reference("Patient", alert["patient"]),
        "period": {"start": alert["time"]},
    }


def _prediction(assessment: PanelAssessment, band: str, time: str) -> dict[str, Any]:
    prediction: dict[str, Any] = {"outcome": {"text": "Death in hospital during this stay"}}
    if assessment.probability is not None:
        # FHIR wants a percentage here, and no validator catches a fraction.
        prediction["probabilityDecimal"] = round(100 * assessment.probability, 4)
    # The code system has no "very high".
    coding = {"system": _RISK_PROBABILITY, "code": band.removeprefix("very_")}
    prediction["qualitativeRisk"] = {"coding": [coding], "text": band_label(band)}
    # Without a period, a prediction means lifetime risk.
    prediction["whenPeriod"] = {"start": time} if time else _UNKNOWN
    points = assessment.points is not None and f"{round(assessment.points, 2):g} points"
    if rationale := assessment.rule or points:
        prediction["rationale"] = rationale
    return prediction


def _as_markdown(text: str) -> str:
    """Notes are Markdown, and a warning can quote a unit from the feed."""
    return "  \n".join(re.sub(r"([\\`*\[\]<>])", r"\\\1", printable(line.strip())) for line in text.split("\n"))


def bundle_entry(assessment: PanelAssessment) -> bytes:
    """It PUTs to a fixed id, so sending it twice makes no duplicate."""
    request = {"method": "PUT", "url": f"RiskAssessment/{assessment.id}"}
    return msgspec.json.encode({"resource": risk_assessment(assessment), "request": request})


def batch_bundle(entries: Iterable[bytes]) -> Iterator[bytes]:
    """One Bundle, piece by piece."""
    yield b'{"resourceType":"Bundle","type":"batch"'
    empty = True
    for entry in entries:
        yield (b',"entry":[' if empty else b",") + entry
        empty = False
    yield b"}\n" if empty else b"]}\n"
