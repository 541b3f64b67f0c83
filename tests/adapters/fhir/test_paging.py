"""Servers that page by offset, move rows between pages, stop at some offset or stand behind a gateway."""

import random
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest

from support import bundle, fhir_patient
from wardwatch.adapters.fhir.client import FhirClient
from wardwatch.adapters.fhir.http import ServerError
from wardwatch.adapters.settings import Server

START = datetime(2024, 1, 1, tzinfo=UTC)
REFUSAL = 400, {"resourceType": "OperationOutcome"}


def rows(count, tied):
    """Return the time stamp of each row by id. Each stamp is shared by `tied` rows."""
    numbers = random.Random(0).sample(range(count), count)
    return {f"p{number:04}": START + timedelta(seconds=index // tied) for index, number in enumerate(numbers)}


@dataclass
class OffsetServer:
    """It runs the search anew for each page, so rows that the sort leaves tied come in any order."""

    stamps: dict
    sorts: tuple = ("_lastUpdated", "_id")
    refuses_other_sorts: bool = True
    takes_periods: bool = True
    shuffles: bool = True
    has_links: bool = True
    last_offset: int = 10_000
    largest_page: int = 10
    chance: random.Random = field(default_factory=lambda: random.Random(0))
    requests: int = 0

    def __call__(self, method, target, headers, body):
        self.requests += 1
        pairs = parse_qsl(urlsplit(target).query)
        query = dict(pairs)
        offset = int(query.get("_offset", 0))
        size = min(int(query["_count"]), self.largest_page)
        keys = query["_sort"].split(",") if "_sort" in query else []
        if offset > self.last_offset or (self.refuses_other_sorts and set(keys) - set(self.sorts)):
            return REFUSAL
        ids = list(self.stamps)
        for bound in (value for name, value in pairs if name == "_lastUpdated" and self.takes_periods):
            time = datetime.fromisoformat(bound[2:])
            ids = [each for each in ids if (self.stamps[each] >= time) == bound.startswith("ge")]
        if self.shuffles:
            self.chance.shuffle(ids)
        for key in reversed([each for each in keys if each in self.sorts]):
            ids.sort(key=self.stamps.get if key == "_lastUpdated" else None)
        page = [
            fhir_patient(id=each, meta={"lastUpdated": self.stamps[each].isoformat()})
            for each in ids[offset : offset + size]
        ]
        following = urlencode([*(each for each in pairs if each[0] != "_offset"), ("_offset", offset + size)])
        links = [{"relation": "next", "url": f"http://fhir.invalid/fhir/R4/Patient?{following}"}]
        return 200, bundle(page, "searchset") | {"link": links if self.has_links and offset + size < len(ids) else []}


def found(url, size=10):
    client = FhirClient(Server(url=url), "")
    with client.http:
        pages = client.search("Patient", {"_lastUpdated": "ge2020-01-01T00:00:00Z"}, size)
        return {record.id for page in pages for record in page.records}


@pytest.mark.parametrize("tied", [1, 7, 25])
@pytest.mark.parametrize(
    "habits",
    [
        {},
        {"has_links": False, "largest_page": 1000},
        {"sorts": ("_lastUpdated",)},
        {"sorts": ("_id",)},
        {"sorts": ()},
        {"sorts": (), "refuses_other_sorts": False},
        {"sorts": (), "takes_periods": False},
        {"last_offset": 30},
        {"last_offset": 30, "shuffles": False},
        {"last_offset": 30, "sorts": ()},
    ],
    ids=str,
)
def test_no_row_is_lost(ehr, habits, tied):
    ehr.answer = OffsetServer(rows(75, tied), **habits)
    assert found(ehr.url) == set(ehr.answer.stamps)


def test_steady_pages_are_read_once(ehr):
    ehr.answer = OffsetServer(rows(46, 1), shuffles=False)
    assert (len(found(ehr.url)), ehr.answer.requests) == (46, 5)


def test_a_row_that_drops_out_hides_no_other(ehr):
    server = OffsetServer(rows(35, 1), shuffles=False)

    def answer(*request):
        if server.requests == 2:
            del server.stamps[next(iter(server.stamps))]
        return server(*request)

    ehr.answer = answer
    assert found(ehr.url) >= set(server.stamps)


def test_rows_that_cannot_be_reached_are_an_error(ehr):
    ehr.answer = OffsetServer(rows(75, 75), last_offset=30)
    with pytest.raises(ServerError, match="does not give all the pages"):
        found(ehr.url)


def test_a_server_that_lists_a_row_on_two_pages_is_still_read(ehr):
    def answer(method, target, *_):
        is_last = "cursor" in target
        page = bundle([fhir_patient(id=name) for name in ("bc" if is_last else "ab")], "searchset")
        return 200, page | {"link": [] if is_last else [{"relation": "next", "url": "?cursor=b"}]}

    ehr.answer = answer
    assert found(ehr.url) == {"a", "b", "c"}


@pytest.mark.parametrize(
    ("link", "meant"),
    [
        ("http://fhir.invalid:8103/fhir/R4/Patient?cursor=2", "/api/fhir/Patient?cursor=2"),
        ("/api/fhir/R4/Patient?cursor=2", "/api/fhir/Patient?cursor=2"),
        ("http://fhir.invalid/hapi/baseR4?_getpages=2", "/api/fhir?_getpages=2"),
        ("http://fhir.invalid/?ct=2", "/api/fhir/?ct=2"),
        ("http://fhir.invalid/internal/_page/2", "/api/fhir/_page/2"),
        ("//fhir.invalid/api/fhir/_page/2", "/api/fhir/_page/2"),
        ("/pages/2", "/pages/2"),
    ],
)
def test_a_link_is_followed_through_a_gateway(ehr, link, meant):
    def answer(method, target, *_):
        if target == meant:
            return 200, bundle([fhir_patient(id="b")], "searchset")
        if target.startswith("/api/fhir/Patient?_lastUpdated"):
            return 200, bundle([fhir_patient(id="a")], "searchset") | {"link": [{"relation": "next", "url": link}]}
        return 404, {}

    ehr.answer = answer
    assert found(f"{ehr.url}/api/fhir") == {"a", "b"}
