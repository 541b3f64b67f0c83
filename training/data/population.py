"""What a manifest says of the patients whom a model was fitted on."""

from typing import Any

from wardwatch.engine.models.manifest import Population
from wardwatch.engine.terminology.catalog import Catalog

# Those whom a model is trained on. Their ages are the engine's default.
ADULTS = Population(description="Adults in hospital")


def population_of(
    condition: str | None, analytes: Catalog, min_age: float = ADULTS.min_age, max_age: float | None = None
) -> dict[str, Any]:
    """Return a manifest's `population`, for patients who are all known to have `condition`, if one is given."""
    description = ADULTS.description if min_age >= ADULTS.min_age else "Patients in hospital"
    if condition:
        description += " with COVID-19" if condition == "covid" else f" with {analytes[condition].label}"
    return {"description": description, "condition": condition, "min_age": min_age, "max_age": max_age}
