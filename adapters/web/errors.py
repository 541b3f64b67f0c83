"""Turns an exception into a response: a page for a browser, and JSON for a program."""

import logging

from fastapi import HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException as StarletteHTTPException

from wardwatch.adapters.monitor.alert_actions import UnknownAlertError
from wardwatch.adapters.monitor.patient_actions import UnwatchedPatientError
from wardwatch.adapters.store.database import StoreError
from wardwatch.adapters.web.board.rendering import is_page, problem_page, sign_in_page
from wardwatch.adapters.web.bodies import api_error
from wardwatch.engine.errors import InputError

log = logging.getLogger(__name__)

# FastAPI would answer the first two in its own way, unless it is given a handler for them.
EXPECTED_ERRORS = (StarletteHTTPException, RequestValidationError, InputError)


async def error_response(request: Request, error: Exception) -> Response:
    """Return the response to a request that raised this error. An unexpected one is also logged."""
    refusal = _as_http_error(error)
    path = request.scope["path"]
    if not is_page(path):
        return api_error(path, refusal.status_code, refusal.detail, refusal.headers)
    page = sign_in_page(request, refusal.detail) if refusal.status_code == 401 else problem_page(refusal)
    page.headers.update(refusal.headers or {})
    return page


def _as_http_error(error: Exception) -> HTTPException:
    if isinstance(error, StarletteHTTPException):
        return HTTPException(error.status_code, error.detail, error.headers)
    if isinstance(error, RequestValidationError):
        return HTTPException(422, "; ".join(f"{fault['loc'][-1]}: {fault['msg']}" for fault in error.errors()))
    if isinstance(error, UnknownAlertError | UnwatchedPatientError):
        return HTTPException(404, str(error))
    if isinstance(error, InputError):
        return HTTPException(422, str(error))
    if isinstance(error, StoreError):
        return HTTPException(503, str(error), {"Retry-After": "5"})
    # Only its type and place are logged, because its text and its traceback's values may be patient data.
    log.error("A request failed: %s in %s", type(error).__name__, _function_that_raised(error))
    return HTTPException(500, "wardwatch has failed; its log says where")


def _function_that_raised(error: Exception) -> str | None:
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    return trace.tb_frame.f_code.co_qualname if trace else None
