"""Records as FHIR R4 resources, for cohorts and the demo ward."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import msgspec

from wardwatch.adapters.fhir.shapes import UCUM
from wardwatch.engine.records import Patient, Result, Stay
from wardwatch.engine.terminology.analytes import ANALYTES
from wardwatch.engine.terminology.codes import meaning, standard_code

_HL7 = "http://terminology.hl7.org/CodeSystem"
SYNTHETIC = {"system": f"{_HL7}/v3-ActReason", "code": "HTEST", "display": "test health data"}


def _concept(system: str, code: str) -> dict[str, Any]:
    return {"coding": [{"system": system, "code": code}]}


def _patient(patient: Patient) -> dict[str, Any]:
    details = {"gender": patient.sex, "birthDate": patient.birth_date, "deceasedDateTime": patient.died}
    return {"resourceType": "Patient", "id": patient.id, **details}


def _encounter(stay: Stay) -> dict[str, Any]:
    expired = _concept(f"{_HL7}/discharge-disposition", "exp")
    return {
        "resourceType": "Encounter",
        "id": stay.id,
        "status": "finished" if stay.end else "in-progress",
        "class": {"system": f"{_HL7}/v3-ActCode", "code": "IMP"},
        "subject": {"reference": f"Patient/{stay.patient}"},
        "period": {"start": stay.start, "end": stay.end} if stay.end else {"start": stay.start},
        "location": [
            {"location": {"display": name}, "physicalType": _concept(f"{_HL7}/location-physical-type", kind)}
            for kind, name in (("wa", stay.ward), ("bd", stay.bed))
            if name
        ],
        "hospitalization": {"dischargeDisposition": expired} if stay.died else None,
    }


def _observation_or_condition(result: Result) -> dict[str, Any]:
    system, code = standard_code(result.code) if isinstance(result.code, str) else result.code[0]
    known = meaning(system, code)
    assert known
    analyte = ANALYTES[known.analyte]
    common = {"id": result.id, "subject": {"reference": f"Patient/{result.patient}"}}
    if analyte.is_finding:
        return {
            "resourceType": "Condition",
            **common,
            "clinicalStatus": _concept(f"{_HL7}/condition-clinical", "active"),
            "code": _concept(system, code),
            "recordedDate": result.time,
        }
    unit = result.unit or analyte.unit
    quantity = {"value": result.value, "unit": unit, "system": UCUM, "code": unit}
    if result.comparator:
        quantity["comparator"] = result.comparator
    category = "laboratory" if analyte.kind == "lab" else "vital-signs"
    return {
        "resourceType": "Observation",
        **common,
        "status": result.status,
        "category": [_concept(f"{_HL7}/observation-category", category)],
        "code": {"coding": [{"system": system, "code": code, "display": known.name}]},
        "encounter": {"reference": f"Encounter/{result.encounter}"} if result.encounter else None,
        "effectiveDateTime": result.time,
        "valueQuantity": quantity,
    }


def resource(record: Patient | Stay | Result, synthetic: bool = False) -> dict[str, Any]:
    """Return a record as a FHIR resource, labelled as test data if it is `synthetic`.

    A stay must be an inpatient's, a condition must be present, and a result must be in a UCUM unit.
    """
    if isinstance(record, Patient):
        elements = _patient(record)
    elif isinstance(record, Stay):
        elements = _encounter(record)
    else:
        elements = _observation_or_condition(record)
    if synthetic:
        elements["meta"] = {"security": [SYNTHETIC]}
    # FHIR forbids empty elements.
    written: dict[str, Any] = msgspec.to_builtins({name: value for name, value in elements.items() if value})
    return written


def write_ndjson(resources: Iterable[dict[str, Any]], folder: Path) -> dict[str, int]:
    """Write a file for each type, as a Bulk Data export does, and return the count of each. Nothing is overwritten."""
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.glob("*.ndjson")):
        raise FileExistsError(f"{folder} already holds NDJSON files; choose another folder")
    counts: dict[str, int] = {}
    opened: dict[str, IO[bytes]] = {}
    with ExitStack() as stack:
        for elements in resources:
            kind = elements["resourceType"]
            if kind not in opened:
                opened[kind] = stack.enter_context((folder / f"{kind}.ndjson").open("xb"))
            opened[kind].write(msgspec.json.encode(elements) + b"\n")
            counts[kind] = counts.get(kind, 0) + 1
    return counts
