"""Where events go: a callback, a signed webhook, or a FHIR server."""

import hmac
import time
from collections.abc import Callable

import msgspec

from wardwatch.adapters.fhir.client import FhirClient
from wardwatch.adapters.fhir.http import ServerError, http_client, send
from wardwatch.adapters.fhir.risk_assessment import alert_flag, retracted_assessment, risk_assessment
from wardwatch.adapters.monitor.events import Event, Routes
from wardwatch.adapters.monitor.stored_assessments import Announcer, AssessmentNews
from wardwatch.adapters.settings import Server, Settings, Webhook, secret
from wardwatch.engine.models.manifest import Outcome

WRITE_SCOPE = "system/RiskAssessment.write system/Flag.write"
CALLBACK_ROUTE = {"callback": ("assessment", "alert", "risk", "feed", "drift")}


def configured_routes(settings: Settings) -> dict[str, tuple[str, ...]]:
    """Return the kinds of event that each sink in the settings gets."""
    routes: dict[str, tuple[str, ...]] = {"webhook": ("alert", "risk", "feed", "drift")} if settings.webhook else {}
    return routes | ({"fhir": ("resource", "alert")} if settings.write_back else {})


def announcers_for(routes: Routes) -> list[Announcer]:
    """Return what makes the events about assessments, for the sinks that take any."""
    kinds = {kind for own in routes.values() for kind in own}
    return [announce for kind, announce in (("assessment", _as_json), ("resource", _as_fhir)) if kind in kinds]


def _as_json(news: AssessmentNews) -> Event:
    if news.json is None:
        return Event(news.event_id, "assessment.withdrawn", news.patient, {"id": news.assessment_id})
    return Event(news.event_id, "assessment.changed", news.patient, msgspec.json.decode(news.json))


def _as_fhir(news: AssessmentNews) -> Event | None:
    """The resource is made now, because the model that explains it may be gone by the time that it is delivered."""
    if news.assessment and not news.assessment.is_outside_population:
        resource = risk_assessment(news.assessment)
    elif news.was_applicable:
        resource = retracted_assessment(news.assessment_id, news.patient)
    else:
        # A chart should not fill with notes that a model is for other patients.
        return None
    return Event(news.event_id, "resource.changed", news.patient, resource)


class CallbackSink:
    """Hands each event to a function of the host program."""

    def __init__(self, callback: Callable[[Event], object]) -> None:
        self._callback = callback

    def send(self, event: Event) -> None:
        self._callback(event)


class WebhookSink:
    """Posts each event as JSON, signed with a shared secret."""

    def __init__(self, settings: Webhook) -> None:
        self._url = settings.url
        self._key = secret(settings.secret).encode()
        self.http = http_client(settings)

    def send(self, event: Event) -> None:
        body = msgspec.json.encode(event)
        stamp = str(int(time.time()))
        signature = hmac.new(self._key, f"{stamp}.".encode() + body, "sha256").hexdigest()
        headers = {
            "Content-Type": "application/json",
            "Wardwatch-Timestamp": stamp,
            "Wardwatch-Signature": f"sha256={signature}",
        }
        status = send(self.http, "POST", self._url, content=body, headers=headers).status
        if not 200 <= status < 300:
            raise ServerError(f"the webhook answered {status}", status)


class FhirSink:
    """Writes assessments to a FHIR server as RiskAssessments, and alerts as Flags."""

    def __init__(self, settings: Server, outcome: Outcome) -> None:
        """`outcome` is what the model that drives the alerts predicts."""
        self._outcome = outcome
        self._client = FhirClient(settings, WRITE_SCOPE, attempts=1)
        self.http = self._client.http

    def send(self, event: Event) -> None:
        is_alert = event.type.startswith("alert.")
        self._client.put(alert_flag(event.data, self._outcome) if is_alert else event.data)
