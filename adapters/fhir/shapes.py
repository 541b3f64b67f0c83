"""The few elements of each resource that wardwatch reads. The decoder skips the rest without building it."""

from typing import Any

from msgspec import Raw, Struct, field

UCUM = "http://unitsofmeasure.org"


class Shape(Struct, gc=False, rename="camel"):
    pass


class Meta(Shape):
    version_id: str | int | None = None
    last_updated: str | None = None


class Coding(Shape):
    system: str | None = None
    code: str | int | None = None
    display: Any = None


class Concept(Shape):
    coding: list[Coding] | None = None
    text: str | None = None


class LooseConcept(Coding):
    """An element that comes as a Coding, a CodeableConcept or R5's CodeableReference, by release and by sender."""

    coding: list[Coding] | None = None
    text: str | None = None
    concept: Concept | None = None


Concepts = list[LooseConcept | str] | LooseConcept | str | None


class Extension(Shape):
    url: str | None = None
    value_codeable_concept: Concepts = None
    value_coding: Concepts = None
    value_string: Concepts = None


class Identifier(Shape):
    system: str | None = None
    value: str | None = None


class Reference(Shape):
    reference: str | None = None
    type: str | None = None
    identifier: Identifier | None = None


class NamedReference(Reference):
    display: str | None = None


class Period(Shape):
    start: str | None = None
    end: str | None = None


class Quantity(Shape):
    value: float | str | None = None
    comparator: str | None = None
    unit: str | None = None
    system: str | None = None
    code: str | None = None


class Range(Shape):
    low: Quantity | None = None
    high: Quantity | None = None


class Component(Shape):
    # Raw, so that each distinct code is decoded once.
    code: Raw = Raw()
    value_quantity: Quantity | None = None
    value_string: str | None = None
    value_integer: float | None = None
    value_boolean: bool | None = None
    value_codeable_concept: Concepts = None
    value_range: Range | None = None
    interpretation: Raw = Raw()
    data_absent_reason: Raw = Raw()
    modifier_extension: list[Raw] | None = None


class Resource(Shape, tag_field="resourceType", tag=True):
    id: str | None = None
    meta: Meta | None = None
    contained: list[Raw] | None = None
    status: str | None = None

    @property
    def version(self) -> str:
        return str(self.meta.version_id or "") if self.meta else ""

    @property
    def updated(self) -> str | None:
        return self.meta.last_updated if self.meta else None


class Observation(Resource):
    code: Raw = Raw()
    subject: Reference | None = None
    encounter: Reference | None = None
    effective_date_time: str | None = None
    issued: str | None = None
    value_quantity: Quantity | None = None
    effective_instant: str | None = None
    effective_period: Period | None = None
    value_string: str | None = None
    value_integer: float | None = None
    value_boolean: bool | None = None
    value_codeable_concept: Concepts = None
    value_range: Range | None = None
    interpretation: Raw = Raw()
    data_absent_reason: Raw = Raw()
    component: list[Component] | None = None
    specimen: list[NamedReference] | NamedReference | None = None
    body_site: Raw = Raw()
    method: Raw = Raw()
    focus: list[Raw] | None = None
    modifier_extension: list[Raw] | None = None


class Collection(Shape):
    collected_date_time: str | None = None
    collected_period: Period | None = None
    body_site: Concepts = None
    method: Concepts = None


class Specimen(Resource):
    identifier: list[Identifier] | None = None
    subject: Reference | None = None
    type: Concepts = None
    collection: Collection | None = None
    condition: Concepts = None
    role: Concepts = None
    extension: list[Extension] | None = None


class ReportLinks(Shape):
    """What a DiagnosticReport refers to."""

    subject: Reference | None = None
    specimen: list[NamedReference] | NamedReference | None = None
    result: list[Reference] | None = None


class Link(Shape):
    type: str | None = None
    other: Reference | None = None


class Patient(Resource):
    link: list[Link] | None = None
    identifier: list[Identifier] | None = None
    gender: str | None = None
    birth_date: str | None = None
    deceased_date_time: str | None = None
    deceased_boolean: Any = None


class Admission(Shape):
    discharge_disposition: Concepts = None


class Location(Resource):
    identifier: list[Identifier] | None = None
    name: str | None = None
    physical_type: Concepts = None
    form: Concepts = None
    part_of: NamedReference | None = None


class EncounterLocation(Shape):
    location: NamedReference | None = None
    status: str | None = None
    period: Period | None = None
    physical_type: Concepts = None
    form: Concepts = None


class Encounter(Resource):
    location: list[EncounterLocation] | None = None
    class_: Concepts = field(default=None, name="class")
    subject: Reference | None = None
    period: Period | None = None
    actual_period: Period | None = None
    hospitalization: Admission | None = None
    admission: Admission | None = None
    part_of: Reference | None = None


class Condition(Resource):
    clinical_status: Concepts = None
    verification_status: Concepts = None
    code: Raw = Raw()
    subject: Reference | None = None
    encounter: Reference | None = None
    onset_date_time: str | None = None
    onset_period: Period | None = None
    onset_string: str | None = None
    abatement_date_time: str | None = None
    abatement_period: Period | None = None
    abatement_string: str | None = None
    abatement_age: Quantity | None = None
    abatement_range: Range | None = None
    abatement_boolean: bool | None = None
    recorded_date: str | None = None
    modifier_extension: list[Raw] | None = None


class Request(Shape):
    method: str | None = None
    url: str | None = None


class Response(Shape):
    etag: str | None = None
    last_modified: str | None = None


class Entry(Shape):
    full_url: str | None = None
    resource: Raw = Raw()
    request: Request | None = None
    response: Response | None = None


class Bundle(Resource):
    # Raw, so that one bad entry spoils no other.
    entry: list[Raw] | None = None


class Other(Shape):
    """Any resource of another type, or one that does not fit its shape."""

    resource_type: Any = None
    id: Any = None
    meta: Any = None
    status: Any = None
    contained: list[Raw] | None = None
    parameter: Raw = Raw()


Known = Observation | Specimen | Patient | Encounter | Location | Condition | Bundle
