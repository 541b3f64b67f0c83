"""From a Condition to a diagnosis."""

from datetime import UTC

from wardwatch.adapters.fhir import concepts, shapes
from wardwatch.adapters.fhir.observations import MODIFIED
from wardwatch.engine.errors import InvalidValueError
from wardwatch.engine.records import ENDED, Diagnosis
from wardwatch.engine.times import UNDATED, span

# FHIR's own codes for each status, the words that senders use for them, and SNOMED CT's codes.
_REFUTED = frozenset(("refuted", "ruled-out", "excluded", "410594000", "410516002"))
_UNCONFIRMED = frozenset(("unconfirmed", "provisional", "differential", "suspected", "415684004", "410590009"))
_OVER = frozenset(("inactive", "remission", "resolved", "73425007", "277022003", "413322009"))
_BACK = frozenset(("recurrence", "relapse", "246455001", "263855007"))
_ACTIVE = frozenset(("active", "55561003"))


def diagnosis(resource: shapes.Condition, name: str, patient: str, origin: str, position: int) -> Diagnosis:
    codes, label = concepts.code_and_label(bytes(resource.code))
    clinical = concepts.terms(resource.clinical_status)
    # The abatement of a condition that has come back is that of its earlier bout.
    until = None if clinical & _BACK else _abatement(resource)
    status, fault = _status(resource, clinical, is_end_dated=until is not None)
    onset = _onset(resource)
    known_since = resource.recorded_date or onset
    # The engine wants a day, where FHIR allows a year or a month.
    if known_since and len(known_since) < len("2020-01-01"):
        known_since = f"{known_since}-01-01"[:10]
    return Diagnosis(
        patient=patient,
        time=known_since or UNDATED,
        code=codes,
        id=name,
        status=status,
        version=resource.version,
        updated=resource.updated,
        origin=origin,
        position=position,
        fault=fault or (MODIFIED if resource.modifier_extension else ""),
        until=until,
        onset=onset,
        label=label,
    )


def _status(resource: shapes.Condition, clinical: frozenset[str], is_end_dated: bool) -> tuple[str, str]:
    """Return the status of the diagnosis, and the reason that it does not count, if there is one."""
    stated = concepts.terms(resource.verification_status) | clinical
    if "entered-in-error" in stated:
        return "entered-in-error", ""
    if stated & _REFUTED:
        return "cancelled", "refuted"
    if stated & _UNCONFIRMED:
        return "registered", "not confirmed"
    if is_end_dated:
        # This makes it later than a copy that has not ended.
        return "amended", ""
    abated = resource.abatement_string or resource.abatement_age or resource.abatement_range
    # An abatement in words may be "ongoing", so it does not overrule a status that says so.
    if clinical & _OVER or ((abated or resource.abatement_boolean) and not clinical & (_ACTIVE | _BACK)):
        return "cancelled", ENDED
    return "final", ""


def _onset(resource: shapes.Condition) -> str | None:
    period = resource.onset_period or shapes.Period()
    return resource.onset_date_time or period.start or period.end or _as_date(resource.onset_string)


def _abatement(resource: shapes.Condition) -> str | None:
    period = resource.abatement_period or shapes.Period()
    return resource.abatement_date_time or period.end or period.start or _as_date(resource.abatement_string)


def _as_date(text: str | None) -> str | None:
    """Return free text if it is a date in ISO 8601."""
    try:
        span(text or "", UTC)
    except InvalidValueError:
        return None
    return text
