"""From a Patient to their details, and the records that were merged with theirs."""

from wardwatch.adapters.fhir import shapes
from wardwatch.adapters.fhir.references import Scope
from wardwatch.engine.records import Patient


def patient(resource: shapes.Patient, name: str, scope: Scope) -> Patient:
    survivors = _linked(resource, "replaced-by", name, scope)
    return Patient(
        id=name,
        birth_date=resource.birth_date or None,
        sex=resource.gender,
        died=resource.deceased_date_time or None,
        version=resource.version,
        updated=resource.updated,
        deceased=resource.deceased_boolean in (True, "true"),
        alive=resource.deceased_boolean in (False, "false"),
        replaced_by=survivors[0] if survivors else "",
        replaces=_linked(resource, "replaces", name, scope),
    )


def _linked(resource: shapes.Patient, link_type: str, name: str, scope: Scope) -> tuple[str, ...]:
    others = (scope.id_of(link.other, "Patient") for link in resource.link or () if link.type == link_type)
    # A survivor often takes over the old identifier, and a link by that identifier then points at itself.
    return tuple(dict.fromkeys(other for other in others if other and other != name))
