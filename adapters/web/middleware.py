"""What every request passes before it reaches a route."""

from functools import lru_cache
from ipaddress import ip_address
from time import perf_counter
from urllib.parse import urlsplit

from fastapi import HTTPException, Request
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from wardwatch.adapters.settings import Http
from wardwatch.adapters.web.access import COOKIE, Access, Caller
from wardwatch.adapters.web.board.rendering import CONTENT_SECURITY_POLICY, is_page
from wardwatch.adapters.web.cds.clients import CdsClients
from wardwatch.adapters.web.errors import error_response
from wardwatch.adapters.web.metrics import Metrics

_ROUTES_WITHOUT_CREDENTIALS = (("GET", "/health"), ("POST", "/board/sign-in"))
_SECURITY_HEADERS = [
    (b"cache-control", b"no-store"),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"content-security-policy", CONTENT_SECURITY_POLICY.encode()),
]


class AccessMiddleware:
    """Checks each request and finds its caller. It also adds the security headers, answers errors and times it all."""

    def __init__(self, app: ASGIApp, settings: Http, access: Access, clients: CdsClients, metrics: Metrics) -> None:
        self._app = app
        self._access = access
        self._clients = clients
        self._metrics = metrics
        self._public_url = (settings.public_url or "").rstrip("/")
        public_name = urlsplit(self._public_url).hostname or "localhost"
        self._host_names = {"localhost", public_name, *map(str.lower, settings.other_names)}
        self._is_own_host = lru_cache(maxsize=64)(self._matches_own_host)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        request = Request(scope)
        start = perf_counter()
        # The status stays 0 until the response has begun.
        status = 0

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], *_SECURITY_HEADERS]
            await send(message)

        try:
            self._check(request)
            if (request.method, scope["path"]) not in _ROUTES_WITHOUT_CREDENTIALS:
                scope["caller"] = await self._authenticate(request)
            await self._app(scope, receive, send_with_headers)
        except ClientDisconnect:
            pass
        except Exception as error:
            if not status:
                response = await error_response(request, error)
                await response(scope, receive, send_with_headers)
        # The route's pattern is counted, because the path itself may hold a patient's id.
        route = getattr(scope.get("route"), "path", "other")
        self._metrics.count_request(route, status, perf_counter() - start)

    def _check(self, request: Request) -> None:
        """Refuse a request that is meant for another host, is malformed, or is another site's form."""
        path = request.scope["path"]
        host = request.headers.get("host", "")
        if not self._is_own_host(host):
            raise HTTPException(400, "This server does not go by that name; add it to http.other_names")
        if "\0" in path or b"%00" in request.scope["query_string"]:
            raise HTTPException(400, "The address holds a null character")
        # Browsers name the site that sent a form.
        if request.method != "GET" and is_page(path) and (origin := request.headers.get("origin")):
            _, _, sender = origin.partition("://")
            public_host = urlsplit(self._public_url).netloc or host
            if sender not in (host, public_host):
                raise HTTPException(403, "This form was sent from another site")

    async def _authenticate(self, request: Request) -> Caller:
        path = request.scope["path"]
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        caller = None
        if scheme.lower() == "bearer":
            caller = self._access.by_token(token) or await self._cds_client(request, token)
        # A browser sends its cookie unasked, so it can change things only through the board's own forms.
        elif request.method == "GET" or is_page(path):
            caller = self._access.by_session(request.cookies.get(COOKIE, ""))
        if not caller:
            reason = "" if is_page(path) else "This needs the header 'Authorization: Bearer' with a token"
            raise HTTPException(401, reason, {"WWW-Authenticate": "Bearer"})
        return caller

    async def _cds_client(self, request: Request, token: str) -> Caller | None:
        """Return the EHR that signed the token, if this is a CDS Hooks call with a JSON Web Token."""
        path = request.scope["path"]
        if not path.startswith("/cds-services") or token.count(".") != 2:
            return None
        base_url = self._public_url or f"{request.scope['scheme']}://{request.headers.get('host', '')}"
        return await run_in_threadpool(self._clients.caller, token.strip(), base_url + path)

    def _matches_own_host(self, host: str) -> bool:
        """Take our own names and any IP address. Another site can point a name at this server, but not an address."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            if name not in self._host_names:
                ip_address(name)
        except ValueError:
            return False
        return True
