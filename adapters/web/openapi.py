"""The API's OpenAPI description, where FastAPI cannot work it out."""

from typing import Any

import msgspec


def request_body(
    shape: Any, example: object, *, media_type: str = "application/json", required: bool = True
) -> dict[str, Any]:
    """Describe a route's body, for its `openapi_extra`.

    FastAPI does not know the bodies. The routes read their own, so that none is read before its sender's rights are
    checked.
    """
    (schema,), definitions = msgspec.json.schema_components([shape], ref_template="{name}")
    content = {media_type: {"schema": _inline_references(schema, definitions), "example": example}}
    return {"requestBody": {"required": required, "content": content}}


def with_errors_and_security(document: dict[str, Any]) -> dict[str, Any]:
    """Return FastAPI's document with the errors as they really are, and with the bearer token."""
    for path, operations in document["paths"].items():
        error = "An OperationOutcome" if path.startswith("/fhir") else "JSON whose `detail` says why"
        for operation in operations.values():
            operation["responses"] = {"2XX": {"description": "Done"}, "default": {"description": error}}
    components = {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}}
    return document | {"components": components, "security": [{"token": []}]}


def _inline_references(node: Any, definitions: dict[str, Any]) -> Any:
    if isinstance(node, list):
        return [_inline_references(item, definitions) for item in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        return _inline_references(definitions[node["$ref"]], definitions)
    return {key: _inline_references(value, definitions) for key, value in node.items()}
