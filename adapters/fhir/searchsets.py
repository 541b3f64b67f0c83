"""What one page of a search says about the paging."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec import Struct

from wardwatch.adapters.fhir.http import NOT_JSON, ServerError
from wardwatch.engine.errors import InvalidValueError
from wardwatch.engine.times import span


class _Resource(Struct):
    resourceType: Any = None
    id: Any = None
    meta: Any = None
    issue: Any = None


class _Entry(Struct):
    resource: _Resource | str | float | list[Any] | None = None


class _Link(Struct):
    relation: str = ""
    url: str = ""


class _Bundle(Struct):
    resourceType: str
    total: int | None = None
    link: list[_Link] | None = None
    entry: list[_Entry | None] | None = None


@dataclass(frozen=True)
class Searchset:
    """One page of a search, without its resources."""

    # These are the ids of the matches in the server's order, each with its `meta.lastUpdated` if it has one.
    rows: dict[str, datetime | None]
    total: int | None
    next_link: str
    # An OperationOutcome among the entries reports an error.
    is_incomplete: bool


def read_searchset(body: bytes, kind: str) -> Searchset:
    """Read the answer to a search for resources of one type. Raises ServerError if it is not a Bundle."""
    try:
        bundle = msgspec.json.decode(body, type=_Bundle)
    except NOT_JSON:
        raise ServerError("a page of the search is broken") from None
    if bundle.resourceType != "Bundle":
        raise ServerError("the answer to a search is not a Bundle")
    resources = [entry.resource for entry in bundle.entry or () if entry and isinstance(entry.resource, _Resource)]
    issues = [issue for resource in resources if isinstance(resource.issue, list) for issue in resource.issue]
    return Searchset(
        rows={str(resource.id): _last_updated(resource) for resource in resources if resource.resourceType == kind},
        total=bundle.total,
        next_link=next((link.url for link in bundle.link or () if link.relation == "next" and link.url), ""),
        is_incomplete=any(isinstance(issue, dict) and issue.get("severity") in ("error", "fatal") for issue in issues),
    )


def _last_updated(resource: _Resource) -> datetime | None:
    stamp = resource.meta.get("lastUpdated") if isinstance(resource.meta, dict) else None
    try:
        return span(stamp, UTC)[0] if isinstance(stamp, str) else None
    except InvalidValueError:
        return None
