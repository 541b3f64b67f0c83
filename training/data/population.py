"""What a manifest says of the patients whom a model was fitted on."""

from typing import Any

from wardwatch.engine.terminology.catalog import Catalog
from wardwatch.training.data.admissions import ADULT_AGE


def population_of(
    condition: str | None, analytes: Catalog, min_age: float = ADULT_AGE, max_age: float | None = None
) -> dict[str, Any]:
    """Return a manifest's `population`, for patients who are all known to have `condition`, if one is given."""
    description = "Adults in hospital" if min_age >= ADULT_AGE else "Patients in hospital"
    if condition:
        description += " with COVID-19" if condition == "covid" else f" with {analytes[condition].label}"
    return {"description": description, "condition": condition, "min_age": min_age, "max_age": max_age}
