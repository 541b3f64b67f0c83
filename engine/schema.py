"""The base of everything that is read from a settings or model file."""

from pydantic import BaseModel, ConfigDict, ValidationError


class Schema(BaseModel):
    # An unknown key is most often a misspelt one, and ignoring it would change results silently.
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, populate_by_name=True, defer_build=True)


def describe(error: Exception) -> str:
    """One line that names each wrong field."""
    if not isinstance(error, ValidationError):
        return str(error)
    faults = (
        (".".join(map(str, fault["loc"])), fault["msg"].removeprefix("Value error, ")) for fault in error.errors()[:5]
    )
    return "; ".join(f"{field}: {message}" if field else message for field, message in faults)
