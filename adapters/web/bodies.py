"""Reads the bodies of requests, and writes those of responses."""

import codecs
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple, TypeVar

import msgspec
from fastapi import HTTPException, Request, Response

from wardwatch.adapters.fhir.json_limits import json_excess
from wardwatch.adapters.fhir.reader import FhirReader
from wardwatch.adapters.files.report import Report
from wardwatch.engine.records import Record

Shape = TypeVar("Shape")

FHIR_JSON = "application/fhir+json"
# This is the limit for a body that holds no records, such as a form.
SMALL_BODY_BYTES = 2**16

_MAX_ERROR_LENGTH = 500
_ISSUE_CODE_BY_STATUS = {
    401: "login",
    403: "forbidden",
    404: "not-found",
    405: "not-supported",
    409: "conflict",
    413: "too-long",
    415: "not-supported",
    500: "exception",
    503: "transient",
}


class Issue(NamedTuple):
    """One issue of a FHIR OperationOutcome."""

    severity: Literal["error", "warning", "information"]
    code: str
    diagnostics: str


async def read_body(request: Request, limit: int) -> bytes:
    """Return a request's body. Raises a 413 as soon as it is known to be over the limit, and a 415 if it is packed."""
    if request.headers.get("content-encoding", "identity") != "identity":
        raise HTTPException(415, "Send the body without a Content-Encoding")
    if int(request.headers.get("content-length", 0)) > limit:
        raise _too_large(limit)
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise _too_large(limit)
    return bytes(body)


def decode_json(body: bytes, shape: type[Shape]) -> Shape:
    """Return a body as this type. Raises a 400 if it is not JSON, a 413 past a limit, and a 422 for another shape."""
    if excess := json_excess(body):
        raise HTTPException(413, f"The body is {excess}")
    try:
        return msgspec.json.decode(body, type=shape)
    except msgspec.ValidationError as error:
        raise HTTPException(422, str(error)[:_MAX_ERROR_LENGTH]) from None
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise HTTPException(400, "The body is not JSON in UTF-8") from None


def is_xml(body: bytes) -> bool:
    """Say whether a body starts as XML does."""
    return body.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"<")


def read_fhir(body: bytes) -> tuple[list[Record], Report]:
    """Return the records in a body of FHIR JSON, and a report of what could not be read. Raises a 415 for XML."""
    if is_xml(body):
        raise HTTPException(415, f"FHIR XML is not supported; send {FHIR_JSON}")
    report = Report()
    records = FhirReader(report).document(body, "body")
    return records, report


def json_response(content: object, status: int = 200, media_type: str = "application/json") -> Response:
    """Return a response that holds anything that msgspec can encode."""
    return Response(msgspec.json.encode(content), status, media_type=media_type)


def operation_outcome(issues: Iterable[Issue], status: int) -> Response:
    """Return a response that holds a FHIR OperationOutcome."""
    resource = {"resourceType": "OperationOutcome", "issue": [issue._asdict() for issue in issues]}
    return json_response(resource, status, FHIR_JSON)


def api_error(path: str, status: int, reason: str, headers: Mapping[str, str] | None = None) -> Response:
    """Return an error as an OperationOutcome under /fhir, and as plain JSON elsewhere."""
    if path.startswith("/fhir"):
        response = operation_outcome([Issue("error", _ISSUE_CODE_BY_STATUS.get(status, "invalid"), reason)], status)
    else:
        response = json_response({"detail": reason}, status)
    response.headers.update(headers or {})
    return response


def _too_large(limit: int) -> HTTPException:
    return HTTPException(413, f"The body is over the limit of {limit:,} bytes")
