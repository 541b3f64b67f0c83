"""The routes that take results in."""

import codecs
from collections import Counter
from functools import partial
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response

from wardwatch.adapters.fhir.notifications import announces_more
from wardwatch.adapters.fhir.references import address
from wardwatch.adapters.hl7v2.ack import Answer
from wardwatch.adapters.hl7v2.message import Fault
from wardwatch.adapters.monitor import Monitor
from wardwatch.adapters.monitor.intake import IdentityError, can_be_stored
from wardwatch.adapters.presentation.wording import iso_time
from wardwatch.adapters.store import codec
from wardwatch.adapters.web.access import needs
from wardwatch.adapters.web.bodies import FHIR_JSON, Issue, decode_json, is_xml, operation_outcome, read_body, read_fhir
from wardwatch.adapters.web.metrics import Metrics
from wardwatch.adapters.web.openapi import request_body
from wardwatch.adapters.web.writers import Writers
from wardwatch.engine.records import WITHDRAWN, Deletion, Diagnosis, Record, Result
from wardwatch.engine.timeline.validation import ResultValidator

_HL7_MEDIA_TYPE = "x-application/hl7-v2+er7"
# Medplum announces a deletion in this header, with `{}` as the body.
_MEDPLUM_DELETION = "X-Medplum-Deleted-Resource"
_MAX_ISSUES = 100
_EXAMPLE_PATIENT = {"resourceType": "Patient", "id": "example", "birthDate": "1950-01-15"}
_EXAMPLE_ADMISSION = "MSH|^~\\&|ADT|HOSP|||20200301080000||ADT^A01|1|P|2.5\rPID|||example\rPV1||I\r"
_RESOURCE_BODY = request_body(dict[str, Any], _EXAMPLE_PATIENT, media_type=FHIR_JSON, required=False)

History = Annotated[bool, Query(description="A back-fill, which pages nobody")]


class _TypeAndId(msgspec.Struct):
    resourceType: str
    id: str | None = None


class _FhirReceiver:
    """Stores what a FHIR sender pushes, and tells it what became of that."""

    def __init__(self, monitor: Monitor, metrics: Metrics, writers: Writers) -> None:
        self._monitor = monitor
        self._metrics = metrics
        self._writers = writers
        self._validator = ResultValidator(monitor.settings)

    async def receive(self, body: bytes, history: bool = False) -> Response:
        return await self._writers.run(partial(self._store, history=history), body)

    async def withdraw(self, resource_type: str, resource_id: str) -> Response:
        """Take a deletion as the Bundle that would say the same, so that there is one way to read it."""
        entry = {
            "request": {"method": "DELETE", "url": f"{resource_type}/{resource_id}"},
            "response": {"lastModified": iso_time(self._monitor.clock())},
        }
        return await self.receive(msgspec.json.encode({"resourceType": "Bundle", "entry": [entry]}))

    def _store(self, body: bytes, history: bool) -> Response:
        if not body.strip():
            return self._start_poll()
        records, report = read_fhir(body)
        storable = [record for record in records if not isinstance(record, codec.Kept) or can_be_stored(record)]
        if len(storable) < len(records):
            report.cannot_read("body", "an id is too long, or holds a null character")
        try:
            rescored = self._monitor.receive(storable, history=history)
        except IdentityError as error:
            raise HTTPException(409, str(error)) from None
        if announces_more(body):
            return self._start_poll()
        self._metrics.count_unreadable(len(report.unreadable))
        errors = [Issue("error", "invalid", str(problem)) for problem in report.unreadable[:_MAX_ISSUES]]
        nothing_was_read = all(isinstance(record, Deletion) for record in storable)
        if errors and nothing_was_read:
            return operation_outcome(errors, 400)
        done = Issue("information", "informational", f"Stored. Patients rescored: {len(rescored)}")
        return operation_outcome([*errors, *self._warnings(storable), done], 200)

    def _start_poll(self) -> Response:
        if not self._monitor.poll_soon():
            raise HTTPException(409, "This notice holds no resources, and there is no [fhir] server to fetch them from")
        return operation_outcome([Issue("information", "informational", "A poll will start")], 202)

    def _warnings(self, records: list[Record]) -> list[Issue]:
        """Count the results that are not used by their reason, so that the sender can mend them."""
        results = (record for record in records if isinstance(record, Result | Diagnosis))
        reasons = Counter(
            f"{reading.analyte.name}: {reading.reason}" if reading.analyte else reading.reason
            for reading in self._validator.read(results)
            if reading.refusal and reading.result.status not in WITHDRAWN
        )
        commonest = reasons.most_common(_MAX_ISSUES)
        return [Issue("warning", "value", f"{count} not used: {reason}") for reason, count in commonest]


def feed_routes(monitor: Monitor, metrics: Metrics, writers: Writers) -> APIRouter:
    """Return the routes under /fhir and /hl7v2. What they are sent is stored by the `writers`."""
    router = APIRouter(dependencies=[Depends(needs("write"))], tags=["Feed"])
    receiver = _FhirReceiver(monitor, metrics, writers)
    max_bytes = monitor.settings.http.max_bytes

    @router.post("/fhir", openapi_extra=_RESOURCE_BODY)
    @router.post("/fhir/", include_in_schema=False)
    async def push(request: Request, history: History = False) -> Response:
        """Takes a Bundle, one resource or a Subscription's notification. An empty body starts a poll."""
        body = await read_body(request, max_bytes)
        deleted = request.headers.get(_MEDPLUM_DELETION)
        if deleted is None:
            return await receiver.receive(body, history)
        target = address(deleted)
        if not target:
            raise HTTPException(400, f"{_MEDPLUM_DELETION} must name a resource, such as Observation/1")
        return await receiver.withdraw(target.type, target.id)

    @router.post("/fhir/{type}", openapi_extra=_RESOURCE_BODY)
    async def create(request: Request, type: str) -> Response:
        """Does the same as `POST /fhir`, for senders that post to a resource's type."""
        return await push(request)

    @router.put("/fhir/{type}/{id}", openapi_extra=_RESOURCE_BODY)
    async def update(request: Request, type: str, id: str) -> Response:
        """Takes one resource, as an R4 rest-hook delivers it."""
        body = (await read_body(request, max_bytes)).removeprefix(codecs.BOM_UTF8)
        if body.strip() and not is_xml(body) and decode_json(body, _TypeAndId) != _TypeAndId(type, id):
            raise HTTPException(400, "The resource's type and id must be those of the address")
        return await receiver.receive(body)

    @router.delete("/fhir/{type}/{id}")
    async def delete(type: str, id: str) -> Response:
        """Withdraws a resource."""
        return await receiver.withdraw(type, id)

    @router.post("/hl7v2", openapi_extra=request_body(str, _EXAMPLE_ADMISSION, media_type="text/plain"))
    async def message(request: Request) -> Response:
        """Takes one HL7 v2 message, and answers with its ACK."""
        body = await read_body(request, max_bytes)
        answer = await writers.run(monitor.receive_hl7, body)
        metrics.count_hl7_answer(answer)
        return Response(answer.ack, _http_status(answer), media_type=_HL7_MEDIA_TYPE)

    return router


def _http_status(answer: Answer) -> int:
    if not answer.error:
        return 200
    return 503 if answer.error.fault is Fault.INTERNAL else 422
