"""The records of a patient whom the ward does not hold, from a call's prefetch or else the configured server."""

from collections.abc import Mapping
from operator import attrgetter
from typing import Any
from urllib.parse import quote

import msgspec
from fastapi import HTTPException

from wardwatch.adapters.fhir import searches
from wardwatch.adapters.fhir.client import FhirClient
from wardwatch.adapters.fhir.http import ServerError
from wardwatch.adapters.fhir.reader import FhirReader
from wardwatch.adapters.fhir.referenced import Referenced
from wardwatch.adapters.files.report import Report
from wardwatch.adapters.settings import Settings
from wardwatch.engine.eligibility import Cohort
from wardwatch.engine.models.manifest import Manifest
from wardwatch.engine.records import Record, Result, Specimen
from wardwatch.engine.timeline.validation import ResultValidator

# Few are fetched, because a card shows only the latest risks, and a clinician waits for it.
_MAX_SPECIMENS = 25
_PAGE_SIZE = 200
# Each prefetch key but "patient" is a search: for a type of resource, with parameters beside the patient.
_SEARCHES = {
    "observations": ("Observation", searches.LABS),
    "vitals": ("Observation", searches.VITAL_SIGNS),
    "bedside": ("Observation", searches.BEDSIDE),
    "encounters": ("Encounter", {}),
    "conditions": ("Condition", {}),
}
_PATIENT_TOKEN = "{{context.patientId}}"


def _search_template(resource_type: str, parameters: dict[str, str]) -> str:
    escaped = {name: quote(value, safe=":/,") for name, value in parameters.items()}
    query = "&".join(f"{name}={value}" for name, value in {"patient": _PATIENT_TOKEN, **escaped}.items())
    return f"{resource_type}?{query}"


# Discovery asks the EHR for these.
TEMPLATES = {
    "patient": f"Patient/{_PATIENT_TOKEN}",
    **{key: _search_template(resource_type, parameters) for key, (resource_type, parameters) in _SEARCHES.items()},
}


def records_for(
    patient: str, prefetch: Mapping[str, Any], *, settings: Settings, manifest: Manifest, client: FhirClient | None
) -> list[Record]:
    """Return a patient's records. What the prefetch lacks is fetched, if there is a client.

    Raises a 412 if a part that the score needs cannot be had, or if any part is there but is not whole.
    """
    needed = _needed_keys(settings, manifest)
    records: list[Record] = []
    for key in TEMPLATES:
        part = _read_prefetched(prefetch[key]) if key in prefetch else None
        if part is None and client:
            part = _fetch(client, key, patient)
        if part is None and (key in needed or _is_bundle(prefetch.get(key))):
            raise HTTPException(412, f"The prefetch '{key}' is absent, failed or not whole, and it cannot be fetched")
        records += part or ()
    if client and settings.fhir and (results := _results_of_latest_specimens(records, settings)):
        specimens = [record for record in records if isinstance(record, Specimen)]
        records += Referenced(settings.fhir, client).complete([*specimens, *results], held=lambda _: ())
    return records


def _needed_keys(settings: Settings, manifest: Manifest) -> set[str]:
    needed = {"patient", "observations"}
    if manifest.trigger != "labs":
        needed.add("vitals")
    # The stay and the diagnosis say who is watched, or who gets a risk.
    cohort = Cohort.of(settings.ward)
    if cohort.condition or cohort.within_population:
        needed |= {"encounters", "conditions"}
    return needed


def _results_of_latest_specimens(records: list[Record], settings: Settings) -> list[Result]:
    """Return one mapped result for each of the latest Specimens that results refer to."""
    results = (record for record in records if isinstance(record, Result) and record.specimen_id)
    mapped = [reading for reading in ResultValidator(settings).read(results) if reading.analyte]
    mapped.sort(key=attrgetter("time"), reverse=True)
    by_specimen = {reading.result.specimen_id: reading.result for reading in mapped}
    return list(by_specimen.values())[:_MAX_SPECIMENS]


def _is_bundle(resource: Any) -> bool:
    return isinstance(resource, dict) and resource.get("resourceType") == "Bundle"


def _has_next_page(resource: Any) -> bool:
    links = resource.get("link") if _is_bundle(resource) else None
    return isinstance(links, list) and any(isinstance(link, dict) and link.get("relation") == "next" for link in links)


def _read_prefetched(resource: Any) -> list[Record] | None:
    """Return the records in one part of the prefetch, or None if it cannot be relied on."""
    # In CDS Hooks, null says that there is no such data.
    if resource is None:
        return []
    # One page of several may lack the newest result.
    if _has_next_page(resource):
        return None
    report = Report()
    records = FhirReader(report).document(msgspec.json.encode(resource), "prefetch")
    is_error = report.other_resources["OperationOutcome"] and not _is_bundle(resource)
    return None if report.unreadable or is_error else records


def _fetch(client: FhirClient, key: str, patient: str) -> list[Record] | None:
    """Return the records for one prefetch key from the server, or None if they cannot all be had."""
    try:
        if key == "patient":
            pages = [client.read("Patient", patient)]
        else:
            resource_type, parameters = _SEARCHES[key]
            pages = list(client.search(resource_type, {"patient": patient, **parameters}, _PAGE_SIZE))
    except ServerError:
        return None
    if any(page.problems for page in pages):
        return None
    return [record for page in pages for record in page.records]
