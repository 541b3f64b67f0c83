"""Where events go: a callback, a signed webhook, or a FHIR server."""

import hmac
import time
from collections.abc import Callable
from typing import Any

import msgspec

from wardwatch.adapters.fhir.client import FhirClient
from wardwatch.adapters.fhir.http import ServerError, http_client, send
from wardwatch.adapters.fhir.risk_assessment import alert_flag
from wardwatch.adapters.monitor.events import Event
from wardwatch.adapters.settings import Server, Settings, Webhook, secret

WRITE_SCOPE = "system/RiskAssessment.write system/Flag.write"
CALLBACK_ROUTE = {"callback": ("assessment", "alert", "risk", "feed", "drift")}


def configured_routes(settings: Settings) -> dict[str, tuple[str, ...]]:
    routes: dict[str, tuple[str, ...]] = {"webhook": ("alert", "risk", "feed", "drift")} if settings.webhook else {}
    return routes | ({"fhir": ("resource", "alert")} if settings.write_back else {})


class CallbackSink:
    def __init__(self, callback: Callable[[Event], object]) -> None:
        self._callback = callback

    def send(self, event: Event) -> None:
        self._callback(event)


class WebhookSink:
    def __init__(self, settings: Webhook) -> None:
        self._url, self._key, self.http = settings.url, secret(settings.secret).encode(), http_client(settings)

    def send(self, event: Event) -> None:
        body, stamp = msgspec.json.encode(event), str(int(time.time()))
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
    """Assessments as RiskAssessments, and alerts as Flags."""

    def __init__(self, settings: Server) -> None:
        self._client = FhirClient(settings, WRITE_SCOPE, attempts=1)
        self.http = self._client.http

    def send(self, event: Event) -> None:
        resource: dict[str, Any] = alert_flag(event.data) if event.type.startswith("alert.") else event.data
        self._client.put(resource)
