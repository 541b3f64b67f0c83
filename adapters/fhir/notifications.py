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
    """Whether this tells of changes without holding them all: an `empty` or `id-only` payload."""
    if b"event-notification" not in body and b"query-event" not in body:
        return False
    if json_excess(body):
        return False
    try:
        first, *others = msgspec.json.decode(body, type=_Bundle).entry
        status = msgspec.json.decode(first.resource, type=_Status)
    except (ValueError, RecursionError, msgspec.DecodeError):
        return False
    if status.resourceType == "Parameters":
        status.type = next((str(each.get("valueCode")) for each in status.parameter if each.get("name") == "type"), "")
    if status.type not in ("event-notification", "query-event"):
        return False
    return not others or any(each.resource == Raw() and not _is_deletion(each) for each in others)


def _is_deletion(entry: Entry) -> bool:
    return bool(entry.request and (entry.request.method or "").upper() == "DELETE")
