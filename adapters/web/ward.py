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
from wardwatch.adapters.web.bodies import SMALL_BYTES, as_json, body_of, decoded, takes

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
    def alerts(
        request: Request,
        patient: str | None = None,
        closed: bool = False,
        limit: Annotated[int, Query(ge=1, le=1000, description="With `closed`, the size of a page")] = 200,
        after: Annotated[str | None, Query(description="With `closed`, the last alert of the page before")] = None,
    ) -> Response:
        """The open alerts, or with `closed` all of them. Those come in pages, and the header Link names the next."""
        if "\0" in f"{patient}{after}":
            raise HTTPException(422, "An id cannot hold a null character")
        # One more than the page holds shows whether there is another.
        found = alerts_page(monitor.database, patient, after, limit + 1) if closed else monitor.alerts(patient=patient)
        if found is None:
            raise HTTPException(422, "The alert that `after` names is not known; start again from the first page")
        views.record(caller_of(request).who, "alerts", patient if patient and found else "")
        if not closed or len(found) <= limit:
            return as_json(found)
        response = as_json(found[:limit])
        following = request.url.include_query_params(after=found[limit - 1].id)
        response.headers["Link"] = f'</alerts?{following.query}>; rel="next"'
        return response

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
