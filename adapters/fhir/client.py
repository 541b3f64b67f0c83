"""Reads from and writes to one FHIR server."""

import logging
import random
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from urllib.parse import quote, urlencode

import httpx
import msgspec
from msgspec import Struct

from wardwatch.adapters.fhir.auth import Credentials
from wardwatch.adapters.fhir.documents import is_json
from wardwatch.adapters.fhir.http import NOT_JSON, Response, ServerError, http_client, send
from wardwatch.adapters.fhir.next_links import NextLinks
from wardwatch.adapters.fhir.paging import Search
from wardwatch.adapters.fhir.reader import FhirReader
from wardwatch.adapters.fhir.searchsets import read_searchset
from wardwatch.adapters.files.report import Problem, Report
from wardwatch.adapters.settings import Server
from wardwatch.engine.records import Record

log = logging.getLogger(__name__)

# Epic answers in XML without the first, and HAPI from a minute's cache without the second.
_HEADERS = {"Accept": "application/fhir+json", "Cache-Control": "no-cache"}
_LONGEST_PAUSE_SECONDS = 60
# Servers answer with these when a client may not choose an id. Medplum's is 400, or 404 if the id is a UUID.
_ID_REFUSALS = (400, 403, 404, 405, 422)
_OWN_IDENTIFIERS = "urn:wardwatch:id"


class _ResourceType(Struct):
    resourceType: Any = None


@dataclass(frozen=True)
class Page:
    """The records in one response, and the problems of any resources in it that could not be read."""

    records: list[Record]
    # This is when it was asked for, by the server's clock.
    time: datetime
    # This is False if the resource that was asked for is deleted, or never was.
    exists: bool = True
    problems: Sequence[Problem] = ()


class FhirClient:
    """A client for one server, which asks for the OAuth `scope` unless the settings name another.

    It makes up to so many `attempts` at each request, and stops waiting when `stopping` is set. `http` shares another
    client's connections.
    """

    def __init__(
        self,
        server: Server,
        scope: str,
        attempts: int = 4,
        stopping: threading.Event | None = None,
        http: httpx.Client | None = None,
    ) -> None:
        self.http = http or http_client(server)
        self._base = server.url.rstrip("/")
        self._attempts = attempts
        self._stopping = stopping or threading.Event()
        self._credentials = Credentials(server, self.http, scope)
        self._not_before = 0.0
        self._links = NextLinks(self._base, self._get)

    def request(self, method: str, url: str, content: bytes | None = None, tolerated: tuple[int, ...] = ()) -> Response:
        """Send a request, and try again after a failure that may pass.

        Raises `ServerError` for any status but 2xx and the `tolerated` ones.
        """
        failures = 0
        while True:
            self._wait_as_the_server_asked()
            try:
                return self._attempt(method, url, content, tolerated)
            except ServerError as error:
                failures += 1
                self._not_before = max(self._not_before, time.monotonic() + error.retry_after)
                # Asking again cannot mend a refusal, a redirect, or a 401 to a token that has just been renewed.
                is_lasting = error.is_refusal or 300 <= error.status <= 401
                if is_lasting or failures >= self._attempts:
                    raise
                self._stopping.wait(random.uniform(0, 0.1 * 2**failures))

    def _wait_as_the_server_asked(self) -> None:
        pause = self._not_before - time.monotonic()
        if pause > _LONGEST_PAUSE_SECONDS or self._stopping.wait(max(pause, 0)):
            raise ServerError("waiting, as the server asked", status=429, retry_after=pause)

    def _attempt(self, method: str, url: str, content: bytes | None, tolerated: tuple[int, ...]) -> Response:
        headers = _HEADERS | ({"Content-Type": "application/fhir+json"} if content else {})
        response = send(self.http, method, url, content=content, headers=headers | self._credentials.headers())
        if response.status == 401:
            renewed = self._credentials.headers(renew=True)
            response = send(self.http, method, url, content=content, headers=headers | renewed)
        if method == "GET" and response.status == 200 and not is_json(response.body):
            raise ServerError("the server's answer is broken, or is not JSON")
        if 200 <= response.status < 300 or response.status in tolerated:
            return response
        raise ServerError(f"the server answered {response.status}", response.status, response.retry_after)

    def get(self, path: str) -> dict[str, Any]:
        """Return the JSON at a path under the server's base."""
        try:
            return msgspec.json.decode(self.request("GET", f"{self._base}/{path}").body, type=dict[str, Any])
        except NOT_JSON:
            raise ServerError("the server's answer is not FHIR JSON") from None

    def put(self, resource: dict[str, Any]) -> None:
        """Create or update a resource, such that doing it again makes no duplicate."""
        address = f"{self._base}/{resource['resourceType']}"
        body = msgspec.json.encode(resource)
        response = self.request("PUT", f"{address}/{resource['id']}", body, tolerated=(*_ID_REFUSALS, 409))
        if response.status in _ID_REFUSALS:
            # A conditional update lets the server choose the id, and finds the resource again by its identifier.
            identified = {name: value for name, value in resource.items() if name != "id"}
            identified["identifier"] = [{"system": _OWN_IDENTIFIERS, "value": resource["id"]}]
            query = urlencode({"identifier": f"{_OWN_IDENTIFIERS}|{resource['id']}"})
            response = self.request("PUT", f"{address}?{query}", msgspec.json.encode(identified), tolerated=(409,))
        # A conflict may pass, so its error has no status, and does not count as a refusal.
        if response.status == 409:
            raise ServerError("the server answered 409, as it does when two writes meet")

    def server_time(self) -> datetime:
        """Return the time by the server's clock."""
        return self.request("GET", f"{self._base}/metadata", tolerated=(404,)).time

    def read(self, kind: str, resource_id: str) -> Page:
        """Read one resource by its id."""
        if not resource_id.strip("."):
            raise ServerError("an id that cannot be asked for", 400)
        response = self.request("GET", f"{self._base}/{kind}/{quote(resource_id, safe='')}", tolerated=(404, 410))
        try:
            answered_type = msgspec.json.decode(response.body, type=_ResourceType).resourceType
        except NOT_JSON:
            answered_type = None
        # A proxy's own 404 page must not pass for a deletion.
        if response.status == 410 or (response.status == 404 and answered_type == "OperationOutcome"):
            return Page([], response.time, exists=False)
        if answered_type != kind:
            raise ServerError(f"the server's answer ({response.status}) is not the resource that was asked for")
        return _page(response)

    def search(self, kind: str, parameters: Mapping[str, str], page_size: int) -> Iterator[Page]:
        """Yield the pages of a search. A row may come twice. Raises ServerError if the pages may not hold them all."""
        search = Search(self._base, kind, parameters, get=self._get, links=self._links)
        return map(_page, search.pages(page_size))

    def first_ids(self, kind: str, parameters: Mapping[str, str], count: int) -> list[str]:
        """Return the ids on the first page of a search."""
        response = self._get(f"{self._base}/{kind}?{urlencode({**parameters, '_count': count})}")
        return list(read_searchset(response.body, kind).rows)

    def _get(self, url: str) -> Response:
        return self.request("GET", url)


def _page(response: Response) -> Page:
    report = Report()
    records = FhirReader(report).document(response.body, "page")
    if report.unreadable:
        log.warning("%d resource(s) on a page could not be read; `wardwatch check` says why", len(report.unreadable))
    return Page(records, response.time, problems=report.unreadable)
