"""The routes."""

import hmac
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, Header, HTTPException, Request
from fastapi.responses import JSONResponse

from wardwatch.adapters.monitor import Monitor
from wardwatch.adapters.store.database import StoreError


def create_app(monitor: Monitor, token: str) -> FastAPI:
    def authorised(authorization: Annotated[str, Header()] = "") -> None:
        scheme, _, given = authorization.partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(given.strip().encode(), token.encode()):
            raise HTTPException(
                401, "This needs the header 'Authorization: Bearer' with the token", {"WWW-Authenticate": "Bearer"}
            )

    app = FastAPI(title="wardwatch", openapi_url=None)
    guarded = APIRouter(dependencies=[Depends(authorised)])

    @app.get("/health")
    def health() -> JSONResponse:
        state = monitor.health()
        # A quiet feed or a failing sink is no reason for a supervisor to restart this process.
        return JSONResponse(state, 503 if "database" in state["faults"] else 200)

    @guarded.get("/patients/{patient:path}/assessments")
    def assessments(patient: str, model: str | None = None) -> JSONResponse:
        found: list[dict[str, Any]] | None = (
            None if "\0" in patient + (model or "") else monitor.assessments(patient, model)
        )
        if found is None:
            raise HTTPException(404, "This patient is not known")
        return JSONResponse(found, headers={"Cache-Control": "no-store"})

    @app.exception_handler(StoreError)
    def unavailable(request: Request, error: StoreError) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 503)

    app.include_router(guarded)
    return app
