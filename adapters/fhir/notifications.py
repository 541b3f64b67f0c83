"""Subscription notifications, as R4B and R5 send them and as they are back-ported to R4."""

from typing import Any

import msgspec
from msgspec import Raw, Struct

from wardwatch.adapters.fhir.json_limits import json_excess
from wardwatch.adapters.fhir.shapes import Entry


class _Bundle(Struct):
    type: str = ""
    entry: list[Entry] = []


class _Status(Struct):
    resourceType: str
    type: str = ""
    parameter: list[dict[str, Any]] = []


def announces_more(body: bytes) -> bool:
    """Say whether a body tells of changes without holding them all, as an `empty` or `id-only` payload does."""
    if b"event-notification" not in body and b"query-event" not in body:
        return False
    if json_excess(body):
        return False
    try:
        first, *others = msgspec.json.decode(body, type=_Bundle).entry
        status = msgspec.json.decode(first.resource, type=_Status)
    except (ValueError, RecursionError, msgspec.DecodeError):
        return False
    if _notification_type(status) not in ("event-notification", "query-event"):
        return False
    return not others or any(entry.resource == Raw() and not _is_deletion(entry) for entry in others)


def _notification_type(status: _Status) -> str:
    """R4 has no SubscriptionStatus, so the back-port states the type in a Parameters resource."""
    if status.resourceType != "Parameters":
        return status.type
    types = (str(parameter.get("valueCode")) for parameter in status.parameter if parameter.get("name") == "type")
    return next(types, "")


def _is_deletion(entry: Entry) -> bool:
    return bool(entry.request and (entry.request.method or "").upper() == "DELETE")
