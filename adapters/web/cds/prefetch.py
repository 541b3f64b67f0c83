"""The records of a patient whom the ward does not hold, from a call's prefetch or else the configured server."""

from collections.abc import Mapping
from operator import attrgetter
from typing import Any

import msgspec
from fastapi import HTTPException

from wardwatch.adapters.fhir.client import FhirClient
from wardwatch.adapters.fhir.http import ServerError
from wardwatch.adapters.fhir.reader import FhirReader
from wardwatch.adapters.fhir.referenced import Referenced
from wardwatch.adapters.files.report import Report
from wardwatch.adapters.settings import Settings
from wardwatch.engine.records import Record, Result, Specimen
from wardwatch.engine.timeline.validation import ResultValidator

# A card shows the latest risk and the one before it, and a clinician waits for it.
_MOST_SPECIMENS = 25
_SEARCHES = {
    "observations": ("Observation", {"category": "laboratory"}),
    "vitals": ("Observation", {"category": "vital-signs"}),
    "encounters": ("Encounter", {}),
    "conditions": ("Condition", {}),
}
TEMPLATES = {"patient": "Patient/{{context.patientId}}"} | {
    key: f"{kind}?patient={{{{context.patientId}}}}" + "".join(f"&{name}={value}" for name, value in more.items())
    for key, (kind, more) in _SEARCHES.items()
}


def records_for(
    patient: str, prefetch: Mapping[str, Any], settings: Settings, client: FhirClient | None
) -> list[Record]:
    # Only the default cohort's rule needs the stay and the diagnosis.
    needed = {"patient", "observations", *(("encounters", "conditions") if settings.ward.cohort == "covid" else ())}
    records: list[Record] = []
    for key in TEMPLATES:
        found = _prefetched(prefetch[key]) if key in prefetch else None
        if found is None and client:
            found = _fetched(client, key, patient)
        if found is None and (key in needed or _is_bundle(prefetch.get(key))):
            raise HTTPException(412, f"The prefetch '{key}' is absent, failed or not whole, and it cannot be fetched")
        records += found or ()
    if client and settings.fhir and (sampled := _latest_from_specimens(records, settings)):
        given = [each for each in records if isinstance(each, Specimen)]
        records += Referenced(settings.fhir, client).complete([*given, *sampled], held=lambda _: ())
    return records


def _latest_from_specimens(records: list[Record], settings: Settings) -> list[Result]:
    """Return one mapped result for each of the latest Specimens that results refer to."""
    readings = ResultValidator(settings).read(each for each in records if isinstance(each, Result) and each.specimen_id)
    mapped = sorted((each for each in readings if each.analyte), key=attrgetter("time"), reverse=True)
    by_specimen = {each.result.specimen_id: each.result for each in mapped}
    return list(by_specimen.values())[:_MOST_SPECIMENS]


def _is_bundle(given: Any) -> bool:
    return isinstance(given, dict) and given.get("resourceType") == "Bundle"


def _prefetched(given: Any) -> list[Record] | None:
    """Null says that there is no such data. A page of several may lack the newest result."""
    if given is None:
        return []
    links = given.get("link") if _is_bundle(given) else None
    if isinstance(links, list) and any(isinstance(each, dict) and each.get("relation") == "next" for each in links):
        return None
    report = Report()
    records = FhirReader(report).document(msgspec.json.encode(given), "prefetch")
    failed = report.unreadable or (report.other_resources["OperationOutcome"] and not _is_bundle(given))
    return None if failed else records


def _fetched(client: FhirClient, key: str, patient: str) -> list[Record] | None:
    try:
        if key == "patient":
            pages = [client.read("Patient", patient)]
        else:
            kind, more = _SEARCHES[key]
            pages = list(client.search(kind, {"patient": patient, **more}, 200))
    except ServerError:
        return None
    return None if any(page.problems for page in pages) else [each for page in pages for each in page.records]
