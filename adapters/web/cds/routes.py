"""Discovery, `patient-view` and feedback."""

from typing import Annotated, Any, Literal
from urllib.parse import urlencode
from uuid import uuid4

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from msgspec import Meta, Struct
from starlette.concurrency import run_in_threadpool

from wardwatch.adapters.monitor import Monitor
from wardwatch.adapters.monitor.polling import feed_client
from wardwatch.adapters.presentation.patient_summary import PatientSummary, summarize
from wardwatch.adapters.store import audit, queries, schema
from wardwatch.adapters.web.access import Caller, caller_of, needs
from wardwatch.adapters.web.bodies import SMALL_BYTES, as_json, body_of, decoded, takes
from wardwatch.adapters.web.cds.card import card
from wardwatch.adapters.web.cds.prefetch import TEMPLATES, records_for
from wardwatch.engine.eligibility import Cohort, eligibility
from wardwatch.engine.freshness import fresh_until
from wardwatch.engine.ward import Ward

SERVICE = "wardwatch"

Id = Annotated[str, Meta(min_length=1, max_length=500, pattern=r"^[^\x00]*$")]


class _Context(Struct, rename="camel"):
    patient_id: Id
    user_id: Annotated[str, Meta(max_length=500)] = ""


class _Call(Struct):
    hook: Literal["patient-view"]
    context: _Context
    prefetch: dict[str, Any] | None = None


class _Response(Struct):
    card: Id
    outcome: Literal["accepted", "overridden"]


class _Feedback(Struct):
    feedback: list[_Response]


_CALL = {"hook": "patient-view", "hookInstance": "1", "context": {"patientId": "example", "userId": "Practitioner/1"}}
_FEEDBACK = {"feedback": [{"card": "4e0a3a1e-3283-4575-ab82-028d55fe2719", "outcome": "accepted"}]}


class _Service:
    def __init__(self, monitor: Monitor, views: audit.Views) -> None:
        self._monitor, self._views, self._settings = monitor, views, monitor.settings
        self._client = feed_client(monitor.settings) if monitor.settings.fhir else None

    def cards(self, call: _Call, caller: Caller) -> list[dict[str, Any]]:
        monitor, settings, prefetch = self._monitor, self._settings, call.prefetch or {}
        fhir_id = call.context.patient_id.removeprefix("Patient/")
        patient = self._number(fhir_id, prefetch) if settings.cds.identifier_system else fhir_id
        seen = queries.patient_summaries(monitor.database, patient).get(patient)
        if seen and seen.by_number and not (settings.cds.identifier_system or settings.hl7.numbers_are_fhir_ids):
            raise HTTPException(412, "This id may not be the patient's HL7 v2 number; set cds.identifier_system")
        alert, health, link = None, {}, None
        if seen:
            alert, health = next(iter(monitor.alerts(patient=patient)), None), monitor.health()
            base = settings.http.public_url
            link = base and f"{base.rstrip('/')}/board/patient?{urlencode({'id': patient})}"
        elif not settings.ward.by_list:
            seen = self._unheld(fhir_id, patient, prefetch)
        if not seen:
            return []
        name = str(uuid4())
        self._views.record_card(
            audit.who(call.context.user_id, caller.credential), patient, alert.id if alert else None, name
        )
        return [card(name, seen, monitor.model, monitor.clock(), alert, health, link)]

    def hear(self, feedback: _Feedback) -> None:
        """Either outcome shows that someone has seen the card."""
        shown = [self._views.card(each.card) for each in feedback.feedback]
        for each in shown:
            if each and each.alert:
                self._monitor.acknowledge(each.alert, each.who)
        if None in shown:
            raise HTTPException(404, "A card is not known. The feedback on any others was taken")

    def _unheld(self, fhir_id: str, patient: str, prefetch: dict[str, Any]) -> PatientSummary | None:
        table, settings = schema.patients.c, self._settings
        if queries.patients_where(self._monitor.database, table.id == patient, table.scored | (not prefetch)):
            return None  # they have left, or the ward has what there is and does not watch them
        ward = Ward(self._monitor.model, settings)
        ward.charts.add(records_for(fhir_id, prefetch, settings, self._client))
        chart = ward.charts.chart(fhir_id)
        place = eligibility(Cohort.of(settings.ward), chart, ward.assess(chart))
        if not place.in_hospital:
            return None
        return summarize(chart, place.assessments, fresh_until(place.assessments, settings))

    def _number(self, fhir_id: str, prefetch: dict[str, Any]) -> str:
        resource, system = prefetch.get("patient"), self._settings.cds.identifier_system
        listed = resource.get("identifier") if isinstance(resource, dict) and resource.get("id") == fhir_id else None
        numbers = {
            str(each.get("value"))
            for each in (listed if isinstance(listed, list) else ())
            if isinstance(each, dict) and each.get("system") == system and each.get("use") != "old"
        }
        if len(numbers) != 1 or "\0" in min(numbers):
            raise HTTPException(412, "The prefetch 'patient' must hold one identifier of cds.identifier_system")
        return numbers.pop()


def cds_routes(monitor: Monitor, views: audit.Views) -> APIRouter:
    router = APIRouter(prefix="/cds-services", dependencies=[Depends(needs("read"))], tags=["CDS Hooks"])
    service = _Service(monitor, views)

    @router.get("")
    async def discovery() -> Response:
        about = {"title": "Risk of death in hospital", "description": monitor.model.manifest.title}
        return as_json({"services": [{"hook": "patient-view", "id": SERVICE, **about, "prefetch": TEMPLATES}]})

    @router.post(f"/{SERVICE}", openapi_extra=takes(_Call, _CALL))
    async def patient_view(request: Request) -> Response:
        """One card for a patient whom the ward watches, or would. None for anyone else."""
        call = decoded(await body_of(request, monitor.settings.http.max_bytes), _Call)
        return as_json({"cards": await run_in_threadpool(service.cards, call, caller_of(request))})

    @router.post(
        f"/{SERVICE}/feedback", dependencies=[Depends(needs("act"))], openapi_extra=takes(_Feedback, _FEEDBACK)
    )
    async def feedback(request: Request) -> Response:
        """Acknowledges the alert that a card showed."""
        await run_in_threadpool(service.hear, decoded(await body_of(request, SMALL_BYTES), _Feedback))
        return as_json({})

    return router
