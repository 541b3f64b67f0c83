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
        "hospitalization": stay.died and {"dischargeDisposition": _concept(f"{_HL7}/discharge-disposition", "exp")},
    }


def _result(result: Result) -> dict[str, Any]:
    system, code = standard_code(result.code) if isinstance(result.code, str) else result.code[0]
    known = meaning(system, code)
    assert known
    kind = ANALYTES[known.analyte].kind
    common = {"id": result.id, "subject": {"reference": f"Patient/{result.patient}"}}
    if kind in ("condition", "symptom"):
        return {
            "resourceType": "Condition",
            **common,
            "clinicalStatus": _concept(f"{_HL7}/condition-clinical", "active"),
            "code": _concept(system, code),
            "recordedDate": result.time,
        }
    unit = result.unit or ANALYTES[known.analyte].unit
    quantity = {"value": result.value, "unit": unit, "system": UCUM, "code": unit}
    return {
        "resourceType": "Observation",
        **common,
        "status": result.status,
        "category": [_concept(f"{_HL7}/observation-category", "laboratory" if kind == "lab" else "vital-signs")],
        "code": {"coding": [{"system": system, "code": code, "display": known.name}]},
        "encounter": result.encounter and {"reference": f"Encounter/{result.encounter}"},
        "effectiveDateTime": result.time,
        "valueQuantity": quantity | ({"comparator": result.comparator} if result.comparator else {}),
    }


def resource(record: Patient | Stay | Result, synthetic: bool = False) -> dict[str, Any]:
    """Takes inpatient stays, conditions that are present, and results in UCUM units."""
    if isinstance(record, Patient):
        elements = _patient(record)
    else:
        elements = _encounter(record) if isinstance(record, Stay) else _result(record)
    if synthetic:
        elements["meta"] = {"security": [SYNTHETIC]}
    written: dict[str, Any] = msgspec.to_builtins({key: value for key, value in elements.items() if value})
    return written


def write_ndjson(resources: Iterable[dict[str, Any]], folder: Path) -> dict[str, int]:
    """Writes a file per type, as a Bulk Data export does, and counts them. It overwrites nothing."""
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.glob("*.ndjson")):
        raise FileExistsError(f"{folder} already holds NDJSON files; choose another folder")
    counts: dict[str, int] = {}
    opened: dict[str, IO[bytes]] = {}
    with ExitStack() as stack:
        for each in resources:
            kind = each["resourceType"]
            if kind not in opened:
                opened[kind] = stack.enter_context((folder / f"{kind}.ndjson").open("xb"))
            opened[kind].write(msgspec.json.encode(each) + b"\n")
            counts[kind] = counts.get(kind, 0) + 1
    return counts
