"""A synthetic live ward, as FHIR."""

from datetime import UTC, datetime, timedelta

from support import LABS, fhir_patient, observation
from wardwatch.adapters.fhir.export import resource
from wardwatch.engine import Result

NOW = datetime.now(UTC).replace(microsecond=0)
WELL = {"ldh": 180, "crp": 5, "lymphocytes_pct": 30, "neutrophils_pct": 60}
ILL = {"ldh": 800, "crp": 200, "lymphocytes_pct": 3, "neutrophils_pct": 92}
NORMAL_SIGNS = {"respiratory_rate": 16, "spo2": 97, "systolic_bp": 120, "heart_rate": 70, "temperature": 37}
NORMAL_SIGNS |= {"oxygen_flow": 0, "gcs": 15}


def ago(hours):
    return (NOW - timedelta(hours=hours)).isoformat()


def concept(system, code):
    return {"coding": [{"system": system, "code": code}]}


def stay(patient="p", start=48, end=None, name="stay", **elements):
    return {
        "resourceType": "Encounter",
        "id": f"{patient}-{name}",
        "status": "in-progress" if end is None else "finished",
        "class": {"code": "IMP"},
        "subject": {"reference": f"Patient/{patient}"},
        "period": {"start": ago(start)} | ({} if end is None else {"end": ago(end)}),
    } | elements


def diagnosis(patient="p", hours=48, **elements):
    code, subject = concept("http://hl7.org/fhir/sid/icd-10", "U07.1"), {"reference": f"Patient/{patient}"}
    return {
        "resourceType": "Condition",
        "id": f"{patient}-covid",
        "code": code,
        "subject": subject,
        "recordedDate": ago(hours),
    } | elements


def admitted(patient="p"):
    return [fhir_patient(id=patient), stay(patient), diagnosis(patient)]


def labs(values, hours, patient="p", **elements):
    own = {"subject": {"reference": f"Patient/{patient}"}, "effectiveDateTime": ago(hours)} | elements
    return [observation(name, values[name], id=f"{patient}-{hours}-{n}", **own) for n, name in enumerate(LABS)]


def measured(values, hours, patient="p", **fields):
    named = ((f"{patient}-{hours}-{name}".replace("_", "-"), name, value) for name, value in values.items())
    return [resource(Result(patient, ago(hours), name, value, id=key, **fields)) for key, name, value in named]


def vitals(hours, patient="p", **changes):
    return measured(NORMAL_SIGNS | changes, hours, patient)
