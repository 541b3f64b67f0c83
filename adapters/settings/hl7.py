"""The `[hl7]` section: how the site's HL7 v2 messages are read and answered."""

from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from wardwatch.engine.errors import SettingsError
from wardwatch.engine.schema import Schema


def checked_encoding(encoding: str) -> str:
    """Return the name of a text encoding. Raises `SettingsError` if Python does not know it as one."""
    try:
        b"\0\0\0\0".decode(encoding, "ignore")
    except (LookupError, ValueError):
        raise SettingsError(f"unknown encoding {encoding!r}; use one such as utf-8, cp1252 or utf-16") from None
    return encoding


def _as_tuple(names: object) -> object:
    """Let the settings give one name without a list around it."""
    return (names,) if isinstance(names, str) else names


class Hl7(Schema):
    """What the site's senders mean by their messages, where HL7 v2 leaves it open."""

    # These are the names of the one authority whose patient numbers are used.
    authority: Annotated[tuple[str, ...], BeforeValidator(_as_tuple)] = ()
    # This applies to messages whose MSH-18 names no character set.
    encoding: Annotated[str, AfterValidator(checked_encoding)] = "utf-8"
    # A live ward takes only messages with one of these in MSH-11.
    processing_ids: tuple[str, ...] = ("P",)
    # These values of PV1-36 mean death.
    death_dispositions: tuple[str, ...] = ("20", "40", "41", "42", "EXP", "EXPIRED")
    # Turn this off if senders write a wrong zone in MSH-7. Their times that have no zone are then in the site's.
    zone_from_msh7: bool = True
    # False answers every message with one AA, AE or AR, whatever MSH-15 and MSH-16 ask.
    enhanced_mode: bool = True
    # With this, the site states that its patient numbers are also the FHIR server's Patient ids.
    numbers_are_fhir_ids: bool = False
