"""The routes that take results in."""

import codecs
from asyncio import get_running_loop
from collections import Counter
from concurrent.futures import Executor
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response

from wardwatch.adapters.fhir.notifications import announces_more
from wardwatch.adapters.fhir.reader import FhirReader
from wardwatch.adapters.fhir.references import address
from wardwatch.adapters.files.report import Report
from wardwatch.adapters.hl7v2.message import Fault
from wardwatch.adapters.monitor import Monitor
from wardwatch.adapters.monitor.intake import IdentityError, can_be_stored
from wardwatch.adapters.presentation.wording import iso_time
from wardwatch.adapters.store import codec
from wardwatch.adapters.web.access import needs
from wardwatch.adapters.web.bodies import FHIR_JSON, body_of, decoded, outcome, takes
from wardwatch.adapters.web.metrics import Metrics
from wardwatch.engine.records import WITHDRAWN, Record, Result
from wardwatch.engine.timeline.readings import Reading
from wardwatch.engine.timeline.validation import ResultValidator

_ER7 = "x-application/hl7-v2+er7"
# Medplum announces a deletion in this header, with `{}` as the body.
_MEDPLUM_DELETION = "X-Medplum-Deleted-Resource"
_MOST_ISSUES = 100
_PATIENT = {"resourceType": "Patient", "id": "example", "birthDate": "1950-01-15"}
_RESOURCE = takes(dict[str, Any], _PATIENT, FHIR_JSON, required=False)
_ADMISSION = "MSH|^~\\&|ADT|HOSP|||20200301080000||ADT^A01|1|P|2.5\rPID|||example\rPV1||I\r"

History = Annotated[bool, Query(description="A back-fill, which pages nobody")]


class _Head(msgspec.Struct):
    resourceType: str
    id: str | None = None


def read_fhir(body: bytes) -> tuple[list[Record], Report]:
    if body.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"<"):
        raise HTTPException(415, f"FHIR XML is not supported; send {FHIR_JSON}")
    report = Report()
    return FhirReader(report).document(body, "body"), report


def _unused(readings: list[Reading]) -> list[tuple[str, str, str]]:
    """What the sender can mend."""
    reasons = Counter(
        f"{each.analyte.name}: {each.reason}" if each.analyte else each.reason
        for each in readings
        if each.reason and each.result.status not in WITHDRAWN
    )
    return [("warning", "value", f"{count} not used: {reason}") for reason, count in reasons.most_common(_MOST_ISSUES)]


def feed_routes(monitor: Monitor, metrics: Metrics, writers: Executor) -> APIRouter:
    router, limit = APIRouter(dependencies=[Depends(needs("write"))], tags=["Feed"]), monitor.settings.http.max_bytes
    validator = ResultValidator(monitor.settings)

    def start_poll() -> Response:
        if not monitor.poll_soon():
            raise HTTPException(409, "This notice holds no resources, and there is no [fhir] server to fetch them from")
        return outcome([("information", "informational", "A poll will start")], 202)

    def store(body: bytes, history: bool = False) -> Response:
        if not body.strip():
            return start_poll()
        records, report = read_fhir(body)
        kept = [each for each in records if not isinstance(each, codec.Kept) or can_be_stored(each)]
        if len(kept) < len(records):
            report.cannot_read("body", "an id is too long, or holds a null character")
        try:
            rescored = monitor.receive(kept, history=history)
        except IdentityError as error:
            raise HTTPException(409, str(error)) from None
        if announces_more(body):
            return start_poll()
        metrics.unreadable.inc(len(report.unreadable))
        issues = [("error", "invalid", str(problem)) for problem in report.unreadable[:_MOST_ISSUES]]
        if issues and all(isinstance(each, Result) and each.is_placeholder for each in kept):
            return outcome(issues, 400)
        issues += _unused(validator.read(each for each in kept if isinstance(each, Result) and not each.is_placeholder))
        return outcome([*issues, ("information", "informational", f"Stored. Patients rescored: {len(rescored)}")], 200)

    async def stored(body: bytes, history: bool = False) -> Response:
        return await get_running_loop().run_in_executor(writers, store, body, history)

    async def withdrawn(kind: str, name: str) -> Response:
        entry = {
            "request": {"method": "DELETE", "url": f"{kind}/{name}"},
            "response": {"lastModified": iso_time(monitor.clock())},
        }
        return await stored(msgspec.json.encode({"resourceType": "Bundle", "entry": [entry]}))

    @router.post("/fhir", openapi_extra=_RESOURCE)
    @router.post("/fhir/", include_in_schema=False)
    async def push(request: Request, history: History = False) -> Response:
        """Takes a Bundle, one resource or a Subscription's notification. An empty body starts a poll."""
        body = await body_of(request, limit)
        deleted = request.headers.get(_MEDPLUM_DELETION)
        if deleted is None:
            return await stored(body, history)
        if not (target := address(deleted)):
            raise HTTPException(400, f"{_MEDPLUM_DELETION} must name a resource, such as Observation/1")
        return await withdrawn(target.type, target.id)

    @router.post("/fhir/{type}", openapi_extra=_RESOURCE)
    async def create(request: Request, type: str) -> Response:
        """The same, for senders that post to a resource's type."""
        return await push(request)

    @router.put("/fhir/{type}/{id}", openapi_extra=_RESOURCE)
    async def update(request: Request, type: str, id: str) -> Response:
        """An R4 rest-hook's delivery of one resource."""
        body = (await body_of(request, limit)).removeprefix(codecs.BOM_UTF8)
        if body.strip() and not body.lstrip().startswith(b"<") and decoded(body, _Head) != _Head(type, id):
            raise HTTPException(400, "The resource's type and id must be those of the address")
        return await stored(body)

    @router.delete("/fhir/{type}/{id}")
    async def delete(type: str, id: str) -> Response:
        """Withdraws a resource."""
        return await withdrawn(type, id)

    @router.post("/hl7v2", openapi_extra=takes(str, _ADMISSION, "text/plain"))
    async def message(request: Request) -> Response:
        """Takes one HL7 v2 message, and answers with its ACK."""
        body = await body_of(request, limit)
        answer = await get_running_loop().run_in_executor(writers, monitor.receive_hl7, body)
        metrics.acks.labels(answer.code).inc()
        status = 200 if not answer.error else 503 if answer.error.fault is Fault.INTERNAL else 422
        return Response(answer.ack, status, media_type=_ER7)

    return router
