"""The steps of `wardwatch check`, which need the `serve` extra. Each returns what it found, or raises an error."""

import json
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from datetime import timedelta
from itertools import islice

from wardwatch.adapters.cli import terminal
from wardwatch.adapters.cli.live_ward import ward_models, with_inputs_of
from wardwatch.adapters.cli.summary import Summary
from wardwatch.adapters.fhir.auth import public_key_set
from wardwatch.adapters.fhir.client import FhirClient
from wardwatch.adapters.fhir.searches import LABS, VITAL_SIGNS
from wardwatch.adapters.fhir.servers import polling_mode, roster
from wardwatch.adapters.listeners.sockets import tls_context
from wardwatch.adapters.monitor.messages import lacking_for_hl7
from wardwatch.adapters.monitor.polling import feed_client
from wardwatch.adapters.monitor.sinks import WRITE_SCOPE, WebhookSink
from wardwatch.adapters.monitor.unused import count_by_code
from wardwatch.adapters.presentation.wording import iso_time
from wardwatch.adapters.settings import Feed, Settings, secret
from wardwatch.adapters.store.database import Database
from wardwatch.adapters.web.cds.clients import read_keys
from wardwatch.engine.errors import SettingsError, WardwatchError
from wardwatch.engine.records import Result
from wardwatch.engine.records.table import ResultTable
from wardwatch.engine.timeline.validation import ResultValidator

_SAMPLE_PAGES = 25


def _check_models(settings: Settings) -> str:
    models = ward_models(settings)
    # This raises an error if a model and the settings disagree about an input.
    with_inputs_of(models, settings)
    return ", ".join(f"{model.name} {model.version}" for model in models)


def _check_database(settings: Settings) -> str:
    with closing(Database(settings.ward.database)) as database:
        database.probe()
    return f"{database.path or 'PostgreSQL'} is ready"


def _list_unused_results(settings: Settings) -> str:
    """List every code, also those that /health may not show."""
    with closing(Database(settings.ward.database)) as database:
        counts = count_by_code(database)
    if not counts:
        return "none is kept"
    rows = [
        (count.code, f"{count.results:,}", f"{count.patients:,}", count.unit, count.resembles, count.reason)
        for count in counts
    ]
    terminal.table(("Code", "Results", "Patients", "Unit", "Looks like", "Not used because"), rows)
    total = sum(count.results for count in counts)
    days = settings.ward.keep_unused_days
    return f"the {total:,} above are kept for {days:g} days, and are scored if `serve` starts with a map for them"


def _show_smart_keys(settings: Settings) -> str:
    key_set = public_key_set(settings.fhir, settings.write_back)
    return f"register this public key set: {json.dumps(key_set)}" if key_set["keys"] else "none is used"


def _check_feed(settings: Settings) -> str:
    if not settings.fhir:
        return "none is polled, so results must be pushed"
    client = feed_client(settings)
    is_ward_wide = polling_mode(client, settings) == "ward"
    listed_patients = sorted(roster(client, settings.ward))
    searches = _ward_searches(client, settings.fhir) if is_ward_wide else _patient_searches(listed_patients)
    _print_sample(client, searches, settings, page_size=settings.fhir.page_size)
    finding = "it can be polled ward-wide" if is_ward_wide else "it can be polled patient by patient"
    if settings.ward.by_list:
        finding += f", and lists {len(listed_patients):,} patients"
    return f"{finding}; a sample of its results is above"


def _ward_searches(client: FhirClient, feed: Feed) -> Iterator[dict[str, str]]:
    since = client.server_time().replace(microsecond=0) - timedelta(days=feed.history_days)
    yield {"_lastUpdated": f"ge{iso_time(since)}"}


def _patient_searches(patients: list[str]) -> Iterator[dict[str, str]]:
    for patient in patients:
        for category in (LABS, VITAL_SIGNS):
            yield {"patient": patient} | category


def _print_sample(client: FhirClient, searches: Iterator[dict[str, str]], settings: Settings, page_size: int) -> None:
    """Read the first pages of the searches, and print which of their results could not be used."""
    pages = (page for search in searches for page in client.search("Observation", search, page_size))
    summary = Summary()
    results: list[Result] = []
    for page in islice(pages, _SAMPLE_PAGES):
        summary.report.unreadable += page.problems
        results += (record for record in page.records if isinstance(record, Result))
    # If a model cannot be used, its own step has said so, and the sample is still worth showing.
    with suppress(WardwatchError):
        settings = with_inputs_of(ward_models(settings), settings)
    summary.tally.count_readings(ResultValidator(settings).check(ResultTable.of(results)))
    summary.print_unused(in_full=True, write=terminal.say)


def _check_write_back(settings: Settings) -> str:
    if not settings.write_back:
        return "off"
    capabilities = FhirClient(settings.write_back, WRITE_SCOPE).get("metadata")
    resource_types = {
        resource.get("type") for rest in capabilities.get("rest", ()) for resource in rest.get("resource", ())
    }
    if resource_types and "RiskAssessment" not in resource_types:
        raise SettingsError("this server does not take RiskAssessments; write to another")
    return "the server answers, and nothing was written"


def _check_webhook(settings: Settings) -> str:
    if not settings.webhook:
        return "off"
    WebhookSink(settings.webhook)
    return "its secret can be read, and nothing was sent"


def _check_http(settings: Settings) -> str:
    for token in settings.http.tokens:
        secret(token.secret)
    for client in settings.cds.clients:
        read_keys(client.keys)
    encryption = "with TLS" if tls_context(settings.http) else "without TLS"
    return f"on {settings.http.host}, {encryption}"


def _check_hl7(settings: Settings) -> str:
    lacking = lacking_for_hl7(settings)
    mllp = settings.mllp
    if not mllp:
        return f"off: {lacking}" if lacking else "over HTTP only"
    if lacking:
        raise SettingsError(lacking)
    encryption = "with TLS" if tls_context(mllp, mllp.client_ca) else "without TLS"
    return f"MLLP on {mllp.host} port {mllp.port}, {encryption}"


STEPS: dict[str, Callable[[Settings], str]] = {
    "Models": _check_models,
    "Database": _check_database,
    "Unused results": _list_unused_results,
    "SMART keys": _show_smart_keys,
    "FHIR server": _check_feed,
    "Write-back": _check_write_back,
    "Webhook": _check_webhook,
    "HTTP": _check_http,
    "HL7 v2": _check_hl7,
}
