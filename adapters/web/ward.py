"""The routes that read the ward and answer its alerts."""

from datetime import timedelta
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from msgspec import Meta, Struct
from starlette.concurrency import run_in_threadpool

from wardwatch.adapters.monitor import Monitor
from wardwatch.adapters.store.audit import Views
from wardwatch.adapters.web.access import caller_of, needs
from wardwatch.adapters.web.exchange import SMALL_BYTES, as_json, body_of, decoded, takes

Name = Annotated[str, Meta(max_length=200, description="Who does this. By default, the token's name")]


class Acknowledgement(Struct, forbid_unknown_fields=True):
    by: Name = ""


class Snooze(Struct, forbid_unknown_fields=True):
    reason: Annotated[str, Meta(max_length=1000)]
    hours: Annotated[float, Meta(gt=0, le=24)] = 4
    by: Name = ""


def ward_routes(monitor: Monitor, views: Views) -> APIRouter:
    router, read, act = APIRouter(tags=["Ward"]), [Depends(needs("read"))], [Depends(needs("act"))]

    @router.get("/patients/{id:path}/assessments", dependencies=read)
    def assessments(
        request: Request, id: str, model: Annotated[str, Query(description="A silent or earlier model")] = ""
    ) -> Response:
        """The patient's current assessments, oldest first."""
        found = monitor.assessments(id, model)
        if model and model not in monitor.models and not found:
            raise HTTPException(
                422, f"The model must be one that scored this patient, or one of {', '.join(monitor.models)}"
            )
        if found is None:
            raise HTTPException(404, "This patient is not known")
        views.record(caller_of(request).who, "assessments", id)
        return as_json(found)

    @router.get("/alerts", dependencies=read)
    def alerts(request: Request, patient: str | None = None, closed: bool = False) -> Response:
        """The open alerts, or with `closed` all of them."""
        found = monitor.alerts(closed=closed, patient=patient)
        views.record(caller_of(request).who, "alerts", patient if patient and found else "")
        return as_json(found)

    @router.post(
        "/alerts/{id}/acknowledge",
        dependencies=act,
        openapi_extra=takes(Acknowledgement, {"by": "bleep 2210"}, required=False),
    )
    async def acknowledge(request: Request, id: str) -> Response:
        """Records that someone has seen the alert."""
        said, via = (
            decoded(await body_of(request, SMALL_BYTES) or b"{}", Acknowledgement),
            caller_of(request).credential,
        )
        return as_json(await run_in_threadpool(monitor.acknowledge, id, said.by or via, via=via))

    @router.post(
        "/alerts/{id}/snooze", dependencies=act, openapi_extra=takes(Snooze, {"reason": "Reviewed", "hours": 4})
    )
    async def snooze(request: Request, id: str) -> Response:
        """Silences the alert for a while."""
        said, via = decoded(await body_of(request, SMALL_BYTES) or b"{}", Snooze), caller_of(request).credential
        duration = timedelta(hours=said.hours)
        return as_json(await run_in_threadpool(monitor.snooze, id, said.by or via, said.reason, duration, via=via))

    return router
