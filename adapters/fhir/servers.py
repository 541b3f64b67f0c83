"""What a server can do, and whom it lists."""

from datetime import UTC, datetime
from typing import Any

from wardwatch.adapters.fhir.client import FhirClient
from wardwatch.adapters.fhir.http import ServerError
from wardwatch.adapters.fhir.roster import Roster
from wardwatch.adapters.presentation.wording import iso_time
from wardwatch.adapters.settings import Settings, WardSettings
from wardwatch.engine.errors import SettingsError


def may_poll_ward(statement: dict[str, Any]) -> bool:
    """Say whether a CapabilityStatement suggests that the server can be searched for all patients at once.

    A FHIR store lists `_lastUpdated`, or takes every type and leaves the common parameters unsaid. Most EHRs do
    neither.
    """
    rest = (statement.get("rest") or [{}])[0]
    resources = {resource.get("type"): resource for resource in rest.get("resource", ())}
    takes_every_type = not resources or "RiskAssessment" in resources
    parameters = (*rest.get("searchParam", ()), *resources.get("Observation", {}).get("searchParam", ()))
    return takes_every_type or any(parameter.get("name") == "_lastUpdated" for parameter in parameters)


def polling_mode(client: FhirClient, settings: Settings) -> str:
    """Return "ward" or "patient", by asking the server unless the settings say which.

    Raises `SettingsError` if it must be polled patient by patient, and the settings list no patients.
    """
    assert settings.fhir
    mode: str = settings.fhir.mode
    if mode == "auto":
        mode = "ward" if _allows_ward_search(client) else "patient"
    if mode == "patient" and not settings.ward.by_list:
        raise SettingsError("this server can only be asked patient by patient, so set ward.group or ward.patients")
    return mode


def _allows_ward_search(client: FhirClient) -> bool:
    statement = {}
    try:
        statement = client.get("metadata")
    except ServerError as error:
        if error.status != 404:
            raise
    if not may_poll_ward(statement):
        return False
    try:
        # One EHR lists the parameter, yet refuses it without a patient.
        now = client.server_time().replace(microsecond=0)
        next(client.search("Observation", {"_lastUpdated": f"ge{iso_time(now)}"}, page_size=1))
    except ServerError as error:
        if error.is_refusal:
            return False
        raise
    return True


def roster(client: FhirClient, ward: WardSettings) -> set[str]:
    """Return the patients who are listed now. Raises ServerError unless every member is known."""
    members = Roster(client, ward, UTC).members(datetime.now(UTC))
    members.check()
    return members.patients
