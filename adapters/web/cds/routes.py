"""The routes of CDS Hooks: discovery, `patient-view` and feedback."""

from fastapi import APIRouter, Depends, Request, Response
from starlette.concurrency import run_in_threadpool

from wardwatch.adapters.monitor import Monitor
from wardwatch.adapters.store.audit import Views
from wardwatch.adapters.web.access import caller_of, needs
from wardwatch.adapters.web.bodies import SMALL_BODY_BYTES, decode_json, json_response, read_body
from wardwatch.adapters.web.cds.prefetch import TEMPLATES
from wardwatch.adapters.web.cds.service import Call, CdsService, Feedback
from wardwatch.adapters.web.openapi import request_body

_SERVICE_ID = "wardwatch"
_EXAMPLE_CALL = {
    "hook": "patient-view",
    "hookInstance": "1",
    "context": {"patientId": "example", "userId": "Practitioner/1"},
}
_EXAMPLE_FEEDBACK = {"feedback": [{"card": "4e0a3a1e-3283-4575-ab82-028d55fe2719", "outcome": "accepted"}]}


def cds_routes(monitor: Monitor, views: Views) -> APIRouter:
    """Return the routes under /cds-services."""
    router = APIRouter(prefix="/cds-services", dependencies=[Depends(needs("read"))], tags=["CDS Hooks"])
    service = CdsService(monitor, views)

    @router.get("")
    async def discovery() -> Response:
        """Describes the one service, and the data that it would like prefetched."""
        manifest = monitor.model.manifest
        description = {
            "hook": "patient-view",
            "id": _SERVICE_ID,
            "title": manifest.risk_title,
            "description": manifest.title,
            "prefetch": TEMPLATES,
        }
        return json_response({"services": [description]})

    @router.post(f"/{_SERVICE_ID}", openapi_extra=request_body(Call, _EXAMPLE_CALL))
    async def patient_view(request: Request) -> Response:
        """Gives one card for a patient whom the ward watches or would watch, and none for anyone else."""
        call = decode_json(await read_body(request, monitor.settings.http.max_bytes), Call)
        cards = await run_in_threadpool(service.cards, call, caller_of(request))
        return json_response({"cards": cards})

    @router.post(
        f"/{_SERVICE_ID}/feedback",
        dependencies=[Depends(needs("act"))],
        openapi_extra=request_body(Feedback, _EXAMPLE_FEEDBACK),
    )
    async def feedback(request: Request) -> Response:
        """Acknowledges the alert that a card showed."""
        outcomes = decode_json(await read_body(request, SMALL_BODY_BYTES), Feedback)
        await run_in_threadpool(service.take_feedback, outcomes)
        return json_response({})

    return router
