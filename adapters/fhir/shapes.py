"""The few elements of each resource that wardwatch reads. The decoder skips the rest without building it."""

from typing import Any

from msgspec import Raw, Struct, field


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


class Identifier(Shape):
    system: str | None = None
    value: str | None = None


class Reference(Shape):
    reference: str | None = None
    type: str | None = None
    identifier: Identifier | None = None


class Period(Shape):
    start: str | None = None
    end: str | None = None


class Quantity(Shape):
    value: float | str | None = None
    comparator: str | None = None
    unit: str | None = None
    system: str | None = None
    code: str | None = None


class Component(Shape):
    # Raw, so that each distinct code is decoded once.
    code: Raw = Raw()
    value_quantity: Quantity | None = None
    value_string: str | None = None
    value_integer: float | None = None
    value_boolean: bool | None = None
    value_codeable_concept: Concept | None = None
    modifier_extension: list[Raw] | None = None


class Resource(Shape, tag_field="resourceType", tag=True):
    id: str | None = None
    meta: Meta | None = None
    contained: list[Raw] | None = None
    status: str | None = None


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
    value_codeable_concept: Concept | None = None
    component: list[Component] | None = None
    focus: list[Raw] | None = None
    modifier_extension: list[Raw] | None = None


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
    discharge_disposition: Concept | None = None


class Named(Shape):
    reference: str | None = None
    display: str | None = None


class Whereabouts(Shape):
    location: Named | None = None
    status: str | None = None
    period: Period | None = None
    physical_type: Concept | None = None
    form: Concept | None = None


class Encounter(Resource):
    location: list[Whereabouts] | None = None
    class_: Coding | list[Concept] | None = field(default=None, name="class")
    subject: Reference | None = None
    period: Period | None = None
    actual_period: Period | None = None
    hospitalization: Admission | None = None
    admission: Admission | None = None
    part_of: Reference | None = None


class Condition(Resource):
    clinical_status: Concept | None = None
    verification_status: Concept | None = None
    code: Raw = Raw()
    subject: Reference | None = None
    encounter: Reference | None = None
    onset_date_time: str | None = None
    onset_period: Period | None = None
    abatement_date_time: str | None = None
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


Known = Observation | Patient | Encounter | Condition | Bundle
