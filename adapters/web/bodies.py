"""Bodies in, and JSON and errors out."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import msgspec
from fastapi import HTTPException, Request, Response

from wardwatch.adapters.fhir.json_limits import json_excess

Shape = TypeVar("Shape")

FHIR_JSON = "application/fhir+json"
SMALL_BYTES = 2**16

_ISSUE_TYPES = {401: "login", 403: "forbidden", 404: "not-found", 405: "not-supported", 409: "conflict"}
_ISSUE_TYPES |= {413: "too-long", 415: "not-supported", 500: "exception", 503: "transient"}


def as_json(content: object, status: int = 200, media_type: str = "application/json") -> Response:
    return Response(msgspec.json.encode(content), status, media_type=media_type)


def outcome(issues: Iterable[tuple[str, str, str]], status: int) -> Response:
    """Each issue is a severity, a type and words."""
    listed = [{"severity": severity, "code": code, "diagnostics": text} for severity, code, text in issues]
    return as_json({"resourceType": "OperationOutcome", "issue": listed}, status, FHIR_JSON)


def failure(path: str, status: int, reason: str, headers: Mapping[str, str] | None = None) -> Response:
    if path.startswith("/fhir"):
        response = outcome([("error", _ISSUE_TYPES.get(status, "invalid"), reason)], status)
    else:
        response = as_json({"detail": reason}, status)
    response.headers.update(headers or {})
    return response


async def body_of(request: Request, limit: int) -> bytes:
    if request.headers.get("content-encoding", "identity") != "identity":
        raise HTTPException(415, "Send the body without a Content-Encoding")
    body, promised = bytearray(), int(request.headers.get("content-length", 0))
    if promised <= limit:
        async for chunk in request.stream():
            body += chunk
            if len(body) > limit:
                break
    if max(promised, len(body)) > limit:
        raise HTTPException(413, f"The body is over the limit of {limit:,} bytes")
    return bytes(body)


def decoded(body: bytes | msgspec.Raw, shape: type[Shape]) -> Shape:
    if reason := json_excess(bytes(body)):
        raise HTTPException(413, f"The body is {reason}")
    try:
        return msgspec.json.decode(body, type=shape)
    except msgspec.ValidationError as error:
        raise HTTPException(422, str(error)[:500]) from None
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise HTTPException(400, "The body is not JSON in UTF-8") from None


def takes(shape: Any, example: object, media_type: str = "application/json", required: bool = True) -> dict[str, Any]:
    """For OpenAPI. The routes read their own bodies, so that none is read before its sender's rights are known."""
    (schema,), parts = msgspec.json.schema_components([shape], ref_template="{name}")

    def inlined(node: Any) -> Any:
        if isinstance(node, dict):
            return inlined(parts[node["$ref"]]) if "$ref" in node else {k: inlined(v) for k, v in node.items()}
        return list(map(inlined, node)) if isinstance(node, list) else node

    content = {media_type: {"schema": inlined(schema), "example": example}}
    return {"requestBody": {"required": required, "content": content}}
