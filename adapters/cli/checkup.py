"""The steps of `wardwatch check`."""

import json
from collections.abc import Callable
from contextlib import closing
from datetime import timedelta
from itertools import chain, islice

from wardwatch.adapters.cli import terminal
from wardwatch.adapters.cli.summary import Summary, tally
from wardwatch.adapters.fhir.auth import public_key_set
from wardwatch.adapters.fhir.client import FhirClient
from wardwatch.adapters.fhir.servers import polling_mode, roster
from wardwatch.adapters.monitor.messages import lacking_for_hl7
from wardwatch.adapters.monitor.polling import feed_client
from wardwatch.adapters.monitor.sinks import WRITE_SCOPE, WebhookSink
from wardwatch.adapters.monitor.unused import count_by_code
from wardwatch.adapters.presentation.wording import iso_time
from wardwatch.adapters.settings import Settings, secret
from wardwatch.adapters.store.database import Database
from wardwatch.adapters.web.cds.clients import read_keys
from wardwatch.adapters.web.server import tls_context
from wardwatch.engine.errors import SettingsError, WardwatchError
from wardwatch.engine.models.folder import load
from wardwatch.engine.records import Result
from wardwatch.engine.timeline.validation import ResultValidator

_SAMPLE_PAGES = 25


def checkup(settings: Settings) -> bool:
    """Runs every step, whatever fails. True if none did."""
    steps: dict[str, Callable[[Settings], str]] = {
        "Models": _models,
        "Database": _database,
        "Unused results": _unused_results,
        "SMART keys": _smart_keys,
        "FHIR server": _feed,
        "Write-back": _write_back,
        "Webhook": _webhook,
        "HTTP": _http,
        "HL7 v2": _hl7,
    }
    passed = True
    for title, step in steps.items():
        try:
            terminal.say(f"{title}: {step(settings)}")
        except (WardwatchError, OSError) as error:
            terminal.say(f"{title}: FAILED: {error}", bold=True)
            passed = False
    return passed


def _models(settings: Settings) -> str:
    return ", ".join(
        f"{model.name} {model.version}" for model in map(load, (settings.ward.model, *settings.ward.silent_models))
    )


def _database(settings: Settings) -> str:
    with closing(Database(settings.ward.database)) as database:
        database.probe()
    return f"{database.path or 'PostgreSQL'} is ready"


def _unused_results(settings: Settings) -> str:
    """List every code, also those that /health may not show."""
    with closing(Database(settings.ward.database)) as database:
        counts = count_by_code(database)
    if not counts:
        return "none is kept"
    rows = [
        (each.code, f"{each.results:,}", f"{each.patients:,}", each.unit, each.resembles, each.reason)
        for each in counts
    ]
    terminal.table(("Code", "Results", "Patients", "Unit", "Looks like", "Not used because"), rows)
    total = sum(each.results for each in counts)
    days = settings.ward.keep_unused_days
    return f"the {total:,} above are kept for {days:g} days, and are scored if `serve` starts with a map for them"


def _smart_keys(settings: Settings) -> str:
    key_set = public_key_set(settings.fhir, settings.write_back)
    return f"register this public key set: {json.dumps(key_set)}" if key_set["keys"] else "none is used"


def _feed(settings: Settings) -> str:
    if not settings.fhir:
        return "none is polled, so results must be pushed"
    client, size = feed_client(settings), settings.fhir.page_size
    mode, members = polling_mode(client, settings), sorted(roster(client, settings.ward))
    if mode == "ward":
        since = client.server_time().replace(microsecond=0) - timedelta(days=settings.fhir.history_days)
        searches = [{"_lastUpdated": f"ge{iso_time(since)}"}]
    else:
        searches = [{"patient": each, "category": kind} for each in members for kind in ("laboratory", "vital-signs")]
    pages = list(
        islice(chain.from_iterable(client.search("Observation", each, size) for each in searches), _SAMPLE_PAGES)
    )
    summary = Summary()
    summary.report.unreadable += (problem for page in pages for problem in page.problems)
    readings = ResultValidator(settings).read(
        each for page in pages for each in page.records if isinstance(each, Result)
    )
    list(summary.adding([(None, tally(readings))]))
    summary.print_unused(in_full=True, write=terminal.say)
    listed = f", and lists {len(members):,} patients" * settings.ward.by_list
    return (
        f"it can be polled {'ward-wide' if mode == 'ward' else 'patient by patient'}{listed}; a sample of its "
        "results is above"
    )


def _write_back(settings: Settings) -> str:
    if not settings.write_back:
        return "off"
    statement = FhirClient(settings.write_back, WRITE_SCOPE).get("metadata")
    types = {each.get("type") for rest in statement.get("rest", ()) for each in rest.get("resource", ())}
    if types and "RiskAssessment" not in types:
        raise SettingsError("this server does not take RiskAssessments; write to another")
    return "the server answers, and nothing was written"


def _webhook(settings: Settings) -> str:
    if not settings.webhook:
        return "off"
    WebhookSink(settings.webhook)
    return "its secret can be read, and nothing was sent"


def _http(settings: Settings) -> str:
    for token in settings.http.tokens:
        secret(token.secret)
    for client in settings.cds.clients:
        read_keys(client.keys)
    return f"on {settings.http.host}, {'with' if tls_context(settings.http) else 'without'} TLS"


def _hl7(settings: Settings) -> str:
    lacking, mllp = lacking_for_hl7(settings), settings.mllp
    if not mllp:
        return f"off: {lacking}" if lacking else "over HTTP only"
    if lacking:
        raise SettingsError(lacking)
    return f"MLLP on {mllp.host} port {mllp.port}, {'with' if tls_context(mllp, mllp.client_ca) else 'without'} TLS"
