"""The routes that read the ward and answer its alerts."""

from datetime import timedelta
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from msgspec import Meta, Struct
from starlette.concurrency import run_in_threadpool

from wardwatch.adapters.monitor import Monitor
from wardwatch.adapters.store.audit import Views
from wardwatch.adapters.store.queries import alerts_page
from wardwatch.adapters.web.access import caller_of, needs
from wardwatch.adapters.web.bodies import SMALL_BODY_BYTES, decode_json, json_response, read_body
from wardwatch.adapters.web.openapi import request_body

Name = Annotated[str, Meta(max_length=200, description="Who does this. By default, the token's name")]


class Acknowledgement(Struct, forbid_unknown_fields=True):
    """Someone has seen an alert."""

    by: Name = ""


class Snooze(Struct, forbid_unknown_fields=True):
    """Someone silences an alert for a while, and says why."""

    reason: Annotated[str, Meta(max_length=1000)]
    hours: Annotated[float, Meta(gt=0, le=24)] = 4
    by: Name = ""


def ward_routes(monitor: Monitor, views: Views) -> APIRouter:
    """Return the routes under /patients and /alerts. Whatever they show is recorded in `views`."""
    router = APIRouter(tags=["Ward"])
    may_read = [Depends(needs("read"))]
    may_act = [Depends(needs("act"))]

    @router.get("/patients/{id:path}/assessments", dependencies=may_read)
    def assessments(
        request: Request, id: str, model: Annotated[str, Query(description="A silent or earlier model")] = ""
    ) -> Response:
        """Gives the patient's current assessments, oldest first."""
        stored = monitor.assessments(id, model)
        if model and model not in monitor.models and not stored:
            raise HTTPException(
                422, f"The model must be one that scored this patient, or one of {', '.join(monitor.models)}"
            )
        if stored is None:
            raise HTTPException(404, "This patient is not known")
        views.record(caller_of(request).who, "assessments", id)
        return json_response(stored)

    @router.get("/alerts", dependencies=may_read)
    def alerts(
        request: Request,
        patient: str | None = None,
        closed: bool = False,
        limit: Annotated[int, Query(ge=1, le=1000, description="With `closed`, the size of a page")] = 200,
        after: Annotated[str | None, Query(description="With `closed`, the last alert of the page before")] = None,
    ) -> Response:
        """Gives the open alerts, or with `closed` all of them in pages. The header Link names the next page."""
        if "\0" in f"{patient}{after}":
            raise HTTPException(422, "An id cannot hold a null character")
        # One more than the page holds shows whether there is another.
        listed = alerts_page(monitor.database, patient, after, limit + 1) if closed else monitor.alerts(patient=patient)
        if listed is None:
            raise HTTPException(422, "The alert that `after` names is not known; start again from the first page")
        views.record(caller_of(request).who, "alerts", patient if patient and listed else "")
        if not closed or len(listed) <= limit:
            return json_response(listed)
        page = listed[:limit]
        next_url = request.url.include_query_params(after=page[-1].id)
        response = json_response(page)
        response.headers["Link"] = f'</alerts?{next_url.query}>; rel="next"'
        return response

    @router.post(
        "/alerts/{id}/acknowledge",
        dependencies=may_act,
        openapi_extra=request_body(Acknowledgement, {"by": "bleep 2210"}, required=False),
    )
    async def acknowledge(request: Request, id: str) -> Response:
        """Records that someone has seen the alert."""
        body = await read_body(request, SMALL_BODY_BYTES)
        asked = decode_json(body or b"{}", Acknowledgement)
        credential = caller_of(request).credential
        alert = await run_in_threadpool(monitor.acknowledge, id, asked.by or credential, via=credential)
        return json_response(alert)

    @router.post(
        "/alerts/{id}/snooze",
        dependencies=may_act,
        openapi_extra=request_body(Snooze, {"reason": "Reviewed", "hours": 4}),
    )
    async def snooze(request: Request, id: str) -> Response:
        """Silences the alert for a while."""
        body = await read_body(request, SMALL_BODY_BYTES)
        asked = decode_json(body or b"{}", Snooze)
        credential = caller_of(request).credential
        by = asked.by or credential
        duration = timedelta(hours=asked.hours)
        alert = await run_in_threadpool(monitor.snooze, id, by, asked.reason, duration, via=credential)
        return json_response(alert)

    return router
