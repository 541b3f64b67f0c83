"""The base of everything that is read from a settings or model file."""

from pydantic import BaseModel, ConfigDict, ValidationError


class Schema(BaseModel):
    """An unchanging part of a file, which refuses unknown keys and numbers that are not finite."""

    # An unknown key is most often a misspelt one, and ignoring it would change results silently.
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, populate_by_name=True, defer_build=True)


def describe(error: Exception) -> str:
    """Return an error as one line, which names the first few wrong fields."""
    if not isinstance(error, ValidationError):
        return str(error)
    faults = []
    for fault in error.errors()[:5]:
        field = ".".join(map(str, fault["loc"]))
        message = fault["msg"].removeprefix("Value error, ")
        faults.append(f"{field}: {message}" if field else message)
    return "; ".join(faults)
