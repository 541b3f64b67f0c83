"""The routes that list the watched patients, and take clinicians' decisions about one."""

from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Request, Response
from msgspec import Meta, Struct
from starlette.concurrency import run_in_threadpool

from wardwatch.adapters.monitor import Monitor
from wardwatch.adapters.presentation.bedside import is_overdue, news2_as_json
from wardwatch.adapters.presentation.urgency import RankedPatient, ranked
from wardwatch.adapters.store.audit import Views
from wardwatch.adapters.store.queries import patient_summaries
from wardwatch.adapters.web.access import caller_of, needs
from wardwatch.adapters.web.bodies import SMALL_BODY_BYTES, decode_json, json_response, read_body
from wardwatch.adapters.web.openapi import request_body
from wardwatch.adapters.web.ward import Name


class ScaleChoice(Struct, forbid_unknown_fields=True):
    """Someone chooses the scale on which NEWS2 scores a patient's SpO2."""

    scale: Literal[1, 2]
    by: Name = ""


class Stop(Struct, forbid_unknown_fields=True):
    """Someone stops a patient's pages, and says why."""

    reason: Annotated[str, Meta(max_length=1000)]
    by: Name = ""


class Resumption(Struct, forbid_unknown_fields=True):
    """Someone lets a patient's alerts page again."""

    by: Name = ""


def patient_routes(monitor: Monitor, views: Views) -> APIRouter:
    """Return `GET /patients` and the routes that act on a patient."""
    router = APIRouter(tags=["Ward"])
    may_act = [Depends(needs("act"))]

    @router.get("/patients", dependencies=[Depends(needs("read"))])
    def patients(request: Request, ward: str | None = None) -> Response:
        """Gives the watched patients, or those of one ward, the most urgent first."""
        views.record(caller_of(request).who, "patients")
        now = monitor.clock()
        watched = ranked(patient_summaries(monitor.database), monitor.alerts())
        return json_response([_as_json(each, now) for each in watched if ward in (None, each.summary.ward)])

    @router.post(
        "/patients/{id:path}/spo2-scale", dependencies=may_act, openapi_extra=request_body(ScaleChoice, {"scale": 2})
    )
    async def set_spo2_scale(request: Request, id: str) -> Response:
        """Chooses NEWS2's SpO2 scale for the rest of the stay."""
        asked = decode_json(await read_body(request, SMALL_BODY_BYTES), ScaleChoice)
        credential = caller_of(request).credential
        await run_in_threadpool(monitor.set_spo2_scale, id, asked.scale, asked.by or credential, via=credential)
        return Response(status_code=204)

    @router.post(
        "/patients/{id:path}/stop-pages",
        dependencies=may_act,
        openapi_extra=request_body(Stop, {"reason": "Comfort care"}),
    )
    async def stop_pages(request: Request, id: str) -> Response:
        """Pages nobody for the rest of the stay. Alerts are still raised and shown."""
        asked = decode_json(await read_body(request, SMALL_BODY_BYTES) or b"{}", Stop)
        credential = caller_of(request).credential
        await run_in_threadpool(monitor.stop_pages, id, asked.by or credential, asked.reason, via=credential)
        return Response(status_code=204)

    @router.post(
        "/patients/{id:path}/resume-pages",
        dependencies=may_act,
        openapi_extra=request_body(Resumption, {"by": "bleep 2210"}, required=False),
    )
    async def resume_pages(request: Request, id: str) -> Response:
        """Lets the patient's alerts page again."""
        asked = decode_json(await read_body(request, SMALL_BODY_BYTES) or b"{}", Resumption)
        credential = caller_of(request).credential
        await run_in_threadpool(monitor.resume_pages, id, asked.by or credential, via=credential)
        return Response(status_code=204)

    return router


def _as_json(patient: RankedPatient, now: datetime) -> dict[str, Any]:
    summary = patient.summary
    risk = summary.current_risk(now)
    news2 = summary.news2
    return {
        "patient": patient.id,
        "ward": summary.ward,
        "bed": summary.bed,
        "urgency": patient.urgency.band,
        "probability": risk.probability if risk else None,
        "band": risk.band if risk else None,
        "reason": summary.why_unscored or None,
        "stale": summary.is_stale(now),
        "has_risk_model": not summary.is_outside_population,
        **news2_as_json(news2),
        "news2_response": news2.response if news2 and news2.band else None,
        "observations_due": news2.due if news2 else None,
        "observations_overdue": is_overdue(news2, now),
        "spo2_scale": 2 if summary.vital_signs.is_on_scale_2 else 1,
        "unconfirmed": summary.vital_signs.unconfirmed,
        "critical": summary.critical,
        "alert": patient.alert.id if patient.alert else None,
        "alert_findings": patient.alert.findings if patient.alert else (),
        "pages_stopped": summary.pages_stopped or None,
    }
