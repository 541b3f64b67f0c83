"""What a result was measured in, from a Specimen and from the references to one."""

from msgspec import Struct
from msgspec.structs import replace

from wardwatch.adapters.fhir import concepts, shapes
from wardwatch.adapters.fhir.references import Scope, address, identifier_key
from wardwatch.engine.records import Codes, Record, Result, Specimen
from wardwatch.engine.terminology.specimens import unfit_reason
from wardwatch.engine.timeline.specimens import names_its_specimen
from wardwatch.engine.times import Moment

# `unavailable` is not among these, because a specimen that its tests used up has that status.
_STATUS_FAULTS = {
    "unsatisfactory": "the specimen was unsatisfactory",
    "entered-in-error": "the specimen was entered in error",
}
# R5's roles for a control, an electronic control, a calibrator, a calibration check and a proficiency sample.
_CONTROL_ROLES = frozenset(("q", "e", "c", "v", "o"))
_NOT_PATIENTS = frozenset(("Device", "Location", "Substance", "BiologicallyDerivedProduct"))
_NOT_THE_PATIENTS = "the specimen is a control, or is not from a patient"
_UNREADABLE = "its Specimen could not be read"


class Sample(Struct, frozen=True):
    """What a reference to a specimen tells a result."""

    kind: Codes = ()
    # The `Specimen` record that says more, unless the specimen is contained.
    id: str = ""
    fault: str = ""
    collected: Moment | None = None

    def given_to(self, record: Record) -> Record:
        """Return a result as measured in this sample, unless it names one of its own."""
        if not isinstance(record, Result) or names_its_specimen(record):
            return record
        return replace(
            record,
            time=record.time or self.collected,
            fault=record.fault or self.fault,
            specimen=record.specimen + self.kind,
            specimen_id=self.id,
        )


def specimen(resource: shapes.Specimen, name: str, patient: str) -> Specimen:
    collection = resource.collection or shapes.Collection()
    period = collection.collected_period or shapes.Period()
    fault = _fault(resource)
    return Specimen(
        id=name,
        patient=patient,
        kind=concepts.codes_and_words(resource.type, collection.body_site, collection.method),
        fault=fault,
        collected=collection.collected_date_time or period.start or period.end,
        # Where nothing else orders two copies, the one that was found unfit is the later.
        status="amended" if fault else "final",
        version=resource.version,
        updated=resource.updated,
        identifiers=identifiers(resource),
    )


def records(resource: shapes.Specimen, name: str, patient: str) -> list[Specimen]:
    """Return the records of a Specimen that is not contained. Without a `name`, it must have an identifier."""
    own = specimen(resource, name or identifiers(resource)[0], patient)
    if patient:
        return [own]
    # It is on no patient's chart, so it also goes under each identifier that a system makes unique.
    unique = (each for each in own.identifiers if each != own.id and not each.startswith("|"))
    return [own, *(replace(own, id=each) for each in unique)]


def identifiers(resource: shapes.Specimen) -> tuple[str, ...]:
    """Return a Specimen's identifiers, as a reference to one of them is resolved."""
    return tuple(filter(None, map(identifier_key, resource.identifier or ())))


def unreadable(name: str, version: str, updated: str | None) -> Specimen:
    """Return the record of a Specimen that could not be read. It may be urine, so its results are refused."""
    return Specimen(name, "", fault=_UNREADABLE, version=version, updated=updated)


def _fault(resource: shapes.Specimen) -> str:
    subject = address(resource.subject.reference or "") if resource.subject else None
    if (subject and subject.type in _NOT_PATIENTS) or concepts.terms(resource.role) & _CONTROL_ROLES:
        return _NOT_THE_PATIENTS
    # FHIR has no element for the reason to reject a specimen, so each guide defines an extension.
    reasons = (
        each.value_codeable_concept or each.value_coding or each.value_string
        for each in resource.extension or ()
        if "reject" in (each.url or "").lower()
    )
    condition = concepts.codes_and_words(resource.condition, *reasons)
    return unfit_reason(condition, concepts.codes_and_words(resource.type)) or _STATUS_FAULTS.get(
        resource.status or "", ""
    )


def referred_to(references: list[shapes.NamedReference] | shapes.NamedReference, scope: Scope) -> Sample:
    """Return the sample that references point at. Of several samples, only what they have in common is known."""
    listed = references if isinstance(references, list) else [references]
    first, *others = (_sample(each, scope) for each in listed)
    if not others:
        return first
    return Sample(
        kind=tuple(coding for coding in first.kind if all(coding in other.kind for other in others)),
        fault=first.fault if all(other.fault for other in others) else "",
    )


def _sample(reference: shapes.NamedReference, scope: Scope) -> Sample:
    display = concepts.codes_and_words(reference.display)
    contained = scope.detail(reference)
    if isinstance(contained, Specimen):
        return Sample(kind=contained.kind + display, fault=contained.fault, collected=contained.collected)
    return Sample(kind=display, id=scope.id_of(reference, "Specimen"))
