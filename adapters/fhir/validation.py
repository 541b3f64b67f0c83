"""Full validation by `fhir.resources`. It is some 100 times slower than reading, so it runs only when asked for."""

from importlib import import_module

from wardwatch.engine.schema import describe

# These are the packages for R4B and for R5.
_RELEASES = ("fhir.resources.R4B", "fhir.resources")


def invalidity(resource_type: str, data: bytes) -> str | None:
    """Return why a resource is valid in neither R4B nor R5, or None if it is valid in one."""
    faults = []
    for release in _RELEASES:
        shape = getattr(import_module(f"{release}.{resource_type.lower()}"), resource_type)
        try:
            shape.model_validate_json(data)
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            faults.append(describe(error))
        else:
            return None
    return f"not valid FHIR: {faults[0]}"
