"""Puts the routes together."""

from importlib.metadata import version
from typing import Annotated, Any

from fastapi import FastAPI, Query, Response
from prometheus_client import CONTENT_TYPE_LATEST

from wardwatch.adapters.monitor import Monitor
from wardwatch.adapters.store.audit import Views
from wardwatch.adapters.web.access import Access
from wardwatch.adapters.web.board.routes import board_routes
from wardwatch.adapters.web.bodies import json_response
from wardwatch.adapters.web.cds.clients import CdsClients
from wardwatch.adapters.web.cds.routes import cds_routes
from wardwatch.adapters.web.errors import EXPECTED_ERRORS, error_response
from wardwatch.adapters.web.feed import feed_routes
from wardwatch.adapters.web.metrics import Metrics
from wardwatch.adapters.web.middleware import AccessMiddleware
from wardwatch.adapters.web.openapi import with_errors_and_security
from wardwatch.adapters.web.patients import patient_routes
from wardwatch.adapters.web.scoring import ModelRegistry, add_scoring_route
from wardwatch.adapters.web.ward import ward_routes
from wardwatch.adapters.web.writers import Writers

# FastAPI's traces would hold addresses, and so patients' ids.
_NO_TELEMETRY: Any = dict.fromkeys(("tracing", "metrics", "logs", "auto_configure"), False)


def create_app(monitor: Monitor, token: str, metrics: Metrics, writers: Writers, notice: str = "") -> FastAPI:
    """Return the whole HTTP application.

    `token` has every right, and every page shows the `notice`. What a feed sends is stored by the `writers`, so that
    a burst of it leaves threads for the board.
    """
    settings = monitor.settings
    views = Views(monitor.database, monitor.clock)
    registry = ModelRegistry(monitor.models)
    access = Access(settings.http, token)
    clients = CdsClients(settings.cds, monitor.database)
    app = FastAPI(
        title="wardwatch",
        version=version("wardwatch"),
        openapi_url=None,
        redirect_slashes=False,
        telemetry=_NO_TELEMETRY,
    )
    app.add_middleware(AccessMiddleware, settings=settings.http, access=access, clients=clients, metrics=metrics)
    for error_type in EXPECTED_ERRORS:
        app.add_exception_handler(error_type, error_response)
    add_scoring_route(app.router, registry, settings)
    app.include_router(feed_routes(monitor, metrics, writers))
    app.include_router(ward_routes(monitor, views))
    app.include_router(patient_routes(monitor, views))
    app.include_router(cds_routes(monitor, views))
    app.include_router(board_routes(monitor, access=access, views=views, registry=registry, notice=notice))
    _add_operations_routes(app, monitor, metrics)
    return app


def _add_operations_routes(app: FastAPI, monitor: Monitor, metrics: Metrics) -> None:
    @app.get("/health", tags=["Operations"], openapi_extra={"security": []})
    def health(
        ready: Annotated[bool, Query(description="503 also while the feed is lost or loading")] = False,
    ) -> Response:
        """Gives the ward's health, with no patient data. It is a 503 if the database is lost or cannot be written."""
        state = monitor.health()
        # A quiet feed or a failing sink is no reason for a supervisor to restart this process.
        is_failing = "database" in state["faults"] or (ready and not state["ready"])
        return json_response(state, 503 if is_failing else 200)

    @app.get("/metrics", tags=["Operations"])
    def prometheus() -> Response:
        """Gives the metrics in Prometheus's text format."""
        return Response(metrics.text(), media_type=CONTENT_TYPE_LATEST)

    @app.get("/openapi.json", include_in_schema=False)
    def description() -> Response:
        return json_response(with_errors_and_security(app.openapi()))
