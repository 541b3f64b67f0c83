"""What the CDS Hooks service does with a call, and with feedback on a card."""

from typing import Annotated, Any, Literal
from urllib.parse import urlencode
from uuid import uuid4

from fastapi import HTTPException
from msgspec import Meta, Struct

from wardwatch.adapters.monitor import Monitor
from wardwatch.adapters.monitor.polling import feed_client
from wardwatch.adapters.presentation.patient_summary import PatientSummary, summarize
from wardwatch.adapters.store import audit, queries, schema
from wardwatch.adapters.web.access import Caller
from wardwatch.adapters.web.cds.card import card
from wardwatch.adapters.web.cds.prefetch import records_for
from wardwatch.engine.eligibility import Cohort, eligibility
from wardwatch.engine.freshness import fresh_until
from wardwatch.engine.ward import Ward

Id = Annotated[str, Meta(min_length=1, max_length=500, pattern=r"^[^\x00]*$")]


class Context(Struct, rename="camel"):
    """Whose chart is open, and who has opened it."""

    patient_id: Id
    user_id: Annotated[str, Meta(max_length=500)] = ""


class Call(Struct):
    """An EHR's call of the service."""

    hook: Literal["patient-view"]
    context: Context
    prefetch: dict[str, Any] | None = None


class CardOutcome(Struct):
    """What a clinician did with one card."""

    card: Id
    outcome: Literal["accepted", "overridden"]


class Feedback(Struct):
    """An EHR's report on cards that it has shown."""

    feedback: list[CardOutcome]


class CdsService:
    """Answers calls from the ward's stored scores, or from the call's own data for a patient whom it does not hold."""

    def __init__(self, monitor: Monitor, views: audit.Views) -> None:
        self._monitor = monitor
        self._views = views
        self._settings = monitor.settings
        self._client = feed_client(monitor.settings) if monitor.settings.fhir else None

    def cards(self, call: Call, caller: Caller) -> list[dict[str, Any]]:
        """Return one card for a patient whom the ward watches or would watch, and none for anyone else.

        Raises a 412 if it is not certain who the patient is, or if their records cannot be had.
        """
        prefetch = call.prefetch or {}
        fhir_id = call.context.patient_id.removeprefix("Patient/")
        patient = self._hl7_number(fhir_id, prefetch) if self._settings.cds.identifier_system else fhir_id
        stored = self._stored_summary(patient)
        summary = stored or self._score_now(fhir_id, patient, prefetch)
        if not summary:
            return []
        alert = next(iter(self._monitor.alerts(patient=patient)), None) if stored else None
        card_id = str(uuid4())
        viewer = audit.who(call.context.user_id, caller.credential)
        self._views.record_card(viewer, patient, alert.id if alert else None, card_id)
        shown = card(
            summary,
            card_id=card_id,
            manifest=self._monitor.model.manifest,
            now=self._monitor.clock(),
            alert=alert,
            health=self._monitor.health() if stored else {},
            link=self._board_link(patient) if stored else None,
        )
        return [shown]

    def take_feedback(self, feedback: Feedback) -> None:
        """Acknowledge the alert on each card, since either outcome shows that someone has seen it."""
        views = [self._views.card(outcome.card) for outcome in feedback.feedback]
        for view in views:
            if view and view.alert:
                self._monitor.acknowledge(view.alert, view.who)
        if None in views:
            raise HTTPException(404, "A card is not known. The feedback on any others was taken")

    def _stored_summary(self, patient: str) -> PatientSummary | None:
        summary = queries.patient_summaries(self._monitor.database, patient).get(patient)
        can_match_numbers = self._settings.cds.identifier_system or self._settings.hl7.numbers_are_fhir_ids
        if summary and summary.has_hl7_number and not can_match_numbers:
            raise HTTPException(412, "This id may not be the patient's HL7 v2 number; set cds.identifier_system")
        return summary

    def _score_now(self, fhir_id: str, patient: str, prefetch: dict[str, Any]) -> PatientSummary | None:
        """Score a patient who is not on the board, if the ward would watch them. Nothing is stored."""
        settings = self._settings
        if settings.ward.by_list or self._is_known_to_be_unwatched(patient, has_prefetch=bool(prefetch)):
            return None
        manifest = self._monitor.model.manifest
        cohort = Cohort.of(settings.ward)
        ward = Ward(self._monitor.model, settings, every_measurement=True, within_population=cohort.within_population)
        ward.charts.add(records_for(fhir_id, prefetch, settings=settings, manifest=manifest, client=self._client))
        chart = ward.charts.chart(fhir_id)
        standing = eligibility(cohort, chart, ward.assess(chart))
        if not standing.in_hospital:
            return None
        expiry = fresh_until(standing.assessments, settings)
        return summarize(chart, standing.assessments, expiry, ward=ward)

    def _is_known_to_be_unwatched(self, patient: str, has_prefetch: bool) -> bool:
        """Say whether they were watched and have left, or the ward holds them and the call brings nothing new."""
        columns = schema.patients.c
        conditions = [columns.id == patient]
        if has_prefetch:
            conditions.append(columns.scored)
        return bool(queries.patients_where(self._monitor.database, *conditions))

    def _hl7_number(self, fhir_id: str, prefetch: dict[str, Any]) -> str:
        """Return the number that HL7 v2 messages know the patient by, from the prefetched Patient."""
        resource = prefetch.get("patient")
        is_this_patient = isinstance(resource, dict) and resource.get("id") == fhir_id
        identifiers = prefetch["patient"].get("identifier") if is_this_patient else None
        if not isinstance(identifiers, list):
            identifiers = []
        system = self._settings.cds.identifier_system
        numbers = {
            str(identifier.get("value"))
            for identifier in identifiers
            if isinstance(identifier, dict) and identifier.get("system") == system and identifier.get("use") != "old"
        }
        if len(numbers) != 1 or any("\0" in number for number in numbers):
            raise HTTPException(412, "The prefetch 'patient' must hold one identifier of cds.identifier_system")
        return numbers.pop()

    def _board_link(self, patient: str) -> str | None:
        public_url = self._settings.http.public_url
        return f"{public_url.rstrip('/')}/board/patient?{urlencode({'id': patient})}" if public_url else None
