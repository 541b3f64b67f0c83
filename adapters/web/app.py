"""Puts the routes together."""

from concurrent.futures import Executor
from importlib.metadata import version
from typing import Annotated, Any

from fastapi import FastAPI, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException as RoutingError

from wardwatch.adapters.monitor import Monitor
from wardwatch.adapters.monitor.alert_actions import UnknownAlertError
from wardwatch.adapters.store.audit import Views
from wardwatch.adapters.web.access import Access
from wardwatch.adapters.web.board.routes import board_routes
from wardwatch.adapters.web.bodies import as_json
from wardwatch.adapters.web.cds.clients import CdsClients
from wardwatch.adapters.web.cds.routes import cds_routes
from wardwatch.adapters.web.feed import feed_routes
from wardwatch.adapters.web.metrics import Metrics
from wardwatch.adapters.web.middleware import AccessMiddleware, refusal
from wardwatch.adapters.web.scoring import ModelRegistry, add_scoring_route
from wardwatch.adapters.web.ward import ward_routes
from wardwatch.engine.errors import InputError

# Its traces would hold addresses, and so patients' ids.
_NO_TELEMETRY: Any = dict.fromkeys(("tracing", "metrics", "logs", "auto_configure"), False)


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, RoutingError):
        return refusal(request, HTTPException(error.status_code, error.detail, error.headers))
    if isinstance(error, RequestValidationError):
        return refusal(request, HTTPException(422, "; ".join(f"{e['loc'][-1]}: {e['msg']}" for e in error.errors())))
    return refusal(request, HTTPException(404 if isinstance(error, UnknownAlertError) else 422, str(error)))


def create_app(monitor: Monitor, token: str, metrics: Metrics, writers: Executor, notice: str = "") -> FastAPI:
    """`writers` run what a feed sends, so that a burst of it leaves threads for the board."""
    settings, views, registry = monitor.settings, Views(monitor.database, monitor.clock), ModelRegistry(monitor.models)
    access, clients = Access(settings.http, token), CdsClients(settings.cds, monitor.database)
    app = FastAPI(
        title="wardwatch",
        version=version("wardwatch"),
        openapi_url=None,
        redirect_slashes=False,
        telemetry=_NO_TELEMETRY,
    )
    app.add_middleware(AccessMiddleware, settings=settings.http, access=access, clients=clients, metrics=metrics)
    for kind in (RoutingError, RequestValidationError, InputError):
        app.add_exception_handler(kind, _refuse)
    add_scoring_route(app.router, registry, settings)
    app.include_router(feed_routes(monitor, metrics, writers))
    app.include_router(ward_routes(monitor, views))
    app.include_router(cds_routes(monitor, views))
    app.include_router(board_routes(monitor, access, views, registry, notice))

    @app.get("/health", tags=["Operations"], openapi_extra={"security": []})
    def health(
        ready: Annotated[bool, Query(description="503 also while the feed is lost or loading")] = False,
    ) -> Response:
        """Holds no patient data. 503 if the database is lost or cannot be written."""
        state = monitor.health()
        # A quiet feed or a failing sink is no reason for a supervisor to restart this process.
        return as_json(state, 503 if "database" in state["faults"] or (ready and not state["ready"]) else 200)

    @app.get("/metrics", tags=["Operations"])
    def prometheus() -> Response:
        """In Prometheus's text format."""
        return Response(metrics.text(), media_type=CONTENT_TYPE_LATEST)

    @app.get("/openapi.json", include_in_schema=False)
    def description() -> Response:
        return as_json(_described(app.openapi()))

    return app


def _described(document: dict[str, Any]) -> dict[str, Any]:
    """With the errors as they really are, in place of FastAPI's own."""
    for path, operations in document["paths"].items():
        for operation in operations.values():
            error = "An OperationOutcome" if path.startswith("/fhir") else "JSON whose `detail` says why"
            operation["responses"] = {"2XX": {"description": "Done"}, "default": {"description": error}}
    bearer = {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}}
    return document | {"components": bearer, "security": [{"token": []}]}
