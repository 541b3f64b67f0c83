"""Records that hold nothing, and only displace the earlier versions of a resource."""

from wardwatch.engine.records import Location, Patient, Record, Result, Specimen, Stay


def placeholder(name: str, status: str, version: str, updated: str | None) -> Result:
    return Result("", None, (), None, id=name, status=status, version=version, updated=updated)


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
        return placeholder(f"{kind}/{name}", "deleted", version, updated)
    return None
