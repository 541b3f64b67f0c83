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
from wardwatch.adapters.fhir.http import NOT_JSON, Answer, ServerError, http_client, send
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
_LONGEST_PAUSE = 60
# What servers answer when a client may not choose an id. Medplum's is 400, or 404 if the id is a UUID.
_ID_REFUSALS = (400, 403, 404, 405, 422)
_OWN_IDENTIFIERS = "urn:wardwatch:id"


class _Head(Struct):
    resourceType: Any = None


@dataclass(frozen=True)
class Page:
    records: list[Record]
    time: datetime
    exists: bool = True
    problems: Sequence[Problem] = ()


class FhirClient:
    def __init__(
        self,
        server: Server,
        scope: str,
        attempts: int = 4,
        stopping: threading.Event | None = None,
        http: httpx.Client | None = None,
    ) -> None:
        """`http` shares another client's connections."""
        self.http = http or http_client(server)
        self._base = server.url.rstrip("/")
        self._attempts = attempts
        self._stopping = stopping or threading.Event()
        self._credentials = Credentials(server, self.http, scope)
        self._not_before = 0.0
        self._links = NextLinks(self._base, self._get)

    def request(self, method: str, url: str, content: bytes | None = None, also: tuple[int, ...] = ()) -> Answer:
        """Retries what may pass. Raises for any status but 2xx and those in `also`."""
        headers = _HEADERS | ({"Content-Type": "application/fhir+json"} if content else {})
        attempt = 0
        while True:
            pause = self._not_before - time.monotonic()
            if pause > _LONGEST_PAUSE or self._stopping.wait(max(pause, 0)):
                raise ServerError("waiting, as the server asked", 429, pause)
            try:
                answer = send(self.http, method, url, content=content, headers=headers | self._credentials.headers())
                if answer.status == 401:
                    answer = send(
                        self.http, method, url, content=content, headers=headers | self._credentials.headers(renew=True)
                    )
                if method == "GET" and answer.status == 200 and not is_json(answer.body):
                    raise ServerError("the server's answer is broken, or is not JSON")
                if 200 <= answer.status < 300 or answer.status in also:
                    return answer
                raise ServerError(f"the server answered {answer.status}", answer.status, answer.retry_after)
            except ServerError as error:
                attempt += 1
                self._not_before = max(self._not_before, time.monotonic() + error.retry_after)
                if attempt >= self._attempts or error.is_refusal or 300 <= error.status <= 401:
                    raise
                self._stopping.wait(random.uniform(0, 0.1 * 2**attempt))

    def get(self, path: str) -> dict[str, Any]:
        try:
            return msgspec.json.decode(self.request("GET", f"{self._base}/{path}").body, type=dict[str, Any])
        except NOT_JSON:
            raise ServerError("the server's answer is not FHIR JSON") from None

    def put(self, resource: dict[str, Any]) -> None:
        """Create or update a resource, such that doing it again makes no duplicate."""
        address = f"{self._base}/{resource['resourceType']}"
        answer = self.request("PUT", f"{address}/{resource['id']}", msgspec.json.encode(resource), (*_ID_REFUSALS, 409))
        if answer.status in _ID_REFUSALS:
            # A conditional update lets the server choose the id, and finds the resource again by its identifier.
            identified = {name: value for name, value in resource.items() if name != "id"}
            identified["identifier"] = [{"system": _OWN_IDENTIFIERS, "value": resource["id"]}]
            query = urlencode({"identifier": f"{_OWN_IDENTIFIERS}|{resource['id']}"})
            answer = self.request("PUT", f"{address}?{query}", msgspec.json.encode(identified), also=(409,))
        if answer.status == 409:  # which may pass, and so is no refusal
            raise ServerError("the server answered 409, as it does when two writes meet")

    def server_time(self) -> datetime:
        return self.request("GET", f"{self._base}/metadata", also=(404,)).time

    def read(self, kind: str, name: str) -> Page:
        if not name.strip("."):
            raise ServerError("an id that cannot be asked for", 400)
        answer = self.request("GET", f"{self._base}/{kind}/{quote(name, safe='')}", also=(404, 410))
        try:
            found = msgspec.json.decode(answer.body, type=_Head).resourceType
        except NOT_JSON:
            found = None
        # A proxy's own 404 page must not pass for a deletion.
        if answer.status == 410 or (answer.status == 404 and found == "OperationOutcome"):
            return Page([], answer.time, exists=False)
        if found != kind:
            raise ServerError(f"the server's answer ({answer.status}) is not the resource that was asked for")
        return _page(answer)

    def search(self, kind: str, parameters: Mapping[str, str], page_size: int) -> Iterator[Page]:
        """Give the pages of a search. A row may come twice. Raises ServerError if the pages may not hold them all."""
        return map(_page, Search(self._base, kind, parameters, self._get, self._links).pages(page_size))

    def first_ids(self, kind: str, parameters: Mapping[str, str], count: int) -> list[str]:
        """Return the ids on the first page of a search."""
        answer = self._get(f"{self._base}/{kind}?{urlencode({**parameters, '_count': count})}")
        return list(read_searchset(answer.body, kind).rows)

    def _get(self, url: str) -> Answer:
        return self.request("GET", url)


def _page(answer: Answer) -> Page:
    report = Report()
    records = FhirReader(report).document(answer.body, "page")
    if report.unreadable:
        log.warning("%d resource(s) on a page could not be read; `wardwatch check` says why", len(report.unreadable))
    return Page(records, answer.time, problems=report.unreadable)
