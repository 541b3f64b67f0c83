"""What every request passes before it reaches a route."""

import logging
from contextlib import suppress
from functools import lru_cache
from ipaddress import ip_address
from time import perf_counter
from urllib.parse import urlsplit

from fastapi import HTTPException, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from wardwatch.adapters.settings import Http
from wardwatch.adapters.store.database import StoreError
from wardwatch.adapters.web.access import COOKIE, Access, Caller
from wardwatch.adapters.web.board.pages import POLICY, is_page, problem_page, sign_in_page
from wardwatch.adapters.web.bodies import failure
from wardwatch.adapters.web.cds.clients import CdsClients
from wardwatch.adapters.web.metrics import Metrics

log = logging.getLogger(__name__)

_OPEN = (("GET", "/health"), ("POST", "/board/sign-in"))
_HEADERS = [
    (b"cache-control", b"no-store"),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"content-security-policy", POLICY.encode()),
]


def refusal(request: Request, error: HTTPException) -> Response:
    path = request.scope["path"]
    if not is_page(path):
        return failure(path, error.status_code, error.detail, error.headers)
    page = sign_in_page(request, error.detail) if error.status_code == 401 else problem_page(error)
    page.headers.update(error.headers or {})
    return page


class AccessMiddleware:
    def __init__(self, app: ASGIApp, settings: Http, access: Access, clients: CdsClients, metrics: Metrics) -> None:
        self._app, self._access, self._clients, self._metrics = app, access, clients, metrics
        self._public = (settings.public_url or "").rstrip("/")
        self._names = {
            "localhost",
            urlsplit(self._public).hostname or "localhost",
            *map(str.lower, settings.other_names),
        }
        self._is_ours = lru_cache(maxsize=64)(self._names_us)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        request, start, status = Request(scope), perf_counter(), 0

        async def sending(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, message["headers"] = message["status"], [*message["headers"], *_HEADERS]
            await send(message)

        try:
            await self._admit(request)
            await self._app(scope, receive, sending)
        except ClientDisconnect:
            pass
        except Exception as error:
            if not status:
                await refusal(request, _explained(error))(scope, receive, sending)
        self._metrics.count_request(getattr(scope.get("route"), "path", "other"), status, perf_counter() - start)

    async def _admit(self, request: Request) -> None:
        method, path, headers = request.method, request.scope["path"], request.headers
        host = headers.get("host", "")
        if not self._is_ours(host):
            raise HTTPException(400, "This server does not go by that name; add it to http.other_names")
        if "\0" in path or b"%00" in request.scope["query_string"]:
            raise HTTPException(400, "The address holds a null character")
        if method != "GET" and is_page(path):
            # Browsers name the page that sent a form.
            origin = headers.get("origin")
            if origin and origin.partition("://")[2] not in (host, urlsplit(self._public).netloc or host):
                raise HTTPException(403, "This form was sent from another site")
        if (method, path) not in _OPEN:
            request.scope["caller"] = await self._caller(request, host)

    async def _caller(self, request: Request, host: str) -> Caller:
        path, caller = request.scope["path"], None
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            caller = self._access.by_token(token)
            if not caller and path.startswith("/cds-services") and token.count(".") == 2:
                url = (self._public or f"{request.scope['scheme']}://{host}") + path
                caller = await run_in_threadpool(self._clients.caller, token.strip(), url)
        # A browser sends its cookie unasked, so it can change things only through the board's own forms.
        elif request.method == "GET" or is_page(path):
            caller = self._access.by_session(request.cookies.get(COOKIE, ""))
        if not caller:
            reason = "" if is_page(path) else "This needs the header 'Authorization: Bearer' with a token"
            raise HTTPException(401, reason, {"WWW-Authenticate": "Bearer"})
        return caller

    def _names_us(self, host: str) -> bool:
        """Another site can point its own name at this server, but it cannot be a bare address."""
        with suppress(ValueError):
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._names or bool(ip_address(name))
        return False


def _explained(error: Exception) -> HTTPException:
    if isinstance(error, HTTPException):
        return error
    if isinstance(error, StoreError):
        return HTTPException(503, str(error), {"Retry-After": "5"})
    # Its text and its traceback's values may be patient data.
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    log.error("A request failed: %s in %s", type(error).__name__, trace and trace.tb_frame.f_code.co_qualname)
    return HTTPException(500, "wardwatch has failed; its log says where")
