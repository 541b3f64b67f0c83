"""Reads from and writes to one FHIR server."""

import logging
import random
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from urllib.parse import quote, urlencode, urljoin, urlsplit

import msgspec
from msgspec import Struct

from wardwatch.adapters.fhir.auth import Credentials
from wardwatch.adapters.fhir.documents import is_json
from wardwatch.adapters.fhir.http import Answer, ServerError, http_client, send
from wardwatch.adapters.fhir.reader import FhirReader
from wardwatch.adapters.report import Problem, Report
from wardwatch.adapters.settings import Server
from wardwatch.engine.records import Record

log = logging.getLogger(__name__)

# Epic answers in XML without the first, and HAPI from a minute's cache without the second.
_HEADERS = {"Accept": "application/fhir+json", "Cache-Control": "no-cache"}
_LONGEST_PAUSE = 60
_LARGEST_PAGE = 4000
_NOT_JSON = (msgspec.DecodeError, RecursionError, UnicodeError)


class _Head(Struct):
    resourceType: Any = None
    id: Any = None
    issue: Any = None


class _Entry(Struct):
    resource: _Head | str | float | list[Any] | None = None


class _Link(Struct):
    relation: str = ""
    url: str = ""


class _Searchset(Struct):
    resourceType: str
    total: int | None = None
    link: list[_Link] | None = None
    entry: list[_Entry | None] | None = None


@dataclass(frozen=True)
class Page:
    records: list[Record]
    time: datetime
    exists: bool = True
    problems: Sequence[Problem] = ()


class FhirClient:
    def __init__(self, server: Server, scope: str, attempts: int = 4, stopping: threading.Event | None = None) -> None:
        self.http = http_client(server)
        self._base, self._attempts, self._stopping = server.url.rstrip("/"), attempts, stopping or threading.Event()
        self._credentials = Credentials(server, self.http, scope)
        self._not_before = 0.0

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
        except _NOT_JSON:
            raise ServerError("the server's answer is not FHIR JSON") from None

    def put(self, resource: dict[str, Any]) -> None:
        self.request("PUT", f"{self._base}/{resource['resourceType']}/{resource['id']}", msgspec.json.encode(resource))

    def server_time(self) -> datetime:
        return self.request("GET", f"{self._base}/metadata", also=(404,)).time

    def read(self, kind: str, name: str) -> Page:
        if not name.strip("."):
            raise ServerError("an id that cannot be asked for", 400)
        answer = self.request("GET", f"{self._base}/{kind}/{quote(name, safe='')}", also=(404, 410))
        try:
            found = msgspec.json.decode(answer.body, type=_Head).resourceType
        except _NOT_JSON:
            found = None
        # A proxy's own 404 page must not pass for a deletion.
        if answer.status == 410 or (answer.status == 404 and found == "OperationOutcome"):
            return Page([], answer.time, exists=False)
        if found != kind:
            raise ServerError(f"the server's answer ({answer.status}) is not the resource that was asked for")
        return _page(answer)

    def search(self, kind: str, parameters: Mapping[str, str], page_size: int) -> Iterator[Page]:
        """Raises if the pages are not all of the answer."""
        first = f"{self._base}/{kind}?{urlencode({**parameters, '_count': page_size})}"
        url: str | None = first
        visited, pages, matches, linked = set(), set(), 0, False
        while url:
            # A full first page without a link may be all there is, on a server that refuses or ignores `_offset`.
            guessing = not linked and matches == page_size < _LARGEST_PAGE
            answer = self.request("GET", url, also=(400, 422) if guessing else ())
            try:
                bundle = msgspec.json.decode(answer.body, type=_Searchset)
            except _NOT_JSON:
                raise ServerError("a page of the search is broken") from None
            heads = [entry.resource for entry in bundle.entry or () if entry and isinstance(entry.resource, _Head)]
            ids = frozenset(str(head.id) for head in heads if head.resourceType == kind)
            repeated = bool(ids) and hash(ids) in pages
            if guessing and (repeated or answer.status >= 400):
                yield from self.search(kind, parameters, 2 * page_size)
                return
            if bundle.resourceType != "Bundle":
                raise ServerError("the answer to a search is not a Bundle")
            if repeated:
                raise ServerError("the server repeats a page of the search")
            yield _page(answer)
            issues = [i for head in heads if isinstance(head.issue, list) for i in head.issue if isinstance(i, dict)]
            if any(issue.get("severity") in ("error", "fatal") for issue in issues):
                raise ServerError("the server says that its answer to a search is incomplete")
            visited.add(url)
            pages.add(hash(ids))
            matches += len(ids)
            following = next((link.url for link in bundle.link or () if link.relation == "next" and link.url), None)
            linked = linked or bool(following)
            # Some servers give no links, and then only a full page or the total shows that there may be more.
            more = len(ids) == page_size or (ids and matches < (bundle.total or 0))
            by_offset = f"{first}&_offset={matches}" if more and not linked else None
            url = self._own(urljoin(url, following)) if following else by_offset
            if url in visited:
                raise ServerError("the pages of a search form a loop")

    def _own(self, url: str) -> str:
        """A link may name the server by an internal host. The token goes only to the configured origin."""
        base = urlsplit(self._base)
        return urlsplit(url)._replace(scheme=base.scheme, netloc=base.netloc).geturl()


def _page(answer: Answer) -> Page:
    report = Report()
    records = FhirReader(report).document(answer.body, "page")
    if report.unreadable:
        log.warning("%d resource(s) on a page could not be read; `wardwatch check` says why", len(report.unreadable))
    return Page(records, answer.time, problems=report.unreadable)
