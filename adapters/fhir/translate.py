"""From one decoded resource to the engine's records."""

from functools import lru_cache
from typing import Any

import msgspec

from wardwatch.adapters.fhir import shapes
from wardwatch.adapters.fhir.references import Scope, address, plain_id
from wardwatch.engine.records import ENDED, Codes, Patient, Record, Registration, Result, Setting, Stay
from wardwatch.engine.terminology.codes import FINDINGS, SNOMED
from wardwatch.engine.times import UNDATED

UCUM = "http://unitsofmeasure.org"

_CONCEPT = msgspec.json.Decoder(shapes.Concept | None)
_MOST_KNOWN = 20_000
_NO_META = shapes.Meta()
_MODIFIED = "a modifier extension may change its meaning"
_FOCUS = "it is about its focus, not the patient"
_SETTINGS: dict[str, Setting] = {"EMER": "emergency"}
_SETTINGS |= dict.fromkeys(("IMP", "ACUTE", "NONAC", "OBSENC", "SS"), "inpatient")
_SETTINGS |= dict.fromkeys(("AMB", "HH", "VR", "FLD", "PRENC"), "outpatient")
_FINISHED = ("finished", "completed", "discharged", "discontinued")


@lru_cache(maxsize=20_000)
def _what(
    concept: bytes, status: str | None, ucum: bool, code: str | None, text: str | None
) -> tuple[Codes, str, str, str, str]:
    """A feed has few kinds of result, so each one's codes, name, status and unit are decoded once, and shared."""
    # A unit's code from another system says less than its text.
    unit, restated = (code, text) if ucum else (text, code)
    decoded = (_CONCEPT.decode(concept) if concept else None) or shapes.Concept()
    label = decoded.text or next((str(each.display) for each in decoded.coding or () if each.display), "")
    return _codings(decoded), label, status or "unknown", unit or "", restated or ""


def _codes(concept: bytes) -> Codes:
    return _codings(_CONCEPT.decode(concept) if concept else None)


def _codings(concept: shapes.Concept | None) -> Codes:
    codings = (concept and concept.coding) or ()
    return tuple(((c.system or "").strip(), str(c.code).strip()) for c in codings if c.code is not None)


def _words(concept: shapes.Concept | None) -> set[str]:
    return {code for _, code in _codings(concept)}


def _other_value(holder: shapes.Observation | shapes.Component) -> shapes.Quantity:
    if holder.value_integer is not None:
        return shapes.Quantity(holder.value_integer)
    if holder.value_boolean is not None:
        return shapes.Quantity(str(holder.value_boolean))
    concept = holder.value_codeable_concept
    finding = next((FINDINGS.get(code) for system, code in _codings(concept) if system == SNOMED), None)
    return shapes.Quantity(holder.value_string or finding or (concept.text if concept else None))


def _other_time(resource: shapes.Observation) -> str | None:
    period = resource.effective_period or shapes.Period()
    return resource.effective_instant or period.start or period.end


def _holders(resource: shapes.Observation) -> list[shapes.Observation | shapes.Component]:
    """The components, and the Observation itself unless it only groups them."""
    own = resource.value_quantity or _other_value(resource).value is not None
    return [*([resource] if own else []), *(resource.component or ())]


def _location(resource: shapes.Encounter) -> dict[str, Any]:
    """The ward and bed. A place that does not say what it is counts as a ward."""
    places = {}
    for each in resource.location or ():
        if each.location and each.status in (None, "active") and not (each.period and each.period.end):
            kind = min(_words(each.physical_type or each.form), default="")
            places[kind] = each.location.display or (each.location.reference or "").rpartition("/")[2]
    return {
        "ward": places.get("wa") or places.get("", ""),
        "bed": " ".join(filter(None, map(places.get, ("ro", "bd")))),
    }


class Translator:
    """Appends to `records`."""

    def __init__(self) -> None:
        self.records: list[Record] = []
        # References that mean the same everywhere, which is nearly all of them.
        self._patients: dict[str | None, str] = {}
        self._encounters: dict[str | None, str] = {}
        self._last_time: str | None = None

    def observation(self, resource: shapes.Observation, name: str, scope: Scope, origin: str, position: int) -> None:
        subject, visit, meta = resource.subject, resource.encounter, resource.meta or _NO_META
        patient = (self._patients.get(subject.reference) or self._patient(subject, scope)) if subject else ""
        encounter = (self._encounters.get(visit.reference) or self._encounter(visit, scope)) if visit else ""
        time = resource.effective_date_time or _other_time(resource)
        if time == self._last_time:  # one copy for a whole panel
            time = self._last_time
        self._last_time = time
        version = meta.version_id or ""
        for holder in _holders(resource) if resource.component else (resource,):
            quantity = holder.value_quantity or _other_value(holder)
            codes, label, status, unit, unit_text = _what(
                bytes(holder.code),
                resource.status,
                quantity.system == UCUM,
                quantity.code,
                quantity.unit,
            )
            is_modified = resource.modifier_extension or holder.modifier_extension
            self.records.append(
                Result(
                    patient,
                    time,
                    codes,
                    quantity.value,
                    unit,
                    name,
                    status,
                    encounter,
                    version if type(version) is str else str(version),
                    meta.last_updated,
                    resource.issued,
                    quantity.comparator or "",
                    unit_text,
                    origin,
                    position,
                    _MODIFIED if is_modified else _FOCUS if resource.focus else "",
                    "",
                    None,
                    label,
                )
            )

    def needs_no_scope(self, resource: shapes.Observation) -> bool:
        references = (resource.subject, self._patients), (resource.encounter, self._encounters)
        return not resource.contained and all(
            each is None or each.reference in known or address(each.reference or "") for each, known in references
        )

    def condition(self, resource: shapes.Condition, name: str, scope: Scope, origin: str, position: int) -> None:
        verification, clinical = _words(resource.verification_status), _words(resource.clinical_status)
        status, fault = "final", _MODIFIED if resource.modifier_extension else ""
        if "entered-in-error" in verification:
            status = "entered-in-error"
        elif "refuted" in verification:
            status, fault = "cancelled", "refuted"
        elif verification & {"unconfirmed", "provisional", "differential"}:
            status, fault = "registered", "not confirmed"
        elif resource.abatement_date_time:
            status = "amended"  # later than a copy that has not ended
        elif clinical & {"inactive", "remission", "resolved"}:
            status, fault = "cancelled", ENDED
        onset = resource.onset_date_time or (resource.onset_period.start if resource.onset_period else None)
        known_since = resource.recorded_date or onset
        if known_since and len(known_since) < 10:  # a year or a month: the engine wants a day
            known_since = f"{known_since}-01-01"[:10]
        meta = resource.meta or _NO_META
        self.records.append(
            Result(
                self._patient(resource.subject, scope),
                known_since or UNDATED,
                _codes(bytes(resource.code)),
                "yes",
                id=name,
                status=status,
                version=str(meta.version_id or ""),
                updated=meta.last_updated,
                origin=origin,
                position=position,
                until=resource.abatement_date_time,
                fault=fault,
            )
        )

    def patient(self, resource: shapes.Patient, name: str) -> None:
        meta = resource.meta or _NO_META
        links = (link.other for link in resource.link or () if link.type == "replaced-by")
        survivor = next((address(other.reference) for other in links if other and other.reference), None)
        self.records.append(
            Patient(
                name,
                resource.birth_date or None,
                resource.gender,
                resource.deceased_date_time or None,
                version=str(meta.version_id or ""),
                updated=meta.last_updated,
                deceased=resource.deceased_boolean in (True, "true"),
                replaced_by=survivor.id if survivor and survivor.type == "Patient" else "",
            )
        )

    def encounter(self, resource: shapes.Encounter, name: str, scope: Scope) -> None:
        kind, meta = resource.class_, resource.meta or _NO_META
        classes = (
            [code for each in kind for _, code in _codings(each)] if isinstance(kind, list) else [kind and kind.code]
        )
        setting: Setting = next((_SETTINGS[str(code)] for code in classes if code in _SETTINGS), "unknown")
        period = resource.period or resource.actual_period or shapes.Period()
        status = resource.status if resource.status in ("cancelled", "entered-in-error") else "final"
        if resource.status == "planned":
            status, setting, period = "registered", "unknown", shapes.Period()
        admission = resource.hospitalization or resource.admission or shapes.Admission()
        self.records.append(
            Stay(
                name,
                self._patient(resource.subject, scope),
                period.start or None,
                period.end or None,
                setting,
                died="exp" in _words(admission.discharge_disposition),
                finished=resource.status in _FINISHED,
                part_of=self._encounter(resource.part_of, scope),
                status=status,
                version=str(meta.version_id or ""),
                updated=meta.last_updated,
                **_location(resource),
            )
        )

    def deletion(self, kind: str, name: str, version: str, updated: str | None) -> None:
        if kind == "Patient":
            self.records.append(Patient(name, status="deleted", version=version, updated=updated))
        elif kind == "Encounter":
            self.records.append(Stay(name, "", status="deleted", version=version, updated=updated))
        elif kind in ("Observation", "Condition", "DiagnosticReport"):
            self.placeholder(f"{kind}/{name}", "deleted", version, updated)

    def placeholder(self, name: str, status: str, version: str, updated: str | None) -> None:
        self.records.append(Result("", None, (), None, id=name, status=status, version=version, updated=updated))

    def _patient(self, reference: shapes.Reference | None, scope: Scope) -> str:
        return self._target(reference, "Patient", self._patients, scope)

    def _encounter(self, reference: shapes.Reference | None, scope: Scope) -> str:
        return self._target(reference, "Encounter", self._encounters, scope)

    def _target(self, reference: shapes.Reference | None, kind: str, known: dict[str | None, str], scope: Scope) -> str:
        if reference is None:
            return ""
        if not (name := plain_id(reference, kind)):
            found = scope.resolve(reference, kind)
            if found and found.base and kind == "Patient":
                self.records.append(Registration(found.id, found.base))
            name = found.id if found else ""
            if not address(reference.reference or ""):
                return name
        if len(known) > _MOST_KNOWN:
            known.clear()
        known[reference.reference] = name
        return name
