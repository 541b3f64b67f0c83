"""Records that hold nothing, and only displace the earlier versions of a resource."""

from wardwatch.engine.records import Deletion, Location, Patient, Record, Specimen, Stay


def deletion(kind: str, name: str, version: str, updated: str | None) -> Record | None:
    """Return the record that withdraws a deleted resource, or None if resources of its type are not used."""
    if kind == "Patient":
        return Patient(name, status="deleted", version=version, updated=updated)
    if kind == "Encounter":
        return Stay(name, "", status="deleted", version=version, updated=updated)
    if kind == "Specimen":
        return Specimen(name, "", status="deleted", version=version, updated=updated)
    if kind == "Location":
        return Location(name, status="deleted", version=version, updated=updated)
    if kind in ("Observation", "Condition", "DiagnosticReport"):
        return Deletion(id=f"{kind}/{name}", version=version, updated=updated)
    return None
